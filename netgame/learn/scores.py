"""Scorers: the scores of all pairs of users, made a block at a time and never as an N × N array.

Most are inner products of users' rows (`ProductScorer`), and the rest add such scores up
(`WeightedSum`). The functions at the end scale the rows, whether those are sparse or dense.
"""

import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial, reduce
from math import comb
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from scipy import sparse

from netgame.data.arrays import entry_rows, with_data
from netgame.data.device_scores import DeviceScores, holds_all_pairs
from netgame.data.ranking import Pairs, Scorer, upper_rows
from netgame.data.table import Actions
from netgame.limits import BLOCK_CELLS, memory_budget, row_blocks

Parts = tuple[tuple[str, float, Scorer], ...]  # a label, a weight and what it weighs

PRECOMPUTED_UP_TO = 4000  # users
# Sums of the same terms in another order must still tie, so scores are rounded.
_DECIMALS, _SUM_DECIMALS = 10, 8
# An item held by p users costs p² slow sparse operations or N² fast dense ones.
_DENSE_POPULARITY = 1 / 12
_FEW_ITEMS = 128  # up to here a dense product is cheaper than adding a sparse one to it
_MOSTLY_DISTINCT = 0.7  # of the rows; with more, grouping the identical ones does not pay
_FEW_REACHING = 0.04  # of a block; more pairs than that are quicker scored as a block
_CACHED_CELLS = 100_000  # what fits in a processor's cache
_LOOKUP_WIDTH, _LOOKUP_CELLS_PER_PAIR = 2**12, 5000  # fewer pairs do not pay for a lookup table
_LONG_ROW = 30  # times the average
_ALL_ROWS_UP_TO, _STRIPS, _STRIP_ROWS = 10_000, 100, 20  # the rows of a root mean square


class BlockScorer(ABC):
    """A scorer that can leave out the columns before its rows."""

    def rows(self, start: int, stop: int) -> np.ndarray:
        return self._block(start, stop, 0)

    def upper_rows(self, start: int, stop: int) -> np.ndarray:
        return self._block(start, stop, start)

    @abstractmethod
    def _block(self, start: int, stop: int, first: int) -> np.ndarray:
        """Rows `start` to `stop`, from column `first` on."""


