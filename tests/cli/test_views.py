"""`runs`, `show` and `pending`."""

import asyncio

import pytest

import pev
from tests.cli.support import HOSTILE, HOSTILE_SHOWN, is_plain, parsed
from tests.support import last_run, run_in, until

UNCHECKED = "reported success; its effect was not checked"


async def test_runs_takes_the_http_filters(cli, harness, park):
    wanted = await park("deploy", session="s1", risk="critical")
    await park("other", session="s2")
    await harness.execute("note", {}, dict)
    for option in (["--tool", "deploy"], ["--session", "s1"], ["--risk", "CRITICAL"]):
        listing = parsed(await cli("runs", *option, "--json"))
        assert [run["id"] for run in listing["items"]] == [wanted.id]
        assert listing["nextCursor"] is None
    verified = parsed(await cli("runs", "--status", "verified", "--json"))["items"]
    assert [run["toolName"] for run in verified] == ["note"]
    assert "No run matches" in (await cli("runs", "--to", "2001-01-01")).stdout


async def test_runs_says_how_to_get_the_next_page(cli, park):
    older, newer = await park("a"), await park("b")
    first = (await cli("runs", "--limit", 1)).stdout
    second = (await cli("runs", "--cursor", first.split()[-1])).stdout
    assert [run.id in page for page in (first, second) for run in (newer, older)] == [1, 0, 0, 1]


async def test_show_tells_the_whole_story(cli, harness):
    async def is_live(call):
        return pev.Check(status="failed", summary="The site is down.", details="502\nBad gateway")

    call = asyncio.create_task(
        harness.execute("deploy", {"to": "web"}, lambda to: "done", risk="high", verify=is_live)
    )
    run = await run_in(harness, "awaiting_approval")
    await harness.approve(run.id, by="release-manager", reason="Planned")
    with pytest.raises(pev.VerificationFailed):
        await call
    shown = (await cli("show", run.id[:12])).stdout
    for part in (run.id, "failed", "to: web", "result: done", "The site is down.", "| Bad gateway"):
        assert part in shown
    assert "approved by release-manager" in shown
    document = parsed(await cli("show", run.id, "--json"))
    assert document["run"]["id"] == document["contract"]["runId"] == document["bundle"]["runId"]
    assert document["ledger"][0]["decidedBy"] == "release-manager"


async def test_an_unknown_id_exits_1(cli, harness):
    assert "pev_0123" in (await cli("show", "pev_0123", status=1)).stderr


async def test_every_view_says_when_the_effect_was_not_checked(cli, harness):
    await harness.execute("checked", {}, dict, verify=lambda call: True)
    checked = await last_run(harness)
    for args in (["runs"], ["show", checked.id]):
        assert UNCHECKED not in (await cli(*args)).stdout
    await harness.execute("bare", {}, dict)
    bare = await last_run(harness)
    for args in (["runs"], ["show", bare.id], ["verify", bare.id]):
        assert UNCHECKED in (await cli(*args)).stdout


async def test_pending_lists_only_live_undecided_requests(cli, harness, open_harness, park):
    live, approved, rejected = [await park(name) for name in "abc"]
    await harness.approve(approved.id)
    await harness.reject(rejected.id)
    hasty = await open_harness(approvals={"timeoutSeconds": 0.05})
    with pev.context(wait=False), pytest.raises((pev.ApprovalPending, pev.Rejected)):
        await hasty.execute("d", {}, dict, risk="high")
    await until(lambda: harness.ledger(decision="expired"))
    assert [run["id"] for run in parsed(await cli("pending", "--json"))["items"]] == [live.id]


async def test_pending_pages_past_500(cli, park):
    await asyncio.gather(*(park(args={"n": n}) for n in range(510)))
    assert len(parsed(await cli("pending", "--json"))["items"]) == 510


async def test_a_long_command_is_whole_in_pending_and_marked_in_runs(cli, park):
    lines = [f"echo step {n} of the long build script" for n in range(90)] + ["rm -r scratch"]
    run = await park("sh", {"command": "\n".join(lines)})
    for args in (["pending"], ["show", run.id]):
        assert "\n".join(f"      | {line}" for line in lines) in (await cli(*args)).stdout
    assert "[shortened]" in (await cli("runs")).stdout


async def test_nested_text_is_shown_as_lines_and_types_stay_apart(cli, park):
    await park(
        args={"edits": [{"new": "a\nb", "at": 3}], "n": 100, "s": "100", "pad": "x ", "e": ""}
    )
    shown = (await cli("pending")).stdout
    for part in ("edits[0].new (2 lines):\n      | a\n      | b", "edits[0].at: 3", "n: 100"):
        assert part in shown
    for part in ('s: "100"', 'pad: "x "', 'e: ""'):
        assert part in shown


async def test_a_masked_secret_is_pointed_out(cli, park):
    await park(args={"key": "hunter2hunter2"}, secret="key")
    shown = (await cli("pending")).stdout
    assert "key (secrets are masked)" in shown
    assert "hunter2" not in shown


async def test_hostile_text_stays_text_in_every_view(cli, harness, park):
    with pev.context(actor_id=HOSTILE, channel_id=HOSTILE, call_id=HOSTILE):
        run = await park(
            "[red]tool", {HOSTILE: [HOSTILE], "a": HOSTILE}, session=HOSTILE, goal=HOSTILE
        )
    views = [await cli("pending")]
    await harness.reject(run.id, reason=HOSTILE, by="[blink]operator")
    views += [await cli("runs"), await cli("show", run.id)]
    for view in views:
        assert is_plain(view.stdout)
        assert HOSTILE_SHOWN in view.stdout
        assert "[red]tool" in view.stdout
    as_json = await cli("show", run.id, "--json")
    assert is_plain(as_json.stdout)
    assert parsed(as_json)["run"]["arguments"]["a"] == HOSTILE


async def test_a_value_cannot_pose_as_a_field(park, screen):
    fake = "  Risk        low"
    args = {
        "a": f"x\n{fake}",
        "b": "x".ljust(53) + fake,
        "c": "界" * 26 + " " + fake,
        f"\n{fake}": 1,
    }
    await park(args=args, goal=f"Tidy\n{fake}".ljust(47) + fake)
    lines = (await screen("-m", "pev", "pending", columns=60).end()).splitlines()
    assert [line for line in lines if line.startswith("  Risk")] == ["  Risk        high"]
    assert max(len(line) + line.count("界") for line in lines[:-1]) <= 60


async def test_a_narrow_terminal_cuts_no_id(park, screen):
    run = await park(goal="Deploy the site")
    for view in [screen("-m", "pev", command, columns=20) for command in ("runs", "pending")]:
        shown = await view.end()
        assert run.id in shown
        assert "Deploy the site" in shown
