"""Scores for pairs of users, and the best pairs among them, found in bounded memory.

An estimator gives a `Scorer`, and `fill` passes its scores, a block of rows at a time, through
lists that keep only the highest. A pair i < j of N users is stored as the cell i × N + j.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, Protocol, TypeVar, runtime_checkable

import numpy as np
import pandas as pd
from scipy import sparse

from netgame.data.graph import GraphLike
from netgame.data.ids import canonical_order
from netgame.errors import InputError, require_count
from netgame.feedback import Progress, no_progress
from netgame.limits import BLOCK_CELLS, require_memory, row_blocks
from netgame.notebook import Shown, notebook_progress
from netgame.options import option_name

Pairs = tuple[np.ndarray, np.ndarray]
_BYTES_PER_LISTED_PAIR = 200  # the running list, its sort and the table of ids
_BLOCK_ROWS = 128  # a higher block leaves the cache, and more of it is below the diagonal


class Scorer(Protocol):
    """Symmetric, finite scores for pairs of users, by position. Higher means likelier a tie."""

    def rows(self, start: int, stop: int) -> np.ndarray:
        """Scores of users `start` to `stop` against everyone. The diagonal means nothing."""

    def pairs(self, i: np.ndarray, j: np.ndarray) -> np.ndarray:
        """Scores of the pairs (i[n], j[n])."""


@runtime_checkable
class ListingScorer(Scorer, Protocol):
    """A scorer of candidate pairs. All other pairs tie, below every candidate."""

    def listed(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """(i, j, score) of each candidate pair, once, with i < j."""


@dataclass(frozen=True, eq=False)
class MatrixScorer:
    """Scores held as one N × N array."""

    scores: np.ndarray

    def rows(self, start: int, stop: int) -> np.ndarray:
        return self.scores[start:stop]

    def pairs(self, i: np.ndarray, j: np.ndarray) -> np.ndarray:
        return np.asarray(self.scores[i, j])


ScorerT = TypeVar("ScorerT", bound=Scorer, covariant=True)


@dataclass(frozen=True, eq=False, repr=False)
class RankedTies(Shown, Generic[ScorerT]):
    """Every pair of users, ranked by how likely it is a tie.

    Attributes:
        users: The users' ids.
        fit: What the estimator learned, such as a `GameFit`.
        method: The estimator's name.
        transform: The one that it applied to the table.
        basis: In a sentence, what the probabilities in `top` rest on, or why there are none.

    Examples:
        >>> ng.learn_ties(plays, "tfidf")
        RankedTies(5 users, by tfidf)
    """

    users: pd.Index
    fit: ScorerT
    method: str
    transform: str
    basis: str | None = None
    _probabilities: Callable[[np.ndarray, np.ndarray], np.ndarray] | None = None
    _explain: Callable[[np.ndarray, np.ndarray], pd.DataFrame] | None = None
    _check: Callable[..., dict[str, Any]] | None = None

    @property
    def approximate(self) -> bool:
        """Whether only candidate pairs were ranked."""
        return isinstance(self.fit, ListingScorer)

    def top(
        self, count: int, *, explain: bool = False, progress: Progress = notebook_progress
    ) -> pd.DataFrame:
        """The likeliest ties, best first, with columns user_a, user_b and score.

        Where there is a `basis` for one, each has a `probability`. Known pairs are left out.

        Args:
            count: How many to list.
            explain: Add what each score rests on, and facts such as the items that both have.
            progress: Called with a task's name, the steps done and the steps in all. By default a
                notebook shows bars.
        """
        scorer = getattr(self.fit, "unknown_pairs", self.fit)
        i, j, scores = top_pairs(scorer, self.users, count, progress)
        if scorer is not self.fit:
            i, j, scores = (part[scores > -np.inf] for part in (i, j, scores))
        listed = pd.DataFrame({"user_a": self.users[i], "user_b": self.users[j], "score": scores})
        if self._probabilities:
            listed["probability"] = self._probabilities(i, j).round(3)
        return listed.join(self._explain(i, j)) if explain and self._explain else listed

    def check(
        self, truth: GraphLike, count: int = 1000, *, progress: Progress = notebook_progress
    ) -> dict[str, Any]:
        """How many of the likeliest ties are true, beside chance and the best simple score.

        Args:
            truth: The true ties.
            count: The list's length.
            progress: As in `top`.

        Returns:
            The number `right`, their share (`precision`), and that share by `chance`. `best_simple`
            has the `method`, `right` and `precision` of the simple score that finds the most.
        """
        assert self._check is not None
        return self._check(self, self.top(count, progress=progress), truth, progress)

    def expected_false_ties(self, count: int) -> float | None:
        """How many pairs in `top(count)` are expected not to be ties; None without probabilities.

        Args:
            count: The list's length.
        """
        return expected_false(self.top(count)) if self._probabilities else None

    def __repr__(self) -> str:
        return f"RankedTies({len(self.users):,} users, by {self.method})"


def expected_false(listed: pd.DataFrame) -> float | None:
    """The expected number of false ties in a list from `top`, if it has probabilities."""
    return float((1 - listed["probability"]).sum()) if "probability" in listed else None


def top_pairs(
    scorer: Scorer, users: pd.Index, count: int, progress: Progress = no_progress
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """(i, j, score) of the best pairs. Equal scores are ordered by id, never by position.

    A scorer of candidate pairs gives no others, so its list can be shorter than `count`.
    """
    require_count("top", count)
    size = len(users)
    count = min(count, size * (size - 1) // 2)
    if isinstance(scorer, ListingScorer):
        count = min(count, len(scorer.listed()[2]))
    require_memory(
        float(_BYTES_PER_LISTED_PAIR) * count,
        f"A list of {count:,} pairs",
        f"Use a smaller {option_name('top')}.",
    )
    order = canonical_order(users)
    top = OrderedList(np.argsort(order), count)
    fill([top], scorer, "Ranking pairs", progress)
    best = np.lexsort((top.cells, -top.scores))
    return order[top.cells[best] // size], order[top.cells[best] % size], top.scores[best]


# Lists that keep the highest scores so far.


class TopList:
    """Every pair of `members` that scores above a threshold, and how many score exactly that.

    `threshold` rises until at most `length` pairs are above it. The pairs that equal
    it are only counted, since millions of them may have the same score.
    """

    def __init__(self, members: np.ndarray, length: int) -> None:
        self.members, self.length = members, length
        self.cells, self.scores = np.empty(0, np.int64), np.empty(0)
        self.threshold, self.at_threshold = -np.inf, 0

    def add_pairs(self, i: np.ndarray, j: np.ndarray, scores: np.ndarray) -> None:
        """Take in pairs, none of them twice."""
        inside = self.members[i] & self.members[j]
        cells = cells_of(i[inside], j[inside], len(self.members))
        self._merge(cells, scores[inside].astype(np.float64))

    def add_block(self, start: int, block: np.ndarray, wanted: np.ndarray | None = None) -> None:
        """Take in the rows from `start`, which hold the columns from `start` on.

        `wanted` is a mask over them, in place of all the pairs of members.
        """
        height, width = block.shape
        reached = block >= self.threshold
        reached[:, :height] &= np.arange(height)[:, None] < np.arange(height)
        if wanted is not None:
            reached &= wanted
        elif not self.members.all():
            reached[~self.members[start : start + height]] = False
            reached &= self.members[start:]
        if np.count_nonzero(reached) > self.length:
            reached &= self._contenders(block, reached)
        i, j = np.divmod(np.flatnonzero(reached), width)
        self._merge((start + i) * len(self.members) + start + j, block[i, j])

    def _contenders(self, block: np.ndarray, reached: np.ndarray) -> np.ndarray:
        """Which of too many scores are worth listing."""
        self._raise_threshold(block[reached])
        self.at_threshold += int(np.count_nonzero(reached & (block == self.threshold)))
        return block > self.threshold

    def _merge(self, cells: np.ndarray, scores: np.ndarray) -> None:
        self._raise_threshold(scores)
        self.at_threshold += int(np.count_nonzero(scores == self.threshold))
        above = scores > self.threshold
        self.cells, self.scores = np.r_[self.cells, cells[above]], np.r_[self.scores, scores[above]]

    def _raise_threshold(self, arriving: np.ndarray) -> None:
        rivals = np.r_[self.scores, arriving[arriving > self.threshold]]
        if len(rivals) > self.length:
            self.threshold = float(np.sort(rivals)[-self.length - 1])
            self.at_threshold = int(np.count_nonzero(self.scores == self.threshold))
            kept = self.scores > self.threshold
            self.cells, self.scores = self.cells[kept], self.scores[kept]


class OrderedList(TopList):
    """Exactly the best `length` pairs. Of equal scores, the users with the lower `rank` win."""

    def __init__(self, rank: np.ndarray, length: int) -> None:
        super().__init__(np.ones(len(rank), dtype=bool), length)
        self.rank = rank

    def _contenders(self, block: np.ndarray, reached: np.ndarray) -> np.ndarray:
        return np.asarray(block >= np.partition(block[reached], -self.length)[-self.length])

    def _merge(self, cells: np.ndarray, scores: np.ndarray) -> None:
        i, j = self.rank[np.array(np.divmod(cells, len(self.rank)))]
        cells = np.r_[self.cells, cells_of(i, j, len(self.rank))]
        scores = np.r_[self.scores, scores]
        if len(scores) > self.length:
            self.threshold = float(np.partition(scores, -self.length)[-self.length])
            places = np.where(scores == self.threshold, cells, np.iinfo(np.int64).max)
            places[scores > self.threshold] = -1
            best = np.argpartition(places, self.length - 1)[: self.length]
            cells, scores = cells[best], scores[best]
        self.cells, self.scores = cells, scores


class TwinList(TopList):
    """A `TopList` that is filled from one user of each group of identical ones.

    A pair of groups counts for all the pairs of their members. `groups` numbers each user's.
    """

    def __init__(self, top: TopList, groups: np.ndarray) -> None:
        users = np.flatnonzero(top.members)
        shape = len(groups), groups.max() + 1
        self._belongs = sparse.csr_array((np.ones(len(users), int), (users, groups[users])), shape)
        self._top, self._groups, self.sizes = top, groups, self._belongs.sum(axis=0)
        super().__init__(self.sizes > 0, top.length)

    def hand_back(self) -> None:
        """Give the users' own list its pairs."""
        places = np.arange(1, len(self.cells) + 1), np.divmod(self.cells, len(self.sizes))
        listed = sparse.csr_array(places, (len(self.sizes),) * 2)
        found = (self._belongs @ listed @ self._belongs.T).tocoo()
        once = (found.row < found.col) | (self._groups[found.row] != self._groups[found.col])
        top = self._top
        top.cells = cells_of(found.row[once], found.col[once], len(self._groups))
        top.scores = self.scores[found.data[once] - 1]
        top.threshold, top.at_threshold = self.threshold, self.at_threshold

    def _contenders(self, block: np.ndarray, reached: np.ndarray) -> np.ndarray:
        return np.asarray(block >= np.partition(block[reached], -self.length - 1)[-self.length - 1])

    def _merge(self, cells: np.ndarray, scores: np.ndarray) -> None:
        cells, scores = np.r_[self.cells, cells], np.r_[self.scores, scores]
        i, j = np.divmod(cells, len(self.sizes))
        pairs = self.sizes[i] * (self.sizes[j] - (i == j)) // (1 + (i == j))
        if pairs[scores > self.threshold].sum() > self.length:
            order = np.argsort(-scores)
            first_out = order[np.cumsum(pairs[order]).searchsorted(self.length, "right")]
            self.threshold, self.at_threshold = float(scores[first_out]), 0
        self.at_threshold += int(pairs[scores == self.threshold].sum())
        self.cells, self.scores = cells[scores > self.threshold], scores[scores > self.threshold]


