"""Claiming the decisions and browser results that a paused message waits for."""

from typing import Any

from django.utils import timezone
from django.utils.translation import gettext as _

from chat_stream.conf import conf
from chat_stream.engine.transcript import Transcript, about, is_waiting
from chat_stream.errors import ChatError
from chat_stream.models import ApprovalRequest, Chat, Message
from chat_stream.protocol import Json, dumps, loads
from chat_stream.store.owners import Owner
from chat_stream.store.turns import Continue, Decision, ToolResult

State = ApprovalRequest.State

EXPIRED = "Nobody approved it in time."


def may_decide(approval: ApprovalRequest, chat: Chat, decider: Owner) -> bool:
    return (
        bool(decider.user.has_perm(approval.permission)) if approval.permission else decider.key == chat.owner
    )


def answered_ids(action: Continue) -> set[str]:
    return {each.approval_id for each in action.decisions} | {each.call_id for each in action.results}


def waiting_ids(message: Json) -> set[str]:
    waiting = filter(is_waiting, message["parts"])
    return {part["approval"]["id"] if "approval" in part else part["toolCallId"] for part in waiting}


def claim(action: Continue, chat: Chat, message: Message, decider: Owner, transcript: Transcript) -> None:
    """Record the answers that are still wanted, and write them as chunks. The caller has locked the chat."""
    wanted = waiting_ids(message.ui_message)
    for decision in {
        each.approval_id: each for each in action.decisions if each.approval_id in wanted
    }.values():
        approval = ApprovalRequest.objects.filter(message=message, key=decision.approval_id).first()
        if approval:
            _decide(approval, decision, chat, decider)
            _write_decision(approval, transcript)
    for result in action.results:
        part = transcript.fold.tool(result.call_id)
        if part and is_waiting(part) and "approval" not in part:
            _write_result(result, part, transcript)


def check_repeated(action: Continue, chat: Chat, message: Message, decider: Owner) -> None:
    """Raise unless these decisions only say again what has been decided."""
    for approval in ApprovalRequest.objects.filter(message=message):
        for decision in (each for each in action.decisions if each.approval_id == approval.key):
            _check(approval, decision, chat, decider)
            if approval.state == (State.DENIED if decision.approved else State.APPROVED):
                raise nothing_to_continue()


def _check(approval: ApprovalRequest, decision: Decision, chat: Chat, decider: Owner) -> None:
    # Owners may always call off what was asked in their name.
    withdrawing = not decision.approved and decider.key == chat.owner
    if not (withdrawing or may_decide(approval, chat, decider)):
        raise ChatError("not_approver", _("Someone else has to approve this."), status=403)
    shown = decision.arguments
    if decision.approved and shown is not None and not _same(shown, loads(approval.arguments)):
        raise ChatError("arguments_changed", _("These are not the arguments that were proposed."), status=409)


def _decide(approval: ApprovalRequest, decision: Decision, chat: Chat, decider: Owner) -> None:
    _check(approval, decision, chat, decider)
    now = timezone.now()
    if approval.expires_at <= now:
        approval.state, approval.reason = State.EXPIRED, EXPIRED
    else:
        approval.state = State.APPROVED if decision.approved else State.DENIED
        approval.reason, approval.decided_by_id = decision.reason, decider.user_id
    claimed = ApprovalRequest.objects.filter(pk=approval.pk, state=State.PENDING).update(
        state=approval.state, reason=approval.reason, decided_by=approval.decided_by_id, decided_at=now
    )
    if not claimed:
        raise nothing_to_continue()


def nothing_to_continue() -> ChatError:
    return ChatError("nothing_to_continue", _("This answer is not waiting for that any more."), status=409)


def _write_decision(approval: ApprovalRequest, transcript: Transcript) -> None:
    reason = approval.reason or None
    if approval.state == State.APPROVED:
        transcript.emit(
            {"type": "tool-approval-response", "approvalId": approval.key, "approved": True, "reason": reason}
        )
    elif part := transcript.fold.tool(approval.tool_call_id):
        transcript.deny(part, reason)


def _write_result(result: ToolResult, part: Json, transcript: Transcript) -> None:
    if len(dumps([result.output, result.error])) > conf().MAX_RUN_BYTES // 4:
        raise ChatError("too_large", _("The tool's result is too large."), status=413)
    if result.error is None:
        transcript.emit({"type": "tool-output-available", **about(part), "output": result.output})
    else:
        transcript.emit({"type": "tool-output-error", **about(part), "errorText": result.error})


def _same(echoed: Any, stored: Any) -> bool:
    """Equal as a browser sees JSON, where every number is a double."""
    if isinstance(echoed, dict) and isinstance(stored, dict):
        return echoed.keys() == stored.keys() and all(_same(echoed[key], stored[key]) for key in stored)
    if isinstance(echoed, list) and isinstance(stored, list):
        return len(echoed) == len(stored) and all(map(_same, echoed, stored))
    if type(echoed) in (int, float) and type(stored) in (int, float):
        return float(str(echoed)) == float(str(stored))
    return type(echoed) is type(stored) and bool(echoed == stored)
