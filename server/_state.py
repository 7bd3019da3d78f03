"""What one application keeps between requests."""

from dataclasses import dataclass, field

from aiohttp import web

from pev import Harness
from pev.server._throttle import Throttle


@dataclass(frozen=True, slots=True)
class State:
    harness: Harness
    throttle: Throttle = field(default_factory=Throttle)


STATE = web.AppKey("pev", State)
