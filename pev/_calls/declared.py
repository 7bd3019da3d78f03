"""A decorated tool, as its harness remembers it."""

from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property
from typing import Any

from pev._calls.arguments import Arguments, BadArguments
from pev._calls.context import Context
from pev._calls.policy import Profile, profile
from pev._calls.signature import Signature
from pev._calls.tool import Tool
from pev.settings.live import LiveSettings


class Declared:
    def __init__(self, tool: Tool, signature: Signature, live: LiveSettings) -> None:
        self.tool = tool
        self.signature = signature
        self.live = live
        self._latest = _judged(profile(tool, live.current()))

    def profile(self) -> Profile:
        return self._refreshed()[0]

    def is_exempt(self, context: Context) -> bool:
        """Whether the function can just be called. This is all that an ungoverned call costs."""
        _, alone, among_siblings = self._refreshed()
        return (among_siblings if context.tool_call_count > 1 else alone) and context.plan is None

    def complete(self, args: Mapping[str, Any]) -> dict[str, Any]:
        """Arguments as a framework gives them, with the signature's defaults."""
        return {**self._defaults, **args}

    @cached_property
    def _defaults(self) -> dict[str, Any]:
        defaults: dict[str, Any] = {}
        for name, value in self.signature.defaults().items():
            with suppress(BadArguments):  # a framework's marker, such as Field(...), is no value
                defaults |= Arguments({name: value}).values
        return defaults

    def _refreshed(self) -> tuple[Profile, bool, bool]:
        latest = self._latest
        if (settings := self.live.current()) is not latest[0].settings:
            self._latest = latest = _judged(latest[0].under(settings))
        return latest


def _judged(found: Profile) -> tuple[Profile, bool, bool]:
    """With whether it is exempt alone, and among sibling calls."""
    return found, found.exempt(1), found.exempt(2)
