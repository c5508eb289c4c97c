"""The step loop: call the model, answer its tool calls, and go round again."""

import inspect
from collections.abc import Callable
from functools import cache
from typing import Any

from chat_stream.engine.agent import Agent, overrides
from chat_stream.engine.calls import answer_calls, run_approved
from chat_stream.engine.context import Step, StepResult
from chat_stream.engine.job import Job
from chat_stream.engine.model import ModelError
from chat_stream.engine.prompt import to_prompt
from chat_stream.engine.step import ModelStep
from chat_stream.engine.tools import Tool, tool
from chat_stream.engine.tracing import span
from chat_stream.engine.transcript import Status, is_waiting
from chat_stream.protocol import clean_text, steps


async def run_steps(job: Job) -> Status:
    """Write the answer until it is complete or waits for someone. The caller ends the run."""
    agent, transcript = job.agent, job.transcript
    is_new = not transcript.parts
    await job.hook("on_start")
    if is_new and await job.hook("respond"):
        return "completed"
    extra_tools = map(_as_tool, await job.hook("get_tools") or ())
    for each in (*declared_tools(agent), *extra_tools):
        # One that replaced another would also drop its approval.
        if job.tools.setdefault(each.name, each) is not each:
            raise ValueError(f"Two tools are named {each.name!r}.")
    await run_approved(job)
    instructions = await _instructions(job)
    # Steps are counted per message, so that a client cannot get more by continuing it.
    taken = sum(block[0]["type"] == "step-start" for block in steps(transcript.parts))
    results: list[StepResult] = []
    while not any(map(is_waiting, transcript.parts)):
        number = taken + len(results) + 1
        if number > agent.max_steps or (results and await job.hook("should_stop", results)):
            transcript.finish_reason = "tool-calls"
            return "completed"
        if results or not is_new:
            await job.host.commit()
            await job.host.check_quota()
        results.append(await _take_step(job, number, instructions))
        transcript.finish_reason = results[-1].finish_reason
        if transcript.finish_reason != "tool-calls" or not results[-1].calls:
            return "completed"
    return "paused"


def declared_tools(agent: Agent) -> list[Tool]:
    kind: type = type(agent)
    return [*map(_as_tool, agent.tools), *(getattr(agent, name) for name in _tool_methods(kind))]


def _as_tool(each: Tool | Callable[..., Any]) -> Tool:
    return each if isinstance(each, Tool) else tool(each)


@cache
def _tool_methods(agent: type) -> list[str]:
    return [name for name, _ in inspect.getmembers_static(agent, lambda member: isinstance(member, Tool))]


async def _instructions(job: Job) -> str:
    agent = job.agent
    text = agent.instructions
    if callable(text) or agent.instructions_template or overrides(agent, "get_instructions"):
        text = await job.host.invoke(agent.get_instructions, job.context)
    return clean_text(str(text or "")).strip()


async def _take_step(job: Job, number: int, instructions: str) -> StepResult:
    agent, transcript = job.agent, job.transcript
    messages = to_prompt([*job.context.messages, transcript.fold.message], agent.max_tool_output_chars)
    options = {**agent.options, **({"response_format": agent.output} if agent.output else {})}
    step = Step(number, agent.model, instructions, messages, list(job.tools), options)
    await job.hook("prepare_step", step)
    if unknown := set(step.tools) - job.tools.keys():
        raise LookupError(f"prepare_step offered tools that do not exist: {', '.join(sorted(unknown))}.")
    with span(
        f"chat {step.model}", {"gen_ai.operation.name": "chat", "chat_stream.step": number}
    ) as annotate:
        transcript.emit({"type": "start-step"})
        await job.hook("on_step_start", step)
        call = ModelStep(job, step, await job.host.load_model())
        finish = await call.run()
        if finish.reason == "error":
            raise ModelError("The provider ended the response with an error.")
        annotate(
            {
                "gen_ai.request.model": call.model,
                "gen_ai.usage.input_tokens": finish.usage.input_tokens,
                "gen_ai.usage.output_tokens": finish.usage.output_tokens,
            }
        )
        result = StepResult(number, call.model, finish.reason, finish.usage, "".join(call.response.text), [])
        await job.hook("on_model_end", result)
        result.calls = await answer_calls(
            job, call.response.calls, step.tools, whole=finish.reason == "tool-calls"
        )
        await job.hook("on_step_end", result)
        transcript.end_parts()
        transcript.emit({"type": "finish-step"})
    return result
