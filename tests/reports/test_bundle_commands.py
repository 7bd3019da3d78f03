import json
import sys
from pathlib import Path

import pytest


@pytest.fixture
async def id(harness, cli):
    printed = (await cli("bundle", "new", "--title", "Release", "--session", "s9")).stdout
    assert printed == f"{(await harness.bundles())[0].id}\n"
    return printed.strip()


async def test_an_operator_makes_shows_and_proves_a_bundle(harness, cli, id):
    source = "import sys; print('out', sys.argv[1]); print('password=\"hunter2hunter2\"'); exit(3)"
    ran = await cli("bundle", "run", id, "--", sys.executable, "-c", source, "--json", status=3)
    assert ran.stdout.startswith("out --json\n")
    await cli("bundle", "run", id[:12], "--name", "smoke", "--", sys.executable, "-c", "")
    texts = ["--risk", "Rr", "--assumption", "Aa", "--untested", "Uu", "--note", "Nn"]
    await cli("bundle", "add", id, *texts, "--confidence", "low")
    bundle = await harness.bundle(id)
    assert [(c.status, c.exit_code) for c in bundle.checks] == [("failed", 3), ("passed", 0)]
    assert "out --json" in bundle.checks[0].details and "hunter2" not in bundle.checks[0].details
    shown = (await cli("show", id)).stdout
    assert all(text in shown for text in ("Release", "smoke", "Rr", "Aa", "Uu", "Nn", "low"))
    assert json.loads((await cli("show", id, "--json")).stdout)["bundle"]["id"] == id
    assert id in (await cli("bundle", "list", "--session", "s9")).stdout
    assert (await cli("report", "s9")).stdout.startswith("## Failed")
    Path("r.json").write_bytes((await cli("audit", "receipt", id)).stdout_bytes)
    key = (await harness.public_keys())[0]
    assert "made by hand: Release" in (await cli("audit", "verify", "r.json", "--key", key)).stdout


async def test_a_command_that_cannot_start_or_is_killed_never_passes(harness, cli, id):
    await cli("bundle", "run", id, "--", "./no-such-program", status=127)
    source = "import os; os.kill(os.getpid(), 9)"
    await cli("bundle", "run", id, "--", sys.executable, "-c", source, status=137)
    assert [check.status for check in (await harness.bundle(id)).checks] == ["not_run", "failed"]


async def test_bad_input_runs_and_adds_nothing(harness, cli, id):
    await cli("bundle", "run", "evb_nothing", "--", "touch", "ran", status=1)
    await cli("bundle", "run", "", "--", "touch", "ran", status=2)
    await cli("bundle", "add", id, status=2)
    await cli("bundle", "add", id, "--risk", "Real", "--note", " ", status=2)
    assert not Path("ran").exists()
    assert (await harness.bundle(id)).revision == 1
