"""The examples of the code around an assistant are run, and do what their pages say."""

import json
import logging
import logging.config
import unittest
from decimal import Decimal

from asgiref.sync import async_to_sync

from chat_stream.conf import conf
from chat_stream.generation import ask
from chat_stream.models import Chat
from chat_stream.signals import run_finished
from chat_stream.testing import ChatClient, ScriptedModel, Usage
from tests.docs.manual import example, refusal, untested


def test_every_example_has_a_test():
    assert not untested("python", "quotas", "testing", "observability", "settings", "models")


@example("python.md", "Asking")
def test_ask(run, capsys):
    with ScriptedModel(["Thirty days.", Usage(output_tokens=9)]):
        run()
    assert capsys.readouterr().out == "Thirty days.9\n"


@example("python.md", "Async code and views")
def test_an_async_view(run, ann, async_rf):
    async def visit():
        post = async_rf.post("/", "text=Tea", content_type="application/x-www-form-urlencoded")
        post.auser = lambda: type(ann).objects.aget(pk=ann.pk)
        return b"".join([piece async for piece in await view(post)])

    view = run().summarise
    with ScriptedModel(lambda prompt: prompt.last):
        assert async_to_sync(visit)() == b"Summarise: Tea"


@example("python.md", "Structured output")
def test_structured_output(run):
    with ScriptedModel(json.dumps({"topic": "delivery", "urgent": True}), "Not JSON"):
        assert run().ticket.topic == "delivery"
        assert refusal(run) == "invalid_output"


@example("python.md", "In a task")
def test_a_task(run, ann):
    with ScriptedModel("All is well."):
        assert run().weekly_review(ann) == "All is well."
    assert len(ChatClient("support", ann, id="weekly-review").messages) == 2


@example("python.md", "Adding a message")
def test_tell(run, ann):
    with ScriptedModel():
        run().announce(ann, 2)
    [message] = ChatClient("support", ann, id="orders").messages
    assert [part.get("text") or part["data"] for part in message["parts"]] == [
        "Order 2 has shipped.",
        {"number": 2},
    ]


@example("quotas.md", "For each owner")
def test_owner_quotas(chat_with, admin_user):
    with ScriptedModel(*[["Dear.", Usage(cost=Decimal(2))]] * 3):
        for user in (admin_user, admin_user):
            chat_with(user).send("Hi")
        chat_with().send("Hi")
        assert refusal(chat_with().send, "Hi") == "quota_exceeded"


@example("quotas.md", "The site's cap")
def test_the_sites_cap(run, settings):
    settings.CHAT_STREAM = run().CHAT_STREAM
    with ScriptedModel(["Dear.", Usage(cost=Decimal(25))]):
        ChatClient("support").send("Hi")
        assert refusal(ChatClient("support").send, "Hi") == "quota_exceeded"


@example("quotas.md", "Usage records")
def test_usage_records(run):
    with ScriptedModel(["Priced.", Usage(cost=Decimal("0.5"))], "Unpriced."):
        for _ in range(2):
            ask("support", "Hi").result()
    assert [(row["usd"], row["unpriced"]) for row in run().by_model] == [(Decimal("0.5"), 1)]


def passes(case):
    """Run a `TestCase`'s tests in this test's transaction."""
    result = unittest.TestResult()
    for test in unittest.defaultTestLoader.loadTestsFromTestCase(case):
        test(result)
    assert (result.testsRun, result.errors, result.failures) == (1, [], [])


@example("testing.md", "A first test")
def test_the_first_test(run):
    passes(run().RefundTests)


@example("testing.md", "Stopping, reloading and failing")
def test_the_pytest_tests(run, db):
    tests = [test for name, test in vars(run()).items() if name.startswith("test_")]
    assert tests
    for test in tests:
        test(db)


@example("testing.md", "Code that calls `ask`")
def test_the_async_test(run):
    passes(run().SummaryTests)


@example("observability.md", "Logs")
def test_logging(run, capsys, monkeypatch, request):
    logger = logging.getLogger("chat_stream")
    monkeypatch.setattr(logger, "handlers", [])
    request.addfinalizer(lambda: logger.setLevel(logging.NOTSET))
    logging.config.dictConfig(run().LOGGING)
    with ScriptedModel("Hello."):
        ChatClient("support").send("Hi")
    chat = Chat.objects.get()
    assert f"INFO run_ended chat={chat.pk} run={chat.runs.get().pk} " in capsys.readouterr().err


@example("observability.md", "Metrics")
def test_metrics(run, request):
    page = run()
    request.addfinalizer(lambda: run_finished.disconnect(page.count))
    with ScriptedModel("Hello."):
        ChatClient("support").send("Hi")
    assert page.endings == {("support", "completed"): 1}


@example("settings.md", "Settings")
def test_settings(run, settings):
    settings.CHAT_STREAM = run().CHAT_STREAM
    assert (conf().SDK_VERSION, conf().CHAT_RETENTION.days) == (7, 90)


@example("models.md", "Models")
def test_reading_a_transcript(run, ann):
    chat = ChatClient("support", ann)
    with ScriptedModel("One.", "Two."):
        chat.send("Hi")
        chat.regenerate()
    assert run().transcript(ann, chat.id) == [("user", "Hi"), ("assistant", "Two.")]
