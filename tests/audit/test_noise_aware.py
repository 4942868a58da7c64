import networkx as nx
import numpy as np
import pytest
from scipy import sparse
from sklearn.metrics import average_precision_score, roc_auc_score

import netgame as ng
from netgame.audit.noise_aware import likely_transform, noise_aware_estimators
from netgame.audit.record_chances import (
    CellNoise,
    _paths,
    measure_noise,
    record_chances,
    soft_overlap,
)
from netgame.audit.released_graph import graph_scorers
from netgame.data.ranking import top_pairs
from netgame.data.table import as_actions
from netgame.learn.estimator import Workspace

CLEAN = (ng.Correlation(), ng.AdamicAdar(), ng.HNL())
pytestmark = pytest.mark.usefixtures("seeded_noise")


@pytest.fixture(scope="module")
def platform():
    return ng.simulate_platform(300, 1200, reviews=30, seed=0)


def released(data, mechanism):
    if isinstance(data, ng.QuadraticGame):
        return ng.release(data, mechanism)
    return ng.release(data, mechanism, ids_are_public=True)


def measure(scorer, graph, metric=average_precision_score):
    users = len(graph.users)
    upper = np.triu_indices(users, 1)
    return metric(graph.to_numpy()[upper] > 0, scorer.rows(0, users)[upper])


def best(workspace, estimators, graph):
    return max(measure(workspace.fitted(estimator), graph) for estimator in estimators)


def gain(made, graph, word):
    """The noise-aware average precision over the ordinary one: the lower, with the card or not."""
    workspace = Workspace(as_actions(made.data))
    graph, found = graph.aligned(workspace.actions.users), []
    for card in (made.card, None):
        chosen = [one for one in noise_aware_estimators(workspace, card) if word in one.name]
        found.append(best(workspace, chosen, graph))
    return min(found) / best(workspace, CLEAN, graph)


LOGGED = ng.Bounds(value_min=0, value_max=6)
DIRECT = {
    "tau": ng.Direct(tau=0.3, transform="log1p"),
    "absent at log(1e-3)": ng.Direct(tau=0.8, transform="log"),
    "raw counts": ng.Direct(tau=0.04),
    "clipped laplace": ng.Direct(
        epsilon=8, unit="entry", noise="laplace", transform="log1p", bounds=LOGGED
    ),
    "clipped gaussian": ng.Direct(
        epsilon=40, delta=1e-6, unit="entry", transform="log1p", bounds=LOGGED
    ),
    "user": ng.Direct(
        epsilon=500, delta=0.001, unit="user", transform="log1p", bounds=ng.Bounds(row_norm=15)
    ),
}


@pytest.mark.parametrize("name", DIRECT)
def test_direct_noise_is_seen_through(platform, name):
    made = released(platform.actions, DIRECT[name])
    assert gain(made, platform.graph, "records") > 1.2


@pytest.mark.parametrize("transform", ["none", "log", "log1p"])
def test_indirect_mixing_is_undone(platform, transform):
    made = released(platform.actions, ng.Indirect(tau=0.5, transform=transform))
    assert gain(made, platform.graph, "unmixed") > 1.5


@pytest.mark.parametrize(("transform", "tau"), [("none", 0.5), ("log", 0.5), ("log1p", 3)])
def test_an_undone_transform_is_recognised(platform, transform, tau):
    """Under fainter noise log1p is all but linear on the absent cells, and passes for none."""
    made = released(platform.actions, ng.Indirect(tau=tau, transform=transform))
    assert likely_transform(made.data.values) == transform


@pytest.mark.parametrize("mechanism", [ng.Direct(tau=0.1), ng.Indirect(tau=0.1)])
@pytest.mark.parametrize(
    ("benefits", "rho", "least"),
    [("homophilous", 0.8, 1.0), ("independent", 0.8, 0.95), ("independent", -0.8, 5)],
)
def test_a_noisy_equilibrium_under_either_sign(mechanism, benefits, rho, least):
    game = ng.simulate_game(150, 80, benefits=benefits, rho=rho, seed=1)
    assert gain(released(game, mechanism), game.graph, "correlation") > least


def test_reassigned_records_are_weighed(platform):
    made = released(platform.actions, ng.Reassign(epsilon=6.5))
    assert gain(made, platform.graph, "authors") > 0.95  # little to gain here


