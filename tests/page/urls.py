"""The test site, plus host pages for the template tag."""

from django.http import HttpResponse
from django.template import engines
from django.urls import path

from chat_stream import Assistant, Quota, tool
from chat_stream.urls import mount
from tests.site.urls import urlpatterns as site
from tests.support.provider import MODELS

# A host whose own htmx and styles would leak into a careless guest.
HOST = """{% load static chat_stream %}<!doctype html>
<html lang="en"><head><title>Host</title><link rel="icon" href="{% static 'favicon.svg' %}">
<meta name="htmx-config" content='{"includeIndicatorStyles": false}'>
{% chat_stream_assets %}
{% if htmx %}<script defer src="{% static 'django_htmx/htmx-'|add:htmx|add:'.min.js' %}"></script>{% endif %}
</head><body hx-boost="true" hx-target="body" hx-select="main" hx-boost:inherited="true"><main><h1>Host</h1>
<div id="first">{% chat_stream "curious" about="order 7" %}</div>
<div id="second">{% chat_stream "lab" %}</div>
<div id="third">{% chat_stream "members" %}</div>
</main></body></html>"""


class Curious(Assistant):
    model = MODELS["openai"]
    title = "Curious"
    allow_guests = True

    @tool
    def where(self, ctx):
        """Say what the page is about."""
        return ctx.about


class Rationed(Curious):
    quotas = [Quota(messages=1, per="month")]


def host(request):
    return HttpResponse(
        engines["django"].from_string(HOST).render({"htmx": request.GET.get("htmx")}, request)
    )


urlpatterns = [
    path("host/", host),
    mount("api/curious", Curious),
    mount("api/rationed", Rationed, page="rationed/"),
    *site,
]
