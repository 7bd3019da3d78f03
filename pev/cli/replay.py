"""`pev replay` and `pev suggest`, which try rules on the calls on record."""

import json
from collections import Counter
from typing import Any

import click

import pev
from pev.cli.options import json_option
from pev.cli.output import print_items, print_json, say, warn
from pev.cli.running import with_harness
from pev.cli.tables import print_table
from pev.evidence.text import count, shorten

_LISTED = 50


@click.command()
@click.argument("file")
@json_option
@with_harness
async def replay(harness: pev.Harness, file: str, as_json: bool) -> None:
    """Show what the settings in FILE would have done to the calls on record.

    Nothing is run or changed. A call that was not governed has no record, and is not replayed.
    """
    settings = pev.settings.load(file)
    warn(*(f"Warning: {file}: {notice}" for notice in settings.notices))
    found = await harness.replay(settings)
    if as_json:
        print_json(found)
        return
    if found.items:
        print_table(
            ["ID", "WAS", "NOW", "TOOL", "ARGUMENTS"],
            [
                [
                    item.run_id,
                    item.was,
                    item.now,
                    shorten(item.tool_name, 48),
                    _gist(item.arguments),
                ]
                for item in found.items[-_LISTED:]
            ],
        )
    if len(found.items) > _LISTED:
        say(f"These are the latest {_LISTED}. --json lists all.")
    changes = Counter(f"from {item.was} to {item.now}" for item in found.items)
    summary = ", ".join(f"{number:,} {change}" for change, number in changes.most_common())
    say(
        f"{count(found.judged, 'call')} judged. "
        + (f"Changed: {summary}." if summary else "None would change.")
    )
    if found.unjudged:
        say(f"{count(len(found.unjudged), 'call')} cannot be judged:")
        say(
            *(
                f"  {each.run_id}  {each.tool_name}: {each.reason}"
                for each in found.unjudged[-_LISTED:]
            )
        )
    if len(found.unjudged) > _LISTED:
        say(f"These are the latest {_LISTED}. --json lists all.")


def _gist(arguments: dict[str, Any]) -> str:
    pairs = (f"{name}={json.dumps(item, ensure_ascii=False)}" for name, item in arguments.items())
    return shorten(" ".join(pairs), 100)


@click.command()
@json_option
@with_harness
async def suggest(harness: pev.Harness, as_json: bool) -> None:
    """Propose allow rules for what people keep approving. Nothing is changed.

    No rule covers a call that was critical or rejected, or an interpreter.
    """
    found = await harness.suggest()
    if as_json:
        print_items(found)
        return
    if not found:
        say("There is nothing to suggest. A rule needs three approvals of similar calls.")
        return
    for suggestion in found:
        say(f"Would have saved {count(suggestion.saved, 'prompt')}:")
        say(f"  {json.dumps(suggestion.rule)}", "")
    say('Add those that you want to "rules". `pev replay FILE` shows what they would change.')
