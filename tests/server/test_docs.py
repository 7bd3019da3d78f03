import asyncio
import os
import re

from aiohttp.test_utils import TestServer

from pev.server._openapi import describe
from pev.server._routes import ROUTES
from tests.server.support import Client
from tests.support import ROOT, blocks, park, require_program

PAGE = "docs/reference/http-api.md"
MANUAL = (ROOT / PAGE).read_text(encoding="utf-8")


def test_the_manual_names_each_route_and_no_other():
    [listing] = blocks(PAGE, "text")
    named = {
        (method, line.split()[0])
        for line in listing.splitlines()
        for method in re.findall("GET|POST|DELETE", line)
    }
    assert named == {(route.method, route.path) for route in ROUTES}
    assert set(re.findall(r"`(GET|POST|DELETE) (/\S+)`", MANUAL)) <= named


def test_the_openapi_document_has_what_the_manual_leaves_to_it():
    paths = describe(ROUTES)["paths"]
    for route in ROUTES:
        operation = paths[route.path][route.method.lower()]
        filters = {one["name"] for one in operation["parameters"] if one["in"] == "query"}
        assert filters == set(route.filters.__struct_encode_fields__ if route.filters else ())
        assert operation["summary"].endswith(".") and "\n" not in operation["summary"]
    assert "Last-Event-ID" in paths["/admin/events"]["get"]["description"]


async def test_the_curl_example_works(harness, url, operator, deploy):
    require_program("curl")
    run = await park(deploy)
    variables = {"PEV_URL": url, "PEV_TOKEN": operator.token, "RUN_ID": run.id, "no_proxy": "*"}
    script = "\n".join(blocks(PAGE, "sh"))
    shell = await asyncio.create_subprocess_exec(
        "sh", "-ec", script, env=os.environ | variables, stdout=asyncio.subprocess.PIPE
    )
    output, _ = await shell.communicate()
    assert shell.returncode == 0, output
    assert (await harness.run(run.id)).approved


async def test_the_mounting_example_works(configure):
    configure()
    proxied = {"X-Forwarded-Email": "ann@example.com", "X-Forwarded-Groups": "staff,approvers"}
    [source], names = blocks(PAGE, "python"), {}
    exec(source, names)
    async with TestServer(names["app"]) as server, Client(str(server.make_url("/pev"))) as http:
        assert await http.get("/health") == {"status": "ok"}
        await http.call("GET", "/auth/session", 401)
        session = await http.call("GET", "/auth/session", 200, headers=proxied)
    assert (session["name"], session["role"]) == ("ann@example.com", "operator")
