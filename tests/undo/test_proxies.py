"""Which requests go through the proxy that the environment names."""

import os

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from pev.evidence.proxies import proxy_for
from pev.verifiers import http_responds
from tests.undo.test_effect_checks import outcome


@pytest.fixture(autouse=True)
def no_proxies(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)


@pytest.mark.parametrize(
    ("url", "proxied"),
    [
        ("https://api.test/x", True),
        ("https://192.0.2.200/", True),
        ("https://notinner.test/", True),
        ("https://port.test:8444/", True),
        ("http://api.test/x", False),
        ("https://a.inner.test/", False),
        ("https://user:pw@INNER.test/", False),
        ("https://port.test:8443/", False),
        ("https://192.0.2.7:8443/", False),
        ("https://localhost:8443/", False),
        ("https://app.localhost./", False),
        ("https://127.0.0.2/", False),
        ("https://[::1]/", False),
    ],
)
def test_the_choice_of_proxy(monkeypatch, url, proxied):
    monkeypatch.setenv("HTTPS_PROXY", "proxy.test:3128")
    monkeypatch.setenv("NO_PROXY", ".inner.test, 192.0.2.0/25,port.test:8443")
    assert proxy_for(url) == ("http://proxy.test:3128" if proxied else None)


async def test_an_http_check_goes_through_the_proxy_but_not_to_loopback(harness, monkeypatch):
    async def answer(request):
        way = "by proxy" if "Proxy-Authorization" in request.headers else "directly"
        return web.Response(text=f"{request.host} {way}")

    async with RawTestServer(answer) as server:
        monkeypatch.setenv("HTTP_PROXY", f"http://me:pw@127.0.0.1:{server.port}")
        far = http_responds("http://shop.test/health", contains="shop.test by proxy")
        near = http_responds(str(server.make_url("/health")), contains="directly")
        assert [(await outcome(harness, check)).status for check in (far, near)] == ["passed"] * 2
