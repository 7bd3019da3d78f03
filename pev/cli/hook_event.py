"""The process that answers one event of Claude Code: its streams, deadline and exit status."""

import gc
import json
import os
import sys
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

DEFAULT_DEADLINE = 120
MAX_DEADLINE = 7 * 86400

# The one status that makes Claude Code stop a call. With any other, the tool runs.
BLOCK = 2

_ANSWER_SECONDS = 10
# More than the imports make, so that only a hook which waits for operators collects garbage.
_OBJECTS_PER_COLLECTION = 200_000


def event_options(words: Sequence[str]) -> tuple[str | None, list[str], int] | None:
    """The arguments of `answer_event`, if the command line is as `--install` writes it.

    None for any other, which click then reads.
    """
    if list(words[:2]) != ["hook", "claude-code"] or len(words) % 2:
        return None
    config, protect, deadline = None, [], DEFAULT_DEADLINE
    for option, value in zip(words[2::2], words[3::2], strict=True):
        if option == "--config" and value:
            config = value
        elif option == "--protect":
            protect.append(value)
        elif option == "--deadline" and value.isdecimal() and 0 < float(value) <= MAX_DEADLINE:
            deadline = int(float(value))
        else:
            return None
    return None if sys.stdin is None or sys.stdin.isatty() else (config, protect, deadline)


def absolute(paths: Sequence[str]) -> list[str]:
    return [os.path.abspath(os.path.expanduser(path)) for path in paths]


def answer_event(config: str | None, protect: Sequence[str], deadline: int) -> int:
    """Answer the event on standard input, and return the exit status."""
    gc.set_threshold(_OBJECTS_PER_COLLECTION)
    process = _Process(config, deadline)
    # A thread, since the delay may be a read or a lock that no cancellation reaches.
    watchdog = threading.Timer(deadline, process.time_out)
    watchdog.daemon = True
    watchdog.start()
    try:
        process.answer(absolute(protect))
    except BaseException as error:
        return process.fail(_cause(error))
    finally:
        watchdog.cancel()
        gc.freeze()  # or Python would search everything for cycles as it exits
    return 0


class _Process:
    def __init__(self, config: str | None, deadline: int) -> None:
        self._config = config
        self._deadline = deadline
        self._wait_until = time.monotonic() + max(deadline / 2, deadline - _ANSWER_SECONDS)
        self._is_about_a_call = True

    def answer(self, protect: list[str]) -> None:
        from pev.adapters.claude_code._protocol import ToolEvent, read_event

        if (event := read_event(sys.stdin.buffer)) is None:
            return
        self._is_about_a_call = isinstance(event, ToolEvent)
        from pev.adapters.claude_code._handling import handle
        from pev.settings import load

        seconds = self._wait_until - time.monotonic()
        if answer := handle(load(self._config), event, protect, seconds):
            _print(answer)

    def fail(self, cause: str) -> int:
        """Say why, and return the exit status."""
        if self._observes():
            print(f"pev could not observe this event. {cause!a}", file=sys.stderr)
            return 0
        if not self._is_about_a_call:  # blocking would keep Claude Code from ending its turn
            _print({"systemMessage": f"pev could not end the runs of this turn. {cause}"})
            return 0
        try:
            from pev.cli.output import warn

            warn(f"pev cannot govern this call. {cause}")
        except Exception:  # the installation is broken, and the call must still be blocked
            print(f"pev cannot govern this call. {cause!a}", file=sys.stderr)
        return BLOCK

    def _observes(self) -> bool:
        """Settings that cannot be read do not say so, and the call is then blocked."""
        with suppress(Exception):
            from pev.settings import load

            return load(self._config).observe
        return False

    def time_out(self) -> None:
        status = BLOCK
        try:
            status = self.fail(
                f"It had no answer within its deadline of {self._deadline} s. Another run may be "
                "holding the store or the same file: see `pev runs --status executing`."
            )
        finally:
            os._exit(status)


def _cause(error: BaseException) -> str:
    from pev import PevError

    if os.environ.get("PEV_DEBUG"):
        sys.excepthook(type(error), error, error.__traceback__)
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return str(error) if isinstance(error, PevError) else f"{type(error).__name__}: {error}"


def _print(answer: dict[str, Any]) -> None:
    print(json.dumps(answer), flush=True)
