"""What a run has written that the database does not hold yet."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from chat_stream.engine.transcript import DELTA_KEYS, Transcript
from chat_stream.models import ApprovalRequest, Run
from chat_stream.protocol import Json

Entry = tuple[int, bytes]
"""A chunk's number and its JSON. A transient chunk repeats the number of the one before."""

ENDS_A_PART = frozenset(
    {
        "text-end",
        "reasoning-end",
        "tool-input-available",
        "tool-input-error",
        "tool-output-available",
        "tool-output-error",
        "tool-output-denied",
        "finish-step",
    }
)


@dataclass(slots=True)
class Write:
    """One run's share of a transaction."""

    run: Run
    """Never saved, and so without a primary key, when the answer belongs to no chat."""
    first_seq: int
    changes: int = 0
    """How many changes the journal had seen when this was taken."""
    entries: list[Entry] = field(default_factory=list)
    stored: list[bytes] = field(default_factory=list)
    message: Json | None = None
    calls: list[Json] = field(default_factory=list)
    trace: list[Json] | None = None
    """Set when the run has ended."""
    approvals: list[ApprovalRequest] = field(default_factory=list)
    """Those that saving this write created."""


class Journal:
    """Numbers a transcript's chunks, and gathers them until they are taken to be written."""

    def __init__(
        self,
        run: Run,
        earlier: Iterable[Json] = (),
        *,
        next_seq: int,
        on_write: Callable[[], None] = lambda: None,
        max_bytes: float = float("inf"),
    ) -> None:
        self.transcript = Transcript(self._append, earlier, max_bytes=max_bytes)
        self._on_write = on_write
        self._write = Write(run, next_seq)
        self._next_seq = next_seq
        self._part_ended = False
        self._changes = self._saved_changes = 0

    @property
    def is_unsaved(self) -> bool:
        return self._saved_changes < self._changes

    def touch(self) -> None:
        """Ask for a write. Even an empty one checks that the run is still ours."""
        self._changes += 1
        self._on_write()

    def acknowledge(self, write: Write) -> None:
        self._saved_changes = write.changes

    def _append(self, chunk: Json, data: bytes) -> None:
        write, kind = self._write, chunk["type"]
        if not chunk.get("transient"):
            write.stored.append(data)
            self._next_seq += 1
        write.entries.append((self._next_seq - 1, data))
        if kind not in DELTA_KEYS:
            self._part_ended |= kind in ENDS_A_PART and not chunk.get("preliminary")
            if kind == "model-call-end":
                write.calls.append(chunk)
        self.touch()

    def take(self) -> Write:
        write, self._write = self._write, Write(self._write.run, self._next_seq)
        write.changes = self._changes
        if self._part_ended or self.transcript.closed:
            write.message, self._part_ended = self.transcript.fold.message, False
        if self.transcript.closed:
            write.trace = self.transcript.trace
        return write
