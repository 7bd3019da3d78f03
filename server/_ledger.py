"""Handlers for the governance ledger and its grants."""

from msgspec import to_builtins
from msgspec.structs import asdict

from pev.evidence import LedgerEntry
from pev.server._bodies import GrantRequest, Reason
from pev.server._replies import EntryChanged, Listing, OneEntry
from pev.server._route import Ask


async def list_entries(ask: Ask[None]) -> Listing[LedgerEntry]:
    """List decisions."""
    return Listing.of(await ask.harness.ledger(**ask.filters))


async def read_entry(ask: Ask[None]) -> OneEntry:
    """Read a ledger entry."""
    return OneEntry(entry=await ask.harness.ledger_entry(ask.id))


async def create_entry(ask: Ask[LedgerEntry]) -> EntryChanged:
    """Record a decision that was made elsewhere. It grants nothing."""
    entry = await ask.harness.create_ledger_entry(ask.body, by=ask.by)
    return EntryChanged(entry=entry, message="Decision recorded.")


async def revoke(ask: Ask[Reason]) -> EntryChanged:
    """Withdraw a decision. A grant ends at once, and an unused approval's run is cancelled."""
    entry = await ask.harness.revoke(ask.id, by=ask.by, reason=ask.body.reason)
    return EntryChanged(entry=entry, message="Revoked.")


async def list_grants(ask: Ask[None]) -> Listing[LedgerEntry]:
    """List the grants in force; with `live=false`, ended ones too."""
    return Listing.of(await ask.harness.grants(**ask.filters))


async def create_grant(ask: Ask[GrantRequest]) -> EntryChanged:
    """Approve every matching call for a limited time.

    `tool` and `args` match as in an `allow` rule. An unknown key is refused, since dropping it
    would widen the grant.
    """
    terms = asdict(ask.body) | {"args": to_builtins(ask.body.args)}
    entry = await ask.harness.grant(**terms, by=ask.by)
    return EntryChanged(entry=entry, message="Granted.")
