"""The live recommender's top 10, with reasons, for every stored user. Only that call is timed."""

import json
import os
import time
from typing import Any

from models.recommender.catalogue import Catalogue
from models.recommender.ranking import Ranker
from store import records
from store.database import connect
from streams.live import Live
from streams.training_data import click_log

with connect(os.environ["AGRISTREAM_DATABASE_URL"]) as connection:
    live = Live[Ranker[Any]]("recommender", "cpu").get(connection)
    catalogue = Catalogue(records.items.all(connection))
    histories = [[item for item, _ in visits] for _, visits in click_log(connection)]
assert live
live[1].recommend(catalogue, histories[:10], histories[:10])
start = time.perf_counter()
lists = live[1].recommend(catalogue, histories, histories)
print(json.dumps({"rate": len(lists) / (time.perf_counter() - start)}))
