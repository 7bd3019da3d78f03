"""Checks a whole store against its journal, as of one moment. It changes nothing."""

from collections.abc import Callable, Sequence

from anyio.to_thread import run_sync

from pev.evidence.files.blobs import Blobs
from pev.evidence.proofs import snapshots
from pev.evidence.proofs.check_log import LogCheck, batches
from pev.evidence.proofs.check_rows import RowCheck
from pev.evidence.proofs.errors import NotProved
from pev.evidence.proofs.findings import Findings
from pev.evidence.proofs.log import Log
from pev.evidence.proofs.notes import Checkpoint, PublicKey
from pev.evidence.proofs.reports import CheckReport
from pev.evidence.records.runs import Run

Progress = Callable[[int, int], None]
"""Told how much is done, and of about how much."""


async def check(
    log: Log,
    blobs: Blobs,
    keys: Sequence[PublicKey],
    saved: Sequence[Checkpoint],
    progress: Progress,
    is_elsewhere: Callable[[str], bool],
) -> CheckReport:
    """Snapshots that were taken on a host that `is_elsewhere` are that host's to check."""
    if not isinstance(log.store.salt, bytes):
        raise NotProved("The store's salt was overwritten. Restore the store from a backup.")
    findings = Findings()
    files, damaged = await run_sync(snapshots.verify_all, blobs)
    async with log.audit.view() as view:
        for number, fault in enumerate(await view.faults(), 1):
            findings.add(f"database ({number})", fault)
        if await view.salts() != [log.store.salt] * 2:
            findings.add("salt", "It was changed, so a repeated call would not find its run.")
        journal, rows = LogCheck(view, findings, log.origin, keys, saved), RowCheck(view, findings)
        total = await view.count("journal")
        async for batch in batches(view, "journal"):
            sound = await rows.take(await journal.take(batch), in_order=journal.is_whole)
            runs = [
                run
                for run in sound
                if isinstance(run, Run) and run.snapshot and not is_elsewhere(run.snapshot.host)
            ]
            for run, fault in await run_sync(_lacking, runs, blobs, damaged) if runs else []:
                latest = await log.store.get(Run, run.id)  # files are not part of the moment
                if latest is None or latest.pruned_at_utc is None:
                    findings.add(run.id, fault)
            progress(journal.size, total)
        await journal.finish()
        await rows.finish()
    return CheckReport(
        ok=not findings.problems(),
        origin=log.origin,
        events=journal.size,
        records=rows.records,
        snapshots=files,
        signed=journal.signed,
        anchored=journal.anchored,
        problems=findings.problems(),
        more_problems=findings.overflowed,
    )


def _lacking(runs: list[Run], blobs: Blobs, damaged: set[str]) -> list[tuple[Run, str]]:
    found = []
    for run in runs:
        for digest in snapshots.named_by(run, blobs):
            if digest in damaged or not (blobs.folder / digest).is_file():
                state = "damaged" if digest in damaged else "missing"
                found.append((run, f"Its snapshot {digest} is {state}, so it cannot be undone."))
                break
    return found
