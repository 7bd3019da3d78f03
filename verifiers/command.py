"""A check that runs a program."""

import os
import shlex
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated, Self

from msgspec import Meta
from msgspec.structs import replace

from pev.evidence.records.bundles import Check
from pev.verifiers.call import Call, quoted, safe_text, safe_word
from pev.verifiers.effect import EffectCheck, under, verdict
from pev.verifiers.templates import fill, fill_path

if TYPE_CHECKING:
    from anyio.abc import Process

_KEPT_BYTES = 64 * 1024
_SHOWN_CHARS = 1800
_GRACE_SECONDS = 3
"""To stop a program whose time is up, and still report what it had said."""


class CommandSucceeds(EffectCheck, frozen=True, tag="command_succeeds"):
    """The program exits with 0. No shell is involved, so each item of `argv` is one argument."""

    argv: tuple[str, ...]
    cwd: str = "."
    timeout: Annotated[float, Meta(gt=0)] | None = None

    def __post_init__(self) -> None:
        if not self.argv:
            raise ValueError('Give the command as a list of arguments, such as ["make", "test"]')

    def seconds(self, default: float) -> float:
        return (self.timeout or default) + _GRACE_SECONDS

    def rooted(self, directory: str) -> Self:
        return self if self.cwd == "." else replace(self, cwd=under(directory, self.cwd))

    async def __call__(self, call: Call) -> Check:
        import subprocess

        import anyio

        argv = [fill(word, call) for word in self.argv]
        output = bytearray()
        deadline = anyio.current_effective_deadline() - _GRACE_SECONDS
        process = await anyio.open_process(
            argv,
            cwd=fill_path(self.cwd, call),
            stdin=subprocess.DEVNULL,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
        try:
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(_collect, process, output)
                # Not wait(): that also waits for any child that still holds the pipe.
                while (code := process.returncode) is None and anyio.current_time() < deadline:
                    await anyio.sleep(0.005)
                _kill_group(process)
                tasks.cancel_scope.deadline = anyio.current_time() + 1
        finally:
            if process.returncode is None:
                _kill_group(process)
            with anyio.move_on_after(1, shield=True):
                await process.aclose()
        text = safe_text(call, output.decode(errors="replace"))
        check = verdict(
            code == 0,
            f"{argv[0]} to exit with 0",
            f"exit code {code}, after {quoted(call, text[-200:])}",
            # Each word is redacted before it is quoted, since quoting can split a secret.
            command=shlex.join(safe_word(call, word) for word in argv),
            exit_code=code,
            details=text if len(text) <= _SHOWN_CHARS else f"[shortened] ...{text[-_SHOWN_CHARS:]}",
        )
        if code is None:
            return replace(check, status="unknown", summary=f"{argv[0]} timed out, and was killed.")
        return check


async def _collect(process: "Process", output: bytearray) -> None:
    """Keep the end of the output, which is where a program says what went wrong."""
    assert process.stdout is not None
    async for chunk in process.stdout:
        output += chunk
        del output[:-_KEPT_BYTES]


def _kill_group(process: "Process") -> None:
    import signal

    with suppress(ProcessLookupError, PermissionError):
        if hasattr(os, "killpg"):
            os.killpg(process.pid, signal.SIGKILL)
        else:
            process.kill()
