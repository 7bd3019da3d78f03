"""The steps by which an approver's changes end one request and open another in its place."""

from collections.abc import Sequence
from datetime import datetime

from msgspec.structs import replace

from pev._policy.judgement import Judgement
from pev._run.records import RunRecords
from pev._run.steps import approval
from pev.evidence import limits
from pev.evidence.records.approvals import Edit, quorum_of
from pev.evidence.records.base import RISKS, new_id
from pev.evidence.records.budgets import Charge
from pev.evidence.records.runs import Run
from pev.evidence.values import record_text, summarize

_CHANGED = " (changed by "


def draft_successor(
    original: RunRecords, edit: Edit, judgement: Judgement, now: datetime
) -> RunRecords:
    """A `planned` copy of the request, with the new arguments and what `judgement` makes of them.

    The approver's process may not have the tool. So the contract stays the original's until the
    caller, who does, takes the run up.
    """
    old, id = original.run, new_id("pev")
    suffix, fresh = id.removeprefix("pev"), judgement.quorum
    changes = ", ".join(f"{name} = {summarize(value, 100)}" for name, value in edit.after.items())
    goal = old.goal.rpartition(_CHANGED)[0] if old.edit else ""
    goal = f"{goal or old.goal}{_CHANGED}{edit.by}: {summarize(changes, limits.SUMMARY_CHARS)})"
    excluded = [name for one in (old.quorum, fresh) if one for name in one.excluded]
    quorum = quorum_of(fresh.groups if fresh else (), excluded)
    notes = {  # a new value takes the type of the old, but is stored whole
        name: note
        for name, note in old.argument_fidelity.items()
        if name not in edit.after or (note.form != "preview" and edit.after[name] is not None)
    }
    told = old.approval_reason or ""
    reasons = [f"As changed: {why.text}" for why in judgement.asks if why.text not in told]
    run = replace(
        old,
        id=id,
        revision=0,
        status="planned",
        harness_contract_id=f"hctr{suffix}",
        evidence_bundle_id=old.evidence_bundle_id and f"evb{suffix}",
        goal=goal,
        risk_level=max(old.risk_level, judgement.risk, key=RISKS.index),
        approval_reason=record_text(" ".join([told, *reasons])),
        needs_person=True,
        started_at_utc=now,
        updated_at_utc=now,
        quorum=quorum,
        votes=[],
        edit=edit,
        arguments=old.arguments | edit.after,
        argument_fidelity=notes,
        attempt=old.attempt + 1,
        previous_run_id=old.id,
        idempotency_key=old.idempotency_key or old.id,
        charges=list(judgement.charges),
        preview=[],
    )
    ids = {"revision": 0, "run_id": id, "created_at_utc": now}
    contract = replace(
        original.contract, id=run.harness_contract_id, goal=goal, risk_level=run.risk_level, **ids
    )
    bundle = original.bundle and replace(
        original.bundle,
        id=run.evidence_bundle_id or "",
        title=goal,
        harness_contract_id=contract.id,
        items=[],
        human_reviews=[],
        **ids,
    )
    return RunRecords(run, contract, bundle, [])


def lifted_if_no_larger(charge: Charge, requested: Sequence[Charge]) -> Charge:
    """Let the charge exceed its budget if the original's did, by at least as much."""
    told = [one.amount for one in requested if one.over and one.key == charge.key]
    lifted = any(most is not None and (charge.amount or 0) <= most for most in told)
    return replace(charge, over=lifted and charge.amount is not None)


def supersede(
    original: RunRecords, reason: str | None, seconds: float, votes: bool, records: RunRecords
) -> None:
    """End `original` and open `records`, in one commit. With `votes`, the editor approves it."""
    edit, lease = records.run.edit, original.run.lease
    assert edit is not None
    original.now, original.claimed_by = records.now, records.claimed_by
    original.send(
        "edit",
        decision="revise_plan",
        reason_code="edited",
        decided_by=edit.by,
        reason=reason,
        replaced_by=records.run.id,
        lease=None,
    )
    original.add_decision("revoked", "manual", edit.by, reason, action_type="edit")
    original.add_item("approval", f"Replaced by run {records.run.id}", str(edit), status="edited")
    original.journal("edited", edit.by)
    records.predecessor = original

    approval.ask(records, seconds, lease and replace(lease, asks_approver=False))
    records.add_item("approval", f"Replaces run {edit.run_id}", str(edit), status="edited")
    if votes:
        approval.approve(records, edit.by, reason, seconds)
    if not records.run.approved:
        records.journal("requested")  # so that the other approvers hear of it


def has_original_contract(run: Run) -> bool:
    """True of a run from `draft_successor`, and not of a later attempt at the same changed call."""
    return run.edit is not None and run.edit.run_id == run.previous_run_id


def take_up(records: RunRecords, drafted: RunRecords, digest: str) -> None:
    """Put in the terms that the caller has `drafted` for the changed call, as it starts."""
    own, terms = records.contract, drafted.contract
    records.contract = replace(
        own,
        planned_actions=terms.planned_actions,
        read_set=terms.read_set,
        write_set=terms.write_set,
        verification_plan=terms.verification_plan,
        rollback_plan=terms.rollback_plan,
        success_criteria=terms.success_criteria,
    )
    run = drafted.run
    records.update(edited_digest=digest, read_only=run.read_only, undoable=run.undoable)
