"""Reads records, after checking the ids and filters that a caller gave."""

import re
from collections.abc import AsyncGenerator
from datetime import datetime
from functools import cache
from typing import Any, Literal, get_args, get_origin, get_type_hints

import anyio
from msgspec.structs import replace

from pev._run import machine
from pev._run.engine import Engine
from pev._run.limits import statuses
from pev._scopes.undoing import are_undoable
from pev.evidence import limits
from pev.evidence.decoding import decode, parse_time
from pev.evidence.errors import InvalidInput, NotFound
from pev.evidence.journal import JournalEntry
from pev.evidence.records.base import Page, Record, Stored
from pev.evidence.records.budgets import ChargeStatus
from pev.evidence.records.bundles import Bundle
from pev.evidence.records.contracts import Contract
from pev.evidence.records.ledger import LedgerEntry
from pev.evidence.records.runs import Run
from pev.evidence.store import Query, every
from pev.evidence.store.interface import S
from pev.evidence.store.tables import RUN_FLAGS
from pev.evidence.values import encodable

Time = datetime | str | None
CallerState = Literal["waiting", "parked", "gone"]

NOUNS = {Bundle: "bundle", Contract: "contract", LedgerEntry: "ledger entry"}
_FOLLOW_SECONDS = 0.1


class RunDetail(Record, frozen=True, kw_only=True):
    """A run with all that belongs to it."""

    run: Run
    contract: Contract
    bundle: Bundle | None
    ledger: list[LedgerEntry]
    journal: list[JournalEntry]
    members: list[Run]
    """The runs that it holds, such as each attempt at a plan's steps, in order."""
    caller_state: CallerState
    actions: list[str]
    cannot_approve: str | None
    """Why the person who asks cannot vote for it."""
    cannot_edit: str | None
    budgets: list[ChargeStatus]
    """For a request: how it stands against each of its budgets now."""
    pause: LedgerEntry | None
    """For a request: a pause that would keep it from starting."""


async def get(engine: Engine, kind: type[S], id: str) -> S:
    await engine.recovery.sweep()
    if (record := await engine.store.get(kind, check_id(id, NOUNS[kind]))) is None:
        raise NotFound(f"There is no {NOUNS[kind]} {id}.")
    return record


async def page(engine: Engine, kind: type[S], wanted: Query) -> Page[S]:
    await engine.recovery.sweep()
    return await engine.store.page(kind, wanted)


async def run(engine: Engine, id: str) -> Run:
    await engine.recovery.sweep()
    return (await engine.repository.load(check_id(id, "run"))).run


async def detail(engine: Engine, id: str, by: str | None = None) -> RunDetail:
    await engine.recovery.sweep()
    records = await engine.repository.load(check_id(id, "run"))
    events: list[JournalEntry] = []
    while more := await journal(engine, id, events[-1].seq if events else 0, limits.PAGE_MAX):
        events += more
    store, found = engine.store, records.run
    waits = found.status == "awaiting_approval"
    caller = (found.tool_name, found.source_session_id, found.actor_id)
    members = await engine.repository.members(id) if found.holds_runs else []
    undoable = await are_undoable(engine, members) if found.holds_runs else found.undoable
    return RunDetail(
        budgets=await statuses(store, found.charges) if waits else [],
        pause=await store.pause_of(*caller) if waits else None,
        run=found,
        contract=records.contract,
        bundle=records.bundle,
        ledger=[entry async for entry in every(engine.store, LedgerEntry, Query({"run_id": id}))],
        journal=events,
        members=members,
        caller_state=await caller_state(engine, found),
        cannot_approve=by and machine.why_not(found, "vote", by),
        cannot_edit=by and machine.why_not(found, "edit", by),
        actions=machine.actions(replace(found, undoable=undoable)),
    )


async def caller_state(engine: Engine, run: Run) -> CallerState:
    if run.lease is None:
        return "parked"
    return "gone" if await engine.recovery.is_dead(run.id, run.lease) else "waiting"


async def expand_id(engine: Engine, prefix: str) -> str:
    start = check_id(prefix, "run").strip()
    found = await engine.store.ids(Run, start if "_" in start else f"pev_{start}")
    found = found or await engine.store.ids(LedgerEntry, start)
    found = found or await engine.store.ids(LedgerEntry, f"gov_{start}")
    found = found or await engine.store.ids(Bundle, start)
    found = found or await engine.store.ids(Bundle, f"evb_{start}")
    if len(re.sub("^(pev|gov|evb)_", "", start)) < 4 and start not in found:
        raise InvalidInput("Give at least four characters of the id after its prefix.")
    if not found:
        raise NotFound(f"No id starts with {start}. `pev runs` lists the runs.")
    if len(found) > 1 and start not in found:
        raise InvalidInput(f"{start} could be {' or '.join(found)}. Give more of the id.")
    return found[0]


async def journal(
    engine: Engine, subject: str | None, after: int, limit: int
) -> list[JournalEntry]:
    if not (isinstance(after, int) and 0 <= after < 2**63 and isinstance(limit, int) and limit > 0):
        raise InvalidInput("Give a seq for after, and a limit of at least 1.")
    wanted = subject and check_id(subject, "record")
    return await engine.store.journal(after, min(limit, limits.PAGE_MAX), wanted)


async def follow(engine: Engine, after: int | None) -> AsyncGenerator[JournalEntry, None]:
    size = await engine.store.journal_size()
    position = size if after is None else max(0, min(after, size))
    while not engine.background.stopping:
        entries = await engine.store.journal(position, limits.PAGE_MAX, None)
        for entry in entries:
            position = entry.seq
            yield entry
        if len(entries) < limits.PAGE_MAX:
            await anyio.sleep(_FOLLOW_SECONDS)


def query(
    kind: type[Stored],
    /,
    created_from_utc: Time = None,
    created_to_utc: Time = None,
    limit: int = limits.PAGE_DEFAULT,
    cursor: str | None = None,
    **equal: str | bool | None,
) -> Query:
    """A value that no record could have is an error, not an empty list."""
    since, until = created_from_utc, created_to_utc
    if isinstance(limit, bool) or not isinstance(limit, int) or limit < 1:
        raise InvalidInput(f"limit: Give a whole number from 1 to {limits.PAGE_MAX}.")
    return Query(
        equal={
            name: _wanted(kind, name, value) for name, value in equal.items() if value is not None
        },
        since=None if since is None else parse_time(since, "created_from_utc"),
        until=None if until is None else parse_time(until, "created_to_utc"),
        limit=min(limit, limits.PAGE_MAX),
        cursor=cursor,
    )


def _wanted(kind: type[Stored], name: str, value: Any) -> str | bool:
    if name not in RUN_FLAGS:
        return encodable(decode(value, _type_of(kind, name), path=name))
    if value is not True:
        raise InvalidInput(f"{name}: Give true, or leave it out.")
    return True


@cache
def _type_of(kind: type[Stored], name: str) -> Any:
    hint = get_type_hints(kind).get(name, str)
    return next((t for t in (hint, *get_args(hint)) if get_origin(t) is Literal), str)


def check_id(id: Any, what: str) -> str:
    if not isinstance(id, str):
        raise InvalidInput(f"Give the {what}'s id as text, not {type(id).__name__}.")
    if not id.isprintable() or len(id) > limits.NAME_CHARS:
        raise NotFound(f"There is no {what} with such an id.")
    return id
