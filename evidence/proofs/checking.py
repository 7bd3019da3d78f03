"""Checks a whole store against its journal, as of one moment. It changes nothing."""

from collections.abc import Callable, Sequence

from pev.evidence.proofs.check_log import LogCheck, batches
from pev.evidence.proofs.check_rows import RowCheck
from pev.evidence.proofs.findings import CheckReport, Findings
from pev.evidence.proofs.log import Log
from pev.evidence.proofs.notes import Checkpoint, PublicKey

Progress = Callable[[int, int], None]
"""Told how much is done, and of about how much."""


async def check(
    log: Log, keys: Sequence[PublicKey], saved: Sequence[Checkpoint], progress: Progress
) -> CheckReport:
    findings = Findings()
    async with log.audit.view() as view:
        for fault in await view.faults():
            findings.add(f"database ({len(findings.problems()) + 1})", fault)
        if await view.salts() != [log.store.salt] * 2:
            findings.add("salt", "It was changed, so a repeated call would not find its run.")
        journal, rows = LogCheck(view, findings, log.origin, keys, saved), RowCheck(view, findings)
        total = await view.count("journal")
        async for batch in batches(view, "journal"):
            events = await journal.take(batch)
            await rows.take(events, in_order=journal.is_whole)
            progress(journal.size, total)
        await journal.finish()
        await rows.finish()
    return CheckReport(
        ok=not findings.problems(),
        origin=log.origin,
        events=journal.size,
        records=rows.records,
        snapshots=0,
        signed=journal.signed,
        anchored=journal.anchored,
        problems=findings.problems(),
        more_problems=findings.overflowed,
    )
