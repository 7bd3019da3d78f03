"""What is particular to PostgreSQL. `--store=postgres` runs the tests that both stores share."""

import asyncio
import secrets
from datetime import UTC, datetime, timedelta

import pytest
from msgspec.structs import replace

import pev
from pev.evidence import Bundle, Contract, LedgerEntry, Run
from pev.evidence.errors import Conflict
from pev.evidence.records.runs import Lease
from pev.evidence.store import Query
from pev.evidence.store.audit import audit_of
from pev.evidence.store.interface import Turn
from pev.evidence.store.postgres import link, pulse
from pev.evidence.store.tables import TABLES
from tests.faults.support import blocking
from tests.postgres.support import harness_at, put, relay_to
from tests.proofs.support import Story
from tests.support import last_run, run_in, until


@pytest.fixture
async def relay(cluster):
    async with relay_to(cluster.port) as relay:
        yield relay


@pytest.fixture
async def relayed(relay, open_at, cluster, store_schema):
    store = await open_at(cluster.url(store_schema, port=relay.port))
    await put(store, Bundle(id="first", revision=1))
    return store


async def subjects(store):
    return [entry.event.subject for entry in await store.journal(0, 500, None)]


@pytest.mark.parametrize("lost", ["request", "reply"])
async def test_a_commit_that_was_cut_off_happens_once_and_tells_the_truth(relay, relayed, lost):
    relay.loses = lost
    results = await asyncio.gather(
        put(relayed, Bundle(id="new", revision=1)),
        put(relayed, Bundle(id="first", revision=1)),
        return_exceptions=True,
    )
    assert (relay.lost, results[0], type(results[1])) == (1, None, Conflict)
    assert await subjects(relayed) == ["first", "new"]


async def test_a_commit_that_was_given_up_cannot_land_after_a_flush(relay, relayed, monkeypatch):
    await subjects(relayed)  # leaves a connection idle: with no patience, none can be made
    monkeypatch.setattr(link, "PATIENCE_SECONDS", -1)
    relay.loses = "request"
    with pytest.raises(pev.StoreError):
        await put(relayed, Bundle(id="late", revision=1))
    monkeypatch.undo()
    await relayed.flush()
    ((request, server),) = relay.held
    server.write(request)
    await until(server.is_closing)  # the relay closes it on the reply
    assert await subjects(relayed) == ["first"]


async def test_no_tool_runs_while_the_server_is_away_and_calls_go_on_after(
    relay, cluster, store_schema, monkeypatch
):
    async with harness_at(cluster.url(store_schema, port=relay.port)) as harness:
        monkeypatch.setattr(link, "PATIENCE_SECONDS", 0.1)
        relay.is_down = True
        relay.cut()
        with pytest.raises(pev.StoreError, match="server is running") as caught:
            await harness.execute("tool", {}, pytest.fail)
        assert not caught.value.tool_ran
        monkeypatch.setattr(link, "PATIENCE_SECONDS", 30)

        def tool():
            relay.loses = "reply"
            return "done"

        relay.is_down = False
        assert await harness.execute("tool", {}, tool) == "done"
        assert (relay.lost, (await last_run(harness)).status) == (1, "verified")


async def test_an_open_commit_holds_up_no_other_and_leaves_no_gap(store, db):
    async with db.transaction():
        await db.execute("INSERT INTO arrivals VALUES (DEFAULT, 'slow', 'test', '', '{}')")
        await put(store, Bundle(id="quick", revision=1))
        assert await store.changes(0) == [(1, "quick", "test")]
    await put(store, Bundle(id="last", revision=1))
    assert await store.changes(1) == [(2, "slow", "test"), (3, "last", "test")]


async def test_readers_of_many_writers_see_one_order(open_at):
    stores = [await open_at() for _ in range(3)]

    async def write(store, name):
        for revision in range(1, 21):
            await put(store, Bundle(id=name, revision=revision))

    async def read(store):
        seen = []
        while len(seen) < 240:
            seen += await store.journal(len(seen), 500, None)
        return seen

    writers = [write(stores[n % 3], f"b{n}") for n in range(12)]
    first, second, *_ = await asyncio.gather(read(stores[0]), read(stores[1]), *writers)
    assert first == second and [entry.seq for entry in first] == list(range(1, 241))
    for n in range(12):
        revisions = [e.event.records[0].revision for e in first if e.event.subject == f"b{n}"]
        assert revisions == list(range(1, 21))


