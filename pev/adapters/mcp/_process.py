"""A server that the proxy starts, and talks to over its standard input and output."""

import ctypes
import os
import signal
import subprocess
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from hashlib import sha256
from shutil import which
from typing import Any

import anyio
from anyio.abc import TaskStatus

from pev.adapters.mcp import _wire as wire
from pev.adapters.mcp._pipes import LineWriter, blocking, lines
from pev.adapters.mcp._upstream import Listener
from pev.evidence.errors import InvalidInput

_EXIT_SECONDS = 1.5
_PR_SET_PDEATHSIG = 1


class Command:
    """A server to start with these words, in this folder and with this environment."""

    _writer: LineWriter

    def __init__(self, words: Sequence[str]) -> None:
        if not words or not words[0]:
            raise InvalidInput("Give the command that starts the MCP server.")
        self._words = list(words)
        self._waiting = anyio.CancelScope()

    @property
    def session(self) -> str:
        digest = sha256(wire.encode([os.getcwd(), *self._words])).hexdigest()
        return f"mcp:{os.path.basename(self._words[0])[:40]}:{digest[:12]}"

    @property
    def shares_directory(self) -> bool:
        """A server that is given a folder is likely to work from there."""
        named = [part for word in self._words[1:] for part in (word, word.partition("=")[2])]
        folders = filter(os.path.isdir, map(os.path.expanduser, named))
        return all(os.path.samefile(folder, os.curdir) for folder in folders)

    def send(self, raw: bytes, value: Any) -> None:
        self._writer.send(raw)

    def finish(self) -> None:
        self._writer.close()
        self._waiting.deadline = anyio.current_time() + _EXIT_SECONDS

    async def run(self, listener: Listener, limit: int, *, task_status: TaskStatus[None]) -> str:
        process = self._start()
        assert process.stdin is not None
        assert process.stdout is not None
        source, sink = process.stdout.fileno(), process.stdin
        self._writer = LineWriter(sink.fileno())
        drained = anyio.Event()

        async def write() -> None:
            await self._writer.run()
            sink.close()

        async def read() -> None:
            async for line in lines(source, limit):
                listener.received(line)
            drained.set()
            self.finish()

        async with anyio.create_task_group() as tasks:
            try:
                tasks.start_soon(write)
                tasks.start_soon(read)
                task_status.started()
                with self._waiting:
                    await blocking(process.wait)
            finally:
                await _terminate(process)
            with anyio.move_on_after(_EXIT_SECONDS):
                await drained.wait()
            tasks.cancel_scope.cancel()
        status = process.returncode
        how = f"was ended by signal {-status}" if status < 0 else f"exited with status {status}"
        return f"The MCP server {how}."

    def _start(self) -> "subprocess.Popen[bytes]":
        try:
            return subprocess.Popen(
                # On Windows, `npx` is found only with its extension.
                [which(self._words[0]) or self._words[0], *self._words[1:]],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                bufsize=0,
                start_new_session=True,
                preexec_fn=_kill_on_parent_death(),
            )
        except OSError as error:
            raise InvalidInput(
                f"Cannot start {self._words[0]}: {error.strerror}. "
                "Install it, or give its full path."
            ) from None


def _kill_on_parent_death() -> Callable[[], Any] | None:
    """On Linux, have the server killed if the proxy is. Elsewhere its input just closes."""
    if sys.platform != "linux":
        return None
    return partial(ctypes.CDLL(None).prctl, _PR_SET_PDEATHSIG, int(signal.SIGKILL))


async def _terminate(process: "subprocess.Popen[bytes]") -> None:
    """End its whole group, since a launcher such as npx is not the server itself."""
    with anyio.CancelScope(shield=True):
        if sys.platform != "win32":
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGTERM)
                with anyio.move_on_after(_EXIT_SECONDS):
                    await blocking(process.wait)
                os.killpg(process.pid, signal.SIGKILL)
        process.kill()
        await blocking(process.wait)
