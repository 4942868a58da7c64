"""The best pairs of a ranking, for a table with too many users to score every pair.

A search proposes candidate pairs without a look at the true ties, and the ranking then scores
those exactly. So the result is an attack that someone could really run. Inner products, which all
the simple methods are, have a search of their own whose cost follows the records.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from math import comb, isqrt

import numpy as np
import pandas as pd
from scipy import sparse

from netgame.audit.panel import Negated
from netgame.data.arrays import entry_rows
from netgame.data.ranking import Scorer, TopList, cells_of, fill, united
from netgame.feedback import Progress, no_progress
from netgame.learn.candidates import find_candidates, grouped_holders
from netgame.learn.scores import ProductScorer, SparseScores, squared_lengths
from netgame.limits import BLOCK_CELLS

_PROMISING_USERS = 700  # at most; every pair among them is a candidate
_ANCHORS = 4  # users against whom everyone is scored, to see who scores high with anyone
_PROPOSED = 3  # pairs from each search, for one place in the list
_HASHES, _TWO_ORDERS_UP_TO = 3, 5_000_000  # that make an order of the users; entries
_PRODUCTS_PER_ENTRY, _AFFORDABLE_PRODUCTS = 16, 40_000_000  # in one order
_LONGEST_PRODUCTS_PER_USER = 200
_FULL = 0.9  # the share of non-zero cells from which sharing a column says nothing


@dataclass(frozen=True, eq=False)
class Shortlisted:
    """A ranking that an attacker can afford: the best candidates, then the rest by their scores."""

    scorer: Scorer
    users: int
    cells: np.ndarray  # ascending
    scores: np.ndarray
    ceiling: float  # the other pairs' scores are squeezed in below it
    approximate = True

    def listed(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        i, j = np.divmod(self.cells, self.users)
        return i, j, self.scores

    def rows(self, start: int, stop: int) -> np.ndarray:
        i, j = np.divmod(np.arange(start * self.users, stop * self.users), self.users)
        scores = self.ranked(i, j, self.scorer.rows(start, stop).ravel())
        return scores.reshape(stop - start, self.users)

    def pairs(self, i: np.ndarray, j: np.ndarray) -> np.ndarray:
        return self.ranked(i, j, self.scorer.pairs(i, j))

    def ranked(self, i: np.ndarray, j: np.ndarray, scores: np.ndarray) -> np.ndarray:
        """These pairs' scores here, given those from `scorer`."""
        cells = cells_of(i, j, self.users)
        place = np.searchsorted(self.cells, cells).clip(max=len(self.cells) - 1)
        others = self.ceiling - np.pi + np.arctan(scores - self.ceiling)
        return np.where(self.cells[place] == cells, self.scores[place], others)


