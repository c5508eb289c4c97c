"""One way through a chat's tree, a page at a time. Looking at another version changes nothing."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any

from django.core.paginator import Page, Paginator
from django.db.models import F, QuerySet, Sum

from chat_stream.admin import formats
from chat_stream.models import Chat, Message, Run, Status
from chat_stream.rendering import Viewer, draw_message

PAGE_SIZE = 60


class Tree:
    def __init__(self, chat: Chat) -> None:
        self._parents: dict[int, int | None] = {}
        self._children: dict[int | None, list[int]] = defaultdict(list)
        self._active: set[int] = set()
        rows = Message.objects.filter(chat=chat).order_by("pk").values_list("pk", "parent", "active")
        for pk, parent, active in rows:
            self._parents[pk] = parent
            self._children[parent].append(pk)
            if active:
                self._active.add(pk)

    def path_through(self, message: int | None) -> list[int]:
        """Below the message it keeps to the visitor's versions, or else to the newest."""
        path = []
        step = message if message in self._parents else None
        while step:
            path.append(step)
            step = self._parents[step]
        path.reverse()
        while children := self._children[path[-1] if path else None]:
            path.append(max(children, key=lambda pk: (pk in self._active, pk)))
        return path

    def versions_of(self, message: int) -> list[int]:
        return self._children[self._parents[message]]


@dataclass(frozen=True, slots=True)
class Entry:
    message: Message
    html: str
    time: str
    versions: list[int]
    runs: list[dict[str, object]]


@dataclass(frozen=True, slots=True)
class Transcript:
    page: "Page[int]"
    entries: list[Entry]
    live: Message | None
    """The answer being written, which the browser draws from its stream."""

    @property
    def is_current(self) -> bool:
        return all(entry.message.active for entry in self.entries)


def read(chat: Chat, viewer: Viewer, *, through: int | None, page_number: str | None) -> Transcript:
    """By default, the page that holds the message `through`, or else the last one."""
    tree = Tree(chat)
    path = tree.path_through(through)
    place = path.index(through) if through in path else max(len(path) - 1, 0)
    page = Paginator(path, PAGE_SIZE).get_page(page_number or place // PAGE_SIZE + 1)
    messages = list(Message.objects.filter(pk__in=list(page)).defer("text").order_by("position"))
    live = messages.pop() if messages and messages[-1].status == Status.STREAMING else None
    runs = defaultdict(list)
    for run in with_usage(Run.objects.filter(message__in=list(page))).order_by("pk"):
        runs[run["message"]].append({**run, "cost": formats.money(run["cost"])})
    entries = [
        Entry(
            row,
            draw_message(row.ui_message, viewer, status=row.status),
            formats.moment(row.created_at),
            tree.versions_of(row.pk),
            runs[row.pk],
        )
        for row in messages
    ]
    return Transcript(page, entries, live)


def with_usage(runs: QuerySet[Run]) -> "QuerySet[Run, Any]":
    return runs.values("pk", "message").annotate(
        tokens=Sum(F("calls__input_tokens") + F("calls__output_tokens")),
        cost=Sum("calls__cost"),
    )
