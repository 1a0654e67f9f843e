"""What people call each field. A name is a pattern for a header that is folded and squeezed."""

import re
from collections.abc import Iterator
from enum import IntEnum

from schemas.folding import fold

ATTRIBUTES = "attributes"  # a reading's further column
SAMPLE = "sample"  # a column that numbers samples or trees, which is no field
ANSWER_PREFIX = "agristream_"  # of the columns that `score` adds, which are never read
NAMED_WITH_UNIT = ("dbh_cm", "height_m")


class Match(IntEnum):
    """How surely a column holds its field. Of two columns, the surer one is read."""

    LOOSE = 1
    USUAL = 2
    OWN = 3
    GIVEN = 4  # by an option


_ID = "(id|no|nr|num|number|code)"
_ID_ZH = "(id|号|编号|编码|代码)"
_USER = f"user{_ID}? uid (visitor|customer|member)id 用户{_ID_ZH}? 用户名"
_ITEM = f"(item|dataset|product|resource){_ID} (数据集?|物品|商品|资源|项目|条目){_ID_ZH}"
_QUESTION = f"question{_ID} qid (问题|提问){_ID_ZH}"
_TIME = "(timestamp|time|datetime|date)(utc)? ts 时间戳? 日期(时间)?"
_WITHDRAWN = "(is)?(withdrawn|deleted|removed) (是否|已)?(撤回|下架|删除)"
_AVAILABLE = "available|avail|av|extractable|extr?"
_P = f"({_AVAILABLE}|olsen|bray(1|2|ii?)?|mehlich(1|3|iii)?|m3|colwell)"
_K = f"({_AVAILABLE}|exchangeable|exch|ex|mehlich(1|3|iii)?|m3|colwell|nh4oac)"
_N = "(available|avail|av|(alkali(ne)?)?hydroly[sz](able|ed))"
AVAILABLE = (  # a word that sets a nutrient apart from its total
    "avail(able)?|extractable|exchangeable|olsen|bray|mehlich|colwell|hydroly[sz](able|ed)"
    "|速效|有效|碱解|水解|交换性?"
)
ENCLOSING = [  # what plots are numbered within, the largest first
    f"({english})({_ID}|name)?|({chinese})({_ID_ZH}|名称?)?"
    for english, chinese in (
        ("forest|estate|farm", "林场|农场"),
        ("site|location", "地点|站点"),
        ("compartment|cpt", "林班"),
        ("subcompartment", "小班"),
        ("stand", "林分"),
        ("block", "区组"),
        ("transect|cluster", "样带|样线"),
    )
]

