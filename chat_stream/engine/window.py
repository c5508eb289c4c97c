"""Fitting a prompt into a model's context window."""

from math import ceil

from chat_stream.engine.files import as_plain_text
from chat_stream.engine.model import PromptMessage
from chat_stream.engine.prompt import shorten
from chat_stream.engine.usage import BYTES_PER_TOKEN
from chat_stream.protocol import Json, dumps

DEFAULT_WINDOW = 128_000
PROMPT_SHARE = 0.85
"""The rest is left for the answer and for error in our estimates."""
MEDIA_TOKENS = 2_000
SQUEEZED_RESULT_CHARS = 400


def prompt_budget(window: int | None) -> int:
    return int((window or DEFAULT_WINDOW) * PROMPT_SHARE)


def estimate(value: object) -> int:
    return len(dumps(value)) // BYTES_PER_TOKEN


def file_tokens(part: Json) -> int:
    if part["mediaType"].startswith("text/"):
        return int(part.get("private", {}).get("size", 0)) // BYTES_PER_TOKEN
    return MEDIA_TOKENS


def fit(messages: list[PromptMessage], budget: int) -> tuple[list[PromptMessage], int]:
    """Return the messages that fit and their estimated tokens. The last turn is always kept.

    Whole turns go, oldest first, so a call stays with its result. They go a quarter of the budget at a
    time, so the start of the prompt holds still, and stays cached, for many turns.
    """
    sizes = [_size(message) for message in messages]
    excess = sum(sizes) - budget
    if excess <= 0:
        return messages, sum(sizes)
    stride = max(budget // 4, 1)
    to_drop = ceil(excess / stride) * stride
    start = dropped = 0
    for index, message in enumerate(messages):
        if message["role"] == "user":
            start = index
            if dropped >= to_drop:
                break
        dropped += sizes[index]
    return _squeeze(messages[start:], sum(sizes[start:]), budget)


def _size(message: PromptMessage) -> int:
    content = message.get("content")
    files = [part for part in content if part["type"] == "attachment"] if isinstance(content, list) else []
    return estimate(message) + sum(map(file_tokens, files))


def _squeeze(messages: list[PromptMessage], size: int, budget: int) -> tuple[list[PromptMessage], int]:
    """When one turn is too long by itself, shorten its tool results, oldest first."""
    for index, message in enumerate(messages):
        if size > budget and message["role"] == "tool":
            share = 1 - (size - budget) / _size(message)
            messages[index] = {**message, "content": _squeezed(message["content"], share)}
            size += _size(messages[index]) - _size(message)
    return messages, size


def _squeezed(content: str | list[Json], share: float) -> str:
    if not isinstance(content, str):
        content = as_plain_text(content)
    return shorten(content, max(int(len(content) * share), SQUEEZED_RESULT_CHARS))
