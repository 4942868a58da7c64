"""Each user's best matches under a score, and the nearest-neighbour graphs that those form."""

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from netgame.data.arrays import entry_rows
from netgame.data.device_scores import DeviceScores
from netgame.data.ranking import Pairs, Scorer, cells_of, united
from netgame.learn.candidates import find_candidates
from netgame.learn.estimator import Workspace
from netgame.learn.scores import (
    ProductScorer,
    on_device,
    reciprocal,
    scale_columns,
    scale_rows,
    shrunk_rows,
)
from netgame.limits import row_blocks

_ROOM_FOR_EQUALS = 4  # equal scores may lengthen a list of matches by this factor
_ALL_PAIRS_UP_TO = 10_000  # users; from here candidates are the cheaper
_REACH, _LEAST_REACH, _REACHED_CELLS = 100, 30, 5_000_000  # users kept from two steps away
_PATHS_AT_ONCE = 500_000
_SHRINK = 0.1  # of the average: users with little evidence are not scaled up to full length


def best_matches(scorer: Scorer, workspace: Workspace, count: int) -> sparse.csr_array:
    """Each user's `count` best matches; among candidate pairs only, if the users are many."""
    users = workspace.shape[0]
    if users <= _ALL_PAIRS_UP_TO:
        return closest(on_device(scorer, users, workspace.device), users, count)
    i, j = workspace.cached("close pairs", lambda: _close_pairs(workspace))
    scores = np.empty(len(i))
    for start, stop in row_blocks(len(i), 1):
        scores[start:stop] = scorer.pairs(i[start:stop], j[start:stop]).clip(min=0)
    # The pairs are in order. Each row's two halves are joined a block at a time, to save memory.
    starts = np.r_[0, np.bincount(i, minlength=users).cumsum()].astype(np.int32)
    upper = sparse.csr_array((scores, j, starts), (users, users))
    lower = upper.T.tocsr()
    blocks = row_blocks(users, 2 * len(i) // users, _PATHS_AT_ONCE)
    return sparse.vstack([_strongest(upper[a:b] + lower[a:b], count) for a, b in blocks], "csr")


def closest(
    scorer: Scorer, users: int, count: int, among: np.ndarray | None = None
) -> sparse.csr_array:
    """A CSR matrix of each user's `count` best positive scores with others (or those `among`).

    Equal scores stay or go together, so the order of the users decides nothing.
    """
    if isinstance(scorer, DeviceScores) and among is None:
        # One more than a list may hold tells whether its equal scores are too many.
        best, scores = scorer.best_in_rows(_ROOM_FOR_EQUALS * count + 1)
        i, place = np.nonzero(scores > 0)
        found = sparse.csr_array((scores[i, place], (i, best[i, place])), (users, users))
        return strongest(found, count)
    parts = []
    columns = np.arange(users) if among is None else np.sort(among)
    for _, block, rough, cuts in _cut_rows(scorer, users, count, columns):
        kept = rough >= cuts
        crowded = np.count_nonzero(kept, axis=1) > _ROOM_FOR_EQUALS * count
        kept[crowded] = rough[crowded] > cuts[crowded]
        i, j = np.divmod(np.flatnonzero(kept), len(columns))
        parts.append(sparse.csr_array((block[i, j], (i, columns[j])), (len(block), users)))
    return sparse.vstack(parts, format="csr")


def strongest(matrix: sparse.csr_array, count: int) -> sparse.csr_array:
    """Each row's `count` largest entries of a CSR matrix ≥ 0. Equal ones stay or go together."""
    blocks = row_blocks(matrix.shape[0], matrix.nnz // matrix.shape[0], _PATHS_AT_ONCE)
    return sparse.vstack([_strongest(matrix[a:b], count) for a, b in blocks], format="csr")


def match_totals(scorer: Scorer, workspace: Workspace, count: int) -> np.ndarray:
    """For each user, the summed scores of their `count` best matches and of those who chose them.

    Among all pairs nothing is stored, so a crowd of equal matches counts in full.
    """
    if (users := workspace.shape[0]) > _ALL_PAIRS_UP_TO:
        matches = best_matches(scorer, workspace, count)
        return np.asarray(matches.sum(axis=0) + matches.sum(axis=1))
    if isinstance(scorer := on_device(scorer, users, workspace.device), DeviceScores):
        return scorer.match_totals(count)
    totals = np.zeros(users)
    for start, block, rough, cuts in _cut_rows(scorer, users, count, np.arange(users)):
        i, j = np.divmod(np.flatnonzero(rough >= cuts), users)
        scores = block[i, j]
        totals += np.bincount(j, scores, users) + np.bincount(start + i, scores, users)
    return totals


def normalised(matches: sparse.csr_array, shrink: float = _SHRINK) -> sparse.csr_array:
    """The matches as an undirected graph, each weight divided by its ends' root degrees."""
    graph = sparse.csr_array(matches + matches.T)
    degrees = graph.sum(axis=1)
    factors = reciprocal(np.sqrt(degrees + shrink * degrees.mean()))
    return scale_columns(scale_rows(graph, factors), factors)


def within_two_steps(graph: sparse.csr_array) -> sparse.csr_array:
    """The strongest entries in each row of A + 2A², without the diagonal."""
    degrees, parts = np.diff(graph.indptr).astype(np.int64), []
    count = max(_LEAST_REACH, min(_REACH, _REACHED_CELLS // len(degrees)))
    for start, stop in row_blocks(len(degrees), degrees @ degrees // len(degrees), _PATHS_AT_ONCE):
        block = graph[start:stop] + 2 * (graph[start:stop] @ graph)
        block.data[block.indices == start + entry_rows(block)] = 0
        block.eliminate_zeros()
        parts.append(_strongest(block, count))
    return sparse.vstack(parts, format="csr")


def directions(matrix: sparse.csr_array, rank: int, power: int = 1) -> np.ndarray:
    """Rows of UΣ^power from a truncated SVD, scaled to about unit length."""
    from sklearn.utils.extmath import randomized_svd

    if not matrix.count_nonzero():
        return np.zeros((matrix.shape[0], 1))
    left, singular, _ = randomized_svd(
        matrix, min(rank, *matrix.shape), n_oversamples=rank, n_iter=7, random_state=0
    )
    rows = left * (singular / singular[0]) ** power
    squares = np.vecdot(rows, rows)
    return np.asarray(scale_rows(rows, reciprocal(np.sqrt(squares + _SHRINK * squares.mean()))))


def _close_pairs(workspace: Workspace) -> Pairs:
    """The candidates of every feature: pairs with like sets of items, or with many rare ones."""
    users, holders = workspace.shape[0], np.maximum(workspace.popularity(), 1)
    present = sparse.csr_array(workspace.presence(), dtype=np.float64)
    alike = shrunk_rows(scale_columns(present, np.log((1 + users) / (1 + holders))))
    searches = (
        find_candidates(rows, workspace.actions.users, workspace.progress)
        for rows in (alike, scale_columns(present, holders**-0.5))
    )
    i, j = np.divmod(united(*(cells_of(*pairs, users) for pairs in searches)), users)
    return i.astype(np.int32), j.astype(np.int32)


def _strongest(block: sparse.csr_array, count: int) -> sparse.csr_array:
    rows, rough = entry_rows(block), block.data.astype(np.float32)
    # The bits of positive floats are in the floats' own order.
    ordered = np.sort(rows << 32 | rough.view(np.int32)).astype(np.int32).view(np.float32)
    cuts = ordered[np.maximum(block.indptr[1:] - count, block.indptr[:-1])[rows]]
    kept = rough >= cuts
    crowded = np.bincount(rows[kept], minlength=block.shape[0]) > _ROOM_FOR_EQUALS * count
    kept &= (rough > cuts) | ~crowded[rows]
    cells = rows[kept].astype(np.int32), block.indices[kept].astype(np.int32)
    return sparse.csr_array((block.data[kept], cells), block.shape)


def _cut_rows(
    scorer: Scorer, users: int, count: int, columns: np.ndarray
) -> Iterator[tuple[int, np.ndarray, np.ndarray, np.ndarray]]:
    """(first row, the rows' `columns`, the same in float32, each row's `count`-th best of those).

    A user's own score is left out, and a cut is positive. Equal scores stay equal in float32.
    """
    for start, block in _blocks(scorer, users, columns):
        stop, rough = start + len(block), block.astype(np.float32)
        own = np.arange(*np.searchsorted(columns, [start, stop]))
        rough[columns[own] - start, own] = 0
        # Selection is slow on rows of mostly equal numbers, where sorting is not.
        cuts = np.sort(rough, axis=1)[:, [-min(count, len(columns))]]
        yield start, block, rough, np.maximum(cuts, np.finfo(np.float32).tiny)


def _blocks(scorer: Scorer, users: int, columns: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    if len(columns) < users and isinstance(scorer, ProductScorer):
        yield from scorer.against(columns)
        return
    for start, stop in row_blocks(users, users):
        block = scorer.rows(start, stop)
        yield start, block if len(columns) == users else block.take(columns, axis=1)
