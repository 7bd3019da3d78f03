"""Probes for supervisors, load balancers and Prometheus."""

from aiohttp import web

from pev.evidence.errors import StoreError
from pev.server._http import Refusal, log
from pev.server._replies import Health
from pev.server._route import Ask


async def health(ask: Ask[None]) -> Health:
    """The same as `/health/ready`."""
    return await ready(ask)


async def live(ask: Ask[None]) -> Health:
    """Answer whenever the process does."""
    return Health(status="ok")


async def ready(ask: Ask[None]) -> Health:
    """Answer 200 if the store can be read, and 503 if not."""
    try:
        await ask.harness.journal(limit=1)
    except StoreError as error:
        # The cause may name a path, and anyone can ask.
        log.error("The store is not ready: %s", error)
        raise Refusal(503, "The store cannot be read. The server's log has the cause.") from None
    return Health(status="ok")


async def metrics(ask: Ask[None]) -> web.Response:
    """Give the store's figures, in Prometheus's text format."""
    text = await ask.harness.metrics()
    return web.Response(text=text, content_type="text/plain")
