"""Inner products of users' rows, a block at a time: the engine of every similarity score."""

from typing import Any

import numpy as np
from scipy import sparse

from netgame.core.actions import Actions
from netgame.core.arrays import with_data
from netgame.core.limits import memory_budget, row_blocks

# An item held by p users costs p² slow sparse operations or N² fast dense ones.
_DENSE_POPULARITY = 1 / 12
# Sums of the same terms in another order must still tie, so scores are rounded.
_DECIMALS = 10


class RowProducts:
    """FFᵀ for a sparse or dense users × features matrix F, never formed whole."""

    def __init__(self, features: Any) -> None:
        users = features.shape[0]
        if sparse.issparse(features):
            holders = np.bincount(features.indices, minlength=features.shape[1])
            popular = holders > _DENSE_POPULARITY * users
            if 8.0 * users * popular.sum() > memory_budget() / 10:
                popular[:] = False
            self._dense, self._sparse = features[:, popular].toarray(), features[:, ~popular]
        else:
            self._dense, self._sparse = features, sparse.csr_array((users, 0))
        self._transposed = sparse.csr_array(self._sparse.T)

    def rows(self, start: int, stop: int) -> np.ndarray:
        """Rows `start` to `stop` of FFᵀ."""
        block = np.asarray(self._dense[start:stop] @ self._dense.T, dtype=np.float64)
        if self._sparse.nnz:
            block += (self._sparse[start:stop] @ self._transposed).toarray()
        return block

    def pairs(self, i: np.ndarray, j: np.ndarray) -> np.ndarray:
        """The entries (i[n], j[n]) of FFᵀ."""
        products = np.empty(len(i))
        width = self._dense.shape[1] + self._sparse.nnz // self._sparse.shape[0]
        for start, stop in row_blocks(len(i), width):
            a, b = i[start:stop], j[start:stop]
            products[start:stop] = np.einsum("pk,pk->p", self._dense[a], self._dense[b])
            products[start:stop] += self._sparse[a].multiply(self._sparse[b]).sum(axis=1)
        return products


class ProductScorer:
    """Scores FFᵀ − vvᵀ. The vector v lets sparse rows be centred without making them dense."""

    def __init__(self, features: Any, offset: np.ndarray | None = None) -> None:
        self._products, self._offset = RowProducts(features), offset

    def rows(self, start: int, stop: int) -> np.ndarray:
        block = self._products.rows(start, stop)
        if self._offset is not None:
            block -= np.outer(self._offset[start:stop], self._offset)
        return np.round(block, _DECIMALS, out=block)

    def pairs(self, i: np.ndarray, j: np.ndarray) -> np.ndarray:
        scores = self._products.pairs(i, j)
        if self._offset is not None:
            scores -= self._offset[i] * self._offset[j]
        return np.round(scores, _DECIMALS)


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


def reciprocal(values: np.ndarray) -> np.ndarray:
    """1 / values, and 0 where a value is not positive."""
    return np.divide(1.0, values, out=np.zeros(np.shape(values)), where=values > 0)
