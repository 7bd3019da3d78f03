"""Classifies one call: its risk, its paths, and whether it may run, must ask, or is refused."""

import hmac
import json
import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from hashlib import sha256
from typing import Any

import anyio

from pev._calls import rules
from pev._calls.arguments import Arguments, BadArguments
from pev._calls.context import Context, nested
from pev._calls.policy import Profile
from pev._calls.tool import Paths, Tool
from pev.evidence import limits
from pev.evidence.records.base import RISKS, Risk
from pev.evidence.records.contracts import VerificationStep
from pev.evidence.records.ledger import Grant
from pev.evidence.records.runs import ReasonCode, Run
from pev.evidence.redaction import Redactor, redact
from pev.evidence.values import record_error, record_text, secrets_in
from pev.settings.types import Rule, Settings
from pev.verifiers.builtin import BUILTIN_IDS
from pev.verifiers.call import Call
from pev.verifiers.callbacks import call_back, name_of
from pev.verifiers.runner import CheckFunction

_NO_ARGUMENTS = Arguments({})


class Refusal(Exception):
    """The call must not run."""

    def __init__(self, code: ReasonCode, reason: str) -> None:
        self.code: ReasonCode = code
        self.reason = reason


@dataclass(slots=True)
class Request:
    """A call that policy has looked at."""

    profile: Profile
    context: Context
    risk: Risk
    verifiers: Sequence[CheckFunction]
    arguments: Arguments = _NO_ARGUMENTS
    redactor: Redactor = redact
    reads: list[str] = field(default_factory=list)
    writes: list[str] = field(default_factory=list)
    triggers: list[str] = field(default_factory=list)
    """Why the call is governed; empty if it is not."""
    asks: list[str] = field(default_factory=list)
    """Why it needs approval."""
    needs_person: bool = False
    """No grant can give that approval."""
    waiver: str | None = None
    """The rule that lets it run without the approval that its risk calls for."""
    refusal: Refusal | None = None

    @property
    def tool(self) -> Tool:
        return self.profile.tool

    @property
    def governed(self) -> bool:
        return bool(self.triggers or self.asks or self.refusal)

    def matching_rule(self) -> tuple[int, Rule] | None:
        return rules.strictest(self.profile.rules, self.arguments.values, self._path_names())

    def obey(self, settings: Settings) -> None:
        """Heed a `deny` rule that was added while the call waited."""
        if settings is not self.profile.settings:
            self.profile = self.profile.under(settings)
            found = self.matching_rule()
            if found and found[1].effect == "deny":
                self.refusal = self.refusal or _denial(*found)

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
            and rules.matches(rule, self.arguments.values, self._path_names())
        )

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
        )

    def identity(self, salt: bytes) -> tuple[str, str]:
        """The argument digest, and the key that a repeat of this call has too."""
        digest = argument_digest(salt, self.tool.name, self.arguments)
        key = json.dumps([self.context.session_id, self.context.call_id, digest])
        return digest, sha256(key.encode()).hexdigest()[:40]


def argument_digest(salt: bytes, tool_name: str, arguments: Arguments) -> str:
    return hmac.digest(salt, arguments.digest + tool_name.encode(), "sha256").hex()


def redactor_for(tool: Tool, arguments: Arguments) -> Redactor:
    secrets = list(secrets_in(arguments.values, tool.secret))
    return Redactor(secrets) if secrets else redact


def planned_checks(
    tool: Tool, verifiers: Sequence[CheckFunction]
) -> list[tuple[VerificationStep, CheckFunction]]:
    """The tool's checks and the host's, each under an id that is the same in any process."""
    planned = []
    taken = set(BUILTIN_IDS)
    for kind, functions in (("tool_check", tool.verify), ("host_verifier", verifiers)):
        for function in functions:
            name = id = record_text(name_of(function), redact, limits.NAME_CHARS)
            while id in taken:
                id = f"{name}_{len(taken) - len(BUILTIN_IDS) + 1}" if id == name else f"{id}_"
            taken.add(id)
            step = VerificationStep(id=id, title=id, kind=kind, check_name=name)
            planned.append((step, function))
    return planned


