"""What goes back to the provider in the request after an answer."""

import json
import re

import pytest

from chat_stream.engine.model import CallStart, ProviderResult
from tests.llm.caller import ANTHROPIC, GEMINI, OPENAI, TOOL, chunk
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


def test_a_model_on_the_responses_api(caller):
    name = "openai/responses/gpt-5"
    thought = {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "c2lnbmVk"}
    call = {"type": "function_call", "id": "fc_1", "call_id": "call_1", "name": "weather", "arguments": ""}
    whole = call | {"arguments": '{"location":"Oslo"}', "status": "completed"}
    usage = {"input_tokens": 5, "output_tokens": 9, "total_tokens": 14}
    response = {"id": "resp_1", "object": "response", "created_at": 1, "model": "gpt-5", "output": []}
    text = {"type": "response.output_text.delta", "item_id": "m", "output_index": 1, "content_index": 0}
    arguments = {"type": "response.function_call_arguments.delta", "item_id": "fc_1", "output_index": 2}
    events = [
        {"type": "response.created", "response": response},
        *(text | {"delta": letter, "logprobs": []} for letter in "Let me look."),
        {"type": "response.output_item.added", "output_index": 2, "item": call},
        *(arguments | {"delta": letter} for letter in whole["arguments"]),
        {"type": "response.output_item.done", "output_index": 2, "item": whole},
        {
            "type": "response.completed",
            "response": response | {"status": "completed", "output": [thought, whole], "usage": usage},
        },
    ]
    reply = Raw([event | {"sequence_number": number} for number, event in enumerate(events)])
    answer = caller.ask(name, reply, tools=[TOOL])

    assert (answer.text, answer.calls) == ("Let me look.", [("weather", {"location": "Oslo"})])
    assert (answer.finish.usage.output_tokens, answer.finish.usage.estimated) == (9, False)
    sent = caller.ask(name, reply, history=answer.history(), tools=[TOOL]).body["input"]
    assert [item["encrypted_content"] for item in sent if item.get("type") == "reasoning"] == ["c2lnbmVk"]
