"""Whether a selector, which is the conditions of a rule or a budget, picks out a call.

A condition may be unable to read what it tests. Doubt then counts against the call: `selects`,
which restricts, is true, and `surely_selects`, which permits, is false.
"""

import os
import re
import shlex
from collections.abc import Iterable, Iterator, Sequence
from fnmatch import fnmatchcase
from functools import cached_property
from typing import TYPE_CHECKING, Literal, NamedTuple

from msgspec.structs import replace

from pev._policy import paths
from pev._policy.intent import in_intent
from pev._policy.path_globs import NarrowGlobs, WideGlobs, is_within
from pev._policy.paths import CallPath
from pev._policy.proposal import ProposedCall
from pev._policy.values import Reading, compare, values_at
from pev.settings import Settings
from pev.settings.types import Selector, globs_of

if TYPE_CHECKING:
    from pev.shell import Classification, Segment

Doubt = Literal["none", "real", "remote"]
"""It is `remote` for a word that is not known, and may be no path at all."""
_DOUBTS: tuple[Doubt, ...] = ("none", "real", "remote")
_SHOW_NO_CONTENT = ("ls", "wc", "du", "df", "stat", "file", "readlink", "realpath", "tree")


class Match(NamedTuple):
    """What in a call a selector picked out, beyond its tool, context and arguments."""

    segment: "Segment | None" = None
    path: CallPath | None = None
    doubt: Doubt = "none"
    is_searched: bool = False
    """The command does not name the path, and finds it in a folder that it searches."""


class Subject:
    """A call as selectors see it. What is costly to work out is worked out once, if needed."""

    def __init__(
        self, call: ProposedCall, settings: Settings, line: "Classification | None" = None
    ) -> None:
        self.call = call
        self.settings = settings
        self.line = line
        """The command line, if the tool is known to be a shell or a rule takes it for one."""
        self._paths: dict[int, list[CallPath]] = {}
        self._searched: dict[int, list[CallPath]] = {}

    @property
    def is_shell(self) -> bool:
        tool = self.call.tool
        return bool(tool.command) or (tool.category or "").lower() == "shell"

    def is_shell_for(self, selector: Selector) -> bool:
        """A selector that spells out the tool's name and tests its line says that it is one."""
        named = selector.tool.casefold() == self.call.tool.name.casefold()
        return self.is_shell or (named and bool(selector.command or selector.kinds))

    def line_for(self, selector: Selector) -> "Classification | None":
        """The command line, also of a tool that only could be a shell."""
        if self.line is not None:
            return self.line
        could_be = self.is_shell_for(selector) or "command" in self.call.arguments.values
        return self._classified if could_be else None

    @cached_property
    def _classified(self) -> "Classification":
        return command_line(self.call)

    @cached_property
    def project(self) -> str:
        """The real path of the workspace, or else of the settings' folder."""
        return os.path.realpath(self.bases[-1])

    @cached_property
    def bases(self) -> list[str]:
        """The folders from which a relative glob starts."""
        workspace = self.settings.workspace_folder()
        own = self.settings.directory or self.call.directory or os.sep
        return [own] if workspace is None else list(dict.fromkeys([own, str(workspace)]))

    def is_own(self, place: str) -> bool:
        """Whether this path is pev's settings file, or part of its store, such as `pev.db-wal`."""
        file = re.sub(r"-(wal|shm|journal)\Z", "", place)
        return any(is_within(file, own) for own in self._own_places)

    @cached_property
    def _own_places(self) -> list[str]:
        own = filter(None, [self.settings.file, *self.settings.own_files()])
        return [os.path.realpath(each) for each in own]

    @cached_property
    def start(self) -> str:
        return paths.start_of_line(self.call)

    @cached_property
    def argument_paths(self) -> list[CallPath]:
        return paths.of_arguments(self.call)

    def paths_of(self, segment: "Segment") -> list[CallPath]:
        if id(segment) not in self._paths:
            self._paths[id(segment)] = paths.of_segment(segment, self.start)
        return self._paths[id(segment)]

    def searched_by(self, segment: "Segment", line: str) -> list[CallPath]:
        from pev.shell._searches import searches_of

        if id(segment) not in self._searched:
            found = self._searched.setdefault(id(segment), [])
            for search in () if segment.program in _SHOW_NO_CONTENT else searches_of(segment, line):
                from pev._policy.searched import by_segment

                found += by_segment(search, segment, self.paths_of(segment), self.start)
        return self._searched[id(segment)]

    @cached_property
    def searched_by_tool(self) -> list[CallPath]:
        if self.call.tool.name != "Grep":
            return []
        from pev._policy.searched import by_grep_tool

        return list(by_grep_tool(self.call.arguments.values, self.call.directory))


def command_line(call: ProposedCall) -> "Classification":
    from pev import shell

    command = call.arguments.values.get(call.tool.command or "command")
    if isinstance(command, list | tuple) and all(isinstance(word, str) for word in command):
        command = shlex.join(command)
    if isinstance(command, str):
        return shell.classify(command)
    return shell.Classification(command="", read_only=False, risk="high", parsed=False, segments=())


def name_matches(name: str, pattern: str) -> bool:
    return fnmatchcase(name.casefold(), pattern.casefold())


def selects(selector: Selector, subject: Subject) -> bool:
    """Whether the call may meet every condition. This is how ask and deny rules match."""
    return find(selector, subject) is not None


def find(selector: Selector, subject: Subject) -> Match | None:
    """The surest way in which the call may meet every condition."""
    if not (
        name_matches(subject.call.tool.name, selector.tool)
        and _fits_context(selector, subject, widely=True)
        and not any(all(a is False for a in found) for found in _arguments(selector, subject, True))
    ):
        return None
    if not (selector.paths or selector.command or selector.kinds):
        return Match()
    return min(_matches(selector, subject), key=lambda m: _DOUBTS.index(m.doubt), default=None)


