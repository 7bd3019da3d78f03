"""The operations that every SQL store does alike. Each gives its own statements, by name."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from datetime import datetime
from decimal import Decimal
from typing import Any

from pev.evidence.journal import Event, JournalEntry
from pev.evidence.records.base import Page, Stored
from pev.evidence.records.ledger import LedgerEntry
from pev.evidence.records.reports import SessionSummary
from pev.evidence.records.runs import Lease, Run
from pev.evidence.store import tables
from pev.evidence.store.interface import Query, S, Tally, Turn
from pev.evidence.store.tables import KINDS, TABLES, Row, from_doc, from_micros, to_micros
from pev.evidence.totals import EXACT, Total, add_up, window_start

_NEVER = 2**63 - 1


class RelationalStore(ABC):
    _sql: Mapping[str, str]

    @abstractmethod
    def now(self) -> datetime: ...

    @abstractmethod
    async def _read(self, sql: str, **parameters: Any) -> list[Any]: ...

    @abstractmethod
    async def _write(self, statements: Sequence[tuple[str, Row]]) -> None:
        """Run them in order, even if the caller is cancelled. Each may safely run twice."""

    @abstractmethod
    async def _filters(self, columns: list[str], terms: Mapping[str, str], values: Row) -> str:
        """The conditions of a page, one for each column. `terms` fill the braces of its query."""

    async def get(self, kind: type[S], id: str) -> S | None:
        rows = await self._read(self._sql["get"].format(table=TABLES[kind].name), id=id)
        return from_doc(rows[0][0], kind) if rows else None

    async def page(self, kind: type[S], query: Query) -> Page[S]:
        table = TABLES[kind]
        rising = query.oldest_first
        start = (-_NEVER if rising else _NEVER, 0)
        at, at_seq = tables.from_cursor(query.cursor) if query.cursor else start
        since = to_micros(query.since) if query.since else -_NEVER
        until = to_micros(query.until) if query.until else _NEVER
        filtered = [name for name in (*table.copied, *table.also_filtered) if name in query.equal]
        terms = {
            "table": table.name,
            "past": ">" if rising else "<",
            "order": "ASC" if rising else "DESC",
        }
        values = {
            **query.equal,
            "owner": table.name,
            # The cursor narrows the range too, since SQLite seeks on just one bound of a column.
            "since": max(since, at) if rising else since,
            "until": until if rising else min(until, at),
            "at": at,
            "at_seq": at_seq,
            "limit": query.limit + 1,
        }
        sql = self._sql["page_by_tag" if "tag" in query.equal else "page"]
        filters = await self._filters(filtered, terms, values)
        rows = await self._read(sql.format(filters=filters, **terms), **values)
        page = Page(from_doc(doc, kind) for _, _, doc in rows[: query.limit])
        if len(rows) > query.limit:
            page.next_cursor = tables.to_cursor(*rows[query.limit - 1][:2])
        return page

    async def ids(self, kind: type[S], prefix: str) -> list[str]:
        rows = await self._read(self._sql["ids"].format(table=TABLES[kind].name), prefix=prefix)
        return [id for (id,) in rows]

    async def grants(self) -> list[LedgerEntry]:
        return [from_doc(doc, LedgerEntry) for (doc,) in await self._read(self._sql["grants"])]

    async def pause_of(
        self, tool_name: str, session_id: str | None, actor_id: str | None
    ) -> LedgerEntry | None:
        call = tables.pause_terms(tool_name, session_id, actor_id)
        rows = await self._read(self._sql["pause_of"], **call)
        return from_doc(rows[0][0], LedgerEntry) if rows else None

    async def total(self, key: str) -> Total:
        now = self.now()
        since = window_start(key, to_micros(now))
        for used, lapsed, oldest in await self._read(self._sql["total"], key=key, since=since):
            charges = [charge.split(":") for charge in (oldest or "").split()]
            return Total(
                now,
                EXACT.subtract(Decimal(used), add_up((lapsed or "").split())),
                sorted((from_micros(int(at)), Decimal(amount)) for at, amount in charges),
            )
        return Total(now, Decimal(0), [])

    async def holders(self, budget: str, limit: int) -> list[tuple[str, str | None]]:
        return await self._read(self._sql["holders"], budget=budget, limit=limit)

    async def tally(self, since: datetime, span_seconds: int) -> Tally:
        outcomes, tools, waits, pending, flags = [
            await self._read(
                self._sql[f"tally_{part}"], since=to_micros(since), span=span_seconds * 10**6
            )
            for part in ("outcomes", "tools", "waits", "pending", "flags")
        ]
        return Tally(outcomes, tools, [seconds for (seconds,) in waits], pending[0][0], *flags[0])

    async def sessions(self, query: Query) -> Page[SessionSummary]:
        at, at_seq = tables.from_cursor(query.cursor) if query.cursor else (_NEVER, 0)
        rows = await self._read(self._sql["last_runs"], at=at, at_seq=at_seq, limit=query.limit + 1)
        page = Page([await self._session(from_doc(doc, Run)) for *_, doc in rows[: query.limit]])
        if len(rows) > query.limit:
            page.next_cursor = tables.to_cursor(*rows[query.limit - 1][:2])
        return page

    async def _session(self, last: Run) -> SessionSummary:
        id = last.source_session_id or ""
        statuses = dict(await self._read(self._sql["session_statuses"], id=id))
        first, *_ = await self.page(
            Run, Query({"source_session_id": id}, limit=1, oldest_first=True)
        )
        return SessionSummary(
            id=id,
            title=first.intent or (first.goal if first.holds_runs else None),
            actor_id=last.actor_id,
            channel_id=last.channel_id,
            started_at_utc=first.started_at_utc,
            last_run_at_utc=last.started_at_utc,
            runs=sum(statuses.values()),
            statuses=statuses,
        )

    async def lost_run(self, first: int, last: int) -> str | None:
        rows = await self._read(self._sql["lost_run"], first=first, last=last)
        return next((id for (id,) in rows), None)

    async def run_records(self, run_id: str) -> list[Stored]:
        rows = await self._read(self._sql["run_records"], id=run_id)
        return [from_doc(doc, KINDS[table]) for table, doc in rows]

    async def overdue_runs(self) -> list[Run]:
        rows = await self._read(self._sql["overdue_runs"], now=to_micros(self.now()))
        return [from_doc(doc, Run) for (doc,) in rows]

    async def drop_turn(self, claim: str) -> None:
        await self._write([(self._sql["drop_turn"], {"claim": claim})])

    async def turns(self) -> list[Turn]:
        return [
            Turn(run_id, Lease(claim=claim, process=process, until_utc=from_micros(until)))
            for run_id, claim, process, until in await self._read(self._sql["turns"])
        ]

    async def renew_lease(self, process: str, until: datetime) -> None:
        row = {"process": process, "until": to_micros(until), "now": to_micros(self.now())}
        await self._write([(self._sql["forget_leases"], row), (self._sql["renew_lease"], row)])

    async def leased_until(self, process: str) -> datetime | None:
        rows = await self._read(self._sql["leased_until"], process=process)
        return from_micros(rows[0][0]) if rows else None

    async def journal(self, after: int, limit: int, subject: str | None) -> list[JournalEntry]:
        sql = self._sql["journal" if subject is None else "journal_of"]
        rows = await self._read(sql, after=after, limit=limit, subject=subject)
        return [
            JournalEntry(seq=seq, hash=digest.hex(), event=from_doc(doc, Event))
            for seq, digest, doc in rows
        ]

    async def journal_size(self) -> int:
        ((size,),) = await self._read(self._sql["journal_size"])
        return int(size)

    async def put_session(self, secret_hash: str, token_id: str, expires: datetime) -> None:
        row = {"secret_hash": secret_hash, "token_id": token_id, "expires": to_micros(expires)}
        sweep = {"secret_hash": secret_hash, "now": to_micros(self.now())}
        await self._write([(self._sql["delete_session"], sweep), (self._sql["put_session"], row)])

    async def get_session(self, secret_hash: str) -> tuple[str, datetime] | None:
        now = to_micros(self.now())
        rows = await self._read(self._sql["get_session"], secret_hash=secret_hash, now=now)
        return (rows[0][0], from_micros(rows[0][1])) if rows else None

    async def delete_session(self, secret_hash: str) -> None:
        row = {"secret_hash": secret_hash, "now": to_micros(self.now())}
        await self._write([(self._sql["delete_session"], row)])

    async def postpone_message(self, id: str, attempts: int, due: datetime | None) -> None:
        row = {"id": id, "attempts": attempts, "due": due and to_micros(due)}
        await self._write([(self._sql["postpone_message"], row)])

    async def delete_message(self, id: str) -> None:
        await self._write([(self._sql["delete_message"], {"id": id})])

    async def outbox_size(self) -> tuple[int, int]:
        ((waiting, given_up),) = await self._read(self._sql["outbox_size"])
        return waiting, given_up

    async def problems(self) -> list[str]:
        return [problem for (problem,) in await self._read(self._sql["problems"])]
