import json
import sys
from pathlib import Path

from tests.support import blocks
from tests.test_docs import run

PAGE = "docs/guides/sandbox.md"


def test_the_example_runs(bubblewrap, monkeypatch):
    monkeypatch.chdir("w")
    [source] = blocks(PAGE, "python")
    assert f"# {run(sys.executable, '-c', source)}" in source
    assert not Path("notes.md").exists()


async def test_the_settings_let_it_commit(repository, open_agent):
    [settings] = map(json.loads, blocks(PAGE, "json"))
    agent = await open_agent(**settings["harness"])
    await agent.output("git commit --allow-empty -m empty")
    assert agent.asked == []
