"""What goes back to the provider in the request after an answer."""

import json
import re

import pytest

from chat_stream.engine.model import CallStart, ProviderResult
from tests.llm.caller import ANTHROPIC, AZURE, BEDROCK, GEMINI, OPENAI, RESPONSES, TOOL, chunk
from tests.support.provider import Call, End, Raw, Say, Think

GEMINI_3 = "gemini/gemini-3-pro-preview"
DEEPSEEK = "deepseek/deepseek-reasoner"


def block(index, content, *deltas):
    yield {"type": "content_block_start", "index": index, "content_block": content}
    yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
    yield {"type": "content_block_stop", "index": index}


def test_thinking_blocks_go_back_whole_and_in_order(caller):
    redacted = {"type": "redacted_thinking", "data": "b3BhcXVl"}
    answer = caller.ask(
        ANTHROPIC,
        Think("One ", "two ", "three ", "four.", signature="Zmlyc3Q=", gap=0.003),
        Raw(list(block(1, redacted))),
        Think("Again.", signature="c2Vjb25k"),
        Call("weather", id="toolu_1"),
    )

    assert answer.reasoning == "One two three four.Again."
    assert caller.follow_up(ANTHROPIC, answer)["messages"][1]["content"] == [
        {"type": "thinking", "thinking": "One two three four.", "signature": "Zmlyc3Q="},
        redacted,
        {"type": "thinking", "thinking": "Again.", "signature": "c2Vjb25k"},
        {"type": "tool_use", "id": "toolu_1", "name": "weather", "input": {}},
    ]


def test_a_signature_that_repeats_the_text_does_not_double_it(caller):
    def thought(text, **rest):
        return chunk(thinking_blocks=[{"type": "thinking", "thinking": text, **rest}])

    frames = [thought("One "), thought("two."), thought("One two.", signature="c2ln")]
    answer = caller.ask("litellm_proxy/claude", Raw(frames), Say("Hi"))

    assert answer.finish.replay["fields"]["thinking_blocks"] == [
        {"type": "thinking", "thinking": "One two.", "signature": "c2ln"}
    ]


def test_a_gemini_signature_goes_back_on_its_call_and_stays_out_of_the_id(caller):
    signature = "c2ln+/" * 200
    answer = caller.ask(GEMINI_3, Call("weather", signature=signature), Call("weather"))
    parts = caller.follow_up(GEMINI_3, answer)["contents"][1]["parts"]

    assert all(re.fullmatch(r"\w{1,40}", call.id) for call in answer.of(CallStart))
    assert [part.get("thoughtSignature") for part in parts] == [signature, None]


@pytest.mark.parametrize(("name", "sent"), [(DEEPSEEK, "Let me see."), ("groq/qwen/qwen3-32b", None)])
def test_plain_reasoning_goes_back_where_it_is_wanted(caller, name, sent):
    answer = caller.ask(name, Think("Let me ", "see."), Call("weather"))
    assert caller.follow_up(name, answer)["messages"][1].get("reasoning_content") == sent


def test_openrouter_reasoning_details_go_back_joined(caller):
    def detail(**fields):
        details = [{"type": "reasoning.text", "index": 0, **fields}]
        return chunk(content="", reasoning=fields.get("text"), reasoning_details=details)

    name = "openrouter/anthropic/claude-haiku-4.5"
    answer = caller.ask(
        name, Raw([detail(text="One "), detail(text="two."), detail(signature="c2ln")]), Call("weather")
    )

    assert answer.reasoning == "One two."
    assert caller.follow_up(name, answer)["messages"][1]["reasoning_details"] == [
        {"type": "reasoning.text", "index": 0, "text": "One two.", "signature": "c2ln"}
    ]


@pytest.mark.parametrize("first", [ANTHROPIC, GEMINI_3, DEEPSEEK])
def test_another_provider_gets_no_replay_data(caller, first, name):
    answer = caller.ask(first, Think("Secret.", signature="c2lnbmVk"), Call("weather", signature="c2lnbmVk"))
    body = json.dumps(caller.follow_up(name, answer))

    assert not re.search('"replay"|"reasoning"|"origin"', body)
    assert bool(re.search("c2lnbmVk|Secret", body)) == (first == name)


