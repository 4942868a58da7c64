"""Parts of M = (I − βG)⁻¹: its products, its columns and its diagonal.

`DenseInverse` holds all of M. `SparseInverse` solves for the columns that are asked for, and knows
the rest of the diagonal between proved bounds.
"""

from collections.abc import Callable, Sequence
from functools import lru_cache, partial

import numpy as np
from scipy import linalg, sparse

from netgame.errors import InputError
from netgame.game import conjugate
from netgame.game.directed import dense_system, linear_solver
from netgame.game.lanczos import lowest
from netgame.limits import row_blocks

Solver = Callable[[np.ndarray], np.ndarray]

_TOLERANCE = 1e-13
_KEPT_COLUMNS = 256
_PATHS_PER_TIE, _PATHS_AT_ONCE = 2000, 2_000_000  # of two steps
_MARGIN = 1e-3  # of the way to ±1, which keeps every eigenvalue strictly inside the range
_EIGENVECTOR_ERROR, _NO_SPREAD = 1e-9, 1e-14


class DenseInverse:
    """M as an N × N array. `influence` is βG."""

    def __init__(self, influence: sparse.sparray) -> None:
        self._whole = linalg.inv(dense_system(influence), overwrite_a=True)
        self.reach = self._whole.sum(axis=0)  # Mᵀ1
        self.diagonal, self.error = self._whole.diagonal(), np.zeros(len(self._whole))

    def times(self, vector: np.ndarray) -> np.ndarray:
        return np.asarray(self._whole @ vector)

    def columns(self, users: Sequence[int]) -> np.ndarray:
        return np.asarray(self._whole[:, users])

    def rows(self, users: Sequence[int]) -> np.ndarray:
        return np.asarray(self._whole[users])

    def among(self, users: np.ndarray) -> np.ndarray:
        """The square block of these users."""
        return np.asarray(self._whole[np.ix_(users, users)])

    def settle(self, users: np.ndarray) -> None:
        """Nothing is left to settle."""


class SparseInverse:
    """As `DenseInverse`, but each entry of `diagonal` may be off by its `error` until settled."""

    def __init__(self, influence: sparse.csr_array, radius: float, symmetric: bool) -> None:
        self._size = influence.shape[0]
        self._solve = self._solve_own = solve_back = sparse_solver(influence, radius, symmetric)
        self._column = self._row = lru_cache(_KEPT_COLUMNS)(partial(self._solved, self._solve))
        if symmetric:
            # The error in a column's own entry is the square of that in the others.
            self._solve_own = sparse_solver(influence, radius, symmetric, _TOLERANCE**0.5 / 10)
            low, high = _symmetric_bounds(influence, radius)
        else:
            solve_back = sparse_solver(sparse.csr_array(influence.T), radius, symmetric)
            self._row = lru_cache(_KEPT_COLUMNS)(partial(self._solved, solve_back))
            low, high = _directed_bounds(influence, radius)
        self.reach = solve_back(np.ones((self._size, 1)))[:, 0]
        self.diagonal, self.error = (low + high) / 2, np.abs(high - low) / 2

    def times(self, vector: np.ndarray) -> np.ndarray:
        return self._solve(vector[:, None])[:, 0]

    def columns(self, users: Sequence[int]) -> np.ndarray:
        return np.reshape([self._column(user) for user in users], (len(users), self._size)).T

    def rows(self, users: Sequence[int]) -> np.ndarray:
        return np.reshape([self._row(user) for user in users], (len(users), self._size))

    def among(self, users: np.ndarray) -> np.ndarray:
        """The square block of these users."""
        return np.asarray(self.columns(users.tolist())[users])

    def settle(self, users: np.ndarray) -> None:
        """Make these users' entries of the diagonal exact."""
        self.diagonal[users] = [self._solved(self._solve_own, user)[user] for user in users]
        self.error[users] = 0

    def _solved(self, solve: Solver, user: int) -> np.ndarray:
        unit = np.zeros((self._size, 1))
        unit[user] = 1
        return solve(unit)[:, 0]


def sparse_solver(
    influence: sparse.csr_array, radius: float, symmetric: bool, tolerance: float = _TOLERANCE
) -> Solver:
    """The function from columns B to (I − βG)⁻¹B. `influence` is βG, and `radius` its ρ."""
    if not symmetric:
        return linear_solver(influence, radius, dense=False, tolerance=tolerance)
    system = sparse.eye_array(influence.shape[0], format="csr") - influence

    def solve(columns: np.ndarray) -> np.ndarray:
        search = conjugate.solve_on_host(system.dot, columns, tolerance)
        if search.unfinished:
            raise InputError(
                f"Conjugate gradients did not converge within {conjugate.MOST_STEPS:,} steps: the "
                "game is too near instability. Use a smaller |beta|."
            )
        return np.asarray(search.solution)

    return solve


