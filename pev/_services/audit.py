"""Proofs and retention. Imports are made on demand, since no governed call needs them."""

import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING

from pev._run.engine import Engine
from pev._services import reporting
from pev._services.decisions import decider
from pev.errors import SettingsError
from pev.evidence import limits
from pev.evidence.errors import InvalidInput, NotFound
from pev.evidence.proofs.errors import CannotSign
from pev.evidence.proofs.notes import Checkpoint, PublicKey
from pev.evidence.records.bundles import Bundle
from pev.evidence.records.runs import Run
from pev.evidence.store import Store

if TYPE_CHECKING:
    from pev.evidence.proofs.receipts import Scope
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


async def receipt(engine: Engine, id: str, checkpoint: str | None, steps: bool) -> bytes:
    from pev.evidence.proofs.issuing import issue

    what = await _covered_by(engine.store, id, steps)
    signer = engine.signer()
    key = await signer.private_key()
    saved = None
    if checkpoint is not None:
        saved, _ = Checkpoint.open(checkpoint, signer.keyring().trusted, _SAVED)
    return await issue(signer.log, what, key, signer.checkpoint, saved)


async def _covered_by(store: Store, id: str, steps: bool) -> "str | Scope":
    from pev.evidence.proofs.receipts import Scope

    run = await reporting.find(store, Run, id)
    if run is None and (bundle := await reporting.find(store, Bundle, id)) is not None:
        if bundle.run_id is None:
            return Scope("bundle", id, [])
        run = await store.get(Run, bundle.run_id)
    if run is not None:
        if run.kind == "call" or (run.kind == "plan" and not steps):
            return run.id
        return Scope(run.kind, run.id, [])
    if await reporting.is_session(store, id):
        return Scope("session", id, [])
    raise NotFound(
        f"There is no run, session or bundle {reporting.shown(id)}. `pev runs` lists the runs."
    )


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
    keys: tuple[PublicKey, ...] = ()
    with suppress(CannotSign, SettingsError):  # no reason to go without a backup
        keys = engine.signer().keyring().trusted
    target = Path(os.path.realpath(folder), location.name)
    return await back_up(engine.store, engine.files.blobs, keys, target)
