"""Which field a column's header names, and the factor that brings its unit to the field's."""

import re
from dataclasses import dataclass, replace
from functools import cache

from schemas import units
from schemas.events import NUMBERS, Event, Reading
from schemas.folding import fold
from schemas.names import (
    ANSWER_PREFIX,
    ATTRIBUTES,
    NAMED_WITH_UNIT,
    SAMPLE,
    Match,
    patterns,
    squeeze,
)
from schemas.options import TableOptions, option

_LONGEST_NAME = 80
_BRACKETED = re.compile(r"(.+?)[(\[【].*[)\]】]\s*", re.DOTALL)
_WORD = re.compile(r"[a-zμ\d]+|[%‰]|[^\Wa-z\d_]+")
_PUNCTUATION = re.compile(r"(?<=kg)[-−]1\b|[\s_()\[\]【】/·.,:\-−]+")
_STAND_MEANS = ("dm", "hm")  # not D and H in metres
OTHER_FORM = re.compile(r"total|全|总|no3|nh4|nitrate|ammoni|硝|铵|缓效|buffer|smp")
_BARE_ELEMENT = re.compile(r"(soil|土壤)?(n|p|k|nitrogen|phosphoro?us|potassium|氮|磷|钾)(含量)?")


@dataclass(frozen=True)
class Column:
    header: str
    field: str | None = None  # None: not read
    match: Match | None = None
    factor: float | None = 1.0  # None: it has no unit, and several are usual
    unit: str = ""  # as the header or an option states it
    unit_given: bool = False  # by an option
    doubt: str | None = None  # why the column cannot be read as it stands
    under: str = ""  # its cell in a row of units
    over: str = ""  # the group that it stands in, such as `total`

    @property
    def title(self) -> str:
        name = f"{self.over} {self.header}" if self.over else self.header
        return f"{name} ({self.under})" if self.under else name

    @property
    def is_field(self) -> bool:
        return self.field not in (None, ATTRIBUTES, NAMED_WITH_UNIT, SAMPLE)

    def as_further(self, kind: type[Event]) -> "Column":
        """A reading keeps a further column as an attribute. Other events have no place for it."""
        kept = kind is Reading and self.header
        return Column(self.header, ATTRIBUTES if kept else None, under=self.under)


def attribute_name(header: str) -> str:
    """The same name in any case, spacing and punctuation, Traditional or Simplified."""
    return "_".join(_PUNCTUATION.sub(" ", fold(header)).split()) or header


def is_answer(header: str) -> bool:
    return header.lower().startswith(ANSWER_PREFIX)


def is_ignored(header: str, options: TableOptions) -> bool:
    return is_answer(header) or any(same_name(header, each) for each in options.ignored)


def column(header: str, kind: type[Event], options: TableOptions, under: str = "") -> Column:
    plain = Column(header, under=under)
    if is_ignored(header, options):
        return plain
    further = plain.as_further(kind)
    given = next((to for name, to in options.columns.items() if same_name(header, name)), None)
    if given is None:
        found = _recognise(further, kind)
    elif given != ATTRIBUTES and given in kind.__struct_fields__:
        found = _assign(further, kind, given)
    else:
        return further
    if found.field not in units.USUAL_UNITS:
        return found
    for name, unit in options.units.items():
        if same_name(header, name) or name == found.field:
            found = replace(found, unit=unit, unit_given=True, doubt=None)
    return _convert(found, found.field or "")


def same_name(header: str, name: str) -> bool:
    return attribute_name(header) == attribute_name(name)


@cache
def _patterns(kind: type[Event]) -> list[tuple[str, Match, re.Pattern[str]]]:
    named = patterns(kind.kind(), kind.__struct_fields__)
    return [(field, match, re.compile(pattern)) for field, match, pattern in named]


