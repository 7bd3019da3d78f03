import sys
from pathlib import Path

from tests.test_docs import blocks, run


def test_the_pages_examples_run():
    Path("pev.json").write_text('{"harness": {"executionMode": "plan-execute-verify"}}')
    Path("page.py").write_text(blocks("docs/guides/reports.md", "python")[0])
    assert run(sys.executable, "page.py").startswith("## Verified\n")
    assert "The migration locks a table" in run(
        "sh", "-ec", "".join(blocks("docs/guides/reports.md", "sh"))
    )
    assert "created `VERSION` +1 -0" in Path("report.md").read_text()
