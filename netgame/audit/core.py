"""The core of a very large table: the users on whom the costly estimators are run.

The simple methods search the whole table. The users in their best pairs are the core, and the
others rank the pairs among those. No true tie helps to choose it, so this is an attack that
someone could really run, and its guesses are judged against the whole table's ties.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from netgame.audit import panel
from netgame.audit.calibrated import Calibrated
from netgame.data.graph import Graph
from netgame.data.ranking import Scorer, TopList
from netgame.data.table import Actions
from netgame.errors import InputError
from netgame.learn.baselines import (
    Correlation,
    Cosine,
    FromPresence,
    ResourceAllocation,
    Spearman,
    TfIdf,
)
from netgame.learn.estimator import Blockwise, Workspace
from netgame.learn.features import Features
from netgame.learn.registry import METHODS
from netgame.learn.supervised import Informed
from netgame.learn.timed import SameHours, SameMonths
from netgame.limits import memory_budget, require_memory

MOST_USERS, _FEWEST_USERS = 25_000, 6000
_SIMPLE = (FromPresence, Correlation, Cosine, Spearman, SameHours, SameMonths)
# What an audit takes, in bytes: at any size, for the whole table, and for the core.
# They lie above the peaks that `benchmarks.scale` and `benchmarks.large_audit` give.
_AT_ANY_SIZE = 0.9e9
_FOR_A_SEARCH, _MOST_FOR_A_SEARCH = 150.0, 0.15e9  # for each record, until it works in blocks
_FOR_AN_ENTRY, _FOR_A_USER, _FOR_A_DENSE_CELL = 230.0, 1500.0, 60.0
_FOR_A_CORE_ENTRY, _FOR_A_CORE_USER = 700.0, 46_000.0


def is_costly(estimator: Any) -> bool:
    """Whether it is run on the core alone. The noise-aware estimators are as cheap as a product."""
    if isinstance(estimator, Calibrated) or not hasattr(estimator, "fit"):
        return True
    return getattr(estimator, "name", "") in METHODS and not isinstance(estimator, _SIMPLE)


def core_room(workspace: Workspace) -> float:
    """The bytes that are left for the core. A table that leaves too few is refused."""
    table, users = workspace.actions, workspace.shape[0]
    records = max(table.entries, len(workspace.records or ()))
    each = _FOR_AN_ENTRY if table.is_sparse else _FOR_A_DENSE_CELL
    whole = _AT_ANY_SIZE + each * records + _FOR_A_USER * users
    whole += min(_FOR_A_SEARCH * records, _MOST_FOR_A_SEARCH)
    require_memory(
        whole + _core_bytes(table).mean() * min(users, _FEWEST_USERS),
        f"An audit of {users:,} users with {records:,} records",
        "Audit a part of the users, such as those of one region.",
    )
    return memory_budget() - whole


def needs_core(table: Actions, room: float) -> bool:
    """Whether the costly estimators would take too long on all users, or too much memory."""
    return table.shape[0] > MOST_USERS or _core_bytes(table).sum() > room


class Core:
    """Some of a table's users, and the workspaces that hold only them."""

    def __init__(self, users: np.ndarray) -> None:
        self.users = np.sort(users)  # positions in the whole table
        self._first: tuple[Workspace, Workspace] | None = None  # the whole one, and the core's

    @classmethod
    def chosen(cls, lists: Sequence[TopList], table: Actions, room: float) -> "Core":
        """The users in the best pairs of each list, and in those that many lists rank high.

        Half the places go to each kind. The most active users take any that are left.
        """
        users, costs = table.shape[0], _core_bytes(table)
        cells = np.concatenate([top.cells for top in lists])
        ranks = np.concatenate([_ranks(top.scores) for top in lists])
        distinct, which = np.unique(cells, return_inverse=True)
        jointly = _ranks(np.bincount(which, np.log(lists[0].length / ranks))) / len(lists)
        best = np.full(users, np.inf)
        for ends in np.divmod(np.r_[cells, distinct], users):
            np.minimum.at(best, ends, np.r_[ranks, jointly])
        order = np.lexsort((-costs, best))[:MOST_USERS]
        return cls(order[: max(costs[order].cumsum().searchsorted(room), 2)])

    def jobs(self, whole: Workspace, estimators: Mapping[str, Any]) -> dict[str, panel.Fit]:
        """A way to fit each estimator to the core's part of a table."""
        workspace = self._workspace(whole)

        def on_core(fit: panel.Fit) -> panel.Fit:
            return lambda: CoreFit(fit(), self.users, workspace)

        def refusing(reason: str) -> panel.Fit:
            def fit() -> Scorer:
                raise panel.UnsuitedError(reason)

            return fit

        suited, jobs = {}, {}
        for name, estimator in estimators.items():
            try:
                suited[name] = self._restricted(estimator, whole)
            except InputError as error:  # too few of the known ties are in the core
                jobs[name] = refusing(str(error))
        fits = panel.jobs_for(workspace, suited)
        return jobs | {name: on_core(fit) for name, fit in fits.items()}

    def _restricted(self, estimator: Any, whole: Workspace) -> Any:
        """An estimator that learns from ties gets the core's, and what the whole table tells."""
        if not isinstance(estimator, Calibrated | Informed):
            return estimator
        extra = estimator.extra
        if whole.actions.is_sparse:
            extra += tuple(_OfWhole(one, whole, self.users) for one in _BY_RARITY)
        if isinstance(estimator, Calibrated):
            return replace(estimator, truth=estimator.truth[self.users], extra=extra)
        known: Graph = estimator.known
        inside = known.users.isin(whole.actions.users[self.users])
        return replace(estimator, known=known[inside], extra=extra)

    def _workspace(self, whole: Workspace) -> Workspace:
        """The first is kept, and lends its features to one that differs only in its times."""
        if self._first is not None and self._first[0] is whole:
            return self._first[1]
        table, records = whole.actions, whole.records
        values = table.values[self.users]
        items = np.arange(table.shape[1])
        if table.is_sparse and values.nnz:
            items = np.flatnonzero(np.bincount(values.indices))
        if records is not None:
            rows, columns = _places(self.users, table.shape[0]), _places(items, table.shape[1])
            records = records.take((rows[records.rows] >= 0) & (columns[records.columns] >= 0))
            places = {"rows": rows[records.rows], "columns": columns[records.columns]}
            ids = {"users": table.users[self.users], "items": table.items[items]}
            records = replace(records, **places, **ids)
        part = replace(
            table, values=values[:, items], users=table.users[self.users], items=table.items[items]
        )
        settings: dict[str, Any] = {"device": whole.device, "progress": whole.progress}
        workspace = Workspace(part, records=records, is_shared=True, **settings)
        workspace.keeps_all = True
        if self._first is None:
            self._first = whole, workspace
        elif self._first[0].actions is table:
            first = self._first[1]
            workspace.cached(Features.names, lambda: Features.of(first))
        return workspace


