"""The JSON Schemas say what the product takes and gives."""

import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from jsonschema_rs import Draft202012Validator

from agristream import sample
from schemas.events import KINDS, Event
from schemas.published import NAMES, RESULTS
from store import outbox
from streams.publisher import _message
from tests.harness import click, entries, item, question

FOLDER = Path(__file__).parents[1] / "docs" / "schemas"
VALIDATORS = {
    name: Draft202012Validator(json.loads((FOLDER / f"{name}.schema.json").read_text()))
    for name in NAMES
}


def test_the_committed_schemas_are_current(alone):
    alone("schema", "--folder", "made")
    made, kept = (
        {path.name: path.read_text() for path in folder.iterdir()}
        for folder in (alone.folder / "made", FOLDER)
    )
    assert made == kept, "run `agristream schema --folder docs/schemas`"
    assert alone("schema", "click").stdout == kept["click.schema.json"]
    assert "name one of click" in alone("schema", status=2).stderr


_SOUND = {event["type"]: event for event in sample.events()}
_SOUND["forget"] = {"type": "forget", "user_id": "u", "timestamp": 1}
_VALUES = [None, "", " ", "x" * 257, "x" * 2_001, 0, 1, 15, -1, 0.5, True, [], ["a"], {}, {"a": 1}]


@pytest.mark.parametrize("kind", KINDS)
@given(data=st.data())
def test_a_schema_and_the_decoder_agree(kind, data):
    """Except on what a schema cannot say: which text is a date, and which times are near."""
    name = data.draw(st.sampled_from(KINDS[kind].__struct_fields__))
    event = _SOUND[kind] | {name: data.draw(st.sampled_from(_VALUES))}
    found = entries([event])[0].event
    unsaid = not isinstance(found, Event) and "write a real date" in found.reason
    assert unsaid or VALIDATORS[kind].is_valid(event) == isinstance(found, Event)


def test_the_sample_is_valid():
    assert all(VALIDATORS[event["type"]].is_valid(event) for event in sample.events())


def test_exported_and_published_results_are_valid(store):
    asked = [question(key, "水稻稻瘟病怎么防治") for key in "pq"]
    clicks = [click("u", "a", 0), click("v", "b", 0), click(None, "a", 0)]
    store.replay([item("a"), item("b"), *clicks, *asked, {"type": "reading", "ph": 6}])
    for name in RESULTS:
        rows = store.export(name)
        assert rows and all(map(VALIDATORS[name].is_valid, rows))
        assert not VALIDATORS[name].is_valid({"version": 1})
    waiting = outbox.take(store.connection, 100)
    oversized = waiting[0]._replace(body=json.dumps({"text": "x" * 10**6}))
    for name, _, value in map(_message, [*waiting, oversized]):
        VALIDATORS[name].validate(json.loads(value))
