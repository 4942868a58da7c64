"""One calibrated verdict: few false alarms, short lists seen, and a grade that fits the leak."""

import numpy as np
import pytest

import netgame as ng
from benchmarks.verdict import table_and_ties
from netgame.audit.scope import Scope
from netgame.audit.significance import PermutationTest
from netgame.data.ranking import MatrixScorer

pytestmark = pytest.mark.usefixtures("small_samples")
USERS = 150


def random_ties(count, seed=0, users=USERS):
    i, j = np.random.default_rng(seed).permutation(np.c_[np.triu_indices(users, 1)])[:count].T
    weights = np.zeros((users, users))
    weights[i, j] = weights[j, i] = 1
    return ng.Graph(weights), i, j


def audit_of(scores, ties, **settings):
    table = np.random.default_rng(0).random((len(scores), 3))
    panel = {"estimators": {"given": lambda _: scores}, "known": 0}
    return ng.audit_ties(ng.Actions(table.round()), ties, **panel, **settings)


def noise(seed=1):
    return np.triu(np.random.default_rng(seed).random((USERS, USERS)))


def test_the_best_of_many_rankings_with_hubs_passes_the_level_as_rarely_as_it_should():
    p_values = []
    for seed in range(200):
        random = np.random.default_rng(seed)
        pull = random.pareto(1.5, 40)
        upper = np.triu(random.random((40, 40)) < 0.02 * (pull[:, None] + pull), 1)
        scope = Scope.among(ng.Graph(upper + upper.T), np.ones(40, bool), pull, None, 0, 1)
        test = PermutationTest(scope, 40, seed)
        for busy in random.pareto(1.5, (8, 40)):
            test.add(MatrixScorer(np.outer(busy, busy).round(1)), scope)
        p_values.append(test.p_value)
    assert np.mean(np.array(p_values) <= 0.05) <= 0.08
    assert 0.4 < np.mean(p_values) < 0.6


def test_twenty_right_guesses_among_hundreds_of_ties_are_found_and_named():
    ties, i, j = random_ties(420)
    scores = noise()
    scores[i[:20], j[:20]] = 2
    audit = audit_of(scores, ties)
    assert audit.worst.precision < 0.1 and (audit.leak_found, audit.grade) == (True, "severe")
    assert "of the 20 best guesses, 20 are real ties; chance gives 0.8" in audit.verdict


def test_one_right_guess_makes_no_short_list_and_a_small_chance_does_not_read_as_zero():
    ties, i, j = random_ties(15)
    scores = noise()
    scores[i, j] = -1
    scores[i[0], j[0]] = 2
    audit = audit_of(scores, ties, resamples=20, explain=False)
    assert "15 best guesses, 1 is a real tie; chance gives 0.02." in audit.verdict
    assert audit.to_record()["most_telling"]["guesses"] == 15


def test_one_lucky_guess_is_no_leak():
    ties, i, j = random_ties(25)
    scores = noise()
    scores[i[0], j[0]] = np.sort(scores, axis=None)[-15]
    audit = audit_of(scores, ties)
    assert audit.worst.precision == 1 / 25 and (audit.leak_found, audit.grade) == (False, "none")


@pytest.mark.parametrize("kind", ["heavy-tailed", "timed", "dense heavy-tailed"])
def test_the_real_panel_finds_planted_ties_and_not_their_absence(kind):
    found = [ng.audit_ties(*table_and_ties(kind, 1, n), quick=True).leak_found for n in (0, 20)]
    assert found == [False, True]


@pytest.mark.parametrize(("fixed_cost", "grade"), [(4040, "slight"), (100, "serious")])
def test_a_modest_leak_is_graded_by_whether_an_attack_pays(fixed_cost, grade):
    ties, i, j = random_ties(200)
    scores = noise()
    scores[i, j] = np.sqrt(np.sqrt(scores[i, j]))
    costs = ng.AttackCosts(fixed_cost=fixed_cost, success_rate=0.02)
    assert audit_of(scores, ties, costs=costs).verdict.startswith(f"Leak found: {grade}.")


def test_a_list_is_cut_to_the_pairs_that_exist(caplog):
    audit = audit_of(noise()[:30, :30], random_ties(5, users=30)[0], guesses=1000)
    assert "435 best guesses, 5 are real ties" in audit.verdict
    assert "only 435 pairs" in caplog.text


def test_a_perfect_guess_among_too_few_users_is_not_passed_over_in_silence():
    ties = random_ties(1, users=4)[0]
    assert "it could be luck" in audit_of(ties.to_numpy(), ties).verdict