def shortlist(
    scorer: Scorer, candidates: np.ndarray, scopes: Sequence[np.ndarray], length: int, seed: int
) -> Shortlisted:
    """The best `length` pairs for each mask of users, the widest first. No true tie is consulted.

    Beside the `candidates` cells it tries all pairs among the users who score high with anyone,
    unless the search for inner products has, and then all among those in the best pairs so far.
    """
    members, users = scopes[0], len(scopes[0])
    inside, few = np.flatnonzero(members), min(_PROMISING_USERS, isqrt(10 * length))
    if not isinstance(scorer, ProductScorer):
        anchors = np.random.default_rng(seed).choice(inside, _ANCHORS)
        promise = sum(scorer.pairs(inside, np.full(len(inside), anchor)) for anchor in anchors)
        inside = inside[np.argsort(-promise, kind="stable")]
        candidates = np.r_[candidates, _among(inside[:few], users)]
    cells = united(candidates, _among(inside[:2], users))  # which is never empty
    cells = cells[members[cells // users] & members[cells % users]]
    scores = scorer.pairs(*np.divmod(cells, users))

    ends = np.column_stack(np.divmod(cells[np.argsort(-scores)[:length]], users)).ravel()
    leading = ends[np.sort(np.unique(ends, return_index=True)[1])]
    more = np.setdiff1d(_among(leading[:few], users), cells, assume_unique=True)
    cells, scores = np.r_[cells, more], np.r_[scores, scorer.pairs(*np.divmod(more, users))]

    i, j = np.divmod(cells, users)
    kept = np.zeros(len(cells), dtype=bool)
    for mask in scopes:
        top = TopList(mask, length)
        top.add_pairs(i, j, scores)
        kept |= mask[i] & mask[j] & (scores >= top.threshold)
    order = np.flatnonzero(kept)[np.argsort(cells[kept])]
    return Shortlisted(scorer, users, cells[order], scores[order], float(scores[order].min()))


def top_lists(
    scorer: Scorer, masks: Sequence[np.ndarray], length: int, task: str, progress: Progress
) -> list[TopList]:
    """The best pairs for each mask of users. Scores that are mostly zero need no pass over all."""
    lists = [TopList(mask, length) for mask in masks]
    if not isinstance(scorer, SparseScores) or scorer.scores.data.min(initial=0) < 0:
        fill(lists, scorer, task, progress)
        return lists
    rows, cells = entry_rows(scorer.scores), scorer.scores
    stored = (rows < cells.indices) & (cells.data > 0)
    for top in lists:
        top.add_pairs(rows[stored], cells.indices[stored], cells.data[stored])
        if top.threshold == -np.inf:
            top.threshold = 0.0
            top.at_threshold = comb(int(top.members.sum()), 2) - len(top.cells)
    return lists


def products_of(scorer: Scorer) -> ProductScorer | None:
    """The inner products behind a ranking that lists the largest of them, or the smallest."""
    inner = scorer.scorer if isinstance(scorer, Negated) else scorer
    return inner if isinstance(inner, ProductScorer) else None


def likely_products(scorer: Scorer, length: int, task: str, progress: Progress) -> np.ndarray:
    """The cells of pairs that may be among the best `length` of such a ranking."""
    products = products_of(scorer)
    assert products is not None
    dense, rest = products.columns
    users = len(dense)
    if np.count_nonzero(dense) > _FULL * dense.size > rest.nnz or products is not scorer:
        rows = sparse.hstack([dense, rest], format="csr") if rest.nnz else dense
        if products is not scorer:  # a row's opposites are the matches of its mirror image
            rows = sparse.vstack([rows, -rows], "csr") if rest.nnz else np.r_[rows, -rows]
        i, j = find_candidates(rows, pd.RangeIndex(rows.shape[0]).astype(str), progress)
        i, j = i % users, j % users
        return cells_of(i[i != j], j[i != j], users)
    rows = sparse.hstack([sparse.csr_array(dense), rest], format="csr", dtype=np.float32)
    found = [_among_longest(products, squared_lengths(rows), _PROPOSED * length)]
    orders = list(_orders(rows))
    for done, order in enumerate(orders):
        progress(task, done, len(orders))
        i, j = _largest_products(rows[order], _PROPOSED * length)
        found.append(cells_of(order[i], order[j], users))
    progress(task, len(orders), len(orders))
    return np.concatenate(found)


def _orders(rows: sparse.csr_array) -> Iterator[np.ndarray]:
    """Orders of the users in which those who share popular columns tend to stand together.

    Each sorts them by weighted min-hashes. Rare columns are left out: they are searched whole.
    """
    holders = np.bincount(rows.indices, minlength=rows.shape[1])
    weights = np.bincount(rows.indices, rows.data**2, len(holders)) / np.maximum(holders, 1)
    sizes = np.sort(holders)
    work = np.cumsum(sizes**2) + sizes * (rows.nnz - np.cumsum(sizes))  # if cut at each size
    is_cut = holders > sizes[work <= _products_per_entry(rows) * rows.nnz].max(initial=1)
    if not is_cut.any():
        yield np.arange(rows.shape[0])
        return
    random, has_entries = np.random.default_rng(0), np.diff(rows.indptr) > 0
    for _ in range(1 + (rows.nnz <= _TWO_ORDERS_UP_TO)):
        hashes = np.full((_HASHES, rows.shape[0]), np.inf, np.float32)
        for least in hashes:
            draws = random.exponential(size=len(holders)) / np.maximum(weights, 1e-30)
            draws = np.where(is_cut, draws, np.inf).astype(np.float32)[rows.indices]
            least[has_entries] = np.minimum.reduceat(draws, rows.indptr[:-1][has_entries])
        yield np.lexsort(hashes)


def _products_per_entry(rows: sparse.csr_array) -> int:
    return max(_PRODUCTS_PER_ENTRY, _AFFORDABLE_PRODUCTS // max(rows.nnz, 1))


def _largest_products(rows: sparse.csr_array, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The pairs with the largest products, a popular column counting only between near rows."""
    if not rows.nnz:
        return np.empty(0, np.intp), np.empty(0, np.intp)
    holders = grouped_holders(rows, _products_per_entry(rows))
    held, users = sparse.csr_array(holders.T), rows.shape[0]
    work = np.cumsum(np.diff(holders.indptr)[held.indices], dtype=np.int64)
    marks = work.searchsorted(np.arange(0, work[-1], BLOCK_CELLS))
    edges = np.unique(np.r_[0, held.indptr.searchsorted(marks), users])
    cells, scores, floor = np.empty(0, np.int64), np.empty(0, np.float32), 0.0
    for start, stop in pairwise(edges):
        block = held[start:stop] @ holders
        places = np.flatnonzero(block.data > floor)
        i, j = start + block.indptr.searchsorted(places, "right") - 1, block.indices[places]
        cells = np.r_[cells, i[i < j] * users + j[i < j]]
        scores = np.r_[scores, block.data[places[i < j]]]
        if len(cells) > count:
            best = np.argpartition(scores, -count)[-count:]
            cells, scores, floor = cells[best], scores[best], scores[best].min()
    return np.divmod(cells, users)


def _among_longest(products: ProductScorer, lengths: np.ndarray, count: int) -> np.ndarray:
    """The cells of the best pairs among the longest rows, where the largest products gather."""
    size = int(np.sqrt(_LONGEST_PRODUCTS_PER_USER * len(lengths)))
    longest = np.argsort(-lengths, kind="stable")[:size]
    everyone = [np.ones(len(longest), dtype=bool)]
    (top,) = top_lists(products.among(longest), everyone, count, "", no_progress)
    i, j = np.divmod(top.cells, len(longest))
    return cells_of(longest[i], longest[j], len(lengths))


def _among(ranked: np.ndarray, users: int) -> np.ndarray:
    """The cells of all pairs among these users."""
    a, b = np.triu_indices(len(ranked), 1)
    return cells_of(ranked[a], ranked[b], users)
