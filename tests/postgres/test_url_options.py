import asyncio

import pytest

import pev
from pev.evidence.store import open_store
from pev.evidence.store.postgres import link


@pytest.mark.parametrize(
    "options",
    [
        "connect_timeout=10&channel_binding=prefer&gssencmode=disable&sslmode=prefer",
        "connect_timeout=0&keepalives=1&keepalives_idle=30&keepalives_interval=5&keepalives_count=3",
        "tcp_user_timeout=5000&client_encoding=LATIN1&sslcompression=0&sslsni=1&requiressl=0",
        "target_session_attrs=read-write&replication=false&requirepeer=&hostaddr=127.0.0.1",
    ],
)
async def test_a_url_that_psql_takes_works(cluster, store_url, open_at, options):
    assert cluster.psql("SELECT 1", f"{cluster.url()}?{options}") == "1\n"
    store = await open_at(f"{store_url}&{options}")
    assert await store._read("SELECT chr(8364)") == [("€",)]


@pytest.mark.parametrize(
    ("options", "setting", "value"),
    [
        ("", "application_name", "pev"),
        ("application_name=a%20b&fallback_application_name=c", "application_name", "a b"),
        ("fallback_application_name=c", "application_name", "c"),
        ("options=-cwork_mem%3D7MB%20--statement-timeout%3D9s", "statement_timeout", "9s"),
        ("options=-c%20my.text%3Da%5C%20b", "my.text", "a b"),
        ("statement_timeout=9s", "statement_timeout", "9s"),
        ("SYNCHRONOUS_COMMIT=off&options=--synchronous_commit%3Doff", "synchronous_commit", "on"),
    ],
)
async def test_settings_reach_the_session(store_url, open_at, options, setting, value):
    store = await open_at(f"{store_url}&{options}")
    assert await store._read(f"SHOW {setting}") == [(value,)]


async def test_hostaddr_is_dialled_in_place_of_the_host(store_url, open_at, store):
    url = store_url.replace("127.0.0.1", "%2Fno%2Fsuch%2Ffolder")
    assert (await open_at(f"{url}&hostaddr=127.0.0.1")).salt == store.salt


@pytest.mark.parametrize(
    "option",
    [
        "channel_binding=require",
        "gssencmode=require",
        "require_auth=scram-sha-256",
        "requirepeer=postgres",
        "replication=database",
        "connect_timeout=soon",
        "hostaddr=name",
        "hostaddr=127.0.0.1&sslmode=verify-full",
        "sslrootcert=system&sslmode=require",
        "no_such_option=1",
    ],
)
async def test_a_demand_that_cannot_be_met_is_refused_by_name(store_url, option):
    with pytest.raises(pev.StoreError, match=option.partition("=")[0]):
        await open_store(f"{store_url}&{option}")


@pytest.mark.parametrize("option", ["ssl=true", "requiressl=1"])
async def test_a_demand_for_encryption_is_never_dropped(store_url, option):
    with pytest.raises(pev.StoreError, match="SSL"):
        await open_store(f"{store_url}&{option}")


async def test_connect_timeout_ends_the_wait_for_a_silent_server(cluster, monkeypatch):
    monkeypatch.setattr(link, "PATIENCE_SECONDS", 3600)
    clients = []
    async with await asyncio.start_server(lambda _, to: clients.append(to), "127.0.0.1") as silent:
        url = cluster.url(port=silent.sockets[0].getsockname()[1])
        with pytest.raises(pev.StoreError, match="did not answer"):
            await open_store(f"{url}?connect_timeout=1")
        for client in clients:
            client.close()
