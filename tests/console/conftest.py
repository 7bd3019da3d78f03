"""The tests of one module share a browser, and so they and their fixtures share an event loop."""

from contextlib import AsyncExitStack

import pytest
import pytest_asyncio
from playwright.async_api import expect

import pev
from tests.console.support import DESKTOP, PHONE, chromium
from tests.server.conftest import deploy, write
from tests.server.support import serving
from tests.support import require_program

__all__ = ["deploy", "write"]

AT_A_DESK = {"viewport": DESKTOP, "timezone_id": "America/Los_Angeles"}
ON_A_PHONE = {"viewport": PHONE, "timezone_id": "Asia/Kathmandu"}

expect.set_options(timeout=30_000)


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def browser():
    async with chromium(require_program("chromium")) as started:
        yield started


@pytest.fixture
def settings():
    return {}


@pytest_asyncio.fixture(loop_scope="module")
async def harness(configure, settings):
    async with pev.Harness(configure(**settings)) as opened:
        yield opened


@pytest_asyncio.fixture(loop_scope="module")
async def url(harness):
    async with serving(harness) as address:
        yield address


@pytest_asyncio.fixture(loop_scope="module")
async def open_page(browser, harness, url):
    """Open the console, signed in with this role unless it is None. `context` makes it another
    tab of that browser.

    A script error, a breach of the security policy or a request to another origin fails the test.
    """
    faults = []

    def note_message(message):
        # Chromium logs each 4xx reply and lost connection, which some tests bring about.
        if message.type == "error" and "Failed to load resource" not in message.text:
            faults.append(message.text)

    async with AsyncExitStack() as stack:

        async def open_one(role="operator", base=url, context=None, **options):
            if context is None:
                context = await browser.new_context(**{**AT_A_DESK, **options})
                stack.push_async_callback(context.close)
            page = await context.new_page()
            page.on("pageerror", faults.append)
            page.on("dialog", faults.append)
            page.on("console", note_message)
            page.on("request", lambda sent: sent.url.startswith(base) or faults.append(sent.url))
            if role:
                await page.goto(f"{base}#token={await harness.create_token(f'the {role}', role)}")
                await page.get_by_text("Live", exact=True).wait_for()
            return page

        yield open_one
        assert faults == []


@pytest_asyncio.fixture(loop_scope="module")
async def page(open_page, request):
    return await open_page(**ON_A_PHONE if getattr(request, "param", None) == "phone" else {})
