"""A server made with the official SDK. It serves HTTP on a free port, which it prints."""

import socket
from pathlib import Path
from typing import Annotated

import anyio
import uvicorn
from mcp.server.mcpserver import Context, MCPServer
from mcp.types import ToolAnnotations
from pydantic import Field

server = MCPServer("shop", log_level="ERROR")
WRITES = ToolAnnotations(destructive_hint=False)


@server.tool(annotations=ToolAnnotations(read_only_hint=True))
def stock(item: str) -> int:
    return len(item)


@server.tool()
async def order(
    region: Annotated[str, Field(json_schema_extra={"x-mcp-header": "Region"})], ctx: Context
) -> str:
    await ctx.report_progress(1, 2)
    return f"ordered in {region}"


@server.tool(annotations=WRITES)
async def bake(name: str) -> str:
    Path(f"{name}.begun").touch()
    try:
        await anyio.sleep_forever()
    finally:
        Path(f"{name}.stopped").touch()


@server.resource("shop://hours")
def hours() -> str:
    return "9 to 5"


if __name__ == "__main__":
    listener = socket.create_server(("127.0.0.1", 0))
    print(listener.getsockname()[1], flush=True)
    config = uvicorn.Config(server.streamable_http_app(), log_level="critical")
    uvicorn.Server(config).run([listener])
