"""Pair scores, and the top list drawn from them in bounded memory."""

from dataclasses import dataclass
from typing import Generic, Protocol, TypeVar

import numpy as np
import pandas as pd

from netgame.core.errors import NetgameError, require_count
from netgame.core.feedback import Progress, no_progress
from netgame.core.labels import canonical_order
from netgame.core.limits import require_memory, row_blocks

_BYTES_PER_LISTED_PAIR = 200  # the running list, its sort and the table of ids


class Scorer(Protocol):
    """Symmetric, finite scores for pairs of users, by position. Higher means likelier a tie."""

    def rows(self, start: int, stop: int) -> np.ndarray:
        """Scores of users `start` to `stop` against everyone. The diagonal means nothing."""

    def pairs(self, i: np.ndarray, j: np.ndarray) -> np.ndarray:
        """Scores of the pairs (i[n], j[n])."""


@dataclass(frozen=True, eq=False)
class MatrixScorer:
    """Scores held as one N × N array."""

    scores: np.ndarray

    def rows(self, start: int, stop: int) -> np.ndarray:
        return self.scores[start:stop]

    def pairs(self, i: np.ndarray, j: np.ndarray) -> np.ndarray:
        return np.asarray(self.scores[i, j])


ScorerT = TypeVar("ScorerT", bound=Scorer, covariant=True)


@dataclass(frozen=True, eq=False)
class RankedTies(Generic[ScorerT]):
    """Every pair of users, ranked by how likely it is a tie."""

    users: pd.Index
    fit: ScorerT  # what the estimator learned
    method: str
    transform: str

    def top(self, count: int, *, progress: Progress = no_progress) -> pd.DataFrame:
        """The `count` likeliest ties, best first, with columns user_a, user_b and score."""
        i, j, scores = top_pairs(self.fit, self.users, count, progress)
        return pd.DataFrame({"user_a": self.users[i], "user_b": self.users[j], "score": scores})


def top_pairs(
    scorer: Scorer, users: pd.Index, count: int, progress: Progress = no_progress
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """(i, j, score) of the best pairs. Equal scores are ordered by id, never by position."""
    require_count("top", count)
    size = len(users)
    count = min(count, size * (size - 1) // 2)
    require_memory(
        float(_BYTES_PER_LISTED_PAIR) * count, f"A list of {count:,} pairs", "Use a smaller --top."
    )
    order = canonical_order(users)
    rank = np.argsort(order)
    keys, scores = np.empty(0, np.int64), np.empty(0)
    for start, stop in row_blocks(size - 1, size):
        block = scorer.rows(start, stop)[:, start + 1 :]
        if np.isnan(block).any():
            raise NetgameError("The estimator gave NaN scores, so its pairs cannot be ranked.")
        floor = scores.min() if len(scores) == count else -np.inf
        i, j = np.nonzero(np.triu(block >= floor))
        a, b = rank[start + i], rank[start + 1 + j]
        keys = np.concatenate([keys, np.minimum(a, b) * size + np.maximum(a, b)])
        scores = np.concatenate([scores, block[i, j]])
        best = _best(scores, keys, count)
        keys, scores = keys[best], scores[best]
        progress("Ranking pairs", stop, size - 1)
    best = np.lexsort((keys, -scores))
    return order[keys[best] // size], order[keys[best] % size], scores[best]


def _best(scores: np.ndarray, keys: np.ndarray, count: int) -> np.ndarray:
    """Positions of the `count` highest scores, smaller keys first among equals; unsorted."""
    if len(scores) <= count:
        return np.arange(len(scores))
    cut = np.partition(scores, -count)[-count]
    above, level = np.flatnonzero(scores > cut), np.flatnonzero(scores == cut)
    room = count - len(above)
    return np.concatenate([above, level[np.argpartition(keys[level], room - 1)[:room]]])
