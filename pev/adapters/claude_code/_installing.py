"""Adds the hook to a settings file of Claude Code, and takes it out again."""

import math
import os
import re
import shlex
import subprocess
import sys
from collections.abc import Iterable, Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any

from pev import Settings
from pev.adapters.claude_code._protocol import END_EVENTS, TOOL_EVENTS
from pev.adapters.claude_code._settings_file import SettingsFile
from pev.evidence.lazy_regex import regex

_MARGIN_SECONDS = 30
_OURS = regex(r"""(?:^|[\s/\\'"])pev(?:\.exe)?['"]?\s(?:.*\s)?hook\s+claude-code(?:\s|$)""")
# Claude Code lets a call through on any status but 2, as when this Python has been removed.
_OR_BLOCK = " || exit 2"
# On the events that end a turn, status 2 would keep Claude Code from stopping.
_OR_GO_ON = " || exit 1"

Version = tuple[int, ...]

# PostToolBatch is left out, since it would start a third process for most calls.
EVENTS = tuple(name for name in (*TOOL_EVENTS, *END_EVENTS) if name != "PostToolBatch")
# An older Claude Code complains at start-up of an event that it does not know.
_SINCE: dict[str, Version] = {"PreSkillShellCommand": (2, 1, 332), "Interrupt": (2, 1, 340)}

_Object = dict[str, Any]


def parse_version(text: str) -> Version | None:
    match = re.match(r"\s*v?([0-9]{1,9})\.([0-9]{1,9})\.([0-9]{1,9})\b", text)
    return tuple(map(int, match.groups())) if match else None


def installed_version() -> Version | None:
    """What `claude --version` says, if there is such a command."""
    try:
        done = subprocess.run(
            ["claude", "--version"], stdin=subprocess.DEVNULL, capture_output=True, timeout=20
        )
    except (OSError, subprocess.TimeoutExpired):
        return None
    return parse_version(done.stdout.decode(errors="replace"))


def install(
    path: Path,
    settings: Settings,
    protect: Iterable[str],
    deadline: float,
    version: Version | None = None,
) -> tuple[bool, list[str]]:
    """Whether the file was changed, and what the user should know about it."""
    file = SettingsFile(path)
    if os.path.realpath(path) == os.path.realpath(settings.file or ""):
        file.refuse("It holds pev's own settings. Name those of Claude Code")
    usual = settings.timeouts.check_seconds
    of_task = [check.seconds(usual) for check in settings.task.verify] if settings.task else []
    slowest = max(settings.claude_code.wait_seconds, usual, *of_task)
    seconds = math.ceil(max(deadline, slowest + _MARGIN_SECONDS))
    present = list(_entries(file))
    kept = [found for _, _, entry in present for found in _protected_by(entry["command"])]
    command = _command(settings, [os.path.abspath(path), *kept, *protect], seconds)
    notes = []
    for event in EVENTS:
        own = [(group, entry) for name, group, entry in present if name == event]
        if not own and (version or ()) < _SINCE.get(event, ()):
            notes.append(
                f"{event} was left out, since it needs Claude Code "
                f"{'.'.join(map(str, _SINCE[event]))}. If you have that, give --claude-version."
            )
            continue
        wanted = _entry(event, command, seconds)
        for group, entry in own:
            entry.update(wanted)
            if group.get("matcher") not in (None, "", "*") or entry.get("if") or entry.get("async"):
                notes.append(f"Its {event} entry has a matcher, `if` or `async`, which was kept.")
        if not own:
            groups = file.content.setdefault("hooks", {}).setdefault(event, [])
            groups.append({"matcher": "*", "hooks": [dict(wanted)]})
    if file.content.get("disableAllHooks"):
        notes.append("It sets disableAllHooks, so no hook runs until you take that out.")
    return file.save(), notes


def uninstall(path: Path) -> bool:
    """Whether the hook was there. A group or list that it leaves empty is removed too."""
    file = SettingsFile(path)
    for event, group, entry in list(_entries(file)):
        hooks = file.content["hooks"]
        group["hooks"].remove(entry)
        if not group["hooks"] and set(group) <= {"matcher", "hooks"}:
            hooks[event] = [other for other in hooks[event] if other is not group]
        if not hooks[event]:
            del hooks[event]
        if not hooks:
            del file.content["hooks"]
    return file.save()


def _entry(event: str, command: str, seconds: int) -> _Object:
    # The timeout is longer than the hook's own deadline, so that it is the hook that answers.
    entry = {"type": "command", "command": command + _OR_GO_ON, "timeout": seconds + 10}
    if event in TOOL_EVENTS:
        entry |= {"command": command + _OR_BLOCK, "onFailure": "block"}
    return entry


def _command(settings: Settings, protect: Iterable[str], seconds: int) -> str:
    # -P, or a module in the agent's working directory could stand in for one of ours.
    words = [sys.executable, "-P", "-m", "pev", "hook", "claude-code"]
    words += ["--config", settings.file or "", "--deadline", str(seconds)]
    for path in dict.fromkeys(protect):
        words += ["--protect", path]
    return shlex.join(words)


def _protected_by(command: str) -> list[str]:
    words = [part for word in shlex.split(command) for part in _split_option(word)]
    return [path for option, path in pairwise(words) if option == "--protect"]


def _split_option(word: str) -> list[str]:
    return word.split("=", 1) if word.startswith("--") else [word]


def _entries(file: SettingsFile) -> Iterator[tuple[str, _Object, _Object]]:
    """Each entry that runs this hook, after its event's name and its group."""
    hooks = file.content.get("hooks", {})
    if not isinstance(hooks, dict):
        file.refuse('Its "hooks" is not an object. Mend that')
    for event in (*TOOL_EVENTS, *END_EVENTS):
        groups = hooks.get(event, [])
        if not isinstance(groups, list):
            file.refuse(f'Its "hooks.{event}" is not a list. Mend that')
        for group in groups:
            entries = group.get("hooks") if isinstance(group, dict) else None
            for entry in entries if isinstance(entries, list) else ():
                if isinstance(entry, dict) and _is_ours(file, event, entry):
                    yield event, group, entry


def _is_ours(file: SettingsFile, event: str, entry: _Object) -> bool:
    command, args = entry.get("command"), entry.get("args")
    if not isinstance(command, str):
        return False
    whole = " ".join([command, *map(str, args)]) if isinstance(args, list) else command
    if not _OURS.search(whole):
        return False
    bare = command.removesuffix(_OR_BLOCK).removesuffix(_OR_GO_ON)
    if args is not None or not _runs_only_pev(bare):
        file.refuse(
            f"Its {event} runs this hook in a way of your own, which would be lost. "
            "Edit or remove that entry by hand"
        )
    return True


def _runs_only_pev(command: str) -> bool:
    from pev import shell
    from pev.adapters.claude_code import _pev_usage as pev_usage

    first, *others = shell.classify(command).segments or (None,)
    if first is None or others or first.assignments or first.redirects:
        return False
    if first.text != command.strip():  # there is a comment, or it runs in the background
        return False
    return pev_usage.arguments(first) is not None
