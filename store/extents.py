"""How much there is for each model to learn from, and how much of it is new."""

from datetime import datetime

import msgspec

from store.database import Connection, column, value

# The table, its rows that are examples, and the column that numbers their changes.
_SOURCES = {
    "recommender": ("clicks", "true", "arrival"),
    "questions": ("pairs", "true", "revision"),
    "crop": ("readings", "event ? 'crop'", "revision"),
    "height": ("readings", "event ? 'height_m'", "revision"),
}


class Extent(msgspec.Struct, frozen=True):
    rows: int = 0  # clicks, pairs, or readings with the outcome
    mark: int = 0  # any row with a higher one came, or changed, later
    since: datetime | None = None  # by the rows' own timestamps
    until: datetime | None = None
    item_mark: int = 0  # the same for the catalogue, of a recommender
    floor: int = 0  # rows up to this mark were left out


def measure(connection: Connection, name: str, floor: int = 0) -> Extent:
    table, wanted, mark = _SOURCES[name]
    time = "timestamp" if table == "clicks" else "(event ->> 'timestamp')::timestamptz"
    query = f"""SELECT count(*), coalesce(max({mark}), 0), min({time}), max({time})
                FROM {table} WHERE {wanted} AND {mark} > %s"""
    (row,) = connection.execute(query, [floor]).fetchall()
    return Extent(row[0], max(row[1], floor), row[2], row[3], item_mark(connection, name), floor)


def item_mark(connection: Connection, name: str) -> int:
    query = "SELECT coalesce(max(arrival), 0) FROM items"
    return int(value(connection, query)) if name == "recommender" else 0


def new_items(connection: Connection, after: Extent) -> set[str]:
    return set(column(connection, "SELECT id FROM items WHERE arrival > %s", [after.item_mark]))


def news(connection: Connection, name: str, after: Extent) -> int:
    table, wanted, mark = _SOURCES[name]
    query = f"SELECT count(*) FROM {table} WHERE {wanted} AND {mark} > %s"
    return int(value(connection, query, [after.mark]))


def marks(connection: Connection, name: str) -> dict[str, int]:
    """Of each pair or reading, by its key."""
    table, wanted, mark = _SOURCES[name]
    return dict(connection.execute(f"SELECT id, {mark} FROM {table} WHERE {wanted}").fetchall())
