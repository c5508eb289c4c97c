"""Admitting a turn: one transaction that starts a run, or finds the run that already answers it."""

from dataclasses import dataclass, field, replace
from uuid import uuid4

from django.utils import timezone
from django.utils.translation import gettext as _

from chat_stream.conf import conf
from chat_stream.db import retrying
from chat_stream.engine.transcript import Transcript
from chat_stream.errors import ChatError
from chat_stream.models import Attachment, Chat, Message, Run, Status, Trigger
from chat_stream.protocol import Json, dumps, loads, unfold
from chat_stream.store import approvals, chats, files, leases, log, quotas, rows, tree
from chat_stream.store.journal import Entry, Journal
from chat_stream.store.owners import Owner
from chat_stream.store.turns import Announce, Continue, Question, Regenerate, Turn

FIRST_TITLE_LENGTH = 60


@dataclass(slots=True)
class Started:
    """A run that this worker now holds."""

    run: Run
    chat: Chat | None
    entries: list[Entry]
    limits: list[quotas.Limit]
    history: list[Json] = field(default_factory=list)


@dataclass(slots=True)
class Known:
    """The turn was seen before, and this run answers it."""

    run: Run


@dataclass(slots=True)
class Blocked:
    """This live run has to end first."""

    run: Run


def admit(turn: Turn, worker: str) -> Started | Known | Blocked:
    limits = quotas.limits_for(turn.assistant, turn.owner, from_browser=turn.from_browser)
    outcome = retrying(lambda: _Admission(turn, worker, limits).decide())
    if isinstance(outcome, Started) and outcome.chat and not outcome.history:
        # Read outside the transaction, as it may be long. It cannot change while the run is live.
        outcome.history = tree.history(outcome.chat, outcome.run.message.position)
    return outcome


def admit_unstored(turn: Turn, history: list[Json], *, messages: int = 1) -> Started:
    """Start an answer that belongs to no chat. It still counts against quotas."""
    limits = quotas.limits_for(turn.assistant, turn.owner, from_browser=False)
    quotas.spend(limits, messages=messages)
    run = Run(context=_context(turn, limits), first_seq=1, fresh_seq=1)
    return Started(run, None, [(1, dumps(*unfold(_new_answer())))], limits, history)


def user_message(question: Question, file_parts: list[Json]) -> Json:
    parts = [*file_parts, *({"type": "text", "text": text} for text in question.texts)]
    metadata = {} if question.metadata is None else {"metadata": question.metadata}
    return {"id": question.id, "role": "user", **metadata, "parts": parts}


def _new_answer() -> Json:
    return {"id": uuid4().hex, "role": "assistant", "metadata": {"status": "streaming"}, "parts": []}


def _context(turn: Turn, limits: list[quotas.Limit], **more: object) -> str:
    user = turn.owner.user_id and str(turn.owner.user_id)
    billing = {"assistant": turn.assistant.name, "user": user, "meters": quotas.spending_meters(limits)}
    return dumps({**turn.context, **billing, **more}).decode()


