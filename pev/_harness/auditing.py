"""Proofs and retention. Each method imports its own machinery, which no governed call needs."""

import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING

from pev._harness.lifecycle import Lifecycle
from pev._harness.operating import decider
from pev._harness.queries import check_id
from pev._run.auditor import Auditor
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


def _unwatched(done: int, total: int) -> None:
    pass


class Auditing(Lifecycle):
    """What signs raises `CannotSign` without the key, and `NotProved` if the store was edited."""

    async def public_keys(self) -> list[str]:
        """The key that verifies what is signed now, then the retired ones. Makes the first key."""
        async with self._desk() as desk:
            return [str(key) for key in (await Auditor(desk).keyring_in_use()).trusted]

    async def rotate_key(self) -> str:
        """Sign with a new key from now on, and return its public key. Old ones stay trusted."""
        async with self._desk() as desk:
            return str(Auditor(desk).rotate().public)

    async def checkpoint(self) -> str:
        """Sign the journal as it stands. Keep the note where the store's users cannot reach it."""
        async with self._desk() as desk:
            auditor = Auditor(desk)
            _, note = await auditor.checkpoint(await auditor.signer())
        return note

    async def receipt(self, id: str, *, checkpoint: str | None = None) -> bytes:
        """A JSON file that proves this run to anyone who has the public key.

        Given a `checkpoint` saved earlier, it also proves that the log has only grown since.
        """
        from pev.evidence.proofs.issuing import issue

        async with self._desk() as desk:
            if await desk.store.get(Run, check_id(id, "run")) is None:
                raise NotFound(f"There is no run {id}. `pev runs` lists them.")
            auditor = Auditor(desk)
            key = await auditor.signer()
            saved = None
            if checkpoint is not None:
                saved, _ = Checkpoint.open(checkpoint, auditor.keyring().trusted, _SAVED)
            return await issue(auditor.log, id, key, auditor.checkpoint, saved)

    async def audit(
        self,
        *,
        checkpoints: Iterable[str] = (),
        keys: Iterable[str] = (),
        progress: Callable[[int, int], None] = _unwatched,
    ) -> "CheckReport":
        """Hold every record to the journal, and the journal to its checkpoints and to these.

        Signatures count if they are by one of `keys` or, without any, by one in the key file.
        `progress` is told the events done and their total.
        """
        from pev.evidence.proofs.checking import check

        notes = list(checkpoints)
        async with self._desk() as desk:
            auditor = Auditor(desk)
            trusted = tuple(map(PublicKey.parse, keys)) or auditor.keyring().trusted
            if notes and not trusted:
                raise InvalidInput("keys: There is no key file here. Give the log's public key.")
            saved = [Checkpoint.open(note, trusted, _SAVED)[0] for note in notes]
            blobs, is_elsewhere = desk.targets.blobs, desk.targets.is_elsewhere
            return await check(auditor.log, blobs, trusted, saved, progress, is_elsewhere)

    async def prune(
        self,
        older_than: timedelta,
        *,
        dry_run: bool = False,
        by: str | None = None,
        progress: Callable[[int, int], None] = _unwatched,
    ) -> "PruneReport":
        """Remove the content and snapshots of the ended runs that last changed so long ago.

        A stub of each stays, so that its call never runs again and every proof still holds.
        """
        from pev.evidence.proofs.pruning import Pruner

        if not (isinstance(older_than, timedelta) and timedelta(0) <= older_than <= _LONGEST):
            raise InvalidInput(
                f"older_than: Give a timedelta, from zero to {_LONGEST.days:,} days."
            )
        name = decider(by)
        async with self._desk() as desk:
            pruner = Pruner(desk.store, desk.targets.blobs, older_than, name, dry_run)
            return await pruner.prune(progress)

    async def backup(self, folder: str | os.PathLike[str]) -> "BackupReport":
        """Copy the store as of one moment, with its snapshots and public keys, to a new folder."""
        from pev.evidence.proofs.backups import back_up

        location = self._settings.store_location()
        if not isinstance(location, Path):
            raise InvalidInput("This store is on a database server. Back it up with its own tools.")
        if not os.fspath(folder) or "\0" in os.fspath(folder):
            raise InvalidInput("Give the path of a new folder for the backup.")
        async with self._desk() as desk:
            keys: tuple[PublicKey, ...] = ()
            with suppress(CannotSign, SettingsError):  # no reason to go without a backup
                keys = Auditor(desk).keyring().trusted
            target = Path(os.path.realpath(folder), location.name)
            return await back_up(desk.store, desk.targets.blobs, keys, target)
