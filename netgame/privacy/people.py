"""`People`: a table in parts that share no person, of which a mechanism sees only sums.

Every stage under user-level DP adds up one bounded vector for each person. So each part can be
summed alone, anywhere, and the noise added once to the total. The terms lie on a grid where sums
are exact, so the total does not depend on the split.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any, Generic, TypeVar

import numpy as np
import pandas as pd
from scipy import sparse

from netgame.data.records import Records

Held = TypeVar("Held")
Made = TypeVar("Made")
Sum = TypeVar("Sum", np.ndarray, pd.Series)


@dataclass(frozen=True, eq=False)
class Parts(Generic[Held]):
    """Something for each part of the people.

    A function that is given here may run in another process. So it is defined at the top of a
    module, logs nothing, draws nothing at random, and treats each person without regard to others.
    """

    held: Sequence[Held]

    def mapped(self, function: Callable[..., Made], *arguments: Any) -> "Parts[Made]":
        """`function(part, *arguments)` for each part."""
        return Parts([function(part, *arguments) for part in self.held])

    def summed(self, function: Callable[..., Sum], *arguments: Any) -> Sum:
        """The sum of `function(part, *arguments)`: arrays by position, or series by their keys."""
        return reduce(_added, (function(part, *arguments) for part in self.held))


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
    def of(cls, records: Records) -> "People":
        """Records that are in memory, as one part."""
        return cls(Parts([records]), records.items, records.times is not None, (*records.extra,))

    def rows(self, width: int, build: Callable[..., sparse.csr_array], *arguments: Any) -> Rows:
        """The matrix that `build(records, *arguments)` makes of each part."""
        return Rows(self.parts.mapped(build, *arguments), width)


def _columns(matrix: sparse.csr_array, kept: np.ndarray) -> sparse.csr_array:
    return matrix[:, kept]


def _added(total: Sum, more: Sum) -> Sum:
    if isinstance(total, pd.Series):
        return total.add(more, fill_value=0)
    return total + more
