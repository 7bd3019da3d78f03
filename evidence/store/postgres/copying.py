"""Copies a store into an empty PostgreSQL store, row for row, so that its proofs still hold."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from pev.evidence.errors import AlreadyExists, StoreError
from pev.evidence.store.audit import View, audit_of
from pev.evidence.store.interface import Store
from pev.evidence.store.postgres.address import Address
from pev.evidence.store.postgres.link import Connection, Link, fetch
from pev.evidence.store.postgres.schema import QUERIES, prepare
from pev.evidence.store.postgres.text import escape
from pev.evidence.store.sql import named_queries
from pev.evidence.store.tables import KINDS, RUN_FLAGS

_SQL = named_queries(Path(__file__).with_name("copying.sql"))
_TABLES = ("journal", *KINDS, "tags", "tree", "checkpoints", "totals", "charges")
_FLAGS = ("unresolved", "is_grant", "is_pause", *RUN_FLAGS)  # SQLite keeps them as numbers
_BATCH = 200


async def copy(source: Store, url: str, progress: Callable[[int, int], None]) -> dict[str, int]:
    """In one transaction. Returns the number of rows in each table."""
    address = Address.parse(url)
    async with Link(address).alone() as db:
        await prepare(db, address)
        async with db.transaction():
            await db.execute(_SQL["lock"])
            if await db.fetchval(_SQL["is_used"]):
                raise AlreadyExists(
                    f"The store at {address.shown} is not empty, and was left untouched. "
                    "Name a new database, or a new schema with ?schema=NAME."
                )
            await db.execute(_SQL["forget_salt"])
            await fetch(db, QUERIES["add_salt"], salt=source.salt)
            async with audit_of(source).view() as view:
                counts = await _copy_rows(view, db, progress)
            await db.execute(_SQL["analyse"])
            # A call that is only in the old store could run a second time in the new one.
            if await source.journal_size() != counts["journal"]:
                raise StoreError(
                    "The store was written to during the copy, so nothing was copied. "
                    "Stop its agents and servers, and copy again."
                )
    return counts


async def _copy_rows(
    view: View, db: Connection, progress: Callable[[int, int], None]
) -> dict[str, int]:
    counts = {table: await view.count(table) for table in _TABLES}
    done, total = 0, sum(counts.values())
    for table in _TABLES:
        last = None
        while rows := await view.scan(table, last, _BATCH):
            last = rows[-1]
            # Outside the journal `seq` is only an order, which the rows keep by arriving in it.
            columns = [name for name in last if name != "seq" or table == "journal"]
            records = [[_value(name, row[name]) for name in columns] for row in rows]
            await db.copy_records_to_table(table, records=records, columns=columns)
            done += len(rows)
            progress(done, total)
    return counts


def _value(column: str, value: Any) -> Any:
    return bool(value) if column in _FLAGS and value is not None else escape(value)
