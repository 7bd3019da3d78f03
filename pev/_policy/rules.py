"""Finds the rules that match a call."""

from collections.abc import Iterable

from pev._policy.selectors import Subject, selects, surely_selects
from pev.settings.types import Rule, globs_of

_STRICTNESS = {"allow": 0, "ask": 1, "deny": 2}


def matching(rules: Iterable[tuple[int, Rule]], subject: Subject) -> list[tuple[int, Rule]]:
    """Every rule that matches, with its index, from the strictest to the mildest."""
    found = [
        (index, rule)
        for index, rule in rules
        if (surely_selects if rule.effect == "allow" else selects)(rule, subject)
    ]
    # Several allow rules may cover a line between them.
    allowed = [glob for _, r in found if r.effect == "allow" for glob in globs_of(r.command)]

    def covers_line(rule: Rule) -> bool:
        if rule.effect != "allow" or not (rule.command or rule.kinds):
            return True
        from pev import shell

        line = subject.line_for(rule)
        return (
            line is not None
            and shell.matches(line, allowed, every=True)
            and shell.matches(line, rule.command, every=False)
        )

    found = [each for each in found if covers_line(each[1])]
    return sorted(found, key=lambda each: -_STRICTNESS[each[1].effect])
