"""Denies calls that would change pev or the hook. It reads only the call, and is no sandbox."""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from msgspec.structs import asdict, replace

from pev import Settings
from pev.adapters.claude_code import _tools as tools
from pev.adapters.claude_code import _unicode_names as unicode_names
from pev.adapters.claude_code._limits import HOOK_GUARD_PATHS
from pev.adapters.claude_code._protected import ProtectedPaths, TooManyPaths, expand_home
from pev.evidence.lazy_regex import regex
from pev.settings.resolved import OverruledSettings
from pev.settings.types import Rule

_PATH_KEY = regex(r"path|file|dest|source|target|dir|folder|output|^(to|dst|src)$", re.I)
_ADVICE = "Do not look for another way: ask the user to do it."


def objection(
    name: str, args: Mapping[str, Any], settings: Settings, protect: Iterable[str]
) -> str | None:
    """Why the agent may not make this call, from the present working directory."""
    try:
        found = next(_objections(name, args, ProtectedPaths(settings, protect)), None)
    except TooManyPaths:
        return (
            f"The call may name over {HOOK_GUARD_PATHS:,} files, which is more than pev looks at. "
            "Name their folder, or make smaller calls."
        )
    return found and f"{found} {_ADVICE}"


def denying(settings: Settings, reason: str) -> Settings:
    """Settings whose only rule denies the call, so that it is recorded like any other refusal."""
    overruled = OverruledSettings(**asdict(settings))
    return replace(overruled, rules=(Rule(effect="deny", reason=reason),))


def _objections(name: str, args: Mapping[str, Any], protected: ProtectedPaths) -> Iterator[str]:
    if name in tools.WEB:
        return
    if name in tools.PASSIVE:
        for path in _counted(args, protected):
            yield from protected.reading(path)
        return
    if name in tools.WRITERS:
        for path in tools.written_paths(name, args):
            protected.count(len(path))
            yield from protected.writing(path)
            yield from unicode_names.objections(path)
        return
    if isinstance(command := args.get("command"), str):
        from pev.adapters.claude_code import _commands as commands

        yield from commands.objections(command, protected, is_bash=name != "PowerShell")
    for path in _counted(args, protected):
        yield from protected.writing(path)


def _counted(args: Mapping[str, Any], protected: ProtectedPaths) -> list[str]:
    found = []
    for path in _paths(args):
        protected.count(len(path))
        found.append(path)
    return found


def _paths(value: Any, key: str = "") -> Iterator[str]:
    """What looks like a path among the arguments of a tool that the hook does not know."""
    if isinstance(value, Mapping):
        for inner, item in value.items():
            yield from _paths(item, inner)
    elif isinstance(value, list):
        for item in value:
            yield from _paths(item, key)
    elif isinstance(value, str) and _PATH_KEY.search(key):
        yield expand_home(value.removeprefix("file://"))
