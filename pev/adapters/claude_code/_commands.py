"""Finds the protected files that a shell line would touch, and its uses of `pev`."""

import glob
import os
import re
import shlex
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from itertools import chain, pairwise
from string import Template

from pev import shell
from pev.adapters.claude_code import _pev_usage as pev_usage
from pev.adapters.claude_code._protected import ProtectedPaths, expand_home
from pev.evidence.lazy_regex import regex
from pev.shell import Classification, Segment

_USES_PEV = "The agent may look at pev's records, but not use pev to decide or change anything."

_COPIES = ("cp", "install", "rsync")
_RECURSIVE = ("rm", "rmdir", "shred", "trash", "chmod", "chown", "chgrp", "chattr", "mv")
_GIT_LEAVES_FILES = ("add", "commit", "diff", "log", "show", "blame", "status")
_INTERPRETER = regex(r"(python|pypy|node|ruby|perl|php|deno|bun|lua|[gm]?awk|sqlite)[\d.]*")
_TOKEN = regex(r"[\w./~$*{}-]+")
_ASSIGNMENT = regex(r"([A-Za-z_]\w*)=(.*)", re.DOTALL)
_VARIABLE = regex(r"\$\{?([A-Za-z_]\w*)", re.ASCII)
_BRACES = regex(r"(?<!\$)\{([^{},]*+,[^{}]*+)\}")
_HARMLESS_JOINS = regex(r"&&|[<>]&|&>")
_MAX_FOLDERS = 16

classify = cache(shell.classify)


def only_reads_records(line: Classification) -> bool:
    """Whether the line would be read-only, but for commands such as `pev runs`."""
    others = [segment for segment in line.segments if not segment.read_only]
    return bool(others) and all(
        segment.argv[:1] == ("pev",)
        and pev_usage.only_reads(segment.argv[1:])
        and not (segment.dynamic or segment.assignments or segment.redirects)
        for segment in others
    )


def depends_on_folder(command: str, *, is_bash: bool) -> bool:
    """Whether the line may change something by a relative path, before any absolute `cd`."""
    line = classify(command)
    for segment in line.segments:
        named = [*_operands(segment.argv), *segment.writes]
        is_absolute = bool(named) and all(os.path.isabs(expand_home(word)) for word in named)
        if segment.program == "cd" and (is_absolute or not named):
            return False
        if not (is_absolute or (segment.read_only and is_bash)):
            return True
    return not line.parsed


def objections(command: str, protected: ProtectedPaths, *, is_bash: bool) -> Iterator[str]:
    line = classify(command)
    scope = _Scope(command, protected.count)
    opaque = not (line.parsed and is_bash)
    for segment in line.segments:
        yield from _segment_objections(segment, scope, protected)
        opaque = opaque or _hides_its_targets(segment, scope, command)
        scope.follow(segment)
    if opaque:
        yield from _text_objections(
            command if is_bash else command.replace("\\", "/"), scope, protected
        )


class _Scope:
    """The folders that the line may be in by now, and the variables that it has set."""

    def __init__(self, command: str, count: Callable[[int], None]) -> None:
        self._count = count
        self._folders = [os.getcwd()]
        self._variables = {**os.environ}
        # Later commands are sure to run in the folder of a `cd` only if all are joined by &&.
        self._is_chain = not re.search(r"[;|&(`\n]|\s-c\s", _HARMLESS_JOINS.sub("", command))

    def follow(self, segment: Segment) -> None:
        declared = segment.argv[1:] if segment.program in ("export", "declare", "local") else ()
        for word in (*segment.assignments, *declared):
            if match := _ASSIGNMENT.fullmatch(word):
                self._variables[match[1]] = self.filled(match[2])
        if segment.program in ("cd", "pushd"):
            moved = self.paths((_operands(segment.argv) or ["~"])[0])
            sure = self._is_chain and segment.program == "cd" and not segment.dynamic
            self._enter(moved, stay=not sure or "-" in segment.argv)

    def enter_named_folders(self, argv: Sequence[str]) -> None:
        for flag, word in pairwise([*argv, ""]):
            name, _, attached = flag.partition("=")
            if name in ("-C", "--chdir", "--directory"):
                self._enter(self.paths(attached or word), stay=True)

    def filled(self, word: str) -> str:
        if "$" not in word:
            return word
        variables = {**self._variables, "PWD": self._folders[0]}
        word = word.replace("$(pwd)", "$PWD")
        # Count before substituting: repeating `a=$a$a` doubles the text each time.
        self._count(sum(len(variables.get(name, "")) for name in _VARIABLE.findall(word)))
        return Template(word).safe_substitute(variables)

    def paths(self, word: str, *, globs: bool = True) -> list[str]:
        """Every path that the word may stand for."""
        found = []
        if word and word.isprintable():
            for spelling in _unbraced(self.filled(word)):
                path = expand_home(spelling)
                is_glob = globs and re.search(r"[*?[]", path)
                for folder in self._folders:
                    matches = glob.iglob(path, root_dir=folder) if is_glob else ()
                    for name in chain([path], matches):
                        found.append(os.path.join(folder, name))
                        self._count(len(found[-1]))
        return list(dict.fromkeys(found))

    def _enter(self, folders: list[str], *, stay: bool) -> None:
        known = self._folders if stay or not folders else []
        self._folders = list(dict.fromkeys(known + folders))[:_MAX_FOLDERS]


