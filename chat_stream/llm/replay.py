"""Gathers the parts of a response that its provider wants back with the message."""

from typing import Any

from pydantic_core import to_jsonable_python

from chat_stream.llm.surrogates import joined

# LiteLLM sends each of these whole every time.
_WHOLE_FIELDS = (
    *("server_tool_calls", "web_search_results", "tool_results", "compaction_blocks"),
    *("phase", "openai_responses_replay", "tool_search_items"),
)
_GROWING_LISTS = ("thought_signatures", "server_side_tool_invocations")


class Replay:
    def __init__(self, origin: str) -> None:
        self._origin = origin
        self._reasoned = False
        self._thinking: dict[int, dict[str, Any]] = {}
        self._details: list[dict[str, Any]] = []
        self._items: list[Any] = []
        self._extra: dict[str, Any] = {}

    def add(self, delta: dict[str, Any]) -> None:
        self._reasoned = self._reasoned or bool(delta.get("reasoning_content"))
        for fragment in delta.get("thinking_blocks") or ():
            self._add_thinking(fragment)
        for fragment in delta.get("reasoning_details") or ():
            self._add_detail(fragment)
        self._items += delta.get("reasoning_items") or ()
        for name, value in (delta.get("provider_specific_fields") or {}).items():
            if name in _WHOLE_FIELDS:
                self._extra[name] = value
            elif name in _GROWING_LISTS:
                self._extra.setdefault(name, []).extend(value)

    def result(self) -> dict[str, Any] | None:
        blocks = [block for block in self._thinking.values() if block.get("signature") or block.get("data")]
        for block in blocks:
            if "thinking" in block:
                block["thinking"] = joined(block["thinking"])
        named = {
            "thinking_blocks": blocks,
            "reasoning_details": self._details,
            "reasoning_items": self._items,
            "provider_specific_fields": self._extra,
        }
        fields = {name: to_jsonable_python(value) for name, value in named.items() if value}
        if not fields and not self._reasoned:
            return None
        # Reasoning that came in no other form goes back as the text that the message already stores.
        as_text = self._reasoned and not (blocks or self._details or self._items)
        return {"origin": self._origin, "fields": fields, "reasoning": as_text}

    def _add_thinking(self, fragment: dict[str, Any]) -> None:
        """Anthropic's blocks come as pieces of text and then a signature."""
        index = fragment.get("index")
        if index is None:
            index = self._next_index(fragment)
        block = self._thinking.setdefault(index, {})
        earlier, text = block.get("thinking", ""), fragment.get("thinking") or ""
        block.update({key: value for key, value in fragment.items() if value and key != "index"})
        if fragment.get("type") == "thinking":
            repeats_it_all = fragment.get("signature") and text == earlier
            block["thinking"] = earlier if repeats_it_all else earlier + text

    def _next_index(self, fragment: dict[str, Any]) -> int:
        last = self._thinking.get(len(self._thinking) - 1)
        signed_otherwise = last and last.get("signature") not in (None, fragment.get("signature"))
        continues = last and "data" not in last and "data" not in fragment and not signed_otherwise
        return len(self._thinking) - bool(continues)

    def _add_detail(self, fragment: dict[str, Any]) -> None:
        """OpenRouter's details come in pieces too, except for encrypted ones."""
        last = self._details[-1] if self._details else {}
        if "data" in fragment or any(last.get(key) != fragment.get(key) for key in ("type", "index")):
            self._details.append(dict(fragment))
            return
        for key, value in fragment.items():
            if value:
                last[key] = (last.get(key) or "") + value if key in ("text", "summary") else value
