"""Reports of tasks, and of what other features put on record."""

import sys
from contextlib import suppress

import pytest

import pev
from pev.verifiers import command_succeeds, file_equals
from tests.reports.support import net, write
from tests.workspace.tools import sh

DONE = [file_equals("w/a.txt", "done")]


async def test_a_failed_task_names_its_failing_test_and_the_deleted_file(harness):
    tests = command_succeeds([sys.executable, "-c", "exit('FAILED ' + 'test_dates')"])
    with pytest.raises(pev.VerificationFailed):
        async with harness.task("Fix it", may_change=["a.txt"], verify=[tests]) as task:
            with suppress(pev.VerificationFailed):
                await sh(harness, "rm src/b.txt")
    for id in (task.run.id, "s1"):
        report = await harness.report(id)
        assert (report.verdict, report.calls) == ("failed", 1)
        text = report.markdown().partition("<details>")[0]
        assert "FAILED test_dates" in text and "**deleted** `src/b.txt`" in text


async def test_a_revised_task_is_verified_until_something_changes(harness):
    async with harness.task("Finish", verify=DONE) as task:
        await write(harness, "a.txt", "half")
        await task.check()
        assert (await harness.report(task.run.id)).verdict == "open"
        last = await write(harness, "a.txt", "done")
    report = await harness.report("s1")
    assert (report.verdict, report.asked) == ("verified", ["Finish"])
    checks = [(c.status, c.superseded, c.changed_after) for c in report.checks]
    assert checks == [("failed", True, True), ("passed", False, False)]
    assert (await harness.sessions())[0].title == "Finish"
    await write(harness, "later.txt", "x")
    assert (await harness.report("s1")).verdict == "unchecked"
    own = await harness.report(task.run.id)
    assert (own.verdict, list(net(own))) == ("verified", ["a.txt"])
    await harness.rollback(last.id)
    assert (await harness.report(task.run.id)).verdict == "unchecked"


async def test_a_task_with_no_checks_is_not_called_verified(harness):
    async with harness.task("Anything") as task:
        await write(harness, "a.txt", "x")
    assert task.run.status == "verified"
    assert {(await harness.report(id)).verdict for id in (task.run.id, "s1")} == {"unchecked"}


async def test_one_good_task_does_not_hide_a_failed_one(harness):
    with pytest.raises(pev.VerificationFailed):
        async with harness.task("First", verify=DONE):
            pass
    async with harness.task("Second", verify=DONE):
        await write(harness, "a.txt", "done")
    assert (await harness.report("s1")).verdict == "failed"
    async with harness.task("First", verify=DONE):
        pass
    report = await harness.report("s1")
    assert report.verdict == "verified"
    checks = [(check.status, check.superseded) for check in report.checks]
    assert checks == [("failed", True), ("passed", False), ("passed", False)]


async def test_a_doubt_that_a_later_check_removed_is_not_reported(open_harness):
    harness = await open_harness()
    async with harness.task("Wait", verify=[lambda call: True]) as task:
        with pev.context(wait=False):
            request = await write(harness, "a.txt", "x", risk="high")
        await task.check()
        assert request.id in str((await harness.report(task.run.id)).untested_areas)
        await harness.reject(request.id, reason="No.")
    assert (await harness.report(task.run.id)).untested_areas == []


async def test_a_report_says_when_nothing_was_enforced(open_harness):
    harness = await open_harness(observe=True, rules=[{"tool": "drop", "effect": "deny"}])
    with pev.context(intent="Tidy the tables"):
        async with harness.task("Tidy", verify=[lambda call: True]):
            await harness.execute("drop", {"table": "users"}, dict)
            await harness.execute("pay", {"to": "bob"}, dict, risk="high")
    report = await harness.report("s1")
    assert (report.observed, report.asked) == (2, ["Tidy the tables", "Tidy"])
    assert report.decisions == []
    notes = [run.note.partition(".")[0] for run in report.unenforced]
    assert notes == ["It would have been refused", "It would have needed approval"]
    assert "**Nothing was enforced.**" in report.markdown().partition("**Asked")[0]
    proved = pev.verify_receipt(await harness.receipt("s1"), await harness.public_keys())
    assert "nothing was enforced" in proved.summary[-1]


async def test_votes_and_edits_are_decisions(open_harness):
    harness = await open_harness(rules=[{"tool": "pay", "effect": "ask", "approvals": 2}])

    async def ask(tool):
        with pev.context(wait=False), pytest.raises(pev.ApprovalPending) as pending:
            await harness.execute(tool, {"amount": 100}, lambda amount: amount, risk="high")
        return pending.value.run

    await harness.approve((await ask("pay")).id, by="ann")
    await harness.approve((await ask("refund")).id, by="bob", args={"amount": 60})
    report = await harness.report("s1")
    decided = {(one.action, one.by): one for one in report.decisions}
    assert {("Voted for", "ann"), ("Edited", "bob"), ("Approved", "bob")} <= decided.keys()
    assert "amount from 100 to 60" in decided["Edited", "bob"].reason
    assert [run.note for run in report.open] == [
        "It awaits approval.",
        "It is approved, and has not started.",
    ]


@pytest.mark.parametrize(
    ("output", "shown"),
    [
        (
            "== FAILURES ==\nFAILED t.py::a\nFAILED t.py::b\n2 failed",
            "FAILED t.py::a; FAILED t.py::b",
        ),
        ("FAIL: test_a\n" + "trace\n" * 80 + "Ran 1 test", "FAIL: test_a"),
        ("building\nmake: *** Error 1\n", "make: *** Error 1"),
    ],
)
async def test_a_failed_command_is_summed_up_by_its_failing_tests(harness, output, shown):
    tests = command_succeeds([sys.executable, "-Sc", f"raise SystemExit({output!r})"])
    with pytest.raises(pev.VerificationFailed):
        async with harness.task("Fix it", verify=[tests]):
            pass
    assert f"exit 1, `{shown}`" in (await harness.report("s1")).markdown()


async def test_the_verdict_says_what_was_not_seen_and_what_gave_no_result(harness):
    async with harness.task("Finish", may_change=["a.txt"], verify=DONE):
        await write(harness, "a.txt", "done")
        await harness.execute("deploy", {}, lambda: None)
    assert "may have changed files unseen" in (await harness.report("s1")).summary
    bundle = await harness.create_bundle({"title": "By hand"})
    for status, verdict in (("not_run", "unchecked"), ("passed", "verified")):
        await harness.add_evidence(bundle.id, pev.evidence.Check(name="smoke", status=status))
        assert (await harness.report("s1")).verdict == verdict
