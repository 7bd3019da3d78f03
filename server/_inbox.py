"""Handlers for the inbox: every run that waits for a person."""

from collections import Counter
from collections.abc import Iterable
from datetime import datetime
from typing import Any, Literal

import anyio

from pev import Harness, InvalidTransition
from pev.evidence import Run, limits
from pev.evidence.errors import InvalidInput, NotFound
from pev.evidence.intake import check_reason
from pev.evidence.records.base import Record, Risk
from pev.evidence.subjects import as_text, subject_of
from pev.server._bodies import Rejections
from pev.server._replies import Done, Listing
from pev.server._route import Ask

CallerState = Literal["waiting", "parked", "gone"]
Need = Literal["decision", "resolution"]

_FIELDS = ("source_session_id", "actor_id", "tool_name", "risk_level")
_REJECTED_AT_ONCE = 50


class Request(Record, frozen=True, kw_only=True):
    """A run that waits for a person. Its arguments, which may be large, are in its detail."""

    id: str
    needs: Need
    goal: str
    subject: str
    tool_name: str
    risk_level: Risk
    source_session_id: str | None
    actor_id: str | None
    started_at_utc: datetime
    expires_at_utc: datetime | None
    caller_state: CallerState
    approved_by: list[str]
    still_needs: str | None


class Inbox(Listing[Request], frozen=True, kw_only=True):
    """`matching` counts what passes the filters. The other counts ignore them."""

    matching: int
    to_decide: int
    to_resolve: int
    sessions: dict[str, int]
    actors: dict[str, int]
    tools: dict[str, int]


class Rejected(Done, frozen=True, kw_only=True):
    """`skipped` says, by id, why a run was not rejected."""

    rejected: list[str]
    skipped: dict[str, str]


async def read_inbox(ask: Ask[None]) -> Inbox:
    """List the runs that await a decision; with `needs`, those that wait to be resolved."""
    wanted = ask.filters
    runs = await _waiting(ask.harness)
    matching = [run for run in runs if _matches(run, wanted)]
    rising = wanted["oldest_first"]
    rest = sorted(matching, key=_place, reverse=not rising)
    if cursor := wanted["cursor"]:
        if not cursor.startswith(("decision.", "resolution.")):
            raise InvalidInput("cursor: Pass the nextCursor of the page before, unchanged.")
        rest = [run for run in rest if _place(run) != cursor and (_place(run) > cursor) == rising]
    page = rest[: wanted["limit"]]
    needs = Counter(map(_need, runs))
    return Inbox(
        items=[_request(run, await ask.harness.caller_state(run)) for run in page],
        next_cursor=_place(page[-1]) if len(rest) > len(page) else None,
        matching=len(matching),
        to_decide=needs["decision"],
        to_resolve=needs["resolution"],
        sessions=_counts(run.source_session_id for run in runs),
        actors=_counts(run.actor_id for run in runs),
        tools=_counts(run.tool_name for run in runs),
    )


async def reject_many(ask: Ask[Rejections]) -> Rejected:
    """Refuse several waiting calls. One that no longer waits is skipped."""
    ids, reason = list(dict.fromkeys(ask.body.ids)), check_reason(ask.body.reason)
    skipped: dict[str, str] = {}
    limiter = anyio.CapacityLimiter(_REJECTED_AT_ONCE)  # those that wait together share a commit

    async def reject(id: str) -> None:
        async with limiter:
            try:
                await ask.harness.reject(id, by=ask.by, reason=reason)
            except (InvalidTransition, NotFound) as error:
                skipped[id] = str(error)

    try:
        async with anyio.create_task_group() as tasks:
            for id in ids:
                tasks.start_soon(reject, id)
    except ExceptionGroup as errors:
        raise errors.exceptions[0] from None
    rejected = [id for id in ids if id not in skipped]
    message = f"Rejected {len(rejected)} of {len(ids)}."
    return Rejected(rejected=rejected, skipped=skipped, message=message)


async def _waiting(harness: Harness) -> list[Run]:
    requests = await _every_run(harness, status="awaiting_approval")
    unresolved = await _every_run(harness, to_resolve=True)
    return [run for run in requests if run.is_undecided] + unresolved


async def _every_run(harness: Harness, **filters: Any) -> list[Run]:
    found: list[Run] = []
    cursor = None
    while True:
        found += (page := await harness.runs(limit=limits.PAGE_MAX, cursor=cursor, **filters))
        if not (cursor := page.next_cursor):
            return found


def _need(run: Run) -> Need:
    return "decision" if run.status == "awaiting_approval" else "resolution"


def _place(run: Run) -> str:
    """Sorts requests, which expire, before the runs to resolve, and each kind by age."""
    return f"{_need(run)}.{run.started_at_utc:%Y%m%d%H%M%S%f}.{run.id}"


def _matches(run: Run, wanted: dict[str, Any]) -> bool:
    if wanted["needs"] not in ("any", _need(run)):
        return False
    if any(wanted[name] not in (None, getattr(run, name)) for name in _FIELDS):
        return False
    if not wanted["search"]:
        return True
    names = (run.id, run.goal, run.tool_name, run.source_session_id, run.actor_id, run.intent)
    text = "\n".join([*filter(None, names), *map(as_text, run.arguments.values())]).casefold()
    return all(word in text for word in wanted["search"].casefold().split())


def _counts(names: Iterable[str | None]) -> dict[str, int]:
    return dict(sorted(Counter(filter(None, names)).items()))


def _request(run: Run, caller_state: CallerState) -> Request:
    return Request(
        id=run.id,
        needs=_need(run),
        goal=run.goal,
        subject=subject_of(run),
        tool_name=run.tool_name,
        risk_level=run.risk_level,
        source_session_id=run.source_session_id,
        actor_id=run.actor_id,
        started_at_utc=run.started_at_utc,
        expires_at_utc=run.expires_at_utc,
        caller_state=caller_state,
        approved_by=run.approvers,
        still_needs=run.still_needs,
    )
