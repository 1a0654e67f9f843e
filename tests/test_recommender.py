"""The recommender's parts, each against a plain statement of what it should give."""

import math
import random
from collections import Counter
from datetime import date
from functools import cache
from itertools import pairwise

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace
from scipy.sparse import random_array

from agristream import sample
from models.recommender import cooccurrence, evaluation, fallback, fusion, network
from models.recommender.candidates import choose
from models.recommender.catalogue import Catalogue
from models.recommender.features import words
from models.recommender.model import Model
from models.recommender.paper import network as paper
from models.recommender.sparse import add_product, pair_products
from models.training import Run, choose_device, in_double
from schemas.events import Item
from schemas.requests import Filters

RUN = Run(choose_device("auto"))
VARIANTS = ("default", "paper")


def dated(key, first, last, **fields):
    days = {"start_date": first and date(first, 1, 1), "end_date": last and date(last, 1, 1)}
    return Item(item_id=str(key), **{"title": "", **days, **fields})


@cache
def platform():
    rng, log = random.Random(1), {}
    items = sample.catalogue.items(rng)
    for click in sample.catalogue.clicks(rng, items, users=500):
        log.setdefault(click["user_id"], {}).setdefault(click["item_id"], click["timestamp"])
    items = [Item(**{key: value for key, value in each.items() if key != "type"}) for each in items]
    return items, [(user, list(visits.items())) for user, visits in log.items()]


@cache
def trained(variant):
    items, log = platform()
    data = Model.split(items, [(user, [item for item, _ in visits]) for user, visits in log])
    return Model.train(data, variant, RUN), data


def listed(model, catalogue, history, k=10, allowed=None):
    return [
        each.item_id for each in model.recommend(catalogue, [history], [history], k, allowed)[0]
    ]


@pytest.mark.parametrize("variant", VARIANTS)
def test_a_model_beats_popularity_and_is_the_same_once_saved_and_loaded(variant):
    model, data = trained(variant)
    assert model.losses(data).mean() < 0.9 * model.baseline_losses(data).mean()
    loaded = Model.load(model.save(), torch.device("cpu"))
    assert loaded.losses(data).mean() == pytest.approx(model.losses(data).mean(), abs=2e-3)
    assert (type(loaded), loaded.save()) == (type(model), model.save())


def test_no_network_sees_its_target():
    assert paper.examples([[1, 2, 3]]) == [([1], 2), ([1, 2], 3)]
    assert all(max(seen) < target for seen, target in paper.examples([range(1, 60)]))
    targets = [click for window in network.windows([range(1, 60)]) for click in window[1:]]
    assert sorted(targets) == list(range(2, 60))
    member = trained("default")[0].network.sequence.members[0]
    viewed = torch.randn(3, 9, network.WIDTH, device=RUN.device)
    torch.testing.assert_close(member.users(viewed)[:, :4], member.users(viewed[:, :4]))


def test_the_papers_network_ranks_pairs_as_it_trains_on_them():
    trained_network = trained("paper")[0].network
    users, texts = torch.randn(2, 7, 100, device=RUN.device)
    together = trained_network.scores(users, texts).diagonal()
    paired = trained_network.paired_scores(users, texts)
    torch.testing.assert_close(together, paired, atol=1e-3, rtol=0)


def test_held_out_clicks_stay_out_of_training():
    items = [Item(item_id=each, title=each) for each in "abcxy"]
    data = Model.split(items, [(f"u{n}", ("abc", "xy", "x?")[n % 3]) for n in range(300)])
    held = len(data.held_out)
    assert Counter(map("".join, data.train)) == {"ab": held, "abc": 100 - held, "xy": 100}


def test_held_out_users_only_ever_leave_and_are_held_at_their_last_new_item():
    items = [Item(item_id=each, title=each) for each in map(str, range(9_000))]
    log = [(f"u{n}", ["0", "1", str(n), "0"]) for n in range(2, 9_000)]
    before, after = (Model.split(items, part).held_out for part in (log[:3_000], log))
    assert {len(each) for each in after} == {3}
    assert {each[2] for each in after if int(each[2]) < 3_002} < {each[2] for each in before}


def test_ranges_in_the_future_are_taken_as_they_are():
    content = Catalogue([dated("a", 2015, 2100), dated("b", 2040, 2060)]).content
    assert content.time_of_all(1)[2:] == pytest.approx([0.5 + 0.5 * 20 / 85], abs=1e-3)


