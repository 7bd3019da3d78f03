"""The folder from which a call is judged, also when the event's own has been deleted."""

import os
from collections.abc import Mapping
from typing import Any

from pev import Settings
from pev.adapters.claude_code import _tools as tools


def enter(cwd: str, settings: Settings) -> bool:
    """Change to `cwd`. If that fails, change to the settings' folder and return False."""
    try:
        os.chdir(cwd)
    except (OSError, ValueError):
        os.chdir(settings.directory or os.sep)
        return False
    return True


def is_needed_by(name: str, args: Mapping[str, Any]) -> bool:
    """Whether what the call changes depends on the working directory."""
    if name not in tools.SHELLS or not isinstance(command := args.get("command"), str):
        return not all(map(os.path.isabs, tools.written_paths(name, args)))
    from pev.adapters.claude_code._commands import depends_on_folder

    return depends_on_folder(command, is_bash=name != "PowerShell")
