"""The attacks that need only a model's output, and their best guesses among all pairs.

A sample of pairs cannot tell how good the very best guesses are, and misses a leak of a few ties.
These scores are inner products or lookups, so every pair can be scored.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from netgame.audit.metrics import GUESSES, Curve
from netgame.data.graph import Graph
from netgame.data.ranking import TopList
from netgame.feedback import Progress
from netgame.learn.scores import pair_products, unit_rows
from netgame.limits import require_memory, row_blocks

MOST_SEARCHED = 100_000  # users; of more, this many are drawn
_MANY_USERS, _ALWAYS_SEARCHED = 20_000, ("inner-product", "lsa-0-centred", "lookup")
_BLOCK_ROWS = 64
_COPIES = 16  # of the rows, which the methods hold between them


@dataclass(frozen=True, eq=False)
class Product:
    """A pair scores the inner product of one user's row of `left` and the other's of `right`."""

    left: np.ndarray
    right: np.ndarray

    def __call__(self, i: np.ndarray, j: np.ndarray) -> np.ndarray:
        return pair_products(self.left, self.right, (i, j))

    def among(self, users: np.ndarray) -> "Product":
        """The same scores, for these users in this order."""
        return Product(self.left[users], self.right[users])

    def block(self, start: int, stop: int) -> np.ndarray:
        """The scores of these users with everyone from `start` on."""
        return np.asarray(self.left[start:stop] @ self.right[start:].T)


@dataclass(frozen=True, eq=False)
class Lookup:
    """For an output that scores the pairs itself: each user's entry in the other's column."""

    rows: np.ndarray
    columns: np.ndarray

    def __call__(self, i: np.ndarray, j: np.ndarray) -> np.ndarray:
        return np.asarray(self.rows[i, self.columns[j]] + self.rows[j, self.columns[i]])

    def among(self, users: np.ndarray) -> "Lookup":
        """The same scores, for these users in this order."""
        return Lookup(self.rows[users], self.columns[users])

    def block(self, start: int, stop: int) -> np.ndarray:
        """The scores of these users with everyone from `start` on."""
        return self(np.arange(start, stop)[:, None], np.arange(start, len(self.rows)))


def untrained_scores(rows: np.ndarray) -> dict[str, Product]:
    """LSA-0 of He et al. (2021): near rows are guessed to be tied. Also their inner product.

    Centring undoes a shared offset, and standardising one huge column too. Reversing finds ties
    between opposites.
    """

    def cosine(table: np.ndarray, sign: int = 1) -> Product:
        unit = unit_rows(table)
        return Product(unit, unit if sign > 0 else -unit)

    work = f"Comparing {len(rows):,} rows of {rows.shape[1]:,} columns"
    require_memory(8.0 * _COPIES * rows.size, work, "Audit a part of the graph.")
    rows = rows.astype(np.float64)
    centred, spread = rows - rows.mean(axis=0), rows.std(axis=0)
    standard = centred / np.where(spread > 0, spread, np.inf)
    # −|a − b|² = 2ab − |a|² − |b|²
    squares, ones = (centred**2).sum(axis=1), np.ones(len(rows))
    euclidean = Product(np.c_[2 * centred, -squares, -ones], np.c_[centred, ones, squares])
    others = {
        "lsa-0-cosine": cosine(rows),
        "lsa-0-centred": cosine(centred),
        "lsa-0-standardised": cosine(standard),
        "lsa-0-reversed": cosine(standard, -1),
        "inner-product": Product(rows, rows),
    }
    if rows.shape[1] <= 2:  # the correlation of two numbers is always 1 or -1
        return {"lsa-0": euclidean} | others
    correlation = cosine(rows - rows.mean(axis=1, keepdims=True))
    return {"lsa-0": correlation, "lsa-0-euclidean": euclidean} | others


def best_guesses(
    methods: Mapping[str, Product | Lookup],
    graph: Graph,
    rng: np.random.Generator,
    progress: Progress,
) -> dict[str, Curve]:
    """Where each method puts all the ties among all the pairs, exactly for 10,000 guesses.

    On a large graph, only the inner product, one cosine and the lookups are searched.
    """
    if len(graph.users) > _MANY_USERS:
        methods = {name: one for name, one in methods.items() if name.startswith(_ALWAYS_SEARCHED)}
    # In a random order, since rounding that follows the ids must not break equal scores.
    users, curves = rng.permutation(len(graph.users))[:MOST_SEARCHED], {}
    i, j = np.sort(graph.weights[users][:, users].nonzero(), axis=0)
    ties = np.unique(i.astype(np.int64) * len(users) + j)
    for name, method in methods.items() if len(ties) else ():
        curves[name] = _curve(method.among(users), ties, len(users))
        progress("Searching all pairs", len(curves), len(methods))
    return curves


def _curve(method: Product | Lookup, ties: np.ndarray, users: int) -> Curve:
    """`ties` are the cells i × users + j, with i < j. Below the list, all pairs count as level."""
    top, (i, j) = TopList(np.ones(users, bool), max(GUESSES)), np.divmod(ties, users)
    scores = np.zeros(len(ties))
    for start, stop in row_blocks(users - 1, 1, _BLOCK_ROWS):
        block, here = method.block(start, stop), slice(*i.searchsorted([start, stop]))
        scores[here] = block[i[here] - start, j[here] - start]
        top.add_block(start, block)
    # The pairs at the threshold were only counted. The rest share one level, below them.
    levels, places = np.unique(-np.r_[top.scores, top.threshold], return_inverse=True)
    pairs = np.bincount(places, np.r_[np.ones(len(top.scores)), top.at_threshold])
    pairs = np.r_[pairs, users * (users - 1) // 2 - pairs.sum()]
    found = np.bincount(levels.searchsorted(-scores), minlength=len(pairs))
    wrong = pairs - found
    return Curve(found, np.cumsum(wrong) - wrong, wrong, wrong.sum())
