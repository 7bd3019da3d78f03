"""Writes a new run's records from its request."""

import re
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any

from pev._calls.request import Refusal, Request, planned_checks
from pev._run.dossier import Dossier
from pev.evidence import limits
from pev.evidence.records.base import Metadata, new_id
from pev.evidence.records.bundles import Bundle
from pev.evidence.records.contracts import (
    Action,
    Contract,
    Resource,
    RollbackStep,
    ToolRequirement,
)
from pev.evidence.records.runs import Fidelity, Run
from pev.evidence.redaction import redact
from pev.evidence.values import record_arguments, record_text, summarize

_PLACEHOLDER = re.compile(r"\{(\w+)\}")


def draft(
    request: Request, identity: tuple[str, str] | None, previous: Run | None, now: datetime
) -> Dossier:
    """A `planned` run. It may set the request's refusal, if that is too large to ask about."""
    tool, context = request.tool, request.context
    arguments, fidelity = _recorded_arguments(request)
    run_id = new_id("pev")
    suffix = run_id.removeprefix("pev")
    bundled = request.profile.settings.plan_execute_verify.create_evidence_bundles
    who: dict[str, Any] = {
        "source_session_id": _label(context.session_id),
        "actor_id": _label(context.actor_id),
        "channel_id": _label(context.channel_id),
        "sender_id": _label(context.sender_id),
    }
    repeats = previous is not None and identity is not None and previous.call_key == identity[1]
    run = Run(
        id=run_id,
        harness_contract_id=f"hctr{suffix}",
        evidence_bundle_id=f"evb{suffix}" if bundled else None,
        goal=_fill(tool.goal, arguments) if tool.goal else f"Run {tool.name}",
        tool_name=tool.name,
        risk_level=request.risk,
        approval_required=bool(request.asks),
        approval_reason=record_text(" ".join(request.asks)) if request.asks else None,
        needs_person=bool(request.asks) and (request.needs_person or request.risk == "critical"),
        started_at_utc=now,
        updated_at_utc=now,
        call_id=_label(context.call_id),
        arguments=arguments,
        argument_fidelity=fidelity,
        argument_digest=identity[0] if identity else None,
        call_key=identity[1] if identity else None,
        attempt=previous.attempt + 1 if previous and repeats else 1,
        previous_run_id=previous.id if previous else None,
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
    return Dossier(run, _contract(request, run, who), bundle, [])


def resources(request: Request, paths: Sequence[str]) -> list[Resource]:
    return [Resource(kind="file", path=record_text(path, request.redactor, 8192)) for path in paths]


def _recorded_arguments(request: Request) -> tuple[dict[str, Any], dict[str, Fidelity]]:
    def record(limit: int) -> tuple[dict[str, Any], dict[str, Fidelity]]:
        values = request.arguments.values
        return record_arguments(values, request.tool.secret, request.redactor, limit)

    if request.asks and request.refusal is None:
        if request.arguments.size <= limits.APPROVAL_BYTES:
            arguments, fidelity = record(limits.APPROVAL_BYTES)
            if all(note.form != "preview" for note in fidelity.values()):
                return arguments, fidelity
        request.refusal = Refusal(
            "request_too_large",
            f"An approver must see the arguments whole, and they are larger than the limit of "
            f"{limits.APPROVAL_BYTES:,} bytes. Split the work into smaller calls.",
        )
    return record(limits.VALUE_BYTES)


def _contract(request: Request, run: Run, who: dict[str, Any]) -> Contract:
    tool = request.tool
    reads, writes = resources(request, request.reads), resources(request, request.writes)
    criteria = [_fill(text, run.arguments) for text in tool.success_criteria]
    rollback = [
        RollbackStep(id=f"restore_{index}", title="Restore the file", target=resource.path)
        for index, resource in enumerate(writes, 1)
    ]
    if tool.rollback is not None:
        rollback.append(
            RollbackStep(id="rollback", title="Call the tool's rollback", tool_name=tool.name)
        )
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
        planned_actions=[
            Action(
                id="action_1",
                title=run.goal,
                tool_name=tool.name,
                action_type="read" if tool.only_reads else _label(tool.category) or "write",
                risk_level=run.risk_level,
                requires_approval=run.approval_required,
                read_set=reads,
                write_set=writes,
                expected_outcome=criteria[0] if criteria else None,
            )
        ],
        read_set=reads,
        write_set=writes,
        tools_required=[
            ToolRequirement(tool_name=tool.name, requires_approval=run.approval_required)
        ],
        verification_plan=[step for step, _ in planned_checks(tool, request.verifiers)],
        rollback_plan=rollback,
        success_criteria=criteria,
        metadata=Metadata(source="pev", properties={"triggers": ", ".join(request.triggers)}),
        **who,
    )


def _label(text: str | None) -> str | None:
    return None if text is None else record_text(text, redact, limits.SUMMARY_CHARS)


def _fill(template: str, recorded: Mapping[str, Any]) -> str:
    """Fill `{arg}` once, from the redacted arguments, so that braces in a value stay text."""

    def value(match: re.Match[str]) -> str:
        return summarize(recorded[match[1]], 200) if match[1] in recorded else match[0]

    return record_text(_PLACEHOLDER.sub(value, template), redact, limits.SUMMARY_CHARS)
