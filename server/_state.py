"""What one application keeps between requests."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from weakref import WeakSet

import anyio
from aiohttp import web

from pev import Harness
from pev.evidence.records.access import Role
from pev.server._throttle import Throttle

Identify = Callable[[web.Request], Awaitable[tuple[str, Role] | None]]


@dataclass(frozen=True, slots=True)
class State:
    harness: Harness
    identify: Identify | None = None
    throttle: Throttle = field(default_factory=Throttle)
    streams: WeakSet[anyio.CancelScope] = field(default_factory=WeakSet)
    """The scopes of the open event streams."""


STATE = web.AppKey("pev", State)
