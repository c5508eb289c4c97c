"""One step's model call: fitting the prompt, timeouts, retries and fallbacks."""

import asyncio
import logging
import random
import re
import time
from contextlib import aclosing
from dataclasses import replace
from decimal import Decimal

from chat_stream.engine import window
from chat_stream.engine.context import Step
from chat_stream.engine.files import with_files, without_old_media
from chat_stream.engine.job import Job, describe
from chat_stream.engine.model import (
    File,
    Finish,
    FinishReason,
    Model,
    ModelError,
    ModelInfo,
    ModelRequest,
    PromptMessage,
    Usage,
)
from chat_stream.engine.prompt import shorten
from chat_stream.engine.response import Response
from chat_stream.protocol import Json, dumps

CONNECTION_OPTION = re.compile(
    r"(api|aws|azure|vertex)_\w+|(extra_)?headers|base_url|organization|client|ssl_verify|custom_llm_provider"
    r"|guardrailConfig|performanceConfig|serviceTier"
)
MODEL_OPTIONS = ("base_model", "model_id")
FIRST_BACKOFF = 0.5
LONGEST_WAIT = 60
MEDIA_BYTES = 12 * 2**20
"""Of images and PDFs in one request. Providers refuse bodies from about 20 MB."""
SHRINK = 0.6
RECORDED_MESSAGES = 6
RECORDED_CHARS = 4_000


