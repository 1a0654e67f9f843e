"""Times the HTTP API: `python -m benchmarks.api FOLDER ITEMS`. A second run reuses the folder."""

import asyncio
import json
import os
import random
import subprocess
import sys
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import closing
from functools import partial
from itertools import count
from pathlib import Path
from urllib.parse import quote, urlsplit

import httpx
import numpy as np
import psutil
import uvloop

from agristream import sample
from benchmarks.installation import Installation, Row

USERS, SECONDS = 3_000, 4
rng, ticks = random.Random(0), count(int(time.time()) * 1000)


def platform(size: int) -> Iterator[Row]:
    models = sample.catalogue.items(rng)
    for n in range(size):
        words = [f"w{int(60_000 ** rng.random())}" for _ in range(60)]
        title = f"topic{n // 200} series{n // 10} {' '.join(words[:6])}"
        model = models[n * len(models) // size]
        yield model | {"item_id": str(n), "title": title, "description": " ".join(words[6:])}
    for user in range(USERS):
        n = rng.randrange(size)
        for _ in range(12):
            near = rng.choice([10, 10, 200, 200, size])
            yield click(user, n := min(n // near * near + rng.randrange(near), size - 1))
    yield from sample.questions.answered()
    yield from sample.fields.soils(rng, 600) + sample.fields.trees(rng, 600)


def click(user: int | str, item: int) -> Row:
    return {"type": "click", "user_id": user, "item_id": item, "timestamp": next(ticks)}


class Client:
    """One connection. A library's client would cost more CPU than the server that it times."""

    async def open(self, keys: Row) -> None:
        at, self._key = urlsplit(keys["address"]), keys["admin"]
        self._reader, self._writer = await asyncio.open_connection(at.hostname, at.port)

    async def ask(self, path: str, body: object = None) -> bytes:
        sent = json.dumps(body).encode() if body else b""
        lines = f"{'POST' if body else 'GET'} /v1{path} HTTP/1.1\r\nHost: localhost\r\n"
        lines += f"Authorization: Bearer {self._key}\r\nContent-Length: {len(sent)}\r\n\r\n"
        self._writer.write(lines.encode() + sent)
        head = await self._reader.readuntil(b"\r\n\r\n")
        answer = await self._reader.readexactly(int(head.split(b"length:")[1].split()[0]))
        if not head.startswith(b"HTTP/1.1 2"):
            raise RuntimeError(f"{path}: {answer.decode()}")
        return answer

    def close(self) -> None:
        self._writer.close()


Case = Callable[[Client], Awaitable[object]]


def cases(size: int) -> dict[str, Case]:
    user, item = partial(rng.randrange, USERS), partial(rng.randrange, size)
    soils = sample.fields.soils(rng, 1_000)

    async def fresh(client: Client) -> None:
        await client.ask("/events?wait=true", click(who := user(), item()))
        await client.ask(f"/recommendations?user_id={who}")

    async def novel(client: Client) -> None:
        await client.ask(
            "/events?wait=true", {"type": "item", "item_id": "new", "title": str(user())}
        )
        await client.ask(f"/recommendations?user_id={user()}")

    return {
        "a user's list": lambda c: c.ask(f"/recommendations?user_id={user()}"),
        "a guest's list": lambda c: c.ask(f"/recommendations?viewed={item()}&viewed={item()}"),
        "a filtered list": lambda c: c.ask(f"/recommendations?user_id={user()}&category=Land"),
        "similar items": lambda c: c.ask(f"/items/similar?item_id={item()}"),
        "trending items": lambda c: c.ask("/items/trending"),
        "look up a question": lambda c: c.ask(f"/questions/lookup?text={quote('稻瘟病')}{user()}"),
        "a stored match": lambda c: c.ask("/questions/match?question_id=sample-question-3"),
        "score a soil": lambda c: c.ask("/scores/readings", rng.choice(soils)),
        "score a tree": lambda c: c.ask("/scores/readings", {"dbh_cm": rng.uniform(5, 50)}),
        "score 1,000 soils": lambda c: c.ask("/scores/readings", soils),
        "overview": lambda c: c.ask("/overview"),
        "a click, then its list": fresh,
        "an item, then a list": novel,
        "post a click": lambda c: c.ask("/events", click("poster", item())),
        "post 1,000 clicks": lambda c: c.ask("/events", [click("poster", n) for n in range(1_000)]),
    }


async def timed(keys: Row, server: psutil.Process, case: Case, connections: int) -> str:
    times: list[float] = []

    async def keep_asking(seconds: float) -> None:
        await (client := Client()).open(keys)
        with closing(client):
            end = time.monotonic() + seconds
            while (began := time.monotonic()) < end:
                await case(client)
                times.append(time.monotonic() - began)

    await keep_asking(0.2)  # loads what it needs
    times.clear()
    start, used = time.monotonic(), sum(server.cpu_times()[:2])
    await asyncio.gather(*(keep_asking(SECONDS) for _ in range(connections)))
    rate, cost = len(times) / (time.monotonic() - start), sum(server.cpu_times()[:2]) - used
    seconds = *np.percentile(times, [50, 99]), cost / len(times)
    return " | ".join([f"{rate:,.0f}", *(f"{1000 * each:,.1f}" for each in seconds)])


def _when_idle(agristream: Installation) -> Row:
    """The keys."""
    idle = {"ready": True, "lag": 0, "backlog": 0, "outbox": 0}
    while True:
        if agristream("status", "--json")[0].items() >= idle.items():
            (keys,) = agristream("keys", "--json")
            if httpx.get(f"{keys['address']}/v1/health/ready", trust_env=False).is_success:
                return keys
        time.sleep(3)


def main(folder: Path, size: int, names: list[str]) -> None:
    agristream, program = Installation(folder), Path(sys.executable).with_name("agristream")
    if not folder.exists():
        folder.mkdir()
        agristream.replay(platform(size))
        agristream("train", "recommender", "crop", "height")
    agristream("export", "recommendations")  # renews lists that an earlier run's items have aged
    env = {name: value for name, value in os.environ.items() if "AGRISTREAM" not in name}
    env["AGRISTREAM_HOME"] = str(folder / "home")
    roles = [subprocess.Popen([program, role], env=env) for role in ("services", "worker", "serve")]
    try:
        print("For 1 and for 16 connections: per second; median, p99 and the API's CPU in ms")
        server = psutil.Process(roles[-1].pid)
        for name, case in cases(size).items():
            if name in (names or [name]):
                keys = _when_idle(agristream)
                figures = (uvloop.run(timed(keys, server, case, each)) for each in (1, 16))
                print(f"| {name} | {' | '.join(figures)} |", flush=True)
    finally:
        for role in reversed(roles):
            role.terminate()
            role.wait()


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]), sys.argv[3:])
