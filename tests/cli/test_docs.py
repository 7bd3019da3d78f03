"""docs/reference/cli.md against the real commands."""

import re
import shlex

import pev
from tests.generated import commands
from tests.support import ROOT

PAGE = (ROOT / "docs/reference/cli.md").read_text()


def test_the_page_names_every_flag_of_every_command():
    for name, command in commands():
        [row] = re.findall(rf"^\| `{name}(?: [^a-z].*?)?` \|.*", PAGE, re.MULTILINE)
        flags = {parameter.opts[0] for parameter in command.params} - {"--config"}
        assert {flag for flag in flags if flag[0] == "-" and f"`{flag}" not in row} == set(), name


async def test_the_examples_run(cli):
    lines = "".join(re.findall(r"```sh\n(.*?)```", PAGE, re.DOTALL)).splitlines()
    assert lines
    for line in lines:
        await cli(*shlex.split(line)[1:])
    names = {}
    exec(re.search(r"```python\n(.*?)```", PAGE, re.DOTALL)[1], names)
    assert isinstance(names["harness"], pev.Harness)