def surely_selects(selector: Selector, subject: Subject) -> bool:
    """Whether the call certainly meets every condition but those on its command line."""
    return (
        name_matches(subject.call.tool.name, selector.tool)
        and _fits_context(selector, subject, widely=False)
        and all(found and all(found) for found in _arguments(selector, subject, False))
        and (
            not selector.paths
            or subject.is_shell_for(selector)
            or covers_paths(selector, subject, subject.argument_paths)
        )
    )


def covers_paths(selector: Selector, subject: Subject, named: Sequence[CallPath]) -> bool:
    """Whether there is a path, and all are certainly within the selector's `paths`."""
    wanted, excepted = _split(selector.paths)
    within = NarrowGlobs(wanted or ["."], subject.bases, below=True)
    but = WideGlobs(excepted, subject.bases)
    return any(path.certainty == "sure" for path in named) and all(
        path.certainty != "unknown"
        and within.cover(place)
        and not (but.cover(place) or (path.writes and but.lie_under(place)))
        for path in named
        for place in path.places
    )


def _split(given: tuple[str, ...] | str) -> tuple[list[str], list[str]]:
    """The globs, and the exceptions, which start with `!`."""
    globs = globs_of(given)
    return [g for g in globs if g[0] != "!"], [g[1:] for g in globs if g[0] == "!"]


def _fits_context(selector: Selector, subject: Subject, *, widely: bool) -> bool:
    context = subject.call.context
    for globs, value in (
        (selector.actor, context.actor_id),
        (selector.channel, context.channel_id),
        (selector.sender, context.sender_id),
    ):
        if globs:
            wanted, excepted = _split(globs)
            includes, excludes = (name_matches, fnmatchcase)[:: 1 if widely else -1]
            if not (value or widely) or any(excludes(value or "", glob) for glob in excepted):
                return False
            if wanted and not any(includes(value or "", glob) for glob in wanted):
                return False
    return True


def _arguments(selector: Selector, subject: Subject, widely: bool) -> Iterator[list[bool | None]]:
    """For each entry of `args`, an answer for each value."""
    call = subject.call
    for name, pattern in selector.args.items():
        values = values_at(call.arguments.values, name)
        if not isinstance(pattern, str) and pattern.in_intent is not None:
            named = in_intent(values, call.context.intent)
            yield [None if answer is None else answer == pattern.in_intent for answer in named]
            continue
        declared = name.casefold() in map(str.casefold, call.tool.path_arguments)
        role = "declared" if declared else paths.role_of(name)
        reading = Reading(widely, role, subject.bases, call.directory)
        yield [answer for value in values for answer in compare(value, pattern, reading)]


def _matches(selector: Selector, subject: Subject) -> Iterator[Match]:
    """In a line, one and the same command must meet `command`, `kinds` and `paths`."""
    line, globs = subject.line_for(selector), _PathTest(selector, subject)
    of_arguments = list(globs.matches(subject.argument_paths)) if selector.paths else []
    if not (selector.command or selector.kinds):
        yield from of_arguments
        if searched := next(globs.matches(subject.searched_by_tool), None):
            yield Match(path=searched.path, is_searched=True)
    if line is None:
        return
    from pev import shell

    if not line.parsed:
        words = paths.in_text(line.command, subject.start)
        if not selector.paths or any(globs.matches(words)):
            yield Match(doubt="real")
        elif subject.is_shell:
            yield Match(doubt="remote")
    is_spelled = line.command.strip() in map(str.strip, globs_of(selector.command))
    if is_spelled and not (selector.paths or selector.kinds):
        yield Match()
    for segment in line.segments:
        if selector.kinds and set(segment.kinds).isdisjoint(globs_of(selector.kinds)):
            continue
        alone = replace(line, segments=(segment,), parsed=True)
        if selector.command and not shell.matches(alone, selector.command, every=False):
            continue
        if not selector.paths:
            is_guess = bool(selector.command) and segment.known_words in (0, 1)
            yield Match(segment, doubt="real" if is_guess else "none")
            continue
        for match in (*of_arguments, *globs.matches(subject.paths_of(segment))):
            if match.doubt != "none" and segment.read_only and segment.program in _SHOW_NO_CONTENT:
                continue
            is_file = segment.read_only or (match.path is not None and match.path.writes)
            doubt = "remote" if match.doubt != "none" and not is_file else match.doubt
            yield Match(segment, match.path, doubt)
        if searched := next(globs.matches(subject.searched_by(segment, line.command)), None):
            yield Match(segment, searched.path, is_searched=True)


class _PathTest:
    """A selector's `paths`, read widely."""

    def __init__(self, selector: Selector, subject: Subject) -> None:
        wanted, excepted = _split(selector.paths)
        here = [*subject.bases, subject.call.directory or os.sep]
        self._globs = WideGlobs(wanted or ["*"], list(dict.fromkeys(here)))
        self._but = WideGlobs(excepted, subject.bases)

    def matches(self, named: Iterable[CallPath]) -> Iterator[Match]:
        globs = self._globs
        for path in named:
            is_known = path.certainty != "unknown"
            for place in path.places:
                if is_known and self._but.cover(place):
                    continue
                if (
                    globs.cover(place)
                    or globs.are_sought_by(place)
                    or (is_known and path.writes and globs.lie_under(place))
                ):
                    yield Match(path=path)
                elif not is_known and globs.may_cover(place):
                    yield Match(path=path, doubt="real")
