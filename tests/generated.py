"""The files and passages that are derived from the code. Run this module to rewrite them."""

import ast
import importlib
import json
import re
from pathlib import Path

import click
import msgspec
from msgspec import inspect as types

import pev
from pev.cli import main
from pev.evidence import limits
from pev.server._filters import Dated
from pev.server._routes import ROUTES
from pev.settings.schema import json_schema
from pev.settings.types import HarnessSettings, Selector
from tests.support import ROOT


def table(header, rows):
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])


def unwrap(kind):
    """A type without its annotation, its None, or the list that it is an item of."""
    match kind:
        case types.Metadata():
            return unwrap(kind.type)
        case types.VarTupleType():
            return unwrap(kind.item_type)
    return kind


def setting_rows(struct, prefix=""):
    for field in struct.fields:
        key, kind = prefix + field.encode_name, unwrap(field.type)
        if prefix == "budgets[]." and field.name in Selector.__struct_fields__:
            continue  # listed under `rules`
        about = getattr(field.type, "extra_json_schema", {}).get("description")
        if about:
            default = {} if field.default_factory is dict else field.default
            shown = f"`{json.dumps(default)}`" if default not in (msgspec.NODEFAULT, None) else ""
            if isinstance(kind, types.LiteralType):
                about += f" Values: {', '.join(f'`{value}`' for value in kind.values)}."
            yield f"`{key}`", "required" if field.required else shown, about
        if isinstance(kind, types.StructType):
            yield from setting_rows(kind, f"{key}[]." if about else f"{key}.")


def limit_rows():
    """The limits on records, and then those that each part keeps in its `_limits.py`."""
    yield from limits_in(limits)
    packages = {"pev": ROOT / "pev", "pev.server": ROOT / "server"}
    for package, folder in packages.items():
        for path in sorted(folder.rglob("_limits.py")):
            name = ".".join([package, *path.relative_to(folder).with_suffix("").parts])
            yield from limits_in(importlib.import_module(name))


def limits_in(module):
    names = []
    for node in ast.parse(Path(module.__file__).read_text()).body:
        if isinstance(node, ast.Assign) and node.targets[0].id not in ("KIB", "MIB"):
            names.append(node.targets[0].id)
        elif isinstance(node, ast.Expr) and names:
            values = ", ".join(f"{getattr(module, name):,}" for name in names)
            yield (
                ", ".join(f"`{name}`" for name in names),
                values,
                " ".join(node.value.value.split()),
            )
            names = []


def commands(group=main, path="pev"):
    context = click.Context(group)
    for name in group.list_commands(context):
        command = group.get_command(context, name)
        is_group = isinstance(command, click.Group)
        if not is_group or command.invoke_without_command:
            yield f"{path} {name}", command
        if is_group:
            yield from commands(command, f"{path} {name}")


def command_lines():
    """Each command with the first sentence of its help."""
    for name, command in commands():
        yield f"- `{name}`: {command.get_short_help_str(limit=200)}"


def route_lines():
    """Each path with its methods. A role is given only where it is not the usual one."""
    methods = {}
    for route in ROUTES:
        usual = "viewer" if route.method == "GET" else "operator"
        role = "" if route.role == usual else f" ({route.role or 'public'})"
        methods.setdefault(route.path, []).append(route.method + role)
    for path, names in methods.items():
        yield f"{path:<44} {', '.join(names)}"


def filter_rows():
    """The filters of each list of records, without paging and dates."""
    for route in ROUTES:
        if route.filters and issubclass(route.filters, Dated):
            own = route.filters.__struct_encode_fields__[len(Dated.__struct_fields__) :]
            yield route.path.rpartition("/")[2], ", ".join(f"`{name}`" for name in own)


def passages():
    moves = [f"    {start} --> {end}: {event}" for start, event, end in pev.Harness.transitions()]
    return {
        "machine": "\n".join(
            ["```mermaid", "stateDiagram-v2", "    [*] --> planned", *moves, "```"]
        ),
        "limits": table(["limit", "value", "meaning"], limit_rows()),
        "commands": "\n".join(command_lines()),
        "routes": "\n".join(["```text", *route_lines(), "```"]),
        "filters": table(["list", "filters"], filter_rows()),
        "settings": table(
            ["key", "default", "meaning"], setting_rows(types.type_info(HarnessSettings))
        ),
    }


def files():
    found = {ROOT / "config/settings.schema.json": json.dumps(json_schema(), indent=2) + "\n"}
    texts = passages()
    for path in ROOT.glob("docs/**/*.md"):
        found[path] = re.sub(
            r"(<!-- generated: (\w+) -->\n).*?(<!-- end -->)",
            lambda match: f"{match[1]}{texts[match[2]]}\n{match[3]}",
            path.read_text(),
            flags=re.DOTALL,
        )
    return found


if __name__ == "__main__":
    for path, text in files().items():
        if text != path.read_text():
            path.write_text(text)
