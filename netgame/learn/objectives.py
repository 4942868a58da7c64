"""The two objectives with B eliminated, and their gradients in G, as pure JAX kernels.

    homophilous   ‖(I − βG)A − B‖² + θ₁‖G‖² + θ₂ tr(BᵀLB)
    independent   ‖(I − βG)A − B‖² + θ₁‖G‖² + θ₂‖B‖²

Gradients are symmetric, and correct up to a constant, which the constraint ΣG = N absorbs.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.scipy.linalg import cho_factor, cho_solve

from netgame.core.devices import matmul


class Problem(NamedTuple):
    """One table and its settings. AAᵀ is `gram + outer(common, common)`."""

    gram: jax.Array
    common: jax.Array
    beta: float
    theta1: float
    theta2: float
    misfit: float  # weight of ‖(I − βG)A − B‖² while G moves


def curvature(problem: Problem, change: jax.Array) -> jax.Array:
    """How much the G-step's gradient moves when G moves by `change`: one N × N product."""
    product = _times_gram(problem, change)
    return problem.misfit * problem.beta**2 * (product + product.T) + 2 * problem.theta1 * change


@jax.jit
def homophilous(problem: Problem, weights: jax.Array) -> tuple[jax.Array, jax.Array]:
    """(objective, gradient) after the exact B-step B = (I + θ₂L)⁻¹(I − βG)A.

    The residual (I − βG)A − B equals θ₂LB. Taking it from there, and not by subtraction, keeps
    it accurate in float32 when θ₂ is 1e-7.
    """
    laplacian = jnp.diag(weights.sum(axis=1)) - weights
    identity = jnp.eye(len(weights), dtype=weights.dtype)
    response = identity - problem.beta * weights
    factor = cho_factor(identity + problem.theta2 * laplacian, lower=True)
    mixing = cho_solve(factor, response)  # B = mixing @ A
    cross = matmul(mixing, problem.gram)  # BAᵀ, less the common direction
    inner = matmul(cross, mixing.T)  # BBᵀ, likewise
    # Distances ignore the mean, and the mean's rounding would swamp them.
    common = matmul(response, problem.common - problem.common.mean())
    common -= problem.beta * problem.common.mean() * (weights.sum(axis=1) - 1)
    common = cho_solve(factor, common)
    apart = common[:, None] - common
    lengths = jnp.diag(inner)
    distances = lengths[:, None] + lengths - inner - inner.T + apart**2
    rough = matmul(laplacian, cross) + jnp.outer((weights * apart).sum(axis=1), problem.common)
    gradient = problem.theta2 * (distances / 2 - problem.beta * (rough + rough.T))
    objective = problem.theta2 * jnp.sum(rough * response) + problem.theta1 * jnp.sum(weights**2)
    return objective, gradient + 2 * problem.theta1 * weights


@jax.jit
def independent(problem: Problem, weights: jax.Array) -> tuple[jax.Array, jax.Array]:
    """(objective, gradient) of θ₂/(1 + θ₂)·‖(I − βG)A‖² + θ₁‖G‖²."""
    response = jnp.eye(len(weights), dtype=weights.dtype) - problem.beta * weights
    cross = problem.misfit * _times_gram(problem, response)
    objective = jnp.sum(cross * response) + problem.theta1 * jnp.sum(weights**2)
    return objective, 2 * problem.theta1 * weights - problem.beta * (cross + cross.T)


def _times_gram(problem: Problem, matrix: jax.Array) -> jax.Array:
    along = matmul(matrix, problem.common)
    return matmul(matrix, problem.gram) + jnp.outer(along, problem.common)
