"""A record, kept outside the product, of what Kafka acknowledged, and what must follow from it."""

import base64
import json
import random
import threading
from collections import Counter, defaultdict
from contextlib import closing, contextmanager
from datetime import datetime

from kafka import KafkaConsumer, TopicPartition

from store.database import connect
from store.schema import migrate
from streams.clients import Producer
from tests.harness import EPOCH, Store, click, eventually, item, question

TOPICS = {
    "click": ("clicks", "user_id"),
    "forget": ("clicks", "user_id"),
    "item": ("items", "item_id"),
    "question": ("questions", "question_id"),
    "answer": ("questions", "question_id"),
    "pair": ("questions", "text_a"),
    "reading": ("readings", "plot_id"),
}
# By table: the kind, its key, and the field that shows which event won.
UPSERTS = {
    "items": ("item", "item_id", "title"),
    "questions": ("question", "question_id", "withdrawn"),
    "answers": ("answer", "question_id", "text"),
    "pairs": ("pair", "text_a", "label"),
    "readings": ("reading", "reading_id", "nitrogen"),
}
RESULTS = ("recommendations", "matches", "scores")
_NOTE_RESULTS = """
    CREATE TABLE public.issued (version bigint, topic text, key text);
    CREATE FUNCTION public.note() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
        INSERT INTO public.issued SELECT version, topic, key FROM added; RETURN NULL; END $$;
    CREATE TRIGGER note AFTER INSERT ON outbox REFERENCING NEW TABLE AS added
        FOR EACH STATEMENT EXECUTE FUNCTION public.note()"""


class Platform:
    """Events of every kind, some late, some bad, and a tenth of them repeats."""

    def __init__(self, seed=0, users=300):
        self._rng, self._users = random.Random(seed), users
        self._count, self._asked, self._repeatable = 0, [], []

    def events(self, count):
        return [self._next() for _ in range(count)]

    def _next(self):
        rng = self._rng
        if self._repeatable and rng.random() < 0.1:
            return rng.choice(rng.choice([self._repeatable[-3:], self._repeatable]))
        n = self._count = self._count + 1
        # No two times are equal, so the order of partitions and files does not matter.
        second = (n - rng.choice([0, 0, 0, 0, 50, 5_000])) * 2 + n / 10**6 % 1
        user, named = f"用户/{rng.randrange(self._users)}", {"event_id": f"e{n}"}
        kinds = {"click": 850, "item": 20, "asking": 30, "reading": 80, "forget": 3, "bad": 10}
        match rng.choices(list(kinds), kinds.values())[0]:
            case "click":
                event = click(user, f"i{rng.randrange(60)}", second, **rng.choice([named, {}]))
            case "item":  # with no time, so a repeat that counted would undo a later edit
                event = item(f"i{rng.randrange(50)}", title=f"edition {n}", **named)
            case "asking":
                event = self._asking(n, user, second) | named
            case "reading":
                event = {"type": "reading", "plot_id": f"p{n % 7}", "nitrogen": n % 10**6}
                if n % 5 == 0:
                    return event  # known only by its place in Kafka
                event |= {"reading_id": f"r{rng.randrange(200)}", "timestamp": EPOCH + second}
            case "forget":
                event = {"type": "forget", "user_id": user, "timestamp": EPOCH + second}
            case _:
                return rng.choice(
                    [{"type": "reading", "ph": 40, "bad": n}, {"type": "click", "bad": n}]
                )
        self._repeatable.append(event)
        return event

    def _asking(self, n, user, second):
        rng = self._rng
        text = "".join(rng.choices("稻瘟纹枯病飞虱", k=4))
        if not self._asked or rng.random() < 0.6:
            self._asked.append(question(f"q{n}", text, user_id=user, timestamp=EPOCH + second))
            return self._asked[-1]
        earlier = rng.choice(self._asked)
        return rng.choice(
            [
                earlier | {"withdrawn": True},
                {"type": "answer", "question_id": earlier["question_id"], "text": f"答 {n}"},
                {"type": "pair", "text_a": text[:2], "text_b": "米价", "label": n % 2},
            ]
        )


