import pytest

from pev.server import _limits as limits
from pev.server import _throttle
from pev.server._routes import ROUTES
from tests.server.support import RUNS
from tests.support import stored_bytes

SESSION = "/auth/session"


async def status_of(client, route):
    async with client.open(route.method, route.path.replace("{id}", "none")) as response:
        return response.status


async def test_every_route_keeps_its_role_and_csrf_rule(connect):
    stranger = await connect()
    bearers = {role: await connect(role, role) for role in ("viewer", "operator")}
    browsers = {role: await connect(f"{role}'s browser", role) for role in bearers}
    for route in ROUTES:
        if route.role is None:
            continue
        mutates = route.method != "GET"
        assert await status_of(stranger, route) == 401, route
        for role, browser in browsers.items():
            allowed = role == "operator" or not (mutates and route.path.startswith("/admin"))
            right = (await browser.use_cookie())["csrfToken"]
            for client, csrf in [(browser, None), (browser, "wrong"), (browser, right)]:
                client.headers = {"X-CSRF-Token": csrf} if csrf else {}
                status = await status_of(client, route)
                passes = allowed and (csrf == right or not mutates)
                assert status in ((200, 400, 404) if passes else (403,)), (route, role, csrf)
            status = await status_of(bearers[role], route)
            assert status in ((200, 400, 404) if allowed else (403,)), (route, role)


async def test_a_session_is_opened_read_and_ended(operator, tmp_path):
    session = await operator.use_cookie()
    cookie = operator.response.cookies["pev_session"]
    assert (cookie["httponly"], cookie["samesite"], cookie["secure"]) == (True, "Strict", "")
    assert (session["authMode"], session["role"]) == ("browser-session", "operator")
    assert await operator.get(SESSION) == session
    assert cookie.value.encode() not in stored_bytes(tmp_path)
    await operator.call("DELETE", SESSION)
    await operator.call("GET", RUNS, 401, headers={"Cookie": f"pev_session={cookie.value}"})


async def test_the_cookie_is_secure_behind_a_tls_proxy(operator):
    await operator.post(SESSION, headers={"X-Forwarded-Proto": "https"})
    assert operator.response.cookies["pev_session"]["secure"] is True


async def test_another_site_cannot_sign_a_browser_in(operator):
    await operator.post(SESSION, None, 403, headers={"Sec-Fetch-Site": "cross-site"})


async def test_one_sessions_csrf_token_does_not_fit_another(operator):
    earlier = await operator.use_cookie()
    await operator.use_cookie()
    await operator.call("DELETE", SESSION, 403, headers={"X-CSRF-Token": earlier["csrfToken"]})


async def test_revoking_a_token_ends_it_and_its_sessions(harness, operator):
    await operator.use_cookie()
    await harness.revoke_token("ops")
    await operator.get(RUNS, 401)
    await operator.post(SESSION, {"accountToken": operator.token}, 401)


@pytest.mark.parametrize("header", ["Bearer", "Bearer ", "Bearer é", "Basic b3BzOg==", "ops"])
async def test_a_malformed_credential_is_401(stranger, header):
    await stranger.call("GET", RUNS, 401, headers={"Authorization": header})
    assert stranger.response.headers["WWW-Authenticate"] == "Bearer"


async def test_failed_sign_ins_are_limited_but_lock_nobody_out(stranger, operator):
    wrong = {"Authorization": "Bearer wrong"}
    for _ in range(limits.SIGN_IN_FAILURES // 2):
        await stranger.post(SESSION, {"accountToken": "wrong"}, 401)
        await stranger.call("GET", RUNS, 401, headers=wrong)
    await stranger.post(SESSION, {"accountToken": "wrong"}, 429)
    await stranger.call("GET", RUNS, 429, headers=wrong)
    assert 0 < int(stranger.response.headers["Retry-After"]) <= limits.SIGN_IN_SECONDS
    await operator.get(RUNS)
    await operator.use_cookie()


def test_the_limit_is_for_one_address_and_passes():
    now = 0
    throttle = _throttle.Throttle(lambda: now)
    assert not any(throttle.fail("a") for _ in range(limits.SIGN_IN_FAILURES))
    now = 45
    assert (throttle.fail("a"), throttle.fail("b")) == (15, 0)
    now = 60
    assert throttle.fail("a") == 0
