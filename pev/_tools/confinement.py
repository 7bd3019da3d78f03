"""What policy knows of the sandbox in which `pev.tools.shell` runs its commands."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from msgspec import Struct

if TYPE_CHECKING:
    from pev.shell import Classification, Segment

_GIT_READERS = (
    "blame cat-file diff grep log ls-files ls-tree merge-base rev-list rev-parse show status"
)
"""These need no write access to `.git`, whatever their arguments turn out to be."""


class Confinement(Struct, frozen=True):
    """Policy and the tool both ask this what a line may reach, so they cannot disagree."""

    directory: str
    """Where each command starts, whatever this process's working directory."""
    network: bool
    problem: str | None = None
    """Why commands are not confined after all."""

    def has_network(self, line: "Classification") -> bool:
        return self.network and not line.read_only

    def openings(self, line: "Classification") -> Iterator[str]:
        """A sentence for each way in which the line can act where no capture sees it."""
        if self.problem is not None:
            yield f"It is not confined: {self.problem}"
            return
        if self.has_network(line):
            yield "It can use the network."
        if git_writers(line):
            yield "It can write to .git."


def git_writers(line: "Classification") -> list["Segment"]:
    """The git commands that do more than read. `.git` is read-only to a line that has none."""
    return [found for found in line.segments if found.program == "git" and not _only_reads(found)]


def _only_reads(git: "Segment") -> bool:
    """A redirect, as in `git diff > fix.patch`, is the shell's work and not git's."""
    if git.subcommand_at is not None and git.argv[git.subcommand_at] in _GIT_READERS.split():
        return True
    return git.read_only or (not git.other_effects and git.kinds == ("edit",))
