"""The determinant of I − βG and sums over its inverse, without a dense matrix of all the users."""

from functools import partial

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from netgame.game.directed import linear_solver
from netgame.game.game import within_strong_parts
from netgame.game.inverse import closed_walks
from netgame.game.peers.design import Groups
from netgame.limits import memory_budget, row_blocks

_DENSE_USERS = 1500  # up to here a dense factorisation takes a moment
# Sampling error shrinks with the games, and the random vectors' does not.
_DENSE_FOR_MANY_GAMES = 5000
_FIRST_TERMS, _MOST_TERMS = 32, 512  # of the determinant's power series
_NEGLIGIBLE = 1e-6
_MOST_PATHS = 2e8  # of two steps, for the exact third and fourth traces
_PROBE_CELLS, _LEAST_PROBES = 2_000_000, 24
_TOLERANCE = 1e-9
_BLOCK_CELLS = 1_000_000


class LogDeterminant:
    """games × log|I − βG|, less `means` times the part of it that lies along the groups' means.

    Taking a mean out of the errors takes a direction out of them. Taking it out here too makes the
    score unbiased; on separate, row-normalised groups this is Lee, Liu and Lin's (2010) likelihood.
    `symmetric` is a symmetric matrix similar to the weights, if there is one. |β| < `reach`.

    Only ties within a strongly connected part count. Small parts give their eigenvalues. For large
    ones it is −Σ βᵏ tr(Gᵏ) / k, with the first four traces exact and the rest from seeded random
    vectors (Barry and Pace 1999).
    """

    def __init__(
        self,
        weights: sparse.csr_array,
        symmetric: sparse.csr_array | None,
        reach: float,
        groups: Groups,
        games: int,
        means: int,
    ) -> None:
        self.reach, self._games = reach, games
        most: float = _DENSE_USERS
        if games > _probe_count(weights.shape[0]) / 4:
            most = _DENSE_FOR_MANY_GAMES / 2 if symmetric is None else _DENSE_FOR_MANY_GAMES
        most = min(most, np.sqrt(memory_budget() / 32))
        self._eigenvalues, rest = _small_parts(
            reach * (weights if symmetric is None else symmetric),
            most,
            is_symmetric=symmetric is not None,
        )
        self._series = [_along_means(reach * weights, groups, -means)] if means else []
        if rest.shape[0]:
            probes = _random_signs(rest.shape[0], _probe_count(rest.shape[0]))
            self._series.append(_Traces(rest, probes, probes, games, is_random=True))
            self._series[-1].exact = _first_traces(rest)
        self._expand(_FIRST_TERMS)

    def __call__(self, beta: float) -> float:
        x = beta / self.reach
        logs = np.log(np.abs(1 - x * self._nodes))
        return float(self._counts @ logs - (self._terms / self._powers) @ x**self._powers)

    def curvature(self, beta: float) -> float:
        """Minus the second derivative."""
        x, powers = beta / self.reach, self._powers[1:]
        gains = (self._nodes / (1 - x * self._nodes)) ** 2
        series = (self._terms[1:] * (powers - 1)) @ x ** (powers - 2)
        return float(self._counts @ gains.real + series) / self.reach**2

    def slope_variance(self, beta: float) -> float:
        """What the random vectors add to the variance of the score."""
        return sum(one.slope_variance(beta / self.reach) for one in self._series) / self.reach**2

    def refined(self, beta: float) -> bool:
        """Take more terms if this β needs them, and say so."""
        count = len(self._terms)
        last = max(self._last / self._games, 1.0) * abs(beta / self.reach) ** count
        if not self._series or count >= _MOST_TERMS or last < _NEGLIGIBLE:
            return False
        self._expand(2 * count)
        return True

    def _expand(self, count: int) -> None:
        """`count` terms. Later ones are taken to decay as the last do: like eigenvalues ±q."""
        self._powers, self._terms, self._last = np.arange(1, count + 1), np.zeros(count), 0.0
        nodes, counts = [self._eigenvalues], [np.full(len(self._eigenvalues), float(self._games))]
        for series in self._series:
            traces = series.first(count)
            self._last = max(self._last, float(np.abs(traces[-2:]).max()))
            q = np.sqrt(np.clip(traces[-1] / traces[-3], 0, 1)) if traces[-3] else 0.0
            if q**count > 1e-4:
                even, odd = traces[-1] / q**count, traces[-2] / q ** (count - 1)
                nodes.append(np.array([q, -q]))
                counts.append(np.array([even + odd, even - odd]) / 2)
                traces = traces - counts[-1] @ nodes[-1][:, None] ** self._powers
            self._terms += traces
        self._nodes, self._counts = np.concatenate(nodes), np.concatenate(counts)


