"""What tools return, as JSON."""

from typing import Any

from django.db.models import Model, QuerySet
from django.db.models.fields.files import FieldFile
from django.utils.functional import Promise
from pydantic_core import to_jsonable_python

from chat_stream.protocol import clean


def to_json(value: Any) -> Any:
    """Convert a value. This evaluates querysets, so it must not run on the event loop."""
    # Cleaned beforehand too, as pydantic refuses a lone surrogate in a key.
    return clean(to_jsonable_python(clean(value), fallback=_from_django, bytes_mode="base64"))


def _from_django(value: Any) -> Any:
    if isinstance(value, QuerySet):
        return list(value)
    if isinstance(value, Model):
        skipped = {"password", *value.get_deferred_fields()}
        names = [field.attname for field in value._meta.concrete_fields if field.attname not in skipped]
        return {name: getattr(value, name) for name in names}
    if isinstance(value, Promise | FieldFile):
        return str(value)
    raise TypeError(f"A value of type {type(value).__name__} cannot be turned into JSON.")
