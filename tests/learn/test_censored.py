"""The censored game: its likelihood, what it recovers, the sign of β, and draws from it."""

from dataclasses import replace

import networkx as nx
import numpy as np
import pytest
from scipy import sparse

import netgame as ng
from netgame.device.devices import computing_on
from netgame.learn import censored_fit
from netgame.learn.censored import SIGN_SURE_FROM, bears_out, sign_score
from netgame.learn.censored_table import GRADES, GradedTable
from netgame.learn.estimator import Workspace


def played(graph, benefits, rho):
    """(the equilibrium by best responses, the ties), without netgame."""
    ties = nx.to_scipy_sparse_array(graph, dtype=float)
    influence, actions = ties * rho / np.linalg.eigvalsh(ties.toarray())[-1], 0 * benefits
    for _ in range(60):
        actions = np.maximum(benefits + influence @ actions, 0)
    return actions, ties.toarray() > 0


def keen_few(users, items, share=0.03):
    rng = np.random.default_rng(0)
    chances = share * rng.lognormal(-0.1, 0.5, (users, 1)) * rng.lognormal(-0.5, 1, items)
    sizes = rng.lognormal(0, 1, chances.shape)
    return np.where(rng.random(chances.shape) < chances, sizes, rng.normal(-0.4, 0.05, sizes.shape))


def normal(users, items, mean, seed=0):
    rng = np.random.default_rng(seed)
    return rng.normal(mean + rng.normal(0, 0.3, (users, 1)) + rng.normal(0, 0.4, items))


