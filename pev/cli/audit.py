"""`pev audit`, `pev prune` and `pev backup`."""

import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from typing import BinaryIO

import click

from pev import Harness, InvalidInput
from pev.cli.exits import REFUSED
from pev.cli.options import F, by_option, config_option, duration, json_option
from pev.cli.output import moment, print_result, say, warn
from pev.cli.report import whole_id
from pev.cli.running import with_harness
from pev.evidence.limits import RECEIPT_BYTES
from pev.evidence.proofs.notes import PRIVATE, PublicKey, read_text
from pev.evidence.proofs.reports import CheckReport, PruneReport
from pev.evidence.proofs.verifying import verify_receipt
from pev.evidence.text import count

_FILE = click.File("rb")
_QUIET_BELOW = 10_000


def _public_keys(ctx: click.Context, _: click.Parameter, given: Sequence[str]) -> list[PublicKey]:
    keys: list[PublicKey] = []
    for text in given:
        if os.path.exists(text):
            with open(text, "rb") as file:
                text = read_text(file)
        if PRIVATE in text:
            raise click.BadParameter("That is a private key. Give the line from `pev audit key`.")
        try:
            keys += map(PublicKey.parse, text.split() or [""])
        except InvalidInput:
            raise click.BadParameter(
                "That is neither a public key nor a file of them. "
                "Give the line from `pev audit key`."
            ) from None
    return keys


def _checkpoint_option(about: str, *, multiple: bool = False) -> Callable[[F], F]:
    return click.option(
        "--checkpoint", "saved", type=_FILE, metavar="FILE", multiple=multiple, help=about
    )


