"""A check that queries a SQLite database."""

import sqlite3
import threading
from contextlib import closing
from pathlib import Path
from typing import Any, Self

from msgspec.structs import replace

from pev.evidence.records.bundles import Check
from pev.verifiers.call import Call, quoted
from pev.verifiers.callbacks import call_back
from pev.verifiers.effect import EffectCheck, under, verdict
from pev.verifiers.templates import fill_path, fill_value

_READS = (
    sqlite3.SQLITE_SELECT,
    sqlite3.SQLITE_READ,
    sqlite3.SQLITE_FUNCTION,
    sqlite3.SQLITE_RECURSIVE,
)


class SqliteReturns(EffectCheck, frozen=True, tag="sqlite_returns"):
    """The query gives exactly `rows`, in order or, without `rows`, at least one row.

    It can only read. `query` is never filled in: pass values as `params`, for its `?` or `:name`.
    """

    database: str
    query: str
    params: tuple[Any, ...] | dict[str, Any] = ()
    rows: tuple[tuple[Any, ...], ...] | None = None

    def rooted(self, directory: str) -> Self:
        return replace(self, database=under(directory, self.database))

    async def __call__(self, call: Call) -> Check:
        path = Path(fill_path(self.database, call))
        if not path.is_file():
            return Check(summary=f"There is no database at {path}.")
        uri = f"{path.as_uri()}?mode=ro"
        params, wanted = fill_value(self.params, call), fill_value(self.rows, call)
        abandoned = threading.Event()

        def query(_: Call) -> list[list[Any]]:
            with closing(sqlite3.connect(uri, uri=True)) as db:
                db.set_authorizer(lambda action, *_: 0 if action in _READS else sqlite3.SQLITE_DENY)
                db.set_progress_handler(abandoned.is_set, 10_000)
                found = db.execute(self.query, params).fetchmany(len(wanted or ()) + 5)
                return [list(row) for row in found]

        try:
            rows = await call_back(query, call)
        finally:
            abandoned.set()
        if wanted is None:
            return verdict(bool(rows), "the query to return a row", "none", command=self.query)
        expected = f"the rows {quoted(call, repr(wanted))}"
        return verdict(rows == wanted, expected, quoted(call, repr(rows)), command=self.query)
