"""What a store must do. It keeps records and knows nothing of how a run proceeds."""

from collections.abc import AsyncIterator, Mapping, Sequence
from datetime import datetime
from typing import Protocol, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from pev.evidence import limits
from pev.evidence.journal import Event, JournalEntry
from pev.evidence.records.base import Page, Stored
from pev.evidence.records.ledger import LedgerEntry
from pev.evidence.records.reports import SessionSummary
from pev.evidence.records.runs import Lease, Run
from pev.evidence.totals import Total, TotalChange

S = TypeVar("S", bound=Stored)


class Query(Struct, frozen=True):
    """One page of a list. `equal` is keyed by column, or by `tag`."""

    equal: Mapping[str, str | bool] = {}
    since: datetime | None = None
    until: datetime | None = None
    limit: int = limits.PAGE_DEFAULT
    cursor: str | None = None
    oldest_first: bool = False


class Message(Struct, frozen=True):
    """A webhook in the outbox. `endpoint` is a digest of the settings that say where it goes."""

    id: str
    endpoint: str
    body: str
    attempts: int = 0


class Turn(Struct, frozen=True):
    """Who has some paths to itself. Once its run has started, the run's own lease counts."""

    run_id: str
    lease: Lease


class Tally(Struct, frozen=True):
    """Counts over the runs that started since some time."""

    outcomes: list[tuple[int, str, int]]
    """For each span of time, counted from 0, and each status: the number of runs."""
    tools: list[tuple[str, int, int]]
    """For the tools that failed verification most: the failures, and all their runs."""
    waits: list[float]
    """Seconds from request to decision, for the latest that a person decided."""
    pending: int
    asked: int
    ever_failed: int
    effect_checked: int
    """The runs with each of those flags, as tables.py defines them."""


class Store(Protocol):
    """Any method may be called from any event loop, and raises `StoreError` if the store fails."""

    salt: bytes
    """Random, and fixed when the store is made. It keys the digests of arguments."""

    restricted: bool
    """Whether this is an agent's connection, which may neither decide, seal nor sign."""

    def now(self) -> datetime:
        """The time by which every user of this store judges leases and expiry."""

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
        """Durably write the records, their journal event and their webhooks, all or none.

        A record at revision 1 must be new, and any other must follow the stored revision. If one
        does not, or a unique key is taken, or one of `unchanged` has a later revision, raise
        `Conflict`. Do so too if a pause covers the run that this `starts`, or one of the `totals`
        has no room. With `ends_turn`, the run that is the event's subject gives up its paths.
        `together_with` is a change to another run, which comes first in the same transaction.
        Cancelling the caller does not cancel the commit.
        """

    async def flush(self) -> None:
        """Wait for the commits that this process has already asked for."""

    async def get(self, kind: type[S], id: str) -> S | None: ...

    async def page(self, kind: type[S], query: Query) -> Page[S]: ...

    async def ids(self, kind: type[S], prefix: str) -> list[str]:
        """A few of the ids that start with `prefix`."""

    async def grants(self) -> list[LedgerEntry]:
        """The grants whose status is `active`, newest first. Their time may be up."""

    async def pause_of(
        self, tool_name: str, session_id: str | None, actor_id: str | None
    ) -> LedgerEntry | None:
        """A pause in force that covers such a call."""

    async def total(self, key: str) -> Total:
        """What counts against one holder's budget now."""

    async def holders(self, budget: str, limit: int) -> list[tuple[str, str | None]]:
        """The key and holder of the totals that were last changed. See `totals.budget_of`."""

    async def tally(self, since: datetime, span_seconds: int) -> Tally: ...

    async def sessions(self, query: Query) -> Page[SessionSummary]:
        """Agents' sessions, by their latest run, newest first. Only `limit` and `cursor` count."""

    async def lost_run(self, first: int, last: int) -> str | None:
        """The id of some run that these events of the journal wrote, and that is not there."""

    async def run_records(self, run_id: str) -> list[Stored]:
        """A run with its contract, bundle and ledger entries, as of one moment."""

    async def related_runs(self, call_key: str, digest: str, process: str) -> list[Run]:
        """The runs that bear on a new call from `process`.

        They are the last attempt with this `call_key`; where the call has no id, the unheard
        requests with that key which `process` does not hold; and the runs with this argument
        digest that are unresolved, or running in another process.
        """

    async def overdue_runs(self) -> list[Run]:
        """Some of the requests that have expired and the runs whose lease has lapsed."""

    async def take_turn(
        self, turn: Turn, keys: Mapping[str, bool], shared_with: Sequence[str]
    ) -> Turn | None:
        """Take all the keys and return None, or take none and return a turn that is in the way.

        A key that is wanted whole (True) clashes with any other hold on it, and a key that is
        not only with a whole one. The claims in `shared_with` are never in the way.
        """

    async def drop_turn(self, claim: str) -> None: ...

    async def turns(self) -> list[Turn]:
        """All that hold a key, other than one that only notes a wait (`waits:`)."""

    async def renew_lease(self, process: str, until: datetime) -> None:
        """Extend all the leases that `process` holds."""

    async def leased_until(self, process: str) -> datetime | None: ...

    async def journal(self, after: int, limit: int, subject: str | None) -> list[JournalEntry]:
        """Events in order, from the one that follows `after`."""

    async def changes(self, after: int) -> list[tuple[int, str, str]]:
        """The `seq`, subject and kind of the events that follow `after`; cheap enough to poll."""

    async def journal_size(self) -> int: ...

    async def put_session(self, secret_hash: str, token_id: str, expires: datetime) -> None: ...

    async def get_session(self, secret_hash: str) -> tuple[str, datetime] | None:
        """The token's id and the expiry of a browser session that is still open."""

    async def delete_session(self, secret_hash: str) -> None: ...

    async def claim_messages(self, endpoint: str, until: datetime) -> list[Message]:
        """Some messages that are due, which no other caller gets before `until`."""

    async def postpone_message(self, id: str, attempts: int, due: datetime | None) -> None:
        """Set the time of the next attempt; None gives the message up, but keeps it."""

    async def delete_message(self, id: str) -> None: ...

    async def outbox_size(self) -> tuple[int, int]:
        """How many messages wait, and how many were given up."""

    async def problems(self) -> list[str]:
        """What the database itself finds wrong with its storage."""

    async def close(self) -> None: ...


async def every(store: Store, kind: type[S], wanted: Query) -> AsyncIterator[S]:
    """All the records that match, with one page in memory at a time."""
    while True:
        page = await store.page(kind, wanted)
        for record in page:
            yield record
        if page.next_cursor is None:
            return
        wanted = replace(wanted, cursor=page.next_cursor)