def test_a_withdrawal_does_not_have_the_catalogue_read_again():
    catalogue = Catalogue([item := dated("a", 2000, 2001)])
    content = catalogue.content
    catalogue.update([replace(item, withdrawn=True)])
    assert (catalogue.content is content, catalogue.offered.any()) == (True, False)
    catalogue.update([replace(item, title="edited")])
    assert catalogue.content is not content


def test_text_is_segmented_and_loses_its_stop_words():
    assert words("长江流域的降水 Fire in the ＡＲＣＴＩＣ") == [
        "长江流域",
        "降水",
        "fire",
        "arctic",
    ]


def test_ranges_that_only_touch_are_disjoint_and_open_ones_run_to_the_latest_date():
    years = [(2000, 2010), (2005, 2020), (2010, 2020), (2011, 2020), (1990, 2000), (2009, None)]
    years += [(2009, 9999), (174, 175), (None, None)]
    catalogue = Catalogue(dated(n, *each) for n, each in enumerate(years))
    expected = [1, 0.625, 0.5, 0.5 / np.e, 0.5, 0.525, 0.525, 0, 0]
    assert catalogue.content.time_of_all(1)[1:] == pytest.approx(expected, abs=1e-3)


def test_both_taxonomies_count_at_once():
    paths = [("Air>Rain", "SDGs>13"), ("air>rain",), ("Air>Wind", "SDGs>13"), ("Sea>Rain",), ()]
    content = Catalogue(dated(n, None, None, categories=p) for n, p in enumerate(paths)).content
    assert content.taxonomy_of_all(1).tolist() == [0, 1, 0.5, 0.75, 0, 0]
    paired = content.taxonomy(np.array([[1]]), np.arange(6)[None])
    assert paired.ravel().tolist() == content.taxonomy_of_all(1).tolist()


@given(st.integers(0, 1000), st.integers(1, 5), st.integers(1, 4), st.sampled_from([0, 0.1, 0.8]))
def test_pair_products_are_those_of_the_dense_rows(seed, users, length, density):
    rng = np.random.default_rng(seed)
    ours, theirs = (
        random_array((9, 12), density=density, format="csr", dtype="f", rng=rng) for _ in "ab"
    )
    history, candidates = rng.integers(9, size=(users, length)), rng.integers(9, size=(users, 6))
    expected = ours.toarray()[history] @ theirs.toarray()[candidates].mT
    np.testing.assert_allclose(pair_products(ours, history, theirs, candidates), expected, 1e-5)
    add_product(table := np.ones((9, 9), "f"), ours, theirs.T.tocsr())
    np.testing.assert_allclose(table, 1 + (ours @ theirs.T).toarray(), 1e-5)


@given(st.integers(0, 1000), st.integers(1, 45), st.sampled_from([1, 3, 10**6]), st.floats(0, 1))
def test_the_candidates_are_the_highest_that_are_allowed(seed, count, levels, share):
    rng = np.random.default_rng(seed)
    promise = (20 * rng.integers(levels, size=(3, 40)) / levels - 10).astype("f")
    allowed, barred = rng.random(40) < share, rng.integers(40, size=(3, 4)) * [0, 1, 1, 1]
    chosen = choose(promise.copy(), allowed, barred, count)
    for line, unwanted, found in zip(promise, barred, chosen, strict=True):
        ranked = [n for n in np.argsort(-line, kind="stable") if allowed[n] and n not in unwanted]
        assert sorted(found[found > 0]) == sorted(ranked[:count])


@given(st.integers(0, 1000), st.integers(1, 40))
def test_the_finalists_hold_the_best_and_all_that_tie_with_them(seed, k):
    torch.manual_seed(seed)
    exact = in_double(quick := fusion.Fusion())
    features = torch.randn(3, 6, 63).repeat(1, 5, 1) + 1e-6 * torch.randn(3, 30, 63)
    candidates = np.arange(1, 31) * (torch.rand(3, 30) < 0.8).numpy()
    catalogue = Catalogue(dated(n, None, None) for n in range(30))
    expected = catalogue.best(candidates, exact(features.double()).float().detach().numpy(), k)
    found = catalogue.best(*fusion.finalists(quick, exact, candidates, features, k), k)
    assert found[0].tolist() == expected[0].tolist()


@given(st.integers(0, 1000), st.integers(1, fusion.RECENT))
def test_a_history_is_pooled_without_its_padding(seed, length):
    paired = np.random.default_rng(seed).normal(size=(14, 1, fusion.RECENT, 5)).astype("f")
    found = fusion.features([np.zeros((1, 5))] * 7, paired, np.array([length]))
    real, ages = paired[:, 0, :length], np.arange(length)
    slow = 2 * 0.85**ages / (0.85**ages).sum()
    expected = [real[:, 0], 0.5**ages @ real, slow @ real, real.max(1, initial=0)]
    np.testing.assert_allclose(found[7:, 0], np.concatenate(expected), atol=1e-5)


