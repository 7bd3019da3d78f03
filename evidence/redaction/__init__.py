"""Finds secrets by the name that they go under, by their shape, or by their value.

Only literals are masked. A mask stops at shell operators and substitutions, and leaves variables
and calls alone, because an approver must see everything that would run.

The time is linear: each pattern either looks a bounded distance ahead, or is never tried again on
text that it has read. A pattern is compiled when a text first holds a clue to it.
"""

from pev.evidence.redaction.commands import password_positions
from pev.evidence.redaction.names import holds_secret, is_secret_name
from pev.evidence.redaction.redactor import Redactor, Withholder, redact
from pev.evidence.redaction.tables import MASK

__all__ = [
    "MASK",
    "Redactor",
    "Withholder",
    "holds_secret",
    "is_secret_name",
    "password_positions",
    "redact",
]
