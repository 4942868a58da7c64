"""Small steps from noisy counts to made-up records. They see nothing private."""

import numpy as np
import pandas as pd

from netgame.privacy.sampler import Entropy, random_words

_HALVINGS, _RAKINGS = 40, 30
_AT_ONCE = 1 << 20


def generator(entropy: Entropy) -> np.random.Generator:
    """For what is made up from noisy numbers. No guarantee rests on it."""
    return np.random.default_rng(random_words(4, entropy))


def made_up_names(count: int) -> pd.Index:
    """The ids of so many made-up users."""
    return pd.Index([f"made-up-{number}" for number in range(count)], dtype=object)


def blocks(length: int) -> list[slice]:
    """Stretches of so many records, short enough that drawing for one takes little memory."""
    return [slice(start, start + _AT_ONCE) for start in range(0, length, _AT_ONCE)]


def non_negative(noisy: np.ndarray, softness: float | np.ndarray, total: float) -> np.ndarray:
    """Positive counts that add up to `total` at most.

    All are lowered alike, and those within `softness` of zero, or below it, are bent to stay above.
    Merely cutting them at zero would turn the noise of many empty cells into records.
    """
    low, high = 0.0, float(np.max(noisy / softness)) + 50
    for _ in range(_HALVINGS):
        shift = (low + high) / 2
        counts = softness * np.logaddexp(0, np.maximum(noisy / softness - shift, -50))
        low, high = (shift, high) if counts.sum() > total else (low, shift)
    return np.asarray(counts)


def shrunk_towards(expected: np.ndarray, noisy: np.ndarray, variance: float) -> np.ndarray:
    """Each noisy count, nearer to the expected one the more of their gap the noise explains.

    True gaps are taken to have a variance in proportion to the expected count. The few largest
    counts stray further than that, and so get no more say in the ratio than the middling ones.
    """
    gaps, weights = noisy - expected, expected / (expected + variance) ** 2
    ratio = np.vdot(weights, gaps**2 - variance) / max(np.vdot(weights, expected), 1e-300)
    spread = max(ratio, 0) * expected
    return np.asarray(expected + gaps * spread / (spread + variance))


def raked(table: np.ndarray, row_sums: np.ndarray, column_sums: np.ndarray) -> np.ndarray:
    """A positive table with its rows and columns scaled to these sums, which have one total."""
    for _ in range(_RAKINGS):
        table = table * (column_sums / np.maximum(table.sum(axis=0), 1e-300))
        table = table * (row_sums / np.maximum(table.sum(axis=1), 1e-300))[:, None]
    return table


def drawn_sizes(counts: np.ndarray, number: int, random: np.random.Generator) -> np.ndarray:
    """So many sizes, from `counts` of those of 1, 2, 3–4, 5–8, …."""
    top = 2 ** random.choice(len(counts), number, p=counts / counts.sum())
    return random.integers(top // 2 + 1, top + 1)


def evenly_spread(urns: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Lots for these few urns, in random order but evenly spaced, so that drawing adds no noise."""
    lots = np.empty(len(urns))
    for urn, count in enumerate(np.bincount(urns)):
        lots[urns == urn] = (random.permutation(count) + random.random()) / max(count, 1)
    return lots


class Urns:
    """Several weighted choices, to draw from all at once. Each thing lies in one urn."""

    def __init__(self, urns: np.ndarray, weights: np.ndarray, things: np.ndarray) -> None:
        order = np.flatnonzero(weights > 0)
        order = order[np.argsort(urns[order], kind="stable")]
        urns, weights, self._things = urns[order], weights[order], things[order]
        self._ladder = np.cumsum(weights / np.bincount(urns, weights)[urns])
        self._ends = np.cumsum(np.bincount(urns))
        self._starts = np.r_[0, self._ends[:-1]]

    @classmethod
    def of_rows(cls, table: np.ndarray) -> "Urns":
        """An urn for each row, which holds the columns."""
        rows, columns = np.indices(table.shape).reshape(2, -1)
        return cls(rows, table.ravel(), columns)

    def drawn(self, urns: np.ndarray, lots: np.ndarray) -> np.ndarray:
        """One thing from each of these urns, by `lots` from 0 to 1. No urn may be empty."""
        starts = self._starts[urns]
        heights = np.r_[0, self._ladder][starts] + lots
        places = np.searchsorted(self._ladder, heights).clip(starts, self._ends[urns] - 1)
        return np.asarray(self._things[places])
