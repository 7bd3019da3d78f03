from datetime import datetime, timedelta
from pathlib import Path
from zoneinfo import ZoneInfo

import pytest
import pytest_asyncio
from axe_playwright_python.async_playwright import Axe
from playwright.async_api import expect

import pev
import pev.verifiers
from pev.evidence.proofs.notes import PublicKey
from pev.evidence.proofs.verifying import verify_receipt
from tests.console.scene import SETTINGS, scene
from tests.console.support import (
    DESKTOP,
    PHONE,
    button,
    card,
    on_both_screens,
    saved,
    submit,
    visit,
)
from tests.support import last_run, park

pytestmark = pytest.mark.asyncio(loop_scope="module")

VIOLATIONS = """async () => (await axe.run({resultTypes: ["violations"]})).violations
    .flatMap(rule => rule.nodes.map(node => `${rule.id}: ${node.html}`))"""
UNCHECKED = "The tool reported success; its effect was not checked."


@pytest.fixture
def settings():
    return SETTINGS


@pytest_asyncio.fixture(loop_scope="module")
async def pages(harness):
    async with scene(harness) as addresses:
        yield addresses


async def offered(page):
    return await page.locator(".heading button").all_text_contents()


@pytest.mark.parametrize(("viewport", "scheme"), [(DESKTOP, "light"), (PHONE, "dark")])
async def test_every_page_passes_axe_and_fits_the_screen(open_page, pages, viewport, scheme):
    page = await open_page(viewport=viewport, color_scheme=scheme)
    await page.evaluate(Axe().axe_script)

    async def scan(name):
        assert await page.evaluate(VIOLATIONS) == [], name
        assert await page.evaluate("document.documentElement.scrollWidth <= innerWidth"), name

    for name, address in pages.items():
        await visit(page, address)
        await scan(name)
    await visit(page, pages["request"])
    await button(page, "Allow calls like this…").click()
    await scan("dialog")
    await page.keyboard.press("Escape")
    await button(page, "Edit…").click()
    await scan("edit")
    await page.keyboard.press("Escape")
    await button(page, "Sign out").click()
    await page.get_by_label("Token").wait_for()
    await scan("sign-in")


async def test_a_runs_page_draws_its_path_on_the_whole_machine(harness, page, pages):
    await visit(page, pages["failed-run"])

    async def drawn(selector, name):
        found = page.locator(f".diagram.wide {selector}")
        return set(await found.evaluate_all(f"all => all.map(one => one.dataset.{name})"))

    moves = {(source, target) for source, _, target in harness.transitions() if source != target}
    assert await drawn(".edge", "edge") == {" ".join(move) for move in moves}
    assert await drawn(".state", "state") == {state for move in moves for state in move}
    path = {"planned executing", "executing verifying", "verifying failed"}
    assert await drawn(".taken", "edge") == path
    assert await drawn(".current", "state") == {"failed"}
    await expect(page.locator(".timeline")).to_contain_text("Tool reported")


async def test_a_runs_page_offers_what_its_state_allows(harness, page, pages):
    [escalated] = await harness.runs(status="escalated")
    await visit(page, f"#/runs/{escalated.id}")
    assert "Cancel run…" not in await offered(page)
    await button(page, "Resolve…").click()
    await page.get_by_label("Outcome").select_option("failed")
    await page.get_by_label("Reason").fill("  ")
    await button(page, "Resolve").click()
    await expect(page.get_by_role("dialog")).to_contain_text("Give a reason.")
    await page.get_by_label("Reason").fill("No mail arrived.")
    await submit(page, "Resolve")
    await expect(page.get_by_text("the operator resolved this run as failed.")).to_be_visible()
    await expect(button(page, "Resolve…")).to_have_count(0)

    await visit(page, pages["run"])
    await button(page, "Verify again").click()
    await submit(page, "Verify")
    await expect(page.get_by_text("Earlier:")).to_be_visible()
    receipt = await saved(page, "Receipt")
    verify_receipt(receipt, [PublicKey.parse((await harness.public_keys())[0])])
    await button(page, "Add a review…").click()
    await page.get_by_label("Notes").fill("Compared with the backup.")
    await submit(page, "Save review")
    await expect(page.get_by_text("Compared with the backup.")).to_be_visible()

    await visit(page, pages["request"].replace("inbox", "runs"))
    assert await offered(page) == ["Cancel run…"]
    await button(page, "Cancel run…").click()
    await submit(page, "Cancel the run")
    await expect(page.get_by_text("Cancelled by the operator.")).to_be_visible()
    assert await offered(page) == []


