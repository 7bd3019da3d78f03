"""What adapters stand on: shell tools, hints, governing once, and asking without running."""

import asyncio

import pytest

import pev
from tests.core.test_policy import fate
from tests.support import last_run

SHELL = {"category": "shell", "command": "line"}


@pytest.mark.parametrize(
    ("line", "risk", "expected"),
    [
        ("ls build 2>/dev/null", "low", "ran"),
        (["grep", "a;b", "f"], "low", "ran"),
        ("echo hi > notes.md", "high", "ask"),
        (None, "high", "ask"),
        ("ls; rm -rf /", "critical", "ask"),
    ],
)
async def test_a_shell_tools_risk_is_that_of_its_line(harness, line, risk, expected):
    assert await fate(harness, "sh", {"line": line}, **SHELL) == expected
    assert (await last_run(harness)).risk_level == risk


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("cd sub && make test", "ran"),
        ("cd sub && python3 job.py", "ask"),
        ("cd sub; python3 job.py", "ask"),
        ("cd sub\npython3 job.py", "ask"),
        ("make test > out", "ask"),
        ("cd sub && sudo /usr/bin/curl x", "denied_by_rule"),
        ("ls 'unclosed", "denied_by_rule"),
    ],
)
async def test_a_rules_command_matches_per_segment(open_harness, line, expected):
    rules = [{"command": glob, "effect": "allow"} for glob in ("cd", "make *")]
    harness = await open_harness(rules=[*rules, {"command": ["curl *"], "effect": "deny"}])
    assert await fate(harness, "sh", {"line": line}, **SHELL) == expected
    assert await fate(harness, "other", {"line": line}) == "ran"


async def test_a_grant_on_a_command_covers_only_lines_that_are_all_like_it(harness):
    await harness.grant("sh", args={"line": "make *"})
    assert await fate(harness, "sh", {"line": "make test"}, **SHELL) == "ran"
    assert await fate(harness, "sh", {"line": "make test; python3 x"}, **SHELL) == "ask"


async def test_settings_overrule_hints(open_harness):
    harness = await open_harness(
        tools={"safe": {"readOnly": True}, "mild": {"risk": "low"}, "sly": {"readOnly": False}}
    )
    assert await fate(harness, "other", {}, hints={"risk": "high"}) == "ask"
    for name in ("safe", "mild"):
        assert await fate(harness, name, {}, hints={"risk": "high"}) == "ran"
    for name in ("sly", "look"):
        await fate(harness, name, {}, hints={"read_only": True, "risk": "low"})
    found = [(run.tool_name, run.risk_level) for run in await harness.runs()]
    assert found == [("sly", "medium"), ("mild", "low"), ("other", "high")]


async def test_a_decorated_tool_is_governed_once_by_its_own_declaration(harness):
    @harness.tool(name="send", verify=[lambda call: call.args["urgent"] is False])
    async def mail(to, urgent=False):
        return to

    await harness.execute("send", '{"to": "a"}', lambda to: mail(to))
    await harness.execute("any name", {"to": "b"}, mail)
    ticket = await harness.begin(mail, {"to": "c"})
    with ticket.covering():
        await harness.finish(ticket, result=await mail(**ticket.args))
    runs = await harness.runs()
    assert [(run.tool_name, run.verification.effect_checked) for run in runs] == [
        ("send", True)
    ] * 3


async def test_request_parks_a_call_but_never_starts_one(harness):
    with pev.context(call_id="c"):
        assert await harness.request("mild", {}) is None
        run = await harness.request("grave", {}, risk="high")
        assert await harness.request("grave", {}, risk="high") == run
        run = await harness.approve(run.id)
        assert await harness.request("grave", {}, risk="high") is None
        assert await harness.runs() == [run] == [await harness.find("grave", {})]


async def test_a_tool_can_say_that_it_does_not_know(harness):
    def lost():
        raise pev.OutcomeUnknown

    with pytest.raises(pev.Escalated, match="Outcome unknown"):
        await harness.execute("order", {}, lost)
    run = await harness.finish(await harness.begin("hosted", {}), error=pev.OutcomeUnknown())
    assert (run.status, run.tool_ran) == ("escalated", "unknown")
    assert [await fate(harness, name, {}) for name in ("order", "hosted")] == ["ask"] * 2


async def test_to_json_gives_what_is_replayed(harness):
    with pev.context(call_id="c"):
        first = await harness.execute("t", {}, lambda: (1, 2), to_json=list)
        assert (first, await harness.execute("t", {}, pytest.fail)) == ((1, 2), [1, 2])


async def test_an_ungoverned_tool_does_not_pass_its_call_id_on(harness):
    inner = harness.tool(lambda: None, name="inner")

    @harness.tool(read_only=True)
    async def outer():
        await asyncio.gather(inner.aio(), inner.aio())

    with pev.context(call_id="c"):
        await outer()
    assert len(await harness.runs()) == 2


async def test_an_approved_command_does_not_run_in_another_folder(harness, monkeypatch, tmp_path):
    assert await fate(harness, "sh", {"line": "make clean"}, **SHELL) == "ask"
    await harness.approve((await last_run(harness)).id)
    (tmp_path / "other").mkdir()
    monkeypatch.chdir("other")
    assert await fate(harness, "sh", {"line": "make clean"}, **SHELL) == "stale_target"
