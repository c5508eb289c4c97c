"""Two workers on one database, with Redis and without."""

import random
import time
from collections import Counter
from contextlib import nullcontext

import pytest

from tests.deployment.cluster import Cluster, read_some, together, words
from tests.support.provider import Call, Hold, Say
from tests.support.servers import until
from tests.support.services import Redis, shared_postgres
from tests.support.visitor import Visitor, user_message


@pytest.fixture(scope="module", params=["redis", "polling"])
def cluster(request, tmp_path_factory, provider):
    with (
        Redis() if request.param == "redis" else nullcontext() as redis,
        Cluster(tmp_path_factory.mktemp("workers"), provider, shared_postgres(), redis) as cluster,
    ):
        yield cluster


@pytest.fixture(scope="module")
def workers(cluster):
    servers = cluster.workers("daphne", "uvicorn")
    yield servers
    for server in servers:
        assert "Traceback" not in server.log.read_text()


@pytest.mark.parametrize("stopper", [0, 1], ids=["same worker", "other worker"])
def test_a_stop_reaches_the_provider_and_every_reader(cluster, workers, stopper):
    answer = cluster.begin(workers[0])
    tabs = [answer.reply, *map(answer.watch, workers)]

    assert answer.visitor.stop(url=workers[stopper].url) == {"stopped": True}

    assert answer.request.closed.wait(10)
    assert {(tab.read().text, tab.types[-1], tab.done) for tab in tabs} == {("Before ", "abort", True)}
    assert cluster.runs(answer.visitor) == [("stopped", "requested")]
    assert answer.visitor.texts()[-1] == "Before "


def test_a_sync_tool_that_outlives_a_stop_from_another_worker_has_its_effect_recorded(cluster, workers):
    answer = cluster.begin(workers[0], then=[Call("slow_refund", {"seconds": 2})])
    answer.hold.release()
    answer.reply.until("data-began")

    answer.visitor.stop(url=workers[1].url)

    assert answer.reply.read().types[-1] == "abort"
    until(lambda: any("output" in part for part in answer.visitor.history()[-1]["parts"]))
    assert (cluster.refunds(answer.visitor), len(answer.script.requests)) == (1, 1)


def test_tabs_that_join_at_any_moment_on_either_worker_all_read_the_same(cluster, workers):
    answer = cluster.begin(workers[0], then=[Say(*words(200), gap=0.005)])
    run = answer.reply.headers["X-Chat-Run"]

    def join(number):
        time.sleep(number * 0.08)
        return answer.visitor.route("GET", f"stream?run={run}", url=workers[number % 2].url).read()

    answer.hold.release()
    tabs = together(join, range(20))

    assert answer.reply.read().text == "Before " + "".join(words(200))
    for tab in tabs:
        assert (tab.ids, tab.chunks) == (answer.reply.ids, answer.reply.chunks)


def test_a_reader_that_keeps_changing_workers_misses_and_repeats_nothing(cluster, workers):
    answer = cluster.begin(workers[0], then=[Say(*words(150), gap=0.01)])
    chance, ids, chunks = random.Random(0), [], []
    answer.hold.release()

    while not chunks or chunks[-1]["type"] != "finish":
        part = answer.visitor.resume(ids[-1] if ids else 0, url=chance.choice(workers).url)
        read_some(part, chance.randint(1, 12)).close()
        ids, chunks = ids + part.ids, chunks + part.chunks

    assert (ids, chunks) == (answer.reply.read().ids, answer.reply.chunks)


def test_an_answer_that_ends_between_the_history_and_the_resume_is_still_sent(cluster, workers):
    answer = cluster.begin(workers[0])
    assert [message["role"] for message in answer.visitor.history()] == ["user"]
    answer.finish()

    assert answer.visitor.resume(url=workers[1].url).read().text == "Before after."
    assert answer.visitor.resume(url=workers[1].url).status == 204


def test_a_reader_on_another_worker_keeps_a_run_alive_until_it_leaves(cluster, workers):
    answer = cluster.begin(workers[0], "restless")
    tab = answer.watch(workers[1])
    answer.reply.close()

    assert not answer.request.closed.wait(4)
    tab.close()

    assert answer.request.closed.wait(10)
    assert cluster.ending(answer.visitor) == ("stopped", "unwatched")


