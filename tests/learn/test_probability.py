from dataclasses import dataclass

import numpy as np
import pytest
from scipy import sparse
from scipy.special import expit

import netgame as ng
from netgame.data.ranking import MatrixScorer
from netgame.learn import supervised
from netgame.learn.estimator import Blockwise
from netgame.learn.probability import unseen_factor

USERS = 400


@dataclass(frozen=True, eq=False)
class Given(Blockwise):
    scores: np.ndarray

    def fit(self, workspace):
        return MatrixScorer(self.scores)


@pytest.fixture(scope="module")
def world():
    """Ties drawn with known chances, which level off at a half, as no logistic model's do."""
    random = np.random.default_rng(0)
    signal = np.triu(random.normal(size=(USERS, USERS)), 1)
    signal += signal.T
    chances = expit(4 * signal - 8) / 2
    upper = np.triu(random.random(signal.shape) < chances, 1) * 1.0
    table = ng.Actions(sparse.random_array((USERS, 40), density=0.1, rng=random))
    return table, ng.Graph(upper + upper.T), (Given(signal),), chances


@pytest.fixture(autouse=True)
def sampled_non_ties(monkeypatch):
    monkeypatch.setattr(supervised, "_OTHER_PAIRS", 4000)


def share_of(graph, share):
    upper = np.triu(graph.to_numpy() * (np.random.default_rng(1).random((USERS,) * 2) < share))
    return ng.Graph(upper + upper.T)


def ends(listed):
    return listed.user_a.astype(int).to_numpy(), listed.user_b.astype(int).to_numpy()


def test_with_known_users_the_probabilities_are_the_true_chances(world):
    table, graph, extra, chances = world
    known = graph.aligned(graph.users[:260])
    ties = ng.learn_ties(table, ng.Informed(known=known, complete=True, extra=extra))
    listed = ties.top(2000)
    i, j = ends(listed)
    assert len(listed) == 2000 and np.maximum(i, j).min() >= 260
    for band in np.split(np.arange(2000), [200, 600, 1200]):
        assert listed.probability[band].mean() == pytest.approx(
            chances[i, j][band].mean(), abs=0.07
        )
    false = np.sum(graph.to_numpy()[i, j] == 0)
    assert ties.expected_false_ties(2000) == pytest.approx(false, rel=0.06)


def test_with_a_share_they_are_the_chances_given_that_the_pair_is_not_known(world):
    table, graph, extra, chances = world
    known = share_of(graph, 0.5)
    listed = ng.learn_ties(table, ng.Informed(known=known, share=0.5, extra=extra)).top(2000)
    assert not known.to_numpy()[ends(listed)].any()
    by_bayes = (chances / 2 / (1 - chances / 2))[ends(listed)]
    for band in np.split(np.arange(2000), [200, 600, 1200]):
        assert listed.probability[band].mean() == pytest.approx(by_bayes[band].mean(), abs=0.08)


@pytest.mark.parametrize(
    ("share", "complete", "reason"),
    [(0.6, False, "share="), (0.9, None, "look like a share"), (0.04, False, "100 known ties")],
)
def test_without_a_basis_there_are_none(world, share, complete, reason):
    table, graph, *_ = world
    known = ng.Graph.from_edges(*share_of(graph, share).edges()[:2])
    ties = ng.learn_ties(table, ng.Informed(known=known, complete=complete))
    assert list(ties.top(5)) == ["user_a", "user_b", "score"]
    assert ties.expected_false_ties(5) is None and reason in ties.basis


def test_the_users_without_a_tie_are_estimated():
    degrees = np.random.default_rng(0).poisson(1.2, 5000)
    assert unseen_factor(degrees[degrees > 0]) * np.sum(degrees > 0) == pytest.approx(
        5000, rel=0.04
    )
    assert unseen_factor(degrees) == 1


def test_a_full_table_has_probabilities_and_noise_has_none():
    game = ng.simulate_game(50, 100, benefits="independent", seed=0)
    graph, benefits = game.graph.to_numpy(), game.benefits.to_numpy()
    listed = ng.learn_ties(np.linalg.solve(np.eye(50) - game.beta * graph, benefits)).top(200)
    tied = graph[ends(listed)] > 0
    for band in (listed.probability > 0.5, listed.probability <= 0.5):
        assert listed.probability[band].mean() == pytest.approx(tied[band].mean(), abs=0.1)
    assert "probability" not in ng.learn_ties(benefits[:20]).top(5)
