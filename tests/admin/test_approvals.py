import pytest
from django.utils import timezone

from chat_stream.generation import ask
from chat_stream.models import ApprovalRequest, Chat, Message
from project.shop.models import Refund
from tests.admin.rows import ROOT, add_chat, listed, notices, staff_client
from tests.support.provider import Call, Say
from tests.support.servers import until

QUEUE = f"{ROOT}/approvalrequest/"


@pytest.fixture
def approver(runtime):
    return staff_client("view_approvalrequest", "add_refund")


def request_approval(owner, provider, call=None):
    script = provider.script([call or Call("pay_out", {"amount": 50})], [Say("Settled.")])
    ask("lab", script.marker, user=owner, chat="c").result()
    return f"{QUEUE}{ApprovalRequest.objects.get().pk}/"


def test_the_queue_holds_what_can_still_be_decided_oldest_first(boss):
    late, first, second, done = (add_chat(days_ago=days).key for days in (2, 0, 0, 0))
    ApprovalRequest.objects.filter(key=done).update(state="approved")
    ApprovalRequest.objects.filter(key=second).update(permission="shop.add_refund")
    queries = ["", "?state=expired", "?state=approved", "?state=any", "?decider=staff"]

    found = [[each.key for each in listed(boss.get(QUEUE + query))] for query in queries]

    assert found == [[first, second], [late], [done], [done, second, first, late], [second]]


@pytest.mark.parametrize(
    ("decision", "state", "refunds"), [("approve", "approved", 1), ("deny", "denied", 0)]
)
def test_a_decision_continues_the_answer_once(
    owner, approver, provider, either_transaction_mode, decision, state, refunds
):
    url = request_approval(owner, provider)
    assert f"{url}decide/" in approver.get(f"{url}change/").text

    response = approver.post(f"{url}decide/", {"decision": decision, "reason": "Checked"}, follow=True)
    again = approver.post(f"{url}decide/", {"decision": "approve"}, follow=True)

    until(Message.objects.filter(text="Settled.", status="completed").exists)
    approval = ApprovalRequest.objects.get()
    assert (approval.state, approval.reason, approval.decided_by) == (state, "Checked", approver.user)
    assert (Refund.objects.count(), listed(response)) == (refunds, [])
    assert notices(again) == [f"Your decision was not used: the request was already {state}."]


@pytest.mark.parametrize("decision", ["approve", "deny"])
def test_reading_the_queue_gives_no_right_to_decide(owner, provider, decision):
    url, reader = (
        request_approval(owner, provider),
        staff_client("view_approvalrequest", "change_approvalrequest"),
    )

    assert "needs the permission shop.add_refund" in reader.get(f"{url}change/").text
    assert reader.post(f"{url}decide/", {"decision": decision}).status_code == 403
    assert ApprovalRequest.objects.get().state == "pending"


def test_not_even_a_superuser_decides_for_the_visitor(owner, boss, provider):
    url = request_approval(owner, provider, Call("refund", {"order_id": 1}))

    assert "Only the visitor can decide" in boss.get(f"{url}change/").text
    assert boss.post(f"{url}decide/", {"decision": "approve"}).status_code == 403


def test_a_late_approval_runs_nothing(owner, approver, provider):
    url = request_approval(owner, provider)
    ApprovalRequest.objects.update(expires_at=timezone.now())

    response = approver.post(f"{url}decide/", {"decision": "approve"}, follow=True)

    until(Message.objects.filter(text="Settled.", status="completed").exists)
    assert notices(response) == ["Your decision was not used: the request was already expired."]
    assert Refund.objects.count() == 0


def test_a_decision_that_cannot_be_taken_changes_nothing(owner, approver, provider):
    url = request_approval(owner, provider) + "decide/"

    assert approver.get(url).status_code == 405
    assert "valid choice" in approver.post(url, {"decision": "maybe"}).text
    assert "at most 2000" in approver.post(url, {"decision": "approve", "reason": "x" * 2001}).text
    Chat.objects.update(assistant="retired")
    gone = approver.post(url, {"decision": "approve"}, follow=True)

    assert notices(gone) == ["The assistant retired no longer exists."]
    assert ApprovalRequest.objects.get().state == "pending"
