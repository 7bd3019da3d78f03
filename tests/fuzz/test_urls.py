"""A PostgreSQL URL and its options are read or refused. Nothing is connected to."""

from urllib.parse import parse_qsl, quote

from hypothesis import given
from hypothesis import strategies as st

import pev
from pev.evidence.store.postgres.address import Address
from tests.fuzz.support import examples, garbled, texts

URL = "postgresql://ann:hunter22@db.invalid:5432/pev?sslmode=require"
NAMES = [
    *("connect_timeout", "hostaddr", "options", "ssl", "requiressl", "sslrootcert", "schema"),
    *("channel_binding", "require_auth", "keepalives", "application_name", "search_path"),
]
VALUES = ["system", "::1", "127.0.0.1,", "-c a=b\\ c --d-e=\\", "-c", "true", "prefer"]
options = st.dictionaries(st.sampled_from(NAMES), st.sampled_from(VALUES) | texts, max_size=3)


def parsed(url):
    try:
        address = Address.parse(url)
    except pev.StoreError as error:
        assert "hunter22" not in str(error) and 0 < len(str(error)) < 1000
        return None
    return address


@examples(150)
@given(options)
def test_no_option_weakens_encryption_or_shows_the_password(given_):
    query = "".join(f"&{k}={quote(v, safe='', errors='surrogatepass')}" for k, v in given_.items())
    if address := parsed(URL + query):
        assert dict(parse_qsl(address.dsn.partition("?")[2]))["sslmode"] == "require"
        assert "hunter22" not in repr(address)
        assert address.options.timeout is None or address.options.timeout > 0


@examples(100)
@given(garbled(f"{URL}&connect_timeout=5&options=-c%20a%3Db&hostaddr=127.0.0.1"))
def test_a_garbled_url(url):
    if address := parsed(url):
        assert address.dsn.startswith("postgres") and address.schema.isidentifier()
