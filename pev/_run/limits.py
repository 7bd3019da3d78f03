"""Judges a call by what the store holds: pauses, what is used of its budgets, and grants.

The commit that starts a tool conflicts if a pause or a budget is in the way. So a call reads those
two only if that has happened, or if a person is about to be asked.
"""

from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from pev._policy import grants
from pev._policy.budgets import carry_over, status_of
from pev._policy.judgement import Judgement, Reason
from pev._policy.proposal import Refusal
from pev._run.steps.budgets import uses_key
from pev.evidence.records.budgets import Charge, ChargeStatus
from pev.evidence.records.ledger import LedgerEntry
from pev.evidence.store import Store
from pev.evidence.values import record_label


async def under_limits(
    store: Store, judgement: Judgement, requested: Sequence[Charge] = ()
) -> Judgement:
    """`requested` are the charges of its request. An excess that its approver saw is allowed."""
    if judgement.refusal is not None:
        return judgement
    call, context = judgement.call, judgement.call.context
    session_id, actor_id = record_label(context.session_id), record_label(context.actor_id)
    if pause := await store.pause_of(call.tool.name, session_id, actor_id):
        why = f"{pause.decided_by} paused such calls ({pause.id})"
        why += f": {pause.decision_reason}" if pause.decision_reason else "."
        judgement = judgement.refused(Refusal("paused", why, f"pause {pause.id}"))
    return under_budgets(judgement, await statuses(store, carry_over(judgement.charges, requested)))


def under_budgets(judgement: Judgement, found: Sequence[ChargeStatus]) -> Judgement:
    """`found` has the status of each of the call's charges."""
    over = [status for status in found if not (status.fits or status.charge.over)]
    if not over:
        return judgement
    charges = tuple(replace(s.charge, over=s.charge.over or not s.fits) for s in found)
    judgement = replace(judgement, charges=charges)
    if denied := [status for status in over if status.charge.budget.effect == "deny"]:
        why = " ".join(status.summary for status in denied)
        return judgement.refused(Refusal("over_budget", why, denied[0].charge.budget.setting))
    asks = [
        Reason(setting=status.charge.budget.setting, text=f"It is over budget: {status.summary}")
        for status in over
    ]
    return replace(judgement, asks=(*asks, *judgement.asks), needs_person=True)


async def statuses(store: Store, charges: Iterable[Charge]) -> list[ChargeStatus]:
    return [status_of(charge, await store.total(charge.key)) for charge in charges]


async def covering_grant(store: Store, judgement: Judgement) -> LedgerEntry | None:
    if not judgement.asks or judgement.refusal is not None:
        return None
    for entry in await store.grants():
        covers = entry.grant and grants.covers(entry.grant, entry.decided_by or "", judgement)
        if covers and not await has_run_out(store, entry, judgement.policy.settings.observe):
            return entry
    return None


async def has_run_out(store: Store, grant: LedgerEntry, observed: bool = False) -> bool:
    if grant.expires_at_utc is None or grant.expires_at_utc <= store.now():
        return True
    if grant.grant is None or (most := grant.grant.max_uses) is None:
        return False
    keys = {uses_key(grant, observed=False), uses_key(grant, observed=observed)}
    return sum([(await store.total(key)).used for key in keys]) >= most
