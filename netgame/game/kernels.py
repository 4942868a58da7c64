"""The equilibrium (I − βG)⁻¹B as pure JAX functions, for `jax.grad`, `jax.jit` and `jax.vmap`.

They follow their inputs' dtype. Compiled code cannot raise, so a game that is unstable or not
symmetric gives NaN, in its derivatives too. `benefits` is N × K, or a vector for one game.
"""

from dataclasses import dataclass, field
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.linalg import cho_solve
from jax.typing import ArrayLike, DTypeLike

from netgame.device.mesh import by_rows
from netgame.game import conjugate


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class JaxGame:
    """A game as a pytree, from `QuadraticGame.to_jax`. Change a part with `dataclasses.replace`.

    Its three leaves are real numbers, so `jax.grad` takes a whole game and returns one. Who is tied
    to whom is fixed, and another network is compiled anew.

    Attributes:
        weights: Each tie's weight, in the order of `Graph.edges`.
        benefits: B, with a row for each user.
        beta: β.
        row_normalised: Whether each user's weights are divided by their sum.

    Examples:
        >>> import jax
        >>> pair = ng.QuadraticGame([[0, 1], [1, 0]], [1, 1], beta=0.5).to_jax()
        >>> slopes = jax.grad(lambda game: game.equilibrium().sum())(pair)
        >>> round(float(slopes.beta), 3)
        8.0
    """

    weights: jax.Array
    benefits: jax.Array
    beta: jax.Array
    row_normalised: bool = field(metadata={"static": True})
    _ends: bytes = field(metadata={"static": True}, repr=False)  # JAX must hash and compare it

    def equilibrium(self) -> jax.Array:
        """Everyone's actions, by `sparse_equilibrium`. NaN if the game is unstable."""
        i, j = np.frombuffer(self._ends, np.int32).reshape(2, -1)
        if not self.row_normalised:
            return sparse_equilibrium(i, j, self.weights, self.benefits, self.beta)
        # A game on D⁻¹G is one on the symmetric D^(−1/2) G D^(−1/2), with its rows rescaled.
        degrees = jnp.zeros(len(self.benefits), self.weights.dtype)
        degrees = degrees.at[i].add(self.weights).at[j].add(self.weights)
        roots = jnp.sqrt(jnp.where(degrees == 0, 1, degrees))
        weights, benefits = self.weights / roots[i] / roots[j], (self.benefits.T * roots).T
        return (sparse_equilibrium(i, j, weights, benefits, self.beta).T / roots).T


def dense_equilibrium(weights: ArrayLike, benefits: ArrayLike, beta: ArrayLike) -> jax.Array:
    """The equilibrium as a pure JAX function, which can be compiled and differentiated.

    Args:
        weights: G, symmetric and N × N.
        benefits: B, with a row for each user.
        beta: β.

    Returns:
        (I − βG)⁻¹B. It is NaN unless G is symmetric and ρ(βG) is below 1.

    Examples:
        >>> played = ng.dense_equilibrium(np.array([[0.0, 1], [1, 0]]), np.ones((2, 1)), 0.5)
        >>> np.allclose(played, 2)
        True
    """
    dtype = jnp.result_type(weights, benefits, beta, float)
    influence = beta * jnp.asarray(weights, dtype)
    identity, rounding = jnp.eye(len(influence), dtype=dtype), _rounding(dtype)
    factor = jnp.linalg.cholesky(identity - influence)
    actions = cho_solve((factor, True), jnp.asarray(benefits, dtype))
    fixed = jax.lax.stop_gradient(influence)
    is_symmetric = jnp.abs(fixed - fixed.T).max() <= rounding * jnp.abs(fixed).max()
    # ρ(βG) is below 1 exactly if I − βG and I + βG are both positive definite.
    below, above = (jnp.linalg.cholesky((1 - rounding) * identity + s * fixed) for s in (-1, 1))
    return _nan_unless(is_symmetric & jnp.isfinite(below + above).all(), actions)


