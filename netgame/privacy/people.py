"""`People`: a table in parts that share no person, of which a mechanism sees only sums.

Every stage under user-level DP adds up one bounded vector for each person. So each part can be
summed alone, anywhere, and the noise added once to the total. The terms lie on a grid where sums
are exact, so the total does not depend on the split.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from netgame.data.parts import Parts, Workers
from netgame.data.records import Records
from netgame.data.spill import Spill


@dataclass(frozen=True, eq=False)
class Rows:
    """A sparse matrix in parts, with a row for each person."""

    parts: Parts[sparse.csr_array]
    width: int

    def columns(self, kept: np.ndarray) -> "Rows":
        """The same people, with only the columns at these positions."""
        return Rows(self.parts.mapped(_columns, kept), len(kept))

    def summed(self, function: Callable[..., np.ndarray], *arguments: Any) -> np.ndarray:
        """The sum over the parts of `function(matrix, *arguments)`."""
        return self.parts.summed(function, *arguments)


@dataclass(frozen=True, eq=False)
class People:
    """Records in parts, with all of one person's in the same part."""

    parts: Parts[Records]
    items: pd.Index  # to which the `columns` of every part point
    has_times: bool
    extra: tuple[str, ...]  # the names of the further columns

    @classmethod
    def of(
        cls,
        parts: Records | Spill[Records],
        items: pd.Index | None = None,
        workers: Workers | None = None,
    ) -> "People":
        """Records in memory, as one part; or parts on disk with their `items`."""
        held: list[Records] | Spill[Records]
        if isinstance(parts, Records):  # no user's id is needed, and so none goes to a worker
            held = [replace(parts, users=pd.RangeIndex(len(parts.users)))]
        else:
            held = parts
        first = held[0]
        names = first.items if items is None else items
        return cls(
            Parts(held, workers or Workers()), names, first.times is not None, (*first.extra,)
        )

    def rows(self, width: int, build: Callable[..., sparse.csr_array], *arguments: Any) -> Rows:
        """The matrix that `build(records, *arguments)` makes of each part."""
        return Rows(self.parts.mapped(build, *arguments), width)


def _columns(matrix: sparse.csr_array, kept: np.ndarray) -> sparse.csr_array:
    return matrix[:, kept]