class _Admission:
    def __init__(self, turn: Turn, worker: str, limits: list[quotas.Limit]) -> None:
        self._turn = turn
        self._worker = worker
        self._limits = limits

    def decide(self) -> Started | Known | Blocked:
        turn = self._turn
        # The rate limit's meter is the owner's own, so its lock also makes their count of live runs exact.
        self._meters = quotas.Meters(self._limits)
        found = chats.find(turn.assistant.name, turn.owner, turn.chat_key, lock=True)
        self._is_new = not found
        self._chat = found or self._unsaved_chat()
        self._last_run = chats.last_run(found) if found else None
        self._leaf = tree.active_path(found).last() if found else None
        match turn.action:
            case Question() as question:
                return self._ask(question)
            case Regenerate() as action:
                return self._regenerate(action)
            case Continue() as action:
                return self._continue(action)
            case Announce():
                return self._make_room(messages=0) or self._answer(
                    self._branch_from(self._leaf), Trigger.MESSAGE
                )

    def _unsaved_chat(self) -> Chat:
        turn = self._turn
        return Chat(
            assistant=turn.assistant.name, owner=turn.owner.key, user_id=turn.owner.user_id, key=turn.chat_key
        )

    def _with_key(self, key: str | None) -> list[Message]:
        return [] if self._is_new or key is None else tree.with_key(self._chat, key)

    def _ask(self, question: Question) -> Started | Known | Blocked:
        versions = self._with_key(question.id)
        if versions and versions[0].role != "user":
            raise ChatError("invalid_request", _("That message id belongs to an answer."))
        if repeated := self._run_answering(question, versions):
            return Known(repeated)
        if blocked := self._make_room(messages=1):
            return blocked
        if not self._chat.title:
            first = " ".join(question.texts).strip() or question.files[0].filename
            self._chat.title = chats.as_title(first, FIRST_TITLE_LENGTH)
        parent = self._branch_from(versions[0].parent if versions else self._leaf)
        message = user_message(question, [files.as_part(self._attach(file)) for file in question.files])
        started = self._answer(tree.add(self._chat, parent, message, question.digest), Trigger.MESSAGE)
        return started if parent else replace(started, history=[message])

    def _run_answering(self, question: Question, versions: list[Message]) -> Run | None:
        if question.is_edit:
            # An edit that changes nothing still drops later turns, so only the last turn can be a retry.
            versions = [each for each in versions if self._leaf and self._leaf.parent_id == each.pk]
        for version in versions:
            if version.digest == question.digest:
                answers = Run.objects.filter(chat=self._chat, message__parent=version)
                return answers.order_by("-message__active", "-pk").first()
        return None

    def _attach(self, file: Attachment) -> Attachment:
        if file.chat_id != self._chat.pk and not files.attach(file, self._chat):
            raise ChatError("invalid_attachment", _("That file belongs to another chat. Attach it again."))
        return file

    def _regenerate(self, action: Regenerate) -> Started | Known | Blocked:
        last, leaf = self._last_run, self._leaf
        if last and action.request_id and loads(last.context).get("request") == action.request_id:
            return Known(last)
        named = self._with_key(action.message_id or (action.question.id if action.question else None))
        if not named and action.question and action.message_id in (None, action.question.id):
            return self._ask(action.question)
        target = named[0] if named else None if action.message_id else self._leaf
        question = target.parent if target and target.role == "assistant" else target
        if question is None or question.role != "user":
            raise chats.not_found()
        # Without a request id, a retry can be told from a second click only while its run is live.
        is_running = last and last.is_live and last.trigger == Trigger.REGENERATE and not last.stop_reason
        is_same = leaf and leaf.parent_id == question.pk and target != leaf
        if last and is_running and is_same and not action.request_id:
            return Known(last)
        return self._make_room(messages=1) or self._answer(
            self._branch_from(question), Trigger.REGENERATE, request=action.request_id
        )

    def _continue(self, action: Continue) -> Started | Known | Blocked:
        if not (named := self._with_key(action.message_id)):
            raise chats.not_found()
        row, offered = named[0], approvals.answered_ids(action)
        message = row.ui_message
        answered = offered & approvals.waiting_ids(message)
        decider = Owner.for_user(action.decider) if action.decider else self._turn.owner
        if not answered:
            approvals.check_repeated(action, self._chat, row, decider)
            for run in Run.objects.filter(message=row, trigger=Trigger.CONTINUE).order_by("-pk"):
                if offered.intersection(loads(run.context)["answered"]):
                    return Known(run)
            raise approvals.nothing_to_continue()
        if blocked := self._make_room(messages=0):
            return blocked
        self._save_chat()
        fresh: list[Json] = [{"type": "message-metadata", "messageMetadata": {"status": "streaming"}}]
        claimed = Transcript(lambda chunk, data: fresh.append(chunk), unfold(message))
        approvals.claim(action, self._chat, row, decider, claimed)
        # Rebuilt with the answers in it, or a replay would ask again. Folding them twice is harmless.
        rebuilding = [*unfold(claimed.fold.message), {"type": "finish-step"}]
        run = self._new_run(row, Trigger.CONTINUE, len(rebuilding), answered=sorted(answered))
        return self._start(run, [*rebuilding, *fresh])

    def _make_room(self, *, messages: int) -> Blocked | None:
        """Refusals come first, so that a turn which cannot start does not stop the answer before it."""
        if messages:
            self._meters.check(messages=messages)
        if self._last_run and self._last_run.is_live:
            return Blocked(self._last_run)
        if self._turn.from_browser and leases.count_live(self._turn.owner.key) >= conf().MAX_RUNS_PER_OWNER:
            message = _("Too many of your answers are being written at once. Wait for one to finish.")
            raise ChatError("too_many_runs", message, status=429, retry_after=5)
        if messages:
            self._meters.save(messages=messages)
        return None

    def _save_chat(self) -> None:
        self._chat.updated_at = timezone.now()
        if self._is_new:
            rows.insert(self._chat)
        else:
            rows.update(Chat, self._chat.pk, title=self._chat.title, updated_at=self._chat.updated_at)

    def _branch_from(self, parent: Message | None) -> Message | None:
        self._save_chat()
        tree.move_on_from(self._leaf)
        if parent != self._leaf:
            tree.cut_back_to(self._chat, parent)
        return parent

    def _answer(self, parent: Message | None, trigger: Trigger, **context: object) -> Started:
        message = _new_answer()
        run = self._new_run(tree.add(self._chat, parent, message), trigger, 0, **context)
        return self._start(run, unfold(message))

    def _new_run(self, message: Message, trigger: Trigger, rebuilding: int, **context: object) -> Run:
        first_seq = (self._last_run.last_seq or 0) + 1 if self._last_run else 1
        turn = self._turn
        if trigger == Trigger.CONTINUE and self._last_run:
            # Whoever continues an answer, it goes on in the setting in which it began.
            turn = replace(turn, context={**turn.context, **loads(self._last_run.context)})
        run = Run(
            chat=self._chat,
            live_chat=self._chat,
            message=message,
            status=Status.STREAMING,
            trigger=trigger,
            context=_context(turn, self._limits, **context),
            first_seq=first_seq,
            fresh_seq=first_seq + rebuilding,
            worker=self._worker,
            renewed_at=rows.NOW,
        )
        return rows.insert(run)

    def _start(self, run: Run, opening: list[Json]) -> Started:
        journal = Journal(run, next_seq=run.first_seq)
        for chunk in opening:
            journal.transcript.emit(chunk)
        write = journal.take()
        log.apply([write])
        return Started(run, self._chat, write.entries, self._limits)