async def test_a_refused_action_keeps_its_dialog_and_says_why(harness, page, deploy):
    run = await park(deploy)
    await visit(page, f"#/runs/{run.id}")
    await button(page, "Cancel run…").click()
    await harness.reject(run.id)
    await button(page, "Cancel the run").click()
    await expect(page.get_by_role("dialog")).to_contain_text("is rejected")


async def test_filters_and_paging_are_kept_in_the_address(harness, page, deploy):
    for n in range(52):
        await park(deploy, n, session_id="busy" if n else "a&b=c d")
    rows = page.locator("tbody tr")
    await visit(page, "#/runs")
    await expect(rows).to_have_count(50)
    await page.get_by_role("link", name="Older").click()
    await expect(rows).to_have_count(2)
    assert await page.evaluate("scrollY") == 0
    await page.get_by_label("Session").fill("a&b=c d")
    await page.keyboard.press("Enter")
    await expect(rows).to_have_count(1)
    await page.reload()
    await expect(page.get_by_label("Session")).to_have_value("a&b=c d")
    await page.get_by_label("Status").select_option("failed")
    await expect(page.get_by_text("Nothing matches these filters.")).to_be_visible()
    await page.go_back()
    await expect(rows).to_have_count(1)
    await expect(page.get_by_label("Status")).to_have_value("")
    for address, cause in {
        "#/runs?status=done": "is not valid",
        "#/runs/%zz": "There is no run",
        "#/constructor": "no page at this address",
    }.items():
        await visit(page, address)
        await expect(page.get_by_role("main")).to_contain_text(cause)


async def test_every_view_of_an_unchecked_success_says_so(harness, page):
    @harness.tool()
    async def send():
        return "sent"

    await send()
    run = await last_run(harness)
    for address in (
        *("#/runs", f"#/runs/{run.id}", f"#/inbox/{run.id}", "#/bundles"),
        *(f"#/bundles/{run.evidence_bundle_id}", f"#/contracts/{run.harness_contract_id}"),
    ):
        await visit(page, address)
        await expect(page.get_by_role("main")).to_contain_text(UNCHECKED)


async def test_the_overview_plots_what_happened(page, pages):
    await visit(page, pages["overview"])
    await expect(page.locator(".legend")).to_contain_text("Verified 15")
    await expect(page.locator(".chart rect.bad")).to_have_count(1)
    await expect(page.locator(".bars").first).to_have_text("task1 of 1write_file1 of 7")
    await expect(page.get_by_text("2 decisions")).to_be_visible()


@pytest.mark.parametrize("zone", ["America/Los_Angeles", "Asia/Kathmandu"])
async def test_the_overviews_figures_equal_the_lists_behind_them(harness, open_page, deploy, zone):
    @harness.tool(verify=[pev.verifiers.file_exists("late.txt")])
    async def save():
        return "saved"

    with pytest.raises(pev.VerificationFailed) as failed:
        await save()
    Path("late.txt").touch()
    await harness.verify(failed.value.run.id)
    await save()
    await park(deploy)
    page = await open_page(viewport=PHONE, timezone_id=zone, locale="en-US")
    await visit(page, "#/overview?hours=720")
    today = failed.value.run.started_at_utc.astimezone(ZoneInfo(zone))
    await expect(page.locator(".chart title").last).to_contain_text(f"{today:%b} {today.day}: 2 v")
    await expect(page.locator(".bars").first).to_have_text("save1 of 2")
    for label, runs in {
        "Runs": 3,
        "Asked a person": 1,
        "Effect checked": 2,
        "Ever failed": 1,
    }.items():
        tile = page.locator(".figure", has=page.get_by_text(label, exact=True))
        await expect(tile.locator("strong")).to_have_text(str(runs))
        await visit(page, await tile.get_attribute("href"))
        await expect(page.locator("tbody tr")).to_have_count(runs)
        start = today.date() - timedelta(days=29)
        await expect(page.get_by_label("From")).to_have_value(start.isoformat())
        await visit(page, "#/overview?hours=720")


async def test_the_theme_can_be_switched_and_is_remembered(page):
    background = "getComputedStyle(document.body).backgroundColor"
    light = await page.evaluate(background)
    await button(page, "Theme").click()
    await page.reload()
    await button(page, "Theme").wait_for()
    assert await page.evaluate(background) != light


@on_both_screens
async def test_a_dialog_names_its_run_and_closes_with_its_page(harness, page, deploy):
    first, second = await park(deploy, "web"), await park(deploy, "api")
    await visit(page, f"#/runs/{first.id}")
    await visit(page, f"#/runs/{second.id}")
    await button(page, "Cancel run…").click()
    dialog = page.get_by_role("dialog")
    await expect(dialog).to_contain_text(f"Run deployapi{second.id}")
    await dialog.get_by_label("Reason").fill("half typed")
    await page.go_back()
    await expect(dialog).to_have_count(0)

    await visit(page, f"#/runs/{second.id}")
    await button(page, "Cancel run…").click()
    await expect(dialog.get_by_label("Reason")).to_have_value("half typed")


