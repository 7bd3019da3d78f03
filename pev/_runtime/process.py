"""Names this process, and tells whether another has died without asking the wall clock."""

import os
import socket
import time
from functools import cache
from hashlib import sha256
from pathlib import Path

from pev.evidence.errors import StoreError


@cache
def _pid_space() -> str:
    """The same for two processes only if a pid means the same to both; empty if unknown."""
    try:
        boot = Path("/proc/sys/kernel/random/boot_id").read_bytes()
        return sha256(boot + os.readlink(b"/proc/self/ns/pid")).hexdigest()[:12]
    except OSError:
        return ""


def new_process_id() -> str:
    return f"{_pid_space()}:{os.getpid()}:{os.urandom(6).hex()}"


def is_surely_dead(process_id: str) -> bool:
    """True if the process is known to have exited. False does not mean that it lives."""
    space, pid, _ = process_id.split(":")
    if not space or space != _pid_space():
        return False
    try:
        os.kill(int(pid), 0)  # signal 0 sends nothing
    except ProcessLookupError:
        return True
    except PermissionError:
        pass
    return False


class HeartbeatMonitor:
    """How long each holder has gone without renewing its lease, on a clock that never jumps."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._heard: dict[str, tuple[object, float]] = {}

    def is_overdue(self, claim: str, renewal: object) -> bool:
        now, heard = time.monotonic(), self._heard.get(claim)
        if heard is not None and heard[0] == renewal:
            return now - heard[1] >= self._seconds
        self._heard[claim] = (renewal, now)
        return False

    def forget_old(self) -> None:
        horizon = time.monotonic() - 10 * self._seconds
        for claim, (_, at) in self._heard.copy().items():
            if at < horizon:
                self._heard.pop(claim, None)


def require_no_fork(pid: int) -> None:
    """A child has none of its parent's threads, and would wait for them for ever."""
    if pid != os.getpid():
        raise StoreError(
            "This harness was opened before the process forked, and its connections "
            "cannot cross a fork. Open it only in the child, or use the spawn start method."
        )


@cache
def host_name() -> str:
    return socket.gethostname()
