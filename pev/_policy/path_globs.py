"""Matches paths against globs: widely for a rule that restricts, narrowly for one that permits."""

import glob
import os
import unicodedata
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase

from pev.evidence.lazy_regex import regex

_MOST_SPELLINGS = 256
_CHOICE = regex(r"\{([^{},]*+,[^{}]*+)\}|(?<![^/])\*\*/")
_HOME = regex(r"\$(?:HOME|\{HOME\})(?=/|\Z)")
_IN_NO_PATH = regex("[\0\ud800-\udc7f\udd00-\udfff]")
_WILDCARD = regex(r"[*?\[\]]")


def places_of(path: str, directory: str) -> list[str]:
    """The path as it is spelled and where its links lead. Only the tool knows if it expands `~`."""
    spelled = [os.path.join(directory or os.sep, each) for each in (os.path.expanduser(path), path)]
    found = (find(each) for each in dict.fromkeys(spelled) for find in (_tidy, os.path.realpath))
    return list(dict.fromkeys(found))


def is_within(path: str, folder: str) -> bool:
    # Not the one in evidence.files, whose import would slow down every event of the hook.
    return (path + os.sep).startswith(folder.rstrip(os.sep) + os.sep)


class NarrowGlobs:
    """A relative glob starts from each of `bases`. With `below`, a folder covers what is in it."""

    def __init__(self, globs: Sequence[str], bases: Sequence[str], *, below: bool) -> None:
        self._patterns = []
        for each in (spelling for given in globs for spelling in _spellings(given, widely=False)):
            patterns = _rooted(each, bases) if below or each[:1] != "*" else [each]
            self._patterns += patterns + [os.path.join(p, "*") for p in patterns if below]

    def cover(self, place: str) -> bool:
        return any(fnmatchcase(place, pattern) for pattern in self._patterns)


class WideGlobs:
    """Also reads a glob as `.gitignore` and Claude Code do, in any letter case.

    A name with no slash counts at any depth, and a folder counts with all that is in it.
    """

    def __init__(self, globs: Sequence[str], bases: Sequence[str]) -> None:
        self._bases = [_fold(find(base)) for base in bases for find in (_tidy, os.path.realpath)]
        self._names: list[str] = []
        self._patterns: list[str] = []
        for given in dict.fromkeys([*globs, *(each.replace("\\", "/") for each in globs)]):
            for each in _spellings(given, widely=True):
                self._add(each, bases)

    def _add(self, spelling: str, bases: Sequence[str]) -> None:
        name = spelling.rstrip("/")
        if "/" not in name and name not in ("", "~", ".", ".."):
            self._names.append(_fold(name))
            return
        patterns = [name] if name[:1] == "*" else _rooted(spelling, bases)
        top = _WILDCARD.split(name.lstrip("/").partition("/")[0])[0]
        if name[:1] == "/" and name[:2] != "//" and not os.path.lexists(f"/{top}"):
            patterns += _rooted(name[1:], bases)
        self._patterns += map(_fold, patterns)

    def cover(self, place: str) -> bool:
        place = _fold(place)
        if any(fnmatchcase(f"{place}/", p) or _is_under(place, p) for p in self._patterns):
            return True
        # The names of the folders above the project say nothing about a file in it.
        base = next((base for base in self._bases if is_within(place, base)), "")
        parts = place[len(base) :].split(os.sep)
        return any(
            fnmatchcase(part, name)
            for name in self._names
            for part in (*parts, *[place] * name.startswith("*"))
        )

    def lie_under(self, folder: str) -> bool:
        """Whether moving or removing the folder would take along something that they name."""
        fixed = (os.path.dirname(_WILDCARD.split(pattern + "/")[0]) for pattern in self._patterns)
        return os.path.isdir(folder) and any(is_within(each, _fold(folder)) for each in fixed)

    def are_sought_by(self, place: str) -> bool:
        """Whether the path is a pattern for a program to expand, as in `--include='.env*'`."""
        sought = _fold(os.path.basename(place))
        is_pointed = len(_WILDCARD.split(sought)[0]) > 1
        return is_pointed and any(fnmatchcase(name, sought) for name in self._names)

    def may_cover(self, unknown: str) -> bool:
        """In `unknown`, `*` is any text at all, `../` too. So only its end tells anything."""
        end = _fold(unknown.rpartition("*")[2])
        names = [] if "/" in end.rstrip("/") else self._names
        ends = [_WILDCARD.split(pattern)[-1] for pattern in (*self._patterns, *names)]
        return any(end.endswith(each) or each.endswith(end) for each in ends)


def _is_under(place: str, pattern: str) -> bool:
    return fnmatchcase(place, pattern) or fnmatchcase(place, os.path.join(pattern, "*"))


def _spellings(given: str, *, widely: bool) -> Iterator[str]:
    """Without `{a,b}` and `**/`, which fnmatch lacks."""
    if _IN_NO_PATH.search(given):
        return
    pending, count = [f"~{given[found.end() :]}" if (found := _HOME.match(given)) else given], 0
    while pending:
        text = pending.pop()
        if (found := _CHOICE.search(text)) is None:
            yield text
            continue
        choices = ["", "*/"] if found[1] is None else found[1].split(",")
        if (count := count + len(choices)) > _MOST_SPELLINGS:
            if widely:
                yield f"{text[: found.start()]}*"
            continue
        pending += [text[: found.start()] + choice + text[found.end() :] for choice in choices]
    if "{" in given:
        yield given


def _rooted(pattern: str, bases: Sequence[str]) -> list[str]:
    """Absolute patterns, with the links in their fixed beginnings both left and followed."""
    starts = [(base, pattern) for base in bases]
    first, _, rest = pattern.partition("/")
    if first[:1] == "~" and (home := os.path.expanduser(first)) != first:
        starts.append((home, rest))
    found = []
    for base, relative in starts:
        fixed = relative
        if wildcard := _WILDCARD.search(relative):
            fixed = relative[: relative.rfind("/", 0, wildcard.start()) + 1]
        for find in (_tidy, os.path.realpath):
            folder = glob.escape(find(os.path.join(base, fixed)))
            found.append(_tidy(os.path.join(folder, relative[len(fixed) :])))
    return list(dict.fromkeys(found))


def _tidy(path: str) -> str:
    return os.path.normpath(path).replace("//", "/")


def _fold(text: str) -> str:
    """Common file systems tell neither letter cases nor Unicode's normal forms apart."""
    return unicodedata.normalize("NFC", text).lower()
