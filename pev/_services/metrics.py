"""Prometheus metrics. They are counted from the journal, so they cover every process."""

import threading
from datetime import datetime

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, generate_latest

from pev._run.engine import Engine
from pev.evidence import limits
from pev.evidence.journal import Event

_ENDINGS = ("verified", "failed", "escalated", "rejected", "cancelled", "rolled_back")


class Metrics:
    """Each scrape reads only the events since the last."""

    def __init__(self) -> None:
        self._registry = registry = CollectorRegistry()
        self._runs = Counter(
            "pev_runs", "Times that a run ended, by how.", ["outcome"], registry=registry
        )
        self._waits = Histogram(
            "pev_approval_wait_seconds",
            "From a request for approval to its answer.",
            ["answer"],
            buckets=(1, 5, 15, 60, 300, 900, 3600, 14400),
            registry=registry,
        )
        self._checks = Histogram(
            "pev_check_seconds",
            "From a tool's outcome to the run's verdict.",
            buckets=(0.001, 0.01, 0.1, 0.5, 1, 5, 15, 60, 300),
            registry=registry,
        )
        self._pending = Gauge(
            "pev_approvals_pending", "Requests with no answer.", registry=registry
        )
        self._outbox = Gauge(
            "pev_outbox_depth", "Webhooks that are not delivered.", ["state"], registry=registry
        )
        for ending in _ENDINGS:
            self._runs.labels(ending)
        self._asked: dict[str, datetime] = {}
        self._verifying: dict[str, datetime] = {}
        self._seq = 0
        self._lock = threading.Lock()

    async def scrape(self, engine: Engine) -> str:
        await engine.recovery.sweep()
        store = engine.store
        end = await store.journal_size()
        while self._seq < end and (
            entries := await store.journal(self._seq, limits.PAGE_MAX, None)
        ):
            with self._lock:
                for entry in entries:
                    if entry.seq > self._seq:  # another scrape may have got here first
                        self._seq = entry.seq
                        self._count(entry.event)
        waiting, given_up = await store.outbox_size()
        self._outbox.labels("waiting").set(waiting)
        self._outbox.labels("given_up").set(given_up)
        self._pending.set(len(self._asked))
        return generate_latest(self._registry).decode()

    def _count(self, event: Event) -> None:
        run, at = event.subject, event.at_utc
        if (event.kind == "approved" or event.states) and (asked := self._asked.pop(run, None)):
            answer = "approved" if event.kind == "started" else event.kind
            self._waits.labels(answer).observe((at - asked).total_seconds())
        for state in event.states:
            if began := self._verifying.pop(run, None):
                self._checks.observe((at - began).total_seconds())
            if state == "awaiting_approval":
                self._asked[run] = at
            elif state == "verifying":
                self._verifying[run] = at
            elif state in _ENDINGS:
                self._runs.labels(state).inc()
