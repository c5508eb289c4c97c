import time

import pytest

from chat_stream import tool
from chat_stream.models import ModelCall, Run
from tests.support.prompts import assert_well_formed, results_in
from tests.support.provider import MODELS, Call, Cut, Empty, End, Hold, HttpError, Say, Sleep
from tests.support.servers import free_port
from tests.support.visitor import Visitor


@pytest.fixture(autouse=True)
def quick_backoff(monkeypatch):
    monkeypatch.setattr("chat_stream.engine.step.FIRST_BACKOFF", 0.01)


def test_a_providers_words_reach_staff_and_the_log_but_not_the_visitor(visitor, provider, caplog):
    reply = visitor.send(provider.script([HttpError(401, "key sk-secret")]).marker).read()

    assert reply.types[-3:] == ["finish-step", "message-metadata", "error"]
    assert reply.message["metadata"]["errorCode"] == "model_failed"
    assert "secret" not in str(reply.chunks) + str(visitor.history())
    assert "secret" in Run.objects.get().error and "secret" in caplog.text
    assert ModelCall.objects.values_list("failed", "cost").get() == (True, 0)


def test_a_hook_words_the_error(visitor, provider, lab):
    lab(error_message=lambda self, ctx, error: "Tool trouble" if ctx.tool_call_id else "Call us")
    reply = visitor.send(provider.script([Call("fail")], [HttpError(500)]).marker).read()

    assert [chunk["errorText"] for chunk in reply.chunks if "errorText" in chunk] == [
        "Tool trouble",
        "Call us",
    ]


def test_retries_honour_retry_after_and_then_fall_back(visitor, provider, lab):
    lab(max_retries=2, fallback_models=[MODELS["anthropic"]])
    script = provider.script([HttpError(429, retry_after=1)], [HttpError(503)], [Empty()], [Say("Here")])
    began = time.monotonic()

    reply = visitor.send(script.marker).read()

    assert time.monotonic() - began >= 1
    assert reply.text == "Here" and reply.types.count("start-step") == 1
    calls = ModelCall.objects.order_by("pk").values_list("model", "failed")
    assert list(calls) == [(MODELS["openai"], True)] * 3 + [(MODELS["anthropic"], False)]


@pytest.mark.parametrize("error", [HttpError(400), HttpError(429, retry_after=3600)])
def test_hopeless_refusals_are_not_retried(visitor, provider, lab, error):
    lab(max_retries=2)
    script = provider.script([error])

    assert visitor.send(script.marker).read().types[-1] == "error"
    assert len(script.requests) == 1


@pytest.mark.parametrize("cut", [Cut(), Cut(clean=True)])
def test_a_cut_stream_fails_keeps_its_text_and_is_not_retried(visitor, provider, lab, cut):
    lab(max_retries=2, fallback_models=[MODELS["anthropic"]])
    script = provider.script([Say("Half"), Call("slow_refund", {"seconds": 0}), hold := Hold(), cut])
    reply = visitor.send(script.marker).until("tool-input-delta")
    hold.release()

    assert reply.read().types[-1] == "error" and "tool-input-available" not in reply.types
    assert (visitor.texts()[1], len(script.requests)) == ("Half", 1)


@pytest.mark.parametrize(
    ("setting", "steps", "detail"),
    [
        ("first_token_timeout", [Hold()], "first token"),
        ("idle_timeout", [Say("A"), Hold()], "next token"),
        ("total_timeout", [Say(*map(str, range(500)), gap=0.05)], "too long"),
    ],
)
def test_timeouts_fail_the_run_and_close_the_socket(visitor, provider, lab, setting, steps, detail):
    visitor.send("Warm up").read()
    lab(**{setting: 0.5})
    script = provider.script(steps)

    assert visitor.send(script.marker).read().types[-1] == "error"
    assert detail in Run.objects.latest("pk").error and script.requests[0].closed.wait(5)


@pytest.mark.parametrize(
    ("call", "told"),
    [
        (Call("add", {"a": "x", "b": 1}), "a: Input should be a valid integer"),
        (Call("add", {"a": 1, "b": 1, "c": 1}), "c: Extra inputs"),
        (Call("add", '{"a": 1,'), "one JSON object"),
        (Call("add", '"text"'), "one JSON object"),
        (Call("add", '{"a": NaN, "b": 1}'), "one JSON object"),
        (Call("add", '{"a":' + "[" * 63 + "]" * 63 + "}"), "Invalid arguments"),
        (Call("no such tool"), "There is no tool"),
        (Call("fail"), "The tool failed."),
        (Call("fail", {"politely": True}), "Out of stock."),
        (Call("nap", {"seconds": 30}), "took too long"),
    ],
)
def test_a_bad_call_is_an_error_result_and_the_loop_goes_on(visitor, provider, lab, call, told):
    lab(tool_timeout=1)
    script = provider.script([call], [Say("Sorry")])

    reply = visitor.send(script.marker).read()

    assert reply.text == "Sorry" and "secret" not in str(reply.chunks)
    assert told in results_in(script.requests[1])[0]
    assert_well_formed(script.requests[1].body["messages"])


