"""Prints so that what users and agents wrote stays text."""

import json
import shutil
import sys
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Any, TextIO

import msgspec

from pev import Run
from pev.evidence.text import visible


def say(*lines: str) -> None:
    """Print each argument as exactly one line, at once."""
    _write(sys.stdout, lines)


def warn(*lines: str) -> None:
    _write(sys.stderr, lines)


def _write(stream: TextIO, lines: Iterable[str]) -> None:
    encoding = stream.encoding or "utf-8"
    for line in lines:
        stream.write(visible(line).encode(encoding, "backslashreplace").decode(encoding) + "\n")
    stream.flush()


def print_document(text: str) -> None:
    """Print text whose maker has already escaped what a terminal would obey."""
    encoding = sys.stdout.encoding or "utf-8"
    sys.stdout.write(text.encode(encoding, "backslashreplace").decode(encoding))


def print_json(document: Any) -> None:
    """ASCII only, so that it is as safe on a terminal as in a pipe."""
    sys.stdout.write(json.dumps(msgspec.to_builtins(document), indent=2) + "\n")


def print_items(items: Sequence[Any], next_cursor: str | None = None) -> None:
    print_json({"items": list(items), "nextCursor": next_cursor})


def print_change(key: str, record: Any, message: str, as_json: bool) -> None:
    if as_json:
        print_json({"success": True, key: record, "message": message, "error": None})
    else:
        say(message)


def width() -> int | None:
    """Where to wrap: nowhere, unless a person is reading."""
    return shutil.get_terminal_size().columns if sys.stdout.isatty() else None


def moment(time: datetime | None) -> str:
    return f"{time:%Y-%m-%d %H:%M:%S} UTC" if time else ""


def state(run: Run) -> str:
    """The status, but for a request that has its approval and is not yet picked up."""
    return "approved" if run.status == "awaiting_approval" and run.approved else run.status
