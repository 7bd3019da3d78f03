"""A database's URL, and how to speak of it without its password."""

import re
from dataclasses import dataclass, field
from ipaddress import ip_address
from urllib.parse import parse_qsl, urlencode

from pev.evidence.errors import StoreError
from pev.evidence.store.postgres.options import Options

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
    options: Options = field(repr=False)

    @classmethod
    def parse(cls, url: str) -> "Address":
        """Strict, because a driver that misreads a URL quotes parts of it in its errors."""
        if not (parts := _URL.fullmatch(url)) or not url.isprintable():
            raise StoreError(MALFORMED)
        query = "&".join(option for option in (parts["query"] or "").split("&") if option)
        try:
            given = dict(parse_qsl(query, keep_blank_values=True, strict_parsing=True))
        except ValueError:
            raise StoreError(MALFORMED) from None
        named = "schema" in given
        schema = given.pop("schema", "pev")
        if not _SCHEMA.fullmatch(schema):
            raise StoreError(
                "store.url: Name the schema with at most 63 small letters, digits and "
                "underscores, starting with neither a digit nor pg_."
            )
        options, base = Options.parse(given), parts["base"]
        if options.hostaddr:
            place = _with_addresses(parts["place"], options.hostaddr)
            base = base.removesuffix(parts["place"]) + place
        user = f"{parts['user']}@" if parts["user"] else ""
        shown = f"postgresql://{user}{parts['place']}" + f"?schema={schema}" * named
        return cls(f"{base}?{urlencode(options.driver)}", schema, shown, options)


def _with_addresses(place: str, hostaddr: str) -> str:
    """The hosts and database of a URL, with each host's name replaced by its address."""
    hosts, slash, database = place.partition("/")
    try:
        pairs = list(zip(map(ip_address, hostaddr.split(",")), hosts.split(","), strict=True))
    except ValueError:
        raise StoreError("store.url: Give hostaddr one IP address for each host.") from None
    replaced = (
        (f"[{ip}]" if ip.version == 6 else str(ip)) + "".join(re.findall(r":\d+$", host))
        for ip, host in pairs
    )
    return ",".join(replaced) + slash + database
