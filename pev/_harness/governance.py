"""The ledger of decisions, and the grants that stand in it."""

from collections.abc import Mapping
from contextlib import suppress
from datetime import timedelta
from typing import Any

from msgspec.structs import replace

from pev._harness.operating import decider
from pev._harness.queries import Time, query
from pev._harness.shelf import Shelf
from pev._run import interruptions
from pev._run.dossier import Dossier
from pev.errors import InvalidTransition
from pev.evidence import limits
from pev.evidence.decoding import decode
from pev.evidence.errors import InvalidInput
from pev.evidence.intake import admit, check_name, check_reason
from pev.evidence.records.base import Page, new_id, utc_now
from pev.evidence.records.ledger import Bounds, Grant, LedgerEntry
from pev.evidence.values import record_value, summarize
from pev.verifiers.builtin import approval_of


class Governance(Shelf):
    async def ledger(
        self,
        *,
        run_id: str | None = None,
        grant_id: str | None = None,
        decision: str | None = None,
        status: str | None = None,
        tool_name: str | None = None,
        action_type: str | None = None,
        risk_level: str | None = None,
        scope: str | None = None,
        session_id: str | None = None,
        actor_id: str | None = None,
        channel_id: str | None = None,
        decided_by: str | None = None,
        tag: str | None = None,
        created_from_utc: Time = None,
        created_to_utc: Time = None,
        limit: int = limits.PAGE_DEFAULT,
        cursor: str | None = None,
    ) -> Page[LedgerEntry]:
        """Decisions, newest first."""
        equal = {
            "run_id": run_id,
            "grant_id": grant_id,
            "decision": decision,
            "status": status,
            "tool_name": tool_name,
            "action_type": action_type,
            "risk_level": risk_level,
            "scope": scope,
            "session_id": session_id,
            "actor_id": actor_id,
            "channel_id": channel_id,
            "decided_by": decided_by,
            "tag": tag,
        }
        wanted = query(LedgerEntry, equal, created_from_utc, created_to_utc, limit, cursor)
        await self._expire_grants()
        return await self._page(LedgerEntry, wanted)

    async def ledger_entry(self, id: str) -> LedgerEntry:
        await self._expire_grants()
        return await self._get(LedgerEntry, id)

    async def create_ledger_entry(
        self, entry: LedgerEntry | Mapping[str, Any], *, by: str | None = None
    ) -> LedgerEntry:
        """Record a decision made elsewhere. It grants nothing, and its `decidedBy` is `by`."""
        name, given = decider(by), admit(entry, LedgerEntry)
        claim = given.claimed_decided_by if given.decided_by in (None, name) else given.decided_by
        return await self._create(replace(given, decided_by=name, claimed_decided_by=claim), name)

    async def grant(
        self,
        tool: str,
        *,
        args: Mapping[str, Any] | None = None,
        session_id: str | None = None,
        actor_id: str | None = None,
        seconds: float = 3600,
        by: str | None = None,
        reason: str | None = None,
    ) -> LedgerEntry:
        """Approve, until `seconds` have passed, every call that matches, waiting ones too.

        `tool` and `args` match as in an `allow` rule. A grant never covers a `critical` call, a
        denied one, or the repeat of one whose outcome is unknown.
        """
        terms = _terms(tool, args, session_id, actor_id)
        life = decode(seconds, float, path="seconds")
        if not 0 < life <= limits.GRANT_SECONDS:
            days = limits.GRANT_SECONDS // 86400
            raise InvalidInput(f"seconds: A grant must expire, within {days} days at most.")
        name = decider(by)
        async with self._desk() as desk:
            now = desk.store.now()
        entry = LedgerEntry(
            id=new_id("gov"),
            revision=1,
            created_at_utc=now,
            updated_at_utc=now,
            decision="approved",
            action_type="grant",
            tool_name=tool,
            action_summary=f"Allow {tool} without asking",
            argument_summary=summarize(terms.args) if terms.args else None,
            scope="session" if session_id else "actor" if actor_id else "tool",
            scope_key=session_id or actor_id or tool,
            session_id=session_id,
            actor_id=actor_id,
            decided_by=name,
            decision_reason=check_reason(reason),
            expires_at_utc=now + timedelta(seconds=life),
            grant=terms,
        )
        return await self._create(entry, name, "granted")

    async def grants(
        self, *, live: bool = True, limit: int = limits.PAGE_DEFAULT, cursor: str | None = None
    ) -> Page[LedgerEntry]:
        """The grants in force, newest first; without `live`, ended ones too."""
        wanted = query(
            LedgerEntry, {"status": "active" if live else None}, None, None, limit, cursor
        )
        await self._expire_grants()
        only_grants = {**wanted.equal, "is_grant": True}
        return await self._page(LedgerEntry, replace(wanted, equal=only_grants))

    async def revoke(
        self, id: str, *, by: str | None = None, reason: str | None = None
    ) -> LedgerEntry:
        """Withdraw a decision. A grant ends at once, and an unused approval's run is cancelled."""
        name, why = decider(by), check_reason(reason)

        def revoked(entry: LedgerEntry) -> LedgerEntry:
            _require_active(entry)
            return replace(
                entry,
                status="revoked",
                revoked_at_utc=utc_now(),
                revoked_by=name,
                revocation_reason=why,
            )

        def step(dossier: Dossier) -> None:
            approval = approval_of(dossier.run, dossier.ledger)
            dossier.ledger = [revoked(old) if old.id == id else old for old in dossier.ledger]
            dossier.log("revoked", name)
            if dossier.run.status == "awaiting_approval" and approval and approval.id == id:
                interruptions.cancel(dossier, name, why)

        run_id = (await self.ledger_entry(id)).run_id
        if run_id is None:
            return await self._revise(LedgerEntry, id, revoked, "revoked", name)
        async with self._desk() as desk:
            dossier = await desk.amend(run_id, step)
        return next(entry for entry in dossier.ledger if entry.id == id)

    async def _expire_grants(self) -> None:
        """Only a label: a grant past its time covers nothing, whatever its status."""
        async with self._desk() as desk:
            for entry in await desk.store.grants():
                if entry.expires_at_utc and entry.expires_at_utc <= desk.store.now():
                    with suppress(InvalidTransition):
                        await self._revise(LedgerEntry, entry.id, _expired, "expired", "timeout")


def _require_active(entry: LedgerEntry) -> None:
    if entry.status != "active":
        raise InvalidTransition(f"Ledger entry {entry.id} is already {entry.status}.")


def _expired(entry: LedgerEntry) -> LedgerEntry:
    _require_active(entry)
    return replace(entry, status="expired")


def _terms(
    tool: str, args: Mapping[str, Any] | None, session_id: str | None, actor_id: str | None
) -> Grant:
    patterns = decode(args or {}, dict[str, str | Bounds], strict=True, path="args")
    globs = {name: glob for name, glob in patterns.items() if isinstance(glob, str) and glob != "*"}
    if record_value([tool, session_id, actor_id, globs, list(patterns)])[1] is not None:
        raise InvalidInput(
            "A grant is stored as it is given, so it cannot hold a secret or a very long text. "
            "Put * in that place."
        )
    return Grant(
        tool=check_name(tool, "tool"),
        args=patterns,
        session_id=None if session_id is None else check_name(session_id, "session_id"),
        actor_id=None if actor_id is None else check_name(actor_id, "actor_id"),
    )
