"""Calls whose work may or may not have been done."""

import asyncio
import contextlib
import functools
import itertools
from concurrent.futures import Future
from pathlib import Path

import pytest

import pev
from tests.support import blocks, last_run


def steps(path):
    Path(path).write_text("new")
    yield


async def stream(path):
    Path(path).write_text("new")
    yield


async def returns_a_coroutine(path):
    return asyncio.to_thread(Path(path).write_text, "new")


def hidden(function):
    return functools.wraps(function)(lambda path: function(path))


LAZY = {
    "generator": hidden(steps),
    "async generator": hidden(stream),
    "expression": lambda path: (Path(p).write_text("new") for p in [path]),
    "map": lambda path: map(Path(path).write_text, ["new"]),
    "enumerate": lambda path: enumerate(steps(path)),
    "chain": lambda path: itertools.chain(steps(path)),
    "context manager": contextlib.contextmanager(steps),
    "coroutine": returns_a_coroutine,
}


@pytest.mark.parametrize("way", ["decorator", "execute"])
@pytest.mark.parametrize("kind", LAZY)
async def test_work_that_is_handed_back_undone_is_not_verified(harness, kind, way):
    with pytest.raises(TypeError, match="The tool returned a"):
        if way == "execute":
            await harness.execute("t", {"path": "a"}, LAZY[kind], writes="path")
        else:
            tool = harness.tool(LAZY[kind], name="t", writes="path")
            await getattr(tool, "aio", tool)("a")
    assert ((await last_run(harness)).status, Path("a").exists()) == ("failed", False)


@pytest.mark.parametrize("function", [steps, stream])
async def test_execute_refuses_a_generator_function_before_it_opens_a_run(harness, function):
    with pytest.raises(TypeError, match="generator"):
        await harness.execute("t", {"path": "a"}, function)
    assert await harness.runs() == []


async def test_a_host_cannot_finish_with_a_generator(harness):
    with pytest.raises(pev.VerificationFailed, match="generator"):
        await harness.finish(await harness.begin("t", {}), result=steps("a"))


async def test_a_future_that_is_not_done_is_an_unknown_outcome(harness):
    with pytest.raises(pev.Escalated) as caught:
        await harness.execute("t", {}, Future)
    assert caught.value.run.unresolved and isinstance(caught.value.result, Future)


@pytest.mark.parametrize("found", ["verified", "failed"])
async def test_a_tool_that_raises_after_its_effect_is_not_repeated_unasked(harness, found):
    paid = []

    @harness.tool(verify=[lambda call: bool(paid)])
    async def pay(amount):
        paid.append(amount)
        raise TimeoutError("no reply")

    await harness.grant("pay")
    with pev.context(call_id="1"), pytest.raises(TimeoutError):
        await pay(5)
    first = await harness.verify((await last_run(harness)).id)
    assert (first.status, first.unresolved) == ("failed", True)
    with pev.context(call_id="2", wait=False), pytest.raises(pev.ApprovalPending) as asked:
        await pay(5)
    assert asked.value.run.needs_person and paid == [5]

    await harness.resolve(first.id, found, by="ann")
    request = await harness.run(asked.value.run.id)
    assert f"since been resolved as {found} by ann" in request.approval_reason
    assert not (await harness.verify(first.id)).unresolved


async def test_the_manuals_approver_lets_no_unknown_outcome_be_repeated(open_harness):
    example, deployed = {}, []
    exec(blocks("docs/guides/approvals.md", "python")[0].partition("\nharness = ")[0], example)
    harness = await open_harness(approver=example["approver"])

    @harness.tool(risk="high")
    async def deploy(target):
        deployed.append(target)
        raise pev.OutcomeUnknown("no reply")

    for call_id, error in [("1", pev.Escalated), ("2", pev.Rejected)]:
        with pev.context(call_id=call_id), pytest.raises(error):
            await deploy("staging")
    assert deployed == ["staging"]


@pytest.mark.parametrize("verify", [[], [lambda call: False], [lambda call: call.result["id"]]])
async def test_a_plain_failure_may_be_tried_again(harness, verify):
    for call_id in "12":
        with pev.context(call_id=call_id, wait=False), pytest.raises(ZeroDivisionError):
            await harness.execute("t", {}, lambda: 1 / 0, verify=verify)


async def test_an_approval_is_void_if_the_tools_version_has_changed(harness):
    with pev.context(call_id="c", wait=False):
        run = await harness.request("t", {}, risk="high", hints={"version": "1"})
        await harness.approve(run.id)
        with pytest.raises(pev.Rejected, match="definition changed"):
            await harness.execute("t", {}, pytest.fail, risk="high", hints={"version": "2"})