def precision(scores, ties):
    upper = np.triu_indices(len(ties), 1)
    return ties[upper][np.argsort(-scores[upper])[: ties.sum() // 2]].mean()


def learned(actions, **settings):
    return ng.learn_ties(actions, ng.Censored(**settings)).fit.rows(0, len(actions))


def resource(actions):
    present = actions > 0
    return (present / np.maximum(present.sum(axis=0), 1)) @ present.T


@pytest.fixture(scope="module")
def hubs():
    return played(nx.barabasi_albert_graph(250, 2, seed=1), keen_few(250, 900), 0.8)


def test_a_pairs_log_odds_rise_by_the_likelihood_ratio_of_its_tie():
    rng = np.random.default_rng(0)
    actions = np.maximum(rng.normal(-0.2, 1, (5, 150)), 0)
    table = GradedTable.of(Workspace(ng.Actions(actions)))
    fit, (i, j) = censored_fit._Fit(table, "cpu"), np.triu_indices(5, 1)
    rates = fit.rates = replace(fit.rates, popularity_to_others=fit.rates.popularity[table.item])
    lift, boost = rng.uniform(0, 0.02, (GRADES, GRADES)), rng.uniform(0, 1, (GRADES, GRADES))
    grades = np.full(actions.shape, GRADES)
    grades[table.user, table.item] = table.grade

    def log_likelihood(tied):
        ties, total, steps = np.zeros((5, 5), bool), 0.0, np.arange(GRADES)
        ties[i, j] = ties[j, i] = tied
        for user, item in np.ndindex(actions.shape):
            own = rates.activity[user] * rates.popularity[item] * rates.heights
            rate, grade = own.copy(), grades[user, item]
            for friend in np.flatnonzero(ties[user] & (actions[:, item] > actions[user, item])):
                leading = grades[friend, item]
                added = lift[leading] + own * boost[leading]
                rate += added
                total -= added @ (np.sign(steps - leading) - np.sign(steps - grade)) / 2
            total += np.log(rate[grade]) if grade < GRADES else 0
        return total

    tied = np.arange(10) % 3 == 0
    with computing_on("cpu"):
        fit.consider(i * 5 + j)
        fit.chances, fit.influence = tied * 1.0, censored_fit._Influence(lift, boost)
        prior = fit._prior_log_odds()
        fit.step(1.0)
    ratios = [log_likelihood(tied | one) - log_likelihood(tied & ~one) for one in np.eye(10) > 0]
    np.testing.assert_allclose(fit.log_odds - prior, ratios, atol=1e-9)


def test_it_tells_friends_from_the_followers_of_one_hub(hubs):
    actions, ties = hubs
    assert precision(learned(actions), ties) > 0.85
    assert precision(resource(actions), ties) < 0.5


def test_it_finds_ties_that_only_tip_normal_benefits():
    actions, ties = played(nx.watts_strogatz_graph(60, 4, 0.2, seed=0), normal(60, 1500, -1.2), 0.8)
    assert precision(learned(actions), ties) > 0.8
    assert precision(resource(actions), ties) < 0.4


def test_the_search_for_leaders_finds_the_ties_of_users_who_are_not_correlated(hubs, monkeypatch):
    monkeypatch.setattr(censored_fit, "_CORRELATED_USERS", 10)
    ties = ng.learn_ties(sparse.csr_array(hubs[0]), ng.Censored())
    assert ties.approximate
    assert precision(ties.fit.rows(0, 250), hubs[1]) > 0.8


def test_only_the_order_of_the_values_matters_and_not_that_of_the_users(hubs):
    actions, order = np.ceil(10 * hubs[0]), np.random.default_rng(0).permutation(250)
    expected = learned(actions)[order][:, order]
    np.testing.assert_allclose(learned(np.log1p(actions)[order]), expected, atol=1e-6)


def test_without_candidates_every_pair_is_fitted_or_the_table_refused(hubs):
    assert not ng.learn_ties(hubs[0][:210, :100], ng.Censored(), candidates="off").approximate
    with pytest.raises(ng.TooLargeError, match='Leave out candidates="off"'):
        ng.learn_ties(sparse.eye_array(120_000), ng.Censored(), candidates="off")


def test_substitutes_are_found_unasked_unless_the_sign_is_given():
    actions, ties = played(nx.gnm_random_graph(60, 120, seed=0), normal(60, 2000, -0.8), -0.8)
    assert (actions > 0).mean() < 0.25
    assert precision(learned(actions), ties) > 0.65
    assert precision(learned(actions, sign="complements"), ties) < 0.1


@pytest.mark.parametrize("rho", [0.8, -0.8])
def test_the_sign_shows_on_a_sparse_table(rho):
    actions, _ = played(nx.gnm_random_graph(150, 300, seed=0), keen_few(150, 2000, 0.1), rho)
    assert sign_score(Workspace(ng.Actions(actions))) * np.sign(rho) > SIGN_SURE_FROM


@pytest.mark.parametrize(("users", "items", "mean"), [(40, 1500, -0.8), (200, 800, -2.0)])
def test_without_ties_the_sign_score_is_standard_normal(users, items, mean):
    tables = (np.maximum(normal(users, items, mean, seed), 0) for seed in range(12))
    scores = [sign_score(Workspace(ng.Actions(table))) for table in tables]
    assert abs(np.mean(scores)) < 0.8
    assert 0.5 < np.std(scores) < 1.6


def test_a_draw_bears_the_game_out_and_ratings_counts_and_own_scales_do_not(hubs):
    actions, scales = hubs[0], np.random.default_rng(0).lognormal(0, 2, (250, 1))
    tables = {
        "draw": actions,
        "rounded": np.round(20 * actions),
        "ratings": np.minimum(np.ceil(5 * actions), 5),
        "counts": np.ceil(actions),
        "own scales": actions * scales,
        "full": actions + 1,
        "negative": -actions,
        "empty": 0 * actions,
    }
    borne_out = [name for name, one in tables.items() if bears_out(Workspace(ng.Actions(one)))]
    assert borne_out == ["draw", "rounded"]


@pytest.mark.parametrize("benefits", ["homophilous", "independent", "sparse"])
def test_simulate_writes_a_censored_equilibrium(netgame, benefits):
    settings = "--users", 40, "--games", 100, "--benefits", benefits, "--filled", 0.1
    assert netgame("simulate", *settings, "--censored", "--out", "game").code == 0
    game, actions = ng.read_game("game"), ng.read_actions("game/actions.csv").to_numpy()
    own = game.benefits.to_numpy()
    best = np.maximum(own + game.beta * game.graph.to_numpy() @ actions, 0)
    np.testing.assert_allclose(actions, best, atol=1e-8)
    assert (own > 0).mean() == pytest.approx(0.1, abs=1e-3)
    assert 0.1 < (actions > 0).mean() < 0.5


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"filled": 0.1}, "filled is for a censored game. Add censored=True"),
        ({"benefits": "sparse"}, "Add censored=True"),
        ({"censored": True, "filled": 1}, "filled is 1"),
    ],
)
def test_a_censored_games_settings_are_checked(settings, message):
    with pytest.raises(ng.InputError, match=message):
        ng.simulate_game(10, 10, seed=0, **settings)
