"""Whether a grant covers a call."""

from msgspec.structs import replace

from pev._policy.judgement import Judgement
from pev._policy.selectors import Subject, surely_selects
from pev.evidence.records.approvals import is_met
from pev.evidence.records.ledger import Grant
from pev.settings.types import Condition, Selector


def covers(grant: Grant, maker: str, judgement: Judgement) -> bool:
    """A grant counts as its maker's approval, so that alone must be enough."""
    call = judgement.call
    args = {
        name: test if isinstance(test, str) else Condition(above=test.above, below=test.below)
        for name, test in grant.args.items()
    }
    subject = Subject(call, replace(judgement.policy.settings, directory=None))
    return (
        judgement.risk != "critical"
        and not judgement.needs_person
        and is_met(judgement.quorum, [maker])
        and grant.session_id in (None, call.context.session_id)
        and grant.actor_id in (None, call.context.actor_id)
        and surely_selects(Selector(tool=grant.tool, args=args), subject)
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
