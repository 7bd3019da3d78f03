"""A decorated tool, as its harness remembers it."""

from collections.abc import Mapping
from contextlib import suppress
from decimal import Decimal
from enum import Enum
from typing import Any

from pev._calls.context import Context
from pev._calls.policy import Profile, profile
from pev._calls.signature import Signature
from pev._calls.tool import Tool
from pev.evidence.models import fields_of
from pev.settings.live import LiveSettings


class Declared:
    def __init__(self, tool: Tool, signature: Signature, live: LiveSettings, origin: str) -> None:
        self.tool = tool
        self.signature = signature
        self.live = live
        self.origin = origin
        """Where the function was defined."""
        self.shares_name = False
        self._latest = _judged(profile(tool, live.current()))

    def profile(self) -> Profile:
        return self._refreshed()[0]

    def is_exempt(self, context: Context) -> bool:
        """Whether the function can just be called. This is all that an ungoverned call costs."""
        _, alone, among_siblings = self._refreshed()
        return (among_siblings if context.tool_call_count > 1 else alone) and context.plan is None

    def complete(self, args: Mapping[str, Any]) -> dict[str, Any]:
        """Arguments as a framework gives them, with the signature's defaults."""
        return {**self.signature.defaults, **args}

    def _refreshed(self) -> tuple[Profile, bool, bool]:
        latest = self._latest
        if (settings := self.live.current()) is not latest[0].settings:
            self._latest = latest = _judged(latest[0].under(settings))
        return latest


def _judged(found: Profile) -> tuple[Profile, bool, bool]:
    """With whether it is exempt alone, and among sibling calls."""
    return found, found.exempt(1), found.exempt(2)


class Cover:
    """Lets the one call that a run was opened for pass through the tool's own decorator."""

    def __init__(self, declared: Declared, approved: Mapping[str, Any]) -> None:
        self.declared = declared
        self._approved = [approved]

    def take(self, args: Mapping[str, Any]) -> bool:
        with suppress(IndexError):
            if _alike(self._approved[0], args):
                return self._approved.pop() is not None
        return False


def _alike(approved: Any, actual: Any) -> bool:
    """Equal, but for what a framework's validation does: "5" to 5, or an object to a model."""
    fields = actual if isinstance(actual, Mapping) else fields_of(actual)
    if isinstance(approved, Mapping) and fields is not None:
        return all(_alike(value, fields[key]) for key, value in approved.items() if key in fields)
    if isinstance(approved, list | tuple) and isinstance(actual, list | tuple):
        return len(approved) == len(actual) and all(map(_alike, approved, actual))
    actual = actual.value if isinstance(actual, Enum) else actual
    if isinstance(actual, bool):
        return str(approved).lower() in (("false", "0", "no"), ("true", "1", "yes"))[actual]
    if isinstance(actual, int | float | Decimal):
        with suppress(ArithmeticError):
            return Decimal(str(approved)) == Decimal(str(actual)) or str(approved) == str(actual)
        return False
    if isinstance(actual, str | None):
        return bool(approved == actual) or str(approved) == actual
    return True  # a date, a path or the like, parsed from text
