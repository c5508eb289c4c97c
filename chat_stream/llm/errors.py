"""Sorts LiteLLM's exceptions into what the step loop needs to know."""

import contextlib
import email.utils
import math
import re
import time
from collections.abc import Mapping

import aiohttp
from litellm import exceptions

from chat_stream.engine.model import ModelError
from chat_stream.llm.feed import Feed

_LONGEST_DETAIL = 1000
_GEMINI_DELAY = re.compile(r'retryDelay\\?": ?\\?"(\d+(?:\.\d+)?)s')
_TOO_LONG = re.compile("context_length_exceeded|exceeds the context window")
_NO_CREDIT = re.compile(r"insufficient_quota|exceeded your current quota.*platform\.openai\.com", re.DOTALL)


def model_error(error: Exception, feed: Feed, *, began: bool) -> ModelError:
    """`began` says that LiteLLM had already given a chunk."""
    if isinstance(error, exceptions.MidStreamFallbackError) and error.original_exception:
        error = error.original_exception
    detail = f"{type(error).__name__}: {error}"
    if feed.failure:
        detail = f"{feed.failure} ({detail})"
    code = getattr(error, "status_code", None)
    status: int | None
    if feed.response is not None and not feed.response.ok:
        code = status = feed.response.status
        headers: Mapping[str, str] = feed.response.headers
    else:
        # LiteLLM also gives a status to failures of the connection.
        unanswered = isinstance(error, exceptions.APIConnectionError | exceptions.Timeout)
        status = None if began or feed.requested or unanswered else code
        headers = getattr(error, "litellm_response_headers", None) or {}
    passing = isinstance(code, int) and (code in (408, 409, 429) or code >= 500)
    too_long = isinstance(error, exceptions.ContextWindowExceededError) or code == 413
    too_long = too_long or bool(_TOO_LONG.search(detail))
    return ModelError(
        detail[:_LONGEST_DETAIL],
        status=status,
        retryable=passing and not too_long and not _NO_CREDIT.search(detail),
        retry_after=_retry_after(headers, detail),
        too_long=too_long,
        unsent=isinstance(feed.failure, aiohttp.ClientConnectorError | aiohttp.ConnectionTimeoutError),
    )


def _retry_after(headers: Mapping[str, str], detail: str) -> float | None:
    if delay := _GEMINI_DELAY.search(detail):
        return float(delay[1])
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        with contextlib.suppress(ValueError):
            if math.isfinite(seconds := float(headers.get(name, "")) * unit):
                return max(seconds, 0)
    with contextlib.suppress(ValueError):
        return max(
            email.utils.parsedate_to_datetime(headers.get("retry-after", "")).timestamp() - time.time(), 0
        )
    return None
