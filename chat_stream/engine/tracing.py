"""OpenTelemetry spans, when the site has it installed. They carry ids and counts, never text."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from typing import Any

INSTALLED = bool(find_spec("opentelemetry") and find_spec("opentelemetry.trace"))
if INSTALLED:
    from opentelemetry import context, trace

    _tracer = trace.get_tracer("chat_stream")


def current_parent() -> Any:
    """The caller's trace, for a run that starts in an empty context."""
    return context.get_current() if INSTALLED else None


@contextmanager
def span(name: str, attributes: dict[str, Any], parent: Any = None) -> Iterator[Callable[..., None]]:
    """Yields a function that adds attributes, and marks the span as failed when they hold `error.type`."""
    if not INSTALLED:
        yield lambda attributes: None
        return
    # An exception's text may quote a message.
    with _tracer.start_as_current_span(
        name, parent, attributes=attributes, record_exception=False, set_status_on_exception=False
    ) as current:

        def add(attributes: dict[str, Any]) -> None:
            current.set_attributes(attributes)
            if "error.type" in attributes:
                current.set_status(trace.StatusCode.ERROR)

        try:
            yield add
        except Exception as error:
            add({"error.type": type(error).__name__})
            raise
