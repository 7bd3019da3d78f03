"""What the options of a PostgreSQL URL ask for. The driver knows only some of libpq's."""

import re
import ssl
from dataclasses import dataclass, field

from pev.evidence.errors import StoreError

_DRIVERS = {
    *("host", "port", "dbname", "database", "user", "password", "passfile", "service"),
    *("sslmode", "sslcert", "sslkey", "sslpassword", "sslrootcert", "sslcrl", "sslnegotiation"),
    *("ssl_min_protocol_version", "ssl_max_protocol_version"),
    *("target_session_attrs", "krbsrvname", "gsslib"),
}
# The store finds dead connections by its own time-outs, and always speaks UTF-8.
_NEEDLESS = {
    *("keepalives", "keepalives_idle", "keepalives_interval", "keepalives_count"),
    *("tcp_user_timeout", "client_encoding", "sslcompression", "load_balance_hosts"),
    "max_protocol_version",
}
_POSSIBLE: dict[str, tuple[str, ...]] = {
    "channel_binding": ("prefer", "disable"),
    "gssencmode": ("prefer", "disable"),
    "gssdelegation": ("0",),
    "min_protocol_version": ("3.0",),
    "replication": ("0", "false", "off", "no"),
    "sslcertmode": ("allow",),
    "sslsni": ("1",),
    **dict.fromkeys(("require_auth", "requirepeer", "sslcrldir", "sslkeylogfile"), ()),
    **dict.fromkeys(("scram_client_key", "scram_server_key"), ()),
    **dict.fromkeys(("oauth_issuer", "oauth_client_id", "oauth_client_secret", "oauth_scope"), ()),
}
"""Demands, each with the values that the driver meets."""
_SETTING = re.compile(r"(?<!\S)(?:-c\s*|--)([\w.-]+)=((?:\\.|[^\s\\])*)")


@dataclass(slots=True)
class Options:
    driver: dict[str, str] = field(default_factory=dict, repr=False)
    """To be left in the URL."""
    settings: dict[str, str] = field(default_factory=dict)
    """For the session. They are set after connecting, since a pooler drops or refuses them."""
    timeout: int | None = None
    hostaddr: str | None = None

    @classmethod
    def parse(cls, given: dict[str, str]) -> "Options":
        self = cls()
        self.driver["application_name"] = given.get("fallback_application_name") or "pev"
        for name, value in given.items():
            if value and name not in (*_NEEDLESS, "fallback_application_name"):
                self._add(name, value)
        if self.driver.get("sslrootcert") == "system":
            self._trust_the_system()
        if self.hostaddr and self.driver.get("sslmode") == "verify-full":
            raise _impossible("hostaddr", "Remove it, since verify-full checks the host's name.")
        return self

    def _add(self, name: str, value: str) -> None:
        if name in _DRIVERS or name == "application_name":
            self.driver[name] = value
        elif name in _POSSIBLE:
            if value not in (possible := _POSSIBLE[name]):
                raise _impossible(name, f"Set it to {possible[0]}." if possible else "Remove it.")
        elif name in ("ssl", "requiressl"):  # older spellings
            if value in ("true", "1"):
                self.driver["sslmode"] = "require"
            elif (name, value) != ("requiressl", "0"):
                raise _impossible(name, "Use sslmode.")
        elif name == "connect_timeout":
            if not re.fullmatch(r"\s*-?[0-9]{1,9}\s*", value):
                raise StoreError("store.url: Give connect_timeout as a whole number of seconds.")
            self.timeout = int(value) if int(value) > 0 else None
        elif name == "hostaddr":
            self.hostaddr = value
        elif name == "options":
            for setting, escaped in _SETTING.findall(value):
                self.settings[setting.lower().replace("-", "_")] = re.sub(r"\\(.)", r"\1", escaped)
            if rest := _SETTING.sub("", value).strip():  # some hosts route by these
                self.driver[name] = rest
        else:
            self.settings[name.lower()] = value

    def _trust_the_system(self) -> None:
        if self.driver.setdefault("sslmode", "verify-full") != "verify-full":
            raise StoreError("store.url: With sslrootcert=system, sslmode must be verify-full.")
        if not (file := ssl.get_default_verify_paths().cafile):
            raise _impossible("sslrootcert", "Name a file of certificates.")
        self.driver["sslrootcert"] = file


def _impossible(name: str, advice: str) -> StoreError:
    return StoreError(f"store.url: The driver, asyncpg, cannot do what {name} asks. {advice}")
