"""The routes of a table with too many users for all pairs, forced on a small one."""

from pathlib import Path

import numpy as np
import pytest
from scipy import sparse

import netgame as ng
from netgame.audit import core, evaluate, exposure, shortlist, significance
from netgame.audit.panel import Negated
from netgame.audit.scope import Scope
from netgame.cli.audit_text import describe_audit
from netgame.data.ranking import MatrixScorer
from netgame.errors import TooLargeError
from netgame.feedback import no_progress
from netgame.learn.scores import ProductScorer, SparseScores

USERS, GUESSES = 400, 60


@pytest.fixture(autouse=True)
def forced(monkeypatch):
    settings = {
        evaluate: {
            "EXACT_UP_TO": 10,
            "MOST_USERS": 150,
            "_ALL_PRODUCTS_UP_TO": 10,
            "_TOP_LIST": 500,
            "_SAMPLED_NON_TIES": 3000,
            "_SAMPLED_TIES": 100,
        },
        shortlist: {
            "_PROMISING_USERS": 10,
            "_AFFORDABLE_PRODUCTS": 0,
            "_LONGEST_PRODUCTS_PER_USER": 2,
        },
        core: {"MOST_USERS": 150},
        significance: {"_SAMPLED_TIES": 30},
        exposure: {"_SAMPLED_USERS": 20},
    }
    for module, values in settings.items():
        for name, value in values.items():
            monkeypatch.setattr(module, name, value)


@pytest.fixture(scope="module")
def site():
    return ng.simulate_platform(USERS, 1500, reviews=15, seed=1)


def precision_by_sorting(scores, graph):
    i, j = np.triu_indices(USERS, 1)
    scores, tied = scores[i, j].round(9), graph.to_numpy()[i, j] > 0
    cut = np.sort(scores)[-GUESSES]
    above = scores > cut
    return (tied[above].sum() + (GUESSES - above.sum()) * tied[scores == cut].mean()) / GUESSES


def judged(scorer, graph):
    scope = Scope.among(graph, np.ones(USERS, bool), np.ones(USERS), GUESSES, 0, 3000)
    evaluator = evaluate.SampledEvaluator(GUESSES, 0, 0, no_progress)
    return evaluator.evaluate("own", scorer, [scope])[1][0].figures, evaluator


def couples():
    users = np.arange(USERS)
    return ng.Graph(sparse.csr_array((np.ones(USERS), (users, users ^ 1))))


