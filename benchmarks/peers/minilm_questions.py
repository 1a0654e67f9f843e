"""Multilingual MiniLM in batches, with flat FAISS: `minilm_questions.py STORED PAIRS.jsonl`.

The stored vectors are random, which costs a flat index the same. Its accuracy is that at the best
threshold for the very pairs.
"""

import json
import sys
from pathlib import Path

import faiss
import numpy as np
import psycopg
from confluent_kafka import Consumer
from sentence_transformers import SentenceTransformer

from benchmarks.peers.site_settings import KAFKA, PREFIX, URL

model = SentenceTransformer("sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2")
pairs = list(map(json.loads, Path(sys.argv[2]).read_text().splitlines()))
a, b = (model.encode([pair[side] for pair in pairs], normalize_embeddings=True) for side in "ab")
cosines, same = (a * b).sum(1), np.array([pair["same"] for pair in pairs])
accuracy, threshold = max((np.mean((cosines >= each) == same), each) for each in cosines)
Path("notes.json").write_text(json.dumps({"accuracy": accuracy}))

faiss.cvar.distance_compute_blas_threshold = 20
index = faiss.IndexFlatIP(a.shape[1])
index.add(np.random.default_rng(0).normal(0, 0.05, (int(sys.argv[1]), index.d)).astype("f"))
connection = psycopg.connect(URL, autocommit=True)
connection.execute("CREATE TABLE matches (id text PRIMARY KEY, vector bytea, body json)")
consumer = Consumer(
    {"bootstrap.servers": KAFKA, "group.id": PREFIX, "auto.offset.reset": "earliest"}
)
consumer.subscribe([PREFIX + "questions"])
while True:
    if not (asked := [json.loads(each.value()) for each in consumer.consume(256, 0.1)]):
        continue
    vectors = model.encode([q["text"] for q in asked], batch_size=64, normalize_embeddings=True)
    found = index.search(vectors, 10)
    index.add(vectors)
    with connection.cursor().copy("COPY matches FROM STDIN") as copy:
        for question, vector, near, rows in zip(asked, vectors, *found, strict=True):
            verdict = "duplicate" if near[0] >= threshold else "new"
            body = {**question, "verdict": verdict, "near": near.tolist(), "rows": rows.tolist()}
            copy.write_row([question["question_id"], vector.tobytes(), json.dumps(body)])
