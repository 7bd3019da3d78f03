"""A simple command as it was read, and what is found out about it."""

from typing import Literal, NamedTuple

import msgspec

from pev.evidence.records.base import RISKS, Kind, Risk
from pev.shell._files import Names
from pev.shell._words import Word

RESERVED = {
    *("!", "{", "}", "case", "coproc", "do", "done", "elif", "else", "esac", "fi", "for"),
    *("function", "if", "select", "then", "until", "while"),
}
SYSTEM_FOLDERS = {"/bin", "/sbin", "/usr/bin", "/usr/sbin", "/usr/local/bin", "/opt/homebrew/bin"}
NETWORK = ("/dev/tcp/", "/dev/udp/")
"""Bash opens a connection for a redirect to a path under these."""


class Redirect(NamedTuple):
    operator: str
    target: Word
    """For `<<` and `<<<`, the text that is fed in."""


class Command(msgspec.Struct, eq=False):
    text: str
    words: list[Word] = []
    assignments: list[Word] = []
    redirects: list[Redirect] = []
    inputs: list["Command"] = []
    """The commands whose output reaches this one, by pipe or substitution."""
    kind: Literal["simple", "loop", "function", "evaluation"] = "simple"
    after: tuple["Command", ...] = ()
    """The `cd` commands that must have succeeded for this one to run."""
    repeats: bool = False
    """It is in a loop or a function."""

    @property
    def program(self) -> str:
        return self.words[0].text.rpartition("/")[2] if self.words else ""

    @property
    def documents(self) -> list[Word]:
        return [target for operator, target in self.redirects if operator in ("<<", "<<<")]


class Finding(msgspec.Struct):
    """Starts as read-only, and can only get worse."""

    reason: str
    risk: Risk = "low"
    names: Names = msgspec.field(default_factory=Names)
    runs: list[Command | Word] = []
    """Commands that it runs, and scripts that it hands to a shell."""
    runs_elsewhere: bool = False
    """Those run on another host, or in a folder that the line does not name."""
    subcommand_at: int | None = None

    def writes(self, words: list[Word]) -> None:
        self.names.writes += words

    def raise_risk(self, reason: str, risk: Risk = "high") -> None:
        if RISKS.index(risk) > RISKS.index(self.risk):
            self.risk, self.reason = risk, reason


class Work(msgspec.Struct):
    """What a command is found to do."""

    kinds: tuple[Kind, ...] = ()
    other_effects: bool = False
    names: Names = msgspec.field(default_factory=Names)
    launchers: int = 0
    """How many programs such as `npx` have been passed through."""

    def require(self, condition: object) -> None:
        self.other_effects |= not condition
