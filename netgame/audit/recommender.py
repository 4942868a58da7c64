"""A standard use of a release: a tuned recommender, tested on users whom it has not seen.

It is EASE (Steck 2019), blended with popularity. Lift is (release − popularity) / (original −
popularity) in recall: 0 is no better than a list of popular items, and 1 matches the original.
"""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from scipy import linalg, sparse

from netgame.audit.significance import margin_of
from netgame.data.arrays import entry_rows, with_data
from netgame.limits import row_blocks

_LIST_LENGTH, _MOST_ITEMS, _LEAST_ITEMS, _LEAST_TESTED = 10, 2000, 10, 10
_PARTS = 5  # of a user's items; each is hidden in turn
_ENOUGH_LISTS = 3000  # in one test; with many users, fewer of the parts get their turn
_RIDGES = (0.01, 0.07, 0.5)  # for each user
_BLENDS = (0.0, 0.1, 0.3, 1.0, 3.0, 1e3)
_RESAMPLES = 200
_CLEARLY = 2.2  # five tests' margin passes this multiple of their users' once in twenty, by chance
_DENSE_SPEED = 300  # products of dense cells in the time of one sparse product
_STRIP = 128  # rows that are transposed at once


class RecommenderTest:
    """Some of a table's users, each shown in turns with another fifth of their items hidden."""

    def __init__(
        self, table: sparse.csr_array, users: np.ndarray, random: np.random.Generator
    ) -> None:
        self._table, self.users = table, users
        rows = table[users]
        holders = holders_of(table) - holders_of(rows)
        self._items = np.sort(np.argsort(-holders, kind="stable")[:_MOST_ITEMS])
        self._popularity = holders[self._items]
        self.at = min(_LIST_LENGTH, len(self._items) // 4)
        rows = _ones(rows[:, self._items])
        rows = rows[np.diff(rows.indptr) >= 2]
        self._count = rows.shape[0]
        self._owners, self._shown, self._hidden = _turns(rows, random)

    @property
    def is_possible(self) -> bool:
        """Whether there are enough users and items to test on."""
        return bool(self._count >= _LEAST_TESTED and len(self._items) >= _LEAST_ITEMS)

    @cached_property
    def original(self) -> np.ndarray:
        """Each tested user's recalls after training on the other users."""
        return self.recalls(self._table[np.setdiff1d(np.arange(self._table.shape[0]), self.users)])

    @cached_property
    def popular(self) -> np.ndarray:
        """Each tested user's recall from a list of the most popular items."""
        scores = np.tile(self._popularity.astype(np.float32), (len(self._owners), 1))
        scores[self._shown.nonzero()] = -np.inf
        return self._recall(scores, self._hidden.nonzero())

    def recalls(self, rows: sparse.csr_array) -> np.ndarray:
        """Settings × tested users, after training on `rows`, whose items alone are recommended."""
        rows = _ones(rows[:, self._items])
        holders = holders_of(rows)
        if not len(used := np.flatnonzero(holders)):
            return np.zeros((len(_RIDGES) * len(_BLENDS), self._count))
        rows, people = rows[:, used], np.count_nonzero(np.diff(rows.indptr))
        together = _together(rows) / np.float32(people)
        popularity = (holders[used] / people).astype(np.float32)
        shown, hidden, recalls = self._shown[:, used], self._hidden[:, used].nonzero(), []
        for ridge in _RIDGES:
            inverse = _inverse(together, ridge)
            scores = shown @ inverse
            scores /= -inverse.diagonal()
            scores[shown.nonzero()] = -np.inf
            recalls += [self._recall(scores + blend * popularity, hidden) for blend in _BLENDS]
        return np.array(recalls)

    def _recall(self, scores: np.ndarray, hidden: tuple[np.ndarray, np.ndarray]) -> np.ndarray:
        """The hidden items on a user's lists, as a share of the most that each could hold.

        Items with equal scores share the places that are left. `scores` is overwritten.
        """
        lists, own = hidden[0], scores[hidden]
        cut = max(scores.shape[1] - self.at, 0)
        scores.partition(cut, axis=1)
        last = scores[:, [cut]]
        level_in = (scores[:, cut:] == last).sum(axis=1)
        level_out = np.count_nonzero(scores[:, :cut] == last, axis=1)
        share = level_in / (level_in + level_out)
        hits = np.where(own == last[lists, 0], share[lists], own > last[lists, 0])
        most = np.minimum(np.diff(self._hidden.indptr), self.at)
        recall = np.bincount(lists, hits, len(scores)) / most
        return np.asarray(np.bincount(self._owners, recall) / np.bincount(self._owners))


def beats_popularity(tests: Sequence[RecommenderTest]) -> bool:
    """Whether the original itself clearly beats popularity. If not, there is no lift."""
    original, popular = _references(tests)
    return bool((original - popular).mean() > margin_of(users=original - popular))


def recommender_record(
    tests: Sequence[RecommenderTest],
    recalls: Sequence[np.ndarray],
    shifts: np.ndarray | None = None,
    are_draws: bool = False,
) -> dict[str, Any]:
    """A release's `recalls` in the first few tests, beside the references, and its lift.

    The interval covers the spread between users and that between tests. `shifts`, tests ×
    settings, add up to nothing: they move the luck of a draw to the test in which it cancels.
    If the tests `are_draws` and clearly differ, it also covers the luck of the one to be published.
    """
    release, weights = _tuned(recalls)
    original, popular = (one[: len(release)] for one in _references(tests))
    lead, lift, interval = (original - popular).mean(), None, None
    if lead > 0 and beats_popularity(tests):
        lift = float((release - popular).mean() / lead)
        misses = release - popular - lift * (original - popular)
        ends = np.cumsum([one.shape[1] for one in recalls])
        by_test = np.array([part.mean() for part in np.split(misses, ends[:-1])])
        if shifts is not None:
            by_test += shifts @ weights
        margin = margin_of(by_test, misses)
        if are_draws and len(by_test) > 1:
            luck = margin_of(by_test) ** 2 - (_CLEARLY * margin_of(users=misses)) ** 2
            margin = math.sqrt(margin**2 + len(by_test) * max(luck, 0))
        margin = float(margin / lead)
        interval = [lift - margin, lift + margin]
    found = {"release": release, "original": original, "popularity": popular}
    means = {name: float(recall.mean()) for name, recall in found.items()}
    return means | {"at": tests[0].at, "lift": lift, "lift_interval": interval}


def holders_of(table: Any) -> np.ndarray:
    """How many users have each item; in a table without absent cells, its total."""
    if sparse.issparse(table):
        return np.bincount(table.indices, minlength=table.shape[1])
    return np.asarray(table.sum(axis=0, dtype=np.float64))


def _together(rows: sparse.csr_array) -> np.ndarray:
    """How many users have each two items. Noise can make rows so long that dense is quicker."""
    sparse_work = np.square(np.diff(rows.indptr), dtype=float).sum()
    if _DENSE_SPEED * sparse_work < rows.shape[0] * rows.shape[1] ** 2:
        return np.asarray((rows.T @ rows).toarray(order="C"))
    blocks = (rows[start:stop].toarray() for start, stop in row_blocks(*rows.shape))
    return np.asarray(sum(block.T @ block for block in blocks))


def _inverse(together: np.ndarray, ridge: float) -> np.ndarray:
    """(together + ridge × I)⁻¹, by Cholesky's method in place, in half the time of `linalg.inv`."""
    matrix = together.astype(np.float32, order="C")
    matrix.flat[:: len(matrix) + 1] += ridge
    factor, _ = linalg.lapack.spotrf(matrix.T, lower=True, overwrite_a=True)
    inverse = linalg.lapack.spotri(factor, lower=True, overwrite_c=True)[0].T  # its upper half
    for start, stop in row_blocks(len(inverse), 1, _STRIP):
        inverse[stop:, start:stop] = inverse[start:stop, stop:].T
        inverse[start:stop, start:stop] += np.triu(inverse[start:stop, start:stop], 1).T
    return np.asarray(inverse)


def _references(tests: Sequence[RecommenderTest]) -> tuple[np.ndarray, np.ndarray]:
    original, _ = _tuned([test.original for test in tests])
    return original, np.concatenate([test.popular for test in tests])


def _tuned(recalls: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Each user's recall after tuning on the other half of the users; and each setting's weight.

    Which setting wins is partly luck, so each counts as often as it wins on resampled users.
    """
    table, random = np.hstack(recalls), np.random.default_rng(0)
    half = np.arange(table.shape[1]) % 2
    weights = np.zeros((2, len(table)))
    for own in (0, 1):
        others = table[:, half != own]
        winners = (others @ random.poisson(1, (others.shape[1], _RESAMPLES))).argmax(axis=0)
        weights[own] = np.bincount(winners, minlength=len(table)) / _RESAMPLES
    return (weights[half].T * table).sum(axis=0), weights.mean(axis=0)


def _turns(
    rows: sparse.csr_array, random: np.random.Generator
) -> tuple[np.ndarray, sparse.csr_array, sparse.csr_array]:
    """A row for each turn of each user: whose it is, the items shown, and those hidden."""
    owners = entry_rows(rows)
    order = np.lexsort((random.random(rows.nnz), owners))
    part = (np.argsort(order) - rows.indptr[owners]) % _PARTS
    turns = min(_PARTS, math.ceil(_ENOUGH_LISTS / max(rows.shape[0], 1)))
    parts = [with_data(rows, (part == turn).astype(np.float32)) for turn in range(turns)]
    hidden = sparse.vstack(parts, format="csr")
    hidden.eliminate_zeros()
    taken = np.flatnonzero(np.diff(hidden.indptr))
    users = np.tile(np.arange(rows.shape[0]), turns)[taken]
    return users, rows[users] - hidden[taken], hidden[taken]


def _ones(table: sparse.csr_array) -> sparse.csr_array:
    return with_data(table, np.ones(table.nnz, np.float32))