def test_mistral_gets_call_ids_of_its_own_form(caller):
    answer = caller.ask(ANTHROPIC, Call("weather"), Call("weather"))
    _, assistant, *results = caller.follow_up("mistral/mistral-small-latest", answer)["messages"]

    ids = [call["id"] for call in assistant["tool_calls"]]
    assert ids == [result["tool_call_id"] for result in results]
    assert len({id for id in ids if re.fullmatch("[a-zA-Z0-9]{9}", id)}) == 2


@pytest.mark.parametrize("name", [OPENAI, GEMINI])
def test_a_step_without_tools_sends_no_tool_settings(caller, name):
    answer = caller.ask(name, Call("weather"))
    body = caller.follow_up(
        name, answer, tools=[], tool_choice="none", options={"parallel_tool_calls": False}
    )
    assert not [key for key in body if "tool" in key]


def test_anthropic_has_tools_beside_earlier_calls_but_cannot_use_them(caller):
    body = caller.follow_up(ANTHROPIC, caller.ask(ANTHROPIC, Call("weather")), tools=[])

    assert body["tools"]
    assert body["tool_choice"] == {"type": "none"}


def test_a_failed_provider_tool(caller):
    use = {"type": "server_tool_use", "id": "srvtoolu_1", "name": "web_search", "input": {}}
    failure = {"type": "web_search_tool_result_error", "error_code": "max_uses_exceeded"}
    result = {"type": "web_search_tool_result", "tool_use_id": "srvtoolu_1", "content": failure}
    answer = caller.ask(ANTHROPIC, Raw([*block(0, use), *block(1, result)]), Say("Sorry."), End())

    assert answer.of(ProviderResult) == [ProviderResult("srvtoolu_1", failure, failed=True)]
    assert answer.finish.reason == "stop"


@pytest.mark.parametrize("name", [RESPONSES, "azure/responses/gpt-5"])
def test_items_of_the_responses_api_go_back_in_order_and_with_their_phase(caller, name):
    steps = Think("One.", signature="Zmlyc3Q="), Say("Let me ", "look."), Think("Two.", signature="c2Vjb25k")
    answer = caller.ask(name, *steps, Call("weather", {"location": "Oslo"}), tools=[TOOL])
    sent = caller.follow_up(name, answer)["input"][1:]

    assert [(item["type"], item.get("encrypted_content") or item.get("phase")) for item in sent] == [
        ("reasoning", "Zmlyc3Q="),
        ("message", "commentary"),
        ("reasoning", "c2Vjb25k"),
        ("function_call", None),
        ("function_call_output", None),
    ]


@pytest.mark.parametrize("arguments", ['{"a":NaN}', '{"a":"\\ud83d"}', '{"a":'])
def test_arguments_that_are_not_strict_json_do_not_break_the_next_request(caller, arguments):
    answer = caller.ask(RESPONSES, Call("weather", arguments))
    assert caller.follow_up(RESPONSES, answer)["input"][-1]["output"]


def test_a_final_answer_keeps_its_phase(caller):
    sent = caller.follow_up(RESPONSES, caller.ask(RESPONSES, Say("Sunny.")))["input"]
    assert [item.get("phase") for item in sent] == [None, "final_answer", None]


@pytest.mark.parametrize(("first", "then"), [(RESPONSES, OPENAI), ("azure/responses/gpt-5", AZURE)])
def test_chat_completions_get_nothing_that_only_the_responses_api_knows(caller, first, then):
    answer = caller.ask(first, Think("Hm."), Say("Let me look."), Call("weather"))
    assert caller.follow_up(then, answer)["messages"][1].keys() == {"role", "content", "tool_calls"}


def test_bedrock_gets_its_signed_reasoning_back(caller):
    answer = caller.ask(
        BEDROCK, Think("One ", "two ", "three.", signature="c2ln", gap=0.003), Call("weather")
    )
    thought, call = caller.follow_up(BEDROCK, answer)["messages"][1]["content"][:2]

    assert thought == {"reasoningContent": {"reasoningText": {"text": "One two three.", "signature": "c2ln"}}}
    assert call["toolUse"]["name"] == "weather"
