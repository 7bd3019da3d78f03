"""`pev.tools.shell` as a tool of each real framework."""

from pathlib import Path

import pytest

import pev
from tests.adapters.drivers import Answer, Call
from tests.adapters.shop import runs_by_call
from tests.sandbox.conftest import bubblewrap  # noqa: F401

pytestmark = [
    pytest.mark.usefixtures("bubblewrap"),
    pytest.mark.parametrize(
        "driver", ["openai", "pydantic", "langchain", "toolnode", "adk"], indirect=True
    ),
]


@pytest.fixture
async def harness(open_harness):
    Path("w").mkdir()
    return await open_harness(workspace={"folder": "w"})


async def test_a_confined_line_runs_and_one_with_the_network_pauses(driver, harness):
    tools = [pev.tools.shell(harness), pev.tools.shell(harness, name="online", network=True)]
    first = Call("c1", "shell", {"command": "echo written | tee one; exit 7"})
    second = Call("c2", "online", {"command": "touch two"})
    agent = driver(harness, tools, [first], [second], wait=False)

    turn = await agent.start()
    assert turn.paused == ["c2"] and not Path("w/two").exists()
    turn = await agent.resume(turn.saved, c2=Answer(True))

    assert "written" in turn.told["c1"] and Path("w/two").exists()
    runs = await runs_by_call(harness)
    assert [(runs[id].risk_level, runs[id].outcome.exit_code) for id in ("c1", "c2")] == [
        ("medium", 7),
        ("high", 0),
    ]
    assert [len(run.changes) for run in runs.values()] == [1, 1]


async def test_the_frameworks_own_tool_of_that_name_is_not_taken_to_be_confined(driver, harness):
    pev.tools.shell(harness)

    def shell(command: str) -> str:
        """Pretend to run a line."""
        return "ran"

    call = Call("c1", "shell", {"command": "make"})
    assert (await driver(harness, [shell], [call], wait=False).start()).paused == ["c1"]
