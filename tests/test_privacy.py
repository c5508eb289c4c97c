import io
import json
import logging
import uuid
from datetime import timedelta
from zipfile import ZipFile

import pytest
from django.apps import apps
from django.contrib.auth.models import AnonymousUser, User
from django.core.files.base import ContentFile
from django.core.management import CommandError, call_command
from django.db import transaction
from django.utils import timezone

from chat_stream.generation import ask, decide
from chat_stream.models import ApprovalRequest, Attachment, Chat, ChunkBatch, Message, Meter, ModelCall, Run
from chat_stream.privacy import apply_retention, erase_user, export_user
from chat_stream.runtime.lifecycle import get_runtime
from chat_stream.store import files
from chat_stream.store.owners import Owner
from tests.support.provider import Call, Hold, HttpError, Say
from tests.support.servers import until
from tests.support.visitor import Visitor

SECRET = "zq-private"
SUBJECT_ID = 918_273_645
"""Long enough to be searched for in any column."""

ERASERS = {
    "call": erase_user,
    "command": lambda user: call_command("chat_erase", user.username, "--no-input", verbosity=0),
    "instance": lambda user: user.delete(),
    "queryset": lambda user: User.objects.filter(pk=user.pk).delete(),
}


@pytest.fixture
def subject(runtime):
    return User.objects.create(pk=SUBJECT_ID, username="subject", is_superuser=True)


@pytest.fixture
def other(runtime):
    return User.objects.create(username="other")


@pytest.fixture
def traces(settings):
    """The columns and files in which the subject's words or id appear."""

    def find():
        texts = [("file", path.read_text()) for path in settings.MEDIA_ROOT.rglob("*") if path.is_file()]
        for model in apps.get_app_config("chat_stream").get_models():
            for row in model.objects.values():
                texts += [(f"{model.__name__}.{column}", str(value)) for column, value in row.items()]
        return {place for place, text in texts if SECRET in text or str(SUBJECT_ID) in text}

    return find


def live_a_life(subject, provider):
    """A chat with an edit, a file each way, an approval and feedback, and an upload that is never sent."""
    visitor = Visitor(name=subject.username)
    script = provider.script(
        [Say(f"First {SECRET}")],
        [Call("decorate", {}), Call("refund", {"order_id": 1})],
        [Say(f"Second {SECRET}")],
    )
    visitor.send(f"Привет {SECRET} {script.marker}", id="q").read()
    paused = visitor.send(f"Edited {SECRET} {script.marker}", id="q", messageId="q").read().message
    visitor.decide(paused, call=1, reason=f"Mine {SECRET}").read()
    visitor.route("POST", "feedback", {"messageId": paused["id"], "value": -1})
    note = ContentFile(f"Sent {SECRET}".encode(), f"{SECRET}.txt")
    ask("lab", "A file", user=subject, chat="second", files=[note]).result()
    files.upload(files.NewFile(f"Unsent {SECRET}".encode(), "text/plain", ".."), Owner.for_user(subject))


def decide_for(other, subject, provider, *, approved=False, then=None):
    script = provider.script([Call("pay_out", {"amount": 50})], then or [Say("Noted.")])
    ask("lab", script.marker, user=other, chat="theirs").result()
    approval = ApprovalRequest.objects.get(state="pending")
    return decide(approval, approved=approved, by=subject, reason=f'A "long"\n{SECRET} ' * 400)


def test_a_short_reason_is_not_cut_out_of_other_results(subject, other, provider):
    calls = [Call("mirror", {"note": "nothing"}), Call("pay_out", {"amount": 50})]
    answer = ask("lab", provider.script(calls, [Say("Noted.")]).marker, user=other, chat="theirs")
    answer.result()
    decide(answer.approvals().get(), approved=False, by=subject, reason="no").result()

    subject.delete()

    trace = Run.objects.latest("pk").trace
    assert "nothing" in trace and "did not run." in trace and "Reason: no" not in trace


@pytest.mark.parametrize("erase", ERASERS.values(), ids=ERASERS)
def test_erasure_leaves_no_trace_and_harms_nobody_else(subject, other, provider, traces, erase):
    live_a_life(subject, provider)
    decide_for(other, subject, provider).result()
    ask("lab", "And then?", user=other, chat="theirs", files=[ContentFile(b"Theirs", "a.txt")]).result()
    guest = Visitor()
    guest.send("Hello").read()
    calls = ModelCall.objects.count()
    assert traces() >= {
        *(
            "file",
            "Chat.title",
            "Message.content",
            "Run.trace",
            "Run.context",
            "ChunkBatch.data",
            "Meter.key",
        ),
        *("ApprovalRequest.reason", "ApprovalRequest.decided_by_id", "ModelCall.user_id", "Attachment.owner"),
    }

    erase(subject)

    assert traces() == set()
    assert ModelCall.objects.count() == calls
    assert ApprovalRequest.objects.get().state == "denied"
    assert files.content_of(Attachment.objects.get()) == b"Theirs"
    assert guest.texts() == ["Hello", "Hello there."]
    assert ask("lab", "Still there?", user=other, chat="theirs").result().text == "Noted."