class ProductScorer(BlockScorer):
    """Scores FFᵀ − vvᵀ. The vector v lets sparse rows be centred without making them dense."""

    def __init__(self, features: Any, offset: np.ndarray | None = None) -> None:
        self._products, self._offset = RowProducts(features), offset

    def _block(self, start: int, stop: int, first: int) -> np.ndarray:
        block = self._products.rows(start, stop, first)
        for top, bottom in row_blocks(len(block), block.shape[1], _CACHED_CELLS):
            part = block[top:bottom]
            if self._offset is not None:
                part -= np.outer(self._offset[start + top : start + bottom], self._offset[first:])
            np.round(part, _DECIMALS, out=part)
        return block

    def pairs(self, i: np.ndarray, j: np.ndarray) -> np.ndarray:
        scores = self._products.pairs(i, j)
        if self._offset is not None:
            scores -= self._offset[i] * self._offset[j]
        return np.round(scores, _DECIMALS)

    def against(self, columns: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
        """(first row, block) through everyone's scores with these users."""
        for start, block in self._products.against(columns):
            if self._offset is not None:
                block -= np.outer(self._offset[start : start + len(block)], self._offset[columns])
            yield start, np.round(block, _DECIMALS, out=block)

    @property
    def columns(self) -> list[Any]:
        """F's popular columns, which are dense, and its others."""
        return self._products.parts

    def among(self, users: np.ndarray) -> "ProductScorer":
        """The scores between these users, by their place among them."""
        dense, rest = (part[users] for part in self.columns)
        rows = sparse.hstack([dense, rest], format="csr") if rest.nnz else dense
        return ProductScorer(rows, None if self._offset is None else self._offset[users])

    def reaching(self, start: int, stop: int, floor: float) -> Pairs | None:
        """A few pairs (i < j) of these rows, among them all that score `floor`; else None.

        Short rows cannot reach it, and float32 rules out nearly all the rest at half the cost.
        """
        if self._rough is None or floor == -np.inf:
            return None
        left, right, lengths = self._rough
        longest = float(lengths.max())
        floor -= 2 * (left.shape[1] + 4) * np.finfo(np.float32).eps * longest**2 + 10.0**-_DECIMALS
        columns = start + np.flatnonzero(lengths[start:] * longest >= floor)
        rows = columns[columns < stop]
        ahead = right[start:] if len(columns) == len(right) - start else right[columns]
        reached = left[rows] @ ahead.T >= floor
        if np.count_nonzero(reached) > _FEW_REACHING * (stop - start) * (len(right) - start):
            return None
        i, j = np.divmod(np.flatnonzero(reached), len(columns))
        return rows[i[i < j]], columns[j[i < j]]

    @cached_property
    def twins(self) -> tuple["ProductScorer", np.ndarray] | None:
        """(the scorer of the distinct rows, each user's place there), if many rows repeat."""
        if (rows := self._products.narrow_rows) is None or not rows.shape[1]:
            return None
        whole = rows if self._offset is None else np.c_[rows, self._offset]
        keys = whole.view(np.dtype((np.void, whole[0].nbytes))).ravel()
        _, first, groups = np.unique(keys, return_index=True, return_inverse=True)
        if len(first) > _MOSTLY_DISTINCT * len(rows):
            return None
        offset = None if self._offset is None else self._offset[first]
        return ProductScorer(rows[first], offset), groups

    @cached_property
    def _rough(self) -> tuple[np.ndarray, np.ndarray, np.ndarray] | None:
        """float32 factors of the scores and their rows' lengths, where the rows are narrow."""
        if (rows := self._products.narrow_rows) is None:
            return None
        offset = np.zeros(len(rows)) if self._offset is None else self._offset
        left, right = np.c_[rows, offset], np.c_[rows, -offset]
        return left.astype(np.float32), right.astype(np.float32), np.linalg.norm(left, axis=1)

    def on(self, users: int, device: str) -> DeviceScores:
        """The same scores, all held on one device."""
        return DeviceScores.of_products(self._products.parts, self._offset, _DECIMALS, device)


class RowProducts:
    """FFᵀ for a sparse or dense users × features matrix F, never formed whole."""

    def __init__(self, features: Any) -> None:
        users = features.shape[0]
        if sparse.issparse(features):
            holders = np.bincount(features.indices, minlength=features.shape[1])
            popular = (holders > _DENSE_POPULARITY * users) | (len(holders) <= _FEW_ITEMS)
            if 8.0 * users * popular.sum() > memory_budget() / 10:
                popular[:] = False
            self._dense = features[:, popular].toarray(order="C")
            self._sparse = features[:, ~popular]
        else:
            self._dense, self._sparse = np.ascontiguousarray(features), sparse.csr_array((users, 0))
        self._transposed = sparse.csr_array(self._sparse.T)

    def rows(self, start: int, stop: int, first: int = 0) -> np.ndarray:
        """Rows `start` to `stop` of FFᵀ, from column `first` on."""
        if not self._sparse.nnz:
            return np.asarray(self._dense[start:stop] @ self._dense[first:].T, dtype=np.float64)
        columns = self._transposed[:, first:] if first else self._transposed
        block = np.asarray((self._sparse[start:stop] @ columns).toarray(), dtype=np.float64)
        if self._dense.shape[1]:
            block += self._dense[start:stop] @ self._dense[first:].T
        return block

    def against(self, columns: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
        """(first row, block) through these columns of FFᵀ."""
        dense, rest = self._dense[columns].T, self._transposed[:, columns]
        for start, stop in row_blocks(len(self._dense), len(columns)):
            block = np.asarray(self._dense[start:stop] @ dense, dtype=np.float64)
            if rest.nnz:
                block += (self._sparse[start:stop] @ rest).toarray()
            yield start, block

    @property
    def narrow_rows(self) -> np.ndarray | None:
        """F, if it has few columns."""
        return None if self._sparse.nnz or self._dense.shape[1] > _FEW_ITEMS else self._dense

    @property
    def parts(self) -> list[Any]:
        """F's popular columns, which are dense, and its others."""
        return [self._dense, self._sparse]

    def pairs(self, i: np.ndarray, j: np.ndarray) -> np.ndarray:
        """The entries (i[n], j[n]) of FFᵀ."""
        products = pair_products(self._dense, self._dense, (i, j))
        if self._sparse.nnz:
            products += sparse_pair_products(self._sparse, (i, j))
        return products


class CrossScorer:
    """Scores LRᵀ + RLᵀ for two CSR matrices with a row for each user."""

    def __init__(self, left: sparse.csr_array, right: sparse.csr_array) -> None:
        self._left = sparse.hstack([left, right], format="csr")
        self._right = sparse.hstack([right, left], format="csr")

    @cached_property
    def _transposed(self) -> sparse.csr_array:
        return sparse.csr_array(self._right.T)

    def rows(self, start: int, stop: int) -> np.ndarray:
        return np.asarray((self._left[start:stop] @ self._transposed).toarray())

    def pairs(self, i: np.ndarray, j: np.ndarray) -> np.ndarray:
        scores = np.empty(len(i))
        for start, stop in row_blocks(len(i), self._left.nnz // self._left.shape[0] + 100):
            ends = self._left[i[start:stop]], self._right[j[start:stop]]
            scores[start:stop] = ends[0].multiply(ends[1]).sum(axis=1)
        return scores


@dataclass(frozen=True, eq=False)
class UserPair:
    """A number for each user, combined over the pair by a symmetric function.

    That is one of NumPy's own, or a function that takes JAX's arrays too.
    """

    values: np.ndarray
    combine: Callable[[np.ndarray, np.ndarray], np.ndarray] = np.add

    def rows(self, start: int, stop: int) -> np.ndarray:
        return self.combine(self.values[start:stop, None], self.values)

    def upper_rows(self, start: int, stop: int) -> np.ndarray:
        return self.combine(self.values[start:stop, None], self.values[start:])

    def pairs(self, i: np.ndarray, j: np.ndarray) -> np.ndarray:
        return self.combine(self.values[i], self.values[j])

    def on(self, users: int, device: str) -> DeviceScores:
        is_numpys = isinstance(self.combine, np.ufunc)
        combine = getattr(jnp, self.combine.__name__) if is_numpys else self.combine
        return DeviceScores.computed(partial(_combined, combine=combine), device, self.values)


@dataclass(frozen=True, eq=False)
class SparseScores:
    """Scores that are zero for most pairs, held as a symmetric CSR matrix."""

    scores: sparse.csr_array

    def rows(self, start: int, stop: int) -> np.ndarray:
        return np.asarray(self.scores[start:stop].toarray())

    def pairs(self, i: np.ndarray, j: np.ndarray) -> np.ndarray:
        return np.asarray(self.scores[i, j]) if len(i) else np.empty(0)

    def on(self, users: int, device: str) -> DeviceScores:
        upper = sparse.triu(self.scores, 1)
        return DeviceScores.of_listed(upper.coords, upper.data, 0, users, device)


@dataclass(frozen=True, eq=False)
class Rescaled(ABC):
    """Another scorer's scores on a new scale."""

    scorer: Scorer

    def rows(self, start: int, stop: int) -> np.ndarray:
        return self.of(self.scorer.rows(start, stop))

    def upper_rows(self, start: int, stop: int) -> np.ndarray:
        return self.of(upper_rows(self.scorer, start, stop))

    def pairs(self, i: np.ndarray, j: np.ndarray) -> np.ndarray:
        return self.of(self.scorer.pairs(i, j))

    @abstractmethod
    def of(self, scores: np.ndarray) -> np.ndarray:
        """These raw scores on that scale."""


@dataclass(frozen=True, eq=False)
class Saturated(Rescaled):
    """asinh((score − centre) / unit): linear within a unit, logarithmic beyond it."""

    unit: float
    centre: float = 0.0

    def on(self, users: int, device: str) -> DeviceScores:
        raw = DeviceScores.of(self.scorer, users, device)
        return DeviceScores.computed(_saturated, device, raw, self.centre, self.unit or np.inf)

    def of(self, scores: np.ndarray) -> np.ndarray:
        """These raw scores, saturated. A unit of 0 means that the scores say nothing."""
        if not self.unit:
            return np.zeros(scores.shape)
        return np.arcsinh(np.subtract(scores, self.centre, dtype=np.float64) / self.unit)


@dataclass(frozen=True, eq=False)
class WeightedSum:
    """The sum of weight × score over (weight, scorer) terms."""

    terms: tuple[tuple[float, Scorer], ...]
    likely: Callable[[], np.ndarray] | None = None  # finds the cells of pairs that may score high

    def rows(self, start: int, stop: int) -> np.ndarray:
        return self._total(lambda term: term.rows(start, stop))

    def upper_rows(self, start: int, stop: int) -> np.ndarray:
        return self._total(lambda term: upper_rows(term, start, stop))

    def pairs(self, i: np.ndarray, j: np.ndarray) -> np.ndarray:
        return self._total(lambda term: term.pairs(i, j))

    def on(self, users: int, device: str) -> DeviceScores:
        terms = ((weight, DeviceScores.of(term, users, device)) for weight, term in self.terms)
        return sum_on_device(terms, users, device)

    def _total(self, scores_of: Callable[[Scorer], np.ndarray]) -> np.ndarray:
        parts = (np.multiply(scores_of(term), w, dtype=np.float64) for w, term in self.terms)
        total = reduce(operator.iadd, parts)
        return np.asarray(np.round(total, _SUM_DECIMALS, out=total))


@dataclass(frozen=True, eq=False)
class NamedSum(WeightedSum):
    """A sum that can say what a pair's score rests on. Its `parts` add up to its terms."""

    parts: Parts = ()

    def contributions(self, first: np.ndarray, second: np.ndarray) -> dict[str, np.ndarray]:
        """Each feature's part of some pairs' scores, under a name for a reader."""
        return contributions(self.parts, first, second)


def contributions(parts: Parts, i: np.ndarray, j: np.ndarray) -> dict[str, np.ndarray]:
    """Weight × score of these pairs, by label. Parts with one label are added up."""
    found: dict[str, np.ndarray] = {}
    for label, weight, scorer in parts:
        found[label] = found.get(label, 0.0) + weight * scorer.pairs(i, j).astype(np.float64)
    return found


def on_device(scorer: Scorer, users: int, device: str) -> Scorer:
    """The same scores on a GPU, if they are inner products and there is one with room for them."""
    if isinstance(scorer, ProductScorer) and holds_all_pairs(device, users):
        return scorer.on(users, device)
    return scorer


def sum_on_device(
    terms: Iterable[tuple[float, DeviceScores]], users: int, device: str
) -> DeviceScores:
    """The sum of weight × scores, rounded as `WeightedSum` does. One term is held at a time."""
    total = DeviceScores.of(UserPair(np.zeros(users)), users, device)
    for weight, scores in terms:
        total = DeviceScores.computed(_added, device, total, float(weight), scores)
    return DeviceScores.computed(_rounded, device, total)


@partial(jax.jit, static_argnames="combine")
def _combined(values: jax.Array, combine: Callable[..., jax.Array]) -> jax.Array:
    return combine(values[:, None], values).astype(np.float64)


@jax.jit
def _saturated(scores: jax.Array, centre: jax.Array, unit: jax.Array) -> jax.Array:
    return jnp.arcsinh((scores - centre) / unit)


@jax.jit
def _added(total: jax.Array, weight: jax.Array, scores: jax.Array) -> jax.Array:
    return total + weight * scores


@jax.jit
def _rounded(total: jax.Array) -> jax.Array:
    return total.round(_SUM_DECIMALS)


def root_mean_square(scorer: Scorer, users: int) -> float:
    """The typical size of a score between different users; from evenly spread rows, if many."""
    if users <= _ALL_ROWS_UP_TO:
        if isinstance(scorer, DeviceScores):
            return float(np.sqrt(scorer.mean_square()))
        blocks = row_blocks(users, users, 5 * _CACHED_CELLS)
        uppers = (np.triu(upper_rows(scorer, *block), 1).astype(np.float64) for block in blocks)
        return float(np.sqrt(sum(np.vdot(one, one) for one in uppers) / comb(users, 2)))
    starts = np.linspace(0, users - _STRIP_ROWS, _STRIPS).astype(int).tolist()
    total, rows = 0.0, 0
    for start in starts:
        block = scorer.rows(start, start + _STRIP_ROWS).astype(np.float64)
        np.fill_diagonal(block[:, start:], 0)
        total, rows = total + float(np.vdot(block, block)), rows + len(block)
    return float(np.sqrt(total / (rows * (users - 1))))


# Inner products of listed pairs of rows.


def pair_products(left: np.ndarray, right: np.ndarray, pairs: Pairs) -> np.ndarray:
    """The entries (i[n], j[n]) of left @ rightᵀ."""
    i, j = pairs
    products = np.empty(len(i))
    for start, stop in row_blocks(len(i), left.shape[1], _CACHED_CELLS):
        ends = left.take(i[start:stop], axis=0), right.take(j[start:stop], axis=0)
        products[start:stop] = np.einsum("pk,pk->p", *ends)
    return products


def sparse_pair_products(rows: sparse.csr_array, pairs: Pairs) -> np.ndarray:
    """The entries (i[n], j[n]) of rows @ rowsᵀ."""
    (i, j), (users, items) = pairs, rows.shape
    if _LOOKUP_CELLS_PER_PAIR * len(i) >= max(users * max(items, _LOOKUP_WIDTH), 10 * BLOCK_CELLS):
        return _by_lookup(rows, i, j)
    products, average = np.empty(len(i)), rows.nnz // users + 1
    is_long = np.diff(rows.indptr) > _LONG_ROW * average
    uneven = is_long[i] | is_long[j]
    products[uneven] = _by_lookup(rows, i[uneven], j[uneven])
    even = np.flatnonzero(~uneven)
    for start, stop in row_blocks(len(even), 4 * average):
        some = even[start:stop]
        products[some] = rows[i[some]].multiply(rows[j[some]]).sum(axis=1)
    return products


def _by_lookup(rows: sparse.csr_array, i: np.ndarray, j: np.ndarray) -> np.ndarray:
    """Looks each pair's shorter row up in its longer one, so a very active user costs no more."""
    counts, items = np.diff(rows.indptr), rows.shape[1]
    longer = np.where(counts[i] >= counts[j], i, j)
    order = np.argsort(longer)
    longer, shorter = longer[order], (i + j - longer)[order]
    height = max(1, min(len(counts), BLOCK_CELLS // max(items, _LOOKUP_WIDTH)))
    products, lookup = np.empty(len(i)), np.zeros(height * items)
    starts = height * np.flatnonzero(np.bincount(longer // height))
    # In one search: each would convert all of `longer` to the type of what it looks for.
    lows, highs = np.searchsorted(longer, [starts, starts + height])
    for start, low, high in zip(starts, lows, highs, strict=True):
        block = rows[start : start + height]
        cells = entry_rows(block) * items + block.indices
        lookup[cells] = block.data
        for first, last in row_blocks(high - low, rows.nnz // len(counts)):
            some = slice(low + first, low + last)
            asked = rows[shorter[some]]
            shifts = np.repeat((longer[some] - start) * items, np.diff(asked.indptr))
            parts = (asked.data, asked.indices + shifts, asked.indptr)
            products[order[some]] = sparse.csr_array(parts, (last - first, len(lookup))) @ lookup
        lookup[cells] = 0
    return products


# Rows, sparse or dense.


def above_fill(table: Actions) -> Any:
    """S such that the table is S + fill: CSR when few cells are present, else dense."""
    if not table.is_sparse and 4 * table.entries >= table.values.size:
        return np.subtract(table.values, table.fill, dtype=np.float64)
    cells = table.to_scipy()
    return with_data(cells, cells.data - table.fill)


def scale_columns(matrix: Any, factors: np.ndarray) -> Any:
    """A sparse or dense matrix with column k multiplied by `factors[k]`."""
    if sparse.issparse(matrix):
        return with_data(matrix, matrix.data * factors[matrix.indices])
    return matrix * factors.astype(matrix.dtype)


def scale_rows(matrix: Any, factors: np.ndarray) -> Any:
    """A sparse or dense matrix with row i multiplied by `factors[i]`."""
    if sparse.issparse(matrix):
        return with_data(matrix, matrix.data * np.repeat(factors, np.diff(matrix.indptr)))
    return matrix * factors.astype(matrix.dtype)[:, None]


def unit_rows(matrix: Any) -> Any:
    """A sparse or dense matrix with each row scaled to length 1, unless it is zero."""
    return scale_rows(matrix, reciprocal(np.sqrt((matrix * matrix).sum(axis=1))))


def shrunk_rows(matrix: Any) -> Any:
    """Rows of nearly unit length, but shorter for the users who have little in them."""
    squares = squared_lengths(matrix)
    return scale_rows(matrix, reciprocal(np.sqrt(squares + np.median(squares))))


def squared_lengths(rows: Any) -> np.ndarray:
    """Each row's inner product with itself."""
    return np.asarray((rows * rows).sum(axis=1) if sparse.issparse(rows) else np.vecdot(rows, rows))


def reciprocal(values: np.ndarray) -> np.ndarray:
    """1 / values, and 0 where a value is not positive."""
    return np.divide(1.0, values, out=np.zeros(np.shape(values)), where=values > 0)
