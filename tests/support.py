"""Helpers that tests import. Fixtures are in conftest.py."""

import asyncio
import inspect
import os
import re
import shutil
import sqlite3
import subprocess
import time
from contextlib import closing
from pathlib import Path

import pytest
from click.testing import CliRunner

import pev
from pev.cli import main
from pev.evidence.store.tables import from_micros

ROOT = Path(__file__).parent.parent
STORE = ".pev/pev.db"


def unavailable(reason):
    """Skip for want of a program or package; under .ci/run, which installs them all, fail."""
    (pytest.fail if os.environ.get("PEV_TEST_REQUIRE_ALL") else pytest.skip)(reason)


def require_program(name):
    return shutil.which(name) or unavailable(f"{name} is not installed")


def require_module(name):
    try:
        __import__(name)
    except ImportError:
        unavailable(f"the package {name} is not installed")


def outside_data(name):
    """A file of the test data that is kept beside the checkout, in ../shared/data."""
    path = ROOT.parent / "shared" / "data" / name
    if not path.exists():
        pytest.skip(f"../shared/data/{name} is not there")
    return path


async def until(condition, seconds=30):
    """Poll a sync or async function until it gives something true, and return that."""
    deadline = time.monotonic() + seconds
    while True:
        value = condition()
        if value := await value if inspect.isawaitable(value) else value:
            return value
        assert time.monotonic() < deadline, "the condition never came true"
        await asyncio.sleep(0.02)


async def cli(*args, status=0):
    """Run `pev` in this process, on a thread, and check its exit status."""
    result = await asyncio.to_thread(
        CliRunner().invoke, main, list(map(str, args)), catch_exceptions=False
    )
    assert result.exit_code == status, result.output
    assert "fault in pev" not in result.stderr
    return result


async def line(process):
    return (await asyncio.to_thread(process.stdout.readline)).strip()


async def run_in(harness, status, **filters):
    """The newest run with this status, once there is one."""
    return (await until(lambda: harness.runs(status=status, **filters)))[0]


async def runs_in(harness, status, count):
    """The runs with this status, once there are at least so many."""

    async def enough():
        runs = await harness.runs(status=status)
        return len(runs) >= count and runs

    return await until(enough)


async def last_run(harness):
    return (await harness.runs(limit=1))[0]


def statuses(run):
    return {check.id: check.status for check in run.verification.checks}


def stored_bytes(folder):
    """Everything in the store's files, the write-ahead log too."""
    files = [path for path in Path(folder).glob(".pev/pev.db*") if path.is_file()]
    # In another process: closing the database here would drop this one's locks on it.
    return subprocess.run(["cat", *files], check=True, capture_output=True).stdout


def sql(statement, *values, path=STORE):
    with closing(sqlite3.connect(path, timeout=30)) as db, db:
        return db.execute(statement, values).fetchall()


def leased_until(lease):
    """When it lapses, unless its process renews it again."""
    renewals = sql("SELECT until FROM leases WHERE process = ?", lease.process)
    return max([lease.until_utc, *(from_micros(at) for (at,) in renewals)])


async def park(tool, *args, **who):
    """Leave a call awaiting approval, and return its run."""
    with pev.context(wait=False, **who), pytest.raises(pev.ApprovalPending) as pending:
        await tool(*args)
    return pending.value.run


def kill(process):
    process.kill()
    process.wait()


def blocks(page, language):
    """The code blocks of a page of the manual."""
    text = (ROOT / page).read_text(encoding="utf-8")
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.DOTALL | re.MULTILINE)
