"""The audit interface on the PostgreSQL store."""

import re
from collections.abc import AsyncIterator, Collection, Sequence
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

from msgspec.structs import asdict

from pev.evidence.errors import InvalidInput, StoreError
from pev.evidence.store.audit import Signed, View
from pev.evidence.store.interface import Message
from pev.evidence.store.postgres import schema
from pev.evidence.store.postgres.link import Connection, bind
from pev.evidence.store.postgres.store import PostgresStore
from pev.evidence.store.postgres.text import unescape
from pev.evidence.store.sql import migrations, named_queries
from pev.evidence.store.tables import Row, to_micros

_SQL = named_queries(Path(__file__).with_name("audit.sql"))
_KEYS = {
    "journal": ("seq",),
    "tree": ("size",),
    "checkpoints": ("size", "key"),
    "tags": ("place",),
    "totals": ("key",),
    "charges": ("key", "at", "run_id"),
}
_INTRUDERS = ("function", "trigger", "rule", "row security on")


class PostgresAudit:
    def __init__(self, store: PostgresStore) -> None:
        self._store = store

    async def leaves(self, seqs: Collection[int]) -> dict[int, bytes]:
        return dict(await self._store._read(_SQL["leaves"], numbers=list(seqs))) if seqs else {}

    async def subtrees(self, sizes: Collection[int]) -> dict[int, bytes]:
        return dict(await self._store._read(_SQL["subtrees"], numbers=list(sizes))) if sizes else {}

    async def sealed_size(self) -> int:
        ((size,),) = await self._store._read(_SQL["sealed_size"])
        return int(size)

    async def add_subtrees(self, hashes: dict[int, bytes]) -> None:
        row = {"sizes": list(hashes), "hashes": list(hashes.values())}
        await self._store._write([(_SQL["add_subtrees"], row)])

    async def last_checkpoint(self) -> Signed | None:
        rows = await self._store._read(_SQL["last_checkpoint"])
        return Signed(*rows[0]) if rows else None

    async def add_checkpoint(self, signed: Signed, messages: Sequence[Message]) -> None:
        row = {
            **asdict(signed),
            "due": to_micros(self._store.now()),
            "ids": [message.id for message in messages],
            "endpoints": [message.endpoint for message in messages],
            "bodies": [message.body for message in messages],
        }
        await self._store._write([(_SQL["add_checkpoint"], row)])

    @asynccontextmanager
    async def view(self) -> AsyncIterator[View]:
        await self._store.journal_size()  # so that few events are left unnumbered
        async with self._store.link.alone() as db:
            await db.execute(_SQL["begin_view"])
            yield _View(db, await _select(db, _SQL["unnumbered"]))

    async def has_turns(self) -> bool:
        return bool(await self._store._read(_SQL["any_turn"]))

    async def scrub(self) -> bool:
        """The server's write-ahead log and its archives are beyond a client's reach."""
        return False

    async def copy_to(self, path: Path) -> None:
        raise InvalidInput("This store is on a database server. Back it up with pg_dump.")


async def _select(db: Connection, sql: str, /, **parameters: Any) -> list[Row]:
    rows = await db.fetch(*bind(sql, parameters))
    return [{name: unescape(value) for name, value in row.items()} for row in rows]


def _blueprint() -> dict[tuple[str, str], str]:
    """What the migrations make, in the form in which `objects` reports it."""
    wanted = {}
    for script in migrations(schema.MIGRATIONS):
        for name, body in re.findall(r"^CREATE TABLE (\w+) \((.*?)\);$", script, re.M | re.S):
            columns = re.findall(
                r"(\w+) (?:bigint|boolean|bytea|numeric|text|timestamptz|uuid)\b", body
            )
            wanted["table", name] = " ".join(columns)
            wanted["index", f"{name}_pkey"] = "UNIQUE "
        for name, column in re.findall(r"^ALTER TABLE (\w+) ADD COLUMN (\w+)", script, re.M):
            wanted["table", name] += f" {column}"
        for unique, name in re.findall(r"^CREATE (UNIQUE )?INDEX (\w+)", script, re.M):
            wanted["index", name] = unique
        for name, body in re.findall(
            r"^CREATE.*? FUNCTION (\w+)[^$]*\$\$((?s:.*?))\$\$", script, re.M
        ):
            wanted["function", name] = body
    return wanted


class _View:
    def __init__(self, db: Connection, unnumbered: list[Row]) -> None:
        self._db = db
        self._unnumbered = unnumbered

    async def scan(self, table: str, after: Row | None, limit: int) -> list[Row]:
        key = _KEYS.get(table, ("id",))
        sql = _SQL["scan_on" if after else "scan_first"].format(
            table=table, key=", ".join(key), after=", ".join(f":{name}" for name in key)
        )
        rows = await _select(self._db, sql, **(after or {}), limit=limit)
        if table == "journal":
            rows += [row for row in self._unnumbered if not after or row["seq"] > after["seq"]]
        return rows[:limit]

    async def rows(self, table: str, ids: Collection[str]) -> list[Row]:
        return await _select(self._db, _SQL["rows"].format(table=table), ids=list(ids))

    async def events(self, subjects: Collection[str]) -> list[Row]:
        rows = await _select(self._db, _SQL["events"], subjects=list(subjects))
        return rows + [row for row in self._unnumbered if row["subject"] in subjects]

    async def tags(self, wanted: Sequence[Row]) -> list[Row]:
        names = ("owner", "tag", "created", "id")
        columns = {name: [row[name] for row in wanted] for name in names}
        return await _select(self._db, _SQL["tags"], **columns)

    async def count(self, table: str) -> int:
        (row,) = await _select(self._db, _SQL["count"].format(table=table))
        return int(row["count"]) + len(self._unnumbered) * (table == "journal")

    async def salts(self) -> list[bytes]:
        return [row["salt"] for row in await _select(self._db, _SQL["salts"])]

    async def faults(self) -> list[str]:
        wanted, rows = _blueprint(), await _select(self._db, _SQL["objects"])
        faults = []
        for (kind, name), form in wanted.items():
            # A list, since functions may share a name.
            found = [row["form"] for row in rows if (row["kind"], row["name"]) == (kind, name)]
            if found != [form] and kind == "table":
                raise StoreError(
                    f"The table {name} was altered or dropped, so the store cannot be checked. "
                    "Restore it from a backup."
                )
            if found != [form]:
                faults.append(f"The {kind} {name} was {'changed' if found else 'dropped'}.")
        return faults + [
            f"The {row['kind']} {row['name']} was added."
            for row in rows
            if row["kind"] in _INTRUDERS and (row["kind"], row["name"]) not in wanted
        ]
