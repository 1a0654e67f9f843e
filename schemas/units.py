"""The units that a measurement may come in, each with the factor to the field's own."""

import re

from schemas.names import squeeze


def _spelled(factors: dict[str, float]) -> dict[str, float]:
    return {unit: factor for units, factor in factors.items() for unit in units.split()}


_MG_PER_KG = _spelled({
    "mgkg ppm μgg ugg 毫克千克 毫克公斤 毫克每千克": 1,
    "mg100g 毫克100克 毫克百克": 10,
    "gkg mgg ‰ 克千克 克公斤 克每千克": 1e3,
    "% pct percent g100g dagkg": 1e4,
})  # fmt: skip
_CHARGES_OF_K = _spelled({"cmolkg cmolckg meq100g me100g": 391, "mmolkg mmolckg meqkg": 39.1})
_CM = _spelled({
    "mm 毫米": 0.1, "cm 厘米 公分": 1, "dm 分米": 10, "m meters metres 米 公尺": 100,
    "in inch inches 英寸": 2.54, "ft foot feet 英尺": 30.48,
})  # fmt: skip
_FACTORS = {
    "nitrogen": _MG_PER_KG,
    "phosphorus": _MG_PER_KG,
    "potassium": _MG_PER_KG | _CHARGES_OF_K,
    "organic_matter": {unit: mg / 1000 for unit, mg in _MG_PER_KG.items()},
    "dbh_cm": _CM,
    "height_m": {unit: cm / 100 for unit, cm in _CM.items()},
}
USUAL_UNITS = {  # the field's own comes first
    "nitrogen": ("mg/kg", "ppm", "mg/100g"),
    "phosphorus": ("mg/kg", "ppm", "mg/100g"),
    "potassium": ("mg/kg", "ppm", "mg/100g", "cmol/kg"),
    "organic_matter": ("g/kg", "%"),
    "dbh_cm": ("cm", "mm", "in"),
    "height_m": ("m", "dm", "cm", "ft"),
}
NUTRIENTS = {"nitrogen": "n", "phosphorus": "p", "potassium": "k"}
OXIDES = {"phosphorus": ("p2o5", 0.4364), "potassium": ("k2o", 0.8301)}  # the element's share
UNIT_OF_TOTALS = 1e3  # labs give totals in g/kg or %, and what is available in less

# These would take the soil's density, or the depth of the sample.
_BY_AREA_OR_VOLUME = re.compile(r"(lbs?|kg|t)(ac?|acre|ha|hm2|亩)1?|(mg|cmolc?|mmolc?)(l1?|dm3)")
_SPARE = re.compile(r"^(单位|in(?=[cdm]?m|inches|feet))|(?<=^mg)[npk](?=kg|100g)|per(?!cent)|1$")


def factor(field: str, unit: str) -> float | None:
    """For any spelling: `mg/kg`, `mg·kg⁻¹`, `mg.kg`, `mg P/kg`."""
    return _FACTORS.get(field, {}).get(_SPARE.sub("", squeeze(unit).removesuffix("soil")))


def is_unit(text: str) -> bool:
    """Of any measurement, and whether or not it can be converted."""
    known = any(factor(field, text) for field in ("potassium", "dbh_cm"))
    return known or bool(_BY_AREA_OR_VOLUME.fullmatch(squeeze(text)))
