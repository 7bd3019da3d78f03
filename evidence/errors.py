"""Errors of the evidence layer, and the root of all of pev's errors."""


class PevError(Exception):
    """Base of every error that pev raises on purpose."""


class InvalidInput(PevError, ValueError):
    """A record, filter or argument is malformed. Nothing was changed."""


class TooLarge(InvalidInput):
    """Input is past one of the limits in `pev.evidence.limits`."""


class NotFound(PevError, LookupError):
    """No record has that id."""


class AlreadyExists(PevError):
    """The id or name is taken. The record that holds it is unchanged."""


class StoreError(PevError):
    """The store cannot be read or written.

    `tool_ran` is true when that happened after a tool had run; the call must not be repeated.
    """

    tool_ran: bool = False


class Conflict(PevError):
    """Another writer got there first, and nothing was committed. Read again and retry."""
