"""The list of chats: paging, search, rename and delete."""

from django.http import HttpRequest, HttpResponse
from django.utils.translation import gettext as _

from chat_stream.models import Chat
from chat_stream.runtime import turns
from chat_stream.store import chats
from chat_stream.views import bodies
from chat_stream.views.page.base import FragmentView


class ChatList(FragmentView):
    def get(self, request: HttpRequest) -> HttpResponse:
        cursor, search = self.query.cursor, self.query.q
        found, following = chats.page(self.assistant.name, self.owner, cursor=cursor, search=search)
        return self.fragment("chats", chats=found, cursor=following, search=search, first_page=not cursor)

    def post(self, request: HttpRequest) -> HttpResponse:
        chat, title = self.chat(), request.POST.get("title", "")
        if not title.strip():
            raise bodies.invalid(_("A chat needs a title."))
        chats.rename(chat, title)
        return self.fragment("chats", chats=[chat])

    def delete(self, request: HttpRequest) -> HttpResponse:
        chat = self.chat()
        turns.delete_chats(Chat.objects.filter(pk=chat.pk))
        return self.fragment("chats", deleted=chat.key)
