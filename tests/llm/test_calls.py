import pytest

from chat_stream.engine.model import CallEnd, CallStart
from tests.llm.caller import OPENAI, chunk
from tests.support.provider import Call, End, Raw


def piece(arguments, name=None, **call):
    return chunk(tool_calls=[{**call, "function": {"name": name, "arguments": arguments}}])


TWO_CALLS = {
    "one index, two ids": [
        piece('{"n":', "f", id="a", index=0),
        piece("1}", index=0),
        piece('{"n":2}', "f", id="b", index=0),
    ],
    "no index": [piece('{"n":1}', "f", id="a"), piece('{"n":2}', "f", id="b")],
    "no ids": [piece('{"n":1}', "f", index=0), piece('{"n":2}', "f", index=1)],
    "neither": [piece('{"n":1}', "f"), piece('{"n":2}', "f")],
    "one id, two indexes": [piece('{"n":1}', "f", id="a", index=0), piece('{"n":2}', "f", id="a", index=1)],
    "interleaved": [
        piece('{"n"', "f", id="a", index=0),
        piece('{"n"', "f", id="b", index=1),
        piece(":", index=0),
        piece(":", index=1),
        piece("1}", index=0),
        piece("2}", index=1),
    ],
    "id and name on every piece": [
        piece('{"n":', "f", id="a", index=0),
        piece("1}", "f", id="a", index=0),
        piece('{"n":2}', "f", id="b", index=1),
    ],
    "a fresh id on every piece": [
        piece('{"n":', "f", id="a", index=0),
        piece("1}", id="x", index=0),
        piece('{"n":2}', "f", id="b", index=1),
    ],
    "a late name": [
        piece('{"n":', id="a", index=0),
        piece("1}", "f", index=0),
        piece('{"n":2}', "f", id="b", index=1),
    ],
}


@pytest.mark.parametrize("name", [OPENAI, "hosted_vllm/house-model"])
@pytest.mark.parametrize("frames", TWO_CALLS.values(), ids=TWO_CALLS)
def test_calls_are_told_apart(caller, name, frames):
    answer = caller.ask(name, Raw(frames), End("tool-calls"))

    assert answer.calls == [("f", {"n": 1}), ("f", {"n": 2})]
    ids = [call.id for call in answer.of(CallStart)]
    assert len(set(filter(None, ids))) == 2
    assert [end.id for end in answer.of(CallEnd)] == ids


def test_a_step_with_calls_ends_in_tool_calls_whatever_the_provider_says(caller, name):
    assert caller.ask(name, Call("weather"), End("stop")).finish.reason == "tool-calls"


def test_no_arguments_are_an_empty_object(caller):
    assert caller.ask(OPENAI, Call("weather", "")).calls == [("weather", {})]


def test_arguments_that_ran_out_of_tokens_are_not_made_whole(caller):
    answer = caller.ask(OPENAI, Call("weather", ""), End("length"))

    assert answer.finish.reason == "length"
    assert answer.arguments(answer.of(CallStart)[0]) == ""
