"""The question model: the starter, the guards, training, the second stage and `evaluate`."""

import csv
import random
import socket
import sys
import zlib
from functools import cache
from pathlib import Path

import msgspec
import numpy as np
import pytest
import torch

from agristream.sample import questions as sample
from benchmarks.rice import figures
from models.gpu import at_once
from models.questions import guards, training, written
from models.questions.aligner import network as aligner
from models.questions.alphabet import Alphabet
from models.questions.calibration import safe_threshold
from models.questions.comparer import Comparer
from models.questions.features import normalise
from models.questions.lexicon import Lexicon
from models.questions.model import Model, starter_model
from models.training import Run, choose_device
from schemas.errors import ModelError
from schemas.events import Pair
from tests.harness import question

DEVICE, CPU = choose_device("auto"), torch.device("cpu")
TRIPLES = Path(__file__).with_name("data") / "written_triples.tsv"
read = Lexicon().read


@cache
def starter():
    return Comparer(*starter_model(DEVICE))


def verdict(a, b, comparer=None):
    return (comparer or starter()).judge([(a, b)])[0][1]


def triples():
    with TRIPLES.open(encoding="utf-8") as file:
        return list(csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE))


def test_the_starter_finds_paraphrases_in_a_stream_and_merges_no_near_miss(store):
    rows = triples()
    store.replay([question(f"{c}-{n}", row[c]) for c in rows[0] for n, row in enumerate(rows)])
    found = figures(store.by_id("matches"), len(rows))
    assert found["found"] >= 0.87
    assert found["merged"] >= 0.12
    assert found["wrong_merges"] == 0


def test_the_starter_has_learned_from_no_pair_of_that_test():
    meanings = {
        each.wording: number
        for number, wordings in enumerate(
            wordings for family in written.families("train", Lexicon()) for wordings in family
        )
        for each in wordings
    }
    for row in triples():
        first = meanings.get(normalise(row["question"]), -1)
        assert first != meanings.get(normalise(row["paraphrase"]))


@pytest.mark.parametrize(
    "pair",
    [
        ("水稻纹枯病怎么防治", "水稻稻瘟病怎么防治"),
        ("早稻什么时候播种", "晚稻什么时候播种"),
        ("水稻什么时候播种", "湖南水稻什么时候播种"),
        ("水稻缺钾有什么症状", "水稻缺钾怎么补救"),
        ("插秧前几天打除草剂", "插秧后几天打除草剂"),
        ("水稻氮肥过多怎么办", "水稻氮肥不足怎么办"),
        ("打药后下雨要紧吗", "下雨后打药要紧吗"),
        ("配药时先放乳油后放粉剂对吗", "配药时先放粉剂后放乳油对吗"),
        ("误把除草剂当杀虫剂打了怎么办", "误把杀虫剂当除草剂打了怎么办"),
        ("斑点中间褐色边缘灰白是啥病", "斑点中间灰白边缘褐色是啥病"),
        ("三次肥按2比3比5分行吗", "三次肥按5比3比2分行吗"),
        ("进口大米增加对稻价有什么影响", "出口大米增加对稻价有什么影响"),
        ("水稻为什么抽穗", "水稻为什么不抽穗"),
        ("水稻能用绿亨吗", "水稻能用亮盾吗"),
        ("水稻能用稻可丰吗", "水稻能用稻得丰吗"),
        ("水稻叶子发黄" * 50 + "是什么原因", "水稻叶子发黄" * 50 + "怎么办"),
        ("这是什么病", "请问这是什么病？"),
        ("怎么办", "怎么办"),
        *((text, text) for text in ("如图，叶子上是什么病", "这个药一亩用多少", "用什么药")),
        ("我打药中毒了怎么办", "水稻打药中毒了怎么办"),
        ("三环唑20克和井冈霉素50克混用行吗", "三环唑50克和井冈霉素20克混用行吗"),
        ("三环唑20克和井冈霉素50克混用行吗", "井冈霉素20克和三环唑50克混用行吗"),
        ("水稻叶黄和根黑是什么原因", "水稻叶黑和根黄是什么原因"),
        ("15-15-10复合肥一亩用多少", "15-10-10复合肥一亩用多少"),
        ("水稻不分蘖不发黄是什么原因", "水稻不分蘖发黄是什么原因"),
        ("叶子上有黄点是什么病", "叶子上有黄条是什么病"),
        ("秧田温度上去了怎么管理", "秧田温度下去了怎么管理"),
        ("水稻上面叶子发黄是什么原因", "水稻下面叶子发黄是什么原因"),
        ("今天稻谷什么价格", "往年稻谷什么价格"),
        ("精草铵膦一亩用多少", "草铵膦一亩用多少"),
        ("多效唑用多了会怎样", "多效唑用足了会怎样"),
        ("蟹苗什么价格", "大闸蟹什么价格"),
        ("稻瘟病怎么生物防治", "稻瘟病怎么防治"),
        ("秧田稗草用什么除草剂", "稻田稗草用什么除草剂"),
    ],
)
def test_what_needs_another_answer_is_no_duplicate(pair):
    assert "duplicate" not in (verdict(*pair), verdict(*pair[::-1]))


