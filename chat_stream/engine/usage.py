"""Token counts: estimating, adding up, and their form in the log."""

from collections.abc import Iterable
from decimal import Decimal

from chat_stream.engine.model import Usage
from chat_stream.protocol import Json

BYTES_PER_TOKEN = 3
"""On the high side for English and about right for Chinese. A tokenizer would cost more than the call."""

COUNTS = {
    "input_tokens": "inputTokens",
    "output_tokens": "outputTokens",
    "cached_tokens": "cachedTokens",
    "reasoning_tokens": "reasoningTokens",
}


def usage_to_json(usage: Usage) -> Json:
    counts = {key: getattr(usage, name) for name, key in COUNTS.items()}
    return {**counts, "cost": None if usage.cost is None else str(usage.cost), "estimated": usage.estimated}


def usage_from_json(data: Json) -> Usage:
    cost = None if data.get("cost") is None else Decimal(data["cost"])
    return Usage(**{name: data[key] for name, key in COUNTS.items()}, cost=cost, estimated=data["estimated"])


def total(usages: Iterable[Usage]) -> Usage:
    """Add up calls. One unknown price makes the total unknown."""
    calls = list(usages)
    costs = [call.cost for call in calls if call.cost is not None]
    return Usage(
        **{name: sum(getattr(call, name) for call in calls) for name in COUNTS},
        cost=sum(costs, Decimal()) if len(costs) == len(calls) else None,
        estimated=any(call.estimated for call in calls),
    )
