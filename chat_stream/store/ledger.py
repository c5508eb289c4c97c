"""One record for each model call."""

import logging
from collections import defaultdict
from functools import cache

from chat_stream.engine.model import Usage
from chat_stream.engine.usage import COUNTS, usage_from_json
from chat_stream.models import ModelCall, Run
from chat_stream.protocol import loads
from chat_stream.store import quotas, rows
from chat_stream.store.journal import Write
from chat_stream.store.owners import user_exists

logger = logging.getLogger("chat_stream")


def record(writes: list[Write]) -> None:
    charges: dict[str, list[Usage]] = defaultdict(list)
    for write in writes:
        for call in write.calls:
            context, usage = loads(write.run.context), usage_from_json(call["usage"])
            if context["meters"] and usage.cost is None:
                _warn_unpriced(call["model"])
            for meter in context["meters"]:
                charges[meter].append(usage)
            rows.insert(
                ModelCall(
                    run_id=write.run.pk,
                    user_id=_user_id(write.run, context["user"]),
                    assistant=context["assistant"],
                    model=call["model"][:200],
                    **{name: getattr(usage, name) for name in (*COUNTS, "cost", "estimated")},
                    failed=bool(call["private"].get("error")),
                    first_token_ms=call["private"].get("firstTokenMs"),
                    duration_ms=max(call["private"]["durationMs"], 0),
                )
            )
    quotas.charge(charges)


@cache
def _warn_unpriced(model: str) -> None:
    message = "%s has no known price, so its calls count nothing against a quota in dollars"
    logger.warning(message, model, extra={"event": "model_unpriced"})


def _user_id(run: Run, user_id: str | None) -> str | None:
    """A held run shows that its user still exists. Without one, the user may have been erased."""
    if run.pk or (user_id and user_exists(user_id)):
        return user_id
    return None
