"""Whatever a user, a model or a tool writes stays text, and none of it can hide."""

from pathlib import Path

import msgspec
import pytest
from playwright.async_api import expect

import pev
from pev.evidence import Bundle, Contract, LedgerEntry
from tests.console.support import PHONE, button, visit
from tests.support import park

pytestmark = pytest.mark.asyncio(loop_scope="module")

MARKUP = """<img src=x onerror=alert(1)><b id=injected>"'&amp;"""
UNSEEN = "\x1b[2K\r\u202e\u200b\u00a0\U000e0041\x00"
TEXT = MARKUP + UNSEEN
SHOWN = f"{MARKUP}⟨ESC⟩[2K⟨CR⟩⟨U+202E⟩⟨U+200B⟩⟨U+00A0⟩⟨U+E0041⟩⟨NUL⟩"


def filled(kind):
    """A value of this type with TEXT in each place that takes text."""
    match kind:
        case msgspec.inspect.StructType():
            return {field.encode_name: filled(field.type) for field in kind.fields}
        case msgspec.inspect.UnionType():
            return filled(kind.types[0])
        case msgspec.inspect.ListType():
            return [filled(kind.item_type)]
        case msgspec.inspect.DictType():
            return {TEXT: TEXT}
        case msgspec.inspect.StrType():
            return TEXT


async def assert_all_is_text(page):
    await expect(page.locator("body")).to_contain_text(MARKUP)
    assert await page.locator("#injected, main img, dialog img").count() == 0
    assert not set(await page.locator("body").text_content()) & (set(UNSEEN) - set("[2K"))
    assert await page.evaluate("document.documentElement.scrollWidth <= innerWidth")


async def test_every_field_of_a_posted_record_stays_text(harness, open_page):
    page = await open_page(viewport=PHONE)
    for kind, create, section in [
        (Bundle, harness.create_bundle, "bundles"),
        (Contract, harness.create_contract, "contracts"),
        (LedgerEntry, harness.create_ledger_entry, "ledger"),
    ]:
        record = filled(msgspec.inspect.type_info(kind)) | {"id": MARKUP, "tags": [MARKUP]}
        await create(record)
        if kind is Contract:
            await visit(page, f"#/contracts/{await page.evaluate('encodeURIComponent', MARKUP)}")
        else:
            await visit(page, f"#/{section}")
            await assert_all_is_text(page)
            await page.locator("tbody a").click()
        await expect(page.get_by_role("heading", level=1)).to_have_text(SHOWN)
        await assert_all_is_text(page)


async def test_every_field_of_a_run_stays_text(harness, page):
    async def check(call):
        return pev.Check(name=TEXT, status="failed", summary=TEXT, details=TEXT, error=TEXT)

    @harness.tool(name=MARKUP, risk="high", goal="{text}", success_criteria=TEXT, verify=[check])
    async def tool(text, nested):
        return text

    who = dict.fromkeys(["session_id", "actor_id", "channel_id", "sender_id", "call_id"], TEXT)
    who["intent"] = TEXT
    run = await park(tool, TEXT, {TEXT: [TEXT]}, **who)
    await expect(page.get_by_role("article")).to_contain_text("Holds control or invisible")
    assert SHOWN in await page.locator("pre").all_text_contents()
    await button(page, "Allow calls like this…").click()
    await expect(page.get_by_role("dialog").locator("pre")).to_have_text(SHOWN)
    await assert_all_is_text(page)
    await page.keyboard.press("Escape")

    await harness.approve(run.id, by=MARKUP, reason=TEXT)
    with pev.context(**who), pytest.raises(pev.VerificationFailed):
        await tool(TEXT, {TEXT: [TEXT]})
    await harness.grant(MARKUP, args={TEXT: TEXT}, actor_id=MARKUP, by=MARKUP, reason=TEXT)
    await harness.pause(session_id=MARKUP, by=MARKUP, reason=TEXT)
    for address in (
        "#/sessions",
        f"#/sessions/{await page.evaluate('encodeURIComponent', run.source_session_id)}",
        f"#/runs/{run.id}",
        "#/runs",
        "#/bundles",
        "#/ledger",
        "#/grants",
        "#/overview",
    ):
        await visit(page, address)
        await assert_all_is_text(page)


async def test_only_a_value_that_is_shown_whole_is_given_a_size(page, harness):
    arguments = {"api_key": "a long dummy secret", "file": Path("a.txt"), "note": "hello"}
    with pev.context(wait=False), pytest.raises(pev.ApprovalPending):
        await harness.execute("tool", arguments, dict, risk="high")
    heads = page.locator(".value-head")
    await expect(heads).to_have_text(["api_keytext", "filepath", "notetext, 5 characters"])