class ModelStep:
    def __init__(self, job: Job, step: Step, provider: Model) -> None:
        self._provider = provider
        self._job = job
        self._step = step
        self._first_token_ms: int | None = None
        self.model = step.model
        self.response = Response(job)

    async def run(self) -> Finish:
        """Try each model in turn. Nothing is tried again once output has been shown."""
        *others, last = dict.fromkeys([self._step.model, *self._job.agent.fallback_models])
        for name in others:
            try:
                return await self._call_with_retries(name)
            except ModelError:
                if self._first_token_ms is not None:
                    raise
        return await self._call_with_retries(last)

    async def _call_with_retries(self, name: str) -> Finish:
        job, step = self._job, self._step
        self.model = name
        tools = [job.tools[each].definition for each in step.tools]
        system = [{"role": "system", "content": step.instructions}] if step.instructions else []
        overhead = window.estimate([system, tools])
        options = self._options(name)
        info = self._provider.info(options.get("base_model", name))
        budget = window.prompt_budget(job.agent.context_window or info.context_window) - overhead
        messages, size = window.fit(without_old_media(step.messages, keep_bytes=MEDIA_BYTES), budget)
        retries = 0
        while True:
            prompt = [*system, *await with_files(messages, info, job.host)]
            request = ModelRequest(name, prompt, tools, self._tool_choice(), dict(options), job.host.pace)
            try:
                return await self._call(request, info, messages, size + overhead)
            except ModelError as error:
                if self._first_token_ms is not None:
                    raise
                if error.retryable and retries < job.agent.max_retries:
                    wait = error.retry_after or FIRST_BACKOFF * 2**retries * random.uniform(0.75, 1.25)
                    if wait > LONGEST_WAIT:
                        raise
                    retries += 1
                    await asyncio.sleep(wait)
                    continue
                lighter, size = _lighten(messages, size, error)
                if lighter == messages:
                    raise
                messages = lighter

    def _options(self, name: str) -> Json:
        """A key or an address must not go to another provider, nor one model's identity to another model."""
        agent, step, info = self._job.agent, self._step, self._provider.info
        is_gateway = "custom_llm_provider" in step.options

        def is_meant_for_it(option: str) -> bool:
            named_with = agent.model if agent.options.get(option) == step.options[option] else step.model
            if option in MODEL_OPTIONS:
                return named_with == name
            is_shared = is_gateway or not CONNECTION_OPTION.fullmatch(option)
            return is_shared or info(named_with).provider == info(name).provider

        return {option: value for option, value in step.options.items() if is_meant_for_it(option)}

    def _tool_choice(self) -> str | Json | None:
        choice = self._step.tool_choice
        return {"type": "function", "function": {"name": choice}} if choice in self._step.tools else choice

    async def _call(
        self, request: ModelRequest, info: ModelInfo, messages: list[PromptMessage], size: int
    ) -> Finish:
        job, transcript = self._job, self._job.transcript
        await job.hook("on_model_start", request)
        prices = (info.input_price, info.output_price)
        private = {
            "startedAt": time.time(),
            # With these, whoever ends the run can price a call that never reported its usage.
            "inputEstimate": size,
            "prices": None if None in prices else [str(price) for price in prices],
            "request": self._summary(messages),
        }
        transcript.emit({"type": "model-call-start", "model": request.model, "private": private})
        try:
            finish = await self._read(request)
        except ModelError as error:
            job.log_failure("A model call failed", error, "model_call_failed", logging.WARNING)
            refused = error.is_free and self._first_token_ms is None
            usage = Usage(cost=Decimal()) if refused else None
            transcript.end_model_call(usage, firstTokenMs=self._first_token_ms, error=describe(error))
            raise
        fields = {"finishReason": finish.reason, "replay": finish.replay}
        transcript.end_model_call(finish.usage, fields=fields, firstTokenMs=self._first_token_ms)
        return finish

    async def _read(self, request: ModelRequest) -> Finish:
        agent, clock = self._job.agent, asyncio.get_running_loop().time
        began = renew_at = clock()
        # Moving a timer for every token is dear, so it is moved a twentieth of the timeout at a time.
        slack = agent.idle_timeout / 20
        try:
            async with (
                asyncio.timeout(agent.first_token_timeout) as timeout,
                aclosing(self._provider.stream(request)) as events,
            ):
                async for event in events:
                    if (now := clock()) >= renew_at:
                        renew_at = now + slack
                        timeout.reschedule(renew_at + agent.idle_timeout)
                        if self._first_token_ms is None:
                            self._first_token_ms = round((now - began) * 1000)
                    if isinstance(event, File):
                        await self.response.add_file(event)
                        continue
                    self.response.add(event)
                    if isinstance(event, Finish):
                        return replace(event, reason=self._reason(event))
        except TimeoutError:
            waited = "its first token" if self._first_token_ms is None else "its next token"
            raise ModelError(f"Timed out waiting for {waited}.", retryable=True) from None
        raise ModelError("The response ended without finishing.", retryable=True)

    def _reason(self, finish: Finish) -> FinishReason:
        """Providers often say "stop" after a tool call."""
        return "tool-calls" if self.response.calls and finish.reason in ("stop", "other") else finish.reason

    def _summary(self, messages: list[PromptMessage]) -> Json:
        """What the model was sent. Only the end is kept, or each turn would store the chat again."""
        recent = [
            {"role": message["role"], "content": shorten(_as_text(message), RECORDED_CHARS)}
            for message in messages[-RECORDED_MESSAGES:]
        ]
        return {
            "instructions": shorten(self._step.instructions, RECORDED_CHARS),
            "tools": self._step.tools,
            "earlierMessages": len(messages) - len(recent),
            "messages": recent,
        }


def _lighten(messages: list[PromptMessage], size: int, error: ModelError) -> tuple[list[PromptMessage], int]:
    """A prompt that the provider might take instead, so that one bad turn does not break the later ones."""
    about_media = error.status == 413 or (error.status in (400, 415, 422) and not error.too_long)
    if about_media and (plain := without_old_media(messages)) != messages:
        return plain, size
    return window.fit(messages, int(size * SHRINK)) if error.too_long else (messages, size)


def _as_text(message: PromptMessage) -> str:
    calls = [call["function"] for call in message.get("tool_calls", ())]
    pieces = [each for each in (message.get("content"), calls) if each]
    return "\n".join(each if isinstance(each, str) else dumps(each).decode() for each in pieces)
