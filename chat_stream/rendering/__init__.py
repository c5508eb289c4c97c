"""Messages as HTML. The same templates draw the history, the live answer and the admin's transcript."""

from .live import LiveMessage
from .messages import draw_message
from .parts import Viewer, as_text

__all__ = ["LiveMessage", "Viewer", "as_text", "draw_message"]
