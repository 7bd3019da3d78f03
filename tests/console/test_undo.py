import asyncio
from pathlib import Path

import pytest
from playwright.async_api import expect

import pev
from pev.verifiers import file_equals
from tests.console.support import button, on_both_screens, submit, visit
from tests.support import last_run, park

pytestmark = pytest.mark.asyncio(loop_scope="module")


@pytest.fixture
def write(harness):
    @harness.tool(risk="high", goal="Write {path}", writes=["path"], content="text")
    async def write(path, text):
        Path(path).write_text(text)

    return write


async def test_a_diff_is_seen_before_and_after_and_the_undo_is_previewed(harness, page, write):
    notes = Path("notes.md")
    notes.write_text("same\nold\n")
    call = asyncio.create_task(write("notes.md", "same\n<b>new\u202e\n"))
    await expect(page.locator(".diff .removed")).to_have_text("-old")
    await expect(page.locator(".diff .added")).to_have_text("+<b>new⟨U+202E⟩")
    await expect(page.get_by_role("article")).not_to_contain_text("cannot be undone")
    await button(page, "Approve").click()
    await call

    await visit(page, f"#/runs/{(await last_run(harness)).id}")
    await expect(page.locator(".diff .removed")).to_have_text("-old")
    written = notes.read_bytes()
    notes.write_text("by hand")
    await button(page, "Undo…").click()
    dialog = page.get_by_role("dialog")
    await expect(dialog).to_contain_text("notes.md")
    await expect(dialog.get_by_role("button")).to_have_text(["Close"])
    await submit(page, "Close")

    notes.write_bytes(written)
    await button(page, "Undo…").click()
    await expect(dialog.get_by_role("listitem")).to_contain_text("Restore")
    assert notes.read_bytes() == written
    await submit(page, "Undo")
    await expect(page.get_by_text("Undone by the operator.")).to_be_visible()
    await expect(button(page, "Undo…")).to_have_count(0)
    assert notes.read_text() == "same\nold\n"


async def test_the_approver_is_warned_of_a_call_with_no_way_back(page, deploy):
    await park(deploy)
    await expect(page.get_by_role("article")).to_contain_text("This call cannot be undone.")


async def test_a_plan_is_approved_followed_and_undone_as_a_whole(harness, page, write):
    go_on = asyncio.Event()

    async def agent():
        steps = [pev.step(write, "a.txt", "first"), pev.step(write, "b.txt", "second")]
        async with harness.plan("Write both", steps):
            await write("a.txt", "first")
            await go_on.wait()
            await write("b.txt", "second")

    call = asyncio.create_task(agent())
    steps = page.locator(".steps > li")
    await expect(steps).to_contain_text(["first", "second"])
    await expect(page.locator(".queue li")).to_have_count(1)
    await button(page, "Approve").click()
    await expect(steps).to_contain_text(["Not checked", "Not run"])
    go_on.set()
    await call
    await expect(steps).to_contain_text(["Not checked", "Not checked"])

    await page.get_by_role("link", name="Write b.txt").click()
    await page.get_by_role("link", name="Step 2 of a plan").click()
    await expect(page.get_by_role("heading", level=1)).to_have_text("Write both")
    await button(page, "Undo…").click()
    await expect(page.get_by_role("dialog").get_by_role("listitem")).to_contain_text(
        ["b.txt", "a.txt"]
    )
    await submit(page, "Undo")
    await expect(steps).to_contain_text(["Rolled back", "Rolled back"])
    assert not list(Path().glob("*.txt"))


@on_both_screens
async def test_a_plan_that_writes_a_file_twice_previews_its_end(harness, page, write):
    Path("a.txt").write_text("old\n")
    steps = [pev.step(write, "a.txt", "draft\n"), pev.step(write, "a.txt", "final\n")]
    plan = await park(harness.plan("Rewrite", steps).__aenter__)
    await visit(page, f"#/inbox/{plan.id}")
    await expect(page.locator(".diff :is(.added, .removed)")).to_have_text(["-old", "+final"])


@on_both_screens
async def test_a_request_whose_target_changed_says_that_approval_is_void(page, write):
    Path("a.txt").write_text("old\n")
    await visit(page, f"#/inbox/{(await park(write, 'a.txt', 'new')).id}")
    await expect(page.locator(".diff")).to_be_visible()
    await expect(page.get_by_role("article")).not_to_contain_text("void")
    Path("a.txt").write_text("edited meanwhile\n")
    await page.reload()
    await expect(page.get_by_role("alert")).to_contain_text("an approval would be void")


@on_both_screens
async def test_verifying_again_warns_of_a_file_that_was_rewritten_since(harness, page):
    @harness.tool(writes=["path"], verify=[file_equals("{path}", "{text}")])
    async def save(path, text):
        Path(path).write_text(text)

    await save("a.txt", "first")
    run = await last_run(harness)
    await save("a.txt", "second")
    await visit(page, f"#/runs/{run.id}")
    await button(page, "Verify again").click()
    await expect(page.get_by_role("dialog")).to_contain_text("changed since")
    assert (await harness.run(run.id)).status == "verified"
    await submit(page, "Verify all the same")
    await expect(page.locator(".heading")).to_contain_text("Failed its checks")


@on_both_screens
async def test_an_undo_of_many_files_counts_and_lists_them_all(harness, page):
    @harness.tool(writes=["folder"])
    async def build(folder):
        for n in range(250):
            Path(folder, f"{n:03}.txt").touch()

    Path("out").mkdir()
    await build("out")
    await visit(page, f"#/runs/{(await last_run(harness)).id}")
    dialog = page.get_by_role("dialog")
    await button(page, "Undo…").click()
    await expect(dialog).to_contain_text("Remove 250 paths")
    await expect(dialog.locator("li")).to_have_count(250)
    await submit(page, "Undo")
    await expect(page.get_by_text("And 50 more paths.")).to_be_visible()
    await expect(page.get_by_text("250 path(s) were put back").first).to_be_visible()
    await button(page, "List every path").first.click()
    await expect(dialog.locator("li").last).to_contain_text("249.txt")


async def test_verifying_again_warns_of_a_check_that_the_server_lacks(configure, harness, page):
    async with pev.Harness(configure()) as agent:
        await agent.execute("save", {}, dict, verify=[lambda call: True])
    await visit(page, f"#/runs/{(await last_run(harness)).id}")
    await button(page, "Verify again").click()
    await expect(page.get_by_role("dialog")).to_contain_text("not in this process")
    await submit(page, "Close")
    assert (await last_run(harness)).status == "verified"
