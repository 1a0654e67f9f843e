"""Work that needs a connection, and work that also needs models in memory."""

from collections.abc import Callable
from functools import partial

from agristream.api.dependency import QUEUE, Dependency, Desk
from schemas.errors import AgristreamError
from store.database import Connection
from store.pool import Pool
from store.schema import incarnation


class Queries:
    def __init__(self, desk: Desk, pool: Pool) -> None:
        self._desk, self._pool = desk, pool

    async def __call__[T](self, work: Callable[[Connection], T]) -> T:
        def run() -> T:
            with self._pool.connection() as connection:
                return work(connection)

        return await self._desk.run(run)


class Stage[S]:
    """An object with caches, on a thread of its own. It lasts for one incarnation of the data."""

    def __init__(
        self, database: Dependency, pool: Pool, make: Callable[[], S], queue: int = QUEUE
    ) -> None:
        self._queries, self._make = Queries(Desk(database, 1, queue), pool), make
        self._known: tuple[str, S] | None = None

    async def __call__[T](self, work: Callable[[S, Connection], T]) -> T:
        return await self._queries(partial(self._run, work))

    def made(self) -> list[S]:
        return [known[1]] if (known := self._known) else []

    def _run[T](self, work: Callable[[S, Connection], T], connection: Connection) -> T:
        """Checking afterwards takes one round trip, where a transaction would take three."""
        while True:
            began, cached = self._known = self._known or (incarnation(connection), self._make())
            try:
                result = work(cached, connection)
            except AgristreamError:
                if incarnation(connection) == began:
                    raise
            else:
                if incarnation(connection) == began:
                    return result
            self._known = None
