"""What the page's routes share."""

from functools import cached_property
from typing import Annotated, Any

from django.http import HttpResponse
from django.template.loader import render_to_string
from pydantic import BaseModel, Field

from chat_stream.models import Chat
from chat_stream.views import bodies
from chat_stream.views.access import AssistantView
from chat_stream.views.page.drawing import api_url

Number = Annotated[int, Field(ge=0, lt=2**63)]


class Query(BaseModel):
    chat: str = ""
    message: str = ""
    version: Number = 0
    before: Number | None = None
    after: Number | None = None
    q: str = ""
    cursor: str = ""


class FragmentView(AssistantView):
    @cached_property
    def query(self) -> Query:
        given = {name: value for name, value in self.request.GET.items() if value}
        return bodies.validated(Query, bodies.cleaned(given))

    def chat(self) -> Chat:
        return self.get_chat(self.query.chat)

    def fragment(self, name: str, **context: Any) -> HttpResponse:
        context |= {"assistant": self.assistant, "api": api_url(self.assistant)}
        return HttpResponse(render_to_string(f"chat_stream/{name}.html", context).strip())
