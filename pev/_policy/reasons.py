"""Words what is risky in a call, for its approver or its model. No secret is quoted."""

import os
import re
from typing import TYPE_CHECKING

from pev._policy.proposal import ProposedCall
from pev._policy.rules import MatchedRule, RuleMatches
from pev._policy.selectors import Subject
from pev._policy.values import values_at
from pev.evidence import limits
from pev.evidence.lazy_regex import regex
from pev.evidence.redaction import MASK
from pev.evidence.text import count, shorten, visible
from pev.evidence.values import record_arguments, summarize

if TYPE_CHECKING:
    from pev.shell import Classification, Segment

_LISTED = 3
_QUOTED_CHARS = 120
_NARROW_THE_SEARCH = "Search a narrower folder, or leave that out, as with `--exclude` or a glob."
_QUOTED = regex(r"`([^`]*)`")


def of_rule(found: MatchedRule, subject: Subject) -> str:
    """For an ask or an allow rule."""
    rule = found.rule
    said = f"{found.place} says {rule.effect}" + (f": {rule.reason}" if rule.reason else ".")
    return said if rule.effect == "allow" else " ".join([*_matched(found, subject), said])


def of_denial(found: MatchedRule, subject: Subject) -> str:
    """A rule's own reason stands alone, unless the call only might be what it is about."""
    if found.rule.reason and found.match.doubt == "none" and not found.match.is_searched:
        return found.rule.reason
    said = found.rule.reason or f"{found.place} in the settings denies it."
    advice = ["Spell the command out in full."] * (found.match.doubt != "none")
    advice += [_NARROW_THE_SEARCH] * found.match.is_searched
    return " ".join([said, *_matched(found, subject), *advice])


def of_risk(subject: Subject, matches: RuleMatches, risk: str, guarded: str | None) -> list[str]:
    """The sentences for a call that asks because of its risk. `guarded` names such a file."""
    shown, sentences = _Shown(subject.call, subject.line), []
    if guarded is not None:
        sentences.append(shown.text(guarded))
    elif subject.line is not None:
        sentences += _risky_commands(subject.line, matches, risk, shown)
    return [*sentences, f"Its risk is {risk}, which is in requireApprovalForRisk."]


def _risky_commands(
    line: "Classification", matches: RuleMatches, risk: str, shown: "_Shown"
) -> list[str]:
    risky = [(s, s.reason) for s in line.segments if s.risk == risk and not s.read_only]
    if matches.gaps and risk != "critical":
        risky = list(matches.gaps)
    # A wrapper has the reason of what it runs, which comes later and is the one to name.
    by_reason = list({why: segment for segment, why in risky}.items())
    sentences = [f"In {shown.command(s)}: {shown.text(why)}" for why, s in by_reason[:_LISTED]]
    if (more := len(by_reason) - _LISTED) > 0:
        sentences.append(f"The line has {count(more, 'more such command')}.")
    return sentences


def _matched(found: MatchedRule, subject: Subject) -> list[str]:
    match, line = found.match, subject.line_for(found.rule)
    shown = _Shown(subject.call, line if match.segment else None)
    sentences = [
        f"Its {name} is {_short(summarize(values[0] if len(values) == 1 else values))}."
        for name in list(found.rule.args)[:_LISTED]
        if (values := values_at(_recorded(subject.call), name)) and NotImplemented not in values
    ]
    who = shown.command(match.segment) if match.segment else "It"
    if match.doubt != "none" and match.segment is None:
        sentences.append("A part of the line is not understood, so the rule may apply.")
    elif match.doubt != "none":
        sentences.append(f"A part of {who} is only known at run time, so the rule may apply.")
    elif match.path is not None and match.is_searched:
        name = subject.call.redactor(os.path.relpath(match.path.name, subject.start))
        sentences.append(f"{who} would also read `{_short(name)}`.")
    elif match.path is not None:
        sentences.append(f"{who} names {shown.text(f'`{match.path.name}`')}.")
    elif match.segment is not None:
        sentences.append(f"It runs {who}.")
    return sentences


def _recorded(call: ProposedCall) -> dict[str, object]:
    values, secrecy = call.arguments.values, call.tool.secrecy
    return record_arguments(values, secrecy, call.redactor, limits.VALUE_BYTES)[0]


class _Shown:
    """Quotes from a line. Out of its place a secret may not look like one, so a word is shown
    only if the redacted line shows it."""

    def __init__(self, call: ProposedCall, line: "Classification | None") -> None:
        self._redactor = call.redactor
        redacted = call.redactor(line.command) if line else ""
        self._redacted = redacted if line and redacted != line.command else None

    def command(self, segment: "Segment") -> str:
        return f"`{self._words(segment.text)}`"

    def text(self, sentence: str) -> str:
        quoted = _QUOTED.sub(lambda found: f"`{self._words(found[1])}`", sentence)
        return shorten(self._redactor.mask_values(quoted), _QUOTED_CHARS * 3)

    def _words(self, text: str) -> str:
        if (redacted := self._redacted) is not None:
            known = set(re.findall(r"\w+", redacted))
            words = text[: _QUOTED_CHARS * 4].split()
            text = " ".join(w if known.issuperset(re.findall(r"\w+", w)) else MASK for w in words)
        return _short(self._redactor(text))


def _short(text: str) -> str:
    return visible(shorten(" ".join(text.split()), _QUOTED_CHARS))
