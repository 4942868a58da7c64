from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score

import netgame as ng
from netgame.data.ranking import MatrixScorer
from netgame.errors import InputError
from netgame.learn import supervised
from netgame.learn.baselines import AdamicAdar
from netgame.learn.combined import Ensemble
from netgame.learn.estimator import Workspace
from netgame.learn.scores import SparseScores
from netgame.learn.supervised import Informed, held_out
from netgame.learn.training import ridge_logistic
from tests.learn.timed_platform import timed_platform

USERS, KNOWN = 300, 100


@dataclass(frozen=True, eq=False)
class Given:
    scores: np.ndarray

    def fit(self, workspace):
        return MatrixScorer(self.scores)


@pytest.fixture(scope="module")
def world():
    platform = ng.simulate_platform(USERS, 1500, reviews=30, seed=0)
    ties = platform.graph.to_numpy()
    known = ng.Graph(ties[:KNOWN, :KNOWN], platform.graph.users[:KNOWN])
    return Workspace(platform.actions), known, ties > 0


@pytest.fixture
def few_pairs(monkeypatch):
    """Training on a sample of the non-ties, which is quicker."""
    monkeypatch.setattr(supervised, "_OTHER_PAIRS", 4000)


def outside(estimator, workspace, ties):
    i, j = np.add(np.triu_indices(USERS - KNOWN, 1), KNOWN)
    return average_precision_score(ties[i, j], estimator.fit(workspace).pairs(i, j))


def test_beats_estimators_without_known_ties_on_the_other_users(world):
    workspace, known, ties = world
    best = max(outside(each, workspace, ties) for each in (Ensemble(), AdamicAdar()))
    assert outside(Informed(known=known), workspace, ties) > 1.1 * best


def test_follows_a_telling_extra_estimator_and_ignores_a_useless_one(world):
    workspace, known, ties = world
    noise = np.random.default_rng(0).normal(size=ties.shape)
    noise += noise.T
    plain = outside(Informed(known=known), workspace, ties)
    telling, useless = (
        outside(Informed(known=known, extra=(Given(scores),)), workspace, ties)
        for scores in (noise + 8 * ties, noise)
    )
    assert telling > 0.95
    assert useless == pytest.approx(plain, rel=0.05)


def test_the_contributions_add_up_to_the_score_and_name_what_tells(world):
    workspace, known, ties = world
    fit = Informed(known=known, extra=(Given(1.0 * ties),)).fit(workspace)
    i, j = np.add(np.nonzero(np.triu(ties[KNOWN:, KNOWN:])), KNOWN)
    parts = fit.contributions(i, j)
    np.testing.assert_allclose(sum(parts.values()), fit.pairs(i, j), atol=1e-5)
    assert max(parts, key=lambda name: parts[name].mean()) == "extra" and "known ties" in parts


def test_the_regression_is_that_of_scikit_learn():
    random = np.random.default_rng(0)
    features, counts = random.normal(3, [1, 5, 0.1], (500, 3)), random.uniform(1, 9, 500)
    tied, priors = features[:, 0] + random.logistic(size=500) > 5, np.array([3, 0.1, 0.5])
    weights, intercept = ridge_logistic(features, tied, counts, priors)
    scaled = features * priors / features.std(axis=0)
    oracle = LogisticRegression(solver="newton-cholesky", tol=1e-9).fit(scaled, tied, counts)
    expected = oracle.decision_function(scaled)
    np.testing.assert_allclose(features @ weights + intercept, expected, atol=1e-3)


def test_known_users_are_matched_by_id(world):
    workspace, known, _ = world
    reversed_graph = ng.Graph(known.to_numpy()[::-1, ::-1], known.users[::-1])
    first, second = (Informed(known=g).fit(workspace).rows(0, 9) for g in (known, reversed_graph))
    np.testing.assert_array_equal(first, second)


def test_sampling_the_non_ties_changes_little(world, monkeypatch):
    workspace, known, ties = world
    exact = outside(Informed(known=known), workspace, ties)
    monkeypatch.setattr(supervised, "_LEADING_PAIRS", 300)
    monkeypatch.setattr(supervised, "_OTHER_PAIRS", 2000)
    assert outside(Informed(known=known), workspace, ties) == pytest.approx(exact, rel=0.1)


def test_a_training_pair_is_scored_as_if_its_own_tie_were_unknown(world):
    workspace, _, ties = world
    given = np.zeros(ties.shape)
    given[:KNOWN, :KNOWN] = ties[:KNOWN, :KNOWN]
    i, j = (end[:8] for end in np.nonzero(np.triu(given)))

    def features(given):
        made = supervised._look_alike_features(
            workspace, np.arange(KNOWN), sparse.csr_array(given), i, j
        )
        return list(made)

    (bridges, bridged), (_, sociable) = features(given)
    for place, pair in enumerate(zip(i, j, strict=True)):
        without = given.copy()
        without[pair] = without[pair[::-1]] = 0
        (plain, _), (degrees, _) = features(without)
        assert bridges.of(plain.scorer.pairs(i, j))[place] == pytest.approx(bridged[place])
        assert degrees.pairs(i, j)[place] == pytest.approx(sociable[place], abs=0.01)


