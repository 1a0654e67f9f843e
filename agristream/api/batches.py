"""Requests that arrive while others are being answered are answered together, next."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence

from agristream.api.dependency import QUEUE, crowded

_AT_ONCE = 64


class Batches[Asked, Answer]:
    """No request waits for company, and none joins a batch that has begun to read the database."""

    def __init__(
        self, answer_all: Callable[[list[Asked]], Awaitable[Sequence[Answer | Exception]]]
    ) -> None:
        self._answer_all = answer_all
        self._waiting: list[tuple[Asked, asyncio.Future[Answer | Exception]]] = []
        self._working: asyncio.Task[None] | None = None

    async def __call__(self, asked: Asked) -> Answer:
        if len(self._waiting) >= QUEUE:
            raise crowded()
        self._waiting.append((asked, promise := asyncio.get_running_loop().create_future()))
        if self._working is None or self._working.done():
            self._working = asyncio.create_task(self._work())
        answer: Answer | Exception = await promise
        if isinstance(answer, Exception):
            raise answer
        return answer

    async def _work(self) -> None:
        while batch := self._waiting[:_AT_ONCE]:
            del self._waiting[:_AT_ONCE]
            try:
                answers = await self._answer_all([asked for asked, _ in batch])
            except Exception as error:
                answers = [error] * len(batch)
            for (_, promise), answer in zip(batch, answers, strict=True):
                if not promise.done():
                    promise.set_result(answer)
