"""`pev audit`, `pev prune` and `pev backup`."""

import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import BinaryIO

import click

from pev import Harness, InvalidInput
from pev.cli.exits import REFUSED
from pev.cli.options import config_option, json_option
from pev.cli.output import print_json, say, warn
from pev.cli.running import with_harness
from pev.evidence.proofs.findings import CheckReport
from pev.evidence.proofs.notes import NOTE_BYTES, PRIVATE, PublicKey, text_of
from pev.evidence.proofs.receipts import RECEIPT_BYTES
from pev.evidence.proofs.verifying import verify_receipt

_FILE = click.File("rb")
_QUIET_BELOW = 10_000


def _public_keys(ctx: click.Context, _: click.Parameter, given: Sequence[str]) -> list[PublicKey]:
    keys: list[PublicKey] = []
    for text in given:
        if os.path.exists(text):
            with open(text, "rb") as file:
                text = text_of(file.read(NOTE_BYTES))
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


def _note(file: BinaryIO) -> str:
    return text_of(file.read(NOTE_BYTES))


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


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


@click.group()
@config_option
def audit() -> None:
    """Prove a run to an outsider, and find out whether the store was edited."""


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
@with_harness
async def checkpoint(harness: Harness) -> None:
    """Sign the journal as it stands, and print the checkpoint. Keep it somewhere else."""
    sys.stdout.buffer.write((await harness.checkpoint()).encode())


@audit.command()
@click.argument("id")
@click.option(
    "--checkpoint",
    "saved",
    type=_FILE,
    metavar="FILE",
    help="Also prove that the log extends this checkpoint.",
)
@with_harness
async def receipt(harness: Harness, id: str, saved: BinaryIO | None) -> None:
    """Print a run's receipt, which can be verified with only the public key."""
    note = None if saved is None else _note(saved)
    sys.stdout.buffer.write(await harness.receipt(await harness.expand_id(id), checkpoint=note))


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
@click.option(
    "--checkpoint",
    "saved",
    type=_FILE,
    metavar="FILE",
    help="Require that the receipt's log extends this checkpoint.",
)
@config_option
def verify(file: BinaryIO, keys: list[PublicKey], saved: BinaryIO | None) -> None:
    """Verify a receipt, and say what it proves. This needs no store and no settings."""
    note = None if saved is None else _note(saved)
    proved = verify_receipt(file.read(RECEIPT_BYTES + 1), keys, note)
    log = proved.checkpoint
    say(
        "The receipt is genuine. It proves that the log holds this:",
        *(f"  {line}" for line in proved.summary),
        f"Its {_count(proved.events, 'event')} are among the {log.size:,} of the log {log.origin}.",
        f"Signed by {proved.key}",
        *(["That log extends the saved checkpoint."] if note is not None else []),
        "It does not show what became of the run after it was issued.",
    )


@audit.command()
@click.option(
    "--checkpoint",
    "saved",
    type=_FILE,
    metavar="FILE",
    multiple=True,
    help="A checkpoint saved earlier, which the journal must extend. May be repeated.",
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
            checkpoints=map(_note, saved), keys=map(str, keys), progress=progress
        )
    if as_json:
        print_json(report)
    else:
        say(*(_verdict(report) if report.ok else _problems(report)))
    return 0 if report.ok else REFUSED


def _problems(report: CheckReport) -> Iterator[str]:
    count = "More than " * report.more_problems + _count(len(report.problems), "problem")
    yield f"FAILED. {count} in the log {report.origin}:"
    yield from (f"  {problem.record}: {problem.fault}" for problem in report.problems)
    yield "Keep this store as it is, find out who changed it, and restore it from a backup."


def _verdict(report: CheckReport) -> Iterator[str]:
    if not report.events:
        yield "Nothing was proved: the log is empty, as it would also be if it had been wiped."
    else:
        agree = (
            f"{_count(report.events, 'event')}, {_count(report.records, 'record')} and "
            f"{_count(report.snapshots, 'snapshot file')} agree."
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
