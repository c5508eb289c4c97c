"""Tools that run in the browser, and `sendAutomaticallyWhen`, which must always come to rest."""

import json

import pytest

from tests.site.assistants import Lab
from tests.support.provider import Call, End, Hold, HttpError, Say
from tests.support.servers import until

from .tabs import contents, with_approvals

LOCATE = Call("locate", {"precise": True})
OSLO = {"city": "Oslo"}


@pytest.fixture
def tab(open_tab):
    return open_tab(tools={"locate": {"output": OSLO}})


def located(tab):
    return [call["toolName"] for call in tab.report["toolCalls"]].count("locate")


def test_the_browsers_result_continues_the_same_message(tab, provider):
    script = provider.script([Say("Looking."), LOCATE, Call("add", {"a": 1, "b": 2})], [Say("Oslo.")])
    assert tab.say(script.marker).texts == [script.marker, "Looking.\n\nOslo."]
    assert list(map(json.loads, contents(script, "tool"))) == [OSLO, {"sum": 3}]
    assert (located(tab), len(tab.posts)) == (1, 2)
    assert tab.messages == tab.stored


def test_the_browsers_error_reaches_the_model(open_tab, provider):
    script = provider.script([LOCATE], [Say("No matter.")])
    tab = open_tab(tools={"locate": {"state": "output-error", "errorText": "Blocked."}}).say(script.marker)
    assert "Blocked." in contents(script, "tool")[0]
    assert tab.messages == tab.stored


def test_a_replay_does_not_run_a_settled_tool_again(tab, provider):
    script = provider.script([LOCATE], [LOCATE], [Say("Half"), hold := Hold(), Say(" done.")])
    tab = tab.ask(script.marker).wait_for("Half").reload().wait_for("Half")
    hold.release()
    assert (located(tab.wait()), tab.posts) == (0, [])
    assert tab.messages == tab.stored


def test_a_tab_that_resumes_before_the_call_runs_it(tab, provider):
    script = provider.script([Say("Looking."), hold := Hold(), LOCATE], [Say("Oslo.")])
    tab = tab.ask(script.marker).wait_for("Looking.").reload().wait_for("Looking.")
    hold.release()
    assert (tab.wait().texts[-1], located(tab)) == ("Looking.\n\nOslo.", 1)
    assert tab.messages == tab.stored


def test_a_call_that_waits_in_the_history_can_be_answered(open_tab, provider):
    script = provider.script([LOCATE], [Say("Oslo.")])
    tab = open_tab().say(script.marker).reload().wait()
    tab.do("addToolOutput", {"tool": "locate", "toolCallId": tab.calls[0]["toolCallId"], "output": OSLO})
    assert tab.texts[-1] == "Oslo."
    assert tab.messages == tab.stored


def test_two_tabs_that_both_answer_continue_it_once(tab, provider):
    script = provider.script([Say("Looking."), hold := Hold(), LOCATE], [Say("Oslo.")])
    other = tab.ask(script.marker).wait_for("Looking.").another().start("resumeStream").wait_for("Looking.")
    hold.release()
    assert tab.wait().messages == other.wait().messages == tab.stored
    assert (len(tab.posts), len(other.posts), len(script.requests)) == (2, 1, 2)


def test_moving_on_gives_the_model_a_result_for_the_unanswered_call(open_tab, provider):
    script = provider.script([LOCATE], [Say("Fine.")])
    assert open_tab().say(script.marker).say("Never mind").texts[-1] == "Fine."
    assert len(contents(script, "tool")) == 1


@with_approvals
def test_a_result_and_an_approval_in_one_step(tab, provider):
    script = provider.script([LOCATE, Call("refund", {"order_id": 1})], [Say("Both.")])
    assert tab.say(script.marker).states == ["output-available", "approval-requested"]
    assert tab.decide(True, call=1).wait().texts[-1] == "Both."
    assert (len(tab.posts), len(script.requests)) == (2, 2)
    assert tab.messages == tab.stored


@pytest.mark.parametrize(
    ("call", "posts"),
    [(Call("add", {"a": 1, "b": 2}), 1), (LOCATE, Lab.max_steps + 1)],
    ids=["server", "browser"],
)
def test_the_step_limit_holds_across_requests_and_ends_the_resending(tab, provider, call, posts):
    script = provider.script([call])
    tab.say(script.marker)
    assert (len(script.requests), len(tab.posts), tab.status) == (Lab.max_steps, posts, "completed")
    tab.assert_matches_the_server()
    assert tab.reload().wait().posts == []


@pytest.mark.parametrize("reply", [End("stop"), HttpError(500)], ids=["empty", "failed"])
def test_no_reply_to_a_result_ends_the_resending(tab, provider, reply):
    script = provider.script([LOCATE], [reply])
    tab.say(script.marker)
    assert (len(tab.posts), len(script.requests)) == (2, 2)
    assert tab.messages == tab.stored


@pytest.mark.parametrize(
    ("reply", "state"),
    [
        ([Call("nap", {"seconds": 60})], "input-available"),
        ([Call("add", ['{"a": 1, "b']), Hold()], "input-streaming"),
    ],
    ids=["running", "half written"],
)
def test_a_stop_during_a_call_settles_it_and_resends_nothing(tab, provider, release, reply, state):
    script = provider.script(reply, [Say("Next.")])
    tab.ask(script.marker)
    until(lambda: [call for call in tab.calls if call["state"] == state and "input" in call])
    tab.visitor.stop()
    assert (tab.wait().states, tab.status, len(tab.posts)) == (["output-error"], "stopped", 1)
    stored = tab.stored
    if (release, state) == ("6.0.0", "input-streaming"):
        del stored[1]["parts"][1]["rawInput"]  # It keeps none.
    assert tab.messages == stored
    assert tab.say("Go on").texts[-1] == "Next."


def test_a_post_with_nothing_new_calls_no_model(tab, provider):
    script = provider.script([LOCATE], [Say("Oslo.")])
    before = tab.say(script.marker).messages
    assert "nothing_to_continue" in tab.do("sendMessage").report["error"]
    assert (tab.messages, len(script.requests)) == (before, 2)