async def test_a_view_has_the_event_of_every_record_in_it(harness, db, monkeypatch):
    await harness.execute("tool", {}, lambda: None)
    size = await harness.journal_size()
    await db.execute(
        "ALTER FUNCTION number_events RENAME TO put_aside;"
        f"CREATE FUNCTION number_events() RETURNS bigint LANGUAGE sql AS 'SELECT {size}'"
    )
    await harness.create_bundle({"id": "unnumbered"})
    report = await harness.audit()
    assert report.events == size + 1 and await db.fetchval("SELECT count(*) FROM arrivals") == 1
    assert {problem.record.split()[0] for problem in report.problems} == {"database"}


async def test_news_comes_by_notification_and_a_quiet_store_is_not_asked(open_at, monkeypatch):
    monkeypatch.setattr(pulse, "POLL_SECONDS", 3600)
    reader, writer = await open_at(), await open_at()

    async def is_quiet():
        return not await reader.changes(0) and reader._pulse.is_quiet(0)

    await until(is_quiet)
    await put(writer, Bundle(id="b", revision=1))
    assert await until(lambda: reader.changes(0)) == [(1, "b", "test")]


async def test_news_that_nobody_announced_is_found_by_polling(store, db, monkeypatch):
    monkeypatch.setattr(pulse, "POLL_SECONDS", 0.1)
    await store.changes(0)
    await db.execute("INSERT INTO arrivals VALUES (DEFAULT, 'orphan', 'test', '', '{}')")
    assert await until(lambda: store.changes(0)) == [(1, "orphan", "test")]


async def test_time_is_the_servers_and_follows_it(open_at, monkeypatch):
    def set_server_clock(year):
        micros = int(datetime(year, 6, 1, tzinfo=UTC).timestamp()) * 10**6
        monkeypatch.setitem(pulse.QUERIES, "clock", f"SELECT {micros}::bigint")

    assert (await open_at()).now().year == datetime.now(UTC).year
    monkeypatch.setattr(pulse, "BEAT_SECONDS", 0.02)
    set_server_clock(2200)
    store = await open_at()
    assert store.now().year == 2200
    set_server_clock(2100)
    await until(lambda: store.now().year == 2100)


@pytest.mark.parametrize("others", [0, 40])
async def test_one_of_many_takers_gets_the_turn(open_at, others):
    stores = [await open_at() for _ in range(3)]
    until_utc = stores[0].now() + timedelta(hours=1)

    def take(n, keys):
        turn = Turn(f"run{n}", Lease(claim=f"claim{n}", process="p", until_utc=until_utc))
        return stores[n % 3].take_turn(turn, keys, ())

    for key in map(str, range(10)):
        keys = {key: True, "folder": False} | {f"above{n}": False for n in range(others)}
        found = await asyncio.gather(*(take(n, keys) for n in range(6)))
        assert found.count(None) == 1
        assert {turn.run_id for turn in found if turn} == {f"run{found.index(None)}"}
    assert await take(9, {"folder": True}) is not None


async def test_a_record_that_was_relied_on_must_be_unchanged(store):
    first = Bundle(id="a", revision=1)
    await put(store, first)
    await put(store, Bundle(id="b", revision=1), unchanged=[first])
    await put(store, replace(first, revision=2))
    with pytest.raises(Conflict):
        await put(store, Bundle(id="c", revision=1), unchanged=[first])


async def test_any_text_is_kept_found_and_checked(harness):
    long = secrets.token_urlsafe(6000)
    texts = ["a\0b", "a\1\1b", "a\1b", "a\\u0000b", "'; --", "é😀", f"{long}1", f"{long}2"]
    async with harness._lifecycle.engine() as engine:
        store = engine.store
        for n, text in enumerate(texts):
            bundle = Bundle(id=f"b{n}", revision=1, title=text, actor_id=text, tags=[text[-20:]])
            await put(store, bundle)
            assert await store.page(Bundle, Query({"tag": text[-20:]})) == [bundle]
        for n, text in enumerate(texts):
            assert [b.id for b in await store.page(Bundle, Query({"actor_id": text}))] == [f"b{n}"]
    with pev.context(session_id="s\0", wait=False), pytest.raises(pev.ApprovalPending):
        await harness.execute("tool", {"text": "\0"}, pytest.fail, risk="high")
    await harness.reject((await last_run(harness)).id, reason="no\0")
    await harness.overview()
    assert (await harness.audit()).problems == []


