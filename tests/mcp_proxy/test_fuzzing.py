"""The proxy's parsers, on input that nobody thought of."""

import json
import re

from hypothesis import example, given, settings
from hypothesis import strategies as st

from pev.adapters.mcp import _wire as wire
from pev.adapters.mcp._limits import MCP_NESTING
from pev.adapters.mcp._pipes import BoundedBuffer
from pev.adapters.mcp._routing import Routing
from pev.adapters.mcp._sse import Events
from pev.adapters.mcp._validation import InvalidMessage, validate

KEYS = ["id", "method", "params", "name", "arguments", "result", "Method", "ID", "name\0", "_meta"]
ATOMS = ['"tools/call"', '"Tools/Call "', '"tools\\/call"', '"ping"', '"\\ud800"', '"a\\"}"', '"é"']
ATOMS += ["1", "-0.5", "1e999", "NaN", "null", "true", "9" * 5000]


def as_object(members):
    return "{" + ",".join(f"{json.dumps(key)}:{value}" for key, value in members) + "}"


def members(values):
    return st.lists(st.tuples(st.sampled_from(KEYS), values), max_size=3)


# Built as text, so that a key can repeat.
values = st.recursive(
    st.sampled_from(ATOMS),
    lambda inner: members(inner).map(as_object) | inner.map("[{}]".format),
    max_leaves=4,
)
params = members(values).map(lambda more: as_object([("name", '"t"'), *more]))
calls = st.tuples(params, members(values)).map(
    lambda parts: as_object([("id", 1), ("method", ATOMS[0]), ("params", parts[0]), *parts[1]])
)


@st.composite
def messages(draw):
    raw = draw(values | calls | calls.map("[{}]".format)).encode()
    if draw(st.booleans()):
        at = draw(st.integers(0, len(raw)))
        raw = raw[:at] + draw(st.binary(max_size=2)) + raw[at + draw(st.integers(0, 2)) :]
    return raw


def read_as_other_parsers_do(raw):
    """The first of two keys wins, in any case, and a key ends at a NUL."""

    def first_wins(pairs):
        return {key.partition("\0")[0].lower(): value for key, value in reversed(pairs)}

    return json.loads(raw, object_pairs_hook=first_wins)


@settings(max_examples=200)
@given(messages())
def test_no_parser_finds_a_call_in_what_is_passed_on_but_the_one_that_is_governed(raw):
    try:
        value = validate(raw)
    except InvalidMessage:
        return
    for theirs in wire.members(read_as_other_parsers_do(wire.one_line(raw))):
        if theirs.get("method", "").strip().lower() == wire.CALL:
            assert value["method"] == wire.CALL
            assert value["params"]["name"] == theirs["params"]["name"]
            json.dumps(value, allow_nan=False)


@given(messages(), st.sampled_from([1, "1", "\ud800", None, 2.5]))
def test_any_reply_is_read_and_can_be_given_another_id(raw, id):
    assert isinstance(wire.envelope(raw, raw), dict)
    if isinstance(message := wire.parse(raw), dict):
        assert wire.encode(wire.parse(wire.with_id(raw, id))) == wire.encode({**message, "id": id})


@given(st.text(st.characters()) | st.just("a\r\nX: \ud800"), st.text(max_size=3))
def test_no_argument_can_break_out_of_its_header(text, header):
    routing = Routing()
    schema = {"properties": {"a": {"x-mcp-header": header}, "b": {"x-mcp-header": "B"}}}
    routing.learn({"tools": [{"name": text, "inputSchema": schema}]})
    sent = {"name": text, "arguments": {"a": text, "b": text}}
    sent["_meta"] = {f"{wire.META}protocolVersion": text}
    headers = routing.headers({"method": wire.CALL, "params": sent})
    assert "Mcp-Param-B" in headers
    assert all(re.fullmatch("[!-9;-~]+:[ -~]*", f"{k}:{v}") for k, v in headers.items())


def whole_stream(stream):
    """The messages of a stream that arrives in one piece, by the HTML standard's steps."""
    found, data, kind = [], [], b""
    for line in re.split(rb"\r\n|\r|\n", stream.removeprefix(b"\xef\xbb\xbf"))[:-1]:
        name, _, value = line.partition(b":")
        if not line:
            found += [b"\n".join(data)] * (kind in (b"", b"message"))
            data, kind = [], b""
        elif name == b"data":
            data.append(value.removeprefix(b" "))
        elif name == b"event":
            kind = value.removeprefix(b" ")
    return [message for message in found if message]


PIECES = [b"data: ", b"data", b"data:x", b"event: ", b"message", b"id: ", b"retry: ", b"1", b":"]
PIECES += [b"\n", b"\n\n", b"\r", b"\r\n", b"\r\n\r\n", b" ", b"\0", b"\xff", b"\xef\xbb\xbf"]


@settings(max_examples=200)
@given(st.lists(st.sampled_from(PIECES), max_size=20).map(b"".join), st.integers(1, 9))
@example(b"\xef\xbb\xbfdata: 1", 1)
async def test_an_event_stream_reads_the_same_however_it_is_cut(stream, size):
    stream += b"\n\n"

    async def chunks():
        for at in range(0, len(stream), size):
            yield stream[at : at + size]

    events = Events(1000)
    assert [message async for message in events.messages(chunks())] == whole_stream(stream)
    assert events.retry_seconds > 0 and (events.last_id or "").isprintable()


def test_a_message_far_past_the_limit_keeps_only_its_ends():
    collected = BoundedBuffer(4096)
    for piece in (b'{"jsonrpc":"2.0","result":"', *[b"x" * 2**20] * 200, b'","id":7}'):
        collected.add(piece)
    dropped = collected.take()
    assert len(dropped.head + dropped.tail) == 2 * wire.END_BYTES
    assert dropped.envelope() == {"jsonrpc": "2.0", "id": 7}


def test_the_deepest_message_that_passes_can_be_written_again():
    raw = b'{"a":' * MCP_NESTING + b"1" + b"}" * MCP_NESTING
    assert wire.encode(validate(raw)) == raw
