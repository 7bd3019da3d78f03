"""The wrappers that `Harness.tool` puts around a function."""

import asyncio
import contextvars
import functools
import types
from collections.abc import Awaitable, Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from typing import Any, ParamSpec, Protocol, TypeVar, overload

import anyio

from pev._calls.context import current
from pev._calls.policy import Profile
from pev._calls.signature import Signature
from pev._run.attempt import Invoke
from pev.evidence.errors import PevError
from pev.settings.live import LiveSettings
from pev.verifiers.callbacks import is_async

P = ParamSpec("P")
R = TypeVar("R")
R_co = TypeVar("R_co", covariant=True)


class SyncTool(Protocol[P, R_co]):
    __name__: str

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R_co: ...

    async def aio(self, *args: P.args, **kwargs: P.kwargs) -> R_co:
        """Make the call from an event loop, with the function on a worker thread."""

    def __get__(self, instance: Any, owner: Any = None) -> "SyncTool[..., R_co]": ...


class ToolDecorator(Protocol):
    @overload
    def __call__(  # type: ignore[overload-overlap]
        self, function: Callable[P, Coroutine[Any, Any, R]], /
    ) -> Callable[P, Coroutine[Any, Any, R]]: ...

    @overload
    def __call__(self, function: Callable[P, R], /) -> SyncTool[P, R]: ...


class OnEventLoop(PevError, RuntimeError):
    """A governed call of a sync tool would block the event loop of its thread."""


def passthrough(function: Callable[..., Any], signature: Signature) -> Any:
    """For a harness that is off."""
    if is_async(function):
        return function

    def call(*args: Any, **kwargs: Any) -> Any:
        return function(*args, **kwargs)

    async def aio(*args: Any, **kwargs: Any) -> Any:
        return function(*args, **kwargs)

    return _sync_tool(function, signature, call, aio)


def governed(
    function: Callable[..., Any],
    signature: Signature,
    profile: Profile,
    live: LiveSettings,
    govern: Callable[[Profile, Any, Invoke, bool], Awaitable[Any]],
    govern_sync: Callable[[Profile, Any, Invoke], Any],
) -> Any:
    exempt = (profile.exempt(1), profile.exempt(2))

    def is_exempt() -> bool:
        nonlocal profile, exempt
        if (settings := live.current()) is not profile.settings:
            latest = profile.under(settings)
            exempt = (latest.exempt(1), latest.exempt(2))
            profile = latest  # last, so that no other thread pairs it with the old answers
        return exempt[current.get().tool_call_count > 1]

    async def call_async(*args: Any, **kwargs: Any) -> Any:
        if is_exempt():
            return await function(*args, **kwargs)
        return await govern(profile, *signature.bind(function, args, kwargs), False)

    def call(*args: Any, **kwargs: Any) -> Any:
        if is_exempt():
            return function(*args, **kwargs)
        return govern_sync(profile, *signature.bind(function, args, kwargs))

    async def aio(*args: Any, **kwargs: Any) -> Any:
        is_exempt()  # for the latest rules
        return await govern(profile, *signature.bind(function, args, kwargs), True)

    if is_async(function):
        return functools.wraps(function)(call_async)
    return _sync_tool(function, signature, call, aio)


def _sync_tool(function: Any, signature: Signature, call: Any, aio: Any) -> Any:
    functools.update_wrapper(call, function)
    call.aio = functools.update_wrapper(aio, function)
    return _Method(call) if signature.is_method else call


class _Method:
    """Binds `.aio` to the instance too, which a plain function's attribute would not be."""

    def __init__(self, call: Any) -> None:
        functools.update_wrapper(self, call)
        self._call = call

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._call(*args, **kwargs)

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        if instance is None:
            return self._call
        bound = types.MethodType(self._call, instance)

        @functools.wraps(bound)
        def call(*args: Any, **kwargs: Any) -> Any:
            return bound(*args, **kwargs)

        call.aio = types.MethodType(self._call.aio, instance)  # type: ignore[attr-defined]
        return call


def _loop_is_running() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True


def require_no_loop(name: str) -> None:
    if _loop_is_running():
        raise OnEventLoop(
            f"{name} is a sync tool, and a governed call of it would block this event loop. "
            f"It did not run. Use `await {name}.aio(...)`."
        )


def off_loop(function: Callable[..., Awaitable[R]], *args: Any) -> R:
    """Run a short coroutine to its end from sync code, whether or not this thread has a loop."""
    if not _loop_is_running():
        return anyio.run(function, *args)
    with ThreadPoolExecutor(1) as thread:
        context = contextvars.copy_context()
        result: R = thread.submit(context.run, asyncio.run, function(*args)).result()  # type: ignore[arg-type]
        return result
