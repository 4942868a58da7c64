"""What a made-up graph keeps of communities, and what an audit of it finds."""

import os
import re

import networkx as nx
import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import average_precision_score

import netgame as ng
from netgame.audit.released_graph import graph_scorers
from netgame.privacy.mechanisms.communities import CommunityNoise
from netgame.report.note import purpose_of

pytestmark = pytest.mark.usefixtures("seeded_noise")
GROUPS = np.arange(800) // 200


def planted(inside, across):
    """Four groups with uneven degrees, of which the first is the densest."""
    random = np.random.default_rng(0)
    pull, own = random.lognormal(0, 0.6, 800), np.where(GROUPS == 0, 2 * inside, inside)
    chances = np.outer(pull, pull) * (across + own * (GROUPS[:, None] == GROUPS))
    upper = np.triu(random.random((800, 800)) < chances, 1)
    return ng.Graph((upper + upper.T).astype(float))


def released(graph, epsilon):
    return ng.release(graph, ng.Blocks(epsilon=epsilon), ids_are_public=True).data


def modularity(graph, communities=None):
    graph = nx.from_scipy_sparse_array(graph.weights)
    communities = communities or nx.community.louvain_communities(graph, seed=0)
    return nx.community.modularity(graph, communities)


@pytest.fixture(scope="module")
def grouped():
    return planted(0.09, 0.002)


def test_communities_central_users_and_degrees_are_kept(grouped, caplog):
    caplog.set_level("INFO", "netgame")
    made = released(grouped, 2)
    groups = [set(np.flatnonzero(one == GROUPS)) for one in range(4)]
    assert 0.4 < modularity(made, groups) < modularity(grouped, groups)
    ties = [one.to_numpy() for one in (made, grouped)]
    central = [np.argsort(-np.abs(np.linalg.eigh(one)[1][:, -1]))[:20] for one in ties]
    assert len(np.intersect1d(*central)) >= 15
    degrees = [one.sum(axis=1) for one in ties]
    assert stats.wasserstein_distance(*degrees) < 0.05 * degrees[1].mean()
    assert set(np.unique(ties[0])) == {0, 1} and "no communities" not in caplog.text


def test_groups_without_hubs_are_kept_from_where_the_note_says():
    card = {"input": "graph", "mechanism": "blocks", "parameters": {}, "transform": "none"}
    strength = max(map(int, re.findall(r"\d+", purpose_of(card).made_for)))
    chances = 0.004 + 0.13 * (GROUPS[:, None] == GROUPS)
    upper = np.triu(np.random.default_rng(0).random(chances.shape) < chances, 1)
    even = ng.Graph((upper + upper.T).astype(float))
    own, other = released(even, strength * 800 / even.weights.nnz).weights.nonzero()
    assert np.mean(GROUPS[own] == GROUPS[other]) > 0.55  # chance gives 0.25, and the truth 0.92


@pytest.mark.parametrize("epsilon", [1, 4])  # which stop after one pass, and make both
def test_no_communities_are_invented(epsilon):
    mixed = planted(0, 0.02)
    assert modularity(released(mixed, epsilon)) < modularity(mixed) + 0.04


def test_without_communities_to_find_the_rest_goes_to_degrees(grouped, caplog):
    for graph, epsilon, stage in ((grouped, 0.3, "if_sparse"), (planted(0, 0.02), 1.2, "if_mixed")):
        noise = CommunityNoise.calibrated(epsilon, 800, None)
        errors = noise.measure(graph.weights, os.urandom).degrees.T - graph.weights.sum(axis=1)
        assert 0.65 < errors.std() / getattr(noise, stage).on_degrees.deviation < 1.05
    with caplog.at_level("INFO", "netgame"):
        released(grouped, 0.3)
    assert "no communities" in caplog.text


def test_the_audit_finds_as_much_as_true_groups_and_released_degrees(grouped):
    made, pairs = released(grouped, 2), np.triu_indices(800, 1)
    tied, degrees = grouped.to_numpy()[pairs], made.to_numpy().sum(axis=1)
    informed = np.outer(degrees, degrees) * (GROUPS[:, None] == GROUPS)
    found = graph_scorers(made, None)["released communities"].rows(0, 800)
    ours, theirs = (average_precision_score(tied, one[pairs]) for one in (found, informed))
    assert ours > 0.85 * theirs > 4 * tied.mean()


def ring(users):
    return ng.Graph.from_edges(range(users), [(user + 1) % users for user in range(users)])


def test_what_a_draw_found_is_told_only_after_the_charge(tmp_path, caplog, seeded_noise):
    ledger = ng.Ledger.create(tmp_path / "budget.json", epsilon=1)
    with caplog.at_level("INFO", "netgame"):
        ng.release(ring(50), ng.Blocks(epsilon=1), ids_are_public=True, ledger=ledger)
    assert 0 <= caplog.text.index("Charged") < caplog.text.index("no communities")


@pytest.mark.parametrize(("epsilon", "is_useless"), [(0.05, True), (5, False)])
def test_degrees_no_better_than_the_empty_graphs_are_called_useless(
    caplog, seeded_noise, epsilon, is_useless
):
    with caplog.at_level("INFO", "netgame"):
        ng.release(ring(50), ng.Blocks(epsilon=epsilon), ids_are_public=True)
    assert "1 for the empty graph" in caplog.text
    assert ("so it is useless" in caplog.text) == is_useless
