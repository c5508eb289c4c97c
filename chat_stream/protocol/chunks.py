"""The chunks of the log: those of the newest `ai` 7, and two that stay on the server."""

from typing import Any, Literal, get_args

from pydantic import BaseModel, ConfigDict, Field, ValidationError
from pydantic.alias_generators import to_camel

from .jsontext import Json

ProviderMetadata = dict[str, Json]
FinishReason = Literal["stop", "length", "content-filter", "tool-calls", "error", "interrupted", "other"]


class ProtocolError(ValueError):
    """A chunk that the client would refuse."""


class _Strict(BaseModel):
    model_config = ConfigDict(
        alias_generator=to_camel,
        validate_by_name=True,
        serialize_by_alias=True,
        extra="forbid",
        strict=True,
        defer_build=True,
    )


class _Chunk(_Strict):
    private: Json | None = None
    """Never leaves the server."""


class _Content(_Chunk):
    provider_metadata: ProviderMetadata | None = None


class Start(_Chunk):
    type: Literal["start"] = "start"
    message_id: str | None = None
    message_metadata: Json | None = None


class Finish(_Chunk):
    type: Literal["finish"] = "finish"
    finish_reason: FinishReason | None = None
    message_metadata: Json | None = None


class Abort(_Chunk):
    type: Literal["abort"] = "abort"
    reason: str | None = None


class Error(_Chunk):
    type: Literal["error"] = "error"
    error_text: str


class MessageMetadata(_Chunk):
    type: Literal["message-metadata"] = "message-metadata"
    message_metadata: Json


class StartStep(_Chunk):
    type: Literal["start-step"] = "start-step"


class FinishStep(_Chunk):
    type: Literal["finish-step"] = "finish-step"
    running_tool_results: list[Json] | None = None
    late_tool_call_ids: list[str] | None = None


class ResetStep(_Chunk):
    type: Literal["reset-step"] = "reset-step"


class TextStart(_Content):
    type: Literal["text-start"] = "text-start"
    id: str


class TextDelta(_Content):
    type: Literal["text-delta"] = "text-delta"
    id: str
    delta: str


class TextEnd(_Content):
    type: Literal["text-end"] = "text-end"
    id: str
    citations: list[Json] | None = None


class ReasoningStart(_Content):
    type: Literal["reasoning-start"] = "reasoning-start"
    id: str


class ReasoningDelta(_Content):
    type: Literal["reasoning-delta"] = "reasoning-delta"
    id: str
    delta: str


class ReasoningEnd(_Content):
    type: Literal["reasoning-end"] = "reasoning-end"
    id: str


class _Tool(_Content):
    tool_call_id: str
    provider_executed: bool | None = None
    tool_metadata: Json | None = None
    dynamic: bool | None = None
    """Repeat it on every chunk of a dynamic call: `ai` 5 cannot find the call otherwise."""


class _ToolInput(_Tool):
    tool_name: str
    title: str | None = None


class ToolInputStart(_ToolInput):
    type: Literal["tool-input-start"] = "tool-input-start"
    input_encoding: Literal["json", "text"] | None = None


class ToolInputDelta(_Chunk):
    type: Literal["tool-input-delta"] = "tool-input-delta"
    tool_call_id: str
    input_text_delta: str


class ToolInputAvailable(_ToolInput):
    type: Literal["tool-input-available"] = "tool-input-available"
    input: Any


class ToolInputError(_ToolInput):
    type: Literal["tool-input-error"] = "tool-input-error"
    input: Any
    error_text: str


class ToolApprovalRequest(_Chunk):
    type: Literal["tool-approval-request"] = "tool-approval-request"
    approval_id: str
    tool_call_id: str
    approval_descriptor: Any = None
    input_schema_input: Any = None
    reason: str | None = None
    is_automatic: bool | None = None
    signature: str | None = None


class ToolApprovalResponse(_Content):
    type: Literal["tool-approval-response"] = "tool-approval-response"
    approval_id: str
    approved: bool
    reason: str | None = None
    provider_executed: bool | None = None


class ToolOutputAvailable(_Tool):
    type: Literal["tool-output-available"] = "tool-output-available"
    output: Any
    preliminary: bool | None = None


class ToolOutputError(_Tool):
    type: Literal["tool-output-error"] = "tool-output-error"
    error_text: str


class ToolOutputDenied(_Chunk):
    type: Literal["tool-output-denied"] = "tool-output-denied"
    tool_call_id: str
    dynamic: bool | None = None
    """Sent only to `ai` 5, which gets a denial as an error."""


class SourceUrl(_Content):
    type: Literal["source-url"] = "source-url"
    source_id: str
    url: str
    title: str | None = None


class SourceDocument(_Content):
    type: Literal["source-document"] = "source-document"
    source_id: str
    media_type: str
    title: str
    filename: str | None = None


class File(_Content):
    type: Literal["file"] = "file"
    url: str
    media_type: str
    filename: str | None = None


class ReasoningFile(_Content):
    type: Literal["reasoning-file"] = "reasoning-file"
    url: str
    media_type: str


class Custom(_Content):
    type: Literal["custom"] = "custom"
    kind: str


class SteeringMessage(_Chunk):
    type: Literal["steering-message"] = "steering-message"
    id: str
    parts: list[Json]


class Data(_Chunk):
    type: str = Field(pattern="^data-")
    data: Any
    id: str | None = None
    transient: bool | None = None


class Usage(_Strict):
    input_tokens: int
    output_tokens: int
    cached_tokens: int
    reasoning_tokens: int
    cost: str | None = None
    estimated: bool


class ModelCallStart(_Chunk):
    type: Literal["model-call-start"] = "model-call-start"
    model: str


class ModelCallEnd(_Chunk):
    type: Literal["model-call-end"] = "model-call-end"
    model: str
    finish_reason: str | None = None
    usage: Usage
    replay: Json | None = None


Chunk = (
    (Start | Finish | Abort | Error | MessageMetadata | StartStep | FinishStep | ResetStep)
    | (TextStart | TextDelta | TextEnd | ReasoningStart | ReasoningDelta | ReasoningEnd)
    | (ToolInputStart | ToolInputDelta | ToolInputAvailable | ToolInputError)
    | (ToolApprovalRequest | ToolApprovalResponse | ToolOutputAvailable | ToolOutputError | ToolOutputDenied)
    | (SourceUrl | SourceDocument | File | ReasoningFile | Custom | SteeringMessage | Data)
    | (ModelCallStart | ModelCallEnd)
)

MODELS: dict[str, type[Chunk]] = {
    "data-*" if model is Data else model.model_fields["type"].default: model for model in get_args(Chunk)
}


def family(type_name: str) -> str:
    """A chunk's or part's type, with every data type counted as one."""
    return "data-*" if type_name.startswith("data-") else type_name


def parse_chunk(chunk: Json) -> Chunk:
    type_name = chunk.get("type")
    model = MODELS.get(family(type_name)) if isinstance(type_name, str) else None
    if model is None:
        raise ProtocolError(f"Unknown chunk type {type_name!r}.")
    try:
        return model.model_validate(chunk, by_name=False)
    except ValidationError as error:
        faults = "; ".join(f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}" for fault in error.errors())
        raise ProtocolError(f"Invalid {type_name} chunk. {faults}.") from None


def check_chunk(chunk: Json) -> Json:
    """Validate a chunk, and return it without the optional keys that are None."""
    parse_chunk(chunk)
    return {
        key: value for key, value in chunk.items() if value is not None or key in ("input", "output", "data")
    }
