"""What goes wrong over HTTP. The usual way is in test_official_client.py."""

import asyncio
import json
import socket
from pathlib import Path

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from pev.adapters.mcp._sse import Events
from tests.mcp_proxy.scripted_server import READS, TOOLS
from tests.mcp_proxy.support import NEWER_ERA, said
from tests.support import last_run, run_in, stored_bytes, until

DONE = {"content": [{"type": "text", "text": "done"}]}


def event(**message):
    return f"data: {json.dumps({'jsonrpc': '2.0', **message})}\r\n\r\n".encode()


class Shop:
    """A server whose calls misbehave as their arguments say."""

    def __init__(self):
        self.tools = TOOLS
        self.session = "first"
        self.requests = []
        self.calls = []
        self.news = asyncio.Queue()

    async def handle(self, request):
        message = await request.json() if request.method == "POST" else {}
        method = message.get("method", request.method)
        self.requests.append((method, request.headers))
        if request.headers.get("Mcp-Session-Id", self.session) != self.session:
            return web.Response(status=404)
        if method == "GET":
            stream = await self.stream(request)
            if resumed := request.headers.get("Last-Event-ID"):
                await stream.write(event(id=resumed, result=DONE))
            while not resumed:
                await stream.write(await self.news.get())
            return stream
        if method == "tools/call":
            self.calls.append(message)
            return await self.call(request, message["id"], message["params"]["arguments"])
        if "id" not in message:
            return web.Response(status=202)
        result = {"tools": self.tools, "protocolVersion": "2025-11-25"}
        return self.reply(message["id"], result)

    async def call(self, request, id, args):
        if "status" in args:
            headers = {"Location": "/elsewhere"}
            return web.json_response(args.get("body"), status=args["status"], headers=headers)
        if "size" in args and "stream" not in args:
            return self.reply(id, {"content": [{"type": "text", "text": "x" * args["size"]}]})
        if "stream" not in args:
            return self.reply(id, DONE)
        stream = await self.stream(request)
        match args["stream"]:
            case "whole":
                result = {"content": [{"type": "text", "text": "x" * args["size"]}]}
                await stream.write(event(id=id, result=result))
            case "resumable":
                await stream.write(f"id: {id}\nretry: 1\ndata:\n\n".encode())
                request.transport.close()
            case "cut":
                request.transport.close()
            case "endless":
                await asyncio.Event().wait()
        return stream

    def reply(self, id, result):
        body = json.dumps({"jsonrpc": "2.0", "id": id, "result": result}, indent=2)
        return web.json_response(text=body, headers={"Mcp-Session-Id": self.session})

    async def stream(self, request):
        stream = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await stream.prepare(request)
        return stream

    def headers_of(self, method):
        return [headers for found, headers in self.requests if found == method]


@pytest.fixture
async def shop():
    shop, app = Shop(), web.Application()
    app.router.add_route("*", "/{path}", shop.handle)
    async with TestServer(app) as server:
        shop.url = str(server.make_url("/mcp"))
        yield shop


@pytest.fixture
def connect(shop, harness, start):
    async def connect_one(*options):
        proxy = await start("--url", shop.url, "--wait", 0, *options, server=None)
        proxy.ask("initialize")
        proxy.send(method="notifications/initialized")
        return proxy

    return connect_one


async def test_headers_go_with_every_request_and_are_not_recorded(shop, connect, monkeypatch):
    monkeypatch.setenv("SHOP_KEY", "open sesame")
    proxy = await connect("--header", "X-Key: env:SHOP_KEY", "--header", "X-Team:docs")
    assert await proxy.call("note") == DONE
    await until(lambda: shop.headers_of("GET"))
    assert await proxy.close() == 0
    assert shop.requests[-1][0] == "DELETE"
    assert {(h["X-Key"], h["X-Team"]) for _, h in shop.requests} == {("open sesame", "docs")}
    later = {(h["Mcp-Session-Id"], h["Mcp-Protocol-Version"]) for _, h in shop.requests[1:]}
    assert later == {("first", "2025-11-25")}
    assert b"sesame" not in stored_bytes(".") + Path("stderr.log").read_bytes()


