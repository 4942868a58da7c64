"""What holds for every estimator, and what each recovers."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.metrics import roc_auc_score

import netgame as ng
from netgame.learn import registry

METHODS = {name: entry.load() for name, entry in registry.METHODS.items() if not entry.needs}
every_method = pytest.mark.parametrize("method", list(METHODS.values()), ids=list(METHODS))


def scores(table, estimator):
    matrix = ng.learn_ties(table, estimator).fit.rows(0, table.shape[0]).copy()
    np.fill_diagonal(matrix, 0)
    return matrix


@pytest.fixture(scope="module")
def reviews():
    return ng.simulate_platform(60, 400, reviews=12, seed=3).actions


def test_correlation_is_numpys_on_the_log_table(reviews):
    expected = np.corrcoef(np.log(reviews.to_numpy() + 1e-3)) - np.eye(60)
    np.testing.assert_allclose(scores(reviews, ng.Correlation()), expected, atol=1e-9)


def test_adamic_adar_sums_over_shared_items_and_counts_stored_zeros():
    table = ng.Actions.from_records("aabbbcc", "xyxyzyz", [0, 1, 2, 3, 4, 5, 6])
    two, three = 1 / np.log(3), 1 / np.log(4)
    expected = [[0, two + three, three], [two + three, 0, two + three], [three, two + three, 0]]
    np.testing.assert_allclose(scores(table, ng.AdamicAdar()), expected)


@every_method
def test_rows_and_pairs_agree_and_are_symmetric(method, reviews):
    fit = ng.learn_ties(reviews, method()).fit
    whole = np.vstack([fit.rows(0, 17), fit.rows(17, 60)])
    i, j = np.triu_indices(60, 1)
    np.testing.assert_allclose(fit.pairs(i, j), whole[i, j], atol=1e-6)
    np.testing.assert_allclose(whole[j, i], whole[i, j], atol=1e-6)


@every_method
def test_dense_and_sparse_storage_give_the_same_scores(method, reviews):
    dense = scores(reviews.to_numpy(), method())
    np.testing.assert_allclose(dense, scores(reviews, method()), atol=1e-4)


@every_method
def test_relabelling_users_changes_only_rounding(method, reviews):
    order = np.random.default_rng(0).permutation(60)
    shuffled = scores(reviews.values[order], method())
    expected = scores(reviews, method())[order][:, order]
    # The ensemble's truncated SVD is randomised, and its random vectors go by position.
    slack = 0.02 * np.ptp(expected) if method.name == "ensemble" else 1e-8
    np.testing.assert_allclose(shuffled, expected, rtol=1e-3, atol=slack)


def test_in_float64_relabelling_moves_hnl_by_float64_rounding(reviews):
    order, model = np.random.default_rng(0).permutation(60), ng.HNL(precision="float64")
    expected = scores(reviews, model)[order][:, order]
    np.testing.assert_allclose(scores(reviews.values[order], model), expected, rtol=1e-10)


@every_method
@pytest.mark.parametrize("factor", [1e-8, 1e8])
def test_the_units_of_an_equilibrium_do_not_matter(method, factor):
    table = np.random.default_rng(1).normal(size=(20, 30))
    settings = {"penalty": 0.1 * factor**2} if method.name == "glasso" else {}
    scaled = scores(table * factor, method(**settings))
    np.testing.assert_allclose(scaled, scores(table, method()), atol=1e-4)


def awkward_tables():
    random = np.random.default_rng(2)
    base = random.poisson(0.8, (20, 30)).astype(float)
    return {
        "zero user": np.vstack([base[1:], np.zeros(30)]),
        "constant user": np.vstack([base[1:], np.full(30, 0.1)]),
        "identical users": np.vstack([base[1:], base[1]]),
        "everyone alike": np.tile(base[0], (20, 1)),
        "nothing shared": np.eye(20),
        "two users": base[:2],
        "three users": base[:3],
        "one item": base[:, :1],
        "tiny": base * 1e-8,
        "huge": base * 1e8,
    }


@pytest.mark.parametrize("case", awkward_tables())
@pytest.mark.parametrize(
    "estimator",
    [*(method() for method in METHODS.values()), ng.HNL.paper(beta=-0.1)],
    ids=[*METHODS, "paper"],
)
def test_awkward_tables_give_every_pair_a_finite_score(estimator, case):
    table = awkward_tables()[case]
    listed = ng.learn_ties(table, estimator).top(1000)
    assert len(listed) == len(table) * (len(table) - 1) // 2
    assert np.isfinite(listed.score).all()
    assert (listed.user_a != listed.user_b).all()


def test_hnl_invents_no_order_among_users_who_are_all_alike():
    weights = ng.learn_ties(awkward_tables()["everyone alike"]).fit.graph.to_numpy()
    np.testing.assert_allclose(weights, (1 - np.eye(20)) / 19, rtol=1e-3)


@pytest.mark.parametrize(
    ("table", "estimator", "message"),
    [
        ([[1, -2], [3, 4]], ng.HNL(transform="log"), 'transform="none"'),
        ([[1, np.nan], [3, 4]], ng.HNL(), "user '0' and item '1' is nan"),
        ([[1, 2]], ng.HNL(), "one user"),
        ([[0, 0], [0, 0]], ng.HNL(), "Every value in the table is zero"),
        ([[1e30, 2], [3, 4]], ng.HNL(condition=False), 'transform="log"'),
        ([[1, 2], [3, 4]], ng.HNL, "not an estimator"),
    ],
)
def test_unusable_input_is_refused(table, estimator, message):
    with pytest.raises(ng.InputError, match=message):
        ng.learn_ties(table, estimator)


def test_a_table_too_large_for_dense_hnl_is_refused_before_any_work():
    with pytest.raises(ng.TooLargeError, match=r"GB.*AdamicAdar"):
        ng.learn_ties(sparse.eye_array(120_000), candidates="off")


@pytest.mark.parametrize("users", [20, 200])
@pytest.mark.parametrize("family", ["erdos-renyi", "watts-strogatz", "barabasi-albert"])
def test_hnl_recovers_homophilous_games_at_least_as_well_as_correlation(family, users):
    upper, gains = np.triu_indices(users, 1), []
    for seed in range(100, 106):
        game = ng.simulate_game(users, 50, graph=family, seed=seed)
        actions, truth = ng.solve_game(game).actions, game.graph.to_numpy()[upper] > 0
        baseline = roc_auc_score(truth, np.corrcoef(actions.to_numpy())[upper])
        gains.append(roc_auc_score(truth, scores(actions, ng.HNL())[upper]) - baseline)
    assert np.mean(gains) >= 0


@pytest.mark.parametrize("kind", [ng.SharedItems, ng.Correlation, ng.Activity])
def test_screening_in_float32_loses_no_pair_of_a_top_list(kind, monkeypatch):
    table = np.random.default_rng(0).random((300, 12)) < np.linspace(0.1, 0.6, 300)[:, None]
    # Later rows have earlier ids, so they win the places that equal scores contest.
    ties = ng.learn_ties(ng.Actions(sparse.csr_array(table * 1.0), range(300, 0, -1)), kind())
    expected = ties.top(40)
    monkeypatch.setattr("netgame.data.ranking.BLOCK_CELLS", 6000)
    monkeypatch.setattr("netgame.learn.scores._FEW_REACHING", 1)
    assert ties.top(40).equals(expected)
