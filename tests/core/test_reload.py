"""Rules follow the settings file while agents run."""

import asyncio

import pytest

import pev
from tests.core.test_policy import fate
from tests.support import last_run, run_in, until

DENY = [{"tool": "tool", "effect": "deny", "reason": "Not today."}]


async def test_a_new_deny_rule_reaches_even_an_ungoverned_tool_of_an_unopened_harness(configure):
    harness = pev.Harness(configure())

    @harness.tool(read_only=True)
    async def tool():
        return False

    async def denied():
        try:
            return await tool()
        except pev.Rejected:
            return True

    assert not await denied()
    configure(rules=DENY)
    assert await until(denied)


async def test_it_stops_a_call_that_is_approved_but_not_started(harness, configure):
    await fate(harness, "tool", {}, risk="high")
    await harness.approve((await last_run(harness)).id)
    configure(rules=DENY)
    assert await fate(harness, "tool", {}, risk="high") == "denied_by_rule"


async def test_it_ends_the_wait_of_a_call(harness, configure):
    task = asyncio.create_task(harness.execute("tool", {}, pytest.fail, risk="high"))
    await run_in(harness, "awaiting_approval")
    configure(rules=DENY)
    with pytest.raises(pev.Rejected, match="Not today"):
        await task


@pytest.mark.parametrize(
    "text",
    [
        '{"harness": ',
        "{}",
        None,
        '{"harness": {"executionMode": "plan-execute-verify", "rules": '
        '[{"tool": "tool", "args": {"typo": "*"}, "effect": "deny"}]}}',
    ],
)
async def test_a_broken_file_leaves_the_last_good_rules_in_force_loudly(
    open_harness, configure, tmp_path, caplog, text
):
    harness = await open_harness(rules=DENY)
    harness.tool(lambda: None, name="tool")
    file = tmp_path / "pev.json"
    file.unlink() if text is None else file.write_text(text)
    await until(lambda: harness.settings and "last good rules" in caplog.text)
    assert await fate(harness, "tool", {}) == "denied_by_rule"
    assert "last good rules" in (await last_run(harness)).warnings[0]
    assert (await harness.diagnose())[0].status == "failed"
    configure()
    await until(lambda: not harness.settings.rules)
    assert await fate(harness, "tool", {}) == "ran"
