"""One call, with all that policy has made of it."""

import hmac
import json
import os
import shlex
from collections.abc import Iterable, Sequence
from hashlib import sha256
from typing import TYPE_CHECKING, Any

from msgspec import Struct

from pev._calls import rules
from pev._calls.arguments import Arguments
from pev._calls.context import Context
from pev._calls.policy import Profile
from pev._calls.tool import Tool
from pev.evidence import limits
from pev.evidence.records.base import Risk
from pev.evidence.records.contracts import VerificationStep
from pev.evidence.records.files import FileChange
from pev.evidence.records.ledger import Grant
from pev.evidence.records.runs import ReasonCode, Run
from pev.evidence.redaction import MASK, Redactor, redact
from pev.evidence.values import record_text, secrets_in
from pev.settings.types import Rule, Settings
from pev.verifiers.builtin import BUILTIN_IDS
from pev.verifiers.call import Call
from pev.verifiers.effect import EffectCheck
from pev.verifiers.runner import CheckFunction
from pev.verifiers.waiting import check_name

if TYPE_CHECKING:
    from pev.shell import Classification

_NO_ARGUMENTS = Arguments({})


class Refusal(Exception):
    """The call must not run."""

    def __init__(self, code: ReasonCode, reason: str) -> None:
        self.code: ReasonCode = code
        self.reason = reason


class StepLink(Struct, frozen=True):
    """Makes a call a step of the plan that is held under `claim`."""

    plan_id: str
    claim: str
    position: int
    covered: bool
    """The plan's approval is this step's too."""


