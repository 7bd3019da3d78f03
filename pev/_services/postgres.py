"""Setting up a store on PostgreSQL: moving into it, and the rights of its roles."""

from collections.abc import Callable, Iterable
from pathlib import Path

from pev._run.engine import Engine
from pev.evidence.errors import InvalidInput
from pev.evidence.records.base import Record
from pev.evidence.store import require_postgres
from pev.evidence.store.tables import KINDS
from pev.settings import Settings
from pev.settings.environment import from_environment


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


async def copy_store(engine: Engine, url: str, progress: Callable[[int, int], None]) -> CopyReport:
    location, target = engine.settings.store_location(), from_environment(url, "url")
    if not isinstance(location, Path):
        raise InvalidInput("This store is on PostgreSQL already. Move it with pg_dump.")
    if not target.startswith(("postgresql://", "postgres://")):
        raise InvalidInput("Give the new store as postgresql://USER@HOST/DATABASE or env:NAME.")
    require_postgres(target)
    from pev.evidence.store.postgres.copying import copy

    await engine.recovery.sweep()  # or the background loop might write during the copy
    counts = await copy(engine.store, target, progress)
    unsent = sum(await engine.store.outbox_size())
    key = location.with_suffix(".key")
    return CopyReport(
        events=counts["journal"],
        records=sum(counts[table] for table in KINDS),
        checkpoints=counts["checkpoints"],
        unsent_webhooks=unsent,
        snapshot_folder=str(engine.settings.snapshot_folder()),
        key_file=str(key) if engine.settings.audit.key is None and key.exists() else None,
    )


async def assign_roles(settings: Settings, agents: Iterable[str], operators: Iterable[str]) -> None:
    location = settings.store_location()
    if isinstance(location, Path):
        raise InvalidInput("A SQLite store has no roles. Set store.url to a PostgreSQL URL.")
    if isinstance(agents, str) or isinstance(operators, str):
        raise InvalidInput("Give the agents' and the operators' roles as lists of names.")
    require_postgres(location)
    from pev.evidence.store.postgres.roles import assign

    await assign(location, list(agents), list(operators))
