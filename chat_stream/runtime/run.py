"""A run while this process holds it."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, Protocol

from asgiref.sync import ThreadSensitiveContext
from django.utils.translation import gettext as _
from pydantic import ValidationError

from chat_stream.assistants import Assistant
from chat_stream.conf import conf
from chat_stream.engine.agent import masked, overrides
from chat_stream.engine.context import Context
from chat_stream.engine.job import Job, describe
from chat_stream.engine.loop import run_steps
from chat_stream.engine.model import Model
from chat_stream.engine.tracing import current_parent, span
from chat_stream.engine.transcript import Status
from chat_stream.engine.writer import Writer
from chat_stream.errors import ChatError
from chat_stream.protocol import Json, loads
from chat_stream.runtime import setting
from chat_stream.runtime.feed import Feed, Reader
from chat_stream.runtime.pace import Pacer
from chat_stream.runtime.threads import Threads
from chat_stream.runtime.writer import LogWriter
from chat_stream.store import chats, files, leases, quotas
from chat_stream.store.admission import Started
from chat_stream.store.journal import Journal, Write
from chat_stream.store.turns import Turn

logger = logging.getLogger("chat_stream")

ENDING_HOOKS = ("error_message", "on_error", "on_abort", "on_end")
ENDING_HOOKS_TIMEOUT = 10
SHUTDOWN, LOST = "shutdown", "lost"


class Services(Protocol):
    threads: Threads
    writer: LogWriter
    pacer: Pacer

    def model_for(self, assistant: Assistant) -> Awaitable[Model]: ...

    def hint(self, run_id: int) -> None: ...


class RunLog(logging.LoggerAdapter[logging.Logger]):
    def process(self, msg: Any, kwargs: Any) -> tuple[Any, Any]:
        return msg, {**kwargs, "extra": {**(self.extra or {}), **kwargs.get("extra", {})}}


class LiveRun:
    """Drives the engine and is its host. Made on the caller's thread, then used on the loop alone."""

    def __init__(self, turn: Turn, started: Started, services: Services) -> None:
        self.turn = turn
        self.row = started.run
        self.feed = Feed(started.run, started.entries)
        self.journal = Journal(
            started.run,
            (loads(data) for _seq, data in started.entries),
            next_seq=self.feed.last_seq + 1,
            on_write=partial(services.writer.want, self),
            max_bytes=conf().MAX_RUN_BYTES,
        )
        self.journal.transcript.begun = set()
        ids = {"chat_id": self.row.chat_id, "run_id": self.row.pk, "assistant": turn.assistant.name}
        self.log: logging.LoggerAdapter[logging.Logger] = RunLog(logger, ids)
        self.lost = False
        """It was deleted, or another worker ended it."""
        self.last_write: Write | None = None
        self.seen_at = time.monotonic()
        """When it last had a reader."""
        self.remote_mark: object = None
        self._started = started
        self._services = services
        self._parent_span = current_parent()
        self._working: asyncio.Task[Status] | None = None
        self._stop_reason = ""
        self._written = asyncio.Event()

    def stop(self, reason: str) -> None:
        self.lost = self.lost or reason == LOST
        if not self._stop_reason:
            self._stop_reason = reason
            if self._working:
                self._working.cancel()

    async def drive(self) -> None:
        """Work until the run ends, and return once that is stored."""
        attributes = {"gen_ai.operation.name": "invoke_agent", "chat_stream.run_id": self.row.pk or 0}
        name = f"invoke_agent {self.turn.assistant.name}"
        with span(name, attributes, self._parent_span) as annotate:
            self.log.info("Run started", extra={"event": "run_started"})
            job = self._job()
            watcher = asyncio.create_task(self._watch(job)) if overrides(job.agent, "on_chunk") else None
            status, error = await self._work(job)
            await self._end(job, status, error)
            annotate({"chat_stream.status": status} | ({"error.type": type(error).__name__} if error else {}))
            self.log.info("Run ended: %s", status, extra={"event": "run_ended", "status": status})
        if watcher and not self.lost:
            await asyncio.wait([watcher], timeout=ENDING_HOOKS_TIMEOUT)
        if watcher:
            watcher.cancel()

    def _job(self) -> Job:
        turn, transcript = self.turn, self.journal.transcript
        language, zone = setting.activate(loads(self.row.context))
        context = Context(
            user=turn.owner.user,
            owner=turn.owner.key,
            chat=self._started.chat,
            language=language,
            timezone=zone,
            writer=Writer(transcript),
            save_file=self._save_file,
            messages=self._started.history,
        )
        return Job(turn.assistant, context, transcript, self)

    async def _work(self, job: Job) -> tuple[Status, Exception | None]:
        self._working = asyncio.create_task(self._run_steps(job))
        if self._stop_reason:
            self._working.cancel()
        try:
            return await self._working, None
        except asyncio.CancelledError:
            self.row.stop_reason = self._stop_reason
            return (
                ("interrupted", leases.interruption()) if self._stop_reason == SHUTDOWN else ("stopped", None)
            )
        except Exception as error:
            job.log_failure("The run failed", error, "run_failed")
            return "failed", error
        finally:
            job.context.stopped.set()

    async def _run_steps(self, job: Job) -> Status:
        try:
            async with asyncio.timeout(job.agent.total_timeout) as limit:
                saved = loads(self.row.context)
                if "extra" in saved or saved.get("about") is not None:
                    job.context = replace(
                        job.context, **await self.invoke(setting.restore, saved, self.turn.assistant)
                    )
                return await run_steps(job)
        except TimeoutError:
            if limit.expired():
                raise ChatError("timed_out", _("The answer took too long.")) from None
            raise

    async def _end(self, job: Job, status: Status, error: Exception | None) -> None:
        public = masked(error, in_tool=False) if error else None
        self.row.error = describe(error) if error else ""
        if any(overrides(job.agent, hook) for hook in ENDING_HOOKS):
            # The hooks must not report an ending that turns out not to be ours to write.
            self.journal.touch()
            await self._flush()
            with suppress(TimeoutError):
                async with asyncio.timeout(ENDING_HOOKS_TIMEOUT):
                    if error and not self.lost:
                        public = await job.explain(error, job.context)
                        await job.notify("on_error", error)
                    if not self.lost:
                        result = job.transcript.result(status)
                        with suppress(ValidationError):
                            result = job.transcript.result(status, job.agent.output)
                        if status == "stopped":
                            await job.notify("on_abort", result)
                        await job.notify("on_end", result)
        job.transcript.close(status, public, self.row.error)
        await self._flush()

    async def _watch(self, job: Job) -> None:
        # One thread then serves an async hook for the whole run, not one for each chunk.
        async with ThreadSensitiveContext():
            async for batch in Reader(self.feed, self.row.fresh_seq - 1, watching=False):
                for _seq, data in batch:
                    await job.notify("on_chunk", loads(data))

    async def _flush(self) -> None:
        while self.journal.is_unsaved:
            self._written.clear()
            await self._written.wait()

    def written(self, write: Write, *, kept: bool) -> None:
        self.journal.acknowledge(write)
        self._written.set()
        self.last_write = write
        if not kept:
            self.stop(LOST)
        elif self.remote_mark:
            self._services.hint(self.row.pk)

    def _save_file(self, content: bytes, media_type: str, filename: str) -> str:
        file, chat = files.NewFile(content, media_type, filename), self._started.chat
        return str(files.as_part(files.save(file, self.turn.owner, chat) if chat else file)["url"])

    # What the engine asks of its host.

    async def load_model(self) -> Model:
        return await self._services.model_for(self.turn.assistant)

    async def invoke(self, function: Callable[..., Any], /, *args: Any, slow: bool = False) -> Any:
        return await self._services.threads.invoke(function, *args, slow=slow)

    async def commit(self) -> None:
        self.journal.touch()
        await self._flush()
        if self._stop_reason:
            raise asyncio.CancelledError

    async def check_quota(self) -> None:
        if limits := [limit for limit in self._started.limits if limit.quota.limits_spending]:
            await self.invoke(partial(quotas.spend, limits, messages=0))

    async def read_file(self, url: str) -> bytes | None:
        content: bytes | None = await self.invoke(files.read, url)
        return content

    async def record_late(self, chunk: Json) -> None:
        await self._flush()
        while (
            self.row.pk and not self.lost and not await self.invoke(chats.record_late_result, self.row, chunk)
        ):
            await asyncio.sleep(1)

    def pace(self) -> Awaitable[None] | None:
        return self._services.pacer.wait()
