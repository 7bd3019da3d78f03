"""Pauses, budgets, votes, edits and observe mode."""

import asyncio

import pytest
from playwright.async_api import expect

import pev
from tests.console.support import PHONE, button, submit, visit
from tests.server.support import serving
from tests.support import last_run, park

pytestmark = pytest.mark.asyncio(loop_scope="module")

BUDGET = {"tool": "refund", "sum": "amount", "max": 200, "per": "session", "effect": "ask"}


@pytest.fixture
def settings():
    return {"budgets": [BUDGET], "rules": [{"tool": "deploy", "effect": "ask", "approvals": 2}]}


@pytest.fixture
def refund(harness):
    @harness.tool()
    async def refund(amount, order=1, note="", api_key="hidden"):
        return amount, order, note, api_key

    return refund


async def test_budgets_and_pauses_show_on_their_page_and_on_a_request(harness, open_page, refund):
    with pev.context(session_id="s"):
        await refund(150.1)
    run = await park(refund, 60, session_id="s", intent="Refund the second kettle.")
    page = await open_page(viewport=PHONE)
    await visit(page, "#/controls")
    await expect(page.get_by_role("region", name="Budgets")).to_contain_text("s150.1 of 200")
    await button(page, "New pause…").click()
    await page.get_by_role("dialog").get_by_label("Tool").fill(" refund ")
    await page.get_by_label("Reason").fill("The bank is down.")
    await submit(page, "Pause")
    await expect(page.get_by_role("region", name="Pauses")).to_contain_text("The bank is down.")
    with pytest.raises(pev.Rejected):
        await refund(1)

    await visit(page, f"#/inbox/{run.id}")
    request = page.get_by_role("article")
    for text in ("second kettle", "Over budget", "This call needs 60", "refused even if"):
        await expect(request).to_contain_text(text)
    await visit(page, "#/ledger?actionType=pause")
    await expect(page.locator("tbody .badge")).to_have_text("Paused")
    await visit(page, "#/controls")
    await button(page, "Resume…").click()
    await submit(page, "Resume")
    await expect(page.get_by_text("Nothing is paused.")).to_be_visible()
    await refund(1)


async def test_a_vote_is_shown_as_one_and_the_last_approves(harness, page, deploy):
    run = await park(deploy)
    request = page.get_by_role("article")
    await expect(request).to_contain_text("It still needs 2 approvals.")
    await button(page, "Approve").click()
    await expect(request).to_contain_text("It still needs 1 approval.")
    await expect(page.locator(".queue li")).to_contain_text("Approved by the operator; needs 1")
    await expect(button(page, "Approve")).to_have_count(0)
    await harness.approve(run.id, by="ann")
    await expect(request).to_contain_text("Approved by the operator, ann.")
    await visit(page, "#/ledger")
    await expect(page.locator("tbody .badge")).to_have_text(["Approved", "Voted for"])


async def test_edited_arguments_run_exactly_as_typed(harness, page, refund):
    call = asyncio.create_task(refund(900, note="a\r\n\u202eb"))
    await button(page, "Edit…").click()
    dialog = page.get_by_role("dialog")
    await expect(dialog.get_by_label("note")).to_have_value('"a\\r\\n\\u202eb"')
    await expect(dialog).to_contain_text("left as they are: api_key")
    await button(page, "Approve as changed").click()
    await expect(dialog).to_contain_text("Nothing is changed.")
    await dialog.get_by_label("amount").fill('1, "order": 2')
    await button(page, "Approve as changed").click()
    await expect(dialog).to_contain_text("amount is not valid JSON.")
    await dialog.get_by_label("amount").fill("90")
    await dialog.get_by_label("order").fill("90071992547409931")
    await submit(page, "Approve as changed")
    assert await call == (90, 90071992547409931, "a\r\n\u202eb", "hidden")
    request = page.get_by_role("article")
    await expect(request).to_contain_text("the operator changed amount, order.")
    await request.get_by_role("link", name="what the agent asked for").click()
    await expect(page.locator(".heading")).to_contain_text("Replaced by an edit")


async def test_an_observed_call_never_looks_approved(configure, open_page):
    await expect((await open_page("viewer")).locator("#banner")).to_be_empty()
    observer = pev.Harness(configure(observe=True))
    async with serving(observer) as url:
        with pev.context(session_id="s"):
            await observer.execute("wipe", {}, lambda: "done", risk="high")
        run = await last_run(observer)
        watching = await open_page(base=url)
        await expect(watching.get_by_role("banner")).to_contain_text("nothing is enforced")
        main = watching.get_by_role("main")
        for address in ("#/runs", "#/sessions/s", f"#/inbox/{run.id}", f"#/runs/{run.id}"):
            await visit(watching, address)
            await expect(main).to_contain_text("Observed: would ask")
            for word in ("Approved", "Not needed"):
                await expect(main).not_to_contain_text(word)
        await expect(main).to_contain_text("Otherwise it would have needed approval.")
        await visit(watching, "#/sessions/s")
        await button(watching, "Pause session…").click()
        await expect(watching.get_by_role("dialog")).to_contain_text("a pause stops nothing")
        await watching.close()


async def test_a_failure_that_may_have_had_its_effect_is_resolved_as_such(harness, page):
    @harness.tool(verify=[lambda call: True])
    async def pay():
        raise TimeoutError("no reply")

    with pytest.raises(TimeoutError):
        await pay()
    run = await last_run(harness)
    assert (run.status, run.unresolved) == ("failed", True)
    await expect(page.locator(".queue li")).to_contain_text("To resolve")
    await button(page, "Resolve…").click()
    await page.get_by_label("Outcome").select_option("verified")
    await page.get_by_label("Reason").fill("The bank has it.")
    await submit(page, "Resolve")
    await expect(page.locator(".queue li")).to_have_count(0)
    for address in ("#/runs", "#/ledger"):
        await visit(page, address)
        await expect(page.locator("tbody .badge").first).to_have_text("Resolved as verified")
