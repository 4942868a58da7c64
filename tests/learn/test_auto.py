"""What the default works out from a table, and the graph that it keeps."""

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

import netgame as ng
from netgame.learn import auto


def played(rho, benefits="independent", users=20, games=150):
    game = ng.simulate_game(users, games, benefits=benefits, rho=rho, seed=7)
    graph = game.graph.to_numpy()
    return np.linalg.solve(np.eye(users) - game.beta * graph, game.benefits.to_numpy()), graph


def auc(fit, graph):
    pairs = np.triu_indices(len(graph), 1)
    return roc_auc_score(graph[pairs] > 0, fit.pairs(*pairs))


@pytest.mark.parametrize("benefits", ["independent", "homophilous"])
@pytest.mark.parametrize(("rho", "sign"), [(-0.7, "substitutes"), (0.7, "complements")])
def test_the_sign_and_the_benefits_come_from_the_table(rho, sign, benefits):
    table, graph = played(rho, benefits)
    fit = ng.learn_ties(table).fit
    assert (fit.choice.sign, fit.choice.benefits, fit.choice.sure) == (sign, benefits, True)
    if benefits == "independent":
        assert fit.spectral_radius == pytest.approx(0.7, abs=0.1)
        np.testing.assert_allclose(ng.solve_game(fit.game()).actions.to_numpy(), table, atol=1e-8)
    assert auc(fit, graph) > (0.6 if (sign, benefits) == ("substitutes", "homophilous") else 0.98)


def test_levels_of_users_and_games_and_their_units_do_not_hide_substitutes():
    (table, graph), random = played(-0.8), np.random.default_rng(0)
    table = table + 3 * random.normal(size=150) + 2 * random.normal(size=(20, 1))
    fit = ng.learn_ties(table * 10 ** random.uniform(-3, 3, 150)).fit
    assert fit.choice.sign == "substitutes"
    assert auc(fit, graph) > 0.9


@pytest.mark.parametrize("cause", ["nothing", "item effects", "tastes", "centring"])
def test_without_a_peer_effect_the_graph_is_empty_and_the_sign_is_not_sure(cause):
    random = np.random.default_rng(1)
    table = random.normal(size=(30, 100)) + (cause == "item effects") * random.normal(size=100)
    table += (cause == "tastes") * random.normal(size=(30, 2)) @ random.normal(size=(2, 100))
    table -= (cause == "centring") * table.mean(axis=0)
    learned = ng.learn_graph(table)
    choice = learned.ties.fit.choice
    assert (learned.graph.tie_count, choice.network, choice.sure) == (0, False, False)
    assert choice.factors == (cause == "tastes")


def test_a_setting_overrides_the_table_which_still_reports_its_margin():
    table, graph = played(-0.8)
    choice = ng.learn_ties(table, ng.Auto(sign="complements")).fit.choice
    assert (choice.sign, choice.sure) == ("complements", False)
    assert choice.sign_margin < -2
    beta = -0.8 / np.linalg.eigvalsh(graph)[-1]
    weights = ng.learn_ties(table, ng.Auto(beta=beta)).fit.graph.to_numpy()
    assert weights[graph > 0].mean() == pytest.approx(1, abs=0.15)


def test_homophily_without_a_clear_sign_is_not_fitted_as_substitutes():
    actions = ng.solve_game(ng.simulate_game(20, 20, rho=0.1, seed=1)).actions
    assert ng.learn_ties(actions).fit.choice.sign == "substitutes"  # the likelihood bears that
    choice = ng.learn_ties(actions, ng.Auto(candidates="on")).fit.choice
    assert (choice.sign, choice.sure) == ("complements", False)


