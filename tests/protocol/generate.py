"""Seeded chunk sequences."""

import itertools
import json
import random

from chat_stream.protocol import check_chunk, clean

ATTACHMENT = "attachment:0b7f6c1e-58a4-4a53-9d0b-3c2f1e6a7d90"
WORDS = ["", "a", "Hello ", "é", "你好", "🙂", "\n\n", '"', "\\", "data: [DONE]", "\u2028", "<b>"]
KEYS = ["a", "b", "type", "constructor", "prototype", "__proto__", "ü"]
USAGE = {"inputTokens": 1, "outputTokens": 2, "cachedTokens": 0, "reasoningTokens": 0, "estimated": False}


class Writer:
    """Writes an answer as a server might: whole parts, interleaved within each step."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.numbers = itertools.count()

    def answer(self):
        chunks = [{"type": "start", "messageId": "answer", "messageMetadata": self.maybe(self.object())}]
        chunks += self.maybe(list(self.whole_part())) or []
        for _ in range(self.random.randint(1, 3)):
            chunks += self.step()
        chunks += self.maybe([{"type": "abort", "reason": "stopped"}]) or []
        reason = self.random.choice([None, "stop", "tool-calls", "interrupted"])
        chunks.append({"type": "finish", "finishReason": reason, "messageMetadata": self.object()})
        return [check_chunk(chunk) for chunk in chunks]

    def noise(self):
        """A few steps with chunks dropped, repeated and swapped, which the client may well refuse."""
        start, *chunks, finish = self.answer()
        for _ in range(self.random.randint(1, 3)):
            here, there = (self.random.randrange(len(chunks)) for _ in range(2))
            match self.random.choice(["drop", "repeat", "swap", "reset"]):
                case "drop":
                    del chunks[here]
                case "repeat":
                    chunks.insert(there, chunks[here])
                case "swap":
                    chunks[here], chunks[there] = chunks[there], chunks[here]
                case "reset":
                    chunks.insert(here, {"type": "reset-step"})
        return [start, *chunks, finish]

    def step(self):
        makers = [self.text, self.call, self.call, self.whole_part, self.data]
        # Ids repeat from step to step, as some providers' do.
        parts = [self.random.choice(makers)(f"id-{index}") for index in range(self.random.randint(0, 5))]
        yield {"type": "start-step"}
        yield {"type": "model-call-start", "model": "m", "private": {"secret": 1}}
        while parts:
            part = self.random.choice(parts)
            if chunk := next(part, None):
                yield chunk
            else:
                parts.remove(part)
        yield {"type": "model-call-end", "model": "m", "usage": USAGE, "replay": self.maybe({"secret": 2})}
        yield {"type": "finish-step", "lateToolCallIds": self.maybe(["id-0"], 0.1)}

    def text(self, part_id):
        kind = self.random.choice(["text", "reasoning"])
        yield {"type": f"{kind}-start", "id": part_id, **self.provider_metadata()}
        for _ in range(self.random.randint(0, 4)):
            yield {"type": f"{kind}-delta", "id": part_id, "delta": self.word(), **self.provider_metadata()}
        end = {"type": f"{kind}-end", "id": part_id, **self.provider_metadata()}
        if kind == "text":
            source = {"type": "source", "sourceType": "url", "id": "s", "url": "https://example.com/"}
            end["citations"] = self.maybe([{"source": source}], 0.2)
        if self.maybe(True, 0.9):
            yield end

    def call(self, call_id):
        call = {"toolCallId": call_id, "dynamic": self.maybe(True, 0.3)}
        ran = {**call, "providerExecuted": self.maybe(True, 0.2), "private": self.maybe({"secret": 3})}
        opening = {
            **ran,
            "toolName": self.random.choice(["find", "get-time"]),
            "title": self.maybe("Title"),
            "toolMetadata": self.maybe(self.object(), 0.2),
        }
        arguments = self.object() | {"query": "some text"}
        text = json.dumps(arguments, ensure_ascii=False)
        fate = self.random.choice(["whole"] * 5 + ["invalid", "cut", "cut, then failed"])
        if fate.startswith("cut"):
            text = text[: self.random.choice([1, text.index("some"), -4, -1])]
        if fate != "whole" or self.maybe(True):
            yield {"type": "tool-input-start", **opening, **self.provider_metadata()}
            middle = self.random.choice([1, len(text)])
            for piece in (text[:middle], text[middle:]):
                yield {"type": "tool-input-delta", "toolCallId": call_id, "inputTextDelta": piece}
        if fate == "invalid":
            yield {"type": "tool-input-error", **opening, "input": self.value(), "errorText": "Bad input."}
        elif fate == "cut, then failed":
            yield {"type": "tool-output-error", **ran, "errorText": "Stopped."}
        elif fate == "whole":
            yield {"type": "tool-input-available", **opening, "input": arguments, **self.provider_metadata()}
            yield from self.approval(call, ran) if self.maybe(True, 0.4) else self.result(ran)

    def approval(self, call, ran):
        approval = {"approvalId": f"approval-{next(self.numbers)}"}
        yield {
            "type": "tool-approval-request",
            "toolCallId": call["toolCallId"],
            **approval,
            "reason": self.maybe("It moves money."),
            "isAutomatic": self.random.choice([None, True, False]),
            "approvalDescriptor": self.maybe(self.object(), 0.2),
        }
        approved = self.random.choice([None, True, False])
        if approved is not None:
            yield {
                "type": "tool-approval-response",
                **approval,
                "approved": approved,
                "reason": self.maybe("So"),
            }
        if approved:
            yield from self.result(ran)
        elif approved is False and self.maybe(True, 0.8):
            yield {"type": "tool-output-denied", **call}

    def result(self, ran):
        for _ in range(self.random.choice([0, 0, 2])):
            yield {"type": "tool-output-available", **ran, "output": self.value(), "preliminary": True}
        match self.random.choice(["output", "output", "error", "none"]):
            case "output":
                yield {
                    "type": "tool-output-available",
                    **ran,
                    "output": self.value(),
                    **self.provider_metadata(),
                }
            case "error":
                yield {
                    "type": "tool-output-error",
                    **ran,
                    "errorText": self.word(),
                    **self.provider_metadata(),
                }

    def whole_part(self, part_id="id"):
        file = {"url": self.random.choice([ATTACHMENT, "data:,x"]), "mediaType": "image/png"}
        choices = [
            {"type": "file", **file, "filename": self.maybe("a.png"), "private": self.maybe({"secret": 4})},
            {"type": "reasoning-file", **file},
            {
                "type": "source-url",
                "sourceId": part_id,
                "url": "https://example.com/",
                "title": self.maybe("T"),
            },
            {"type": "source-document", "sourceId": part_id, "mediaType": "text/plain", "title": "T"},
            {"type": "custom", "kind": "shop.note"},
        ]
        yield self.random.choice(choices) | self.provider_metadata()
        if self.maybe(True, 0.1):
            yield {"type": "steering-message", "id": part_id, "parts": [{"type": "text", "text": "Also"}]}

    def data(self, part_id):
        for _ in range(self.random.randint(1, 3)):
            yield {
                "type": self.random.choice(["data-a", "data-b"]),
                "id": self.maybe(part_id, 0.7),
                "data": self.value(),
                "transient": self.random.choice([None, None, True, False]),
            }
        yield {"type": "message-metadata", "messageMetadata": self.object()}

    def maybe(self, value, chance=0.5):
        return value if self.random.random() < chance else None

    def word(self):
        return self.random.choice(WORDS)

    def provider_metadata(self):
        return {"providerMetadata": self.maybe({"provider": self.object()}, 0.2)}

    def object(self, depth=2):
        return clean({key: self.value(depth) for key in self.random.sample(KEYS, self.random.randint(0, 3))})

    def value(self, depth=2):
        match self.random.randrange(4 if depth else 2):
            case 0:
                return self.random.choice([None, True, False, 0, -7, 1.5])
            case 1:
                return self.word()
            case 2:
                return [self.value(depth - 1) for _ in range(self.random.randint(0, 2))]
        return self.object(depth - 1)
