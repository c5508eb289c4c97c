"""A step's tool calls: which are refused, which wait for someone, and which run now."""

import asyncio
from functools import partial
from secrets import token_urlsafe
from typing import Any

from django.utils import timezone

from chat_stream.engine.context import ToolCall
from chat_stream.engine.execution import Execution
from chat_stream.engine.job import Job, describe
from chat_stream.engine.response import ModelCall
from chat_stream.engine.serialize import to_json
from chat_stream.engine.tools import Tool
from chat_stream.engine.transcript import about, is_open
from chat_stream.errors import ToolError
from chat_stream.protocol import Json, tool_name

PARALLEL_CALLS = 8
"""Of one step. Each may hold a thread and a connection, and the model decides how many there are."""


async def answer_calls(job: Job, calls: list[ModelCall], active: list[str], *, whole: bool) -> list[ToolCall]:
    """Answer a step's calls. `whole` is False when the response was cut short, and then none runs."""
    seen = [ToolCall(call.id, call.keys["toolName"], call.arguments()) for call in calls]
    ready: list[Execution] = []
    starting: list[Json] = []
    waiting: list[Json] = []
    for written, call in zip(calls, seen, strict=True):
        keys = {**written.keys, "private": written.private}
        try:
            if not whole:
                raise ToolError("The response was cut short, so this call was not run.")
            if call.name not in active:
                raise ToolError(f"There is no tool {call.name!r}. Available: {', '.join(active) or 'none'}.")
            tool = job.tools[call.name]
            arguments = await _validate(job, tool, call)
            request = await _approval_request(job, tool, call, arguments)
        except Exception as error:
            await _refuse(job, call, keys, error)
            continue
        available = {"type": "tool-input-available", **keys, "input": call.arguments}
        if request:
            waiting += [available, request]
        elif tool.client:
            waiting.append({**available, "private": {**written.private, "client": True}})
        else:
            starting.append(available)
            ready.append(Execution(job, call, written.output_keys))
    for chunk in starting:
        job.transcript.emit(chunk)
    await _execute(job, ready)
    # These come last, so that nobody is asked to act on a run that is still busy.
    for chunk in waiting:
        job.transcript.emit(chunk)
    return seen


async def run_approved(job: Job) -> None:
    """Run the calls that were approved since the message paused, with the arguments that were shown."""
    approved = [
        part for part in job.transcript.parts if is_open(part) and part["state"] == "approval-responded"
    ]
    calls = [(ToolCall(part["toolCallId"], tool_name(part), part["input"]), about(part)) for part in approved]
    await _execute(job, [Execution(job, call, keys) for call, keys in calls])


async def _execute(job: Job, executions: list[Execution]) -> None:
    if executions:
        # A call is on record before it has any effect.
        await job.host.commit()
        turns = asyncio.Semaphore(PARALLEL_CALLS)
        async with asyncio.TaskGroup() as group:
            for execution in executions:
                group.create_task(execution.run(turns))


async def _validate(job: Job, tool: Tool, call: ToolCall) -> dict[str, Any]:
    async def check() -> dict[str, Any]:
        if not isinstance(call.arguments, dict):
            raise ToolError("Invalid arguments: they must be one JSON object.")
        # A validator of the site's own may use the ORM.
        arguments: dict[str, Any] = await job.host.invoke(tool.validate, call.arguments)
        return arguments

    try:
        return await check()
    except ToolError as error:
        call.error = error
        repaired = await job.hook("repair_tool_call", call)
        if repaired is None:
            raise
    call.arguments, call.error = to_json(repaired), None
    return await check()


async def _approval_request(job: Job, tool: Tool, call: ToolCall, arguments: dict[str, Any]) -> Json | None:
    rule = tool.approval
    if not rule or (rule.when and not await job.host.invoke(partial(rule.when, **arguments), job.context)):
        return None
    return {
        "type": "tool-approval-request",
        "approvalId": token_urlsafe(16),
        "toolCallId": call.id,
        "reason": str(rule.prompt).format(**arguments) or None,
        "private": {"permission": rule.by, "expiresAt": (timezone.now() + rule.expires).isoformat()},
    }


async def _refuse(job: Job, call: ToolCall, keys: Json, error: Exception) -> None:
    call.error = error
    public = await job.explain_tool_error(call, error)
    private = {**keys["private"], "error": describe(error)}
    job.transcript.emit(
        {"type": "tool-input-error", **keys, "input": call.arguments, "errorText": public, "private": private}
    )
