"""`{% load chat_stream %}`"""

from typing import Any

from django.core.exceptions import ImproperlyConfigured
from django.template import Context, Library
from django.template.loader import render_to_string
from django.utils.html import format_html
from django.utils.safestring import SafeString

from chat_stream.assistants import get_assistant
from chat_stream.errors import ChatError
from chat_stream.views.access import identify
from chat_stream.views.page import login_url, widget_context

register = Library()


@register.simple_tag(takes_context=True)
def chat_stream(context: Context, assistant: str, about: Any = None, name: str = "") -> SafeString:
    """A chat. Tools see `about` as `ctx.about`, and `name` tells two otherwise equal chats apart."""
    request = getattr(context, "request", None) or context.get("request")
    if request is None:
        raise ImproperlyConfigured("{% chat_stream %} needs a template that is rendered with its request.")
    instance = get_assistant(assistant)()
    try:
        owner = identify(request, instance, check_csrf=False)
    except ChatError as error:
        refusal = {"message": error.message, "login_url": error.status == 401 and login_url(request)}
        return render_to_string("chat_stream/refused.html", refusal)
    return render_to_string("chat_stream/chat.html", widget_context(request, instance, owner, about, name))


@register.inclusion_tag("chat_stream/assets.html", takes_context=True)
def chat_stream_assets(context: Context, nonce: str | None = None) -> dict[str, Any]:
    """The stylesheet and the script, for the page's head."""
    return {"nonce": context.get("csp_nonce") if nonce is None else nonce}


@register.simple_tag
def chat_stream_icon(name: str) -> SafeString:
    """A symbol of `chat_stream/icons.html`."""
    return format_html('<svg class="cs-icon cs-i-{0}" aria-hidden="true"><use href="#cs-{0}"/></svg>', name)


@register.simple_tag
def chat_stream_button(
    action: str, label: str, icon: str, value: int | None = None, chosen: int | None = None
) -> SafeString:
    """An icon button. One with a `value` is a toggle, pressed when that is the `chosen` one."""
    toggle = (
        format_html(' value="{}" aria-pressed="{}"', value, str(value == chosen).lower()) if value else ""
    )
    return format_html(
        '<button type="button" class="cs-icon-button" data-action="{0}" aria-label="{1}" title="{1}"{2}>{3}'
        "</button>",
        action,
        label,
        toggle,
        chat_stream_icon(icon),
    )
