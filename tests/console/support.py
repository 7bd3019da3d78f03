"""Drives the system's Chromium."""

from contextlib import asynccontextmanager

import pytest
from playwright.async_api import async_playwright

DESKTOP = {"width": 1280, "height": 800}
PHONE = {"width": 375, "height": 740}

on_both_screens = pytest.mark.parametrize("page", ["desk", "phone"], indirect=True)
"""Runs a test at both widths, each in a time zone of its own."""

_GO = """address => location.hash === address || new Promise(changed => {
    addEventListener("hashchange", () => changed(), {once: true});
    location.hash = address;
})"""


@asynccontextmanager
async def chromium(program):
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=program)
        yield browser
        await browser.close()


async def visit(page, address):
    """Go to an address such as `#/runs`, and wait until that page is drawn."""
    await page.evaluate(_GO, address)
    await page.locator("main[aria-busy=false]").wait_for()


def button(within, name):
    return within.get_by_role("button", name=name, exact=True)


async def submit(page, name):
    """Confirm the open dialog, and wait for it to close."""
    await button(page.get_by_role("dialog"), name).click()
    await page.get_by_role("dialog").wait_for(state="detached")


def card(page, title):
    return page.locator("section", has=page.get_by_role("heading", name=title, exact=True))


async def saved(page, name):
    """What the button of this name downloads."""
    async with page.expect_download() as saving:
        await button(page, name).click()
    return (await (await saving.value).path()).read_bytes()
