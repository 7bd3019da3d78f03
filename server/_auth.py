"""Proves who is calling, by bearer token or session cookie, and signs browsers in and out."""

import hmac
from email.utils import format_datetime

from aiohttp import web

from pev.evidence.records.access import Role, Token
from pev.server._bodies import SignIn
from pev.server._http import Refusal, as_json, log
from pev.server._replies import Done, Identity
from pev.server._route import Ask, Caller
from pev.server._state import STATE

COOKIE = "pev_session"
CSRF_HEADER = "X-CSRF-Token"


async def admit(request: web.Request, role: Role) -> Caller:
    """The caller, if they may make this request of a route that needs `role`."""
    caller = await _identify(request)
    if role == "operator" and caller.token.role != "operator":
        raise Refusal(403, "A viewer's token only reads. Use an operator's token.")
    if caller.session is not None and request.method != "GET":
        sent = request.headers.get(CSRF_HEADER, "").encode(errors="replace")
        if not hmac.compare_digest(sent, _csrf_token(caller.session).encode()):
            raise Refusal(403, f"Send this session's csrfToken in the {CSRF_HEADER} header.")
    return caller


async def still_admitted(ask: Ask[None]) -> bool:
    """Whether the credential that began a long request holds even now."""
    if ask.caller.session is not None:
        return await ask.harness.session(ask.caller.session) is not None
    return await ask.harness.authenticate(_bearer(ask.request) or "") is not None


async def sign_in(ask: Ask[SignIn]) -> web.Response:
    """Exchange a token for a session cookie."""
    request = ask.request
    # Another site could otherwise sign a visitor in under a name of its own choosing.
    if request.headers.get("Sec-Fetch-Site") in ("cross-site", "same-site"):
        raise Refusal(403, "A page of another site cannot sign in. Open the console itself.")
    secret = ask.body.account_token or _bearer(request)
    if not secret:
        raise _unauthorized('Send {"accountToken": TOKEN}.')
    session = await ask.harness.open_session(await _check_token(request, secret.strip()))
    response = as_json(_identity(Caller(session.token, session.secret, session.expires_at_utc)))
    # Behind a proxy that ends TLS, only the headers tell that the browser uses it.
    hints = (request.headers.get(name, "") for name in ("Origin", "X-Forwarded-Proto"))
    response.set_cookie(
        COOKIE,
        session.secret,
        path=_cookie_path(request),
        httponly=True,
        samesite="Strict",
        secure=request.secure or any(hint.startswith("https") for hint in hints),
        expires=format_datetime(session.expires_at_utc, usegmt=True),
    )
    return response


async def read_session(ask: Ask[None]) -> Identity:
    """Say who the caller is."""
    return _identity(ask.caller)


async def sign_out(ask: Ask[None]) -> web.Response:
    """End the cookie's session."""
    if ask.caller.session is None:
        return as_json(Done(message="A bearer token has no session to end."))
    await ask.harness.close_session(ask.caller.session)
    response = as_json(Done(message="Signed out."))
    response.del_cookie(COOKIE, path=_cookie_path(ask.request))
    return response


async def _identify(request: web.Request) -> Caller:
    if (secret := _bearer(request)) is not None:
        return Caller(await _check_token(request, secret))
    if COOKIE not in request.cookies:
        raise _unauthorized("Send the header Authorization: Bearer TOKEN, or sign in.")
    session = await request.app[STATE].harness.session(request.cookies[COOKIE])
    if session is None:
        raise _unauthorized("The session has ended. Sign in again.")
    return Caller(session.token, session.secret, session.expires_at_utc)


def _bearer(request: web.Request) -> str | None:
    # Other schemes are let by, as they may be meant for a proxy in front of the console.
    scheme, _, secret = request.headers.get("Authorization", "").partition(" ")
    return secret.strip() if scheme.casefold() == "bearer" else None


async def _check_token(request: web.Request, secret: str) -> Token:
    state = request.app[STATE]
    # A good token always passes: behind a proxy everyone has one address, and a stranger's
    # failures must not keep the operators from their approvals.
    if token := await state.harness.authenticate(secret):
        return token
    if wait := state.throttle.fail(request.remote or ""):
        text = f"Too many failed sign-ins. Check the token, and try again in {wait} seconds."
        raise Refusal(429, text, {"Retry-After": str(wait)})
    log.warning("A sign-in from %s failed.", request.remote)
    raise _unauthorized("The token is wrong or revoked. Make one with `pev token create`.")


def _unauthorized(text: str) -> Refusal:
    return Refusal(401, text, {"WWW-Authenticate": "Bearer"})


def _csrf_token(session: str) -> str:
    # Derived, so that it needs no storage and holds in every process that serves the store.
    return hmac.new(session.encode(), b"csrf", "sha256").hexdigest()


def _cookie_path(request: web.Request) -> str:
    return request.rel_url.raw_path.rsplit("/", 2)[0] + "/"


def _identity(caller: Caller) -> Identity:
    return Identity(
        auth_mode="browser-session" if caller.session else "bearer",
        name=caller.token.name,
        role=caller.token.role,
        csrf_token=caller.session and _csrf_token(caller.session),
        expires_at_utc=caller.expires_at_utc,
    )