def test_no_call_runs_from_a_response_that_hit_the_length_limit(visitor, provider):
    reply = visitor.send(provider.script([Call("add", {"a": 1, "b": 1}), End("length")]).marker).read()

    assert reply.chunks[-1]["finishReason"] == "length" and "tool-output-available" not in reply.types


@pytest.mark.parametrize("result", [object(), "x" * 50_000])
def test_a_result_that_cannot_be_passed_on_does_not_read_as_a_failed_tool(
    visitor, provider, lab, settings, result
):
    settings.CHAT_STREAM = {"MAX_RUN_BYTES": 20_000}
    lab(tools=[tool(lambda: result, name="odd")])
    script = provider.script([Call("odd")], [Say("Ok")])
    visitor.send(script.marker).read()

    assert "The tool ran" in results_in(script.requests[1])[0]


def test_an_endless_answer_is_cut_off_at_the_byte_limit(visitor, provider, settings):
    settings.CHAT_STREAM = {"MAX_RUN_BYTES": 5_000}
    script = provider.script([Say(*(f"{n:0100}" for n in range(100)), gap=0.001), Hold()])

    assert visitor.send(script.marker).read().message["metadata"]["errorCode"] == "answer_too_large"
    assert script.requests[0].closed.wait(5)


@pytest.mark.parametrize(
    "hook", ["on_start", "get_instructions", "get_tools", "prepare_step", "on_model_end"]
)
def test_a_hook_that_raises_fails_the_run_cleanly(visitor, lab, hook):
    lab(**{hook: lambda *args: 1 / 0})

    assert visitor.send("Hi").read().message["metadata"]["errorCode"] == "internal_error"
    assert "ZeroDivisionError" in Run.objects.get(live_chat=None).error


def test_one_providers_key_never_goes_to_another(visitor, provider, lab):
    lab(options={"api_key": "private"}, fallback_models=["openai/gpt-4o", MODELS["anthropic"]])
    script = provider.script([HttpError(500)], [HttpError(500)], [Say("Here")])

    assert visitor.send(script.marker).read().text == "Here"
    assert ["private" in str(request.headers) for request in script.requests] == [True, True, False]


def test_bedrocks_own_options_stay_with_it(visitor, provider, lab):
    guardrail = {"guardrailIdentifier": "private", "guardrailVersion": "1"}
    options = {"model_id": "private", "guardrailConfig": guardrail, **provider.options(MODELS["bedrock"])}
    lab(model=MODELS["bedrock"], options=options, fallback_models=[MODELS["openai"]])
    script = provider.script([HttpError(400)], [Say("Here")])

    assert visitor.send(script.marker).read().text == "Here"
    assert [str(each.body).count("private") + each.path.count("private") for each in script.requests] == [
        2,
        0,
    ]


def test_a_call_that_never_connected_costs_nothing(visitor, lab):
    lab(options={"api_base": f"http://127.0.0.1:{free_port()}/v1"})

    assert visitor.send("Hi").read().types[-1] == "error"
    assert ModelCall.objects.values_list("input_tokens", "cost").get() == (0, 0)


def test_a_response_that_ends_in_an_error_is_not_a_success(runtime, provider):
    script = provider.script([Say("Refunding now."), End("MALFORMED_FUNCTION_CALL")])

    assert Visitor(api="/api/gemini").send(script.marker).read().types[-1] == "error"


def test_an_approved_call_that_never_began_is_known_not_to_have_run(visitor, provider, lab):
    paused = visitor.send(provider.script([Call("refund", {"order_id": 1})]).marker).read().message
    lab(get_tools=lambda self, ctx: 1 / 0)

    assert "before this tool was run" in visitor.decide(paused).read().of("tool-output-error")[0]["errorText"]


def test_a_deployment_is_priced_as_its_base_model_even_when_cut_off(visitor, provider, lab):
    lab(model="azure/shop", options={"base_model": "azure/gpt-4o"})

    visitor.send(provider.script([Say("Half an ans"), Sleep(0.05), Cut()]).marker).read()

    call = ModelCall.objects.get()
    assert call.estimated
    assert call.cost > 0


def test_a_fallback_is_not_priced_as_the_first_models_base(visitor, provider, lab):
    lab(model="azure/shop", options={"base_model": "azure/gpt-4o"}, fallback_models=[MODELS["azure"]])
    visitor.send(provider.script([HttpError(400)], [Say("Here")]).marker).read()
    lab(model=MODELS["azure"], options={})
    visitor.send(provider.script([Say("Here")]).marker).read()

    as_fallback, alone = ModelCall.objects.filter(failed=False).values_list("cost", flat=True)
    assert as_fallback == alone > 0
