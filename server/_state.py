"""What one application keeps between requests."""

from dataclasses import dataclass, field
from weakref import WeakSet

import anyio
from aiohttp import web

from pev import Harness
from pev.server._throttle import Throttle


@dataclass(frozen=True, slots=True)
class State:
    harness: Harness
    throttle: Throttle = field(default_factory=Throttle)
    streams: WeakSet[anyio.CancelScope] = field(default_factory=WeakSet)
    """The scopes of the open event streams."""


STATE = web.AppKey("pev", State)
