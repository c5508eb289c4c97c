from datetime import timedelta

import pytest

from chat_stream.models import ChunkBatch, Message
from chat_stream.protocol import loads
from tests.support.provider import Call, Hold, Say
from tests.support.servers import until


@pytest.fixture
def midway(visitor, provider):
    script = provider.script([Say("One ", "two "), hold := Hold(), Say("three")])
    return visitor.send(script.marker, id="q").until(text="two "), hold


def test_a_reload_gets_the_history_without_the_answer_and_then_all_of_it(visitor, midway):
    first, hold = midway

    assert [message["role"] for message in visitor.history()] == ["user"]
    second = visitor.resume()
    hold.release()

    assert (second.read().chunks, second.ids) == (first.read().chunks, first.ids)
    assert visitor.resume().status == 204


def test_what_was_sent_was_committed_first(midway):
    first, _ = midway
    stored = [
        loads(line) for row in ChunkBatch.objects.order_by("first_seq") for line in row.data.split("\n")
    ]

    assert [stored[seq - 1] for seq in first.ids] == first.chunks


def test_every_cursor_gets_exactly_the_rest_live_and_afterwards(visitor, midway):
    first, hold = midway
    live = {seq: visitor.resume(seq) for seq in first.ids}
    by_post = visitor.request("POST", f"{visitor.api}?chatId={visitor.chat}&lastSeq={first.ids[1]}")
    hold.release()
    first.read()
    visitor.send("A later turn").read()

    assert by_post.read().chunks == first.chunks[2:]
    for index, seq in enumerate(first.ids[:-1]):
        assert (live.get(seq) or visitor.resume(seq)).read().chunks == first.chunks[index + 1 :]
    assert visitor.resume(first.ids[-1]).status == 204


def test_an_answer_that_ends_between_history_and_resume_is_still_delivered_once(visitor, midway):
    first, hold = midway
    run = visitor.route("GET", "messages").headers["X-Chat-Run"]
    hold.release()
    first.read()

    assert visitor.resume().read().chunks == first.chunks
    assert visitor.resume().status == 204
    assert visitor.route("GET", f"stream?run={run}").read().chunks == first.chunks


def test_a_history_that_holds_the_answer_owes_no_replay(visitor, midway):
    first, hold = midway
    visitor.history()
    hold.release()
    first.read()

    assert len(visitor.history()) == 2
    assert visitor.resume().status == 204


def test_each_part_is_saved_when_it_ends(visitor, provider):
    script = provider.script([Say("Before."), Call("add", {"a": 1, "b": 1})], [Say("After"), Hold()])
    visitor.send(script.marker).until(text="After")

    parts = Message.objects.get(role="assistant").ui_message["parts"]

    assert (parts[1]["text"], parts[1]["state"], parts[2]["output"]) == ("Before.", "done", {"sum": 2})


def test_chunks_are_pruned_without_a_cron_job_and_a_retry_still_gets_the_answer(settings, runtime, request):
    settings.CHAT_STREAM = {"CHUNK_RETENTION": timedelta(0)}
    visitor = request.getfixturevalue("visitor")
    first = visitor.send("Hi", id="q").read()

    until(lambda: not ChunkBatch.objects.exists())

    assert visitor.send("Hi", id="q").read().message == first.message
    assert visitor.resume(2).status == 204


def test_transient_data_is_sent_but_not_stored(visitor, provider):
    script = provider.script([Call("decorate")], [Say("Ok")])

    assert visitor.send(script.marker).read().of("data-toast")
    assert not ChunkBatch.objects.filter(data__contains="data-toast").exists()
    assert "data-toast" not in str(visitor.history())


def test_quiet_streams_get_comments(visitor, provider, settings):
    settings.CHAT_STREAM = {"HEARTBEAT_SECONDS": 0.05}
    script = provider.script([Call("nap", {"seconds": 0.5})], [Say("Ok")])

    assert visitor.send(script.marker).read().heartbeats >= 3


def test_readers_are_limited_and_a_closed_one_frees_its_place(visitor, settings, midway):
    settings.CHAT_STREAM = {"MAX_READERS_PER_OWNER": 2}
    second = visitor.resume().until(text="two")

    assert visitor.resume().refusal == (429, "too_many_readers")
    second.close()
    assert visitor.resume().status == 200
