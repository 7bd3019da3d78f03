"""Cursors, filters, durations, times, templates and redaction."""

import re
from contextlib import suppress
from datetime import UTC, timedelta, timezone

import click
import pytest
from hypothesis import given
from hypothesis import strategies as st

import pev
from pev._services.queries import query
from pev.cli.options import duration
from pev.evidence import LedgerEntry, limits
from pev.evidence.decoding import parse_time
from pev.evidence.redaction import MASK, Redactor, redact
from pev.evidence.store.tables import from_cursor, to_cursor
from pev.verifiers.call import Call
from pev.verifiers.templates import TemplateError, fill, placeholders
from tests.fuzz.support import NUMBERS, examples, garbled, texts, values

INT64 = st.integers(-(2**63) + 1, 2**63 - 1)
PIECES = [
    *(
        "token",
        "password",
        "Authorization",
        "Cookie",
        "Bearer ",
        "--token ",
        "mysql -p",
        "curl -u ",
    ),
    *(" ", "\n", "=", ":", "=>", '"', "'", '\\"', "\\", "&", "$", "; ", "(", "://", "@", "<", ">"),
    *("</", "eyJ", ".", "sk-", "?sig=", "-----BEGIN PRIVATE KEY-----", "abcdefgh12345678", "é"),
]
suspicious = st.lists(st.sampled_from(PIECES), max_size=12).map("".join)


@examples(50)
@given(INT64, INT64, st.data())
def test_a_cursor_comes_back_and_a_garbled_one_fits_the_store_or_is_refused(created, seq, data):
    cursor = to_cursor(created, seq)
    assert from_cursor(cursor) == (created, seq)
    with suppress(pev.InvalidInput):
        assert all(abs(part) < 2**63 for part in from_cursor(data.draw(garbled(cursor))))


@examples(80)
@given(st.sampled_from(["status", "tool_name", "tag"]), values, st.none() | values, values)
def test_a_filter_is_fit_for_the_store_or_refused(name, value, since, limit):
    for given_ in {name: value}, {"created_from_utc": since}, {"limit": limit}:
        with suppress(pev.InvalidInput):
            wanted = query(LedgerEntry, **given_)
            assert all(isinstance(text.encode(), bytes) for text in wanted.equal.values())
            assert wanted.since is None or wanted.since.tzinfo is UTC
            assert 1 <= wanted.limit <= limits.PAGE_MAX


@examples(50)
@given(texts | st.sampled_from(NUMBERS), st.sampled_from(["", "s", "M", "w ", "y"]))
def test_a_duration_is_in_range_or_refused(number, unit):
    with suppress(click.BadParameter):
        assert timedelta(0) <= duration(number + unit) <= timedelta(limits.DURATION_DAYS)


@examples(50)
@given(st.datetimes().filter(lambda t: 2 < t.year < 9999), st.integers(-1439, 1439), st.data())
def test_a_time_in_any_zone_is_the_same_instant(time, minutes, data):
    time = time.replace(tzinfo=timezone(timedelta(minutes=minutes)))
    assert parse_time(time.isoformat(), "at") == time
    with suppress(pev.InvalidInput):
        found = parse_time(data.draw(garbled(time.isoformat())), "at")
        assert found is None or found.tzinfo is UTC


@examples(100)
@given(st.lists(st.sampled_from([*"{}.0 é", "a", "{a}", "{a.0}", "result"])).map("".join), values)
def test_a_template_is_filled_or_names_what_it_lacks(template, value):
    try:
        fill(template, Call(tool_name="tool", args={"a": value}))
    except TemplateError:
        assert placeholders(template)


@pytest.mark.parametrize("value", [["\udcff"], {"k": object()}, {(1, 2): 3}])
def test_a_value_that_json_cannot_hold_fills_no_template(value):
    with pytest.raises(TemplateError, match="cannot be written as JSON"):
        fill("{a}", Call(tool_name="tool", args={"a": value}))


@examples(50)
@given(texts | st.sampled_from(["{a}", "{{a}}", "{result}"]))
def test_a_value_in_a_template_stays_text(value):
    assert fill("<{a}{{a}}>", Call(tool_name="tool", args={"a": value})) == f"<{value}{{a}}>"


@examples(200)
@given(suspicious)
def test_redaction_only_ever_puts_masks_in_place_of_text(text):
    kept = map(re.escape, redact(text).split(MASK))
    assert re.fullmatch(".*".join(kept), text, re.DOTALL)


@examples(100)
@given(st.text('abé "\\%', min_size=4, max_size=8), suspicious, suspicious, st.booleans())
def test_a_known_secret_is_gone_wherever_it_stands(secret, before, after, among_many):
    redactor = Redactor([secret, *(f"other-{n}" for n in range(70 * among_many))])
    assert secret not in redactor(before + secret + after)
