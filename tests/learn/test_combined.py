from dataclasses import replace

import numpy as np
import pytest
from scipy import sparse
from sklearn.metrics import average_precision_score

import netgame as ng
from netgame.data.ranking import MatrixScorer
from netgame.learn import features, neighbours
from netgame.learn.baselines import AdamicAdar
from netgame.learn.combined import Ensemble
from netgame.learn.estimator import Workspace, fit_estimator
from netgame.learn.features import Features
from netgame.learn.neighbours import closest, match_totals
from netgame.learn.scores import ProductScorer
from tests.learn.timed_platform import timed_platform

RNG = np.random.default_rng(0)
RATINGS = RNG.integers(1, 6, (40, 90)) * (RNG.random((40, 90)) < 0.15)
TABLES = {
    "ratings": RATINGS,
    "sparse": sparse.csr_array(RATINGS),
    "two users": [[1, 0], [1, 2]],
    "one item": [[1], [0], [2]],
    "nothing shared": np.eye(5),
    "constant": np.ones((6, 4)),
    "empty": np.zeros((6, 4)),
    "twins and an idle user": [[1, 2, 0, 0], [1, 2, 0, 0], [0, 0, 0, 0], [0, 1, 3, 0]],
    "full and signed": RNG.normal(size=(30, 8)),
}


def scores(table, **settings):
    workspace = Workspace(ng.Actions(table), **settings)
    return Ensemble().fit(workspace).rows(0, workspace.shape[0])


def precision(matrix, ties):
    upper = np.triu_indices(len(matrix), 1)
    return average_precision_score(ties[upper], matrix[upper])


@pytest.mark.parametrize("name", TABLES)
def test_rows_and_pairs_agree_and_are_finite_and_symmetric(name):
    workspace = Workspace(ng.Actions(TABLES[name]))
    scorer, users = Ensemble().fit(workspace), workspace.shape[0]
    rows = np.vstack([scorer.rows(0, 1), scorer.rows(1, users)])
    i, j = np.nonzero(~np.eye(users, dtype=bool))
    assert np.isfinite(rows).all()
    np.testing.assert_allclose(scorer.pairs(i, j), rows[i, j], atol=1e-6)
    np.testing.assert_allclose(rows, rows.T, atol=1e-6)


def test_the_order_of_users_and_items_is_no_signal():
    rng = np.random.default_rng(1)
    users, items = rng.permutation(40), rng.permutation(90)
    expected = scores(RATINGS)[np.ix_(users, users)]
    np.testing.assert_allclose(scores(RATINGS[users][:, items]), expected, atol=1e-3)


@pytest.mark.parametrize("name", ["ratings", "full and signed"])
@pytest.mark.parametrize("unit", [1e-8, 1e8])
def test_the_unit_of_the_values_changes_nothing(name, unit):
    np.testing.assert_allclose(scores(TABLES[name] * unit), scores(TABLES[name]), atol=1e-6)


def test_agreeing_on_shared_items_counts():
    table = RATINGS.copy()
    table[:3] = 0
    table[:3, :6] = [[5, 5, 5, 1, 1, 1], [5, 5, 5, 1, 1, 1], [1, 1, 1, 5, 5, 5]]
    found = scores(table)
    assert found[0, 1] > found[0, 2] + 1


def test_finds_the_ties_behind_an_equilibrium():
    ring = np.roll(np.eye(60), 1, axis=0) + np.roll(np.eye(60), -1, axis=0)
    benefits = np.random.default_rng(0).normal(size=(60, 300))
    assert precision(scores(np.linalg.solve(np.eye(60) - 0.3 * ring, benefits)), ring > 0) > 0.95


def test_equal_matches_stay_or_go_together():
    matrix = np.ones((8, 8))
    matrix[0, 1] = matrix[1, 0] = 3
    assert closest(MatrixScorer(matrix), 8, 1).toarray().tolist() == (3 * (matrix > 1)).tolist()
    assert closest(MatrixScorer(matrix), 8, 2).nnz == 8 * 7
    matrix[0, 1] = matrix[1, 0] = 4
    workspace = Workspace(ng.Actions(np.eye(8)))
    assert match_totals(MatrixScorer(matrix), workspace, 1).tolist() == [14, 14] + [12] * 6


