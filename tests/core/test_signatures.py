"""What a tool's signature and declaration can get wrong."""

import sys

import pytest

import pev
from tests.support import last_run, stored_bytes

DEFERRED = """
from typing import TYPE_CHECKING
if TYPE_CHECKING:
    from decimal import Decimal

async def pay(amount: Decimal) -> Decimal:
    return amount
"""


@pytest.mark.parametrize("on", [True, False])
async def test_an_annotation_may_name_an_import_for_type_checkers_only(harness, on):
    scope = {}
    exec("from __future__ import annotations" * (sys.version_info < (3, 14)) + DEFERRED, scope)
    harness = harness if on else pev.Harness({})
    assert await harness.tool(scope["pay"])(5) == 5
    assert await harness.execute("other", {"amount": 6}, scope["pay"], secret="amount") == 6


@pytest.mark.parametrize("way", ["decorator", "execute"])
async def test_secret_may_name_the_parameter_that_collects_keywords(harness, tmp_path, way):
    async def connect(host, **login):
        return host

    given = {"host": "db", "phrase": "open-sesame-1"}
    if way == "execute":
        await harness.execute("connect", given, connect, secret=["login"])
    else:
        await harness.tool(connect, secret=["login"])(**given)
    assert (await last_run(harness)).arguments == {"host": "db", "phrase": "[REDACTED]"}
    assert b"open-sesame-1" not in stored_bytes(tmp_path)


async def test_the_digest_of_a_large_value_is_keyed_for_its_store(harness, tmp_path):
    settings = {"executionMode": "plan-execute-verify", "store": {"url": "other.db"}}
    digests = set()
    async with pev.Harness({"harness": settings}) as other:
        for one in (harness, harness, other):
            await one.execute("t", {"text": "x" * 40_000}, lambda text: text)
            run = await last_run(one)
            digests.add((run.argument_fidelity["text"].sha256, run.outcome.fidelity.sha256))
    assert len(digests) == 2 and all(all(pair) for pair in digests)


async def test_a_keyword_that_can_have_no_effect_on_a_call_is_named(open_harness, caplog):
    tools = {"Bash": {"writes": ["target"]}, "peek": {"readOnly": True, "timeout": 5}}
    harness = await open_harness(tools=tools)
    run = await harness.finish(await harness.begin("Bash", {"command": "x"}))
    assert "writes names target, but the call has only these arguments: command." in run.warnings
    await harness.execute("peek", {}, dict)
    assert "peek matches no trigger or rule" in caplog.text and "timeout" in caplog.text
