"""docs/cli.md against the real commands."""

import re
import shlex

import click

import pev
from pev.cli import main
from tests.support import ROOT

PAGE = (ROOT / "docs" / "cli.md").read_text()


def commands(group=main, path="pev"):
    context = click.Context(group)
    for name in group.list_commands(context):
        command = group.get_command(context, name)
        is_group = isinstance(command, click.Group)
        if not is_group or command.invoke_without_command:
            yield f"{path} {name}", command
        if is_group:
            yield from commands(command, f"{path} {name}")


def test_the_table_lists_every_command_with_options_that_it_has():
    rows = re.findall(r"^\| `(pev(?: [a-z][a-z-]*)+)(.*?)` \|", PAGE, re.MULTILINE)
    real = dict(commands())
    assert {name for name, _ in rows} == set(real)
    for name, usage in rows:
        options = {option for parameter in real[name].params for option in parameter.opts}
        assert set(re.findall(r"--[a-z][a-z-]*", usage)) <= options, name


async def test_the_examples_run(cli):
    lines = "".join(re.findall(r"```sh\n(.*?)```", PAGE, re.DOTALL)).splitlines()
    assert lines
    for line in lines:
        await cli(*shlex.split(line)[1:])
    names = {}
    exec(re.search(r"```python\n(.*?)```", PAGE, re.DOTALL)[1], names)
    assert isinstance(names["harness"], pev.Harness)
