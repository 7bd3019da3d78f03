"""The limits of the MCP proxy."""

from pev.evidence.limits import MIB

MCP_MESSAGE_BYTES = 32 * MIB
"""One message through the MCP proxy, unless `--max-message-bytes` says otherwise."""

MCP_NESTING = 500
"""Levels of nesting in an MCP client's message."""