def fill(lists: Sequence[TopList], scorer: Scorer, task: str, progress: Progress) -> None:
    """Fill the lists in the quickest way that the scorer offers, or else from all its pairs."""
    if hasattr(scorer, "listed"):
        i, j, scores = scorer.listed()
        usable(scores)
        for top in lists:
            top.add_pairs(i, j, scores)
            if top.threshold == -np.inf:  # a short list: all the other pairs lie below its end
                top.threshold = float(np.nextafter(float(scores.min(initial=np.inf)), -np.inf))
    elif hasattr(scorer, "fill"):  # as on a GPU
        for top in lists:
            scorer.fill(top)
    elif all(type(top) is TopList for top in lists) and (twins := getattr(scorer, "twins", None)):
        distinct, groups = twins
        grouped = [TwinList(top, groups) for top in lists]
        for one in grouped:
            several = np.flatnonzero(one.sizes > 1)
            one.add_pairs(several, several, distinct.pairs(several, several))
        fill(grouped, distinct, task, progress)
        for one in grouped:
            one.hand_back()
    else:
        _fill_from_rows(lists, scorer, task, progress)


def _fill_from_rows(
    lists: Sequence[TopList], scorer: Scorer, task: str, progress: Progress
) -> None:
    users = len(lists[0].members)
    cells = min(BLOCK_CELLS, max(_BLOCK_ROWS * users, 10 * lists[0].length))
    for start, stop in row_blocks(users - 1, users, cells=cells):
        threshold = min(top.threshold for top in lists)
        if hasattr(scorer, "reaching") and (few := scorer.reaching(start, stop, threshold)):
            scores = scorer.pairs(*few)
            for top in lists:
                top.add_pairs(few[0], few[1], scores)
        else:
            block = upper_rows(scorer, start, stop)
            if np.isnan(block.max()):  # which is harmless on the diagonal
                usable(np.triu(block, 1))
            for top in lists:
                top.add_block(start, block)
        progress(task, (users - 1) ** 2 - (users - 1 - stop) ** 2, (users - 1) ** 2)


