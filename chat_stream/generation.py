"""Asking an assistant from Python: in a view, a command or a task queue."""

from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, Generic, TypeVar
from uuid import uuid4

from asgiref.sync import sync_to_async
from django.core.files import File
from django.db.models import QuerySet
from django.http import HttpRequest, StreamingHttpResponse
from django.utils.translation import gettext as _
from pydantic import BaseModel, ValidationError

from chat_stream.assistants import Assistant, get_assistant
from chat_stream.engine.context import Context
from chat_stream.engine.prompt import model_files
from chat_stream.engine.tools import describe_problems
from chat_stream.engine.transcript import Result, Transcript
from chat_stream.errors import ChatError
from chat_stream.models import ApprovalRequest, Chat
from chat_stream.protocol import (
    HEADERS,
    Chunk,
    Json,
    UIMessage,
    clean,
    clean_text,
    loads,
    parse_chunk,
)
from chat_stream.runtime import attachments, setting, turns
from chat_stream.runtime.feed import Reader
from chat_stream.runtime.frames import TextView, profile_for
from chat_stream.runtime.lifecycle import get_runtime
from chat_stream.runtime.partials import PartialView
from chat_stream.store import leases
from chat_stream.store.admission import user_message
from chat_stream.store.files import SCHEME, as_part
from chat_stream.store.journal import Entry
from chat_stream.store.owners import NOBODY, Owner
from chat_stream.store.turns import (
    Action,
    Announce,
    Continue,
    Decision,
    Question,
    Turn,
    check_key,
    check_texts,
)
from chat_stream.views.streaming import Body

__all__ = ["Answer", "aask", "adecide", "ask", "atell", "decide", "tell"]

T = TypeVar("T")


class Stream(Generic[T]):
    """One view of an answer from its beginning, for `for` or `async for`."""

    def __init__(self, reader: Reader, view: Callable[[list[Entry]], Iterable[T]]) -> None:
        self._reader = reader
        self._view = view

    def __iter__(self) -> Iterator[T]:
        for batch in self._reader:
            yield from self._view(batch)

    async def __aiter__(self) -> AsyncIterator[T]:
        async for batch in self._reader:
            for item in self._view(batch):
                yield item


class Answer:
    """A run that has started. It goes on whether or not it is read, and any number of views may read it."""

    def __init__(self, assistant: Assistant, reader: Reader, stop: Callable[[], None]) -> None:
        self._assistant = assistant
        self._reader = reader
        self._stop = stop

    def approvals(self) -> QuerySet[ApprovalRequest]:
        """What a paused answer is waiting for, to pass to `decide`."""
        pending = ApprovalRequest.objects.filter(state=ApprovalRequest.State.PENDING)
        return pending.filter(message=self._reader.feed.run.message_id).order_by("pk")

    def stop(self) -> None:
        self._stop()

    async def astop(self) -> None:
        await sync_to_async(self._stop)()

    def text(self) -> Stream[str]:
        """Pieces of text. Raises `ChatError` at the end if the run failed."""
        text = TextView()
        return self._checked_stream(lambda batch: filter(None, [text(batch)]))

    def partials(self) -> Stream[Any]:
        """Structured output so far, as JSON that is not yet validated. Raises as `text` does."""
        return self._checked_stream(PartialView())

    def events(self) -> Stream[Chunk]:
        """Everything, as pydantic models: the model calls with their usage, and private data too."""
        return self._stream(lambda batch: (parse_chunk(loads(data)) for _seq, data in batch))

    def chunks(self, version: int | None = None) -> Stream[Json]:
        """The UI chunks that a browser would be sent."""
        profile = profile_for(self._assistant.name, version)
        return self._stream(lambda batch: filter(None, (profile.chunk(loads(data)) for _seq, data in batch)))

    def response(self, request: HttpRequest) -> StreamingHttpResponse:
        """The text as a streaming `text/plain` response."""
        text = TextView()
        headers = {name: HEADERS[name] for name in ("Cache-Control", "Content-Encoding", "X-Accel-Buffering")}
        headers |= {"Content-Type": "text/plain; charset=utf-8", "X-Content-Type-Options": "nosniff"}
        return Body(Reader(self._reader.feed), lambda batch: text(batch).encode()).response(request, headers)

    def result(self) -> Result:
        """Wait for the end. Raises `ChatError` if the run failed or its structured output is invalid."""
        for _batch in Reader(self._reader.feed):
            pass
        return self._outcome()

    async def aresult(self) -> Result:
        async for _batch in Reader(self._reader.feed):
            pass
        return self._outcome()

    def _stream(self, view: Callable[[list[Entry]], Iterable[T]]) -> Stream[T]:
        return Stream(Reader(self._reader.feed), view)

    def _checked_stream(self, view: Callable[[list[Entry]], Iterable[T]]) -> Stream[T]:
        def checked(batch: list[Entry]) -> Iterator[T]:
            yield from view(batch)
            if batch and loads(batch[-1][1])["type"] == "error":
                self._outcome()

        return self._stream(checked)

    def _outcome(self) -> Result:
        transcript = Transcript.of(loads(data) for _seq, data in self._reader.feed.entries)
        metadata = transcript.fold.message["metadata"]
        if "error" in metadata:
            raise ChatError(metadata["errorCode"], metadata["error"], status=502)
        if metadata["status"] == "streaming":  # Its chat was deleted, or this process is ending.
            raise leases.interruption()
        try:
            return transcript.result(metadata["status"], self._assistant.output)
        except ValidationError as error:
            message = _("The answer does not have the shape asked for: %s") % describe_problems(error)
            raise ChatError("invalid_output", message, status=502) from error


