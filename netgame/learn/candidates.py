"""Candidate pairs: the few likely ones of a large table, found and scored in about linear time.

`find_candidates` looks for pairs of users whose rows have a large inner product. Three searches
cover for each other: an index of who holds each item finds users who share rare items,
random-projection buckets find those who agree on popular ones, and the users with the longest
rows, among whom the largest products gather, are all compared.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from scipy import sparse

from netgame.data.arrays import entry_rows
from netgame.data.device_scores import DeviceScores
from netgame.data.ids import canonical_order
from netgame.data.ranking import OrderedList, Pairs, Scorer, cells_of, united
from netgame.errors import InputError, require_choice
from netgame.feedback import Progress, log, no_progress
from netgame.learn.baselines import Correlation, Cosine, FromPresence, Spearman
from netgame.learn.estimator import Cost, Estimator, Workspace
from netgame.learn.registry import method_option
from netgame.learn.scores import (
    NamedSum,
    RowProducts,
    above_fill,
    reciprocal,
    scale_columns,
    scale_rows,
    squared_lengths,
)
from netgame.limits import BLOCK_CELLS, row_blocks
from netgame.options import option, option_name

CHOICES = ("auto", "on", "off")
# Every pair of 17,000 users under one score, or of 5,500 under a sum of features, takes as long as
# the candidates of a table twice as large. On a full table the candidates miss half of a long
# list's ties, so one score stays exact up to 150,000 users.
_EXACT_OPERATIONS, _EXACT_OPERATIONS_IF_FULL = 3e10, 2.25e12
_BYTES_PER_PAIR, _OPERATIONS_PER_PAIR, _BYTES_OF_BLOCKS = 240.0, 2000.0, 2e8

_PAIRS_PER_USER = 50  # about the most that the three searches propose together, at an effort of 1
_EVERY_PAIR_UP_TO = 4 * _PAIRS_PER_USER  # users
_AFFORDABLE_USERS, _MOST_EFFORT = 25_000, 3.0
_FROM_INDEX, _PRODUCTS_PER_ENTRY = 20, 40
_FROM_BUCKET, _BUCKET, _DIMENSIONS = 3, 128, 48
_SHUFFLES_BESIDE_INDEX, _SHUFFLES_ALONE = 4, 12
_FROM_LONGEST, _LONGEST_PRODUCTS_PER_USER = 3, 400
_ALL_COMPARED_UP_TO, _NEAREST = 30_000, 10  # users; each one's matches, at a length cost of 1
_SCORE_BITS, _COLUMN_BITS = 20, 28  # of a sort key; its other 15 bits hold the row
_TASK = "Finding candidate pairs"


def with_candidates(estimator: Estimator, choice: str, workspace: Workspace) -> Estimator:
    """The estimator, on candidate pairs if `choice` says so. `HNL` and its kin choose their own."""
    require_choice("candidates", choice, CHOICES)
    is_product = isinstance(estimator, FromPresence | Correlation | Cosine | Spearman)
    if is_product or hasattr(estimator, "_likely_pairs"):
        limit = _EXACT_OPERATIONS if workspace.is_sparse else _EXACT_OPERATIONS_IF_FULL
        is_slow = estimator.cost((workspace.shape[0], 1)).operations > limit
        wanted = choice == "on" or (choice == "auto" and is_slow)
        return OnCandidates(estimator) if wanted else estimator
    if choice == "on":
        raise InputError(
            f"{estimator.name} cannot be fitted on candidate pairs. Leave out "
            f"{option_name('candidates')}, or use {method_option('hnl')}, "
            f"{method_option('adamic-adar')} or {method_option('correlation')}."
        )
    return estimator


@dataclass(frozen=True)
class OnCandidates:
    """An estimator asked about candidate pairs only.

    Its scores must be inner products, unless it names the cells of its own `_likely_pairs`.
    """

    exact: Estimator

    @property
    def name(self) -> str:
        return self.exact.name

    def cost(self, shape: tuple[int, int]) -> Cost:
        return candidate_cost(shape, passes=1)

    def transform_for(self, workspace: Workspace) -> str:
        return self.exact.transform_for(workspace)

    def fit(self, workspace: Workspace) -> "CandidateScores":
        scorer, users = workspace.fitted(self.exact), workspace.shape[0]
        if hasattr(self.exact, "_likely_pairs"):
            # The first pair keeps the list from being empty.
            i, j = np.divmod(united(self.exact._likely_pairs(workspace), np.array([1])), users)
        else:
            i, j = self._by_products(scorer, workspace)
        announce(self.name, users, len(i))
        blocks = row_blocks(len(i), 4)
        scores = np.concatenate([scorer.pairs(i[a:b], j[a:b]) for a, b in blocks])
        if isinstance(scorer, NamedSum):
            return CandidateSum(users, i, j, scores, scorer.contributions)
        return CandidateScores(users, i, j, scores)

    def _by_products(self, scorer: Scorer, workspace: Workspace) -> Pairs:
        everyone = np.arange(workspace.shape[0])
        if isinstance(self.exact, FromPresence):
            rarity = reciprocal(np.log1p(workspace.popularity()))
            rows = scale_columns(workspace.presence(), np.sqrt(rarity))
        else:
            rows = above_fill(workspace.table(self.transform_for(workspace)))
            if not sparse.issparse(rows) and not isinstance(self.exact, Cosine):
                rows -= rows.mean(axis=1, keepdims=True)
        # Give each row the length that it has for the estimator: its score with itself.
        squares = np.maximum(scorer.pairs(everyone, everyone), 0)
        rows = scale_rows(rows, np.sqrt(squares * reciprocal(squared_lengths(rows))))
        return find_candidates(rows, workspace.actions.users, workspace.progress)


@dataclass(frozen=True, eq=False, repr=False)
class CandidateScores:
    """A scorer in which every other pair ties, below all the candidates."""

    size: int  # users
    first: np.ndarray  # first < second, sorted by first and then second
    second: np.ndarray
    scores: np.ndarray
    approximate: ClassVar[bool] = True

    def listed(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """(i, j, score) of each candidate pair, once, with i < j."""
        return self.first, self.second, self.scores

    def rows(self, start: int, stop: int) -> np.ndarray:
        """The scores of some users against everyone. The diagonal means nothing.

        Args:
            start: The first row, from 0.
            stop: The row after the last.
        """
        return np.asarray(self._scores_by_number[self._numbers[start:stop].toarray()])

    def pairs(self, i: np.ndarray, j: np.ndarray) -> np.ndarray:
        """The scores of some pairs.

        Args:
            i: The position of each pair's first user.
            j: That of its second.
        """
        wanted = cells_of(i, j, self.size)
        places = np.minimum(np.searchsorted(self._keys, wanted), len(self._keys) - 1)
        return np.asarray(self._scores_by_number[(places + 1) * (self._keys[places] == wanted)])

    def on(self, users: int, device: str) -> DeviceScores:
        pairs, others = (self.first, self.second), self._scores_by_number[0]
        return DeviceScores.of_listed(pairs, self.scores, others, users, device)

    def _symmetric(self, values: np.ndarray) -> sparse.csr_array:
        upper = sparse.csr_array((values, (self.first, self.second)), shape=(self.size,) * 2)
        return upper + upper.T

    @cached_property
    def _keys(self) -> np.ndarray:
        return self.first * self.size + self.second

    @cached_property
    def _numbers(self) -> sparse.csr_array:
        """Each candidate's place in the list, counted from 1. The other pairs have 0."""
        return self._symmetric(np.arange(1, len(self.scores) + 1))

    @cached_property
    def _scores_by_number(self) -> np.ndarray:
        lowest = self.scores.min()
        return np.append(lowest - max(1.0, abs(lowest)), self.scores)


