"""The model behind the step loop. Only this package imports LiteLLM, and not before `load()`."""

import functools
import importlib
import os
import threading

from chat_stream.engine.model import Model

__all__ = ["load"]

# LiteLLM reads these as it is imported. Values that the site has set are kept.
_ENVIRONMENT = {
    "LITELLM_MODE": "PRODUCTION",  # or it loads a .env file
    "LITELLM_OFFLINE_MODE": "true",  # or it fetches prices, header lists and tokenizers
    "AIOHTTP_CONNECTOR_LIMIT": "10000",  # or calls through its own pool queue past 500 a host
    "AIOHTTP_CONNECTOR_LIMIT_PER_HOST": "10000",
}
_lock = threading.Lock()


def load() -> Model:
    """Return the process's model. The first call blocks for seconds, so make it off the event loop."""
    with _lock:
        return _load()


@functools.cache
def _load() -> Model:
    for name, value in _ENVIRONMENT.items():
        os.environ.setdefault(name, value)
    model: Model = importlib.import_module("chat_stream.llm.startup").start()
    return model
