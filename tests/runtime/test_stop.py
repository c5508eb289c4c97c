import asyncio
import threading

import pytest

from chat_stream import tool
from chat_stream.models import Chat, ModelCall, Run
from chat_stream.protocol import loads
from tests.support.prompts import assert_well_formed, results_in
from tests.support.provider import Call, Hold, Say, Think
from tests.support.servers import until


def test_stop_closes_the_providers_socket_and_keeps_the_partial_answer(visitor, provider):
    script = provider.script([Say("Half an ", "answer"), Hold()])
    reply = visitor.send(script.marker).until(text="answer")

    assert visitor.stop() == {"stopped": True}

    assert script.requests[0].closed.wait(5)
    assert reply.read().types[-4:] == ["text-end", "finish-step", "message-metadata", "abort"]
    assert visitor.history()[1] == reply.message and reply.message["metadata"] == {"status": "stopped"}
    call = ModelCall.objects.get()
    assert call.estimated and call.input_tokens and call.output_tokens and call.cost > 0
    assert visitor.stop() == {"stopped": False}


def test_a_stop_for_an_earlier_run_is_ignored(visitor, provider):
    stale = visitor.send("Hi").read().headers["X-Chat-Run"]
    visitor.send(provider.script([Say("A"), Hold()]).marker).until(text="A")

    assert visitor.route("POST", "stop", {"run": stale}).json() == {"stopped": False}


@pytest.mark.parametrize(
    ("steps", "seen"),
    [
        ([Hold()], "start-step"),
        ([Think("Hm"), Hold()], "reasoning-delta"),
        ([Call("add", ['{"a": 1,']), Hold()], "tool-input-delta"),
        (
            [Call("nap", {"seconds": 60}), Call("refund", {"order_id": 1}), Call("locate")],
            "tool-input-available",
        ),
    ],
)
def test_a_stop_at_any_point_leaves_a_history_that_providers_take(visitor, provider, steps, seen):
    script = provider.script(steps)
    visitor.send(script.marker).until(seen)
    visitor.stop()
    following = provider.script([Say("Fine")])

    assert visitor.send(following.marker).read().text == "Fine"
    assert_well_formed(following.requests[0].body["messages"])


def test_async_tools_are_cancelled_and_sync_tools_are_told(visitor, provider, lab):
    both_running, cancelled = threading.Barrier(3), threading.Event()

    @tool
    async def waits():
        try:
            await asyncio.to_thread(both_running.wait, 5)
            await asyncio.sleep(60)
        finally:
            cancelled.set()

    @tool
    def checks(ctx):
        both_running.wait(5)
        return {"told": ctx.stopped.wait(30)}

    lab(tools=[waits, checks])
    reply = visitor.send(provider.script([Call("waits"), Call("checks")]).marker)
    both_running.wait(15)
    visitor.stop()

    assert cancelled.is_set()
    assert "outcome unknown" in reply.read().of("tool-output-error")[0]["errorText"]
    assert reply.of("tool-output-available")[0]["output"] == {"told": True}


def test_a_sync_tool_that_finishes_after_the_stop_is_recorded(visitor, provider, lab):
    running, finish = threading.Event(), threading.Event()

    @tool
    def pay():
        running.set()
        finish.wait(30)
        return "paid"

    lab(tools=[pay])
    script = provider.script([Call("pay")], [Say("Ok")])
    visitor.send(script.marker)
    assert running.wait(15)
    visitor.stop()
    assert "outcome unknown" in visitor.history()[1]["parts"][1]["errorText"]

    finish.set()
    until(lambda: visitor.history()[1]["parts"][1].get("output") == "paid")

    assert loads(Run.objects.get().trace)[-1]["late"]
    visitor.send("And?").read()
    assert results_in(script.requests[1]) == ["paid"]


def test_an_unwatched_run_is_stopped_but_a_watched_one_is_not(visitor, provider, lab):
    lab(unwatched_timeout=0.3)
    script = provider.script([Say("A", "B", gap=1), Hold()])
    visitor.send(script.marker).until(text="AB").close()

    assert script.requests[0].closed.wait(5)
    until(lambda: Run.objects.filter(status="stopped", stop_reason="unwatched").exists())


def test_deleting_a_chat_stops_its_run_and_still_counts_the_call(visitor, provider):
    script = provider.script([Say("A"), Hold()])
    reply = visitor.send(script.marker).until(text="A")

    visitor.route("DELETE", "")

    assert reply.read().types[-1] == "abort"
    assert script.requests[0].closed.wait(5)
    until(ModelCall.objects.filter(run=None, estimated=True).exists)
    assert not Chat.objects.exists()