@pytest.mark.parametrize(
    "pair",
    [
        ("水稻纹枯病怎么防治", "稻子得了花脚秆咋治"),
        ("每亩施20斤尿素够吗", "一亩地施十公斤尿素够吗"),
        ("二化螟和三化螟有什么区别", "三化螟跟二化螟有啥不同"),
        ("水稻能用绿亨吗", "稻子可不可以用绿亨"),
    ],
)
def test_the_same_question_in_other_words_is_a_duplicate(pair):
    assert verdict(*pair) == verdict(*pair[::-1]) == "duplicate"


def test_two_unknown_names_differ_even_if_their_characters_often_do_not_matter():
    assert guards.differ(read("水稻能用甲头吗"), read("水稻能用乙面吗"), set("甲乙头面"))
    assert not guards.differ(read("水稻头能用药吗"), read("水稻能用药吗"), set("头"))
    assert guards.differ(read("水稻头能用药吗"), read("水稻能用药吗"), set())


def test_neither_a_vector_nor_a_judgement_depends_on_its_batch():
    texts = [row["paraphrase"] for row in triples()[:40]] + ["？", "稻飞虱叶子发黄" * 280]
    pairs = [(row["question"], text) for row, text in zip(triples(), texts, strict=False)]
    alone = np.concatenate([starter().embed([text]) for text in texts])
    assert (starter().embed(texts) == alone).all()
    assert np.linalg.norm(alone.astype(float), axis=1) == pytest.approx(1, abs=1e-3)
    assert starter().judge(pairs) == [starter().judge([pair])[0] for pair in pairs]


def test_log_odds_are_those_of_double_precision_however_float32_errs(monkeypatch):
    network, read = starter().model.aligners[0], Lexicon().read
    rows = [[row[name] for name in ("question", "paraphrase")] for row in triples()]
    pairs = [tuple(starter().model.coder.rows(read(text)) for text in row) for row in rows]
    exact = network._exact._log_odds(pairs)
    assert abs(network._log_odds(pairs) - exact).max() < aligner._ROUGHNESS / 4
    monkeypatch.setattr(aligner, "_ROUGHNESS", 0.003)
    for error in (-0.002, 0.002):
        monkeypatch.setattr(network, "_log_odds", lambda _, error=error: exact + error)
        assert (network.log_odds(pairs) == (exact * 64).round() / 64).all()


def test_one_long_question_does_not_pad_a_whole_batch():
    model, sizes = starter().model, []
    tables = model.encoder.characters, model.aligners[0].words
    hooks = [t.register_forward_pre_hook(lambda _, x: sizes.append(x[0].numel())) for t in tables]
    texts = ["龘" * 2000, *(f"{n}号田" for n in range(200))]
    starter().embed(texts)
    starter().judge([("稻", text) for text in texts])
    for hook in hooks:
        hook.remove()
    assert max(sizes) <= at_once(8192, DEVICE)


def test_characters_keep_the_numbers_that_saved_models_rely_on():
    assert Alphabet("稻病").encode("病稻蝼") == (514, 513, 1 + zlib.crc32("蝼".encode()) % 512)


def test_the_duplicate_threshold_needs_enough_evidence():
    scores = np.linspace(1, 0, 400)
    assert safe_threshold(scores, np.arange(400) < 100, 0.95) is None
    assert safe_threshold(scores, np.arange(400) < 200, 0.95) == scores[201]
    assert safe_threshold(scores, np.arange(400) < 200, 0.95, least=0.9) == 0.9
    assert safe_threshold(np.ones(400), np.arange(400) < 200, 0.95) is None
    assert safe_threshold(scores[:0], np.arange(0), 0.95) is None


def local_pairs(count):
    """On this platform 抢青 and 催芽 are one thing, and 压青 is another."""
    rng, made = random.Random(0), []
    for n in range(count):
        frame = f"{rng.randrange(99)}号田" + rng.choice(["怎么{}", "{}要几天", "{}要注意什么"])
        texts = frame.format("催芽"), frame.format("抢青" if n % 2 else "压青")
        made.append(Pair(text_a=texts[0], text_b=texts[1], label=n % 2))
    return made


def test_training_learns_a_platforms_own_words_and_forgets_nothing():
    data = Model.split(local_pairs(300), [])
    model = Model.train(data, "default", Run(DEVICE, epochs=2))
    assert model.losses(data).mean() < 0.2 * Model.baseline_losses(data).mean()
    loaded = Comparer("loaded", Model.load(model.save(), CPU))
    assert loaded.model.save() == model.save()
    assert verdict("100号田怎么催芽", "100号田怎么抢青", loaded) != "new"
    assert verdict("100号田怎么催芽", "100号田怎么压青", loaded) != "duplicate"
    assert verdict("水稻纹枯病怎么防治", "稻子得了花脚秆咋治", loaded) == "duplicate"


