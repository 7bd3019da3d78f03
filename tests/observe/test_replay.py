import json
import os
import random
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from itertools import product
from pathlib import Path

import pytest

import pev
from tests.support import last_run

RULES = [
    {"tool": "mail", "args": {"to": {"inIntent": False}}, "effect": "ask"},
    {"tool": "save", "args": {"path": "secrets/*"}, "effect": "deny"},
    {"tool": "shell", "command": "make *", "effect": "allow"},
    {"tool": "refund", "actor": "intern", "effect": "ask"},
]
BUDGETS = [
    {"tool": "refund", "sum": "amount", "max": 600, "per": "session", "effect": "deny"},
    {"tool": "mail", "max": 9, "effect": "ask"},
]


def settings_file(name="other.json", **keys):
    Path(name).write_text(json.dumps({"harness": {"executionMode": "plan-execute-verify", **keys}}))
    return os.path.abspath(name)


async def nothing(**args):
    pass


async def work(harness):
    """A seeded mix of calls. No tool does anything."""
    declared = {
        "mail": {},
        "save": {"writes": "path"},
        "shell": {"command": "command"},
        "refund": {"risk": lambda call: "high" if call.args["amount"] > 150 else "medium"},
        "look": {"read_only": True},
    }
    tools = {name: harness.tool(nothing, name=name, **keys) for name, keys in declared.items()}
    chance = random.Random(1)
    for n in range(80):
        name, args = chance.choice(
            [
                ("mail", {"to": chance.choice(["ann@x.example", "eve@y.example"])}),
                ("save", {"path": chance.choice(["a.md", "secrets/key", "docs/../secrets/b"])}),
                ("shell", {"command": chance.choice(["ls", "make all", "curl x", "make; rm a"])}),
                ("refund", {"amount": Decimal(chance.randrange(1, 200))}),
                ("look", {}),
            ]
        )
        who = {"session_id": chance.choice("ab"), "actor_id": chance.choice(["intern", "ann"])}
        count = chance.choice([1, 2])
        with pev.context(
            **who, call_id=f"c{n}", tool_call_count=count, intent="Mail ann@x.example"
        ):
            try:
                await tools[name](**args)
            except pev.Rejected:
                continue


async def test_observing_replaying_and_enforcing_agree(open_harness, monkeypatch, tmp_path):
    observer = await open_harness(observe=True, rules=RULES, budgets=BUDGETS)
    await work(observer)
    would = {run.call_id: run.would for run in await observer.runs()}
    assert min(list(would.values()).count(each) for each in ("ask", "deny", None)) > 10

    asked = []
    enforcer = await open_harness(
        lambda run: not asked.append(run.call_id),
        store={"url": "enforced.db"},
        rules=RULES,
        budgets=BUDGETS,
    )
    await work(enforcer)
    denied = [run.call_id for run in await enforcer.runs(status="rejected")]
    assert set(asked) == {id for id in would if would[id] == "ask"}
    assert set(denied) == {id for id in would if would[id] == "deny"}

    # With a rule that matches nothing, each ruling must be worked out anew.
    alike = settings_file(rules=[*RULES, {"tool": "other", "effect": "ask"}], budgets=BUDGETS)
    monkeypatch.chdir(tmp_path.parent)
    for harness, file in product((observer, enforcer), (tmp_path / "pev.json", alike)):
        same = await harness.replay(file)
        assert (same.items, same.unjudged, same.judged) == ([], [], len(would))


async def test_replay_foretells_what_other_settings_do(open_harness):
    loose = await open_harness(observe=True, budgets=[{"max": 1000, "effect": "ask"}])
    await work(loose)
    foretold = {run.id: run.basis.outcome for run in await loose.runs()}
    other = settings_file(observe=True, store={"url": "b.db"}, rules=RULES, budgets=BUDGETS)
    changes = (await loose.replay(other)).items
    foretold |= {item.run_id: item.now for item in changes}
    by_call = {run.call_id: foretold[run.id] for run in await loose.runs()}

    async with pev.Harness(other) as strict:
        await work(strict)
        real = {run.call_id: run.would or "run" for run in await strict.runs()}
    assert len(changes) > 20
    assert by_call == {id: real.get(id, "ungoverned") for id in by_call}


async def test_the_command_lists_what_differs_and_what_it_cannot_judge(open_harness, cli):
    harness = await open_harness(lambda run: True)
    await harness.execute("login", {"pin": "1234"}, nothing, secret="pin")
    masked = await last_run(harness)
    await harness.execute("note", {"text": "same"}, nothing)
    await harness.execute("deploy", {"to": "\x1b[2Jprod"}, nothing, risk="high")
    deploy, size = await last_run(harness), await harness.journal_size()
    rules = [
        {"tool": "deploy", "effect": "allow"},
        {"tool": "login", "args": {"pin": "12*"}, "effect": "deny"},
    ]
    file = settings_file(rules=rules)

    found = json.loads((await cli("replay", file, "--json")).stdout)
    assert [(i["runId"], i["was"], i["now"]) for i in found["items"]] == [(deploy.id, "ask", "run")]
    assert [each["runId"] for each in found["unjudged"]] == [masked.id]
    said = (await cli("replay", file)).stdout
    assert "2 calls judged. Changed: 1 from ask to run." in said and "\x1b" not in said
    assert "The argument pin is not on record exactly" in said
    assert await harness.journal_size() == size
    assert "missing.json" in (await cli("replay", "missing.json", status=2)).stderr


