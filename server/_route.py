"""What a route declares, and what its handler is given."""

from collections.abc import Awaitable, Callable
from dataclasses import KW_ONLY, dataclass
from datetime import datetime
from typing import Any, Generic, Literal, TypeVar

from aiohttp import web

from pev import Harness
from pev.evidence.records.access import Role
from pev.evidence.records.base import Record
from pev.server._state import STATE

B = TypeVar("B")


@dataclass(frozen=True, slots=True)
class Caller:
    """A proved credential. `session` is the secret of the browser's cookie, if it has one."""

    name: str
    role: Role
    mode: Literal["browser-session", "bearer", "host"]
    session: str | None = None
    expires_at_utc: datetime | None = None


@dataclass(frozen=True, slots=True)
class Ask(Generic[B]):
    """A request that has passed its route's checks. `filters` are keywords for the harness."""

    request: web.Request
    _caller: Caller | None
    filters: dict[str, Any]
    body: B

    @property
    def harness(self) -> Harness:
        return self.request.app[STATE].harness

    @property
    def id(self) -> str:
        return self.request.match_info["id"]

    @property
    def caller(self) -> Caller:
        if self._caller is None:
            raise TypeError("A route with no role has no caller.")
        return self._caller

    @property
    def by(self) -> str:
        """The name that changes are recorded under."""
        return self.caller.name


@dataclass(frozen=True, slots=True)
class Route:
    """One operation. A `role` of None needs no credential; the handler's docstring describes it."""

    method: Literal["GET", "POST", "DELETE"]
    path: str
    role: Role | None
    handler: Callable[[Ask[Any]], Awaitable[object]]
    reply: Any
    _: KW_ONLY
    body: type[Record] | None = None
    filters: type[Record] | None = None
    status: int = 200
    media_type: str = "application/json"

    @property
    def name(self) -> str:
        return self.handler.__name__
