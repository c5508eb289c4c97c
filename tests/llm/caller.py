"""Calls the real model against the scripted provider, and folds its events as the step loop would."""

import asyncio
import itertools
import json
from dataclasses import dataclass, field, replace

from chat_stream.engine.model import (
    CallDelta,
    CallEnd,
    CallStart,
    Finish,
    ModelError,
    ModelRequest,
    Reasoning,
    Source,
    Text,
)
from tests.support.provider import MODELS, Bytes, Say, Sleep

OPENAI, ANTHROPIC, GEMINI, RESPONSES, AZURE, BEDROCK = MODELS.values()
TOOL = {
    "type": "function",
    "function": {
        "name": "weather",
        "parameters": {
            "type": "object",
            "properties": {"location": {"type": "string"}},
            "additionalProperties": False,
        },
    },
}


def chunk(finish_reason=None, **delta):
    choices = [{"index": 0, "delta": delta, "finish_reason": finish_reason}]
    return {"id": "c1", "object": "chat.completion.chunk", "created": 1, "model": "m", "choices": choices}


@dataclass
class Answer:
    events: list = field(default_factory=list)
    error: ModelError | None = None
    requests: list = field(default_factory=list)

    def of(self, kind):
        return [event for event in self.events if isinstance(event, kind)]

    @property
    def text(self):
        return "".join(event.delta for event in self.of(Text))

    @property
    def reasoning(self):
        return "".join(event.delta for event in self.of(Reasoning))

    @property
    def finish(self):
        assert self.error is None
        assert self.of(Finish) == self.events[-1:]
        return self.events[-1]

    @property
    def calls(self):
        return [(call.name, json.loads(self.arguments(call))) for call in self.of(CallStart)]

    @property
    def body(self):
        (request,) = self.requests
        return request.body

    def arguments(self, call):
        return "".join(event.delta for event in self.of(CallDelta) if event.id == call.id)

    def history(self):
        """This answer and its tools' results as prompt messages, after a trip through storage."""
        replays = {event.id: event.replay for event in self.of(CallEnd)}
        calls = [
            {
                "id": call.id,
                "type": "function",
                "function": {"name": call.name, "arguments": self.arguments(call)},
                "replay": replays[call.id],
            }
            for call in self.of(CallStart)
            if not call.by_provider
        ]
        message = {"role": "assistant", "content": self.text or None, "replay": self.finish.replay}
        message |= {"reasoning": self.reasoning} | ({"tool_calls": calls} if calls else {})
        results = [{"role": "tool", "tool_call_id": call["id"], "content": "Sunny"} for call in calls]
        return json.loads(json.dumps([message, *(results or [{"role": "user", "content": "Go on."}])]))


def folded(answer):
    """The events with neighbouring deltas joined, and without the call ids, which LiteLLM may make up."""
    events = []
    # Sources that come with every frame follow the first text, however much of it was merged.
    for kind, group in itertools.groupby((e for e in answer.events if not isinstance(e, Source)), type):
        if kind in (Text, Reasoning, CallDelta):
            events.append((kind, "".join(event.delta for event in group)))
        else:
            events += [replace(e, id="") if kind in (CallStart, CallEnd) else e for e in group]
    return events + answer.of(Source)


class Caller:
    def __init__(self, model, provider, run):
        self.model, self.provider, self.run = model, provider, run

    def request(self, name, script, *, history=(), options=None, **rest):
        messages = [{"role": "user", "content": script.marker}, *history]
        return ModelRequest(name, messages, options=self.provider.options(name) | (options or {}), **rest)

    def ask(self, name, *steps, **rest):
        script = self.provider.script(list(steps))
        answer = self.run(self.collect(self.request(name, script, **rest)))
        answer.requests = script.requests
        return answer

    def ask_in_pieces(self, name, data, cuts, rng):
        """Have these bytes arrive cut at these places, on a server that is now and then busy."""
        pieces = (data[a:b] for a, b in itertools.pairwise([0, *sorted(cuts), len(data)]))
        steps = [step for piece in pieces for step in (Sleep(0.002), Bytes(piece))]
        return self.ask(name, *steps, pace=lambda: asyncio.sleep(0.005) if rng.random() < 0.25 else None)

    def follow_up(self, name, answer, **rest):
        """The body of the request that comes after `answer`."""
        following = self.ask(name, Say("Done."), history=answer.history(), **{"tools": [TOOL], **rest})
        assert following.error is None
        return following.body

    async def collect(self, request):
        answer = Answer()
        try:
            async for event in self.model.stream(request):
                assert getattr(event, "delta", None) != ""
                answer.events.append(event)
        except ModelError as error:
            answer.error = error
        return answer
