"""The Kafka topics, by their names without the prefix, and which events each carries."""

from typing import Final

from schemas.events import Answer, Click, Event, Forget, Item, Pair, Question, Reading

# A value with no `type` is of its topic's first kind.
EVENT_TOPICS: dict[str, tuple[type[Event], ...]] = {
    "items": (Item,),
    "clicks": (Click, Forget),
    "questions": (Question, Answer, Pair),
    "readings": (Reading,),
}
COMPACTED_TOPICS: Final = ("recommendations", "matches", "scores")
PARTITIONS = {
    "items": 1,
    "clicks": 8,
    "questions": 1,
    "readings": 8,
    "recommendations": 8,
    "matches": 1,
    "scores": 8,
    "dead-letters": 1,
}
_TOPIC_OF = {kind: topic for topic, kinds in EVENT_TOPICS.items() for kind in kinds}


def topic_of(event: object) -> str:
    """A dead letter read from a file belongs to no topic; any agent stores one it is handed."""
    return _TOPIC_OF.get(type(event), "items")  # type: ignore[arg-type]