async def classify(
    profile: Profile, args: Any, context: Context, verifiers: Sequence[CheckFunction]
) -> Request:
    """Never raises for a fault of the call or of a callback: that is the request's `refusal`."""
    request = Request(profile, context, profile.least_risk, verifiers)
    try:
        request.arguments = Arguments(args)
        request.redactor = redactor_for(profile.tool, request.arguments)
        await _assess(request)
    except BadArguments as error:
        request.refusal = Refusal("invalid_arguments", str(error))
    except Refusal as refusal:
        request.refusal = refusal.with_traceback(None)
    return request


async def _assess(request: Request) -> None:
    profile, tool = request.profile, request.tool
    if callable(tool.risk):
        if rules.holds_nan(request.arguments.values):
            request.asks.append("An argument is NaN, so the risk function cannot be trusted.")
            request.needs_person = True
        risk = await _consult(request, "risk", tool.risk, _as_risk)
        request.risk = max(risk, profile.least_risk, key=RISKS.index)
    request.triggers = profile.triggers(request.risk, request.context.tool_call_count)
    _apply_rules(request)
    if not request.governed:
        return
    request.reads = await _paths(request, "reads", tool.reads)
    request.writes = await _paths(request, "writes", tool.writes)
    most = profile.settings.plan_execute_verify.max_verification_steps
    if (count := len(tool.verify) + len(request.verifiers)) > most:
        raise Refusal(
            "too_many_checks",
            f"It has {count} checks, and maxVerificationSteps is {most}. Raise it, or drop some.",
        )


def _denial(index: int, rule: Rule) -> Refusal:
    return Refusal("denied_by_rule", rule.reason or f"rules[{index}] in the settings denies it.")


def _apply_rules(request: Request) -> None:
    tool = request.tool
    allowed = None
    if found := request.matching_rule():
        index, rule = found
        request.triggers.append(place := f"rules[{index}]")
        if rule.effect == "deny":
            raise _denial(index, rule)
        said = f"{place} says {rule.effect}" + (f": {rule.reason}" if rule.reason else ".")
        if rule.effect == "ask":
            request.asks.append(said)
        elif request.risk != "critical":
            allowed = said
    if tool.requires_approval:
        request.asks.append("The tool always requires approval.")
    if request.profile.asks_at(request.risk):
        if allowed is None:
            request.asks.append(f"Its risk is {request.risk}, which is in requireApprovalForRisk.")
        request.waiver = allowed


async def _paths(request: Request, keyword: str, sources: Paths) -> list[str]:
    paths: list[str] = []
    for source in sources:
        if callable(source):
            paths += await _consult(request, keyword, source, _as_paths)
        elif (value := request.arguments.values.get(source)) is not None:
            try:
                paths += _as_paths(value)
            except (TypeError, ValueError):
                raise BadArguments(f"The argument {source} must be a path, or paths.") from None
    return list(dict.fromkeys(paths))


async def _consult(
    request: Request, keyword: str, function: Callable[[Call], Any], read: Callable[[Any], Any]
) -> Any:
    seconds = request.profile.settings.timeouts.policy_seconds
    with anyio.move_on_after(seconds), nested(request.context):
        try:
            return read(await call_back(function, request.call()))
        except Exception as error:
            problem = f"The tool's {keyword} function failed: "
            raise Refusal("gate_error", problem + record_error(error, request.redactor)) from None
    raise Refusal("gate_error", f"The tool's {keyword} function gave no answer in {seconds:g} s.")


def _as_risk(answer: Any) -> Risk:
    for risk in RISKS:
        if isinstance(answer, str) and answer.lower() == risk:
            return risk
    raise ValueError(f"it must return one of {', '.join(RISKS)}")


def _as_paths(value: Any) -> list[str]:
    many = isinstance(value, Iterable) and not isinstance(value, str | bytes | dict)
    paths = [os.fsdecode(path) for path in (value if many else [value])]
    if not all(path and "\0" not in path for path in paths):
        raise ValueError("a path is empty or holds a NUL")
    return [os.path.abspath(path) for path in paths]
