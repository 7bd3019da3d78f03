"""Durable storage, behind one interface."""

from importlib.util import find_spec
from pathlib import Path

from pev.evidence.errors import StoreError
from pev.evidence.store.errors import Forbidden
from pev.evidence.store.interface import Message, Query, Store, every
from pev.evidence.store.sqlite.store import SqliteStore

__all__ = ["Forbidden", "Message", "Query", "Store", "every", "open_store"]


async def open_store(location: Path | str) -> Store:
    """Open the store at a SQLite path or a PostgreSQL URL, creating and migrating it as needed.

    The calling loop must keep running until it has closed the store.
    """
    if isinstance(location, Path):
        return await SqliteStore.open(location)
    require_postgres(location)
    from pev.evidence.store.postgres.store import PostgresStore

    return await PostgresStore.open(location)


def require_postgres(url: str) -> None:
    """Raise unless this is a PostgreSQL URL and its driver is installed."""
    if not url.startswith(("postgresql://", "postgres://")):
        raise StoreError(
            "There is no store for such a URL. Set store.url to the path of a SQLite file, or to "
            "a URL that starts with postgresql://."
        )
    if find_spec("asyncpg") is None:
        raise StoreError(
            "A PostgreSQL store needs the package asyncpg. Install pev-harness with its extra "
            "`postgres`."
        )
