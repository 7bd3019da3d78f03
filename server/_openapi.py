"""Describes a table of routes as an OpenAPI 3.1 document."""

import inspect
from collections.abc import Sequence
from http import HTTPStatus
from importlib.metadata import version
from typing import Any

import msgspec

from pev.evidence.proofs.receipts import Receipt
from pev.server._auth import COOKIE, CSRF_HEADER
from pev.server._bodies import Optional
from pev.server._replies import Failure
from pev.server._route import Route

Json = dict[str, Any]

_JSON = "application/json"
_SCHEMES = {
    "token": {"type": "http", "scheme": "bearer"},
    "session": {"type": "apiKey", "in": "cookie", "name": COOKIE},
    "csrf": {"type": "apiKey", "in": "header", "name": CSRF_HEADER},
}


def describe(routes: Sequence[Route]) -> Json:
    used = (kind for route in routes for kind in (route.reply, route.body, route.filters) if kind)
    kinds = list(dict.fromkeys([Failure, *used]))
    found, components = msgspec.json.schema_components(
        kinds, ref_template="#/components/schemas/{name}"
    )
    schemas = dict(zip(kinds, found, strict=True))
    paths: dict[str, Json] = {}
    for route in routes:
        operation = _operation(route, schemas)
        if route.filters:
            operation["parameters"] += _filters(components[route.filters.__name__])
        paths.setdefault(route.path, {})[route.method.lower()] = operation
    filters = {route.filters.__name__ for route in routes if route.filters}
    return {
        "openapi": "3.1.0",
        "info": {"title": "pev admin API", "version": version("pev-harness")},
        "servers": [{"url": "."}],
        "paths": paths,
        "components": {
            "schemas": {name: schema for name, schema in components.items() if name not in filters},
            "securitySchemes": _SCHEMES,
        },
    }


def _operation(route: Route, schemas: dict[Any, Json]) -> Json:
    def response(status: int, media_type: str, kind: Any) -> Json:
        content = {media_type: {"schema": schemas[kind]}}
        return {"description": HTTPStatus(status).phrase, "content": content}

    session: Json = {"session": []} if route.method == "GET" else {"session": [], "csrf": []}
    identifier = {"name": "id", "in": "path", "required": True, "schema": {"type": "string"}}
    summary, *details = (inspect.getdoc(route.handler) or "").split("\n\n")
    needs = f"Needs the {route.role} role." if route.role else "Needs no credential."
    operation: Json = {
        "operationId": route.name,
        "summary": summary,
        "description": "\n\n".join([*details, needs]),
        "security": [{"token": []}, session] if route.role else [],
        "parameters": [identifier] if "{id}" in route.path else [],
        "responses": {
            str(route.status): response(route.status, route.media_type, route.reply),
            **{str(status): response(status, _JSON, Failure) for status in _errors(route)},
        },
    }
    if route.body:
        operation["requestBody"] = {
            "required": not issubclass(route.body, Optional),
            "content": {_JSON: {"schema": schemas[route.body]}},
        }
    return operation


def _errors(route: Route) -> list[int]:
    mutates = route.method != "GET"
    possible = {
        400: route.body or route.filters,
        401: route.role or mutates,
        403: mutates or route.role == "operator",
        404: "{id}" in route.path,
        409: route.method == "POST" and route.role,
        413: route.body or route.reply is Receipt,
        429: route.role or mutates,
        503: True,
    }
    return [status for status, can in possible.items() if can]


def _filters(schema: Json) -> list[Json]:
    return [
        {"name": name, "in": "query", "schema": field}
        for name, field in schema["properties"].items()
    ]
