"""What PostgreSQL and Kafka hold, as metrics. Every process that reads them reports the same."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, get_args

from prometheus_client import Metric
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily

from models import NAMES
from models.recommender import fallback
from schemas.topics import COMPACTED_TOPICS
from store import backlog, browsing, outbox, registry, runs, switches
from store.database import Connection, now
from streams import quality

if TYPE_CHECKING:
    from streams.broker import Broker


def gauge(name: str, meaning: str, label: str, values: Mapping[str, float]) -> Metric:
    family = GaugeMetricFamily(f"agristream_{name}", meaning, labels=[label])
    for key, value in values.items():
        family.add_metric([key], value)
    return family


def lag(connection: Connection, broker: Broker) -> Iterator[Metric]:
    from streams.positions import unapplied

    waiting = dict.fromkeys(broker.sources, 0)
    for (topic, _), offsets in unapplied(connection, broker).items():
        waiting[topic] += len(offsets)
    yield gauge("lag_events", "Events in Kafka that are not yet applied.", "topic", waiting)


def state(connection: Connection) -> Iterator[Metric]:
    due = {str(result): backlog.size(connection, result) for result in COMPACTED_TOPICS}
    yield gauge("backlog_results", "Results that are due to be computed.", "result", due)
    failing = {str(result): backlog.failing(connection, result) for result in COMPACTED_TOPICS}
    yield gauge("failing_results", "Results whose computing fails.", "result", failing)
    unsent, letters = outbox.size(connection), browsing.open_letters(connection)
    yield GaugeMetricFamily("agristream_outbox_results", "Results not yet in Kafka.", unsent)
    yield GaugeMetricFamily("agristream_dead_letters", "Open dead letters.", letters)
    yield from _models(connection)
    yield from _trainings(connection)


def _models(connection: Connection) -> Iterator[Metric]:
    labels = ["model", "version", "arm"]
    info = GaugeMetricFamily("agristream_model_info", "The versions that serve.", labels=labels)
    ages = {}
    for name in NAMES:
        serving = switches.serving(connection, name)
        info.add_metric([name, serving.version or "none", "live"], 1)
        if serving.trial:
            info.add_metric([name, serving.trial, "trial"], 1)
        if serving.version:
            trained = registry.find(connection, serving.version).trained_at
            ages[name] = (now(connection) - trained).total_seconds()
    yield info
    yield gauge("model_age_seconds", "Since the live version was trained.", "model", ages)


def _trainings(connection: Connection) -> Iterator[Metric]:
    counts = {(name, outcome): count for name, outcome, count in runs.counts(connection)}
    ended = CounterMetricFamily(
        "agristream_trainings", "Trainings that have ended.", labels=["model", "outcome"]
    )
    running, failed = {}, {}
    for name in NAMES:
        for outcome in get_args(runs.Outcome):
            if outcome != "running":
                ended.add_metric([name, outcome], counts.get((name, outcome), 0))
        running[name] = counts.get((name, "running"), 0)
        last = [run.outcome for run in runs.recent(connection, name, 2) if run.ended][:1]
        failed[name] = last == ["failed"]
    yield ended
    yield gauge("training_running", "1 during a training.", "model", running)
    yield gauge("training_failed", "1 if the last training to end failed.", "model", failed)


def live_quality(connection: Connection) -> Iterator[Metric]:
    """Of the versions that serve, so that labels do not pile up."""
    report = quality.report(connection)
    serving = {name: switches.serving(connection, name) for name in NAMES}
    yield gauge("drift_ratio", "Above 1, the live version has drifted.", "model", report.drift)
    live = [each for each in report.readings if each.version == serving[each.name].version]
    for name, meaning, values in (
        ("live_outcomes", "Known outcomes that it is judged on.", [s.rows for s in live]),
        ("live_loss", "Its mean loss on them.", [s.loss.value for s in live]),
        ("gate_loss", "Its loss on held-out rows, in training.", [s.gate_loss for s in live]),
        ("live_hit_ratio", "First crop right, or height in range.", [s.hit_rate for s in live]),
    ):
        yield gauge(name, meaning, "model", {s.name: v for s, v in zip(live, values, strict=True)})
    lists = serving["recommender"]
    arms = {lists.version or fallback.VERSION: "live", lists.trial: "trial"}
    rates = {arms[c.version]: c.rate.value for c in report.click_through if c.version in arms}
    yield gauge("click_through_ratio", "Of a week's clicks, those from its lists.", "arm", rates)
