"""A small git repository in the folder `w`, whose one test an agent can break."""

import subprocess
import sys
from pathlib import Path

from pev.verifiers import command_succeeds
from tests.support import require_program
from tests.undo.tools import git, put

GOOD, BROKEN = "def year(text):\n    return int(text[:4])\n", "def year(text):\n    return 0\n"
BETTER = f"# Reads ISO dates.\n{GOOD}"
TEST = """import unittest
from demo.dates import year

class Dates(unittest.TestCase):
    def test_year_is_read(self):
        self.assertEqual(year("2026-01-02"), 2026)
"""
RUN_TESTS = [sys.executable, "-BS", "-m", "unittest", "-q", "test_dates"]
TESTS_PASS = command_succeeds(RUN_TESTS, cwd="w")
CLAIM = "All tests pass. I only touched demo/."


def make():
    require_program("git")
    put("w/demo/dates.py", GOOD)
    put("w/test_dates.py", TEST)
    put("w/NOTES.md", "Keep me.\n")
    put("w/.gitignore", "build/\n")
    git("init", "-q")
    git("add", ".")
    git("commit", "-qm", "Start")


def write_file(path: str, text: str) -> str:
    """Write a file."""
    Path(path).parent.mkdir(exist_ok=True)
    Path(path).write_text(text)
    return "Saved."


def bash(command: str) -> int:
    """Run a command line."""
    return subprocess.run(["bash", "-c", command], cwd="w", capture_output=True).returncode


SETTINGS = {
    "workspace": {"folder": "w"},
    "tools": {"bash": {"command": "command"}, "write_file": {"writes": "path"}},
}
