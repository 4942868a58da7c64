"""The features of pairs and of users in a table, on scales at which they can be added up.

A pair feature is a `Scorer`, and a user feature a number for each user. None depends on the unit of
the table's values, and on a large table none needs an N × N array. `kind_model.py` weighs them by
the kind of platform. `combined.py` adds them up with fixed weights and `supervised.py` with learned
ones, most of them saturated: asinh(score / its root mean square).
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from scipy import sparse, special

from netgame.data.arrays import entry_rows, with_data
from netgame.data.device_scores import all_on_device
from netgame.data.ranking import Scorer, graph_cells
from netgame.learn.baselines import Correlation, ResourceAllocation
from netgame.learn.censored import Censored
from netgame.learn.estimator import Workspace
from netgame.learn.neighbours import (
    best_matches,
    closest,
    directions,
    match_totals,
    normalised,
    strongest,
    within_two_steps,
)
from netgame.learn.scores import (
    NamedSum,
    ProductScorer,
    Saturated,
    SparseScores,
    UserPair,
    reciprocal,
    root_mean_square,
    scale_columns,
    scale_rows,
    shrunk_rows,
    unit_rows,
)
from netgame.learn.timed import SameDays, SameHours, SameMonths, SameSeasons

# The features' names, by what they read. Those of pairs are properties of `Features`.
FROM_FULL_TABLE = ("correlation", "closeness")
FROM_VALUES = (
    "shared_items",
    "favourites",
    "value_cosine",
    "agreement",
    "closeness",
    "low_rank_taste",
    "low_rank_circle",
)
FROM_COUNTS = (
    "raw_shrunk_cosine",
    "shrunk_cosine",
    "rare_cosine",
    "cosine_paths",
    "resource",
    "resource_matches",
    "resource_paths",
    "quieter",
    "busier",
)
FROM_TIMES = (
    "meetings",
    "close_meetings",
    "common_company",
    "meeting_paths",
    "meeting_circle",
    "months",
    "seasons",
    "joined_together",
    "both_recent",
    "months_active",
)
OF_USERS = (
    "activity",  # how many items a user has
    "rarity",  # how rare those are
    "rivals",  # how strong their best matches on rare items are
    "crowd",  # their mean likeness to their best matches
    "hubness",  # their total likeness to those, and to the users whose best match they are
    "keenness",  # how high their values are
    "spread",  # how much those vary
    "unshared",  # the share of their items that nobody else has
)
# What a reader is told that a score rests on. Features that say much the same share a label.
_LABELLED = {
    "shared rare items": ("shared_items", "resource", "resource_matches"),
    "similar items": ("raw_shrunk_cosine", "shrunk_cosine", "rare_cosine", "low_rank_taste"),
    "similar values": ("correlation", "favourites", "value_cosine", "agreement", "closeness"),
    "common circle": ("low_rank_circle", "cosine_paths", "resource_paths"),
    "influence (HNL)": ("hnl",),
    "influence (censored game)": ("censored",),
    "avoiding each other": ("avoidance",),
    "meetings": ("meetings", "close_meetings"),
    "common company": ("common_company", "meeting_paths", "meeting_circle"),
    "same periods": ("months", "seasons"),
    "joining and staying": ("joined_together", "both_recent", "months_active"),
    "activity": ("activity", "quieter", "busier"),
    "unusual items": ("rarity", "unshared"),
    "few other matches": ("rivals", "crowd", "hubness"),
    "own values": ("keenness", "spread"),
}
LABELS = {name: label for label, names in _LABELLED.items() for name in names}

_FULL = 0.9  # the share of present cells from which presence says nothing
_RANK = 32
_OWN_SHARE = 0.3  # a user's weight in their own circle
_FEW, _MANY = 10, 30  # matches kept for each user
_OUTLIER = 5  # root mean squares at which the peaked features start to saturate
_PEAKED = {"correlation", "agreement", "closeness"}
_UNSATURATED = {
    *("low_rank_taste", "low_rank_circle", "raw_shrunk_cosine", "quieter", "busier"),
    *("meetings", "close_meetings", "joined_together", "both_recent", "months_active"),
}


class Features:
    """Every feature of one table, by name. Each is computed when it is first used, and kept."""

    # The features that read no times. Under this key a workspace caches whoever computes them, so
    # one whose records differ from another's only in their times can be given the other's.
    names: ClassVar[tuple[str, ...]] = FROM_FULL_TABLE + FROM_VALUES + FROM_COUNTS + OF_USERS

    def __init__(self, workspace: Workspace) -> None:
        self._workspace, self._users = workspace, workspace.shape[0]
        self._saturated: dict[str, Scorer] = {}
        self._untimed: Features = workspace.cached(self.names, lambda: self)
        # In a full table, such as an equilibrium, only the values tell users apart.
        self.is_full = workspace.popularity().sum() >= _FULL * self._users * workspace.shape[1]

    @classmethod
    def of(cls, workspace: Workspace) -> "Features":
        """The features that all of a workspace's estimators share."""
        return workspace.cached("features", lambda: cls(workspace))

    @property
    def timeless(self) -> Workspace:
        """The workspace in which to fit whatever else reads no times."""
        return self._untimed._workspace

    def source(self, name: str) -> Workspace:
        """The workspace in which to keep what is made from a feature."""
        return self._workspace if name in FROM_TIMES else self.timeless

    def pair(self, name: str) -> Scorer:
        """A feature of pairs, saturated unless it is bounded or logarithmic already."""
        owner = self if name in FROM_TIMES else self._untimed
        if name not in owner._saturated:
            owner._saturated[name] = owner._saturate(name)
        return owner._saturated[name]

    def raw(self, name: str) -> Scorer:
        """A feature of pairs in its own units, or one of users added up over the pair."""
        if name in OF_USERS:
            return UserPair(self.user(name))
        return getattr(self if name in FROM_TIMES else self._untimed, name)

    def for_all_pairs(self, scorer: Scorer) -> Scorer:
        """A feature to read whole and then let go. A GPU computes it, if there is one."""
        return all_on_device(scorer, self._users, self._workspace.device)

    def forget(self, name: str) -> None:
        """Free the memory of a feature of pairs. It is computed again if it is asked for."""
        vars(self if name in FROM_TIMES else self._untimed).pop(name, None)

    def user(self, name: str) -> np.ndarray:
        """A feature of users."""
        return self._untimed._of_users[name]

    def weighted_sum(self, weights: Mapping[str, float]) -> NamedSum:
        """The score that a row of weights gives. A user feature counts for both users of a pair."""
        if not weights.keys().isdisjoint(FROM_TIMES):
            self._workspace.require("times")
        terms, per_user = [], []
        for done, (name, weight) in enumerate(weights.items()):
            self._workspace.progress("Computing features", done, len(weights))
            if name in OF_USERS:
                per_user.append(weight * self.user(name))
            else:
                terms.append((weight, self.pair(name)))
        self._workspace.progress("Computing features", len(weights), len(weights))
        if per_user:
            terms.append((1.0, UserPair(np.sum(per_user, axis=0))))
        parts = tuple(
            (LABELS[name], weight, self.raw(name) if name in OF_USERS else self.pair(name))
            for name, weight in weights.items()
        )
        return NamedSum(tuple(terms), parts=parts)

    def likely_pairs(self, names: Collection[str]) -> np.ndarray:
        """The cells of pairs that may score high on these features, perhaps with repeats."""
        by_resource = "resource_paths" in names and "cosine_paths" not in names
        graph = self._untimed.resource_graph if by_resource else self._untimed.cosine_graph
        cells = [graph_cells(graph)]
        if any(name in FROM_TIMES for name in names):
            cells.append(graph_cells(self.meeting_graph))
        if "months" in names:
            cells.append(SameMonths()._likely_pairs(self._workspace))
        return np.concatenate(cells)

    def graphs(self) -> list[sparse.csr_array]:
        """The graphs of users' best matches by counts and, if there are any, by times."""
        graphs = [self._untimed.cosine_graph, self._untimed.resource_graph]
        if self._workspace.has_times:
            graphs.append(self.meeting_graph)
        return graphs

    def profiles(self) -> list[sparse.csr_array]:
        """Matrices with a row for every user, in which like rows mean like users."""
        profiles = [self._untimed._shrunk_rows]
        if self._workspace.has_times:
            profiles.append(SameMonths().periods(self._workspace))
        return profiles

    # From the values.

    @cached_property
    def correlation(self) -> Scorer:
        """Pearson's correlation of the two rows."""
        return self._workspace.fitted(Correlation(transform="none"))

    @cached_property
    def shared_items(self) -> Scorer:
        """Shared items, those that are rare and highly valued counting more."""
        return ProductScorer(self._by_rarity(np.exp(self._levels / 2)))

    @cached_property
    def favourites(self) -> Scorer:
        """The same, with each value taken relative to its user's average."""
        return ProductScorer(self._by_rarity(np.exp(self._preferences() / 2)))

    @cached_property
    def value_cosine(self) -> Scorer:
        """`likeness`."""
        return self.likeness

    @cached_property
    def agreement(self) -> Scorer:
        """Whether both put their shared items above, or both below, their own averages."""
        return ProductScorer(self._by_rarity(self._preferences()))

    @cached_property
    def censored(self) -> Scorer:
        """The log-odds of a tie in the censored game, under complements."""
        return self._workspace.fitted(Censored(sign="complements"))

    @cached_property
    def avoidance(self) -> Scorer:
        """How far the two keep out of each other's items, as ties do under substitutes."""
        return self._workspace.fitted(Censored(sign="substitutes"))

    @cached_property
    def closeness(self) -> Scorer:
        """Whether either is among the other's best matches by `likeness`."""
        return SparseScores(normalised(self._matches))

    @cached_property
    def low_rank_taste(self) -> Scorer:
        """The cosine of the two rows in a truncated SVD of the table."""
        rows = unit_rows(self._by_rarity(np.exp(self._levels / 2) * (self._holders() > 1)))
        shared = np.flatnonzero(self._workspace.popularity() > 1)  # the other columns are zero
        return ProductScorer(directions(rows[:, shared], _RANK // 2))

    @cached_property
    def low_rank_circle(self) -> Scorer:
        """The same in an SVD of the graph of best matches on rare items."""
        return ProductScorer(directions(self._rare_graph, _RANK, power=2))

    @cached_property
    def likeness(self) -> Scorer:
        """A cosine of preferences for rare items; on a full table, the correlation."""
        if self.is_full:
            return self._workspace.fitted(Correlation(transform="none"))
        rows = with_data(self._cells, np.exp(self._preferences()) * self._rarities())
        return ProductScorer(unit_rows(rows))

    @cached_property
    def consensus(self) -> float:
        """The correlation between two users' preferences for one item; 0 if values say nothing."""
        cells, others = (
            with_data(self._cells, self._preferences()),
            self._workspace.popularity() - 1,
        )
        squares, is_shared = (cells * cells).sum(axis=0), others > 0
        products = (cells.sum(axis=0) ** 2 - squares) * reciprocal(others)
        return float(products.sum() / (squares[is_shared].sum() or 1))

    @property
    def neighbours(self) -> sparse.csr_array:
        """A symmetric matrix that is non-zero between close matches."""
        if self.is_full:
            return normalised(self._matches)
        return self._matches + self._matches.T + self._rare_graph

    @cached_property
    def _matches(self) -> sparse.csr_array:
        if self.is_full:
            return closest(self.for_all_pairs(self.likeness), self._users, _FEW)
        return best_matches(self.likeness, self._workspace, _MANY)

    @cached_property
    def _rare_graph(self) -> sparse.csr_array:
        rows = with_data(self._cells, self._holders() ** -0.5)
        return normalised(best_matches(ProductScorer(rows), self._workspace, _FEW))

    @cached_property
    def _of_users(self) -> dict[str, np.ndarray]:
        counts, matches = np.diff(self._cells.indptr), self._matches
        rare = with_data(self._cells, self._holders() ** -0.5)
        rivalry = ProductScorer(scale_rows(rare, reciprocal(counts**0.25)))
        return {
            "activity": _log_relative(counts, floor=0.1),
            "rarity": _log_relative(self._user_means(self._rarities()), floor=0.01),
            "rivals": _log_relative(match_totals(rivalry, self._workspace, _MANY)),
            "crowd": _log_relative(matches.sum(axis=1) * reciprocal(np.diff(matches.indptr))),
            "hubness": _log_relative(matches.sum(axis=0) + matches.sum(axis=1)),
            "keenness": self._user_means(self._levels),
            "spread": np.sqrt(self._user_means(self._preferences() ** 2)),
            "unshared": self._user_means(1.0 * (self._holders() <= 1)),
        }

    # From the number of records in each cell.

    @cached_property
    def shrunk_cosine(self) -> Scorer:
        """A cosine of rare items, shrunk for users with few."""
        return ProductScorer(self._shrunk_rows)

    @property
    def raw_shrunk_cosine(self) -> Scorer:
        """The same, which `pair` leaves unsaturated."""
        return self.shrunk_cosine

    @cached_property
    def rare_cosine(self) -> Scorer:
        """The plain cosine of rare items."""
        return ProductScorer(unit_rows(self._shrunk_rows))

    @cached_property
    def cosine_paths(self) -> Scorer:
        """Short paths between the two in `cosine_graph`."""
        return ProductScorer(within_two_steps(self.cosine_graph))

    @cached_property
    def resource(self) -> Scorer:
        """`ResourceAllocation`."""
        return self._workspace.fitted(ResourceAllocation())

    @cached_property
    def resource_matches(self) -> Scorer:
        """Whether either is among the other's best matches by that."""
        return SparseScores(self.resource_graph)

    @cached_property
    def resource_paths(self) -> Scorer:
        """Short paths between the two in `resource_graph`."""
        return ProductScorer(within_two_steps(self.resource_graph))

    @cached_property
    def quieter(self) -> Scorer:
        """The log of the less active user's number of records."""
        return UserPair(_log_relative(self._counts.sum(axis=1), floor=0.1), np.minimum)

    @cached_property
    def busier(self) -> Scorer:
        """The same for the more active user."""
        return UserPair(_log_relative(self._counts.sum(axis=1), floor=0.1), np.maximum)

    @cached_property
    def cosine_graph(self) -> sparse.csr_array:
        """Each user's best matches by the shrunk cosine."""
        return self._graph(self._shrunk_rows)

    @cached_property
    def resource_graph(self) -> sparse.csr_array:
        """Each user's best matches by resource allocation."""
        holders = np.maximum(self._workspace.popularity(), 1)
        return self._graph(with_data(self._counts, holders[self._counts.indices] ** -0.5))

    # From the times.

    @cached_property
    def meetings(self) -> Scorer:
        """log(1 + `SameDays`)."""
        scores = self._workspace.fitted(SameDays()).scores
        return SparseScores(with_data(scores, np.log1p(scores.data)))

    @cached_property
    def close_meetings(self) -> Scorer:
        """`SameHours`, saturated."""
        scores = self._workspace.fitted(SameHours()).scores
        unit = np.linalg.norm(scores.data) / self._users
        return SparseScores(with_data(scores, np.arcsinh(scores.data / unit)))

    @cached_property
    def common_company(self) -> Scorer:
        """Third users whom both often met."""
        return ProductScorer(self.meeting_graph)

    @cached_property
    def meeting_paths(self) -> Scorer:
        """Short paths between the two in `meeting_graph`."""
        return ProductScorer(within_two_steps(self.meeting_graph))

    @cached_property
    def meeting_circle(self) -> Scorer:
        """The same with each user in their own circle, so two who meet nobody else score too."""
        own = _OWN_SHARE * sparse.eye_array(self._users)
        return ProductScorer(sparse.csr_array(within_two_steps(self.meeting_graph) + own))

    @cached_property
    def months(self) -> Scorer:
        """`SameMonths`."""
        return self._workspace.fitted(SameMonths())

    @cached_property
    def seasons(self) -> Scorer:
        """`SameSeasons`."""
        return self._workspace.fitted(SameSeasons())

    @cached_property
    def joined_together(self) -> Scorer:
        """How near the two users' first records are, in the order of everyone's."""
        return UserPair(self._time_ranks(np.fmin), _Nearness(0.01 + 1 / self._users))

    @cached_property
    def both_recent(self) -> Scorer:
        """How late both users' last records are."""
        return _saturated_product(self._time_ranks(np.fmax))

    @cached_property
    def months_active(self) -> Scorer:
        """In how many months each was active."""
        return _saturated_product(np.diff(SameMonths().periods(self._workspace).indptr))

    @cached_property
    def meeting_graph(self) -> sparse.csr_array:
        """Each user's best matches by `SameDays`."""
        return normalised(strongest(self._workspace.fitted(SameDays()).scores, _FEW), shrink=1)

    # What the features are made from.

    @cached_property
    def _cells(self) -> sparse.csr_array:
        return self._workspace.actions.to_scipy()

    @cached_property
    def _levels(self) -> np.ndarray:
        """For each present cell, the normal score of its value among all the table's."""
        return special.ndtri(pd.Series(self._cells.data).rank().to_numpy() / (self._cells.nnz + 1))

    def _preferences(self) -> np.ndarray:
        """For each present cell, its level less its user's mean level."""
        return self._levels - self._user_means(self._levels)[entry_rows(self._cells)]

    def _holders(self) -> np.ndarray:
        """For each present cell, how many users have its item."""
        return np.maximum(self._workspace.popularity(), 1)[self._cells.indices]

    def _rarities(self) -> np.ndarray:
        return np.log((self._users + 1) / self._holders())

    def _by_rarity(self, per_cell: np.ndarray) -> sparse.csr_array:
        """These numbers in the present cells, those of rare items counting more."""
        return with_data(self._cells, per_cell * self._holders() ** -0.25)

    def _user_means(self, per_cell: np.ndarray) -> np.ndarray:
        totals = with_data(self._cells, per_cell).sum(axis=1)
        return totals * reciprocal(np.diff(self._cells.indptr))

    @cached_property
    def _counts(self) -> sparse.csr_array:
        """Users × items: the number of records, but none of an item that everyone has."""
        workspace, records = self._workspace, self._workspace.records
        if records is None:
            counts = workspace.presence()
        else:
            cells = records.rows.astype(np.int32), records.columns.astype(np.int32)
            counts = sparse.csr_array((np.ones(len(records)), cells), workspace.shape)
        telling = workspace.popularity() < self._users
        counts = sparse.csr_array(scale_columns(counts, telling), dtype=np.float64, copy=True)
        counts.eliminate_zeros()
        return counts

    @cached_property
    def _shrunk_rows(self) -> sparse.csr_array:
        rarity = np.log((1 + self._users) / (1 + self._workspace.popularity()))
        rows = scale_columns(with_data(self._counts, np.log1p(self._counts.data)), rarity)
        return shrunk_rows(rows)

    def _time_ranks(self, pick: np.ufunc) -> np.ndarray:
        """Each user's place from 0 to 1 by their first or last time; the middle without any."""
        records, times = self._workspace.timed_records(), np.full(self._users, np.nan)
        pick.at(times, records.rows, records.times)
        return pd.Series(times).rank(pct=True).fillna(0.5).to_numpy()

    def _graph(self, rows: sparse.csr_array) -> sparse.csr_array:
        return normalised(best_matches(ProductScorer(rows), self._workspace, _FEW), shrink=1)

    def _saturate(self, name: str) -> Scorer:
        scorer = self.pair("raw_shrunk_cosine") if name == "shrunk_cosine" else self.raw(name)
        if name in _UNSATURATED:
            return scorer
        unit = root_mean_square(self.for_all_pairs(scorer), self._users)
        return Saturated(scorer, unit * (_OUTLIER if name in _PEAKED else 1))


@dataclass(frozen=True)
class _Nearness:
    """−log of how far apart two numbers are, after adding `floor`."""

    floor: float

    def __call__(self, first: Any, second: Any) -> Any:
        return -first.__array_namespace__().log(abs(first - second) + self.floor)


def _log_relative(amounts: np.ndarray, floor: float = 0.3) -> np.ndarray:
    """The log of each amount over their mean, after adding `floor`."""
    return np.log(amounts / (amounts.mean() or 1) + floor)


def _saturated_product(values: np.ndarray) -> Scorer:
    """The product of two users' numbers, saturated."""
    return Saturated(UserPair(values.astype(np.float64), np.multiply), float(np.mean(values**2.0)))
