"""Lets the callers that are waiting, on any loop or thread, share one round trip."""

import asyncio
import threading
from collections import defaultdict, deque
from collections.abc import Callable, Coroutine, Sequence
from contextlib import suppress
from typing import Any, Generic, TypeVar

from pev.evidence.store.postgres.link import Link

Q = TypeVar("Q")
A = TypeVar("A")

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
        self._busy = False

    async def ask(self, question: Q, size: int = 0) -> A:
        """It is sent even if the caller is cancelled."""
        future: asyncio.Future[A] = asyncio.get_running_loop().create_future()
        with self._lock:
            if not self._busy:
                self._link.post(self._start)
                self._busy = True
            self._queue.append((question, size, future))
        return await future

    def _start(self) -> None:
        with self._lock:
            batch: list[tuple[Q, int, asyncio.Future[A]]] = []
            room = _MOST_BYTES
            while self._queue and len(batch) < _MOST and room > 0:
                batch.append(self._queue.popleft())
                room -= batch[-1][1]
            self._busy = bool(batch)
        if batch:
            task = self._link.start(self._send([q for q, _, _ in batch]))
            task.add_done_callback(lambda _: self._finish(task, [f for _, _, f in batch]))

    def _finish(
        self, task: "asyncio.Task[Sequence[A | Exception]]", futures: "list[asyncio.Future[A]]"
    ) -> None:
        if error := self._link.closed() if task.cancelled() else task.exception():
            # Those behind it have waited as long for a server that is not answering.
            with self._lock:
                futures += [future for _, _, future in self._queue]
                self._queue.clear()
            _deliver(futures, [type(error)(*error.args) for _ in futures])
        else:
            _deliver(futures, task.result())
        self._start()


def _deliver(futures: "list[asyncio.Future[Any]]", answers: Sequence[Any]) -> None:
    """Wakes each loop once: every waking gives up the GIL, which a busy caller keeps for long."""
    by_loop = defaultdict(list)
    for future, answer in zip(futures, answers, strict=True):
        by_loop[future.get_loop()].append((future, answer))
    for loop, pairs in by_loop.items():
        with suppress(RuntimeError):  # it has closed
            loop.call_soon_threadsafe(_settle, pairs)


def _settle(pairs: "list[tuple[asyncio.Future[Any], Any]]") -> None:
    for future, answer in pairs:
        if future.cancelled():
            continue
        if isinstance(answer, BaseException):
            future.set_exception(answer)
        else:
            future.set_result(answer)