@dataclass(frozen=True, eq=False, repr=False)
class CandidateSum(CandidateScores):
    """A `NamedSum` on candidate pairs."""

    contributions: Callable[[np.ndarray, np.ndarray], dict[str, np.ndarray]]


def candidate_cost(shape: tuple[int, int], passes: int) -> Cost:
    """The cost of finding the candidates and going over them `passes` times."""
    pairs = shape[0] * pairs_per_user(shape[0])
    blocks = min(_BYTES_OF_BLOCKS, 50.0 * shape[0] ** 2)
    return Cost(_BYTES_PER_PAIR * pairs + blocks, _OPERATIONS_PER_PAIR * pairs * passes)


def announce(method: str, users: int, candidates: int) -> None:
    """Say that the result is approximate, and how to have the exact one."""
    log.info(
        f"{method} is approximate here: it ranks {candidates:,} candidate pairs of the "
        f"{users * (users - 1) // 2:,} among {users:,} users. {option('candidates', 'off')} ranks "
        "them all."
    )


# The search.


def find_candidates(
    rows: Any,
    users: pd.Index,
    progress: Progress = no_progress,
    length_cost: float = 0.0,
    opposed: bool = False,
) -> Pairs:
    """Distinct pairs (i, j), i < j, sorted. `rows` is CSR or dense; its order decides nothing.

    With a `length_cost`, dense rows that are few enough are all compared, by their product less
    that share of their mean squared length. At 1 that finds the nearest rows. With `opposed` a
    dense row is matched with the others' negatives.
    """
    size = len(users)
    if size <= _EVERY_PAIR_UP_TO:
        first, second = np.triu_indices(size, 1)
        return first, second
    rows = (rows / (abs(rows).max() or 1.0)).astype(np.float32)
    order = _longest_first(rows, users)
    keys = []
    found: Iterable[Pairs]
    if length_cost and not sparse.issparse(rows) and size <= _ALL_COMPARED_UP_TO:
        found = [_nearest(rows[order], length_cost, -1 if opposed else 1)]
    elif opposed:
        both = _proposals(np.vstack([rows[order], -rows[order]]), progress)
        found = (np.array(ends)[:, (ends[0] < size) != (ends[1] < size)] % size for ends in both)
    else:
        found = _proposals(rows[order], progress)
    for a, b in found:
        a, b = order[a[a != b]], order[b[a != b]]
        keys.append(cells_of(a, b, size))
    first, second = np.divmod(united(*keys), size)
    progress(_TASK, size, size)
    return first, second


