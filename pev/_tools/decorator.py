"""The wrappers that `Harness.tool` puts around a function."""

import functools
import inspect
import types
from collections.abc import Awaitable, Callable, Coroutine, Mapping
from contextlib import suppress
from decimal import Decimal
from enum import Enum
from typing import Any, ParamSpec, Protocol, TypeVar, overload

import anyio.to_thread

from pev._tools.context import Context, current, for_callback, using
from pev._tools.signature import Signature
from pev.evidence.models import fields_of
from pev.verifiers.callbacks import is_async

MARK = "__pev_declared__"

P = ParamSpec("P")
R = TypeVar("R")
R_co = TypeVar("R_co", covariant=True)

Invoke = Callable[[Mapping[str, Any]], Any]
"""Calls a tool's function with these values for its arguments."""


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


class Declared(Protocol):
    signature: Signature

    def is_exempt(self, context: Context) -> bool: ...


class AdmittedCall:
    """Lets the call that a run was opened for pass, once, through the tool's own decorator."""

    def __init__(self, declared: Declared, approved: Mapping[str, Any]) -> None:
        self.declared = declared
        self._approved = [approved]

    def take(self, args: Mapping[str, Any]) -> bool:
        with suppress(IndexError):
            if _alike(self._approved[0], args):
                return self._approved.pop() is not None
        return False


def _alike(approved: Any, actual: Any) -> bool:
    """Equal, but for what a framework's validation does: "5" to 5, or an object to a model."""
    fields = actual if isinstance(actual, Mapping) else fields_of(actual)
    if isinstance(approved, Mapping) and fields is not None:
        return all(_alike(value, fields[key]) for key, value in approved.items() if key in fields)
    if isinstance(approved, list | tuple) and isinstance(actual, list | tuple):
        return len(approved) == len(actual) and all(map(_alike, approved, actual))
    actual = actual.value if isinstance(actual, Enum) else actual
    if isinstance(actual, bool):
        return str(approved).lower() in (("false", "0", "no"), ("true", "1", "yes"))[actual]
    if isinstance(actual, int | float | Decimal):
        with suppress(ArithmeticError):
            return Decimal(str(approved)) == Decimal(str(actual)) or str(approved) == str(actual)
        return False
    if isinstance(actual, str | None):
        return bool(approved == actual) or str(approved) == actual
    return True  # a date, a path or the like, parsed from text


def passthrough(function: Callable[..., Any], signature: Signature) -> Any:
    """The wrapper for a harness that is off."""
    if is_async(function):
        return function

    def call(*args: Any, **kwargs: Any) -> Any:
        return function(*args, **kwargs)

    async def aio(*args: Any, **kwargs: Any) -> Any:
        return function(*args, **kwargs)

    return _sync_tool(function, signature, call, aio, None)


def governed(
    function: Callable[..., Any],
    declared: Declared,
    govern: Callable[[Any, Invoke, bool], Awaitable[Any]],
    govern_sync: Callable[[Any, Invoke], Any],
) -> Any:
    bind = functools.partial(declared.signature.bind, function)

    def is_admitted(context: Context, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
        admitted = context.admitted
        return bool(admitted.declared is declared and admitted.take(bind(args, kwargs)[0]))

    async def call_async(*args: Any, **kwargs: Any) -> Any:
        context = current.get()
        admitted = is_admitted(context, args, kwargs) if context.admitted else False
        if not (admitted or declared.is_exempt(context)):
            return await govern(*bind(args, kwargs), False)
        if admitted or (context.call_id is None and context.running is None):
            return await function(*args, **kwargs)
        with using(for_callback(context)):
            return await function(*args, **kwargs)

    def without_run(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Callable[..., Any] | None:
        """What to call, if the call has its run already or needs none."""
        context = current.get()
        if context.admitted and is_admitted(context, args, kwargs):
            return function
        if not declared.is_exempt(context):
            return None
        return function if context.call_id is None and context.running is None else on_its_own

    def on_its_own(*args: Any, **kwargs: Any) -> Any:
        with using(for_callback(current.get())):
            return function(*args, **kwargs)

    def call(*args: Any, **kwargs: Any) -> Any:
        if (direct := without_run(args, kwargs)) is not None:
            return direct(*args, **kwargs)
        return govern_sync(*bind(args, kwargs))

    async def aio(*args: Any, **kwargs: Any) -> Any:
        if (direct := without_run(args, kwargs)) is not None:
            result = await anyio.to_thread.run_sync(lambda: direct(*args, **kwargs))
            return await result if inspect.isawaitable(result) else result
        return await govern(*bind(args, kwargs), True)

    if is_async(function):
        return _marked(functools.wraps(function)(call_async), declared)
    return _sync_tool(function, declared.signature, call, aio, declared)


def _marked(wrapper: Any, declared: Declared | None) -> Any:
    # functools.wraps copies the mark, so it is found through other decorators too.
    setattr(wrapper, MARK, declared)
    return wrapper


def _sync_tool(
    function: Any, signature: Signature, call: Any, aio: Any, declared: Declared | None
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
