from django.utils import timezone

from chat_stream.generation import ask
from chat_stream.models import ModelCall, Run
from chat_stream.store import log
from tests.admin.rows import ROOT
from tests.support.provider import MODELS, Call, Hold, HttpError, Say, Sleep
from tests.support.visitor import Visitor


def open_run(client):
    return client.get(f"{ROOT}/run/{Run.objects.get().pk}/change/")


def number(length):
    return float(length.removesuffix("%"))


def test_steps_follow_one_another_with_their_prompts_and_usage(owner, boss, provider):
    script = provider.script([Sleep(0.05), Call("nap", {"seconds": 0.05})], [Say("Awake.")])
    ask("lab", f"Rest {script.marker}", user=owner, chat="c").result()

    response = open_run(boss)

    first, tool, last = steps = response.context["timeline"].steps
    assert [step.name for step in steps] == [MODELS["openai"], "nap", MODELS["openai"]]
    assert number(first.bar["x"]) < number(tool.bar["x"]) < number(last.bar["x"])
    assert 75 < number(last.bar["x"]) + number(last.bar["width"]) < 100.5
    assert 0 < number(first.bar["wait"]) <= number(first.bar["width"])
    assert tool.texts == {"Arguments": '{\n  "seconds": 0.05\n}', "Result": "rested"}
    call = ModelCall.objects.earliest("pk")
    assert first.facts["Input tokens"] == str(call.input_tokens)
    assert first.facts["Cost"].startswith("$0.0000")
    assert "Be brief." in response.text and f"Rest {script.marker}" in response.text
    assert [seq for seq, _ in response.context["chunks"]] == list(range(1, Run.objects.get().last_seq + 1))
    assert boss.get(f"{ROOT}/modelcall/{call.pk}/change/").url == response.request["PATH_INFO"]


def test_staff_see_the_error_that_the_visitor_does_not(visitor, boss, provider):
    reply = Visitor().send(provider.script([HttpError(401, "The key was revoked.")]).marker).read()

    assert "revoked" not in str(reply.chunks)
    assert "The key was revoked." in open_run(boss).text


def test_a_live_run_shows_its_steps_so_far(owner, boss, provider):
    script = provider.script([Call("add", {"a": 1, "b": 2})], [Say("Three"), Hold()])
    next(iter(ask("lab", script.marker, user=owner, chat="c").text()))

    response = open_run(boss)

    assert [step.record["kind"] for step in response.context["timeline"].steps] == ["model", "tool", "model"]
    assert "Watch live" in response.text and "Stop the answer" in response.text


def test_the_timeline_outlasts_the_chunk_log(owner, boss):
    ask("lab", "Hello", user=owner, chat="c").result()
    Run.objects.update(prune_at=timezone.now())
    log.prune()

    response = open_run(boss)

    assert len(response.context["timeline"].steps) == 1
    assert "no longer kept" in response.text