def test_reassigned_records_stand_out_from_a_users_taste():
    rng = np.random.default_rng(0)
    circles, items = np.arange(300) // 10, np.arange(900) // 30
    table = rng.random((300, 900)) < 0.5 * (circles[:, None] == items)
    graph = ng.Graph((circles[:, None] == circles) - np.eye(300))
    made = released(
        ng.Actions(sparse.csr_array(table * 1.0), graph.users), ng.Reassign(epsilon=5.5)
    )
    assert gain(made, graph, "authors") > 1.1


@pytest.mark.parametrize("has_card", [True, False])
@pytest.mark.parametrize("mechanism", [ng.EdgeRand(epsilon=2.5), ng.LapGraph(epsilon=4)])
def test_flipped_ties_are_sorted_from_true_ones(platform, mechanism, has_card):
    made = released(platform.graph, mechanism)
    truth = platform.graph.aligned(made.data.users)
    scorers = graph_scorers(made.data, made.card if has_card else None)
    shown, degrees, common, _, aware = scorers.values()
    ties = made.data.to_numpy()
    assert np.array_equal(degrees.rows(0, 300), np.outer(ties.sum(0), ties.sum(0)))
    assert np.array_equal(common.rows(0, 300), ties @ ties)
    assert np.array_equal(shown.rows(0, 300), made.data.to_numpy())
    assert measure(aware, truth) > 1.3 * measure(shown, truth)
    assert_consistent(shown, 300)
    assert_consistent(aware, 300)


def test_a_graph_of_pure_noise_gives_chance(platform):
    made = released(platform.graph, ng.EdgeRand(epsilon=1e-6))
    truth = platform.graph.aligned(made.data.users)
    for scorer in graph_scorers(made.data, made.card).values():
        assert measure(scorer, truth, roc_auc_score) == pytest.approx(0.5, abs=0.05)


@pytest.mark.parametrize("shape", [nx.empty_graph(3), nx.path_graph(2), nx.complete_graph(5)])
def test_degenerate_graphs_get_finite_scores(shape):
    for scorer in graph_scorers(ng.Graph.from_networkx(shape), None).values():
        assert_consistent(scorer, len(shape))


def assert_consistent(scorer, users):
    i, j = np.triu_indices(users, 1)
    scores = np.vstack([scorer.rows(0, 1), scorer.rows(1, users)])
    assert np.isfinite(scores).all()
    np.testing.assert_allclose(scorer.pairs(i, j), scores[i, j], atol=1e-5)
    np.testing.assert_allclose(scores[j, i], scores[i, j], atol=1e-5)


@pytest.mark.parametrize("kind", ["gaussian", "laplace", "records"])
def test_pure_noise_gives_chance(platform, kind):
    rng, shape = np.random.default_rng(0), platform.actions.shape
    table = {
        "gaussian": rng.normal(size=shape),
        "laplace": rng.laplace(size=shape),
        "records": sparse.random_array(shape, density=0.03, rng=rng),
    }[kind]
    workspace = Workspace(ng.Actions(table))
    steps = noise_aware_estimators(workspace, None)
    assert len({step.name for step in steps}) == len(set(steps)) > 0
    for step in steps:
        scorer = workspace.fitted(step)
        assert step.name.startswith("noise-aware")
        assert measure(scorer, platform.graph, roc_auc_score) == pytest.approx(0.5, abs=0.05)
        assert_consistent(scorer, shape[0])


@pytest.mark.parametrize("mechanism", [ng.Direct, ng.Indirect])
def test_light_noise_leaves_the_values_to_the_attacker(mechanism):
    """Here friends agree in their values alone: which items a user has says nothing."""
    random = np.random.default_rng(0)
    values = np.repeat(np.exp(random.uniform(1, 5, (40, 400))), 2, axis=0)
    table = ng.Actions(values * (random.random((80, 400)) < 0.2))
    graph = ng.Graph(np.kron(np.eye(40), [[0, 1], [1, 0]]))
    made = ng.release(table, mechanism(tau=0.02, transform="log1p"))
    workspace = Workspace(made.data)
    steps = noise_aware_estimators(workspace, made.card)
    graph = graph.aligned(workspace.actions.users)
    found, overlap = (
        best(workspace, [step for step in steps if word in step.name], graph)
        for word in ("largest cells", "beyond")
    )
    unprotected = best(Workspace(table), [ng.Ensemble()], graph.aligned(table.users))
    assert found > 0.5 * unprotected > 2 * overlap


