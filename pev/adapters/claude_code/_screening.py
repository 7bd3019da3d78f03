"""Tells whether a call needs a run, before the harness and the store are imported."""

from collections.abc import Mapping
from typing import Any

from pev import Settings
from pev._calls.classifying import classify
from pev._calls.context import current
from pev._calls.policy import profile
from pev._calls.tool import declare
from pev.adapters.claude_code import _tools as tools


def is_governed(settings: Settings, name: str, args: Mapping[str, Any]) -> bool:
    """The answer of the same policy that `Harness.begin` applies."""
    found = profile(declare(name, tools.declaration(name, args)), settings)
    context = current.get()
    if found.exempt(context.tool_call_count):
        return False
    # It awaits only a tool's own functions, and these declarations have none. So it finishes
    # in one step, and needs no event loop.
    try:
        classify(found, args, context, ()).send(None)
    except StopIteration as finished:
        return bool(finished.value.governed)
    return True
