"""Some columns of a table less its effects. A sparse table stays sparse, beside a few means."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from netgame.limits import row_blocks

CACHED_CELLS = 500_000


@dataclass(frozen=True, eq=False)
class Block:
    """The users × items matrix `cells` + `left` @ `right`ᵀ. Dense cells have no second term."""

    cells: Any
    left: np.ndarray
    right: np.ndarray

    @classmethod
    def of(cls, cells: Any) -> "Block":
        return cls(cells, np.zeros((cells.shape[0], 0)), np.zeros((cells.shape[1], 0)))

    def less_outer(self, by_user: np.ndarray, by_item: np.ndarray) -> "Block":
        """Less the outer product of these vectors."""
        if not sparse.issparse(self.cells):
            return Block.of(self.cells - np.outer(by_user, by_item))
        return Block(self.cells, np.c_[self.left, -by_user], np.c_[self.right, by_item])

    def without(self, direction: np.ndarray) -> "Block":
        """Each column less its part along this unit vector."""
        along = direction @ self.cells + self.right @ (direction @ self.left)
        return self.less_outer(direction, along)

    def less(self, factor: float, other: "Block") -> "Block":
        """Less a multiple of another block."""
        left, right = np.c_[self.left, -factor * other.left], np.c_[self.right, other.right]
        return Block(self.cells - factor * other.cells, left, right)

    def through(self, weights: sparse.csr_array) -> "Block":
        """`weights` @ this."""
        return Block(weights @ self.cells, weights @ self.left, self.right)

    def by_item(self, other: "Block") -> np.ndarray:
        """Each column's inner product with the other block's."""
        return self._transposed().by_user(other._transposed())

    def by_user(self, other: "Block") -> np.ndarray:
        """Each row's inner product with the other block's."""
        mixed = self.cells @ other.right + self.left @ (self.right.T @ other.right)
        rest = np.vecdot(mixed, other.left) + np.vecdot(other.cells @ self.right, self.left)
        return np.asarray(_row_dots(self.cells, other.cells) + rest)

    def by_pair(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """The inner products of these pairs of rows."""
        mixed = self.cells @ self.right + self.left @ (self.right.T @ self.right) / 2
        products = np.empty(len(first))
        width = self.cells.size // len(mixed) + self.left.shape[1]
        for start, stop in row_blocks(len(first), width, CACHED_CELLS):
            i, j = first[start:stop], second[start:stop]
            rest = _row_dots(mixed[i], self.left[j]) + _row_dots(mixed[j], self.left[i])
            products[start:stop] = _row_dots(self.cells[i], self.cells[j]) + rest
        return products

    def _transposed(self) -> "Block":
        return Block(self.cells.T, self.right, self.left)


def _row_dots(one: Any, other: Any) -> np.ndarray:
    if sparse.issparse(one):
        return np.asarray(one.multiply(other).sum(axis=1))
    return np.asarray(np.einsum("ik,ik->i", one, other))
