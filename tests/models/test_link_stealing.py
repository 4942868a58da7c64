"""The test pairs, the features and the figures of link stealing, and LinkTeller."""

import networkx as nx
import numpy as np
import pytest
from scipy.spatial import distance
from sklearn.metrics import average_precision_score, roc_auc_score

from netgame.audit.metrics import Figures
from netgame.audit.significance import Places
from netgame.data.graph import Graph
from netgame.errors import InputError
from netgame.models.evaluation import (
    LinkFigures,
    Trial,
    degree_matched_non_ties,
    judge,
    success_rate,
    uniform_non_ties,
)
from netgame.models.link_audit import split_ties
from netgame.models.link_stealing import (
    distances,
    link_teller,
    row_features,
    structure_features,
)

NETWORK = nx.barabasi_albert_graph(80, 3, seed=0)
GRAPH = Graph.from_networkx(NETWORK)
TIES = GRAPH.edges()[:2]


def pairs(i, j):
    return set(zip(i.tolist(), j.tolist(), strict=True))


def test_distances_are_scipys_and_features_are_symmetric():
    a, b = np.random.default_rng(0).normal(size=(2, 6, 4))
    names = "cosine euclidean correlation chebyshev braycurtis canberra cityblock sqeuclidean"
    expected = [distance.cdist(a, b, name).diagonal() for name in names.split()]
    np.testing.assert_allclose(distances(a, b).T, expected)
    np.testing.assert_allclose(row_features(a, b), row_features(b, a))
    assert np.isfinite(row_features(0 * a, 0 * b)).all()


def test_uniform_non_ties_are_exactly_the_non_edges():
    i, j = uniform_non_ties(GRAPH, 10**6, np.random.default_rng(0))
    assert len(i) == len(pairs(i, j))
    assert pairs(i, j) == {tuple(sorted(pair)) for pair in nx.non_edges(NETWORK)}


def test_matched_non_ties_take_away_what_degrees_tell():
    i, j = degree_matched_non_ties(GRAPH, *TIES, np.random.default_rng(0))
    assert (i < j).all()
    assert not pairs(i, j) & pairs(*TIES)
    degree = GRAPH.weights.sum(axis=1)
    products = np.r_[degree[TIES[0]] * degree[TIES[1]], degree[i] * degree[j]]
    assert roc_auc_score(np.arange(2 * len(i)) < len(i), products) == pytest.approx(0.5, abs=0.04)


def test_a_ties_features_are_those_of_the_graph_without_it():
    i, j = (end[::40] for end in TIES)
    for row, a, b in zip(structure_features(GRAPH, i, j), i, j, strict=True):
        rest = nx.Graph(nx.restricted_view(NETWORK, [], [(a, b)]))
        alone = structure_features(Graph.from_networkx(rest), a[None], b[None])
        np.testing.assert_allclose(row, alone[0])
        assert np.expm1(row[1]) == pytest.approx(len(nx.common_neighbors(rest, a, b)))
        assert row[2] == pytest.approx(next(nx.resource_allocation_index(rest, [(a, b)]))[2])


def test_no_test_pair_is_known_to_the_attacker():
    leaked, training, validation, trial = split_ties(GRAPH, 0.3, 50_000, np.random.default_rng(0))
    known = pairs(training.i, training.j) | pairs(validation.i, validation.j)
    assert known & pairs(*TIES) == pairs(*leaked.edges()[:2])
    assert pairs(*trial.ties) == pairs(*TIES) - known
    assert not (pairs(*trial.uniform) | pairs(*trial.matched)) & (known | pairs(*TIES))
    assert leaked.tie_count == round(0.3 * GRAPH.tie_count)
    assert (GRAPH.weights[training.i, training.j] == training.tied).all()


@pytest.mark.parametrize("sample", [1000, 50_000])
def test_figures_are_scikit_learns_at_the_true_density(sample):
    rng = np.random.default_rng(0)
    trial = Trial.draw(GRAPH, TIES, rng, sample=sample)
    strong, weak = (np.round(k * GRAPH.to_numpy() + rng.normal(size=(80, 80))) for k in (2, 1))
    methods = {"strong": lambda i, j: strong[i, j]}, {"weak": lambda i, j: weak[i, j]}
    judged = judge(*methods, trial, seed=0)

    def oracle(metric, scores, others):
        tied = np.arange(len(trial.ties[0]) + len(others[0])) < len(trial.ties[0])
        weights = np.where(tied, 231 / tied.sum(), (3160 - 231) / (~tied).sum())
        return metric(tied, np.r_[scores[trial.ties], scores[others]], sample_weight=weights)

    best = judged.worst
    assert best.auc == pytest.approx(oracle(roc_auc_score, strong, trial.uniform))
    assert best.matched_auc == pytest.approx(oracle(roc_auc_score, strong, trial.matched))
    expected = oracle(average_precision_score, strong, trial.uniform)
    assert best.average_precision == pytest.approx(expected)
    assert judged.excess.auc == pytest.approx(best.auc - oracle(roc_auc_score, weak, trial.uniform))
    assert 0 < judged.excess.low[0] < judged.excess.auc < judged.excess.high[0]
    twins = judge(methods[0], {"twin": methods[0]["strong"]}, trial, seed=0)
    assert twins.excess.high[0] == 0  # the interval is paired


def test_linkteller_exposes_a_one_layer_model_fully():
    rng = np.random.default_rng(0)
    features, weights, ties = rng.random((80, 5)), rng.normal(size=(5, 3)), GRAPH.to_numpy()
    features[7] = 0
    found = link_teller(lambda x: np.tanh((ties @ x + x) @ weights / 20), features)
    assert pairs(*found.edges()[:2]) == pairs(*TIES)
    assert link_teller(lambda x: x @ weights, features, users=[1, 2, 3]).tie_count == 0
    with pytest.raises(InputError, match="dropout"):
        link_teller(lambda x: x * rng.random(), features)
    with pytest.raises(InputError, match="finite numbers"):
        link_teller(lambda x: x[:3], features)


def rate(ties, others):
    return success_rate(Places(ties, others).curve(np.ones(len(ties)), np.ones(len(others))))


def test_the_success_rate_is_the_accuracy_of_the_higher_half():
    rng = np.random.default_rng(0)
    ties, others = rng.normal(1, 1, 300), rng.normal(0, 3, 300)
    scores = np.r_[ties, others]
    expected = np.mean((scores > np.median(scores)) == (np.arange(600) < 300))
    assert rate(ties, others) == pytest.approx(expected)
    assert rate(ties, others.repeat(7)) == pytest.approx(expected)
    assert rate(np.zeros(5), np.zeros(9)) == pytest.approx(0.5)
    # One tie stands out. The other place in the higher half goes by lot to one of three pairs.
    assert rate(np.array([1, 0]), np.zeros(2)) == pytest.approx(2 / 3)


def test_the_success_rate_displaces_no_other_metric():
    chance = LinkFigures.chance(0.25)
    record = chance.to_record()
    assert (record.pop("asr"), record["intervals"].pop("asr")) == (0.5, [0.5, 0.5])
    assert record == Figures.chance(0.25).to_record()
    assert chance.recall_at == Figures.chance(0.25).recall_at
