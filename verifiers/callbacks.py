"""Calls a user's function, sync or async, so that a deadline can always walk away from it."""

import contextvars
import inspect
import threading
from collections.abc import Callable
from typing import Any


def is_async(function: Any) -> bool:
    return inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(
        type(function).__call__
    )


def name_of(function: Any) -> str:
    function = getattr(function, "func", function)  # functools.partial
    name = getattr(function, "__name__", None) or type(function).__name__
    return str(name).strip("<>")


async def call_back(function: Callable[[Any], Any], argument: Any) -> Any:
    result = function(argument) if is_async(function) else await _in_thread(function, argument)
    return await result if inspect.isawaitable(result) else result


async def _in_thread(function: Callable[[Any], Any], argument: Any) -> Any:
    import asyncio
    from concurrent.futures import Future

    # Not one of anyio's workers: a callback that hangs in one keeps the process from exiting.
    done: Future[Any] = Future()
    done.set_running_or_notify_cancel()

    def work() -> None:
        try:
            done.set_result(function(argument))
        except BaseException as error:
            # A future cannot carry StopIteration, and SystemExit would end the caller's loop.
            plain = isinstance(error, Exception) and not isinstance(error, StopIteration)
            done.set_exception(error if plain else RuntimeError(repr(error)))

    context = contextvars.copy_context()
    threading.Thread(target=context.run, args=(work,), name="pev-callback", daemon=True).start()
    return await asyncio.wrap_future(done)
