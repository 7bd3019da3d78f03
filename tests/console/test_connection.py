import asyncio

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer
from playwright.async_api import expect

from pev.server import create_app
from tests.console.support import button
from tests.server.support import park, serving

pytestmark = pytest.mark.asyncio(loop_scope="module")


async def test_a_sign_in_link_leaves_no_token_in_the_address_or_history(page, url):
    assert page.url == f"{url}/#/inbox"
    await page.go_back()
    assert "token" not in page.url


async def test_a_link_to_a_run_opens_it_after_signing_in(harness, open_page, url, deploy):
    page = await open_page(None)
    await page.goto(f"{url}/#/runs/{(await park(deploy)).id}")
    await page.get_by_label("Token").fill(await harness.create_token("ops", "viewer"))
    await page.keyboard.press("Enter")
    await expect(page.get_by_role("heading", level=1)).to_have_text("Run deploy")


async def test_revoking_the_token_signs_the_page_out(harness, page, deploy):
    await park(deploy, "a private target")
    await expect(page.get_by_role("article")).to_be_visible()
    await harness.revoke_token("the operator")
    await expect(page.get_by_label("Token")).to_be_visible()
    await expect(page.locator("body")).not_to_contain_text("a private target")


async def test_the_page_survives_a_restart_of_the_server(harness, open_page, deploy):
    await park(deploy, "first")
    async with serving(harness) as url:
        page = await open_page(base=url)
        await page.get_by_label("Reason").fill("half typed")
    await expect(page.get_by_role("alert")).to_contain_text("may be out of date")
    await park(deploy, "second")
    async with serving(harness, int(url.rpartition(":")[2])):
        await expect(page.locator(".queue li")).to_have_count(2)
        await expect(page.get_by_text("Live", exact=True)).to_be_visible()
        await expect(page.get_by_role("alert")).to_have_count(0)
        await expect(page.get_by_label("Reason")).to_have_value("half typed")


async def test_the_console_works_mounted_under_a_prefix(harness, open_page, deploy):
    host = web.Application()
    host.add_subapp("/tools/pev", create_app(harness))
    async with TestServer(host) as server:
        page = await open_page(base=str(server.make_url("/tools/pev")))
        call = asyncio.create_task(deploy())
        await button(page, "Approve").click()
        assert await call == "deployed staging"


async def test_the_page_comes_with_a_strict_policy(open_page, url):
    page = await open_page(None)
    policy = (await page.goto(url)).headers["content-security-policy"]
    assert "default-src 'none'" in policy
    assert "require-trusted-types-for 'script'" in policy
    assert "unsafe" not in policy