@pytest.mark.parametrize("erase", [ERASERS["call"], ERASERS["instance"]], ids=["call", "instance"])
def test_erasure_stops_a_live_run_and_still_counts_its_cost(subject, provider, traces, erase):
    script = provider.script([Say(*[f"{SECRET} "] * 5000, gap=0.002)])
    reply = Visitor(name="subject").send(script.marker).until(text=SECRET)

    erase(subject)

    assert script.requests[0].closed.wait(5)
    assert reply.read().types[-1] == "abort"
    assert until(ModelCall.objects.first).estimated
    assert traces() == set()


def test_the_command_stops_a_run_on_another_worker(site, daphne, provider):
    script = provider.script([Say(SECRET), Hold()])
    reply = Visitor(daphne.url, name="leaver").send(script.marker).until(text=SECRET)

    assert "Chats deleted: 1." in site.manage("chat_erase", "leaver", "--no-input")

    assert script.requests[0].closed.wait(5)
    assert reply.read().types[-1] == "abort"


@pytest.mark.parametrize("approved", [True, False])
def test_a_reason_leaves_an_answer_that_is_still_being_written(subject, other, provider, traces, approved):
    hold = Hold()
    decide_for(other, subject, provider, approved=approved, then=[Say("Well"), hold, Say(".")])
    assert hold.reached.wait(10)

    subject.delete()

    hold.release()
    until(lambda: not get_runtime().runs)
    assert traces() == set()
    assert Message.objects.count() == 2


def test_a_deletion_that_is_rolled_back_keeps_the_files(subject, provider, traces):
    live_a_life(subject, provider)
    before = traces()

    with transaction.atomic():
        User.objects.filter(pk=subject.pk).delete()
        transaction.set_rollback(True)

    assert traces() == before
    assert all(files.content_of(each) for each in Attachment.objects.all())


def test_a_plain_delete_of_a_chat_stops_its_run_and_removes_its_files(subject, provider, traces):
    hold = Hold()
    script = provider.script([Say(SECRET), hold])
    ask("lab", script.marker, user=subject, chat="c", files=[ContentFile(SECRET.encode(), "a.txt")])
    assert hold.reached.wait(10)

    Chat.objects.get().delete()

    assert script.requests[0].closed.wait(5)
    assert traces() <= {"ModelCall.user_id"}


@pytest.mark.parametrize("act", [erase_user, export_user])
def test_an_anonymous_user_does_not_stand_for_every_guest(visitor, act):
    visitor.send("Hello").read()

    with pytest.raises(ValueError, match="saved"):
        act(AnonymousUser())
    assert Chat.objects.count() == 1


def test_the_export_holds_every_version_and_file(subject, other, provider):
    live_a_life(subject, provider)
    decide_for(other, subject, provider).result()

    with export_user(subject) as file, ZipFile(file) as archive:
        entries = {name: archive.read(name).decode() for name in archive.namelist()}

    first, second = (json.loads(entries[f"chats/000{number}.json"]) for number in (1, 2))
    assert [(each["role"], each["active"], each["feedback"]) for each in first["messages"]] == [
        ("user", False, None),
        ("user", True, None),
        ("assistant", False, None),
        ("assistant", True, -1),
    ]
    for words in ("Привет", "Edited", "First", "Second", "another version", "rated bad", '"order_id": 1'):
        assert words in entries["chats/0001.txt"]
    assert entries[second["messages"][0]["parts"][0]["url"]] == f"Sent {SECRET}"
    listed = {each["filename"]: entries[each["path"]] for each in json.loads(entries["files.json"])}
    assert listed == {"report.csv": "a,b\n", f"{SECRET}.txt": f"Sent {SECRET}", "..": f"Unsent {SECRET}"}
    assert not any(".." in name.split("/") for name in entries)
    assert [each["state"] for each in json.loads(entries["decisions.json"])] == ["approved", "denied"]
    assert len(json.loads(entries["usage.json"])) == 4
    assert json.loads(entries["quotas.json"])[0]["messages"] == 2
    everything = "".join(entries.values())
    assert not any(hidden in everything for hidden in ("Be brief.", '"private"', "theirs", "amount"))


