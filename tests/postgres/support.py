import asyncio
from contextlib import asynccontextmanager, suppress

import pev
from pev.evidence import Event


def harness_at(url, **keys):
    store = {"url": url, **keys.pop("store", {})}
    return pev.Harness(
        {"harness": {"executionMode": "plan-execute-verify", "store": store, **keys}}
    )


async def put(store, *records, **options):
    event = Event(kind="test", subject=records[0].id, at_utc=store.now())
    await store.commit(event, records, **options)


class Relay:
    """Stands between a store and the test's own server, and can lose what passes."""

    def __init__(self, port):
        self._target = port
        self._sockets = []
        self.is_down = False
        self.loses = None
        """What to lose of the next commit: its `request` or its `reply`."""
        self.lost = 0
        self.held = []
        """Requests that were lost, each with its connection to the server, which is still open."""

    def cut(self):
        for writer in self._sockets:
            writer.close()

    async def _serve(self, client_in, client):
        if self.is_down:
            client.close()
            return
        server_in, server = await asyncio.open_connection("127.0.0.1", self._target)
        self._sockets += [client, server]
        mute = False

        async def up():
            nonlocal mute
            while data := await client_in.read(65536):
                if self.loses and b'"ends_turn"' in data:
                    mute, what, self.loses = True, self.loses, None
                    self.lost += 1
                    if what == "request":
                        self.held.append((data, server))
                        client.close()
                        return
                server.write(data)
            server.close()

        async def down():
            while (data := await server_in.read(65536)) and not mute:
                client.write(data)
            client.close()
            server.close()

        await asyncio.gather(up(), down(), return_exceptions=True)


@asynccontextmanager
async def relay_to(port):
    relay = Relay(port)
    server = await asyncio.start_server(relay._serve, "127.0.0.1", 0)
    relay.port = server.sockets[0].getsockname()[1]
    try:
        yield relay
    finally:
        server.close()
        with suppress(OSError):
            relay.cut()
