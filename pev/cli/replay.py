"""`pev replay` and `pev suggest`, which try rules on the calls on record."""

import json
from collections import Counter

import click

import pev
from pev.cli.options import json_option
from pev.cli.output import arguments_line, listing, print_json, say, warn
from pev.cli.running import with_harness
from pev.cli.tables import print_table
from pev.evidence.text import count, shorten

_LISTED = 50
_THERE_ARE_MORE = f"These are the latest {_LISTED}. --json lists all."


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
        rows = [
            [d.run_id, d.was, d.now, shorten(d.tool_name, 48), arguments_line(d.arguments)]
            for d in found.items[-_LISTED:]
        ]
        print_table(["ID", "WAS", "NOW", "TOOL", "ARGUMENTS"], rows)
    if len(found.items) > _LISTED:
        say(_THERE_ARE_MORE)
    changes = Counter(f"from {item.was} to {item.now}" for item in found.items)
    summary = ", ".join(f"{number:,} {change}" for change, number in changes.most_common())
    changed = f"Changed: {summary}." if summary else "None would change."
    say(f"{count(found.judged, 'call')} judged. {changed}")
    if found.unjudged:
        say(f"{count(len(found.unjudged), 'call')} cannot be judged:")
    for call in found.unjudged[-_LISTED:]:
        say(f"  {call.run_id}  {call.tool_name}: {call.reason}")
    if len(found.unjudged) > _LISTED:
        say(_THERE_ARE_MORE)


@click.command()
@json_option
@with_harness
async def suggest(harness: pev.Harness, as_json: bool) -> None:
    """Propose allow rules for what people keep approving. Nothing is changed.

    No rule covers a call that was critical or rejected, or an interpreter.
    """
    found = await harness.suggest()
    if as_json:
        print_json(listing(found))
        return
    if not found:
        say("There is nothing to suggest. A rule needs three approvals of similar calls.")
        return
    for suggestion in found:
        say(f"Would have saved {count(suggestion.saved, 'prompt')}:")
        say(f"  {json.dumps(suggestion.rule)}", "")
    say('Add those that you want to "rules". `pev replay FILE` shows what they would change.')
