"""Which proxy an outgoing request takes, by the usual environment variables."""

import ipaddress
from contextlib import suppress
from urllib.parse import urlsplit


def proxy_for(url: str) -> str | None:
    """The `proxy=` for aiohttp, by `HTTPS_PROXY`, `HTTP_PROXY` and `NO_PROXY`. Loopback has none.

    aiohttp's own `trust_env` would send loopback to the proxy, and passwords from `~/.netrc`.
    """
    import urllib.request  # slow to import, and most processes send nothing

    parts = urlsplit(url)
    host = (parts.hostname or "").rstrip(".")
    proxies = urllib.request.getproxies_environment()
    proxy = proxies.get(parts.scheme)
    if proxy is None or host == "localhost" or host.endswith(".localhost"):
        return None
    with suppress(ValueError):
        address = ipaddress.ip_address(host)
        if (getattr(address, "ipv4_mapped", None) or address).is_loopback:
            return None
        for entry in proxies.get("no", "").split(","):
            with suppress(ValueError):
                if address in ipaddress.ip_network(entry.strip(), strict=False):
                    return None
    if urllib.request.proxy_bypass(parts.netloc.rpartition("@")[2]):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"
