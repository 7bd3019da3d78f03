from pathlib import Path

from tests.support import last_run
from tests.temporal import tools


async def test_an_activitys_changes_to_the_workspace_are_captured(temporal, open_harness):
    Path("w").mkdir()
    harness = await open_harness(workspace={"folder": "w"})

    async def charge(amount: int) -> str:
        Path("w/made").touch()
        return await tools.charge(amount)

    await temporal.serve(harness.tool(charge, workspace=True), harness=harness)
    await temporal.call("charge", {"amount": 1})
    await harness.rollback((await last_run(harness)).id)
    assert list(Path("w").iterdir()) == []