def pairs_per_user(users: int) -> float:
    """About the most candidates that a user gets."""
    return min(_PAIRS_PER_USER * _effort(users), users / 2)


def _effort(users: int) -> float:
    """How much wider the index searches. Among few users single pairs weigh more, and cost less."""
    return min(max(_AFFORDABLE_USERS / users, 1), _MOST_EFFORT)


def _longest_first(rows: Any, users: pd.Index) -> np.ndarray:
    """An order that comes from the rows' contents. Only identical rows are ordered by id."""
    signature = rows @ np.random.default_rng(0).standard_normal(rows.shape[1])
    lengths = np.round(np.log(squared_lengths(rows) + 1e-30), 3)  # unit rows must tie
    # Among rows of one length, those with few entries reach the largest products.
    entries = np.diff(rows.indptr) if sparse.issparse(rows) else np.zeros(len(users))
    return np.lexsort((np.argsort(canonical_order(users)), signature, entries, -lengths))


def _proposals(rows: Any, progress: Progress) -> Iterator[Pairs]:
    if sparse.issparse(rows):
        yield from _through_items(rows, progress)
        yield from _in_buckets(rows, _SHUFFLES_BESIDE_INDEX)
    else:
        yield from _in_buckets(rows, _SHUFFLES_ALONE)
    yield _among_longest(rows)


def _nearest(rows: np.ndarray, length_cost: float, sign: int) -> Pairs:
    """Each user's best matches, and those of their next ones that are among everyone's best."""
    size, own = len(rows), int(_NEAREST / length_cost)
    costs, kept = length_cost * squared_lengths(rows) / 2, 4 * own
    best, losses = np.empty((size, kept), np.intp), np.empty((size, kept), np.float32)
    for start, stop in row_blocks(size, size):
        block = costs[start:stop, None] + costs - sign * rows[start:stop] @ rows.T
        np.fill_diagonal(block[:, start:], np.inf)
        best[start:stop] = np.argpartition(block, kept, axis=1)[:, :kept]
        losses[start:stop] = np.take_along_axis(block, best[start:stop], axis=1)
    cuts = np.maximum(np.sort(losses, axis=1)[:, [own - 1]], np.quantile(losses, own / kept))
    i, place = np.nonzero(losses <= cuts)
    return i, best[i, place]


