"""A grant that is made from a request, as the console makes it. No line is ever run."""

import json
import os
import re

import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

import pev
from pev._policy.grants import covers
from pev._services.ledger import grant_terms
from tests.core.test_policy import fate
from tests.rules import project
from tests.support import last_run

PIECES = st.sampled_from(
    [
        *"/.*?[]{},~$\\'\" a\n",
        "..",
        "//",
        "https://",
        "out/",
        " && ",
        " | ",
        "ls",
        "cp ",
        "./run.sh",
    ]
)
VALUES = st.lists(PIECES, max_size=8).map("".join) | st.integers() | st.booleans() | st.none()
DECLARATIONS = [
    ("command", {"command": "command"}),
    ("p", {"writes": "p"}),
    ("path", {}),
    ("x", {}),
]


def literal(value):
    return re.sub(r"[*?[]", r"[\g<0>]", value if isinstance(value, str) else json.dumps(value))


@settings(max_examples=150, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(value=VALUES)
@example(value="./run.sh --fast")
@example(value="mkdir -p out/")
@example(value="cp *.md out/ && ls")
@example(value="// a comment")
def test_it_covers_that_request(tmp_path, value):
    for name, options in DECLARATIONS:
        judgement = project.judged(tmp_path, {}, "tool", {name: value}, {"risk": "high", **options})
        grant = grant_terms("tool", {name: literal(value)}, None, None, None, str(tmp_path))
        if judgement.refusal is None and (isinstance(value, str) or name != "command"):
            assert covers(grant, "ops", judgement) == (judgement.risk != "critical")


@pytest.mark.parametrize(
    ("args", "options", "elsewhere"),
    [
        ({"command": "touch marker"}, {"command": "command"}, "ask"),
        ({"p": "marker"}, {"writes": "p"}, "ask"),
        ({"path": "marker"}, {}, "ask"),
        ({"to": "ops@example.test"}, {}, "ran"),
    ],
)
async def test_its_folder_is_part_of_it(harness, monkeypatch, args, options, elsewhere):
    assert await fate(harness, "tool", args, risk="high", **options) == "ask"
    await harness.grant("tool", args=args, directory=(await last_run(harness)).directory)
    assert await fate(harness, "tool", args, risk="high", **options) == "ran"
    monkeypatch.chdir("src")
    assert await fate(harness, "tool", args, risk="high", **options) == elsewhere


async def test_a_widened_grant_covers_parts_that_only_read_and_no_others(harness):
    await harness.grant("shell", args={"command": "./run.sh *"})
    for line, expected in [("./run.sh -q | tail", "ran"), ("./run.sh -q; rm a", "ask")]:
        assert await fate(harness, "shell", {"command": line}, command="command") == expected


@pytest.mark.parametrize("directory", ["", "a\0", 5, os.sep * 5000])
async def test_a_folder_that_is_no_path_is_refused(harness, directory):
    with pytest.raises(pev.InvalidInput, match="directory"):
        await harness.grant("tool", directory=directory)
