"""The dependencies among nearly independent rows, by pivoted Cholesky and not by an SVD.

A Gram matrix has only half of the rows' digits. So it only proposes the dependencies, which are
then refined and measured on the rows themselves, and it speaks for no tiny singular value.
"""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg

from netgame.game.lanczos import lowest

_LEAST_PIVOT, _LEAST_EIGENVALUE = 1e-11, 1e-12  # of the Gram matrix, over its largest entry
_MOST_DEPENDENT = 0.25  # of the rows
_REFINEMENTS = 3


class Dependencies(NamedTuple):
    """An orthonormal basis of the v with vᵀA ≈ 0, and the singular values either side of it."""

    basis: np.ndarray
    misfit: float  # no singular value that the basis stands for is larger
    least_kept: float  # no other is smaller


def clear_dependencies(rows: Any, gram: np.ndarray) -> Dependencies | None:
    """Those of dense or sparse `rows`, whose `gram` is overwritten. None if it cannot tell them."""
    size, scale = len(gram), gram.diagonal().max()
    factor, pivots, rank, _ = linalg.lapack.dpstrf(gram.T, _LEAST_PIVOT * scale, overwrite_a=True)
    if size - rank > _MOST_DEPENDENT * size:
        return None
    kept, spare = pivots[:rank] - 1, pivots[rank:] - 1
    factor = np.asfortranarray(factor[:rank, :rank])
    solve = partial(linalg.cho_solve, (factor, False), check_finite=False)
    least = -1 / lowest(lambda x: -solve(x), rank)[0]
    if least < _LEAST_EIGENVALUE * scale:
        return None
    basis = np.zeros((size, len(spare)))
    if not len(spare):
        return Dependencies(basis, 0.0, least**0.5)
    basis[spare] = np.eye(len(spare))
    for _ in range(_REFINEMENTS):
        basis[kept] -= solve((rows @ (rows.T @ basis))[kept])
        basis = np.linalg.qr(basis)[0]
    return Dependencies(basis, float(np.linalg.norm(rows.T @ basis)), least**0.5)
