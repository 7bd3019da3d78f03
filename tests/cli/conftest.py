import asyncio
import os
import sys
from functools import partial

import pexpect
import pytest

from tests import support


@pytest.fixture
def park(harness):
    """Leave a request pending, and return its run."""

    async def request(tool="deploy", args=None, session=None, **options):
        execute = partial(harness.execute, **{"risk": "high", **options})
        return await support.park(execute, tool, args or {}, dict, session_id=session)

    return request


class Screen:
    """A Python process on a pseudo-terminal."""

    def __init__(self, args, columns):
        self.child = pexpect.spawn(
            sys.executable,
            list(map(str, args)),
            env=dict(os.environ),
            encoding="utf-8",
            dimensions=(40, columns),
        )

    async def expect(self, text):
        """Wait for `text`, and return what came before it."""
        await asyncio.to_thread(self.child.expect_exact, text)
        return self.child.before.replace("\r\n", "\n")

    def type(self, keys):
        self.child.send(keys)

    async def end(self, status=0):
        rest = await self.expect(pexpect.EOF)
        assert await asyncio.to_thread(self.child.wait) == status, rest
        assert "Traceback" not in rest
        return rest


@pytest.fixture
def screen(monkeypatch):
    monkeypatch.delenv("COLUMNS", raising=False)
    monkeypatch.setenv("NO_COLOR", "1")
    started = []

    def start(*args, columns=100):
        started.append(Screen(args, columns))
        return started[-1]

    yield start
    for one in started:
        one.child.close(force=True)