def test_beats_adamic_adar_on_lastfm(data):
    actions = ng.read_actions(data / "lastfm" / "user_artists.dat")[::2]
    ties = ng.read_graph(data / "lastfm" / "user_friends.dat").aligned(actions.users).to_numpy() > 0
    ours, simple = (
        precision(ng.learn_ties(actions, estimator).fit.rows(0, len(ties)), ties)
        for estimator in (Ensemble(), AdamicAdar())
    )
    assert ours > 1.25 * simple


def test_matches_among_some_users_and_many_pairs_are_those_of_the_whole_product():
    rows = sparse.random_array((150, 300), density=0.04, rng=0, format="csr")
    offset, some = np.random.default_rng(0).random(150) / 10, np.arange(0, 150, 4)
    scorer, whole = (
        ProductScorer(rows, offset),
        (rows @ rows.T).toarray() - np.outer(offset, offset),
    )
    found, expected = (closest(one, 150, 3, some) for one in (scorer, MatrixScorer(whole)))
    np.testing.assert_allclose(found.toarray(), expected.toarray(), atol=1e-9)
    np.testing.assert_allclose(
        scorer.pairs(*np.indices((150, 150)).reshape(2, -1)), whole.ravel(), atol=1e-9
    )


def test_on_a_large_table_the_features_share_their_candidates(monkeypatch):
    table, searches = ng.simulate_platform(400, 900, reviews=15, seed=0).actions, []
    exact, find = ng.learn_ties(table, ng.Ensemble()).top(200), neighbours.find_candidates
    monkeypatch.setattr(neighbours, "_ALL_PAIRS_UP_TO", 0)
    monkeypatch.setattr(neighbours, "find_candidates", lambda *a: searches.append(1) or find(*a))
    workspace = Workspace(table)
    fits = [fit_estimator(kind(), workspace) for kind in (ng.Ensemble, ng.Tastes, ng.Haunts)]
    assert len(searches) == 2
    assert len(exact.merge(fits[0].top(200), on=["user_a", "user_b"])) >= 180


def test_few_pairs_with_a_very_active_user_among_them():
    table = sparse.random_array((200, 900), density=0.005, rng=0).toarray()
    table[7] = np.arange(900)
    i, j = np.array([7, 3, 150, 7]), np.array([199, 7, 150, 7])
    found = ProductScorer(sparse.csr_array(table)).pairs(i, j)
    np.testing.assert_allclose(found, (table @ table.T)[i, j], atol=1e-9)


def test_a_row_of_weights_adds_up_any_features_of_pairs_and_of_users():
    found, (i, j) = Features.of(Workspace(timed_platform()[0])), np.triu_indices(200, 1)
    names = [*Features.names, *features.FROM_TIMES]
    weights = dict(zip(names, np.random.default_rng(0).normal(size=len(names)), strict=True))
    expected = np.zeros(len(i))
    for name, weight in weights.items():
        if name in features.OF_USERS:
            expected += weight * (found.user(name)[i] + found.user(name)[j])
        else:
            expected += weight * found.pair(name).pairs(i, j)
    np.testing.assert_allclose(found.weighted_sum(weights).pairs(i, j), expected, atol=1e-5)


def test_records_with_other_times_share_only_the_features_that_read_none():
    records, _ = timed_platform()
    first = Features.of(Workspace(records))
    moved = replace(records, times=records.times[::-1])
    sharing = Workspace(moved)
    sharing.cached(Features.names, lambda: first)
    assert Features.of(sharing).pair("cosine_paths") is first.pair("cosine_paths")
    shared, alone = (ng.Cohorts().fit(one).rows(0, 200) for one in (sharing, Workspace(moved)))
    np.testing.assert_array_equal(shared, alone)
