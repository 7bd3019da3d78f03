"""`pev serve` and `pev token`."""

import asyncio
import re
import signal
import socket

import aiohttp
import pytest

import pev
from tests.cli.support import parsed


async def test_a_token_is_printed_alone_listed_and_revoked(cli, harness):
    printed = (await cli("token", "create", "--name", "ci", "--role", "viewer")).stdout
    secret = printed.removesuffix("\n")
    assert (await harness.authenticate(secret)).role == "viewer"
    await cli("token", "create", "--name", "ci", "--role", "viewer", status=1)
    assert "secretHash" not in parsed(await cli("token", "list", "--json"))["items"][0]
    await cli("token", "revoke", "ci")
    assert await harness.authenticate(secret) is None
    assert re.search("ci +viewer +revoked", (await cli("token", "list")).stdout)
    await cli("token", "revoke", "--name", "ci", status=1)


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
async def test_serve_answers_as_the_cli_does_and_stops_cleanly(cli, harness, park, spawn, stop):
    await park()
    server = spawn("from pev.cli import main; main()", "serve", "--port", 0)
    url = (await asyncio.to_thread(server.stdout.readline)).split()[-1]
    headers = {"Authorization": f"Bearer {await harness.create_token('ci', 'viewer')}"}
    async with aiohttp.request("GET", f"{url}/admin/harness/pev/runs", headers=headers) as reply:
        assert await reply.json() == parsed(await cli("runs", "--json"))
    server.send_signal(stop)
    assert await asyncio.to_thread(server.wait) == 0
    assert "pev token create" in server.stdout.read()


async def test_a_port_in_use_is_named(harness, screen):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        said = await screen("-m", "pev", "serve", "--port", port).end(status=1)
    assert f"port {port}" in said
    assert "--port" in said


async def test_runs_are_listed_by_actor_and_by_need(cli, harness):
    for actor in ("ann", "bob"):
        with pev.context(actor_id=actor):
            await harness.execute(f"by_{actor}", {}, dict)
    [run] = parsed(await cli("runs", "--actor", "ann", "--json"))["items"]
    assert run["toolName"] == "by_ann"
    assert parsed(await cli("runs", "--to-resolve", "--json"))["items"] == []
