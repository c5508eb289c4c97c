"""Running one tool call to its result."""

import asyncio
import inspect
import time
from collections.abc import Generator
from dataclasses import replace
from typing import Any

from chat_stream.engine.context import ToolCall
from chat_stream.engine.files import MEDIA_TYPES
from chat_stream.engine.job import Job, describe
from chat_stream.engine.serialize import to_json
from chat_stream.engine.tools import Tool
from chat_stream.engine.tracing import span
from chat_stream.engine.transcript import NOT_RUN
from chat_stream.errors import ChatError, ToolError
from chat_stream.protocol import Json

GRACE = 1.0
"""How long a tool that has been told to stop may hold up the run."""
TIMED_OUT = "The tool took too long: outcome unknown."
UNREADABLE = "The tool ran, but its result could not be passed on."

_outliving: set[asyncio.Task[None]] = set()


class Execution:
    def __init__(self, job: Job, call: ToolCall, keys: Json) -> None:
        self._job = job
        self._call = call
        self._keys = keys
        self._context = replace(job.context_for(call), show_model=self._show_model)
        self._model_files: list[Json] = []
        self._started_at = time.time()
        self._reported = False

    async def run(self, turns: asyncio.Semaphore) -> None:
        async with turns:
            self._started_at = time.time()
            self._job.transcript.begin(self._call.id)
            await self._run()

    async def _run(self) -> None:
        tool = self._job.tools.get(self._call.name)
        # A thread cannot be cancelled, so the work is a task that may outlive this one and still report.
        work = asyncio.create_task(self._work(tool))
        _outliving.add(work)
        work.add_done_callback(_outliving.discard)
        try:
            await asyncio.wait([work], timeout=(tool and tool.timeout) or self._job.agent.tool_timeout)
        finally:
            if not work.done():
                self._context.stopped.set()
                if tool and tool.is_async:
                    work.cancel()
                await asyncio.wait([work], timeout=GRACE)
        if not self._reported:
            await self._report(self._failure(TIMED_OUT, TimeoutError(TIMED_OUT)))

    async def _work(self, tool: Tool | None) -> None:
        job, call = self._job, self._call
        attributes = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": call.name}
        with span(f"execute_tool {call.name}", attributes) as annotate:
            try:
                if tool is None:
                    raise ToolError("This tool is no longer available.")
                await job.hook("on_tool_start", call, context=self._context)
                value = await job.host.invoke(
                    self._call_async if tool.is_async else self._call_sync, tool, slow=True
                )
            except Exception as error:
                call.error = error
                annotate({"error.type": type(error).__name__})
                await self._report(self._failure(await job.explain_tool_error(call, error), error))
            else:
                await asyncio.shield(self._deliver(tool, value))
        await job.notify("on_tool_end", call, context=self._context)

    def _call_sync(self, tool: Tool) -> Any:
        if self._context.stopped.is_set():
            raise ToolError(NOT_RUN)
        value = tool.start(self._context, tool.validate(self._call.arguments))
        # A generator that a plain function returns is a list of results, not progress.
        return self._drain(value) if inspect.isgeneratorfunction(inspect.unwrap(tool.function)) else value

    def _drain(self, results: Generator[Any, Any, Any]) -> Any:
        value = None
        for value in results:
            if self._context.stopped.is_set():
                results.close()
                raise ToolError("The tool was stopped part of the way through.")
            self._show_progress(to_json(value))
        return value

    async def _call_async(self, tool: Tool) -> Any:
        invoke = self._job.host.invoke
        started = tool.start(self._context, await invoke(tool.validate, self._call.arguments))
        if not inspect.isasyncgen(started):
            return await started
        value = None
        async for value in started:
            self._show_progress(await invoke(to_json, value))
        return value

    def _show_progress(self, output: Any) -> None:
        chunk = {"type": "tool-output-available", **self._keys, "output": output, "preliminary": True}
        self._context.writer.chunk(chunk)

    def _show_model(self, content: bytes, media_type: str, filename: str) -> str:
        if media_type not in MEDIA_TYPES:
            raise ValueError(f"A model can be shown {', '.join(MEDIA_TYPES)}, but not {media_type}.")
        url = self._context.save_file(content, media_type, filename)
        facts = {"mediaType": media_type, "filename": filename, "private": {"size": len(content)}}
        self._model_files.append({"url": url, **facts})
        return url

    async def _deliver(self, tool: Tool, value: Any) -> None:
        """The tool has had its effect, so a failure from here on must not read as the tool's own."""
        try:
            await self._report(await self._job.host.invoke(self._success, tool, value))
        except Exception as error:
            self._job.log_failure(f"The result of {tool.name} is unusable", error, "tool_failed")
            too_large = isinstance(error, ChatError)
            await self._report(self._failure(UNREADABLE + " It is too large." * too_large, error))

    def _success(self, tool: Tool, value: Any) -> Json:
        self._call.output = to_json(value)
        private = self._facts()
        if tool.to_model:
            private["modelOutput"] = to_json(tool.to_model(value))
        if self._model_files:
            private["modelFiles"] = self._model_files
        return {
            "type": "tool-output-available",
            **self._keys,
            "output": self._call.output,
            "private": private,
        }

    def _failure(self, text: str, error: Exception) -> Json:
        private = {**self._facts(), "error": describe(error)}
        return {"type": "tool-output-error", **self._keys, "errorText": text, "private": private}

    def _facts(self) -> Json:
        duration = round((time.time() - self._started_at) * 1000)
        return {"name": self._call.name, "startedAt": self._started_at, "durationMs": duration}

    async def _report(self, chunk: Json) -> None:
        if self._job.transcript.closed:
            await self._job.host.record_late(chunk)
        else:
            self._job.transcript.emit(chunk)
        self._reported = True
