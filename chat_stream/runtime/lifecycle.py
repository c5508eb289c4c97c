"""Starting this process's runtime on first use, and giving its runs time when the process ends."""

import os
import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any

from chat_stream.runtime.process import Runtime

FLUSH = 0.25
"""Seconds for a server to send the last chunks before it cuts its connections."""

_runtimes: dict[int, Runtime] = {}
"""By process id: a forked child has its parent's objects but not its threads."""
_starting = threading.Lock()


def get_runtime() -> Runtime:
    pid = os.getpid()
    if pid not in _runtimes:
        with _starting:
            if pid not in _runtimes:
                _runtimes[pid] = Runtime()
                _hook_exit()
    return _runtimes[pid]


def drain() -> None:
    if runtime := _runtimes.get(os.getpid()):
        had_runs = bool(runtime.runs)
        runtime.drain()
        time.sleep(FLUSH * had_runs)


def close(seconds: float | None = None) -> None:
    """End the runtime and its connections. The next use starts another."""
    if runtime := _runtimes.pop(os.getpid(), None):
        runtime.close(seconds)


@contextmanager
def use(runtime: Runtime) -> Iterator[Runtime]:
    """Stand another runtime in, and close it afterwards."""
    pid = os.getpid()
    before = _runtimes.get(pid)
    _runtimes[pid] = runtime
    try:
        yield runtime
    finally:
        close(0)
        if before:
            _runtimes[pid] = before


def drain_on_sigterm() -> None:
    """Uvicorn and gunicorn wait for open streams before any other hook, so the clock has to start here."""
    before = signal.getsignal(signal.SIGTERM)
    if threading.current_thread() is threading.main_thread() and callable(before):

        def handler(*args: Any) -> None:
            threading.Thread(target=drain, name="chat_stream.drain", daemon=True).start()
            before(*args)

        signal.signal(signal.SIGTERM, handler)


def _hook_exit() -> None:
    # Thread pools refuse work by the time `atexit` runs. This is the hook that they use themselves.
    threading._register_atexit(close)  # type: ignore[attr-defined]
    if reactor := sys.modules.get("twisted.internet.reactor"):
        # Daphne has no lifespan events, and cancels its requests as soon as it is told to stop.
        in_thread = import_module("twisted.internet.threads").deferToThread
        reactor.addSystemEventTrigger("before", "shutdown", in_thread, drain)
