"""What the demo does once in each server process, after Django is set up."""

import gc
import sys

from django.conf import settings

from chat_stream.serving import warm_up
from project.shop import scripted


def start() -> None:
    warm_up()
    if not settings.CHAT_MODEL:
        scripted.register()
        print(scripted.NOTICE, file=sys.stderr)
    # LiteLLM leaves a million objects that the collector would otherwise keep walking through.
    gc.freeze()
    gc.set_threshold(20_000)
