"""Checks for a tool's `verify=[...]`, and what a check is given and may return."""

from pev.evidence.records.bundles import Check
from pev.verifiers.call import Call

__all__ = ["Call", "Check"]
