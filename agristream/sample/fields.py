"""Synthetic soil tests with the crop grown there, and trees with their heights."""

import math
import random
from typing import Any

# Typical nitrogen, phosphorus, potassium (mg/kg), organic matter (g/kg) and pH; soil; land.
_CROPS = {
    "rice": ((140, 15, 90, 30, 5.8), "paddy soil", "flat"),
    "wheat": ((85, 22, 150, 16, 7.6), "fluvo-aquic soil", "flat"),
    "maize": ((115, 28, 180, 28, 6.7), "black soil", "slope"),
    "soybean": ((150, 20, 200, 38, 6.4), "black soil", "flat"),
    "peanut": ((60, 18, 70, 11, 6.2), "red soil", "slope"),
    "millet": ((45, 8, 120, 9, 8.2), "loess", "terrace"),
}
_FOLLOWS = {"rice": "rice", "wheat": "maize", "maize": "soybean", "soybean": "maize"}
_SPECIES = {"Abies nephrolepis": 22.0, "Picea jezoensis": 25.0, "Betula platyphylla": 20.0}


def soils(rng: random.Random, count: int) -> list[dict[str, Any]]:
    def usually(value: str, others: list[str]) -> str:
        return value if rng.random() < 0.7 else rng.choice(others)

    made = []
    for number in range(count):
        crop = rng.choices(list(_CROPS), weights=[5, 4, 4, 2, 1, 1])[0]
        (*nutrients, ph), soil, land = _CROPS[crop]
        names = ("nitrogen", "phosphorus", "potassium", "organic_matter")
        made.append(
            {
                "type": "reading",
                "reading_id": f"sample-soil-{number}",
                "plot_id": f"sample-field-{number // 3}",
                **{
                    name: round(typical * rng.lognormvariate(0, 0.3), 1)
                    for name, typical in zip(names, nutrients, strict=True)
                    if rng.random() > 0.05
                },
                "ph": round(rng.gauss(ph, 0.5), 2),
                "soil_type": usually(soil, [each[1] for each in _CROPS.values()]),
                "land_type": usually(land, ["flat", "slope", "terrace"]),
                "previous_crop": usually(_FOLLOWS.get(crop, "wheat"), list(_CROPS)),
                "crop": crop,
            }
        )
    return made


def trees(rng: random.Random, count: int) -> list[dict[str, Any]]:
    made, sites = [], [rng.lognormvariate(0, 0.12) for _ in range(0, count, 20)]
    for number in range(count):
        species, dbh_cm = rng.choice(list(_SPECIES)), round(2 + rng.gammavariate(3, 6), 1)
        grown = _SPECIES[species] * sites[number // 20] * (1 - math.exp(-0.065 * dbh_cm)) ** 1.35
        made.append(
            {
                "type": "reading",
                "reading_id": f"sample-tree-{number}",
                "plot_id": f"sample-stand-{number // 20}",
                "species": species,
                "dbh_cm": dbh_cm,
                "height_m": round(1.3 + grown * rng.lognormvariate(0, 0.08), 1),
            }
        )
    return made
