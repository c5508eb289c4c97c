"""What each generation of the client is sent. An unknown chunk type is fatal to all of them."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from .calls import INVALID_INPUT
from .chunks import MODELS, family
from .jsontext import Json, pick, without
from .messages import is_tool

DENIED = "The tool call was not approved."

ATTACHMENT = re.compile(r"attachment:([0-9a-f]{8}(?:-?[0-9a-f]{4}){3}-?[0-9a-f]{12})")

_Fields = dict[str, frozenset[str]]
"""The keys that may be sent, by chunk type."""


def _older(fields: _Fields, *, types: set[str], keys: dict[str, set[str]]) -> _Fields:
    """The field set without these types, and without these keys of the types that start with each prefix."""
    return {
        name: allowed.difference(*(gone for prefix, gone in keys.items() if name.startswith(prefix)))
        for name, allowed in fields.items()
        if name not in types
    }


_LOG = {
    name: frozenset(field.alias or key for key, field in model.model_fields.items())
    for name, model in MODELS.items()
}
_V7 = _older(
    _LOG,
    types={"model-call-start", "model-call-end"},
    keys={"": {"private"}, "tool-output-denied": {"dynamic"}},
)
# 6.0.0 refuses unknown keys. It takes provider metadata on a call only in chunks that a replay
# leaves out, so it gets none, and a replayed call equals a live one.
_V6 = _older(
    _V7,
    types={"tool-approval-response", "custom", "reasoning-file", "reset-step", "steering-message"},
    keys={
        "abort": {"reason"},
        "file": {"filename"},
        "finish-step": {"runningToolResults", "lateToolCallIds"},
        "text-end": {"citations"},
        "tool-": {"providerMetadata", "toolMetadata", "inputEncoding"},
        "tool-approval-": {"approvalDescriptor", "inputSchemaInput", "reason", "isAutomatic", "signature"},
    },
)
_V5 = _older(
    _V6,
    types={"tool-approval-request", "tool-output-denied"},
    keys={"file": {"providerMetadata"}, "tool-": {"title"}},
)
# Version 5 takes a call's title but drops it, so its messages would differ from the stored ones.
_ANY = _older(_V6, types=set(), keys={"tool-": {"title"}})
_FIELDS = {None: _ANY, 5: _V5, 6: _V6, 7: _V7}


@dataclass(frozen=True, slots=True)
class Profile:
    """Projects the canonical log for one major version of `ai`. Stateless, as readers join anywhere."""

    version: int | None
    """None when the client has not said."""
    file_url: Callable[[str], str]
    """Gives the URL of a stored file from its UUID."""

    def __post_init__(self) -> None:
        if self.version not in _FIELDS:
            raise ValueError(f"The AI SDK version must be 5, 6 or 7, not {self.version!r}.")

    def chunk(self, chunk: Json) -> Json | None:
        """The chunk to send, which is the same object when nothing changes, or None to send nothing."""
        fields = _FIELDS[self.version]
        type_name = chunk["type"]
        if type_name == "text-delta" and len(chunk) == 3:
            return chunk
        if self.version == 5 and type_name == "tool-output-denied":
            return {"type": "tool-output-error", **pick(chunk, "toolCallId", "dynamic"), "errorText": DENIED}
        allowed = fields.get(family(type_name))
        if allowed is None:
            return None
        if self.version != 7:
            # With no chunk for the decision, an approved call would look as if it still waited.
            if type_name == "tool-approval-request" and chunk.get("private", {}).get("approved"):
                return None
            if chunk.get("finishReason") == "interrupted":
                chunk = {**chunk, "finishReason": "other"}
        if not chunk.keys() <= allowed:
            chunk = {key: value for key, value in chunk.items() if key in allowed}
        return self._with_url(chunk)

    def message(self, message: Json) -> Json:
        """The message as this client holds it after streaming it and making its own approval decisions."""
        if message["role"] == "assistant":
            parts = [shown for part in message["parts"] if (shown := self._part(part)) is not None]
        else:
            parts = [self._with_url(without(part, "private")) for part in message["parts"]]
        return {**pick(message, "id", "role", "metadata"), "parts": parts}

    def _with_url(self, item: Json) -> Json:
        if "url" in item and (stored := ATTACHMENT.fullmatch(item["url"])):
            return {**item, "url": self.file_url(stored[1])}
        return item

    def _part(self, part: Json) -> Json | None:
        if is_tool(part):
            return self._call(part)
        if part["type"] in ("text", "reasoning", "step-start"):
            newer = ("citations", "runningToolResults", "lateToolCallIds") if self.version != 7 else ()
            return without(part, "private", *newer)
        return self.chunk(part)

    def _call(self, part: Json) -> Json:
        shown = without(part, "private")
        if self.version == 7:
            return shown
        newer = ("callProviderMetadata", "resultProviderMetadata", "toolMetadata", "inputEncoding")
        shown = without(shown, *newer)
        if part.get("private", {}).get(INVALID_INPUT) and part["type"] != "dynamic-tool":
            shown["rawInput"] = shown.pop("input", None)
        if self.version != 6:
            shown.pop("title", None)
        if self.version != 5:
            if "approval" in shown:
                shown["approval"] = pick(shown["approval"], "id", "approved", "reason")
            return shown
        if shown["state"] == "output-denied":
            shown.update(state="output-error", errorText=DENIED)
        elif shown["state"].startswith("approval-"):
            shown["state"] = "input-available"
        return without(shown, "approval")
