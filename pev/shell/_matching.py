"""Matches the globs of rules against a classified line. In doubt, allow fails and deny holds."""

import functools
import re
from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple

import msgspec

from pev.evidence.lazy_regex import regex
from pev.shell._meaning import may_mean
from pev.shell._records import Classification, Segment

_WILDCARD = regex(r"[*?]|\[[^\s\]]+\]")
_ASSIGNMENTS = regex(r"(?:[A-Za-z_]\w*\+?=\S*(?: |$))*")
_REDIRECT = regex(r"(?:^| )\d?(&>>|&>|>>|>\||>&|>|<) ?([^\s(]\S*)$")
_EXPANSION = regex(r"[$`*?\[{~]|[<>]\(")


class _Glob(NamedTuple):
    assignments: tuple[str, ...]
    command: str
    redirects: tuple[tuple[str, str], ...]


def matches(classification: Classification, glob: str | Sequence[str], *, every: bool) -> bool:
    """Whether the globs cover all of a line (`every`, for allow) or may match any part of it.

    A glob is matched against a segment's words, joined by spaces. One with no wildcard also
    matches further arguments, and a final ` *` also matches none. Without `every`, flags and
    operands also match in any order and under their other names.
    """
    globs = [each.strip() for each in ([glob] if isinstance(glob, str) else glob) if each.strip()]
    if not classification.parsed:
        return classification.command.strip() in globs if every else bool(globs)
    segments, rules = classification.segments, [rule for each in globs for rule in _readings(each)]
    if every:
        return bool(segments) and all(any(_covers(r, s) for r in rules) for s in segments)
    return classification.command.strip() in globs or any(
        _may_match(rule, segment) for rule in rules for segment in segments
    )


def covers(glob: str, segment: Segment, *, redirects: bool = True) -> bool:
    """Whether an allow rule's glob covers one segment or, without `redirects`, just its command."""
    if not redirects:
        segment = msgspec.structs.replace(segment, redirects=())
    return any(_covers(rule, segment) for rule in _readings(glob.strip()))


def _readings(glob: str) -> list[_Glob]:
    """`npm test:*` is also Claude Code's way to write `npm test *`."""
    return [_read(glob), *([_read(f"{glob[:-2]} *")] if glob.endswith(":*") else [])]


@functools.lru_cache(maxsize=1024)
def _read(glob: str) -> _Glob:
    leading = match[0] if (match := _ASSIGNMENTS.match(glob)) else ""
    command, redirects = glob[len(leading) :], []
    while match := _REDIRECT.search(command):
        redirects.append((match[1], match[2]))
        command = command[: match.start()]
    return _Glob(tuple(leading.split()), command.strip(), tuple(redirects))


def _fits(text: str, pattern: str) -> bool:
    # A bracket before a blank is the `[` or `[[` command.
    return text == pattern or fnmatchcase(text, re.sub(r"\[(?=\[? |\[?$)", "[[]", pattern))


def _command_fits(words: Sequence[str], pattern: str) -> bool:
    text = " ".join(words)
    if not _WILDCARD.search(pattern):
        return text == pattern or (bool(pattern) and text.startswith(f"{pattern} "))
    return _fits(text, pattern) or (pattern.endswith(" *") and _fits(text, pattern[:-2]))


def _path_fits(path: str, pattern: str) -> bool:
    """A wildcard stands for neither `..` nor an expansion, which could lead anywhere."""
    if path == pattern:
        return True
    if path[:2] == pattern[:2] == "~/":
        path, pattern = path[1:], pattern[1:]
    return ".." not in path.split("/") and not _EXPANSION.search(path) and _fits(path, pattern)


def _covers(rule: _Glob, segment: Segment) -> bool:
    for assignment in segment.assignments:
        if not any(_fits(assignment, pattern) for pattern in rule.assignments):
            return False
    for operator, target in segment.redirects:
        if not any(operator == op and _path_fits(target, path) for op, path in rule.redirects):
            return False
    if not segment.argv:
        return bool(segment.assignments or segment.redirects)
    program, spelled = segment.argv[0], rule.command.partition(" ")[0]
    if segment.known_words == 0 or not segment.program:
        # The name must be there letter for letter, and `*` in it would be a wildcard.
        named = f"{rule.command} ".startswith(f"{program} ") and program != "*"
        return named and _command_fits(segment.argv, rule.command)
    if " " in program and "/" not in spelled:
        return False
    if "/" in program and spelled != "*" and not ("/" in spelled and _path_fits(program, spelled)):
        return False
    return _command_fits(segment.argv, rule.command)


def _may_match(rule: _Glob, segment: Segment) -> bool:
    if segment.known_words == 0:
        return True
    for pattern in rule.assignments:
        if not any(_fits(assignment, pattern) for assignment in segment.assignments):
            return False
    for _, path in rule.redirects:
        if not any(_fits(to, path) or _EXPANSION.search(to) for _, to in segment.redirects):
            return False
    if not rule.command or may_mean(rule.command, segment):
        return True
    argv, known = segment.argv, segment.known_words
    names = {segment.program, segment.program.lower(), *argv[:1]}
    targets = [part for redirect in segment.redirects for part in redirect]
    for start in {1, segment.subcommand_at or 1}:
        for name in names:
            words = [name, *argv[start:]]
            if any(_command_fits(each, rule.command) for each in (words, words + targets)):
                return True
            if known is not None and _may_become(words, max(known - start + 1, 1), rule.command):
                return True
    return False


def _may_become(words: Sequence[str], known: int, pattern: str) -> bool:
    """Whether the first dynamic word could supply the rest of the glob's fixed beginning."""
    fixed = _WILDCARD.split(pattern)[0]
    unknown = words[known] if known < len(words) else ""
    sure = " ".join([*words[:known], _EXPANSION.split(unknown)[0]])
    if not fixed.startswith(sure):
        return False
    if not unknown or re.search(r"[$`{\[]", unknown):
        return True
    # A file pattern becomes only names that it matches.
    wanted, blank, _ = fixed[sure.rfind(" ") + 1 :].partition(" ")
    return fnmatchcase(wanted, unknown) or (not blank and fixed != pattern)
