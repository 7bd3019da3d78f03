"""Turns a layout into a command line for bubblewrap."""

import os
import re
import subprocess
import sys
from contextlib import ExitStack

from pev.evidence.errors import PevError
from pev.tools._layout import Mounts
from pev.tools._limits import SHELL_MOUNTS
from pev.tools._process import Ended

TEMPORARY = {"TMPDIR": "/tmp", "XDG_CACHE_HOME": "/tmp/.cache", "npm_config_cache": "/tmp/.npm"}
"""The home folder is read-only, so caches go to the private folder."""

_ISOLATION = (
    *("--unshare-all", "--die-with-parent", "--as-pid-1", "--cap-drop", "ALL"),
    *("--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc"),
)
# The first process reaps orphans and ignores signals, so it is not the command itself. It prints an
# empty line once the sandbox stands, and waits for one in return: --die-with-parent does not cover
# a parent that died during the set-up.
_INIT = ("/bin/sh", "-c", 'echo && read -r _ && "$@" </dev/null; exit $?', "sh")
_PROBE_SECONDS = 10


class SandboxError(PevError):
    """bubblewrap could not set up the sandbox, so the command did not run."""


def why_unusable(bwrap: str | None) -> str | None:
    if sys.platform != "linux":
        return "bubblewrap needs Linux."
    if bwrap is None:
        return "bubblewrap is not installed. Install the package bubblewrap."
    try:
        probe = subprocess.run(
            [bwrap, *_ISOLATION, "--", *_INIT, "/bin/sh", "-c", "echo $PPID"],
            input=b"\n",
            capture_output=True,
            timeout=_PROBE_SECONDS,
            cwd="/",
            env={},
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        said = getattr(error, "strerror", f"no answer in {_PROBE_SECONDS} s")
    else:
        if probe.stdout == b"\n1\n":
            return None
        said = probe.stderr.decode(errors="replace").strip()[:300] or f"exit {probe.returncode}"
    return f"bubblewrap does not work here ({said}). Allow this user to create namespaces."


def of_command(ended: Ended) -> Ended:
    """The command's own part of what bubblewrap gave, whose failure must not pass for that."""
    if ended.exit_code is not None and not ended.output.startswith("\n"):
        raise SandboxError(
            f"The command did not run, as its sandbox failed. {ended.output.strip()}"
        )
    return Ended(ended.exit_code, ended.output.removeprefix("\n"))


class Sandbox(ExitStack):
    """For one command. Leaving it closes the files in memory that bubblewrap was given."""

    def __init__(self) -> None:
        super().__init__()
        self.descriptors: list[int] = []
        self._info = self._file(b"")

    def argv(self, bwrap: str, mounts: Mounts, directory: str, *, network: bool) -> list[str]:
        """What goes before the command's own words."""
        if len(mounts) > SHELL_MOUNTS:
            raise SandboxError(
                f"The command did not run: its sandbox would protect {len(mounts):,} paths, and "
                f"the limit is {SHELL_MOUNTS}. Name folders in the sandbox settings, not files."
            )
        words = [bwrap, *_ISOLATION, *["--share-net"] * network]
        sealed = []
        for path, access in mounts.items():
            if path == os.sep:  # it stays read-only, even as a workspace or a home folder
                continue
            if access in ("write", "read"):
                words += ["--bind" if access == "write" else "--ro-bind", path, path]
            elif isinstance(access, bytes) or not os.path.isdir(path):
                content = access if isinstance(access, bytes) else b""
                words += ["--ro-bind-data", str(self._file(content)), path]
            else:
                words += ["--tmpfs", path]
                sealed += ["--remount-ro", path] * (access == "hidden")
        return [*words, *sealed, "--info-fd", str(self._info), "--chdir", directory, "--", *_INIT]

    def init(self) -> int | None:
        """The id of the sandbox's first process, once there is one."""
        found = re.search(rb'"child-pid": (\d+)\D', os.pread(self._info, 4096, 0))
        return int(found[1]) if found else None

    def _file(self, content: bytes) -> int:
        descriptor = os.memfd_create("pev")
        self.callback(os.close, descriptor)
        os.pwrite(descriptor, content, 0)
        self.descriptors.append(descriptor)
        return descriptor
