import pytest

from chat_stream.protocol import check_chunk, parse_chunk


def test_a_chunk_has_snake_case_attributes_and_camel_case_keys():
    chunk = {"type": "tool-input-delta", "toolCallId": "c", "inputTextDelta": "{"}
    assert parse_chunk(chunk).tool_call_id == "c"
    assert parse_chunk(chunk).model_dump(exclude_none=True) == chunk


def test_none_is_dropped_unless_it_is_the_payload():
    chunk = {"type": "tool-output-available", "toolCallId": "c", "output": None}
    assert check_chunk({**chunk, "preliminary": None}) == chunk


@pytest.mark.parametrize(
    ("chunk", "cause"),
    [
        ({"type": "ping"}, "'ping'"),
        ({"type": ["start"]}, "Unknown chunk type"),
        ({}, "None"),
        ({"type": "start", "colour": None}, "colour"),
        ({"type": "start", "message_id": "m"}, "message_id"),
        ({"type": "finish", "finishReason": "tool_calls"}, "finishReason"),
        ({"type": "text-delta", "id": 1, "delta": "x"}, "id: Input should be a valid string"),
        ({"type": "text-start", "id": "1", "providerMetadata": {"a": 1}}, "providerMetadata.a"),
        ({"type": "tool-output-available", "toolCallId": "c"}, "output: Field required"),
        ({"type": "data-note", "data": 1, "transient": "yes"}, "transient"),
    ],
)
def test_a_bad_chunk_is_refused_with_its_cause(chunk, cause):
    with pytest.raises(ValueError, match=cause):
        check_chunk(chunk)
