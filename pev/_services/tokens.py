"""Tokens and browser sessions for the admin server. Only hashes of their secrets are stored."""

import secrets
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from hashlib import sha256

from msgspec.structs import replace

from pev._run.engine import Engine
from pev._services._limits import SESSION_SECONDS
from pev._services.decisions import decider
from pev.evidence import limits
from pev.evidence.decoding import decode
from pev.evidence.errors import AlreadyExists, Conflict, NotFound
from pev.evidence.intake import check_name
from pev.evidence.journal import Event
from pev.evidence.records.access import Role, Token
from pev.evidence.records.base import new_id
from pev.evidence.store import Query, Store, every


@dataclass(frozen=True, slots=True)
class Session:
    """A signed-in browser. It ends when it expires, or when its token is revoked."""

    secret: str = field(repr=False)
    token: Token
    expires_at_utc: datetime


def _hash(secret: str) -> str:
    # The secrets are 256 random bits, so a slow hash would add nothing.
    return sha256(secret.encode(errors="backslashreplace")).hexdigest()


def _usable(token: Token | None) -> Token | None:
    return replace(token, secret_hash="") if token and not token.revoked_at_utc else None


async def create_token(engine: Engine, name: str, role: Role, by: str | None) -> str:
    secret = f"pevt_{secrets.token_hex(32)}"
    token = Token(
        id=new_id("tok"),
        revision=1,
        name=check_name(name, "name"),
        role=decode(role, Role, path="role"),  # type: ignore[arg-type]
        secret_hash=_hash(secret),
        created_at_utc=engine.store.now(),
    )
    try:
        await _save(engine.store, token, "token_created", by)
    except Conflict:
        raise AlreadyExists(
            f"There is already a token named {name}. Revoke it, or choose another name."
        ) from None
    return secret


async def tokens(engine: Engine) -> list[Token]:
    return [replace(t, secret_hash="") async for t in every(engine.store, Token, Query())]


async def revoke_token(engine: Engine, name: str, by: str | None) -> Token:
    missing = NotFound(f"There is no live token named {check_name(name, 'name')}.")
    named = await engine.store.page(Token, Query({"name": name}, limit=limits.PAGE_MAX))
    live = next((token for token in named if not token.revoked_at_utc), None)
    if live is None:
        raise missing
    token = replace(live, revision=live.revision + 1, revoked_at_utc=engine.store.now())
    try:
        await _save(engine.store, token, "token_revoked", by)
    except Conflict:
        raise missing from None
    return replace(token, secret_hash="")


async def authenticate(engine: Engine, secret: str) -> Token | None:
    found = await engine.store.page(Token, Query({"secret_hash": _hash(secret)}))
    return _usable(found[0] if found else None)


async def open_session(engine: Engine, token: Token) -> Session:
    secret = secrets.token_hex(32)
    expires = engine.store.now() + timedelta(seconds=SESSION_SECONDS)
    await engine.store.put_session(_hash(secret), token.id, expires)
    return Session(secret, token, expires)


async def session(engine: Engine, secret: str) -> Session | None:
    found = await engine.store.get_session(_hash(secret))
    token = found and _usable(await engine.store.get(Token, found[0]))
    return Session(secret, token, found[1]) if found and token else None


async def close_session(engine: Engine, secret: str) -> None:
    await engine.store.delete_session(_hash(secret))


async def _save(store: Store, token: Token, kind: str, by: str | None) -> None:
    event = Event(kind=kind, subject=token.id, at_utc=store.now(), by=decider(by))
    await store.commit(event, [token])
