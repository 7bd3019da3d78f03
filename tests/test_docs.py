"""The manual's examples run. Pages about a part are tested beside that part."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from pev.settings import load
from tests import generated
from tests.support import ROOT, blocks

PAGES = [
    "README.md",
    "docs/guides/tasks.md",
    "docs/guides/tools.md",
    "docs/guides/approvals.md",
    "docs/reference/checks.md",
    "docs/guides/undo.md",
    "docs/guides/intent.md",
    "docs/guides/refund-agent.md",
]


def run(*command, **variables):
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    done = subprocess.run(
        command, env={**os.environ, "PATH": path, **variables}, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize("page", PAGES)
def test_a_pages_python_runs_from_top_to_bottom(page):
    Path("page.py").write_text("\n".join(blocks(page, "python")))
    output = run(sys.executable, "page.py")
    if page == "README.md":
        finding, status, *report = output.splitlines()
        assert "Version 1.1" in finding and status == "verified" and "Announce 1" in str(report)
        assert not Path("notes.md").exists()


@pytest.mark.parametrize(
    "page",
    [
        "docs/guides/rules.md",
        "docs/guides/budgets.md",
        "docs/guides/observability.md",
        "docs/reference/checks.md",
        "docs/reference/settings.md",
    ],
)
def test_a_pages_settings_load(page):
    assert {load(json.loads(block)).enabled for block in blocks(page, "json")} == {True}


def test_first_steps():
    page = "docs/first-steps.md"
    Path("agent.py").write_text(blocks(page, "python")[0])
    init, park, approve, prove = blocks(page, "sh")
    output = run("sh", "-ec", init + park)
    assert "+hello" in output and not Path("notes.md").exists()
    id = re.search(r"pev_\w+", output)[0][:10]
    assert "Wrote notes.md." in run("sh", "-ec", approve, ID=id)
    assert Path("notes.md").read_text() == "hello\n"
    run("sh", "-ec", prove, ID=id)
    assert not Path("notes.md").exists()


def test_what_is_generated_is_in_step():
    stale = [path.name for path, text in generated.files().items() if text != path.read_text()]
    assert stale == [], "run `make generate`"


def test_every_link_between_pages_leads_somewhere():
    pages = [ROOT / "README.md", *ROOT.glob("docs/**/*.md")]
    links = [
        page.parent / target
        for page in pages
        for target in re.findall(r"\]\((?!http)([\w./-]+)[)#]", page.read_text())
    ]
    assert links and [link for link in links if not link.exists()] == []
    assert set(ROOT.glob("docs/**/*.md")) <= set(links)


def test_every_test_that_the_manual_names_exists():
    named = set(re.findall(r"`(test_\w+)`", (ROOT / "docs/reference/specification.md").read_text()))
    source = "".join(path.read_text() for path in ROOT.glob("tests/**/test_*.py"))
    assert named and named - set(re.findall(r"def (test_\w+)", source)) == set()


def test_the_pause():
    [command] = blocks("docs/guides/budgets.md", "sh")
    run("sh", "-ec", f"pev init\n{command}")
    assert "Possible fraud" in run("pev", "pauses")


def test_the_rules_for_coding():
    output = run("sh", "-ec", *blocks("docs/guides/rules.md", "sh"))
    assert "rules[1] says allow" in output and "In `npm publish`" in output


def test_every_link_to_a_section_finds_its_heading():
    def sections(page):
        headings = re.findall(r"^#+ (.*)", page.read_text().lower(), re.MULTILINE)
        return [re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings]

    links = [
        (page.parent / target if target else page, section)
        for page in [ROOT / "README.md", *ROOT.glob("docs/**/*.md")]
        for target, section in re.findall(r"\]\((?!http)([\w./-]*)#([\w-]+)\)", page.read_text())
    ]
    assert links and [(page, name) for page, name in links if name not in sections(page)] == []
