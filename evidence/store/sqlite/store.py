"""The store interface on one SQLite file, which any number of processes may share."""

import math
import sqlite3
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any, Self

import msgspec
from msgspec.structs import asdict

from pev.evidence.errors import Conflict, StoreError
from pev.evidence.journal import Event
from pev.evidence.records.base import Stored, utc_now
from pev.evidence.records.runs import Lease, Run
from pev.evidence.store import tables
from pev.evidence.store.interface import Message, Turn
from pev.evidence.store.relational import RelationalStore
from pev.evidence.store.sqlite.batching import Batcher
from pev.evidence.store.sqlite.connection import Connection
from pev.evidence.store.sqlite.database import CALL, Database, Replaced
from pev.evidence.store.sqlite.schema import QUERIES, connect_reader, connect_writer
from pev.evidence.store.sqlite.totals import change_total
from pev.evidence.store.sqlite.writer import Write, commit_together
from pev.evidence.store.tables import TABLES, Row, from_doc, from_micros, to_micros
from pev.evidence.totals import TotalChange

_INSERT_START = QUERIES["insert_start"].format(pause_of=QUERIES["pause_of"])
_FAILURES = (sqlite3.Error, OSError, ValueError)
_ADVICE = {
    sqlite3.SQLITE_BUSY: "Another program holds its write lock; stop that program and try again.",
    sqlite3.SQLITE_FULL: "Free some disk space and try again.",
    sqlite3.SQLITE_CORRUPT: "Restore it from a backup.",
    sqlite3.SQLITE_NOTADB: "Restore it from a backup, or set store.url to a new file.",
}


def _failure(path: Path, error: Exception) -> StoreError:
    if isinstance(error, Replaced):
        return StoreError(
            f"The store at {path} cannot be used: {error}. Stop every process that uses it, "
            "put its files back or restore a backup, and start them again."
        )
    undecodable = str(error).startswith("Could not decode")  # the driver gives that no code
    advice = _ADVICE.get(
        sqlite3.SQLITE_CORRUPT if undecodable else getattr(error, "sqlite_errorcode", 0) & 0xFF,
        "Check store.url, the free space, and this user's right to write the file and its folder.",
    )
    return StoreError(f"The store at {path} cannot be used: {error}. {advice}")


def _look_up_all(db: Database, calls: Sequence[Row]) -> list[list[Any]]:
    return db.read(QUERIES["related_runs"], *calls)


def _commit_all(db: Database, writes: Sequence[Write]) -> Sequence[Exception | None]:
    if not any(write.statements for write in writes):
        return [None] * len(writes)
    return commit_together(db, writes)


