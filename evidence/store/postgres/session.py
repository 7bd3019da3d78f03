"""Gives a new connection the store's settings, in a way that also works through a pooler."""

from collections.abc import Awaitable, Callable, Mapping
from typing import TYPE_CHECKING, TypeAlias

import asyncpg

from pev.evidence.errors import StoreError
from pev.evidence.store.postgres.address import Address

if TYPE_CHECKING:
    Connection: TypeAlias = asyncpg.Connection[asyncpg.Record]
else:
    Connection = asyncpg.Connection

_SET = """SELECT name, set_config(name, value, false)
FROM unnest($1::text[], $2::text[]) AS wanted (name, value)"""
_SHOW = "SELECT name, current_setting(name, true) FROM unnest($1::text[]) AS name"
_PROBES = 8


async def configure(db: Connection, address: Address, settings: Mapping[str, str]) -> None:
    made = await db.fetch(_SET, list(settings), list(settings.values()))
    found = {row[0]: row[1] for row in await db.fetch(_SHOW, list(settings))}
    if lost := [name for name, value in made if found[name] != value]:
        raise _no_session(address, f"its setting {lost[0]} did not take effect")


async def require_own_session(
    db: Connection, address: Address, connect: Callable[[], Awaitable[Connection]]
) -> None:
    """Refuse a pooler that lends one server session to several clients. Leaves no state in it."""
    ours = await _backend(db)
    if ours == db.get_server_pid():  # a pooler makes that number up
        return
    other = await connect()
    try:
        for _ in range(_PROBES):
            if await _backend(other) == ours or await _backend(db) != ours:
                raise _no_session(address, "a pooler shares its sessions between clients")
    finally:
        other.terminate()


async def _backend(db: Connection) -> int:
    unnamed = await db.prepare("SELECT pg_backend_pid()", name="")
    return int(await unnamed.fetchval())


def _no_session(address: Address, cause: str) -> StoreError:
    return StoreError(
        f"The store at {address.shown} cannot be used: {cause}, as with PgBouncer in transaction "
        "mode. Set pool_mode = session for this database, or connect to the server directly."
    )
