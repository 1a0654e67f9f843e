"""A platform's own topic, whose values are read as events through a mapping."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Literal

import msgspec
from msgspec import Raw

from schemas.decoding import Entry, Refused, checked
from schemas.events import Event
from schemas.results import Origin
from schemas.salvage import Path

RECORD_TIME: Path = ("$time",)  # stands for the time of the Kafka record

_object = msgspec.json.Decoder(dict[str, Raw]).decode
_inner = msgspec.json.Decoder(dict[str, Raw] | list[Raw]).decode
_label = msgspec.json.Decoder(str | int | bool).decode
_encode = msgspec.json.Encoder().encode
_NULL = Raw(b"null")


@dataclass(frozen=True)
class Rule:
    """How one kind of event is written on a feed."""

    kind: type[Event]
    types: tuple[str, ...] | None  # None: our own name for it
    paths: Mapping[str, Path]  # by our field, or by `attributes.NAME`

    @property
    def labels(self) -> tuple[str, ...]:
        return self.types or (self.kind.kind(),)

    def path(self, field: str) -> Path:
        return self.paths.get(field, (field,))


class _Skipped(Exception):
    pass


class _Value:
    """A JSON object, parsed only along the paths that are asked for."""

    def __init__(self, payload: bytes) -> None:
        self.top = _object(payload)
        self._levels: dict[Path, dict[str, Raw]] = {(): self.top}

    def at(self, path: Path) -> Raw | None:
        if (level := self._levels.get(parent := path[:-1])) is None:
            level = self._levels[parent] = _members(self.at(parent), path)
        found = level.get(path[-1]) if path else None
        return None if found is None or found == _NULL else found


def _members(raw: Raw | None, path: Path) -> dict[str, Raw]:
    try:
        found = {} if raw is None else _inner(raw)
    except msgspec.ValidationError as error:
        # Taken as absent, a wrong path would drop an optional field unseen.
        raise Refused(f"`{'.'.join(path)}` leads into a plain value: {error}") from None
    return found if isinstance(found, dict) else {str(n): each for n, each in enumerate(found)}


class _Reader:
    def __init__(self, rule: Rule) -> None:
        self._rule = rule
        # Not strict: a producer that cannot be changed may write "6.5", or 1 for true.
        self._decode = msgspec.json.Decoder(rule.kind, strict=False).decode
        self._kept = [name for name in rule.kind.__struct_fields__ if name not in rule.paths]
        self._moved = [(*name.partition(".")[::2], path) for name, path in rule.paths.items()]

    def __call__(self, value: _Value, time: int | None) -> Event:
        top = value.top
        fields: dict[str, object] = {n: top[n] for n in self._kept if n in top and top[n] != _NULL}
        attributes = {}
        for name, attribute, path in self._moved:
            if (found := value.at(path)) is None:
                if path == RECORD_TIME and time is not None:
                    fields[name] = time / 1000
            elif attribute:
                attributes[attribute] = found
            else:
                fields[name] = found
        if attributes:
            given = fields.get("attributes")
            fields["attributes"] = (_object(given) if isinstance(given, Raw) else {}) | attributes
        if isinstance(category := fields.get("categories"), Raw) and bytes(category)[:1] == b'"':
            fields["categories"] = [category]
        try:
            return self._decode(_encode(fields))
        except msgspec.ValidationError as error:
            raise Refused("; ".join([str(error), *self._hints(str(error), time)])) from None

    def _hints(self, reason: str, time: int | None) -> Iterator[str]:
        for name, path in self._rule.paths.items():
            if path and re.search(rf"`(\$\.)?{name.partition('.')[0]}\b", reason):
                yield f"`{name}` is read from `{'.'.join(path)}`"
            if path == RECORD_TIME and time is not None:
                yield f'when mending, add "$time": {time}'


class Feed:
    def __init__(
        self, rules: list[Rule], type_path: Path, skip: frozenset[str] | Literal[True]
    ) -> None:
        self.rules, self.type_path, self._skip = rules, type_path, skip
        self._readers: dict[str | None, _Reader] = {
            name: _Reader(rule) for rule in rules for name in rule.labels
        }
        self._expected = ", ".join(map(str, self._readers))
        if len(rules) == 1 and rules[0].types is None:
            self._readers[None] = _Reader(rules[0])

    def __call__(self, payload: bytes | None, origin: Origin, time: int | None) -> Entry | None:
        """None for a value of a type that is skipped. `time` is in epoch milliseconds."""
        try:
            entry = checked(lambda payload: self._event(payload, time), payload, origin)
        except _Skipped:
            return None
        entry.rewritten = True
        return entry

    def _event(self, payload: bytes, time: int | None) -> Event:
        value = _Value(payload)
        given = value.at(self.type_path)
        label = None if given is None else type_name(_label(given))
        if reader := self._readers.get(label):
            return reader(value, time)
        if label is not None and (self._skip is True or label in self._skip):
            raise _Skipped
        found = "missing" if label is None else repr(label[:40])
        raise Refused(f"`{'.'.join(self.type_path)}` is {found}: expected one of {self._expected}")


def type_name(value: str | int | bool) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)
