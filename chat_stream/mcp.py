"""The tools of an MCP server, as dynamic tools. Needs the `mcp` extra."""

import asyncio
import contextvars
import logging
import re
from base64 import b64decode
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager, suppress
from functools import partial
from mimetypes import guess_extension
from typing import Any

import httpx2
from asgiref.sync import sync_to_async
from mcp import Client, ConnectionClosedError, SessionNotFoundError, StdioServerParameters, types
from mcp.client.streamable_http import streamable_http_client

from chat_stream.engine.context import Context
from chat_stream.engine.files import MEDIA_TYPES
from chat_stream.engine.tools import Approval, Tool
from chat_stream.errors import ToolError
from chat_stream.protocol import Json

__all__ = ["MCPTools"]

logger = logging.getLogger("chat_stream")

GONE = (ConnectionClosedError, SessionNotFoundError)


class MCPTools:
    """Some tools of one server. All the runs that use an instance share its connection."""

    def __init__(
        self,
        server: str | StdioServerParameters,
        *,
        allow: Sequence[str],
        approvals: Mapping[str, Approval] | None = None,
        prefix: str = "",
        headers: Mapping[str, str] | None = None,
        timeout: float = 30,
        keep_alive: float = 60,
    ) -> None:
        if isinstance(allow, str):
            raise TypeError(f"`allow` is a list of tool names. Write [{allow!r}].")
        if isinstance(server, str) and not server.startswith(("http://", "https://")):
            raise ValueError("An MCP server is an http(s) URL, or StdioServerParameters for a command.")
        if headers and not isinstance(server, str):
            raise ValueError("`headers` are for a server with a URL. A command takes `env`.")
        if unknown := sorted(set(approvals or ()) - set(allow)):
            raise ValueError(f"`approvals` names tools that are not in `allow`: {', '.join(unknown)}.")
        # MCP allows dots in a name, and model providers do not.
        self._names = {name: re.sub(r"[^A-Za-z0-9_-]", "_", prefix + name) for name in allow}
        if len(set(self._names.values())) < len(self._names):
            raise ValueError("Two tools in `allow` differ only in punctuation, so they would share a name.")
        self._approvals = approvals or {}
        self._timeout = timeout
        self._connect = partial(_Connection, server, dict(headers or {}), timeout, keep_alive)
        self._connection: _Connection | None = None

    async def load(self) -> list[Tool]:
        """Ask the server for its tools. Return them from an async `get_tools`."""
        async with asyncio.timeout(self._timeout):
            try:
                offered = await self._list()
            except GONE:
                # The server has restarted since we connected. Unlike a call, this is safe to repeat.
                offered = await self._list()
        if missing := [name for name in self._names if name not in offered]:
            logger.warning("The MCP server lacks the tools %s", missing, extra={"event": "mcp_tools_missing"})
        return [self._tool(offered[name]) for name in self._names if name in offered]

    def _client(self) -> AbstractAsyncContextManager[Client]:
        if not (self._connection and self._connection.is_usable):
            self._connection = self._connect()
        return self._connection.use()

    async def _list(self) -> dict[str, types.Tool]:
        offered: dict[str, types.Tool] = {}
        cursor = None
        async with self._client() as client:
            while True:
                page = await client.list_tools(cursor=cursor)
                offered |= {each.name: each for each in page.tools if each.name in self._names}
                if not (cursor := page.next_cursor):
                    return offered

    def _tool(self, remote: types.Tool) -> Tool:
        return Tool(
            name=self._names[remote.name],
            function=partial(self._call, remote.name),
            schema={"properties": {}, **remote.input_schema},
            description=remote.description or "",
            label=remote.title or "",
            approval=self._approvals.get(remote.name),
        )

    async def _call(self, name: str, ctx: Context, arguments: Json) -> Any:
        async with self._client() as client:
            result = await client.call_tool(name, arguments)
        text = "\n".join([await _take_in(block, ctx) for block in result.content])
        if result.is_error:
            raise ToolError(text or "The tool failed.")
        return text if result.structured_content is None else result.structured_content


class _Connection:
    """The SDK's client must be opened and closed by one task, so it has a task of its own."""

    def __init__(
        self, server: str | StdioServerParameters, headers: dict[str, str], timeout: float, keep_alive: float
    ) -> None:
        self._loop = asyncio.get_running_loop()
        self._opened: asyncio.Future[Client] = self._loop.create_future()
        self._closing = asyncio.Event()
        self._keep_alive = keep_alive
        self._users = 0
        self._idle: asyncio.TimerHandle | None = None
        # It outlives the run that opened it, and must not keep that run's context alive.
        self._task = asyncio.create_task(self._hold(server, headers, timeout), context=contextvars.Context())

    @property
    def is_usable(self) -> bool:
        return self._loop is asyncio.get_running_loop() and not self._closing.is_set()

    @asynccontextmanager
    async def use(self) -> AsyncIterator[Client]:
        self._users += 1
        if self._idle:
            self._idle.cancel()
        try:
            yield await asyncio.shield(self._opened)
        except GONE:
            self._closing.set()
            raise
        finally:
            self._users -= 1
            if not self._users:
                self._idle = self._loop.call_later(self._keep_alive, self._closing.set)

    async def _hold(self, server: Any, headers: dict[str, str], timeout: float) -> None:
        try:
            async with asyncio.timeout(timeout) as opening, AsyncExitStack() as stack:
                if isinstance(server, str):
                    # A call may be silent for as long as the assistant's `tool_timeout` lets it.
                    http = httpx2.AsyncClient(headers=headers, timeout=httpx2.Timeout(timeout, read=None))
                    server = streamable_http_client(server, http_client=await stack.enter_async_context(http))
                self._opened.set_result(await stack.enter_async_context(Client(server)))
                opening.reschedule(None)
                await self._closing.wait()
        except Exception as error:
            # Once it is open, the calls that were in flight raise their own errors.
            with suppress(asyncio.InvalidStateError):
                self._opened.set_exception(error)
        finally:
            self._closing.set()


async def _take_in(block: types.ContentBlock, ctx: Context) -> str:
    """The block as text for the model. A binary one is shown to the visitor as a file."""
    item = block.resource if isinstance(block, types.EmbeddedResource) else block
    if isinstance(item, types.TextContent | types.TextResourceContents):
        return item.text
    if isinstance(item, types.ResourceLink):
        return f"{item.title or item.name}: {item.uri}"
    media_type = item.mime_type or "application/octet-stream"
    content = b64decode(item.blob if isinstance(item, types.BlobResourceContents) else item.data)
    name = f"file{guess_extension(media_type) or ''}"
    save = ctx.show_model if media_type in MEDIA_TYPES else ctx.save_file
    ctx.writer.file(await sync_to_async(save)(content, media_type, name), media_type, name)
    return f"[A file of type {media_type} was shown to the user.]"
