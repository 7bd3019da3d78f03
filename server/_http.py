"""Reads requests and writes replies, errors included, as JSON."""

import logging
from collections.abc import Mapping
from typing import Any

import msgspec
from aiohttp import web
from aiohttp.typedefs import Handler
from msgspec.structs import replace

from pev import Forbidden
from pev.errors import Escalated, InvalidTransition
from pev.evidence import limits
from pev.evidence.decoding import JsonObject, decode, nearest, parse_json
from pev.evidence.errors import (
    AlreadyExists,
    InvalidInput,
    NotFound,
    PevError,
    StoreError,
    TooLarge,
)
from pev.evidence.intake import read_record
from pev.evidence.proofs.errors import CannotSign, NotProved
from pev.evidence.records.base import Record
from pev.server._bodies import Approval, Exact, Optional
from pev.server._replies import Failure, FailureCode
from pev.server._route import Route

log = logging.getLogger("pev.server")

_STATUSES: dict[type[PevError], int] = {
    InvalidInput: 400,
    Forbidden: 403,
    NotFound: 404,
    AlreadyExists: 409,
    InvalidTransition: 409,
    Escalated: 409,  # an undo that broke off
    TooLarge: 413,
    StoreError: 503,
    CannotSign: 503,
    NotProved: 503,
}
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'; trusted-types 'none'"
)
_SAFETY_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": _POLICY,
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
}


class Refusal(Exception):
    """An error that is HTTP's own, and not the harness's."""

    def __init__(
        self,
        status: int,
        text: str,
        headers: Mapping[str, str] | None = None,
        *,
        code: FailureCode | None = None,
    ) -> None:
        super().__init__(text)
        self.status = status
        self.headers = headers or {}
        self.code = code


def as_json(reply: object, status: int = 200) -> web.Response:
    return web.json_response(body=msgspec.json.encode(reply), status=status)


async def read_body(request: web.Request, route: Route) -> tuple[Any, list[str]]:
    """The body, and a warning for each key of it that is dropped."""
    assert route.body is not None
    if request.query:  # to ignore `?dryRun=true` would undo the run
        raise InvalidInput("This route takes no query. Send its fields in a JSON body.")
    data = await _read(request)
    if data.strip():
        if issubclass(route.body, Exact):
            return decode(parse_json(data), route.body, strict=True), []
        body, warnings = read_record(parsed := parse_json(data), route.body)
        return _with_exact_args(body, parsed) if isinstance(body, Approval) else body, warnings
    if issubclass(route.body, Optional):
        return route.body(), []
    raise InvalidInput("The request has no body. Send a JSON object.")


def _with_exact_args(body: Approval, parsed: Mapping[str, Any]) -> Approval:
    """To drop a null or a misspelt key, as elsewhere, would approve the call without the change."""
    for key, value in parsed.items():
        if key.casefold() == "args":
            body = replace(body, args=msgspec.to_builtins(value))
        elif nearest(key, ("args", "arguments", "edit", "changes"), 0.75):
            raise InvalidInput(f"{key[:50]}: Give the changed arguments under args.")
    return body


async def _read(request: web.Request) -> bytes:
    if not request.can_read_body:
        return await request.read()  # empty, or already read by the host's middleware
    # `request.read()` would apply the limit of the application that this one is mounted in.
    data = bytearray()
    try:
        while len(data) <= limits.INPUT_BYTES and (chunk := await request.content.readany()):
            data += chunk
    except (web.RequestPayloadError, ConnectionError):
        raise InvalidInput(
            "The body is cut short, or does not match its Content-Encoding. Send it again."
        ) from None
    if len(data) > limits.INPUT_BYTES:
        raise TooLarge(f"The body is over the limit of {limits.INPUT_BYTES:,} bytes. Send less.")
    return bytes(data)


def read_filters(request: web.Request, kind: type[Record]) -> dict[str, Any]:
    """A misspelt filter is refused: to ignore it would answer another question than was asked."""
    # Forms send their blank fields, and some clients add `_` to defeat caches.
    given = [(key, value) for key, value in request.query.items() if value and key != "_"]
    filters = msgspec.structs.asdict(decode(JsonObject(given), kind, strict=True))
    if "limit" in filters:
        filters["limit"] = max(1, min(filters["limit"], limits.PAGE_MAX))
    return filters


@web.middleware
async def errors_as_json(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except Refusal as error:
        return _failure(error.status, str(error), error.headers, error.code)
    except web.HTTPNotFound:
        return _failure(404, "There is no such route. openapi.json lists them all.")
    except web.HTTPMethodNotAllowed as error:
        allowed = ", ".join(sorted(error.allowed_methods))
        return _failure(405, f"This route takes {allowed}, not {error.method}.", {"Allow": allowed})
    except web.HTTPException:
        raise
    except Exception as error:
        if request.writer.output_size:
            raise  # a stream has begun, and only a broken connection can say that it is not whole
        for kind in type(error).__mro__:
            if kind in _STATUSES:
                return _failure(_STATUSES[kind], str(error))
        log.exception("%s %r failed", request.method, request.path)
        return _failure(500, "The server failed. Its log has the cause.")


def _failure(
    status: int,
    text: str,
    headers: Mapping[str, str] | None = None,
    code: FailureCode | None = None,
) -> web.Response:
    text = text.encode(errors="backslashreplace").decode()
    response = as_json(Failure(success=False, message=text, error=text, code=code), status)
    response.headers.update(headers or {})
    return response


async def add_safety_headers(_: web.Request, response: web.StreamResponse) -> None:
    for name, value in _SAFETY_HEADERS.items():
        response.headers.setdefault(name, value)
