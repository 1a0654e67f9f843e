"""From a question's text to its wording and its terms."""

from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from models.questions import lexicon as built_in
from models.questions.features import fold, normalise, wording_key
from models.questions.lexicon import Lexicon, Term
from schemas.errors import FileError
from schemas.lexicon import THINGS, Entry, read_lexicon

read = Lexicon().read


def names(text, reader=read):
    return [term.name for term in reader(text).terms if term.category != "filler"]


@pytest.mark.parametrize(
    "text",
    [
        "水稻ＰＨ７該怎麼調？",
        "老师您好！请问一下，水稻 ph7 该怎么调，谢谢老师🙏",
        "各位专家好，想请教：水稻PH7该怎么调？请指教，万分感谢！",
        "\u200b水稻pH7该怎么调。。。",
    ],
)
def test_script_width_case_punctuation_and_courtesies_do_not_change_a_wording(text):
    assert normalise(text) == "水稻ph7该怎么调"


@pytest.mark.parametrize(
    "text", ["专家系统准吗", "大家好多田都倒了", "稻花谢了能打药吗", "稻花为啥谢了"]
)
def test_what_only_looks_like_a_courtesy_stays(text):
    assert normalise(text) == text


def test_the_key_of_a_wording_is_the_one_that_databases_hold():
    assert wording_key("请问稻瘟病怎么治？") == -9038688054775165464


@given(
    st.text(min_size=1, max_size=30) | st.text("零一二十百千两俩半点.0万亩斤分之不谢 ", min_size=1)
)
def test_any_text_has_terms_and_each_is_part_of_its_wording(text):
    meaning = read(text)
    assert len(meaning.terms) == len(meaning.words) > 0
    assert all(word in meaning.wording for word in meaning.words)


def test_the_built_in_lexicon_is_broad_and_gives_each_name_one_meaning():
    entries = built_in._built_in()
    assert sum(entry.category in THINGS for entry in entries) > 700
    listed = Counter(n for e in entries for n in {*map(fold, e.names()[e.category == "phrase" :])})
    assert [name for name, count in listed.items() if count > 1] == []


@pytest.mark.parametrize(
    "texts",
    [
        ("稻纵卷叶螟咋治", "卷叶虫如何防治"),
        ("一亩施二十斤碳铵", "每亩用10公斤碳酸氢铵"),
        ("百分之七十五三环唑", "75%三环唑"),
        ("三十点五度", "30.5度"),
        ("三两", "150克"),
        ("十一亩", "11亩地"),
        ("三十五度", "35℃"),
    ],
)
def test_synonyms_numerals_and_units_come_to_the_same_terms(texts):
    assert names(texts[0]) == names(texts[1])


@pytest.mark.parametrize(
    "texts",
    [("二十一亩", "二十亩"), ("两三天", "23天"), ("二化螟", "三化螟"), ("两斤半", "两斤"),
     ("1.5", "1.05"), ("十点半", "十点"), ("一点五克", "五克"), ("一半", "10.5"), ("3两", "3斤"),
     ("二两", "22"), ("二十两", "22"), ("5月10日", "5个月10天"), ("—5度", "5度"),
     ("三点", "三个")],
)  # fmt: skip
def test_other_numbers_come_to_other_terms(texts):
    assert names(texts[0]) != names(texts[1])


def test_an_operator_adds_things_and_synonyms_from_a_file_as_it_was_saved(tmp_path):
    rows = "本县词表\nCategory;名称;别名\nDisease;稻瘟病;鬼火病、灯笼瘟\npest;火龙虫;\n"
    (path := tmp_path / "terms.csv").write_bytes(rows.encode("gb18030"))
    extended = Lexicon(read_lexicon(path)).read
    assert extended("燈籠瘟").terms == (Term("disease", "稻瘟病"),)
    assert extended("火龙虫").terms == (Term("pest", "火龙虫"),)


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("illness,鬼火病,", "line 2: .*must be one of crop"),
        ("", "has no terms"),
        ("pest,,虫", "line 2: .*is empty"),
        (f"pest,{'虫' * 41},", "longer than 40"),
        ("pest,α虫,", "would never be found"),
        ("pest,？,", "would never be found"),
        ("phrase,鬼+叶,鬼叶", "no row above it names"),
    ],
)
def test_a_row_that_could_not_be_used_is_refused(tmp_path, row, message):
    (path := tmp_path / "terms.csv").write_text(f"category,name,synonyms\n{row}\n")
    with pytest.raises(FileError, match=message):
        Lexicon(read_lexicon(path))


def test_an_added_row_can_take_a_name_from_a_built_in_one():
    moved = Lexicon([Entry(category="pest", name="二化螟", synonyms="钻心虫")]).read
    assert (names("钻心虫"), names("钻心虫", moved)) == (["螟虫"], ["二化螟"])
    assert names("钻心虫", Lexicon([Entry(category="pest", name="钻心虫")]).read) == ["钻心虫"]


def test_the_command_loads_lists_and_tries_out_terms(command):
    (path := command.folder / "terms.tsv").write_text("category\tname\npest\t火龙虫\n")
    assert "1 added rows replace 0" in command("lexicon", "load", path).stderr
    assert [row["name"] for row in command.rows("lexicon")] == ["火龙虫"]
    found = command.rows("lexicon", "read", "火龍蟲")
    assert found == [{"word": "火龙虫", "category": "pest", "name": "火龙虫"}]
    command("lexicon", "clear")
    assert command.rows("lexicon") == []
