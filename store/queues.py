"""How far the queues between an event and its published result have moved."""

from store.database import Connection


def waiting(connection: Connection) -> tuple[range, range]:
    """The numbers that the backlog of lists and the outbox span, in one snapshot."""
    lists = "FROM backlog WHERE result = 'recommendations' AND not_before = '-infinity'"
    ((first, last, oldest, newest),) = connection.execute(
        f"""SELECT (SELECT min(position) {lists}), (SELECT max(position) {lists}),
                   min(version), max(version) FROM outbox"""
    ).fetchall()
    return _span(first, last), _span(oldest, newest)


def _span(first: int | None, last: int | None) -> range:
    return range(0) if first is None or last is None else range(first, last + 1)
