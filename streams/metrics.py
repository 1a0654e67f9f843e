"""What this process counts for Prometheus: once for a batch, and never for each event.

No label comes from an event, so their number is bounded by the settings.
"""

from prometheus_client import Counter, Gauge, Histogram

from models import NAMES

SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60)

EVENTS = Counter(
    "agristream_events", "Events that committed batches took from Kafka.", ["topic", "outcome"]
)
BATCH_SECONDS = Histogram(
    "agristream_batch_seconds", "Decoding and applying one fetch.", ["topic"], buckets=SECONDS
)
RESULT_DELAY = Histogram(
    "agristream_result_delay_seconds",
    "From an event's time in Kafka until its result is there too, for a sample of batches.",
    ["result"],
    buckets=(*SECONDS[3:], 120, 300, 900, 3_600),
)
PUBLISHED = Counter("agristream_published", "Results that Kafka has acknowledged.", ["result"])
VERDICTS = Counter("agristream_verdicts", "Published matches.", ["verdict"])
INDEX_SIZE = Gauge("agristream_index_vectors", "Wordings in this process's FAISS index.")
PAUSED = Gauge("agristream_paused", "1 while a line of work fails and is tried again.", ["lane"])
RESTARTS = Counter("agristream_consumer_restarts", "Consumers replaced after a failure or stall.")

_INFERENCE = Histogram(
    "agristream_inference_seconds", "A model's work on one batch.", ["model"], buckets=SECONDS
)
INFERENCE = {name: _INFERENCE.labels(name) for name in NAMES}


def count_events(topic: str, applied: int = 0, refused: int = 0, skipped: int = 0) -> None:
    """Call it with no counts at the start: Prometheus sees no rise in a series that is new."""
    for outcome, count in (("applied", applied), ("refused", refused), ("skipped", skipped)):
        EVENTS.labels(topic, outcome).inc(count)
