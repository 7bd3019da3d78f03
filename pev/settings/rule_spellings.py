"""Finds globs in a spelling from elsewhere, which load and would never match what was meant."""

import json
import re
from collections.abc import Iterator

from pev.evidence import limits
from pev.settings.types import Selector, globs_of

_REGEX = (
    r"^\^|[^\\]\$$|\\[.bdsw]|\([^()]*\|[^()]*\)|\.\+|[^./\s*]\.\*[^.]|^\.\*\w",
    "looks like a regular expression. Write a glob, with * for any text",
)
_VARIABLE = (
    r"\$(?!HOME\b|\{HOME\})[A-Z{]|%[A-Z]\w+%",
    "has a variable, and only ~ and $HOME are expanded. Write the path out",
)
_PERMISSION = (
    r"^[A-Z]\w+\(.*\)$",
    "is in Claude Code's syntax. Put the name in tool, and the rest in command or paths",
)
_BLANKS = (r"^\s|\s$", "starts or ends with a blank. Remove it")
_LIST = (r"\S,\s|\S\|\S", "looks like several globs in one. Give a list of them")
_FLAWS = {
    "tool": [
        _PERMISSION,
        (r"[|,{]", "looks like several names in one. Write a rule for each"),
        (r"^\^|\$$|\.\*$|^!", "is no glob. Write one, with * for any text"),
        (r"^mcp__(?:(?!__)[^*])+$", "names a server, and no tool. Add __* to it"),
        _BLANKS,
    ],
    "paths": [_PERMISSION, _REGEX, _VARIABLE, _LIST, _BLANKS, (r"://", "is a URL. Put it in args")],
    "command": [
        _PERMISSION,
        (r"^\^|\w\$$|\\[bds]|^[^'\"]*\([^()]*\|[^()]*\)|\w ?\.\* ?-|\.\+", _REGEX[1]),
        (r"^![^ ]", "starts with !, which command lacks. Use a stricter rule for the exception"),
        (
            r"^(?=.*\*)[^'\"]*(?:\||&&|;)",
            "spans several commands, and each is matched alone. Give a glob for one command",
        ),
    ],
    "args": [
        (r"^\^|^\.\*.+\$$|\\\.\w+\$$|^\([^()]*\|[^()]*\)$", _REGEX[1]),
        (r"^domain:", "is in Claude Code's syntax. Give the host alone, or https://HOST/*"),
        (r"^[<>]=? ?-?\d", 'is compared as text. Give bounds, such as {"above": 100}'),
        (r"^!\S*\*", "starts with !, which args lacks. Use paths, or a stricter rule"),
        (rf"^(?:{_VARIABLE[0]}).*[/\\]", _VARIABLE[1]),
    ],
    "actor": [_REGEX, _LIST, _BLANKS],
}
_FLAWS["channel"] = _FLAWS["sender"] = _FLAWS["actor"]


def flaws_of(selector: Selector, place: str) -> Iterator[str]:
    """`place` is the selector's own, such as `rules[2]`."""
    for key, flaws in _FLAWS.items():
        if key == "args":
            globs = [each for each in selector.args.values() if isinstance(each, str)]
        else:
            globs = list(globs_of(getattr(selector, key)))
        for glob in (each[: limits.NAME_CHARS] for each in globs):
            if flaw := next((said for found, said in flaws if re.search(found, glob)), None):
                yield f"{place}.{key} may never match: {json.dumps(glob)} {flaw}."
