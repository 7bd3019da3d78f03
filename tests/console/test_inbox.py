import asyncio

import pytest
from playwright.async_api import expect

import pev
from tests.console.support import PHONE, button, on_both_screens, submit, visit
from tests.support import park, run_in, until

pytestmark = pytest.mark.asyncio(loop_scope="module")

AGENT = """
    import asyncio, pathlib, pev

    harness = pev.Harness()

    async def is_there(call):
        return pathlib.Path("notes.md").read_text() == call.args["text"]

    @harness.tool(risk="high", verify=[is_there], goal="Write the notes")
    async def write_notes(text):
        pathlib.Path("notes.md").write_text(text)
        return "notes written"

    with pev.context(actor_id="scribe"):
        print(asyncio.run(write_notes("hello")))
"""


async def test_sign_in_see_a_request_arrive_approve_it_and_see_it_verified(
    harness, url, open_page, spawn, tmp_path
):
    page = await open_page(None)
    await page.goto(url)
    await page.get_by_label("Token").fill("wrong")
    await page.keyboard.press("Enter")
    await expect(page.get_by_role("alert")).to_contain_text("wrong or revoked")
    await page.get_by_label("Token").fill(await harness.create_token("ops", "operator"))
    await button(page, "Sign in").click()
    await expect(page.get_by_text("Nothing is waiting.")).to_be_visible()

    agent = spawn(AGENT)
    request = page.get_by_role("article")
    for text in ("Write the notes", "hello", "scribe", "Waiting", "High risk", "left"):
        await expect(request).to_contain_text(text)
    await expect(page).to_have_title("(1) Inbox · pev")
    await button(page, "Approve").click()
    for text in ("Verified.", "Approved by ops.", "notes written"):
        await expect(request).to_contain_text(text)
    await expect(request).not_to_contain_text("not checked")
    assert await asyncio.to_thread(agent.stdout.readline) == "notes written\n"
    assert (tmp_path / "notes.md").read_text() == "hello"


async def test_a_request_whose_caller_died_says_so(configure, harness, page, spawn):
    configure(store={"leaseSeconds": 0.5})
    agent = spawn(AGENT)
    run = await run_in(harness, "awaiting_approval")
    agent.kill()

    async def is_gone():
        return await harness.caller_state(run) == "gone"

    await until(is_gone)
    await page.reload()
    await expect(page.get_by_role("article")).to_contain_text("The agent has stopped.")


async def test_rejecting_on_a_phone_tells_the_caller_why(open_page, deploy):
    page = await open_page(viewport=PHONE)
    call = asyncio.create_task(deploy())
    await page.get_by_role("link", name="Run deploy").click()
    await page.get_by_label("Reason").fill("use the staging bucket")
    await button(page, "Reject").click()
    with pytest.raises(pev.Rejected, match="use the staging bucket"):
        await call
    await expect(page.get_by_role("article")).to_contain_text("Rejected by the operator.")


async def test_a_viewer_sees_a_request_and_cannot_act(harness, open_page, deploy):
    run = await park(deploy)
    await harness.grant("other")
    page = await open_page("viewer")
    await expect(page.get_by_role("article")).to_contain_text("An operator must decide")
    await page.keyboard.press("a")
    await page.keyboard.press("Enter")
    for address in (
        "#/inbox",
        f"#/runs/{run.id}",
        f"#/bundles/{run.evidence_bundle_id}",
        "#/grants",
    ):
        await visit(page, address)
        offered = await page.get_by_role("main").get_by_role("button").all_text_contents()
        assert set(offered) <= {"Receipt"}
    assert not (await harness.run(run.id)).approved


async def test_the_keyboard_decides_only_the_open_request(harness, page, deploy):
    first, second, third, fourth = [await park(deploy, f"target {n}") for n in range(1, 5)]
    request, queue = page.get_by_role("article"), page.locator(".queue li")
    await expect(queue).to_have_count(4)
    await expect(request).to_contain_text("target 1")
    await page.keyboard.press("a")
    await expect(button(page, "Approve")).to_be_focused()

    # Somebody else decides it first, and the second request moves to the top of the list.
    await harness.reject(first.id, by="night shift")
    await expect(request).to_contain_text("Rejected by night shift")
    for key in ("Enter", "a", "Enter"):
        await page.keyboard.press(key)

    for target in ("target 2", "target 3"):
        await page.keyboard.press("j")
        await expect(request).to_contain_text(target)
    await page.keyboard.press("r")
    await page.keyboard.type("a jk")
    await park(deploy, "target 5")
    await expect(queue).to_have_count(4)
    await page.keyboard.type(" later")
    await page.keyboard.press("Control+Enter")
    await expect(request).to_contain_text("Rejected by the operator")
    assert (await harness.run(third.id)).reason == "a jk later"

    await page.keyboard.press("j")
    await expect(request).to_contain_text("target 4")
    await page.keyboard.press("a")
    await page.keyboard.press("Control+Enter")  # which must not reject
    await page.keyboard.press("Enter")
    await expect(request).to_contain_text("Approved, not started")
    assert [run.id for run in await harness.runs() if run.approved] == [fourth.id]
    assert (await harness.run(second.id)).status == "awaiting_approval"


