"""Quix Streams: sequences in its state store, and both tables through its PostgreSQL sink."""

from typing import Any

from benchmarks.peers import click_tables
from benchmarks.peers.site_settings import quix, sink


def sequence(click: dict[str, str], state: Any) -> dict[str, Any]:
    visits = click_tables.extended(state.get("visits", []), click["event_id"], click["item_id"])
    state.set("visits", visits)
    return {"user_id": click["user_id"], "item_ids": [item for _, item in visits]}


click_tables.create()
app, clicks = quix("clicks")
clicks.sink(sink("clicks", "event_id", on_conflict_do_nothing=True))
sequences = clicks.apply(sequence, stateful=True)
sequences.sink(sink("sequences", "user_id", upsert_on_primary_key=True))
app.run()