def test_a_run_without_readers_lasts_as_long_as_its_assistant_says(cluster, workers):
    answers = [cluster.begin(workers[0], api) for api in ("impatient", "restless", "patient")]
    impatient, restless, patient = answers

    for answer in answers:
        answer.reply.close()

    for answer in (impatient, restless):
        assert cluster.ending(answer.visitor) == ("stopped", "unwatched")
        assert answer.visitor.texts()[-1] == "Before "
    patient.hold.release()
    assert cluster.ending(patient.visitor) == ("completed", "")
    assert patient.visitor.texts()[-1] == "Before after."


def test_a_new_message_on_another_worker_stops_the_answer_and_keeps_it(cluster, workers):
    answer = cluster.begin(workers[0])

    second = answer.visitor.send("Wait", url=workers[1].url).read()

    assert (answer.reply.read().types[-1], second.text) == ("abort", "Next.")
    assert cluster.runs(answer.visitor) == [("stopped", "superseded"), ("completed", "")]
    assert [each["content"] for each in answer.script.requests[1].body["messages"][-2:]] == [
        "Before ",
        "Wait",
    ]


def test_messages_sent_to_one_chat_at_once_are_each_stored_or_refused(cluster, workers):
    visitor = Visitor(workers[0].url)
    script = cluster.provider.script([Say(*words(5), gap=0.02)])

    def send(number):
        reply = visitor.send(f"{number} {script.marker}", url=workers[number % 2].url)
        return reply.read().done if reply.status == 200 else reply.refusal

    outcomes = together(send, range(8))

    assert set(outcomes) <= {True, (409, "busy")}
    stored = [int(text.split()[0]) for text in visitor.texts()[::2]]
    assert sorted(stored) == [number for number, outcome in enumerate(outcomes) if outcome is True] != []


def test_one_message_posted_to_both_workers_is_answered_once(cluster, workers):
    visitor = Visitor(workers[0].url)
    script = cluster.provider.script([Say(*words(20), gap=0.01)])

    texts = together(lambda to: visitor.send(script.marker, id="m", url=to.url).read().text, workers * 5)

    assert set(texts) == {"".join(words(20))}
    assert (len(script.requests), len(visitor.history())) == (1, 2)


def test_deleting_a_chat_on_another_worker_ends_its_run_and_its_readers(cluster, workers):
    answer = cluster.begin(workers[0])
    tabs = [answer.reply, answer.watch(workers[1])]

    assert answer.visitor.route("DELETE", "", url=workers[1].url).status == 204

    assert answer.request.closed.wait(10)
    assert [tab.read().types[-1] for tab in tabs] == ["abort", "abort"]


def test_twenty_copies_of_an_approval_make_one_refund(cluster, workers):
    visitor = Visitor(workers[0].url)
    script = cluster.provider.script([Call("refund", {"order_id": 1})], [Say("Done.")])
    paused = visitor.send(script.marker).read().message

    texts = together(lambda to: visitor.decide(paused, url=to.url).read().text, workers * 10)

    assert set(texts) == {"Done."}
    assert (cluster.refunds(visitor), len(script.requests)) == (1, 2)


def send_in_new_chats(visitor, script, servers):
    def send(numbered):
        number, server = numbered
        body = {"id": f"chat-{number}", "message": user_message(script.marker)}
        return visitor.request("POST", visitor.api, body, url=server.url)

    return together(send, enumerate(servers))


def test_fifty_parallel_messages_cannot_overshoot_a_quota(cluster, workers):
    script = cluster.provider.script([Say("Yes.")])

    replies = send_in_new_chats(Visitor(workers[0].url, "/api/rationed"), script, workers * 25)

    outcomes = Counter(reply.read().text if reply.status == 200 else reply.refusal for reply in replies)
    assert outcomes == {"Yes.": 7, (429, "quota_exceeded"): 43}
    assert len(script.requests) == 7


def test_parallel_messages_cannot_overshoot_an_owners_live_runs(cluster, workers):
    script = cluster.provider.script([hold := Hold(), Say("Yes.")])

    replies = send_in_new_chats(Visitor(workers[0].url), script, workers * 10)
    hold.release()

    outcomes = Counter(reply.read().text if reply.status == 200 else reply.refusal for reply in replies)
    assert outcomes == {"Yes.": 10, (429, "too_many_runs"): 10}
