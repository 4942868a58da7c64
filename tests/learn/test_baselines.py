"""Each baseline against an independent route to the same scores."""

from pathlib import Path

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats
from scipy.spatial.distance import pdist
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.metrics.pairwise import cosine_similarity

import netgame as ng
from netgame.learn import baselines
from netgame.learn.baselines import (
    Activity,
    Cosine,
    GraphicalLasso,
    PartialCorrelation,
    ResourceAllocation,
    SharedItems,
    SmoothSignals,
    Spearman,
    TfIdf,
)
from netgame.learn.estimator import Workspace
from netgame.learn.registry import METHODS
from netgame.learn.supervised import Informed

USERS = 20
UPPER = np.triu_indices(USERS, 1)


def upper(table, estimator):
    return ng.learn_ties(table, estimator).fit.rows(0, USERS)[UPPER]


@pytest.fixture(scope="module")
def reviews():
    return ng.simulate_platform(USERS, 120, reviews=10, seed=3).actions


@pytest.fixture(scope="module")
def equilibrium():
    table = ng.solve_game(ng.simulate_game(USERS, 40, seed=1)).actions.to_numpy()
    return 2 * table / table.std()


def test_presence_scores_follow_their_definitions(reviews):
    workspace, cells = Workspace(reviews), 1.0 * (reviews.to_numpy() != 0)
    cells = cells[:, cells.any(axis=0)]
    expected = {
        Activity: np.outer(cells.sum(axis=1), cells.sum(axis=1)),
        SharedItems: cells @ cells.T,
        ResourceAllocation: cells / cells.sum(axis=0) @ cells.T,
        TfIdf: cosine_similarity(cells * np.log((1 + USERS) / (1 + cells.sum(axis=0)))),
    }
    for method, matrix in expected.items():
        found = method().fit(workspace).pairs(*UPPER)
        np.testing.assert_allclose(found, matrix[UPPER], rtol=1e-5, atol=1e-9)


def test_tfidf_uses_scikit_learns_idf_without_its_added_one(reviews):
    cells = 1.0 * (reviews.to_numpy() != 0)
    expected = cosine_similarity(cells * (TfidfTransformer().fit(cells).idf_ - 1))
    np.testing.assert_allclose(upper(reviews, TfIdf()), expected[UPPER], atol=1e-9)


@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
def test_spearman_is_scipys_with_ties_and_negatives(store):
    table = np.random.default_rng(0).integers(-2, 3, (USERS, 30)).astype(float)
    expected = stats.spearmanr(table, axis=1).statistic
    np.testing.assert_allclose(upper(store(table), Spearman()), expected[UPPER], atol=1e-9)


def test_spearman_ranks_a_stored_zero_with_the_absent_cells():
    table = ng.Actions.from_records("aaabbb", "wxyxyz", [0, 2, 1, 3, 0, 1])
    expected = stats.spearmanr(table.to_numpy(), axis=1).statistic
    assert ng.learn_ties(table, Spearman()).top(1).score[0] == pytest.approx(expected)


@pytest.mark.parametrize("full", [False, True])
@pytest.mark.parametrize(
    ("transform", "apply"), [("log1p", np.log1p), ("log", lambda a: np.log(a + 1e-3))]
)
def test_cosine_is_scikit_learns(reviews, transform, apply, full):
    table = reviews.to_numpy() + full
    found = upper(table if full else reviews, Cosine(transform=transform))
    np.testing.assert_allclose(found, cosine_similarity(apply(table))[UPPER], atol=1e-9)


@pytest.mark.parametrize("ridge", [1e-3, 1.0])
def test_partial_is_the_correlation_of_regression_residuals(equilibrium, ridge):
    samples = np.vstack([stats.zscore(equilibrium.T) / np.sqrt(40), np.sqrt(ridge) * np.eye(USERS)])
    expected = []
    for pair in np.transpose(UPPER):
        others, both = np.delete(samples, pair, axis=1), samples[:, pair]
        left = both - others @ np.linalg.lstsq(others, both)[0]
        expected.append(cosine_similarity(left.T)[0, 1])
    found = upper(equilibrium, PartialCorrelation(ridge=ridge))
    np.testing.assert_allclose(found, expected, atol=1e-6)


@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
def test_partial_through_the_items_is_the_same_and_suits_any_number_of_users(store, monkeypatch):
    table = np.random.default_rng(0).poisson(0.8, (USERS, 7)) * (np.arange(USERS) > 0)[:, None]
    assert PartialCorrelation().cost((200_000, 100)).memory < 1e9
    assert baselines._is_narrow(table.shape)
    found = upper(store(table), PartialCorrelation(ridge=0.3))
    monkeypatch.setattr(baselines, "_is_narrow", lambda shape: False)
    expected = upper(store(table), PartialCorrelation(ridge=0.3))
    np.testing.assert_allclose(found, expected, atol=1e-8)


@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("penalty", [0.1, 0.22])
def test_glasso_reaches_cvxpys_optimum_and_orders_dropped_pairs(equilibrium, penalty, store):
    sample = np.cov(equilibrium, bias=True)
    shrunk = 0.1 * sample + 0.9 * np.trace(sample) / USERS * np.eye(USERS)
    unknown = cp.Variable((USERS, USERS), symmetric=True)
    size = cp.sum(cp.abs(cp.multiply(1 - np.eye(USERS), unknown)))
    objective = cp.trace(shrunk @ unknown) - cp.log_det(unknown) + penalty * size
    cp.Problem(cp.Minimize(objective)).solve(cp.SCS, eps=1e-9)
    precision, scale = unknown.value, np.sqrt(np.diag(unknown.value))
    expected = (shrunk - np.linalg.inv(precision)) / penalty - precision / np.outer(scale, scale)
    found = upper(store(equilibrium), GraphicalLasso(penalty=penalty))
    assert 0 < (np.abs(found) > 1).mean() < 1
    np.testing.assert_allclose(found, expected[UPPER], atol=1e-3)


