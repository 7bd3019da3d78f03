"""Observing foretells enforcing, and replaying finds no difference. No shell line is ever run."""

import json
import os
import random
import shutil
from contextlib import suppress
from pathlib import Path

import pytest

import pev
from tests.rules import project
from tests.support import ROOT


async def work_twice(open_harness, work, **keys):
    """Observe the work, and then enforce it on a new store. The two must agree."""
    observer = await open_harness(observe=True, **keys)
    await work(observer)
    would = {run.call_id: run.would for run in await observer.runs(limit=1000) if run.would}
    same = await observer.replay("pev.json")

    did = {}

    def approve(run):
        did[run.call_id] = "ask"
        return True

    enforcer = await open_harness(approve, store={"url": ".pev/enforced.db"}, **keys)
    await work(enforcer)
    did |= {run.call_id: "deny" for run in await enforcer.runs(status="rejected", limit=1000)}
    assert did == would and set(would.values()) == {"ask", "deny"}
    assert (same.items, same.unjudged) == ([], [])
    return would


# What each line would do to the files is done in Python. Later lines change how earlier ones read.
CODING = [
    ("mkdir notes", lambda: os.mkdir("notes")),
    ("git checkout topic", None),
    ("touch topic", lambda: Path("topic").touch()),
    ("git checkout topic", None),
    ("rm -r notes", lambda: os.rmdir("notes")),
    ("cp README.md notes", lambda: shutil.copy("README.md", "notes")),
    ("rm -r docs", lambda: shutil.rmtree("docs")),
    ("touch logs/a", None),
    ("echo logs/ >> .gitignore", lambda: Path(".gitignore").write_text("logs/\n.env\n")),
    ("touch logs/a", None),
    ("grep -r KEY src", None),
    ("grep -r KEY .", None),
    ("make test", lambda: Path("src/.env").touch()),
    ("git push", None),
    ("npm install", None),
]


async def test_under_the_coding_settings_while_files_change(open_harness, tmp_path):
    async def work(harness):
        for name in ("topic", "notes", "src/.env"):
            Path(name).unlink(missing_ok=True)
        project.make(tmp_path)
        for n, (line, effect) in enumerate(CODING):
            with pev.context(call_id=f"c{n}"), suppress(pev.Rejected):
                await harness.execute(
                    "Bash", {"command": line}, lambda command, do=effect: do and do()
                )

    keys = json.loads((ROOT / "config/claude-code.json").read_text())["harness"]
    would = await work_twice(open_harness, work, **keys)
    assert would == {"c3": "ask", "c9": "ask", "c11": "deny", "c13": "deny", "c14": "ask"}


@pytest.mark.parametrize("seed", [0, 1])
async def test_with_denials_budgets_and_a_grant_that_runs_out(open_harness, seed):
    async def pay(amount, fails):
        if fails:
            raise KeyError(amount)

    async def work(harness):
        chance = random.Random(seed)
        await harness.grant("pay", max_uses=3)
        for n in range(40):
            args = {"amount": chance.randrange(1, 100), "fails": chance.random() < 0.2}
            who = pev.context(call_id=f"c{n}", session_id=chance.choice("abc"))
            with who, suppress(pev.Rejected, KeyError):
                await harness.execute("pay", args, pay, risk=chance.choice(["medium", "high"]))

    rules = [{"args": {"amount": {"above": 80}}, "effect": "deny"}]
    budgets = [
        {"sum": "amount", "max": 350, "per": "session", "effect": "deny"},
        {"max": 18, "effect": "ask"},
        {"count": "failures", "max": 2, "per": "session", "effect": "deny"},
    ]
    await work_twice(open_harness, work, rules=rules, budgets=budgets)


async def echo(**args):
    return args


async def test_a_refused_plan_would_have_charged_nothing(open_harness):
    budgets = [{"tool": "pay", "max": 1, "effect": "deny"}]
    rules = [{"tool": "drop", "effect": "deny"}]
    harness = await open_harness(observe=True, rules=rules, budgets=budgets)
    pay, drop = (harness.tool(echo, name=name) for name in ("pay", "drop"))
    async with harness.plan("Both", [pev.step(pay, n=1), pev.step(drop)]):
        await pay(n=1)
        await drop()
    await pay(n=2)
    assert [run.would for run in await harness.runs(tool_name="pay")] == [None, "deny"]


async def test_the_repeat_of_a_call_that_would_have_been_refused_is_charged(open_harness):
    harness = await open_harness(observe=True, budgets=[{"max": 1, "effect": "deny"}])
    pause = await harness.pause(tool="pay")
    with pev.context(call_id="first"):
        await harness.execute("pay", {"n": 1}, echo)
        await harness.resume(pause.id)
        await harness.execute("pay", {"n": 1}, echo)
    await harness.execute("pay", {"n": 2}, echo)
    assert [run.would for run in await harness.runs()] == ["deny", None, "deny"]


async def test_settings_in_a_folder_whose_name_is_not_utf8(configure):
    os.mkdir(folder := os.fsdecode(b"caf\xe9"))
    async with pev.Harness(shutil.copy(configure(), folder)) as harness:
        await harness.execute("pay", {}, echo)
        assert (await harness.replay(f"{folder}/pev.json")).judged == 1