@settings(max_examples=30)
@given(st.lists(st.lists(st.integers(1, 5), min_size=1, max_size=9), min_size=1, max_size=6))
def test_cooccurrence_counts_within_a_user_and_in_each_direction(histories):
    trained_rows = np.array([0, 3, 1, 0, 2, 5, 4])  # the catalogue's order differs, and one is new
    counts = cooccurrence.Cooccurrence(cooccurrence.count(histories, 6), trained_rows)
    found = np.expm1(counts.between(np.arange(7)[None], np.arange(7)[None]))[:, 0].T
    steps = Counter(pair for each in histories for pair in pairwise(each))
    expected = np.array([[steps[a, b] * (a != b) for a in trained_rows] for b in trained_rows])
    np.testing.assert_allclose(found[..., cooccurrence.NEXT], expected, rtol=0.01)
    np.testing.assert_allclose(found[..., cooccurrence.PREVIOUS], expected.T, rtol=0.01)


@pytest.mark.parametrize("variant", VARIANTS)
def test_a_new_item_is_recommended_and_a_withdrawn_or_seen_one_is_not(variant):
    model, data = trained(variant)
    catalogue, history = Catalogue(data.items), ["sample-item-1", "sample-item-6"]
    best = catalogue.items[catalogue.rows[listed(model, catalogue, history)[0]]]
    catalogue.update([replace(best, withdrawn=True), replace(best, item_id="new")])
    found = listed(model, catalogue, history)
    assert (len(found), {best.item_id, *history} & {*found}) == (10, set())
    assert "new" in listed(model, catalogue, history, 20)
    following = catalogue.known(listed(model, catalogue, ["new"]))
    subjects = Counter(catalogue.items[row].categories for row in following)
    assert subjects.most_common(1)[0][0] == best.categories


@pytest.mark.parametrize("variant", VARIANTS)
def test_a_list_depends_on_neither_its_batch_nor_the_catalogues_order(variant):
    model, data = trained(variant)
    histories = data.train[:40]
    together = model.recommend(data.catalogue, histories, histories)
    backwards = Catalogue(data.items[::-1])
    for history, expected in zip(histories, together, strict=True):
        (alone,) = model.recommend(backwards, [history], [history])
        assert [each.score for each in alone] == pytest.approx(
            [e.score for e in expected], abs=2e-4
        )


def test_a_default_list_is_the_same_to_the_last_digit_in_any_batch():
    model, data = trained("default")
    histories = data.train[:100]
    alone = [model.recommend(data.catalogue, [each], [each])[0] for each in histories]
    assert alone == model.recommend(data.catalogue, histories, histories)


years = st.none() | st.integers(1975, 2030).map(lambda year: date(year, 6, 1))
categories = st.lists(st.sampled_from(["land", "Land>Soil", "La", "SDGs>SDG 6", "SDGs>SDG 1"]))


@settings(max_examples=40)
@pytest.mark.parametrize("variant", VARIANTS)
@given(categories.map(tuple), years, years, st.sampled_from([1, 10, 170, 500]))
def test_there_are_k_results_whenever_k_qualify(variant, paths, first, last, k):
    model, data = trained(variant)
    history = ["sample-item-61", "sample-item-3"]
    wanted = [path.lower().split(">") for path in paths]
    qualify = {
        item.item_id
        for item in data.items
        for own in item.categories
        if (not wanted or any(own.lower().split(">")[: len(each)] == each for each in wanted))
        and (last is None or item.start_date <= last)
        and (first is None or item.end_date is None or item.end_date >= first)
    } - {*history}
    allowed = data.catalogue.allowed(Filters(paths, first, last))
    found = listed(model, data.catalogue, history, k, allowed)
    assert (len({*found}), {*found} - qualify) == (min(k, len(qualify)), set())


@pytest.mark.parametrize("variant", VARIANTS)
def test_every_reason_is_true(variant):
    model, data = trained(variant)
    items, histories, kinds = {each.item_id: each for each in data.items}, data.train[:150], set()
    after = {(a, b) for each in data.train for n, a in enumerate(each) for b in each[n + 1 :]}
    for history, found in zip(
        histories, model.recommend(data.catalogue, histories, histories, 30), strict=True
    ):
        for each in found:
            kinds.add(kind := each.reason.removesuffix(f" {each.related_item_id}"))
            if each.related_item_id is None:
                continue
            assert each.related_item_id in history
            ours, theirs = items[each.item_id], items[each.related_item_id]
            topic = bool({*ours.categories} & {*theirs.categories})
            shared = {*words(ours.title + " " + ours.description)} & {
                *words(theirs.title + " " + theirs.description)
            }
            assert {
                "viewed after": (theirs.key, ours.key) in after,
                "viewed by users who viewed": bool(
                    {(theirs.key, ours.key), (ours.key, theirs.key)} & after
                ),
                "same topic as": topic,
                "same topic and years as": topic
                and max(ours.start_date, theirs.start_date)
                <= min(ours.end_date or date.max, theirs.end_date or date.max),
                "worded like": bool(shared),
            }[kind], each
    assert "same topic and years as" in kinds
    assert ("viewed after" in kinds) == (variant == "default")


