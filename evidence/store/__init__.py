"""Durable storage, behind one interface."""

from pathlib import Path

from pev.evidence.errors import StoreError
from pev.evidence.store.interface import Message, Query, Store, every
from pev.evidence.store.sqlite.store import SqliteStore

__all__ = ["Message", "Query", "Store", "every", "open_store"]


async def open_store(location: Path | str) -> Store:
    """Open the store at a SQLite path, creating and migrating it as needed."""
    if isinstance(location, str):
        scheme = location.partition("://")[0]
        raise StoreError(f"There is no {scheme} store. Set store.url to the path of a SQLite file.")
    return await SqliteStore.open(location)
