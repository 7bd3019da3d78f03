"""docs/reference/cli.md against the real commands."""

import re
import shlex

import click

import pev
from tests.generated import commands
from tests.support import ROOT

PAGE = (ROOT / "docs/reference/cli.md").read_text()


async def test_the_page_names_every_command_and_its_help_explains_every_flag(cli):
    for name, command in commands():
        assert re.search(rf"^- `{name}`: .*\w\.$", PAGE, re.MULTILINE), name
        shown = (await cli(*name.split()[1:], "--help")).stdout
        for option in command.params:
            if isinstance(option, click.Option):
                assert option.help and option.opts[0] in shown, (name, option.name)


async def test_the_examples_run(cli):
    lines = "".join(re.findall(r"```sh\n(.*?)```", PAGE, re.DOTALL)).splitlines()
    assert lines
    for line in lines:
        await cli(*shlex.split(line)[1:])
    names = {}
    exec(re.search(r"```python\n(.*?)```", PAGE, re.DOTALL)[1], names)
    assert isinstance(names["harness"], pev.Harness)
