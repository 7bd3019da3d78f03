"""Gives each command awkward arguments. None may end in anything but a message and a status."""

import asyncio
import json
from pathlib import Path

import click
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st

from pev.cli import main
from tests.console.scene import SETTINGS, scene
from tests.fuzz.support import NUMBERS, TIMES, WORDS, examples, texts, values
from tests.generated import commands
from tests.proofs.support import faults

# These start programs or servers, connect to one, import code, or wait on a terminal.
LEFT_OUT = ("pev bundle run", "pev demo", "pev serve", "pev mcp", "pev hook", "pev store")
FLAGS_LEFT_OUT = ("--app", "--watch")

# As an argument can be, and never a path that leaves the test's folder.
words = st.one_of(
    st.sampled_from(WORDS + NUMBERS + TIMES + ["x" * 5000]),
    st.text(st.characters(codec="utf-8", exclude_characters="/\0~"), max_size=8),
).filter(lambda word: word != "..")


def fitting(parameter, ids):
    """Values that get past the first check, so that the rest of the command is reached."""
    if isinstance(parameter.type, click.Choice):
        return st.sampled_from(parameter.type.choices)
    pairs = st.builds("{}={}".format, st.just("command") | words, words)
    return {
        "id": st.sampled_from(ids),
        "file": st.just("receipt.json"),
        "keys": st.just("key.txt"),
        "saved": st.just("saved.txt"),
        "session": st.just("release-42"),
        "older_than": st.sampled_from(["1h", "36500d"]),
        "seconds": st.sampled_from(["0s", "0.0000001s", "1h", "30d"]),
        "pairs": pairs,
        "shell": st.just("command"),
        "whole": st.dictionaries(texts, values, max_size=2).map(json.dumps),
        "limit": st.sampled_from(["1", "9" * 30]),
    }.get(parameter.name, words)


@st.composite
def arguments(draw, command, ids):
    options, positional = [], []
    for parameter in command.params:
        flag, is_argument = parameter.opts[0], isinstance(parameter, click.Argument)
        odds = 10 if parameter.required else 7 if is_argument else 1 if flag == "--config" else 3
        if flag in FLAGS_LEFT_OUT or draw(st.sampled_from(range(10))) < 10 - odds:
            continue
        value = draw(fitting(parameter, ids) if draw(st.sampled_from([1, 1, 0])) else words)
        if is_argument:
            positional.append(value)
        else:
            options.append(flag if parameter.is_flag else f"{flag}={value}")
    return [*options, "--", *positional]


def drive(ids):
    statuses = set()

    def try_out(name, command):
        @examples(6)
        @given(arguments(command, ids))
        def check(args):
            result = CliRunner().invoke(main, [*name.split()[1:], *args], catch_exceptions=False)
            assert "fault in pev" not in result.stderr, (name, result.stderr)
            assert result.exit_code == 0 or (result.exit_code in (1, 2) and result.output), name
            assert "\x1b" not in result.output and "\u202e" not in result.output, name
            statuses.add(result.exit_code)

        check()

    for name, command in commands():
        if not name.startswith(LEFT_OUT):
            try_out(name, command)
    return statuses


async def test_no_arguments_end_in_a_traceback(open_harness, monkeypatch, tmp_path):
    harness = await open_harness(**SETTINGS)
    monkeypatch.setenv("HOME", str(tmp_path))
    async with scene(harness):
        ids = [record.id for record in (*await harness.runs(), *await harness.grants())]
        Path("saved.txt").write_bytes((await harness.checkpoint()).encode())
        Path("receipt.json").write_bytes(await harness.receipt(ids[0]))
        Path("key.txt").write_text((await harness.public_keys())[0])
    assert await asyncio.to_thread(drive, ids) == {0, 1, 2}
    assert faults(await harness.audit()) == ""
