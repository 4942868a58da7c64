"""Pairs who act together beyond what shuffled data gives, which takes no true ties to see.

A pair is scored by how unlikely it is to share so many items, and such rare ones. The shuffles
trade items between users, so each user keeps their number of items and each item its number of
users. With times, a second test trades within each day and scores items shared on the same day.
In a table with a value in most cells, pairs are scored by correlation instead.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse, special

from netgame.audit.verdict import LEVEL
from netgame.data.arrays import with_data
from netgame.data.ranking import Pairs
from netgame.data.records import Records
from netgame.data.table import Actions
from netgame.feedback import Progress

ALIKE = {
    "items": "share unusually many items",
    "items_and_days": "share unusually many items on the same day",
    "values": "have unusually like values",
}
SHUFFLES = 19  # the fewest that allow a p-value of 0.05
_ROUNDS = 8  # of trades in one shuffle; each leaves a user about half of their items
_DAY = 86_400
_LEAST_PAIRS, _PAIRS_PER_RECORD = 10_000_000, 10  # the work on one table: pairs that share an item
_PAIRS_AT_ONCE = 2_000_000
_LEVELS = np.geomspace(2, 2000, 200)  # of the score, at which pairs are counted
_MOST_BY_CHANCE = 0.1  # of the pairs that stand out
_MOST_PROFILES = 2000  # users of a full table, whose every pair costs a pass over the items
_TASK = "Shuffling the table"


@dataclass(frozen=True, eq=False, kw_only=True)
class Excess:
    """The longest list of most alike pairs of which shuffled data explains a tenth at most."""

    pairs: Pairs  # most alike first
    by_chance: float  # the mean number of pairs in a shuffled table that are as alike
    examined: float  # the share of the records, which is less than all only in a large table

    def to_record(self) -> dict[str, Any]:
        return {
            "pairs": len(self.pairs[0]),
            "by_chance": self.by_chance,
            "users": len(np.union1d(*self.pairs)),
            "examined": self.examined,
        }


@dataclass(frozen=True, eq=False, kw_only=True)
class Together:
    """How far pairs act together. Friends do, and so do strangers with the same taste."""

    p_value: float
    excess: dict[str, Excess]  # in "items" and "items_and_days", or a full table's "values"

    @property
    def found(self) -> bool:
        """Whether any pairs stand out, by more than luck."""
        return any(len(one.pairs[0]) for one in self.excess.values())

    def to_record(self) -> dict[str, Any]:
        tests = {name: one.to_record() for name, one in self.excess.items()}
        return {"found": self.found, "p_value": self.p_value, "shuffles": SHUFFLES, "by": tests}


def acting_together(
    table: Actions, records: Records | None, seed: int, progress: Progress
) -> Together:
    """Compare the pairs of a table with those of shuffled ones, in a permutation test."""
    random = np.random.default_rng(seed)
    tables: dict[str, Holdings | Profiles] = {}
    if 2 * table.entries > np.prod(table.shape):
        tables["values"] = Profiles.of(table, random)
    if records is not None:
        tables["items"] = Holdings.of(records, by_day=False)
    if records is not None and records.times is not None:
        tables["items_and_days"] = Holdings.of(records, by_day=True)
    counts: dict[str, np.ndarray] = {}
    for name, real in tables.items():
        rows = [_counts(real)]
        # Every shuffle starts from one that is as far from the real table as they are from it. So
        # the test holds its level however well the trades mix (Besag and Clifford, 1989).
        start = real.shuffled(random)
        for done in range(SHUFFLES):
            progress(_TASK, len(counts) * SHUFFLES + done, len(tables) * SHUFFLES)
            rows.append(_counts(start.shuffled(random)))
        counts[name] = np.array(rows)
    progress(_TASK, 1, 1)

    surprise = np.max([_surprise(one) for one in counts.values()], axis=0)
    p_value = float(np.mean(surprise >= surprise[0]))
    excess = {name: _excess(tables[name], one, p_value <= LEVEL) for name, one in counts.items()}
    return Together(p_value=p_value, excess=excess)


@dataclass(frozen=True, eq=False, kw_only=True)
class Holdings:
    """Who has which item. A holder is a user in one period, and an item belongs to one period."""

    holders: np.ndarray
    items: np.ndarray
    user_of: np.ndarray  # each holder's
    period_of: np.ndarray
    users: int
    examined: float

    @classmethod
    def of(cls, records: Records, *, by_day: bool) -> "Holdings":
        """Each user's first record of each item, as a regular's visits are no further evidence."""
        users, items = len(records.users), len(records.items)
        days = np.zeros(len(records))
        if by_day and records.times is not None:
            days = records.times // _DAY
        dated = np.flatnonzero(np.isfinite(days))
        dated = dated[np.argsort(days[dated], kind="stable")]
        cells = records.rows[dated].astype(np.int64) * items + records.columns[dated]
        first = dated[np.unique(cells, return_index=True)[1]]
        period = np.unique(days[first], return_inverse=True)[1].astype(np.int64)
        item = np.unique(period * items + records.columns[first], return_inverse=True)[1]
        kept = _are_affordable(np.bincount(item))[item]
        holders, holder = np.unique(
            period[kept] * users + records.rows[first[kept]], return_inverse=True
        )
        return cls(
            holders=holder,
            items=item[kept],
            user_of=holders % users,
            period_of=holders // users,
            users=users,
            examined=float(kept.sum() / max(len(kept), 1)),
        )

    def shuffled(self, random: np.random.Generator) -> "Holdings":
        """The holdings after rounds of trades, each of which is as likely as its reverse."""
        table, sizes = self, np.log(np.bincount(self.holders))
        for _ in range(_ROUNDS if len(sizes) else 0):
            # Holders of like size trade, or a busy one would part with only a few items.
            about = special.expit((sizes + random.standard_normal(len(sizes))) / 10)
            table = table._traded(np.argsort(self.period_of + about), random)
        return table

    def _traded(self, queue: np.ndarray, random: np.random.Generator) -> "Holdings":
        """Neighbours in `queue` deal out anew the items that only one of them has (Curveball)."""
        periods = self.period_of[queue]
        place = np.arange(len(queue))
        is_second = (place - np.searchsorted(periods, periods)) % 2
        couple = np.empty(len(queue), np.int64)
        couple[queue] = place - is_second

        keys = couple[self.holders] * (self.items.max() + 1) + self.items
        order = np.argsort(keys)
        holders, items = self.holders[order], self.items[order]
        is_twice = np.diff(keys[order]) == 0
        free = np.flatnonzero(~(np.r_[is_twice, False] | np.r_[False, is_twice]))
        dealt = np.argsort(couple[holders[free]] + random.random(len(free)) / 2)
        holders[free] = holders[free[dealt]]
        return replace(self, holders=holders, items=items)

    def scored(self) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """In blocks, each pair that shares items, with the Poisson deviance of their number."""
        if not len(self.items):
            return
        cells = np.ones(len(self.items)), (self.user_of[self.holders], self.items)
        held = sparse.csr_array(cells, (self.users, self.items.max() + 1))
        sizes, popularity = np.diff(held.indptr).astype(float), np.bincount(self.items)
        # The chance that two random records are of one item that has so many users or fewer.
        chance = np.cumsum(np.bincount(popularity, popularity * (popularity - 1.0)))[popularity]
        log_chance = np.log(np.maximum(chance, 1) / len(self.items) ** 2)
        # One product gives the number of shared items, and as its imaginary part their sum of logs.
        weighted = sparse.csr_array(with_data(held, 1 + 1j * log_chance[held.indices]).T)
        block_of = np.cumsum(held @ popularity) // _PAIRS_AT_ONCE
        for users in np.split(np.arange(self.users), np.flatnonzero(np.diff(block_of)) + 1):
            shared = (held[users] @ weighted).tocoo()
            upper = users[shared.row] < shared.col
            i, j, sums = users[shared.row[upper]], shared.col[upper], shared.data[upper]
            expected = sizes[i] * sizes[j] * np.exp(sums.imag / sums.real + 1)
            yield i, j, _deviance(sums.real, expected)


@dataclass(frozen=True, eq=False, kw_only=True)
class Profiles:
    """Users' rows of a full table, on a scale that is the same for every item and every user."""

    rows: np.ndarray
    users: np.ndarray  # their places in the table
    examined: float

    @classmethod
    def of(cls, table: Actions, random: np.random.Generator) -> "Profiles":
        users = np.sort(random.permutation(table.shape[0])[:_MOST_PROFILES])
        values = table[users].to_numpy()
        rows, ranks = np.empty(values.shape, np.float32), np.arange(len(users))
        for item, column in enumerate(values.T):
            order = np.lexsort((random.random(len(users)), column))  # equal values tell nothing
            rows[order, item] = ranks + random.random(len(users))
        rows -= rows.mean(axis=1, keepdims=True)
        rows /= np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-9)
        return cls(rows=rows, users=users, examined=len(users) / table.shape[0])

    def shuffled(self, random: np.random.Generator) -> "Profiles":
        return replace(self, rows=random.permuted(self.rows, axis=1))

    def scored(self) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """The pairs that are correlated, with half the square of that in standard errors."""
        correlations = np.triu(self.rows @ self.rows.T, 1)
        i, j = np.nonzero(correlations > 0)
        yield self.users[i], self.users[j], self.rows.shape[1] * correlations[i, j] ** 2 / 2


