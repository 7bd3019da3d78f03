"""Makes the narrowest allow rule that covers a group of similar calls."""

import glob
import json
import math
import os
import re
from collections.abc import Hashable, Iterable, Sequence
from itertools import chain, takewhile
from typing import TYPE_CHECKING, Any

from pev._policy.judgement import Judgement
from pev.evidence.records.base import Kind
from pev.evidence.redaction import MASK
from pev.settings.types import Condition, Rule

if TYPE_CHECKING:
    from pev.shell import Segment

_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_CODE = (
    "bash cmd code command commands eval evaluate exec execute expression javascript js "
    "powershell python repl script shell sql"
)
"""A tool or an argument with such a word in its name takes a program."""
_RUNS_CODE = (
    "awk gawk mawk sed find npx bunx uvx pipx tsx ts-node ipython jupyter rscript r julia pwsh "
    "powershell osascript irb groovy scala jshell tclsh expect gdb lldb vim nvim emacs psql mysql "
    "sqlite3 duckdb mongosh redis-cli java"
)
"""Beside the interpreters and wrappers of the shell's tables."""
_RUNNING_VERBS = frozenset(["run", "exec", "eval", "dlx", "x", "shell", "console", "runner"])
_SCRIPT_RUNNERS = ("npm", "pnpm", "yarn")
_ADDRESS = re.compile(r"[^@\s,;<>]+(@[\w.-]+)")
_SITE = re.compile(r"[a-z]+://[^/?#\s]+/")
_SWITCHES = ("true", "false", "null", "")
_LONGEST_VALUE = 200


def likeness(judgement: Judgement) -> Hashable | None:
    """What the calls that one rule may cover have in common. None if no rule should."""
    call, line = judgement.call, judgement.line
    if line is None:
        words = _WORD.findall(" ".join([call.tool.name, *call.arguments.values]))
        if any(word.lower() in _CODE.split() for word in words):
            return None
        places = {name: _place(judgement, name) for name in call.arguments.values}
        return call.tool.name, frozenset(places.items())
    if not line.parsed or any(map(_runs_code, line.segments)):
        return None
    segments = _with_effects(judgement)
    # A glob also matches further words, which would be further files, or any subcommand.
    if any(each.writes or each.dynamic or each.assignments or not _verb(each) for each in segments):
        return call.tool.name, line.command
    return call.tool.name, tuple((_verb(each), _kinds(each)) for each in segments)


def rule_for(group: Sequence[Judgement]) -> Rule | None:
    """For calls of one `likeness`. None if it would have to allow the tool with any target."""
    first = group[0]
    tool, args = glob.escape(first.call.tool.name), {}
    if first.line is not None:
        name = first.call.tool.command or "command"
        if len({each.line and each.line.command for each in group}) == 1:
            return Rule(effect="allow", tool=tool, args={name: glob.escape(first.line.command)})
        columns = zip(*map(_with_effects, group), strict=True)
        globs = tuple(dict.fromkeys(map(_start, columns)))
        each = [_kinds(segment) for segment in _with_effects(first)]
        kinds = tuple(dict.fromkeys(chain(*each))) if all(each) else ()
        return Rule(effect="allow", tool=tool, command=globs, kinds=kinds)
    for name in first.call.arguments.values:
        if (pattern := _pattern(group, name)) is not None:
            args[name] = pattern
    loose = [name for name in first.call.arguments.values if name not in args]
    has_loose_place = any(_place(first, name) for name in loose)
    if has_loose_place or (loose and all(found in _SWITCHES for found in args.values())):
        return None
    return Rule(effect="allow", tool=tool, args=args)


def _with_effects(judgement: Judgement) -> list["Segment"]:
    return (
        [each for each in judgement.line.segments if not each.read_only] if judgement.line else []
    )


def _kinds(segment: "Segment") -> tuple[Kind, ...]:
    """All that it does, if that is known. So a rule for `gh api` that only read never posts."""
    return () if segment.other_effects else segment.kinds


