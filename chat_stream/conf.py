"""The `CHAT_STREAM` setting."""

from dataclasses import dataclass
from datetime import timedelta
from decimal import Decimal
from functools import cache
from typing import Annotated, Any, Literal

from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django.core.signals import setting_changed
from django.dispatch import receiver
from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeFloat,
    PositiveFloat,
    PositiveInt,
    ValidationError,
)

from chat_stream.engine.files import MEDIA_TYPES
from chat_stream.engine.tools import describe_problems

MEGABYTE = 1024 * 1024


class Quota(BaseModel):
    """The most that may be used in each calendar minute, hour, day or month."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    per: Literal["minute", "hour", "day", "month"]
    messages: Annotated[int, Field(ge=0)] | None = None
    tokens: Annotated[int, Field(ge=0)] | None = None
    usd: Annotated[Decimal, Field(ge=0)] | None = None

    @property
    def limits_spending(self) -> bool:
        return self.tokens is not None or self.usd is not None


@dataclass(frozen=True, slots=True)
class Attachments:
    """What visitors may attach to a message."""

    types: tuple[str, ...] | list[str] = (*MEDIA_TYPES, "text/*")
    max_mb: float = 10
    max_count: int = 5


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    SDK_VERSION: Literal[5, 6, 7] | None = None
    CHANNEL_LAYER: str = "chat_stream"
    STORAGE: str = "default"
    IMAGE_PREFIXES: list[str] = []

    RATE_LIMIT: Quota | None = Quota(messages=120, per="minute")
    SITE_QUOTAS: list[Quota] = []
    MAX_RUNS_PER_OWNER: PositiveInt = 10
    MAX_RUNS_PER_PROCESS: PositiveInt = 1000
    MAX_READERS_PER_OWNER: PositiveInt = 128
    MAX_BODY_BYTES: PositiveInt = 32 * MEGABYTE
    MAX_MESSAGE_CHARS: PositiveInt = 100_000
    MAX_RUN_BYTES: PositiveInt = 8 * MEGABYTE
    MAX_UNSENT_UPLOADS: PositiveInt = 50
    TOOL_THREADS: PositiveInt = 32

    HEARTBEAT_SECONDS: PositiveFloat = 15
    LEASE_SECONDS: PositiveFloat = 15
    SHUTDOWN_SECONDS: NonNegativeFloat = 20
    CHUNK_RETENTION: timedelta = timedelta(hours=24)
    CHAT_RETENTION: timedelta | None = None


@cache
def conf() -> Settings:
    try:
        return Settings.model_validate(getattr(settings, "CHAT_STREAM", {}))
    except ValidationError as error:
        raise ImproperlyConfigured(f"The CHAT_STREAM setting is wrong. {describe_problems(error)}") from None


@receiver(setting_changed)
def _forget(setting: str, **kwargs: Any) -> None:
    if setting == "CHAT_STREAM":
        conf.cache_clear()
