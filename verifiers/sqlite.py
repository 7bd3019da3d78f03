"""A check that queries a SQLite database."""

import marshal
import sys
from contextlib import closing
from pathlib import Path
from typing import Any, Self

from msgspec.structs import replace

from pev.evidence.records.bundles import Check
from pev.verifiers.call import Call, quoted
from pev.verifiers.effect import EffectCheck, under, verdict
from pev.verifiers.templates import fill_path, fill_value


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
        import sqlite3

        import anyio

        from pev.verifiers import sqlite_child

        path = Path(fill_path(self.database, call))
        if not path.is_file():
            return Check(summary=f"There is no database at {path}.")
        uri = f"{path.as_uri()}?mode=ro"
        params, wanted = fill_value(self.params, call), fill_value(self.rows, call)
        request = (uri, str(self.query), _as_bound(params), len(wanted or ()) + 5)
        child = await anyio.run_process(
            [sys.executable, "-I", "-S", sqlite_child.__file__], input=marshal.dumps(request)
        )
        rows, error = marshal.loads(child.stdout)
        if error is not None:
            raise getattr(sqlite3, error[0])(error[1])
        if wanted is None:
            return verdict(bool(rows), "the query to return a row", "none", command=self.query)
        expected = f"the rows {quoted(call, repr(wanted))}"
        return verdict(rows == wanted, expected, quoted(call, repr(rows)), command=self.query)


def _as_bound(params: list[Any] | dict[str, Any]) -> list[Any] | dict[str, Any]:
    """The plain values that SQLite would get, by the adapters that this process has registered."""
    import sqlite3

    with closing(sqlite3.connect(":memory:")) as db:

        def plain(value: Any) -> Any:
            return db.execute("SELECT ?", [value]).fetchone()[0]

        if isinstance(params, dict):
            return {name: plain(value) for name, value in params.items()}
        return [plain(value) for value in params]
