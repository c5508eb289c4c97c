from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from decimal import Decimal
from threading import Barrier

import pytest
from django.db import connections
from django.utils import timezone

from chat_stream import Quota, db
from chat_stream.models import Chat, Meter, ModelCall
from chat_stream.store import quotas
from tests.support.provider import Call, End, Hold, Say
from tests.support.visitor import Visitor, user_message


def test_a_call_is_priced_when_it_is_made(visitor, provider, lab):
    script = provider.script([Say("Hi"), End(input_tokens=1000, cached_tokens=400, output_tokens=100)])
    visitor.send(script.marker).read()
    lab(model="openai/unheard-of")
    visitor.send(script.marker).read()

    known, unknown = ModelCall.objects.order_by("pk")
    assert (known.input_tokens, known.cached_tokens, known.output_tokens, known.estimated) == (
        1000,
        400,
        100,
        False,
    )
    assert known.cost == (600 * Decimal("0.15") + 400 * Decimal("0.075") + 100 * Decimal("0.6")) / 10**6
    assert unknown.cost is None


@pytest.mark.parametrize("site_wide", [False, True])
def test_fifty_parallel_requests_cannot_overshoot_a_message_quota(runtime, settings, lab, site_wide):
    quota = Quota(messages=7, per="month")
    settings.CHAT_STREAM = {"SITE_QUOTAS": [quota] * site_wide}
    lab(quotas=[quota] * (not site_wide))
    visitors = [Visitor() for _ in range(50)] if site_wide else [Visitor()] * 50

    def send(number):
        try:
            reply = visitors[number].request(
                "POST", "/api/lab", {"id": f"c{number}", "message": user_message("Hi")}
            )
            return reply.read().status if reply.status == 200 else reply.status
        finally:
            connections.close_all()

    with ThreadPoolExecutor(50) as pool:
        assert sorted(pool.map(send, range(50))) == [200] * 7 + [429] * 43
    assert Chat.objects.count() == 7


def test_parallel_turns_that_find_no_meters_need_only_one_retry(transactional_db, monkeypatch):
    monkeypatch.setattr(db, "RETRIES", 1)
    together = Barrier(20)

    def spend_as_new_owners(_):
        try:
            for owner in range(10):
                limits = [quotas.Limit(f"{owner}/{per}", Quota(per=per)) for per in ("day", "month")]
                connections.close_all()  # A pool has fewer connections than there are threads.
                together.wait(60)
                quotas.spend(limits, messages=1)
        except Exception:
            together.abort()
            raise
        finally:
            connections.close_all()

    with ThreadPoolExecutor(20) as pool:
        list(pool.map(spend_as_new_owners, range(20)))
    assert list(Meter.objects.values_list("messages", flat=True)) == [20] * 20


def test_a_refusal_says_when_to_return_and_deleting_chats_does_not_help(visitor, lab, settings, monkeypatch):
    settings.TIME_ZONE = "Asia/Kolkata"
    monkeypatch.setattr(timezone, "now", lambda: datetime(2020, 1, 31, 17, 30, tzinfo=UTC))
    lab(quotas=[Quota(messages=1, per="month")])
    visitor.send("Hi", id="q").read()
    assert visitor.send("Hi", id="q").read().text, "A retry is free."
    visitor.route("DELETE", "")

    refused = visitor.send("Again")

    assert (refused.refusal, refused.headers["Retry-After"]) == ((429, "quota_exceeded"), "3600")
    assert "1\xa0hour" in refused.json()["error"]["message"]
    monkeypatch.setattr(timezone, "now", lambda: datetime(2020, 1, 31, 18, 30, tzinfo=UTC))
    assert visitor.send("Again").read().text


@pytest.mark.parametrize("limit", [{"tokens": 1500}, {"usd": "0.0002"}])
def test_spending_is_checked_before_each_step(visitor, provider, lab, limit):
    lab(quotas=[Quota(per="month", **limit)])
    script = provider.script([Call("add", {"a": 1, "b": 1}), End(input_tokens=1000)])

    assert visitor.send(script.marker).read().message["metadata"]["errorCode"] == "quota_exceeded"
    assert len(script.requests) == 2
    assert visitor.send("Again").refusal == (429, "quota_exceeded")


def test_a_stopped_call_counts_and_a_refused_message_does_not_stop_the_answer(visitor, provider, lab):
    lab(quotas=[Quota(per="month", messages=1, tokens=10**6)])
    visitor.send(provider.script([Say("A"), Hold()]).marker).until(text="A")

    assert visitor.send("Again").status == 429
    assert visitor.stop() == {"stopped": True}
    assert Meter.objects.get(key__endswith="/month").tokens > 0


def test_the_rate_limit_is_each_owners_own(visitor, settings):
    settings.CHAT_STREAM = {"RATE_LIMIT": {"messages": 1, "per": "month"}}
    visitor.send("Hi").read()

    assert visitor.send("Again").refusal == (429, "rate_limited")
    assert Visitor().send("Hi").read().text


@pytest.mark.parametrize(
    ("setting", "refusal"),
    [("MAX_RUNS_PER_OWNER", (429, "too_many_runs")), ("MAX_RUNS_PER_PROCESS", (503, "overloaded"))],
)
def test_live_runs_are_limited(visitor, provider, settings, setting, refusal):
    settings.CHAT_STREAM = {setting: 1}
    live = visitor.send(provider.script([Say("A"), hold := Hold()]).marker).until(text="A")
    visitor.chat = "another"

    assert visitor.send("Hi").refusal == refusal
    hold.release()
    assert live.read().types[-1] == "finish"
