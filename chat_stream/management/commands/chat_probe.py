import time
from argparse import ArgumentParser
from http.client import HTTPException
from typing import Any
from urllib.error import HTTPError
from urllib.parse import urlencode, urlsplit
from urllib.request import HTTPRedirectHandler, Request, build_opener

from django.core import signing
from django.core.management.base import BaseCommand, CommandError

from chat_stream.protocol import DONE, loads
from chat_stream.views.probe import SALT

PAUSES = [0.0, *[0.2] * 10]
TOLERANCE = 0.5
"""Seconds by which one tick may take longer on its way than another."""
TIMEOUT = 30
# As a browser does. Some proxies buffer only what they compress.
HEADERS = {"Accept": "*/*", "Accept-Encoding": "gzip", "User-Agent": "chat_probe"}
ADVICE = {
    403: "Run this with the site's own SECRET_KEY, and let it through any firewall.",
    404: "Give the URL at which an assistant's API is mounted.",
}


class NoRedirects(HTTPRedirectHandler):
    def redirect_request(self, *args: Any, **kwargs: Any) -> None:
        """A browser would follow it with a GET, and so lose the message."""


class Command(BaseCommand):
    help = "Check that a running site streams through its proxies. Calls no model and stores nothing."
    requires_system_checks = []

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("url", help="An assistant's public URL, such as https://example.com/api/chat")
        parser.add_argument(
            "--quiet-for",
            type=float,
            default=0,
            metavar="SECONDS",
            help="Also send only heartbeats for this long, to find idle timeouts and limits on duration.",
        )

    def handle(self, *args: Any, url: str, quiet_for: float, **options: Any) -> None:
        if urlsplit(url).scheme not in ("http", "https"):
            raise CommandError(f"The URL must begin with http:// or https://, and {url!r} does not.")
        if not 0 <= quiet_for <= 3600:
            raise CommandError("--quiet-for must be from 0 to 3600 seconds.")
        delays = self._listen(url, [*PAUSES, quiet_for])
        # The two machines' clocks differ by a constant, which the difference removes.
        held = max(delays) - min(delays)
        if held > TOLERANCE:
            raise CommandError(
                f"Something between here and the site buffers the stream: an event was held for {held:.1f} s."
            )
        self.stdout.write(self.style.SUCCESS(f"Streaming works: events were held for {held:.3f} s at most."))

    def _listen(self, url: str, pauses: list[float]) -> list[float]:
        """For each tick, when it arrived less when it was sent."""
        delays: list[float] = []
        began = time.monotonic()
        with self._open(url, pauses) as response:
            try:
                for line in response:
                    if line.strip() == DONE.strip() and len(delays) == len(pauses):
                        return delays
                    if line.startswith(b'data: {"type":"data-tick"'):
                        delays.append(time.monotonic() - loads(line.removeprefix(b"data: "))["data"])
            except (OSError, HTTPException):
                pass
        raise CommandError(
            f"The stream was cut after {time.monotonic() - began:.1f} s. Look for a timeout in a proxy, "
            "a load balancer or the server, or lower HEARTBEAT_SECONDS."
        )

    def _open(self, url: str, pauses: list[float]) -> Any:
        query = urlencode({"plan": signing.dumps(pauses, salt=SALT)})
        request = Request(f"{url.rstrip('/')}/-/probe?{query}", headers=HEADERS)
        try:
            response = build_opener(NoRedirects).open(request, timeout=sum(pauses) + TIMEOUT)
        except HTTPError as error:
            advice = ADVICE.get(error.code, "The API must answer at this very URL.")
            raise CommandError(f"The site answered {error.code} {error.reason}. {advice}") from None
        except (OSError, HTTPException, ValueError) as error:
            raise CommandError(f"The site could not be reached: {error}") from None
        kind, encoding = response.headers.get_content_type(), response.headers["Content-Encoding"]
        if kind != "text/event-stream" or encoding not in (None, "identity"):
            response.close()
            raise CommandError(
                f"Expected an uncompressed event stream, and got {kind} ({encoding or 'identity'}). "
                "A proxy must pass this path's responses on as they are."
            )
        return response