class Request(Struct):
    """A call that policy has looked at."""

    profile: Profile
    context: Context
    risk: Risk
    verifiers: Sequence[CheckFunction]
    arguments: Arguments = _NO_ARGUMENTS
    redactor: Redactor = redact
    reads: list[str] = []
    writes: list[str] = []
    triggers: list[str] = []
    """Why the call is governed; empty if it is not."""
    asks: list[str] = []
    """Why it needs approval."""
    needs_person: bool = False
    """No grant can give that approval."""
    waiver: str | None = None
    """The rule that lets it run without the approval that its risk calls for."""
    refusal: Refusal | None = None
    directory: str = ""
    line: "Classification | None" = None
    """A shell tool's command line."""
    content: bytes | None = None
    """What the tool says that it will write."""
    watched: list[str] = []
    """The paths whose change voids an approval."""
    written_earlier: list[str] = []
    """For a step: the paths that the steps before it write, which are meant to change."""
    relative: bool = False
    """Some of its paths depend on the working directory."""
    warnings: list[str] = []
    fingerprint: str | None = None
    preview: FileChange | None = None
    undo_problem: str | None = None
    steps: list["Request"] = []
    """If this is a plan."""
    step: StepLink | None = None

    @property
    def only_reads(self) -> bool:
        if self.steps:
            return all(step.only_reads for step in self.steps)
        if self.line is not None and self.tool.command:
            return self.line.read_only and not self.writes and self.tool.read_only is not False
        return self.tool.only_reads

    @property
    def undoable(self) -> bool:
        if self.steps:
            return all(step.undoable for step in self.steps)
        has_way_back = bool(self.writes or self.tool.rollback or self.only_reads)
        return has_way_back and self.undo_problem is None

    @property
    def is_unreadable(self) -> bool:
        return self.refusal is not None and self.refusal.code == "invalid_arguments"

    def refusal_of_a_step(self) -> Refusal | None:
        for position, step in enumerate(self.steps, 1):
            if found := step.refusal:
                return Refusal(found.code, f"Step {position} ({step.tool.name}): {found.reason}")
        return None

    @property
    def tool(self) -> Tool:
        return self.profile.tool

    @property
    def governed(self) -> bool:
        return bool(self.triggers or self.asks or self.refusal)

    def read_command(self) -> None:
        """Parse the command line of a shell tool, or of any that a rule takes for one."""
        tool, values = self.tool, self.arguments.values
        globs = [rule.tool for _, rule in self.profile.rules if rule.command]
        named = tool.name.casefold() in map(str.casefold, globs)
        if self.line or not (
            "shell" in self.profile.categories or named or (globs and "command" in values)
        ):
            return
        from pev import shell

        command = values.get(tool.command or "command")
        if isinstance(command, list | tuple) and all(isinstance(word, str) for word in command):
            command = shlex.join(command)
        unread = shell.Classification(
            command="", read_only=False, risk="high", parsed=False, segments=()
        )
        self.line = shell.classify(command) if isinstance(command, str) else unread

    def masks_hide_commands(self) -> bool:
        """Whether the redacted line reads as doing something else than the true one."""
        line = self.line
        if line is None or (shown := self.redactor(line.command)) == line.command:
            return False
        from pev import shell

        def outline(found: "Classification") -> list[tuple[str, int]]:
            return [(segment.program, len(segment.redirects)) for segment in found.segments]

        return outline(shell.classify(shown.replace(MASK, "x"))) != outline(line)

    def matching_rule(self) -> tuple[int, Rule] | None:
        self.read_command()
        base = self.profile.settings.directory or os.curdir
        values = self.arguments.values
        return rules.strictest(self.profile.rules, values, self._path_names(), base, self.line)

    def obey(self, settings: Settings) -> None:
        """Heed a `deny` rule that was added while the call waited."""
        if self.steps:
            for step in self.steps:
                step.obey(settings)
            self.refusal = self.refusal or self.refusal_of_a_step()
        elif settings is not self.profile.settings:
            self.profile = self.profile.under(settings)
            found = self.matching_rule()
            if found and found[1].effect == "deny":
                self.refusal = self.refusal or denial(*found)

    def heed(self, twins: Iterable[Run]) -> None:
        """Models retry under new ids, so a like call of unknown outcome calls for a person."""
        for twin in twins:
            if twin.still_running or (twin.unresolved and not self.tool.retry_safe):
                warning = (
                    f"The same call may have had its effect already: see run {twin.id}, "
                    "whose outcome is unknown."
                )
                self.asks += [warning] * (warning not in self.asks)
                self.needs_person = True
                return

    def is_covered_by(self, grant: Grant) -> bool:
        rule = Rule(effect="allow", args=grant.args)
        return (
            self.risk != "critical"
            and not self.needs_person
            and rules.name_matches(self.tool.name, grant.tool)
            and grant.session_id in (None, self.context.session_id)
            and grant.actor_id in (None, self.context.actor_id)
            and rules.matches(rule, self.arguments.values, self._path_names(), os.curdir)
            and self._line_is_covered_by(grant)
        )

    def _line_is_covered_by(self, grant: Grant) -> bool:
        """A grant for `git *` must not cover `git status; rm x`."""
        name = (self.tool.command or "command").casefold()
        glob = next((glob for key, glob in grant.args.items() if key.casefold() == name), None)
        if self.line is None or not isinstance(glob, str) or glob in ("*", self.line.command):
            return True
        from pev import shell

        return shell.matches(self.line, glob, every=True)

    def _path_names(self) -> list[str]:
        return [name for name in (*self.tool.reads, *self.tool.writes) if isinstance(name, str)]

    def call(self, result: Any = None, error: str | None = None) -> Call:
        return Call(
            self.tool.name,
            self.arguments.copy(),
            result=result,
            error=error,
            session_id=self.context.session_id,
            actor_id=self.context.actor_id,
            directory=self.directory,
        )

    def identity(self, salt: bytes) -> tuple[str, str]:
        """The argument digest, and the key that a repeat of this call has too."""
        digest = argument_digest(salt, self.tool.name, self.arguments)
        key = json.dumps([self.context.session_id, self.context.call_id, digest])
        return digest, sha256(key.encode()).hexdigest()[:40]


def working_directory() -> str:
    """Empty if it has been deleted."""
    try:
        return os.getcwd()
    except OSError:
        return ""


def argument_digest(salt: bytes, tool_name: str, arguments: Arguments) -> str:
    return hmac.digest(salt, arguments.digest + tool_name.encode(), "sha256").hex()


def redactor_for(tool: Tool, arguments: Arguments) -> Redactor:
    secrets = list(secrets_in(arguments.values, tool.secrecy))
    return Redactor(secrets) if secrets else redact


def planned_checks(
    tool: Tool, verifiers: Sequence[CheckFunction]
) -> list[tuple[VerificationStep, CheckFunction]]:
    """The tool's checks and the host's, each under an id that is the same in any process."""
    planned = []
    taken = set(BUILTIN_IDS)
    for kind, functions in (("tool_check", tool.verify), ("host_verifier", verifiers)):
        for function in functions:
            name = id = record_text(check_name(function), redact, limits.NAME_CHARS)
            while id in taken:
                id = f"{name}_{len(taken) - len(BUILTIN_IDS) + 1}" if id == name else f"{id}_"
            taken.add(id)
            blind = isinstance(function, EffectCheck) and not function.looks_at_world
            step = VerificationStep(
                id=id, title=id, kind="result_check" if blind else kind, check_name=name
            )
            planned.append((step, function))
    return planned


def denial(index: int, rule: Rule) -> Refusal:
    return Refusal("denied_by_rule", rule.reason or f"rules[{index}] in the settings denies it.")
