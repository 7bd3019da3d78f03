"""`grants`, `explain` and `doctor`."""

from datetime import timedelta
from pathlib import Path

import pytest

import pev
from tests.cli.support import parsed, process


async def test_a_grant_covers_matching_calls_until_it_is_revoked(cli, harness, park):
    terms = ("--arg", "to=web-*", "--args", '{"n": {"below": 3}}', "--session", "s1")
    made = parsed(await cli("grants", "create", "deploy", *terms, "--for", "30m", "--json"))
    entry = await harness.ledger_entry(made["entry"]["id"])
    assert entry.expires_at_utc - entry.created_at_utc == timedelta(minutes=30)
    listed = (await cli("grants")).stdout
    for part in (entry.id, 'to like "web-*"', "n below 3", "for session s1"):
        assert part in listed

    args = {"to": "web-1", "n": 2}
    with pev.context(session_id="s1", wait=False):
        assert await harness.execute("deploy", args, dict, risk="high") == args
    await park("deploy", {**args, "to": "db"}, session="s1")
    await park("deploy", args, session="s2")

    await cli("grants", "revoke", entry.id[4:10])
    await park("deploy", args, session="s1")
    await cli("grants", "revoke", entry.id, status=1)
    assert parsed(await cli("grants", "--json"))["items"] == []
    assert "revoked" in (await cli("grants", "--all")).stdout


async def test_only_a_grant_is_revoked(cli, harness, park):
    run = await harness.approve((await park()).id)
    [approval] = await harness.ledger(run_id=run.id)
    assert "not a grant" in (await cli("grants", "revoke", approval.id, status=2)).stderr
    assert (await harness.run(run.id)).status == "awaiting_approval"


@pytest.mark.parametrize(
    ("line", "outcome", "setting"),
    [
        ("pay --arg amount=150", "deny", "rules[0]"),
        ('pay --args {"amount":50}', "ask", "requireApprovalForRisk"),
        ("pay --arg amount=50 --actor trusted", "run", "grant gov_"),
        ("look", "ungoverned", "contractRequiredFor"),
        ("look --calls 2", "run", "requireApprovalForRisk"),
        ("other --risk critical", "ask", "requireApprovalForRisk"),
    ],
)
async def test_explain_names_the_deciding_setting(cli, open_harness, line, outcome, setting):
    harness = await open_harness(
        tools={"pay": {"risk": "high"}, "look": {"readOnly": True}},
        rules=[{"tool": "pay", "args": {"amount": {"above": 100}}, "effect": "deny"}],
    )
    await harness.grant("pay", actor_id="trusted")
    said = (await cli("explain", *line.split())).stdout
    assert f"Outcome     {outcome}:" in said
    assert f"Decided by  {setting}" in said
    assert not await harness.runs()


async def test_explain_gives_the_reason_for_each_command_of_a_line(cli, harness):
    line = "git status && rm -r build"
    said = (await cli("explain", "bash", "--shell", "cmd", "--arg", f"cmd={line}")).stdout
    segments = pev.shell.classify(line).segments
    assert len(segments) == 2
    for segment in segments:
        assert f"{segment.risk:<10}{segment.text}\n{' ' * 16}{segment.reason}" in said


def test_explain_knows_the_tools_of_an_app(configure):
    configure()
    Path("agent.py").write_text(
        "import pev\nharness = pev.Harness()\n@harness.tool(risk='critical')\ndef wipe(): ..."
    )
    ended = process("explain", "wipe", "--app", "agent:harness", "--json")
    assert parsed(ended)["explanation"]["risk"] == "critical"


async def test_doctor_passes_with_warnings(cli, configure):
    configure(server={"host": "0.0.0.0"})
    checks = {check["id"]: check for check in parsed(await cli("doctor", "--json"))["items"]}
    assert not Path(".pev/pev.db-wal").exists()  # it has closed the store
    assert (checks["store"]["status"], checks["posture"]["status"]) == ("passed", "warning")


@pytest.mark.parametrize(
    ("keys", "said"), [({"rulez": []}, "rulez"), ({"store": {"url": "junk.db"}}, "junk.db")]
)
async def test_doctor_reports_what_is_broken(cli, configure, keys, said):
    Path("junk.db").write_text("not a database" * 100)
    configure(**keys)
    report = (await cli("doctor", status=1)).stdout
    assert said in next(line for line in report.splitlines() if line.startswith("failed"))
