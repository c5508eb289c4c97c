"""Deleting while others write. The deleter pauses after each statement, so that every gap is tried."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from datetime import timedelta
from uuid import uuid4

import pytest
from django.contrib.auth.models import User
from django.db import IntegrityError, connection, connections
from django.test import Client
from django.urls import reverse
from django.utils import timezone

from chat_stream import ChatError
from chat_stream.db import atomic
from chat_stream.generation import ask, tell
from chat_stream.models import Attachment, Chat, ChunkBatch, Message, Run
from chat_stream.privacy import erase_user
from chat_stream.store import files, log
from chat_stream.store.owners import Owner
from tests.support.provider import Say
from tests.support.servers import until
from tests.support.visitor import Visitor


def delete_in_the_admin(chat):
    staff = Client()
    staff.force_login(User.objects.get(username="staff"))
    response = staff.post(reverse("admin:chat_stream_chat_delete", args=[chat.pk]), {"post": "yes"})
    assert response.status_code == 302


DELETERS = {
    "admin": delete_in_the_admin,
    "chat": lambda chat: chat.delete(),
    "queryset": lambda chat: Chat.objects.filter(user__username="leaver").delete(),
    "erasure": lambda chat: erase_user(chat.user),
    "account": lambda chat: chat.user.delete(),
}
any_deleter = pytest.mark.parametrize("delete", DELETERS.values(), ids=DELETERS)


@pytest.fixture
def chat(runtime, monkeypatch):
    if connection.vendor == "sqlite":
        # As in a new project, where a transaction takes no lock until it writes.
        monkeypatch.delitem(connection.settings_dict["OPTIONS"], "transaction_mode")
        connection.close()
    User.objects.create(username="staff", is_staff=True, is_superuser=True)
    user = User.objects.create(username="leaver")
    tell("lab", "Welcome.", user=user, chat="c").result()
    return Chat.objects.get()


def slowly(seconds=0.02):
    def pause_after(execute, *args):
        result = execute(*args)
        time.sleep(seconds)
        return result

    return connection.execute_wrapper(pause_after)


@contextmanager
def meanwhile(action, *, may_lose=()):
    """Repeat an action in another thread. `may_lose` is what it may raise when its chat or user has gone."""
    done = threading.Event()

    def repeat():
        try:
            while not done.wait(0.01):
                with suppress(*may_lose):
                    action()
        finally:
            connections.close_all()

    with ThreadPoolExecutor(1) as pool:
        outcome = pool.submit(repeat)
        try:
            yield
        finally:
            done.set()
        outcome.result()


@any_deleter
def test_while_an_answer_is_being_written(chat, provider, delete):
    script = provider.script([Say(*["word "] * 5000, gap=0.002)])
    next(iter(ask("lab", script.marker, chat=chat).text()))

    with slowly():
        delete(chat)

    assert script.requests[0].closed.wait(5)
    assert not any(model.objects.exists() for model in (Chat, Message, Run, ChunkBatch))


@any_deleter
def test_while_new_turns_arrive(chat, delete):
    user, pk = User.objects.get(username="leaver"), chat.pk

    def take_turn():
        tell("lab", "More.", user=user, chat="c").result()

    with meanwhile(take_turn, may_lose=[ChatError, IntegrityError]), slowly():
        delete(chat)

    assert not Message.objects.filter(chat=pk).exists()


@any_deleter
def test_while_a_tool_saves_files(chat, delete, settings):
    same_chat, owner = Chat.objects.get(), Owner.of(chat)

    def save():
        files.save(files.NewFile(b"a,b\n", "text/csv", "report.csv"), owner, same_chat)

    with meanwhile(save, may_lose=[Chat.DoesNotExist]), slowly():
        until(Attachment.objects.exists)
        delete(chat)

    assert not Attachment.objects.exists()
    assert list(settings.MEDIA_ROOT.glob("*/*")) == []


@any_deleter
def test_while_its_chunks_are_pruned(chat, delete):
    Run.objects.update(prune_at=timezone.now() - timedelta(days=1))
    chunks_went = threading.Event()

    def watch(execute, sql, *args):
        result = execute(sql, *args)
        if sql.startswith("DELETE") and ChunkBatch._meta.db_table in sql:
            chunks_went.set()
        return result

    with meanwhile(lambda: chunks_went.is_set() and log.prune()), slowly(), connection.execute_wrapper(watch):
        delete(chat)

    assert not Run.objects.exists()


def test_an_account_goes_while_its_owner_opens_new_chats(chat):
    visitor = Visitor(name="leaver")

    def open_chat():
        visitor.chat = uuid4().hex
        visitor.send("Hello").content  # noqa: B018

    with meanwhile(open_chat), slowly():
        until(lambda: Chat.objects.count() > 1)
        chat.user.delete()

    assert not Chat.objects.filter(owner=chat.owner).exists()


def test_a_turn_whose_account_has_just_gone_is_asked_to_sign_in(chat, lab):
    visitor = Visitor(name="leaver")
    lab(has_permission=lambda *args: User.objects.filter(username="leaver").delete())

    assert visitor.send("Hello").status == 401
    assert not Chat.objects.exists()


def test_an_old_upload_that_is_sent_at_the_last_moment_is_kept_or_refused(chat):
    upload = files.upload(files.NewFile(b"x", "text/plain", "a.txt"), Owner.of(chat))
    Attachment.objects.update(created_at=timezone.now() - timedelta(days=2))
    was_chosen, sent = threading.Event(), []

    def watch(execute, sql, *args):
        result = execute(sql, *args)
        if "filename" in sql:
            was_chosen.set()
        return result

    def send():
        if was_chosen.is_set():
            with atomic():
                sent.append(files.attach(upload, chat))

    with meanwhile(send), slowly(0.1), connection.execute_wrapper(watch):
        files.prune_unsent()
        until(lambda: sent)

    assert Attachment.objects.count() == sum(sent)


def test_a_queryset_reports_what_went_and_spares_the_rest(chat, monkeypatch):
    monkeypatch.setattr("chat_stream.db.ROWS_PER_STATEMENT", 2)
    for key in "abdef":
        tell("lab", "Hello.", user=chat.user, chat=key).result()
    others = Chat.objects.exclude(key="c")
    assert len(others) == 5

    total, counts = others.delete()

    assert (counts["chat_stream.Chat"], counts["chat_stream.Message"], total) == (5, 5, sum(counts.values()))
    assert (list(others), Chat.objects.get()) == ([], chat)
    assert not hasattr(Chat.objects, "delete")
