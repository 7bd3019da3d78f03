"""Whether a selector, which is the conditions of a rule or a budget, picks out a call.

A condition may be unable to read what it tests. Doubt then counts against the call: `selects`,
which restricts, is true, and `surely_selects`, which permits, is false.
"""

import os
import shlex
from collections.abc import Iterator
from fnmatch import fnmatchcase
from functools import cached_property
from typing import TYPE_CHECKING

from pev._policy.intent import in_intent
from pev._policy.proposal import ProposedCall
from pev._policy.values import compare, values_at
from pev.settings.types import Selector, Settings, globs_of

if TYPE_CHECKING:
    from pev.shell import Classification


class Subject:
    """A call as selectors see it. What is costly to work out is worked out once, if needed."""

    def __init__(
        self, call: ProposedCall, settings: Settings, line: "Classification | None" = None
    ) -> None:
        self.call = call
        self.settings = settings
        self.line = line
        """The command line, if the tool is known to be a shell."""

    def line_for(self, selector: Selector) -> "Classification | None":
        """A selector with `command` or `kinds` takes a tool for a shell if it could be one."""
        if self.line is not None or not (selector.command or selector.kinds):
            return self.line
        named = selector.tool.casefold() == self.call.tool.name.casefold()
        return self._classified if named or "command" in self.call.arguments.values else None

    @cached_property
    def _classified(self) -> "Classification":
        return command_line(self.call)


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
    if not name_matches(subject.call.tool.name, selector.tool):
        return False
    if False in _context(selector, subject):
        return False
    if any(all(a is False for a in answers) for answers in _arguments(selector, subject, True)):
        return False
    if selector.paths and not any(answer is not False for answer in _paths(selector, subject)):
        return False
    if not (selector.command or selector.kinds):
        return True
    from pev import shell

    if (line := subject.line_for(selector)) is None:
        return False
    kinds = {kind for segment in line.segments for kind in segment.kinds}
    if selector.kinds and line.parsed and kinds.isdisjoint(globs_of(selector.kinds)):
        return False
    return not selector.command or shell.matches(line, selector.command, every=False)


def surely_selects(selector: Selector, subject: Subject) -> bool:
    """Whether the call certainly meets every condition but those on its command line."""
    return (
        name_matches(subject.call.tool.name, selector.tool)
        and all(_context(selector, subject))
        and all(found and all(found) for found in _arguments(selector, subject, False))
        and (not selector.paths or bool((found := _paths(selector, subject)) and all(found)))
    )


def _context(selector: Selector, subject: Subject) -> Iterator[bool | None]:
    context = subject.call.context
    for globs, value in (
        (selector.actor, context.actor_id),
        (selector.channel, context.channel_id),
        (selector.sender, context.sender_id),
    ):
        if globs:
            yield None if value is None else any(fnmatchcase(value, g) for g in globs_of(globs))


def _arguments(selector: Selector, subject: Subject, widely: bool) -> Iterator[list[bool | None]]:
    """For each entry of `args`, an answer for each value and each way to read it."""
    call = subject.call
    for name, pattern in selector.args.items():
        values = values_at(call.arguments.values, name)
        if not isinstance(pattern, str) and pattern.in_intent is not None:
            named = in_intent(values, call.context.intent)
            yield [None if answer is None else answer == pattern.in_intent for answer in named]
            continue
        bases = None
        if any(name.casefold() == path.casefold() for path in call.tool.path_arguments):
            bases = [subject.settings.directory or os.curdir, *[os.curdir] * widely]
        yield [answer for value in values for answer in compare(value, pattern, bases)]


def _paths(selector: Selector, subject: Subject) -> list[bool | None]:
    named = [file.path for s in subject.line.segments for file in s.files] if subject.line else []
    bases, globs = [subject.settings.directory or os.curdir], globs_of(selector.paths)
    paths = [*subject.call.paths, *named]
    return [any(all(compare(path, glob, bases)) for glob in globs) for path in paths]
