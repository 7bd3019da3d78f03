"""Reads the events of Copilot CLI, which also runs the hooks in Claude Code's settings.

It gives its tools Claude Code's names, but not their arguments. Rules and the guard need those.
"""

import re
from typing import Any

_ARGUMENTS = {
    "Read": {"path": "file_path"},
    "Write": {"path": "file_path", "file_text": "content"},
    "Edit": {"path": "file_path", "old_str": "old_string", "new_str": "new_string"},
}
_PATCHED_FILE = r"(?m)^[ \t]*\*\*\* (?:(?:Add|Update|Delete) File|Move to): *(.+)"


def translated(event: dict[str, Any]) -> dict[str, Any]:
    """The event as Claude Code would send it. A patch is an `Edit` with a list of paths."""
    name, given = event.get("tool_name"), event.get("tool_input")
    if name == "Edit" and isinstance(given, str):
        paths = [path.strip() for path in re.findall(_PATCHED_FILE, given.replace("\r", ""))]
        given = {"file_path": paths, "patch": given}
    elif isinstance(name, str) and isinstance(given, dict):
        renamed = _ARGUMENTS.get(name, {})
        # Where both spellings are given, Copilot's own is the one that it uses.
        given = {key: value for key, value in given.items() if key not in renamed} | {
            renamed[key]: value for key, value in given.items() if key in renamed
        }
    return {"tool_response": event.get("tool_result"), **event, "tool_input": given}
