"""The terms that the operator has added to the lexicon."""

from collections.abc import Sequence

import msgspec

from schemas.lexicon import Entry
from store import backlog
from store.database import Connection, as_json, lock, value


def replace(connection: Connection, entries: Sequence[Entry]) -> list[Entry]:
    """Have every question matched again with these, if they are new. Returns the old ones."""
    with connection.transaction():
        lock(connection, "matches")
        if list(entries) == (old := read(connection)):
            return old
        connection.execute("DELETE FROM lexicon; DELETE FROM vectors")
        if entries:
            query = """INSERT INTO lexicon SELECT encode(sha256(convert_to(text, 'UTF8')), 'hex'),
                       text::json FROM (VALUES (%s::text)) AS given (text)"""
            connection.execute(query, [as_json(entries)])
        backlog.add_all(connection, "matches")
    return old


def digest(connection: Connection) -> str | None:
    found: str | None = value(connection, "SELECT digest FROM lexicon")
    return found


def read(connection: Connection) -> list[Entry]:
    stored = value(connection, "SELECT entries::text FROM lexicon")
    return msgspec.json.decode(stored or "[]", type=list[Entry])
