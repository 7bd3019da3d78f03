"""The public interface, as one fact a line. Run this module to add new facts to the frozen ones."""

import importlib
import inspect
import typing
from pathlib import Path

import click
import msgspec
from msgspec import inspect as types

import pev
from pev._tools.declaration import ToolOptions
from pev.server._routes import ROUTES
from pev.settings.types import HarnessSettings
from tests.generated import commands

FROZEN = Path(__file__).with_name("interface.txt")
MODULES = (
    "pev",
    *(
        f"pev.{name}"
        for name in ["evidence", "verifiers", "settings", "server", "shell", "terminal", "tools"]
    ),
    "pev.testing",
)
ADAPTERS = {
    "pev.adapters.adk": "google.adk",
    "pev.adapters.langchain": "langchain",
    "pev.adapters.openai_agents": "agents",
    "pev.adapters.pydantic_ai": "pydantic_ai",
    "pev.adapters.temporal": "temporalio",
}


def of_function(name, function):
    """A new optional parameter adds a fact. Any change that breaks a caller removes one."""
    parameters = [p for p in inspect.signature(function).parameters.values() if p.name != "self"]
    required = [p.name for p in parameters if p.default is p.empty and p.kind.name[:3] != "VAR"]
    yield f"{name}({', '.join(required)}){' is async' * inspect.iscoroutinefunction(function)}"
    for place, p in enumerate(parameters):
        plain = isinstance(p.default, str | int | float | tuple | None)
        default = f"={p.default!r}" if plain else ""
        at = "" if p.kind in (p.KEYWORD_ONLY, p.VAR_KEYWORD) else f" at {place}"
        if not p.name.startswith("_"):
            yield f"{name} takes {p.replace(annotation=p.empty, default=p.empty)}{default}{at}"


def of_class(name, kind):
    if issubclass(kind, msgspec.Struct):
        if kind.__name__ not in pev.evidence.__all__:  # whose fields are among those of the wire
            yield from (f"{name}.{field}" for field in kind.__struct_fields__ if field[0] != "_")
    elif name.startswith("pev.adapters"):  # its methods are its framework's
        yield from of_function(name, kind.__init__)
    else:
        if issubclass(kind, BaseException):
            yield from (f"{name} is a {base.__name__}" for base in kind.__mro__[1:-3])
        elif kind is pev.Harness:
            yield from of_function(name, kind.__init__)
        elif kind is pev.Call:
            yield from (f"{name}.{field}" for field in vars(kind("tool", {})) if field[0] != "_")
        for base in (base for base in kind.__mro__ if base.__module__.startswith("pev")):
            for member in (member for member in vars(base) if member[0] != "_"):
                if inspect.isfunction(value := getattr(kind, member)):
                    yield from of_function(f"{name}.{member}", value)
                else:
                    yield f"{name}.{member}"


def of_module(name):
    module = importlib.import_module(name)
    for member in module.__all__:
        value, path = getattr(module, member), f"{name}.{member}"
        yield path
        if name != "pev" and member in pev.__all__:
            assert value is getattr(pev, member)
        elif inspect.isclass(value):
            yield from of_class(path, value)
        else:
            yield from of_function(path, value)


def of_json(name, kind, seen):
    """Each key and fixed value. A type that has a name is spelled out once."""
    match kind:
        case types.StructType() if kind.cls not in seen:
            seen.add(kind.cls)
            for field in kind.fields:
                yield (key := f"{name}.{field.encode_name}")
                yield from of_json(key, field.type, seen)
        case types.LiteralType():
            yield from (f"{name} may be {value}" for value in kind.values)
        case types.UnionType():
            for one in kind.types:
                yield from of_json(name, one, seen)
        case types.Metadata():
            yield from of_json(name, kind.type, seen)
        case types.CollectionType():
            yield from of_json(name, kind.item_type, seen)
        case types.DictType():
            yield from of_json(name, kind.value_type, seen)


def of_wire():
    records = [getattr(pev.evidence, name) for name in pev.evidence.__all__]
    records = [kind for kind in records if issubclass(kind, msgspec.Struct)]
    for kind in records:
        yield from of_json(f"json {kind.__name__}", types.type_info(kind), {*records} - {kind})
    yield from of_json("setting harness", types.type_info(HarnessSettings), set())
    for route in ROUTES:
        name = f"{route.method} {route.path}"
        yield f"{name} answers {route.status} {route.media_type} to {route.role or 'anyone'}"
        for part in ("filters", "body", "reply"):
            kind = getattr(route, part)
            if issubclass(typing.get_origin(kind) or kind or object, msgspec.Struct):
                yield from of_json(f"{name} {part}", types.type_info(kind), {*records})


def of_command_line():
    for name, command in commands():
        required = [p.opts[0] for p in command.params if p.required]
        yield f"$ {name} needs {', '.join(required) or 'nothing'}"
        for parameter in command.params:
            for flag in (*parameter.opts, *parameter.secondary_opts):
                yield f"$ {name} takes {flag}"
                if isinstance(parameter.type, click.Choice):
                    yield from (f"$ {name} takes {flag} {one}" for one in parameter.type.choices)


def core():
    keywords = (f"pev.Harness.tool takes {name}" for name in ToolOptions.__annotations__)
    names = (fact for module in MODULES for fact in of_module(module))
    return {*names, *keywords, *of_wire(), *of_command_line()}


def frozen():
    return set(FROZEN.read_text().splitlines())


if __name__ == "__main__":
    facts = frozen() | core() | {fact for adapter in ADAPTERS for fact in of_module(adapter)}
    FROZEN.write_text("".join(f"{fact}\n" for fact in sorted(facts)))
