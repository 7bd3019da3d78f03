"""Setting up a store on PostgreSQL: moving into it, and the rights of its roles."""

from collections.abc import Callable, Iterable
from pathlib import Path

from pev._harness.lifecycle import Lifecycle
from pev.evidence.errors import InvalidInput
from pev.evidence.records.base import Record
from pev.evidence.store import require_postgres
from pev.evidence.store.tables import KINDS
from pev.settings.types import from_environment


class CopyReport(Record, frozen=True, kw_only=True):
    events: int
    records: int
    checkpoints: int
    unsent_webhooks: int
    """They stay in the old store."""
    snapshot_folder: str
    """What `snapshots.folder` must be, for the copied runs to be undone."""
    key_file: str | None
    """What `audit.key` must be, if it is not set and the old store has a key."""


class Copying(Lifecycle):
    async def copy_store(
        self, url: str, *, progress: Callable[[int, int], None] = lambda done, total: None
    ) -> CopyReport:
        """Copy this SQLite store into the empty PostgreSQL store at `url`, or at `env:NAME`.

        Receipts and checkpoints stay valid. Stop the store's other users first: if one writes
        meanwhile, nothing is copied. `progress` is told the rows done and their total.
        """
        location, target = self._settings.store_location(), from_environment(url, "url")
        if not isinstance(location, Path):
            raise InvalidInput("This store is on PostgreSQL already. Move it with pg_dump.")
        if not target.startswith(("postgresql://", "postgres://")):
            raise InvalidInput("Give the new store as postgresql://USER@HOST/DATABASE or env:NAME.")
        require_postgres(target)
        from pev.evidence.store.postgres.copying import copy

        async with self._desk() as desk:
            await desk.sweep()  # now, so that the keeper has nothing to write during the copy
            counts = await copy(desk.store, target, progress)
            unsent = sum(await desk.store.outbox_size())
        key = location.with_suffix(".key")
        return CopyReport(
            events=counts["journal"],
            records=sum(counts[table] for table in KINDS),
            checkpoints=counts["checkpoints"],
            unsent_webhooks=unsent,
            snapshot_folder=str(self._settings.snapshot_folder()),
            key_file=str(key) if self._settings.audit.key is None and key.exists() else None,
        )

    async def assign_roles(
        self, *, agents: Iterable[str] = (), operators: Iterable[str] = ()
    ) -> None:
        """Give these PostgreSQL roles the rights of an agent or an operator, and no others.

        Only the store's owner can. An agent's role can run calls, but cannot approve them.
        """
        location = self._settings.store_location()
        if isinstance(location, Path):
            raise InvalidInput("A SQLite store has no roles. Set store.url to a PostgreSQL URL.")
        if isinstance(agents, str) or isinstance(operators, str):
            raise InvalidInput("Give the agents' and the operators' roles as lists of names.")
        require_postgres(location)
        from pev.evidence.store.postgres.roles import assign

        await assign(location, list(agents), list(operators))
