"""Writes a new run's records from its request."""

import re
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any

from msgspec.structs import replace

from pev._calls.request import Refusal, Request, planned_checks
from pev._run.dossier import Dossier
from pev._run.process import host_name
from pev._run.tracing import current_parent
from pev.evidence import limits
from pev.evidence.files.diffs import shown_path
from pev.evidence.records.base import Metadata, new_id
from pev.evidence.records.bundles import Bundle
from pev.evidence.records.contracts import (
    Action,
    Contract,
    Resource,
    RollbackStep,
    ToolRequirement,
    VerificationStep,
)
from pev.evidence.records.runs import Fidelity, Run
from pev.evidence.redaction import Redactor, redact
from pev.evidence.values import record_arguments, record_text, record_value, summarize
from pev.verifiers.waiting import as_data

_PLACEHOLDER = re.compile(r"\{(\w+)\}")

_Recorded = tuple[dict[str, Any], dict[str, Fidelity]]


def draft(
    request: Request,
    identity: tuple[str, str] | None,
    previous: Run | None,
    plan: Dossier | None,
    now: datetime,
) -> Dossier:
    """A `planned` run. It may set the request's refusal, if that is too large to ask about."""
    tool, context, calls = request.tool, request.context, request.steps or [request]
    recorded = _recorded_arguments(request)
    arguments, fidelity = _as_plan(request, recorded) if request.steps else recorded[0]
    run_id = new_id("pev")
    suffix = run_id.removeprefix("pev")
    bundled = request.profile.settings.plan_execute_verify.create_evidence_bundles
    who: dict[str, Any] = {
        "source_session_id": _label(context.session_id),
        "actor_id": _label(context.actor_id),
        "channel_id": _label(context.channel_id),
        "sender_id": _label(context.sender_id),
    }
    trace_id, span_id = current_parent() or (None, None)
    repeats = previous is not None and identity is not None and previous.call_key == identity[1]
    run = Run(
        id=run_id,
        kind="plan" if request.steps else "call",
        plan_id=request.step.plan_id if request.step else None,
        position=request.step.position if request.step else None,
        harness_contract_id=plan.contract.id if plan else f"hctr{suffix}",
        evidence_bundle_id=f"evb{suffix}" if bundled else None,
        goal=_goal(request, {} if request.steps else arguments),
        tool_name=tool.name,
        risk_level=request.risk,
        approval_required=bool(request.asks),
        approval_reason=record_text(" ".join(request.asks)) if request.asks else None,
        needs_person=bool(request.asks) and (request.needs_person or request.risk == "critical"),
        started_at_utc=now,
        updated_at_utc=now,
        host=host_name(),
        trace_id=trace_id,
        span_id=span_id,
        directory=shown_path(request.directory, request.redactor) or None,
        read_only=request.only_reads,
        call_id=_label(context.call_id),
        arguments=arguments,
        argument_fidelity=fidelity,
        argument_digest=identity[0] if identity else None,
        call_key=identity[1] if identity else None,
        attempt=previous.attempt + 1 if previous and repeats else 1,
        previous_run_id=previous.id if previous else None,
        preview=[call.preview for call in calls if call.preview],
        undoable=request.undoable,
        warnings=request.warnings
        + [cannot_be_undone(call.undo_problem) for call in calls if call.undo_problem],
        **who,
    )
    bundle = None
    if run.evidence_bundle_id:
        bundle = Bundle(
            id=run.evidence_bundle_id,
            title=run.goal,
            run_id=run.id,
            created_at_utc=now,
            updated_at_utc=now,
            harness_contract_id=run.harness_contract_id,
            tool_call_id=run.call_id,
            **who,
        )
    if plan is not None:
        return Dossier(run, plan.contract, bundle, plan.ledger)
    return Dossier(run, _contract(request, run, [shown for shown, _ in recorded], who), bundle, [])


def cannot_be_undone(problem: str) -> str:
    return f"This call cannot be undone: {problem}."


def resources(request: Request, paths: Sequence[str]) -> list[Resource]:
    return [Resource(kind="file", path=shown_path(path, request.redactor)) for path in paths]


def _recorded_arguments(request: Request) -> list[_Recorded]:
    """Those of the call, or of each step of the plan."""
    calls = request.steps or [request]

    def record(limit: int) -> list[_Recorded]:
        return [
            record_arguments(call.arguments.values, call.tool.secrecy, request.redactor, limit)
            for call in calls
        ]

    if request.asks and request.refusal is None and any(c.masks_hide_commands() for c in calls):
        request.refusal = Refusal(
            "gate_error",
            "Part of the command looks like a secret, and masking it would hide from the approver "
            "what would run. Pass the secret another way, such as in an environment variable.",
        )
    if request.asks and request.refusal is None:
        if sum(call.arguments.size for call in calls) <= limits.APPROVAL_BYTES:
            whole = record(limits.APPROVAL_BYTES)
            if all(note.form != "preview" for _, notes in whole for note in notes.values()):
                return whole
        request.refusal = Refusal(
            "request_too_large",
            f"An approver must see the arguments whole, and they are larger than the limit of "
            f"{limits.APPROVAL_BYTES:,} bytes. Split the work into smaller calls.",
        )
    return record(limits.VALUE_BYTES)


