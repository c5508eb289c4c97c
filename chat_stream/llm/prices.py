"""What LiteLLM's bundled catalogue says of a model, and what a response used."""

from decimal import Decimal
from typing import Any

import litellm

from chat_stream.engine.model import ModelInfo, Usage


def info_for(name: str) -> ModelInfo:
    # `litellm.get_model_info` asks some providers over the network.
    name = litellm.model_alias_map.get(name, name)
    parts = name.split("/")
    # Between the provider and the model there may be a route or a region.
    names = [*("/".join(parts[start:]) for start in range(len(parts))), f"{parts[0]}/{parts[-1]}"]
    entry: dict[str, Any] = next((litellm.model_cost[key] for key in names if _describes(key, name)), {})
    lists_abilities = any(key.startswith("supports_") for key in entry)
    return ModelInfo(
        context_window=entry.get("max_input_tokens"),
        input_price=_dollars(entry.get("input_cost_per_token")),
        output_price=_dollars(entry.get("output_cost_per_token")),
        takes_images=bool(entry.get("supports_vision", not lists_abilities)),
        takes_pdfs=bool(entry.get("supports_pdf_input", not lists_abilities)),
        provider=parts[0] if len(parts) > 1 else entry.get("litellm_provider", ""),
    )


def _describes(key: str, name: str) -> bool:
    """A name without its provider counts only if the entry is that provider's."""
    entry = litellm.model_cost.get(key)
    provider = name.partition("/")[0]
    return entry is not None and (key == name or entry.get("litellm_provider", provider).startswith(provider))


def usage_of(model: str, counts: Any, cost: float | None, *, estimated: bool) -> Usage:
    # LiteLLM gives a cost of zero both for a free model and for one that it has no price for.
    priced = bool(cost) or (cost is not None and info_for(model).input_price is not None)
    return Usage(
        input_tokens=counts.prompt_tokens or 0,
        output_tokens=counts.completion_tokens or 0,
        cached_tokens=getattr(counts.prompt_tokens_details, "cached_tokens", None) or 0,
        reasoning_tokens=getattr(counts.completion_tokens_details, "reasoning_tokens", None) or 0,
        cost=_dollars(cost) if priced else None,
        estimated=estimated,
    )


def _dollars(amount: float | None) -> Decimal | None:
    # Twelve digits leave out the noise of floating-point sums.
    return None if amount is None else Decimal(f"{amount:.12g}")
