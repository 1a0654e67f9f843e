"""Which field a table's column holds, and the factor that brings its unit to the field's."""

import re
import unicodedata
from dataclasses import dataclass

from schemas.events import Event, Reading

_ALIASES = {
    "nitrogen": "n availablen availablenitrogen 氮 碱解氮 鹼解氮 速效氮 有效氮 水解氮",
    "phosphorus": "p availablep availablephosphorus olsenp brayp 磷 速效磷 有效磷",
    "potassium": "k availablek availablepotassium 钾 鉀 速效钾 速效鉀 有效钾 有效鉀",
    "organic_matter": "om som 有机质 有機質",
    "ph": "ph值 酸碱度 酸鹼度",
    "soil_type": "土壤类型 土壤類型 土类 土類",
    "land_type": "土地类型 土地類型 地块类型 地塊類型",
    "previous_crop": "prevcrop 前茬 前茬作物",
    "crop": "作物",
    "plot_id": "plot 样地 樣地 样地号 樣地號",
    "species": "树种 樹種",
    "dbh_cm": "dbh diameter 胸径 胸徑",
    "height_m": "height 树高 樹高",
}
_LEXICON_ALIASES = {
    "category": "类别 類別",
    "name": "名称 名稱",
    "synonyms": "synonym alias aliases 同义词 同義詞 别名 別名 俗名",
}
_NUTRIENT = {"mgkg": 1.0, "ppm": 1.0, "gkg": 1000.0}
_LENGTH_CM = {
    "mm": 0.1,
    "cm": 1.0,
    "dm": 10.0,
    "m": 100.0,
    "毫米": 0.1,
    "厘米": 1.0,
    "米": 100.0,
    "in": 2.54,
    "inch": 2.54,
    "inches": 2.54,
    "ft": 30.48,
    "feet": 30.48,
}
_UNITS = {
    "nitrogen": _NUTRIENT,
    "phosphorus": _NUTRIENT,
    "potassium": {**_NUTRIENT, "cmolkg": 391.0, "cmolckg": 391.0},  # 39.1 g/mol
    "organic_matter": {"gkg": 1.0, "%": 10.0, "pct": 10.0},
    "dbh_cm": _LENGTH_CM,
    "height_m": {unit: cm / 100 for unit, cm in _LENGTH_CM.items()},
}
# Several units are usual for these, so only the field's own name may go without one.
_NEED_UNIT = {"organic_matter": "g/kg", "dbh_cm": "cm", "height_m": "m"}
_BRACKETED = re.compile(r"(.*?)[(\[](.*)[)\]]\s*")


@dataclass(frozen=True)
class Column:
    header: str
    field: str | None = None  # None: a further column, which a reading keeps as an attribute
    factor: float = 1.0
    doubt: str | None = None  # why the column cannot be read as it stands


def _squeeze(text: str) -> str:
    return re.sub(r"[^\w%]|_", "", text)


def column(header: str, kind: type[Event]) -> Column:
    text = unicodedata.normalize("NFKC", header).casefold()
    name = _squeeze(text)
    for field in kind.__struct_fields__:
        if name == _squeeze(field) or name in _LEXICON_ALIASES.get(field, "").split():
            return Column(header, field)
    if kind is not Reading:
        return Column(header)
    bracketed = _BRACKETED.fullmatch(text)
    for field, aliases in _ALIASES.items():
        for alias in (_squeeze(field), *aliases.split()):
            if not name.startswith(alias):
                continue
            unit = name.removeprefix(alias)
            if unit in _UNITS.get(field, ()):
                return Column(header, field, _UNITS[field][unit])
            if not unit and field in _NEED_UNIT:
                example = f"{header} ({_NEED_UNIT[field]})"
                return Column(header, field, doubt=f"has no unit: add it, as in {example!r}")
            if not unit or (bracketed and _squeeze(bracketed[1]) == alias and field == "ph"):
                return Column(header, field)
            if bracketed and _squeeze(bracketed[1]) == alias and field in _UNITS:
                return Column(header, field, doubt="has a unit that cannot be converted")
    return Column(header)


def attribute_name(header: str) -> str:
    """The same name however the header is capitalised or spaced."""
    return "_".join(unicodedata.normalize("NFKC", header).casefold().replace("_", " ").split())