def ask(
    assistant: str | type[Assistant],
    text: str,
    *,
    user: Any = None,
    chat: str | Chat | None = None,
    files: "Sequence[File[bytes]]" = (),
    history: Sequence[Json] = (),
    output: type[BaseModel] | None = None,
    extra: Json | None = None,
    about: Any = None,
) -> Answer:
    """Start an answer. With `chat` (a `Chat`, or the id of one of `user`'s) it is stored there."""
    instance = get_assistant(assistant)()
    instance.output = output or instance.output
    check_texts([text], has_files=bool(files))
    question = Question(uuid4().hex, [clean_text(text)])
    turn = _turn(instance, user, chat, question, extra or {}, about)
    checked = attachments.examine([(file.name or "", file.read()) for file in files], instance)
    if chat is None:
        message = user_message(question, [as_part(file) for file in checked])
        live = turns.start_unstored(turn, [*_checked(history), message])
        return Answer(instance, Reader(live.feed), lambda: get_runtime().soon(live.stop, "requested"))
    if history:
        raise ValueError("A stored chat has its own history. Pass `history` or `chat`, not both.")
    with attachments.staged(checked, turn.owner) as stored:
        return _start(replace(turn, action=replace(question, files=stored)))


def tell(
    assistant: str | type[Assistant],
    content: str | Callable[[Context], Any],
    *,
    user: Any = None,
    chat: str | Chat,
) -> Answer:
    """Add an assistant message without a model call: a text, or what a function writes to `ctx.writer`."""
    instance = get_assistant(assistant)()
    write = content if callable(content) else lambda ctx: ctx.writer.text(content)

    async def respond(ctx: Context) -> bool:
        await get_runtime().threads.invoke(write, ctx, slow=True)
        return True

    vars(instance).update(respond=respond, output=None, title_model="")
    return _start(_turn(instance, user, chat, Announce()))


def decide(approval: ApprovalRequest, *, approved: bool, by: Any, reason: str = "") -> Answer:
    """Decide an approval as the user `by`, and continue the answer in this process."""
    chat = approval.message.chat
    if by is None and chat.user_id is not None:
        raise ValueError("Say who decides. `by` may be None only for the guest who owns the chat.")
    action = Continue(
        approval.message.key, [Decision(approval.key, approved, clean_text(reason))], decider=by
    )
    return _start(_turn(get_assistant(chat.assistant)(), None, chat, action))


aask = sync_to_async(ask)
atell = sync_to_async(tell)
adecide = sync_to_async(decide)


def _turn(
    assistant: Assistant,
    user: Any,
    chat: str | Chat | None,
    action: Action,
    extra: Json | None = None,
    about: Any = None,
) -> Turn:
    context = setting.capture(assistant, extra, None if about is None else setting.refer_to(about))
    owner = Owner.for_user(user) if user and user.is_authenticated else NOBODY
    if isinstance(chat, Chat):
        if chat.assistant != assistant.name or (user is not None and owner.key != chat.owner):
            raise ValueError("That chat belongs to another assistant or user.")
        return Turn(assistant, Owner.of(chat), chat.key, action, context=context)
    if chat is not None and owner is NOBODY:
        raise ValueError("A chat's id means something only together with a `user`.")
    return Turn(assistant, owner, "" if chat is None else check_key(chat, "chat"), action, context=context)


def _checked(history: Sequence[Json]) -> list[Json]:
    messages: list[Json] = clean(list(history))
    try:
        for message in messages:
            UIMessage.model_validate(message)
    except ValidationError as error:
        raise ValueError(f"`history` holds UI messages. {describe_problems(error)}") from None
    # A part that names a stored file could otherwise read anyone's.
    parts = [part for message in messages for part in message["parts"]]
    if any(each.get("url", "").startswith(SCHEME) for part in parts for each in (part, *model_files(part))):
        raise ValueError("`history` cannot refer to stored attachments. Use `chat`, or data URLs.")
    return messages


def _start(turn: Turn) -> Answer:
    reader = turns.start(turn)
    return Answer(turn.assistant, reader, lambda: turns.stop(reader.feed.run))
