import asyncio
import json
import logging
import random

import pytest
from django.contrib.auth.models import User
from django.core.files.base import ContentFile
from django.db import transaction
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from pydantic import BaseModel

from chat_stream import ChatError
from chat_stream.generation import aask, ask, tell
from chat_stream.models import Chat, ModelCall
from chat_stream.protocol import dumps
from chat_stream.runtime.partials import PartialView
from tests.site.assistants import Lab
from tests.support.prompts import prompt_of
from tests.support.provider import Call, Hold, HttpError, Say
from tests.support.servers import until
from tests.support.visitor import Visitor, user_message

pytestmark = pytest.mark.usefixtures("runtime")

ADD = Call("add", {"a": 1, "b": 2})


def test_one_generation_has_many_views_and_stores_only_its_usage(provider, rf):
    script = provider.script([Say("Adding."), ADD], [Say("It is ", "3.")])

    answer = ask(Lab, script.marker)

    result = answer.result()
    assert "".join(answer.text()) == result.text == "Adding.\n\nIt is 3."
    assert answer.response(rf.get("/")).getvalue().decode() == result.text
    assert [event.type for event in answer.events()].count("model-call-end") == 2
    assert not [chunk for chunk in answer.chunks() if "private" in chunk or "model" in chunk]
    assert (result.status, result.finish_reason, result.usage.input_tokens) == ("completed", "stop", 20)
    assert result.usage.cost == sum(call.cost for call in ModelCall.objects.all()) > 0
    assert len(script.requests) == 2 and not Chat.objects.exists()


def test_async_callers_stream_and_stop(provider):
    script = provider.script([Say("Half"), Hold()])

    async def main():
        answer = await aask("lab", script.marker)
        async for _piece in answer.text():
            await answer.astop()
        return await answer.aresult()

    result = asyncio.run(main())

    assert (result.status, result.text) == ("stopped", "Half")


def test_history_and_files_need_no_chat(provider):
    ask(Lab, "And this?", history=[user_message("Before")], files=[ContentFile(b"a,b", "a.csv")]).result()

    _system, before, question = prompt_of(provider.requests[-1])
    assert before == ("user", "Before") and "a,b" in question[1][0]["text"]


def test_structured_output(provider):
    class Verdict(BaseModel):
        stars: int

    script = provider.script([Say('{"stars"', ": 4}")], [Say("Four!")])

    assert ask(Lab, script.marker, output=Verdict).result().output == Verdict(stars=4)
    assert script.requests[0].body["response_format"]["type"] == "json_schema"
    with pytest.raises(ChatError, match="shape asked for"):
        ask(Lab, script.marker, output=Verdict).result()


def test_structured_output_can_be_read_as_it_grows(provider):
    class Review(BaseModel):
        summary: str
        tags: list[str]

    holds = [Hold(), Hold()]
    pieces = [Say('{"summary": "Very'), holds[0], Say(' good", "ta'), holds[1], Say('gs": ["tea"]}')]
    answer = ask(Lab, provider.script([Say("Let me add."), ADD], pieces).marker, output=Review)
    partials = iter(answer.partials())

    assert next(partials) == {"summary": "Very"}
    holds[0].release()
    assert next(partials) == {"summary": "Very good"}
    holds[1].release()
    assert list(partials) == [answer.result().output.model_dump()]


@pytest.mark.parametrize("seed", range(20))
def test_partials_end_whole_and_stay_few_however_the_text_is_split(seed):
    chance = random.Random(seed)
    words = ["tea", '"', "\\", "\n", "茶", "🍵", -12.5, 10**12, None, True, {}, []]
    whole = {"rows": [{"cells": chance.choices(words, k=3)} for _ in range(chance.choice([1, 500]))]}
    text, view, seen = json.dumps(whole, ensure_ascii=chance.random() < 0.5), PartialView(), []

    while text:
        cut = chance.randint(1, 8)
        seen += view([(0, dumps({"type": "text-delta", "delta": text[:cut]}))])
        text = text[cut:]
    seen += view([(0, dumps({"type": "text-end"}))])

    counts = [len(each.get("rows", ())) for each in seen]
    assert (seen[-1], counts) == (whole, sorted(counts))
    assert 1 < len(seen) < 400


def test_a_failure_is_raised(provider):
    answer = ask(Lab, provider.script([HttpError(500)]).marker)

    for wait in (answer.result, lambda: list(answer.text()), lambda: list(answer.partials())):
        with pytest.raises(ChatError) as raised:
            wait()
        assert raised.value.code == "model_failed"


def test_an_open_page_can_follow_a_run_from_a_job_and_leaving_does_not_stop_it(provider, lab):
    lab(unwatched_timeout=0)
    visitor = Visitor(name="member")
    script = provider.script([Say("A", "B", gap=0.8)])
    ask(Lab, script.marker, user=User.objects.get(), chat=visitor.chat)

    visitor.resume().until(text="A").close()

    until(lambda: visitor.texts()[1:] == ["AB"])


def test_the_site_can_speak_without_a_model(provider):
    visitor = Visitor(name="member")
    tell(Lab, "Your order shipped.", user=User.objects.get(), chat=visitor.chat).result()
    tell(Lab, lambda ctx: ctx.writer.data("eta", 2), chat=Chat.objects.get()).result()

    assert visitor.history()[1]["parts"] == [{"type": "data-eta", "data": 2}]
    assert not ModelCall.objects.exists()
    visitor.send("Thanks").read()
    assert prompt_of(provider.requests[-1])[1:] == [("assistant", "Your order shipped."), ("user", "Thanks")]


def test_misuse_is_named():
    user = User.objects.create(username="member")
    with pytest.raises(ValueError, match="together with a `user`"):
        ask(Lab, "Hi", chat="c")
    with pytest.raises(ValueError, match="holds UI messages"):
        ask(Lab, "Hi", history=[{"role": "user", "content": "Hi"}])
    with pytest.raises(LookupError, match="No assistant is named 'nobody'"):
        ask("nobody", "Hi")
    with pytest.raises(transaction.TransactionManagementError, match="on_commit"), transaction.atomic():
        ask(Lab, "Hi", user=user, chat="c")


def test_logs_and_spans_carry_ids_and_no_text(provider, caplog):
    exporter, tracing = InMemorySpanExporter(), TracerProvider()
    tracing.add_span_processor(SimpleSpanProcessor(exporter))
    trace.set_tracer_provider(tracing)
    caplog.set_level(logging.INFO)
    script = provider.script([Call("mirror", {"a": "private"})], [Say("private")])

    with tracing.get_tracer("site").start_as_current_span("job"):
        ask(Lab, f"private {script.marker}", user=User.objects.create(), chat="c").result()

    spans = until(lambda: len(done := exporter.get_finished_spans()) == 5 and done)
    tracing.shutdown()
    names = {span.context.span_id: span.name.split()[0] for span in spans}
    edges = {(names[span.parent.span_id], names[span.context.span_id]) for span in spans if span.parent}
    assert edges == {("job", "invoke_agent"), ("invoke_agent", "chat"), ("chat", "execute_tool")}
    ours = [record for record in caplog.records if record.name == "chat_stream"]
    assert [(each.event, each.chat_id) for each in ours] == [
        (event, Chat.objects.get().pk) for event in ("run_started", "run_ended")
    ]
    assert "private" not in caplog.text + "".join(span.to_json() for span in spans)
