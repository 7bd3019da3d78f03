"""Which commands of a shell line the allow rules cover between them."""

import os
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from pev._policy.guarded_files import runs_code
from pev._policy.path_globs import is_within
from pev._policy.paths import CallPath
from pev._policy.selectors import Subject, covers_paths
from pev.settings.types import Selector, globs_of
from pev.shell import Classification, Segment
from pev.shell._matching import covers

if TYPE_CHECKING:
    from pev._policy.capture import Capture

_MOVES = ("cd", "pushd", "popd")


class Gap(NamedTuple):
    """A command that is not covered."""

    segment: Segment
    why: str


class Coverage:
    """`selectors` are those that surely select the call, as far as its line does not matter."""

    def __init__(
        self, selectors: Sequence[Selector], subject: Subject, line: Classification
    ) -> None:
        self._selectors, self._subject, self._line = selectors, subject, line
        self.used: list[Selector] = []
        """Those that cover at least one command."""
        self.gaps: list[Gap] = []
        self.needs_capture = False
        """Whether a command is covered only because the workspace is captured."""
        if spelled := [s for s in selectors if _spells(s, line)]:
            self.used = spelled
            return
        for segment in line.segments:
            if (why := self._gap(segment)) is not None:
                self.gaps.append(Gap(segment, why))
        if not line.parsed:
            self.used = []

    def _gap(self, segment: Segment) -> str | None:
        selectors = [s for s in self._selectors if self._fits_paths(s, segment)]
        globbed = [s for s in selectors if s.command and not s.kinds]
        if whole := [s for s in globbed if _names(s, segment)]:
            self.used += whole
            return None
        if segment.read_only or not (segment.kinds or segment.other_effects):
            return self._gap_of_free_part(segment)
        by_path = [s for s in selectors if not (s.command or s.kinds)]
        if by_path and segment.kinds == ("edit",) and not segment.other_effects:
            self.used += by_path
            return None
        # A glob may cover the command, and the kind `edit` its redirect.
        bare = [s for s in globbed if segment.redirects and _names(s, segment, redirects=False)]
        if segment.other_effects and not (bare and _redirects_only_to_files(segment)):
            return segment.reason
        for kind in ("edit",) if bare else segment.kinds:
            of_kind = [
                s
                for s in selectors
                if kind in globs_of(s.kinds)
                and (not s.command or _names(s, segment, redirects=False))
                and self._subject.is_shell_for(s)
            ]
            if not of_kind:
                return segment.reason
            if why := next(self._beyond(kind, segment), None):
                return why
            self.used += of_kind
            self.needs_capture |= kind == "edit"
        self.used += bare
        return None

    def _fits_paths(self, selector: Selector, segment: Segment) -> bool:
        if not selector.paths:
            return True
        named = [*self._subject.paths_of(segment), *self._subject.argument_paths]
        return bool(segment._files) and covers_paths(selector, self._subject, named)

    def _gap_of_free_part(self, segment: Segment) -> str | None:
        """What only reads, or only starts other commands, needs no rule within the project."""
        if segment.read_only and segment.program not in _MOVES:
            return None
        roots = [self._subject.project]
        if self._subject.settings.workspace.folder is None:
            roots.append(os.path.realpath(self._subject.call.directory))
        # What a wrapper starts may run elsewhere than the wrapper does.
        placed = [segment] if segment.read_only else self._line.segments
        stays = all(each._folders for each in placed) and all(
            any(is_within(folder, root) for root in roots) for folder in self._folders(segment)
        )
        return None if stays else "It may lead out of the project."

    def _folders(self, segment: Segment) -> list[str]:
        """The shell's `cd` takes `..` as it is spelled, and a program where the links lead."""
        if any("\0" in each for each in segment._folders):
            return [os.sep]
        start = self._subject.start
        spelled = [os.path.join(start, os.path.expanduser(each)) for each in segment._folders]
        return [os.path.realpath(each) for f in spelled for each in (f, os.path.normpath(f))]

    def _beyond(self, kind: str, segment: Segment) -> Iterator[str]:
        """How the command reaches further than its kind may."""
        project, paths = self._subject.project, self._subject.paths_of(segment)
        if kind == "edit":
            yield from self._beyond_capture(segment, paths)
            return
        if not segment._folders or not all(is_within(f, project) for f in self._folders(segment)):
            yield "It may run outside the project."
        for path in () if kind == "remote_read" else paths:
            # The flags of a check are not all known, so any file that it names may be its output.
            if path.certainty == "unknown":
                yield f"`{path.name}` is only known at run time."
            elif not all(is_within(os.path.realpath(place), project) for place in path.places):
                yield f"`{path.name}` is outside the project."
            elif kind == "check" and any(map(self._is_guarded, path.places)):
                yield f"`{path.name}` is git's or pev's own."
            elif path.writes and segment.kinds == ("commit",) and os.path.lexists(path.places[0]):
                yield f"It may discard the changes to `{path.name}`."

    def _is_guarded(self, place: str) -> bool:
        inside = os.path.relpath(place, self._subject.project).split(os.sep)
        return ".git" in inside or self._subject.is_own(place)

    def _beyond_capture(self, segment: Segment, paths: list[CallPath]) -> Iterator[str]:
        if problem := self._subject.call.capture_problem:
            yield f"The workspace is not captured: {problem}."
        if (capture := self._capture) is None:
            yield f"{segment.reason} No workspace is captured, so that could not be undone."
            return
        copies = any(file.name_inside is not None for file in segment._files)
        only_adds = segment.program == "mkdir" and not segment.redirects
        for path in paths:
            if path.certainty == "unknown":
                if path.writes or copies:
                    yield f"`{path.name}` is only known at run time."
                continue
            # A copy can bring in a link or a repository, through which a later command gets out.
            first = path.places[0]
            is_tree = os.path.isdir(first) or os.path.islink(first) or runs_code(first)
            for place in path.places if path.writes or (copies and is_tree) else ():
                if runs_code(place):
                    yield f"`{path.name}` can make other commands run a program."
                if gap := capture.gap(os.path.realpath(place), is_new_folder=only_adds):
                    yield f"`{path.name}` {gap}."

    @cached_property
    def _capture(self) -> "Capture | None":
        subject, tool = self._subject, self._subject.call.tool
        is_captured = subject.is_shell if tool.workspace is None else tool.workspace
        if not is_captured or (folder := subject.settings.workspace_folder()) is None:
            return None
        from pev._policy.capture import Capture

        return Capture(str(folder), subject.settings)


def _spells(selector: Selector, line: Classification) -> bool:
    """Whether a glob is the very line, which is the only way to allow one that is not parsed."""
    is_spelled = line.command.strip() in map(str.strip, globs_of(selector.command))
    return is_spelled and not (selector.kinds or selector.paths)


def _names(selector: Selector, segment: Segment, *, redirects: bool = True) -> bool:
    return any(covers(glob, segment, redirects=redirects) for glob in globs_of(selector.command))


def _redirects_only_to_files(segment: Segment) -> bool:
    return all(
        operator != "<" and not target.startswith("/dev/") for operator, target in segment.redirects
    )
