"""`pev bundle`: evidence that an operator gathers by hand."""

import asyncio
import shlex
import subprocess
import sys
import threading
from contextlib import suppress
from typing import IO, Any, get_args

import click
from msgspec.structs import replace

from pev import Harness, InvalidInput, NotFound
from pev.cli.options import RISK, by_option, config_option, cursor_option, json_option
from pev.cli.output import print_change, say, warn
from pev.cli.running import changes_records, with_harness
from pev.cli.tables import print_list
from pev.evidence import Assumption, Bundle, Check, Item, RiskNote, UntestedArea, limits
from pev.evidence.records.base import Confidence, utc_now
from pev.evidence.redaction import redact
from pev.evidence.text import count, shorten

_CONFIDENCE = click.Choice(get_args(Confidence), case_sensitive=False)
_KEPT_BYTES = 65536
_NOT_STARTED, _BY_SIGNAL = 127, 128  # as in a shell


@click.group()
@config_option
def bundle() -> None:
    """Gather evidence for a piece of work by hand.

    `pev show ID` shows a bundle, and `pev audit receipt ID` proves it.
    """


@bundle.command()
@click.option("--title", required=True, help="What the work is.")
@click.option("--summary", default="", help="What was done.")
@click.option("--session", metavar="ID", help="The session whose report is to include it.")
@click.option("--tag", "tags", multiple=True, help="Repeatable.")
@by_option
@with_harness
async def new(
    harness: Harness,
    title: str,
    summary: str,
    session: str | None,
    tags: tuple[str, ...],
    by: str | None,
) -> None:
    """Start a bundle, and print just its id."""
    if not title.strip() or session == "":
        raise click.UsageError(f"{'--session' if title.strip() else '--title'} is empty.")
    made = Bundle(title=title, summary=summary, source_session_id=session, tags=list(tags))
    say((await harness.create_bundle(made, by=by)).id)


@bundle.command("list")
@click.option("--session", metavar="ID", help="Only this session's.")
@click.option("--tag", help="Only those with this tag.")
@cursor_option
@json_option
@with_harness
async def list_bundles(
    harness: Harness, session: str | None, tag: str | None, cursor: str | None, as_json: bool
) -> None:
    """List bundles, those of runs too, newest first."""
    page = await harness.bundles(source_session_id=session, tag=tag, cursor=cursor)
    if_empty = "No bundle matches." if session or tag else "There are no bundles yet."
    print_list(page, ["ID", "CONFIDENCE", "RUN", "TITLE"], _row, if_empty, as_json)


def _row(found: Bundle) -> list[str]:
    return [found.id, found.confidence, found.run_id or "by hand", shorten(found.title, 100)]


@bundle.command()
@click.argument("id")
@click.option("--risk", "risks", multiple=True, metavar="TEXT", help="A risk that remains.")
@click.option("--level", type=RISK, help="How high those risks are.")
@click.option("--assumption", "assumptions", multiple=True, metavar="TEXT", help="One made.")
@click.option("--untested", multiple=True, metavar="TEXT", help="What nothing tested.")
@click.option("--note", "notes", multiple=True, metavar="TEXT", help="Anything else.")
@click.option("--confidence", type=_CONFIDENCE, help="How sure you are of the whole.")
@changes_records
async def add(
    harness: Harness,
    id: str,
    risks: tuple[str, ...],
    level: Any,
    assumptions: tuple[str, ...],
    untested: tuple[str, ...],
    notes: tuple[str, ...],
    confidence: Confidence | None,
    by: str | None,
    as_json: bool,
) -> None:
    """Add risks, assumptions, untested areas and notes. Each option may be repeated."""
    entries: list[RiskNote | Assumption | UntestedArea | Item] = [
        *(RiskNote(description=text, risk_level=level or "unknown") for text in risks),
        *(Assumption(text=text) for text in assumptions),
        *(UntestedArea(description=text) for text in untested),
        *(Item(kind="note", title="Note", summary=text) for text in notes),
    ]
    if not entries and confidence is None:
        raise click.UsageError("Give --risk, --assumption, --untested, --note or --confidence.")
    if level and not risks:
        raise click.UsageError("--level rates a risk. Give --risk too.")
    if not all(text.strip() for text in (*risks, *assumptions, *untested, *notes)):
        raise click.UsageError("One of the texts is empty, so nothing was added.")
    found = await _find(harness, id)
    if confidence is not None:
        found = await harness.set_bundle_confidence(found.id, confidence, by=by)
    for entry in entries:
        found = await harness.add_evidence(found.id, entry, by=by)
    added = f"Made {count(len(entries), 'addition')} to {found.id}." if entries else ""
    rated = f"Its confidence is now {confidence}." if confidence else ""
    print_change("bundle", found, f"{added} {rated}".strip(), as_json)


