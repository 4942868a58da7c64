"""How the public groups of items go together, and made-up rows that follow them.

Groups are few, so their pairs stand out of noise that drowns the pairs of all but the most popular
items. docs/methods/guarantees.md has the proof.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse

from netgame.data.arrays import entry_rows, with_data
from netgame.privacy.mechanisms.fitting import Urns, drawn_sizes, raked
from netgame.privacy.mechanisms.measurements import Stages, cut
from netgame.privacy.people import Rows

MOST_GROUPS = 500
# Beyond chance, the share of a person's pairs of items that lie in one group.
_LEAST_AFFINITY, _FULL_AFFINITY = 0.04, 0.2
_LEVELS = np.arange(2, 6.1, 0.5)  # that a cell may have to pass, in standard deviations
_UPDATES = 60
_ROWS_AT_ONCE = 10_000


def group_numbers(names: pd.Series) -> np.ndarray:
    """Each item's group, the largest first. Past `MOST_GROUPS`, the smallest count as one."""
    codes = pd.factorize(names)[0]
    ranks = np.argsort(np.argsort(-np.bincount(codes), kind="stable"))
    return np.asarray(np.minimum(ranks, MOST_GROUPS - 1)[codes])


def group_pairs(rows: sparse.csr_array, groups: np.ndarray) -> np.ndarray:
    """Σ (ccᵀ − diag c) / ‖c‖², where c counts a person's items by group.

    The cells of ccᵀ have a length of ‖c‖², and leaving out an item's pair with itself shortens it.
    """
    cells = np.ones(rows.nnz), (entry_rows(rows), groups[rows.indices])
    counts = sparse.csr_array(cells, (rows.shape[0], groups.max() + 1))
    owners = entry_rows(counts)
    # Whole multiples of a number on the grid stay on it.
    weights = cut(1 / np.bincount(owners, counts.data**2)[owners])
    weighted = with_data(counts, counts.data * weights)
    return np.asarray((counts.T @ weighted).toarray() - np.diag(weighted.sum(axis=0)))


@dataclass(frozen=True, eq=False)
class Groups:
    """Each item's group, and a noisy count of the pairs of groups that people have."""

    of_item: np.ndarray
    pairs: np.ndarray

    @classmethod
    def measured(cls, stages: Stages, table: Rows, of_item: np.ndarray, share: float) -> "Groups":
        """Spend `share`. Cells that the noise could explain get what chance would give them."""
        noisy = stages.measure(table.summed(group_pairs, of_item), share)
        scale = stages.scale(share)
        noisy, is_own = (noisy + noisy.T) / 2, np.eye(len(noisy), dtype=bool)
        is_clear = np.where(
            is_own,
            noisy > scale * _clear_level(noisy[is_own] / scale),
            noisy > scale / 2**0.5 * _clear_level(noisy[~is_own] * 2**0.5 / scale),
        )
        sizes = np.where(is_clear, noisy, 0).sum(axis=1) + scale
        chance = np.outer(sizes, sizes) / sizes.sum()
        faint = noisy[~is_clear].sum() / max(chance[~is_clear].sum(), scale)
        return cls(of_item, np.where(is_clear, noisy, np.clip(faint, 0.01, 1) * chance))

    @property
    def trust(self) -> float:
        """From 0 to 1: how much more often than by chance people keep to one group."""
        shares = self.pairs / self.pairs.sum()
        affinity = np.trace(shares) - np.sum(shares.sum(axis=1) ** 2)
        return 0.0 if affinity < _LEAST_AFFINITY else float(min(affinity / _FULL_AFFINITY, 1))


