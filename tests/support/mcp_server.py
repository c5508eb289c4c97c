"""A real MCP server: over stdio, or over streamable HTTP when given a port."""

import asyncio
import os
import sys

from mcp.server.mcpserver import Context, Image, MCPServer
from mcp.server.mcpserver.exceptions import ToolError

server = MCPServer("notes", log_level="WARNING")
notes = []


@server.tool(name="notes.add", title="Adding a note")
def add(text: str) -> dict[str, int]:
    """Add a note."""
    notes.append(text)
    return {"count": len(notes)}


@server.tool()
def wipe() -> dict[str, int]:
    count = len(notes)
    notes.clear()
    return {"wiped": count}


@server.tool(structured_output=False)
def search(query: str):
    return f"Nothing on {query}."


@server.tool(structured_output=False)
def pid():
    return str(os.getpid())


@server.tool(structured_output=False)
def token(ctx: Context):
    return ctx.request_context.request.headers.get("authorization")


@server.tool(structured_output=False)
def draw():
    return ["A dot.", Image(data=b"\x89PNG dot", format="png")]


@server.tool()
def refuse():
    raise ToolError("The notebook is full.")


@server.tool()
async def dawdle():
    await asyncio.sleep(60)


@server.tool()
def crash():
    os._exit(1)


if __name__ == "__main__":
    if sys.argv[1:]:
        server.run("streamable-http", port=int(sys.argv[1]))
    else:
        server.run()
