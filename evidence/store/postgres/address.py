"""A database's URL, and how to speak of it without its password."""

import re
from dataclasses import dataclass, field
from urllib.parse import unquote

from pev.evidence.errors import StoreError

_HOST = r"(?:\[[0-9a-fA-F:.%\w]+\]|[\w.%-]*)(?::\d{1,5})?"
_URL = re.compile(
    rf"(?P<base>postgres(?:ql)?://(?:(?P<user>[^:@/?#]*)(?::[^@/?#]*)?@)?"
    rf"(?P<place>{_HOST}(?:,{_HOST})*(?:/[^@/?#]*)?))(?:\?(?P<query>[^@#]*))?"
)
_SCHEMA = re.compile(r"(?!pg_)[a-z_][a-z0-9_]{0,62}")

MALFORMED = (
    "store.url is not a PostgreSQL URL that can be used. Write it as "
    "postgresql://USER:PASSWORD@HOST:PORT/DATABASE?OPTION=VALUE, and percent-encode any "
    "@ / ? # or & in the password."
)


@dataclass(frozen=True, slots=True)
class Address:
    dsn: str = field(repr=False)
    schema: str
    shown: str

    @classmethod
    def parse(cls, url: str) -> "Address":
        """Strict, because a driver that misreads a URL quotes parts of it in its errors."""
        if not (parts := _URL.fullmatch(url)) or not url.isprintable():
            raise StoreError(MALFORMED)
        options = [option for option in (parts["query"] or "").split("&") if option]
        named = [option for option in options if option.startswith("schema=")]
        schema = unquote(named[-1].removeprefix("schema=")) if named else "pev"
        if not _SCHEMA.fullmatch(schema):
            raise StoreError(
                "store.url: Name the schema with at most 63 small letters, digits and "
                "underscores, starting with neither a digit nor pg_."
            )
        rest = "&".join(option for option in options if option not in named)
        user = f"{parts['user']}@" if parts["user"] else ""
        shown = f"postgresql://{user}{parts['place']}" + f"?schema={schema}" * bool(named)
        return cls(parts["base"] + f"?{rest}" * bool(rest), schema, shown)
