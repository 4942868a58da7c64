"""The default on records: which kind of platform it tells, and what its weights find."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import netgame as ng
from benchmarks import kinds as benchmark
from netgame.data.ranking import MatrixScorer, top_pairs
from netgame.learn.combined import shipped_weights
from netgame.learn.estimator import Workspace
from netgame.learn.features import LABELS
from netgame.learn.kind_model import EveryPair, SomePairs
from netgame.learn.kinds import tell_kind
from netgame.learn.registry import KINDS

SITE = ng.simulate_platform(400, 1500, reviews=15, times=True, seed=2)
DATED, DAY = SITE.records, 86_400


def right(ties, truth, count=300):
    i, j, _ = top_pairs(ties.fit, ties.users, count)
    return np.count_nonzero(truth.weights[i, j])


def platforms():
    rng, size = np.random.default_rng(0), len(DATED)
    ones = replace(DATED, values=np.ones(size))
    untimed, stars = replace(DATED, times=None), rng.choice([2.0, 3, 4, 4, 5, 5], size)
    stays = rng.uniform(0, 1000, 400)[DATED.rows] + rng.uniform(0, 90, size)
    visitors = replace(DATED, times=DAY * stays)
    premieres = rng.uniform(0, 1000, 1500)[DATED.columns] + rng.exponential(2, size)
    busy_days = rng.choice(1000, 40)[rng.integers(40, size=size)] + rng.random(size)
    few = ng.simulate_platform(400, 200, reviews=20, seed=2).actions.as_records()
    keenness = rng.lognormal(2, 1.5, 400)[few.rows] * rng.lognormal(0, 1, len(few))
    plays = np.ceil(rng.lognormal(0, 1, 200)[few.columns] * keenness)
    return {
        "friends follow each other": (DATED, "following"),
        "the same, with stars": (replace(DATED, values=stars), "following"),
        "the same, at once": (replace(DATED, times=DATED.times / 500), "meetings"),
        "users come and go": (visitors, "reviews"),
        "and repeat themselves": (visitors.take(np.r_[:size, : size // 2]), "logs"),
        "stars": (replace(untimed, values=stars), "ratings"),
        "stars at premieres": (replace(DATED, values=stars, times=DAY * premieres), "ratings"),
        "plays": (replace(few, values=plays), "counts"),
        "a row for each play": (few.take(np.repeat(np.arange(len(few)), 2)), "counts"),
        "counts that say nothing": (replace(few, values=np.ceil(keenness)), "general"),
        "lengths": (untimed, "censored"),
        "shuffled times": (replace(ones, times=rng.permutation(DATED.times)), "general"),
        "a few busy days": (replace(ones, times=DAY * busy_days), "general"),
        "one time": (replace(ones, times=np.zeros(size)), "general"),
    }


PLATFORMS = platforms()


@pytest.mark.parametrize("name", PLATFORMS)
def test_the_kind_comes_from_what_the_records_are_like(name):
    records, kind = PLATFORMS[name]
    assert tell_kind(Workspace(records)).name == kind


def test_every_kind_has_a_row_of_known_features():
    rows = shipped_weights()["kinds"]
    assert rows.keys() == set(KINDS)
    assert all(row.keys() <= LABELS.keys() for row in rows.values())


def test_friends_who_go_out_together_rank_above_users_with_one_record(netgame):
    rng = np.random.default_rng(0)
    couples, places, when = (
        np.repeat(np.arange(100), 4),
        *rng.integers([[1500], [3e7]], size=(2, 400)),
    )
    users = np.r_[couples, couples + 100, np.repeat(np.arange(200), 8), 200:400]
    items = np.r_[places, places, rng.integers(1500, size=1600), rng.integers(40, size=200)]
    times = np.r_[when, when + rng.integers(600, size=400), rng.integers(3e7, size=1800)]
    frame = pd.DataFrame({"user": users, "item": items, "time": times + 1_500_000_000})
    frame.to_csv("actions.csv", index=False)
    outcome = netgame("learn", "actions.csv", "--top", 100, "--out", "ties.csv", "--json")
    listed = pd.read_csv("ties.csv")
    assert (abs(listed.user_a - listed.user_b) == 100).sum() >= 98
    assert outcome.json["kind"]["name"] == "meetings"
    assert outcome.json["kind"]["why"] in outcome.err
    assert outcome.err.count("Merged") == 1
    forced = netgame("learn", "actions.csv", "--kind", "ratings", "--out", "ties.csv", "--json")
    assert forced.json["kind"]["weights"] == shipped_weights()["kinds"]["ratings"]


@pytest.mark.parametrize(("table", "rival"), [(DATED, "same-days"), (SITE.actions, "tfidf")])
def test_the_default_nears_the_best_method_on_all_pairs_and_on_candidates(table, rival):
    best = max(right(ng.learn_ties(table, one), SITE.graph) for one in (rival, "resource"))
    whole, some = (ng.learn_ties(table, candidates=choice) for choice in ("auto", "on"))
    assert (whole.approximate, some.approximate) == (False, True)
    assert right(whole, SITE.graph) >= 0.9 * best
    assert len(whole.top(300).merge(some.top(300), on=["user_a", "user_b"])) >= 285


def test_where_strangers_share_many_rated_items_the_default_still_beats_the_simple_scores():
    site = ng.simulate_platform(600, 150, reviews=12, tastes=7, times=True, seed=31)
    stars = np.random.default_rng(0).choice([2.0, 3, 4, 4, 5, 5], len(site.records))
    records = replace(site.records, values=stars)
    found, by_days = (
        ng.learn_ties(records).check(site.graph, 300),
        ng.learn_ties(records, "same-days"),
    )
    assert found["best_simple"]["method"] == "same-days"
    assert found["right"] >= found["best_simple"]["right"] == right(by_days, site.graph)


@pytest.mark.parametrize("candidates", ["auto", "on"])
@pytest.mark.parametrize("method", ["auto", "ensemble", "timed-haunts", "context"])
def test_contributions_add_up_to_the_score(method, candidates):
    records = DATED.take(DATED.rows < 100).in_use()
    records = replace(records, extra={"town": (records.columns // 3).astype(str)})
    fit = ng.learn_ties(
        records, method, candidates=None if method == "ensemble" else candidates
    ).fit
    i, j, scores = top_pairs(fit, records.users, 50)
    np.testing.assert_allclose(sum(fit.contributions(i, j).values()), scores, atol=1e-4)


def test_a_tail_share_is_the_log_share_of_pairs_that_score_as_high():
    rng, (i, j) = np.random.default_rng(0), np.triu_indices(400, 1)
    matrix = np.triu(rng.lognormal(0, 2, (400, 400)) * (rng.random((400, 400)) < 0.2), 1)
    scorer, scores = MatrixScorer(matrix + matrix.T), matrix[i, j]
    expected = -np.log(pd.Series(-scores).rank(method="max") / len(scores))
    best = np.sort((400 * i + j)[np.argsort(-scores)[:2000]])
    for pairs in (EveryPair(400), SomePairs(best, Workspace(DATED))):
        tail = pairs.tail(scorer, pairs.scores(scorer))
        errors = np.abs(tail.pairs(i, j) - expected)
        assert errors[(scores == 0) | (scores > 1)].max() < 0.15


def test_the_game_is_hnls_and_settings_of_the_descent_leave_hnl_alone():
    fit, alone = (ng.learn_ties(SITE.actions, one).fit for one in (None, ng.HNL(candidates="on")))
    assert (fit.graph.weights != alone.graph.weights).nnz == 0
    tuned = ng.learn_ties(SITE.actions, ng.Auto(rounds=3, candidates="on")).fit
    np.testing.assert_array_equal(tuned.scores, alone.scores)


def test_substitutes_are_found_in_a_sparse_table():
    truth = ng.simulate_game(60, 1, seed=0).graph
    effects = -0.8 * truth.to_numpy() / np.linalg.eigvalsh(truth.to_numpy())[-1]
    benefits, table = np.random.default_rng(0).normal(-0.7, 1, (60, 2000)), np.zeros((60, 2000))
    for _ in range(50):
        table = np.maximum(0, benefits + effects @ table)
    ties = ng.learn_ties(table)
    assert (ties.fit.choice.sign, ties.fit.choice.sure) == ("substitutes", True)
    assert right(ties, truth, truth.tie_count) > 0.75 * truth.tie_count
    assert ties.fit.game().beta < 0
    assert ng.learn_ties(table, ng.Auto(sign="complements")).fit.kind.name == "censored"


def test_on_a_censored_draw_the_default_is_well_ahead_of_resource():
    game = ng.simulate_game(150, 500, benefits="sparse", rho=0.5, censored=True, seed=1)
    table = ng.solve_game(game).actions
    ours, simple = (right(ng.learn_ties(table, one), game.graph) for one in (None, "resource"))
    assert ours > 2 * simple


def test_a_kind_that_cannot_apply_is_refused():
    with pytest.raises(ng.InputError, match="needs times"):
        ng.learn_ties(SITE.actions, ng.Auto(kind="meetings"))
    with pytest.raises(ng.InputError, match="assume complements"):
        ng.Auto(kind="counts", sign="substitutes")


def test_an_audit_runs_the_default_again_without_the_times():
    site = ng.simulate_platform(100, 400, reviews=10, times=True, seed=1)
    audit = ng.audit_ties(site.records, site.graph, estimators=["auto"], known=0, resamples=20)
    found = {(row["column"], row["change"]): row["precision"] for row in audit.what_gives_it_away}
    assert found["time", "removed"] < found[None, "kept"]


def test_refitting_moves_the_weight_to_the_feature_that_finds_ties():
    rng = np.random.default_rng(0)
    tied = rng.random(20_000) < 0.05
    features = {"hnl": rng.exponential(size=20_000), "resource": rng.exponential(1 + 3 * tied)}
    tables = {"made up": benchmark.Table(features, tied, np.ones(20_000), {"best": 400})}
    row = benchmark.fitted(tables, {"made up": 1}, {"hnl": 0.5, "resource": 0.5}, ridge=0.1)
    assert row["resource"] > 0.7
    assert sum(row.values()) == pytest.approx(1)


@pytest.mark.parametrize("name", ["filmtrust", "ciao"])
def test_the_shipped_weights_reach_their_targets(data, name):
    (records, truth), (kind, target) = benchmark.load(data, name), benchmark.SETS[name]
    ties = ng.learn_ties(records)
    assert ties.fit.kind.name == kind
    assert right(ties, truth, 1000) >= target
