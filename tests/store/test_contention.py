"""What one transaction's locks, or its commit at the worst moment, may do to others."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from django.contrib.auth.models import User
from django.db import OperationalError, connection, connections, transaction

from chat_stream.db import hold
from chat_stream.models import Attachment, Chat, Message, Run
from chat_stream.runtime import follower
from chat_stream.runtime.lifecycle import get_runtime
from chat_stream.store import erasure, files
from chat_stream.store.owners import Owner
from tests.support.provider import Call, Hold, Say
from tests.support.visitor import Visitor

WORDS = [f"w{n} " for n in range(60)]


@pytest.fixture
def elsewhere():
    """Start a function on another connection."""

    def tidily(function):
        try:
            return function()
        finally:
            connections.close_all()

    with ThreadPoolExecutor(2) as pool:
        yield lambda function: pool.submit(tidily, function)


def test_a_locked_run_keeps_no_other_waiting_and_loses_nothing(runtime, provider, settings, elsewhere):
    settings.CHAT_STREAM = {"LEASE_SECONDS": 5}
    pause = Hold()
    script = provider.script([Say("First "), pause, Say(*WORDS, gap=0.02)])
    locked, other = (Visitor().send(script.marker).until(text="First ") for _ in range(2))

    with transaction.atomic():
        hold(Run.objects.filter(pk=Run.objects.earliest("pk").pk))
        pause.release()
        # SQLite has one writer, so there a site's transaction does keep everyone waiting.
        if connection.features.has_select_for_update_skip_locked:
            elsewhere(other.read).result(10)

    assert locked.read().text == other.read().text == "First " + "".join(WORDS)
    assert list(Message.objects.filter(role="assistant").values_list("text", flat=True)) == [locked.text] * 2


def test_taking_back_a_reason_as_the_answer_ends_keeps_the_answer(runtime, provider):
    visitor, pause = Visitor(name="decider"), Hold()
    script = provider.script([Call("refund", {"order_id": 1})], [Say("Before "), pause, Say("after.")])
    reply = visitor.decide(visitor.send(script.marker).read().message, reason="Why not").until(text="Before ")
    [approval] = erasure.reasons_given(User.objects.get())

    def let_it_end_first(execute, sql, *args):
        if sql.startswith("UPDATE chat_stream_message"):
            pause.release()
            time.sleep(0.5)
        return execute(sql, *args)

    with connection.execute_wrapper(let_it_end_first):
        erasure.retract_reason(approval)
    reply.read()

    answer = Message.objects.get(role="assistant")
    assert (answer.status, answer.text) == ("completed", "Before after.")


@pytest.mark.parametrize("delete", [lambda: Chat.objects.get().delete(), lambda: Chat.objects.all().delete()])
def test_a_deletion_that_loses_a_deadlock_is_tried_again(visitor, delete):
    visitor.send("Hi").read()
    lost = threading.Event()

    def lose_once(execute, sql, *args):
        if "chat_stream_run" in sql and not lost.is_set():
            lost.set()
            raise OperationalError("deadlock detected")
        return execute(sql, *args)

    with connection.execute_wrapper(lose_once):
        assert delete()[1]["chat_stream.Chat"] == 1
    assert lost.is_set()


@pytest.mark.parametrize("ended", [True, False])
def test_a_chat_that_goes_as_it_is_resumed_is_not_found(visitor, monkeypatch, elsewhere, ended):
    run = visitor.send("Hi").read().headers["X-Chat-Run"]
    load = follower.load

    def load_too_late(found):
        elsewhere(Chat.objects.all().delete).result()
        found.status = found.status if ended else "streaming"
        return load(found)

    monkeypatch.setattr(follower, "load", load_too_late)
    monkeypatch.setattr(get_runtime(), "by_id", {})

    assert visitor.route("GET", f"stream?run={run}").refusal == (404, "not_found")


def test_a_file_that_goes_as_it_is_read_has_gone(runtime, monkeypatch):
    owner = Owner.for_guest("a")
    files.upload(files.NewFile(b"x", "text/plain", "a.txt"), owner)
    stored = Attachment.objects.get()
    storage = stored.file.storage
    monkeypatch.setattr(storage, "exists", lambda name: storage.delete(name) or True)

    assert files.content_of(stored) is None
