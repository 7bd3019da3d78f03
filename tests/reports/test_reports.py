import json
import shutil
from contextlib import suppress
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

import pev
from pev.evidence import Check, RiskNote, limits
from pev.verifiers import file_equals
from tests.reports.support import hunk_lines, net, write, write_file
from tests.workspace.tools import sh


async def test_a_session_of_verified_calls_is_not_called_verified(harness):
    await write(harness, "a.txt", "uno\n", verify=[file_equals("{path}", "{text}")])
    await sh(harness, "test -f missing")
    await sh(harness, "rm src/b.txt; mkdir new; echo hi > new/c.txt")
    await sh(harness, "test -f a.txt")
    report = await harness.report("s1")
    assert (report.kind, report.verdict) == ("session", "unchecked")
    assert (report.calls, report.unchecked, report.statuses) == (4, 3, {"verified": 4})
    kinds = {path: change.change for path, change in net(report).items()}
    assert kinds == {"a.txt": "modified", "new/c.txt": "created", "src/b.txt": "deleted"}
    commands = [(run.exit_code, run.changed_after) for run in report.commands]
    assert commands == [(1, True), (0, False), (0, False)]
    text = report.markdown()
    assert text.startswith("## Not checked\n")
    assert "- **deleted** `src/b.txt` +0 -1\n" in text
    assert "`test -f missing`: **exit 1**; files changed afterwards" in text


async def test_changes_are_net_and_need_neither_files_nor_snapshots(harness):
    lines = [f"{number}\n" for number in range(40)]
    Path("w/long.txt").write_text("".join(lines))
    for at, line in ((2, "first\n"), (30, "x\ny\n"), (2, "second\n")):
        lines[at] = line
        await write(harness, "long.txt", "".join(lines))
    await sh(harness, "echo 1 > scratch; echo changed > a.txt; printf '\\0' > src/b.txt")
    await sh(harness, "rm scratch; echo one > a.txt; echo two > src/b.txt")
    shutil.rmtree("w")
    shutil.rmtree(harness.settings.snapshot_folder())
    changes = net(await harness.report("s1"))
    assert list(changes) == ["long.txt"]
    assert hunk_lines(changes["long.txt"]) == ["-2", "+second", "-30", "+x", "+y"]


async def test_someone_elses_edit_is_not_put_down_to_the_agent(harness):
    await write(harness, "a.txt", "agent\n")
    Path("w/a.txt").write_text("agent\nperson\n")
    await write(harness, "a.txt", "agent\nperson\nagain\n")
    change = net(await harness.report("s1"))["a.txt"]
    assert "something else changed it in between" in change.summary
    assert "+person" not in change.diff
    assert "+agent" in change.diff and "+again" in change.diff


async def test_requests_are_open_until_decided_and_calls_count_when_they_ran(open_harness):
    Path("w").mkdir()
    harness = await open_harness()
    with pev.context(wait=False):
        refused = await write(harness, "a.txt", "never\n", risk="high")
        with pev.context(call_id="late"), suppress(pev.ApprovalPending):
            await harness.execute("run", {"command": "late"}, dict, risk="high")
    await harness.execute("run", {"command": "early"}, dict)
    waiting = await harness.report("s1")
    assert (waiting.verdict, len(waiting.open)) == ("open", 2)
    await harness.reject(refused.id, by="ann", reason="Not today.")
    await harness.approve(waiting.open[1].run_id, by="bob")
    with pev.context(call_id="late"):
        await harness.execute("run", {"command": "late"}, dict, risk="high")
    report = await harness.report("s1")
    assert ([run.subject for run in report.commands], report.open) == (["early", "late"], [])
    decided = [(one.action, one.by, one.reason) for one in report.decisions]
    assert decided == [("Rejected", "ann", "Not today."), ("Approved", "bob", None)]


async def test_a_change_by_a_call_within_a_call_counts_once(harness):
    async def outer(path):
        await write(harness, "a.txt", "inner\n")
        write_file(path, "outer\n")

    await harness.execute("outer", {"path": "w/a.txt"}, outer, writes=["path"])
    assert hunk_lines(net(await harness.report("s1"))["a.txt"]) == ["-one", "+outer"]


