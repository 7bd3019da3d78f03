import subprocess
import sys
from pathlib import Path

import pytest

import pev
from pev.testing import isolated
from tests.support import blocks


def test_the_manuals_recipe_passes_and_leaves_no_store():
    for name, source in zip(
        ["shop", "test_shop"], blocks("docs/guides/observe.md", "python"), strict=True
    ):
        Path(f"{name}.py").write_text(source)
    command = [sys.executable, "-m", "pytest", "-q", "--disable-plugin-autoload", "-p", "asyncio"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert "2 passed" in done.stdout and not Path(".pev").exists(), done.stdout + done.stderr


async def test_it_enforces_apart_from_the_real_store_and_then_puts_all_back(open_harness):
    harness = await open_harness(observe=True, rules=[{"tool": "drop", "effect": "deny"}])
    drop = harness.tool(lambda: "dropped", name="drop")
    with isolated(harness), pytest.raises(pev.Rejected):
        await drop.aio()
    assert await drop.aio() == "dropped"
    assert [run.would for run in await harness.runs()] == ["deny"]


def test_a_sync_tool_with_files_needs_no_event_loop(configure):
    harness = pev.Harness(configure())
    save = harness.tool(
        lambda path: Path(path).write_text("a"), name="save", writes="path", risk="high"
    )
    with isolated(harness, approve=lambda run: run.arguments["path"] == "a.txt"):
        assert save("a.txt") == 1
        with pytest.raises(pev.Rejected):
            save("b.txt")
    assert not Path(".pev").exists()


def test_a_harness_that_is_off_is_refused():
    with (
        pytest.raises(pev.SettingsError, match="check nothing"),
        isolated(pev.Harness({"harness": {}})),
    ):
        pass
