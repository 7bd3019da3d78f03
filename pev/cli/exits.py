"""Turns every way that a command can end into a message and an exit status."""

import logging
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import click

from pev import InvalidInput, PevError, SettingsError
from pev.cli.output import warn

REFUSED = 1
MISUSED = 2
INTERRUPTED = 130
PIPE_CLOSED = 141


class _Log(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        cause = record.exc_info and record.exc_info[1]
        detail = f": {cause}" if cause else ""
        warn(f"{record.levelname.capitalize()}: {record.getMessage()}{detail}")


@contextmanager
def guarded() -> Iterator[None]:
    """Raise only `SystemExit`. With `$PEV_DEBUG` set, an error keeps its traceback."""
    earlier, logging.lastResort = logging.lastResort, _Log(logging.WARNING)
    try:
        yield
        sys.stdout.flush()
    except click.exceptions.Exit:
        raise
    except (Exception, KeyboardInterrupt) as error:
        if os.environ.get("PEV_DEBUG"):
            raise
        raise SystemExit(_report(error)) from None
    finally:
        logging.lastResort = earlier


def _report(error: BaseException) -> int:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    match error:
        case BrokenPipeError():
            _drop_output()
            return PIPE_CLOSED
        case KeyboardInterrupt() | click.Abort():
            return INTERRUPTED
        case click.exceptions.NoArgsIsHelpError():
            error.show()
            return MISUSED
        case click.UsageError():
            warn(f"Error: {' '.join(error.format_message().split())}")
            warn(f"See `{error.ctx.command_path if error.ctx else 'pev'} --help`.")
            return MISUSED
        case click.ClickException():
            warn(f"Error: {error.format_message()}")
            return error.exit_code
        case PevError():
            warn(f"Error: {error}")
            return MISUSED if isinstance(error, SettingsError | InvalidInput) else REFUSED
        case MemoryError():
            warn("Error: There is not enough memory for this input. Allow more, or give less.")
            return REFUSED
        case OSError():
            file = f": {error.filename}" if error.filename else ""
            warn(f"Error: {error.strerror or error}{file}.")
            try:
                sys.stdout.flush()
            except OSError:
                _drop_output()
            return REFUSED
    warn(f"Error: {type(error).__name__}: {error}")
    warn("This is a fault in pev. Set PEV_DEBUG=1 to see where it arose.")
    return REFUSED


def _drop_output() -> None:
    """Discard what is still buffered, which Python would otherwise fail to write as it exits."""
    with suppress(OSError), open(os.devnull, "wb") as nowhere:
        os.dup2(nowhere.fileno(), sys.stdout.fileno())