def test_the_fusion_learns_time_relevance_where_users_follow_it():
    """Nothing but their dates tells these items apart, and each is hardly ever clicked twice."""
    rng = random.Random(0)
    starts = [rng.randrange(1900, 2020, 4) for _ in range(1_500)]
    items = [
        dated(n, year, year + 3, title="record", categories=(f"c{n % 15}",))
        for n, year in enumerate(starts)
    ]
    groups = {}
    for n, year in enumerate(starts):
        groups.setdefault((n % 15, year // 20), []).append(str(n))
    log = []
    for user in range(900):
        group = rng.choice([each for each in groups.values() if len(each) > 3])
        log.append((str(user), rng.sample(group, 3)))
    data = Model.split(items, log)
    model, examples = Model.train_with_examples(data, Run(RUN.device, epochs=2))
    model.learn_fusion(examples, RUN, without=["co-occurrence"])
    with_time = model.losses(data).mean()
    model.learn_fusion(examples, RUN, without=["co-occurrence", "time"])
    assert with_time < model.losses(data).mean() - 0.03


def test_similar_items_share_words_in_either_language_and_then_years():
    catalogue = Catalogue(
        [
            dated("rain/a", 2000, 2010, title="长江流域降水数据集 Yangtze rainfall"),
            dated("中文", 2001, 2009, title="黄河流域降水数据集"),
            dated("then", 1950, 1960, title="Pearl rainfall"),
            dated("with", 2000, 2010, title="Tarim rainfall"),
            dated("other", 2000, 2010, title="Soil salinity"),
        ]
    )
    found = [each.item_id for each in fallback.similar(catalogue, "rain/a", ())]
    assert found == ["中文", "with", "then", "other"]


def test_protocols_keep_their_hidden_clicks_out_of_training():
    log = [("a", list(zip("vwxyz", range(5), strict=True))), ("b", [("x", 1)])]
    log += [("c", list(zip("pqrstu", [0, 0, 1, 1, 8, 9], strict=True)))]

    def seen(protocol):
        trial = evaluation.trial(log, protocol)
        return ["".join(h) for _, h in trial.training], sorted(map("".join, trial.tests))

    assert seen("last") == (["vwxy", "", "pqrst"], ["pqrstu", "vwxyz"])
    assert seen("last-two") == (["vwx", "", "pqrs"], ["pqrstu", "vwxyz"])
    assert seen("time") == (["vwxyz", "x", "pqrs"], ["pqrstu"])


def test_item_cf_and_the_figures_are_the_textbooks():
    items, log = platform()
    split = evaluation.trial(log, "last")
    viewers = {item.key: {u for u, seen in split.training if item.key in seen} for item in items}

    def score(item_id, history):
        return sum(
            len(viewers[item_id] & viewers[other])
            / math.sqrt(len(viewers[item_id]) * len(viewers[other]) or 1)
            for other in history
        )

    before = [history[:-1] for history in split.tests]
    lists = evaluation.item_cf(Catalogue(items), [seen for _, seen in split.training], before)
    for history, found in zip(before[:20], lists, strict=False):
        best = sorted((score(key, history) for key in viewers if key not in history), reverse=True)
        assert [score(key, history) for key in found] == pytest.approx(best[:20], abs=1e-4)

    figures = evaluation.evaluate(items, log, "last", RUN, paper=False, ablation=False)
    _, found = next(figures), next(figures)
    ranks = [
        each.index(h[-1]) + 1
        for each, h in zip(lists, split.tests, strict=True)
        if h[-1] in each[:10]
    ]
    gains = len(ranks), sum(1 / math.log2(n + 1) for n in ranks), sum(1 / n for n in ranks)
    expected = [
        *(each / len(lists) for each in gains),
        len({k for e in lists for k in e[:10]}) / 200,
    ]
    assert [found.recall, found.ndcg, found.mrr, found.coverage] == pytest.approx(
        expected, abs=1e-5
    )
