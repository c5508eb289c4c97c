"""Messages as HTML. The same templates draw the history, the live answer and the admin's transcript."""

from .live import LiveMessage
from .messages import draw_message
from .parts import Viewer

__all__ = ["LiveMessage", "Viewer", "draw_message"]