class Ledger:
    def __init__(self, broker, url, new_database, users=300):
        self.broker, self.url, self._new_database = broker, url, new_database
        self.platform, self.events = Platform(users=users), []
        self._producer = Producer(**broker.options, linger_ms=5, reconnect_backoff_max_ms=500)
        with connect(url) as connection:
            connection.execute(_NOTE_RESULTS)

    def close(self):
        self._producer.abandon()

    def send(self, events, keyed=True):
        events = self.platform.events(events) if isinstance(events, int) else events
        receipts = []
        for event in events:
            name, field = TOPICS[event["type"]]
            key = event[field].encode() if keyed and field in event else None
            value = json.dumps(event).encode()
            receipts.append(self._producer.send(self.broker.topic(name), value, key))
        self._producer.flush(120)
        assert all(receipt.succeeded() for receipt in receipts)
        self.events += events

    @contextmanager
    def sending(self, count=100, seconds=0.2, most=10_000, keyed=True):
        """So many events every so often, until the block ends."""
        done, finished = threading.Event(), []

        def work():
            for _ in range(most):
                if done.wait(seconds):
                    break
                self.send(count, keyed)
            finished.append(True)

        (thread := threading.Thread(target=work, daemon=True)).start()
        try:
            yield
        finally:
            done.set()
            thread.join()
        assert finished

    def value(self, query):
        with connect(self.url) as connection:
            return connection.execute(query).fetchone()[0]

    def applied(self):
        return self.value("SELECT coalesce(sum(next_offset), 0) FROM offsets")

    def wait_for_progress(self, seconds=30):
        before = self.applied()
        eventually(lambda: self.applied() > before, seconds)

    def wait_until_done(self, seconds=30):
        end = sum(extent.end for extent in self.broker.extents().values())
        query = f"""SELECT coalesce(sum(next_offset), 0) = {end}
                    AND NOT EXISTS (TABLE backlog) AND NOT EXISTS (TABLE outbox) FROM offsets"""
        eventually(lambda: self.value(query), seconds)

    def differences(self, seconds=30):
        """The names of all that is wrong once the workers are done."""
        self.wait_until_done(seconds)
        with connect(self.url) as connection:
            store = Store(connection)
            pairs = self._stored(store) | self._published(store) | self._replayed(store)
        return [name for name, (found, expected) in pairs.items() if found != expected]

    def _stored(self, store):
        """Against the rules of the manual, worked out here."""
        bad = [event for event in self.events if "bad" in event]
        once = {
            event.get("event_id") or id(event): event for event in self.events if "bad" not in event
        }
        of = defaultdict(list)
        for event in once.values():
            of[event["type"]].append(event)
        erased = defaultdict(float)
        for event in of["forget"]:
            erased[event["user_id"]] = max(erased[event["user_id"]], event["timestamp"])

        def kept(kind):
            return [e for e in of[kind] if e["timestamp"] > erased.get(e["user_id"], 0)]

        clicks = sorted(
            (round(e["timestamp"], 6), e["user_id"], e["item_id"]) for e in kept("click")
        )
        sequences, last = defaultdict(list), {}
        for when, user, item_id in clicks:
            if when - last.get((user, item_id), 0) > 300:
                sequences[user].append(item_id)
            last[user, item_id] = when
        found_clicks = sorted(
            (datetime.fromisoformat(c["timestamp"]).timestamp(), c["user_id"], c["item_id"])
            for c in store.export("clicks")
        )
        letters = [
            base64.b64decode(each["payload_base64"]) for each in store.export("dead-letters")
        ]
        stale = """SELECT user_id FROM users FULL JOIN recommendations ON id = user_id
                   WHERE basis[1] IS DISTINCT FROM revision"""
        pairs = {
            "clicks": (found_clicks, clicks),
            "sequences": (store.sequences(), {u: items[-50:] for u, items in sequences.items()}),
            "dead letters": (
                sorted(json.loads(payload)["bad"] for payload in letters),
                sorted(event["bad"] for event in bad),
            ),
            "askers": (
                {key for (key,) in store.rows("SELECT id FROM questions WHERE event ? 'user_id'")},
                {event["question_id"] for event in kept("question")},
            ),
            "stale lists": (store.rows(stale), []),
        }
        for table, (kind, key, field) in UPSERTS.items():
            by_time = sorted(of[kind], key=lambda event: event.get("timestamp", 0))
            winners = {event.get(key) or id(event): event for event in by_time}.values()
            stored = [event for (event,) in store.rows(f"SELECT event FROM {table}")]
            pairs[table] = tuple(
                Counter((e.get(key) if table != "readings" else None, e.get(field)) for e in events)
                for events in (stored, winners)
            )
        return pairs

    def _published(self, store):
        """Each result is on its topic, first arrivals are in order, and the newest comes last."""
        pairs = {}
        for name in (*RESULTS, "dead-letters"):
            bodies, newest, last, disordered, deleted = {}, {}, {}, [], set()
            for record in self.read(name):
                key, body = record.key.decode(), record.value and json.loads(record.value)
                last[key] = body
                if body is None:
                    deleted.add(key)
                    continue
                version = body.pop("version")
                if (key, version) not in bodies and version < newest.get(key, 0):
                    disordered.append(key)
                if bodies.setdefault((key, version), hash(record.value)) != hash(record.value):
                    disordered.append(key)
                newest[key] = max(version, newest.get(key, 0))
            issued = store.rows(f"SELECT key, version FROM public.issued WHERE topic = '{name}'")
            stored = dict(store.rows(f"SELECT id, body FROM {name.replace('-', '_')}"))
            pairs |= {
                f"order of {name}": (disordered, []),
                f"unsent {name}": (
                    [e for e in issued if e not in bodies and e[0] not in deleted],
                    [],
                ),
                f"published {name}": ({key: body for key, body in last.items() if body}, stored),
            }
        return pairs

    def _replayed(self, store):
        """The answers, against those of a replay that met no fault."""
        migrate(url := self._new_database())
        with connect(url) as connection:
            (reference := Store(connection)).replay(self.events, size=5_000)
            return {
                name: tuple(
                    {key: row for key, row in each.by_id(name).items() if key and "-" not in key}
                    for each in (store, reference)
                )  # without the readings that have no id of their own
                for name in RESULTS
            }

    def read(self, name):
        """As most consumers do, with no regard for transactions."""
        with closing(KafkaConsumer(**self.broker.options, fetch_max_wait_ms=20)) as consumer:
            topic = self.broker.topic(name)
            partitions = [TopicPartition(topic, n) for n in consumer.partitions_for_topic(topic)]
            consumer.assign(partitions)
            consumer.seek_to_beginning()
            ends = consumer.end_offsets(partitions)
            while any(consumer.position(at) < end for at, end in ends.items()):
                for records in consumer.poll(timeout_ms=100, max_records=5_000).values():
                    yield from records
