"""Finds the exit code of a command in what a tool returned or raised."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

_NAMES = ("exit_code", "returncode", "exitCode")
_LARGEST = 2**32


def first_exit_code(*values: Any) -> int | None:
    """It may be a key or an attribute, also of an MCP result's structured content."""
    for value in values:
        if value is None or isinstance(value, str | bytes | int | list):
            continue
        for holder in (value, _part(value, "structuredContent")):
            for name in _NAMES:
                if type(code := _part(holder, name)) is int and abs(code) <= _LARGEST:
                    return code
    return None


def _part(value: Any, name: str) -> Any:
    with suppress(Exception):  # the tool has run, so its outcome is recorded whatever it is
        return value.get(name) if isinstance(value, Mapping) else getattr(value, name, None)
    return None
