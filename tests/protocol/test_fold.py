import copy

import pytest

from chat_stream.protocol import Fold, ProtocolError
from tests.support.messages import fold

from .generate import USAGE, Writer

CALL = {"toolCallId": "c", "toolName": "find"}


def folding(*chunks):
    folded = Fold()
    for chunk in chunks:
        folded.apply(chunk)
    return folded


def test_neither_chunks_nor_earlier_snapshots_change():
    for seed in range(50):
        chunks = Writer(seed).answer()
        folded, snapshots, copies = Fold(), [], []
        for chunk in chunks:
            folded.apply(chunk)
            snapshots.append(folded.message)
            copies.append(copy.deepcopy(snapshots[-1]))
        assert chunks == Writer(seed).answer()
        assert snapshots == copies
        assert snapshots[-1] == fold(chunks)


def test_it_carries_on_from_a_stored_message_wherever_no_text_is_open():
    for seed in range(50):
        chunks = Writer(seed).answer()
        whole, folded = fold(chunks), Fold()
        for done, chunk in enumerate(chunks, 1):
            folded.apply(chunk)
            if not folded.open_parts:
                stored = folded.message
                assert fold(chunks[done:], stored) == whole, (seed, done)
                assert stored == folded.message


@pytest.mark.parametrize(
    ("chunk", "cause"),
    [
        ({"type": "text-delta", "id": "r", "delta": "x"}, "no text-start"),
        ({"type": "reasoning-end", "id": "other"}, "no reasoning-start"),
        ({"type": "tool-input-delta", "toolCallId": "c", "inputTextDelta": "{"}, "no tool-input-start"),
        ({"type": "tool-output-available", "toolCallId": "other", "output": 1}, "unknown call 'other'"),
        ({"type": "tool-approval-response", "approvalId": "a", "approved": True}, "unknown approval 'a'"),
        ({"type": "tool-call"}, "Unknown chunk type 'tool-call'"),
        ({"type": "ping"}, "Unknown chunk type 'ping'"),
    ],
)
def test_a_chunk_out_of_place_raises_and_changes_nothing(chunk, cause):
    folded = folding(
        {"type": "reasoning-start", "id": "r"}, {"type": "tool-input-available", **CALL, "input": {}}
    )
    before = folded.message
    with pytest.raises(ProtocolError, match=cause):
        folded.apply(chunk)
    assert folded.message == before


def test_an_error_chunk_changes_nothing():
    assert fold([{"type": "error", "errorText": "Sorry."}]) == Fold().message


def test_open_parts_are_those_begun_and_not_ended():
    folded = folding(
        {"type": "reasoning-start", "id": "1"},
        {"type": "text-start", "id": "1"},
        {"type": "text-start", "id": "2"},
        {"type": "text-end", "id": "1"},
    )
    assert folded.open_parts == [("reasoning", "1"), ("text", "2")]


@pytest.mark.parametrize(
    ("text", "read"),
    [
        ('{"city": "Os', {"input": {"city": "Os"}}),
        ('{"city": "\\u0000"', {"input": {"city": "\ufffd"}}),
        ("not JSON", {}),
        ("[" * 100, {}),
    ],
)
def test_a_streaming_call_holds_its_text_and_what_can_be_read_of_it(text, read):
    deltas = [{"type": "tool-input-delta", "toolCallId": "c", "inputTextDelta": piece} for piece in text]
    folded = folding({"type": "tool-input-start", **CALL}, *deltas)
    expected = {"type": "tool-find", "toolCallId": "c", "state": "input-streaming", "rawInput": text}
    assert folded.tool("c") == expected | read
    assert folded.tool("other") is None


def test_private_data_gathers_on_its_part():
    step, call = fold(
        [
            {"type": "start-step"},
            {"type": "tool-input-available", **CALL, "input": {}, "private": {"a": 1, "b": 1}},
            {"type": "model-call-end", "model": "m", "usage": USAGE, "replay": {"signature": "s"}},
            {"type": "tool-output-available", "toolCallId": "c", "output": 1, "private": {"b": 2}},
        ]
    )["parts"]
    assert step["private"] == {"replay": {"signature": "s"}}
    assert call["private"] == {"a": 1, "b": 2}


def test_a_running_result_is_kept_on_the_step_of_its_call():
    running = {"type": "tool-result", **CALL, "output": {"type": "text", "value": "Started."}}
    first, _, second = fold(
        [
            {"type": "start-step"},
            {"type": "tool-input-available", **CALL, "input": {}},
            {"type": "start-step"},
            {"type": "finish-step", "runningToolResults": [running]},
        ]
    )["parts"]
    assert (first, second) == (
        {"type": "step-start", "runningToolResults": [running]},
        {"type": "step-start"},
    )
