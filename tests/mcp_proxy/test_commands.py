"""What a server's shell tool changes is captured around the proxied call."""

from pathlib import Path

import pytest

from tests.mcp_proxy.support import calls
from tests.support import last_run, until
from tests.undo.tools import put, tree
from tests.workspace.tools import bash, changes


@pytest.mark.parametrize("is_error", [False, True])
async def test_a_command_is_captured_with_its_exit_code_and_undone(open_harness, start, is_error):
    put("w/a.txt", "one")
    first = tree("w")
    harness = await open_harness(
        workspace={"folder": "w"},
        tools={"note": {"command": "command"}},
        rules=[{"tool": "note", "effect": "allow"}],
    )
    proxy = await start()
    result = {"content": [], "structuredContent": {"exitCode": 2}, "isError": is_error}
    id = proxy.begin("note", {"command": "rm a.txt", "until": "go", "result": result})
    await until(calls)
    bash("rm a.txt")  # on behalf of the scripted server
    Path("go").touch()
    assert (await proxy.reply(id))["result"] == result
    run = await last_run(harness)
    assert (changes(run), run.outcome.exit_code) == ({"a.txt": "deleted"}, 2)
    await harness.rollback(run.id)
    assert tree("w") == first
