"""What a call takes from a budget, and how much of a budget is used."""

from datetime import datetime
from decimal import Decimal
from typing import Literal

from pev.evidence.limits import AMOUNT_DIGITS
from pev.evidence.records.base import Record

Per = Literal["session", "actor", "sender", "channel", "all"]


def exact_amount(value: object) -> Decimal | None:
    """A float counts as it prints. None for what is negative, no number, or has too many digits."""
    if isinstance(value, bool) or not isinstance(value, int | float | Decimal | str):
        return None
    try:
        amount = Decimal(float.__repr__(value) if isinstance(value, float) else value)
    except ArithmeticError:
        return None
    if not amount.is_finite() or amount < 0 or amount.adjusted() >= AMOUNT_DIGITS:
        return None
    return amount if int(amount.as_tuple().exponent) >= -AMOUNT_DIGITS else None


class BudgetTerms(Record, frozen=True, kw_only=True):
    """One entry of the setting `budgets`, without the keys that narrow which calls it selects."""

    setting: str
    """Its place, such as `budgets[0]`."""
    tool: str
    sum: str | None = None
    count: Literal["calls", "failures"] = "calls"
    max: Decimal
    per: Per = "all"
    seconds: float | None = None
    effect: Literal["ask", "deny"]
    reason: str | None = None


class Charge(Record, frozen=True, kw_only=True):
    """What one call takes from one budget."""

    budget: BudgetTerms
    key: str
    """Names the total that it adds to."""
    holder: str | None = None
    """The session, actor, sender or channel that has this total."""
    amount: Decimal | None
    """None if the argument to sum is missing, negative or unreadable."""
    over: bool = False
    """The call did not fit when it was made. A person who approves it lifts this budget for it."""
    counted_at_utc: datetime | None = None
    """Since when it has counted, if it does."""


class BudgetUse(Record, frozen=True, kw_only=True):
    """One holder's total."""

    holder: str | None
    used: Decimal
    frees_at_utc: datetime | None = None
    """When the oldest call that counts leaves the window."""


class BudgetStatus(Record, frozen=True, kw_only=True):
    """A budget, and the totals of those who used it last."""

    budget: BudgetTerms
    summary: str
    """What it allows, in words."""
    uses: list[BudgetUse]


class ChargeStatus(Record, frozen=True, kw_only=True):
    """The charge of a call that has not started, against its budget as that stands now."""

    charge: Charge
    used: Decimal
    fits: bool
    fits_at_utc: datetime | None = None
    """If not: by when the window will have made room, if it can."""
    summary: str
