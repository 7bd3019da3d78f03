"""docs/guides/deployment.md, from top to bottom, on a server of its own."""

import os
import re
import sys
from pathlib import Path

import pytest

import pev
from tests.postgres.cluster import find_programs
from tests.postgres.support import harness_at
from tests.support import blocks
from tests.test_docs import run

PAGE = "docs/guides/deployment.md"


async def test_the_commands_run(cluster):
    Path("pev.json").write_text(blocks(PAGE, "json")[0])
    Path("agent.py").write_text(blocks(PAGE, "python")[0])
    Path("old").mkdir()
    Path("old/pev.json").write_text('{"harness": {"executionMode": "plan-execute-verify"}}')
    async with pev.Harness("old/pev.json") as old:
        await old.execute("add", {"n": 1}, dict)
    script = "".join(blocks(PAGE, "sh")).replace("db.example.org", f"127.0.0.1:{cluster.port}")
    path = [Path(sys.executable).parent, find_programs(), os.environ["PATH"]]
    output = run(
        "sh",
        "-ec",
        script,
        PATH=os.pathsep.join(map(str, path)),
        ADMIN_URL=cluster.url(),
        **dict.fromkeys(re.findall(r"\$(\w+_PASSWORD)", script), cluster.password),
    )
    assert re.search("The agent may not.*Deployed 1.4.*Copied.*Passed", output, re.DOTALL)

    async with harness_at(cluster.url("moved", user="pev_owner", database="pev")) as moved:
        assert [found.tool_name for found in await moved.runs()] == ["add"]
    async with harness_at(cluster.url(user="pev_agent", database="pev_restored")) as agent:
        assert await agent.execute("add", {"n": 2}, dict) == {"n": 2}
        assert [found.status for found in await agent.runs()] == ["verified"] * 2
        with pytest.raises(pev.StoreError, match="agent's database role"):
            await agent.grant("deploy")


async def test_a_server_without_tls_is_refused_if_the_url_asks_for_it(store_url, monkeypatch):
    monkeypatch.setattr("pev.evidence.store.postgres.link.PATIENCE_SECONDS", 0.2)
    with pytest.raises(pev.StoreError, match="SSL"):
        await harness_at(f"{store_url}&sslmode=require").runs()
