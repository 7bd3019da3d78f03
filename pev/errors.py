"""The errors of settings and runs. Those of records and stores are in `pev.evidence.errors`."""

from collections.abc import Sequence
from typing import Any

from pev.evidence.errors import PevError
from pev.evidence.records.runs import Run


class SettingsError(PevError):
    """The settings are missing or wrong. No call is decided until they are mended."""


class InvalidTransition(PevError):
    """The run's state does not allow that. Nothing was changed."""


class RunError(PevError):
    """A governed call ended in something other than its tool's own result or exception.

    The text is fit to show to the model. `result` is what the tool returned, if it did.
    """

    def __init__(self, message: str, run: Run, result: Any = None) -> None:
        super().__init__(message)
        self.run = run
        self.result = result

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (str(self), self.run, self.result)


class Rejected(RunError):
    """The tool did not run: a person or a rule said no, the request expired, or the gate failed."""


class Cancelled(RunError):
    """An operator cancelled the run. `run.tool_ran` says how far the tool had got."""


class Escalated(RunError):
    """Whether the call succeeded is not known, and an operator must find out."""


class VerificationFailed(RunError):
    """The tool returned, but a check found that it did not do its job."""


class ApprovalPending(RunError):
    """The call is parked. Make the same call again to pick it up."""


class AlreadyRan(RunError):
    """The call has run before, will not run again, and has no result that can be replayed."""


class RollbackRefused(InvalidTransition):
    """A run cannot be undone, here or at all. Nothing was changed. `paths` are those at fault."""

    def __init__(self, message: str, paths: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.paths = list(paths)


class RollbackConflict(RollbackRefused):
    """Undoing the run would destroy newer work, in `paths`. Nothing was changed."""


class OutcomeUnknown(PevError):
    """For a tool to raise when it cannot tell whether it had its effect, as after a lost reply.

    The run is escalated, and the call is not made again without a person's approval.
    """


class NeverStarted(OutcomeUnknown):
    """A host did not run the tool after all, so what has changed meanwhile is not its work."""
