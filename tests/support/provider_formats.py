"""What a scripted provider can say, and how each of the three stream formats spells it."""

import json
import uuid
from dataclasses import dataclass


class Say:
    """Text, one event a piece, `gap` seconds apart."""

    def __init__(self, *pieces, gap=0.0):
        self.pieces, self.gap = pieces, gap


class Think:
    """Reasoning. Only Anthropic's format carries the signature."""

    def __init__(self, *pieces, gap=0.0, signature="c2lnbmVk"):
        self.pieces, self.gap, self.signature = pieces, gap, signature


class Call:
    """A tool call. `arguments` is a dict, a string (which need not be JSON), or a list of pieces of one.

    Gemini's format sends the arguments whole, so they must be JSON there. Only it carries the signature.
    """

    def __init__(self, name, arguments=None, *, id=None, gap=0.0, signature=None):
        if not isinstance(arguments, str | list):
            arguments = json.dumps(arguments or {})
        if isinstance(arguments, str):
            middle = len(arguments) // 2
            arguments = [arguments[:middle], arguments[middle:]]
        self.name, self.pieces, self.id, self.gap, self.signature = name, arguments, id, gap, signature


@dataclass
class End:
    """The finish, which is added to a reply that has none.

    `reason` is stop, tool-calls, length, content-filter or the provider's own word. By default it follows
    from what was sent, and `output_tokens` is the number of pieces.
    """

    reason: str | None = None
    input_tokens: int = 10
    output_tokens: int | None = None
    cached_tokens: int = 0
    usage: bool = True


class Format:
    done = b""

    def __init__(self, model):
        self.model = model
        self.calls = 0
        self.pieces = 0

    def frames(self, events):
        lines = (
            event if isinstance(event, str) else json.dumps(event, separators=(",", ":")) for event in events
        )
        return "".join(map(self.frame, lines)).encode()

    def frame(self, line):
        return f"data: {line}\n\n"

    def open(self):
        return []

    def events(self, step):
        self.pieces += len(step.pieces)
        self.calls += isinstance(step, Call)
        return {Say: self.say, Think: self.think, Call: self.call}[type(step)](step)

    def close(self, end):
        reason = end.reason or ("tool-calls" if self.calls else "stop")
        output_tokens = self.pieces if end.output_tokens is None else end.output_tokens
        return self.finish(self.reasons.get(reason, reason), end, output_tokens)


class OpenAI(Format):
    done = b"data: [DONE]\n\n"
    reasons = {"tool-calls": "tool_calls", "content-filter": "content_filter"}

    def chunk(self, **rest):
        return {
            "id": "chatcmpl-1",
            "object": "chat.completion.chunk",
            "created": 1,
            "model": self.model,
            **rest,
        }

    def delta(self, finish_reason=None, **delta):
        return self.chunk(choices=[{"index": 0, "delta": delta, "finish_reason": finish_reason}])

    def open(self):
        return [self.delta(role="assistant", content="")]

    def say(self, step):
        return [self.delta(content=piece) for piece in step.pieces]

    def think(self, step):
        return [self.delta(reasoning_content=piece) for piece in step.pieces]

    def call(self, step):
        function = {"name": step.name, "arguments": ""}
        start = {"id": step.id or f"call_{uuid.uuid4().hex[:12]}", "type": "function", "function": function}
        parts = [start, *({"function": {"arguments": piece}} for piece in step.pieces)]
        return [self.delta(tool_calls=[{"index": self.calls - 1, **part}]) for part in parts]

    def finish(self, reason, end, output_tokens):
        yield self.delta(reason)
        if end.usage:
            usage = {
                "prompt_tokens": end.input_tokens,
                "completion_tokens": output_tokens,
                "total_tokens": end.input_tokens + output_tokens,
                "prompt_tokens_details": {"cached_tokens": end.cached_tokens},
            }
            yield self.chunk(choices=[], usage=usage)

    def error(self, status, message):
        return {"error": {"message": message, "type": "error", "param": None, "code": None}}


class Anthropic(Format):
    reasons = {
        "stop": "end_turn",
        "tool-calls": "tool_use",
        "length": "max_tokens",
        "content-filter": "refusal",
    }
    index = -1
    open_type = None

    def frame(self, line):
        return f"event: {json.loads(line)['type']}\ndata: {line}\n\n"

    def open(self):
        message = {"id": "msg_1", "type": "message", "role": "assistant", "model": self.model, "content": []}
        return [{"type": "message_start", "message": {**message, "usage": {}}}]

    def start(self, **block):
        yield from self.stop()
        self.index += 1
        self.open_type = block["type"]
        yield {"type": "content_block_start", "index": self.index, "content_block": block}

    def stop(self):
        if self.open_type:
            self.open_type = None
            yield {"type": "content_block_stop", "index": self.index}

    def delta(self, **delta):
        return {"type": "content_block_delta", "index": self.index, "delta": delta}

    def say(self, step):
        if self.open_type != "text":
            yield from self.start(type="text", text="")
        yield from (self.delta(type="text_delta", text=piece) for piece in step.pieces)

    def think(self, step):
        yield from self.start(type="thinking", thinking="", signature="")
        yield from (self.delta(type="thinking_delta", thinking=piece) for piece in step.pieces)
        yield self.delta(type="signature_delta", signature=step.signature)

    def call(self, step):
        call_id = step.id or f"toolu_{uuid.uuid4().hex[:12]}"
        yield from self.start(type="tool_use", id=call_id, name=step.name, input={})
        yield from (self.delta(type="input_json_delta", partial_json=piece) for piece in step.pieces)

    def finish(self, reason, end, output_tokens):
        yield from self.stop()
        usage = {
            "input_tokens": end.input_tokens - end.cached_tokens,
            "cache_read_input_tokens": end.cached_tokens,
            "output_tokens": output_tokens,
        }
        yield {"type": "message_delta", "delta": {"stop_reason": reason}, "usage": usage if end.usage else {}}
        yield {"type": "message_stop"}

    def error(self, status, message):
        return {"type": "error", "error": {"type": "api_error", "message": message}}


class Gemini(Format):
    reasons = {"stop": "STOP", "tool-calls": "STOP", "length": "MAX_TOKENS", "content-filter": "SAFETY"}

    def frame(self, line):
        return f"data: {line}\r\n\r\n"

    def part(self, part, **rest):
        return {"candidates": [{"content": {"parts": [part], "role": "model"}, "index": 0, **rest}]}

    def say(self, step):
        return [self.part({"text": piece}) for piece in step.pieces]

    def think(self, step):
        return [self.part({"text": piece, "thought": True}) for piece in step.pieces]

    def call(self, step):
        part = {"functionCall": {"name": step.name, "args": json.loads("".join(step.pieces))}}
        return [self.part(part | ({"thoughtSignature": step.signature} if step.signature else {}))]

    def finish(self, reason, end, output_tokens):
        usage = {
            "promptTokenCount": end.input_tokens,
            "cachedContentTokenCount": end.cached_tokens,
            "candidatesTokenCount": output_tokens,
            "totalTokenCount": end.input_tokens + output_tokens,
        }
        return [
            self.part({"text": ""}, finishReason=reason) | ({"usageMetadata": usage} if end.usage else {})
        ]

    def error(self, status, message):
        return {"error": {"code": status, "message": message, "status": "ERROR"}}


def format_for(path, body):
    wire = Gemini if "streamGenerateContent" in path else Anthropic if path.endswith("/messages") else OpenAI
    return wire(body.get("model"))
