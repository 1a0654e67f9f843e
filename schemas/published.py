"""JSON Schemas of the events and results, derived from their declarations."""

from typing import Any

import msgspec

from schemas.events import KINDS, Event
from schemas.results import DeadLetter, Match, Oversized, Recommendation, Score

Schema = dict[str, Any]

RESULTS = {
    "recommendations": Recommendation,
    "matches": Match,
    "scores": Score,
    "dead-letters": DeadLetter,
}
NAMES = (*KINDS, *RESULTS)

_DIALECT = "https://json-schema.org/draft/2020-12/schema"
_VERSION = {"type": "integer", "description": "On a topic only. Keep the highest for each key."}


def document(name: str) -> bytes:
    schema = _event(KINDS[name]) if name in KINDS else _result(RESULTS[name])
    return msgspec.json.format(msgspec.json.encode({"$schema": _DIALECT, **schema}), indent=2)


def _event(kind: type[Event]) -> Schema:
    """As `Decoder` takes it: `type` may be left to the topic, and null is the same as absent."""
    schema: Schema = msgspec.json.schema(kind)["$defs"][kind.__name__]
    schema["required"].remove("type")
    for name, field in schema["properties"].items():
        if name in schema["required"]:
            continue
        if "enum" in field:
            field["enum"].append(None)
        elif "type" in field:
            field["type"] = [field["type"], "null"]
    return schema


def _result(kind: type) -> Schema:
    choices, named = msgspec.json.schema_components([kind, Oversized])
    for each in (kind, Oversized):
        named[each.__name__]["properties"]["version"] = _VERSION
    return {"anyOf": choices, "$defs": named}
