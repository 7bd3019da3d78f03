from pathlib import Path

import pev
from pev.verifiers import file_contains
from tests.support import blocks
from tests.test_docs import run


async def test_the_pages_examples_run():
    Path("pev.json").write_text('{"harness": {"executionMode": "plan-execute-verify"}}')
    done = [file_contains("VERSION", "2.4")]
    with pev.context(session_id="release-42"):
        async with pev.Harness("pev.json") as harness, harness.task("Bump", verify=done):
            write = harness.tool(
                lambda path: Path(path).write_text("2.4\n"), name="write", writes="path"
            )
            await write.aio("VERSION")
    assert "The migration locks a table" in run(
        "sh", "-ec", "".join(blocks("docs/guides/reports.md", "sh"))
    )
    report = Path("report.md").read_text()
    assert report.startswith("## Verified\n") and "created `VERSION` +1 -0" in report
