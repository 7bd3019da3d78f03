"""Names this process, in a way that lets a neighbour on the same machine see that it has died."""

import os
import socket
from functools import cache
from hashlib import sha256
from pathlib import Path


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
    """True spares the wait for a lease to lapse. False proves nothing."""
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


@cache
def host_name() -> str:
    return socket.gethostname()