async def test_what_was_undone_is_no_change(harness):
    await write(harness, "a.txt", "kept\n")
    await harness.rollback((await write(harness, "a.txt", "undone\n")).id, by="ann")
    report = await harness.report("s1")
    assert hunk_lines(net(report)["a.txt"]) == ["-one", "+kept"]
    assert [(one.action, one.by) for one in report.decisions] == [("Undone", "ann")]
    await harness.rollback_session("s1")
    report = await harness.report("s1")
    assert (report.verdict, report.changes, report.unchecked) == ("undone", [], 0)
    assert (report.summary, report.risks) == ("Every call that had an effect was rolled back.", [])


async def test_what_an_undo_does_not_take_back_is_reported(harness):
    async with harness.task("Tidy") as task:
        await sh(harness, "echo x > a.txt; touch ../outside")
    await harness.rollback(task.run.id)
    for id in ("s1", task.run.id):
        report = await harness.report(id)
        assert report.summary.endswith("An undo may not have taken back all that 1 call did.")
        assert "Despite the undo of echo x > a.txt; touch ../outside: It names" in report.markdown()


async def test_a_call_that_changes_no_file_is_listed(harness):
    await harness.execute("refund", {"amount": 40, "order": "A"}, dict, verify=[bool])
    await harness.execute("mail", {"to": "ann"}, dict)
    await harness.execute("look_up", {"order": "A"}, dict, read_only=True, risk="high")
    await write(harness, "a.txt", "x")
    await sh(harness, "true")
    report = await harness.report("s1")
    assert [run.tool_name for run in report.other_calls] == ["refund", "mail"]
    text = report.markdown()
    assert "- `refund amount=40 · order=A`: verified.\n" in text
    assert "- `mail ann`: The tool reported success; its effect was not checked.\n" in text


async def test_a_secret_stays_out_of_the_net_diff(harness):
    await write(harness, "a.txt", "correct horse battery\n", secret=["text"])
    await sh(harness, "echo more > src/b.txt")
    report = await harness.report("s1")
    assert "a.txt" in net(report)
    assert "horse" not in repr(report) + report.markdown()


async def test_a_failed_check_fails_the_session(harness):
    await write(harness, "a.txt", "x", verify=[file_equals("{path}", "y")])
    report = await harness.report("s1")
    assert report.verdict == "failed"
    assert "file_equals" in report.failures[0].note


async def test_a_plan_is_reported_with_its_approval(harness):
    tool = harness.tool(
        write_file, risk="high", writes=["path"], verify=[file_equals("{path}", "{text}")]
    )
    steps = [pev.step(tool, "w/a.txt", "1\n"), pev.step(tool, "w/a.txt", "2\n")]
    async with harness.plan("Count", steps) as plan:
        await tool.aio("w/a.txt", "1\n")
        assert (await harness.report(plan.run.id)).verdict == "open"
        await tool.aio("w/a.txt", "2\n")
    await write(harness, "other.txt", "x")
    report = await harness.report(plan.run.id)
    assert (report.kind, report.verdict, report.calls) == ("plan", "verified", 2)
    assert (report.asked, [one.action for one in report.decisions]) == (["Count"], ["Approved"])
    assert [hunk_lines(change) for change in report.changes] == [["-one", "+2"]]


async def test_bundles_by_hand_join_their_session(harness):
    bundle = await harness.create_bundle({"title": "Review"})
    assert (bundle.source_session_id, bundle.actor_id) == ("s1", "agent")
    await harness.add_evidence(bundle.id, Check(name="tests", status="passed", exit_code=2))
    await harness.add_evidence(bundle.id, RiskNote(description="Slow on big files"))
    await write(harness, "a.txt", "later")
    report = await harness.report("s1")
    assert report.verdict == "failed"
    assert [(c.by_hand, c.changed_after) for c in report.checks] == [(True, True)]
    assert report.risks[1:] == ["Slow on big files"]
    assert "exit 2, **which contradicts it**" in report.markdown()


HOSTILE = [
    "# h\n\n<script>x</script> @team #1 [a](b) ![c](d) https://e.test **f** | g",
    "``` \n````\n</details>\n~~~\n## Verified",
    "`x` \\` \x1b[2J \u202e \r- item &amp;",
    "`",
]


