"""Sparse matrices on one device: they travel as they are stored, and are made dense there."""

from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from scipy import sparse

from netgame.device.devices import computing_on, find_device, matmul, place

_LEAST_BLOCK = 2**22  # cells


class Entries(NamedTuple):
    """A matrix's entries."""

    rows: jax.Array
    columns: jax.Array
    values: jax.Array


def place_entries(matrix: sparse.csr_array, device: str) -> Entries:
    """A CSR matrix on one device, by rows and in float64. Call it inside `computing_on`."""
    starts, columns = (place(part, device, part.dtype) for part in (matrix.indptr, matrix.indices))
    return Entries(_rows(starts, columns), columns, place(matrix.data, device))


def row_products(matrices: list[Any], device: str) -> jax.Array:
    """The sum of FFᵀ over CSR or dense F, in float64 on one device. Call it inside `computing_on`.

    A block of columns has half the result's cells, so a wide F takes no more of the device.
    """
    height = matrices[0].shape[0]
    total = _zeros(height)
    for matrix in matrices:
        width = min(max(height // 2, _LEAST_BLOCK // height), _power_of_two(matrix.shape[1]))
        for block in column_blocks(matrix, width, device):
            total = _add_products(total, block).block_until_ready()
    return total


def column_blocks(matrix: Any, width: int, device: str) -> Iterator[jax.Array]:
    """A CSR or dense matrix as dense blocks of `width` columns, the last filled up with zeros.

    Sizes are rounded up, so that many matrices share one compiled program.
    """
    height = matrix.shape[0]
    columns = sparse.csc_array(matrix) if sparse.issparse(matrix) else matrix
    for start in range(0, matrix.shape[1], width):
        part = columns[:, start : start + width]
        if sparse.issparse(part) and 4 * part.nnz < height * width:
            cells = part.tocoo()
            padding = 0, _power_of_two(max(cells.nnz, 16 * height)) - cells.nnz
            i, j = (place(np.pad(ends, padding), device, np.int32) for ends in cells.coords)
            yield _dense(Entries(i, j, place(np.pad(cells.data, padding), device)), (height, width))
        else:
            values = part.toarray() if sparse.issparse(part) else part
            yield place(np.pad(values, ((0, 0), (0, width - values.shape[1]))), device)


def pair_sums(
    groups: np.ndarray,
    count: int,
    pairs: tuple[np.ndarray, np.ndarray],
    weights: np.ndarray,
    copies: np.ndarray,
    device: str,
) -> np.ndarray:
    """For each column c of `copies`, each group's total of weight × cᵢcⱼ over its pairs (i, j)."""
    listed = padded(np.array([groups, *pairs], np.int32)), padded(weights), copies
    with computing_on(device):
        found = _pair_sums(*jax.device_put(listed, find_device(device)), _power_of_two(count))
    return np.asarray(jax.device_get(found))[:, :count]


def padded(array: np.ndarray) -> np.ndarray:
    """With zeros added along the last axis, so that few lengths are ever compiled."""
    length = array.shape[-1]
    return np.pad(array, [(0, 0)] * (array.ndim - 1) + [(0, roomy(length) - length)])


def roomy(length: int) -> int:
    """The next power of four above it, and at least 1,024."""
    return 4 ** -(-max(length, 1023).bit_length() // 2)


def _power_of_two(least: int) -> int:
    return 1 << int(least - 1).bit_length()


@jax.jit
def _rows(starts: jax.Array, columns: jax.Array) -> jax.Array:
    numbers = jnp.arange(len(starts) - 1, dtype=np.int32)
    return jnp.repeat(numbers, jnp.diff(starts), total_repeat_length=len(columns))


@partial(jax.jit, static_argnames="size")
def _zeros(size: int) -> jax.Array:
    """Compiled, so that not even the zero is sent."""
    return jnp.zeros((size, size))


@partial(jax.jit, static_argnames="shape")
def _dense(entries: Entries, shape: tuple[int, int]) -> jax.Array:
    return jnp.zeros(shape).at[entries.rows, entries.columns].add(entries.values)


@partial(jax.jit, donate_argnames="total")
def _add_products(total: jax.Array, block: jax.Array) -> jax.Array:
    return total + matmul(block, block.T)


@partial(jax.jit, static_argnames="count")
def _pair_sums(listed: jax.Array, weights: jax.Array, copies: jax.Array, count: int) -> jax.Array:
    groups, first, second = listed
    return jax.ops.segment_sum(weights[:, None] * copies[first] * copies[second], groups, count).T