class SqliteStore(RelationalStore):
    """One connection writes and another reads, so that no read waits for an fsync."""

    restricted = False
    _sql = QUERIES

    def __init__(self, path: Path, writing: Connection, reading: Connection, salt: bytes) -> None:
        self.salt = salt
        self._path = path
        self._writing = writing
        self._reading = reading
        self._commits = Batcher(writing, _commit_all)
        self._lookups = Batcher(reading, _look_up_all)

    @classmethod
    async def open(cls, path: Path) -> Self:
        opened: list[Connection] = []
        try:
            for connect in (connect_writer, connect_reader):
                opened.append(await Connection.open(partial(connect, path)))
            (((salt,),),) = await opened[1].run(Database.read, QUERIES["salt"], ())
            return cls(path, opened[0], opened[1], salt)
        except BaseException as error:
            for connection in opened:
                await connection.close()
            if isinstance(error, _FAILURES):
                raise _failure(path, error) from error
            raise

    async def close(self) -> None:
        with suppress(StoreError):
            await self.flush()
        await self._reading.close()
        await self._writing.close()

    async def _read(self, sql: str, **parameters: Any) -> list[Any]:
        try:
            return (await self._reading.run(Database.read, sql, parameters))[0]
        except _FAILURES as error:
            raise _failure(self._path, error) from error

    async def _write(
        self,
        statements: Sequence[tuple[str, Row]],
        guarded: bool = False,
        then: Sequence[tuple[str, Row]] = (),
    ) -> None:
        """If `guarded`, each of `statements` must change a row; those of `then` need not."""
        try:
            await self._commits.ask(Write([*statements, *then], len(statements) * guarded))
        except _FAILURES as error:
            raise _failure(self._path, error) from error

    async def _filters(self, columns: list[str], terms: Mapping[str, str], values: Row) -> str:
        # SQLite cannot know which value is the rarest, and would walk any one of the indexes.
        reach = dict.fromkeys(columns, math.inf)
        for name in columns * (len(columns) > 1):
            for (span,) in await self._read(QUERIES["reach"].format(name=name, **terms), **values):
                reach[name] = span
        rarest = max(reach, key=reach.__getitem__, default=None)
        # A plus keeps a column's index out of use.
        return " ".join(f"AND {'+' * (name != rarest)}record.{name} = :{name}" for name in columns)

    def now(self) -> datetime:
        return utc_now()

    async def commit(
        self,
        event: Event,
        records: Sequence[Stored],
        *,
        unchanged: Sequence[Stored] = (),
        messages: Sequence[Message] = (),
        ends_turn: bool = False,
        starts: Run | None = None,
        totals: Sequence[TotalChange] = (),
        together_with: tuple[Event, Sequence[Stored]] | None = None,
    ) -> None:
        change = tables.to_rows(event, records)
        statements: list[tuple[str, Any]] = [
            (CALL, [partial(change_total, tables.total_row(total, event))]) for total in totals
        ]
        if together_with is not None:
            other = tables.to_rows(*together_with)
            statements += [*_puts(other), (QUERIES["insert_event"], other.event)]
        statements += _puts(change)
        if starts is None:
            statements.append((QUERIES["insert_event"], change.event))
        else:
            call = tables.pause_terms(starts.tool_name, starts.source_session_id, starts.actor_id)
            statements.append((_INSERT_START, change.event | call))
        for record in unchanged:
            sql = QUERIES["unchanged"].format(table=TABLES[type(record)].name)
            statements.append((sql, {"id": record.id, "revision": record.revision}))
        for message in messages:
            statements.append(
                (QUERIES["insert_message"], {**asdict(message), "due": to_micros(event.at_utc)})
            )
        then = [(QUERIES["end_turns"], {"run_id": event.subject})] * ends_turn
        await self._write(statements, guarded=True, then=then)

    async def flush(self) -> None:
        await self._write([])

    async def related_runs(self, call_key: str, digest: str, process: str) -> list[Run]:
        try:
            rows = await self._lookups.ask(
                {"call_key": call_key, "digest": digest, "process": process}
            )
        except _FAILURES as error:
            raise _failure(self._path, error) from error
        return [from_doc(doc, Run) for (doc,) in dict.fromkeys(rows)]

    async def take_turn(
        self, turn: Turn, keys: Mapping[str, bool], shared_with: Sequence[str]
    ) -> Turn | None:
        row = {
            "keys": msgspec.json.encode(keys).decode(),
            "own": msgspec.json.encode([turn.lease.claim, *shared_with]).decode(),
            "claim": turn.lease.claim,
            "run_id": turn.run_id,
            "process": turn.lease.process,
            "until": to_micros(turn.lease.until_utc),
        }
        while not (found := await self._read(QUERIES["turn_holder"], **row)):
            with suppress(Conflict):
                await self._write([(QUERIES["take_turn"], row)], guarded=True)
                return None
        run_id, claim, process, until = found[0]
        return Turn(run_id, Lease(claim=claim, process=process, until_utc=from_micros(until)))

    async def changes(self, after: int) -> list[tuple[int, str, str]]:
        ((found,),) = await self._read(QUERIES["changes"], after=after)
        return msgspec.json.decode(found, type=list[tuple[int, str, str]])

    async def claim_messages(self, endpoint: str, until: datetime) -> list[Message]:
        rows = await self._read(
            QUERIES["due_messages"], endpoint=endpoint, now=to_micros(self.now())
        )
        claims = [
            (QUERIES["claim_message"], {"id": id, "due": due, "until": to_micros(until)})
            for id, _, _, due in rows
        ]
        try:
            if claims:
                await self._write(claims, guarded=True)
        except Conflict:
            return []
        return [Message(id, endpoint, body, attempts) for id, body, attempts, _ in rows]


def _puts(change: tables.Change) -> list[tuple[str, Row]]:
    return [
        (QUERIES[f"{'insert' if row['revision'] == 1 else 'update'}_{table}"], row)
        for table, row in change.records
    ] + [(QUERIES["insert_tag"], row) for row in change.tags]
