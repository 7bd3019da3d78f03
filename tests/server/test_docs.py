import asyncio
import os
import re

from aiohttp.test_utils import TestServer

from pev.server._routes import ROUTES
from tests.server.support import Client, park
from tests.support import ROOT, require_program

MANUAL = (ROOT / "docs/reference/http-api.md").read_text(encoding="utf-8")


def examples(language):
    return re.findall(rf"^```{language}\n(.*?)^```", MANUAL, re.DOTALL | re.MULTILINE)


def test_the_manual_names_each_route_and_filter_and_no_other_route():
    named = set(re.findall(r"`(GET|POST|DELETE) (/\S+)`", MANUAL))
    assert named == {(route.method, route.path) for route in ROUTES}
    for route in ROUTES:
        for name in route.filters.__struct_encode_fields__ if route.filters else ():
            assert re.search(rf"`{name}[`=]", MANUAL), name


async def test_the_curl_examples_work(harness, url, operator, deploy):
    require_program("curl")
    run = await park(deploy)
    variables = {"PEV_URL": url, "PEV_TOKEN": operator.token, "RUN_ID": run.id, "no_proxy": "*"}
    script = "\n".join(examples("sh"))
    shell = await asyncio.create_subprocess_exec(
        "sh", "-ec", script, env=os.environ | variables, stdout=asyncio.subprocess.PIPE
    )
    output, _ = await shell.communicate()
    assert shell.returncode == 0, output
    assert (await harness.run(run.id)).approved
    assert len(await harness.grants()) == 1
    assert b'"type":"evidence_bundle"' in output


async def test_the_mounting_examples_work(configure):
    configure()
    proxied = {"X-Forwarded-Email": "ann@example.com", "X-Forwarded-Groups": "staff,approvers"}
    for source, status in zip(examples("python"), (401, 200), strict=True):
        names = {}
        exec(source, names)
        async with TestServer(names["app"]) as server, Client(str(server.make_url("/pev"))) as http:
            assert await http.get("/health") == {"status": "ok"}
            session = await http.call("GET", "/auth/session", status, headers=proxied)
    assert (session["name"], session["role"]) == ("ann@example.com", "operator")
