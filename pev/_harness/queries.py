"""Checks the filters of a list, and the id of a record, as a caller gave them."""

from collections.abc import Mapping
from datetime import datetime
from functools import cache
from typing import Any, Literal, get_args, get_origin, get_type_hints

from pev.evidence import limits
from pev.evidence.decoding import decode, parse_time
from pev.evidence.errors import InvalidInput, NotFound
from pev.evidence.records.base import Stored
from pev.evidence.store import Query
from pev.evidence.values import encodable

Time = datetime | str | None


def query(
    kind: type[Stored],
    equal: Mapping[str, str | None],
    since: Time,
    until: Time,
    limit: int,
    cursor: str | None,
) -> Query:
    """A value that no record could have is an error, not an empty list."""
    if isinstance(limit, bool) or not isinstance(limit, int) or limit < 1:
        raise InvalidInput(f"limit: Give a whole number from 1 to {limits.PAGE_MAX}.")
    return Query(
        equal={
            name: encodable(decode(value, _type_of(kind, name), path=name))
            for name, value in equal.items()
            if value is not None
        },
        since=None if since is None else parse_time(since, "created_from_utc"),
        until=None if until is None else parse_time(until, "created_to_utc"),
        limit=min(limit, limits.PAGE_MAX),
        cursor=cursor,
    )


@cache
def _type_of(kind: type[Stored], name: str) -> Any:
    hint = get_type_hints(kind).get(name, str)
    return next((t for t in (hint, *get_args(hint)) if get_origin(t) is Literal), str)


def check_id(id: Any, what: str) -> str:
    if not isinstance(id, str):
        raise InvalidInput(f"Give the {what}'s id as text, not {type(id).__name__}.")
    if not id.isprintable() or len(id) > limits.NAME_CHARS:
        raise NotFound(f"There is no {what} with such an id.")
    return id
