import json
import os
import subprocess
import sys
import sysconfig
import textwrap
from collections import Counter
from contextlib import AsyncExitStack

import pytest
from hypothesis import settings
from hypothesis.internal.conjecture import providers

import pev
from tests import support
from tests.postgres.plugin import (  # noqa: F401
    cluster,
    postgres_installed,
    pytest_addoption,
    pytest_collection_modifyitems,
    pytest_configure,
    store_schema,
    store_settings,
)

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
# Hypothesis also draws from the literals in whichever modules are loaded, so that a seeded test's
# examples would depend on the tests that ran before it. It has no setting for that.
providers._get_local_constants = lambda: providers._local_constants

# `make test` does not activate the environment into which it has installed programs.
os.environ["PATH"] = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])


def pytest_terminal_summary(terminalreporter):
    """A line for each of the commonest reasons for skipping."""
    skipped = terminalreporter.stats.get("skipped", [])
    reasons = Counter(report.longrepr[2].removeprefix("Skipped: ") for report in skipped)
    for reason, count in reasons.most_common(5):
        terminalreporter.write_line(f"{count} skipped: {reason}")
    if len(reasons) > 5:
        terminalreporter.write_line("`pytest -rs` lists the other reasons.")


@pytest.fixture(autouse=True)
def _own_folder(tmp_path, monkeypatch):
    """Each test works in a folder of its own."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("PEV_CONFIG", raising=False)


@pytest.fixture
def cli():
    return support.cli


@pytest.fixture
def configure(tmp_path, store_settings):  # noqa: F811
    """Write pev.json with PEV on and these keys under `harness`, and return its path."""

    def write(**keys):
        for section, defaults in store_settings.items():
            keys[section] = {**defaults, **keys.get(section, {})}
        path = tmp_path / "pev.json"
        path.write_text(json.dumps({"harness": {"executionMode": "plan-execute-verify", **keys}}))
        return path

    return write


@pytest.fixture
async def open_harness(configure, tmp_path):
    """Open a harness on this test's store. Any keys given rewrite the settings first."""
    async with AsyncExitStack() as stack:

        async def open_one(approver=None, verifiers=(), clock=None, **keys):
            path = tmp_path / "pev.json"
            if keys or not path.exists():
                configure(**keys)
            harness = pev.Harness(path, approver=approver, verifiers=verifiers, clock=clock)
            return await stack.enter_async_context(harness)

        yield open_one


@pytest.fixture
async def harness(open_harness):
    return await open_harness()


@pytest.fixture
def spawn(tmp_path):
    """Start Python source as a process in this test's folder. It is killed at the end."""
    started = []

    def start(source, *args):
        script = tmp_path / f"script_{len(started)}.py"
        script.write_text(textwrap.dedent(source))
        command = [sys.executable, "-u", script, *map(str, args)]
        started.append(subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.wait()
        process.stdout.close()
