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

from netgame.data.parts import Parts, SplitRecords, Workers
from netgame.data.records import Records
from netgame.privacy.id_lists import parts_on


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
    size: int  # the number of records, which only a check of memory may use

    @classmethod
    def of(cls, records: Records, workers: Workers | None = None) -> "People":
        """Records in memory, as one part. No user's id is needed, and so none goes to a worker."""
        part = replace(records, users=pd.RangeIndex(len(records.users)))
        parts = Parts([part], workers or Workers())
        return cls(parts, part.items, part.times is not None, (*part.extra,), len(part))

    @classmethod
    def of_split(
        cls, split: SplitRecords, users: pd.Index | None, items: pd.Index, workers: Workers | None
    ) -> "People":
        """Records on disk, less those outside the public lists."""
        workers = workers or Workers()
        with workers.progress() as progress:
            parts = Parts(parts_on(split, users, items, progress), workers)
        return cls(parts, items, split.parts[0].times is not None, split.extra, len(split))

    def rows(self, width: int, build: Callable[..., sparse.csr_array], *arguments: Any) -> Rows:
        """The matrix that `build(records, *arguments)` makes of each part."""
        return Rows(self.parts.mapped(build, *arguments), width)


def _columns(matrix: sparse.csr_array, kept: np.ndarray) -> sparse.csr_array:
    return matrix[:, kept]
