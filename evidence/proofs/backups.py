"""Copies a store and its snapshots while others write to it."""

import os
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path

from anyio.to_thread import run_sync

from pev.evidence.errors import AlreadyExists, StoreError
from pev.evidence.files.blobs import Blobs, sync_folder
from pev.evidence.gitignore import ignore_folder
from pev.evidence.proofs import snapshots
from pev.evidence.proofs.keys import Keyring, public_keys_beside, write_keyring
from pev.evidence.proofs.notes import PublicKey
from pev.evidence.proofs.pruning import pages_of_runs
from pev.evidence.proofs.reports import BackupReport
from pev.evidence.store import Store, open_store
from pev.evidence.store.audit import audit_of


async def back_up(
    store: Store, blobs: Blobs, keys: Sequence[PublicKey], target: Path
) -> BackupReport:
    """Write the database to `target`, in a folder that appears only once all of it is on disk."""
    folder = target.parent
    try:
        if os.path.lexists(folder) and (not folder.is_dir() or any(folder.iterdir())):
            raise AlreadyExists(f"{folder} is there already. Name a new folder, or an empty one.")
        folder.parent.mkdir(parents=True, exist_ok=True)
        draft = Path(tempfile.mkdtemp(prefix=f".{folder.name}.partial-", dir=folder.parent))
        try:
            (draft / ".gitignore").touch(0o600)
            ignore_folder(draft)
            await audit_of(store).copy_to(draft / target.name)
            report = await _add_snapshots(draft / target.name, blobs, target)
            if keys:
                public = Keyring(None, tuple(keys))
                write_keyring(public_keys_beside(draft / target.name), public, replace=True)
            sync_folder(draft)
            os.replace(draft, folder)
            sync_folder(folder.parent)
        finally:
            shutil.rmtree(draft, ignore_errors=True)
    except OSError as error:
        raise StoreError(
            f"No backup was made in {folder}: {error.strerror}. "
            "Check the free space, and this user's right to make that folder."
        ) from error
    return report


async def _add_snapshots(database: Path, source: Blobs, target: Path) -> BackupReport:
    """Those that the copy names, and not those of the live store, which has moved on."""
    copy = await open_store(database)
    try:
        blobs = Blobs(Path(f"{database}-snapshots"), copy.salt)
        files, incomplete = 0, []
        async for page in pages_of_runs(copy):
            count, lacking = await run_sync(snapshots.copy, page, source, blobs)
            files += count
            incomplete += lacking
        blobs.sync()
        events = await copy.journal_size()
    finally:
        await copy.close()
    return BackupReport(store=str(target), events=events, snapshots=files, incomplete=incomplete)
