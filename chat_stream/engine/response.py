"""A model's response, turned into chunks as it arrives."""

import json
import re
from dataclasses import dataclass, field
from mimetypes import guess_extension
from secrets import token_urlsafe
from typing import Any

from chat_stream.engine import model
from chat_stream.engine.job import Job
from chat_stream.protocol import Json, clean, dumps, loads

PLAIN_ID = re.compile(r"[\w.:-]{1,64}", re.ASCII)


@dataclass(slots=True)
class ModelCall:
    """A tool call as the model wrote it."""

    keys: Json
    """What each chunk about its input repeats."""
    private: Json
    pieces: list[str] = field(default_factory=list)

    @property
    def id(self) -> str:
        return str(self.keys["toolCallId"])

    @property
    def output_keys(self) -> Json:
        return {key: value for key, value in self.keys.items() if key not in ("toolName", "title")}

    def arguments(self) -> Any:
        """The parsed JSON, or the raw text when it is not valid."""
        text = clean("".join(self.pieces))
        try:
            # The list stands for the chunk that will hold them, whose depth is what is limited.
            return clean([json.loads(text if text.strip() else "{}", parse_constant=loads)])[0]
        except (ValueError, RecursionError):
            return text


class Response:
    def __init__(self, job: Job) -> None:
        self._job = job
        self._transcript = job.transcript
        self._calls: dict[str, ModelCall] = {}
        self._kind = ""
        self._part_id = ""
        self.text: list[str] = []

    @property
    def calls(self) -> list[ModelCall]:
        """The calls that are ours to answer."""
        return [call for call in self._calls.values() if "providerExecuted" not in call.keys]

    def add(self, event: model.ModelEvent) -> None:
        emit = self._transcript.emit
        match event:
            case model.Text(delta):
                self.text.append(delta)
                self._add_delta("text", delta)
            case model.Reasoning(delta):
                self._add_delta("reasoning", delta)
            case model.CallDelta(call_id, delta):
                call = self._calls[call_id]
                call.pieces.append(delta)
                self._transcript.emit_delta("tool-input-delta", "toolCallId", call.id, delta)
            case model.CallStart():
                self._start_call(event)
            case model.CallEnd(call_id, replay):
                call = self._calls[call_id]
                if replay:
                    call.private["replay"] = replay
                if "providerExecuted" in call.keys:
                    emit({"type": "tool-input-available", **call.keys, "input": call.arguments()})
            case model.ProviderResult(call_id, output, failed):
                keys = self._calls[call_id].output_keys
                if failed:
                    text = output if isinstance(output, str) else dumps(clean(output)).decode()
                    emit({"type": "tool-output-error", **keys, "errorText": text})
                else:
                    emit({"type": "tool-output-available", **keys, "output": output})
            case model.Source(None, title, media_type):
                self._job.context.writer.document(title or "", media_type)
            case model.Source(str(url), title):
                self._job.context.writer.source(url, title)
            case model.Finish():
                self._end_part()

    async def add_file(self, file: model.File) -> None:
        context = self._job.context
        name = f"generated{guess_extension(file.media_type) or ''}"
        url = await self._job.host.invoke(context.save_file, file.content, file.media_type, name)
        self._end_part()
        context.writer.file(url, file.media_type)

    def _add_delta(self, kind: str, delta: str) -> None:
        if kind != self._kind:
            self._end_part()
            self._kind, self._part_id = kind, str(len(self._transcript.parts))
            self._transcript.emit({"type": f"{kind}-start", "id": self._part_id})
        self._transcript.emit_delta(f"{kind}-delta", "id", self._part_id, delta)

    def _end_part(self) -> None:
        if self._kind:
            self._transcript.emit({"type": f"{self._kind}-end", "id": self._part_id})
            self._kind = ""

    def _start_call(self, event: model.CallStart) -> None:
        self._end_part()
        # Providers reuse ids from step to step, and some pack a signature into them.
        usable = PLAIN_ID.fullmatch(event.id) and not self._transcript.fold.tool(event.id)
        call_id = event.id if usable else f"call_{token_urlsafe(12)}"
        # A name that the model made up still goes back to the provider, which checks its form.
        name = re.sub(r"[^A-Za-z0-9_-]", "_", event.name)[:64] or "unnamed"
        keys: Json = {"toolCallId": call_id, "toolName": name}
        if event.by_provider:
            keys["providerExecuted"] = True
        elif tool := self._job.tools.get(name):
            keys |= {"title": tool.title, **({"dynamic": True} if tool.is_dynamic else {})}
        self._calls[event.id] = ModelCall(keys, {} if usable else {"providerId": event.id})
        self._transcript.emit({"type": "tool-input-start", **keys})
