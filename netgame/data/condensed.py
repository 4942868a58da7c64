"""The scores of all pairs as one vector, in the order of SciPy's condensed distance matrices."""

from dataclasses import dataclass
from functools import cached_property
from math import comb

import numpy as np
from numpy.typing import DTypeLike

from netgame.data.ranking import Pairs, Scorer, upper_rows
from netgame.limits import row_blocks

_CELLS_AT_ONCE = 500_000


@dataclass(frozen=True, eq=False)
class Condensed:
    """Each pair i < j once, by i and then j. With a `unit`, the values count so many of those."""

    values: np.ndarray
    users: int
    unit: float | None = None

    @classmethod
    def of(cls, scorer: Scorer, users: int, dtype: DTypeLike | None = None) -> "Condensed":
        """Another scorer's scores, computed once. Unless told, float32 stays so."""
        if isinstance(scorer, cls) and scorer.unit is None:
            return scorer
        if dtype is None:
            first = scorer.pairs(np.array([0]), np.array([1]))
            dtype = np.float32 if first.dtype == np.float32 else np.float64
        values, done = np.empty(comb(users, 2), dtype), 0
        for start, stop in row_blocks(users, users, _CELLS_AT_ONCE):
            for own, row in enumerate(upper_rows(scorer, start, stop)):
                later = row[own + 1 :]
                values[done : done + len(later)] = later
                done += len(later)
        return cls(values, users)

    def rows(self, start: int, stop: int) -> np.ndarray:
        block = np.empty((stop - start, self.users), self.values.dtype)
        for user, row in enumerate(block, start):
            row[:user], row[user] = self.values[self._offsets[:user] + user], 0
            row[user + 1 :] = self._later(user)
        return self.scaled(block)

    def upper_rows(self, start: int, stop: int) -> np.ndarray:
        """As `upper_rows` in ranking.py, but with zeros below the diagonal, which nothing reads."""
        block = np.zeros((stop - start, self.users - start), self.values.dtype)
        for own, row in enumerate(block):
            row[own + 1 :] = self._later(start + own)
        return self.scaled(block)

    def pairs(self, i: np.ndarray, j: np.ndarray) -> np.ndarray:
        return self.scaled(self.values.take(self.places(i, j), mode="clip"))

    def places(self, i: np.ndarray, j: np.ndarray) -> np.ndarray:
        """Where these pairs are in `values`."""
        return np.asarray(self._offsets.take(np.minimum(i, j)) + np.maximum(i, j))

    def pairs_at(self, places: np.ndarray) -> Pairs:
        """The pairs at these places."""
        i = np.searchsorted(self._offsets + np.arange(self.users), places) - 1
        return i, places - self._offsets[i]

    def scaled(self, values: np.ndarray) -> np.ndarray:
        """The scores that some of the values stand for."""
        return values if self.unit is None else np.multiply(values, self.unit, dtype=np.float32)

    def _later(self, user: int) -> np.ndarray:
        offset = self._offsets[user]
        return self.values[offset + user + 1 : offset + self.users]

    @cached_property
    def _offsets(self) -> np.ndarray:
        """The pair i < j is at i's offset plus j."""
        i = np.arange(self.users)
        return i * self.users - (i + 1) * (i + 2) // 2


def sort_in_place(scores: np.ndarray) -> np.ndarray:
    """The scores, ascending. It is quick where most have the lowest, by sharing nothing."""
    lowest = scores.min(initial=np.inf)
    if 3 * np.count_nonzero(is_higher := scores != lowest) < len(scores):
        higher = np.sort(scores[np.flatnonzero(is_higher)])
        scores[:], scores[len(scores) - len(higher) :] = lowest, higher
    else:
        scores.sort()
    return scores
