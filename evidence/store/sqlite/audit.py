"""The audit interface on the SQLite store."""

import json
import math
import os
import sqlite3
from collections.abc import AsyncIterator, Collection, Sequence
from contextlib import asynccontextmanager, closing, suppress
from functools import partial
from pathlib import Path
from typing import Any

from msgspec.structs import asdict

from pev.evidence.errors import Conflict, StoreError
from pev.evidence.store.audit import Signed, View
from pev.evidence.store.interface import Message
from pev.evidence.store.sql import migrations, named_queries
from pev.evidence.store.sqlite import schema
from pev.evidence.store.sqlite.connection import Connection
from pev.evidence.store.sqlite.database import Database
from pev.evidence.store.sqlite.store import _FAILURES, SqliteStore, _failure
from pev.evidence.store.tables import Row, to_micros

_SQL = named_queries(Path(__file__).with_name("audit.sql"))
_START = {"seq": -math.inf, "size": -math.inf, "key": "", "at": 0, "run_id": ""}


class SqliteAudit:
    def __init__(self, store: SqliteStore) -> None:
        self._store = store

    async def leaves(self, seqs: Collection[int]) -> dict[int, bytes]:
        return await self._hashes("leaves", seqs)

    async def subtrees(self, sizes: Collection[int]) -> dict[int, bytes]:
        return await self._hashes("subtrees", sizes)

    async def _hashes(self, query: str, numbers: Collection[int]) -> dict[int, bytes]:
        if not numbers:
            return {}
        ((found,),) = await self._store._read(_SQL[query], numbers=json.dumps(list(numbers)))
        return {number: bytes.fromhex(digits) for number, digits in json.loads(found)}

    async def sealed_size(self) -> int:
        ((size,),) = await self._store._read(_SQL["sealed_size"])
        return int(size)

    async def add_subtrees(self, hashes: dict[int, bytes]) -> None:
        rows = [{"size": size, "hashes": joined} for size, joined in hashes.items()]
        await self._store._write([(_SQL["add_subtrees"], row) for row in rows])

    async def last_checkpoint(self) -> Signed | None:
        rows = await self._store._read(_SQL["last_checkpoint"])
        return Signed(*rows[0]) if rows else None

    async def add_checkpoint(self, signed: Signed, messages: Sequence[Message]) -> None:
        due = to_micros(self._store.now())
        posts = [(schema.QUERIES["insert_message"], {**asdict(m), "due": due}) for m in messages]
        with suppress(Conflict):
            await self._store._write([(_SQL["add_checkpoint"], asdict(signed)), *posts], True)

    @asynccontextmanager
    async def view(self) -> AsyncIterator[View]:
        async with self._connection() as connection:
            await connection.run(Database.begin_reading)
            yield _View(connection)

    async def has_turns(self) -> bool:
        return bool(await self._store._read(_SQL["any_turn"]))

    async def scrub(self) -> bool:
        async with self._connection() as connection:
            return await connection.run(Database.empty_log)

    async def copy_to(self, path: Path) -> None:
        os.close(os.open(path, os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o600))
        async with self._connection() as connection:
            await connection.run(_copy, path)

    @asynccontextmanager
    async def _connection(self) -> AsyncIterator[Connection]:
        """One of its own, so that long work keeps no other reader waiting."""
        path = self._store._path
        try:
            connection = await Connection.open(partial(_connect, path))
        except _FAILURES as error:
            raise _failure(path, error) from error
        try:
            yield connection
        except (sqlite3.Error, UnicodeEncodeError) as error:
            raise _failure(path, error) from error
        finally:
            await connection.close()


def _connect(path: Path) -> Database:
    db = schema.connect_reader(path)
    # Text that is not UTF-8 is an edit to be named, not a reason to stop.
    db.text_factory = partial(str, encoding="utf-8", errors="surrogateescape")
    return db


def _copy(db: Database, path: Path) -> None:
    db.begin_reading()
    with closing(sqlite3.connect(path)) as copy:
        db.backup(copy)  # in one step: in several, each commit of an agent would restart it


def _fetch(db: sqlite3.Connection, sql: str, *bindings: Row) -> list[Row]:
    rows: list[Row] = []
    for binding in bindings:
        cursor = db.execute(sql, binding)
        names = [column[0] for column in cursor.description]
        rows += (dict(zip(names, row, strict=True)) for row in cursor)
    return rows


def _objects(db: sqlite3.Connection) -> dict[tuple[str, str], str]:
    return {(kind, name): sql for kind, name, sql in db.execute(_SQL["objects"])}


def _faults(db: sqlite3.Connection) -> list[str]:
    with closing(sqlite3.connect(":memory:")) as fresh:
        for step in migrations(schema.MIGRATIONS):
            fresh.executescript(step)
        wanted = _objects(fresh)
    found = _objects(db)
    faults = [
        f"The {kind} {name} was {'changed' if (kind, name) in found else 'dropped'}."
        for (kind, name), sql in wanted.items()
        if found.get((kind, name)) != sql
    ]
    if altered := [
        n for (kind, n), sql in wanted.items() if kind == "table" and found.get((kind, n)) != sql
    ]:
        raise StoreError(
            f"The table {altered[0]} was altered or dropped, so the store cannot be checked. "
            "Restore it from a backup."
        )
    faults += [
        f"The trigger {name} was added."
        for kind, name in found - wanted.keys()
        if kind == "trigger"
    ]
    return faults + [f"The file is damaged: {fault}." for (fault,) in db.execute(_SQL["damage"])]


class _View:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    async def _select(self, query: str, table: str = "", /, **binding: Any) -> list[Row]:
        return await self._connection.run(_fetch, _SQL[query].format(table=table), binding)

    async def scan(self, table: str, after: Row | None, limit: int) -> list[Row]:
        query = f"scan_{table}" if f"scan_{table}" in _SQL else "scan"
        place = {name: (after or _START).get(name) for name in _START}
        return await self._select(query, table, **place, limit=limit)

    async def rows(self, table: str, ids: Collection[str]) -> list[Row]:
        return await self._select("rows", table, ids=json.dumps(list(ids)))

    async def events(self, subjects: Collection[str]) -> list[Row]:
        return await self._select("events", subjects=json.dumps(list(subjects)))

    async def tags(self, wanted: Sequence[Row]) -> list[Row]:
        return await self._connection.run(_fetch, _SQL["tags"], *wanted)

    async def count(self, table: str) -> int:
        return int((await self._select("count", table))[0]["count"])

    async def salts(self) -> list[bytes]:
        return [row["salt"] for row in await self._select("salts")]

    async def faults(self) -> list[str]:
        return await self._connection.run(_faults)
