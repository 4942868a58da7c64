"""What an estimator is, what it is given, and how it is run.

An `Estimator` is frozen settings. Its `fit` takes a `Workspace`, which holds one table and caches
what estimators derive from it, and returns a `Scorer`.
"""

from __future__ import annotations

import os
from collections import OrderedDict
from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Protocol, TypeVar

import numpy as np

from netgame.data.arrays import with_data
from netgame.data.ranking import RankedTies, Scorer
from netgame.data.records import Records
from netgame.data.table import Actions
from netgame.device.devices import device_for, require_room
from netgame.errors import InputError
from netgame.feedback import Progress, no_progress
from netgame.learn.registry import method_option
from netgame.learn.scores import on_device
from netgame.limits import BLOCK_CELLS, memory_budget
from netgame.options import option

_CACHE_SHARE = 0.1  # of the memory budget
_GPU_PAYS_ABOVE = 4000  # users
_Cached = TypeVar("_Cached")


class Estimator(Protocol):
    """Frozen settings that turn a table into scores for pairs of users."""

    @property
    def name(self) -> str:
        """The name in `--method` and in results."""

    def cost(self, shape: tuple[int, int]) -> Cost:
        """What a fit to a table of this shape needs."""

    def transform_for(self, workspace: Workspace) -> str:
        """The transform that `fit` applies to this table."""

    def fit(self, workspace: Workspace) -> Scorer:
        """Learn the scores."""


class Blockwise:
    """The usual `cost` and `transform_for`: scores are made in blocks, from the values as they are.

    An estimator with a `transform` setting names its default in `_usual_transform`.
    """

    _usual_transform: ClassVar[str] = "none"

    def cost(self, shape: tuple[int, int]) -> Cost:
        return blocked_cost(shape)

    def transform_for(self, workspace: Workspace) -> str:
        return workspace.choose_transform(getattr(self, "transform", None), self._usual_transform)


@dataclass(frozen=True)
class Cost:
    """Rough needs of a fit, known from the table's shape alone."""

    memory: float  # bytes
    operations: float  # floating-point operations, scoring every pair included
    on_device: float = 0.0  # of those bytes; where there are any, the device does the operations