class Multiplier:
    """Sums over H = G(I − βG)⁻¹, which carries a change in one benefit to everyone's friends.

    They are exact where the network falls into small parts, and otherwise come from seeded random
    vectors. J is the groups' projection, or the identity if there are none.

    Attributes:
        direct: tr H / N, and its derivative in β.
        total: 1ᵀH1 / N, and its derivative.
        diagonal: The diagonal of JH.
        square: tr (JHJ)².
        gram: tr (JHJ)ᵀ(JHJ).
    """

    def __init__(
        self, weights: sparse.csr_array, beta: float, radius: float, groups: Groups | None
    ) -> None:
        users, reverse = weights.shape[0], sparse.csr_array(weights.T)
        self._weights = weights
        solver = partial(linear_solver, dense=users <= _DENSE_USERS, tolerance=_TOLERANCE)
        self._solve, solve_back = solver(beta * weights, radius), solver(beta * reverse, radius)
        probes, self.diagonal = _probes(weights, groups), np.zeros(users)
        self.direct, self.square, self.gram = np.zeros(2), 0.0, 0.0
        for start, stop in row_blocks(probes.shape[1], users, _BLOCK_CELLS):
            block = np.ascontiguousarray(probes[:, start:stop], np.float64)
            onward, back = self.times(block), solve_back(reverse @ block)
            beyond = onward - weights @ block  # G's own diagonal is zero, and would only add noise
            self.direct += np.array([np.vdot(block, beyond), np.vdot(back, onward)]) / users
            within = groups.demeaned if groups else np.asarray
            self.diagonal += np.einsum("ij,ij->i", block, within(onward))
            if groups:
                block = within(block)
                onward, back = within(self.times(block)), within(solve_back(reverse @ block))
            self.square += float(np.vdot(back, onward))
            self.gram += float(np.vdot(onward, onward))
        if not groups:
            self.diagonal += self.direct[0] - self.diagonal.mean()
        once = self.times(np.ones((users, 1)))
        self.total = np.array([once.mean(), self.times(once).mean()])

    def times(self, columns: np.ndarray) -> np.ndarray:
        """H times these columns."""
        return self._solve(self._weights @ columns)


class _Traces:
    """tr(leftᵀ Gᵏ right) for k = 1, 2, …, times `weight`. The first may be known exactly."""

    def __init__(
        self,
        step: sparse.csr_array,
        left: np.ndarray,
        right: np.ndarray,
        weight: float,
        is_random: bool,
    ) -> None:
        self.step, self.left, self.moved = step, left, right
        self.weight, self.is_random = weight, is_random
        self.by_column: list[np.ndarray] = []
        self.exact: list[float] = []

    def first(self, count: int) -> np.ndarray:
        while len(self.by_column) < count:
            self.moved = self.step @ self.moved
            self.by_column.append(np.einsum("ij,ij->j", self.left, self.moved))
        traces = np.sum(self.by_column, axis=1)
        traces[: len(self.exact)] = self.exact
        return np.asarray(self.weight * traces)

    def slope_variance(self, x: float) -> float:
        if not self.is_random:
            return 0.0
        known = len(self.exact)
        slopes = x ** np.arange(known, len(self.by_column)) @ np.array(self.by_column[known:])
        return float(self.weight**2 * len(slopes) * slopes.var(ddof=1))


def _small_parts(
    weights: sparse.csr_array, most: float, *, is_symmetric: bool
) -> tuple[np.ndarray, sparse.csr_array]:
    """(the smallest parts' eigenvalues, for the work of one of `most` users; the other parts)."""
    inner, labels = within_strong_parts(weights)
    sizes = np.bincount(labels)
    distinct, counts = np.unique(sizes, return_counts=True)
    affordable = distinct[np.cumsum(counts * distinct.astype(float) ** 3) <= most**3]
    order = np.lexsort((labels, sizes[labels]))
    inner, start = inner[order][:, order], 0
    values: list[np.ndarray] = [np.zeros(0)]
    for size, count in zip(affordable, counts, strict=False):
        cells = inner[start : start + size * count].tocoo()
        blocks = np.zeros((count, size, size))
        blocks[cells.row // size, cells.row % size, (cells.col - start) % size] = cells.data
        values.append((np.linalg.eigvalsh if is_symmetric else np.linalg.eigvals)(blocks).ravel())
        start += size * count
    return np.concatenate(values), inner[start:, start:]


def _along_means(step: sparse.csr_array, groups: Groups, weight: float) -> _Traces:
    users, is_random = len(groups.codes), False
    if not groups.crossings(step):
        right = np.ones((users, 1))
    elif is_random := groups.count > _probe_count(users):
        right = _random_signs(groups.count, _probe_count(users))[groups.codes]
    else:
        right = np.eye(groups.count)[groups.codes]
    return _Traces(step, right * groups.shares[:, None], right, weight, is_random)


def _first_traces(weights: sparse.csr_array) -> list[float]:
    reverse = sparse.csr_array(weights.T)
    traces = [0.0, float(weights.multiply(reverse).sum())]
    walks = closed_walks(weights, reverse, _MOST_PATHS)
    return traces if walks is None else [*traces, *walks[:2].sum(axis=1)]


def _probes(weights: sparse.csr_array, groups: Groups | None) -> np.ndarray:
    """Columns Z with ZZᵀ = I within each part, which can then share them; or so on average."""
    users, links = weights.shape[0], weights
    if groups:
        first = np.unique(groups.codes, return_index=True)[1][groups.codes]
        links = links + sparse.csr_array((np.ones(users), (np.arange(users), first)), links.shape)
    labels = connected_components(links, directed=False)[1]
    places = pd.Series(labels).groupby(labels).cumcount().to_numpy()
    if users <= _DENSE_USERS or places.max() < 4 * _probe_count(users):
        return np.asarray(places[:, None] == np.arange(places.max() + 1))
    return _random_signs(users, _probe_count(users))


def _probe_count(users: int) -> int:
    """How many random vectors estimate a trace. Larger networks average over more users."""
    return int(np.clip(_PROBE_CELLS // users, _LEAST_PROBES, 1000))


def _random_signs(rows: int, columns: int) -> np.ndarray:
    """Seeded columns Z for which the expected ZZᵀ is the identity."""
    return np.random.default_rng(0).choice([-1.0, 1.0], (rows, columns)) / np.sqrt(columns)