def sparse_equilibrium(
    i: ArrayLike, j: ArrayLike, weights: ArrayLike, benefits: ArrayLike, beta: ArrayLike
) -> jax.Array:
    """The equilibrium as a pure JAX function, by conjugate gradients.

    Derivatives come from a second solve, not from unrolling the steps.

    Args:
        i: The position of each tie's first user. Ties are listed once, as `Graph.edges` gives them.
        j: That of its second.
        weights: Each tie's weight.
        benefits: B, with a row for each user.
        beta: β.

    Returns:
        (I − βG)⁻¹B. It is NaN unless ρ(βG) is below 1, every position is a user's, and no pair is
        listed in both directions; and where 10,000 steps are not enough.

    Examples:
        >>> edges = ng.Graph([[0, 1], [1, 0]]).edges()
        >>> np.allclose(ng.sparse_equilibrium(*edges, np.ones((2, 1)), 0.5), 2)
        True
    """
    dtype = jnp.result_type(weights, benefits, beta, float)
    i, j, right = jnp.asarray(i, jnp.int32), jnp.asarray(j, jnp.int32), jnp.asarray(benefits, dtype)
    pull = jnp.multiply(beta, jnp.asarray(weights, dtype))
    product = partial(_less_pull, i, j, pull[:, None])
    columns = right.reshape(len(right), -1)
    actions = jax.lax.custom_linear_solve(product, columns, solve_by_products, symmetric=True)
    is_sound = _is_stable(i, j, jax.lax.stop_gradient(pull), len(right))
    return _nan_unless(is_sound & _are_undirected(i, j, len(right)), actions.reshape(right.shape))


def solve_by_products(product: conjugate.Product, right: jax.Array) -> jax.Array:
    """Conjugate gradients, which shard where Cholesky does not. NaN if they do not converge."""
    advance = partial(conjugate.advance, product)
    _, search = jax.lax.while_loop(
        lambda state: (state[0] < conjugate.MOST_STEPS) & state[1].unfinished,
        lambda state: (state[0] + 1, by_rows(advance(state[1]))),
        (0, conjugate.begin(right, _rounding(right.dtype))),
    )
    return jnp.where(search.error > search.goal, jnp.nan, search.solution)


def _less_pull(i: jax.Array, j: jax.Array, pull: jax.Array, actions: jax.Array) -> jax.Array:
    """(I − βG)A, where `pull` has a row of βG_ij for each tie."""
    return actions.at[i].add(-pull * actions[j]).at[j].add(-pull * actions[i])


def _is_stable(i: jax.Array, j: jax.Array, pull: jax.Array, users: int) -> jax.Array:
    """Whether I − βG and I + βG are both positive definite, which is when ρ(βG) is below 1.

    Until they meet negative curvature, conjugate gradients cannot shrink the residual along an
    eigenvector whose eigenvalue is not positive. A positive start has a part along every Perron
    vector, and a random one along any other.
    """
    both = jnp.stack([pull, -pull], axis=1) * (1 + _rounding(pull.dtype))

    def product(directions: jax.Array) -> jax.Array:
        images = _less_pull(i, j, both, directions)
        return jnp.where((directions * images).sum(axis=0) < 0, jnp.nan, images)

    start = jax.random.uniform(jax.random.key(0), (users, 2), pull.dtype)
    return jnp.isfinite(solve_by_products(product, start)).all()


def _are_undirected(i: jax.Array, j: jax.Array, users: int) -> jax.Array:
    """Whether these are ties among the users, none of them listed as both (i, j) and (j, i)."""
    low, high = jnp.minimum(i, j), jnp.maximum(i, j)

    def has_both_directions() -> jax.Array:
        lows, highs, backwards = jax.lax.sort((low, high, i > j), num_keys=2)
        return ((jnp.diff(lows) == 0) & (jnp.diff(highs) == 0) & jnp.diff(backwards)).any()

    is_doubled = jax.lax.cond((i > j).any(), has_both_directions, lambda: False)
    return ((low >= 0) & (high < users)).all() & jnp.logical_not(is_doubled)


def _nan_unless(is_sound: jax.Array, actions: jax.Array) -> jax.Array:
    """By a product, since a choice between two arrays would leave the derivatives zero."""
    return actions * jnp.where(is_sound, 1, jnp.nan).astype(actions.dtype)


def _rounding(dtype: DTypeLike) -> float:
    return conjugate.ROUNDINGS * float(jnp.finfo(dtype).eps)