async def test_a_pruned_run_and_a_shortened_intent_are_not_guessed_at(open_harness):
    ahead = timedelta(0)
    harness = await open_harness(
        lambda run: True, rules=RULES, clock=lambda: datetime.now(UTC) + ahead
    )
    await harness.execute("note", {}, nothing)
    ahead = timedelta(seconds=1)
    await harness.prune(timedelta(0))
    with pev.context(intent="word " * 2000 + "ann@x.example " + "word " * 2000):
        await harness.execute("mail", {"to": "ann@x.example"}, nothing)
    found = await harness.replay("pev.json")
    assert found.items == []
    assert [each.reason.split()[:2] for each in found.unjudged] == [
        ["It", "has"],
        ["The", "intent"],
    ]


@pytest.fixture
def history(open_harness):
    """Make calls that a person approves, or with `no` rejects, and give the suggested rules."""

    async def make(tool, calls, no=(), **declared):
        harness = await open_harness(lambda run: run.arguments not in no)
        for args in [*calls, *no]:
            try:
                await harness.execute(tool, args, nothing, **(declared or {"risk": "high"}))
            except pev.Rejected:
                continue
        return [(each.rule, each.saved) for each in await harness.suggest()]

    return make


def lines(*commands):
    return [{"command": command} for command in commands]


async def test_suggests_the_shared_start_of_similar_commands(history):
    pushes = lines(*(f"git push origin fix-{n}" for n in range(4)))
    found = await history(
        "sh", [*pushes, *lines("make") * 3, *lines("npm ci") * 2], command="command"
    )
    assert found == [
        ({"effect": "allow", "tool": "sh", "command": ["git push origin *"]}, 4),
        ({"effect": "allow", "tool": "sh", "args": {"command": "make"}}, 3),
    ]


@pytest.mark.parametrize(
    "command",
    [
        "python build.py",
        ".venv/bin/python3.12 -m http.server",
        "make all && node x.js",
        "bash -c 'make all'",
        "uv run task",
        "npx prettier",
        "docker exec web ls",
        "git push --force origin main",
    ],
)
async def test_never_suggests_an_interpreter_or_a_critical_command(history, command):
    assert await history("sh", lines(command) * 3, command="command") == []


@pytest.mark.parametrize("no", ["git push origin main", "make all && git push origin main"])
async def test_never_suggests_what_covers_a_rejected_command(history, no):
    pushes = lines(*(f"git push origin fix-{n}" for n in range(3)))
    assert await history("sh", pushes, lines(no), command="command") == []


async def test_never_suggests_what_covers_a_critical_call(history):
    risk = {"risk": lambda call: "critical" if call.args["n"] == 5 else "high"}
    assert await history("pay", [{"n": n} for n in (1, 5, 7, 9)], **risk) == []


async def test_narrows_each_argument(history):
    calls = [
        {"to": f"p{n}@x.example", "sum": n * 9.5, "text": str(n), "unit": "EUR"} for n in (1, 2, 3)
    ]
    no = [{**calls[0], "to": "eve@y.example"}]
    args = {"to": "*@x.example", "sum": {"above": 9, "below": 29}, "unit": "EUR"}
    assert await history("pay", calls, no) == [
        ({"effect": "allow", "tool": "pay", "args": args}, 3)
    ]


@pytest.mark.parametrize(
    ("tool", "calls"),
    [("run_python", [{"source": "1"}] * 3), ("delete_user", [{"name": n} for n in "abc"])],
)
async def test_suggests_neither_code_nor_a_tool_with_any_target(history, tool, calls):
    assert await history(tool, calls) == []


async def test_a_printed_rule_saves_what_it_says(history, cli, open_harness):
    saves = [{"path": f"docs/{n}.md"} for n in range(3)] + [{"path": "src/a.py"}]
    await history("save", saves, risk="high", writes="path")
    said = (await cli("suggest")).stdout.splitlines()
    assert said[0] == "Would have saved 3 prompts:"
    assert json.loads(said[1])["args"] == {"path": "docs/*"}
    harness = await open_harness(rules=[json.loads(said[1])])
    assert len((await harness.replay("pev.json")).items) == 3
    assert "nothing to suggest" in (await cli("suggest")).stdout


async def test_neither_an_observed_call_nor_a_grant_is_an_approval(open_harness):
    observer, enforcer = await open_harness(observe=True), await open_harness(observe=False)
    for _ in range(3):
        await observer.execute("pay", {"n": 1}, nothing, risk="high")
    await enforcer.grant("pay")
    for _ in range(3):
        await enforcer.execute("pay", {"n": 1}, nothing, risk="high")
    assert await enforcer.suggest() == []


async def test_a_change_on_disk_is_not_laid_to_the_settings(open_harness):
    rule = {"paths": "secrets/*", "effect": "deny"}
    harness = await open_harness(observe=True, rules=[rule])
    Path("secrets").mkdir()
    Path("link").symlink_to("secrets")
    await harness.execute("save", {"path": "link/key"}, nothing, writes="path")
    assert (await last_run(harness)).would == "deny"
    Path("link").unlink()
    found = await harness.replay(settings_file(rules=[rule, {"tool": "x", "effect": "ask"}]))
    assert found.items == [] and "have changed since" in found.unjudged[0].reason


async def test_a_rule_for_commands_that_only_read_does_not_cover_one_that_writes(
    history, open_harness
):
    reads = lines(*(f"gh api repos/a/b/{part}" for part in ("pulls", "issues", "tags")))
    [(rule, _)] = await history("sh", reads, command="command")
    assert (rule["command"], rule["kinds"]) == (["gh api repos/a/b/*"], ["remote_read"])
    harness = await open_harness(rules=[rule])
    posts = {"command": "gh api repos/a/b/issues -f title=x"}
    assert (await harness.explain("sh", posts, command="command")).outcome == "ask"
