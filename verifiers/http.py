"""A check that asks a web service."""

import json
import re
from typing import Any
from urllib.parse import quote

from pev.evidence.lazy_regex import regex
from pev.evidence.records.bundles import Check
from pev.verifiers.call import Call, quoted
from pev.verifiers.effect import EffectCheck, verdict
from pev.verifiers.templates import TemplateError, fill, fill_value

_FIXED_HOST = regex(r"https?://[^/?#{}\\\s]+([/?#]|$)", re.IGNORECASE)
_BODY_BYTES = 4 * 1024 * 1024


class HttpResponds(EffectCheck, frozen=True, tag="http_responds"):
    """A GET of `url` has this status, and a body that `contains` the text and has the `json`.

    `json` may leave out members of objects. No redirect is followed.
    """

    url: str
    status: int = 200
    contains: str | None = None
    json: Any = None
    headers: dict[str, str] = {}

    def __post_init__(self) -> None:
        if not _FIXED_HOST.match(self.url):
            raise ValueError(
                "Spell out the URL's scheme and host, and put any {argument} after the first /"
            )

    async def __call__(self, call: Call) -> Check:
        import aiohttp
        from yarl import URL

        from pev.evidence.proxies import proxy_for

        # Values are escaped already, and yarl would undo some of that.
        url = quote(fill(self.url, call, _segment), safe="%/:?#[]@!$&'()*+,;=")
        headers = {name: fill(value, call) for name, value in self.headers.items()}
        body = bytearray()
        async with (
            aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(), proxy=proxy_for(url)) as session,
            session.get(URL(url, encoded=True), headers=headers, allow_redirects=False) as reply,
        ):
            async for chunk in reply.content.iter_any():
                body += chunk
                if len(body) > _BODY_BYTES:
                    break
        text = body.decode(errors="replace")
        expected, passed = f"{url} to answer {self.status}", True
        if self.contains is not None:
            wanted = fill(self.contains, call)
            expected, passed = f"{expected} with {quoted(call, wanted)}", wanted in text
        if self.json is not None:
            part = fill_value(self.json, call)
            expected += f" with the JSON {quoted(call, json.dumps(part, default=str))}"
            passed = passed and _holds(text, part)
        if not passed and reply.status == self.status and len(body) > _BODY_BYTES:
            return Check(summary=f"The body of {url} is larger than {_BODY_BYTES:,} bytes.")
        found = f"{reply.status} with {quoted(call, text)}"
        return verdict(passed and reply.status == self.status, expected, found)


def _segment(value: str) -> str:
    if value in ("", ".", ".."):
        raise TemplateError(f"{value!r} would name another resource")
    return quote(value, safe="", errors="surrogateescape")


def _holds(text: str, part: Any) -> bool:
    try:
        return _includes(json.loads(text), part)
    except (ValueError, RecursionError):
        return False


def _includes(whole: Any, part: Any) -> bool:
    if isinstance(part, dict):
        return isinstance(whole, dict) and all(
            key in whole and _includes(whole[key], item) for key, item in part.items()
        )
    if isinstance(part, list | tuple):
        same_length = isinstance(whole, list) and len(whole) == len(part)
        return same_length and all(map(_includes, whole, part))
    return bool(whole == part) and isinstance(whole, bool) == isinstance(part, bool)