def sharing_popular_items():
    """Couples have the same five of 150 items. Everyone has three others at random."""
    random, rows = np.random.default_rng(0), np.zeros((USERS, 150))
    shared = np.repeat(random.integers(150, size=(USERS // 2, 5)), 2, axis=0)
    np.put_along_axis(rows, np.c_[shared, random.integers(150, size=(USERS, 3))], 1, axis=1)
    return rows


@pytest.mark.parametrize("kind", ["rare items", "popular items", "full", "opposites"])
def test_the_search_finds_what_sorting_all_pairs_does(kind, site):
    random, graph = np.random.default_rng(0), couples()
    if kind == "rare items":
        rows, graph = (site.actions.to_numpy() > 0) * 1.0, site.graph
        rows /= np.sqrt(np.maximum(rows.sum(axis=0), 1))
    elif kind == "popular items":
        rows = sharing_popular_items()
    else:
        rows = np.repeat(random.normal(size=(USERS // 2, 20)), 2, axis=0)
        rows[::2] *= -1 if kind == "opposites" else 1
        rows += random.normal(size=rows.shape) / 2
    scorer, scores = ProductScorer(sparse.csr_array(rows)), rows @ rows.T
    if kind == "opposites":
        scorer, scores = Negated(scorer), -scores
    exact = precision_by_sorting(scores, graph)
    figures, evaluator = judged(scorer, graph)
    assert evaluator.approximate == ["own"]
    assert exact > 0.3 and figures.precision == pytest.approx(exact, rel=0.1)
    assert exact - 1e-9 <= evaluator.at_most["own"] <= 1.15 * exact


@pytest.mark.parametrize("share", [0.0003, 0.2])
def test_mostly_zero_scores_are_listed_exactly_and_thinned_ties_keep_the_auc(share, site):
    from sklearn.metrics import roc_auc_score

    random, tied = np.random.default_rng(0), site.graph.to_numpy() > 0
    upper = np.triu(random.random(tied.shape) < share * (1 + 4 * tied), 1)
    upper = upper * random.integers(1, 300, tied.shape)
    scores, pairs = 1.0 * (upper + upper.T), np.triu_indices(USERS, 1)
    figures, _ = judged(SparseScores(sparse.csr_array(scores)), site.graph)
    assert figures.precision == pytest.approx(precision_by_sorting(scores, site.graph))
    assert figures.auc == pytest.approx(roc_auc_score(tied[pairs], scores[pairs]), abs=0.015)


def test_a_search_that_misses_the_ties_cannot_pass_a_limit(monkeypatch):
    table, users = sparse.csr_array(sharing_popular_items()), np.arange(USERS - 2)
    monkeypatch.setattr(evaluate, "likely_products", lambda *_: users * USERS + users + 2)
    monkeypatch.setattr(shortlist, "_PROMISING_USERS", 2)
    monkeypatch.setattr("netgame.audit.attacks.noise_aware_estimators", lambda *_: ())
    audit = ng.audit_ties(
        table, couples().to_scipy(), estimators=["shared"], known=0, explain=False, resamples=20
    )
    assert audit.precision < 0.05 and audit.large["precision_at_most"]["shared"] > 0.9
    assert any("missed ties that it scores high" in gap for gap in audit.gaps)


def test_costly_methods_run_on_a_core_that_no_tie_helps_to_choose(site, monkeypatch):
    cores, chosen = [], core.Core.chosen
    monkeypatch.setattr(
        core.Core, "chosen", lambda *given: cores.append(chosen(*given)) or cores[-1]
    )
    settings = {"estimators": ["resource", "tfidf", "haunts"], "guesses": GUESSES, "resamples": 20}
    audit = ng.audit_ties(site.actions, site.graph, known=0.4, **settings)
    other = ng.simulate_platform(USERS, 1500, reviews=15, seed=2).graph
    assert not ng.audit_ties(site.actions, other, known=0, explain=False, **settings).leak_found
    np.testing.assert_array_equal(cores[0].users, cores[1].users)

    assert audit.leak_found and not audit.skipped
    assert (audit.large["core_users"], audit.large["on_core"]) == (150, ["haunts", "informed"])
    assert "Run only on the 150 users" in audit.large["summary"]
    printed = describe_audit(audit.to_record(), Path())
    assert "haunts *" in printed and "tfidf *" not in printed and "* Run on 150 of" in printed
    assert audit.exposure.estimator != "haunts"
    listed = ng.learn_ties(site.actions[cores[0].users], "haunts").top(GUESSES)
    ends = (site.graph.users.get_indexer(listed[end]) for end in ("user_a", "user_b"))
    right = np.mean(site.graph.weights[*ends] > 0)
    assert audit.estimators["haunts"].precision == pytest.approx(right, abs=0.05)


def test_little_memory_shrinks_the_core_and_too_little_is_refused(site, monkeypatch):
    monkeypatch.setattr(core, "MOST_USERS", USERS)
    monkeypatch.setattr(core, "_FEWEST_USERS", 50)
    monkeypatch.setattr(core, "_FOR_A_CORE_USER", 1e7)
    settings = {"estimators": ["haunts"], "known": 0, "explain": False, "resamples": 20}
    monkeypatch.setenv("NETGAME_MEMORY_GB", "2")
    assert 50 < ng.audit_ties(site.actions, site.graph, **settings).large["core_users"] < 200
    monkeypatch.setenv("NETGAME_MEMORY_GB", "1")
    with pytest.raises(TooLargeError, match="An audit of 400 users with 6,000 records needs"):
        ng.audit_ties(site.actions, site.graph, **settings)


def test_the_permutation_test_sees_a_few_ties_at_the_top_and_is_fair_without(site):
    scope = Scope.among(site.graph, np.ones(USERS, bool), np.ones(USERS), GUESSES, 0, 10)

    def p_value(seed, planted):
        scores = np.triu(np.random.default_rng(seed).random((USERS, USERS)), 1)
        scores[scope.ties[0][:planted], scope.ties[1][:planted]] += 1
        scorer = MatrixScorer(scores + scores.T)
        (top,) = shortlist.top_lists(scorer, [scope.members], 500, "", no_progress)
        test = significance.PermutationTest(scope, 20, seed, is_large=True)
        test.add(scorer, scope, top)
        return test.p_value

    assert p_value(0, planted=8) == 0.05
    assert 0.35 < np.mean([p_value(seed, planted=0) for seed in range(20)]) < 0.7
