"""`pev export`."""

import csv
import io
import json
import sys
import unicodedata
from collections.abc import Iterable
from contextlib import aclosing
from typing import Any

import click

from pev import Harness
from pev.cli.running import with_harness
from pev.evidence.text import visible

_COLUMNS = (
    *("schemaVersion", "type", "timestampUtc", "sessionId", "channelId", "senderId", "actorId"),
    *("turnIndex", "anonymized", "runId", "planId", "toolName", "callId", "arguments"),
    *("result", "durationMs", "resultStatus", "runStatus", "effectChecked", "decidedBy"),
    *("failureCode", "failureMessage", "evidenceBundle", "governanceLedgerEntry"),
    *("exitCode", "taskId"),
)


@click.command()
@click.option(
    "--format",
    "form",
    type=click.Choice(["jsonl", "csv"], case_sensitive=False),
    default="jsonl",
    help="Default: jsonl.",
)
@click.option("--session", "session_id", metavar="ID", help="Only this session.")
@click.option("--from", "from_utc", metavar="TIME", help="From this time (ISO 8601).")
@click.option("--to", "to_utc", metavar="TIME", help="Up to this time (ISO 8601).")
@click.option("--anonymize", is_flag=True, help="Swap ids and names for stable pseudonyms.")
@click.option("--include-evidence", is_flag=True, help="Add the evidence bundles.")
@click.option("--include-governance", is_flag=True, help="Add the ledger's decisions.")
@with_harness
async def export(harness: Harness, form: str, **options: Any) -> None:
    """Print every call and result, oldest first.

    JSONL has the lines of GET /admin/trajectory/export, with values exactly as recorded. CSV is
    UTF-8 and meant for reading: hidden characters are escaped, and text that starts with =, +, - or
    @ gets a leading ' so that no spreadsheet runs it as a formula.

    --anonymize leaves personal data in free text, except home folders, telephone numbers, and
    e-mail and IP addresses.
    """
    # Held back, so that a bad filter leaves no output that looks like an empty export.
    header = _row(_COLUMNS) if form == "csv" else b""
    write = sys.stdout.buffer.write
    async with aclosing(harness.export(**options)) as lines:
        async for line in lines:
            if form == "csv":
                write(header + _row(_cell(line.get(column)) for column in _COLUMNS))
                header = b""
            else:
                write(json.dumps(line, separators=(",", ":")).encode() + b"\n")
    write(header)


def _row(cells: Iterable[str]) -> bytes:
    text = io.StringIO()
    csv.writer(text, quoting=csv.QUOTE_ALL).writerow(cells)
    return text.getvalue().encode()


def _cell(value: Any) -> str:
    if not isinstance(value, str):
        return "" if value is None else json.dumps(value)
    text = "\n".join(map(visible, value.split("\n")))
    # A spreadsheet takes these for the start of a formula, in their full-width forms too.
    is_formula = unicodedata.normalize("NFKC", text.lstrip()[:1]) in ("=", "+", "-", "@")
    return f"'{text}" if is_formula else text