@contextmanager
def _progress(work: str) -> Iterator[Callable[[int, int], None]]:
    """On a terminal, one line that changes. In a log, a line for each tenth of long work."""
    on_terminal, last = sys.stderr.isatty(), 0

    def show(done: int, total: int) -> None:
        nonlocal last
        line = f"{work}: {done:,} of {total:,}"
        if on_terminal:
            sys.stderr.write(f"\r{line}")
            sys.stderr.flush()
        elif total >= _QUIET_BELOW and (tenth := done * 10 // total) > last:
            last = tenth
            warn(line)

    try:
        yield show
    finally:
        if on_terminal:
            sys.stderr.write("\r\x1b[K")


@click.group()
@config_option
def audit() -> None:
    """Prove work to an outsider, and find out whether the store was edited."""


@audit.command()
@click.option("--rotate", is_flag=True, help="Make a new key. What the old signed stays valid.")
@click.option("--all", "retired", is_flag=True, help="Print the retired keys too, one a line.")
@with_harness
async def key(harness: Harness, rotate: bool, retired: bool) -> None:
    """Print the public key."""
    if rotate:
        await harness.rotate_key()
    keys = await harness.public_keys()
    say(*(keys if retired else keys[:1]))


@audit.command()
@click.option(
    "--output",
    type=click.File("wb", lazy=True),
    default="-",
    metavar="FILE",
    help="Write it here. Windows PowerShell's > would garble it.",
)
@with_harness
async def checkpoint(harness: Harness, output: BinaryIO) -> None:
    """Sign the journal as it stands, and print the checkpoint. Keep it somewhere else."""
    note = await harness.checkpoint()  # before the file is opened, so that a refusal leaves it be
    output.write(note.encode())


@audit.command()
@click.argument("id")
@_checkpoint_option("Also prove that the log extends this checkpoint.")
@click.option("--steps", is_flag=True, help="For a plan, also prove the runs of its steps.")
@with_harness
async def receipt(harness: Harness, id: str, saved: BinaryIO | None, steps: bool) -> None:
    """Print the receipt of a run, task, plan, session or bundle.

    It can be verified with only the public key.
    """
    note = None if saved is None else read_text(saved)
    id = await whole_id(harness, id)
    sys.stdout.buffer.write(await harness.receipt(id, checkpoint=note, steps=steps))


@audit.command()
@click.argument("file", type=_FILE)
@click.option(
    "--key",
    "keys",
    metavar="KEY",
    required=True,
    multiple=True,
    callback=_public_keys,
    help="A public key that you trust, or a file of them. May be repeated.",
)
@_checkpoint_option("Require that the receipt's log extends this checkpoint.")
@config_option
def verify(file: BinaryIO, keys: list[PublicKey], saved: BinaryIO | None) -> None:
    """Verify a receipt, and say what it proves. This needs no store and no settings."""
    note = None if saved is None else read_text(saved)
    proved = verify_receipt(file.read(RECEIPT_BYTES + 1), keys, note)
    log, events = proved.checkpoint, proved.events
    say("The receipt is genuine. It proves that the log holds this:")
    say(*(f"  {line}" for line in proved.summary))
    say(f"Its events, among the {log.size:,} of the log {log.origin}:")
    for event in events:
        by = f" by {event.by}" if event.by else ""
        say(f"  {moment(event.at_utc)}  {event.subject}  {event.kind}{by}")
    say(f"Signed by {proved.key}")
    if note is not None:
        covered = f"{proved.anchored} of these {len(events)} events"
        say(f"The log extends the saved checkpoint, which covers {covered}.")
    say(f"It does not show what became of the {proved.kind} after it was issued.")


@audit.command()
@_checkpoint_option(
    "A checkpoint saved earlier, which the journal must extend. May be repeated.", multiple=True
)
@click.option(
    "--key",
    "keys",
    metavar="KEY",
    multiple=True,
    callback=_public_keys,
    help="Trust only this public key, or this file of them. Default: those of the key file.",
)
@json_option
@with_harness
async def check(
    harness: Harness, saved: Sequence[BinaryIO], keys: list[PublicKey], as_json: bool
) -> int:
    """Recompute the log, and compare every record and snapshot with it."""
    with _progress("Events checked") as progress:
        report = await harness.audit(
            checkpoints=map(read_text, saved), keys=map(str, keys), progress=progress
        )
    print_result(report, _verdict(report) if report.ok else _problems(report), as_json)
    return 0 if report.ok else REFUSED


def _problems(report: CheckReport) -> Iterator[str]:
    found = ("More than " if report.more_problems else "") + count(len(report.problems), "problem")
    yield f"FAILED. {found} in the log {report.origin}:"
    yield from (f"  {problem.record}: {problem.fault}" for problem in report.problems)
    yield "Keep this store as it is, find out who changed it, and restore it from a backup."


def _verdict(report: CheckReport) -> Iterator[str]:
    if not report.events:
        yield "Nothing was proved: the log is empty, as it would also be if it had been wiped."
    else:
        agree = (
            f"{count(report.events, 'event')}, {count(report.records, 'record')} and "
            f"{count(report.snapshots, 'snapshot file')} agree."
        )
        yield f"Passed. {agree}" if report.anchored else f"Consistent, but not anchored. {agree}"
        unsigned = report.events - report.signed
        yield f"Covered by a trusted signature: {report.signed:,}. Not yet covered: {unsigned:,}."
    if report.anchored:
        yield f"The first {report.anchored:,} are those of the saved checkpoint."
    else:
        yield (
            "A log that was cut short or rewritten whole shows only against a checkpoint that "
            "was kept elsewhere. Save one with `pev audit checkpoint`, and give it as --checkpoint."
        )


@click.command()
@click.option(
    "--older-than",
    required=True,
    type=duration,
    metavar="DURATION",
    help="Only runs that last changed this long ago, such as 90d.",
)
@click.option("--dry-run", is_flag=True, help="Say what would go, and change nothing.")
@by_option
@json_option
@with_harness
async def prune(
    harness: Harness, older_than: timedelta, dry_run: bool, by: str | None, as_json: bool
) -> int:
    """Remove the content and snapshots of ended runs. Their calls still never run again."""
    with _progress("Runs looked at") as progress:
        report = await harness.prune(older_than, dry_run=dry_run, by=by, progress=progress)
    print_result(report, _pruned(report), as_json)
    for id in report.edited:
        warn(f"Error: Run {id} disagrees with the journal, and was kept. Run `pev audit check`.")
    return REFUSED if report.edited else 0


def _pruned(report: PruneReport) -> Iterator[str]:
    yield (
        f"{'Would prune' if report.dry_run else 'Pruned'} {count(report.runs, 'run')} and "
        f"{count(report.snapshots, 'snapshot file')} ({count(report.snapshot_bytes, 'byte')})."
    )
    if report.held_back:
        yield f"Kept {count(report.held_back, 'old run')} that may still be needed."
    if report.recent_snapshots:
        files = count(report.recent_snapshots, "snapshot file")
        yield f"Kept {files} that a new run may be about to use. Prune again in an hour."
    if not (report.dry_run or report.scrubbed):
        yield (
            "Old content may linger: in a busy SQLite store's log until the next prune, and in "
            "PostgreSQL until VACUUM, and in its WAL archives."
        )


@click.command()
@click.argument("folder")
@json_option
@with_harness
async def backup(harness: Harness, folder: str, as_json: bool) -> int:
    """Copy a SQLite store and its snapshots to a new folder, while agents go on writing."""
    report = await harness.backup(folder)
    copied = f"{count(report.events, 'event')} and {count(report.snapshots, 'snapshot file')}"
    lines = [
        f"Copied {copied}. The private key is not among them.",
        f"To use the backup, set store.url to {report.store}",
    ]
    print_result(report, lines, as_json)
    for id in report.incomplete:
        warn(f"Error: A snapshot of run {id} is missing or damaged, and is not in the backup.")
    if report.incomplete:
        warn("If a prune ran meanwhile, back up again. Otherwise run `pev audit check`.")
    return REFUSED if report.incomplete else 0
