import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from django.contrib.auth.models import Permission, User
from django.db import connections
from django.utils import timezone

from chat_stream import ChatError, signals, tool
from chat_stream.generation import decide
from chat_stream.models import ApprovalRequest, Run
from project.shop.models import Refund
from tests.support.prompts import results_in
from tests.support.provider import Call, Hold, Say
from tests.support.servers import until
from tests.support.visitor import Visitor

REFUND = Call("refund", {"order_id": 1})


def pause(visitor, provider, *calls, then=None):
    script = provider.script(list(calls or [REFUND]), then or [Say("Done.")])
    return script, visitor.send(script.marker).read().message


def test_an_approved_call_runs_once_and_continues_the_same_message(runtime, provider):
    visitor = Visitor(name="owner")
    script, paused = pause(visitor, provider)
    assert Refund.objects.count() == 0
    assert ApprovalRequest.objects.get().prompt == "Refund order 1?"

    reply = visitor.decide(paused, reason="Broken").read()
    again = visitor.decide(paused).read()

    assert reply.chunks[0] == {"type": "start", "messageId": paused["id"]}
    assert "tool-input-start" not in reply.types
    assert again.chunks == reply.chunks
    assert (Refund.objects.count(), len(script.requests), len(visitor.history())) == (1, 2, 2)
    record = ApprovalRequest.objects.get()
    assert (record.state, record.reason, record.decided_by.username) == ("approved", "Broken", "owner")


def test_simultaneous_copies_of_an_approval_make_one_refund(visitor, provider):
    script, paused = pause(visitor, provider)

    def approve(_):
        try:
            return visitor.decide(paused).read().text
        finally:
            connections.close_all()

    with ThreadPoolExecutor(10) as pool:
        assert set(pool.map(approve, range(10))) == {"Done."}
    assert (Refund.objects.count(), len(script.requests)) == (1, 2)


def test_a_denial_reaches_the_model_and_cannot_be_turned_round(visitor, provider):
    script, paused = pause(visitor, provider)

    assert "tool-output-denied" in visitor.decide(paused, False, reason="Too much").read().types
    assert visitor.decide(paused, True).refusal == (409, "nothing_to_continue")

    assert results_in(script.requests[1]) == ["This call was denied and did not run. Reason: Too much"]
    assert Refund.objects.count() == 0


@pytest.mark.parametrize("shown", [{"order_id": 2}, {"order_id": True}, {"order_id": 1, "more": 1}, {}])
def test_changed_arguments_run_nothing(visitor, provider, shown):
    _, paused = pause(visitor, provider)

    assert visitor.decide(paused, changes={"input": shown}).refusal == (409, "arguments_changed")
    assert (Refund.objects.count(), Run.objects.count()) == (0, 1)
    assert visitor.decide(paused).read().text == "Done."


def test_a_browser_cannot_supply_the_result_of_a_gated_call(visitor, provider):
    _, paused = pause(visitor, provider)

    forged = visitor.answer(paused, changes={"state": "output-available", "output": "refunded"})

    assert forged.refusal == (409, "nothing_to_continue")


def test_a_rule_lets_small_calls_through(visitor, provider):
    _, message = pause(visitor, provider, Call("pay_out", {"amount": "20"}))

    assert (message["metadata"]["status"], Refund.objects.count()) == ("completed", 1)


def test_only_someone_with_the_permission_approves_and_no_browser_is_needed(runtime, provider):
    visitor = Visitor(api="/api/impatient", name="owner")
    _, paused = pause(visitor, provider, Call("pay_out", {"amount": 21}), then=[Say("Pa", "id.", gap=0.6)])
    clerk = User.objects.create(username="clerk")

    assert visitor.decide(paused).refusal == (403, "not_approver")
    with pytest.raises(ChatError, match="Someone else"):
        decide(ApprovalRequest.objects.get(), approved=True, by=clerk)
    assert Refund.objects.count() == 0

    clerk.user_permissions.add(Permission.objects.get(codename="add_refund"))
    decide(ApprovalRequest.objects.get(), approved=True, by=User.objects.get(username="clerk"))

    until(lambda: visitor.texts()[1:] == ["Paid."])
    assert Refund.objects.get().order.owner == f"user:{User.objects.get(username='owner').pk}"


