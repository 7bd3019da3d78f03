"""What operators do with runs."""

import getpass
from typing import Literal

from pev._harness.lifecycle import Lifecycle
from pev._harness.queries import Time, check_id, query
from pev._run import checking, gate, interruptions, verdicts
from pev._run.desk import Step
from pev.evidence import limits
from pev.evidence.decoding import decode
from pev.evidence.errors import InvalidInput
from pev.evidence.intake import check_name, check_reason
from pev.evidence.records.base import Page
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


class Operating(Lifecycle):
    """Each method raises `NotFound` for a wrong id, and `InvalidTransition` for a wrong state."""

    async def runs(
        self,
        *,
        status: str | None = None,
        risk_level: str | None = None,
        tool_name: str | None = None,
        source_session_id: str | None = None,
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
        }
        wanted = query(Run, equal, created_from_utc, created_to_utc, limit, cursor)
        async with self._desk() as desk:
            await desk.sweep()
            return await desk.store.page(Run, wanted)

    async def run(self, id: str) -> Run:
        async with self._desk() as desk:
            await desk.sweep()
            return (await desk.load(check_id(id, "run"))).run

    async def approve(self, id: str, *, by: str | None = None, reason: str | None = None) -> Run:
        """Let the call run, once. It starts when a caller claims it. The first decision stands."""
        name, why = decider(by), check_reason(reason)
        seconds = self._settings.approvals.timeout_seconds
        return await self._amend(id, lambda dossier: gate.approve(dossier, name, why, seconds))

    async def reject(self, id: str, *, by: str | None = None, reason: str | None = None) -> Run:
        """Refuse the call. The reason is passed on to the model."""
        name, why = decider(by), check_reason(reason)
        return await self._amend(id, lambda dossier: gate.reject(dossier, name, why))

    async def cancel(self, id: str, *, by: str | None = None, reason: str | None = None) -> Run:
        """End a run that is waiting or running. An async tool is stopped, in any process."""
        name, why = decider(by), check_reason(reason)
        return await self._amend(id, lambda dossier: interruptions.cancel(dossier, name, why))

    async def resolve(
        self,
        id: str,
        outcome: Literal["verified", "failed"],
        *,
        by: str | None = None,
        reason: str | None = None,
    ) -> Run:
        """Settle an escalated run with what you found."""
        name, why = decider(by), check_reason(reason)
        if outcome is None:
            raise InvalidInput("outcome: Give verified or failed.")
        found = decode(outcome, Literal["verified", "failed"], path="outcome")  # type: ignore[arg-type, var-annotated]
        return await self._amend(id, lambda dossier: verdicts.resolve(dossier, found, name, why))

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
            checks = checking.Checks(tool, self._verifiers, lambda: RecordedCall(run), redact)
            return await checking.verify(desk, hold, dossier, checks)

    async def _amend(self, id: str, step: Step) -> Run:
        async with self._desk() as desk:
            await desk.sweep()
            return (await desk.amend(check_id(id, "run"), step)).run
