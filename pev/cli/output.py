"""Prints so that what users and agents wrote stays text."""

import json
import shutil
import sys
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from typing import Any, TextIO

import msgspec

from pev import Run
from pev.evidence.text import shorten, visible


def say(*lines: str) -> None:
    """Print each argument as exactly one line, at once."""
    _write(sys.stdout, lines)


def warn(*lines: str) -> None:
    _write(sys.stderr, lines)


def _write(stream: TextIO, lines: Iterable[str]) -> None:
    for line in lines:
        stream.write(encodable_for(stream, visible(line)) + "\n")
    stream.flush()


def encodable_for(stream: TextIO, text: str) -> str:
    """`text`, with an escape for each character that the stream's encoding lacks."""
    encoding = stream.encoding or "utf-8"
    return text.encode(encoding, "backslashreplace").decode(encoding)


def print_document(text: str) -> None:
    """Print text whose maker has already escaped what a terminal would obey."""
    sys.stdout.write(encodable_for(sys.stdout, text))


def print_json(document: Any) -> None:
    """ASCII only, so that it is as safe on a terminal as in a pipe."""
    sys.stdout.write(json.dumps(msgspec.to_builtins(document), indent=2) + "\n")


def print_result(document: Any, lines: Iterable[str], as_json: bool) -> None:
    """Print `document` for a program, or `lines` for a person."""
    if as_json:
        print_json(document)
    else:
        say(*lines)


def listing(items: Sequence[Any]) -> dict[str, Any]:
    """The JSON of a list, or of one `Page` of it, as the admin API gives it."""
    return {"items": list(items), "nextCursor": getattr(items, "next_cursor", None)}


def print_change(key: str, record: Any, message: str, as_json: bool) -> None:
    document = {"success": True, key: record, "message": message, "error": None}
    print_result(document, [message], as_json)


def width() -> int | None:
    """Where to wrap: nowhere, unless a person is reading."""
    return shutil.get_terminal_size().columns if sys.stdout.isatty() else None


def moment(time: datetime | None) -> str:
    return f"{time:%Y-%m-%d %H:%M:%S} UTC" if time else ""


def arguments_line(arguments: Mapping[str, Any]) -> str:
    pairs = (f"{name}={json.dumps(item, ensure_ascii=False)}" for name, item in arguments.items())
    return shorten(" ".join(pairs), 100)


def state(run: Run) -> str:
    """The status, but for a request that has its approval and is not yet picked up."""
    return "approved" if run.status == "awaiting_approval" and run.approved else run.status
