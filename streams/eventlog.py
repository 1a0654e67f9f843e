"""Between events and the topics that carry them."""

from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from itertools import groupby

from schemas.decoding import Decoder, Entry, as_line
from schemas.events import Event, Reading, fingerprint
from schemas.fields import moment
from schemas.results import DeadLetter, Origin
from schemas.topics import EVENT_TOPICS, topic_of
from streams.broker import Broker, Record
from streams.sender import Message, Sender

_DECODERS = {name: Decoder(kinds, kinds[0]) for name, kinds in EVENT_TOPICS.items()}


def send(sender: Sender, batch: list[Entry]) -> list[DeadLetter]:
    """A bad line travels as its dead letter, to be stored like any other. Returns those."""
    sender.send(map(as_message, batch))
    return [entry.event for entry in batch if isinstance(entry.event, DeadLetter)]


def as_message(entry: Entry) -> Message:
    event = entry.event
    if isinstance(event, DeadLetter):
        key = None
    else:
        key = (isinstance(event, Reading) and event.plot_id) or event.key
    return topic_of(event), key, as_line(entry)


def entries(broker: Broker, topic: str, records: Iterable[Record]) -> Iterator[Entry]:
    """What a topic's records say, without those that its mapping skips."""
    mapping, names = broker.mapping, broker.sources[topic]
    feed, decode = mapping.feeds.get(topic), _DECODERS[names[0]]
    # Topics and unkeyed partitions have no order of arrival between them, so time must give one.
    timed = any(mapping.is_named(t) and names[0] in of for t, of in broker.sources.items())
    scope = f"{fingerprint(topic)[:8]}-" if feed else ""
    for record in records:
        origin = Origin(topic, record.partition, record.offset)
        if feed is None:
            entry = decode(record.value, origin)
        elif read := feed(record.value, origin, record.timestamp if record.timestamp > 0 else None):
            entry = read
        else:
            continue
        event = entry.event
        if timed and isinstance(event, Event) and event.timestamp is None and record.timestamp > 0:
            with suppress(ValueError):  # a clock that is years ahead would outrank every edit
                event.timestamp, entry.rewritten = moment(record.timestamp / 1000), True
        if isinstance(event, Reading) and event.reading_id is None:
            # With the time, a topic that is made anew does not repeat its ids.
            position = f"{scope}{record.partition}-{record.offset}-{record.timestamp}"
            event.reading_id = event.event_id or position
        yield entry


@contextmanager
def recorded(broker: Broker) -> Iterator[Iterator[bytes]]:
    """A line for each event that the topics hold now, a partition at a time."""
    with closing(broker.read()) as records:
        topics = groupby(records, lambda record: record.topic)
        yield (as_line(each) for topic, part in topics for each in entries(broker, topic, part))
