import json
import threading
from datetime import date
from decimal import Decimal
from typing import Annotated, Literal

import pytest
from django.contrib.auth.models import User
from django.utils import timezone, translation
from pydantic import Field

from chat_stream import Approval, Tool, tool
from tests.support.prompts import results_in
from tests.support.provider import Call, Say
from tests.support.visitor import Visitor


def results_of(visitor, provider, *calls, **options):
    script = provider.script(list(calls), [Say("Ok")])
    visitor.send(script.marker, **options).read()
    return results_in(script.requests[1])


def test_the_schema_comes_from_the_signature_without_the_context():
    @tool
    def search(
        ctx: "Unimportable",  # noqa: F821
        schema: Annotated[int, Field(description="Which")],
        by: Literal["a"] = "a",
    ):
        """Find things."""

    assert search.definition["function"] == {
        "name": "search",
        "description": "Find things.",
        "parameters": {
            "type": "object",
            "additionalProperties": False,
            "properties": {
                "schema": {"type": "integer", "description": "Which"},
                "by": {"type": "string", "const": "a", "default": "a"},
            },
            "required": ["schema"],
        },
    }


def test_mistakes_are_named_where_the_tool_is_defined():
    with pytest.raises(TypeError, match="'order' to be named and typed"):
        tool(lambda order: None, name="untyped")
    with pytest.raises(ValueError, match="not 'two words'"):
        Tool(name="two words", function=print, schema={})
    with pytest.raises(TypeError, match="uses 'amout'"):
        tool(lambda: None, name="typo", approval=Approval("Pay {amout}?"))
    with pytest.raises(ValueError, match="runs in the browser"):
        tool(lambda: None, name="both", client=True, approval=True)


def test_arguments_arrive_typed_and_django_values_go_back_as_they_are(runtime, provider, lab):
    def typed(price: Decimal, day: date):
        return {"price": price * 2, "day": day, "word": translation.gettext_lazy("Yes")}

    async def names():
        return User.objects.values("username")

    lab(tools=[typed, names, tool(lambda: User.objects.all(), name="rows")])
    calls = Call("typed", {"price": "0.10", "day": "2030-01-02"}), Call("names"), Call("rows")

    values, usernames, rows = map(json.loads, results_of(Visitor(name="member"), provider, *calls))

    assert values == {"price": "0.20", "day": "2030-01-02", "word": "Yes"}
    assert usernames == [{"username": "member"}]
    assert rows[0]["username"] == "member" and "password" not in rows[0]


def test_tools_get_the_user_chat_language_and_time_zone(runtime, provider, lab):
    def facts(ctx):
        active = [translation.get_language(), timezone.get_current_timezone_name()]
        return [ctx.user.username, ctx.chat.key, ctx.language, str(ctx.timezone), *active]

    async def afacts(ctx):
        return facts(ctx) if await User.objects.aexists() else None

    lab(tools=[facts, afacts])
    visitor = Visitor(name="member")
    with timezone.override("Asia/Tokyo"):
        results = results_of(
            visitor, provider, Call("facts"), Call("afacts"), headers={"Accept-Language": "zh-hans"}
        )

    assert list(map(json.loads, results)) == [["member", visitor.chat, *["zh-hans", "Asia/Tokyo"] * 2]] * 2


def test_calls_of_one_step_run_together_with_keys_of_their_own(visitor, provider, lab):
    together = threading.Barrier(3)

    def meet(ctx):
        together.wait(10)
        return ctx.idempotency_key

    lab(tools=[meet])

    keys = results_of(visitor, provider, *[Call("meet") for _ in range(3)])

    assert len(set(keys)) == 3 and all(len(key) == 36 for key in keys)


def test_a_missing_row_is_reported_without_detail(visitor, provider, lab):
    lab(tools=[tool(lambda: User.objects.get(pk=0), name="missing")])

    assert results_of(visitor, provider, Call("missing")) == ["Error: Not found."]


def test_generators_show_progress_and_the_model_reads_its_own_output(visitor, provider, lab):
    @tool(to_model=lambda value: f"Reached {value}")
    async def climb():
        yield 1
        yield 2

    lab(tools=[climb])
    script = provider.script([Call("climb")], [Say("Ok")])

    outputs = visitor.send(script.marker).read().of("tool-output-available")

    assert [(each["output"], each.get("preliminary")) for each in outputs] == [
        (1, True),
        (2, True),
        (2, None),
    ]
    assert results_in(script.requests[1]) == ["Reached 2"]
    assert "Reached" not in str(visitor.history())


def test_an_id_that_a_provider_reuses_gives_separate_parts(visitor, provider):
    script = provider.script(*[[Call("add", {"a": n, "b": 0}, id="call_0")] for n in (1, 2)], [Say("Ok")])
    reply = visitor.send(script.marker).read()

    assert len({chunk["toolCallId"] for chunk in reply.of("tool-output-available")}) == 2
    assert results_in(script.requests[2]) == ['{"sum":1}', '{"sum":2}']


def test_the_writer_refuses_chunks_that_would_break_the_client(visitor, provider, lab):
    def scribble(ctx):
        refused = 0
        for chunk in ({"type": "finish"}, {"type": "new"}, {"type": "text-delta", "id": "x", "delta": "a"}):
            try:
                ctx.writer.chunk(chunk)
            except ValueError:
                refused += 1
        return refused

    lab(tools=[scribble])

    assert results_of(visitor, provider, Call("scribble")) == ["3"]
