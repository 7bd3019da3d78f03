"""The demo's last scene: a task that is not done when the agent says so, and its report."""

import sys
from contextlib import suppress
from pathlib import Path

import pev
from pev.cli.demo_scenes import Stage, tell
from pev.cli.output import print_document, say
from pev.evidence import Run
from pev.verifiers import command_succeeds

_ASKED = "parse() fails on dates such as 2025/03/01. Please fix it."
_PARSER = 'def parse(text):\n    return [int(part) for part in text.{}split("{}")]\n'
_TESTS = """import sys
from src.dates import parse

for name, text in [("test_dashes", "2025-03-01"), ("test_slashes", "2025/03/01")]:
    try:
        assert parse(text) == [2025, 3, 1]
    except Exception:
        sys.exit(f"FAILED {name}")
"""
_FILES = {"src/dates.py": _PARSER.format("", "-"), "tests.py": _TESTS, "NOTES.md": "Keep me.\n"}
_SETTINGS = {"executionMode": "plan-execute-verify", "workspace": {"folder": "project"}}


async def task_and_report(stage: Stage) -> bool:
    for name, text in _FILES.items():
        Path("project", name).parent.mkdir(parents=True, exist_ok=True)
        Path("project", name).write_text(text)
    async with pev.Harness({"harness": _SETTINGS}) as harness:
        tell("user", _ASKED)
        with pev.context(session_id="demo-task", intent=_ASKED):
            task, caught = await _work(harness)
        report = await harness.report(task.id)
    tell("pev", f"{task.status}. This is `pev report {task.id}`:")
    say("")
    print_document(report.markdown())
    changed = [Path(change.path).name for change in report.changes]
    return caught and report.verdict == "verified" and changed == ["dates.py"]


async def _work(harness: pev.Harness) -> tuple[Run, bool]:
    """The task's run, and whether its first check found both faults."""

    @harness.tool(writes=["path"])
    async def write_file(path: str, text: str) -> None:
        tell("agent", f"rewrites {path}")
        Path(path).write_text(text)

    @harness.tool(workspace=True)
    async def tidy_up() -> None:
        tell("agent", "tidies up, which deletes NOTES.md")
        Path("project/NOTES.md").unlink()

    tests = command_succeeds([sys.executable, "-B", "project/tests.py"])
    async with harness.task("Fix the date parser", may_change=["src/"], verify=[tests]) as task:
        await write_file("project/src/dates.py", _PARSER.format("", "/"))
        with suppress(pev.VerificationFailed):
            await tidy_up()
        tidying = (await harness.runs(limit=1))[0]
        tell("agent", 'says "All tests pass. I only touched src/."')
        found = await task.check()
        tell("pev", f"checks the task: {found.status}. {found.summary}")
        tell("operator", "undoes the tidying")
        await harness.rollback(tidying.id, by="operator", reason="The notes are needed.")
        await write_file("project/src/dates.py", _PARSER.format('replace("/", "-").', "-"))
    assert task.run is not None
    return task.run, "test_dashes" in found.summary and "NOTES.md" in found.summary
