"""The ledger of decisions, and the grants that stand in it."""

import os
from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime, timedelta
from typing import Any

from msgspec.structs import replace

from pev._policy.paths import as_path
from pev._run.engine import Engine
from pev._run.limits import has_run_out
from pev._run.records import RunRecords
from pev._run.steps import execution
from pev._services import queries
from pev._services.decisions import decider
from pev._services.records import create, revise
from pev.errors import InvalidTransition
from pev.evidence import limits
from pev.evidence.decoding import decode
from pev.evidence.errors import InvalidInput
from pev.evidence.intake import admit, check_name, check_reason
from pev.evidence.records.base import Page, new_id
from pev.evidence.records.ledger import Bounds, Grant, LedgerEntry, Pause
from pev.evidence.store import Query
from pev.evidence.values import record_value, summarize
from pev.verifiers.builtin import approvals_of


async def entries(engine: Engine, wanted: Query) -> Page[LedgerEntry]:
    await _label_expired_grants(engine)
    return await queries.page(engine, LedgerEntry, wanted)


async def entry(engine: Engine, id: str) -> LedgerEntry:
    await _label_expired_grants(engine)
    return await queries.get(engine, LedgerEntry, id)


async def grants(engine: Engine, live: bool, limit: int, cursor: str | None) -> Page[LedgerEntry]:
    await _label_expired_grants(engine)
    return await standing(engine, "is_grant", live, limit, cursor)


async def standing(
    engine: Engine, flag: str, live: bool, limit: int, cursor: str | None
) -> Page[LedgerEntry]:
    """The grants or the pauses, which are the entries that stay in force until they are ended."""
    status = "active" if live else None
    wanted = queries.query(LedgerEntry, limit=limit, cursor=cursor, status=status)
    wanted = replace(wanted, equal={**wanted.equal, flag: True})
    return await queries.page(engine, LedgerEntry, wanted)


def standing_entry(
    terms: Grant | Pause, now: datetime, by: str | None, reason: str | None, **fields: Any
) -> LedgerEntry:
    """A new grant or pause. Its scope is the narrowest of its terms."""
    session, actor = terms.session_id, terms.actor_id
    stops_all = isinstance(terms, Pause) and terms.tool == "*"
    return LedgerEntry(
        id=new_id("gov"),
        revision=1,
        created_at_utc=now,
        updated_at_utc=now,
        decided_by=decider(by),
        decision_reason=check_reason(reason),
        tool_name=terms.tool,
        scope="session" if session else "actor" if actor else "global" if stops_all else "tool",
        scope_key=session or actor or terms.tool,
        session_id=session,
        actor_id=actor,
        **fields,
    )


async def create_entry(engine: Engine, posted: Any, by: str | None) -> LedgerEntry:
    name, given = decider(by), admit(posted, LedgerEntry)
    claim = given.claimed_decided_by if given.decided_by in (None, name) else given.decided_by
    return await create(engine, replace(given, decided_by=name, claimed_decided_by=claim), name)


async def grant(
    engine: Engine, terms: Grant, seconds: float, by: str | None, reason: str | None
) -> LedgerEntry:
    life = decode(seconds, float, path="seconds")
    if not 0 < life <= limits.GRANT_SECONDS:
        days = limits.GRANT_SECONDS // 86400
        raise InvalidInput(f"seconds: A grant must expire, within {days} days at most.")
    made = standing_entry(
        terms,
        now := engine.store.now(),
        by,
        reason,
        decision="approved",
        action_type="grant",
        action_summary=f"Allow {terms.tool} without asking",
        argument_summary=summarize(terms.args) if terms.args else None,
        expires_at_utc=now + timedelta(seconds=life),
        grant=terms,
    )
    return await create(engine, made, by, "granted")


async def revoke(engine: Engine, id: str, by: str | None, reason: str | None) -> LedgerEntry:
    name, why = decider(by), check_reason(reason)

    def revoked(old: LedgerEntry) -> LedgerEntry:
        _require_active(old)
        now = engine.store.now()
        return replace(
            old, status="revoked", revoked_at_utc=now, revoked_by=name, revocation_reason=why
        )

    def step(records: RunRecords) -> None:
        approvals = [found.id for found in approvals_of(records.run, records.ledger)]
        records.ledger = [revoked(old) if old.id == id else old for old in records.ledger]
        records.journal("revoked", name)
        if records.run.status == "awaiting_approval" and id in approvals:
            execution.cancel(records, name, why)

    if (run_id := (await entry(engine, id)).run_id) is None:
        return await revise(engine, LedgerEntry, id, revoked, "revoked", name)
    records = await engine.repository.amend(run_id, step)
    return next(found for found in records.ledger if found.id == id)


async def _label_expired_grants(engine: Engine) -> None:
    """Only a label: a grant past its time or its last use covers nothing, whatever its status."""
    for found in await engine.store.grants():
        if await has_run_out(engine.store, found):
            with suppress(InvalidTransition):
                await revise(engine, LedgerEntry, found.id, _expired, "expired", "timeout")


def _require_active(entry: LedgerEntry) -> None:
    if entry.status != "active":
        raise InvalidTransition(f"Ledger entry {entry.id} is already {entry.status}.")


def _expired(entry: LedgerEntry) -> LedgerEntry:
    _require_active(entry)
    return replace(entry, status="expired")


def grant_terms(
    tool: str,
    args: Mapping[str, Any] | None,
    session_id: str | None,
    actor_id: str | None,
    max_uses: int | None,
    directory: str | os.PathLike[str] | None,
) -> Grant:
    folder = os.fspath(directory) if isinstance(directory, os.PathLike) else directory
    if folder is not None and not (isinstance(folder, str) and as_path(folder) == folder):
        raise InvalidInput("directory: Give the path of a folder.")
    if max_uses is not None and not (type(max_uses) is int and 0 < max_uses <= limits.GRANT_USES):
        raise InvalidInput(f"max_uses: Give a whole number from 1 to {limits.GRANT_USES:,}.")
    patterns = decode(args or {}, dict[str, str | Bounds], strict=True, path="args")
    globs = {name: glob for name, glob in patterns.items() if isinstance(glob, str) and glob != "*"}
    if record_value([tool, session_id, actor_id, folder, globs, list(patterns)])[1] is not None:
        raise InvalidInput(
            "A grant is stored as it is given, so it cannot hold a secret or a very long text. "
            "Put * in that place."
        )
    return Grant(
        tool=check_name(tool, "tool"),
        args=patterns,
        session_id=None if session_id is None else check_name(session_id, "session_id"),
        actor_id=None if actor_id is None else check_name(actor_id, "actor_id"),
        max_uses=max_uses,
        directory=folder and os.path.abspath(folder),
    )
