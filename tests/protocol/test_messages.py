import pytest
from pydantic import ValidationError

from chat_stream.protocol import UIMessage, steps, text_of, tool_name
from tests.support.messages import fold

from .generate import Writer

STEP = {"type": "step-start"}


def text(words):
    return {"type": "text", "text": words}


def test_every_folded_message_validates_without_loss():
    for seed in range(50):
        message = fold(Writer(seed).answer())
        assert UIMessage.model_validate(message).model_dump(exclude_unset=True) == message


def test_unknown_keys_and_parts_are_tolerated():
    message = {"id": "u", "role": "user", "new": 1, "parts": [{**text("Hi"), "new": 2}, {"type": "hologram"}]}
    assert UIMessage.model_validate(message).model_dump(exclude_unset=True) == message


@pytest.mark.parametrize("part", [text(5), {"type": "file"}, {"type": "tool-find"}, {"type": 1}, {}, "text"])
def test_a_malformed_part_is_refused(part):
    with pytest.raises(ValidationError):
        UIMessage.model_validate({"id": "u", "role": "user", "parts": [part]})


def test_tool_name():
    assert tool_name({"type": "tool-tool-box"}) == "tool-box"
    assert tool_name({"type": "dynamic-tool", "toolName": "find"}) == "find"


def test_text_of_joins_only_text():
    assert text_of([text("a"), {"type": "reasoning", "text": "hm"}, text(""), text("b")]) == "a\n\nb"


def test_steps():
    assert steps([]) == []
    assert steps([text("a"), STEP, STEP, text("b")]) == [[text("a")], [STEP], [STEP, text("b")]]
