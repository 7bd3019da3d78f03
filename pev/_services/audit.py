"""Proofs and retention. Each method imports its own machinery, which no governed call needs."""

import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING

from pev._run.engine import Engine
from pev._services.decisions import decider
from pev._services.queries import check_id
from pev.errors import SettingsError
from pev.evidence import limits
from pev.evidence.errors import InvalidInput, NotFound
from pev.evidence.proofs.errors import CannotSign
from pev.evidence.proofs.notes import Checkpoint, PublicKey
from pev.evidence.records.runs import Run

if TYPE_CHECKING:
    from pev.evidence.proofs.reports import BackupReport, CheckReport, PruneReport

_SAVED = "The saved checkpoint"
_LONGEST = timedelta(days=limits.DURATION_DAYS)


async def public_keys(engine: Engine) -> list[str]:
    return [str(key) for key in (await engine.signer().keyring_in_use()).trusted]


async def rotate_key(engine: Engine) -> str:
    return str(engine.signer().rotate().public)


async def checkpoint(engine: Engine) -> str:
    signer = engine.signer()
    _, note = await signer.checkpoint(await signer.private_key())
    return note


async def receipt(engine: Engine, id: str, checkpoint: str | None) -> bytes:
    from pev.evidence.proofs.issuing import issue

    if await engine.store.get(Run, check_id(id, "run")) is None:
        raise NotFound(f"There is no run {id}. `pev runs` lists them.")
    signer = engine.signer()
    key = await signer.private_key()
    saved = None
    if checkpoint is not None:
        saved, _ = Checkpoint.open(checkpoint, signer.keyring().trusted, _SAVED)
    return await issue(signer.log, id, key, signer.checkpoint, saved)


async def audit(
    engine: Engine,
    checkpoints: Iterable[str],
    keys: Iterable[str],
    progress: Callable[[int, int], None],
) -> "CheckReport":
    from pev.evidence.proofs.checking import check

    notes = list(checkpoints)
    signer = engine.signer()
    trusted = tuple(map(PublicKey.parse, keys)) or signer.keyring().trusted
    if notes and not trusted:
        raise InvalidInput("keys: There is no key file here. Give the log's public key.")
    saved = [Checkpoint.open(note, trusted, _SAVED)[0] for note in notes]
    blobs, is_elsewhere = engine.files.blobs, engine.files.is_elsewhere
    return await check(signer.log, blobs, trusted, saved, progress, is_elsewhere)


async def prune(
    engine: Engine,
    older_than: timedelta,
    dry_run: bool,
    by: str | None,
    progress: Callable[[int, int], None],
) -> "PruneReport":
    from pev.evidence.proofs.pruning import Pruner

    if not (isinstance(older_than, timedelta) and timedelta(0) <= older_than <= _LONGEST):
        raise InvalidInput(f"older_than: Give a timedelta, from zero to {_LONGEST.days:,} days.")
    name = decider(by)
    pruner = Pruner(engine.store, engine.files.blobs, older_than, name, dry_run)
    return await pruner.prune(progress)


async def backup(engine: Engine, folder: str | os.PathLike[str]) -> "BackupReport":
    from pev.evidence.proofs.backups import back_up

    location = engine.settings.store_location()
    if not isinstance(location, Path):
        raise InvalidInput("This store is on a database server. Back it up with its own tools.")
    if not os.fspath(folder) or "\0" in os.fspath(folder):
        raise InvalidInput("Give the path of a new folder for the backup.")
    keys: tuple[PublicKey, ...]
    with suppress(CannotSign, SettingsError):  # no reason to go without a backup
        keys = engine.signer().keyring().trusted
    target = Path(os.path.realpath(folder), location.name)
    return await back_up(engine.store, engine.files.blobs, keys, target)
