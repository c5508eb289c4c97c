import json
import random

import pytest

from chat_stream.llm.binary_frames import BinaryMerger
from chat_stream.llm.frames import Merger, Run
from tests.llm.caller import chunk
from tests.support.provider_formats import Bedrock, Say


def framed(*events, end="\n\n"):
    return "".join(f"data: {json.dumps(event)}{end}" for event in events).encode()


def merged(data):
    Merger().feed(data)  # A shape is merged from the second time it is seen.
    return Merger().feed(data)


def gemini(text, count, **part):
    candidates = [{"content": {"parts": [{"text": text, **part}]}}]
    return {"candidates": candidates, "usageMetadata": {"candidatesTokenCount": count}}


def test_a_merged_frame_has_the_latest_counts():
    (run,) = merged(framed(gemini("a", 1), gemini('"\n', 9), gemini("é", 10), end="\r\n\r\n"))

    assert run.text == 'a"\né'
    assert bytes(run) == framed(gemini('a"\né', 10), end="\r\n\r\n")


def test_anthropics_padding_does_not_stop_merging():
    frame = (
        b'event: content_block_delta\ndata: {"type":"content_block_delta","index":0,'
        b'"delta":{"type":"text_delta","text":"a"}%s}%s\n\n'
    )
    (run,) = merged(b"".join(frame % (b" " * n, b" " * (n % 2)) for n in range(5)))
    assert run.text == "aaaaa"


def test_different_kinds_stay_apart():
    frames = merged(framed(*[gemini("a", 1, thought=True)] * 2, *[gemini("b", 1)] * 2))
    assert [run.text for run in frames] == ["aa", "bb"]


UNRECOGNISED = {
    "a finish": chunk("stop", content="a"),
    "two texts": chunk(content="a", reasoning_content="b"),
    "an unknown field": chunk(content="a", audio={"data": "x"}),
    "a call's start": chunk(tool_calls=[{"index": 0, "id": "a", "function": {"arguments": "{}"}}]),
    "a call's name": chunk(tool_calls=[{"index": 0, "function": {"name": "f", "arguments": "{}"}}]),
    "log probabilities": {"choices": [{"delta": {"content": "a"}, "logprobs": {"x": [1]}}]},
    "two choices": {"choices": [{"delta": {"content": "a"}}, {"index": 1, "delta": {"role": "assistant"}}]},
    "an error": chunk(content="a") | {"error": {"code": 1}},
    "a signature": gemini("a", 1, thoughtSignature="c2ln"),
    "a refusal": {"type": "response.refusal.delta", "output_index": 0, "delta": "a"},
    "a delta of no item": {"type": "response.output_text.delta", "delta": "a"},
    "a delta's probabilities": {
        "type": "response.output_text.delta",
        "output_index": 0,
        "delta": "a",
        "logprobs": [1],
    },
    "a guardrail's trace": {"contentBlockIndex": 0, "delta": {"text": "a"}, "trace": {"guardrail": 1}},
    "text elsewhere": {"note": {"text": "a"}},
    "a list": [{"text": "a"}],
}


@pytest.mark.parametrize("event", UNRECOGNISED.values(), ids=UNRECOGNISED)
def test_other_frames_pass_untouched(event):
    assert merged(framed(event) * 3) == [framed(event)] * 3


def test_frames_without_a_blank_line_are_not_held_back():
    data = framed(chunk(content="a"), end="\n")
    assert merged(data * 3) == [data] * 2


@pytest.mark.parametrize("seed", range(20))
def test_damaged_bytes_come_out_as_they_went_in(seed):
    rng = random.Random(seed)
    merger, out, sent = Merger(), b"", b""
    for _ in range(50):
        frame = bytearray(framed(chunk(content="abc")))
        frame[rng.randrange(len(frame))] = rng.choice(b'\x00\x01\x02\x05"\\\n{}\xff')
        for piece in [bytes(frame)] * 3:
            sent += piece
            frames = merger.feed(piece)
            out += b"".join(map(bytes, frames))
            assert all(isinstance(run.text, str) for run in frames if isinstance(run, Run))
    assert out + merger.rest == sent


def test_mistrals_thinking_is_merged():
    event = chunk(content=[{"type": "thinking", "thinking": [{"type": "text", "text": "a"}]}])
    assert [run.text for run in merged(framed(event) * 3)] == ["aaa"]


@pytest.mark.parametrize("seed", range(20))
def test_a_damaged_binary_frame_is_never_mended(seed):
    rng, wire, merger = random.Random(seed), Bedrock("m"), BinaryMerger()
    sound = wire.frames(wire.events(Say("abc")))
    damaged = bytearray(sound)
    damaged[rng.randrange(len(damaged))] ^= 1 << rng.randrange(8)

    frames = merger.feed(sound * 3 + damaged)

    assert isinstance(frames[-2], Run)
    assert merger.encode(frames[-1]) == damaged
