import json
import math
from datetime import UTC, date, datetime

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from schemas.decoding import Decoder, as_line
from schemas.events import KINDS, Click, Event, Forget
from schemas.fields import MAX_DEPTH, MAX_EVENT_BYTES
from schemas.results import DeadLetter, Origin
from schemas.salvage import owners
from streams.mending import Mended, as_entry, editable
from tests.harness import click, entries, item, question

decode = Decoder(list(KINDS.values()), None)


def one(event):
    return entries([event])[0].event


@pytest.mark.parametrize(
    "written",
    [1780000000, 1780000000000, "1780000000", 1780000000.0, "2026-05-28T20:26:40Z",
     "2026-05-29T04:26:40+08:00", "2026-05-28 20:26:40", "2026/5/28 20:26:40"],
)  # fmt: skip
def test_every_spelling_of_a_time_is_the_same_click(written):
    event = one({"type": "click", "user_id": 7, "item_id": "数据/a b", "timestamp": written})
    assert event.timestamp == datetime(2026, 5, 28, 20, 26, 40, tzinfo=UTC)
    assert (event.user_id, event.item_id) == ("7", "数据/a b")
    assert event.identity() == one(click("7", "数据/a b", 30_000_000)).identity()


@pytest.mark.parametrize(
    ("event", "named"),
    [
        ({"type": "click", "user_id": "u", "timestamp": 1}, "item_id"),
        (click("", "i", 0), "user_id"),
        (click("u\0", "i", 0), "NUL"),
        (click("u" * 257, "i", 0), "256"),
        (click(1.5, "i", 0), "user_id"),
        (click("u", "i", 10**10), "ahead"),
        (click("u", "i", -(10**18)), "timestamp"),
        ({**click("u", "i", 0), "timestamp": "01/02/2026"}, "year first"),
        ({**click("u", "i", 0), "timestamp": None}, "timestamp"),
        (item("i", start_date="2020-01-02", end_date="2020-01-01"), "end_date"),
        (question("q", " "), "text"),
        ({"type": "pair", "text_a": "a", "text_b": "b"}, "label"),
        ({"type": "pair", "text_a": "a", "text_b": "b", "label": 2}, "label"),
        ({"type": "reading", "ph": 40}, "ph"),
        ({"type": "reading", "dbh_cm": -1}, "dbh_cm"),
        ({"type": "reading", "ph": 6, "attributes": {"zinc": 1e300}}, "zinc"),
        ({"type": "reading", "plot_id": "p"}, "needs one of"),
        ({"type": "reading", "ph": math.nan}, "`ph` is NaN"),
        ({"type": "reading", "attributes": {"zinc": -math.inf}}, "`attributes.zinc` is -Infinity"),
        (question("q", "\ud800"), "`text` holds a lone surrogate"),
        (item("i", categories=["a", "\udc00"]), "`categories` holds a lone surrogate"),
        (item("i", categories=["a\0"]), "`categories` contains a NUL"),
        ({"type": "reading", "attributes": {"\0": 1}}, "`attributes` contains a NUL"),
        (click("u", ["i"], 0), "item_id"),
        ({"type": "purchase"}, "purchase"),
        ({"user_id": "u"}, "`type` is missing"),
    ],
)
def test_a_bad_event_is_a_dead_letter_that_names_the_cause(event, named):
    letter = one(event)
    assert named in letter.reason
    assert letter.payload_base64 == json.dumps(event).encode()


def test_nulls_unknown_fields_and_far_dates_are_good_input():
    event = one(item("i", description=None, colour="red", start_date="0174-01-01", end_date=""))
    assert (event.description, event.start_date, event.end_date) == ("", date(174, 1, 1), None)


def test_a_topic_gives_its_first_kind_and_refuses_those_of_others():
    clicks = Decoder([Click, Forget], Click)
    assert isinstance(clicks(b'{"user_id":1,"item_id":2,"timestamp":3}', Origin()).event, Click)
    assert "click, forget" in clicks(json.dumps(item("i")).encode(), Origin()).event.reason


@pytest.mark.parametrize(
    "payload",
    [None, b"null", b"\xff\xfe", b'{"a":' * 100_000, b" " * (MAX_EVENT_BYTES + 1),
     b'{"type":"reading","ph":NaN}', b'{"type":"item","item_id":"\\ud800","title":""}',
     b'{"type":"reading","ph":6,"\xb1\xb8":1}'],
    ids=["null value", "null", "not UTF-8", "deep", "large", "NaN", "surrogate", "GBK field"],
)  # fmt: skip
def test_an_unreadable_value_is_a_dead_letter_that_can_itself_be_sent(payload):
    entry = decode(payload, Origin("topic", 0, 5))
    assert isinstance(entry.event, DeadLetter)
    assert decode(as_line(entry), Origin()).event == entry.event


values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=12),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=3)
    ),
    max_leaves=4,
)
valid = [click("u", "i", 0), item("i"), question("q", "稻"), {"type": "reading", "ph": 6}]
fields = st.sampled_from(sorted({f for kind in KINDS.values() for f in kind.__struct_fields__}))


@given(st.sampled_from(valid), st.dictionaries(fields, values, max_size=3))
def test_whatever_is_accepted_reads_back_the_same_from_a_log_and_from_storage(base, changes):
    entry = decode(json.dumps(base | changes, indent=1).encode(), Origin())
    assert b"\n" not in as_line(entry)
    assert decode(as_line(entry), Origin()).event == entry.event
    if isinstance(entry.event, Event):
        assert decode(msgspec.json.encode(entry.event), Origin()).event == entry.event


@given(st.integers(MAX_DEPTH - 2, MAX_DEPTH + 2), st.text('[]{}"\\', max_size=200), st.booleans())
def test_nesting_counts_brackets_outside_strings_only(depth, text, arrays):
    extra = text
    for _ in range(depth - 1):
        extra = [text, extra] if arrays else {text: extra}
    event = one(click("u", "i", 0, extra=extra))
    assert isinstance(event, Click) if depth <= MAX_DEPTH else "nested more" in event.reason


@st.composite
def damaged(draw):
    """A valid event with some of its bytes replaced."""
    payload = json.dumps(draw(st.sampled_from(valid))).encode()
    start = draw(st.integers(0, len(payload)))
    tokens = st.sampled_from([b"NaN", b"\\ud800", b"\\u0000", b"1e999", b"9" * 5_000, b"null"])
    patch = draw(st.binary(max_size=4) | tokens)
    return payload[:start] + patch + payload[start + draw(st.integers(0, 12)) :]


@settings(max_examples=500)
@given(st.binary() | damaged())
def test_any_bytes_are_an_event_or_a_letter_that_can_be_sent_and_listed(payload):
    entry = decode(payload, Origin("topic", 0, 5))
    assert decode(as_line(entry), Origin()).event == entry.event
    if isinstance(letter := entry.event, DeadLetter):
        assert letter.payload_base64 == payload
        assert not owners(payload)[0] or b"user_id" in payload
        unchanged = msgspec.json.decode(editable("id", letter), type=Mended)
        assert isinstance(as_entry("id", letter, unchanged, None).event, DeadLetter)
