"""The CPU's ways to find the equilibrium of a block of games, in NumPy and SciPy."""

import math
from collections.abc import Callable
from concurrent.futures import Executor, ThreadPoolExecutor
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg, sparse

from netgame.errors import InputError
from netgame.game import conjugate, directed
from netgame.game.game import QuadraticGame, peer_weights
from netgame.limits import cores, row_blocks

BlockSolver = Callable[[np.ndarray], tuple[Any, Any]]
"""Takes some columns of B. Returns their A, and (I − βG)A − B or an array of the same norm."""

DENSE_ADVANTAGE = 25  # dense arithmetic runs about this many times faster than sparse
_LARGEST_RADIUS = 0.99  # nearer to 1, float32 passes and an explicit inverse lose too many digits
_BAND_CELLS = 2**20
_GAIN, _MOST_PASSES = 1e-5, 8  # one float32 pass cuts the residual by this factor
_TOLERANCE = 1e-13  # of each game's largest action or benefit, for non-negative actions
_MOST_STEPS = 20_000
_DENSE_FROM = 0.05  # the share of pairs tied at which a dense product is faster


def cholesky(game: QuadraticGame) -> BlockSolver:
    """Dense Cholesky, after eliminating users with no tie among them, which is only sparse work."""
    system, users = _system(game), len(game.graph.users)
    if DENSE_ADVANTAGE * system.nnz >= users**2:
        matrix = system.toarray()
        apply = _inverting(matrix.copy(), game)
        return lambda benefits: _with_misfit(matrix, apply(benefits), benefits)
    apart = _untied_users(game.graph.weights)
    # Each other user's row, plus what reaches them through those: benefits first, then ties.
    through = sparse.eye_array(users, format="csr") + game.beta * game.graph.weights.multiply(apart)
    gather = sparse.csr_array(through[np.flatnonzero(~apart)])
    gather.eliminate_zeros()
    spread = sparse.csr_array(gather.T)
    apply = _inverting((gather @ system @ spread).toarray(), game)

    def solve(benefits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        actions = spread @ apply(gather @ benefits)
        actions[apart] += benefits[apart]
        return _with_misfit(system, actions, benefits)

    return solve


def gradients(game: QuadraticGame, width: int) -> BlockSolver:
    """Conjugate gradients with SciPy's sparse product, for blocks of `width` columns."""
    tolerance = conjugate.ROUNDINGS * float(np.finfo(np.float64).eps)
    if math.prod(game.benefits.shape) > _BAND_CELLS and game.spectral_radius <= _LARGEST_RADIUS:
        refined = _Refinement(game.graph.weights, game.beta, width)
        return lambda benefits: refined.solve(benefits, tolerance)
    system = _system(game)

    def solve(benefits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        search = conjugate.solve_on_host(system.dot, benefits, tolerance)
        actions = np.where(search.error > search.goal, np.nan, search.solution)
        return _with_misfit(system, actions, benefits)

    return solve


def variant(game: QuadraticGame, *, dense: bool) -> BlockSolver:
    """For a game that is directed, or has non-negative actions, or both."""
    influence, radius = game.beta * peer_weights(game), game.spectral_radius
    if not game.non_negative:
        respond = directed.linear_solver(influence, radius, dense=dense)
    elif game.directed:
        respond = partial(directed.best_responses, influence, non_negative=True)
    else:
        respond = partial(non_negative_actions, influence, radius)

    def solve(benefits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        actions = respond(benefits)
        return actions, misfit(influence, actions, benefits, game.non_negative)

    return solve


def misfit(
    influence: sparse.csr_array, actions: np.ndarray, benefits: np.ndarray, non_negative: bool
) -> np.ndarray:
    """How far each action is from the best response to the others. `influence` is βG."""
    best = benefits + influence @ actions
    return actions - (np.maximum(best, 0) if non_negative else best)


def non_negative_actions(
    influence: sparse.csr_array, radius: float, benefits: np.ndarray
) -> np.ndarray:
    """Each column's a = max(0, b + βGa). `influence` is the symmetric βG, and `radius` is its ρ.

    That point minimises the potential a·(I − βG)a / 2 − b·a over a ≥ 0 (Bramoullé, Kranton and
    D'Amours 2014), which is strongly convex when ρ(βG) < 1. Projected gradient steps with momentum
    find it. They do so too if the rows of a symmetric G are rescaled, as in a row-normalised game.
    """
    if influence.nnz > _DENSE_FROM * influence.shape[0] ** 2:
        influence = influence.toarray()
    root = math.sqrt((1 - radius) / (1 + radius))
    momentum = (1 - root) / (1 + root)
    actions = ahead = np.zeros(benefits.shape)
    sizes = np.abs(benefits).max(axis=0)
    for _ in range(_MOST_STEPS):
        moved = np.maximum((radius * ahead + benefits + influence @ ahead) / (1 + radius), 0)
        scale = np.maximum(sizes, moved.max(axis=0))
        if (np.abs(moved - ahead).max(axis=0) <= _TOLERANCE * scale).all():
            return moved
        actions, ahead = moved, moved + momentum * (moved - actions)
    raise InputError(
        f"The non-negative equilibrium did not settle in {_MOST_STEPS:,} steps: the game is too "
        f"near instability (|beta| × spectral radius is {radius:.9g}). Use a smaller |beta|."
    )


def expected_steps(radius: float) -> float:
    """About how many products `non_negative_actions` takes when ρ(βG) is `radius`."""
    return 30 * math.sqrt((1 + radius) / (1 - radius))


def _system(game: QuadraticGame) -> sparse.csr_array:
    return sparse.eye_array(len(game.graph.users), format="csr") - game.beta * game.graph.weights


def _with_misfit(
    system: np.ndarray | sparse.csr_array, actions: np.ndarray, benefits: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    left = system @ actions
    left -= benefits
    return actions, left


def _untied_users(weights: sparse.csr_array) -> np.ndarray:
    """A mask of many users, no two of them tied: those with fewest ties first. Never everyone."""
    chosen, barred = np.zeros((2, weights.shape[0]), dtype=bool)
    for user in np.argsort(np.diff(weights.indptr), kind="stable")[:-1]:
        if not barred[user]:
            chosen[user] = True
            barred[weights.indices[weights.indptr[user] : weights.indptr[user + 1]]] = True
    return np.asarray(chosen)


def _inverting(matrix: np.ndarray, game: QuadraticGame) -> Callable[[np.ndarray], np.ndarray]:
    """With more games than rows, the inverse and a product beat two triangular solves."""
    factor, _ = linalg.lapack.dpotrf(matrix.T, overwrite_a=True)
    if game.benefits.shape[1] < len(matrix) or game.spectral_radius > _LARGEST_RADIUS:
        return partial(linalg.cho_solve, (factor, False), check_finite=False)
    upper, _ = linalg.lapack.dpotri(factor, overwrite_c=True)
    inverse = upper.T + upper
    np.fill_diagonal(inverse, upper.diagonal())
    return partial(np.matmul, inverse)


class _Band(NamedTuple):
    rows: slice
    exact: sparse.coo_array  # these rows of βG
    rough: sparse.coo_array  # the same in float32


class _Refinement:
    """Conjugate gradients in float32, refined to float64, for blocks of about `width` columns.

    The time goes in fetching each friend's row from memory, and float32 halves the row. Residuals
    are taken in float64, so the result is as accurate as a float64 solve. The work is cut into
    bands of rows that fit the cache, and shared among threads. The bands are fixed, so the number
    of threads changes no digit.
    """

    def __init__(self, weights: sparse.csr_array, beta: float, width: int) -> None:
        self._bands = []
        for start, stop in row_blocks(weights.shape[0], width, _BAND_CELLS):
            # Sorted by column, a product reads the actions in order, five times as fast.
            exact = weights[start:stop].tocsc().tocoo()
            exact.data *= beta
            rough = sparse.coo_array((exact.data.astype(np.float32), exact.coords), exact.shape)
            self._bands.append(_Band(slice(start, stop), exact, rough))

    def solve(self, benefits: np.ndarray, tolerance: float) -> tuple[np.ndarray, np.ndarray]:
        """(A, (I − βG)A − B), once each column of that is within `tolerance` or stops falling."""
        actions, implied = np.zeros(benefits.shape), np.zeros(benefits.shape)
        residual = np.empty(benefits.shape, np.float32)

        def measure(band: _Band) -> np.ndarray:
            left = (benefits[band.rows] - implied[band.rows]) / scale
            return np.asarray(np.einsum("ij,ij->j", left, left))

        def restart(band: _Band) -> None:
            residual[band.rows] = (benefits[band.rows] - implied[band.rows]) / scale * stretch

        def correct(band: _Band) -> None:
            actions[band.rows] += correction[band.rows] * lengths * scale

        def imply(band: _Band) -> None:
            np.subtract(actions[band.rows], band.exact @ actions, out=implied[band.rows])

        with ThreadPoolExecutor(cores()) as pool:
            peaks = self._each(pool, lambda band: np.abs(benefits[band.rows]).max(axis=0))
            scale = np.max(peaks, axis=0)
            scale[scale == 0] = 1
            lengths = np.sqrt(sum(self._each(pool, measure)))
            sizes, worst = lengths + (lengths == 0), 1.0
            for _ in range(_MOST_PASSES):
                stretch = 1 / (lengths + (lengths == 0))
                self._each(pool, restart)
                correction = self._rough_solve(pool, residual, max(_GAIN, tolerance / worst / 2))
                self._each(pool, correct)
                self._each(pool, imply)
                lengths = np.sqrt(sum(self._each(pool, measure)))
                before, worst = worst, float(np.max(lengths / sizes))
                if not tolerance < worst < before / 4:
                    break
        implied -= benefits
        return actions, implied

    def _rough_solve(self, pool: Executor, residual: np.ndarray, gain: float) -> np.ndarray:
        """Conjugate gradients on the columns as one long vector. It uses up `residual`."""
        estimate, direction = np.zeros_like(residual), residual.copy()
        image = np.empty_like(residual)

        def multiply(band: _Band) -> float:
            np.subtract(direction[band.rows], band.rough @ direction, out=image[band.rows])
            return _dot(direction[band.rows], image[band.rows])

        def descend(band: _Band) -> float:
            residual[band.rows] -= step * image[band.rows]
            return _dot(residual[band.rows], residual[band.rows])

        def turn(band: _Band) -> None:
            estimate[band.rows] += step * direction[band.rows]
            direction[band.rows] *= error / before
            direction[band.rows] += residual[band.rows]

        error = sum(self._each(pool, lambda band: _dot(residual[band.rows], residual[band.rows])))
        goal = gain**2 * error
        for _ in range(conjugate.MOST_STEPS):
            if not goal < error < math.inf:
                break
            step = error / sum(self._each(pool, multiply))
            before, error = error, sum(self._each(pool, descend))
            self._each(pool, turn)
        return estimate

    def _each(self, pool: Executor, work: Callable[[_Band], Any]) -> list[Any]:
        return list((pool.map if len(self._bands) > 1 else map)(work, self._bands))


def _dot(left: np.ndarray, right: np.ndarray) -> float:
    """Without BLAS, whose own threads would compete with the bands'."""
    return float(np.einsum("ij,ij->", left, right))
