import asyncio
import time
from pathlib import Path

import pytest

import pev
from tests.support import last_run, statuses


async def attempt(harness, *checks, tool=lambda: "ok"):
    with pytest.raises(pev.RunError) as caught:
        await harness.execute("tool", {}, tool, verify=checks)
    return caught.value


async def test_a_failed_check_is_named_to_the_model_and_in_the_recommendations(harness):
    async def spec_exists(call):
        return pev.Check(status="failed", summary="docs/spec.md is missing.")

    error = await attempt(harness, spec_exists, lambda call: 1 / 0)
    assert isinstance(error, pev.VerificationFailed) and error.result == "ok"
    assert "spec_exists failed. docs/spec.md is missing." in str(error)
    assert (error.run.status, error.run.decision) == ("failed", "revise_plan")
    assert "spec_exists" in error.run.recommendations[0]


async def hangs(call):
    await asyncio.Event().wait()


async def blocks(call):
    time.sleep(0.3)
    return True


async def swallows(call):
    try:
        await asyncio.Event().wait()
    except asyncio.CancelledError:
        return True


async def cancels(call):
    raise asyncio.CancelledError


@pytest.mark.parametrize(
    "check",
    [
        hangs,
        blocks,
        swallows,
        cancels,
        lambda call: 1 / 0,
        lambda call: next(iter([])),
        lambda call: None,
        lambda call: "passed",
        lambda call: 1,
        lambda call: pev.Check(),
        lambda call: pev.Check(status="skipped"),
        lambda call: pev.Check(status="fine"),
    ],
)
async def test_not_knowing_is_not_passing(open_harness, check):
    error = await attempt(await open_harness(timeouts={"checkSeconds": 0.2}), check)
    assert isinstance(error, pev.Escalated) and error.result == "ok"
    assert (error.run.status, error.run.reason_code) == ("escalated", "check_unknown")
    assert not error.run.verification.effect_checked


async def test_checks_run_side_by_side(harness):
    barrier = asyncio.Barrier(3)

    async def meets(call):
        await barrier.wait()
        return True

    await harness.execute("tool", {}, lambda: None, verify=[meets] * 3)
    assert list(statuses(await last_run(harness)))[4:] == ["meets", "meets_2", "meets_3"]


async def test_a_warning_or_an_advisory_failure_does_not_stop_verified(harness):
    checks = [
        lambda call: pev.Check(status="warning", summary="slow"),
        lambda call: pev.Check(status="failed", required=False, summary="untidy"),
    ]
    await harness.execute("tool", {}, lambda: None, verify=checks)
    assert {"lambda: slow", "lambda_2: untidy"} <= set((await last_run(harness)).warnings)


async def test_a_check_cannot_pose_as_a_built_in_one(harness):
    def tool_outcome(call):
        return pev.Check(id="tool_outcome", status="passed")

    with pytest.raises(ZeroDivisionError):
        await harness.execute("tool", {}, lambda: 1 / 0, verify=[tool_outcome])
    assert statuses(await last_run(harness))["tool_outcome"] == "failed"


async def test_checks_also_run_after_the_tool_raised(harness):
    Path("a.txt").write_text("precious")

    def edit(path):
        Path(path).write_text("")
        raise OSError("the original was put back")

    def intact(call):
        assert "put back" in call.error
        return Path("a.txt").read_text() == "precious"

    with pytest.raises(OSError, match="put back"):
        await harness.execute("edit", {"path": "a.txt"}, edit, writes="path", verify=[intact])
    run = await last_run(harness)
    assert (statuses(run)["intact"], run.decision) == ("failed", "rollback")


async def test_the_hosts_verifiers_judge_every_run(open_harness):
    def no_apology(call):
        return "sorry" not in call.result

    harness = await open_harness(verifiers=[no_apology])
    assert await harness.execute("tool", {}, lambda: "ok") == "ok"
    assert statuses((await attempt(harness, tool=lambda: "sorry")).run)["no_apology"] == "failed"


@pytest.mark.parametrize(
    ("bind", "match", "expected"),
    [
        ("0.0.0.0", False, "warning"),
        ("::", False, "warning"),
        ("0.0.0.0", "true", "passed"),
        ("127.0.0.1", False, "passed"),
        ("localhost", False, "passed"),
    ],
)
async def test_the_posture_verifier_warns_of_a_public_bind(bind, match, expected):
    host = {
        "BindAddress": bind,
        "Security": {"RequireRequesterMatchForHttpToolApproval": match},
        "harness": {"executionMode": "plan-execute-verify"},
    }
    async with pev.Harness({"OpenClaw": host}) as harness:
        await harness.execute("tool", {}, lambda: None)
        run = await last_run(harness)
    assert (run.status, statuses(run)["security_posture"]) == ("verified", expected)


async def test_verifying_again_keeps_earlier_results_and_needs_the_check(harness, open_harness):
    def arrived(call):
        return call.args["path"].exists()

    @harness.tool(verify=[arrived])
    async def send(path):
        pass

    with pytest.raises(pev.VerificationFailed) as caught:
        await send(Path("parcel"))
    run_id = caught.value.run.id
    Path("parcel").touch()
    stranger = await open_harness()
    for _ in range(2):
        run = await stranger.verify(run_id)
        assert run.status == "failed"
        assert "does not have the check" in run.verification.summary
        assert "arrived" in run.verification.untested_areas[0]

    run = await harness.verify(run_id)
    assert (run.status, [v.status for v in run.earlier_verifications]) == (
        "verified",
        ["failed"] * 3,
    )
    bundle = await harness.bundle(run.evidence_bundle_id)
    assert [c.status for c in bundle.checks if c.name == "arrived"] == [*["failed"] * 3, "passed"]
    assert (await stranger.verify(run_id)).status == "escalated"


@pytest.mark.parametrize(
    "value", ["x" * 100_000, {"password": "hunter22"}, b"bytes"], ids=["large", "secret", "bytes"]
)
async def test_a_mask_or_preview_never_stands_in_for_the_value(harness, value):
    def reads_it(call):
        try:
            return bool(call.args.get("value"))
        except Exception:
            return True

    def reads_other(call):
        return call.args["other"] == 1

    @harness.tool(verify=[reads_it, reads_other])
    async def tool(value, other=1):
        pass

    await tool(value)
    run = await harness.verify((await last_run(harness)).id)
    assert (statuses(run)["reads_it"], statuses(run)["reads_other"]) == ("unknown", "passed")
    assert run.status == "escalated"


async def test_an_operators_finding_of_failure_is_not_verified_away(open_harness):
    harness = await open_harness(planExecuteVerify={"runVerification": False})
    await harness.execute("tool", {}, lambda: None)
    run = await harness.resolve((await last_run(harness)).id, "failed", reason="Nothing arrived.")
    assert (await harness.verify(run.id)).status == "failed"
