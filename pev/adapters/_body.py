"""Tells the harness the truth about a tool, however its framework dressed that up."""

from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from inspect import iscoroutinefunction
from typing import Any

import pev

Invoke = Callable[[Mapping[str, Any]], "Ran | Awaitable[Ran]"]


class ToolError(Exception):
    """A failure that came as a result."""


class ToolPaused(Exception):
    """The tool paused its agent, and the framework will enter it again under the same call id."""

    def __init__(self) -> None:
        super().__init__("It paused the agent before it was done. A new run covers the rest.")

    @classmethod
    def ended(cls, run: pev.Run) -> bool:
        return bool(run.outcome and (run.outcome.error or "").startswith(f"{cls.__name__}: "))


class TimedOut(BaseException):
    """The framework stopped the tool. Like a cancellation, it leaves the outcome unknown."""


@dataclass(frozen=True, slots=True)
class Ran:
    """The tool was called. The framework is owed `reply`, or else the exception `raises`."""

    reply: Any = None
    raises: Exception | None = None
    result: Any = None
    """What the tool itself returned."""
    error: BaseException | None = None
    """What goes on record in place of a result."""

    def deliver(self) -> Any:
        if self.raises is not None:
            raise self.raises
        return self.reply


class Body:
    """The function that `Harness.execute` calls. `ran` stays None unless it does."""

    def __init__(self, invoke: Invoke) -> None:
        self.ran: Ran | None = None
        self._invoke: Callable[[Mapping[str, Any]], Any] = invoke
        self.function = self._call_async if iscoroutinefunction(invoke) else self._call

    async def _call_async(self, /, **values: Any) -> Any:
        with self._catching():
            self.ran = await self._invoke(values)
        return self._report()

    def _call(self, /, **values: Any) -> Any:
        with self._catching():
            self.ran = self._invoke(values)
        return self._report()

    @contextmanager
    def _catching(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self.ran = Ran(raises=error, error=error)

    def _report(self) -> Any:
        assert self.ran is not None
        if self.ran.error is not None:
            raise self.ran.error
        return self.ran.result