@pytest.mark.parametrize(
    ("rho", "benefits", "limit"), [(-0.8, "independent", 250), (0.7, "homophilous", 100)]
)
def test_a_large_table_is_tested_on_a_group_and_fitted_on_candidates(
    monkeypatch, rho, benefits, limit
):
    monkeypatch.setattr(auto, "_GROUP", 25)
    monkeypatch.setattr(auto, "_LIKELIHOOD_UP_TO", limit)
    table, graph = played(rho, benefits, users=210, games=240)
    ties = ng.learn_ties(table)
    assert (ties.fit.choice.users_tested, ties.approximate) == (25, limit < 210)
    found = ties.check(graph, int(graph.sum() / 2))
    assert found["precision"] > max(0.92, found["best_simple"]["precision"])
    assert found["best_simple"]["method"].startswith("negative") == (rho < 0)
    assert ("probability" in ties.top(1)) != ties.approximate
    equilibrium = ng.solve_game(ties.fit.game()).actions.to_numpy()
    np.testing.assert_allclose(equilibrium, table, atol=1e-5)


@pytest.mark.parametrize(
    ("rho", "benefits", "sure"),
    [(-0.8, "independent", True), (0.8, "homophilous", False), (0.05, "homophilous", False)],
)
def test_a_group_that_holds_few_ties_does_not_mislead(monkeypatch, rho, benefits, sure):
    monkeypatch.setattr(auto, "_GROUP", 20)
    monkeypatch.setattr(auto, "_LIKELIHOOD_UP_TO", 100)
    table, graph = played(rho, benefits, users=400, games=80)
    ties = ng.learn_ties(table)
    choice = ties.fit.choice
    assert (choice.benefits, choice.network) == (benefits, True)
    assert benefits == "homophilous" or choice.benefits_margin is None
    assert (choice.sign == "substitutes" and choice.sure) == sure
    assert ties.check(graph, 100)["precision"] > 0.85


def test_one_wild_user_does_not_stop_the_fit_of_a_large_table(monkeypatch):
    monkeypatch.setattr(auto, "_GROUP", 10)
    table, _ = played(0.7, "homophilous", users=60, games=60)
    table[0] *= 1e5
    assert len(ng.learn_ties(table).top(50).dropna()) == 50


@pytest.mark.parametrize("estimator", [None, ng.PartialCorrelation()], ids=str)
def test_the_stable_graph_is_the_true_one_and_its_false_ties_are_the_unsteady_ones(estimator):
    table, graph = played(0.7, games=200)
    learned = ng.learn_graph(table, estimator, splits=4)
    kept, frame = learned.graph.to_numpy() > 0, learned.to_frame()
    assert 2 * (kept * graph).sum() / (kept.sum() + graph.sum()) > 0.9
    is_true = graph[frame.user_a.astype(int), frame.user_b.astype(int)] > 0
    assert frame.frequency[is_true].mean() > 0.85
    assert (frame.frequency[~is_true] < 0.85).all()


def test_a_fixed_method_keeps_no_ties_from_noise_or_from_equal_scores():
    noise = np.random.default_rng(2).normal(size=(30, 60))
    for estimator in (ng.Correlation(), ng.SharedItems()):
        assert ng.learn_graph(noise, estimator).graph.tie_count == 0


def test_a_peer_effect_on_a_learned_graph_is_called_circular(caplog):
    table, graph = played(0.7)
    ng.fit_game(table, graph)
    assert "circular" not in caplog.text
    ng.fit_game(table, ng.learn_ties(table).fit.graph)
    assert "circular" in caplog.text


def test_hnl_does_not_rank_users_with_a_few_popular_items_first():
    """Ties follow activity here, and everyone favours the same items, as among film ratings."""
    random = np.random.default_rng(3)
    activity = random.lognormal(0, 1, 60)
    chances = np.c_[np.full((60, 8), 0.6), np.outer(activity, np.full(392, 0.02))]
    table = random.random((60, 400)) < chances
    ties = np.triu(random.random((60, 60)) < 0.05 * np.outer(activity, activity), 1)
    assert auc(ng.learn_ties(table.astype(float), ng.HNL()).fit, ties) > 0.55


def test_hnl_beats_chance_on_filmtrust(data):
    actions = ng.read_actions(data / "filmtrust/ratings.txt")[::2]
    truth = ng.read_graph(data / "filmtrust/trust.txt").aligned(actions.users)
    assert auc(ng.learn_ties(actions, ng.HNL(candidates="off")).fit, truth.to_numpy()) > 0.65
