"""The chat page, and the fragments and streams that keep it up to date."""

from .chats import ChatList
from .stream import HtmlStream
from .thread import Thread
from .widget import Page, login_url, widget_context

__all__ = ["ChatList", "HtmlStream", "Page", "Thread", "login_url", "widget_context"]