def test_heavy_mixing_hides_no_more_than_a_count_of_high_cells_shows():
    site = ng.simulate_platform(200, 150, reviews=15, seed=1)
    made = ng.release(site.actions, ng.Indirect(tau=10, transform="log1p"))
    high = 1.0 * (made.data.to_numpy() > np.quantile(made.data.to_numpy(), 0.8))
    count = {"count": lambda _: high @ high.T}
    audit = ng.audit_ties(made, site.graph, quick=True, extra=count, resamples=20)
    assert audit.worst.by[3].startswith("noise-aware") and audit.leak_found
    assert audit.estimators["count"].precision > 1.4 * audit.chance.precision


def test_clean_tables_have_nothing_to_undo(platform):
    ratings = np.random.default_rng(0).integers(1, 6, (40, 30))
    few_each = ng.simulate_platform(300, 1200, reviews=10, seed=0).actions
    for table in (few_each, few_each.to_numpy(), ratings, np.zeros((4, 4))):
        assert noise_aware_estimators(Workspace(as_actions(table)), None) == ()


@pytest.mark.parametrize("scale", [1e-90, 1, 1e90])
@pytest.mark.parametrize("shape", [(2, 1), (2, 50), (50, 1), (3, 3), (60, 5)])
def test_tiny_and_extreme_tables_get_finite_scores(shape, scale):
    workspace = Workspace(ng.Actions(np.random.default_rng(0).normal(size=shape) * scale))
    steps = noise_aware_estimators(workspace, None)
    assert steps
    for step in steps:
        assert_consistent(workspace.fitted(step), shape[0])


@pytest.mark.parametrize(("law", "deviation"), [("normal", 2), ("laplace", 2 * 2**0.5)])
def test_the_noise_is_measured_beside_records(law, deviation):
    rng = np.random.default_rng(0)
    cells = getattr(rng, law)(-7, 2, 100_000) + 30 * (rng.random(100_000) < 0.2)
    noise = measure_noise(cells, -7)
    assert noise.deviation == pytest.approx(deviation, rel=0.02)
    assert noise.is_laplace == (law == "laplace")


def test_chances_are_nearly_those_of_the_true_model():
    rng = np.random.default_rng(0)
    rates = np.geomspace(0.002, 0.3, 500)
    present = rng.random((400, 500)) < rates
    cells = 3 * present + rng.normal(size=present.shape)
    odds = rates / (1 - rates) * np.exp(3 * cells - 4.5)
    chances = record_chances(cells, CellNoise(0, 1, is_laplace=False))
    assert np.mean((chances - present) ** 2) < 1.1 * np.mean((odds / (1 + odds) - present) ** 2)


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
def test_overlap_is_the_weighted_covariance(storage):
    chances = np.random.default_rng(0).random((12, 30))
    centred = chances - chances.mean(axis=0)
    expected = centred / np.log(chances.sum(axis=0) + 2) @ centred.T
    scorer = soft_overlap(storage(chances), "popularity")
    others = ~np.eye(12, dtype=bool)
    np.testing.assert_allclose(scorer.rows(0, 12)[others], expected[others], atol=1e-6)


def test_lastfm_still_leaks_under_direct_noise(data):
    actions = ng.read_actions(data / "lastfm" / "user_artists.dat")
    friends = ng.read_graph(data / "lastfm" / "user_friends.dat")
    for tau, has_card, least in ((0.1, True, 0.20), (0.6, False, 0.12)):
        made = released(actions, ng.Direct(tau=tau, transform="log1p"))
        ties, workspace = friends.aligned(made.data.users).weights, Workspace(made.data)
        first = noise_aware_estimators(workspace, made.card if has_card else None)[0]
        i, j, _ = top_pairs(workspace.fitted(first), made.data.users, 1000)
        assert (ties[i, j] > 0).mean() >= least


@pytest.mark.parametrize("shape", [(30, 12), (12, 30)])
def test_the_paths_to_each_record_are_those_of_the_dense_product(shape):
    random = np.random.default_rng(0)
    chances = random.random(shape) * (random.random(shape) < 0.2)
    chances[3] = chances[:, 5] = 0
    weighted = chances * random.random(shape[1])
    found = _paths(sparse.csr_array(weighted), sparse.csr_array(chances))
    np.testing.assert_allclose(found, (weighted @ chances.T @ chances)[chances > 0])
