"""Says how much of each budget is used."""

from datetime import timedelta

from pev._policy.budgets import BudgetPolicy, budgets_in, describe, key_for
from pev._run.engine import Engine
from pev._services import queries
from pev.evidence.decoding import decode
from pev.evidence.records.budgets import BudgetStatus, BudgetUse
from pev.evidence.records.runs import Run
from pev.evidence.store import Store
from pev.evidence.totals import budget_of, plain
from pev.evidence.values import record_label


async def statuses(engine: Engine, holder: str | None, limit: int) -> list[BudgetStatus]:
    most = queries.query(Run, limit=limit).limit
    holder = None if holder is None else decode(holder, str, path="holder")
    await engine.recovery.sweep()  # a run whose owner has died is a failure
    return [
        BudgetStatus(
            budget=budget.terms,
            summary=describe(budget.terms),
            uses=await _uses(engine.store, budget, holder, most),
        )
        for budget in budgets_in(engine.live.reread())
    ]


async def _uses(
    store: Store, budget: BudgetPolicy, holder: str | None, most: int
) -> list[BudgetUse]:
    listed = budget.terms.per != "all" and holder is None
    if listed:
        totals = await store.holders(budget_of(budget.key), most)
    else:
        holder = None if budget.terms.per == "all" else holder or None
        totals = [(key_for(budget, holder), record_label(holder))]
    uses, window = [], timedelta(seconds=budget.terms.seconds or 0)
    for key, name in totals:
        total = await store.total(key)
        frees = next((at + window for at, amount in total.oldest if amount), None)
        if total.used or not listed:
            uses.append(BudgetUse(holder=name, used=plain(total.used), frees_at_utc=frees))
    return sorted(uses, key=lambda use: use.used, reverse=True)
