"""Separates what a tool really did, which is recorded, from what its framework expects back."""

import copy
import inspect
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import pev

Invoke = Callable[[Mapping[str, Any]], "Ran | Awaitable[Ran]"]
Annotate = Callable[[Any, str], Any]
"""Adds a note for the model to a reply, in the framework's own form."""


class ToolError(Exception):
    """The tool reported a failure in its result, and did not raise."""


class ToolPaused(Exception):
    """The tool paused its agent, and the framework will enter it again under the same call id."""

    def __init__(self) -> None:
        super().__init__("It paused the agent before it was done. A new run covers the rest.")

    @classmethod
    def ended(cls, run: pev.Run) -> bool:
        """A recorded error starts with its class's name, so this class must not be renamed."""
        error = run.outcome.error if run.outcome else None
        return error is not None and error.partition(": ")[0] == cls.__name__


class TimedOut(BaseException):
    """The framework stopped the tool. Like a cancellation, it leaves the outcome unknown."""


class NotRun(TypeError):
    """The tool returned a generator or a coroutine, and its framework will not run that."""

    def __init__(self, result: Any) -> None:
        super().__init__(
            f"The tool returned an unfinished {type(result).__name__}, so its work was not done. "
            "Its code must do the work before it returns."
        )


def require_finished(result: Any) -> None:
    """Raise `NotRun` if the result only stands for work that is still to be done."""
    if inspect.isgenerator(result) or inspect.iscoroutine(result):
        result.close()
        raise NotRun(result)
    if inspect.isasyncgen(result):
        raise NotRun(result)


@dataclass(frozen=True, slots=True)
class Ran:
    """The tool was called. The framework gets `reply`, or else the exception `raises`."""

    reply: Any = None
    raises: BaseException | None = None
    result: Any = None
    """What the tool itself returned."""
    error: BaseException | None = None
    """What goes on record in place of a result."""
    note: str | None = None
    """What the model must be told along with the reply."""

    def deliver(self, annotate: Annotate) -> Any:
        if self.raises is not None:
            if self.note is not None and not isinstance(self.error, ToolPaused):
                _add_to_text(self.raises, self.note)
            raise self.raises
        return self.reply if self.note is None else annotate(self.reply, self.note)


def _add_to_text(error: BaseException, note: str) -> None:
    """Frameworks show the model an error's text or its `message`, and never its notes."""
    if isinstance(message := vars(error).get("message"), str):
        vars(error)["message"] = f"{message}\n\n{note}"
    match error.args:
        case () | (str(),):
            error.args = ("\n\n".join([*error.args, note]),)
        case _:
            error.add_note(note)


def changed_arguments() -> dict[str, Any]:
    """Inside `Invoke`: the new JSON of each argument that an approver has changed."""
    call = pev.current()
    return copy.deepcopy(call.edit.after) if call and call.edit else {}


class Body:
    """Makes the `function` for `Harness.execute`. `ran` stays None if that is never called.

    Unless `strict`, a result that stands for unfinished work is left to the framework.
    """

    def __init__(self, invoke: Invoke, *, strict: bool) -> None:
        self._strict = strict
        self.ran: Ran | None = None
        self._invoke: Callable[[Mapping[str, Any]], Any] = invoke
        self.function = self._call_async if inspect.iscoroutinefunction(invoke) else self._call

    async def _call_async(self, /, **values: Any) -> Any:
        try:
            ran = await self._invoke(values)
        except Exception as error:
            ran = Ran(raises=error, error=error)
        return self._report(ran)

    def _call(self, /, **values: Any) -> Any:
        try:
            ran = self._invoke(values)
        except Exception as error:
            ran = Ran(raises=error, error=error)
        return self._report(ran)

    def _report(self, ran: Ran) -> Any:
        call = pev.current()
        self.ran = replace(ran, note=str(call.edit)) if call and call.edit else ran
        if ran.error is not None:
            raise ran.error
        if self._strict:
            require_finished(ran.result)
        return ran.result