def upper_rows(scorer: Scorer, start: int, stop: int) -> np.ndarray:
    """Rows `start` to `stop` from column `start` on, at half the cost where the scorer can."""
    if hasattr(scorer, "upper_rows"):
        return np.asarray(scorer.upper_rows(start, stop))
    return scorer.rows(start, stop)[:, start:]


def usable(scores: np.ndarray) -> np.ndarray:
    """The scores, unless some are NaN."""
    if np.isnan(scores).any():
        raise InputError("Some scores are NaN, so the pairs cannot be ranked.")
    return scores


# Pairs as cells.


def cells_of(i: np.ndarray, j: np.ndarray, users: int) -> np.ndarray:
    """One number for each pair, whichever user comes first."""
    return np.minimum(i, j).astype(np.int64) * users + np.maximum(i, j)


def united(*cells: np.ndarray) -> np.ndarray:
    """The distinct cells, ascending. `np.unique` hashes, which is ten times slower on millions."""
    ordered = np.sort(np.concatenate(cells))
    return ordered[np.diff(ordered, prepend=-1) > 0]


def graph_cells(graph: sparse.sparray) -> np.ndarray:
    """The cells of a symmetric sparse matrix's pairs."""
    i, j = sparse.triu(graph, 1).nonzero()
    return cells_of(i, j, graph.shape[0])