async def test_a_record_that_cannot_be_kept_spoils_no_other(store):
    results = await asyncio.gather(
        put(store, Bundle(id=secrets.token_urlsafe(6000), revision=1)),
        put(store, Bundle(id="fine", revision=1)),
        return_exceptions=True,
    )
    assert [type(result) for result in results] == [pev.StoreError, type(None)]


@pytest.mark.parametrize("oldest_first", [False, True])
async def test_every_filter_pages_on_an_index(store, monkeypatch, oldest_first):
    plans = []

    async def explained(sql, **parameters):
        async with store.link.alone() as db:
            await db.execute("SET enable_sort = off")  # with no rows, a sort costs nothing
            plans.append(str(await link.fetch(db, f"EXPLAIN {sql}", **parameters)))
        return []

    monkeypatch.setattr(store, "_read", explained)
    unlisted = {(Run, "harness_contract_id"), (Run, "evidence_bundle_id")}
    for kind in (Run, Contract, Bundle, LedgerEntry):
        for name in (*TABLES[kind].copied, "tag"):
            if (kind, name) not in unlisted:
                await store.page(kind, Query({name: "x"}, cursor="1.1", oldest_first=oldest_first))
                conditions = [part.split("\n")[0] for part in plans[-1].split("Index Cond")[1:]]
                assert "Sort" not in plans[-1] and name in conditions[0].split(",), (")[0], plans[
                    -1
                ]


async def test_a_closed_store_says_so(store_url):
    store = await pev.evidence.store.open_store(store_url)
    await store.close()
    for call in (store.journal_size(), put(store, Bundle(id="b", revision=1))):
        with pytest.raises(pev.StoreError, match="closed"):
            await call


async def test_a_view_holds_up_no_writer_and_sees_one_moment(store):
    async with audit_of(store).view() as view:
        await put(store, Bundle(id="b", revision=1))
        assert await store.journal_size() == 1
        assert (await view.count("bundles"), await view.count("journal")) == (0, 0)


async def test_a_run_marked_approved_without_a_ledger_entry_does_not_start(harness, db):
    await Story(harness).ask({})
    await db.execute(
        """UPDATE runs SET doc = replace(doc, '"approved":false', '"approved":true')"""
    )
    with pytest.raises(pev.Rejected, match="ledger holds no approval"):
        await Story(harness).ask({})


async def test_if_the_store_fails_after_the_tool_the_error_says_that_it_ran(harness, db):
    async def tool():
        await db.execute("ALTER TABLE arrivals ADD CONSTRAINT jam CHECK (false) NOT VALID")

    with pytest.raises(pev.StoreError, match="The tool send ran") as caught:
        await harness.execute("send", {}, tool)
    assert caught.value.tool_ran
    await db.execute("ALTER TABLE arrivals DROP CONSTRAINT jam")
    assert (await run_in(harness, "escalated")).tool_ran == "yes"


async def test_commits_are_flushed_whatever_the_role_would_do(open_at, store_url):
    store = await open_at(f"{store_url}&synchronous_commit=off")
    assert await store._read("SHOW synchronous_commit") == [("on",)]


async def test_callers_that_are_ready_together_share_batches(relayed, monkeypatch):
    batcher, sizes = relayed._writer._batcher, []
    send = batcher._send
    monkeypatch.setattr(batcher, "_send", lambda writes: sizes.append(len(writes)) or send(writes))

    async def slow_put(number):
        blocking(relayed._read("SELECT 1"))  # the store's thread has a turn, and could send
        await put(relayed, Bundle(id=f"b{number}", revision=1))

    await asyncio.to_thread(asyncio.run, gathered(map(slow_put, range(10))))
    assert sizes == [10]


async def gathered(works):
    await asyncio.gather(*works)


async def test_a_closed_store_refuses_each_commit_and_lookup(relayed):
    await relayed.close()
    works = [put(relayed, Bundle(id=f"b{number}", revision=1)) for number in range(20)]
    errors = await asyncio.gather(
        *works, relayed.related_runs("k", "d", "p"), return_exceptions=True
    )
    assert {(type(e), "was closed" in str(e)) for e in errors} == {(pev.StoreError, True)}
