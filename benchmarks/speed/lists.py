"""The recommender on a real log: training, many lists at once, and one over HTTP."""

import csv
import gzip
import http.client
import json
import random
import socket
import sys
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from functools import cache
from pathlib import Path
from urllib.parse import urlencode

import numpy as np

from benchmarks.speed.stage import AGRISTREAM, Row, Sample, Site, Stage, Words, usage, wait_for

_CONNECTIONS, _LOAD_SECONDS = 8, 10
_KEY = "a-key-for-the-benchmark-alone"


class NoData(Exception):
    pass


def folder(stage: Stage, name: str) -> Path:
    if stage.data is None or not (stage.data / name).is_dir():
        raise NoData(f"it needs {name}/ in the folder that DATA names")
    return stage.data / name


@cache
def histories(log: Path) -> dict[str, list[str]]:
    found = defaultdict(list)
    with gzip.open(log / "clicks.csv.gz", "rt", encoding="utf-8") as file:
        for row in csv.DictReader(file):
            found[row["user_id"]].append(row["item_id"])
    return found


def _clicks(log: Path, part: slice) -> list[Row]:
    """An hour apart: the logs give only the order."""
    return [
        {"type": "click", "user_id": user, "item_id": item, "timestamp": 1_700_000_000 + 3_600 * n}
        for user, history in histories(log).items()
        for n, item in list(enumerate(history))[part]
    ]


def _load(site: Site, log: Path, part: slice) -> None:
    site.command("replay", log / "items.csv.gz", "--kind", "item")
    site.command("replay", site.file(_clicks(log, part)))


def training(stage: Stage) -> Sample:
    """Without each user's last two clicks. Recall is of the last, given the one before."""
    log, site = folder(stage, "amazon-office"), stage.site()
    _load(site, log, slice(-2))
    sample = site.finish([AGRISTREAM, "train", "recommender"])[1]
    site.command("replay", site.file(_clicks(log, slice(-2, -1))))
    hits = [
        histories(log)[row["user_id"]][-1] in [item["item_id"] for item in row["items"][:10]]
        for row in site.command("export", "recommendations")
    ]
    return sample._replace(notes={"recall": float(np.mean(hits))})


def training_sasrec(stage: Stage) -> Sample:
    return _timed_inside(
        stage.site(), stage.peer("sasrec", "train", folder(stage, "amazon-office"))
    )


def _timed_inside(site: Site, words: Words) -> Sample:
    printed, sample = site.finish(words)
    return sample._replace(rate=printed[-1].pop("rate"), notes=printed[-1])


def beauty(stage: Stage) -> Site:
    def fill(site: Site) -> None:
        _load(site, log, slice(None))
        site.command("train", "recommender")

    log = folder(stage, "amazon-beauty")
    return stage.site(stage.keep("beauty", fill))


def _sasrec(stage: Stage) -> tuple[Path, Path]:
    """The log, and a model of one epoch: its speed does not depend on what it has learned."""
    log = folder(stage, "amazon-beauty")
    fitted = stage.keep("sasrec", lambda site: site.finish(stage.peer("sasrec", "fit", log)))
    return log, fitted.folder / "model"


def many(stage: Stage) -> Sample:
    return _timed_inside(beauty(stage), [sys.executable, "-m", "benchmarks.speed.many_lists"])


def many_sasrec(stage: Stage) -> Sample:
    return _timed_inside(stage.site(), stage.peer("sasrec", "recommend", *_sasrec(stage)))


def one(stage: Stage) -> Sample:
    settings: Words = [
        f"AGRISTREAM_API_PORT={(port := _free_port())}",
        f"AGRISTREAM_READ_KEY={_KEY}",
    ]
    return _served(stage, beauty(stage), ["env", *settings, AGRISTREAM, "serve"], port)


def one_sasrec(stage: Stage) -> Sample:
    peer = stage.peer("sasrec", "serve", *_sasrec(stage), str(port := _free_port()))
    return _served(stage, stage.site(), peer, port)


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as server:
        return int(server.getsockname()[1])


def _served(stage: Stage, site: Site, words: Words, port: int) -> Sample:
    """Each request brings a click that the server has not seen, so no list can be a stored one."""
    known = histories(folder(stage, "amazon-beauty"))
    users, items = list(known), [history[0] for history in known.values()]

    def load(seed: int, seconds: float = _LOAD_SECONDS) -> list[float]:
        rng, times, end = random.Random(seed), list[float](), time.perf_counter() + seconds
        with closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
            while (start := time.perf_counter()) < end:
                query = urlencode({"user_id": rng.choice(users), "viewed": rng.choice(items)})
                headers = {"Authorization": f"Bearer {_KEY}"}
                connection.request("GET", f"/v1/recommendations?{query}", headers=headers)
                if len(json.load(connection.getresponse()).get("items", ())) != 10:
                    raise http.client.HTTPException("the answer is no list of 10")
                times.append(time.perf_counter() - start)
        return times

    def warm() -> bool:
        with suppress(OSError, http.client.HTTPException):
            return len(load(0, 3)) > 10
        return False

    with site.running(words) as server, ThreadPoolExecutor(_CONNECTIONS) as pool:
        wait_for(warm, server)
        time.sleep(5)  # for whatever else it loads at its start
        start = time.perf_counter()
        times = np.concatenate(list(pool.map(load, range(1, _CONNECTIONS + 1))))
        rate = len(times) / (time.perf_counter() - start)
        return usage(server, rate, p99_ms=1000 * float(np.quantile(times, 0.99)))
