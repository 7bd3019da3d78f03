"""`--store=postgres`, which puts each test's store in a schema of its own."""

import secrets
import sqlite3
from fnmatch import fnmatchcase
from pathlib import Path

import pytest

from tests import support
from tests.postgres.cluster import find_programs, running
from tests.postgres.sqlite_only import SQLITE_ONLY
from tests.postgres.standins import PlainConnection, furnish

_dumpers = []


def pytest_addoption(parser):
    parser.addoption(
        "--store",
        choices=("sqlite", "postgres"),
        default="sqlite",
        help="The store of the harnesses that tests open.",
    )


def pytest_configure(config):
    if config.getoption("store") == "postgres":
        # Before any test module imports it.
        support.stored_bytes = lambda folder: _dumpers[-1]().encode()


def pytest_collection_modifyitems(config, items):
    if config.getoption("store") == "postgres":
        for item in items:
            for pattern, reason in SQLITE_ONLY.items():
                if fnmatchcase(item.nodeid.partition("[")[0], f"tests/{pattern}"):
                    item.add_marker(pytest.mark.skip(reason=f"SQLite only: {reason}"))


@pytest.fixture(scope="session")
def postgres_installed():
    support.require_module("asyncpg")
    if find_programs() is None:
        support.unavailable("PostgreSQL's server is not installed")


@pytest.fixture(scope="session")
def cluster(postgres_installed):
    with running() as cluster:
        yield cluster


@pytest.fixture
def store_schema():
    return f"test_{secrets.token_hex(6)}"


@pytest.fixture
def store_settings(request, store_schema, tmp_path, monkeypatch):
    """What `configure` adds to the settings to put this test on the chosen store."""
    if request.config.getoption("store") == "sqlite":
        return {}
    cluster = request.getfixturevalue("cluster")
    _dumpers[:] = [lambda: cluster.dump(store_schema)]
    connect = sqlite3.connect

    def connect_to_store(path, *args, **options):
        if Path(tmp_path, path) == tmp_path / ".pev/pev.db":
            return PlainConnection(cluster.url(), store_schema)
        return connect(path, *args, **options)

    monkeypatch.setattr(sqlite3, "connect", connect_to_store)
    furnished = request.path.parent.name in ("console", "proofs", "reports", "server", "undo")
    return {"store": {"url": cluster.url(store_schema)}, **(furnish(tmp_path) if furnished else {})}
