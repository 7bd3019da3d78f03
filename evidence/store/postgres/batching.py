"""Lets the callers that are waiting, on any loop or thread, share one round trip."""

import asyncio
import threading
from collections import deque
from collections.abc import Callable, Coroutine, Sequence
from typing import Any, Generic, TypeVar

from pev.evidence.errors import StoreError
from pev.evidence.store.answers import answer
from pev.evidence.store.postgres.link import Link

Q = TypeVar("Q")
A = TypeVar("A")

_ENOUGH = 16
"""So many go without waiting for more, so that the server works while the other callers do."""
# Each change is a subtransaction, and past 64 of those every snapshot on the server gets slower.
_MOST = 60
_MOST_BYTES = 16 * 1024 * 1024


class Batcher(Generic[Q, A]):
    """One batch is under way at a time, and what is asked meanwhile makes up the next."""

    def __init__(
        self,
        link: Link,
        send: Callable[[list[Q]], Coroutine[Any, Any, Sequence[A | Exception]]],
    ) -> None:
        self._link = link
        self._send = send
        self._queue: deque[tuple[Q, int, asyncio.Future[A]]] = deque()
        self._lock = threading.Lock()
        self._due = self._busy = False

    async def ask(self, question: Q, size: int = 0) -> A:
        """It is sent even if the caller is cancelled."""
        loop = asyncio.get_running_loop()
        future: asyncio.Future[A] = loop.create_future()
        with self._lock:
            self._queue.append((question, size, future))
        if len(self._queue) >= _ENOUGH:
            self._make_due()
        else:
            loop.call_soon(self._make_due)  # the other tasks that are ready add theirs first
        return await future

    def _make_due(self) -> None:
        try:
            with self._lock:
                self._due = bool(self._queue)
                if self._due and not self._busy:
                    self._link.post(self._start)
                    self._busy = True
        except StoreError as closed:
            self._fail([], closed)

    def _start(self) -> None:
        with self._lock:
            batch: list[tuple[Q, int, asyncio.Future[A]]] = []
            room = _MOST_BYTES
            while self._due and self._queue and len(batch) < _MOST and room > 0:
                batch.append(self._queue.popleft())
                room -= batch[-1][1]
            self._busy = bool(batch)
            self._due = self._due and bool(self._queue)
        if batch:
            task = self._link.start(self._send([q for q, _, _ in batch]))
            task.add_done_callback(lambda _: self._finish(task, [f for _, _, f in batch]))

    def _finish(
        self, task: "asyncio.Task[Sequence[A | Exception]]", futures: "list[asyncio.Future[A]]"
    ) -> None:
        if error := self._link.closed() if task.cancelled() else task.exception():
            self._fail(futures, error)
        else:
            answer(zip(futures, task.result(), strict=True))
        self._start()

    def _fail(self, futures: "list[asyncio.Future[A]]", error: BaseException) -> None:
        """Those in the queue too: they have waited as long for a server that is not answering."""
        with self._lock:
            futures += [future for _, _, future in self._queue]
            self._queue.clear()
        answer((future, type(error)(*error.args)) for future in futures)
