import random
from itertools import pairwise

import pytest

from chat_stream import tool
from chat_stream.engine.prompt import to_prompt
from chat_stream.engine.window import estimate, fit
from tests.support.prompts import assert_well_formed, prompt_of, results_in
from tests.support.provider import Call, HttpError, Say


def turn(chance, number):
    def text():
        return {"type": "text", "text": "字x" * chance.randint(1, 60)}

    parts = []
    for step in range(chance.randint(0, 3)):
        parts += [{"type": "step-start"}, text()]
        for index in range(chance.randint(0, 2)):
            call = {"type": "tool-look", "toolCallId": f"{number}-{step}-{index}", "input": {}}
            parts.append({**call, "state": "output-available", "output": text()})
    return [{"role": "user", "parts": [text()]}, {"role": "assistant", "parts": parts}]


@pytest.mark.parametrize("seed", range(5))
def test_a_growing_chat_always_fits_and_its_start_seldom_moves(seed):
    chance, history, prompts = random.Random(seed), [], []
    for number in range(200):
        history += turn(chance, number)
        messages, size = fit(to_prompt(history[:-1], 1000), 20_000)

        assert sum(map(estimate, messages)) == size <= 20_000
        assert messages[0]["role"] == "user" and messages[-1]["content"] == history[-2]["parts"][0]["text"]
        assert_well_formed(messages)
        prompts.append(messages)

    moved = sum(later[: len(earlier)] != earlier for earlier, later in pairwise(prompts))
    assert 0 < moved < 20


def test_the_request_of_one_turn_is_the_start_of_the_next(visitor, provider):
    script = provider.script([Call("mirror", '{"zz": 1e22, "a": -0.0, "é": "😀"}')], [Say("Ok")])
    visitor.send(script.marker).read()
    visitor.send("More").read()

    for earlier, later in pairwise(request.body for request in script.requests):
        assert str(later["messages"]).startswith(str(earlier["messages"])[:-1])
        assert str(later["tools"]) == str(earlier["tools"])


def test_large_output_is_shortened_for_the_model_alone(visitor, provider, lab):
    lab(tools=[tool(lambda: "start" + "x" * 100_000 + "end", name="dump")], context_window=10_000)
    script = provider.script([Call("dump")], [Say("Ok")])

    assert len(visitor.send(script.marker).read().of("tool-output-available")[0]["output"]) == 100_008
    [result] = results_in(script.requests[1])
    assert len(result) < 30_000 and result.startswith("start") and result.endswith("end")


def test_a_prompt_that_the_provider_finds_too_long_is_cut_and_sent_again(visitor, provider):
    too_long = HttpError(400, "This model's maximum context length is 100 tokens.")
    visitor.send("old " * 500).read()
    script = provider.script([too_long], [Say("Ok")], [too_long])

    assert visitor.send(script.marker).read().text == "Ok"
    assert prompt_of(script.requests[1])[1:] == [("user", script.marker)]
    assert visitor.send(script.marker).read().message["metadata"]["errorCode"] == "too_long"
