"""What operators do with runs."""

import getpass
from contextlib import suppress
from typing import Literal

from pev._harness.lifecycle import Lifecycle
from pev._harness.queries import Time, check_id, query
from pev._run import checking, gate, interruptions, machine, verdicts
from pev._run.desk import Step
from pev._run.dossier import Dossier
from pev.errors import InvalidTransition
from pev.evidence import limits
from pev.evidence.decoding import decode
from pev.evidence.errors import InvalidInput, NotFound
from pev.evidence.intake import check_name, check_reason
from pev.evidence.records.base import Page
from pev.evidence.records.ledger import LedgerEntry
from pev.evidence.records.runs import Run
from pev.evidence.redaction import redact
from pev.verifiers.call import RecordedCall


def decider(by: str | None) -> str:
    """Whom a decision is recorded under: by default, the user that this process runs as."""
    if by is not None:
        return check_name(by, "by")
    try:
        return getpass.getuser()
    except (KeyError, OSError):
        return "operator"


def _is_resumed_plan(run: Run) -> bool:
    return run.kind == "plan" and run.status == "escalated" and run.still_running


class Operating(Lifecycle):
    """Each method raises `NotFound` for a wrong id, and `InvalidTransition` for a wrong state.

    `by` is who decides. `claimed_by` is a name that came with the decision but was not proved.
    """

    async def runs(
        self,
        *,
        status: str | None = None,
        risk_level: str | None = None,
        tool_name: str | None = None,
        source_session_id: str | None = None,
        plan_id: str | None = None,
        created_from_utc: Time = None,
        created_to_utc: Time = None,
        limit: int = limits.PAGE_DEFAULT,
        cursor: str | None = None,
    ) -> Page[Run]:
        """Runs, newest first."""
        equal = {
            "status": status,
            "risk_level": risk_level,
            "tool_name": tool_name,
            "source_session_id": source_session_id,
            "plan_id": plan_id,
        }
        wanted = query(Run, equal, created_from_utc, created_to_utc, limit, cursor)
        async with self._desk() as desk:
            await desk.sweep()
            return await desk.store.page(Run, wanted)

    async def run(self, id: str) -> Run:
        async with self._desk() as desk:
            await desk.sweep()
            return (await desk.load(check_id(id, "run"))).run

    async def expand_id(self, prefix: str) -> str:
        """The full id of the one run, or for `gov_...` ledger entry, that starts like this."""
        start = check_id(prefix, "run").strip()
        async with self._desk() as desk:
            found = await desk.store.ids(Run, start if "_" in start else f"pev_{start}")
            found = found or await desk.store.ids(LedgerEntry, start)
            found = found or await desk.store.ids(LedgerEntry, f"gov_{start}")
        if len(start.removeprefix("pev_").removeprefix("gov_")) < 4 and start not in found:
            raise InvalidInput("Give at least four characters of the id after its prefix.")
        if not found:
            raise NotFound(f"No id starts with {start}. `pev runs` lists the runs.")
        if len(found) > 1 and start not in found:
            raise InvalidInput(f"{start} could be {' or '.join(found)}. Give more of the id.")
        return found[0]

    async def caller_state(self, run: Run) -> Literal["waiting", "parked", "gone"]:
        """Whether a live caller holds the run, none does, or the one that did has died."""
        if run.lease is None:
            return "parked"
        async with self._desk() as desk:
            return "gone" if await desk.lease_is_dead(run.lease, run.id) else "waiting"

    @staticmethod
    def transitions() -> list[tuple[str, str, str]]:
        """Every legal move of a run, as source, event and target."""
        return machine.transitions()

    @staticmethod
    def actions(run: Run) -> list[str]:
        """The names of the methods here that the run's state allows."""
        events = {event for source, event, _ in machine.transitions() if source == run.status}
        allowed = {
            "approve": gate.is_undecided(run),
            "reject": gate.is_undecided(run),
            "cancel": "cancel" in events or _is_resumed_plan(run),
            "verify": "recheck" in events
            and not (run.still_running or run.pruned_at_utc)
            and run.reason_code != "undo_broke_off",
            "resolve": "resolve_verified" in events
            or (run.status == "cancelled" and run.unresolved),
            "rollback": "undo" in events
            and run.undoable
            and run.tool_ran != "no"
            and not (run.still_running or run.pruned_at_utc),
        }
        return [
            action for action, possible in allowed.items() if possible and not run.is_being_undone
        ]

    async def approve(
        self,
        id: str,
        *,
        by: str | None = None,
        reason: str | None = None,
        claimed_by: str | None = None,
    ) -> Run:
        """Let the call run, once. It starts when a caller claims it. The first decision stands."""
        name, why = decider(by), check_reason(reason)
        seconds = self._settings.approvals.timeout_seconds
        return await self._decide(
            id, claimed_by, lambda dossier: gate.approve(dossier, name, why, seconds)
        )

    async def reject(
        self,
        id: str,
        *,
        by: str | None = None,
        reason: str | None = None,
        claimed_by: str | None = None,
    ) -> Run:
        """Refuse the call. The reason is passed on to the model."""
        name, why = decider(by), check_reason(reason)
        return await self._decide(id, claimed_by, lambda dossier: gate.reject(dossier, name, why))

    async def cancel(
        self,
        id: str,
        *,
        by: str | None = None,
        reason: str | None = None,
        claimed_by: str | None = None,
    ) -> Run:
        """End a run that is waiting or running. An async tool is stopped, in any process."""
        name, why = decider(by), check_reason(reason)

        def stop(dossier: Dossier) -> None:
            if _is_resumed_plan(dossier.run):  # it is escalated, from where the way out is this
                verdicts.resolve(dossier, "failed", name, why)
            else:
                interruptions.cancel(dossier, name, why)

        run = await self._decide(id, claimed_by, stop)
        if run.kind == "plan":
            for step in await self.runs(plan_id=id, limit=1):
                with suppress(InvalidTransition):
                    await self.cancel(step.id, by=name, reason=why)
        return run

    async def withdraw(self, id: str) -> Run:
        """For the caller of a parked call, who no longer wants it. Any other run is left alone."""

        def step(dossier: Dossier) -> None:
            if dossier.run.status == "awaiting_approval":
                interruptions.withdraw(dossier)

        return await self._decide(id, None, step)

    async def resolve(
        self,
        id: str,
        outcome: Literal["verified", "failed"],
        *,
        by: str | None = None,
        reason: str | None = None,
        claimed_by: str | None = None,
    ) -> Run:
        """Settle an escalated run. A cancelled one that is `unresolved` stays cancelled."""
        name, why = decider(by), check_reason(reason)
        if outcome is None:
            raise InvalidInput("outcome: Give verified or failed.")
        found = decode(outcome, Literal["verified", "failed"], path="outcome")  # type: ignore[arg-type, var-annotated]
        return await self._decide(
            id, claimed_by, lambda dossier: verdicts.resolve(dossier, found, name, why)
        )

    async def verify(self, id: str, *, by: str | None = None) -> Run:
        """Run an ended run's checks again, on what is on record. Earlier results are kept.

        A check that this process does not have cannot pass: it keeps its earlier failure, or is
        `unknown`.
        """
        name = decider(by)
        async with self._desk() as desk, desk.holding(check_id(id, "run")) as hold:
            await desk.sweep()
            dossier = await desk.amend(id, lambda d: verdicts.recheck(d, desk.lease(hold), name))
            run = dossier.run
            tool = self._known_tool(run.tool_name)
            checks = checking.Checks(
                tool,
                self._verifiers,
                lambda: RecordedCall(run, elsewhere=desk.targets.is_elsewhere(run.host)),
                checking.redactor_on_record(run),
            )
            return await checking.verify_again(desk, hold, dossier, checks)

    async def _decide(self, id: str, claimed_by: str | None, decision: Step) -> Run:
        claim = claimed_by and redact(check_name(claimed_by, "decidedBy"))

        def step(dossier: Dossier) -> None:
            dossier.claimed_by = claim
            decision(dossier)

        async with self._desk() as desk:
            await desk.sweep()
            return (await desk.amend(check_id(id, "run"), step)).run
