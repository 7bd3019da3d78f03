"""Pauses: ledger entries that keep matching calls from starting until they are revoked."""

import re

from pev._run.engine import Engine
from pev._services import ledger, queries
from pev._services.records import create
from pev.evidence.errors import InvalidInput
from pev.evidence.intake import check_name
from pev.evidence.records.ledger import LedgerEntry, Pause
from pev.evidence.redaction import redact
from pev.evidence.values import record_label

_OTHER_PATTERNS = re.compile(r"[\[|,{]")


def terms(tool: str | None, session_id: str | None, actor_id: str | None) -> Pause:
    """A session or actor is matched as runs record it, which is with any secret masked."""
    glob = "*" if tool is None else check_name(tool, "tool").strip()
    if _OTHER_PATTERNS.search(glob) or redact(glob) != glob:
        raise InvalidInput("tool: Give one tool's name, or a glob with * and ?, for each pause.")
    session = None if session_id is None else record_label(check_name(session_id, "session_id"))
    actor = None if actor_id is None else record_label(check_name(actor_id, "actor_id"))
    return Pause(tool=glob, session_id=session, actor_id=actor)


async def pause(engine: Engine, paused: Pause, by: str | None, reason: str | None) -> LedgerEntry:
    who = {"session": paused.session_id, "actor": paused.actor_id}
    whose = " and ".join(f"{role} {one}" for role, one in who.items() if one) or "everyone"
    made = ledger.standing_entry(
        paused,
        engine.store.now(),
        by,
        reason,
        decision="rejected",
        action_type="pause",
        action_summary=f"Pause {'every tool' if paused.tool == '*' else paused.tool} for {whose}",
        pause=paused,
    )
    return await create(engine, made, by, "paused")


async def resume(engine: Engine, id: str, by: str | None, reason: str | None) -> LedgerEntry:
    if (await queries.get(engine, LedgerEntry, id)).pause is None:
        raise InvalidInput(f"Ledger entry {id} is not a pause. `pev pauses` lists them.")
    return await ledger.revoke(engine, id, by, reason)
