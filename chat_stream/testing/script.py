"""What a scripted model can be told to do, and what it records."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

from chat_stream.engine.model import ModelRequest, PromptMessage, Usage
from chat_stream.engine.serialize import to_json
from chat_stream.engine.tools import Tool
from chat_stream.protocol import Json


@dataclass(init=False)
class Call:
    """Call a tool. One that is given by name need not exist, as with a real model."""

    name: str
    arguments: Json
    must_exist: bool = field(repr=False)

    def __init__(self, tool: Callable[..., Any] | str, /, **arguments: Any) -> None:
        self.name = tool if isinstance(tool, str) else tool.name if isinstance(tool, Tool) else tool.__name__
        self.arguments = to_json(arguments)
        self.must_exist = not isinstance(tool, str)


@dataclass(frozen=True, slots=True)
class Think:
    """Stream reasoning."""

    text: str


@dataclass(frozen=True, slots=True)
class Fail:
    """Fail as a provider does with this HTTP status. A retry takes the script's next reply."""

    status: int = 400


class Hold:
    """Keep the answer open at this point."""

    def __init__(self) -> None:
        self.released = asyncio.Event()
        self.on_release: Callable[[], None] = self.released.set

    def release(self) -> None:
        """Let the answer go on, and wait until it ends or is held again."""
        self.on_release()

    def __repr__(self) -> str:
        return "Hold()"


@dataclass(frozen=True, slots=True)
class Prompt:
    """What the model was sent in one call. `"words" in prompt` searches the instructions and messages."""

    model: str
    instructions: str
    messages: list[PromptMessage]
    """In the OpenAI format, without the instructions."""
    tools: list[str]
    tool_choice: str | Json | None
    options: dict[str, Any]

    @classmethod
    def of(cls, request: ModelRequest) -> Self:
        system = [each for each in request.messages[:1] if each["role"] == "system"]
        return cls(
            request.model,
            "".join(map(_text, system)),
            request.messages[len(system) :],
            [each["function"]["name"] for each in request.tools],
            request.tool_choice,
            request.options,
        )

    @property
    def last(self) -> str:
        """The text of the last message: the question, or a tool's result."""
        return "".join(map(_text, self.messages[-1:]))

    def __contains__(self, text: str) -> bool:
        return any(text in each for each in (self.instructions, *map(_text, self.messages)))


Piece = str | Call | Think | Fail | Hold | Usage
Response = Piece | Sequence[Piece]
Line = Response | Callable[[Prompt], Response]
"""What the script gives for one model call."""


def pieces_of(response: Response) -> Sequence[Piece]:
    pieces: Sequence[Any] = response if isinstance(response, list | tuple) else [response]
    for piece in pieces:
        if not isinstance(piece, Piece):
            raise TypeError(f"A script holds text, Call, Think, Fail, Hold and Usage, not {piece!r}.")
    return pieces


def _text(message: PromptMessage) -> str:
    content = message.get("content") or ""
    return (
        content if isinstance(content, str) else "\n".join(part["text"] for part in content if "text" in part)
    )