@dataclass(frozen=True, eq=False)
class CoreFit:
    """A ranking of the core's pairs, by position in the core. The evaluator lists its best."""

    scorer: Scorer
    users: np.ndarray
    workspace: Workspace

    def rows(self, start: int, stop: int) -> np.ndarray:
        return self.scorer.rows(start, stop)

    def pairs(self, i: np.ndarray, j: np.ndarray) -> np.ndarray:
        return self.scorer.pairs(i, j)


_BY_RARITY = (ResourceAllocation(), TfIdf())


@dataclass(frozen=True, eq=False)
class _OfWhole(Blockwise):
    """The core's scores by the whole table, in which alone an item's rarity shows."""

    estimator: ResourceAllocation | TfIdf
    whole: Workspace
    users: np.ndarray
    name: ClassVar[str] = "shared rare items"

    def fit(self, workspace: Workspace) -> Scorer:
        return self.estimator.fit(self.whole).among(self.users)


def _core_bytes(table: Actions) -> np.ndarray:
    """What each user would take in the core."""
    if table.is_sparse:
        return _FOR_A_CORE_USER + _FOR_A_CORE_ENTRY * np.diff(table.values.indptr)
    return np.full(table.shape[0], _FOR_A_CORE_USER + _FOR_A_DENSE_CELL * table.shape[1])


def _ranks(scores: np.ndarray) -> np.ndarray:
    """For each score, how many are at least as high."""
    return np.sort(-scores).searchsorted(-scores, "right")


def _places(chosen: np.ndarray, count: int) -> np.ndarray:
    """For each of `count` positions, its place among the chosen ones, or -1."""
    places = np.full(count, -1, np.int32)
    places[chosen] = np.arange(len(chosen))
    return places
