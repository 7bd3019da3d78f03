"""Turns a Python call into named arguments, and back."""

import inspect
import re
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cached_property
from typing import Any

from pev._tools.arguments import Arguments, BadArguments
from pev.evidence.values import VarKeyword

_Parameter = inspect.Parameter

# Python 3.14 evaluates annotations on demand, and one may name an import for type checkers only.
_UNEVALUATED: dict[str, Any] = {}
if sys.version_info >= (3, 14):
    import annotationlib

    _UNEVALUATED["annotation_format"] = annotationlib.Format.FORWARDREF

# Frameworks hand tools a live context, which is no part of what the model asked for.
_FRAMEWORKS = re.compile(r"(agents|pydantic_ai|langchain\w*|langgraph|google\.adk|(fast)?mcp)\b")
_CONTEXT_CLASS = re.compile(r".*(Context|ContextWrapper|Runtime|CallbackManager\w*)$")
_INJECTED_ANNOTATION = re.compile(r"\b(RunnableConfig|Injected[A-Z]\w+)\b")


def _is_framework_context(value: Any) -> bool:
    return any(
        _FRAMEWORKS.match(base.__module__) and _CONTEXT_CLASS.match(base.__name__)
        for base in type(value).__mro__[:-1]
        if base.__module__ != "builtins"
    )


class Signature:
    def __init__(self, function: Callable[..., Any]) -> None:
        self._signature = inspect.signature(function, **_UNEVALUATED)
        parameters = list(self._signature.parameters.values())
        owner = getattr(function, "__qualname__", "").rpartition(".")[0]
        in_class = bool(owner) and not owner.endswith("<locals>") and not inspect.ismethod(function)
        self.is_method = in_class and bool(parameters) and parameters[0].name in ("self", "cls")
        self._injected = {
            parameter.name
            for parameter in parameters
            if _INJECTED_ANNOTATION.search(str(parameter.annotation))
        }
        if self.is_method:
            self._injected.add(parameters[0].name)
        self._extra = next((p.name for p in parameters if p.kind is _Parameter.VAR_KEYWORD), None)
        others = frozenset(self._signature.parameters) - {self._extra}
        self.var_keyword = VarKeyword(self._extra, others) if self._extra else None

    @property
    def names(self) -> frozenset[str] | None:
        """The names that an argument can have, or None if it can have any."""
        return None if self._extra else frozenset(self._signature.parameters) - self._injected

    @cached_property
    def defaults(self) -> dict[str, Any]:
        """The defaults that are plain values. A sentinel or a framework's marker is left out."""
        found: dict[str, Any] = {}
        for name, parameter in self._signature.parameters.items():
            if parameter.default is not _Parameter.empty and name not in self._injected:
                with suppress(BadArguments):
                    Arguments({name: parameter.default})
                    found[name] = parameter.default
        return found

    def bind(
        self, function: Callable[..., Any], args: tuple[Any, ...], kwargs: Mapping[str, Any]
    ) -> tuple[dict[str, Any], Callable[[Mapping[str, Any]], Any]]:
        """The call's named arguments, and a way to call `function` with other values for them."""
        bound = self._signature.bind(*args, **kwargs)
        named = {**self.defaults, **bound.arguments}
        bound.apply_defaults()
        # What **kwargs collects is named too, so that rules and `secret=` can see it.
        collected = named.pop(self._extra, {}) if self._extra else {}
        keys = {f"**{key}" if key in named else key: key for key in collected}
        extra = {name: collected[key] for name, key in keys.items()}
        visible = {
            name: value
            for name, value in (named | extra).items()
            if name not in self._injected and not _is_framework_context(value)
        }

        def call(values: Mapping[str, Any]) -> Any:
            for name, value in values.items():
                if name in keys:
                    collected[keys[name]] = value
                else:
                    bound.arguments[name] = value
            return function(*bound.args, **bound.kwargs)

        return visible, call
