import asyncio
import json
import sys
from itertools import count
from pathlib import Path

from tests.support import until

PEV_MCP = [sys.executable, "-m", "pev", "mcp"]
SERVER = [sys.executable, "-S", str(Path(__file__).with_name("scripted_server.py"))]
NEWER_ERA = {
    "io.modelcontextprotocol/protocolVersion": "2026-07-28",
    "io.modelcontextprotocol/clientCapabilities": {},
}


class Peer:
    """A client in bare JSON-RPC. `lines` has all that the proxy has written."""

    def __init__(self, process):
        self.process = process
        self.lines = []
        self.messages = []
        self._ids = count(1)
        self._reader = asyncio.create_task(self._read())

    async def _read(self):
        async for line in self.process.stdout:
            self.lines.append(line.rstrip(b"\n"))
            self.messages.append(json.loads(line))

    def write(self, line):
        self.process.stdin.write((line if isinstance(line, bytes) else line.encode()) + b"\n")

    def send(self, **message):
        self.write(json.dumps({"jsonrpc": "2.0", **message}))

    def ask(self, method, **params):
        self.send(id=(id := next(self._ids)), method=method, params=params)
        return id

    def begin(self, name, args=None, **params):
        return self.ask("tools/call", name=name, arguments=args or {}, **params)

    async def cancel(self, id, reason="The user pressed Escape."):
        self.send(method="notifications/cancelled", params={"requestId": id, "reason": reason})

    def replies(self, id):
        single = [message for message in self.messages if isinstance(message, dict)]
        return [found for found in single if "method" not in found and found["id"] == id]

    async def reply(self, id):
        return (await until(lambda: self.replies(id)))[0]

    async def request(self, method, **params):
        return await self.reply(self.ask(method, **params))

    async def call(self, name, args=None, **params):
        return (await self.reply(self.begin(name, args, **params)))["result"]

    async def ended(self):
        """The exit status. It fails if any line of output was not JSON."""
        await self._reader
        return await self.process.wait()

    async def close(self):
        self.process.stdin.close()
        return await self.ended()


def said(result):
    return result["content"][0]["text"]


def received_lines():
    log = Path("received.log")
    return log.read_text(encoding="utf-8").split("\n")[:-1] if log.exists() else []


def received(method):
    """What the scripted server has got of this method."""
    messages = map(json.loads, received_lines())
    return [
        found for found in messages if isinstance(found, dict) and found.get("method") == method
    ]


def calls():
    return received("tools/call")


def offer(tools, **more):
    """Change what the scripted server lists."""
    Path("listing.json").write_text(json.dumps({"tools": tools, **more}))
