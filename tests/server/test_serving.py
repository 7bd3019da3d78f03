import threading

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

import pev
from pev.server import create_app, serve
from tests.server.support import BUNDLES, Client, serving
from tests.support import until


async def test_a_taken_port_is_an_oserror(harness, url):
    with pytest.raises(OSError, match="in use"):
        await serve(harness, "127.0.0.1", int(url.rpartition(":")[2]))


async def test_a_port_out_of_range_is_an_oserror(harness):
    with pytest.raises(OSError, match="70000"):
        await serve(harness, "127.0.0.1", 70000)


async def test_the_harness_opens_and_closes_with_the_server(configure):
    before = set(threading.enumerate())
    harness = pev.Harness(configure())
    async with serving(harness):
        assert "pev-background" in {thread.name for thread in set(threading.enumerate()) - before}
    await until(lambda: set(threading.enumerate()) <= before)


@pytest.mark.parametrize("host_reads_first", [False, True])
async def test_it_works_mounted_under_a_prefix(harness, host_reads_first):
    @web.middleware
    async def read_first(request, handler):
        await request.read()
        return await handler(request)

    async def own_page(request):
        return web.Response(text="mine")

    if host_reads_first:
        host = web.Application(middlewares=[read_first])
    else:
        host = web.Application(client_max_size=10)
    host.router.add_get("/own", own_page)
    host.add_subapp("/tools/pev", create_app(harness))
    token = await harness.create_token("ops", "operator")
    async with TestServer(host) as server, Client(str(server.make_url("/tools/pev")), token) as ops:
        await ops.use_cookie()
        assert ops.response.cookies["pev_session"]["path"] == "/tools/pev/"
        assert (await ops.post(BUNDLES, {"title": "mounted"}, 201))["bundle"]["title"] == "mounted"
        await ops.get("/nothing", 404)
        async with ops.http.get(server.make_url("/own")) as response:
            assert "Content-Security-Policy" not in response.headers
