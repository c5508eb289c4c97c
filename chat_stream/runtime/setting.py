"""The circumstances of a request, carried to its run and to any run that continues it."""

from datetime import timedelta, tzinfo
from datetime import timezone as fixed_offset
from typing import Any
from zoneinfo import ZoneInfo

from django.apps import apps
from django.conf import settings
from django.db.models import Model
from django.utils import timezone, translation
from django.utils.translation import gettext as _
from pydantic import ValidationError

from chat_stream.assistants import Assistant
from chat_stream.engine.serialize import to_json
from chat_stream.engine.tools import describe_problems
from chat_stream.errors import ChatError
from chat_stream.protocol import Json, dumps

MAX_EXTRA_BYTES = 64 * 1024


def capture(assistant: Assistant, fields: Json | None = None, about: Json | None = None) -> Json:
    """The current language and time zone, and a request's extra `fields` if the assistant takes any."""
    zone = timezone.get_current_timezone()
    offset = zone.utcoffset(None) or timedelta()
    saved: Json = {
        "language": translation.get_language() or settings.LANGUAGE_CODE,
        "timezone": zone.key if isinstance(zone, ZoneInfo) else offset.total_seconds(),
        "about": about,
    }
    if assistant.extra and fields is not None:
        if len(dumps(fields)) > MAX_EXTRA_BYTES:
            raise ChatError("too_large", _("The request's extra fields are too large."), status=413)
        try:
            assistant.extra.model_validate_json(dumps(fields))
        except ValidationError as error:
            raise ChatError("invalid_request", describe_problems(error)) from None
        # Kept as they came, since a model's dump does not always validate back to the same values.
        saved["extra"] = fields
    return saved


def refer_to(about: Any) -> Json:
    """A model instance is kept by its key and fetched afresh. Anything else is kept as JSON."""
    if isinstance(about, Model):
        return {"model": about._meta.label, "pk": str(about.pk)}
    return {"value": to_json(about)}


def activate(saved: Json) -> tuple[str, tzinfo]:
    name = saved["timezone"]
    zone = ZoneInfo(name) if isinstance(name, str) else fixed_offset(timedelta(seconds=name))
    timezone.activate(zone)
    translation.activate(saved["language"])
    return saved["language"], zone


def restore(saved: Json, assistant: Assistant) -> dict[str, Any]:
    """The `extra` and `about` of a context. This queries."""
    about = saved.get("about") or {}
    if "model" in about:
        about = {"value": apps.get_model(about["model"])._default_manager.filter(pk=about["pk"]).first()}
    extra = (
        assistant.extra and "extra" in saved and assistant.extra.model_validate_json(dumps(saved["extra"]))
    )
    return {"about": about.get("value"), "extra": extra or None}
