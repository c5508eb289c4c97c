"""One record for each model call."""

from collections import defaultdict

from django.contrib.auth import get_user_model

from chat_stream.engine.model import Usage
from chat_stream.engine.usage import COUNTS, usage_from_json
from chat_stream.models import ModelCall, Run
from chat_stream.protocol import loads
from chat_stream.store import quotas, rows
from chat_stream.store.journal import Write


def record(writes: list[Write]) -> None:
    charges: dict[str, list[Usage]] = defaultdict(list)
    for write in writes:
        for call in write.calls:
            context, usage = loads(write.run.context), usage_from_json(call["usage"])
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


def _user_id(run: Run, user_id: str | None) -> str | None:
    """A held run shows that its user still exists. Without one, the user may have been erased."""
    if run.pk or (user_id and get_user_model()._base_manager.filter(pk=user_id).exists()):
        return user_id
    return None