def _recognise(further: Column, kind: type[Event]) -> Column:
    if len(further.title) > _LONGEST_NAME:
        return further
    name = squeeze(further.header)
    for field, match, pattern in _patterns(kind):
        if field not in NUMBERS:
            if pattern.fullmatch(name):
                return Column(further.header, field, match)
        elif found := _measurement(further, field, match, pattern):
            return found
    bracketed = kind is Reading and _BRACKETED.fullmatch(fold(further.title))
    if bracketed and not OTHER_FORM.search(squeeze(further.title)):
        for field, match, pattern in _patterns(kind):
            if field in NUMBERS and pattern.fullmatch(squeeze(bracketed[1])):
                remark = bracketed[0].removeprefix(bracketed[1])
                if field != "ph":
                    return replace(further, field=field, match=match, unit=remark)
                if not units.is_unit(remark):  # `PH (cm)` is a plant's height
                    return replace(further, field=field, match=Match.LOOSE)
    return further


def _measurement(
    further: Column, field: str, match: Match, pattern: re.Pattern[str]
) -> Column | None:
    """A name and then perhaps a unit, however they are set apart."""
    name = squeeze(further.header if field == "ph" else further.title)
    if field in NAMED_WITH_UNIT:
        if name == squeeze(field):
            return replace(further, field=field, match=match)
        own = _WORD.findall(fold(further.title))[:2] == field.split("_")  # `height_m (m)`, not mm
        if own or match is Match.OWN or fold(further.title) in _STAND_MEANS:
            return None
    oxide, _ = units.OXIDES.get(field, ("", 1))
    as_oxide = oxide and oxide in name  # as its name (`K2O`), or beside it (`速效钾 (K2O)`)
    for text in (
        [re.sub(f"以?{oxide}计?", to, name) for to in (oxide[0], "")] if as_oxide else [name]
    ):
        for end in range(len(text), 0, -1) if pattern.match(text) else ():
            unit = text[end:]
            if not pattern.fullmatch(text, 0, end) or (unit and not _fits(field, unit)):
                continue
            found = replace(further, field=field, match=match, unit=unit)
            scale = units.factor(field, unit)
            if not _BARE_ELEMENT.fullmatch(text, 0, end) or field not in units.NUTRIENTS:
                return found
            if as_oxide and unit and not (scale and scale < units.UNIT_OF_TOTALS):
                return further  # a dose of fertiliser, or a total
            if scale and scale >= units.UNIT_OF_TOTALS:
                return replace(found, doubt=_may_be_total(found))
            return found
    return None


def _fits(field: str, unit: str) -> bool:
    if field in units.NUTRIENTS and not units.factor("dbh_cm", unit):
        return units.is_unit(unit)
    return units.factor(field, unit) is not None


def _may_be_total(found: Column) -> str:
    return (
        f"is in a unit that is usual for total {found.field}, which is not available "
        f"{found.field}: add {option('column', found.header, 'attribute')}, or "
        f"{option('column', found.header, found.field)} if it is the available part"
    )


def _assign(further: Column, kind: type[Event], field: str) -> Column:
    """An option names the field. That says nothing of the unit."""
    found = _recognise(further, kind)
    if found.field != field:
        text = fold(further.title)
        words = _WORD.findall(text)
        endings = ("".join(words[start:]) for start in range(1, len(words)))
        bracketed = _BRACKETED.fullmatch(text)
        unknown = text.removeprefix(bracketed[1]) if bracketed else ""
        unit = next(filter(units.is_unit, endings), unknown)
        found = replace(further, unit=unit if field in units.USUAL_UNITS else "")
    return replace(found, field=field, match=Match.GIVEN, doubt=None)


def _convert(found: Column, field: str) -> Column:
    oxide, share = units.OXIDES.get(field, ("", 1.0))
    if not oxide or oxide not in squeeze(found.title + found.unit):
        share = 1.0
    if not found.unit:
        evident = squeeze(found.title) == squeeze(field) or field in units.NUTRIENTS
        return found if evident and share == 1 else replace(found, factor=None)
    scale = units.factor(field, squeeze(found.unit).replace(oxide, ""))
    if scale is None:
        usual = units.USUAL_UNITS[field]
        return replace(
            found,
            doubt=f"has a unit that cannot be converted to {usual[0]}: add "
            f"{option('unit', found.header, 'UNIT')} ({', '.join(usual)}), "
            f"or {option('column', found.header, 'attribute')}",
        )
    return replace(found, factor=scale * share)
