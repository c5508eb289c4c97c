"""Real providers' streams, one JSON event a line, from the folder that CHAT_STREAM_RECORDINGS names."""

import itertools
import json
import os
import random
import re
from pathlib import Path

import pytest

from chat_stream.engine.model import CallStart, ProviderResult, Source
from chat_stream.llm.frames import Merger
from tests.llm.caller import TOOL, folded
from tests.support.provider import Bytes, Raw
from tests.support.provider_formats import Anthropic, Gemini, OpenAI

FOLDER = Path(os.environ.get("CHAT_STREAM_RECORDINGS", "no-recordings"))
MODELS = {
    "anthropic": "anthropic/claude-sonnet-4-5",
    "deepseek": "deepseek/deepseek-reasoner",
    "google": "gemini/gemini-3-pro-preview",
    "groq": "groq/llama-3.3-70b-versatile",
    "mistral": "mistral/magistral-medium-latest",
    "openai": "openai/gpt-4.1-nano",
    "perplexity": "perplexity/sonar",
    "xai": "xai/grok-3-mini",
}
WEATHER = [("weather", {"location": "San Francisco"})]
ELEMENTS = {"elements": [{"location": "San Francisco", "temperature": 58, "condition": "sunny"}]}
# The finish reason; input, output and cached tokens; and the calls.
EXPECTED = {
    "anthropic-clear-thinking.1": ("stop", 69, 53, 0, []),
    "anthropic-json-tool.2": ("tool-calls", 849, 47, 0, [("json", ELEMENTS)]),
    "anthropic-refusal": ("content-filter", 18, 5, 0, []),
    "anthropic-text": ("stop", 12, 30, 0, []),
    "anthropic-web-search-tool.1": (
        *("stop", 15665, 795, 0),
        [("web_search", {"query": "tech news today September 26 2025"})],
    ),
    "deepseek-reasoning": ("stop", 18, 219, 0, []),
    "deepseek-tool-call": ("tool-calls", 339, 83, 320, WEATHER),
    "google-reasoning": ("stop", 9, 285, 0, []),
    "google-text": ("stop", 9, 208, 0, []),
    "google-tool-call": ("tool-calls", 29, 60, 0, WEATHER),
    "google-tool-call-gemini3": ("tool-calls", 29, 819, 0, WEATHER),
    "groq-tool-call": ("tool-calls", 210, 15, 0, [("weather", {})]),
    "mistral-reasoning": ("stop", 10, 46, 0, []),
    "mistral-text": ("stop", 13, 8, 0, []),
    "mistral-tool-call": ("tool-calls", 124, 22, 0, WEATHER),
    "openai-text": ("stop", 16, 300, 0, []),
    "perplexity-citations": ("stop", 10, 336, 0, []),
    "xai-tool-call": ("tool-calls", 291, 222, 290, WEATHER),
}

pytestmark = pytest.mark.skipif(not FOLDER.is_dir(), reason="CHAT_STREAM_RECORDINGS names no folder")
every_recording = pytest.mark.parametrize("key", EXPECTED)


class Recording:
    def __init__(self, key):
        self.provider = key.partition("-")[0]
        self.model = MODELS[self.provider]
        self.lines = (FOLDER / f"{key}.chunks.txt").read_text(encoding="utf-8").strip().split("\n")
        self.events = [json.loads(line) for line in self.lines]
        wire = {"anthropic": Anthropic, "google": Gemini}.get(self.provider, OpenAI)(self.model)
        self.bytes = wire.frames(self.lines) + wire.done

    def values(self, key):
        """Every value under this key, at any depth."""
        found = []
        for line in self.lines:
            json.loads(line, object_hook=lambda fields: found.append(fields.get(key)) or fields)
        return [value for value in found if value]

    def words(self):
        """The reasoning and then the text, read without LiteLLM."""
        keys = {"anthropic": ["thinking", "text"]}.get(
            self.provider, ["reasoning_content", "content", "text"]
        )
        return "".join(value for key in keys for value in self.values(key) if isinstance(value, str))


def test_every_recording_is_listed():
    assert {path.name.removesuffix(".chunks.txt") for path in FOLDER.glob("*.chunks.txt")} == EXPECTED.keys()


@every_recording
def test_events(caller, key):
    recording = Recording(key)
    answer = caller.ask(recording.model, Raw(recording.lines))
    usage = answer.finish.usage

    counts = (usage.input_tokens, usage.output_tokens, usage.cached_tokens)
    assert (answer.finish.reason, *counts, answer.calls) == EXPECTED[key]
    assert not usage.estimated
    assert answer.reasoning + answer.text == recording.words()
    assert bool(answer.reasoning) == bool(
        recording.values("thinking") or recording.values("reasoning_content")
    )
    for count in (recording.values("reasoning_tokens") or recording.values("thoughtsTokenCount"))[-1:]:
        assert usage.reasoning_tokens == count
    urls = recording.values("url") or itertools.chain(*recording.values("citations"))
    assert [source.url for source in answer.of(Source)] == list(dict.fromkeys(urls))


