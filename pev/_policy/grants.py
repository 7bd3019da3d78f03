"""Whether a grant covers a call."""

import os

from pev._policy import rules
from pev._policy.judgement import Judgement
from pev.evidence.records.ledger import Grant
from pev.settings.types import Rule


def covers(grant: Grant, judgement: Judgement) -> bool:
    call, rule = judgement.call, Rule(effect="allow", args=grant.args)
    return (
        judgement.risk != "critical"
        and not judgement.needs_person
        and rules.name_matches(call.tool.name, grant.tool)
        and grant.session_id in (None, call.context.session_id)
        and grant.actor_id in (None, call.context.actor_id)
        and rules.matches(rule, call.arguments.values, call.tool.path_arguments, os.curdir)
        and _covers_line(grant, judgement)
    )


def _covers_line(grant: Grant, judgement: Judgement) -> bool:
    """A grant for `git *` must not cover `git status; rm x`."""
    line, name = judgement.line, (judgement.call.tool.command or "command").casefold()
    glob = next((glob for key, glob in grant.args.items() if key.casefold() == name), None)
    if line is None or not isinstance(glob, str) or glob in ("*", line.command):
        return True
    from pev import shell

    return shell.matches(line, glob, every=True)
