"""Finding the rows that make a batch fail, and telling their fault from the environment's."""

from collections.abc import Callable, Sequence

from schemas.errors import AgristreamError
from store.database import REFUSED_DATA, Connection, DatabaseError

_ENVIRONMENT = (AgristreamError, DatabaseError, ImportError, MemoryError, OSError)


def attempt(connection: Connection, work: Callable[[], object], keep: bool = True) -> str | None:
    """Run `work` in a savepoint. Returns why it failed, but raises what no row can have caused."""
    try:
        with connection.transaction(force_rollback=not keep):
            work()
    except Exception as error:
        if isinstance(error, _ENVIRONMENT) and not isinstance(error, REFUSED_DATA):
            raise
        return f"{type(error).__name__}: {error}".partition("\n")[0]
    return None


def isolate[T](
    connection: Connection,
    work: Callable[[Sequence[T]], object],
    rows: Sequence[T],
    check: Callable[[], None] | None = None,
) -> list[tuple[T, str]]:
    """Work on the rows in order, halving a part that fails. Returns those that fail alone, and why.

    Given a `check` that raises if the work itself is broken, a row must fail before and after it.
    """
    failure = attempt(connection, lambda: work(rows)) if rows else None
    if failure and len(rows) > 1:
        halves = rows[: len(rows) // 2], rows[len(rows) // 2 :]
        return [found for half in halves for found in isolate(connection, work, half, check)]
    if failure and check:
        check()
        return isolate(connection, work, rows)
    return [(rows[0], failure)] if failure else []
