"""A stream of timed ticks, with which `manage.py chat_probe` tests whatever stands in front of the site."""

import asyncio
from typing import Any

from django.core import signing
from django.http import HttpRequest
from django.http.response import HttpResponseBase
from django.utils.translation import gettext as _

from chat_stream.errors import ChatError
from chat_stream.models import Run
from chat_stream.protocol import dumps, frame
from chat_stream.runtime.feed import Feed, Reader, wake
from chat_stream.runtime.lifecycle import get_runtime
from chat_stream.views.access import AssistantView
from chat_stream.views.streaming import event_stream

SALT = "chat_stream.probe"
PLAN_SECONDS = 300


class Probe(AssistantView):
    """Needs no login: the plan, a list of pauses, is signed with the site's secret key."""

    def dispatch(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponseBase:
        try:
            pauses = signing.loads(request.GET.get("plan", ""), salt=SALT, max_age=PLAN_SECONDS)
        except signing.BadSignature:
            return self.refuse(ChatError("forbidden", _("You may not use this assistant."), status=403))
        feed = Feed(Run(first_seq=0), [])
        reader = Reader(feed)
        get_runtime().submit(_tick(feed, pauses))
        return event_stream(request, reader, lambda batch: b"".join(frame(data) for _seq, data in batch))


async def _tick(feed: Feed, pauses: list[float]) -> None:
    clock = asyncio.get_running_loop().time
    for pause in pauses:
        await asyncio.sleep(pause)
        wake(feed.publish([(0, dumps({"type": "data-tick", "data": clock()}))]))
    wake(feed.publish([], end=True))
