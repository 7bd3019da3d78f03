"""Keeps a run's charges in step with its state, and says how the store's totals must change."""

from collections.abc import Sequence
from decimal import Decimal

from msgspec.structs import replace

from pev._policy.budgets import highest_total
from pev._run.records import RunRecords
from pev.evidence.records.budgets import Charge
from pev.evidence.records.ledger import LedgerEntry
from pev.evidence.records.runs import Run
from pev.evidence.totals import TotalChange, total_key

_NO_ANSWER = ("tool_timeout", "outcome_unknown", "owner_died", "not_done")


def had_no_effect(run: Run) -> bool:
    """True only if that is known. A tool that raised, or that was undone, may have had one."""
    succeeded = run.outcome is not None and run.outcome.error is None
    declined = run.reason_code == "dropped_by_host" and run.prompt is not None and not run.approved
    ruled_out = run.reconciled == "not_done" or (run.resolution == "failed" and not succeeded)
    return run.tool_ran == "no" or declined or ruled_out


def is_failure(run: Run) -> bool:
    if run.status == "verified":
        return False
    raised = run.outcome is not None and run.outcome.error is not None
    found = (run.resolution, run.verification and run.verification.status)
    return raised or "failed" in found or run.reason_code in _NO_ANSWER


def recount(records: RunRecords, *, starts: bool) -> list[TotalChange]:
    """What a commit of these records does to the totals. One that `starts` a tool needs room."""
    run, now = records.run, records.now
    changes: dict[str, TotalChange] = {}  # budgets that differ only in their limit share a total
    charges = []
    for charge in run.charges:
        counts = is_failure(run) if charge.budget.count == "failures" else not had_no_effect(run)
        if counts == (charge.counted_at_utc is not None):
            if starts:
                changes[charge.key] = TotalChange("check", charge.key, now)
        elif charge.counted_at_utc is not None:
            changes[charge.key] = TotalChange("remove", charge.key, charge.counted_at_utc)
            charge = replace(charge, counted_at_utc=None)
        else:
            amount = charge.amount or Decimal(0)
            changes[charge.key] = TotalChange("add", charge.key, now, amount, charge.holder)
            charge = replace(charge, counted_at_utc=now)
        charges.append(charge)
    records.update(charges=charges)
    if not starts:
        return list(changes.values())
    limited = [replace(change, at_most=_at_most(key, charges)) for key, change in changes.items()]
    return limited + _uses_of_grants(records)


def _at_most(key: str, charges: Sequence[Charge]) -> Decimal | None:
    binding = (charge for charge in charges if charge.key == key and not charge.over)
    return min(map(highest_total, binding), default=None)


def uses_key(grant: LedgerEntry, *, observed: bool) -> str:
    """Observed calls are counted apart, so that they leave the grant whole for enforcing."""
    return total_key(grant.id, holder="observed" if observed else "")


def _uses_of_grants(records: RunRecords) -> list[TotalChange]:
    """A use is never given back."""
    now, observed = records.now, records.run.observed
    return [
        TotalChange(
            "add", uses_key(entry, observed=observed), now, Decimal(1), None, Decimal(most - 1)
        )
        for entry in records.preconditions
        if isinstance(entry, LedgerEntry) and entry.grant and (most := entry.grant.max_uses)
    ]