def _runs_code(segment: "Segment") -> bool:
    from pev.shell._table import base_name, look_up, sections

    name = base_name(segment.program.lower())
    entry = look_up(name)
    if (entry and entry.judge == "interpreter") or segment.known_words == 0:
        return True
    if segment.read_only:
        return False
    verbs = (
        _RUNNING_VERBS - {"run"} if name in _SCRIPT_RUNNERS or _kinds(segment) else _RUNNING_VERBS
    )
    return (
        name in _RUNS_CODE.split()
        or name in sections("wrappers")
        or not verbs.isdisjoint(segment.argv[1:])
    )


def _verb(segment: "Segment") -> tuple[str, ...]:
    """The program and its subcommands, such as `gh pr create`. Empty if it has none."""
    words = segment.argv[:1]
    for word in segment.argv[1 : 2 if segment.program == "git" else 3]:
        if not re.fullmatch(r"[a-z][a-z:_-]*", word):
            break
        words += (word,)
    return words if len(words) > 1 + (words[1:2] == ("run",)) else ()


def _start(segments: Sequence["Segment"]) -> str:
    shared = _shared_start(segment.argv for segment in segments)
    following = [[*segment.argv, ""][len(shared)].split("/")[:-1] for segment in segments]
    folder = "".join(f"{part}/" for part in _shared_start(following))
    return f"{glob.escape(' '.join([*shared, folder]))}*"


def _shared_start(lists: Iterable[Sequence[str]]) -> list[str]:
    columns = zip(*lists, strict=False)
    return [items[0] for items in takewhile(lambda items: len(set(items)) == 1, columns)]


def _items(judgement: Judgement, name: str) -> list[Any]:
    value = judgement.call.arguments.values[name]
    items = value if isinstance(value, list) else [value]
    return [os.fspath(item) if isinstance(item, os.PathLike) else item for item in items]


def _place(judgement: Judgement, name: str) -> frozenset[str]:
    """Globs for the folders, sites or mail domains that an argument names."""
    found = set()
    for item in _items(judgement, name):
        if not isinstance(item, str):
            continue
        if name in judgement.call.tool.path_arguments:
            found.add(_folder(judgement, item))
        elif site := _SITE.match(f"{item}/"):
            found.add(f"{glob.escape(site[0])}*")
        elif address := _ADDRESS.fullmatch(item):
            found.add(f"*{address[1]}")
    return frozenset(found)


def _folder(judgement: Judgement, path: str) -> str:
    """A file at the top of the project, or outside it, stands only for itself."""
    whole = os.path.normpath(os.path.join(judgement.call.directory, path))
    inside = os.path.relpath(whole, judgement.policy.settings.directory or os.curdir)
    if inside.startswith(os.pardir):
        return glob.escape(whole)
    folder = os.path.dirname(inside)
    return f"{glob.escape(folder)}/*" if folder else glob.escape(inside)


def _pattern(group: Sequence[Judgement], name: str) -> str | Condition | None:
    items = [item for judgement in group for item in _items(judgement, name)]
    places, is_path = _place(group[0], name), name in group[0].call.tool.path_arguments
    if not all(_items(judgement, name) for judgement in group):
        return None
    if all(item == items[0] for item in items) and _is_short(items[0]):
        if is_path and isinstance(items[0], str):
            return next(iter(places)).replace("/*", f"/{glob.escape(os.path.basename(items[0]))}")
        return glob.escape(items[0]) if isinstance(items[0], str) else json.dumps(items[0])
    if all(type(item) in (int, float) for item in items):
        return _bounds(items)
    return next(iter(places)) if len(places) == 1 else None


def _is_short(item: Any) -> bool:
    if isinstance(item, str):
        return len(item) <= _LONGEST_VALUE and MASK not in item
    return item is None or isinstance(item, int | float)


def _bounds(numbers: Sequence[float]) -> Condition:
    """Bounds exclude their ends, so each is the next whole number."""
    return Condition(above=math.ceil(min(numbers)) - 1, below=math.floor(max(numbers)) + 1)
