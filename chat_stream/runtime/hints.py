"""Telling other workers to look at the database now. Losing a hint costs only time."""

import asyncio
import logging
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

from channels.layers import channel_layers

from chat_stream.conf import conf

logger = logging.getLogger("chat_stream")

GROUP = "chat_stream"
SEND_TIMEOUT = 2
RETRY = 2
REJOIN = 60


class Hints:
    def __init__(self, worker: str, on_hint: Callable[[list[int]], None]) -> None:
        alias = conf().CHANNEL_LAYER
        # An instance of our own: a layer cannot be shared with the site's consumers on another loop.
        self._layer: Any = channel_layers.make_backend(alias) if alias in channel_layers else None
        self._worker = worker
        self._on_hint = on_hint
        self._unsent: set[int] = set()
        self._wanted = asyncio.Event()
        self._failing = False

    def send(self, run_ids: Iterable[int]) -> None:
        if self._layer:
            self._unsent.update(run_ids)
            if self._unsent:
                self._wanted.set()

    async def serve(self) -> None:
        if self._layer:
            await asyncio.gather(self._send_forever(), self._receive_forever())

    async def _send_forever(self) -> None:
        while await self._wanted.wait():
            self._wanted.clear()
            hint, self._unsent = {"type": "hint", "from": self._worker, "runs": list(self._unsent)}, set()
            try:
                async with asyncio.timeout(SEND_TIMEOUT):
                    await self._layer.group_send(GROUP, hint)
                self._failing = False
            except Exception as error:
                await self._back_off(error)

    async def _receive_forever(self) -> None:
        channel = None
        while True:
            try:
                channel = channel or await self._layer.new_channel()
                await self._listen(channel)
            except Exception as error:
                await self._back_off(error)

    async def _listen(self, channel: str) -> None:
        await self._layer.group_add(GROUP, channel)
        # Cancelling a receive would unsubscribe, so it is left to run while the group is joined again.
        receiving = asyncio.create_task(self._receive(channel))
        try:
            while not (await asyncio.wait([receiving], timeout=REJOIN))[0]:
                with suppress(Exception):
                    await self._layer.group_add(GROUP, channel)
            receiving.result()
        finally:
            receiving.cancel()

    async def _receive(self, channel: str) -> None:
        while hint := await self._layer.receive(channel):
            if hint["from"] != self._worker:
                self._on_hint(hint["runs"])

    async def _back_off(self, error: Exception) -> None:
        if not self._failing:
            logger.warning(
                "The channel layer failed, so polling alone is used: %r",
                error,
                extra={"event": "hints_failed"},
            )
        self._failing = True
        await asyncio.sleep(RETRY)
