"""What follows from the sizes of P and S alone."""

from bisect import bisect_left
from dataclasses import dataclass
from math import comb

import numpy as np


@dataclass(frozen=True)
class Groups:
    """How many users are in P only (x), in both (y), in S only (t) and in neither (r)."""

    x: int
    y: int
    t: int
    r: int

    @classmethod
    def of(cls, has_benefits: np.ndarray, in_subgraph: np.ndarray) -> "Groups":
        r, t, x, y = np.bincount(2 * has_benefits + in_subgraph, minlength=4).tolist()
        return cls(x, y, t, r)

    @property
    def known(self) -> int:
        """Pairs inside S."""
        return comb(self.y + self.t, 2)

    @property
    def unknowns(self) -> int:
        """Pairs that touch P and are not inside S: the reduced system's columns."""
        return comb(self.x, 2) + self.x * (self.y + self.t + self.r) + self.y * self.r

    @property
    def uncovered(self) -> int:
        """Pairs that neither touch P nor lie inside S. No equation holds them."""
        return comb(self.r, 2) + self.r * self.t

    def generic_nullity(self, games: int) -> int:
        """The null space's dimension when any m rows of A have rank min(m, games)."""
        x, y, r, u = self.x, self.y, self.r, self.t + self.r

        def dependencies(rows: int) -> int:
            return max(0, rows - games)

        d, d2 = dependencies(x + u) - dependencies(u), dependencies(x + r) - dependencies(r)
        w = dependencies(x + y + u) - dependencies(x + u)
        return x * dependencies(u) + y * dependencies(r) + max(0, comb(d + 1, 2) + d2 * w - x)

    def fewest_games(self) -> int:
        """The fewest games at which generic actions give the reduced system full rank."""
        users = self.x + self.y + self.t + self.r
        return bisect_left(range(users + 1), True, key=lambda k: self.generic_nullity(k) == 0)
