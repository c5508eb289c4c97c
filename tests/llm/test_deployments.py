"""Models that LiteLLM's catalogue does not list, and what particular hosts cannot do."""

import pytest

from tests.llm.caller import BEDROCK, TOOL
from tests.support.provider import Call, Say

WORDS = [f"w{n} " for n in range(30)]


@pytest.mark.parametrize("name", ["azure/support", "azure/responses/sales"])
def test_an_azure_deployment_is_called_and_priced_as_its_base_model(caller, name):
    answer = caller.ask(name, Say("Hi"), tools=[TOOL], options={"base_model": "azure/gpt-5.6"})
    plain = caller.ask("azure/gpt-5.6", Say("Hi"), tools=[TOOL])

    assert answer.requests[0].path == plain.requests[0].path
    assert (answer.body["model"], answer.body["stream"]) == (name.rpartition("/")[2], True)
    assert answer.finish.usage == plain.finish.usage
    assert plain.finish.usage.cost


def test_an_unlisted_model_streams_from_the_responses_api_and_stays_unknown(caller):
    name = "openai/responses/next-year"
    answer = caller.ask(name, Say("Hi"))

    assert (answer.body["stream"], answer.text, answer.finish.usage.cost) == (True, "Hi", None)
    assert caller.model.info(name) == caller.model.info("openai/never-called")


@pytest.mark.parametrize("name", ["azure/gpt-5.6", "perplexity/openai/gpt-5.2"])
def test_the_first_call_that_litellm_sends_to_the_responses_api_is_merged(caller, litellm, monkeypatch, name):
    monkeypatch.setattr(litellm, "callbacks", [])
    answer = caller.ask(name, Say(*WORDS), tools=[TOOL])

    assert answer.text == "".join(WORDS)
    assert len(answer.events) < len(WORDS)


def test_bedrock_can_be_told_to_call_no_tool(caller):
    answer = caller.ask(BEDROCK, Call("weather"), tools=[TOOL])
    assert "toolConfig" not in caller.follow_up(BEDROCK, answer, tool_choice="none")


def test_a_hosted_agent_is_refused(caller):
    error = caller.ask("azure_ai/agents/asst_1", Say("Hi")).error
    assert ("not supported" in str(error), error.retryable) == (True, False)
