"""Finds the exit code of a command in what a tool returned or raised."""

from collections.abc import Mapping
from typing import Any

_NAMES = ("exit_code", "returncode", "exitCode")
_LARGEST = 2**32


def first_exit_code(*values: Any) -> int | None:
    """It may be a key or an attribute, also of an MCP result's structured content.

    The OpenAI Agents SDK gives an `output` for each of several commands. A failure counts first.
    """
    for value in values:
        if value is None or isinstance(value, str | bytes | int | list):
            continue
        holders = [value, _part(value, "structuredContent")]
        if type(outputs := _part(value, "output")) is list:
            holders += (_part(output, "outcome") for output in outputs)
        found = (_part(holder, name) for holder in holders for name in _NAMES)
        if codes := [code for code in found if type(code) is int and abs(code) <= _LARGEST]:
            return next(filter(None, codes), 0)
    return None


def _part(value: Any, name: str) -> Any:
    try:
        return value.get(name) if isinstance(value, Mapping) else getattr(value, name, None)
    except Exception:  # the tool has run, so its outcome is recorded whatever it is
        return None
