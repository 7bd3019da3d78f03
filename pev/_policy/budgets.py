"""Which budgets a call is charged to, and whether it fits a total. None of this reads the store."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime, timedelta
from decimal import Decimal
from enum import Enum
from hashlib import sha256
from typing import Any

import msgspec
from msgspec.structs import asdict, replace

from pev._policy.proposal import ProposedCall
from pev._policy.selectors import Subject, name_matches, selects
from pev.evidence.models import fields_of
from pev.evidence.records.budgets import BudgetTerms, Charge, ChargeStatus, exact_amount
from pev.evidence.totals import EXACT, Total, add_up, plain, total_key
from pev.evidence.values import record_label, record_text
from pev.settings import Settings
from pev.settings.types import Budget, Selector

_ONE = Decimal(1)


class BudgetPolicy(msgspec.Struct, frozen=True):
    """One entry of `budgets`, with what is worked out once for all its calls."""

    selector: Selector
    terms: BudgetTerms
    key: str
    """That of its total. A holder's own has the holder's id after this."""


def budgets_in(settings: Settings, tool_name: str | None = None) -> tuple[BudgetPolicy, ...]:
    """Those that may select calls of this tool, or else all."""
    return tuple(
        BudgetPolicy(budget, _terms(index, budget), total_key(_id(budget), budget.seconds))
        for index, budget in enumerate(settings.budgets)
        if tool_name is None or name_matches(tool_name, budget.tool)
    )


def _terms(index: int, budget: Budget) -> BudgetTerms:
    return BudgetTerms(
        setting=f"budgets[{index}]",
        tool=budget.tool,
        sum=budget.sum,
        count=budget.count,
        max=plain(Decimal(str(budget.max))),
        per=budget.per,
        seconds=budget.seconds,
        effect=budget.effect,
        reason=budget.reason and record_text(budget.reason),
    )


def _id(budget: Budget) -> str:
    """Totals are stored under this, so it must outlast releases, a new `max` and a new place."""
    counted: dict[str, Any] = {"sum": budget.sum, "count": budget.count, "per": budget.per}
    for name in Selector.__struct_fields__:
        value = getattr(budget, name)
        if isinstance(value, dict):
            counted[name] = {key: _given(pattern) for key, pattern in value.items()}
        else:
            counted[name] = sorted({value} if isinstance(value, str) else set(value))
    given = {name: value for name, value in counted.items() if value}
    return sha256(msgspec.json.encode(given, order="sorted")).hexdigest()[:20]


def _given(pattern: str | msgspec.Struct) -> Any:
    if isinstance(pattern, str):
        return pattern
    return {key: value for key, value in asdict(pattern).items() if value is not None}


def charges_for(budgets: Iterable[BudgetPolicy], subject: Subject) -> tuple[Charge, ...]:
    return tuple(_charge(one, subject.call) for one in budgets if selects(one.selector, subject))


def _charge(budget: BudgetPolicy, call: ProposedCall) -> Charge:
    terms = budget.terms
    holder = None if terms.per == "all" else getattr(call.context, f"{terms.per}_id") or None
    return Charge(
        budget=terms,
        key=key_for(budget, holder),
        holder=record_label(holder),
        amount=_ONE if terms.sum is None else _amount(call, terms.sum),
    )


def key_for(budget: BudgetPolicy, holder: str | None) -> str:
    if holder is None:
        return budget.key
    return budget.key + sha256(holder.encode(errors="surrogatepass")).hexdigest()[:24]


def _amount(call: ProposedCall, name: str) -> Decimal | None:
    path = name.casefold().split(".")
    if path[0] in map(str.casefold, call.tool.secret):
        return None  # a charge is stored as it is
    found = _amounts_at(call.arguments.values, path)
    known = [amount for amount in found if amount is not None]
    return plain(add_up(known)) if len(known) == len(found) else None


def _amounts_at(value: Any, path: Sequence[str]) -> list[Decimal | None]:
    """One for each item of any list on the way, and None for each that lacks a readable one."""
    mapping = value if isinstance(value, Mapping) else fields_of(value)
    if mapping is None and isinstance(value, list | tuple | set | frozenset):
        return [amount for item in value for amount in _amounts_at(item, path)]
    if not path:
        return [exact_amount(value.value if isinstance(value, Enum) else value)]
    inner = [item for key, item in (mapping or {}).items() if str(key).casefold() == path[0]]
    return _amounts_at(inner, path[1:]) if inner else [None]


def carry_over(charges: Iterable[Charge], requested: Sequence[Charge]) -> list[Charge]:
    """The call's present charges, each `over` if its request said so of the same limit."""
    told = {(c.key, c.budget.max, c.budget.effect) for c in requested if c.over}
    return [
        replace(charge, over=(charge.key, charge.budget.max, charge.budget.effect) in told)
        for charge in charges
    ]


def highest_total(charge: Charge) -> Decimal:
    """The most that may be used already if the call is to fit. Negative if it never can."""
    return -_ONE if charge.amount is None else EXACT.subtract(charge.budget.max, charge.amount)


def status_of(charge: Charge, total: Total) -> ChargeStatus:
    """For a call that has not started."""
    terms, used, highest = charge.budget, plain(total.used), highest_total(charge)
    fits = used <= highest
    fits_at = None if fits else _time_of_room(terms, total, highest)
    words = [f"{terms.setting} allows {describe(terms)}, and {used:f} {_verb(terms, used)} used."]
    if charge.amount is None:
        words.append(f"This call's {terms.sum} is missing, negative or not a number.")
    elif terms.sum is not None:
        words.append(f"This call needs {charge.amount:f}.")
    if fits_at is not None:
        words.append(f"There is room again by {_next_second(fits_at):%Y-%m-%d %H:%M:%S} UTC.")
    elif not fits and charge.amount is not None:
        words.append("Waiting will not make room for this call.")
    if terms.reason and not fits:
        words.append(terms.reason)
    summary = " ".join(words)
    return ChargeStatus(charge=charge, used=used, fits=fits, fits_at_utc=fits_at, summary=summary)


def _time_of_room(terms: BudgetTerms, total: Total, highest: Decimal) -> datetime | None:
    if terms.seconds is None or highest < 0:
        return None
    used, window = total.used, timedelta(seconds=terms.seconds)
    for at, amount in total.oldest:
        if (used := EXACT.subtract(used, amount)) <= highest:
            return at + window
    return total.as_of + window


def _next_second(time: datetime) -> datetime:
    return time + timedelta(microseconds=999_999)


def _verb(terms: BudgetTerms, used: Decimal) -> str:
    return "is" if terms.sum or used == 1 else "are"


def describe(terms: BudgetTerms) -> str:
    """Such as "3 failures of refund for each actor in 60 seconds"."""
    what = f"{terms.max:f} {terms.count.removesuffix('s' * (terms.max == 1))} of"
    if terms.sum is not None:
        what = f"a total {terms.sum} of {terms.max:f} in calls of"
    who = "" if terms.per == "all" else f" for each {terms.per}"
    when = "" if terms.seconds is None else f" in {terms.seconds:.12g} seconds"
    return f"{what} {'any tool' if terms.tool == '*' else terms.tool}{who}{when}"
