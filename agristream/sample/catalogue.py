"""Synthetic earth-science datasets in Chinese and English, and visitors who browse them."""

import random
from itertools import product
from typing import Any

_START = 1_767_225_600  # 2026-01-01

# By discipline and by Sustainable Development Goal, the two taxonomies of the ESDRec paper.
_SUBJECTS = [
    ("Atmosphere>Precipitation", "SDG 13", "precipitation", "降水", "rain gauges", "雨量站"),
    ("Atmosphere>Temperature", "SDG 13", "air temperature", "气温", "weather stations", "气象站"),
    ("Atmosphere>Aerosols", "SDG 11", "aerosol depth", "气溶胶", "sun photometers", "太阳光度计"),
    ("Land>Soil", "SDG 2", "soil moisture", "土壤水分", "microwave sensors", "微波传感器"),
    ("Land>Cropland", "SDG 2", "paddy rice extent", "水稻种植面积", "field surveys", "田间调查"),
    ("Biosphere>Forests", "SDG 15", "forest canopy height", "森林冠层高度", "lidar", "激光雷达"),
    ("Biosphere>Vegetation", "SDG 15", "vegetation index", "植被指数", "satellites", "卫星影像"),
    ("Hydrosphere>Rivers", "SDG 6", "river discharge", "河流径流", "gauging stations", "水文站"),
    ("Hydrosphere>Lakes", "SDG 6", "lake level", "湖泊水位", "altimeters", "高度计"),
    ("Cryosphere>Snow", "SDG 13", "snow cover", "积雪覆盖", "snow courses", "积雪观测场"),
]  # fmt: skip
_REGIONS = [
    ("Yangtze basin", "长江流域"),
    ("Tibetan Plateau", "青藏高原"),
    ("Loess Plateau", "黄土高原"),
    ("Northeast Plain", "东北平原"),
    ("Pearl basin", "珠江流域"),
]
_PERIODS = [(1981, 2000), (1991, 2010), (2001, 2020), (2011, None)]


def items(rng: random.Random) -> list[dict[str, Any]]:
    made: list[dict[str, Any]] = []
    for subject, region, (first, last) in product(_SUBJECTS, _REGIONS, _PERIODS):
        path, goal, english, chinese, source, source_zh = subject
        years = f"{first}–{last or ''}"
        if rng.random() < 0.5:
            title = f"{region[0]} {english}, {years}"
            description = f"Synthetic record. Monthly {english} of the {region[0]}, from {source}."
        else:
            title = f"{region[1]}{chinese}数据集（{years}）"
            description = f"合成示例。基于{source_zh}的{region[1]}逐月{chinese}数据。"
        made.append(
            {
                "type": "item",
                "item_id": f"sample-item-{len(made)}",
                "title": title,
                "description": description,
                "categories": [path, f"SDGs>{goal}"],
                "start_date": f"{first}-01-01",
                "end_date": last and f"{last}-12-31",
            }
        )
    return made


def clicks(rng: random.Random, items: list[dict[str, Any]], users: int) -> list[dict[str, Any]]:
    """A visitor mostly stays with a subject, and now and then reloads a page."""
    made = []
    for user in range(users):
        item, when = rng.choice(items), _START + rng.randrange(90 * 86_400)
        for _ in range(rng.randint(2, 14)):
            click = {"user_id": f"sample-user-{user}", "item_id": item["item_id"]}
            made.append({"type": "click", **click, "timestamp": when})
            if rng.random() < 0.1:
                made.append({"type": "click", **click, "timestamp": when + rng.randint(1, 60)})
            when += rng.randint(400, 86_400)
            related = [other for other in items if other["categories"] == item["categories"]]
            item = rng.choice(related if rng.random() < 0.85 else items)
    return sorted(made, key=lambda click: click["timestamp"])
