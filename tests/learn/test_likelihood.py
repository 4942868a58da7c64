"""The likelihood and the posterior against SciPy's densities and against numerical calculus."""

import numpy as np
import pytest
from scipy import integrate, optimize, stats
from scipy.spatial.distance import squareform

from netgame.learn.likelihood import Gaussian, Model, Ties
from netgame.learn.pseudolikelihood import CandidateSample, Tuning

MODELS = [Model(-1, False), Model(1, False, item_effects=True), Model(-0.3, True)]
RANDOM = np.random.default_rng(0)
TABLE = RANDOM.normal(size=(6, 40)) + 3 * RANDOM.normal(size=40)
WEIGHTS, OWN = RANDOM.uniform(0, 0.15, 15), RANDOM.uniform(0.5, 2, 6)


def at(model, weights=WEIGHTS, own=OWN):
    return Gaussian(model, TABLE @ TABLE.T / 40, weights, own)


@pytest.mark.parametrize("model", MODELS, ids=str)
def test_the_loss_is_that_of_a_normal_density_at_its_best_level(model):
    graph = squareform(WEIGHTS)
    reach = np.linalg.inv(np.eye(6) - model.beta * graph)
    precision = np.diag(OWN) + model.homophilous * (np.diag(graph.sum(axis=1)) - graph)

    def loss(level):
        benefits = np.linalg.inv(precision) + level * model.item_effects
        if model.homophilous:  # the total keeps its place among the users, and changes its spread
            along = benefits.sum(axis=1)
            benefits = benefits + level * np.outer(along, along)
        density = stats.multivariate_normal(cov=reach @ benefits @ reach)
        return -2 * density.logpdf(TABLE.T).mean() - 6 * np.log(2 * np.pi)

    best = optimize.minimize_scalar(loss, bounds=(0, 500)).fun
    assert at(model).loss == pytest.approx(best, abs=0.01)  # it holds the total off zero
    assert at(model).losses(TABLE).mean() == pytest.approx(best, abs=1e-3)


@pytest.mark.parametrize("model", MODELS, ids=str)
def test_the_gradients_are_the_losss_slopes(model):
    place = np.r_[WEIGHTS, np.log(OWN)]
    slopes = optimize.approx_fprime(place, lambda x: at(model, x[:15], np.exp(x[15:])).loss)
    np.testing.assert_allclose(np.concatenate(at(model).gradients()), slopes, atol=1e-4)


@pytest.mark.parametrize("model", MODELS, ids=str)
def test_the_pseudolikelihood_is_that_of_each_user_given_the_others(model, monkeypatch):
    monkeypatch.setattr("netgame.learn.pseudolikelihood.LEAST_VARIANCE", 0)
    monkeypatch.setattr("netgame.learn.pseudolikelihood._BACKGROUND", 0)
    pairs = np.array([0, 0, 1, 2, 3]), np.array([1, 3, 2, 3, 5])  # without a triangle
    graph = np.zeros((6, 6))
    graph[pairs] = graph[pairs[::-1]] = WEIGHTS[:5]
    response = np.eye(6) - model.beta * graph
    inner = np.diag(OWN) + model.homophilous * (np.diag(graph.sum(axis=1)) - graph)
    benefits = response @ TABLE - (response @ TABLE).mean(axis=0)
    table, precision = np.linalg.solve(response, benefits), response @ inner @ response
    errors = precision @ table / precision.diagonal()[:, None]
    density = stats.norm(scale=precision.diagonal()[:, None] ** -0.5).logpdf(errors)

    def on_candidates(place):
        sample = CandidateSample(TABLE / 40**0.5, 40, pairs, Tuning(0.5, 0.5, 1))
        return sample.at(model, place[:5], np.exp(place[5:]))

    found = on_candidates(place := np.r_[WEIGHTS[:5], np.log(OWN)])
    assert found.loss == pytest.approx(-density.sum() / 40 - 3 * np.log(2 * np.pi))
    slopes = optimize.approx_fprime(place, lambda x: on_candidates(x).loss)
    np.testing.assert_allclose(np.concatenate(found.gradients()), slopes, atol=1e-4)


@pytest.mark.parametrize("field", [-30.0, 0.0, 8.0, 40.0])
def test_a_pairs_posterior_is_its_prior_times_its_evidence(field):
    def moment(power):
        def tilted(w):
            return w**power * stats.norm.pdf(w, 0.5, 0.15) * np.exp(field * w - 10 * w**2)

        return 0.1 * integrate.quad(tilted, 0, 3)[0]

    ties, total = Ties(0.1, 0.5, np.array([field]), np.array([20.0])), 0.9 + moment(0)
    assert ties.chances[0] == pytest.approx(moment(0) / total)
    assert ties.means[0] == pytest.approx(moment(1) / total)
    assert ties.variances[0] == pytest.approx(moment(2) / total - (moment(1) / total) ** 2)
