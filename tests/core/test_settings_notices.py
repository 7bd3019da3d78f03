"""A setting that can have no effect is named."""

import pytest

import pev
from pev.settings import load
from tests.support import ROOT, until

ON = {"executionMode": "plan-execute-verify"}
UNVERIFIED = {"runVerification": False}
CHECK = {"check": "file_exists", "path": "a"}


def tool(**keywords):
    return {**ON, "tools": {"Bash": keywords}}


@pytest.mark.parametrize(
    ("harness", "said"),
    [
        ({"executionMode": "Supervised"}, '"supervised", so PEV is off'),
        ({"executionMode": "supervised", "planExecuteVerify": {"enabled": False}}, "PEV is off"),
        ({"rules": [{"effect": "deny"}]}, "no executionMode, so PEV is off"),
        (tool(writes=["."]), 'tools.Bash.writes: "." does not look like'),
        (tool(writes="{path}"), "tools.Bash.writes"),
        (tool(writes=""), "tools.Bash.writes"),
        (tool(reads=["path", "src/**"]), 'tools.Bash.reads: "src/**"'),
        (tool(command="git *"), "tools.Bash.command"),
        (tool(content="file.text"), "tools.Bash.content"),
        (tool(secret=["key", "hunter22!"]), "tools.Bash.secret: Item 2"),
        (tool(secret="key", notSecret="Key"), "tools.Bash.notSecret has no effect"),
        (tool(readOnly=True, writes="path"), "tools.Bash.readOnly has no effect"),
        (tool(requiresApproval=False), "waives nothing"),
        ({**tool(verify=[CHECK]), "planExecuteVerify": UNVERIFIED}, "Bash.verify has no effect"),
        ({**ON, "tools": {"Edit|Write": {}}}, "tools.Edit|Write is unlikely to match"),
        (
            {**ON, "planExecuteVerify": {**UNVERIFIED, "autoRollbackOnFailedVerification": True}},
            "autoRollbackOnFailedVerification has no effect",
        ),
        ({**ON, "claudeCode": {"waitSeconds": 5}}, "claudeCode.waitSeconds has no effect"),
        (
            {**ON, "webhooks": [{"url": "http://a.invalid", "format": "slack", "events": []}]},
            "webhooks[0].events is empty",
        ),
        (
            {**ON, "rules": [{"effect": "deny"}, {"tool": "ls", "effect": "allow"}]},
            "rules[1] has no effect: rules[0]",
        ),
    ],
)
def test_it_is_logged_once(harness, said, caplog):
    pev.Harness({"harness": harness})
    [warning] = caplog.messages
    assert said in warning and "hunter22" not in warning


@pytest.mark.parametrize(
    "harness",
    [
        {},
        {"executionMode": "normal", "rules": [{"effect": "deny"}]},
        tool(writes=["file_path", "dry-run", "größe"], secret="**login"),
        {**ON, "tools": {"*": {"requiresApproval": True}, "ls": {"requiresApproval": False}}},
        {**ON, "rules": [{"effect": "deny", "command": "rm *"}, {"effect": "allow"}]},
        {**ON, "rules": [{"tool": "ls", "effect": "deny"}, {"effect": "ask"}]},
    ],
)
def test_settings_that_work_get_no_notice(harness):
    assert load({"harness": harness}).notices == ()


def test_the_shipped_settings_get_no_notice():
    files = [p for p in (ROOT / "config").glob("*.json") if not p.name.endswith(".schema.json")]
    assert files and {p.name: load(p).notices for p in files} == {p.name: () for p in files}


async def test_a_rule_that_is_added_later_is_named_too(harness, configure, caplog):
    configure(rules=[{"effect": "ask"}, {"effect": "allow"}])
    await until(lambda: harness.settings.rules)
    assert "rules[1] has no effect" in caplog.text and "restart" not in caplog.text


@pytest.mark.parametrize(
    "stray", [{"workspace": {"folder": "."}}, {"budgets": [{"max": 1}]}, {"observe": False}]
)
def test_a_section_beside_harness_is_named(stray):
    (notice,) = load({"harness": {"executionMode": "plan-execute-verify"}, **stray}).notices
    assert notice.startswith(f'{next(iter(stray))} has no effect beside "harness"')