async def test_arguments_are_shown_whole_and_exact(harness, page):
    @harness.tool(risk="high")
    async def submit_job(limits, script, password):
        return "done"

    script = "".join(f"step {n}\n" for n in range(6000)) + "the last line"
    await park(submit_job, {"10": 2**64 + 1, "9": 1.0}, script, "hunter2-hunter2")
    request = page.get_by_role("article")
    await expect(request).to_contain_text("6,001 lines")
    shown = await request.locator("pre").all_text_contents()
    assert '{\n  "10": 18446744073709551617,\n  "9": 1.0\n}' in shown
    assert script in shown
    await expect(request).to_contain_text("Secrets are masked here.")
    await expect(request).not_to_contain_text("hunter2")


async def test_a_grant_starts_as_narrow_as_its_request_and_can_be_revoked(harness, page, deploy):
    with pev.context(session_id="s1"):
        call = asyncio.create_task(deploy("web[1]*"))
    await button(page, "Allow calls like this…").click()
    await submit(page, "Grant")
    assert await call == "deployed web[1]*"
    await park(deploy, "web1", session_id="s1")
    await park(deploy, "web[1]*", session_id="s2")

    await visit(page, "#/grants")
    await button(page, "Revoke…").click()
    await submit(page, "Revoke")
    await expect(page.get_by_text("No grants.")).to_be_visible()
    await park(deploy, "web[1]*", session_id="s1")

    await button(page, "New grant…").click()
    await page.get_by_label("Tool").fill("deploy")
    await page.get_by_label("Arguments").fill("target = test-*")
    await page.get_by_role("dialog").get_by_label("Uses").fill("1")
    await submit(page, "Grant")
    assert await deploy("test-9") == "deployed test-9"
    await park(deploy, "prod")
    await park(deploy, "test-10")


@on_both_screens
async def test_a_grant_says_what_it_did_to_its_request(harness, page, deploy):
    parked, refused, kept = [await park(deploy, name) for name in ("parked", "refused", "kept")]
    request, dialog = page.get_by_role("article"), page.get_by_role("dialog")
    await visit(page, f"#/inbox/{parked.id}")
    await button(page, "Allow calls like this…").click()
    await submit(page, "Grant")
    await expect(page.locator(".queue li")).to_have_count(2)
    assert (await harness.run(parked.id)).approved

    await visit(page, f"#/inbox/{refused.id}")
    await button(page, "Allow calls like this…").click()
    await harness.reject(refused.id, by="night")
    await button(dialog, "Grant").click()
    await expect(dialog).to_contain_text("Nothing was granted: this request has ended. Rejected by")
    assert len(await harness.grants()) == 1

    await visit(page, f"#/inbox/{kept.id}")
    await button(page, "Allow calls like this…").click()
    await page.get_by_label("Approve this request too").uncheck()
    await submit(page, "Grant")
    await expect(request).to_contain_text("Your grant has not settled this request.")

    await visit(page, "#/grants")
    await button(page, "New grant…").click()
    await dialog.get_by_label("Tool").fill("deploy")
    await page.get_by_label("Arguments").fill("target=a\ntarget=b")
    await button(dialog, "Grant").click()
    await expect(dialog).to_contain_text("target is on two lines")
    assert len(await harness.grants()) == 2


async def test_a_typed_reason_is_kept_and_a_races_loser_is_told_who_won(harness, page, deploy):
    run = await park(deploy)
    await page.get_by_label("Reason").fill("half typed")
    await visit(page, "#/runs")
    await visit(page, "#/inbox")
    await expect(page.get_by_label("Reason")).to_have_value("half typed")

    async def lose(route):
        await harness.reject(run.id, by="night")
        await route.continue_()

    await page.route("**/approve", lose)
    await button(page, "Approve").click()
    await expect(page.locator("#toast")).to_contain_text("changed nothing. Rejected by night.")