class Workspace:
    """What every estimator sees. It never holds the true ties.

    `records` are those that the table was merged from, on the same users and items.
    """

    def __init__(
        self,
        actions: Actions | Records,
        *,
        records: Records | None = None,
        device: str = "auto",
        progress: Progress = no_progress,
        checkpoint: str | os.PathLike[str] | None = None,
        is_shared: bool = False,
    ) -> None:
        if isinstance(actions, Records):
            records, actions = actions, Actions.merged(actions)
        if actions.shape[0] < 2:
            raise InputError(
                "The table has one user, and a tie needs two. Check that the first column holds "
                f"the users, or name the columns with {option('columns')}."
            )
        if records is not None and not (
            records.users.equals(actions.users) and records.items.equals(actions.items)
        ):
            raise InputError(
                "The records and the table differ in their ids. Merge one from the other."
            )
        self.actions, self.records = actions, records
        self.device = device_for_table(device, actions.shape[0])
        self.checkpoint = checkpoint  # a file in which a long fit saves its rounds
        self.is_shared = is_shared  # by several attackers, so that keeping the features pays
        self.progress = progress
        self.keeps_all = False  # whether its owner has set memory aside for all that is cached
        self._cache: OrderedDict[Hashable, Any] = OrderedDict()

    @property
    def shape(self) -> tuple[int, int]:
        """(users, items)."""
        return self.actions.shape

    @property
    def has_times(self) -> bool:
        """Whether some record says when."""
        times = None if self.records is None else self.records.times
        return times is not None and bool(np.isfinite(times).any())

    def lacks(self, need: str) -> str | None:
        """What is missing, in a sentence, if the table has no "times" or no "context"."""
        if need == "times" and not self.has_times:
            return "The table has no times."
        if need == "context" and not (self.records is not None and self.records.extra):
            return "No further column, such as a place or category, was named."
        return None

    def require(self, need: str) -> Records:
        """The records, for a method that cannot do without their "times" or "context"."""
        if self.lacks(need) or self.records is None:
            raise InputError(
                f"{self.lacks(need)} Give records that have such a column, or use "
                f"{method_option('haunts')}."
            )
        return self.records

    def timed_records(self) -> Records:
        """The records that have a time."""
        records = self.require("times")
        assert records.times is not None
        known = np.isfinite(records.times)
        return records if known.all() else records.take(known)

    def choose_transform(self, wanted: str | None, usual: str) -> str:
        """`wanted` if given; else `usual`, unless the values are negative or transformed."""
        if wanted is not None:
            return wanted
        has_negatives = min(self.actions.values.min(), self.actions.fill) < 0
        return "none" if has_negatives or self.actions.transform != "none" else usual

    def table(self, transform: str) -> Actions:
        """The transformed table."""
        return self.cached(("table", transform), lambda: self.actions.transformed(transform))

    def presence(self) -> Any:
        """A users × items matrix, CSR or dense, with 1 in every cell that is present."""
        return self.cached("presence", self._find_presence)

    def fitted(self, estimator: Any) -> Any:
        """An estimator's scorer for this table, fitted once however many others build on it."""
        return self.cached(("fit", estimator), lambda: estimator.fit(self))

    def popularity(self) -> np.ndarray:
        """How many users have each item."""
        return self.cached("popularity", lambda: self.presence().sum(axis=0, dtype=np.float64))

    @property
    def share_present(self) -> float:
        """The share of the table's cells that are present."""
        return float(self.popularity().mean() / self.shape[0])

    @property
    def is_sparse(self) -> bool:
        """Whether under a quarter are, so that the table is one of records and no equilibrium."""
        return self.share_present < 1 / 4

    def cached(self, key: Hashable, build: Callable[[], _Cached]) -> _Cached:
        """`build()`, kept for the next caller. The least recently used go first."""
        if key not in self._cache:
            self._cache[key] = build()
        if self.keeps_all:
            return self._cache[key]
        self._cache.move_to_end(key)
        room = _CACHE_SHARE * memory_budget()
        while len(self._cache) > 1 and _size(tuple(self._cache.values()), set()) > room:
            self._cache.popitem(last=False)
        return self._cache[key]

    def clear(self) -> None:
        """Free what was kept. It refers back to this workspace, so Python would be slow to."""
        self._cache.clear()

    def _find_presence(self) -> Any:
        values = self.actions.values
        if self.actions.is_sparse or 4 * self.actions.entries < values.size:
            cells = self.actions.to_scipy()
            return with_data(cells, np.ones(cells.nnz))
        return (values != self.actions.fill).astype(np.float32)


def device_for_table(device: str, users: int) -> str:
    """Where the work on a table of so many users is done."""
    return device_for(device, is_large=users > _GPU_PAYS_ABOVE)


def fit_estimator(estimator: Estimator, workspace: Workspace) -> RankedTies[Any]:
    """Run an estimator on a workspace, refusing first what cannot fit in memory."""
    (users, items), cost = workspace.shape, cost_in(workspace, estimator)
    require_room(
        cost.memory,
        cost.on_device,
        workspace.device,
        f"{estimator.name} on {users:,} users × {items:,} items",
        f"Use {method_option('hnl')} at its default settings, {method_option('adamic-adar')} or "
        f"{method_option('correlation')}, which need no array of all pairs, or keep fewer users.",
    )
    transform, scorer = estimator.transform_for(workspace), workspace.fitted(estimator)
    scorer = on_device(scorer, users, workspace.device)
    return RankedTies(workspace.actions.users, scorer, estimator.name, transform)


def cost_in(workspace: Workspace, estimator: Any) -> Cost:
    """The cost on the workspace's device, which can decide between every pair and candidates."""
    if hasattr(estimator, "uses_candidates"):
        is_on = estimator.uses_candidates(workspace.shape, workspace.device, workspace.is_sparse)
        estimator = replace(estimator, candidates="on" if is_on else "off")
    return estimator.cost(workspace.shape)


def blocked_cost(shape: tuple[int, int]) -> Cost:
    """The cost of scores that are made a block of rows at a time."""
    return Cost(memory=40.0 * min(BLOCK_CELLS, shape[0] ** 2), operations=100.0 * shape[0] ** 2)


def _size(value: Any, seen: set[int]) -> int:
    """Bytes in the arrays that a value holds. One that several share counts once."""
    if id(value) in seen or isinstance(value, Workspace | Records) or callable(value):
        return 0
    seen.add(id(value))
    if isinstance(value, np.ndarray):
        return value.nbytes
    parts = value if isinstance(value, tuple) else getattr(value, "__dict__", {}).values()
    return sum(_size(part, seen) for part in parts)
