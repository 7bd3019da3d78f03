"""`pev explain`."""

from collections.abc import Iterator
from typing import Any

import click

import pev
from pev.cli.options import RISK, app_option, call_arguments, json_option, json_or_text
from pev.cli.output import print_json, say, width
from pev.cli.running import with_harness
from pev.evidence.records.approvals import in_words
from pev.terminal import fields, hanging

_OUTCOMES = {
    "ungoverned": "It would be called directly, with no run and no record.",
    "run": "It would run at once, and be recorded and verified.",
    "ask": "It would wait for approval.",
    "deny": "It would be refused, and not run.",
}


@click.command()
@click.argument("tool")
@click.option(
    "--arg",
    "pairs",
    multiple=True,
    metavar="NAME=VALUE",
    help="An argument: JSON if it parses, else text. Repeatable.",
)
@click.option("--args", "whole", metavar="JSON", help="The arguments, as one object.")
@click.option("--session", metavar="ID", help="The caller's session.")
@click.option("--intent", metavar="TEXT", help="What the user asked for.")
@click.option("--actor", metavar="ID", help="The caller.")
@click.option(
    "--calls",
    type=click.IntRange(min=1),
    default=1,
    metavar="N",
    help="How many calls the model made in the same response.",
)
@click.option("--risk", type=RISK, help="Take the tool as declared with this risk.")
@click.option("--shell", metavar="NAME", help="Take it as a shell tool, with the command in NAME.")
@app_option
@json_option
@with_harness
async def explain(
    harness: pev.Harness,
    tool: str,
    pairs: tuple[str, ...],
    whole: str | None,
    session: str | None,
    intent: str | None,
    actor: str | None,
    calls: int,
    risk: str | None,
    shell: str | None,
    as_json: bool,
) -> None:
    """Say what would happen to a call, and which setting decides it.

    Nothing is run or recorded. Without --app, only the settings say what TOOL is.
    """
    declared: dict[str, Any] = {"risk": risk} if risk else {}
    if shell:
        declared |= {"category": "shell", "command": shell}
    with pev.context(session_id=session, actor_id=actor, tool_call_count=calls, intent=intent):
        found = await harness.explain(tool, call_arguments(pairs, whole, json_or_text), **declared)
    if as_json:
        print_json({"explanation": found})
        return
    room = width()
    summary = [
        ("Outcome", f"{found.outcome}: {_OUTCOMES[found.outcome]}"),
        ("Risk", found.risk),
        ("Decided by", found.decided_by),
        ("Needs", in_words(found.quorum.groups) if found.quorum else None),
    ]
    say(
        f"A call of {found.tool_name}",
        *fields(summary, room),
        *_reasons(found, room),
        *_segments(found, room),
        *fields([("Advice", found.advice)], room),
    )


def _reasons(found: pev.Explanation, room: int | None) -> Iterator[str]:
    yield "  Why"
    for number, reason in enumerate(found.reasons, 1):
        yield from hanging(f"    {number}. ", f"{reason.text} ({reason.setting})", room)


def _segments(found: pev.Explanation, room: int | None) -> Iterator[str]:
    if (line := found.shell) is None:
        return
    verdict = "only reads" if line.read_only else "is not known to only read"
    doubt = "" if line.parsed else " Part of it was not understood."
    yield from fields([("Command", f"The line {verdict}; its risk is {line.risk}.{doubt}")], room)
    for segment in line.segments:
        yield from hanging(f"    {segment.risk:<10}", segment.text, room)
        yield from hanging(" " * 16, segment.reason, room)
        for path in segment.writes:
            yield from hanging(" " * 16, f"Writes {path}", room)
