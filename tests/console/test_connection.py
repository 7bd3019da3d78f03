import asyncio
import signal

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer
from playwright.async_api import expect

import pev
from pev.server import create_app
from tests.console.support import button, visit
from tests.server.support import serving
from tests.support import park

pytestmark = pytest.mark.asyncio(loop_scope="module")

SERVER = """
    import asyncio, pev, pev.server

    asyncio.run(pev.server.serve(pev.Harness(), "127.0.0.1", 0, lambda url: print(url, flush=True)))
"""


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
    await expect(page.get_by_role("main")).to_contain_text("its token was revoked")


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


async def test_a_server_that_stands_still_is_shown_as_such(harness, open_page, spawn, deploy):
    run = await park(deploy)
    server = spawn(SERVER)
    page = await open_page(base=(await asyncio.to_thread(server.stdout.readline)).strip())
    await page.clock.install()
    server.send_signal(signal.SIGSTOP)
    try:
        await button(page, "Approve").click()
        await expect(page.get_by_text("Sending your approval")).to_be_visible()
        await expect(button(page, "Reject")).to_be_disabled()
        await page.clock.fast_forward(4000)
        await expect(page.get_by_text("No answer")).to_be_visible()
        await page.clock.fast_forward(15_000)
        await expect(page.get_by_role("article")).to_contain_text("may still take effect")
        await expect(button(page, "Reject")).to_be_enabled()
    finally:
        server.send_signal(signal.SIGCONT)
    await expect(page.get_by_text("Live", exact=True)).to_be_visible()
    assert (await harness.run(run.id)).status == "awaiting_approval"


async def test_two_consoles_on_one_host_each_keep_their_session(page, open_page, tmp_path):
    settings = {"executionMode": "plan-execute-verify", "store": {"url": str(tmp_path / "o.db")}}
    other = pev.Harness({"harness": settings})
    async with serving(other) as url:
        tab = await open_page(None, base=url, context=page.context)
        await tab.goto(f"{url}/#token={await other.create_token('elsewhere', 'viewer')}")
        await expect(tab.locator(".who")).to_contain_text("elsewhere")
        await button(tab, "Sign out").click()
        await tab.get_by_label("Token").wait_for()
    await page.reload()
    await expect(page.locator(".who")).to_contain_text("the operator")


async def test_a_sign_in_from_another_tab_is_explained(harness, page, url, deploy):
    async def sign_in_elsewhere(token):
        await page.context.request.post(f"{url}/auth/session", data={"accountToken": token})

    first, second = await park(deploy, 1), await park(deploy, 2)
    night = await harness.create_token("night", "operator")
    await sign_in_elsewhere(night)
    await button(page, "Approve").click()
    await expect(page.locator("#toast")).to_contain_text("signed this browser in as night")
    assert not (await harness.run(first.id)).approved

    await sign_in_elsewhere(night)  # the same person again is no reason to refuse
    await visit(page, f"#/inbox/{second.id}")
    await button(page, "Approve").click()
    await expect(page.get_by_role("article")).to_contain_text("Approved by night.")


async def test_the_hosts_sign_in_needs_no_token(harness, open_page, deploy):
    async def identify(request):
        return request.headers["X-User"], "operator"

    await park(deploy)
    async with TestServer(create_app(harness, identify=identify)) as server:
        url = str(server.make_url("/"))
        page = await open_page(None, base=url, extra_http_headers={"X-User": "ann"})
        await page.goto(url)
        await button(page, "Approve").click()
        await expect(page.get_by_role("article")).to_contain_text("Approved by ann.")
        await expect(button(page, "Sign out")).to_have_count(0)
