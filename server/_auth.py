"""Proves who is calling, and signs browsers in and out.

The proof is the word of the host's `identify`, a bearer token, or a session cookie.
"""

import hmac
import secrets
from datetime import datetime
from email.utils import format_datetime
from typing import Any, get_args

from aiohttp import web

from pev.evidence.errors import InvalidInput
from pev.evidence.intake import check_name
from pev.evidence.records.access import Role, Token
from pev.server._bodies import SignIn
from pev.server._http import Refusal, as_json, log
from pev.server._replies import Done, FailureCode, Identity
from pev.server._route import Ask, Caller
from pev.server._state import STATE

COOKIE = "pev_session"
CSRF_HEADER = "X-CSRF-Token"

# Under the host's sign-in there is no session, so the CSRF token is derived from this cookie.
_CSRF_COOKIE = "pev_csrf"
_TOKEN_PREFIX = "pevt_"


async def admit(request: web.Request, role: Role) -> Caller:
    """The caller, if they may make this request of a route that needs `role`."""
    caller = await _identify(request)
    if caller.mode != "bearer" and request.method != "GET":
        sent = request.headers.get(CSRF_HEADER, "").encode(errors="replace")
        if not (caller.session and hmac.compare_digest(sent, _csrf_token(caller).encode())):
            text = f"Send this session's csrfToken in the {CSRF_HEADER} header."
            raise Refusal(403, text, code="wrong_csrf_token")
    if role == "operator" and caller.role != "operator":
        raise Refusal(403, "A viewer only reads. Sign in as an operator, or use one's token.")
    return caller


async def still_admitted(ask: Ask[None]) -> bool:
    """Whether the credential that began a long request holds even now."""
    match ask.caller.mode:
        case "host":
            return await _ask_host(ask.request) is not None
        case "bearer":
            return await ask.harness.authenticate(_bearer(ask.request) or "") is not None
    return await ask.harness.session(ask.caller.session or "") is not None


async def sign_in(ask: Ask[SignIn]) -> web.Response:
    """Exchange a token for a session cookie.

    The cookie is `HttpOnly` and `SameSite=Strict`, and `Secure` when the browser uses HTTPS. A
    session survives a restart of the server, and ends when its token is revoked.
    """
    request = ask.request
    # Another site could otherwise sign a visitor in under a name of its own choosing.
    if request.headers.get("Sec-Fetch-Site") in ("cross-site", "same-site"):
        raise Refusal(403, "A page of another site cannot sign in. Open the console itself.")
    secret = ask.body.account_token or _bearer(request)
    if not secret:
        raise _unauthorized('Send {"accountToken": TOKEN}.')
    session = await ask.harness.open_session(await _check_token(request, secret.strip()))
    token, ends = session.token, session.expires_at_utc
    caller = Caller(token.name, token.role, "browser-session", session.secret, ends)
    response = as_json(_identity(ask, caller))
    for name in _session_cookies(request):
        _set_cookie(request, response, name, session.secret, ends)
    return response


async def read_session(ask: Ask[None]) -> Identity | web.Response:
    """Say who the caller is."""
    caller = ask.caller
    if caller.mode != "host" or caller.session:
        return _identity(ask, caller)
    secret = secrets.token_hex(32)
    response = as_json(_identity(ask, Caller(caller.name, caller.role, "host", secret)))
    _set_cookie(ask.request, response, _CSRF_COOKIE, secret)
    return response


async def sign_out(ask: Ask[None]) -> web.Response:
    """End the cookie's session."""
    if ask.caller.mode == "host":
        return as_json(Done(message="The host signed you in, so sign out there."))
    if ask.caller.session is None:
        return as_json(Done(message="A bearer token has no session to end."))
    await ask.harness.close_session(ask.caller.session)
    response = as_json(Done(message="Signed out."))
    for name in _session_cookies(ask.request):
        response.del_cookie(name, path=_cookie_path(ask.request))
    return response


async def _identify(request: web.Request) -> Caller:
    secret = _bearer(request)
    # A single sign-on proxy may send a bearer token of its own, which is for the host to read.
    if not (secret or "").startswith(_TOKEN_PREFIX) and (caller := await _ask_host(request)):
        return caller
    if secret is not None:
        token = await _check_token(request, secret)
        return Caller(token.name, token.role, "bearer")
    own, shared = (request.cookies.get(name) for name in _session_cookies(request))
    session = await request.app[STATE].harness.session(sent) if (sent := own or shared) else None
    if session is not None:
        token, ends = session.token, session.expires_at_utc
        return Caller(token.name, token.role, "browser-session", session.secret, ends)
    if own:
        text = "The session has ended: it has expired, or its token was revoked. Sign in again."
        raise _unauthorized(text, "session_ended")
    raise _unauthorized("Send the header Authorization: Bearer TOKEN, or sign in.")


async def _ask_host(request: web.Request) -> Caller | None:
    identify = request.app[STATE].identify
    match identify and await identify(request):
        case None:
            return None
        case (name, role) if role in get_args(Role):
            try:
                check_name(name, "identify")
            except InvalidInput as error:  # the host's mistake, and not the client's
                raise ValueError(str(error)) from None
            return Caller(name, role, "host", request.cookies.get(_CSRF_COOKIE))
    raise ValueError('identify must return None, (name, "viewer") or (name, "operator").')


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


def _unauthorized(text: str, code: FailureCode | None = None) -> Refusal:
    return Refusal(401, text, {"WWW-Authenticate": "Bearer"}, code=code)


def _csrf_token(caller: Caller) -> str:
    # Derived, so that it needs no storage and holds in every process that serves the store.
    secret = (caller.session or "").encode(errors="replace")
    return hmac.new(secret, f"csrf {caller.name}".encode(), "sha256").hexdigest()


def _session_cookies(request: web.Request) -> tuple[str, str]:
    """Browsers share cookies between a host's ports, so each console also has one of its own."""
    port = request.host.rpartition(":")[2]
    return f"{COOKIE}_{port if port.isascii() and port.isdigit() else 0}", COOKIE


def _set_cookie(
    request: web.Request,
    response: web.Response,
    name: str,
    value: str,
    ends: datetime | None = None,
) -> None:
    # Behind a proxy that ends TLS, only the headers tell that the browser uses it.
    hints = (request.headers.get(header, "") for header in ("Origin", "X-Forwarded-Proto"))
    response.set_cookie(
        name,
        value,
        path=_cookie_path(request),
        httponly=True,
        samesite="Strict",
        secure=request.secure or any(hint.startswith("https") for hint in hints),
        expires=format_datetime(ends, usegmt=True) if ends else None,
    )


def _cookie_path(request: web.Request) -> str:
    return request.rel_url.raw_path.rsplit("/", 2)[0] + "/"


def _identity(ask: Ask[Any], caller: Caller) -> Identity:
    return Identity(
        auth_mode=caller.mode,
        name=caller.name,
        role=caller.role,
        csrf_token=caller.session and _csrf_token(caller),
        expires_at_utc=caller.expires_at_utc,
        observe=ask.harness.settings.observe,
    )
