"""(I − βG)A = B for a block of games on a GPU or a mesh. Use these inside `computing_on`."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.linalg import cho_solve

from netgame.device.cluster import require_same_work
from netgame.device.devices import fetch, keep_numbers, matmul, place
from netgame.device.linear_algebra import Entries, place_entries
from netgame.game import kernels
from netgame.game.game import QuadraticGame
from netgame.game.solvers import BlockSolver


def device_bytes(solver: str, users: int, entries: int, games: int) -> float:
    """The most that a GPU holds for a block of games. `entries` counts each tie twice."""
    if solver == "dense":  # the matrix, its factor, a copy, and cuSOLVER's workspace
        return 32.0 * entries + 26.0 * users**2 + 40.0 * users * games
    # A sparse product can make an entries × games array.
    return 32.0 * entries + (8.0 * entries + 64.0 * users) * games


def widest_block(solver: str, users: int, entries: int, room: float) -> int:
    """How many games fit at once in so many bytes. Below 1, this solver does not fit."""
    fixed = device_bytes(solver, users, entries, 0)
    return int((room - fixed) / (device_bytes(solver, users, entries, 1) - fixed))


class DeviceGame:
    """A game's ties on one device. They go in once; only actions and a few numbers come out."""

    def __init__(self, game: QuadraticGame, device: str) -> None:
        self._ties = place_entries(game.graph.weights, device)
        (self._beta,) = keep_numbers(device, game.beta)
        self._users = len(game.graph.users)

    def radius_bound(self) -> float:
        """A number that ρ(βG) does not pass, or NaN. It is below 1 if the game is stable.

        For any x > 0, ρ(|β|G) is at most the largest (|β|Gx)ᵢ / xᵢ (Collatz and Wielandt).
        """
        return float(_radius_bound(self._ties, abs(self._beta), jnp.ones((self._users, 1))))

    def dense(self) -> BlockSolver:
        """A block solver by Cholesky."""
        return partial(_by_cholesky, *_factorised(self._ties, self._beta, self._users))

    def sparse(self) -> BlockSolver:
        """A block solver by conjugate gradients."""
        return partial(_by_gradients, self._ties, self._beta)


def gradients_on_mesh(game: QuadraticGame) -> BlockSolver:
    """Conjugate gradients on the dense matrix, split by rows."""
    require_same_work(*game.benefits.shape, game.beta, game.spectral_radius, game.graph.tie_count)
    weights = place(game.graph.to_numpy(), "mesh")

    def solve(benefits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        require_same_work(np.abs(benefits).sum(axis=1) @ np.arange(1, len(benefits) + 1))
        actions, misfit = _dense_gradients(weights, game.beta, place(benefits, "mesh"))
        return fetch(actions, benefits.shape), fetch(misfit, benefits.shape)

    return solve


def _sparse_product(ties: Entries, beta: float, actions: jax.Array) -> jax.Array:
    """(I − βG)A."""
    pulls = (beta * ties.values)[:, None] * actions[ties.columns]
    return actions - jax.ops.segment_sum(pulls, ties.rows, len(actions), indices_are_sorted=True)


@jax.jit
def _radius_bound(ties: Entries, beta: float, ones: jax.Array) -> jax.Array:
    """`ones` is an argument, as the compiler would spend seconds folding so large a constant."""
    product = partial(_sparse_product, ties, beta)
    reach = kernels.solve_by_products(product, ones)
    return jnp.where((reach > 0).all(), jnp.max(1 - product(reach) / reach), np.nan)


@partial(jax.jit, static_argnames="users")
def _factorised(ties: Entries, beta: float, users: int) -> tuple[jax.Array, jax.Array]:
    system = jnp.eye(users).at[ties.rows, ties.columns].add(-beta * ties.values)
    return system, jnp.linalg.cholesky(system)


@jax.jit
def _by_cholesky(
    system: jax.Array, factor: jax.Array, benefits: jax.Array
) -> tuple[jax.Array, jax.Array]:
    actions = cho_solve((factor, True), benefits)
    return actions, _lengths(matmul(system, actions) - benefits)


@jax.jit
def _by_gradients(ties: Entries, beta: float, benefits: jax.Array) -> tuple[jax.Array, jax.Array]:
    actions = kernels.solve_by_products(partial(_sparse_product, ties, beta), benefits)
    return actions, _lengths(_sparse_product(ties, beta, actions) - benefits)


def _lengths(columns: jax.Array) -> jax.Array:
    """Each column's length, as one row; safe from the squares' under- and overflow."""
    scale = jnp.abs(columns).max(axis=0, keepdims=True)
    return scale * jnp.linalg.norm(columns / jnp.where(scale > 0, scale, 1), axis=0)


@jax.jit
def _dense_gradients(
    weights: jax.Array, beta: float, benefits: jax.Array
) -> tuple[jax.Array, jax.Array]:
    def product(actions: jax.Array) -> jax.Array:
        return actions - beta * matmul(weights, actions)

    actions = kernels.solve_by_products(product, benefits)
    return actions, product(actions) - benefits