@dataclass(frozen=True, eq=False)
class Tastes:
    """Kinds of people. Each picks a group by their taste, and an item in it by its popularity."""

    groups: np.ndarray  # of the items
    shares: np.ndarray  # each item's share of its group's popularity
    people: np.ndarray  # the share of the people with each taste
    likes: np.ndarray  # tastes × groups; a row adds up to 1

    @classmethod
    def fitted(cls, groups: Groups, popularity: np.ndarray) -> "Tastes":
        """A taste for each group, such that two items of one person fall as the pairs do.

        That is a factorisation of the pairs as AᵀA with A ≥ 0, by multiplicative updates.
        """
        sizes = np.bincount(groups.of_item, popularity)
        pairs = raked(groups.pairs, sizes / sizes.sum(), sizes / sizes.sum())
        pairs = (pairs + pairs.T) / 2
        factor = pairs / np.sqrt(pairs.sum(axis=1, keepdims=True))
        for _ in range(_UPDATES):
            factor = factor * (1 + (factor @ pairs) / (factor @ factor.T @ factor)) / 2 + 1e-30
        weights = factor.sum(axis=1)
        shares, likes = popularity / sizes[groups.of_item], factor / weights[:, None]
        return cls(groups.of_item, shares, weights**2 / np.sum(weights**2), likes)

    def together(self, columns: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        """What Σ xxᵀ/d would be on these items, if tastes and popularity were all there is.

        `lengths` counts the people with 1, 2, 3–4, … of them.
        """
        tops = 2 ** np.arange(len(lengths))
        people, records = lengths.sum(), lengths @ (tops // 2 + 1 + tops) / 2
        groups, shares = self.groups[columns], self.shares[columns]
        pairs = ((self.likes.T * self.people) @ self.likes)[np.ix_(groups, groups)]
        pairs *= np.outer(shares, shares)
        np.fill_diagonal(pairs, 0)
        pairs *= (records - people) / max(pairs.sum(), 1e-300)
        alone = (self.people @ self.likes)[groups] * shares
        np.fill_diagonal(pairs, people * alone / alone.sum())
        return pairs

    def of_rows(
        self, rows: sparse.csr_array, columns: np.ndarray, random: np.random.Generator
    ) -> np.ndarray:
        """A taste for each row on these items, as likely as it is to have picked them."""
        groups = self.groups[columns]
        reach = self.likes @ np.bincount(groups, self.shares[columns], len(self.likes))
        odds = np.log(self.likes[:, groups].T / reach)
        tastes = [np.zeros(0, int)]
        for start in range(0, rows.shape[0], _ROWS_AT_ONCE):
            scores = rows[start : start + _ROWS_AT_ONCE] @ odds + np.log(self.people * reach)
            tastes.append(np.argmax(scores + random.gumbel(size=scores.shape), axis=1))
        return np.concatenate(tastes)

    def extended(
        self,
        rows: sparse.csr_array,
        tastes: np.ndarray,
        columns: np.ndarray,
        lengths: np.ndarray,
        random: np.random.Generator,
    ) -> sparse.csr_array:
        """Rows on the items `columns`, whose people have these `tastes`, put on all the items.

        `lengths` counts the people with 1, 2, 3–4, … of the other items, and they draw so many.
        """
        having, width = round(lengths.sum()), len(self.groups)
        people = max(having, len(tastes))
        sizes = np.zeros(people, np.int32)
        if having:
            sizes[random.permutation(people)[:having]] = drawn_sizes(lengths, having, random)
        lacking = people * self.people - np.bincount(tastes, minlength=len(self.people))
        lacking = np.maximum(lacking, 1e-9)
        more = random.choice(len(lacking), people - len(tastes), p=lacking / lacking.sum())
        tastes, shares = np.r_[tastes, more], self.shares.copy()
        shares[columns] = 0
        by_taste = Urns.of_rows(self.likes * np.bincount(self.groups, shares))
        by_group, blocks = Urns(self.groups, shares, np.arange(width)), []
        for start in range(0, people, _ROWS_AT_ONCE):
            own, given = sizes[start : start + _ROWS_AT_ONCE], rows[start : start + _ROWS_AT_ONCE]
            owners = np.repeat(np.arange(len(own)), own)
            groups = by_taste.drawn(tastes[start + owners], random.random(len(owners)))
            drawn = by_group.drawn(groups, random.random(len(owners)))
            places = np.r_[entry_rows(given), owners], np.r_[columns[given.indices], drawn]
            cells = np.ones(len(places[0]), bool), tuple(np.array(places, np.int32))
            blocks.append(sparse.csr_array(cells, (len(own), width)))
        return sparse.vstack(blocks, format="csr") if blocks else sparse.csr_array((0, width))


def _clear_level(scores: np.ndarray) -> float:
    """The level that the most real cells pass, net of false ones. Noise is as often below −t."""
    gains = [np.sum(scores > level) - 2 * np.sum(scores < -level) for level in _LEVELS]
    return float(_LEVELS[np.argmax(gains)])
