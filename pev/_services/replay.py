"""Judges stored calls again, under other settings."""

from collections import defaultdict, deque
from collections.abc import AsyncIterator, Sequence
from datetime import datetime
from decimal import Decimal
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from pev._policy.basis import (
    CannotJudge,
    budget_limits,
    digest_of,
    judge_again,
    needs_paths,
    with_budgets,
)
from pev._policy.budgets import describe, highest_total
from pev._policy.judgement import Judgement
from pev._run.engine import Engine
from pev._run.steps.budgets import had_no_effect, is_failure
from pev.evidence.records.base import Record
from pev.evidence.records.budgets import Charge
from pev.evidence.records.runs import PolicyOutcome, Run
from pev.evidence.store import Query, every
from pev.settings import Settings


class Difference(Record, frozen=True, kw_only=True):
    """A call of which the other settings say something else. `reason` is theirs."""

    run_id: str
    was: PolicyOutcome
    now: PolicyOutcome
    tool_name: str
    arguments: dict[str, Any]
    reason: str | None


class Unjudged(Record, frozen=True, kw_only=True):
    run_id: str
    tool_name: str
    reason: str


class Replay(Record, frozen=True, kw_only=True):
    """What `Harness.replay` gives, oldest first. `judged` includes the unchanged calls."""

    items: list[Difference]
    unjudged: list[Unjudged]
    judged: int


class PastCall(Struct, frozen=True):
    run: Run
    reads: list[str] = []
    writes: list[str] = []

    def under(self, settings: Settings) -> Judgement:
        return judge_again(self.run, settings, self.reads, self.writes)

    @property
    def ruling(self) -> PolicyOutcome | None:
        """What the settings of its time said, budgets apart."""
        basis = self.run.basis
        return None if basis is None else basis.by_rules or basis.outcome

    def was_judged_by(self, settings: Settings) -> bool:
        return self.run.basis is not None and self.run.basis.settings == digest_of(settings)

    def require_same_files(self, settings: Settings) -> None:
        """If the call's own settings now rule otherwise, the files that they look at changed."""
        if self.was_judged_by(settings) and self.under(settings).ruling != self.ruling:
            raise CannotJudge("The files that it names, or pev itself, have changed since.")


async def past_calls(engine: Engine) -> AsyncIterator[PastCall]:
    """Oldest first. A plan or a task is left out, since its calls speak for it."""
    async for run in every(engine.store, Run, Query(oldest_first=True)):
        if run.holds_runs:
            continue
        if not needs_paths(run):
            yield PastCall(run)
            continue
        terms = (await engine.repository.load(run.id)).terms
        reads = [resource.path for resource in terms.read_set if resource.path]
        writes = [resource.path for resource in terms.write_set if resource.path]
        yield PastCall(run, reads, writes)


class _Totals:
    """What the budgets of the other settings would have counted, from the first call on record."""

    def __init__(self) -> None:
        self._charges: dict[str, deque[tuple[datetime, Decimal]]] = defaultdict(deque)
        self._used: dict[str, Decimal] = defaultdict(Decimal)

    def exceeded(self, charges: Sequence[Charge], now: datetime) -> list[Charge]:
        for charge in charges:
            earlier, seconds = self._charges[charge.key], charge.budget.seconds
            while seconds and earlier and (now - earlier[0][0]).total_seconds() >= seconds:
                self._used[charge.key] -= earlier.popleft()[1]
        return [charge for charge in charges if self._used[charge.key] > highest_total(charge)]

    def add(self, charges: Sequence[Charge], run: Run) -> None:
        for charge in {charge.key: charge for charge in charges}.values():
            if charge.amount and (charge.budget.count != "failures" or is_failure(run)):
                self._charges[charge.key].append((run.started_at_utc, charge.amount))
                self._used[charge.key] += charge.amount


async def replay(engine: Engine, settings: Settings) -> Replay:
    """A call that would ask is taken to be approved, unless it did ask and never ran."""
    items: list[Difference] = []
    unjudged, judged, totals = [], 0, _Totals()
    async for past in past_calls(engine):
        run = past.run
        try:
            judgement = past.under(settings)
            if judgement.ruling != past.ruling and past.was_judged_by(settings):
                # The files have changed since, and the record says what these rules made of them.
                judgement = replace(judgement, ruling=past.ruling, refusal=None)
            elif judgement.ruling != past.ruling:
                past.require_same_files(engine.live.current())
        except CannotJudge as gap:
            unjudged.append(Unjudged(run_id=run.id, tool_name=run.tool_name, reason=str(gap)))
            continue
        judged += 1
        assert run.basis and run.basis.outcome and judgement.ruling
        was, exceeded = run.basis.outcome, totals.exceeded(judgement.charges, run.started_at_utc)
        now = with_budgets(judgement.ruling, exceeded) if settings.enabled else "ungoverned"
        # Until anything differs, the same budgets said what is on record, in whatever order
        # concurrent calls reached them.
        is_as_it_was = not items and budget_limits(judgement) == run.basis.budgets
        if is_as_it_was and judgement.charges and judgement.ruling == past.ruling:
            now = was
        if now != "deny" and not (now == was and had_no_effect(run)):
            totals.add(judgement.charges, run)
        if was != now:
            items.append(
                Difference(
                    run_id=run.id,
                    was=was,
                    now=now,
                    tool_name=run.tool_name,
                    arguments=run.arguments,
                    reason=_reason(judgement, exceeded) if settings.enabled else "PEV is off.",
                )
            )
    return Replay(items=items, unjudged=unjudged, judged=judged)


def _reason(judgement: Judgement, exceeded: Sequence[Charge]) -> str | None:
    if judgement.refusal is not None:
        return judgement.refusal.reason
    if exceeded:
        return " ".join(f"{c.budget.setting} allows {describe(c.budget)}." for c in exceeded)
    return judgement.approval_reason or (judgement.waiver.text if judgement.waiver else None)
