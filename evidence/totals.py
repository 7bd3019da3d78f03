"""The running totals behind budgets, as every store keeps them.

A total is the sum of its charges. It is kept in a row of its own, so that no call has to add them
up. Charges that have left their window are taken off by the next commit that changes the total.
"""

from collections.abc import Iterable
from datetime import datetime
from decimal import Context, Decimal, Inexact
from functools import reduce
from typing import Literal

from msgspec import Struct

from pev.evidence.limits import AMOUNT_DIGITS

EXACT = Context(prec=4 * AMOUNT_DIGITS, traps=[Inexact])
"""For all arithmetic on amounts. The thread's own context is the host's, and may round."""


class TotalChange(Struct, frozen=True):
    """Adds or removes the charge of a commit's run, or only checks the total.

    `key` is a budget's id, its window in microseconds and a holder's id, with slashes between.
    """

    action: Literal["add", "remove", "check"]
    key: str
    at: datetime
    """The charge's time."""
    amount: Decimal = Decimal(0)
    holder: str | None = None
    at_most: Decimal | None = None
    """The commit conflicts if the total was above this."""


class Total(Struct, frozen=True):
    as_of: datetime
    used: Decimal
    oldest: list[tuple[datetime, Decimal]]
    """With a window: the first few charges that will leave it."""


def total_key(budget: str, seconds: float | None = None, holder: str = "") -> str:
    return f"{budget}/{max(1, round(seconds * 10**6)) if seconds else 0}/{holder}"


def budget_of(key: str) -> str:
    """What the keys of all the holders of one budget start with."""
    return key.rpartition("/")[0]


def window_start(key: str, now: int) -> int | None:
    """A charge up to this time no longer counts. None if charges count for ever."""
    window = int(key.split("/")[1])
    return now - window if window else None


def add_up(amounts: Iterable[Decimal | str]) -> Decimal:
    return reduce(EXACT.add, map(Decimal, amounts), Decimal(0))


def plain(amount: Decimal) -> Decimal:
    """Without an exponent or trailing zeros, so that equal amounts read the same."""
    return Decimal(f"{EXACT.normalize(amount):f}") if amount else Decimal(0)
