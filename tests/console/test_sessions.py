"""Sessions and tasks, and what a workspace adds to a run."""

from pathlib import Path

import pytest
from playwright.async_api import expect

import pev
from pev.evidence.proofs.notes import PublicKey
from pev.evidence.proofs.verifying import verify_receipt
from pev.verifiers import file_equals
from tests.console.support import PHONE, button, card, saved, submit, visit
from tests.undo.tools import put
from tests.workspace.tools import SETTINGS, sh, start

pytestmark = pytest.mark.asyncio(loop_scope="module")

SESSION = "fix/{dates} #1?"


@pytest.fixture
def settings():
    put("w/a.txt", "one\n")
    return {**SETTINGS, "rules": [{"tool": "bash", "effect": "allow"}]}


async def test_a_session_is_found_read_saved_paused_and_undone(harness, page, write):
    with pev.context(session_id=SESSION, intent="Count to three."):
        await write("w/a.txt", "two\n")
        await write("w/a.txt", "three\n")
        await sh(harness, "touch b.txt; exit 3")
        await harness.execute("notify", {}, lambda: "sent")
    await visit(page, "#/sessions")
    await expect(page.locator("tbody")).to_contain_text("Count to three.")
    await page.get_by_role("link", name=SESSION).click()
    await expect(page.locator(".verdict")).to_contain_text("Not checked. No task tested")
    await expect(page.locator(".diff :is(.added, .removed)")).to_have_text(["-one", "+three"])
    await expect(card(page, "Files, net").locator("code")).to_have_text(["a.txt", "b.txt"])
    await expect(card(page, "Not checked")).to_contain_text("4 calls had no check")
    await expect(page.locator(".timeline .badge")).to_have_text(
        ["Not checked", "Exited with 3", "Not checked", "Not checked"]
    )
    assert (await saved(page, "Markdown")).decode() == (await harness.report(SESSION)).markdown()
    key = PublicKey.parse((await harness.public_keys())[0])
    verify_receipt(await saved(page, "Receipt"), [key])

    await button(page, "Pause session…").click()
    await submit(page, "Pause")
    with pev.context(session_id=SESSION), pytest.raises(pev.Rejected):
        await write("w/a.txt", "four\n")
    await write("w/other.txt", "another session's\n")
    await expect(page.locator(".timeline li").first).to_contain_text("Rejected")
    await button(page, "Resume…").click()
    await submit(page, "Resume")
    assert await harness.pauses() == []

    await button(page, "Undo…").click()
    dialog = page.get_by_role("dialog")
    await expect(dialog.locator(".rows li")).to_contain_text(["b.txt", "a.txt"])
    await expect(dialog).to_contain_text("their effects stay:Run notify")
    assert Path("w/a.txt").read_text() == "three\n"
    await submit(page, "Undo")
    await expect(card(page, "Files, net")).to_have_count(0)
    assert sorted(path.name for path in Path("w").iterdir()) == ["a.txt", "other.txt"]
    assert Path("w/a.txt").read_text() == "one\n"


async def test_a_tasks_page_shows_its_checks_and_undoes_it(harness, open_page, write):
    with pev.context(session_id="s"):
        async with harness.task("Say two", verify=[file_equals("w/a.txt", "two\n")]) as task:
            await task.check()
            await write("w/a.txt", "two\n")
    viewer = await open_page("viewer")
    await visit(viewer, "#/sessions/s")
    await expect(viewer.get_by_role("main").get_by_role("button")).to_have_text(
        ["Markdown", "Receipt"]
    )
    page = await open_page(viewport=PHONE)
    await visit(page, "#/sessions/s")
    await card(page, "Tasks and plans").get_by_role("link", name="Say two").click()
    await expect(page.get_by_role("heading", level=1)).to_have_text("Say two")
    await expect(page.locator(".verdict")).to_contain_text("Verified. The task passed")
    await expect(card(page, "Checks").locator(".badge")).to_have_text(["Passed", "Failed earlier"])
    assert (await saved(page, "Markdown")).startswith(b"## Verified")
    await button(page, "Undo…").click()
    await submit(page, "Undo")
    await expect(page.locator(".verdict")).to_contain_text("Undone.")
    assert Path("w/a.txt").read_text() == "one\n"


async def test_commands_that_overlapped_say_so_and_are_undone_together(harness, page):
    finish = await start(harness, "touch early", "mkdir node_modules; touch node_modules/x")
    short = await sh(harness, "rm a.txt; exit 2")
    long = await finish()
    await visit(page, f"#/runs/{long.id}")
    assert long.snapshot.notes
    for note in long.snapshot.notes:
        await expect(card(page, "Undo")).to_contain_text(note)
    await card(page, "Undo").get_by_role("link", name=short.id).click()
    await expect(page.locator(".heading .badge").first).to_have_text("Exited with 2")
    main = page.get_by_role("main")
    await expect(main).to_contain_text("The command exited with 2. Its effect was not checked.")
    await expect(main).not_to_contain_text("ompleteness")
    await button(page, "Undo…").click()
    await expect(page.get_by_role("dialog")).to_contain_text(f"together with run {long.id}")
    await submit(page, "Undo them together")
    assert len(await harness.runs(status="rolled_back")) == 2
    assert (Path("w/a.txt").exists(), Path("w/early").exists()) == (True, False)
