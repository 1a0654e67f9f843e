"""Between event logs and the event topics."""

from collections.abc import Iterator
from contextlib import closing, contextmanager

from schemas.decoding import Entry, as_line
from schemas.events import Reading
from schemas.results import DeadLetter
from schemas.topics import EVENT_TOPICS, topic_of
from streams.broker import Broker
from streams.sender import Message, Sender


def send(sender: Sender, batch: list[Entry]) -> list[DeadLetter]:
    """A bad line travels as its dead letter, to be stored like any other. Returns those."""
    sender.send(map(_message, batch))
    return [entry.event for entry in batch if isinstance(entry.event, DeadLetter)]


def _message(entry: Entry) -> Message:
    event = entry.event
    if isinstance(event, DeadLetter):
        key = None
    else:
        key = (isinstance(event, Reading) and event.plot_id) or event.key
    return topic_of(event), key, as_line(entry)


@contextmanager
def recorded(broker: Broker) -> Iterator[Iterator[bytes]]:
    """A line for each event that the topics hold now, a partition at a time."""
    with closing(broker.read(EVENT_TOPICS)) as records:
        yield (as_line(broker.entry(record)) for record in records)
