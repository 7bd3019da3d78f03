"""What a store must do. It keeps records and knows nothing of how a run proceeds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Protocol, TypeVar

from pev.evidence import limits
from pev.evidence.journal import Event, JournalEntry
from pev.evidence.records.base import Page, Stored
from pev.evidence.records.runs import Run

S = TypeVar("S", bound=Stored)


@dataclass(frozen=True, slots=True)
class Query:
    """One page of a list, newest first. `equal` is keyed by column, or by `tag`."""

    equal: Mapping[str, str] = field(default_factory=dict)
    since: datetime | None = None
    until: datetime | None = None
    limit: int = limits.PAGE_DEFAULT
    cursor: str | None = None


class Store(Protocol):
    """Any method may be called from any event loop, and raises `StoreError` if the store fails."""

    salt: bytes
    """Random, and fixed when the store is made. It keys the digests of arguments."""

    def now(self) -> datetime:
        """The time by which every user of this store judges leases and expiry."""

    async def commit(self, event: Event, records: Sequence[Stored]) -> None:
        """Durably write the records and their journal event, all or none.

        A record at revision 1 must be new, and any other must follow the stored revision. If one
        does not, or a unique key is taken, raise `Conflict`. Cancelling the caller does not
        cancel the commit.
        """

    async def flush(self) -> None:
        """Wait for the commits that this process has already asked for."""

    async def get(self, kind: type[S], id: str) -> S | None: ...

    async def page(self, kind: type[S], query: Query) -> Page[S]: ...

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

    async def close(self) -> None: ...
