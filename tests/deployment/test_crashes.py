"""A worker is killed or frozen, and the other one is left to cope."""

import time
from types import SimpleNamespace

import pytest

from chat_stream.engine.transcript import OUTCOME_UNKNOWN
from tests.deployment.cluster import LEASE, paused
from tests.support.provider import Call, Say
from tests.support.servers import connect, until
from tests.support.visitor import Visitor

TABLES = ["chat_stream_run", "chat_stream_message", "chat_stream_chunkbatch", "chat_stream_modelcall"]


@pytest.fixture(scope="module")
def workers(cluster):
    servers = cluster.workers("uvicorn", "uvicorn", "daphne", LEASE_SECONDS=LEASE)
    return SimpleNamespace(**dict(zip(["doomed", "sleepy", "survivor"], servers, strict=True)))


@pytest.fixture(scope="module")
def killed(cluster, workers):
    """Answers in several states, as their worker gets SIGKILL."""
    doomed, survivor = workers.doomed, workers.survivor
    watched, unwatched, replaced = (cluster.begin(doomed) for _ in range(3))
    tab = watched.watch(survivor)
    in_tool = cluster.begin(doomed, then=[Call("refund_then_wait")])
    in_tool.hold.release()
    until(lambda: cluster.refunds(in_tool.visitor))

    doomed.kill()

    for answer in (watched, unwatched, replaced, in_tool):
        answer.visitor.url = survivor.url
    second = replaced.visitor.send("Hello?").read()
    return SimpleNamespace(
        watched=watched, tab=tab, unwatched=unwatched, replaced=replaced, second=second, in_tool=in_tool
    )


def test_a_killed_workers_readers_get_an_ending(killed):
    tab = killed.tab.read()

    assert (tab.text, tab.done) == ("Before ", True)
    assert tab.types[-4:] == ["text-end", "finish-step", "message-metadata", "error"]
    assert tab.message["metadata"]["errorCode"] == "interrupted"
    rest = killed.watched.visitor.resume(killed.watched.reply.ids[-1]).read()
    assert killed.watched.reply.chunks + rest.chunks == tab.chunks


def test_a_run_that_nobody_asks_about_is_ended_and_its_text_is_context_for_the_next(cluster, killed):
    answer = killed.unwatched
    assert cluster.ending(answer.visitor) == ("interrupted", "")

    assert answer.visitor.send("Go on").read().text == "Next."

    sent = [message["content"] for message in answer.script.requests[1].body["messages"][1:]]
    assert sent == [answer.script.marker, "Before ", "Go on"]


def test_a_message_sent_before_the_lease_runs_out_waits_and_is_answered(killed):
    assert killed.second.text == "Next."
    assert killed.replaced.visitor.texts()[1:] == ["Before ", "Hello?", "Next."]


def test_a_tool_that_was_running_has_an_unknown_outcome_and_is_not_run_again(cluster, killed):
    answer = killed.in_tool
    assert cluster.ending(answer.visitor) == ("interrupted", "")

    assert answer.visitor.send("Did it work?").read().text == "Next."

    [call] = [part for part in answer.visitor.history()[1]["parts"] if "toolCallId" in part]
    assert (call["state"], call["errorText"]) == ("output-error", OUTCOME_UNKNOWN)
    [result] = [each for each in answer.script.requests[1].body["messages"] if each["role"] == "tool"]
    assert OUTCOME_UNKNOWN in result["content"]
    assert cluster.refunds(answer.visitor) == 1


def test_a_worker_that_wakes_after_its_lease_writes_nothing(cluster, workers):
    def everything():
        return [cluster.query(f"SELECT * FROM {table} ORDER BY id") for table in TABLES]

    answer = cluster.begin(workers.sleepy, then=[Say("too late"), Call("refund_then_wait")])
    with paused(workers.sleepy):
        answer.hold.release()
        assert cluster.ending(answer.visitor) == ("interrupted", "")
        before = everything()

    reply = answer.reply.read()
    time.sleep(LEASE / 3)

    assert (reply.text, reply.message["metadata"]["status"]) == ("Before ", "interrupted")
    assert (everything(), cluster.refunds(answer.visitor)) == (before, 0)
    assert answer.visitor.send("Awake?").read().text == "Next."


def test_a_worker_frozen_inside_a_transaction_holds_up_nobody(cluster, workers):
    frozen, healthy = cluster.begin(workers.sleepy), cluster.begin(workers.survivor)
    with connect(cluster.database_url) as ours:
        # The worker's next write locks its run and queues behind this lock, and goes on once it is frozen.
        ours.cursor().execute("BEGIN")
        ours.cursor().execute("LOCK TABLE chat_stream_chunkbatch IN SHARE MODE")
        frozen.hold.release()
        until(lambda: cluster.connections("wait_event_type = 'Lock'"))
        with paused(workers.sleepy):
            ours.cursor().execute("COMMIT")
            tab = frozen.watch(workers.survivor)

            assert cluster.ending(frozen.visitor) == ("interrupted", "")
            assert tab.read().types[-1] == "error"
            assert healthy.finish().message["metadata"]["status"] == "completed"

    assert frozen.reply.read().chunks == tab.chunks
    assert Visitor(workers.sleepy.url).send("Awake?").read().types[-1] == "finish"
