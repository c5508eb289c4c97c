"""Approvals, which `ai` 5 does not have."""

import pytest

from tests.support.provider import Call, Hold, Say
from tests.support.servers import until

from .tabs import contents, with_approvals

REFUND = Call("refund", {"order_id": 1})


@pytest.fixture
def refunds(provider):
    """Counts a tab's refunds, by asking in another chat of the same guest."""

    def refunds(tab):
        script = provider.script([Call("refunds")], [Say("Counted.")])
        question = {"id": "count", "role": "user", "parts": [{"type": "text", "text": script.marker}]}
        reply = tab.visitor.post(question, id=script.marker).read()
        return reply.of("tool-output-available")[0]["output"]

    return refunds


@with_approvals
@pytest.mark.parametrize("reloading", [False, True], ids=["at once", "after a reload"])
def test_an_approved_tool_runs_once_in_the_same_message(tab, provider, refunds, reloading):
    script = provider.script([Say("Asking."), REFUND], [Say("Refunded.")])
    tab.say(script.marker).assert_matches_the_server()
    assert (tab.states, tab.status, refunds(tab)) == (["approval-requested"], "paused", 0)
    if reloading:
        tab = tab.reload().wait()
    tab.decide(True, reason="Go on").wait()
    assert tab.texts == [script.marker, "Asking.\n\nRefunded."]
    assert tab.messages == tab.stored == tab.reload().wait().messages
    assert (tab.states, refunds(tab), len(script.requests)) == (["output-available"], 1, 2)


@with_approvals
@pytest.mark.parametrize("approved", [True, False])
def test_a_reload_after_the_decision_replays_the_whole_message(tab, provider, refunds, release, approved):
    script = provider.script([Say("Asking."), REFUND], [Say("Half"), hold := Hold(), Say(" done.")])
    tab = tab.say(script.marker).decide(approved).wait_for("Half").reload().wait_for("Half")
    hold.release()
    assert tab.wait().texts == [script.marker, "Asking.\n\nHalf done."]
    assert tab.states == ["output-available" if approved else "output-denied"]
    assert (tab.report["toolCalls"], tab.posts, refunds(tab)) == ([], [], int(approved))
    if release == "7":
        tab.assert_matches_the_server()
    elif approved:
        # `ai` 6 cannot be told the decision, and takes an approval without one for a malformed part.
        assert "approval" not in tab.calls[0]
    assert tab.say("Thanks").report["error"] is None


@with_approvals
def test_a_denial_reaches_the_model_with_its_reason(tab, provider, refunds):
    script = provider.script([REFUND], [Say("As you wish.")])
    tab.say(script.marker).decide(False, reason="Wrong order").wait()
    assert (tab.states, tab.texts[-1], refunds(tab)) == (["output-denied"], "As you wish.", 0)
    assert "Wrong order" in contents(script, "tool")[0]
    assert tab.messages == tab.stored


@with_approvals
def test_the_model_waits_until_every_call_is_decided(open_tab, provider, refunds):
    script = provider.script([REFUND, Call("refund", {"order_id": 2})], [Say("One of two.")])
    tab = open_tab(automatic=False).say(script.marker).decide(True).wait().do("sendMessage")
    assert (tab.states, tab.status) == (["output-available", "approval-requested"], "paused")
    assert len(script.requests) == 1
    tab.assert_matches_the_server()

    tab.decide(False, call=1).wait().do("sendMessage")
    assert (tab.states, tab.texts[-1]) == (["output-available", "output-denied"], "One of two.")
    assert (len(contents(script, "tool")), refunds(tab)) == (2, 1)
    tab.assert_matches_the_server()


@with_approvals
def test_two_approvals_in_a_row_stay_in_one_message(tab, provider, refunds):
    script = provider.script([REFUND], [REFUND], [Say("Both.")])
    tab.say(script.marker).decide(True).wait().decide(True, call=1).wait()
    assert (tab.texts, tab.states) == ([script.marker, "Both."], ["output-available"] * 2)
    assert refunds(tab) == 2
    assert tab.messages == tab.stored


@with_approvals
def test_moving_on_denies_the_call_and_a_late_approval_runs_nothing(tab, provider, refunds):
    script = provider.script([REFUND], [Say("Fine.")])
    late = tab.say(script.marker).another()
    assert tab.say("Never mind").texts[-1] == "Fine."
    assert len(contents(script, "tool")) == 1
    assert tab.stored[1]["parts"][1]["state"] == "output-denied"
    assert "nothing_to_continue" in late.decide(True).wait().report["error"]
    assert (refunds(tab), len(late.posts), len(script.requests)) == (0, 1, 2)


@with_approvals
def test_two_tabs_that_approve_together_share_one_refund(tab, provider, refunds):
    script = provider.script([REFUND], [Say("Refunded.")])
    other = tab.say(script.marker).another()
    tab.decide(True)
    other.decide(True)
    assert tab.wait().messages == other.wait().messages == tab.stored
    assert (refunds(tab), len(script.requests)) == (1, 2)


@with_approvals
def test_the_owner_cannot_give_an_approval_that_is_for_staff(tab, provider, refunds):
    script = provider.script([Call("pay_out", {"amount": 50})])
    tab.say(script.marker).decide(True).wait()
    assert "not_approver" in tab.report["error"]
    assert (tab.reload().wait().states, refunds(tab)) == (["approval-requested"], 0)


@with_approvals
def test_a_tab_that_resumes_before_the_request_can_decide_it(tab, provider, refunds):
    script = provider.script([Say("Asking."), hold := Hold(), REFUND], [Say("Refunded.")])
    tab = tab.ask(script.marker).wait_for("Asking.").reload().wait_for("Asking.")
    hold.release()
    until(lambda: tab.states == ["approval-requested"])
    tab.wait().decide(True).wait().assert_matches_the_server()
    assert (tab.texts[-1], refunds(tab)) == ("Asking.\n\nRefunded.", 1)


@pytest.mark.parametrize("release", ["5"])
def test_ai_5_sees_a_waiting_call_and_then_an_error(tab, provider):
    script = provider.script([REFUND], [Say("Fine.")])
    tab.say(script.marker).assert_matches_the_server()
    assert tab.states == ["input-available"]
    assert tab.say("Never mind").reload().wait().messages[1]["parts"][1]["state"] == "output-error"
