"""`pev.tools.shell`: a governed shell tool whose commands run in a sandbox."""

import logging
import math
import os
from collections.abc import Coroutine
from contextlib import suppress
from typing import Any, Protocol

import anyio.to_thread

from pev._tools.confinement import Confinement, git_writers
from pev.errors import OutcomeUnknown
from pev.evidence.errors import InvalidInput
from pev.evidence.files.programs import find_program
from pev.evidence.proofs.errors import CannotSign
from pev.harness import Harness
from pev.shell import Classification, classify
from pev.tools import _process
from pev.tools._bubblewrap import TEMPORARY, Sandbox, of_command, why_unusable
from pev.tools._credentials import clean_environment
from pev.tools._layout import Layout
from pev.tools._limits import SHELL_LINE_BYTES

log = logging.getLogger("pev")

_TIMED_OUT = 124
"""The exit code that `timeout` from coreutils gives."""
_RENAMED = (
    "[{!r} was renamed to {!r}, since git could run programs that it names. "
    "Only a line that itself runs git can set up a repository.]"
)


class ShellTool(Protocol):
    def __call__(self, command: str) -> Coroutine[Any, Any, dict[str, Any]]: ...


def shell(
    harness: Harness, *, name: str = "shell", network: bool = False, timeout: float = 600
) -> ShellTool:
    """Make a governed `async (command) -> {"exit_code", "output"}`, confined to the workspace.

    Each line runs in a new bash, and all its processes are killed when it ends, after `timeout`
    seconds, or on a cancel. A confined line whose changes are captured is of medium risk. One that
    is critical, has the `network` or writes to `.git` keeps the risk that its text gives it, as
    does every line if bubblewrap does not work.
    """
    if not isinstance(harness, Harness):
        raise TypeError(f"Give a pev.Harness, not {type(harness).__name__}.")
    if not isinstance(network, bool):
        raise TypeError(f"network must be True or False, not {network!r}.")
    if type(timeout) not in (int, float) or not 0 < timeout < math.inf:
        raise ValueError(f"timeout must be a positive number of seconds, not {timeout!r}.")
    runner = _Runner(harness, network, timeout)
    confinement = runner.confinement
    if confinement.problem is not None:
        log.warning("The tool %s is not confined: %s", name, confinement.problem)

    async def run(command: str) -> dict[str, Any]:
        return await runner.run(command)

    # Frameworks show the model the function's name and docstring.
    run.__name__ = run.__qualname__ = name
    run.__doc__ = runner.description()
    options: Any = {  # `confinement` is no public keyword
        "command": "command",
        "workspace": harness.settings.workspace.folder is not None or None,
        "confinement": confinement,
        # What was approved for a sandbox must not run in a process that has a looser one.
        "version": "unconfined" if confinement.problem else f"confined, network={network}",
    }
    governed: ShellTool = harness.tool(run, name=name, **options)
    return governed


class _Runner:
    def __init__(self, harness: Harness, network: bool, timeout: float) -> None:
        self._harness, self._timeout = harness, timeout
        self._settings = settings = harness.settings
        self._folder = folder = os.path.realpath(settings.workspace_folder() or os.curdir)
        self._bash = find_program("bash", folder) or "/bin/bash"
        self._layout = Layout(settings, folder)
        self._has_key = False
        bwrap = find_program("bwrap", folder)
        problem = why_unusable(bwrap)
        self._bwrap = None if problem else bwrap
        if problem is None and (link := self._layout.replaceable_link()):
            problem = f"it could replace the link {link}, which leads to pev's own files. "
            problem += "Name their real paths."
        self.confinement = Confinement(folder, network, problem)
        for key, patterns in (
            ("readOnly", settings.sandbox.read_only),
            ("hidden", settings.sandbox.hidden),
        ):
            for pattern in (p for p in patterns if not self._layout.matching([p])):
                log.warning("sandbox.%s: %s matches nothing in %s yet.", key, pattern, folder)

    def description(self) -> str:
        text = (
            "Run a bash command line in the workspace, and return its exit code and output.\n\n"
            "Each call starts a new shell with no input. Its processes, those in the background "
            f"too, are killed when it ends or after {self._timeout:g} seconds."
        )
        if self._bwrap is not None:
            text += (
                " It can write only in the workspace and in /tmp, which is emptied after each "
                "call. Only a line that itself runs git can write to .git."
            )
            text += "" if self.confinement.network else " There is no network."
        return text

    async def run(self, command: str) -> dict[str, Any]:
        _check(command)
        if not os.path.isdir(self._folder):
            raise InvalidInput(f"The workspace {self._folder} is no folder. Create it.")
        line = classify(command)
        if self._bwrap is None:
            environment = clean_environment(self._settings.sandbox.environment, {})
            launch = _process.Launch(self._words(line), self._folder, environment)
            ended = await _process.run(launch, self._timeout)
        else:
            ended = await self._run_confined(self._bwrap, line)
        if ended.exit_code is not None:
            return {"exit_code": ended.exit_code, "output": ended.output}
        killed = f"The command was killed after {self._timeout:g} s."
        if not line.read_only and (openings := " ".join(self.confinement.openings(line))):
            raise OutcomeUnknown(f"{killed} {openings} Its output ended: {ended.output[-1000:]}")
        return {"exit_code": _TIMED_OUT, "output": f"{ended.output}\n[{killed}]".lstrip("\n")}

    async def _run_confined(self, bwrap: str, line: Classification) -> _process.Ended:
        await self._make_key()
        mounts = await anyio.to_thread.run_sync(self._layout.mounts, line)
        environment = clean_environment(self._settings.sandbox.environment, TEMPORARY)
        with Sandbox() as box:
            argv = box.argv(bwrap, mounts, self._folder, network=self.confinement.has_network(line))
            argv += self._words(line)
            launch = _process.Launch(
                argv, self._folder, environment, box.descriptors, box.init, handshake=True
            )
            if line.read_only or git_writers(line):
                return of_command(await _process.run(launch, self._timeout))
            disable_new = self._layout.watch_for_repositories(mounts)
            try:
                ended = of_command(await _process.run(launch, self._timeout))
            finally:
                with anyio.CancelScope(shield=True):
                    renamed = await anyio.to_thread.run_sync(disable_new)
                notes = [_RENAMED.format(*paths) for paths in renamed.items()]
                for note in notes:
                    log.warning("%s", note)
        return _process.Ended(ended.exit_code, "\n".join([ended.output, *notes]))

    async def _make_key(self) -> None:
        """Only a file that exists can be hidden, and the first key is otherwise made later."""
        if self._settings.enabled and not self._has_key:
            with suppress(CannotSign):
                await self._harness.public_keys()
            self._has_key = True

    def _words(self, line: Classification) -> list[str]:
        return [self._bash, "--noprofile", "--norc", "-c", "--", line.command, "bash"]


def _check(command: object) -> None:
    if not isinstance(command, str):
        raise InvalidInput(f"Give the command as one string, not {type(command).__name__}.")
    try:
        encoded = os.fsencode(command)
    except UnicodeError:
        encoded = b"\0"
    if b"\0" in encoded:
        raise InvalidInput("The command holds a NUL or another character that no shell can take.")
    if len(encoded) > SHELL_LINE_BYTES:
        raise InvalidInput(
            f"The command has {len(encoded):,} bytes, and the limit is {SHELL_LINE_BYTES:,}. "
            "Split it into several."
        )
