"""The exceptions that a site raises or catches."""

from django.utils.functional import Promise


class ToolError(Exception):
    """Raise this in a tool to show its text to the model and the visitor. Other exceptions are masked."""


class ChatError(Exception):
    """A refusal or failure with a stable code and a message that is fit to show."""

    def __init__(
        self, code: str, message: str | Promise, *, status: int = 400, retry_after: int | None = None
    ) -> None:
        super().__init__(str(message))
        self.code = code
        self.message = str(message)
        self.status = status
        self.retry_after = retry_after
        """Seconds until it is worth trying again."""