def test_glasso_says_when_it_did_not_converge(equilibrium, caplog):
    table = equilibrium + 3 * equilibrium[0]
    assert ng.learn_ties(table, GraphicalLasso()).fit.converged
    assert "did not converge" not in caplog.text
    assert not ng.learn_ties(table, GraphicalLasso(rounds=1)).fit.converged
    assert "did not converge in 1 round" in caplog.text


@pytest.mark.parametrize("held", [0, USERS**2])
@pytest.mark.parametrize("degree", [1, 4, 50])
def test_smooth_reaches_cvxpys_optimum_over_all_pairs(equilibrium, degree, held, monkeypatch):
    monkeypatch.setattr(baselines, "_HELD_CELLS", held)
    fit = ng.learn_ties(equilibrium, SmoothSignals(degree=degree)).fit
    rows = equilibrium / np.linalg.norm(equilibrium, axis=1, keepdims=True)
    ends = np.eye(USERS)[UPPER[0]] + np.eye(USERS)[UPPER[1]]
    weights = cp.Variable(len(ends))
    positive = weights >= 0
    roughness = 2 * fit.theta * pdist(rows, "sqeuclidean") @ weights
    objective = roughness + cp.sum_squares(weights) - cp.sum(cp.log(ends.T @ weights))
    cp.Problem(cp.Minimize(objective), [positive]).solve(cp.CLARABEL)
    assert fit.converged
    expected = weights.value - positive.dual_value / 2
    np.testing.assert_allclose(fit.pairs(*UPPER), expected, rtol=2e-3, atol=2e-3)


@pytest.mark.parametrize("degree", [4, 10, 30])
def test_smooth_gives_about_the_wanted_degree(degree):
    table = np.random.default_rng(0).normal(size=(300, 20))
    scores = ng.learn_ties(table, SmoothSignals(degree=degree)).fit.pairs(*np.triu_indices(300, 1))
    assert 2 * (scores > 0).sum() / 300 == pytest.approx(degree, rel=0.35)


def test_smooth_says_when_it_stopped_early(equilibrium, caplog, monkeypatch):
    monkeypatch.setattr(baselines, "_NEWTON_STEPS", 0)
    assert not ng.learn_ties(equilibrium, SmoothSignals()).fit.converged
    assert "before its optimum" in caplog.text


@pytest.mark.parametrize("method", [PartialCorrelation, GraphicalLasso])
def test_dense_methods_refuse_a_table_too_large(method):
    with pytest.raises(ng.TooLargeError, match=r"AdamicAdar\(\)"):
        ng.learn_ties(sparse.eye_array(120_000), method())


def test_every_method_is_in_the_help(netgame):
    shown = "".join(netgame("learn", "--help").out.split())  # a line may end inside a name
    assert [method for method in METHODS if method not in shown] == []


@pytest.mark.parametrize("method", [name for name in METHODS if not METHODS[name].needs])
def test_every_method_runs_from_the_command_line(netgame, reviews, method):
    ng.write_actions(reviews, "reviews.csv")
    result = netgame("learn", "reviews.csv", "--method", method, "--out", "ties.csv", "--json").json
    assert (result["method"], result["pairs"]) == (method, len(UPPER[0]))
    assert result.get("converged") is (True if method in ("glasso", "smooth") else None)


@pytest.mark.parametrize(
    ("method", "flag"), [("partial", "ridge"), ("glasso", "penalty"), ("smooth", "degree")]
)
def test_a_setting_is_checked_and_belongs_to_its_method(netgame, reviews, method, flag):
    ng.write_actions(reviews, "reviews.csv")
    command = ["learn", "reviews.csv", "--out", "ties.csv", f"--{flag}"]
    bad, stray = netgame(*command, 0, "--method", method), netgame(*command, 2)
    assert bad.code == stray.code == 2
    assert f"{flag} is 0" in bad.err
    assert f"--{flag} does not apply" in stray.err


def test_informed_knows_the_users_of_both_files_who_are_in_the_table(netgame):
    ng.write_actions(ng.simulate_platform(60, 300, reviews=12, seed=0).actions, "reviews.csv")
    table = ng.read_actions("reviews.csv")
    first, second, lone = table.users[:10], table.users[1:11], table.users[20:30]
    edges = {"user_a": [*first, first[0]], "user_b": [*second, "stranger"]}
    pd.DataFrame(edges).to_csv("known.csv", index=False)
    Path("lone.txt").write_text("\n".join([*lone, "nobody"]))
    flags = ["--method", "informed", "--known-ties", "known.csv", "--known-users", "lone.txt"]
    outcome = netgame("learn", "reviews.csv", *flags, "--out", "ties.csv")
    assert outcome.code == 0, outcome.err
    assert outcome.err.count("Dropped 1 ids") == 2
    known = ng.Graph.from_edges(first, second, users=lone)
    expected = ng.learn_ties(table, Informed(known=known)).top(1000)
    np.testing.assert_allclose(pd.read_csv("ties.csv").score, expected.score, atol=1e-5)
    assert netgame("learn", "reviews.csv", *flags, "--out", "known.csv").code == 2


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--method", "informed"], "--known-ties FILE"),
        (["--known-ties", "known.csv", "--method", "hnl"], "--known-ties does not apply"),
        (["--known-users", "lone.txt"], "without --known-ties"),
    ],
)
def test_known_ties_and_informed_go_together(netgame, flags, message):
    outcome = netgame("learn", "reviews.csv", *flags, "--out", "ties.csv")
    assert outcome.code == 2
    assert message in outcome.err