@pytest.mark.parametrize("name", ["records", "signed", "constant", "empty"])
def test_rows_and_pairs_agree_on_any_table(name):
    signed = np.random.default_rng(0).normal(size=(12, 20))
    table = {"records": signed > 0.5, "constant": signed * 0 + 1, "empty": signed * 0}
    workspace = Workspace(ng.Actions(table.get(name, signed)))
    scorer = Informed(known=ng.Graph.from_edges(range(6), range(1, 7))).fit(workspace)
    rows = np.vstack([scorer.rows(0, 5), scorer.rows(5, 12)])
    i, j = np.triu_indices(12, 1)
    assert np.isfinite(rows).all()
    np.testing.assert_allclose(scorer.pairs(i, j), rows[i, j], atol=1e-5)
    np.testing.assert_allclose(rows, rows.T, atol=1e-5)


@pytest.mark.parametrize("known", [np.zeros((9, 9)), 1 - np.eye(9)])
def test_needs_both_ties_and_non_ties(known):
    with pytest.raises(InputError, match="Too few known ties"):
        Informed(known=ng.Graph(known))


def test_a_known_user_missing_from_the_table_is_named(world):
    known = ng.Graph.from_edges(list("abcdef"), list("bcdefg"))
    with pytest.raises(InputError, match="'a'"):
        Informed(known=known).fit(world[0])


def share_of(graph, share=0.3):
    """(a random share of the ties, the other pairs, which of those are ties)."""
    i, j, _ = graph.edges()
    kept = np.random.default_rng(0).random(len(i)) < share
    upper = sparse.csr_array((np.ones(kept.sum()), (i[kept], j[kept])), graph.weights.shape)
    rest = np.nonzero(np.triu(upper.toarray() == 0, 1))
    return ng.Graph(upper + upper.T, graph.users), rest, graph.weights[rest] > 0


def test_a_share_of_the_ties_is_used_as_a_graph(few_pairs):
    """The table is another platform's, so only the known ties can tell."""
    known, rest, tied = share_of(ng.simulate_platform(USERS, 300, reviews=10, seed=1).graph)
    table = ng.simulate_platform(USERS, 300, reviews=10, seed=2).actions
    found = ng.learn_ties(table, Informed(known=known, complete=False)).fit.pairs(*rest)
    degrees = known.weights.sum(axis=1)
    rivals = degrees[rest[0]] * degrees[rest[1]], (known.weights @ known.weights).toarray()[rest]
    best = max(average_precision_score(tied, rival) for rival in rivals)
    assert average_precision_score(tied, found) > best > 2 * tied.mean()


def test_random_ties_cannot_be_foretold_from_a_share_of_them():
    upper = np.triu(np.random.default_rng(5).random((200, 200)) < 0.05, 1) * 1.0
    known, rest, tied = share_of(ng.Graph(upper + upper.T))
    found = ng.learn_ties(timed_platform()[0], Informed(known=known, complete=False)).fit
    assert average_precision_score(tied, found.pairs(*rest)) < 1.2 * tied.mean()


def test_no_training_pair_of_a_share_sees_its_own_tie(world):
    ties = sparse.csr_array(world[2] * 1.0)
    i, j = np.triu_indices(USERS, 1)
    [(scorer, scores)] = held_out(lambda some: [SparseScores(some)], ties, i, j)
    assert not scores.any()
    np.testing.assert_array_equal(scorer.pairs(i, j), world[2][i, j])


@pytest.mark.parametrize("complete", [True, False])
def test_times_help_either_attacker(complete, few_pairs):
    records, graph = timed_platform()
    known, rest, tied = share_of(graph)
    if complete:
        known, rest = graph.aligned(graph.users[:80]), tuple(np.add(np.triu_indices(120, 1), 80))
        tied = graph.weights[rest] > 0
    estimator = Informed(known=known, complete=complete)
    timed, plain = (
        average_precision_score(tied, ng.learn_ties(table, estimator).fit.pairs(*rest))
        for table in (records, ng.Actions.merged(records))
    )
    assert timed > 1.3 * plain


def test_the_command_takes_a_share_of_the_ties(netgame):
    site = ng.simulate_platform(60, 400, reviews=12, seed=3)
    known = share_of(site.graph)[0]
    ng.write_actions(site.actions, "table.csv")
    ng.write_graph(known, "some.csv")
    flags = "--method=informed", "--known-ties=some.csv", "--no-complete", "--out=ties.csv"
    assert netgame("learn", "table.csv", *flags).code == 0
    expected = ng.learn_ties(site.actions, Informed(known=known, complete=False)).top(1000)
    np.testing.assert_allclose(pd.read_csv("ties.csv").score, expected.score, atol=1e-4)