def test_a_search_is_run_by_the_provider(caller):
    recording = Recording("anthropic-web-search-tool.1")
    answer = caller.ask(recording.model, Raw(recording.lines))

    (call,), (result,) = answer.of(CallStart), answer.of(ProviderResult)
    assert call.by_provider
    assert (result.id, len(result.output), result.failed) == (call.id, 10, False)
    assert "encrypted" not in json.dumps(result.output)


@every_recording
def test_the_follow_up_keeps_the_providers_rules(caller, key):
    recording = Recording(key)
    answer = caller.ask(recording.model, Raw(recording.lines))
    check = {"anthropic": check_anthropic, "google": check_gemini}.get(recording.provider, check_openai)
    check(caller.follow_up(recording.model, answer, tools=[TOOL] if answer.calls else []), recording, answer)


def check_anthropic(body, recording, answer):
    """Signed and encrypted blocks come back unchanged, no text is empty, and every call has its result."""
    messages = body["messages"]
    assert [message["role"] for message in messages] in (["user", "assistant", "user"], ["user", "user"])
    assert all(block["text"].strip() for m in messages for block in m["content"] if block["type"] == "text")
    blocks = messages[1]["content"] if len(messages) == 3 else []
    started = recording.values("content_block")

    def others(blocks):
        return [(block["type"], block.get("id")) for block in blocks if block["type"] != "text"]

    assert others(blocks) == others(started)
    for signature in recording.values("signature"):
        assert blocks[0] == {"type": "thinking", "thinking": answer.reasoning, "signature": signature}
    assert all(block in blocks for block in started if block["type"] == "web_search_tool_result")
    results = [block["tool_use_id"] for block in messages[-1]["content"] if block["type"] == "tool_result"]
    assert results == [block["id"] for block in blocks if block["type"] == "tool_use"]


def check_gemini(body, recording, answer):
    """A signature comes back once, on its call if it had one, and every call has its response."""
    assert [content["role"] for content in body["contents"]] == ["user", "model", "user"]
    _, parts, replies = (content["parts"] for content in body["contents"])
    signed = [part for part in parts if "thoughtSignature" in part]
    assert [part["thoughtSignature"] for part in signed] == recording.values("thoughtSignature")
    calls = [part["function_call"] for part in signed if "function_call" in part]
    assert [(call["name"], call["args"]) for call in calls] == answer.calls
    responses = [part["function_response"]["name"] for part in replies if "function_response" in part]
    assert responses == [call["name"] for call in calls]


def check_openai(body, recording, answer):
    """No unknown field, the provider's own call ids, and for DeepSeek the reasoning."""
    _, assistant, *rest = body["messages"]
    if recording.provider == "deepseek":
        assert assistant.pop("reasoning_content") == answer.reasoning
    assert assistant.keys() <= {"role", "content", "tool_calls"}
    calls = assistant.get("tool_calls", [])
    assert all(call.keys() == {"id", "type", "function"} for call in calls)
    given = [call["id"] for calls in recording.values("tool_calls") for call in calls if "id" in call]
    assert [call["id"] for call in calls] == [m["tool_call_id"] for m in rest if m["role"] == "tool"] == given


@pytest.mark.parametrize(
    ("key", "most"),
    [
        ("openai-text", 5),
        ("deepseek-reasoning", 5),
        ("deepseek-tool-call", 6),
        ("anthropic-text", 7),
        ("anthropic-clear-thinking.1", 11),
        ("google-text", 2),
        ("mistral-text", 4),
        ("perplexity-citations", 3),
        ("xai-tool-call", 6),
    ],
)
def test_real_streams_are_merged(key, most):
    data = Recording(key).bytes
    Merger().feed(data)  # A shape is merged from the second time it is seen.
    assert len(Merger().feed(data)) <= most < len(re.findall(b"^data:", data, re.MULTILINE))


@every_recording
def test_merging_changes_nothing_however_the_bytes_are_split(caller, key):
    recording = Recording(key)
    data = recording.bytes
    # With this option LiteLLM makes its own connection, and so sees every frame as it was sent.
    plain = caller.ask(recording.model, Bytes(data), options={"ssl_verify": True})
    assert plain.finish

    rng = random.Random(key)
    ends = [found.end() + rng.choice([-2, -1, 0, 0, 0, 0]) for found in re.finditer(b"\n\r?\n", data)]
    for places, count in [(ends, 0), (ends, 3), (ends, 40), (range(len(data)), 5), (range(len(data)), 40)]:
        cuts = rng.sample(places, min(count, len(places)))
        assert folded(caller.ask_in_pieces(recording.model, data, cuts, rng)) == folded(plain)