def _through_items(rows: sparse.csr_array, progress: Progress) -> Iterator[Pairs]:
    """Each user's best matches on shared items, a popular item counting within small groups."""
    holders = grouped_holders(rows, int(_PRODUCTS_PER_ENTRY * _effort(rows.shape[0])))
    held = sparse.csr_array(holders.T)
    size = rows.shape[0]
    work = np.bincount(entry_rows(held), np.diff(holders.indptr)[held.indices], size)
    blocks = np.cumsum(np.maximum(work, BLOCK_CELLS / 2**14)) // BLOCK_CELLS
    edges = [0, *(np.flatnonzero(np.diff(blocks)) + 1).tolist(), size]
    for start, stop in pairwise(edges):
        progress(_TASK, start, size)
        i, j = _best_in_rows(held[start:stop] @ holders, int(_FROM_INDEX * _effort(size)) + 1)
        yield start + i, j


def grouped_holders(rows: sparse.csr_array, products: int) -> sparse.csr_array:
    """Items × users, each item cut into groups so small that an entry has about `products`."""
    holders = sparse.csr_array(rows.T)
    counts = np.diff(holders.indptr).astype(np.int64)
    largest = products
    while largest < counts.max():
        wider = largest + largest // 8
        if counts @ np.minimum(counts, wider) > products * holders.nnz:
            break
        largest = wider
    places = np.arange(holders.nnz) - np.repeat(holders.indptr[:-1], counts)
    starts = np.append(np.flatnonzero(places % largest == 0), holders.nnz)
    parts = (holders.data, holders.indices, starts.astype(holders.indptr.dtype))
    return sparse.csr_array(parts, shape=(len(starts) - 1, rows.shape[0]))


def _best_in_rows(block: sparse.csr_array, count: int) -> Pairs:
    """Where each row's `count` largest entries are: one sort of (row, score, column) keys."""
    # The bits of positive floats are in the floats' own order.
    scores = np.maximum(block.data, 0).view(np.int32) >> (31 - _SCORE_BITS)
    keys = entry_rows(block) << _SCORE_BITS
    keys |= 2**_SCORE_BITS - 1 - scores
    keys <<= _COLUMN_BITS
    keys |= block.indices
    keys.sort()
    i, place = np.nonzero(np.arange(count) < np.diff(block.indptr)[:, None])
    return i, keys[block.indptr[i] + place] & (2**_COLUMN_BITS - 1)


def _in_buckets(rows: Any, shuffles: int) -> Iterator[Pairs]:
    """Each user's best matches among those who fall on the same sides of random planes."""
    rng = np.random.default_rng(1)
    points = _main_directions(rows, rng)
    size, middle = len(points), points.mean(axis=0)
    points *= reciprocal(np.linalg.norm(points, axis=1))[:, None] ** 0.5
    starts = np.minimum(np.arange(0, size, _BUCKET), size - _BUCKET)
    own = np.arange(_BUCKET)
    for _ in range(shuffles):
        sides = (points - middle) @ rng.standard_normal((points.shape[1], 30), np.float32) > 0
        buckets = np.argsort(sides @ 2 ** np.arange(30), kind="stable")[starts[:, None] + own]
        for start, stop in row_blocks(len(buckets), _BUCKET**2):
            members = buckets[start:stop]
            products = points[members] @ points[members].mT
            products[:, own, own] = -np.inf
            for _ in range(_FROM_BUCKET):
                best = products.argmax(axis=2)
                np.put_along_axis(products, best[..., None], -np.inf, axis=2)
                yield members.ravel(), np.take_along_axis(members, best, axis=1).ravel()


def _main_directions(rows: Any, rng: np.random.Generator) -> np.ndarray:
    """The rows in a few coordinates that keep most of what many users have in common."""
    mixed = rows.T @ rng.standard_normal((rows.shape[0], _DIMENSIONS), np.float32)
    return np.asarray(rows @ np.linalg.qr(rows.T @ (rows @ mixed))[0])


def _among_longest(rows: Any) -> Pairs:
    """The largest of all products among the first rows."""
    size = rows.shape[0]
    longest = min(size, int(np.sqrt(_LONGEST_PRODUCTS_PER_USER * size)))
    products = RowProducts(rows[:longest])
    top = OrderedList(np.arange(longest), _FROM_LONGEST * size)
    top.threshold = float(np.finfo(float).tiny)
    for start, stop in row_blocks(longest, longest):
        top.add_block(start, products.rows(start, stop, start))
    return np.divmod(top.cells, longest)
