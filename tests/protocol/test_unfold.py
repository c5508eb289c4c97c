from chat_stream.protocol import check_chunk, unfold
from tests.support.messages import fold

from .generate import Writer


def test_a_replay_folds_back_into_the_message_wherever_it_was_cut():
    for seed in range(100):
        chunks = Writer(seed).answer()
        for end in range(1, len(chunks) + 1, 3):
            message = fold(chunks[:end])
            assert fold(map(check_chunk, unfold(message))) == message, (seed, end)


def test_the_last_step_is_left_open_for_what_follows():
    message = {"id": "m", "role": "assistant", "parts": [{"type": "step-start"}] * 2}
    assert [chunk["type"] for chunk in unfold(message)] == [
        "start",
        "start-step",
        "finish-step",
        "start-step",
    ]


def test_text_written_without_a_state_is_replayed_as_done():
    message = {"id": "m", "role": "assistant", "parts": [{"type": "text", "text": "Hi"}]}
    assert fold(unfold(message))["parts"] == [{"type": "text", "text": "Hi", "state": "done"}]


def test_plain_text_input_is_not_read_as_json():
    call = {"toolCallId": "c"}
    message = fold(
        [
            {"type": "tool-input-start", **call, "toolName": "sql", "inputEncoding": "text"},
            {"type": "tool-input-delta", **call, "inputTextDelta": "12"},
            {"type": "tool-output-error", **call, "errorText": "Stopped."},
        ]
    )
    assert message["parts"][0]["input"] == "12"
    assert fold(unfold(message)) == message
