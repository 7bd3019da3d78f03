"""Runs one process with a deadline and bounded output, and leaves nothing of it running."""

import os
import signal
import subprocess
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress

import anyio
from anyio.abc import ByteSendStream, Process
from msgspec import Struct

from pev.tools._limits import SHELL_OUTPUT_BYTES

_POLL_SECONDS = 0.02
_GRACE_SECONDS = 2
_HALF = SHELL_OUTPUT_BYTES // 2
_SLACK = 2000


class Launch(Struct, frozen=True):
    argv: Sequence[str]
    directory: str
    environment: Mapping[str, str]
    descriptors: Sequence[int] = ()
    init: Callable[[], int | None] = lambda: None
    """Gives the id of the first process of its PID namespace, whose death ends all the others."""
    handshake: bool = False
    """It prints an empty line when it is ready, and goes on only when it is sent one."""


class Ended(Struct, frozen=True):
    exit_code: int | None
    """None if it was killed at its deadline."""
    output: str


class _Output:
    """Keeps the start and the end."""

    def __init__(self) -> None:
        self._kept = bytearray()
        self._dropped = 0

    async def read(self, process: Process) -> None:
        assert process.stdout is not None
        async for chunk in process.stdout:
            if process.stdin is not None and not self._kept:
                await _answer(process.stdin, is_ready=chunk.startswith(b"\n"))
            self._kept += chunk
            if (excess := len(self._kept) - SHELL_OUTPUT_BYTES) > 0:
                del self._kept[_HALF : _HALF + excess]
                self._dropped += excess

    def text(self) -> str:
        if not self._dropped:
            return self._kept.decode(errors="replace")
        # Cut between lines or words: redaction would not know half of a token for what it is.
        head, tail = self._kept[:_HALF], self._kept[_HALF:]
        for gap in (b"\n", b" "):
            if gap in head[-_SLACK:] and gap in tail[:_SLACK]:
                head, tail = head.rpartition(gap)[0], tail.partition(gap)[2]
                break
        dropped = self._dropped + len(self._kept) - len(head) - len(tail)
        return (head + f"\n[{dropped:,} bytes left out]\n".encode() + tail).decode(errors="replace")


async def _answer(stdin: ByteSendStream, *, is_ready: bool) -> None:
    with suppress(anyio.BrokenResourceError, anyio.ClosedResourceError):  # it has been killed
        if is_ready:
            await stdin.send(b"\n")
        await stdin.aclose()


async def run(launch: Launch, seconds: float) -> Ended:
    """Raises `OSError` if the program cannot be started."""
    output, deadline = _Output(), anyio.CancelScope(deadline=anyio.current_time() + seconds)
    done, code = anyio.Event(), None

    async def supervise() -> None:
        nonlocal code
        with anyio.CancelScope(shield=True):
            code = await _supervise(launch, output, deadline)
        done.set()

    # In a task of its own, since a shield does not stop asyncio's cancellation of the caller.
    try:
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(supervise)
            try:
                await done.wait()
            finally:
                deadline.cancel()
    except* OSError as errors:
        raise errors.exceptions[0] from None
    return Ended(128 - code if code is not None and code < 0 else code, output.text())


async def _supervise(launch: Launch, output: _Output, deadline: anyio.CancelScope) -> int | None:
    process = await anyio.open_process(
        launch.argv,
        cwd=launch.directory,
        env=launch.environment,
        stdin=subprocess.PIPE if launch.handshake else subprocess.DEVNULL,
        stderr=subprocess.STDOUT,
        pass_fds=launch.descriptors,
        start_new_session=True,
    )
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(output.read, process)
        try:
            with deadline:
                await _exit_of(process)
            code = process.returncode
        finally:
            await _kill(process, launch)
        tasks.cancel_scope.deadline = anyio.current_time() + _GRACE_SECONDS
    with anyio.move_on_after(_GRACE_SECONDS):
        await process.aclose()
    return code


async def _exit_of(process: Process) -> None:
    """`wait` alone would also wait for any child that still holds the pipe."""
    while process.returncode is None:
        with anyio.move_on_after(_POLL_SECONDS):
            await process.wait()


async def _kill(process: Process, launch: Launch) -> None:
    """bubblewrap exits only when its namespace is empty, so nothing writes after the capture."""
    try:
        if process.returncode is None and (init := launch.init()) is not None:
            with suppress(ProcessLookupError), anyio.move_on_after(_GRACE_SECONDS):
                os.kill(init, signal.SIGKILL)
                await process.wait()
    finally:
        with suppress(ProcessLookupError, PermissionError):
            if hasattr(os, "killpg"):
                os.killpg(process.pid, signal.SIGKILL)
            else:
                process.kill()
