"""Classifies one call: its risk, its paths, and whether it may run, must ask, or is refused."""

import os
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import anyio

from pev._calls import rules
from pev._calls.arguments import Arguments, BadArguments
from pev._calls.context import Context, nested
from pev._calls.policy import Profile
from pev._calls.request import Refusal, Request, denial, redactor_for, working_directory
from pev._calls.tool import Paths
from pev.evidence.records.base import RISKS, Risk
from pev.evidence.values import record_error
from pev.verifiers.call import Call
from pev.verifiers.callbacks import call_back
from pev.verifiers.runner import CheckFunction


async def classify(
    profile: Profile,
    args: Any,
    context: Context,
    verifiers: Sequence[CheckFunction],
    *,
    in_plan: bool = False,
) -> Request:
    """Never raises for a fault of the call or of a callback: that is the request's `refusal`."""
    request = Request(profile, context, profile.least_risk, verifiers)
    try:
        request.arguments = Arguments(args)
        request.directory = working_directory()
        request.redactor = redactor_for(profile.tool, request.arguments)
        await _assess(request)
        if request.governed or in_plan:
            await _locate(request, for_approver=bool(request.asks) or in_plan)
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
    request.read_command()
    if tool.command and request.line is not None:
        request.risk = max(request.risk, request.line.risk, key=RISKS.index)
    count = request.context.tool_call_count
    request.triggers = profile.triggers(request.risk, count, request.only_reads)
    _apply_rules(request)


async def _locate(request: Request, for_approver: bool) -> None:
    profile, tool = request.profile, request.tool
    request.reads = await _paths(request, "reads", tool.reads)
    request.writes = await _paths(request, "writes", tool.writes)
    request.watched = list(dict.fromkeys(request.reads + request.writes))
    if tool.content is not None and len(request.writes) == 1 and for_approver:
        if callable(tool.content):
            request.content = await _consult(request, "content", tool.content, _as_content)
        else:
            request.content = _as_content(request.arguments.values.get(tool.content))
    most = profile.settings.plan_execute_verify.max_verification_steps
    if (count := len(tool.verify) + len(request.verifiers)) > most:
        raise Refusal(
            "too_many_checks",
            f"It has {count} checks, and maxVerificationSteps is {most}. Raise it, or drop some.",
        )


def _apply_rules(request: Request) -> None:
    tool = request.tool
    allowed = None
    if found := request.matching_rule():
        index, rule = found
        request.triggers.append(place := f"rules[{index}]")
        if rule.effect == "deny":
            raise denial(index, rule)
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
            except (TypeError, ValueError, OSError):
                raise BadArguments(f"The argument {source} must be a path, or paths.") from None
    request.relative = request.relative or not all(map(os.path.isabs, paths))
    # Only the tool knows whether it expands "~", so both places are covered.
    spellings = (spelled for path in paths for spelled in (os.path.expanduser(path), path))
    try:
        return list(dict.fromkeys(map(_absolute, spellings)))
    except OSError:
        raise BadArguments("A path is relative, and the working directory is gone.") from None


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
    return paths


def _absolute(path: str) -> str:
    # After a link, ".." leads where the system says, and not where the text suggests.
    folder, dots, rest = path.rpartition(f"{os.pardir}{os.sep}")
    if dots and (not folder or folder.endswith(os.sep)):
        path = os.path.join(os.path.realpath(folder + dots), rest.lstrip(os.sep))
    return os.path.abspath(path)


def _as_content(value: Any) -> bytes | None:
    if isinstance(value, str):
        return value.encode(errors="backslashreplace")
    return bytes(value) if isinstance(value, bytes | bytearray) else None
