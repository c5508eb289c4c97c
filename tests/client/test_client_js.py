"""client.js beneath the real clients, on a network that fails."""

from unittest.mock import ANY

import pytest

from tests.support.provider import Call, Hold, Say
from tests.support.servers import until
from tests.support.visitor import Visitor

from .network import Network
from .tabs import Tab, newest_only, with_approvals


@pytest.fixture
def network(daphne):
    with Network(daphne) as network:
        yield network


@pytest.fixture
def tab(open_tab, network):
    return open_tab(connection={}, url=network.url, tools={"locate": {"output": "Oslo"}})


def test_cuts_all_through_an_answer_never_reach_the_sdk(tab, network, provider):
    script = provider.script([Say("Hé", "🙂🙂", "llo"), Call("decorate")], [Say("Done.")])
    network.cuts = [b"HTTP/1.1 200", b"messageId", "🙂".encode(), b"tool-input-delta", b'"finish"', b"[DONE]"]
    assert tab.say(script.marker).texts == [script.marker, "Hé🙂🙂llo\n\nDone."]
    assert (network.cuts, len(tab.report["finishes"]), len(script.requests)) == ([], 1, 2)
    assert tab.report["error"] is None
    assert tab.messages == tab.stored


def test_cuts_in_a_continuation_and_in_its_replay(tab, network, provider):
    script = provider.script([Say("Looking."), Call("locate")], [Say("Half"), hold := Hold(), Say(" done.")])
    network.cuts = [b'"finish"', b"messageId", b"tool-output-available"]
    tab.ask(script.marker).wait_for("Half")
    assert (network.cuts, len(tab.report["toolCalls"])) == ([], 1)

    other = tab.another()
    network.cuts = [b"Looking.", b"tool-output-available"]
    other.start("resumeStream").wait_for("Half")
    hold.release()
    assert tab.wait().messages == other.wait().messages == tab.stored
    assert (tab.texts[-1], network.cuts, len(script.requests)) == ("Looking.\n\nHalf done.", [], 2)


@with_approvals
def test_an_approval_whose_response_is_lost_refunds_once(tab, network, provider):
    script = provider.script([Call("refund", {"order_id": 1})], [Say("Refunded.")])
    tab.say(script.marker)
    network.cuts = [b"HTTP/1.1 200"]
    [call] = tab.decide(True).wait().calls
    assert (call["output"]["refunds"], network.cuts, len(script.requests)) == (1, [], 2)
    assert tab.messages == tab.stored


@newest_only
@pytest.mark.parametrize("action", ["edit", "regenerate", "regenerate by id"])
def test_a_new_version_whose_response_is_lost_is_made_once(tab, network, provider, action):
    script = provider.script([Say("First.")], [Say("Second.")], [Say("Third.")])
    question, answer = tab.say(script.marker).messages
    network.cuts = [b"HTTP/1.1 200"]
    if action == "edit":
        tab.say(f"{script.marker}!", messageId=question["id"])
    else:
        tab.do("regenerate", {"messageId": answer["id"]} if action.endswith("id") else {})
    assert (tab.texts[-1], network.cuts, len(script.requests)) == ("Second.", [], 2)
    tab.assert_matches_the_server()


@newest_only
def test_a_connection_that_goes_silent_is_replaced(open_tab, network, provider):
    script = provider.script([Say("Half", " done.")])
    tab = open_tab(connection={"idleTimeout": 1000}, url=network.url)
    network.cuts, network.silent = [b" done."], True
    assert (tab.say(script.marker).texts[-1], network.cuts) == ("Half done.", [])
    assert b"last-event-id" in network.sent.lower()


@newest_only
def test_after_giving_up_a_resume_gets_the_answer_that_ended_meanwhile(open_tab, network, provider):
    script = provider.script([Say("Half"), hold := Hold(), Say(" done.")])
    tab = open_tab(connection={"retries": 1}, url=network.url).ask(script.marker).wait_for("Half")
    network.cuts, network.down = [b" done."], True
    hold.release()
    assert tab.wait().report["errorCode"] == "connection_lost"
    until(lambda: len(tab.stored) == 2)
    network.down = False
    assert tab.do("resumeStream").texts == [script.marker, "Half done."]
    tab.assert_matches_the_server()


@newest_only
def test_an_answer_that_vanishes_during_an_outage_is_not_taken_for_whole(tab, network, provider):
    script = provider.script([Say("Half"), hold := Hold(), Say(" done"), Hold()])
    tab.ask(script.marker).wait_for("Half")
    network.cuts, network.down = [b" done"], True
    hold.release()
    until(lambda: not network.cuts)
    assert tab.visitor.route("DELETE", "").status == 204
    network.down = False
    assert tab.wait().report["errorCode"] == "connection_lost"


def test_the_run_that_the_history_withheld_is_resumed_once(tab, network, provider):
    script = provider.script([Say("Half"), hold := Hold(), Say(" done.")])
    other = tab.ask(script.marker).wait_for("Half").another()
    hold.release()
    # Loading a whole history makes the server forget that it owes anyone this answer.
    assert len(tab.wait().stored) == 2
    assert other.do("resumeStream").do("resumeStream").messages == tab.messages
    assert network.sent.count(b"/stream?run=") == 1


def test_stop_reaches_the_provider_and_every_tab(tab, provider):
    script = provider.script([Say("Half"), Hold()])
    other = tab.ask(script.marker).wait_for("Half").another().start("resumeStream").wait_for("Half")
    other.do("stopOnServer")
    assert script.requests[0].closed.wait(15)
    assert (tab.wait().status, tab.texts[-1], tab.report["status"]) == ("stopped", "Half", "ready")
    assert tab.messages == other.messages == tab.stored


@newest_only
def test_stop_holds_even_before_the_server_has_the_message(tab, network, provider):
    script = provider.script([Hold()])
    network.down = True
    tab.ask(script.marker)
    until(lambda: network.dropped)
    network.down = False
    assert tab.do("stopOnServer").status == "stopped"


@newest_only
def test_a_late_stop_spares_another_tabs_answer(tab, provider):
    script = provider.script([Say("First.")], [Say("Half"), hold := Hold(), Say(" done.")])
    other = tab.say(script.marker).another().ask("More").wait_for("Half")
    tab.do("stopOnServer")
    hold.release()
    assert other.wait().status == "completed"


@newest_only
def test_only_the_new_message_is_sent(tab):
    tab.say("One").do("sendMessage", {"text": "Two"}, {"body": {"page": "/basket"}})
    body = {
        "page": "/basket",
        "id": tab.visitor.chat,
        "trigger": "submit-message",
        "message": tab.messages[2],
    }
    assert tab.posts[-1] == {**body, "requestId": ANY}


def test_a_refusal_has_a_code_and_a_readable_message(node, daphne, release):
    visitor = Visitor(daphne.url)
    del visitor.http.cookies["csrftoken"]
    report = Tab(node, visitor, release, None, connection={}).say("Hello").report
    assert (report["errorCode"], report["error"][:14]) == ("csrf_failed", "The CSRF token")
