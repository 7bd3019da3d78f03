"""Reads and writes JSON-RPC messages. What is only passed on keeps its bytes."""

import json
import re
from dataclasses import dataclass
from typing import Any

import msgspec

Message = dict[str, Any]

PARSE_ERROR = -32700
INVALID_REQUEST = -32600
INVALID_PARAMS = -32602
INTERNAL_ERROR = -32603

CALL = "tools/call"
CANCELLED = "notifications/cancelled"
META = "io.modelcontextprotocol/"
END_BYTES = 1024

_SCALAR = rb'"(?:[^"\\]|\\.)*+"|[-+.\w]++'
_MEMBER = rb'\s*+"\w++"\s*+:\s*+(?:%b)\s*+' % _SCALAR
_FIRST_MEMBERS = re.compile(rb"\s*\{((?:%b,)*+)" % _MEMBER)
_LAST_MEMBERS = re.compile(rb"((?:,%b)++)\}\s*\Z" % _MEMBER)


@dataclass(frozen=True, slots=True)
class Oversized:
    """The two ends of a message that was too large to keep."""

    head: bytes
    tail: bytes
    limit: int

    def envelope(self) -> Message:
        return envelope(self.head, self.tail)

    def error_text(self, sender: str) -> str:
        return (
            f"The MCP {sender} sent a message larger than the proxy's limit of {self.limit:,} "
            "bytes, so it was dropped. Ask for less, or raise --max-message-bytes of `pev mcp`."
        )


def envelope(head: bytes, tail: bytes) -> Message:
    """The plain members at either end of a message. Serialisers put `id` and `method` there."""
    first, last = _FIRST_MEMBERS.match(head[:END_BYTES]), _LAST_MEMBERS.search(tail[-END_BYTES:])
    parts = [found[1].strip(b",") for found in (first, last) if found and found[1]]
    return fields(parse(b"{%b}" % b",".join(parts)))


def parse(raw: bytes) -> Any:
    """The JSON value, or None if it is not one."""
    try:
        return json.loads(raw.decode(errors="replace"))
    except (ValueError, RecursionError):
        return None


def encode(value: Any) -> bytes:
    return json.dumps(value, separators=(",", ":")).encode()


def one_line(raw: bytes) -> bytes:
    """Replace CR and LF, which in JSON are only spacing but could end a message for a reader."""
    return raw.replace(b"\r", b" ").replace(b"\n", b" ").strip()


def fields(value: Any) -> Message:
    return value if isinstance(value, dict) else {}


def members(value: Any) -> list[Message]:
    """The messages of a batch, or the one message."""
    return [fields(item) for item in (value if isinstance(value, list) else [value])]


def params(message: Message) -> Message:
    return fields(message.get("params"))


def meta(message: Message) -> Message:
    return fields(params(message).get("_meta"))


def is_request(message: Message) -> bool:
    return "method" in message and "id" in message


def is_reply(message: Message) -> bool:
    return "method" not in message and "id" in message


def key(id: Any) -> bytes:
    """An id that can be looked up: 1, "1" and true are three ids."""
    return encode(id)


def with_id(raw: bytes, id: Any) -> bytes:
    """The same reply, to another request."""
    try:
        untouched = msgspec.json.decode(raw, type=dict[str, msgspec.Raw])
        return msgspec.json.encode({**untouched, "id": msgspec.Raw(encode(id))})
    except (msgspec.DecodeError, ValueError, RecursionError):  # it is stricter than most servers
        return encode({**parse(raw), "id": id})


def error(id: Any, code: int, text: str) -> bytes:
    return encode({"jsonrpc": "2.0", "id": id, "error": {"code": code, "message": text}})


def reply(result: Any) -> bytes:
    return encode({"jsonrpc": "2.0", "id": None, "result": result})


def error_result(text: str, original: Message | None = None) -> Message:
    """A tool result that reports `text` as an error, followed by the original result's content."""
    said = (original or {}).get("content")
    more = said if isinstance(said, list) else []
    text = f"{text} The tool's own answer follows." if more else text
    # 2026-07-28 requires `resultType`, and earlier versions ignore it.
    content = [{"type": "text", "text": text}, *more]
    return {"resultType": "complete", "isError": True, "content": content}
