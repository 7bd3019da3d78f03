"""Lets a test that reaches behind the harness into `.pev/pev.db` reach PostgreSQL instead."""

import asyncio
import itertools
import re
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

from pev.evidence.proofs.keys import Keyring, write_keyring
from pev.evidence.proofs.notes import PrivateKey


class PlainConnection:
    """The part of `sqlite3.Connection` that the tests use. Each statement commits at once."""

    def __init__(self, url, schema):
        self._url = url
        self._schema = schema

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def close(self):
        """No connection outlives its statement."""

    def execute(self, statement, values=()):
        numbers = itertools.count(1)
        statement = re.sub(r"\?", lambda _: f"${next(numbers)}", statement)
        statement = statement.replace("BEGIN IMMEDIATE", "BEGIN").replace("char(", "chr(")
        rows = self._run(lambda db: db.fetch(statement, *values))
        return SimpleNamespace(fetchall=lambda: [tuple(row) for row in rows])

    def executescript(self, script):
        self._run(lambda db: db.execute(script))

    def _run(self, work):
        import asyncpg

        async def run():
            db = await asyncpg.connect(self._url, server_settings={"search_path": self._schema})
            try:
                await db.execute("SELECT number_events()")
                return await work(db)
            finally:
                await db.close()

        with ThreadPoolExecutor(1) as thread:
            return thread.submit(asyncio.run, run()).result()


def furnish(folder):
    """Make the folder and key that come with a SQLite store, and return the settings for them."""
    write_keyring(folder / ".pev/pev.key", Keyring(PrivateKey(f"pev/{0:024}")), replace=False)
    return {"audit": {"key": ".pev/pev.key"}, "snapshots": {"folder": ".pev/pev.db-snapshots"}}
