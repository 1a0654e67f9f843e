"""Quix Streams, calling LightGBM's booster for each event: `quix_readings.py LABELLED.jsonl`."""

import json
import sys
from pathlib import Path
from typing import Any

import lightgbm
import numpy as np
import psycopg

from benchmarks.peers.site_settings import URL, quix, sink

NUMBERS = ("nitrogen", "phosphorus", "potassium", "organic_matter", "ph")
CLASSES = ("soil_type", "land_type", "previous_crop")

labelled = list(map(json.loads, Path(sys.argv[1]).read_text().splitlines()))
crops = sorted({row["crop"] for row in labelled})
codes = {name: n for n, name in enumerate({row[key] for row in labelled for key in CLASSES})}


def features(row: dict[str, Any]) -> list[float]:
    return [row.get(key, np.nan) for key in NUMBERS] + [codes[row[key]] for key in CLASSES]


def score(row: dict[str, Any]) -> dict[str, Any]:
    chances = booster.predict(np.array([features(row)]), num_threads=1)[0].tolist()
    ranked = sorted(zip(chances, crops, strict=True), reverse=True)
    found = [{"crop": crop, "probability": round(chance, 6)} for chance, crop in ranked]
    return {"reading_id": row["reading_id"], "crops": found}


labels = [crops.index(row["crop"]) for row in labelled]
booster = lightgbm.train(
    {"objective": "multiclass", "num_class": len(crops), "verbose": -1},
    lightgbm.Dataset(
        np.array(list(map(features, labelled))), labels, categorical_feature=[5, 6, 7]
    ),
)
with psycopg.connect(URL) as connection:
    connection.execute('CREATE TABLE scores (reading_id text COLLATE "C" PRIMARY KEY, crops json)')
app, readings = quix("readings")
readings.apply(score).sink(sink("scores", "reading_id", upsert_on_primary_key=True))
app.run()
