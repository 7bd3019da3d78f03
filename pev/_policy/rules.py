"""Finds the rules that match a call."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal, NamedTuple

from pev._policy.selectors import Match, Subject, find, surely_selects
from pev.settings.types import Rule

if TYPE_CHECKING:
    from pev._policy.coverage import Gap

_STRICTNESS = {"allow": 0, "ask": 1, "deny": 2}


class MatchedRule(NamedTuple):
    place: str
    """Such as `rules[2]`."""
    rule: Rule
    match: Match = Match()

    @property
    def effect(self) -> Literal["allow", "ask", "deny"]:
        """A remote doubt only asks, or a rule on one file would refuse `kill $PID` for good."""
        return "ask" if self.match.doubt == "remote" else self.rule.effect


class RuleMatches(NamedTuple):
    """What the rules say of one call."""

    matched: Sequence[MatchedRule] = ()
    """From the strictest to the mildest."""
    gaps: "Sequence[Gap] | None" = None
    """The commands of its line that no allow rule covers, if any such rule tests the line."""
    needs_capture: bool = False
    """Whether an allow rule matches only because the workspace is captured."""


_NO_MATCHES = RuleMatches()


def apply(rules: Sequence[tuple[int, Rule]], subject: Subject) -> RuleMatches:
    if not rules:
        return _NO_MATCHES
    matched: list[MatchedRule] = []
    on_line: list[MatchedRule] = []
    for index, rule in rules:
        if rule.effect != "allow":
            if (match := find(rule, subject)) is not None:
                matched.append(MatchedRule(f"rules[{index}]", rule, match))
        elif surely_selects(rule, subject):
            tests_line = rule.command or rule.kinds or (rule.paths and subject.is_shell)
            (on_line if tests_line else matched).append(MatchedRule(f"rules[{index}]", rule))
    gaps, needs_capture = None, False
    lines = (subject.line_for(found.rule) for found in on_line)
    if (line := next(filter(None, lines), None)) is not None:
        from pev._policy.coverage import Coverage

        coverage = Coverage([found.rule for found in on_line], subject, line)
        if not (gaps := coverage.gaps):
            needs_capture = coverage.needs_capture and not matched
            matched += [found for found in on_line if found.rule in coverage.used]
    matched.sort(key=lambda found: -_STRICTNESS[found.effect])
    return RuleMatches(matched, gaps, needs_capture)
