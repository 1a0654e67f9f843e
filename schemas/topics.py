"""The Kafka topics, by their names without the prefix, and which events each carries."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Final

from schemas.events import Answer, Click, Event, Forget, Item, Pair, Question, Reading
from schemas.feeds import Feed
from schemas.salvage import Path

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


@dataclass(frozen=True)
class TopicMap:
    """The topics that a platform names. Their configuration is the platform's own."""

    renamed: Mapping[str, str] = field(default_factory=dict)  # in place of ours, by our name
    feeds: Mapping[str, Feed] = field(default_factory=dict)  # read beside ours, never written

    def topic(self, name: str, prefix: str) -> str:
        return self.renamed.get(name) or prefix + name

    def is_named(self, topic: str) -> bool:
        return topic in self.feeds or topic in self.renamed.values()

    def user_paths(self) -> list[tuple[Path, Path]]:
        """Where the feeds' events have their user and their time."""
        rules = (rule for feed in self.feeds.values() for rule in feed.rules)
        with_users = (rule for rule in rules if "user_id" in rule.kind.__struct_fields__)
        return [(rule.path("user_id"), rule.path("timestamp")) for rule in with_users]

    def sources(self, prefix: str) -> dict[str, tuple[str, ...]]:
        """Each topic that events are read from, with the event topics that they belong to."""
        ours = {self.topic(name, prefix): (name,) for name in EVENT_TOPICS}
        return ours | {
            topic: tuple(dict.fromkeys(_TOPIC_OF[rule.kind] for rule in feed.rules))
            for topic, feed in self.feeds.items()
        }


UNMAPPED = TopicMap()