@bundle.command()
@click.argument("id")
@click.argument("command", nargs=-1, required=True)
@click.option("--name", help="What to call the check. Default: the command.")
@by_option
@with_harness
async def run(
    harness: Harness, id: str, command: tuple[str, ...], name: str | None, by: str | None
) -> int:
    """Run a command, record it as a check, and exit with its status.

    Put -- before the command. It runs with no shell, and its output is passed on.
    """
    found = await _find(harness, id)
    line = shlex.join(command)
    check = Check(name=name or line, kind="command", command=line, started_at_utc=utc_now())
    output = bytearray()
    status, ending = await _execute(command, output)
    # Redacted before it is cut, since a secret is known by the name in front of it.
    tail = redact(output.decode(errors="replace"))[-limits.PREVIEW_CHARS :]
    check = replace(check, details=tail or None, completed_at_utc=utc_now(), **ending)
    await harness.add_evidence(found.id, check, by=by)
    warn(f"{check.summary} The check is on record in {found.id}.")
    return status


async def _find(harness: Harness, id: str) -> Bundle:
    """A run's id stands for its bundle."""
    if not id:
        raise InvalidInput("The id is empty. `pev bundle new` prints one.")
    id = await harness.expand_id(id)
    with suppress(NotFound):
        id = (await harness.run(id)).evidence_bundle_id or id
    return await harness.bundle(id)


async def _execute(command: tuple[str, ...], output: bytearray) -> tuple[int, dict[str, Any]]:
    """The status to exit with, and the check's fields."""
    try:
        child = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, bufsize=0)
    except (OSError, ValueError) as error:
        why = f"It could not be started: {getattr(error, 'strerror', None) or error}."
        return _NOT_STARTED, {"status": "not_run", "summary": why}
    copiers = [
        threading.Thread(target=_copy, args=(source, sink.buffer, output), daemon=True)
        for source, sink in ((child.stdout, sys.stdout), (child.stderr, sys.stderr))
    ]
    for copier in copiers:
        copier.start()
    try:
        code = await asyncio.to_thread(child.wait)
    except asyncio.CancelledError:  # Ctrl-C
        child.kill()
        child.wait()
        return _BY_SIGNAL + 2, {"status": "unknown", "summary": "It was interrupted."}
    for copier in copiers:
        await asyncio.to_thread(copier.join, 1)  # something that it started may hold the pipe
    if code < 0:
        return _BY_SIGNAL - code, {"status": "failed", "summary": f"Signal {-code} ended it."}
    ending = {"exit_code": code, "summary": f"It exited with {code}."}
    return code, {"status": "failed" if code else "passed", **ending}


def _copy(source: IO[bytes], sink: IO[bytes], kept: bytearray) -> None:
    with source:
        while chunk := source.read(_KEPT_BYTES):
            kept += chunk
            del kept[:-_KEPT_BYTES]
            with suppress(OSError, ValueError):  # a reader that has gone does not stop the check
                sink.write(chunk)
                sink.flush()