def _counts(table: Holdings | Profiles) -> np.ndarray:
    """How many pairs score at least each of `_LEVELS`."""
    reached = np.zeros(len(_LEVELS) + 1)
    for _, _, scores in table.scored():
        reached += np.bincount(np.searchsorted(_LEVELS, scores, "right"), minlength=len(reached))
    return np.cumsum(reached[::-1])[::-1][1:]


def _are_affordable(popularity: np.ndarray) -> np.ndarray:
    """Which items are examined: the rarest, which tell the most, within a limit on their pairs."""
    order = np.argsort(popularity, kind="stable")
    pairs = np.cumsum(popularity[order] * (popularity[order] - 1) / 2)
    is_kept = np.empty(len(order), bool)
    is_kept[order] = pairs <= max(_LEAST_PAIRS, _PAIRS_PER_RECORD * popularity.sum())
    return is_kept


def _deviance(count: np.ndarray, expected: np.ndarray) -> np.ndarray:
    """About minus the logarithm of the chance of so high a Poisson count; 0 for a low one."""
    return np.asarray(special.kl_div(np.maximum(count, expected), expected))


def _surprise(counts: np.ndarray) -> np.ndarray:
    """For each table, how far its count of pairs exceeds the other tables', over all levels."""
    others = (counts.sum(axis=0) - counts + 1) / (len(counts) - 1)
    # Counts vary by more than a Poisson count does, which would otherwise favour the low levels.
    excess = _deviance(counts, others) / (1 + others / 10)
    return np.asarray(excess @ np.gradient(_LEVELS))


def _excess(table: Holdings | Profiles, counts: np.ndarray, is_beyond_luck: bool) -> Excess:
    real, by_chance = counts[0], counts[1:].mean(axis=0)
    levels = np.flatnonzero(by_chance + 1 / SHUFFLES <= _MOST_BY_CHANCE * real)
    if not (is_beyond_luck and len(levels)):
        return Excess(pairs=(np.zeros(0, int),) * 2, by_chance=0, examined=table.examined)
    blocks = [np.array(block)[:, block[2] >= _LEVELS[levels[0]]] for block in table.scored()]
    found = np.hstack(blocks)
    i, j = found[:2, np.argsort(-found[2], kind="stable")].astype(int)
    return Excess(pairs=(i, j), by_chance=float(by_chance[levels[0]]), examined=table.examined)
