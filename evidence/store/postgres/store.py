"""The store interface on PostgreSQL."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from typing import Any, Self

from pev.evidence.errors import StoreError
from pev.evidence.journal import Event, JournalEntry
from pev.evidence.records.base import Stored
from pev.evidence.records.runs import Lease, Run
from pev.evidence.store.interface import Message, Turn
from pev.evidence.store.postgres.address import Address
from pev.evidence.store.postgres.batching import Batcher
from pev.evidence.store.postgres.link import FAILURES, Connection, Lane, Link, fetch
from pev.evidence.store.postgres.pulse import Clock, Pulse
from pev.evidence.store.postgres.schema import QUERIES, prepare
from pev.evidence.store.postgres.writer import Writer
from pev.evidence.store.relational import RelationalStore
from pev.evidence.store.tables import Row, from_doc, from_micros, to_micros
from pev.evidence.totals import TotalChange

_INDEXED_BY_START = {
    "tool_name",
    "action_type",
    "source_session_id",
    "session_id",
    "actor_id",
    "channel_id",
    "sender_id",
    "decided_by",
    "harness_contract_id",
    "learning_proposal_id",
}


class PostgresStore(RelationalStore):
    """The loop that opens it must keep running until it is closed."""

    _sql = QUERIES

    def __init__(self, link: Link, clock: Clock, salt: bytes, restricted: bool) -> None:
        self.link = link
        self.salt = salt
        self.restricted = restricted
        self._clock = clock
        self._pulse = Pulse(link, clock)
        self._writer = Writer(link, salt, self._pulse.committed)
        self._lookups: Batcher[tuple[str, str, str], list[str]] = Batcher(link, self._look_up)

    @classmethod
    async def open(cls, url: str) -> Self:
        link, clock = Link(Address.parse(url)), Clock()
        try:
            db = await link.connect()
            try:
                await prepare(db, link.address)
                ((salt, is_operator),) = await fetch(db, QUERIES["identity"])
                for _ in range(3):
                    await clock.set(db)
            except BaseException:
                db.terminate()
                raise
        except FAILURES as error:
            raise link.failure(error) from None
        link.keep(db)
        return cls(link, clock, salt, not is_operator)

    async def close(self) -> None:
        with suppress(StoreError):
            await self._writer.flush(fence=False)
            await self.link.hop(self.link.writes_done)
            await self.link.hop(self._pulse.finish)
        await self.link.close()

    def now(self) -> datetime:
        return self._clock.now()

    async def _filters(self, columns: list[str], terms: Mapping[str, str], values: Row) -> str:
        return " ".join(
            f"AND record.{name} = :{name}"
            + f" AND left(record.{name}, 200) = left(:{name}, 200)" * (name in _INDEXED_BY_START)
            for name in columns
        )

    async def _read(self, sql: str, **parameters: Any) -> list[Any]:
        link = self.link
        return await link.hop(lambda: link.run(lambda db: fetch(db, sql, **parameters)))

    async def _write(self, statements: Sequence[tuple[str, Row]]) -> None:
        await self._change(*statements)

    async def _change(self, *statements: tuple[str, Row]) -> list[Any]:
        """The rows of the last statement."""

        async def work(db: Connection) -> list[Any]:
            return [await fetch(db, sql, **row) for sql, row in statements][-1]

        return await self.link.hop(lambda: self.link.run(work, Lane.WRITES), writes=True)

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
        await self._writer.commit(
            event, records, unchanged, messages, ends_turn, starts, totals, together_with
        )

    async def flush(self) -> None:
        await self._writer.flush()
        await self.link.hop(self.link.writes_done)

    async def related_runs(self, call_key: str, digest: str, process: str) -> list[Run]:
        docs = await self._lookups.ask((call_key, digest, process))
        return [from_doc(doc, Run) for doc in dict.fromkeys(docs)]

    async def _look_up(self, calls: list[tuple[str, str, str]]) -> list[list[str]]:
        keys, digests, processes = map(list, zip(*calls, strict=True))
        wanted = {"keys": keys, "digests": digests, "processes": processes}
        rows = await self.link.run(lambda db: fetch(db, QUERIES["related_runs"], **wanted))
        found: list[list[str]] = [[] for _ in calls]
        for number, doc in rows:
            found[number - 1].append(doc)
        return found

    async def take_turn(
        self, turn: Turn, keys: Mapping[str, bool], shared_with: Sequence[str]
    ) -> Turn | None:
        row = {
            "keys": list(keys),
            "wholes": list(keys.values()),
            "own": [turn.lease.claim, *shared_with],
            "claim": turn.lease.claim,
            "run_id": turn.run_id,
            "process": turn.lease.process,
            "until": to_micros(turn.lease.until_utc),
        }
        for run_id, claim, process, until in await self._change((QUERIES["take_turn"], row)):
            return Turn(run_id, Lease(claim=claim, process=process, until_utc=from_micros(until)))
        return None

    async def journal(self, after: int, limit: int, subject: str | None) -> list[JournalEntry]:
        if after >= await self.journal_size():
            return []
        return await super().journal(after, limit, subject)

    async def changes(self, after: int) -> list[tuple[int, str, str]]:
        if self._pulse.is_quiet(after):
            return []
        mark = self._pulse.mark()
        size = await self.journal_size()
        self._pulse.saw(mark, size)
        return await self._read(QUERIES["changes"], after=after) if size > after else []

    async def claim_messages(self, endpoint: str, until: datetime) -> list[Message]:
        row = {"endpoint": endpoint, "now": to_micros(self.now()), "until": to_micros(until)}
        rows = await self._change((QUERIES["claim_messages"], row))
        return [Message(id, endpoint, body, attempts) for id, body, attempts in rows]
