"""An inbox with more requests than fit on a screen."""

import asyncio

import pytest
from playwright.async_api import expect

from tests.console.support import PHONE, button, submit, visit
from tests.support import park, run_in

pytestmark = pytest.mark.asyncio(loop_scope="module")

AGENT = """
    import asyncio, pev

    @pev.Harness().tool()
    async def pay(order):
        await asyncio.Event().wait()

    asyncio.run(pay("A-7"))
"""


@pytest.fixture
def shell(harness):
    @harness.tool(risk="high")
    async def run(command):
        return "done"

    return run


async def test_requests_are_told_apart_filtered_and_rejected_together(harness, open_page, shell):
    oldest = await park(shell, "make first", session_id="quiet", actor_id="ann")
    await asyncio.gather(*(park(shell, f"touch f{n}", session_id="runaway") for n in range(120)))
    await park(shell, "make last", session_id="quiet", actor_id="bob")
    page = await open_page()
    rows = page.locator(".queue li")
    await expect(page).to_have_title("(122) Inbox · pev")
    for text in ("make first", "quiet · ann"):
        await expect(rows.first).to_contain_text(text)
    await page.get_by_role("link", name="Newer").click()
    await expect(rows).to_have_count(22)
    await expect(rows.last).to_contain_text("make last")

    await page.keyboard.press("/")
    await page.keyboard.type("MAKE\n")
    await expect(rows).to_have_count(2)
    await page.get_by_label("Actor").select_option("bob")
    await expect(rows).to_have_count(1)
    await expect(rows).to_contain_text("make last")
    await page.get_by_role("checkbox").check()
    await expect(page.get_by_text("1 selected")).to_be_visible()

    await visit(page, "#/inbox?sourceSessionId=runaway")
    await button(page, "Select all").click()
    await expect(page.get_by_text("120 selected")).to_be_visible()
    await page.get_by_role("checkbox").nth(1).uncheck()
    await expect(page.get_by_text("119 selected")).to_be_visible()
    await button(page, "Reject…").click()
    await page.get_by_role("dialog").get_by_label("Reason").fill("Stop looping.")
    await submit(page, "Reject")
    await expect(rows).to_have_count(1)
    rejected = await harness.runs(status="rejected", limit=500)
    assert [run.reason for run in rejected] == ["Stop looping."] * 119
    assert (await harness.run(oldest.id)).status == "awaiting_approval"


async def test_each_request_opens_at_its_top_in_order_and_shows_its_outcome(page, shell):
    for n in range(4):
        await park(shell, f"rm -rf build-{n}\n" + "echo more\n" * 80)
    request = page.get_by_role("article")
    await expect(page.locator(".queue li")).to_have_count(4)
    await page.keyboard.press("j")
    await expect(request).to_contain_text("build-1")
    await button(page, "Approve").click()
    await expect(request.get_by_text("Approved by the operator.")).to_be_in_viewport()
    await page.mouse.wheel(0, 900)
    await page.wait_for_function("() => scrollY > 0")
    await page.keyboard.press("j")
    await expect(request).to_contain_text("build-2")
    assert await page.evaluate("scrollY") == 0


async def test_on_a_phone_a_late_row_opens_at_its_top_and_the_list_keeps_its_place(
    open_page, shell
):
    for n in range(30):
        await park(shell, f"make step-{n}.\n" + "echo more\n" * 40)
    page = await open_page(viewport=PHONE)
    await page.get_by_role("link", name="step-25.").click()
    request = page.get_by_role("article")
    await expect(request.get_by_role("heading", level=2)).to_be_in_viewport()
    await button(page, "Reject").click()
    await expect(request.get_by_text("Rejected by the operator.")).to_be_in_viewport()
    await page.get_by_role("link", name="All requests").click()
    await expect(page.get_by_role("link", name="step-26.")).to_be_in_viewport()


async def test_a_cancelled_run_whose_agent_died_is_resolved_from_the_inbox(
    configure, harness, page, spawn
):
    configure(store={"leaseSeconds": 0.5})
    agent = spawn(AGENT)
    run = await run_in(harness, "executing")
    agent.kill()
    await harness.cancel(run.id)
    await expect(page.locator(".queue li")).to_contain_text("To resolve")
    await button(page, "Resolve…").click()
    await page.get_by_label("Outcome").select_option("failed")
    await page.get_by_label("Reason").fill("No payment was made.")
    await submit(page, "Resolve")
    await expect(page.locator(".queue li")).to_have_count(0)
