"""What a scripted provider can say, and how each stream format spells it."""

import copy
import json
import struct
import uuid
import zlib
from dataclasses import dataclass


class Say:
    """Text, one event a piece, `gap` seconds apart."""

    def __init__(self, *pieces, gap=0.0):
        self.pieces, self.gap = pieces, gap


class Think:
    """Reasoning. OpenAI's chat format and Gemini's do not carry the signature."""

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
    content_type = "text/event-stream"
    done = b""

    def __init__(self, model):
        self.model = model
        self.calls = 0
        self.pieces = 0

    def frames(self, events):
        lines = (
            event if isinstance(event, str) else json.dumps(event, separators=(",", ":")) for event in events
        )
        return b"".join(map(self.frame, lines))

    def frame(self, line):
        return f"data: {line}\n\n".encode()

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


class Azure(OpenAI):
    def open(self):
        return [self.chunk(choices=[], id="", object="", prompt_filter_results=[]), *super().open()]

    def delta(self, finish_reason=None, **delta):
        chunk = super().delta(finish_reason, **delta)
        chunk["choices"][0]["content_filter_results"] = {"hate": {"filtered": False, "severity": "safe"}}
        return chunk


class Responses(Format):
    """OpenAI's Responses API, which says each item twice more once it is whole."""

    reasons = {"length": "max_output_tokens", "content-filter": "content_filter"}
    error = OpenAI.error

    def __init__(self, model):
        super().__init__(model)
        self.output = []
        self.is_open = False
        self.sent = 0

    def frame(self, line):
        return Anthropic.frame(self, line)

    def event(self, kind, **fields):
        self.sent += 1
        return copy.deepcopy({"type": f"response.{kind}", **fields, "sequence_number": self.sent})

    def response(self, status, **rest):
        facts = {"id": "resp_1", "object": "response", "created_at": 1, "model": self.model}
        return {**facts, "status": status, "output": self.output, **rest}

    def open(self):
        return [
            self.event(kind, response=self.response("in_progress")) for kind in ("created", "in_progress")
        ]

    def start(self, kind, **item):
        yield from self.stop()
        self.output.append({"id": f"{kind}_{len(self.output)}", "type": kind, **item})
        self.is_open = True
        yield self.event("output_item.added", output_index=len(self.output) - 1, item=self.output[-1])

    def stop(self):
        if self.is_open:
            self.is_open = False
            yield self.event("output_item.done", output_index=len(self.output) - 1, item=self.output[-1])

    def deltas(self, kind, step, **rest):
        place = {"item_id": self.output[-1]["id"], "output_index": len(self.output) - 1, **rest}
        for piece in step.pieces:
            yield self.event(f"{kind}.delta", delta=piece, obfuscation="x" * (self.sent % 7), **place)

    def say(self, step):
        if not (self.is_open and self.output[-1]["type"] == "message"):
            content = [{"type": "output_text", "text": "", "annotations": []}]
            yield from self.start("message", role="assistant", status="completed", content=content)
        self.output[-1]["phase"] = "final_answer"
        self.output[-1]["content"][0]["text"] += "".join(step.pieces)
        yield from self.deltas("output_text", step, content_index=0, logprobs=[])

    def think(self, step):
        yield from self.start("reasoning", summary=[], encrypted_content=step.signature)
        self.output[-1]["summary"] = [{"type": "summary_text", "text": "".join(step.pieces)}]
        yield from self.deltas("reasoning_summary_text", step, summary_index=0)

    def call(self, step):
        for item in self.output:
            if item["type"] == "message":
                item["phase"] = "commentary"
        call_id = step.id or f"call_{uuid.uuid4().hex[:12]}"
        yield from self.start("function_call", call_id=call_id, name=step.name, arguments="")
        self.output[-1]["arguments"] = "".join(step.pieces)
        yield from self.deltas("function_call_arguments", step)

    def finish(self, reason, end, output_tokens):
        yield from self.stop()
        usage = {
            "input_tokens": end.input_tokens,
            "input_tokens_details": {"cached_tokens": end.cached_tokens},
            "output_tokens": output_tokens,
            "total_tokens": end.input_tokens + output_tokens,
        }
        status = "completed" if reason in ("stop", "tool-calls") else "incomplete"
        details = {"reason": reason} if status == "incomplete" else None
        response = self.response(status, incomplete_details=details, usage=usage if end.usage else None)
        yield self.event(status, response=response)


