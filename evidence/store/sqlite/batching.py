"""Many callers' questions, answered in one hop to a connection's thread and back."""

import asyncio
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Generic, TypeVar

from pev.evidence.store.answers import answer
from pev.evidence.store.sqlite.connection import Connection
from pev.evidence.store.sqlite.database import Database

Q = TypeVar("Q")
A = TypeVar("A")

_BATCH = 256


class Batcher(Generic[Q, A]):
    """`serve` gives an answer or an exception for each question. If it raises, all fail."""

    def __init__(
        self,
        connection: Connection,
        serve: Callable[[Database, Sequence[Q]], Sequence[A | Exception]],
    ) -> None:
        self._connection = connection
        self._serve = serve
        self._queue: deque[tuple[Q, asyncio.Future[A]]] = deque()

    async def ask(self, question: Q) -> A:
        """Questions are served in order, even if their callers are cancelled."""
        loop = asyncio.get_running_loop()
        future: asyncio.Future[A] = loop.create_future()
        self._queue.append((question, future))
        # Not at once: the other tasks that are ready get to add theirs first, and the two
        # threads do not hand the GIL to and fro at every statement.
        loop.call_soon(self._start)
        return await future

    def _start(self) -> None:
        try:
            self._connection.post(lambda db: self._drain(partial(self._serve, db)))
        except ValueError as closed:
            answer((future, closed) for _, future in self._take())

    def _drain(self, serve: Callable[[Sequence[Q]], Sequence[A | Exception]]) -> None:
        while batch := self._take():
            questions, futures = zip(*batch, strict=True)
            try:
                answers = serve(questions)
            except Exception as error:
                answers = [error] * len(batch)
            answer(zip(futures, answers, strict=True))

    def _take(self) -> list[tuple[Q, "asyncio.Future[A]"]]:
        batch: list[tuple[Q, asyncio.Future[A]]] = []
        with suppress(IndexError):
            while len(batch) < _BATCH:
                batch.append(self._queue.popleft())
        return batch
