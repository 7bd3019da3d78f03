"""docs/guides/claude-code.md against the real command."""

import json
import re
import shlex
import subprocess
import sys

from pev.cli.hook import claude_code
from pev.settings import load
from tests.support import ROOT

PAGE = (ROOT / "docs/guides/claude-code.md").read_text()


def test_the_recipe_verifies_a_write_and_undoes_it(tmp_path):
    script = f'pev() {{ {shlex.quote(sys.executable)} -m pev "$@"; }}\n'
    script += "".join(re.findall(r"```sh\n(.*?)```", PAGE, re.DOTALL))
    done = subprocess.run(["sh", "-ec", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert re.search(r"pev_\w+ +verified ", done.stdout)
    assert (tmp_path / ".claude" / "settings.local.json").exists()
    assert not (tmp_path / "notes.md").exists()


def test_the_settings_load():
    block, of_task = re.findall(r"```json\n(.*?)```", PAGE, re.DOTALL)
    assert load(json.loads(of_task)).task.may_change == ("src/", "tests/")
    assert load(json.loads(block)).claude_code.approvals == "operators"


def test_the_options_that_it_names_exist():
    options = {option for parameter in claude_code.params for option in parameter.opts}
    assert set(re.findall(r"`(--[a-z-]+)", PAGE)) - {"--help", "--coding"} <= options