def _segment_objections(
    segment: Segment, scope: _Scope, protected: ProtectedPaths
) -> Iterator[str]:
    argv = segment.argv
    scope.enter_named_folders(argv)
    for word in segment.writes:
        for path in scope.paths(word):
            yield from protected.writing(path)
    if (given := pev_usage.arguments(segment)) is not None:
        if not pev_usage.only_reads(given, more=segment.known_words is not None):
            yield _USES_PEV
        return
    # `--file=x` and `of=x` name a file too.
    words = dict.fromkeys(part for word in argv[1:] for part in (word, word.partition("=")[2]))
    harmless = _leaves_its_operands(segment)
    named = [path for word in words for path in scope.paths(word, globs=not harmless)]
    for path in named:
        yield from protected.reading(path)
    if harmless:
        return
    if pev_usage.is_passed_on([*map(scope.filled, argv)]):
        yield _USES_PEV
    if segment.program not in _COPIES:
        for path in named:
            yield from protected.writing(path)
    yield from _folder_objections(segment, scope, protected)


def _leaves_its_operands(segment: Segment) -> bool:
    """Whether it leaves the files that it names unchanged, as `cat pev.json > copy` does."""
    if segment.read_only or not segment.argv:
        return True
    if segment.program == "git" and segment.argv[segment.subcommand_at or 0] in _GIT_LEAVES_FILES:
        return True
    return bool(segment.redirects) and classify(shlex.join(segment.argv)).read_only


def _folder_objections(segment: Segment, scope: _Scope, protected: ProtectedPaths) -> Iterator[str]:
    """A command can reach a file through the folder that holds it, or is to hold it."""
    program, operands = segment.program, _operands(segment.argv)
    if program in (*_COPIES, "mv", "ln") and operands:
        flags = [at for at, word in enumerate(segment.argv[:-1]) if word == "-t"]
        target = segment.argv[flags[0] + 1] if flags else operands[-1]
        operands = [word for word in operands if word != target]
        for folder in scope.paths(target):
            yield from protected.writing(folder)
            if any(word.startswith("--del") for word in segment.argv):
                yield from protected.removing(folder)
            for source in (path for word in operands for path in scope.paths(word)):
                name = os.path.basename(source.rstrip("/"))
                merges = source.endswith("/") or "-T" in segment.argv or not os.path.isdir(folder)
                yield from protected.writing(os.path.join(folder, name))
                yield from protected.filling(os.path.join(folder, name), source)
                if merges:
                    yield from protected.filling(folder, source)
    if program in _RECURSIVE:
        for word in dict.fromkeys(operands):
            for path in scope.paths(word):
                yield from protected.removing(path)


def _hides_its_targets(segment: Segment, scope: _Scope, command: str) -> bool:
    """Whether what it does is decided by code on the line, or by words known only later."""
    if segment.read_only or pev_usage.arguments(segment) is not None:
        return False
    if _INTERPRETER.fullmatch(segment.program):
        return "<<" in command or "|" in command or any("(" in word for word in segment.argv)
    unknown = [*segment.writes, *segment.argv[:1]]
    fed = segment.known_words == len(segment.argv) and segment.program in _RECURSIVE
    return fed or any(re.search("[$`]", scope.filled(word)) for word in unknown)


def _text_objections(text: str, scope: _Scope, protected: ProtectedPaths) -> Iterator[str]:
    """For a line that cannot be parsed, every file that it names counts as changed."""
    tokens = _TOKEN.findall(text)
    named = []
    for token in dict.fromkeys(tokens):
        if re.search(r"\w", token):
            # An unknown `$folder/` is taken to be the working directory.
            named += scope.paths(re.sub(r"^\$\{?\w+\}?/", "", scope.filled(token)))
    if pev_usage.is_passed_on(tokens) or pev_usage.is_called_in(text):
        yield _USES_PEV
    for path in named:
        yield from protected.writing(path)


def _operands(argv: Sequence[str]) -> list[str]:
    return [word for word in argv[1:] if not word.startswith("-")]


def _unbraced(word: str, depth: int = 0) -> Iterator[str]:
    match = _BRACES.search(word) if depth < 8 else None
    if match is None:
        yield word
        return
    for choice in match[1].split(","):
        yield from _unbraced(word[: match.start()] + choice + word[match.end() :], depth + 1)
