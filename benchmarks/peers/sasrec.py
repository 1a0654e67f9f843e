"""RecTools' SASRec: `sasrec.py train|fit|recommend|serve LOG [MODEL [PORT]]`.

It is far smaller, and so faster, than by RecTools' defaults: 64 factors and 20 clicks, as ours.
"""

import json
import sys
import time
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
import uvicorn
from fastapi import FastAPI
from pytorch_lightning import Trainer, seed_everything
from rectools.dataset import Dataset
from rectools.models import SASRecModel

_PATIENCE, _MOST_EPOCHS = 10, 200


def dataset(clicks: Any) -> Any:
    times = pd.to_datetime(clicks.groupby("user_id").cumcount(), unit="h")
    return Dataset.construct(clicks[["user_id", "item_id"]].assign(datetime=times, weight=1))


def trainer() -> Any:
    quiet = ("logger", "enable_checkpointing", "enable_progress_bar", "enable_model_summary")
    return Trainer(max_epochs=1, accelerator="cpu", **dict.fromkeys(quiet, False))


def top(model: Any, known: Any) -> Any:
    users = known.user_id_map.external_ids
    return model.recommend(users, known, k=10, filter_viewed=True, on_unsupported_targets="ignore")


def train(model: Any, log: Any) -> dict[str, float]:
    """Only the epochs up to the best one are timed: not start-up, validation or patience."""
    from_end = log.groupby("user_id").cumcount(ascending=False)
    learned, later = dataset(log[from_end > 1]), dataset(log[from_end > 0])

    def recall(known: Any, place: int) -> float:
        wanted = log[from_end == place]
        return len(top(model, known).merge(wanted, on=["user_id", "item_id"])) / len(wanted)

    seconds, best, found = 0.0, -1.0, dict[str, float]()
    for epoch in range(1, _MOST_EPOCHS):
        start = time.perf_counter()
        model.fit_partial(learned, 1, 1)
        seconds += time.perf_counter() - start
        if (validation := recall(learned, 1)) > best:
            best, found = (
                validation,
                {"rate": 1 / seconds, "recall": recall(later, 0), "epochs": epoch},
            )
        elif epoch - found["epochs"] >= _PATIENCE:
            break
    return found


def recommend(model: Any, log: Any) -> dict[str, float]:
    top(model, dataset(log.head(100)))
    known, start = dataset(log), time.perf_counter()
    users = len(top(model, known)) / 10
    return {"rate": users / (time.perf_counter() - start)}


def serve(model: Any, log: Any, port: int) -> None:
    app, histories = FastAPI(), log.groupby("user_id").item_id.agg(list).to_dict()

    async def answer(user_id: str, viewed: str) -> dict[str, Any]:
        clicks = pd.DataFrame({"user_id": user_id, "item_id": [*histories[user_id], viewed]})
        return {"items": top(model, dataset(clicks))[["item_id", "score"]].to_dict("records")}

    app.get("/v1/recommendations")(answer)
    uvicorn.run(app, host="127.0.0.1", port=port, access_log=False)


if __name__ == "__main__":
    seed_everything(0, verbose=False)
    job, log = sys.argv[1], pd.read_csv(Path(sys.argv[2]) / "clicks.csv.gz", dtype=str)
    new = partial(SASRecModel, n_factors=64, n_heads=2, session_max_len=20, dropout_rate=0.3)
    if job == "train":
        print(json.dumps(train(new(lr=0.003, get_trainer_func=trainer), log)))
    elif job == "fit":
        new(get_trainer_func=trainer).fit(dataset(log)).save("model")
    elif job == "recommend":
        print(json.dumps(recommend(SASRecModel.load(sys.argv[3]), log)))
    else:
        serve(SASRecModel.load(sys.argv[3]), log, int(sys.argv[4]))
