"""The paths that a task may change."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Self

from pev.evidence.files.ignore_regex import mended
from pev.evidence.files.manifests import is_within, roots_of
from pev.evidence.records.contracts import Constraint, Contract
from pev.evidence.values import encodable

if TYPE_CHECKING:
    from pathspec import PathSpec
    from pathspec.pattern import Pattern

MAY_CHANGE = "may_change"
"""The id of the area's constraint in a contract, and of the check that enforces it."""


@dataclass(frozen=True)
class Area:
    """`.gitignore` patterns that start from `root`. Nothing outside `root` is in the area."""

    root: str
    patterns: tuple[str, ...]

    @classmethod
    def of(cls, contract: Contract) -> Self | None:
        for constraint in contract.constraints:
            if constraint.id == MAY_CHANGE and constraint.scope:
                return cls(constraint.scope, tuple(filter(None, constraint.text.split("\n"))))
        return None

    def as_constraint(self) -> Constraint:
        return Constraint(id=MAY_CHANGE, text="\n".join(self.patterns), scope=encodable(self.root))

    def holds(self, path: str, *, is_folder: bool = False) -> bool:
        if path == self.root or not is_within(path, self.root):
            return path == self.root and not {"*", "**"}.isdisjoint(self.patterns)
        return self._spec.match_file(self.relative(path) + "/" * is_folder)

    def writes_outside(self, writes: Iterable[str]) -> list[str]:
        """A write through a link reaches its target too. A missing path may become a folder."""
        return [
            path
            for path in roots_of(writes)
            if not self.holds(path) and (os.path.isfile(path) or not self._holds_folder(path))
        ]

    def relative(self, path: str) -> str:
        if not is_within(path, self.root):
            return path
        return os.path.relpath(path, self.root).replace(os.sep, "/")

    @property
    def rule(self) -> str:
        """As a sentence for the model."""
        if not self.patterns:
            return "The task may change no file."
        return f"The task may change only {', '.join(self.patterns)}."

    def _holds_folder(self, path: str) -> bool:
        # "docs/*.md" matches no folder, and "!a.py" must not be evaded as the folder "a.py/".
        excluded = self._spec.check_file(self.relative(path)).include is False
        return not excluded and self.holds(path, is_folder=True)

    @cached_property
    def _spec(self) -> "PathSpec[Pattern]":
        from pathspec import PathSpec, RegexPattern  # slow to import
        from pathspec.patterns.gitignore.basic import GitIgnoreBasicPattern

        parsed = map(GitIgnoreBasicPattern, self.patterns)
        patterns = [RegexPattern(mended(p.regex.pattern), p.include) for p in parsed if p.regex]
        return PathSpec(patterns, backend="simple")
