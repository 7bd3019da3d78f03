"""The proxy for an outgoing HTTP request."""

from ipaddress import ip_address
from urllib.parse import urlsplit


def proxy_for(url: str) -> str | None:
    """The proxy that `HTTP_PROXY`, `HTTPS_PROXY` and `NO_PROXY` give `url`. Loopback gets none.

    aiohttp's `trust_env` is no substitute: it proxies loopback and sends `.netrc` passwords.
    """
    from urllib.request import getproxies, proxy_bypass  # slow to import

    parts = urlsplit(url)
    proxy = getproxies().get(parts.scheme)
    if not proxy or _is_loopback(parts.hostname or ""):
        return None
    if proxy_bypass(parts.netloc.rpartition("@")[2]):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def _is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host.rstrip(".").rpartition(".")[2] == "localhost"
