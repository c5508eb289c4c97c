import pytest

from chat_stream.models import Chat, ModelCall
from tests.support.prompts import prompt_of, results_in
from tests.support.provider import MODELS, Call, Hold, HttpError, Provider, Say, Think
from tests.support.servers import until
from tests.support.visitor import Visitor

ADD = Call("add", {"a": 1, "b": 2})


def test_the_step_limit_ends_on_an_empty_step_so_that_clients_do_not_resend(visitor, provider):
    script = provider.script([ADD])

    reply = visitor.send(script.marker).read()

    assert len(script.requests) == 4
    assert reply.types[-3:] == ["start-step", "finish-step", "finish"]
    assert reply.chunks[-1]["finishReason"] == "tool-calls"


def test_a_stop_condition_sees_the_steps(visitor, provider, lab):
    lab(should_stop=lambda self, ctx, steps: len(steps) == 2 and steps[-1].calls[0].output == {"sum": 3})
    script = provider.script([ADD])
    visitor.send(script.marker).read()

    assert len(script.requests) == 2


def test_prepare_step_steers_one_step(visitor, provider, lab):
    async def prepare_step(self, ctx, step):
        if step.number == 1:
            step.model, step.instructions, step.tools, step.tool_choice = (
                "openai/gpt-4o",
                "Add.",
                ["add"],
                "add",
            )
            step.options["temperature"] = 0.25
            step.messages.insert(0, {"role": "user", "content": "Context"})

    lab(prepare_step=prepare_step, options={"max_tokens": 9})
    script = provider.script([ADD, Call("fail")], [Say("Ok")])
    visitor.send(script.marker).read()

    first, second = (request.body for request in script.requests)
    assert (first["model"], first["temperature"], len(first["tools"])) == ("gpt-4o", 0.25, 1)
    assert first["tool_choice"]["function"] == {"name": "add"}
    assert prompt_of(script.requests[0])[:2] == [("system", "Add."), ("user", "Context")]
    assert "There is no tool 'fail'" in results_in(script.requests[1])[1]
    assert (second["model"], second["max_tokens"], "temperature" in second) == ("gpt-4o-mini", 9, False)


def test_a_call_can_be_repaired(visitor, provider, lab):
    lab(
        repair_tool_call=lambda self, ctx, call: {"a": 2, "b": 2} if call.arguments == "two and two" else None
    )
    script = provider.script([Call("add", "two and two")], [Say("Ok")])
    visitor.send(script.marker).read()

    assert results_in(script.requests[1]) == ['{"sum":4}']


@pytest.fixture
def hooks_called(lab):
    called = []
    names = [
        "start",
        "step_start",
        "model_start",
        "model_end",
        "tool_start",
        "tool_end",
        "step_end",
        "abort",
        "error",
        "end",
    ]
    lab(**{f"on_{name}": lambda *args, name=name: called.append(name) for name in names})
    return called


def test_hooks_are_called_in_order(visitor, provider, hooks_called):
    visitor.send(provider.script([ADD], [HttpError(500)]).marker).read()

    assert " ".join(hooks_called) == (
        "start step_start model_start model_end tool_start tool_end step_end step_start model_start error end"
    )


def test_a_stop_calls_on_abort(visitor, provider, hooks_called):
    visitor.send(provider.script([Say("A"), Hold()]).marker).until(text="A")
    visitor.stop()

    assert hooks_called[-2:] == ["abort", "end"]


def test_on_chunk_sees_everything_and_on_end_can_still_write(visitor, lab):
    seen = []
    lab(
        on_chunk=lambda self, ctx, chunk: seen.append(chunk["type"]),
        on_end=lambda self, ctx, result: ctx.writer.metadata(tokens=result.usage.output_tokens),
    )

    reply = visitor.send("Hi").read()

    assert reply.message["metadata"] == {"status": "completed", "tokens": 2}
    until(lambda: [kind for kind in seen if not kind.startswith("model-call")] == reply.types)


def test_a_host_can_answer_without_a_model(visitor, lab):
    lab(respond=lambda self, ctx: ctx.writer.text(ctx.messages[-1]["parts"][0]["text"].upper()) or True)

    assert visitor.send("echo").read().text == "ECHO"
    assert not ModelCall.objects.exists()


@pytest.mark.parametrize(
    "attributes",
    [
        {"instructions": lambda user: f"Help {user.username}."},
        {"instructions": lambda self, user: f"Help {user.username}."},
        {"instructions_template": "prompt.txt"},
        {"get_instructions": lambda self, ctx: f"Help {ctx.user}."},
    ],
)
def test_instructions_may_depend_on_the_user(runtime, provider, lab, settings, tmp_path, attributes):
    (tmp_path / "prompt.txt").write_text("Help {{ user.username }}.\n")
    settings.TEMPLATES = [{**settings.TEMPLATES[0], "DIRS": [tmp_path]}]
    lab(**attributes)
    Visitor(name="o'x").send("Hi").read()

    assert prompt_of(provider.requests[-1])[0] == ("system", "Help o'x.")


def test_signatures_stay_on_the_server_and_go_back_after_an_approval(runtime, provider):
    visitor = Visitor(api="/api/claude")
    script = provider.script(
        [Think("Let me ", "see", signature="c2ln"), Call("refund", {"order_id": 1})], [Say("Ok")]
    )
    reply = visitor.send(script.marker).read()
    visitor.decide(reply.message).read()

    assert "c2ln" not in str(reply.chunks) + str(visitor.history())
    thinking = script.requests[1].body["messages"][1]["content"][0]
    assert thinking == {"type": "thinking", "thinking": "Let me see", "signature": "c2ln"}


def test_a_model_may_write_the_title(visitor, provider, lab):
    lab(title_model=MODELS["gemini"])
    visitor.send(provider.script([Say('"Tea talk"')]).marker).read()

    until(Chat.objects.filter(title="Tea talk").exists)
    until(
        lambda: set(ModelCall.objects.values_list("model", flat=True)) == {MODELS["openai"], MODELS["gemini"]}
    )


def test_the_title_goes_to_the_assistants_own_server(visitor, provider, lab):
    with Provider() as private:
        lab(title_model="openai/gpt-4o", options=private.options(MODELS["openai"]))
        visitor.send("Hi").read()

        until(lambda: {request.body["model"] for request in private.requests} == {"gpt-4o", "gpt-4o-mini"})


def test_the_responses_api_gets_its_items_back_in_order_from_storage(visitor, provider, lab):
    lab(model=MODELS["responses"])
    first = [Think("One."), Say("Adding."), Think("Two."), Call("add", '{ "a": 1, "b": 2 }')]
    script = provider.script(first, [Say("Three.")])

    visitor.send(script.marker).read()
    visitor.send("Sure?").read()

    for request in script.requests[1:]:
        kinds = [item["type"] for item in request.body["input"]]
        assert kinds[kinds.index("reasoning") :][:5] == [
            "reasoning",
            "message",
            "reasoning",
            "function_call",
            "function_call_output",
        ]
    assert len(script.requests) == 3
