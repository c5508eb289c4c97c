import asyncio
import json
import sys
import threading
from contextlib import nullcontext
from datetime import date
from decimal import Decimal
from functools import wraps
from typing import Annotated, Literal

import pytest
from asgiref.sync import sync_to_async
from django.contrib.auth.models import User
from django.db import connection, transaction
from django.utils import timezone, translation
from pydantic import Field

from chat_stream import Approval, Tool, tool
from chat_stream.generation import ask
from tests.support.prompts import results_in
from tests.support.provider import Call, End, Raw, Say
from tests.support.visitor import Visitor


def results_of(visitor, provider, *calls, **options):
    script = provider.script(list(calls), [Say("Ok")])
    visitor.send(script.marker, **options).read()
    return results_in(script.requests[1])


def test_hints_for_type_checkers_alone_need_no_quotes_where_python_allows_that(visitor, provider, lab):
    later = "" if sys.version_info >= (3, 14) else "from __future__ import annotations"
    defined = {}
    exec(
        f"{later}\n"
        "def double(ctx: Unimportable, number: int) -> Unimportable: return number * 2\n"
        "def greet(user: Unimportable): return 'Be kind.'",
        defined,
    )
    lab(tools=[defined["double"]], instructions=defined["greet"])

    assert results_of(visitor, provider, Call("double", {"number": 2})) == ["4"]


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


def test_sys_exit_is_only_a_failed_tool(visitor, provider, lab):
    def leaves():
        sys.exit(1)

    async def aleaves():
        sys.exit(1)

    lab(tools=[leaves, aleaves, tool(lambda: next(iter(())), name="exhausted")])
    calls = Call("leaves"), Call("aleaves"), Call("exhausted")

    assert results_of(visitor, provider, *calls) == ["Error: The tool failed."] * 3


def test_wrapped_functions_and_returned_generators_give_their_whole_result(visitor, provider, lab):
    async def inner():
        return [1, 2]

    @sync_to_async
    def adapted():
        return [1, 2]

    def lazy():
        return (number for number in (1, 2))

    lab(tools=[wraps(inner)(lambda: inner()), adapted, lazy])

    assert results_of(visitor, provider, Call("inner"), Call("adapted"), Call("lazy")) == ["[1,2]"] * 3


def test_a_step_runs_only_so_many_calls_at_once(visitor, provider, lab):
    running = []

    async def crowd():
        running.append(None)
        await asyncio.sleep(0.1)
        count = len(running)
        running.pop()
        return count

    lab(tools=[crowd])

    assert max(map(int, results_of(visitor, provider, *[Call("crowd") for _ in range(20)]))) <= 8


def test_a_tool_cannot_stand_in_for_one_that_needs_approval(visitor, lab):
    lab(get_tools=lambda self, ctx: [tool(lambda: None, name="refund")])

    assert visitor.send("Hi").read().types[-1] == "error"


def test_a_call_that_the_provider_repeats_runs_once(visitor, provider):
    again = Call("add", ['{"a": 1, "b": 1}'], id="call_1")
    function = {"name": "add", "arguments": again.pieces[0]}
    frame = {
        "choices": [
            {"index": 0, "delta": {"tool_calls": [{"index": 0, "id": "call_1", "function": function}]}}
        ]
    }

    assert results_of(visitor, provider, again, Raw([frame]), End()) == ['{"sum":2}']


def test_a_tool_that_locks_its_user_does_not_hold_up_the_log(runtime, provider, lab):
    holding, release = threading.Event(), threading.Event()

    def lock(ctx):
        with transaction.atomic() if connection.vendor != "sqlite" else nullcontext():
            User.objects.select_for_update().get(pk=ctx.user.pk)
            holding.set()
            return release.wait(20)

    lab(tools=[lock])
    script = provider.script([Call("lock")], [Say("Ok")])
    locking = Visitor(name="member").send(script.marker)
    assert holding.wait(20)

    ask("lab", "Hi", user=User.objects.get()).result()
    release.set()

    assert locking.read().of("tool-output-available")[0]["output"] is True
