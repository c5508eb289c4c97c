"""`UIMessage` and its parts. Clients add fields with every release, so unknown ones are let through."""

from collections.abc import Iterable
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Discriminator, Tag
from pydantic.alias_generators import to_camel

from .chunks import ProviderMetadata, family
from .jsontext import Json

ToolState = Literal[
    "input-streaming",
    "input-available",
    "approval-requested",
    "approval-responded",
    "output-available",
    "output-error",
    "output-denied",
]


class _Tolerant(BaseModel):
    model_config = ConfigDict(
        alias_generator=to_camel,
        validate_by_name=True,
        serialize_by_alias=True,
        extra="allow",
        strict=True,
        defer_build=True,
    )


class _Content(_Tolerant):
    provider_metadata: ProviderMetadata | None = None


class TextPart(_Content):
    type: Literal["text"] = "text"
    text: str
    state: Literal["streaming", "done"] | None = None


class ReasoningPart(_Content):
    type: Literal["reasoning"] = "reasoning"
    text: str
    id: str | None = None
    state: Literal["streaming", "done"] | None = None


class FilePart(_Content):
    type: Literal["file", "reasoning-file"] = "file"
    url: str
    media_type: str
    filename: str | None = None


class SourceUrlPart(_Content):
    type: Literal["source-url"] = "source-url"
    source_id: str
    url: str
    title: str | None = None


class SourceDocumentPart(_Content):
    type: Literal["source-document"] = "source-document"
    source_id: str
    media_type: str
    title: str
    filename: str | None = None


class StepStartPart(_Tolerant):
    type: Literal["step-start"] = "step-start"


class DataPart(_Tolerant):
    type: str
    data: Any = None
    id: str | None = None


class Approval(_Tolerant):
    id: str
    approved: bool | None = None
    reason: str | None = None


class ToolPart(_Tolerant):
    type: str
    """`tool-NAME`, or `dynamic-tool` with the name in `tool_name`."""
    tool_call_id: str
    state: ToolState
    tool_name: str | None = None
    title: str | None = None
    input: Any = None
    raw_input: Any = None
    output: Any = None
    error_text: str | None = None
    preliminary: bool | None = None
    provider_executed: bool | None = None
    approval: Approval | None = None


class OtherPart(_Tolerant):
    type: str


def _tag(part: Any) -> str:
    type_name = part.get("type") if isinstance(part, dict) else getattr(part, "type", None)
    if not isinstance(type_name, str):
        return "other"
    if is_tool({"type": type_name}):
        return "tool"
    tag = "file" if type_name == "reasoning-file" else family(type_name)
    known = ("text", "reasoning", "file", "source-url", "source-document", "step-start", "data-*")
    return tag if tag in known else "other"


Part = Annotated[
    Annotated[TextPart, Tag("text")]
    | Annotated[ReasoningPart, Tag("reasoning")]
    | Annotated[FilePart, Tag("file")]
    | Annotated[SourceUrlPart, Tag("source-url")]
    | Annotated[SourceDocumentPart, Tag("source-document")]
    | Annotated[StepStartPart, Tag("step-start")]
    | Annotated[DataPart, Tag("data-*")]
    | Annotated[ToolPart, Tag("tool")]
    | Annotated[OtherPart, Tag("other")],
    Discriminator(_tag),
]


class UIMessage(_Tolerant):
    id: str
    role: Literal["system", "user", "assistant"]
    parts: list[Part]
    metadata: Any = None


def is_tool(part: Json) -> bool:
    type_name: str = part["type"]
    return type_name.startswith("tool-") or type_name == "dynamic-tool"


def tool_name(part: Json) -> str:
    name: str = part["toolName"] if part["type"] == "dynamic-tool" else part["type"].removeprefix("tool-")
    return name


def text_of(parts: Iterable[Json]) -> str:
    return "\n\n".join(part["text"] for part in parts if part["type"] == "text" and part["text"])


def steps(parts: Iterable[Json]) -> list[list[Json]]:
    """Split before each `step-start`. Parts that precede the first one form a block of their own."""
    blocks: list[list[Json]] = []
    for part in parts:
        if part["type"] == "step-start" or not blocks:
            blocks.append([])
        blocks[-1].append(part)
    return blocks
