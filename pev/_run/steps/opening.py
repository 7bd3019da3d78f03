"""Writes the records of a new run from its judgement."""

import re
from collections.abc import Mapping, Sequence
from datetime import datetime
from hashlib import sha256
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from pev._policy.basis import basis_of
from pev._policy.judgement import Judgement
from pev._policy.proposal import ProposedCall, Refusal
from pev._run.checks import planned_checks
from pev._run.identity import Identity
from pev._run.records import RunRecords
from pev._run.steps import undo
from pev._runtime.process import host_name
from pev._runtime.tracing import current_parent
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
from pev.evidence.records.files import FileChange
from pev.evidence.records.runs import Fidelity, Run
from pev.evidence.redaction import MASK, Redactor
from pev.evidence.values import (
    record_arguments,
    record_intent,
    record_label,
    record_text,
    record_value,
    summarize,
)
from pev.verifiers.runner import CheckFunction
from pev.verifiers.waiting import as_data

_PLACEHOLDER = re.compile(r"\{(\w+)\}")

RecordedArguments = tuple[dict[str, Any], dict[str, Fidelity]]


class Preview(Struct):
    """What was seen of a call's files when its approval was requested."""

    fingerprint: str | None = None
    step_fingerprints: dict[int, str | None] = {}
    changes: list[FileChange] = []
    undo_problems: list[str] = []
    warnings: list[str] = []


def record_all_arguments(
    judgement: Judgement, salt: bytes
) -> tuple[list[RecordedArguments], Refusal | None]:
    """Those of the call or of each step, and a refusal if an approver could not see them whole."""

    def record(limit: int) -> list[RecordedArguments]:
        return [
            record_arguments(
                call.arguments.values, call.tool.secrecy, judgement.call.redactor, limit, salt
            )
            for call in (step.call for step in judgement.calls)
        ]

    if not judgement.asks or judgement.refusal:
        return record(limits.VALUE_BYTES), None
    if any(map(_masks_hide_commands, judgement.calls)):
        return record(limits.VALUE_BYTES), Refusal(
            "gate_error",
            "Part of the command looks like a secret, and masking it would hide from the approver "
            "what would run. Pass the secret another way, such as in an environment variable.",
        )
    if sum(step.call.arguments.size for step in judgement.calls) <= limits.APPROVAL_BYTES:
        whole = record(limits.APPROVAL_BYTES)
        if all(note.form != "preview" for _, notes in whole for note in notes.values()):
            return whole, None
    return record(limits.VALUE_BYTES), Refusal(
        "request_too_large",
        f"An approver must see the arguments whole, and they are larger than the limit of "
        f"{limits.APPROVAL_BYTES:,} bytes. Split the work into smaller calls.",
    )