def test_the_papers_variant_learns_from_its_pairs_alone():
    pairs = [msgspec.convert(each, Pair) for each in sample.pairs(random.Random(1), 700)]
    model = Model.train(data := Model.split(pairs, []), "paper", Run(DEVICE))
    assert not model.aligners
    assert model.losses(data).mean() < 0.15  # a guess has 0.25
    assert Model.load(model.save(), CPU).losses(data) == pytest.approx(model.losses(data))


@pytest.fixture
def no_gensim(monkeypatch):
    for name in ("gensim", "gensim.models"):
        monkeypatch.setitem(sys.modules, name, None)


def test_without_gensim_the_papers_variant_says_how_to_get_it(no_gensim):
    with pytest.raises(ModelError, match=r"needs gensim: run `sh infra/get_gensim\.sh"):
        Model.train(Model.split(local_pairs(300), []), "paper", Run(DEVICE))


@pytest.mark.parametrize("gensim", [True, False])
def test_the_papers_cosine_is_kept_as_a_further_score_where_it_helps(monkeypatch, request, gensim):
    if not gensim:
        request.getfixturevalue("no_gensim")
    monkeypatch.setattr(training, "_learn", lambda *_: None)  # the aligners stay ignorant
    monkeypatch.setattr(training, "_MIN_FOR_MORE", 0)
    monkeypatch.setattr(training, "_CALIBRATION_PAIRS", 0)
    data = Model.split(local_pairs(600), [])
    model = Model.load(Model.train(data, "default", Run(DEVICE, epochs=5)).save(), CPU)
    assert model.twin
    assert model.losses(data).mean() < 0.05
    assert verdict("100号田怎么催芽", "100号田怎么催芽", Comparer("", model)) == "duplicate"


class TestSecondStage:
    @pytest.fixture
    def folder(self, tmp_path):
        import transformers

        words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "unused", *"催芽抢青压号田"]
        tokenizer = transformers.BertTokenizer(vocab={word: n for n, word in enumerate(words)})
        shape = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
        torch.manual_seed(0)
        config = transformers.BertConfig(vocab_size=len(words), intermediate_size=32, **shape)
        transformers.BertModel(config).save_pretrained(tmp_path / "encoder")
        tokenizer.save_pretrained(tmp_path / "encoder")
        return tmp_path / "encoder"

    def test_it_is_kept_where_it_helps_and_then_needs_its_folder_no_more(self, folder, monkeypatch):
        monkeypatch.setattr(training, "_learn", lambda *_: None)  # the aligners stay ignorant
        monkeypatch.setattr(training, "_with_twin", lambda model, *_: model)
        monkeypatch.setattr(training, "_CALIBRATION_PAIRS", 0)
        data = Model.split(local_pairs(4_000), [])
        artifact = Model.train(data, "default", Run(DEVICE, pretrained=str(folder))).save()
        folder.rename(folder.with_name("gone"))
        model = Model.load(artifact, CPU)
        assert model.spec.joint_curve
        assert model.losses(data).mean() < 0.05
        assert str(folder).encode() not in artifact.spec

    def test_a_folder_with_no_encoder_is_an_error(self, tmp_path):
        from models.questions.reader import Reader

        with pytest.raises(ModelError, match="holds no usable encoder"):
            Reader.pretrained(str(tmp_path), ["稻"])

    def test_with_no_hub_training_goes_on_and_says_so(self, command):
        with socket.socket() as closed:
            closed.bind(("127.0.0.1", 0))
            command.env["HF_ENDPOINT"] = f"http://127.0.0.1:{closed.getsockname()[1]}"
            command.env["HF_HOME"] = str(command.folder / "hub")
            pairs = [
                Pair(text_a=f"{n}{each.text_a}", text_b=f"{n}{each.text_b}", label=each.label)
                for n, each in enumerate(local_pairs(2_500))
            ]
            command("replay", command.log(msgspec.to_builtins(pairs)))
            said = command("train", "questions").stderr
        assert "no second stage" in said
        assert "AGRISTREAM_QUESTION_ENCODER" in said
        assert "questions-1 is live" in said


def test_evaluate_sets_the_models_beside_tf_idf_and_the_paper(command):
    command("replay", command.log(sample.pairs(random.Random(1), 400)))
    rows = command.rows("evaluate", "questions", "--json", "--plot", command.folder / "curve.svg")
    tf_idf, paper, first = rows
    assert (tf_idf["method"], paper["method"]) == ("TF-IDF", "paper")
    assert first["accuracy"] > tf_idf["accuracy"]
    assert first["weighted"]["recall"] == pytest.approx(first["accuracy"])
    assert first["duplicate_precision"] == 1
    assert "Precision" in (command.folder / "curve.svg").read_text()
