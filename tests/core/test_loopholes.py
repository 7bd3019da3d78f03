"""Ways around the gate that must stay shut."""

import asyncio
import dataclasses
import os

import pytest

import pev
from pev._run.pending import PendingCall
from pev._tools.arguments import Arguments
from tests.core.test_policy import fate
from tests.support import last_run, park, run_in, stored_bytes, until


@pytest.mark.parametrize(
    "args",
    [
        {"command": "ls; rm -r data", "env": {"X_TOKEN": "; rm -r data"}},
        {"command": "make TOKEN=a&reboot"},
    ],
)
async def test_a_request_whose_mask_would_hide_a_command_is_refused(harness, args):
    assert await fate(harness, "sh", args, category="shell") == "gate_error"
    plain = {"command": "curl -H 'Authorization: Bearer abc123def456' x.invalid > out"}
    assert await fate(harness, "sh", plain, category="shell") == "ask"


async def test_cancelling_the_run_of_a_dead_owner_does_not_free_the_call(open_harness, spawn):
    harness = await open_harness(store={"leaseSeconds": 2})
    agent = spawn("""
        import asyncio, pev
        asyncio.run(pev.Harness().execute("send", {}, asyncio.Event().wait))
    """)
    run = await run_in(harness, "executing")
    agent.kill()
    await harness.cancel(run.id)
    assert await fate(harness, "send", {}) == "ask"
    assert (await harness.resolve(run.id, "failed", reason="Never sent.")).status == "cancelled"
    with pev.context(call_id="new"):
        assert await fate(harness, "send", {}) == "ran"


async def test_no_parameter_name_takes_an_argument_out_of_sight(open_harness, tmp_path):
    harness = await open_harness(rules=[{"args": {"path": "/etc/*"}, "effect": "deny"}])
    sentinel = object()

    @harness.tool(risk="high")
    async def drop(cls, missing=sentinel):
        pass

    @harness.tool(secret="Pin")
    async def write(**kwargs):
        pass

    assert (await park(drop, "scratch")).arguments == {"cls": "scratch"}
    with pytest.raises(pev.Rejected, match="denies"):
        await write(path="/etc/x", pin="zx9911", kwargs=1)
    assert b"zx9911" not in stored_bytes(tmp_path)


@pytest.mark.parametrize("options", [{"category": "shell"}, {"risk": "high"}])
async def test_a_command_rule_that_is_added_during_the_wait_counts(harness, configure, options):
    assert await fate(harness, "sh", {"command": "rm -r data"}, **options) == "ask"
    await harness.approve((await last_run(harness)).id)
    configure(rules=[{"command": "rm *", "effect": "deny"}])
    assert await fate(harness, "sh", {"command": "rm -r data"}, **options) == "denied_by_rule"


async def test_a_path_rule_is_rooted_at_the_settings_and_follows_links(open_harness, monkeypatch):
    rules = [{"args": {"p": f"{name}/*"}, "effect": name} for name in ("allow", "deny")]
    harness = await open_harness(rules=rules)
    for name in ("allow", "deny", "work"):
        os.mkdir(name)
    os.symlink("../deny", "work/link")
    os.symlink("../work", "allow/out")
    monkeypatch.chdir("work")
    for path, expected in [
        ("../deny/k", "denied_by_rule"),
        ("link/k", "denied_by_rule"),
        ("../allow/k", "ran"),
        ("allow/k", "ask"),
        ("../allow/out/k", "ask"),
    ]:
        assert await fate(harness, "w", {"p": path}, risk="high", writes="p") == expected


async def test_a_run_covers_one_call_of_its_decorated_tool_with_its_own_arguments(harness):
    @harness.tool
    async def pay(amount):
        pass

    async def hook(amount):
        await pay(int(amount) * 100)
        await pay(int(amount))
        await pay(int(amount))

    await harness.execute("pay", {"amount": "5"}, hook)
    assert [run.arguments["amount"] for run in await harness.runs()] == [5, 500, "5"]


