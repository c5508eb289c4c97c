"""Closing, pooling and pacing, as the provider's end of the socket sees them."""

import asyncio
import contextlib
import gc
import resource

import pytest

from chat_stream.engine.model import Text
from chat_stream.llm import load
from tests.llm.caller import OPENAI
from tests.support.provider import Call, Hold, Say, Sleep, Think

WORDS = [f"w{n} " for n in range(40)]
PROVIDERS = [
    *("anthropic", "cerebras", "deepinfra", "deepseek", "fireworks_ai", "gemini", "groq", "hosted_vllm"),
    *("litellm_proxy", "mistral", "moonshot", "openai", "openrouter", "perplexity", "together_ai", "xai"),
    *("azure", "azure_ai", "bedrock/converse"),
]
NAMES = [*(f"{each}/house-model" for each in PROVIDERS), "openai/responses/gpt-5", "azure/responses/gpt-5"]


async def until(event):
    assert await asyncio.to_thread(event.wait, 10)


@pytest.fixture(params=[{}, {"ssl_verify": True}], ids=["our client", "litellm's client"])
def options(request):
    return request.param


def test_closing_the_stream_closes_the_socket(caller, name, options):
    script = caller.provider.script([Say(*WORDS[:3], gap=0.01), Hold()])

    async def scenario():
        async with contextlib.aclosing(
            caller.model.stream(caller.request(name, script, options=options))
        ) as stream:
            async for event in stream:
                if WORDS[2] in event.delta:
                    break
        await until(script.requests[0].closed)

    caller.run(scenario())


@pytest.mark.parametrize(
    "before", [[], [Say("Hi")], [Say(*WORDS[:4], gap=0.01)]], ids=["headers", "one", "many"]
)
@pytest.mark.parametrize("pace", [lambda: None, lambda: asyncio.sleep(60)], ids=["reading", "paused"])
def test_cancelling_closes_the_socket(caller, name, before, pace):
    hold = Hold()
    script = caller.provider.script([*before, hold])

    async def scenario():
        task = asyncio.create_task(caller.collect(caller.request(name, script, pace=pace)))
        await until(hold.reached)
        await asyncio.sleep(0.03)
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        await until(script.requests[0].closed)

    caller.run(scenario())


@pytest.mark.parametrize("pace", [lambda: None, lambda: asyncio.sleep(0.01)], ids=["idle", "busy"])
def test_connections_are_reused(caller, name, pace):
    caller.run(caller.model.aclose())
    answers = [caller.ask(name, Say("a", "b", gap=0.005), pace=pace) for _ in range(3)]
    assert len({answer.requests[0].port for answer in answers}) == 1


def test_the_pool_does_not_queue(caller):
    count = 1100  # LiteLLM's own pool stops at 500 a host and 1,000 in all.
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, count * 3), hard))
    script = caller.provider.script([Sleep(600)])

    async def scenario():
        tasks = [asyncio.create_task(caller.collect(caller.request(OPENAI, script))) for _ in range(count)]
        try:
            async with asyncio.timeout(90):
                while len(script.requests) < count:
                    await asyncio.sleep(0.05)
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)

    caller.run(scenario())


def test_each_event_loop_has_its_own_pool(caller):
    async def scenario():
        answer = await caller.collect(caller.request(OPENAI, caller.provider.default))
        await load().aclose()
        return answer.text

    assert caller.ask(OPENAI, Say("Hi")).text == "Hi"
    assert asyncio.run(scenario()) == "Hello there."
    assert caller.ask(OPENAI, Say("Hi")).text == "Hi"


def test_an_idle_server_gets_each_token_before_the_next_is_sent(caller, name):
    holds = [Hold() for _ in range(5)]
    script = caller.provider.script(
        [step for pair in zip(map(Say, WORDS), holds, strict=False) for step in pair]
    )

    async def scenario():
        stream = caller.model.stream(caller.request(name, script))
        for word, hold in zip(WORDS, holds, strict=False):
            # Each read in a task of its own, as under a timeout.
            assert await asyncio.wait_for(asyncio.ensure_future(anext(stream)), 10) == Text(word)
            hold.release()
        return [event async for event in stream]

    assert caller.run(scenario())[-1].reason == "stop"


