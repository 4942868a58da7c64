"""Each user's closest matches, and the circles of users that those matches form."""

from typing import Any

import numpy as np
from scipy import sparse

from netgame.core.limits import row_blocks
from netgame.core.ranking import Scorer
from netgame.learn.products import reciprocal, scale_columns, scale_rows

_ROOM_FOR_EQUALS = 4  # equal scores may lengthen a list of matches by this factor
_SHRINK = 0.1  # of the average: users with little evidence are not scaled up to full length


def closest(scorer: Scorer, users: int, count: int, among: np.ndarray | None = None) -> Any:
    """A CSR matrix of each user's `count` best positive scores with others (or those `among`).

    Equal scores stay or go together, so the order of the users decides nothing.
    """
    allowed = np.ones(users, bool) if among is None else np.isin(np.arange(users), among)
    longest = min(_ROOM_FOR_EQUALS * count + 1, users)
    parts = []
    for start, stop in row_blocks(users, users):
        block = np.maximum(scorer.rows(start, stop), 0) * allowed
        np.fill_diagonal(block[:, start:], 0)
        # Selection is slow on rows of mostly equal numbers, where sorting is not.
        best = np.sort(block, axis=1)[:, -longest:]
        block *= (block >= best[:, [-min(count, longest)]]) & (block > best[:, [0]])
        parts.append(sparse.csr_array(block))
    return sparse.vstack(parts, format="csr")


def normalised(matches: Any) -> Any:
    """The matches as an undirected graph, each weight divided by its ends' root degrees."""
    graph = sparse.csr_array(matches + matches.T)
    degrees = graph.sum(axis=1)
    factors = reciprocal(np.sqrt(degrees + _SHRINK * degrees.mean()))
    return scale_columns(scale_rows(graph, factors), factors)


def directions(matrix: Any, rank: int, power: int = 1) -> np.ndarray:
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
