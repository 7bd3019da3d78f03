"""Handlers for budgets and pauses."""

from typing import Annotated

from msgspec import Meta
from msgspec.structs import asdict

from pev.evidence import BudgetStatus, LedgerEntry, limits
from pev.evidence.records.base import Record
from pev.server._bodies import Exact, Reason
from pev.server._filters import Paged
from pev.server._replies import EntryChanged, Listing
from pev.server._route import Ask


class BudgetFilters(Record, frozen=True, kw_only=True):
    holder: Annotated[str | None, Meta(description="One session, actor, sender or channel.")] = None
    limit: Annotated[int, Meta(description="Holders for each budget.")] = limits.PAGE_DEFAULT


class PauseFilters(Paged, frozen=True, kw_only=True):
    live: Annotated[bool, Meta(description="If false, ended pauses are listed too.")] = True


class PauseRequest(Exact, frozen=True, kw_only=True):
    """Each key that is given must match. With none, every governed call is paused."""

    tool: str | None = None
    session_id: str | None = None
    actor_id: str | None = None
    reason: str | None = None


async def list_budgets(ask: Ask[None]) -> Listing[BudgetStatus]:
    """List the budgets in the server's settings, each with its latest holders' use."""
    return Listing(items=await ask.harness.budgets(**ask.filters), next_cursor=None)


async def list_pauses(ask: Ask[None]) -> Listing[LedgerEntry]:
    """List the pauses in force; with `live=false`, ended ones too."""
    return Listing.of(await ask.harness.pauses(**ask.filters))


async def create_pause(ask: Ask[PauseRequest]) -> EntryChanged:
    """Refuse every matching call from now on, approved ones too."""
    entry = await ask.harness.pause(**asdict(ask.body), by=ask.by)
    return EntryChanged(entry=entry, message="Paused.")


async def resume(ask: Ask[Reason]) -> EntryChanged:
    """End a pause."""
    entry = await ask.harness.resume(ask.id, by=ask.by, reason=ask.body.reason)
    return EntryChanged(entry=entry, message="Resumed.")