@pytest.mark.parametrize("name", NAMES)
def test_a_busy_server_gets_the_first_token_at_once_and_the_rest_merged(caller, name):
    first, last = Hold(), Hold()
    script = caller.provider.script([Sleep(0.01), Say("First "), first, Say(*WORDS, gap=0.001), last])
    seen = []

    async def wait():
        if len(seen) == 1:
            first.release()
            await until(last.reached)
        else:
            last.release()

    async def scenario():
        async for event in caller.model.stream(caller.request(name, script, pace=wait)):
            seen.append(event)

    caller.run(scenario())
    assert seen[0] == Text("First ")
    assert "".join(event.delta for event in seen[1:-1]) == "".join(WORDS)
    assert len(seen) < 8  # TCP may hold some back until the first are read.


@pytest.mark.parametrize("step", [Think(*WORDS), Call("weather", ['{"a":"', *WORDS, '"}'])], ids=type)
def test_reasoning_and_arguments_are_merged_too(caller, name, step):
    answer = caller.ask(name, step, pace=lambda: asyncio.sleep(0.05))

    assert "".join(WORDS) in answer.reasoning + str(answer.calls)
    assert len(answer.events) < 10


def test_callbacks_get_the_whole_answer_and_its_cost(caller, litellm, name, monkeypatch):
    logged = asyncio.Queue()

    class Logger(litellm.integrations.custom_logger.CustomLogger):
        async def async_log_success_event(self, kwargs, response_obj, start_time, end_time):
            logged.put_nowait((kwargs["response_cost"], response_obj))

    for registry in ("input_callback", "success_callback", "failure_callback"):
        monkeypatch.setattr(litellm, registry, [])
        monkeypatch.setattr(litellm, f"_async_{registry}", [])
    monkeypatch.setattr(litellm, "callbacks", [Logger()])
    answer = caller.ask(name, Think(*WORDS[:5], gap=0.002), Say(*WORDS, gap=0.002))
    cost, response = caller.run(asyncio.wait_for(logged.get(), 10))

    assert response.choices[0].message.content == answer.text == "".join(WORDS)
    assert response.choices[0].message.reasoning_content == answer.reasoning
    assert response.usage.completion_tokens == 45
    assert cost == pytest.approx(float(answer.finish.usage.cost))
    assert logged.empty()


def test_the_sites_own_calls_are_left_alone(caller, litellm, name):
    caller.ask(name, Say(*WORDS))
    script = caller.provider.script([Say(*WORDS)])

    async def own_call():
        messages = [{"role": "user", "content": script.marker}]
        stream = await litellm.acompletion(name, messages, stream=True, **caller.provider.options(name))
        return [text async for chunk in stream if (text := chunk.choices[0].delta.content)]

    assert caller.run(own_call()) == WORDS


def test_litellm_gets_few_chunks_of_a_long_slow_answer(caller, litellm, name):
    script = caller.provider.script([Say(*WORDS, gap=0.002), Hold()])

    async def scenario():
        gc.collect()
        before = chunks()
        async with contextlib.aclosing(caller.model.stream(caller.request(name, script))) as stream:
            async for event in stream:
                if WORDS[-1] in event.delta:
                    return chunks() - before
        raise AssertionError("The answer ended early.")

    def chunks():
        return sum(type(thing) is litellm.ModelResponseStream for thing in gc.get_objects())

    assert 0 < caller.run(scenario()) < 10


def test_the_sites_post_call_rules_see_text_before_we_do(caller, litellm, name, monkeypatch):
    monkeypatch.setattr(litellm, "post_call_rules", [lambda text: "w9" not in text])
    answer = caller.ask(name, Say(*WORDS, gap=0.002))

    assert answer.error
    assert "w9" not in answer.text
