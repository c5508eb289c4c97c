"""What the step loop asks of a language model, and what it gets back."""

from collections.abc import AsyncGenerator, Awaitable, Callable
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any, Literal, Protocol

FinishReason = Literal["stop", "length", "content-filter", "tool-calls", "error", "other"]

PromptMessage = dict[str, Any]
"""A message in the OpenAI chat format.

An assistant message may also carry `reasoning` (its reasoning text) and `replay` (from its `Finish`),
and each of its `tool_calls` may carry `replay` (from its `CallEnd`). The model turns those into
whatever its provider wants back.
"""


@dataclass(slots=True)
class ModelRequest:
    model: str
    messages: list[PromptMessage]
    tools: list[dict[str, Any]] = field(default_factory=list)
    """Function schemas in the OpenAI format."""
    tool_choice: str | dict[str, Any] | None = None
    options: dict[str, Any] = field(default_factory=dict)
    """The developer's own keyword arguments for the provider."""
    pace: Callable[[], Awaitable[None] | None] = lambda: None
    """Asked before each read once output has begun. A busy server answers with something to wait for."""


@dataclass(frozen=True, slots=True)
class ModelInfo:
    context_window: int | None = None
    """The most input tokens it takes."""
    input_price: Decimal | None = None
    """US dollars a token."""
    output_price: Decimal | None = None
    takes_images: bool = True
    takes_pdfs: bool = True
    provider: str = field(default="", compare=False)


@dataclass(frozen=True, slots=True)
class Usage:
    input_tokens: int = 0
    output_tokens: int = 0
    cached_tokens: int = 0
    """The part of the input that was read from the provider's cache."""
    reasoning_tokens: int = 0
    """The part of the output that was reasoning."""
    cost: Decimal | None = None
    """US dollars, or None when the price is unknown."""
    estimated: bool = False


@dataclass(slots=True)
class Text:
    delta: str


@dataclass(slots=True)
class Reasoning:
    delta: str


@dataclass(slots=True)
class CallStart:
    id: str
    """Unique within this response."""
    name: str
    by_provider: bool = False


@dataclass(slots=True)
class CallDelta:
    id: str
    delta: str


@dataclass(slots=True)
class CallEnd:
    """The call's arguments are whole. Follows every `CallStart` of a response that was not cut."""

    id: str
    replay: dict[str, Any] | None = None


@dataclass(slots=True)
class ProviderResult:
    """The result of a call that the provider ran itself."""

    id: str
    output: Any
    failed: bool = False


@dataclass(slots=True)
class Source:
    """A web page, or a document when there is no `url`."""

    url: str | None
    title: str | None = None
    media_type: str = "text/plain"


@dataclass(slots=True)
class File:
    content: bytes
    media_type: str


@dataclass(slots=True)
class Finish:
    """The last event of a whole response."""

    reason: FinishReason
    usage: Usage
    replay: dict[str, Any] | None = None
    """JSON that the provider needs back with this message, such as signed reasoning. Never shown."""


ModelEvent = Text | Reasoning | CallStart | CallDelta | CallEnd | ProviderResult | Source | File | Finish


class ModelError(Exception):
    """A failed model call. Its text is for the log, never for a visitor."""

    def __init__(
        self,
        detail: str,
        *,
        status: int | None = None,
        retryable: bool = False,
        retry_after: float | None = None,
        too_long: bool = False,
        unsent: bool = False,
    ) -> None:
        super().__init__(detail)
        self.status = status
        """The HTTP status, when the provider refused the request."""
        self.is_free = unsent or status is not None
        """The provider refused the request or never got it, and so billed nothing."""
        self.retryable = retryable
        self.retry_after = retry_after
        self.too_long = too_long
        """The prompt did not fit the context window."""


class Model(Protocol):
    def info(self, name: str) -> ModelInfo: ...

    def stream(self, request: ModelRequest) -> AsyncGenerator[ModelEvent]:
        """Make one attempt. Ends with `Finish` or raises `ModelError`; closing it closes the socket."""

    async def aclose(self) -> None:
        """Close the connections that were opened on the running loop."""
