"""JSON that PostgreSQL will store and the browser will parse."""

import math
import re
from typing import Any

import pydantic_core

Json = dict[str, Any]

MAX_DEPTH = 64

_UNSTORABLE = re.compile("[\0\ud800-\udfff]")


def dumps(value: Any) -> bytes:
    return pydantic_core.to_json(value, inf_nan_mode="null")


def loads(text: bytes | str) -> Any:
    """Parse strict JSON. NaN and lone surrogates raise `ValueError`, as bad syntax does."""
    return pydantic_core.from_json(text, allow_inf_nan=False, cache_strings="keys")


def clean_text(text: str) -> str:
    """Join surrogate pairs, and replace NUL and lone surrogates with U+FFFD."""
    if (text.isascii() and "\0" not in text) or not _UNSTORABLE.search(text):
        return text
    return text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace").replace("\0", "\ufffd")


def clean(value: Any) -> Any:
    """Copy a JSON value, mending whatever would break the database or the client."""
    return _clean(value, MAX_DEPTH)


def _clean(value: Any, levels_left: int) -> Any:
    if isinstance(value, str):
        return clean_text(value)
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if not isinstance(value, dict | list | tuple):
        return value
    if not levels_left:
        raise ValueError(f"JSON is nested more than {MAX_DEPTH} levels deep.")
    if isinstance(value, dict):
        return {_clean_key(key, value): _clean(item, levels_left - 1) for key, item in value.items()}
    return [_clean(item, levels_left - 1) for item in value]


def _clean_key(key: Any, owner: Json) -> str:
    # The client's guard against prototype pollution rejects a whole chunk over one of these keys.
    if key == "__proto__" or (key == "constructor" and _trips_the_guard(owner[key])):
        while key in owner:
            key += "_"
    return clean_text(str(key))


def _trips_the_guard(constructor: Any) -> bool:
    # Early clients also throw when they look for `prototype` in null.
    return constructor is None or (isinstance(constructor, dict) and "prototype" in constructor)


def pick(source: Json, *keys: str) -> Json:
    """Those of the keys that have a value. The client refuses null for an optional field."""
    return {key: source[key] for key in keys if source.get(key) is not None}


def without(source: Json, *keys: str) -> Json:
    return {key: value for key, value in source.items() if key not in keys}
