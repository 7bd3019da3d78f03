"""Refuses a client's message if a server might find in it a tool call that the proxy did not."""

import json
import math
from typing import Any

from pev.adapters.mcp import _wire as wire
from pev.adapters.mcp._limits import MCP_NESTING
from pev.adapters.mcp._wire import Message


class InvalidMessage(Exception):
    """The message is not passed on."""

    def __init__(self, text: str, code: int = wire.INVALID_REQUEST) -> None:
        super().__init__(f"pev did not pass this on. {text}")
        self.code = code


class _Reader:
    """Notes where parsers disagree: on which of two equal keys wins, and on what NaN is."""

    def __init__(self) -> None:
        self.repeating: list[Message] = []
        self.finite = True

    def object(self, pairs: list[tuple[str, Any]]) -> Message:
        found = dict(pairs)
        if len(found) != len(pairs):
            self.repeating.append(found)
        return found

    def number(self, text: str) -> float:
        self.finite = math.isfinite(number := float(text)) and self.finite
        return number


def validate(raw: bytes) -> Any:
    """The message or batch in `raw`. A `tools/call` that is returned is alone and well formed."""
    reader = _Reader()
    try:
        value = json.loads(
            raw.decode(),
            object_pairs_hook=reader.object,
            parse_float=reader.number,
            parse_constant=reader.number,
        )
    except (ValueError, RecursionError):
        raise InvalidMessage(
            "Send one JSON message on each line, in UTF-8.", wire.PARSE_ERROR
        ) from None
    if isinstance(value, dict | list) and _is_too_deep(value):
        raise InvalidMessage(f"It is nested deeper than {MCP_NESTING} levels. Send flatter data.")
    repeating = set(map(id, reader.repeating))
    for message in value if isinstance(value, list) and value else [value]:
        if not isinstance(message, dict):
            raise InvalidMessage("A message must be a JSON object.")
        method = message.get("method", "")
        if not isinstance(method, str):
            raise InvalidMessage("The method must be text.")
        is_call = method.partition("\0")[0].strip().casefold() == wire.CALL
        if id(message) in repeating or (is_call and repeating):
            raise InvalidMessage("It repeats a key. Send each key once.")
        _require_exact(message, ("id", "method", "params"))
        if is_call:
            if message is not value:
                raise InvalidMessage("A batch cannot hold a tools/call. Send each message alone.")
            if not reader.finite:
                raise InvalidMessage("It holds NaN or an infinity. Send finite numbers.")
            _require_plain_call(message)
    return value


def _is_too_deep(value: Any) -> bool:
    """What Python can only just parse, it may fail to write again."""
    level = [value]
    for _ in range(MCP_NESTING):
        holders = (item.values() if isinstance(item, dict) else item for item in level)
        level = [item for holder in holders for item in holder if isinstance(item, dict | list)]
        if not level:
            return False
    return True


def _require_plain_call(message: Message) -> None:
    if message["method"] != wire.CALL:
        raise InvalidMessage(f"Spell the method {wire.CALL}.")
    if type(message.get("id")) not in (str, int, float):
        raise InvalidMessage("A tools/call must be a request. Give it an id.")
    _require_exact(wire.params(message), ("name", "arguments"))
    if not isinstance(wire.params(message).get("name"), str):
        raise InvalidMessage("Give the tool's name as text, in params.name.", wire.INVALID_PARAMS)


def _require_exact(holder: Message, names: tuple[str, ...]) -> None:
    # Go's parser matches keys in any case, and C's end them at a NUL.
    for name in holder:
        if name not in names and (meant := name.partition("\0")[0].casefold()) in names:
            raise InvalidMessage(
                f"The key {json.dumps(name)} could be taken for {meant}. Spell it so."
            )
