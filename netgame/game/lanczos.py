"""Lanczos' iteration: a large symmetric matrix, as one starting array sees it, in a few rows.

The basis is never stored. It is made a second time to add up a combination of its members.
"""

from collections.abc import Iterator

import numpy as np
from scipy.linalg import eigh_tridiagonal

from netgame.game.conjugate import Product

MOST_STEPS = 3000
_TOLERANCE = 1e-11
_CHECKS_APART = 1.2  # the factor by which the steps grow between two approximations


class Lanczos:
    """The iteration from `start`, which is not zero. Its columns count as one long vector."""

    def __init__(self, product: Product, start: np.ndarray) -> None:
        self._product, self._start = product, start
        largest = float(np.abs(start).max())
        self.length = largest * float(np.linalg.norm(start / largest))
        self._diagonal: list[float] = []
        self._beside: list[float] = []

    def approximations(self, lowest_only: bool = False) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """The eigenvalues and eigenvectors of the small matrix, as it grows."""
        due, wanted = 0.0, "i" if lowest_only else "a"
        for steps, (_, diagonal, beside) in enumerate(self._steps(), 1):
            self._diagonal.append(diagonal)
            self._beside.append(beside)
            if steps >= due or steps == MOST_STEPS or self.has_converged(np.ones(1)):
                due = _CHECKS_APART * steps
                yield eigh_tridiagonal(self._diagonal, self._beside[:-1], False, wanted, (0, 0))

    def has_converged(self, shares: np.ndarray) -> bool:
        """Whether the small matrix acts on this combination as the large one does."""
        size = np.abs(shares).max() * max(map(abs, self._diagonal))
        return bool(self._beside[-1] * abs(shares[-1]) <= _TOLERANCE * size)

    def combination(self, shares: np.ndarray) -> np.ndarray:
        """The sum of each member of the basis times its share."""
        total = np.zeros(self._start.shape)
        for share, (member, _, _) in zip(shares, self._steps(), strict=False):
            total += share * member
        return total

    def _steps(self) -> Iterator[tuple[np.ndarray, float, float]]:
        member = self._start / self.length
        previous, beside = np.zeros(member.shape), 0.0
        for _ in range(MOST_STEPS):
            following = self._product(member)
            following -= beside * previous
            diagonal = float(np.vdot(following, member))
            following -= diagonal * member
            beside = float(np.linalg.norm(following))
            yield member, diagonal, beside
            following /= beside
            previous, member = member, following


def lowest(product: Product, size: int, enough: float = -np.inf) -> tuple[float, np.ndarray]:
    """The lowest eigenvalue and its unit vector; on a long chain, to some six digits only.

    It stops early once the eigenvalue is known to be no more than `enough`.
    """
    lanczos = Lanczos(product, np.random.default_rng(0).standard_normal(size))
    for values, vectors in lanczos.approximations(lowest_only=True):
        if values[0] <= enough or lanczos.has_converged(vectors[:, 0]):
            break
    vector = lanczos.combination(vectors[:, 0])
    return float(values[0]), vector / np.linalg.norm(vector)
