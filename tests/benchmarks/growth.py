"""How the time and memory of each operation grow with the store."""

import asyncio
import statistics
import time
from datetime import timedelta

import msgspec

import pev
from pev.evidence import Event
from pev.evidence.store import open_store
from tests.benchmarks.support import apart, example_settings, kilobytes, scratch

SIZES = (10_000, 100_000)
ROUNDS = 15
# Each session has 200 runs. A filter either matches at least a page, or nothing at all.
WHO = {"actor_id": "agent", "channel_id": "chat"}
SESSION = {"source_session_id": "session_00007"}
FILTERS = {
    "runs": {"status": "verified", "risk_level": "high", "tool_name": "noop", **SESSION},
    "contracts": {"status": "verified", "risk_level": "high", "sender_id": "ann", **WHO, **SESSION},
    "bundles": {"confidence": "medium", **WHO, **SESSION},
    "ledger": {"decision": "approved", "status": "active", "tool_name": "noop", **WHO},
}
ABSENT = {"status": "rejected", "risk_level": "low", "confidence": "low", "decision": "expired"}


async def noop(n):
    return n


async def fill(folder, size):
    """Store the records of one real, approved run again and again, under new ids."""

    async def approver(run):
        return True

    async with pev.Harness(example_settings(folder), approver=approver) as harness:
        with pev.context(session_id="session_first", call_id="call_1", sender_id="ann", **WHO):
            await harness.tool(noop, risk="high")(0)
        (run,), (entry,) = await harness.runs(), await harness.ledger()
    store = await open_store(folder / "pev.db")
    texts = {type(r): msgspec.json.encode(r).decode() for r in await store.run_records(run.id)}

    async def add(number):
        id, now = run_id(number), store.now()
        swaps = {
            run.id[4:]: id[4:],
            entry.id[4:]: id[4:],
            run.call_key: id[4:].ljust(len(run.call_key), "0"),
            "session_first": f"session_{number // 200:05}",
        }
        records = []
        for kind, text in texts.items():
            for old, new in swaps.items():
                text = text.replace(old, new)
            created = {"started_at_utc" if kind is pev.Run else "created_at_utc": now}
            records.append(msgspec.structs.replace(msgspec.json.decode(text, type=kind), **created))
        for revision in (1, 2):
            revised = [msgspec.structs.replace(r, revision=revision) for r in records]
            await store.commit(Event(kind="copied", subject=id, at_utc=now), revised)

    for start in range(1, size, 250):
        await asyncio.gather(*map(add, range(start, min(start + 250, size))))
    await store.close()


def run_id(number):
    """Scattered over the index, as real ids are."""
    return f"pev_{number * 0x9E3779B97F4A7C15F39CC061 % 16**24:024x}"


def lists():
    """Each list bare, by each filter, and by two of which one matches all and the other none."""
    for name, filters in FILTERS.items():
        yield name, {}
        for key, value in filters.items():
            absent = "revoked" if (name, key) == ("ledger", "status") else ABSENT.get(key, "none")
            yield name, {key: value}
            yield name, {key: absent}
            for other in filters.keys() - {key}:
                yield name, {key: absent, other: filters[other]}


async def milliseconds(harnesses, work, rounds):
    """The stores take turns."""
    times = [[] for _ in harnesses]
    for number in range(1, rounds + 1):
        for harness, size, found in zip(harnesses, SIZES, times, strict=True):
            started = time.perf_counter()
            await work(harness, size * number // (rounds + 1))
            found.append(1000 * (time.perf_counter() - started))
    return list(map(statistics.median, times))


async def single_operations(folders):
    async def call(harness, number):
        with pev.context(session_id="new", call_id=f"call_{number}", **WHO):
            await harness.execute("noop", {"n": number}, noop)

    async def receipt(harness, number):
        await harness.receipt(run_id(number))

    def page(name, filters):
        return lambda harness, _: getattr(harness, name)(**filters)

    harnesses = [pev.Harness(example_settings(folder)) for folder in folders]
    async with harnesses[0], harnesses[1]:
        for harness in harnesses:
            await harness.checkpoint()
        pages = {
            f"{name} {filters or ''}".strip(): await milliseconds(
                harnesses, page(name, filters), ROUNDS
            )
            for name, filters in lists()
        }
        worst = max(pages, key=lambda name: pages[name][1] / pages[name][0])
        return {
            "a call, ms": await milliseconds(harnesses, call, 300),
            "a receipt, ms": await milliseconds(harnesses, receipt, 200),
            "a page of runs, ms": pages["runs"],
            f"worst: {worst}, ms": pages[worst],
        }


async def whole_store(work, folder, size):
    async with pev.Harness(example_settings(folder)) as harness:
        started = time.perf_counter()
        if work == "export":
            lines = harness.export(include_evidence=True, include_governance=True)
            count = 0
            async for _ in lines:
                count += 1
            assert count >= 4 * size
        elif work == "audit check":
            assert (report := await harness.audit()).ok, report
        else:
            assert (await harness.prune(timedelta(0))).runs >= size
        return time.perf_counter() - started, kilobytes("VmHWM") / 1024


def main():
    with scratch() as small, scratch() as large:
        stores = dict(zip((small, large), SIZES, strict=True))
        for folder, size in stores.items():
            asyncio.run(fill(folder, size))
        rows = asyncio.run(single_operations(stores))
        for work in ("export", "audit check", "prune"):
            found = [apart(whole_store, work, folder, size) for folder, size in stores.items()]
            for unit, *pair in zip(("s", "peak MB"), *found, strict=True):
                rows[f"{work}, {unit}"] = pair
    print(f"{'Stored runs':<52}{SIZES[0]:>10,}{SIZES[1]:>10,}{'ratio':>8}")
    for name, (first, second) in rows.items():
        print(f"{name:<52}{first:>10.2f}{second:>10.2f}{second / first:>8.2f}")


if __name__ == "__main__":
    main()
