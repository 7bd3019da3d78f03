"""A proxy that relays an MCP server over standard input and output, and governs its tool calls."""

from pev.adapters.mcp._http import Endpoint
from pev.adapters.mcp._process import Command
from pev.adapters.mcp._relay import MESSAGE_BYTES, WAIT_SECONDS, serve

__all__ = ["MESSAGE_BYTES", "WAIT_SECONDS", "Command", "Endpoint", "serve"]