def test_staff_cannot_decide_what_is_the_owners_to_decide(visitor, provider):
    pause(visitor, provider)

    with pytest.raises(ChatError, match="Someone else"):
        decide(ApprovalRequest.objects.get(), approved=True, by=User.objects.create_superuser("root"))


def test_an_expired_approval_is_a_denial(visitor, provider):
    script, paused = pause(visitor, provider)
    ApprovalRequest.objects.update(expires_at=timezone.now())

    visitor.decide(paused).read()

    assert "in time" in results_in(script.requests[1])[0]
    assert (Refund.objects.count(), ApprovalRequest.objects.get().state) == (0, "expired")


@pytest.mark.parametrize("move", ["send", "regenerate", "edit"])
def test_moving_on_settles_what_was_pending(visitor, provider, move):
    script, paused = pause(visitor, provider, REFUND, Call("locate"))
    question = visitor.history()[0]

    if move == "regenerate":
        visitor.post(question, trigger="regenerate-message").read()
    else:
        visitor.send(f"Else {script.marker}", id=question["id"] if move == "edit" else None).read()

    assert len(results_in(script.requests[1])) == (2 if move == "send" else 0)
    assert visitor.decide(paused).refusal == (409, "nothing_to_continue")
    assert (Refund.objects.count(), ApprovalRequest.objects.get().state) == (0, "withdrawn")


def test_the_model_waits_for_every_decision_of_a_step(visitor, provider):
    script, paused = pause(visitor, provider, REFUND, Call("refund", {"order_id": 2}))

    assert visitor.decide(paused).read().chunks[-1]["messageMetadata"] == {"status": "paused"}
    assert len(script.requests) == 1
    visitor.decide(visitor.history()[1], False, call=1).read()

    first, second = results_in(script.requests[1])
    assert json.loads(first)["refunds"] == 1 and "denied" in second


def test_a_reload_during_a_continuation_gets_the_whole_message_once(visitor, provider):
    _, paused = pause(visitor, provider, Say("First."), REFUND, then=[Say("Second."), hold := Hold()])
    visitor.decide(paused).until(text="Second.")

    assert len(visitor.history()) == 1
    resumed = visitor.resume().until(text="Second.")
    hold.release()

    assert resumed.read().text == "First.Second."
    assert "tool-input-available" not in resumed.types


def test_a_client_tool_pauses_and_takes_its_result_once(visitor, provider):
    script, paused = pause(visitor, provider, Call("locate"))
    result = {"state": "output-available", "output": {"city": "Oslo"}}

    for _ in range(2):
        assert visitor.answer(paused, changes=result).read().text == "Done."

    assert [results_in(request) for request in script.requests] == [[], ['{"city":"Oslo"}']]
    assert visitor.post(visitor.history()[1]).refusal == (409, "nothing_to_continue")


def test_steps_are_counted_across_requests(visitor, provider):
    script = provider.script([Call("locate")])
    visitor.send(script.marker).read()

    for _ in range(4):
        visitor.answer(
            visitor.history()[1], call=-1, changes={"state": "output-available", "output": 1}
        ).read()

    assert len(script.requests) == 4
    assert visitor.history()[1]["parts"][-1] == {"type": "step-start"}


def test_signals_tell_of_approvals_and_endings(visitor, provider, request):
    seen = []

    def receiver(approval=None, run=None, **kwargs):
        seen.append(approval.tool_name if approval else Run.objects.get(pk=run.pk).status)

    for signal in (signals.approval_requested, signals.run_finished):
        signal.connect(receiver)
        request.addfinalizer(lambda signal=signal: signal.disconnect(receiver))
    pause(visitor, provider)

    until(lambda: seen == ["refund", "paused"])


def test_a_large_echoed_result_does_not_block_an_approval(visitor, provider, lab):
    lab(tools=[tool(lambda: "x" * 3 * 2**20, name="large")])
    _, paused = pause(visitor, provider, REFUND, Call("large"))

    assert visitor.decide(paused).read().text == "Done."
