"""Counting messages, tokens and money against quotas."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta
from math import ceil
from typing import Any

from django.db import IntegrityError
from django.db.models import F
from django.utils import timezone
from django.utils.timesince import timeuntil
from django.utils.translation import gettext as _

from chat_stream.assistants import Assistant
from chat_stream.conf import Quota, conf
from chat_stream.db import atomic, retrying
from chat_stream.engine.model import Usage
from chat_stream.errors import ChatError
from chat_stream.models import Meter
from chat_stream.store import rows
from chat_stream.store.owners import Owner

SITE = "site"
READINGS = ("resets_at", "messages", "tokens", "usd")


@dataclass(frozen=True, slots=True)
class Limit:
    """A quota and the meter that it reads."""

    meter: str
    quota: Quota
    user_id: Any = None
    code: str = "quota_exceeded"


def limits_for(assistant: Assistant, owner: Owner, *, from_browser: bool) -> list[Limit]:
    limits = [Limit(f"{SITE}/{quota.per}", quota) for quota in conf().SITE_QUOTAS]
    if owner.key:
        quotas = assistant.get_quotas(owner.user)
        limits += [Limit(f"{owner.key}/{assistant.name}/{each.per}", each, owner.user_id) for each in quotas]
    if from_browser and (rate := conf().RATE_LIMIT):
        limits.append(Limit(f"{owner.key}/{rate.per}", rate, owner.user_id, "rate_limited"))
    return limits


def spending_meters(limits: Iterable[Limit]) -> list[str]:
    return sorted({limit.meter for limit in limits if limit.quota.limits_spending})


class Meters:
    """The meters of some limits, locked until the transaction ends. Use it through `db.retrying`."""

    def __init__(self, limits: list[Limit]) -> None:
        self._limits = limits
        by_meter = {limit.meter: limit for limit in limits}
        self._meters = {key: _lock(by_meter[key]) for key in sorted(by_meter, key=_lock_order)}
        missing = [key for key, meter in self._meters.items() if not meter.pk]
        # A missing meter could not be locked in its turn. Whoever holds it by now may be waiting for ours.
        if len(missing) < len(self._meters) and any(rows.find(Meter, key=key) for key in missing):
            raise IntegrityError("A parallel turn has added a meter.")

    def check(self, *, messages: int) -> None:
        """Raise unless there is room for this many more messages, and something left to spend."""
        spent = [each for each in self._limits if _is_spent(each.quota, self._meters[each.meter], messages)]
        if spent:
            last = max(spent, key=lambda limit: self._meters[limit.meter].resets_at)
            raise _over_limit(last.code, self._meters[last.meter].resets_at)

    def save(self, *, messages: int) -> None:
        for meter in self._meters.values():
            meter.messages += messages
            if meter.pk:
                rows.update(Meter, meter.pk, **{name: getattr(meter, name) for name in READINGS})
            else:
                rows.insert(meter)


def spend(limits: list[Limit], *, messages: int) -> None:
    """Check the limits and count the messages, in a transaction of its own."""

    def count() -> None:
        meters = Meters(limits)
        meters.check(messages=messages)
        meters.save(messages=messages)

    if limits:
        retrying(count)


def charge(usage_by_meter: Mapping[str, list[Usage]]) -> None:
    for key in sorted(usage_by_meter, key=_lock_order):
        tokens = sum(usage.input_tokens + usage.output_tokens for usage in usage_by_meter[key])
        usd = sum(usage.cost or 0 for usage in usage_by_meter[key])
        Meter.objects.filter(key=key).update(tokens=F("tokens") + tokens, usd=F("usd") + usd)


def prune() -> None:
    """A meter whose period is over says only who was here."""
    with atomic():
        Meter.objects.filter(resets_at__lt=timezone.now()).delete()


def _lock_order(key: str) -> tuple[bool, str]:
    """One order everywhere rules out deadlocks. Everyone wants the site's meters, so they come last."""
    return key.startswith(f"{SITE}/"), key


def _lock(limit: Limit) -> Meter:
    now = timezone.now()
    found = rows.find(Meter, lock=True, key=limit.meter)
    if found and found.resets_at > now:
        return found
    resets_at = _period_end(now, limit.quota.per)
    return Meter(pk=found.pk if found else None, key=limit.meter, user_id=limit.user_id, resets_at=resets_at)


def _period_end(now: datetime, period: str) -> datetime:
    minute = now.replace(second=0, microsecond=0)
    if period == "minute":
        return minute + timedelta(minutes=1)
    local = minute.astimezone(timezone.get_default_timezone()) if timezone.is_aware(now) else minute
    if period == "hour":
        return minute + timedelta(minutes=60 - local.minute)
    midnight = local.replace(hour=0, minute=0)
    if period == "day":
        return midnight + timedelta(days=1)
    return (midnight.replace(day=1) + timedelta(days=32)).replace(day=1)


def _is_spent(quota: Quota, meter: Meter, messages: int) -> bool:
    return (
        (messages > 0 and quota.messages is not None and meter.messages + messages > quota.messages)
        or (quota.tokens is not None and meter.tokens >= quota.tokens)
        or (quota.usd is not None and meter.usd >= quota.usd)
    )


def _over_limit(code: str, resets_at: datetime) -> ChatError:
    now = timezone.now()
    seconds = max(ceil(resets_at.timestamp() - now.timestamp()), 1)
    # `timeuntil` rounds down to the minute.
    wait = timeuntil(now + timedelta(seconds=seconds + 59), now)
    message = _("The limit has been reached. Try again in %(wait)s.") % {"wait": wait}
    return ChatError(code, message, status=429, retry_after=seconds)