class Blocks(Format):
    """A format of numbered blocks, of which one is open at a time."""

    index = -1
    open_type = None

    def next_block(self, kind):
        yield from self.stop()
        self.index += 1
        self.open_type = kind

    def stop(self):
        if self.open_type:
            self.open_type = None
            yield self.block_end()


class Anthropic(Blocks):
    reasons = {
        "stop": "end_turn",
        "tool-calls": "tool_use",
        "length": "max_tokens",
        "content-filter": "refusal",
    }

    def frame(self, line):
        return f"event: {json.loads(line)['type']}\ndata: {line}\n\n".encode()

    def open(self):
        message = {"id": "msg_1", "type": "message", "role": "assistant", "model": self.model, "content": []}
        return [{"type": "message_start", "message": {**message, "usage": {}}}]

    def start(self, **block):
        yield from self.next_block(block["type"])
        yield {"type": "content_block_start", "index": self.index, "content_block": block}

    def block_end(self):
        return {"type": "content_block_stop", "index": self.index}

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
        return f"data: {line}\r\n\r\n".encode()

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


class Bedrock(Blocks):
    """The Converse API. An event's `type` goes in the headers of its binary frame."""

    content_type = "application/vnd.amazon.eventstream"
    reasons = {**Anthropic.reasons, "content-filter": "content_filtered"}

    def frame(self, line):
        event = json.loads(line)
        kind = event.pop("type")
        fields = {":event-type": kind, ":content-type": "application/json", ":message-type": "event"}
        if kind == "error":
            event = event["error"]
            fields = {":exception-type": "serviceUnavailableException", ":message-type": "exception"}
        headers = b"".join(
            bytes([len(name)]) + name.encode() + struct.pack(">BH", 7, len(value)) + value.encode()
            for name, value in fields.items()
        )
        payload = json.dumps(event | {"p": "abcdefgh"[: len(line) % 8]}, separators=(",", ":")).encode()
        frame = struct.pack(">II", len(headers) + len(payload) + 16, len(headers))
        frame += struct.pack(">I", zlib.crc32(frame)) + headers + payload
        return frame + struct.pack(">I", zlib.crc32(frame))

    def open(self):
        return [{"type": "messageStart", "role": "assistant"}]

    def block_end(self):
        return {"type": "contentBlockStop", "contentBlockIndex": self.index}

    def delta(self, **delta):
        return {"type": "contentBlockDelta", "contentBlockIndex": self.index, "delta": delta}

    def say(self, step):
        if self.open_type != "text":
            yield from self.next_block("text")
        yield from (self.delta(text=piece) for piece in step.pieces)

    def think(self, step):
        yield from self.next_block("reasoning")
        yield from (self.delta(reasoningContent={"text": piece}) for piece in step.pieces)
        yield self.delta(reasoningContent={"signature": step.signature})

    def call(self, step):
        yield from self.next_block("call")
        use = {"toolUseId": step.id or f"tooluse_{uuid.uuid4().hex[:12]}", "name": step.name}
        yield {"type": "contentBlockStart", "contentBlockIndex": self.index, "start": {"toolUse": use}}
        yield from (self.delta(toolUse={"input": piece}) for piece in step.pieces)

    def finish(self, reason, end, output_tokens):
        yield from self.stop()
        yield {"type": "messageStop", "stopReason": reason}
        if end.usage:
            usage = {
                "inputTokens": end.input_tokens - end.cached_tokens,
                "cacheReadInputTokens": end.cached_tokens,
                "outputTokens": output_tokens,
                "totalTokens": end.input_tokens + output_tokens,
            }
            yield {"type": "metadata", "usage": usage, "metrics": {"latencyMs": 1}}

    def error(self, status, message):
        return {"message": message}


PATHS = {
    ":streamGenerateContent": Gemini,
    "/messages": Anthropic,
    "/responses": Responses,
    "/converse-stream": Bedrock,
    "/openai/": Azure,
}


def format_for(path, body):
    return next((wire for mark, wire in PATHS.items() if mark in path), OpenAI)(body.get("model"))
