"""The paths that a call reads or writes, from its declaration, arguments and command line."""

import os
import re
from collections.abc import Iterator, Mapping
from fnmatch import fnmatchcase
from functools import lru_cache
from itertools import islice
from pathlib import PurePath
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from pev._policy.path_globs import places_of
from pev._policy.proposal import ProposedCall
from pev.evidence import limits
from pev.evidence.lazy_regex import regex
from pev.evidence.models import fields_of

if TYPE_CHECKING:
    from pev.shell._records import NamedFile, Segment

_LONGEST_PATH = 4096
_WORD = regex(r"[A-Z]?[a-z]+|[A-Z]+")
_PATH_WORD = regex(r"(file)?paths?|file(name)?s?|dirs?|director(y|ies)|folders?")
_PLACE_WORD = regex(r"sources?|src|targets?|dest(ination)?|dst|output|cwd|workdir|glob")
_TEXT_WORD = regex(r"contents?|text|string|pattern|regex|query|message|body|prompt|command")
_FOLDER_ARGUMENTS = ("cwd", "workdir", "working_directory", "working_dir", "directory")


class CallPath(NamedTuple):
    name: str
    """As the call spells it."""
    places: list[str]
    """Where it may lead. For an `unknown` one, its text with `*` for what is not known."""
    writes: bool
    certainty: Literal["sure", "guess", "unknown"] = "sure"
    """A `guess` is a value that only looks like a path."""


@lru_cache(1024)
def role_of(argument: str) -> Literal["path", "place", "text"] | None:
    """What an argument's name says that it holds. A `place` may or may not be a path."""
    words = [word.lower() for word in _WORD.findall(argument[-limits.NAME_CHARS :])] or [""]
    if _PATH_WORD.fullmatch(words[-1]) or words[-2:] == ["file", "name"]:
        return "path"
    if _PLACE_WORD.fullmatch(words[-1]):
        return "place"
    return "text" if _TEXT_WORD.fullmatch(words[-1]) else None


def as_path(value: Any) -> str | None:
    """The value as a path, if the system could take it for one."""
    if not isinstance(value, str | bytes | PurePath):
        return None
    text = os.fsdecode(value)
    if text[:7].lower() == "file://":
        from urllib.parse import unquote

        text = unquote(text[7:].removeprefix("localhost"))
    if not 0 < len(text) <= _LONGEST_PATH or "://" in text[:40]:
        return None
    try:
        return None if b"\0" in os.fsencode(text) else text
    except UnicodeError:
        return None


def of_arguments(call: ProposedCall) -> list[CallPath]:
    """The declared paths, and the values of other arguments that are or may be paths."""
    found = [
        CallPath(path, places_of(path, call.directory), path in call.writes) for path in call.paths
    ]
    skipped = {*call.tool.path_arguments, call.tool.command, call.tool.content}
    for name, value in call.arguments.values.items():
        if name not in skipped:
            found += _in_value(value, name, call)
    return found


def _in_value(value: Any, name: str, call: ProposedCall) -> Iterator[CallPath]:
    if (path := as_path(value)) is not None:
        role = "path" if isinstance(value, PurePath) or value[:7] == "file://" else role_of(name)
        if role in ("path", "place") or (role is None and _looks_like_path(path, call.directory)):
            writes = not (call.tool.only_reads or call.tool.writes)
            certainty: Literal["sure", "guess"] = "sure" if role == "path" else "guess"
            yield CallPath(path, places_of(path, call.directory), writes, certainty)
    elif (fields := value if isinstance(value, Mapping) else fields_of(value)) is not None:
        for key, item in fields.items():
            yield from _in_value(item, str(key), call)
    elif isinstance(value, list | tuple | set | frozenset):
        for item in value:
            yield from _in_value(item, name, call)


def _looks_like_path(text: str, directory: str) -> bool:
    if re.fullmatch(r"[.~]\S+|\S*/\S*|\S+\.[A-Za-z]\w{0,4}", text):
        return "@" not in text
    return "\n" not in text and os.path.lexists(os.path.join(directory, text))


def start_of_line(call: ProposedCall) -> str:
    """The folder in which a shell tool's line starts, which an argument may choose."""
    given = (as_path(call.arguments.values.get(name)) for name in _FOLDER_ARGUMENTS)
    return os.path.join(call.directory, os.path.expanduser(next(filter(None, given), "")))


def of_segment(segment: "Segment", start: str) -> list[CallPath]:
    """The files that one command names, with its patterns expanded as the shell would now."""
    return [path for file in segment._files for path in _of_file(file, start)]


def in_text(text: str, start: str) -> Iterator[CallPath]:
    """For a line that is not parsed: each word that could be a path."""
    words = dict.fromkeys(re.findall(r"[\w./~-]+", text))
    for word in islice(filter(_is_spellable, words), limits.RULE_ENTRIES):
        yield CallPath(word, places_of(word, start), False, "guess")


def _of_file(file: "NamedFile", start: str) -> Iterator[CallPath]:
    names, writes = [file.path], file.access == "write"
    if file.form == "unknown":
        yield CallPath(file.path, [file.path], writes, "unknown")
        return
    if not _is_spellable(file.path):
        yield from [CallPath(file.path, ["*"], writes, "unknown")] * writes
        return
    if file.name_inside is not None:
        destination = os.path.join(start, os.path.expanduser(file.path))
        inside = [os.path.join(file.path, file.name_inside)]
        if not os.path.isfile(destination):
            names = inside if os.path.isdir(destination) else names + inside
    for name in names:
        found = _expanded(name, start) if file.form == "pattern" else [name]
        if found is None or not _is_spellable(name):
            yield CallPath(name, ["*"], writes, "unknown")
            continue
        for each in found:
            yield CallPath(each, places_of(os.path.expanduser(each), start), writes)


def _is_spellable(name: str) -> bool:
    return as_path(name.replace("://", ":/")) is not None


def _expanded(pattern: str, start: str) -> list[str] | None:
    """The pattern itself, and its matches. None if there is too much to look through."""
    if "[:" in pattern or not _is_spellable(pattern):
        return None
    spelled = os.path.expanduser(pattern)
    found, room = ["/" if spelled.startswith("/") else ""], limits.RULE_ENTRIES
    for part in filter(None, spelled.replace("[^", "[!").split("/")):
        folders, found = found, []
        for folder in folders:
            names = _listing(os.path.join(start, folder)) if re.search(r"[*?\[]", part) else []
            if (room := room - len(names) - 1) < 0:
                return None
            shown = (name for name in names if name[0] != "." or part[0] == ".")
            matches = [name for name in shown if fnmatchcase(name, part)]
            found += [os.path.join(folder, name) for name in matches or [part]]
    existing = [name for name in found if os.path.lexists(os.path.join(start, name))]
    return list(dict.fromkeys([*existing, pattern]))


def _listing(folder: str) -> list[str]:
    try:
        return os.listdir(folder)
    except OSError:
        return []