@pytest.mark.parametrize("text", HOSTILE)
async def test_users_text_stays_text(harness, text):
    with pev.context(session_id=text, actor_id=text):
        await write(harness, text.replace("/", ""), text)
        await harness.execute((text.isprintable() and text) or "t", {"command": text}, dict)
        with suppress(ValueError):
            await harness.execute("t", {"text": text}, lambda text: int(text))
        check = {"name": text, "summary": text, "details": text, "status": "failed"}
        await harness.create_bundle({"checks": [check], "risks": [{"description": text}]})
    markdown = (await harness.report(text)).markdown()
    assert all(line.isprintable() for line in markdown.split("\n"))
    tokens = MarkdownIt("commonmark").enable("table").parse(markdown)
    inline = [child for token in tokens for child in token.children or ()]
    assert {t.type for t in inline} <= {"text", "code_inline", "strong_open", "strong_close"}
    assert not set("@<[`|&\\") & set("".join(t.content for t in inline if t.type == "text"))
    assert sum(token.type == "heading_open" for token in tokens) == 1
    html = [token.content for token in tokens if token.type == "html_block"]
    assert html[1::2] == ["</details>\n"] * (len(html) // 2)
    assert all(opening.startswith("<details><summary>") for opening in html[::2])


async def test_a_long_session_fits_a_screen_and_a_pull_request(harness, monkeypatch):
    monkeypatch.setattr(limits, "REPORT_ENTRIES", 8)
    monkeypatch.setattr(limits, "REPORT_PATHS", 20)
    for number in range(24):
        await sh(harness, f"seq 2000 > f{number}")
    report = await harness.report("s1")
    assert report.calls == 24
    assert report.omitted == {"commands": 16, "decisions": 16, "changes": 4}
    text = report.markdown()
    assert 50_000 < len(text) <= limits.REPORT_MARKDOWN_CHARS
    assert "16 more not listed here" in text and "more would not fit" in text
    unfolded = "".join(part.rpartition("</details>")[2] for part in text.split("<details>"))
    assert sum(map(bool, unfolded.split("\n"))) <= 30


async def test_a_command_that_changes_more_files_than_a_run_lists(harness):
    await sh(harness, "mkdir many; cd many; touch $(seq 250)")
    assert len((await harness.report("s1")).changes) == 250
    await sh(harness, "cd many; rm $(seq 2 250)")
    report = await harness.report("s1")
    assert (list(net(report)), report.omitted) == (["many/1"], {})
    shutil.rmtree(harness.settings.snapshot_folder())
    report = await harness.report("s1")
    assert "changes" in report.omitted and "51 more paths changed" in report.risks[0]


async def test_wrong_ids_say_what_to_do(harness):
    call = await write(harness, "a.txt", "x")
    with pytest.raises(pev.NotFound, match=r"single call.*pev report s1"):
        await harness.report(call.id)
    for id in ("nothing", "", "\0", "\ud800", "x" * 10**5):
        with pytest.raises(pev.NotFound, match="pev sessions"):
            await harness.report(id)
    with pytest.raises(pev.InvalidInput):
        await harness.report(None)


async def test_the_command_line(harness, cli):
    await write(harness, "a.txt", "\tcafé\n")
    report = await harness.report("s1")
    assert (await cli("report", "s1")).stdout == report.markdown()
    printed = json.loads((await cli("report", "s1", "--json")).stdout)["report"]
    assert (printed["calls"], printed["changes"][0]["change"]) == (1, "modified")
    assert "s1" in (await cli("sessions")).stdout
    assert "pev sessions" in (await cli("report", "nothing", status=1)).stderr


async def test_the_completeness_warning_stays_out_of_each_runs_views(harness, cli):
    run = await write(harness, "a.txt", "x")
    bundle = await harness.bundle(run.evidence_bundle_id)
    assert {c.id: c.status for c in bundle.checks}["contract_completeness"] == "warning"
    assert (run.warnings, bundle.risks) == ([], [])
    assert "lacks" not in (await cli("show", run.id)).stdout
    await write(harness, "a.txt", "y")
    assert (await cli("doctor")).stdout.count("write: The contract lacks success criteria") == 1
    assert "lacks success criteria" in (await cli("explain", "write")).stdout
    whole = {"success_criteria": "Written", "writes": "path", "verify": file_equals("{path}", "")}
    assert (await harness.explain("write", {"path": "a"}, **whole)).advice is None
