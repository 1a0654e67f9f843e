"""The whole system on the synthetic sample platform."""

from collections.abc import Iterable
from contextlib import closing, suppress
from typing import Any

import msgspec
from rich.table import Table

from agristream import sample
from agristream.api import access
from agristream.commands import roles
from agristream.commands.models import train_one
from agristream.commands.scheduler import scheduling
from agristream.commands.status import look
from agristream.monitoring import monitored
from agristream.services import Services, services
from agristream.settings import Settings, read_settings
from agristream.terminal import progress, say, screen
from models import NAMES
from schemas.decoding import Decoder
from schemas.errors import AgristreamError
from schemas.events import KINDS
from schemas.results import Match, Origin, Recommendation, Score
from store import records, registry
from store.database import Connection, connect
from streams import eventlog
from streams.broker import Broker
from streams.sender import Sender
from streams.worker import Worker

_VISITOR, _VIEWED = "sample-visitor", ["sample-item-1", "sample-item-6", "sample-item-10"]
_QUESTION = {"question_id": "sample-new-question", "text": "老师好，稻子发生纹枯病该咋治？"}
# For the console's queue, in which an expert decides.
_NEARLY_ASKED = ("早稻纹枯病怎么防治", "秧田稻蓟马怎么防治", "稻瘟病的早期症状", "晚稻二化螟咋治")
_SOIL = {"nitrogen": 135, "phosphorus": 14, "potassium": 95, "organic_matter": 29, "ph": 5.9}
_TREE = {"species": "Abies nephrolepis", "dbh_cm": 24}
_FRESH: list[dict[str, Any]] = [
    *(
        {"type": "click", "user_id": _VISITOR, "item_id": item, "timestamp": f"2026-05-0{day}"}
        for day, item in enumerate(_VIEWED, 1)
    ),
    {"type": "question", **_QUESTION},
    *(
        {"type": "question", "question_id": f"sample-near-question-{number}", "text": text}
        for number, text in enumerate(_NEARLY_ASKED)
    ),
    {"type": "reading", "reading_id": "sample-new-soil", **_SOIL},
    {"type": "reading", "reading_id": "sample-new-tree", **_TREE},
]


def run(once: bool) -> None:
    settings = read_settings()
    if "home" not in settings.model_fields_set:  # the default home is for real data
        settings.home = settings.home.with_name("agristream-demo")
    settings.log_format = settings.log_format or "text"
    history = sample.events()
    with (
        monitored(settings, "worker", "api", "scheduler"),
        services(settings) as running,
        connect(running.database_url) as connection,
    ):
        _refuse_real_data(connection, running.broker)
        with (
            roles.worker(settings, running.broker, running.database_url) as worker,
            roles.api(settings) as api,
        ):
            say(f"Streaming {len(history):,} synthetic events through Kafka")
            _stream(running, worker, history)
            trained = {each.name for each in registry.versions(connection)}  # live or refused
            for name in NAMES:
                if name not in trained:
                    train_one(connection, name, "default", settings)
            say("Streaming a new visitor, questions, a soil test and a tree")
            _stream(running, worker, _FRESH)
            _show(running.broker, {e["item_id"]: e["title"] for e in history if "title" in e})
            if not once:
                _invite(settings, api.address)
                with suppress(KeyboardInterrupt), scheduling(settings, running.database_url):
                    roles.supervise(running, worker, api)


def _invite(settings: Settings, address: str) -> None:
    """A key from the settings may open more than the demo, so only the home's own is printed."""
    link = access.console_link(address, access.keys(settings)["admin"])
    link = address if settings.admin_key else link
    screen.print(f"\nOpen the console: {link}", style="bold", soft_wrap=True)
    say(
        f"Running until Ctrl-C. For the API's keys: AGRISTREAM_HOME={settings.home} agristream keys"
    )


def _refuse_real_data(connection: Connection, broker: Broker) -> None:
    with eventlog.recorded(broker) as lines:
        first = next(lines, None)
    foreign = f'"{sample.PREFIX}'.encode() not in first if first else records.any_stored(connection)
    if foreign:
        raise AgristreamError(
            "the demo would mix synthetic events into those already here: run it with a new "
            "AGRISTREAM_HOME, and without AGRISTREAM_KAFKA and AGRISTREAM_DATABASE_URL"
        )


def _stream(running: Services, worker: Worker, events: Iterable[dict[str, Any]]) -> None:
    """Send events, and wait until their results are on the result topics."""
    decode = Decoder(list(KINDS.values()), None)
    with closing(Sender(running.broker)) as sender:
        eventlog.send(sender, [decode(msgspec.json.encode(event), Origin()) for event in events])
    with progress("Events and results to go") as bar:
        while True:
            status = look(running.settings)
            bar.show(left := status.lag + status.backlog + status.outbox, None)
            if status.ready and not left:
                return
            worker.watch(0.3)
            running.revive()


def _latest[R](broker: Broker, name: str, key: str, kind: type[R]) -> R:
    values = [record.value for record in broker.read([name]) if record.key == key.encode()]
    return msgspec.json.decode(values[-1] or b"", type=kind)


def _show(broker: Broker, titles: dict[str, str]) -> None:
    def section(title: str, version: str | None, rows: Iterable[tuple[str, str]]) -> None:
        screen.print(f"\n{title} ({version or 'no model yet'})", style="bold")
        table = Table(box=None, show_header=False, padding=(0, 0, 0, 2))
        table.add_column(style="cyan", no_wrap=True)
        for row in rows:
            table.add_row(*row)
        screen.print(table)

    screen.print("\nAnswers read from the result topics. All the data is synthetic.")
    listed = _latest(broker, "recommendations", _VISITOR, Recommendation)
    rows = [("viewed", titles[item]) for item in _VIEWED]
    rows += [(f"{n}.", titles.get(i.item_id, i.item_id)) for n, i in enumerate(listed.items[:5], 1)]
    section(f"Recommendations for {_VISITOR}", listed.model_version, rows)

    match = _latest(broker, "matches", _QUESTION["question_id"], Match)
    rows = [("asked", match.text), ("verdict", match.verdict)]
    rows += [
        ("earlier", f"{c.text} (probability {c.probability:.2f})") for c in match.candidates[:1]
    ]
    section("Question", match.model_version, [*rows, ("its answer", match.answer or "none")])

    soil = _latest(broker, "scores", "sample-new-soil", Score)
    rows = [("soil", ", ".join(f"{name} {value}" for name, value in _SOIL.items()))]
    rows += [(each.crop, f"{each.probability:.1%}") for each in soil.crops[:3]]
    rows.append(("because of", ", ".join(each.input for each in soil.drivers)))
    section("Crop ranking", soil.crop_model_version, rows)

    tree = _latest(broker, "scores", "sample-new-tree", Score)
    interval = f"90% interval {tree.height_low_m} to {tree.height_high_m} m"
    rows = [("tree", f"{_TREE['species']}, {_TREE['dbh_cm']} cm across at breast height")]
    section(
        "Tree height",
        tree.height_model_version,
        [*rows, ("height", f"{tree.height_m} m ({interval})")],
    )