_USUAL = {
    "click": {
        "user_id": _USER,
        "item_id": f"{_ITEM} item dataset 数据集",
        "timestamp": f"{_TIME} (click|event|visit|view)(time|date) (clicked|created)at "
        "(点击|访问|浏览)(时间|日期)",
        "recommendation_id": f"推荐{_ID_ZH}",
    },
    "forget": {"user_id": _USER, "timestamp": _TIME},
    "item": {
        "item_id": _ITEM,
        "title": "(item|dataset|product)(title|name) 标题 题名 (数据集?|物品|商品|资源)(名称|标题)",
        "description": "abstract summary desc (数据集?)?(描述|摘要|简介)",
        "categories": "category (学科|主题)?(分类|类别) 类目",
        "start_date": "begindate starttime (开始|起始)(日期|时间)",
        "end_date": "endtime (结束|截止|终止)(日期|时间)",
        "withdrawn": _WITHDRAWN,
    },
    "question": {
        "question_id": _QUESTION,
        "text": "question(text)? (问题|提问)(内容|文本|描述)? 问句",
        "user_id": f"{_USER} 提问(者|人){_ID_ZH}?",
        "timestamp": "askedat 提问(时间|日期)",
        "withdrawn": _WITHDRAWN,
    },
    "answer": {
        "question_id": _QUESTION,
        "text": "(answer|reply)(text)? (答案|回答|回复|解答|答复)(内容|文本)?",
        "timestamp": "answeredat (回答|回复)(时间|日期)",
    },
    "pair": {
        "text_a": "(text|question|sentence|query|q|s)[1a] (问题|问句|句子|文本)[1a一甲]",
        "text_b": "(text|question|sentence|query|q|s)[2b] (问题|问句|句子|文本)[2b二乙]",
        "label": "(is)?(duplicate|same) 标签 标注 是否(相同|重复|同义)",
    },
    "term": {
        "category": "类别",
        "name": "名称",
        "synonyms": "synonym alias(es)? 同义词 别名 俗名",
    },
    "reading": {
        "plot_id": f"plot({_ID}|name)? (样地|样方|标准地|地块){_ID_ZH}?",
        "nitrogen": f"(soil)?{_N}?(n|nitrogen){_N}? ahn (土壤)?(碱解|速效|有效|水解性?)?氮(含量)?",
        "phosphorus": f"(soil)?{_P}{{0,2}}(p|phosphoro?us){_P}{{0,2}} ap "
        "(土壤)?(速效|有效性?)?磷(含量)?",
        "potassium": f"(soil)?{_K}{{0,2}}(k|potassium){_K}{{0,2}} ak "
        "(土壤)?(速效|有效性?|交换[性态])?钾(含量)?",
        "organic_matter": "s?om(loi)? (soil)?organicmatter(content|loi)? (土壤)?有机质(含量)?",
        "ph": "(soil|water)?ph(value|h2o|(in)?water|w|11|12|125|15|su|units?){0,2} "
        "(土壤)?(ph值?|酸碱度)(水浸?|无量纲)?",
        "soil_type": "soilclass 土壤(类型|种类) 土类",
        "land_type": "(土地|地块)类型 地类",
        "previous_crop": "(prev|prior|preceding|last)crop (前茬|上茬|前作)(作物)?",
        "crop": "crop(name|type) (种植|当季)?作物(名称|种类|类型)?",
        "species": "(tree)?species(name)? 树种(名称?)?",
        "dbh_cm": "dbh(ob)? diameter(atbreastheight)?(dbh)? d13 胸径 胸高直径",
        "height_m": "(total|tree){0,2}(height|ht) 树高 全高",
    },
}
# These may well mean something else, so they give way to any other name, and their use is told.
_LOOSE = {
    "item": {"item_id": "id 编号", "title": "name 名称", "description": "说明"},
    "question": {
        "question_id": "id 编号",
        "text": "content 内容 文本",
        "timestamp": f"{_TIME} createdat",
    },
    "answer": {"text": "text content 内容 文本", "timestamp": f"{_TIME} createdat"},
    "reading": {
        "timestamp": "(sample|sampling|survey|measurement)?date datesampled "
        "(采样|取样|调查|测量)(日期|时间) 日期",
        "ph": "ph(kcl|cacl2)",
        "species": "spp? speciescode 树种代码",
        "dbh_cm": "d diam 直径",
        "height_m": "h 高度",
        SAMPLE: f"(sample|lab|tree|stem){_ID}? samplename {_ID} 编号 序号 "
        f"(样品|样本|土样|样点|采样|化验|样木|树木?|林木|株){_ID_ZH}",
    },
}
_NOT_A_WORD = re.compile(r"[^\w%‰]|_")


def squeeze(text: str) -> str:
    return _NOT_A_WORD.sub("", fold(text))


def patterns(kind: str, fields: tuple[str, ...]) -> Iterator[tuple[str, Match, str]]:
    """Each field's names, in the order in which they are tried."""
    loose = _LOOSE.get(kind, {})
    own = [f for f in fields if f != ATTRIBUTES and f not in loose.get(f, "").split()]
    for field in own:
        yield field, Match.OWN, squeeze(field)
    for match, names in ((Match.USUAL, _USUAL.get(kind, {})), (Match.LOOSE, loose)):
        for field in filter({*fields, SAMPLE}.__contains__, names):
            words = names[field].split()
            if field in own and field not in NAMED_WITH_UNIT:
                words.append(squeeze(field))
            english = "|".join(word for word in words if word.isascii())
            chinese = "|".join(word for word in words if not word.isascii()) or "(?!)"
            # A header may be in both languages.
            yield field, match, f"({english})({chinese})?|({chinese})({english})?"
