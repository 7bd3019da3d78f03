"""One line that tells a call from others of its tool: its command, path or main argument."""

from collections.abc import Mapping
from typing import Any

import msgspec

from pev.evidence.records.runs import Run

_COMMANDS = ("command", "cmd", "script")
_MAIN_ARGUMENTS = (*_COMMANDS, "sql", "query", "file_path", "path", "url")
_LINE_CHARS = 300
_VALUE_CHARS = 60


def subject_of(run: Run) -> str:
    """It is cut short, so it is for finding a call and never for approving one."""
    if run.kind == "task":
        return ""  # its goal says it all
    if run.kind == "plan":
        # A plan's arguments are its steps, each under a name such as "step 1: write_file".
        steps = run.arguments.items()
        line = "; ".join(f"{name.partition(': ')[2]} {_line(step)}" for name, step in steps)
    else:
        line = _line(run.arguments)
    return _cut(line, _LINE_CHARS)


def command_of(run: Run) -> str | None:
    """The command line that the call was given, if it has an argument of such a name."""
    found = next((run.arguments[name] for name in _COMMANDS if run.arguments.get(name)), None)
    return None if found is None else _cut(as_text(found), _LINE_CHARS)


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else msgspec.json.encode(value).decode()


def _line(arguments: Mapping[str, Any]) -> str:
    main = next((name for name in _MAIN_ARGUMENTS if arguments.get(name)), None)
    if len(arguments) == 1:
        [main] = arguments
    parts = [] if main is None else [_cut(as_text(arguments[main]), _LINE_CHARS)]
    parts += [
        f"{name}={_cut(as_text(value), _VALUE_CHARS)}"
        for name, value in arguments.items()
        if name != main and value is not None
    ]
    return " · ".join(parts)


def _cut(text: str, length: int) -> str:
    short = text if len(text) <= length else f"{text[:length]}…"
    return short.strip("\n").replace("\n", " ↵ ")
