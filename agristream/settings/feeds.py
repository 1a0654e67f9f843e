"""How a platform's own topics and field names map to ours."""

import re
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Self

from msgspec.structs import fields
from pydantic import AfterValidator, BaseModel, ConfigDict, PlainValidator, model_validator
from pydantic_settings import BaseSettings, TomlConfigSettingsSource

from schemas.errors import FileError
from schemas.events import KINDS, Reading
from schemas.feeds import Feed, Rule, type_name
from schemas.topics import PARTITIONS, TopicMap


def _topic(name: str) -> str:
    if not re.fullmatch(r"[\w.-]{1,249}", name, re.ASCII) or name in (".", ".."):
        raise ValueError("a topic's name is up to 249 letters, digits, `.`, `_` and `-`")
    return name


def _our_topic(name: str) -> str:
    if name not in PARTITIONS:
        raise ValueError(f"expected one of {', '.join(PARTITIONS)}")
    return name


def _path(given: object) -> tuple[str, ...]:
    steps = (given.split(".") if given else []) if isinstance(given, str) else given
    if not isinstance(steps, list) or not all(type(s) in (str, int) and s != "" for s in steps):
        raise ValueError('give a path such as "actor.id", a list of its keys, or "" for none')
    return tuple(map(str, steps))


def _types(given: object) -> tuple[str, ...]:
    if not isinstance(given, list) or not all(isinstance(each, str | int) for each in given):
        raise ValueError('give a list of types, such as ["view", "download"]')
    return tuple(map(type_name, given))


def _skip(given: object) -> tuple[str, ...] | bool:
    return given if isinstance(given, bool) else _types(given)


def _repeated(names: Iterable[str]) -> str | None:
    return next((name for name, count in Counter(names).items() if count > 1), None)


Topic = Annotated[str, AfterValidator(_topic)]
FieldPath = Annotated[tuple[str, ...], PlainValidator(_path)]


class _Kind(BaseModel):
    """Every further key is one of our fields."""

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, FieldPath]

    types: Annotated[tuple[str, ...], PlainValidator(_types)] = ()

    def rule(self, name: str) -> Rule:
        if (kind := KINDS.get(name)) is None:
            raise ValueError(f"`{name}` is not `type`, `skip` or one of {', '.join(KINDS)}")
        for field in self.__pydantic_extra__:
            attribute = kind is Reading and re.fullmatch(r"attributes\..+", field)
            if field not in kind.__struct_fields__ and not attribute:
                known = ", ".join(kind.__struct_fields__)
                raise ValueError(f"{name} has no field `{field}`: expected `types` or {known}")
        for each in fields(kind):
            if each.required and self.__pydantic_extra__.get(each.name) == ():
                raise ValueError(f'a {name} needs `{each.name}`, so its path cannot be ""')
        return Rule(kind, self.types or None, self.__pydantic_extra__)


class _Feed(BaseModel):
    """Every further key is one of our kinds of event."""

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, _Kind]

    type: FieldPath = ("type",)
    skip: Annotated[tuple[str, ...] | bool, PlainValidator(_skip)] = False

    def feed(self) -> Feed:
        rules = [kind.rule(name) for name, kind in self.__pydantic_extra__.items()]
        if not rules:
            raise ValueError(f"say which events it carries: any of {', '.join(KINDS)}")
        if not self.type and (len(rules) > 1 or rules[0].types or self.skip):
            raise ValueError('with `type` = "" there can be one kind, and no `types` or `skip`')
        skipped = () if isinstance(self.skip, bool) else self.skip
        taken = [name for rule in rules for name in rule.labels]
        if (name := _repeated([*taken, *skipped])) is not None:
            raise ValueError(f"the type {name!r} is named twice")
        return Feed(rules, self.type, self.skip is True or frozenset(skipped))

    @model_validator(mode="after")
    def _can_be_read(self) -> Self:
        self.feed()
        return self


class FeedSettings(BaseModel):
    mapping_file: Path | None = None  # TOML that holds the next two
    topics: dict[Annotated[str, AfterValidator(_our_topic)], Topic] = {}
    feeds: dict[Topic, _Feed] = {}

    @property
    def mapping(self) -> TopicMap:
        return TopicMap(self.topics, {topic: each.feed() for topic, each in self.feeds.items()})

    def require_distinct_topics(self, prefix: str) -> None:
        ours = [TopicMap(self.topics).topic(name, prefix) for name in PARTITIONS]
        if topic := _repeated([*ours, *self.feeds]):
            raise ValueError(
                f"AGRISTREAM_TOPICS and AGRISTREAM_FEEDS: {topic} has two uses. agristream writes "
                "to each of its own topics, and only reads a feed"
            )


def mapping_source(settings: type[BaseSettings], path: Path) -> TomlConfigSettingsSource:
    where = f"AGRISTREAM_MAPPING_FILE: {path}"
    if not (path := path.expanduser()).is_file():  # the source would take it for an empty one
        raise FileError(f"{where} is not a file")
    try:
        source = TomlConfigSettingsSource(settings, path)
    except ValueError as error:
        raise FileError(f"{where} is not TOML in UTF-8: {error}") from None
    if unknown := sorted(source.toml_data.keys() - {"topics", "feeds"}):
        raise FileError(f"{where} has `{unknown[0]}`, but may hold only [topics] and [feeds]")
    return source
