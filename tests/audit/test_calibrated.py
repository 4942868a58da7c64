import numpy as np
import pytest
from scipy.spatial.distance import squareform
from sklearn.metrics import roc_auc_score

import netgame as ng
from netgame.audit.calibrated import Calibrated
from netgame.audit.evaluate import evaluate, headline_precision
from netgame.audit.scope import Scope
from netgame.data.condensed import Condensed
from netgame.data.ranking import MatrixScorer
from netgame.feedback import no_progress
from netgame.learn.estimator import Workspace
from netgame.learn.kind_model import TailShare

USERS = 80
PAIRS = np.triu_indices(USERS, 1)


@pytest.fixture(scope="module")
def table():
    random = np.random.default_rng(0)
    present = random.random((USERS, 100)) < random.uniform(0.1, 0.8, (USERS, 1))
    return Workspace(ng.Actions(1.0 * present), is_shared=True)


def graph_of(tied):
    return ng.Graph(squareform(1.0 * tied))


def test_no_score_depends_on_a_tie_of_either_user(table):
    tied = np.random.default_rng(1).random(len(PAIRS[0])) < 0.05
    of_first = PAIRS[0] == 0
    before, after = (
        Calibrated(graph_of(one), 0).fit(table) for one in (tied, np.where(of_first, ~tied, tied))
    )
    old, new = before.pairs(*PAIRS), after.pairs(*PAIRS)
    np.testing.assert_allclose(old[of_first], new[of_first], atol=1e-5)
    assert np.abs(old - new).max() > 0.1
    np.testing.assert_array_equal(before.rows(0, USERS)[PAIRS], old)
    np.testing.assert_array_equal(Condensed.of(before, USERS).values, old)


def test_hubs_that_the_table_does_not_show_are_not_recognised(table):
    hubs = np.random.default_rng(2).permutation(USERS) < 16
    tied = (hubs[PAIRS[0]] | hubs[PAIRS[1]]) & (np.random.default_rng(3).random(3160) < 0.3)
    assert roc_auc_score(tied, Calibrated(graph_of(tied), 0).fit(table).pairs(*PAIRS)) < 0.57


def test_it_finds_a_leak_that_no_fixed_method_looks_for(table, cheap_panel, small_samples):
    """Users are tied to those who are about as active."""
    rank = np.argsort(np.argsort(table.actions.to_numpy().sum(axis=1)))
    truth = graph_of(np.abs(rank[PAIRS[0]] - rank[PAIRS[1]]) <= 3)
    audit = ng.audit_ties(table.actions, truth, known=0, explain=False, resamples=40)
    others = max(one.precision for name, one in audit.estimators.items() if name != "calibrated")
    assert audit.worst.precision == audit.estimators["calibrated"].precision > 1.5 * others
    assert audit.leak_found and audit.informed is None


def test_too_few_ties_to_learn_from_leave_no_gap(table, cheap_panel, small_samples):
    truth = graph_of(np.arange(len(PAIRS[0])) < 9)
    audit = ng.audit_ties(table.actions, truth, known=0, explain=False, resamples=20)
    assert "too few ties" in audit.skipped["calibrated"] and not audit.gaps


@pytest.mark.parametrize("power", [1, 9])
def test_a_kept_feature_is_close_to_its_exact_height(power):
    scores = np.random.default_rng(0).normal(size=9000).clip(min=-1).astype(np.float32) ** power
    tail = TailShare.from_strata(None, [(scores, 1.0)])
    errors = np.abs(tail.in_steps(scores, 0).values / 2048 - tail.of(scores))
    assert errors[tail.of(scores) > 2.5].max() < 1e-3 and errors.mean() < 0.1


@pytest.mark.parametrize("levels", [2, 10**6])
def test_the_headline_precision_alone_is_that_of_the_whole_evaluation(levels):
    random, everyone = np.random.default_rng(0), np.ones(USERS, dtype=bool)
    tied = random.random(len(PAIRS[0])) < 0.05
    scorer = MatrixScorer(squareform(1.0 * random.integers(levels, size=len(tied)) * (1 + tied)))
    scope = Scope.among(graph_of(tied), everyone, everyone, None, 0)
    expected = evaluate(scorer, scope, resamples=0, seed=0).figures.precision
    assert headline_precision(scorer, scope, no_progress) == pytest.approx(expected)


def test_condensed_scores_are_in_the_order_of_scipy():
    values = np.random.default_rng(0).normal(size=len(PAIRS[0]))
    matrix = squareform(values)
    scores = Condensed.of(MatrixScorer(matrix), USERS)
    np.testing.assert_array_equal(scores.values, values)
    np.testing.assert_array_equal(scores.rows(3, USERS), matrix[3:])
    np.testing.assert_array_equal(scores.pairs(*PAIRS[::-1]), values)
    np.testing.assert_array_equal(scores.pairs_at(np.arange(len(values))), PAIRS)