def _as_plan(request: Request, recorded: list[_Recorded]) -> _Recorded:
    """One argument for each step, so that every view shows them whole and in order."""
    width = len(str(len(recorded)))
    names = [f"step {n:0{width}}: {step.tool.name}" for n, step in enumerate(request.steps, 1)]
    named = list(zip(names, recorded, strict=True))
    return (
        {name: shown for name, (shown, _) in named},
        {
            name: Fidelity(form=max(n.form for n in notes.values()))
            for name, (_, notes) in named
            if notes
        },
    )


def _contract(
    request: Request, run: Run, arguments: list[dict[str, Any]], who: dict[str, Any]
) -> Contract:
    actions, checks, rollback, criteria = [], [], [], []
    calls = request.steps or [request]
    for position, (call, shown) in enumerate(zip(calls, arguments, strict=True), 1):
        expected = [_fill(text, shown, call.redactor) for text in call.tool.success_criteria]
        action = Action(
            id=f"action_{position}",
            title=_goal(call, shown) if request.steps else run.goal,
            tool_name=call.tool.name,
            action_type="read" if call.only_reads else _label(call.tool.category) or "write",
            risk_level=call.risk,
            requires_approval=bool(call.asks),
            read_set=resources(call, call.reads),
            write_set=resources(call, call.writes),
            expected_outcome=" ".join(expected) or None,
            target_fingerprint=call.fingerprint if request.steps else None,
        )
        actions.append(action)
        criteria += expected
        checks += _verification_plan(call, action)
        rollback += _rollback_plan(call, action)
    waived = request.waiver is not None and not request.asks
    return Contract(
        id=run.harness_contract_id,
        goal=run.goal,
        run_id=run.id,
        created_at_utc=run.started_at_utc,
        updated_at_utc=run.started_at_utc,
        risk_level=run.risk_level,
        approval_required="required" if request.asks else "already_satisfied" if waived else "none",
        approval_reason=run.approval_reason or _label(request.waiver),
        planned_actions=actions,
        read_set=resources(request, request.reads),
        write_set=resources(request, request.writes),
        tools_required=[
            ToolRequirement(tool_name=name, requires_approval=run.approval_required)
            for name in dict.fromkeys(call.tool.name for call in calls)
        ],
        verification_plan=checks,
        rollback_plan=rollback,
        success_criteria=criteria,
        target_fingerprint=request.fingerprint,
        metadata=Metadata(source="pev", properties={"triggers": ", ".join(request.triggers)}),
        **who,
    )


def _verification_plan(call: Request, action: Action) -> list[VerificationStep]:
    steps = []
    for step, function in planned_checks(call.tool, call.verifiers):
        data = as_data(function)
        # One that holds a secret of its own is not stored, so only its own process can run it.
        storable = data is not None and record_value(data, call.redactor)[1] is None
        steps.append(replace(step, action_id=action.id, check=data if storable else None))
    return steps


def _rollback_plan(call: Request, action: Action) -> list[RollbackStep]:
    steps = [
        RollbackStep(id=f"restore_{n}", title="Restore", target=resource.path, action_id=action.id)
        for n, resource in enumerate(action.write_set, 1)
    ]
    if call.tool.rollback is not None:
        title = "Call the tool's rollback function"
        steps.append(
            RollbackStep(id="rollback", title=title, tool_name=call.tool.name, action_id=action.id)
        )
    return steps


def _label(text: str | None) -> str | None:
    return None if text is None else record_text(text, redact, limits.SUMMARY_CHARS)


def _goal(call: Request, shown: Mapping[str, Any]) -> str:
    return (
        _fill(call.tool.goal, shown, call.redactor) if call.tool.goal else f"Run {call.tool.name}"
    )


def _fill(template: str, recorded: Mapping[str, Any], redactor: Redactor) -> str:
    """Fill `{arg}` once, from the redacted arguments, so that braces in a value stay text."""

    def value(match: re.Match[str]) -> str:
        return summarize(recorded[match[1]], 200) if match[1] in recorded else match[0]

    return record_text(_PLACEHOLDER.sub(value, template), redactor, limits.SUMMARY_CHARS)
