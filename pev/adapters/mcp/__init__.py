"""The MCP proxy. Its interface is the command `pev mcp`."""

__all__: list[str] = []
