"""Tolerant JSON, settings and posted records: each is read rightly or refused in words."""

import json
from contextlib import suppress
from pathlib import Path

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec import inspect as types

import pev
from pev.evidence import Bundle, Contract, LedgerEntry
from pev.evidence.decoding import parse_json
from pev.evidence.intake import admit
from pev.settings import load
from pev.settings.types import HarnessSettings
from tests.fuzz.support import damaged, examples, garbled, values
from tests.support import ROOT

TRICKY = st.text('/*,]}"\\ \né', max_size=6)
PLAIN = st.recursive(
    st.none() | st.booleans() | st.integers() | TRICKY,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TRICKY, inner, max_size=3),
    max_leaves=6,
)
GAPS = st.sampled_from(["", " ", "\r\n", '/* " , ] */', '// " /* ]\n', "/**/", "/*/*/"])
ENCODINGS = st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32"])


def loosely(value, draw):
    """JSON as a person might write it."""
    if isinstance(value, dict):
        parts = [f"{json.dumps(key)}{draw(GAPS)}:{loosely(v, draw)}" for key, v in value.items()]
    elif isinstance(value, list):
        parts = [loosely(item, draw) for item in value]
    else:
        return draw(GAPS) + json.dumps(value, ensure_ascii=False) + draw(GAPS)
    inside = ",".join(parts) + "," * (bool(parts) and draw(st.booleans())) + draw(GAPS)
    return f"{{{inside}}}" if isinstance(value, dict) else f"[{inside}]"


def filled(kind):
    """A good value of this type, with every field in use."""
    match kind:
        case types.Metadata():
            return filled(kind.type)
        case types.UnionType():
            return filled(kind.types[0])
        case types.StructType():
            tag = {kind.tag_field: kind.tag} if kind.tag_field else {}
            return tag | {field.encode_name: filled(field.type) for field in kind.fields}
        case types.ListType() | types.VarTupleType():
            return [filled(kind.item_type)]
        case types.DictType():
            return {"name": filled(kind.value_type)}
        case types.LiteralType():
            return kind.values[0]
        case types.DateTimeType():
            return "2026-01-31T09:30:00Z"
        case types.IntType() | types.FloatType():
            return 1
    return True if isinstance(kind, types.BoolType) else "text"


SETTINGS = {"harness": filled(types.type_info(HarnessSettings))}
SETTINGS["harness"]["webhooks"][0] |= {"url": "http://hook.invalid", "secret": "A" * 32}
SETTINGS["harness"]["rules"][0] |= {"effect": "ask"}


@examples(100)
@given(st.lists(PLAIN, max_size=2), ENCODINGS, st.data())
def test_comments_commas_and_encodings_change_no_value(value, encoding, data):
    assert parse_json(loosely(value, data.draw).encode(encoding)) == value


def assert_usable_or_refused(source):
    try:
        settings = load(source)
        settings.check_environment()
        assert settings.own_files() and settings.console_url and settings.posture()
        pev.Harness(settings)
    except pev.SettingsError as error:
        assert 0 < len(str(error)) < 1000


def test_the_samples_are_good_before_they_are_damaged():
    pev.Harness(SETTINGS).settings.check_environment()


@examples(300)
@given(damaged(SETTINGS) | values.filter(lambda value: isinstance(value, dict)))
def test_damaged_settings(document):
    Path("pev.json").write_text(json.dumps(document))
    assert_usable_or_refused("pev.json")
    if isinstance(document, dict):
        assert_usable_or_refused(document)


@examples(100)
@given(st.sampled_from(["rules", "openclaw", "mcp-filesystem"]), st.data())
def test_a_garbled_settings_file(name, data):
    Path("pev.json").write_bytes(data.draw(garbled((ROOT / f"config/{name}.json").read_bytes())))
    assert_usable_or_refused("pev.json")


@pytest.mark.parametrize("path", ["~no-such-user/pev.json", "a\0b", "\ud800", "x" * 5000, "."])
def test_an_impossible_path_of_settings(path):
    with pytest.raises(pev.SettingsError):
        load(path)


@pytest.mark.parametrize("kind", [Bundle, Contract, LedgerEntry])
def test_a_posted_record_is_refused_or_can_be_stored_and_read_back(kind):
    sample = filled(types.type_info(kind))
    assert admit(sample, kind).id == "text"

    @examples(70)
    @given(damaged(sample))
    def check(document):
        with suppress(pev.InvalidInput):
            record = admit(parse_json(json.dumps(document).encode()), kind)
            assert record.run_id is None
            assert msgspec.json.decode(msgspec.json.encode(record), type=kind) == record

    check()


def test_a_mistake_in_a_tools_settings_names_the_tool():
    with pytest.raises(pev.SettingsError, match=r"harness\.tools\.deploy\.timeout: "):
        load({"harness": {"tools": {"read": {}, "deploy": {"timeout": 0}}}})