def _symmetric_bounds(influence: sparse.csr_array, radius: float) -> tuple[np.ndarray, np.ndarray]:
    """Bounds on each M_ii by Gauss–Radau quadrature (Golub and Meurant 2010).

    M_ii is the mean of 1 / (1 − x) under a distribution on the eigenvalues of βG, whose moments
    are the diagonals of its powers. The largest eigenvalue's part is taken out, since near
    instability it outweighs the rest. Of all distributions with the first few moments that are
    left, the two that have a point at either end of the range give the least and greatest mean.
    """
    top, shares, following = _top_of_spectrum(influence, radius)
    ends = [end * (1 - _MARGIN) + sign * _MARGIN for sign, end in ((-1, -radius), (1, following))]
    powers = [1.0, 0.0, influence.multiply(influence).sum(axis=1)]
    if (walks := closed_walks(influence, influence, _PATHS_PER_TIE * influence.nnz)) is not None:
        powers += [walks[0], walks[1]]
    mass, *moments = (power - shares * top**k for k, power in enumerate(powers))
    mean, second, *higher = (moment / mass for moment in moments)
    # The first entries of the distribution's Jacobi matrix. Those beside the diagonal are squared.
    spread = np.maximum(second - mean**2, 0)

    def bound(end: float) -> np.ndarray:
        last = end - spread / (end - mean)
        if not higher:
            return np.asarray(1 / (1 - mean - spread / (1 - last)))
        skew = higher[0] - 3 * mean * second + 2 * mean**3
        tails = higher[1] - 4 * mean * higher[0] + 6 * mean**2 * second - 3 * mean**4
        is_wide = spread > _NO_SPREAD
        skew, tails = (is_wide * moment / (spread + ~is_wide) for moment in (skew, tails))
        middle, beside = mean + skew, np.maximum(tails - spread - skew**2, 0)
        last = end - beside / (last - middle)
        return np.asarray(1 / (1 - mean - spread / (1 - middle - beside / (1 - last))))

    low, high = (shares / (1 - top) + mass * bound(end) for end in ends)
    return low, high


def _top_of_spectrum(influence: sparse.csr_array, radius: float) -> tuple[float, np.ndarray, float]:
    """(the largest eigenvalue, its vector's squares, the next one); or no squares, and ρ twice."""
    size = influence.shape[0]
    least, vector = lowest(lambda x: x - influence @ x, size)
    if np.linalg.norm(influence @ vector - (1 - least) * vector) > _EIGENVECTOR_ERROR or least >= 1:
        return radius, np.zeros(size), radius
    following, _ = lowest(lambda x: x - influence @ x + (1 - least) * (vector @ x) * vector, size)
    return 1 - least, vector**2, 1 - following


def _directed_bounds(influence: sparse.csr_array, radius: float) -> tuple[np.ndarray, np.ndarray]:
    """Bounds on each M_ii: the short closed walks, give or take all the longer ones.

    With P = βG, those of over 2k steps add Pᵏ⁺¹MPᵏ. No entry of M times a column of Pᵏ is larger
    than the column's largest entry times that of (I − |P|)⁻¹1.
    """
    sizes, reverse = abs(influence), sparse.csr_array(influence.T)
    onward = linear_solver(sizes, radius, dense=False)(np.ones((influence.shape[0], 1)))[:, 0]
    onward = sizes @ (sizes @ onward)
    short = 1 + influence.multiply(reverse).sum(axis=1)
    if (walks := closed_walks(influence, reverse, _PATHS_PER_TIE * influence.nnz)) is None:
        rest = onward * abs(reverse).max(axis=1).toarray()
    else:
        short, rest = short + walks[0] + walks[1], (sizes @ onward) * walks[2]
    return short - rest * (influence.data.min(initial=0) < 0), short + rest


def closed_walks(
    influence: sparse.csr_array, reverse: sparse.csr_array, most: float
) -> np.ndarray | None:
    """For P = βG: the diagonals of P³ and P⁴, and the largest entry in each column of P².

    `reverse` is Pᵀ. None where hubs make more than `most` paths of two steps.
    """
    users = influence.shape[0]
    paths = int(np.diff(influence.indptr).astype(np.int64) @ np.diff(reverse.indptr))
    if paths > most:
        return None
    walks = np.empty((3, users))
    for start, stop in row_blocks(users, paths // users, _PATHS_AT_ONCE):
        onward, back = influence[start:stop] @ influence, reverse[start:stop]
        far_back = onward if reverse is influence else back @ reverse
        walks[0, start:stop] = onward.multiply(back).sum(axis=1)
        walks[1, start:stop] = onward.multiply(far_back).sum(axis=1)
        walks[2, start:stop] = far_back.max(axis=1).toarray()
    return walks