@pytest.mark.parametrize("zone", ["America/Los_Angeles", "Asia/Kathmandu"])
async def test_a_day_in_the_filters_is_the_readers_own(harness, open_page, zone):
    midnight = datetime(2026, 3, 8, tzinfo=ZoneInfo(zone))  # in Los Angeles, a day of 23 hours
    tick = timedelta(microseconds=1)
    ends = midnight + timedelta(days=1)
    times = {"before": midnight - tick, "first": midnight, "last": ends - tick, "after": ends}
    for name, time in times.items():
        await harness.create_bundle({"title": name, "createdAtUtc": time.isoformat()})
    page = await open_page(viewport=PHONE, timezone_id=zone)
    await visit(page, "#/bundles")
    for label in ("From", "To"):
        await page.get_by_label(label, exact=True).fill("2026-03-08")
    await button(page, "Filter").click()
    await expect(page.locator("tbody a")).to_have_text(["last", "first"])
    await expect(page.get_by_label("To", exact=True)).to_have_value("2026-03-08")


@on_both_screens
async def test_lists_and_plans_say_how_each_run_failed(harness, page):
    @harness.tool(verify=[pev.verifiers.file_exists("{path}")])
    async def save(path):
        return "saved"

    @harness.tool()
    async def upload(path):
        raise OSError("the bucket is full")

    with pytest.raises(pev.VerificationFailed):
        await save("a.txt")
    with pytest.raises(OSError, match="full"):
        async with harness.plan("Publish", [pev.step(upload, "b.txt")]) as plan:
            await upload("b.txt")
    await visit(page, "#/runs?status=failed")
    rows = page.locator("tbody tr")
    await expect(rows.filter(has_text="a.txt")).to_contain_text("Failed its checks")
    await expect(rows.filter(has_text="the bucket is full")).to_contain_text("Tool error")
    await visit(page, f"#/runs/{plan.run.id}")
    await expect(page.locator(".steps")).to_contain_text("the bucket is full")


@on_both_screens
async def test_a_long_file_that_ends_early_shows_where(harness, page):
    @harness.tool(verify=[pev.verifiers.file_equals("a.txt", "{text}")])
    async def save(text):
        Path("a.txt").write_text(text[:-40])

    with pytest.raises(pev.VerificationFailed) as failed:
        await save("x" * 1270 + "the lost end".ljust(40, "!"))
    await visit(page, f"#/runs/{failed.value.run.id}")
    for text in ("the lost end", "it ends early"):
        await expect(card(page, "Checks")).to_contain_text(text)


@on_both_screens
async def test_a_bundle_shows_its_latest_round_and_marks_earlier_ones(harness, page):
    @harness.tool(verify=[pev.verifiers.file_exists("late.txt")])
    async def save():
        return "saved"

    with pytest.raises(pev.VerificationFailed) as failed:
        await save()
    Path("late.txt").touch()
    run = await harness.verify(failed.value.run.id)
    await visit(page, "#/bundles")
    await expect(page.locator("tbody")).to_contain_text("after 1 earlier round")
    await expect(page.locator("tbody")).not_to_contain_text("failed")
    await visit(page, f"#/bundles/{run.evidence_bundle_id}")
    checks = card(page, "Checks")
    await expect(checks.locator("> ul > li")).to_have_count(len(run.verification.checks))
    await expect(checks.locator("> ul .badge.bad")).to_have_count(0)
    await expect(checks.locator("> details > summary")).to_contain_text("Earlier: round 1, 1 of")

    area, check = {"description": "Windows", "riskLevel": "high"}, {"kind": "load_test"}
    check |= {"status": "passed", "exitCode": 2}
    posted = await harness.create_bundle({"untestedAreas": [area], "checks": [check]})
    await visit(page, f"#/bundles/{posted.id}")
    for text in ("High risk Windows", "Load test", "says passed, but its exit code is 2"):
        await expect(page.get_by_role("main")).to_contain_text(text)


async def test_an_undo_is_no_round_of_a_bundles_checks(harness, page):
    await harness.execute("touch", {"path": "a"}, lambda path: Path(path).touch(), writes="path")
    (run,) = await harness.runs()
    await harness.rollback(run.id)
    await visit(page, "#/bundles")
    await expect(page.locator("tbody")).to_contain_text("touch")
    await expect(page.locator("tbody")).not_to_contain_text("earlier round")
