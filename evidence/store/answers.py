"""Gives a store's answers to their callers, on whichever event loops those wait."""

import asyncio
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

Answer = tuple["asyncio.Future[Any]", Any]
"""A future, and its result or exception."""


def answer(answers: Iterable[Answer]) -> None:
    """From any thread. Each loop is woken once, since every waking gives up the GIL."""
    by_loop: dict[asyncio.AbstractEventLoop, list[Answer]] = {}
    for one in answers:
        by_loop.setdefault(one[0].get_loop(), []).append(one)
    for loop, its in by_loop.items():
        with suppress(RuntimeError):  # it has closed
            loop.call_soon_threadsafe(_settle, its)


def _settle(answers: list[Answer]) -> None:
    for future, result in answers:
        if not future.cancelled():
            failed = isinstance(result, BaseException)
            (future.set_exception if failed else future.set_result)(result)
