"""The metrics against scikit-learn and brute force, and the paper's return on attack."""

import numpy as np
import pytest
from sklearn import metrics

import netgame as ng
from netgame.audit import significance
from netgame.audit.evaluate import evaluate
from netgame.audit.exposure import find_exposure
from netgame.audit.scope import Scope
from netgame.audit.significance import Places, StratifiedSample
from netgame.data.ranking import MatrixScorer


def case(users, levels, seed, signal=1.0):
    """(a graph, symmetric scores with about `levels` distinct values)."""
    random = np.random.default_rng(seed)
    ties = np.triu(random.random((users, users)) < 0.1, 1)
    scores = np.triu(np.round((signal * ties + random.normal(size=ties.shape)) * levels / 6), 1)
    return ng.Graph(ties + ties.T), scores + scores.T


def judge(graph, scores, members=None, activity=None, resamples=0):
    everyone = np.ones(len(scores), dtype=bool)
    activity = everyone if activity is None else activity
    scope = Scope.among(graph, everyone if members is None else members, activity, None, seed=0)
    return evaluate(MatrixScorer(scores), scope, resamples=resamples, seed=0).figures


@pytest.mark.parametrize("levels", [0, 2, 10, 1e6])
@pytest.mark.parametrize("share", [1.0, 0.7])
def test_metrics_equal_scikit_learns(levels, share, monkeypatch):
    monkeypatch.setattr("netgame.data.condensed._CELLS_AT_ONCE", 1000)
    graph, scores = case(90, levels, seed=1)
    members = np.random.default_rng(2).random(90) < share
    inside = np.triu(np.outer(members, members), 1)
    truth, listed = graph.to_numpy()[inside] > 0, scores[inside]
    figures = judge(graph, scores, members)
    assert figures.auc == pytest.approx(metrics.roc_auc_score(truth, listed), abs=1e-12)
    expected = metrics.average_precision_score(truth, listed)
    assert figures.average_precision == pytest.approx(expected, abs=1e-12)
    rates, recalls, _ = metrics.roc_curve(truth, listed)
    for rate, recall in figures.recall_at.items():
        assert recall == pytest.approx(np.interp(rate, rates, recalls))
    for guesses, precision in figures.precision_at.items():
        guesses = min(guesses, len(listed))
        cut = np.sort(listed)[-guesses]
        above = listed > cut
        found = truth[above].sum() + (guesses - above.sum()) * truth[listed == cut].mean()
        assert precision == pytest.approx(found / guesses)


def test_a_resample_equals_scikit_learn_with_pair_weights(monkeypatch):
    graph, scores = case(40, 10, seed=3)
    scope = Scope.among(graph, np.ones(40, dtype=bool), np.ones(40), None, seed=0)
    tie_scores = scores[scope.ties]
    upper, truth = np.triu(np.ones((40, 40), dtype=bool), 1), graph.to_numpy() > 0
    others = np.nonzero(upper & ~truth)
    wins = np.random.default_rng(1).integers(3, size=len(scope.matched_to)) / 2
    places, weights = Places(tie_scores, scores[others]), np.ones(len(others[0]))
    sample = StratifiedSample(scope, places, others, weights, wins)
    draws = np.random.default_rng(4).poisson(1, (40, 3)).astype(np.uint8)
    monkeypatch.setattr(significance, "_CACHED_CELLS", 100)
    copies, found = draws[:, -1].astype(float), list(sample.measure(draws))[-1]
    arguments = {"y_true": truth[upper], "y_score": scores[upper]}
    arguments["sample_weight"] = np.outer(copies, copies)[upper]
    expected = metrics.roc_auc_score(**arguments), metrics.average_precision_score(**arguments)
    matched = np.average(wins, weights=np.outer(copies, copies)[scope.ties][scope.matched_to])
    np.testing.assert_allclose(found[:3], [*expected, matched])


def test_intervals_cover_what_other_draws_of_the_users_give():
    figures = judge(*case(250, 1e6, seed=0), resamples=100)
    others = np.array([judge(*case(250, 1e6, seed)).values for seed in range(1, 11)])
    assert (figures.low <= others.mean(axis=0)).all()
    assert (others.mean(axis=0) <= figures.high).all()
    assert figures.high[0] - figures.low[0] < 0.05


def test_matching_on_activity_removes_the_busy_users_advantage():
    random = np.random.default_rng(5)
    activity = random.lognormal(size=600)
    busy = np.outer(activity, activity)
    ties = np.triu(random.random(busy.shape) < busy / 100, 1)
    figures = judge(ng.Graph(ties + ties.T), busy, activity=activity)
    assert figures.auc > 0.75
    assert figures.matched_auc == pytest.approx(0.5, abs=0.04)
    assert judge(ng.Graph(ties + ties.T), 1.0 * (ties + ties.T), activity=activity).matched_auc == 1


def test_exposure_counts_each_users_best_guesses_and_credits_the_shared_item():
    graph, scores = case(30, 1e6, seed=6)
    table = np.zeros((30, 2))
    table[:, 0] = 1
    exposure = find_exposure("own", MatrixScorer(scores), graph, ng.Actions(table), 50)
    np.fill_diagonal(scores, -np.inf)
    expected = np.take_along_axis(graph.to_numpy(), np.argsort(-scores)[:, :10], axis=1).sum(axis=1)
    np.testing.assert_array_equal(exposure.users.set_index("user").found[graph.users], expected)
    upper = np.triu_indices(30, 1)
    found = graph.to_numpy()[upper][np.argsort(-scores[upper])[:50]].sum()
    assert exposure.items.values.tolist() == [["0", 30, found]]


@pytest.mark.parametrize(
    ("messages", "percentages"),
    [(1000, [702, 187, 75]), (10_000, [7449, 2708, 1625]), (50_000, [29_863, 12_704, 8041])],
)
def test_appendix_b(messages, percentages, netgame):
    asked = ["roa", "--precision", 0.2, "--messages", messages, "--json"]
    records = [netgame(*asked, "--fixed-cost", cost).json for cost in (1440, 4040, 6640)]
    assert [round(100 * record["roa"]) for record in records] == percentages
    assert ng.return_on_attack(records[1]["break_even_precision"], messages) == pytest.approx(0)


def test_roa_refuses_a_percentage_for_a_share(netgame):
    outcome = netgame("roa", "--precision", 20, "--messages", 1000)
    assert outcome.code == 2
    assert "at most 1" in outcome.err


def test_merging_deep_levels_for_resampling_hardly_moves_a_metric():
    random = np.random.default_rng(0)
    ties, others = random.normal(1, 1, 20_000), random.normal(0, 1, 200_000)
    curve = Places(ties, others).coarse().curve(np.ones(len(ties)), np.ones(len(others)))
    truth, scores = np.arange(220_000) < 20_000, np.r_[ties, others]
    assert len(curve.ties) < 2500
    assert curve.auc == pytest.approx(metrics.roc_auc_score(truth, scores), abs=1e-4)
    assert curve.average_precision == pytest.approx(
        metrics.average_precision_score(truth, scores), abs=1e-3
    )