def test_the_export_notes_a_file_that_the_storage_lost(subject):
    upload = files.upload(files.NewFile(b"x", "text/plain", "a.txt"), Owner.for_user(subject))
    upload.file.storage.delete(upload.file.name)

    with export_user(subject) as file, ZipFile(file) as archive:
        assert json.loads(archive.read("files.json"))[0]["path"] is None


def test_the_export_command_writes_a_private_file_once(subject, tmp_path):
    path = tmp_path / "subject.zip"

    call_command("chat_export", "subject", path, verbosity=0)

    with ZipFile(path) as archive:
        assert "subject" in archive.read("README.txt").decode()
    assert path.stat().st_mode & 0o777 == 0o600
    with pytest.raises(CommandError, match="File exists"):
        call_command("chat_export", "subject", path)
    with pytest.raises(CommandError, match="No user has the username 'nobody'"):
        call_command("chat_export", "nobody", path)


@pytest.mark.parametrize(("typed", "left"), [("yes\n", 0), ("no\n", 1), ("", 1)])
def test_the_erase_command_asks_first(subject, monkeypatch, typed, left):
    idle_chat(subject, days=0)
    monkeypatch.setattr("sys.stdin", io.StringIO(typed))

    if left:
        with pytest.raises(CommandError, match="Nothing was erased"):
            call_command("chat_erase", "subject")
    else:
        call_command("chat_erase", "subject")
    assert (Chat.objects.count(), User.objects.count()) == (left, 1)


def idle_chat(user, *, days):
    key = uuid.uuid4().hex
    ask("lab", "Hello", user=user, chat=key, files=[ContentFile(b"Text", "a.txt")]).result()
    Chat.objects.filter(key=key).update(updated_at=timezone.now() - timedelta(days=days))
    return key


def test_retention_follows_the_setting_or_its_argument(subject, settings):
    keys = [idle_chat(subject, days=days) for days in (100, 40, 5)]

    assert apply_retention() == 0
    settings.CHAT_STREAM = {"CHAT_RETENTION": timedelta(days=90)}
    assert apply_retention() == 1
    assert apply_retention(timedelta(days=30)) == 1

    assert Chat.objects.get().key == keys[-1]
    assert len(list(settings.MEDIA_ROOT.glob("*/*"))) == 1
    assert ModelCall.objects.count() == 3


def test_retention_spares_a_chat_that_is_being_answered(subject, provider):
    hold = Hold()
    answer = ask("lab", provider.script([hold, Say("Done.")]).marker, user=subject, chat="c")
    Chat.objects.update(updated_at=timezone.now() - timedelta(days=2))

    assert apply_retention(timedelta(days=1)) == 0
    hold.release()
    assert answer.result().text == "Done."


def test_pruning_clears_chunks_uploads_and_meters_that_have_expired(subject, capsys):
    Visitor(name="subject").send("Hello").read()
    files.upload(files.NewFile(b"x", "text/plain", "a.txt"), Owner.for_user(subject))
    Meter.objects.update(resets_at=timezone.now() + timedelta(hours=1))
    expiring = (ChunkBatch, Attachment, Meter)
    call_command("chat_prune")
    assert all(model.objects.exists() for model in expiring)
    assert "All chats are kept" in capsys.readouterr().out

    past = timezone.now() - timedelta(days=2)
    Run.objects.update(prune_at=past)
    Attachment.objects.update(created_at=past)
    Meter.objects.update(resets_at=past)
    call_command("chat_prune", days=1)

    assert not any(model.objects.exists() for model in expiring)
    assert (Message.objects.count(), capsys.readouterr().out) == (2, "Chats deleted: 0.\n")


def test_a_retention_period_must_be_positive(db):
    with pytest.raises(ValueError, match="must be positive"):
        apply_retention(timedelta(days=-1))
    with pytest.raises(CommandError, match="--days must be from 1"):
        call_command("chat_prune", days=0)


def test_logs_hold_no_message_text(subject, provider, caplog):
    caplog.set_level(logging.DEBUG)
    script = provider.script(
        [Say(SECRET), Call("add", {"a": SECRET, "b": 1}), Call("fail", {})],
        [HttpError(400, f"Invalid content: {SECRET}")],
    )

    reply = Visitor(name="subject").send(f"{SECRET}, a secret detail {script.marker}").read()

    assert reply.types[-1] == "error"
    assert SECRET in Run.objects.get().error
    assert "run_failed" in [getattr(record, "event", "") for record in caplog.records]
    assert SECRET not in caplog.text
    assert "RuntimeError: " in caplog.text and "RuntimeError: secret" not in caplog.text