def new_records(
    judgement: Judgement,
    recorded: list[RecordedArguments],
    now: datetime,
    host_checks: Sequence[CheckFunction] = (),
    *,
    preview: Preview | None = None,
    identity: Identity | None = None,
    previous: Run | None = None,
    plan: RunRecords | None = None,
) -> RunRecords:
    """A `planned` run. A step shares the contract and the ledger of its `plan`."""
    call, member, preview = judgement.call, judgement.membership, preview or Preview()
    context, asks = call.context, bool(judgement.asks)
    arguments, fidelity = _as_plan(judgement, recorded) if judgement.steps else recorded[0]
    run_id = new_id("pev")
    suffix = run_id.removeprefix("pev")
    bundled = judgement.policy.settings.plan_execute_verify.create_evidence_bundles
    who: dict[str, Any] = {
        "source_session_id": record_label(context.session_id),
        "actor_id": record_label(context.actor_id),
        "channel_id": record_label(context.channel_id),
        "sender_id": record_label(context.sender_id),
    }
    trace_id, span_id = current_parent() or (None, None)
    repeats = previous is not None and identity is not None and previous.call_key == identity.key
    shares_approval = member is not None and member.shares_approval
    quorum = judgement.quorum if asks or shares_approval else None
    takes_several = quorum is not None and any(group.count > 1 for group in quorum.groups)
    intent = record_intent(context.intent, call.redactor) if context.intent else None
    whole = intent == (context.intent or None)
    run = Run(
        id=run_id,
        kind=judgement.kind,
        plan_id=member.plan_id if member else None,
        position=member.position if member else None,
        parent_run_id=context.parent_run_id,
        harness_contract_id=plan.contract.id if plan else f"hctr{suffix}",
        evidence_bundle_id=f"evb{suffix}" if bundled else None,
        goal=_goal(call, arguments if judgement.kind == "call" else {}),
        tool_name=call.tool.name,
        risk_level=judgement.risk,
        approval_required=asks,
        approval_reason=record_text(judgement.approval_reason) if asks else None,
        needs_person=asks
        and (judgement.needs_person or judgement.risk == "critical" or takes_several),
        quorum=quorum,
        edit=call.edit,
        charges=list(judgement.charges),
        intent=intent,
        basis=basis_of(judgement, len(host_checks), whole) if judgement.kind == "call" else None,
        observed=judgement.policy.settings.observe,
        started_at_utc=now,
        updated_at_utc=now,
        host=host_name(),
        trace_id=trace_id,
        span_id=span_id,
        directory=shown_path(call.directory, call.redactor) or None,
        read_only=judgement.only_reads,
        call_id=record_label(context.call_id),
        arguments=arguments,
        argument_fidelity=fidelity,
        argument_digest=identity.digest if identity else None,
        call_key=identity.key if identity else None,
        attempt=previous.attempt + 1 if previous and repeats else 1,
        previous_run_id=previous.id if previous else None,
        idempotency_key=previous.idempotency_key or previous.id if previous else run_id,
        preview=preview.changes,
        undoable=judgement.has_way_back,
        warnings=preview.warnings + _idle_keywords(judgement),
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
    contract = (
        plan.contract if plan else _contract(judgement, run, recorded, preview, host_checks, who)
    )
    records = RunRecords(run, contract, bundle, plan.ledger if plan else [])
    for problem in preview.undo_problems:
        undo.rule_out(records, problem)
    return records


def resources(call: ProposedCall, paths: Sequence[str]) -> list[Resource]:
    return [Resource(kind="file", path=shown_path(path, call.redactor)) for path in paths]


def version_of(call: ProposedCall) -> str | None:
    """A digest, since the text may be long and is only ever compared."""
    version = call.tool.version
    return version and sha256(version.encode(errors="backslashreplace")).hexdigest()[:32]


def _masks_hide_commands(judgement: Judgement) -> bool:
    """Whether the redacted command line reads as doing something else than the true one."""
    line = judgement.line
    if line is None or (shown := judgement.call.redactor(line.command)) == line.command:
        return False
    from pev import shell

    true, masked = (
        [(segment.program, len(segment.redirects)) for segment in found.segments]
        for found in (line, shell.classify(shown.replace(MASK, "x")))
    )
    return true != masked


def _idle_keywords(judgement: Judgement) -> list[str]:
    """Warnings about a declaration that does nothing for this call, as after a slip in a name."""
    call, found = judgement.call, []
    tool, given = call.tool, call.arguments.values
    if tool.workspace and judgement.policy.settings.workspace.folder is None:
        found.append("workspace has no effect until the settings give workspace.folder.")
    if tool.content is not None and not tool.writes:
        found.append("content has no effect without writes.")
    for keyword, names in (
        ("writes", tool.writes),
        ("command", [tool.command] * bool(tool.command)),
    ):
        if names and not call.problem and all(isinstance(n, str) and n not in given for n in names):
            said = f"{keyword} names {', '.join(map(str, names))}, but the call has only these "
            found.append(record_label(f"{said}arguments: {', '.join(given) or 'none'}.") or "")
    return found


def _as_plan(judgement: Judgement, recorded: list[RecordedArguments]) -> RecordedArguments:
    """One argument for each step, so that every view shows them whole and in order."""
    width = len(str(len(recorded)))
    names = [f"step {n:0{width}}: {s.call.tool.name}" for n, s in enumerate(judgement.steps, 1)]
    named = list(zip(names, recorded, strict=True))
    return (
        {name: shown for name, (shown, _) in named},
        {
            name: Fidelity(
                form=max(note.form for note in notes.values()),
                hides_secret=any(note.hides_secret for note in notes.values()),
            )
            for name, (_, notes) in named
            if notes
        },
    )


def _contract(
    judgement: Judgement,
    run: Run,
    recorded: list[RecordedArguments],
    preview: Preview,
    host_checks: Sequence[CheckFunction],
    who: dict[str, Any],
) -> Contract:
    actions, checks, rollback, criteria = [], [], [], []
    for position, (step, (shown, _)) in enumerate(zip(judgement.calls, recorded, strict=True), 1):
        call = step.call
        expected = [_fill(text, shown, call.redactor) for text in call.tool.success_criteria]
        action = Action(
            id=f"action_{position}",
            title=_goal(call, shown) if judgement.steps else run.goal,
            tool_name=call.tool.name,
            tool_version=version_of(call),
            action_type="read" if step.only_reads else record_label(call.tool.category) or "write",
            risk_level=step.risk,
            requires_approval=bool(step.asks),
            read_set=resources(call, call.reads),
            write_set=resources(call, call.writes),
            expected_outcome=" ".join(expected) or None,
            target_fingerprint=preview.step_fingerprints.get(position),
        )
        actions.append(action)
        criteria += expected
        checks += _verification_plan(call, () if judgement.is_task else host_checks, action)
        rollback += _rollback_plan(step, action)
    call, waiver = judgement.call, judgement.waiver.text if judgement.waiver else None
    return Contract(
        id=run.harness_contract_id,
        goal=run.goal,
        user_request_summary=run.intent,
        run_id=run.id,
        created_at_utc=run.started_at_utc,
        updated_at_utc=run.started_at_utc,
        risk_level=run.risk_level,
        approval_required="required"
        if judgement.asks
        else "already_satisfied"
        if waiver
        else "none",
        approval_reason=run.approval_reason or record_label(waiver),
        planned_actions=actions,
        read_set=resources(call, call.reads),
        write_set=resources(call, call.writes),
        tools_required=[
            ToolRequirement(tool_name=name, requires_approval=run.approval_required)
            for name in dict.fromkeys(step.call.tool.name for step in judgement.calls)
        ],
        constraints=[judgement.area.as_constraint()] if judgement.area else [],
        verification_plan=checks,
        rollback_plan=rollback,
        success_criteria=criteria,
        target_fingerprint=preview.fingerprint,
        metadata=Metadata(source="pev", properties={"triggers": ", ".join(judgement.triggers)}),
        **who,
    )


def _verification_plan(
    call: ProposedCall, host_checks: Sequence[CheckFunction], action: Action
) -> list[VerificationStep]:
    steps = []
    for step, function in planned_checks(call.tool, host_checks):
        data = as_data(function)
        # A check that holds a secret is not stored, so only its own process can run it.
        storable = data is not None and record_value(data, call.redactor)[1] is None
        steps.append(replace(step, action_id=action.id, check=data if storable else None))
    return steps


def _rollback_plan(judgement: Judgement, action: Action) -> list[RollbackStep]:
    call, workspace = judgement.call, judgement.workspace
    restored = action.write_set + resources(call, [workspace] if workspace else [])
    steps = [
        RollbackStep(id=f"restore_{n}", title="Restore", target=resource.path, action_id=action.id)
        for n, resource in enumerate(restored, 1)
    ]
    if call.tool.rollback is not None:
        title = "Call the tool's rollback function"
        steps.append(
            RollbackStep(id="rollback", title=title, tool_name=call.tool.name, action_id=action.id)
        )
    return steps


def _goal(call: ProposedCall, shown: Mapping[str, Any]) -> str:
    goal = call.tool.goal
    return _fill(goal, shown, call.redactor) if goal else f"Run {call.tool.name}"


def _fill(template: str, recorded: Mapping[str, Any], redactor: Redactor) -> str:
    """Fill `{arg}` once, from the redacted arguments, so that braces in a value stay text."""

    def value(match: re.Match[str]) -> str:
        return summarize(recorded[match[1]], 200) if match[1] in recorded else match[0]

    return record_text(_PLACEHOLDER.sub(value, template), redactor, limits.SUMMARY_CHARS)
