from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from netgame import InputError, QuadraticGame, solve_game
from netgame.game import conjugate, kernels
from netgame.game.kernels import dense_equilibrium, sparse_equilibrium
from netgame.game.simulate import simulate_game

GAME = simulate_game(12, 3, rho=-0.7, seed=0)
FIRST, SECOND, WEIGHTS = GAME.graph.edges()
BENEFITS = GAME.benefits.values


def dense(weights, benefits, beta):
    upper = jnp.zeros((12, 12), weights.dtype).at[FIRST, SECOND].set(weights)
    return dense_equilibrium(upper + upper.T, benefits, beta)


def sparse(weights, benefits, beta):
    return sparse_equilibrium(FIRST, SECOND, weights, benefits, beta)


def inverse(beta=GAME.beta):
    return np.linalg.inv(np.eye(12) - beta * GAME.graph.to_numpy())


@pytest.fixture(params=[dense, sparse])
def kernel(request):
    with jax.enable_x64(True):
        yield request.param


@pytest.mark.parametrize(("dtype", "error"), [(np.float32, 1e-4), (np.float64, 1e-12)])
def test_kernels_follow_their_inputs_dtype(kernel, dtype, error):
    actions = jax.jit(kernel)(WEIGHTS.astype(dtype), BENEFITS[:, 0].astype(dtype), GAME.beta)
    assert actions.dtype == dtype
    np.testing.assert_allclose(actions, inverse() @ BENEFITS[:, 0], atol=error)


def test_gradients_match_the_adjoint_formulas(kernel):
    probe = np.random.default_rng(0).normal(size=(12, 3)) * [1, 0, 1]
    gradient = jax.jit(jax.grad(lambda *inputs: (probe * kernel(*inputs)).sum(), (0, 1, 2)))
    by_weight, by_benefit, by_beta = gradient(WEIGHTS, BENEFITS, GAME.beta)
    adjoint = inverse() @ probe
    outer = adjoint @ (inverse() @ BENEFITS).T
    np.testing.assert_allclose(by_benefit, adjoint, atol=1e-11)
    np.testing.assert_allclose(by_weight, GAME.beta * (outer + outer.T)[FIRST, SECOND], atol=1e-11)
    assert by_beta == pytest.approx((outer * GAME.graph.to_numpy()).sum(), rel=1e-10)


def test_vmap_sweeps_beta(kernel):
    betas = GAME.beta * np.array([-1.2, 0, 1])
    swept = jax.jit(jax.vmap(kernel, (None, None, 0)))(WEIGHTS, BENEFITS, betas)
    np.testing.assert_allclose(swept, [inverse(beta) @ BENEFITS for beta in betas], atol=1e-11)


def test_a_column_that_did_not_converge_is_nan(monkeypatch):
    monkeypatch.setattr(conjugate, "MOST_STEPS", 2)
    system = jnp.eye(12) - GAME.beta * GAME.graph.to_numpy()
    actions = kernels.solve_by_products(system.dot, jnp.asarray(BENEFITS * [1, 0, 1]))
    assert np.isnan(actions).all(axis=0).tolist() == [True, False, True]


def test_a_kernel_is_right_if_the_game_is_stable_and_else_nan_with_its_gradient(kernel):
    signed = WEIGHTS * np.random.default_rng(0).choice([-1, 1], len(WEIGHTS))
    rhos = np.array([-30, -1.001, -1, -0.999, 0.999, 1, 1.001, 3])
    solve = jax.value_and_grad(lambda weights, beta: kernel(weights, BENEFITS, beta).sum(), 1)
    sweep = jax.jit(jax.vmap(solve, (None, 0)))
    for weights in WEIGHTS, signed:
        graph = np.zeros((12, 12))
        graph[FIRST, SECOND] = graph[SECOND, FIRST] = weights
        betas, is_stable = rhos / np.abs(np.linalg.eigvalsh(graph)).max(), np.abs(rhos) < 1
        totals, slopes = sweep(weights, betas)
        assert np.isnan(totals).tolist() == np.isnan(slopes).tolist() == (~is_stable).tolist()
        expected = [
            np.linalg.solve(np.eye(12) - b * graph, BENEFITS).sum() for b in betas[is_stable]
        ]
        np.testing.assert_allclose(totals[is_stable], expected, rtol=1e-9)


def test_directed_ties_and_strangers_give_nan():
    assert np.isnan(jax.jit(dense_equilibrium)(np.array([[0, 1], [0.5, 0]]), np.ones(2), 0.5)).all()
    solve = jax.jit(lambda ends: sparse_equilibrium(*ends, np.ones(2), np.ones(3), 0.25))
    for ends in [[0, 1], [1, 0]], [[0, 1], [1, 3]], [[0, -1], [1, 1]]:
        assert np.isnan(solve(np.array(ends))).all()
    np.testing.assert_allclose(solve(np.array([[0, 2], [1, 1]])), np.array([10, 12, 10]) / 7, 1e-5)


@pytest.mark.parametrize("row_normalised", [False, True])
def test_a_game_passes_through_jit_grad_and_vmap(row_normalised):
    games = [replace(GAME, beta=beta, row_normalised=row_normalised) for beta in (0.1, GAME.beta)]
    with jax.enable_x64(True):
        both = jax.tree.map(lambda *parts: np.stack(parts), *(game.to_jax() for game in games))
        solve = jax.value_and_grad(lambda game: game.equilibrium().sum())
        totals, slopes = jax.device_get(jax.jit(jax.vmap(solve))(both))

    def total(game, shift=0):
        return solve_game(replace(game, beta=game.beta + shift)).actions.values.sum()

    np.testing.assert_allclose(totals, [total(game) for game in games], rtol=1e-10)
    differences = [(total(game, 1e-6) - total(game, -1e-6)) / 2e-6 for game in games]
    np.testing.assert_allclose(slopes.beta, differences, rtol=1e-5)


@pytest.mark.parametrize("rule", ["directed", "non_negative"])
def test_a_game_that_the_kernels_cannot_solve_is_refused(rule):
    with pytest.raises(InputError, match="solve_game"):
        QuadraticGame([[0, 1], [1, 0]], [1, 1], 0.5, **{rule: True}).to_jax()
