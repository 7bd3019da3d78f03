"""What a store must do for proofs. It keeps hashes and hands out rows, and judges none of them."""

from collections.abc import Collection, Sequence
from contextlib import AbstractAsyncContextManager
from pathlib import Path
from typing import Protocol

from msgspec import Struct

from pev.evidence.store.interface import Message, Store
from pev.evidence.store.tables import Row


class Signed(Struct, frozen=True):
    """A stored checkpoint. `key` says who signed it; that gives the key no trust."""

    size: int
    key: str
    note: str


class View(Protocol):
    """The store at one moment. Rows come as they are stored, whatever has been done to them.

    Rows of records and tags may have a `seq`: their place, from 1, in the order in which the
    journal made them. A store that orders them in some other way leaves that column out.
    """

    async def scan(self, table: str, after: Row | None, limit: int) -> list[Row]:
        """The rows that follow `after` in the table's own order: `journal` by `seq`, and `tree`
        and `checkpoints` by `size`. The other tables are `tags` and those of records."""

    async def rows(self, table: str, ids: Collection[str]) -> list[Row]:
        """Those of the records that are there."""

    async def events(self, subjects: Collection[str]) -> list[Row]:
        """The journal's rows about these subjects, in order."""

    async def tags(self, wanted: Sequence[Row]) -> list[Row]:
        """The stored rows of `tags` that equal one of these."""

    async def count(self, table: str) -> int: ...

    async def salts(self) -> list[bytes]:
        """The salt, and the copy of it that the log keeps."""

    async def faults(self) -> list[str]:
        """A sentence for each fault of the database's own structure, such as a missing index.

        Raises `StoreError` if a table is not as it was made, since its rows cannot be judged.
        """


class AuditStore(Protocol):
    """The journal's `seq` counts from 1 without gaps, and an event never changes its place."""

    async def leaves(self, seqs: Collection[int]) -> dict[int, bytes]:
        """The `hash` of each of these events that is there."""

    async def sealed_size(self) -> int:
        """The largest `size` in the tree, or 0."""

    async def subtrees(self, sizes: Collection[int]) -> dict[int, bytes]:
        """The `hashes` that `add_subtrees` stored under each of these sizes."""

    async def add_subtrees(self, hashes: dict[int, bytes]) -> None:
        """Store all or none. A size that is there already stays as it is."""

    async def last_checkpoint(self) -> Signed | None:
        """One of those with the largest size."""

    async def add_checkpoint(self, signed: Signed, messages: Sequence[Message]) -> None:
        """Store it with its webhooks, unless that key has signed that size already."""

    def view(self) -> AbstractAsyncContextManager[View]:
        """It holds up no writer, however long it is open."""

    async def has_turns(self) -> bool:
        """Whether any run has paths to itself, and so may be taking a snapshot."""

    async def scrub(self) -> bool:
        """Drop the copies of overwritten rows that the database keeps, and say if it could."""

    async def copy_to(self, path: Path) -> None:
        """Write the store as of one moment to a new file, which `open_store` can open."""


def audit_of(store: Store) -> AuditStore:
    from pev.evidence.store.sqlite.audit import SqliteAudit
    from pev.evidence.store.sqlite.store import SqliteStore

    if isinstance(store, SqliteStore):
        return SqliteAudit(store)
    from pev.evidence.store.postgres.audit import PostgresAudit
    from pev.evidence.store.postgres.store import PostgresStore

    assert isinstance(store, PostgresStore)
    return PostgresAudit(store)
