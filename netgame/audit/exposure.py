"""Who is exposed: how many of each user's ties are found, and which items give the ties away."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from netgame.data.arrays import entry_rows, with_data
from netgame.data.graph import Graph
from netgame.data.ids import canonical_order
from netgame.data.ranking import Pairs, Scorer, top_pairs
from netgame.data.table import Actions
from netgame.limits import row_blocks

_GUESSES_PER_USER = 10
_LISTED = 10  # users and items, in the record
_SAMPLED_USERS = 1000  # of a large table
_SUMMED_PAIRS, _FEWEST_USERS = 10_000_000, 400  # in that sample, if a score adds up many features


@dataclass(frozen=True, eq=False)
class Exposure:
    """What one estimator's guesses reveal about each user, and through which items."""

    estimator: str
    population: int  # all users: those among whom each user's ties are guessed
    users: pd.DataFrame  # user, ties, found (true ties among their ten best guesses); most first
    items: pd.DataFrame  # item, users, ties (its share of the true ties in the top list)
    sampled_from: int | None = None  # users with ties, if `users` is only a sample of them

    def to_record(self, *, show_ids: bool) -> dict[str, Any]:
        """The counts and the leading items. Users are named only with `show_ids`."""
        tied, users = self.users[self.users.ties > 0], self.population
        guesses = min(_GUESSES_PER_USER, users - 1)
        found = np.floor(tied.found + 1e-9).astype(int)
        leading = tied.head(_LISTED) if show_ids else tied.head(_LISTED).drop(columns="user")
        return {
            "estimator": self.estimator,
            "guesses_per_user": guesses,
            "sampled_from": self.sampled_from,
            "users_with_ties": len(tied),
            "users_exposed": int((found > 0).sum()),
            "users_by_ties_found": np.bincount(found, minlength=guesses + 1).tolist(),
            "mean_found": float(tied.found.mean()),
            "mean_found_by_chance": float(tied.ties.mean() * guesses / (users - 1)),
            "most_exposed": leading.to_dict("records"),
            "items": self.items.head(_LISTED).to_dict("records"),
        }


def find_exposure(
    name: str, scorer: Scorer, truth: Graph, table: Actions | None, guesses: int
) -> Exposure:
    """The exposure under one scorer. Items are credited from the records in `table`, if any."""
    size = len(truth.users)
    found = np.concatenate([_found(scorer, truth, *block) for block in row_blocks(size, size)])

    def hits() -> Pairs:
        i, j, _ = top_pairs(scorer, truth.users, guesses)
        hit = truth.weights[i, j] > 0
        return i[hit], j[hit]

    return Exposure(name, size, _by_user(truth, np.arange(size), found), _by_item(table, hits))


def sample_exposure(
    name: str,
    scorer: Scorer,
    whole: Scorer,
    truth: Graph,
    table: Actions | None,
    right: int,
    seed: int,
) -> Exposure:
    """The exposure of some random users with ties. The top list holds `right` true ties.

    `whole` is the scorer without any shortlist, as whole rows of so few users are affordable.
    """
    random, order = np.random.default_rng(seed), canonical_order(truth.users)
    tied = order[np.diff(truth.weights.indptr)[order] > 0]
    count = _SAMPLED_USERS
    if hasattr(whole, "terms"):  # a sum of features, whose rows are costly
        count = min(count, max(_FEWEST_USERS, _SUMMED_PAIRS // len(order)))
    chosen = np.sort(random.permutation(tied)[:count])
    found = np.concatenate([_found(whole, truth, user, user + 1) for user in chosen.tolist()])

    def hits() -> Pairs:
        i, j, _ = truth.edges()
        best = np.lexsort((random.random(len(i)), -scorer.pairs(i, j)))[:right]
        return i[best], j[best]

    users = _by_user(truth, chosen, found)
    return Exposure(name, len(order), users, _by_item(table, hits), len(tied))


def _found(scorer: Scorer, truth: Graph, start: int, stop: int) -> np.ndarray:
    """Expected true ties among these users' best guesses, equal scores taken in random order."""
    guesses = min(_GUESSES_PER_USER, len(truth.users) - 1)
    block = np.array(scorer.rows(start, stop), dtype=np.float64)
    block[np.arange(stop - start), np.arange(start, stop)] = -np.inf
    cut = np.partition(block, -guesses, axis=1)[:, -guesses]
    share = (guesses - (block > cut[:, None]).sum(axis=1)) / (block == cut[:, None]).sum(axis=1)
    ties = truth.weights[start:stop]
    rows = entry_rows(ties)
    scores = block[rows, ties.indices]
    worth = (scores > cut[rows]) + (scores == cut[rows]) * share[rows]
    return np.bincount(rows, worth, stop - start).astype(np.float64)


def _by_user(truth: Graph, chosen: np.ndarray, found: np.ndarray) -> pd.DataFrame:
    degrees = np.diff(truth.weights.indptr)
    users = pd.DataFrame({"user": truth.users[chosen], "ties": degrees[chosen], "found": found})
    return users.sort_values("found", ascending=False, kind="stable", ignore_index=True)


def _by_item(table: Actions | None, hits: Callable[[], Pairs]) -> pd.DataFrame:
    """Share out each found tie among the items that its two users have, more to the rarer ones."""
    if table is None or table.entries == table.shape[0] * table.shape[1]:
        return pd.DataFrame({"item": [], "users": [], "ties": []})
    (i, j), cells = hits(), table.to_scipy()
    popularity = np.bincount(cells.indices, minlength=table.shape[1])
    present = with_data(cells, np.ones(cells.nnz))
    shared = sparse.csr_array(present[i].multiply(present[j]))
    shared = with_data(shared, 1 / popularity[shared.indices])
    shares = shared.data / shared.sum(axis=1)[entry_rows(shared)]
    credit = np.bincount(shared.indices, shares, table.shape[1])
    items = pd.DataFrame({"item": table.items, "users": popularity, "ties": credit})
    return items[credit > 0].sort_values("ties", ascending=False, kind="stable", ignore_index=True)
