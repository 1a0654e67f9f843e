"""Synthetic rice questions: each is a trouble, something asked about it, and one wording."""

import random
from itertools import product
from typing import Any

# What it looks like, what brings it on, and what is done about it.
_TROUBLES = {
    "稻瘟病": ("叶片出现梭形褐斑", "低温多雨、氮肥过多", "选抗病品种，少施氮肥"),
    "纹枯病": ("叶鞘出现云纹状病斑", "高温高湿、栽插过密", "打捞菌核，适时晒田"),
    "白叶枯病": ("叶缘发黄后变成灰白色", "暴雨淹水造成伤口", "用无病种子，避免串灌"),
    "稻曲病": ("谷粒变成墨绿色的球", "抽穗期连续阴雨", "清除病粒，破口前预防"),
    "恶苗病": ("秧苗徒长、细弱发黄", "种子带菌", "播前浸种消毒，拔除病株"),
    "胡麻斑病": ("叶片布满褐色小点", "土壤缺肥缺钾", "增施有机肥和钾肥"),
    "二化螟": ("出现枯心苗和白穗", "稻桩里越冬的幼虫多", "翻耕灌水灭蛹，诱捕成虫"),
    "稻飞虱": ("植株成片枯黄倒伏", "成虫迁入、田间郁闭", "合理密植，保护天敌"),
    "卷叶螟": ("叶片纵卷并有白色条斑", "迁入量大、禾苗嫩绿", "控制氮肥，释放赤眼蜂"),
    "稻蓟马": ("叶尖卷曲枯黄", "秧田周围杂草多", "清除田边杂草"),
}
_WORDINGS = (
    ("水稻{}有什么症状？", "{}长什么样子", "怎么看出稻子有{}", "{}有哪些表现", "如何识别水稻{}"),
    ("水稻{}是什么原因？", "稻田为啥会有{}", "{}是怎么发生的", "为什么会出现{}", "{}的起因是啥"),
    ("水稻{}怎么防治？", "稻田有{}怎么办", "{}的防治方法", "如何治理水稻{}", "稻子发生{}该咋治"),
)  # fmt: skip
_LOCAL_WORDS = {"稻曲病": "绿球病", "恶苗病": "疯长病", "卷叶螟": "裹叶虫"}  # made up
_OPENINGS = ("", "", "", "请问", "老师好，", "想问一下")
_CLOSINGS = ("", "", "", "，谢谢", "呢")
_MEANINGS = list(product(_TROUBLES, range(len(_WORDINGS))))


def answered() -> list[dict[str, Any]]:
    made = []
    for number, (trouble, asked) in enumerate(_MEANINGS):
        key = {"question_id": f"sample-question-{number}"}
        made.append({"type": "question", **key, "text": _WORDINGS[asked][0].format(trouble)})
        made.append({"type": "answer", **key, "text": f"{_TROUBLES[trouble][asked]}。（合成示例）"})
    return made


def pairs(rng: random.Random, count: int, local: bool = False) -> list[dict[str, Any]]:
    """Half are the same question; the others differ either in the trouble or in what is asked.

    With `local`, some askers use the platform's own words, which only a training can teach.
    """

    def word(trouble: str, asked: int) -> str:
        if local and rng.random() < 0.3:
            trouble = _LOCAL_WORDS.get(trouble, trouble)
        wording = rng.choice(_WORDINGS[asked]).format(trouble).removesuffix("？")
        return rng.choice(_OPENINGS) + wording + rng.choice(_CLOSINGS)

    made = []
    for number in range(count):
        first = second = rng.choice(_MEANINGS)
        if number % 2:
            second = rng.choice([m for m in _MEANINGS if (m[0] == first[0]) != (m[1] == first[1])])
        texts = {"text_a": word(*first), "text_b": word(*second)}
        made.append({"type": "pair", **texts, "label": int(first == second)})
    return made