async def test_a_call_that_waited_for_its_turn_heeds_a_twin_that_broke_off(harness):
    def call(**options):
        hang = lambda path: asyncio.Event().wait()  # noqa: E731
        return harness.execute("append", {"path": "a"}, hang, writes="path", **options)

    first = asyncio.create_task(call())
    await run_in(harness, "executing")
    with pev.context(wait=False):
        retry = asyncio.create_task(call(timeout=5))
    async with harness._lifecycle.engine() as engine:
        await until(lambda: engine.locks._queues)
    first.cancel()
    with pytest.raises(pev.ApprovalPending):
        await retry


async def test_so_does_one_that_a_new_grant_would_cover(harness, monkeypatch):
    def call():
        return harness.execute("send", {}, asyncio.Event().wait, risk="high", timeout=0.05)

    with pev.context(call_id="second", wait=False), pytest.raises(pev.ApprovalPending):
        await call()
    with pev.context(call_id="second"):
        second = asyncio.create_task(call())
    first = asyncio.create_task(call())

    async def both_wait():
        return runs if len(runs := await harness.runs()) == 2 else None

    await harness.approve((await until(both_wait))[0].id)
    await asyncio.gather(first, return_exceptions=True)
    reconsider, answers = PendingCall.reconsider, []

    async def noted(pending, request):
        answers.append(await reconsider(pending, request))
        return answers[-1]

    monkeypatch.setattr(PendingCall, "reconsider", noted)
    grant = await harness.grant("send")
    assert not any(await until(lambda: answers))
    assert not second.done() and await harness.ledger(grant_id=grant.id) == []
    second.cancel()


async def test_an_approval_is_void_if_the_risk_has_risen(harness):
    await fate(harness, "delete", {}, risk="high")
    await harness.approve((await last_run(harness)).id)
    assert await fate(harness, "delete", {}, risk="critical") == "stale_target"


def test_what_a_dataclass_keeps_beside_its_fields_is_digested():
    @dataclasses.dataclass
    class Query:
        where: dataclasses.InitVar[str]

        def __post_init__(self, where):
            self.sql = where

    assert Arguments({"q": Query("id=1")}).digest != Arguments({"q": Query("1=1")}).digest


async def test_a_second_waiter_takes_over_the_approver(open_harness):
    asked = []

    async def approver(run):
        asked.append(run.id)
        return len(asked) > 1 or await asyncio.Event().wait()

    harness = await open_harness(approver=approver)
    with pev.context(call_id="c"):
        first = asyncio.create_task(harness.execute("t", {}, lambda: "ran", risk="high"))
        await until(lambda: asked)
        second = asyncio.create_task(harness.execute("t", {}, lambda: "ran", risk="high"))
    async with harness._lifecycle.engine() as engine:
        await until(lambda: len(engine.watchers._by_run[asked[0]]) == 2)
    first.cancel()
    assert await second == "ran"


async def test_a_call_inside_a_started_tool_waits_instead_of_parking(harness):
    with pev.context(wait=False):
        inner = lambda: harness.execute("inner", {}, lambda: "ran", risk="high")  # noqa: E731
        task = asyncio.create_task(harness.execute("outer", {}, inner))
    await harness.approve((await run_in(harness, "awaiting_approval")).id)
    assert await task == "ran"


async def test_execute_and_begin_refuse_slips_too(open_harness):
    harness = await open_harness(rules=[{"tool": "go", "args": {"evn": "prod"}, "effect": "deny"}])
    with pytest.raises(pev.SettingsError, match="no argument evn"):
        await harness.execute("go", {"env": "prod"}, lambda env: None)
    with pytest.raises(ValueError, match="no argument pinn"):
        await harness.execute("login", {"pin": "1"}, lambda pin: None, secret="pinn")
    with pytest.raises(ValueError, match="shell"):
        await harness.execute("sh", {}, dict, category="shel")
    with pytest.raises(pev.InvalidInput):
        await harness.begin("x", {}, risk="critical", prompt="")


@pytest.mark.parametrize(
    "settings",
    [
        {"enabled": True},
        {"harness": {}, "tools": {}},
        {"harness": {}, "rule": []},
        {"OpenClaw": {"requireApprovalForRisk": []}},
        {"harness": {"tools": {"sh": {"category": "shel"}}}},
        {"harness": {"executionMode": "plan-execute-verify", "store": {"url": "postgresql:/h/db"}}},
    ],
)
def test_a_slip_in_the_settings_is_an_error(settings):
    with pytest.raises(pev.SettingsError):
        pev.Harness(settings)
