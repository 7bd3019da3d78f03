"""In every framework, a shell tool's changes and exit code are on record, and can be undone."""

import pytest

from tests.adapters.drivers import Call
from tests.undo.tools import put, tree
from tests.workspace import tools


def bash(command: str) -> dict:
    """Run a command."""
    done = tools.bash(command)
    return {"exit_code": done.returncode, "output": done.stdout}


@pytest.fixture
async def harness(open_harness):
    put("w/a.txt", "one")
    rules = [{"tool": "bash", "effect": "allow"}]
    return await open_harness(**tools.SETTINGS, rules=rules)


async def test_a_command_is_captured_and_undone(driver, harness):
    first = tree("w")

    await driver(harness, [bash], [Call("c1", "bash", {"command": "mv a.txt b; false"})]).start()

    [run] = await harness.runs()
    assert tools.changes(run) == {"a.txt": "deleted", "b": "created"}
    assert run.verification.summary.startswith("The command exited with 1.")
    await harness.rollback(run.id)
    assert tree("w") == first
