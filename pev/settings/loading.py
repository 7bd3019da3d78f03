"""Finds and reads the settings. Whatever could be a typo that turns the gate off is an error."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import msgspec

from pev.errors import SettingsError
from pev.evidence import limits
from pev.evidence.decoding import decode, members, nearest, parse_json
from pev.evidence.errors import InvalidInput
from pev.settings.environment import check_system_text
from pev.settings.notices import notices_of
from pev.settings.resolved import Settings
from pev.settings.types import HarnessSettings

Source = str | os.PathLike[str] | Mapping[str, Any] | Settings | None

_SECTIONS = ("harness", "OpenClaw")
_ONLY_IN_HARNESS = (
    "planExecuteVerify",
    "executionMode",
    "requireApprovalForRisk",
    "contractRequiredFor",
)
_LIKELY_OURS = ("tools", "rules", "approvals", "enabled")


class _Security(msgspec.Struct, rename="camel"):
    require_requester_match_for_http_tool_approval: bool = False


class _Host(msgspec.Struct, rename="camel"):
    bind_address: str | None = None
    security: _Security = msgspec.field(default_factory=_Security)


def locate() -> Path:
    """Where the settings are when none are given: `$PEV_CONFIG`, else `./pev.json`."""
    return Path(os.environ.get("PEV_CONFIG") or "pev.json")


def load(source: Source = None) -> Settings:
    """Read settings from a path or a mapping, or check a `Settings`. Raises `SettingsError`."""
    file = None
    try:
        if isinstance(source, Settings):
            # A struct made in Python has not had its fields checked.
            checked = msgspec.convert(msgspec.to_builtins(source), type(source))
            return msgspec.structs.replace(checked, directory=checked.directory or os.getcwd())
        if isinstance(source, Mapping):
            return _settings(source, None)
        file = Path(os.path.expanduser(locate() if source is None else source)).absolute()
        check_system_text(str(file), "The path of the settings")
        with file.open("rb") as stream:
            return _settings(parse_json(stream.read(limits.INPUT_BYTES + 1)), file)
    except FileNotFoundError:
        raise SettingsError(
            f"There are no settings at {file}. Run `pev init` to make them, "
            "or give their path in PEV_CONFIG."
        ) from None
    except OSError as error:
        raise SettingsError(
            f"The settings at {file} cannot be read: {error.strerror}. Give a readable JSON file."
        ) from None
    except (InvalidInput, msgspec.ValidationError, TypeError) as error:
        raise SettingsError(f"{file or 'Settings'}: {error}") from None


def _settings(root: Any, file: Path | None) -> Settings:
    if not isinstance(root, Mapping):
        raise InvalidInput('Expected an object, such as {"harness": {...}}.')
    found = _sections(root, "")
    host_path, host = found.get("OpenClaw", ("", root))
    if "OpenClaw" in found:
        inner = _sections(host, f"{host_path}.")
        if "OpenClaw" in inner:
            raise InvalidInput(f"{inner['OpenClaw'][0]}: OpenClaw belongs at the root.")
        if "harness" in inner and "harness" in found:
            raise InvalidInput("harness: It stands both at the root and under OpenClaw. Keep one.")
        found |= inner
    elif stray := next((key for key in root if _is_likely_ours(str(key))), None):
        raise InvalidInput(f'{stray}: This belongs inside the "harness" object. Move it there.')
    path, section = found.get("harness", ("harness", {}))
    harness = decode(section, HarnessSettings, strict=True, path=path)
    around = decode(host, _Host, path=host_path)
    notices = notices_of(
        harness,
        mode_given=_member(section, "executionMode") is not None,
        enabled_given=_member(_member(section, "planExecuteVerify"), "enabled") is not None,
    )
    return Settings(
        **msgspec.structs.asdict(harness),
        bind_address=around.bind_address,
        require_requester_match=around.security.require_requester_match_for_http_tool_approval,
        file=str(file) if file else None,
        directory=str(file.parent) if file else os.getcwd(),
        notices=(*_misplaced(root), *notices),
    )


def _sections(parent: Mapping[Any, Any], prefix: str) -> dict[str, tuple[str, Any]]:
    """The `harness` and `OpenClaw` members of an object, each with its path."""
    found: dict[str, tuple[str, Any]] = {}
    for key, value in members(parent):
        path = f"{prefix}{ascii(key[: limits.NAME_CHARS])[1:-1] if isinstance(key, str) else key}"
        name = next((name for name in _SECTIONS if name.casefold() == str(key).casefold()), None)
        if name is None:
            _refuse_stray(str(key), value, path)
        elif name in found:
            raise InvalidInput(f"{path}: This key is repeated. Keep one.")
        elif not isinstance(value, Mapping):
            raise InvalidInput(f"{path}: Expected an object, in {{ }}.")
        else:
            found[name] = (path, value)
    return found


def _misplaced(root: Mapping[Any, Any]) -> Iterator[str]:
    """Such a key may be the host's own, so it is named but not refused."""
    for field in msgspec.structs.fields(HarnessSettings):
        if _member(root, field.encode_name) is not None:
            yield f'{field.encode_name} has no effect beside "harness". If it is ours, move it in.'


def _is_likely_ours(key: str) -> bool:
    return key not in _SECTIONS and nearest(key, _LIKELY_OURS, 0.85) is not None


def _refuse_stray(key: str, value: Any, path: str) -> None:
    if guess := nearest(key, _SECTIONS, 0.75):
        raise InvalidInput(f'{path}: Unknown key. Did you mean "{guess}"?')
    if "harness" in key.casefold().replace("__", ":").replace(".", ":").split(":"):
        raise InvalidInput(f'{path}: Write this as nested objects, {{"harness": {{...}}}}.')
    if nearest(key, _ONLY_IN_HARNESS, 0.85) or (key.casefold() == "rules" and _has_effects(value)):
        raise InvalidInput(f'{path}: This belongs inside the "harness" object. Move it there.')
    if _holds_switch(value, 3):
        raise InvalidInput(
            f'{path}: PEV\'s settings are read only from "harness", at the root or under '
            '"OpenClaw". Move them there.'
        )


def _has_effects(rules: Any) -> bool:
    return isinstance(rules, list) and any(_member(rule, "effect") for rule in rules)


def _holds_switch(value: Any, depth: int) -> bool:
    if not depth or not isinstance(value, Mapping):
        return False
    return (
        _member(value, "planExecuteVerify") is not None
        or str(_member(value, "executionMode")).casefold() == "plan-execute-verify"
        or any(_holds_switch(item, depth - 1) for item in value.values())
    )


def _member(value: Any, name: str) -> Any:
    if not isinstance(value, Mapping):
        return None
    return next(
        (item for key, item in value.items() if str(key).casefold() == name.casefold()), None
    )