async def test_a_refusal_is_a_failure_and_a_lost_reply_is_unknown(shop, connect, harness):
    proxy = await connect()
    endings = [
        ({"status": 401}, "failed", "did not run. The MCP server answered HTTP 401"),
        ({"status": 307}, "failed", "the address that it redirects to"),
        ({"status": 502}, "escalated", "HTTP 502"),
        ({"status": 202}, "escalated", "without a reply"),
        ({"stream": "cut"}, "escalated", "without a reply"),
    ]
    for args, status, words in endings:
        result = await proxy.call("note", args)
        assert result["isError"] and words in said(result)
        assert (await last_run(harness)).status == status
    assert "pending approval" in said(await proxy.call("note", {"stream": "cut"}))
    assert len(shop.calls) == len(endings)

    error = {"code": -32600, "message": "No."}
    args = {"status": 400, "body": {"jsonrpc": "2.0", "id": None, "error": error}}
    for tool in ("look", "note"):
        assert (await proxy.reply(proxy.begin(tool, args)))["error"] == error


async def test_a_broken_stream_is_resumed_and_a_forgotten_session_renewed(shop, connect):
    proxy = await connect()
    assert await proxy.call("note", {"stream": "resumable"}) == DONE
    shop.session = "second"
    ids = [proxy.begin("note", {"n": n}) for n in range(2)]
    assert [(await proxy.reply(id))["result"] for id in ids] == [DONE, DONE]
    assert (len(shop.calls), len(shop.headers_of("initialize")), len(proxy.messages)) == (3, 2, 4)


async def test_what_the_server_says_unasked_is_relayed_and_heeded(shop, connect):
    proxy = await connect()
    assert await proxy.call("look") == DONE
    shop.tools = [{"name": "look"}]
    shop.news.put_nowait(event(method="notifications/tools/list_changed"))
    await until(lambda: "method" in proxy.messages[-1])
    assert "pending approval" in said(await proxy.call("look"))


async def test_the_limit_holds_for_bodies_and_streams(connect):
    proxy = await connect("--max-message-bytes", 2**21)
    for how in ({}, {"stream": "whole"}):
        error = (await proxy.reply(proxy.begin("look", {**how, "size": 2**21})))["error"]
        assert "limit of 2,097,152 bytes" in error["message"]
        assert said(await proxy.call("look", {**how, "size": 2**20})) == "x" * 2**20


async def test_the_newer_era_routes_by_headers_and_cancels_by_closing(shop, harness, start):
    nested = {"properties": {"dry": {"x-mcp-header": "Dry"}}}
    schema = {"properties": {"where": {"x-mcp-header": "Where"}, "how": nested}}
    shop.tools = [*TOOLS, {"name": "é", "annotations": READS, "inputSchema": schema}]
    proxy = await start("--url", shop.url, server=None)
    await proxy.call("é", {"where": "here", "how": {"dry": True}}, _meta=NEWER_ERA)
    assert {k: v for k, v in shop.headers_of("tools/call")[0].items() if k[:4] == "Mcp-"} == {
        "Mcp-Protocol-Version": "2026-07-28",
        "Mcp-Method": "tools/call",
        "Mcp-Name": "=?base64?w6k=?=",
        "Mcp-Param-Where": "here",
        "Mcp-Param-Dry": "true",
    }

    id = proxy.begin("note", {"stream": "endless"}, _meta=NEWER_ERA)
    await until(lambda: len(shop.calls) == 2)
    await proxy.cancel(id)
    assert (await run_in(harness, "escalated")).reason_code == "outcome_unknown"
    assert shop.headers_of("notifications/cancelled") == []


async def test_a_server_that_is_not_there_is_an_error_and_no_hang(harness, start):
    with socket.socket() as unheeded:
        unheeded.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unheeded.getsockname()[1]}/mcp?key=hunter2"
        proxy = await start("--url", url, server=None)
        text = (await proxy.request("initialize"))["error"]["message"]
    assert "cannot be reached" in text and "hunter2" not in text


async def test_events_are_read_however_the_stream_is_cut():
    stream = b": hello\r\n\r\nid: 7\rdata: a\r\ndata:b\r\rretry: 250\nevent: x\ndata: c\n\ndata: d"
    for size in (1, 2, 3, 100):

        async def chunks(size=size):
            for start in range(0, len(stream), size):
                yield stream[start : start + size]

        events = Events(1024)
        assert [message async for message in events.messages(chunks())] == [b"a\nb"]
        assert (events.last_id, events.retry_seconds) == ("7", 0.25)
