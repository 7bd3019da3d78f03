"""The wrappers that `Harness.tool` puts around a function."""

import asyncio
import contextvars
import functools
import inspect
import types
from collections.abc import Awaitable, Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from typing import Any, ParamSpec, Protocol, TypeVar, overload

import anyio
import anyio.to_thread

from pev._calls.context import Context, current, nested
from pev._calls.declared import Declared
from pev._calls.policy import Profile
from pev._calls.signature import Signature
from pev._run.attempt import Invoke
from pev.evidence.errors import PevError
from pev.verifiers.callbacks import is_async

MARK = "__pev_declared__"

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
    declared: Declared,
    govern: Callable[[Profile, Any, Invoke, bool], Awaitable[Any]],
    govern_sync: Callable[[Profile, Any, Invoke], Any],
) -> Any:
    bind = functools.partial(declared.signature.bind, function)

    def is_free(context: Context, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
        """Whether the call needs no run: it is exempt, or is inside the run that it was given."""
        covered = context.cover is not None and context.cover.declared is declared
        return (covered and context.cover.take(bind(args, kwargs)[0])) or declared.is_exempt(
            context
        )

    async def call_async(*args: Any, **kwargs: Any) -> Any:
        if not is_free(context := current.get(), args, kwargs):
            return await govern(declared.profile(), *bind(args, kwargs), False)
        if context.call_id is None:
            return await function(*args, **kwargs)
        with nested(context):
            return await function(*args, **kwargs)

    def call_free(*args: Any, **kwargs: Any) -> Any:
        if (context := current.get()).call_id is None:
            return function(*args, **kwargs)
        with nested(context):
            return function(*args, **kwargs)

    def call(*args: Any, **kwargs: Any) -> Any:
        if is_free(current.get(), args, kwargs):
            return call_free(*args, **kwargs)
        return govern_sync(declared.profile(), *bind(args, kwargs))

    async def aio(*args: Any, **kwargs: Any) -> Any:
        if is_free(current.get(), args, kwargs):
            result = await anyio.to_thread.run_sync(lambda: call_free(*args, **kwargs))
            return await result if inspect.isawaitable(result) else result
        return await govern(declared.profile(), *bind(args, kwargs), True)

    if is_async(function):
        return _marked(functools.wraps(function)(call_async), declared)
    return _sync_tool(function, declared.signature, call, aio, declared)


def _marked(wrapper: Any, declared: Declared | None) -> Any:
    # functools.wraps copies it on, so it is found through other decorators too.
    setattr(wrapper, MARK, declared)
    return wrapper


def _sync_tool(
    function: Any, signature: Signature, call: Any, aio: Any, declared: Declared | None = None
) -> Any:
    _marked(functools.update_wrapper(call, function), declared)
    call.aio = _marked(functools.update_wrapper(aio, function), declared)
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
