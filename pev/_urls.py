"""Compares a URL with a glob by where it leads, and not by how it is spelled."""

import posixpath
import re
from contextlib import suppress
from fnmatch import fnmatchcase
from typing import NamedTuple

from pev.evidence.lazy_regex import regex

_URL = regex(r"(?:([a-z*][a-z\d+.*-]*)://+)?([^/?#]*)([^?#]*)([^#]*)", re.I)
_PORT = regex(r"(.*?)(?::([\d*]*))?", re.S)
_ESCAPE = regex(r"%([2-7][\da-f])", re.I)
_DEFAULT_PORTS = {"http": "80", "https": "443", "ws": "80", "wss": "443", "ftp": "21"}


class _Url(NamedTuple):
    scheme: str
    host: str
    port: str
    path: str
    query: str

    def __str__(self) -> str:
        port = f":{self.port}" if self.port else ""
        return f"{self.scheme}://{self.host}{port}{self.path}{self.query}"


def is_url(text: str) -> bool:
    return "://" in text[:40] and bool(_read(text).scheme)


def may_match(text: str, glob: str) -> bool:
    """For deny and ask. Either may lack the scheme, and a glob with no path is for the host."""
    url, wanted = _read(text), _read(glob)
    if fnmatchcase(str(url), glob):
        return True
    if not (wanted.scheme or "." in wanted.host):
        return False
    # What may not be fetched securely may not be fetched in the clear either.
    schemes = (url.scheme, f"{url.scheme}s")
    return (
        (not (url.scheme and wanted.scheme) or any(fnmatchcase(s, wanted.scheme) for s in schemes))
        and fnmatchcase(url.host, wanted.host)
        and fnmatchcase(url.port or _DEFAULT_PORTS.get(url.scheme, ""), wanted.port or "*")
        and any(
            fnmatchcase(path + url.query * bool(wanted.query), _rest(wanted) or "*")
            for path in (url.path, f"{url.path}/", url.path.rstrip("/"))
        )
    )


def leads_elsewhere(text: str, glob: str) -> bool:
    """For allow: whether a URL that matches the glob as text still leads outside it.

    `https://evil.test/.example.com/` does so for `https://*.example.com/*`, and so does `..`.
    """
    url, wanted = _read(text), _read(glob)
    if not wanted.scheme:
        return False
    return not (
        fnmatchcase(url.host, wanted.host)
        and (not wanted.path or fnmatchcase((url.path or "/") + url.query, _rest(wanted)))
    )


def _rest(url: _Url) -> str:
    return url.path + url.query


def _read(text: str) -> _Url:
    # Browsers drop tabs and line breaks, and take a backslash for a slash.
    found = _URL.match(re.sub(r"[\t\r\n]", "", text.strip()).replace("\\", "/"))
    assert found is not None
    scheme, authority, path, query = (part or "" for part in found.groups())
    place = _PORT.fullmatch(_unescaped(authority.rpartition("@")[2]).lower())
    assert place is not None
    host, port = place[1], (place[2] or "").lstrip("0")
    if not host.isascii():
        with suppress(UnicodeError):
            host = host.encode("idna").decode()
    if path := _unescaped(path):
        is_folder = path.endswith(("/", "/.", "/.."))
        path = posixpath.normpath(f"/{path.lstrip('/')}").rstrip("/") + "/" * is_folder
    port = "" if port == _DEFAULT_PORTS.get(scheme.lower()) else port
    return _Url(scheme.lower(), host.rstrip("."), port, path, query)


def _unescaped(text: str) -> str:
    return _ESCAPE.sub(lambda found: chr(int(found[1], 16)), text)
