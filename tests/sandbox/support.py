import subprocess
from contextlib import suppress
from pathlib import Path

import pev
from tests.support import last_run


class Agent:
    """A harness with the shell tool, and an approver who notes each request and says `answer`."""

    def __init__(self, settings, keywords):
        self.asked, self.answer = [], True
        self.harness = pev.Harness(settings, approver=self._approve)
        self.shell = pev.tools.shell(self.harness, **keywords)

    def _approve(self, request):
        self.asked.append(request)
        return self.answer

    async def output(self, command):
        """Of a line that must succeed."""
        result = await self.shell(command)
        assert result["exit_code"] == 0, result
        return result["output"]

    async def fails(self, command):
        result = await self.shell(command)
        assert result["exit_code"] != 0, result
        return result["output"]

    async def run(self, command):
        await self.output(command)
        return await last_run(self.harness)


def git(*words, folder="w"):
    return subprocess.run(
        ["git", "-C", folder, *words], check=True, capture_output=True, text=True
    ).stdout


def sleepers(seconds):
    """How many processes run `sleep` with this argument, which each test makes its own."""
    count = 0
    for file in Path("/proc").glob("[0-9]*/cmdline"):
        with suppress(OSError):
            count += file.read_bytes() == f"sleep\0{seconds}\0".encode()
    return count
