"""Proposes allow rules for what people keep approving, and tries each on the calls on record."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from contextlib import suppress
from typing import Any

import msgspec
from msgspec.structs import replace

from pev._policy import narrowing, rules
from pev._policy.basis import CannotJudge
from pev._policy.judgement import Judgement
from pev._policy.selectors import Subject
from pev._run.engine import Engine
from pev._services.replay import PastCall, past_calls
from pev.evidence.records.base import Record
from pev.evidence.records.ledger import LedgerEntry
from pev.evidence.records.runs import Run
from pev.evidence.store import Query, every
from pev.settings import Settings
from pev.settings.types import Rule

LEAST_APPROVALS = 3


class Suggestion(Record, frozen=True, kw_only=True):
    """`rule` is as a settings file spells it. It would have saved the prompts of `run_ids`."""

    rule: dict[str, Any]
    saved: int
    run_ids: list[str]


async def suggest(engine: Engine) -> list[Suggestion]:
    """Those that save most come first. No prompt is counted twice."""
    settings = engine.live.current()
    decisions = every(engine.store, LedgerEntry, Query({"decision": "approved"}))
    by_people = {entry.run_id async for entry in decisions if entry.source == "tool_approval"}
    approved: dict[str, list[PastCall]] = defaultdict(list)
    unwanted: dict[str, list[PastCall]] = defaultdict(list)
    async for past in past_calls(engine):
        if _is_unwanted(past.run):
            unwanted[past.run.tool_name.casefold()].append(past)
        elif past.run.approved and past.run.id in by_people:
            approved[past.run.tool_name.casefold()].append(past)
    found = []
    for name, calls in approved.items():
        found += _for_tool(calls, unwanted[name], settings)
    return sorted(found, key=lambda suggestion: -suggestion.saved)


def _is_unwanted(run: Run) -> bool:
    """A "no" at a host's own prompt leaves only a run that ended without its approval."""
    declined = run.prompt is not None and not run.approved and run.completed_at_utc is not None
    return (
        declined
        or run.risk_level == "critical"
        or run.would == "deny"
        or run.reason_code in ("rejected_by_person", "denied_by_rule", "edited")
        or (run.reason_code == "cancelled_by_operator" and run.approval_required)
    )


def _for_tool(
    approved: Sequence[PastCall], unwanted: Sequence[PastCall], settings: Settings
) -> list[Suggestion]:
    groups: dict[Hashable, list[Judgement]] = defaultdict(list)
    asking = []
    for past in approved:
        with suppress(CannotJudge):
            judgement = past.under(settings)
            if judgement.ruling == "ask" and (key := narrowing.likeness(judgement)) is not None:
                groups[key].append(judgement)
                asking.append(past)
    found = []
    for group in sorted(groups.values(), key=len, reverse=True):
        if len(group) < LEAST_APPROVALS or (rule := narrowing.rule_for(group)) is None:
            continue
        if any(_may_cover(rule, past, settings) for past in unwanted):
            continue
        wider = replace(settings, rules=(*settings.rules, rule))
        saved = [past.run.id for past in asking if _runs_unasked(past, wider)]
        if len(saved) >= LEAST_APPROVALS:
            found.append(Suggestion(rule=_spelled(rule), saved=len(saved), run_ids=saved))
            asking = [past for past in asking if past.run.id not in saved]
    return found


def _may_cover(rule: Rule, past: PastCall, settings: Settings) -> bool:
    """It is tried as a deny rule, which also matches a part of a line, and wherever in doubt."""
    try:
        judgement = past.under(replace(settings, rules=(replace(rule, effect="deny"),)))
    except CannotJudge:
        return True
    subject = Subject(judgement.call, judgement.policy.settings, judgement.line)
    return bool(rules.apply(judgement.policy.rules, subject).matched)


def _runs_unasked(past: PastCall, settings: Settings) -> bool:
    with suppress(CannotJudge):
        return past.under(settings).ruling == "run"
    return False


def _spelled(rule: Rule) -> dict[str, Any]:
    whole: dict[str, Any] = msgspec.json.decode(msgspec.json.encode(rule))
    for name, pattern in whole["args"].items():
        if isinstance(pattern, dict):
            whole["args"][name] = {key: end for key, end in pattern.items() if end is not None}
    return {key: whole[key] for key in ("effect", "tool", "args", "command", "kinds") if whole[key]}
