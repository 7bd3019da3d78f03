"""Runs the checks of a contract side by side, each under its own deadline."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any, get_args

from msgspec.structs import replace

from pev.evidence.records.base import utc_now
from pev.evidence.records.bundles import Check, CheckStatus
from pev.evidence.records.contracts import VerificationStep
from pev.evidence.redaction import Redactor
from pev.evidence.values import record_error, record_text
from pev.verifiers.call import Call, RecordedCall
from pev.verifiers.callbacks import call_back
from pev.verifiers.effect import EffectCheck

CheckFunction = Callable[[Call], Awaitable[bool | Check] | bool | Check]

_ABSENT = "It could not be run: this process does not have the check."


async def run_checks(
    plan: Sequence[VerificationStep],
    functions: Mapping[str, CheckFunction],
    make_call: Callable[[], Call],
    *,
    seconds: float,
    redactor: Redactor,
    earlier: Sequence[Check] = (),
) -> list[Check]:
    """One result for each step. A step that cannot tell keeps its `earlier` failure, if any."""
    import anyio

    found = {step.id: Check(summary=_ABSENT) for step in plan}

    async def run(id: str) -> None:
        started = utc_now()
        found[id] = Check(summary="It was cancelled before it gave an answer.")
        function = functions[id]
        deadline = function.seconds(seconds) if isinstance(function, EffectCheck) else seconds
        check = await _run_one(function, make_call(), deadline, redactor)
        found[id] = replace(check, started_at_utc=started, completed_at_utc=utc_now())

    async with anyio.create_task_group() as tasks:
        for step in plan:
            if step.id in functions:
                tasks.start_soon(run, step.id)

    failures = {check.id: check for check in earlier if check.status == "failed"}
    results = []
    for step in plan:
        check = found[step.id]
        if check.status == "unknown" and step.id in failures:
            why = f"Its earlier failure stands. {check.summary}"
            check = replace(failures[step.id], error=why, carried_over=True)
        results.append(replace(check, id=step.id, name=check.name or step.title, kind=step.kind))
    return results


async def _run_one(
    function: CheckFunction, call: Call, seconds: float, redactor: Redactor
) -> Check:
    import anyio

    answer: Any = None
    error = None
    with anyio.move_on_after(seconds) as scope:
        try:
            answer = await call_back(function, call)
        except Exception as raised:
            error = record_error(raised, redactor)
    if isinstance(call, RecordedCall) and call.missed:
        return Check(summary=f"It could not be run: {call.missed}.")
    # The clock is read too, since a check may block the loop or swallow its cancellation.
    if scope.cancel_called or anyio.current_time() > scope.deadline:
        return Check(summary=f"It timed out after {seconds:g} s.")
    if error is not None:
        return Check(summary=f"It raised {error}", error=error)
    if isinstance(answer, bool):
        return Check(status="passed" if answer else "failed", summary=f"It returned {answer}.")
    if isinstance(answer, Check) and answer.status in get_args(CheckStatus):
        return _recordable(answer, redactor)
    return Check(
        summary=f"It returned {type(answer).__name__}, not True, False or a Check with a status."
    )


def _recordable(check: Check, redactor: Redactor) -> Check:
    def text(value: Any) -> str | None:
        return None if value is None else record_text(str(value), redactor)

    return Check(
        name=text(check.name) or "",
        required=check.required is not False,
        status="unknown" if check.status in ("not_run", "running") else check.status,
        summary=text(check.summary) or "",
        details=text(check.details),
        command=text(check.command),
        exit_code=check.exit_code if type(check.exit_code) is int else None,
        error=text(check.error),
    )
