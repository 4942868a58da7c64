"""Gaussian measurements under user-level DP, on one budget. `Synthetic` and `Totals` share them.

Each stage adds up one vector a person, of length 1 at most, so its sensitivity is 1. With σ for the
whole (ε, δ), a stage with the share f gets σ/√f. docs/methods/guarantees.md has the proofs.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import sparse, special

from netgame.data.arrays import entry_rows, with_data
from netgame.data.records import Records
from netgame.errors import InputError
from netgame.feedback import log
from netgame.options import option, option_name
from netgame.privacy.calibration import gaussian_epsilon, round_up
from netgame.privacy.card import Card
from netgame.privacy.mechanism import Bounds, Facts, Mechanism, formal_card
from netgame.privacy.noise import Noise, calibrated_noise
from netgame.privacy.people import People, Rows
from netgame.privacy.sampler import Entropy

MOST_NAMED = 100  # items that one person can put forward, when there is no catalogue
_MOST_USERS = 2.0**28
_STEP = 2.0**-24  # terms are cut to its multiples, so that no sum of them is ever rounded
_CHOICE_SHARE = 0.4
_MOST_THRESHOLD_DELTA = 1e-8  # of a million people with an item of their own, 0.01 have it shown
_MOST_STEPS = 20
_SPREAD_SHARE = 0.15  # of what is spent on values
_STANDS_OUT = 3.0  # standard deviations
_TILTS = np.sinh(np.linspace(-4, 4, 201))
_THROUGH_OTHERS = (
    "What a person or a tie causes in other people's rows. Only a person's own records are "
    "covered: whoever sways many others, and any tie through which they do, can show in theirs."
)


@dataclass(frozen=True)
class Budget:
    """What all the stages of one release may spend."""

    noise: Noise  # of a stage that takes it all
    threshold_delta: float | None  # for choosing items; None with a catalogue

    @classmethod
    def of(
        cls,
        mechanism: Mechanism,
        facts: Facts,
        more: tuple[str, ...] = (),
        chooses: bool | None = None,
    ) -> Self:
        """Check the settings, and set aside a delta if it `chooses` values by a threshold.

        By default it does so for the items, where there is no catalogue.
        """
        optional = ("unit", "value_min", "value_max", *more)
        mechanism.expect(("epsilon", "delta"), optional)
        low, high = mechanism.bounds.value_min, mechanism.bounds.value_max
        if (low is None) != (high is None) or (low is not None and low == high):
            raise InputError(
                f"For values, give the bounds {option_name('value_min')} and a larger "
                f"{option_name('value_max')}; or neither."
            )
        epsilon, delta = (mechanism.given()[name] for name in ("epsilon", "delta"))
        chooses = not facts.items if chooses is None else chooses
        aside = min(delta / 2, epsilon / 200, _MOST_THRESHOLD_DELTA) if chooses else None
        if aside:
            epsilon, delta = epsilon - round_up(2 * aside), delta - round_up(aside)
        noise = calibrated_noise(
            "gaussian", epsilon=epsilon, delta=delta, sensitivity=1.0, magnitude=_MOST_USERS
        )
        return cls(noise, aside)

    def scale(self, share: float) -> float:
        """The standard deviation of a stage with this share."""
        return round_up(self.noise.scale / math.sqrt(share))

    @property
    def least_people(self) -> int | None:
        """How many people an item needs to be chosen privately, if they have no other item."""
        if self.threshold_delta is None:
            return None
        return math.ceil(threshold(self.scale(_CHOICE_SHARE), self.threshold_delta))

    def drowns(self, facts: Facts, per_noise: float, per_threshold: float) -> bool:
        """Whether the number of people is public, and too small for the noise or the threshold."""
        needed = max(per_noise * self.noise.scale, per_threshold * (self.least_people or 0))
        return 0 < facts.users < needed

    def replacement_epsilon(self, mechanism: Mechanism) -> float:
        """The ε, at the same δ, between two tables in which one person has different records."""
        # Two vectors of length 1 are at most 2 apart, or √2 if neither has a negative term.
        apart = round_up(math.sqrt(2)) if mechanism.bounds.value_min is None else 2.0
        aside = round_up(self.threshold_delta or 0)
        epsilon = gaussian_epsilon(self.noise.scale, mechanism.given()["delta"] - aside, apart)
        return math.ceil(1000 * round_up(epsilon + 2 * aside)) / 1000

    def card(self, mechanism: Mechanism, *not_protected: str) -> Card:
        """The card of a release that is made from these stages alone."""
        replacement = self.replacement_epsilon(mechanism)
        parameters = {
            "replacement_epsilon": replacement,
            "threshold_delta": self.threshold_delta,
            "least_people": self.least_people,
        }
        return formal_card(
            mechanism,
            input="actions",
            unit="person",
            protects="Any one person's own records, and whether they are in the table at all. "
            "Epsilon is for adding or removing a person with all of their records. Replacing their "
            f"records by any others costs epsilon {replacement:.15g}, at the same delta.",
            not_protected=(
                "What is true of many people, such as which items are popular or go together.",
                _THROUGH_OTHERS,
                "Several people at once, or one who has several user ids: m of them are protected "
                "at m times epsilon, and at a larger delta.",
                *not_protected,
            ),
            person_epsilon=mechanism.epsilon,
            sensitivity=1.0,
            parameters={name: value for name, value in parameters.items() if value is not None},
            **self.noise.card_fields() | {"grid": None},  # each stage has its own grid
        )

    def item_scores(self, table: Rows) -> np.ndarray:
        """The exact sums that `Stages.likely_items` measures. It tells the owner what they need."""
        if (least := self.least_people) is None:
            return table.summed(unit_sums)
        log.info(
            f"Without {option('items')}, an item is released only if about {least:,} people have "
            f"it and no other, or {3 * least:,} who have nine items each, or {10 * least:,} with "
            "a hundred."
        )
        return table.summed(named_sums)


class Stages:
    """One draw's measurements. It refuses to spend more than the budget."""

    def __init__(self, budget: Budget, entropy: Entropy) -> None:
        self.budget, self.entropy, self.scale = budget, entropy, budget.scale
        self.left = 1.0

    def measure(self, sums: np.ndarray, share: float) -> np.ndarray:
        """The sums with noise."""
        assert 0 < share <= self.left, "a stage would overspend"
        self.left -= share
        return replace(self.budget.noise, scale=self.scale(share), entropy=self.entropy).add(sums)

    def likely_items(
        self, sums: np.ndarray, share: float, most: int
    ) -> tuple[np.ndarray, np.ndarray, float]:
        """From `Budget.item_scores`: the likely columns in order, their scores, and the noise.

        From a catalogue they are the highest `most`.
        """
        if self.budget.threshold_delta is not None:
            return self.named_items(sums)
        scores = self.measure(sums, share)
        kept = highest(scores, most)
        return kept, scores[kept], self.scale(share)

    def named_items(self, sums: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
        """The same from `named_sums`, without a catalogue. An item must pass a threshold that one
        person alone reaches with a chance of δ (weighted set union, Gopi et al. 2020)."""
        delta = self.budget.threshold_delta
        assert delta is not None, "no delta was set aside for a threshold"
        named = np.flatnonzero(sums)
        scores = self.measure(sums[named], _CHOICE_SHARE)
        passed = scores > threshold(self.scale(_CHOICE_SHARE), delta)
        return named[passed], scores[passed], self.scale(_CHOICE_SHARE)

    def lengths(self, rows: Rows, tops: np.ndarray, share: float) -> np.ndarray:
        """How many people have up to each of `tops` items."""
        return self.histogram(rows.summed(length_counts, tops), share)

    def histogram(self, people: np.ndarray, share: float, doubt: float = 4.0) -> np.ndarray:
        """Counts of people by the size of their rows, with noise. One within the noise becomes 0.

        A stray bin of long rows would outweigh all the real ones, so a run of bins stays only if
        one of them is beyond `doubt` standard deviations, or the fullest.
        """
        noisy, scale = self.measure(people, share), self.scale(share)
        runs = np.cumsum(noisy <= 2 * scale)
        is_real = np.isin(runs, runs[noisy >= min(doubt * scale, noisy.max())])
        return np.where(is_real & (noisy > 2 * scale), noisy, 0)


@dataclass(frozen=True, eq=False)
class Values:
    """Noisy measurements of how values spread overall, and of each item's departure from that."""

    levels: np.ndarray
    shares: np.ndarray  # of the records at each level
    departures: np.ndarray  # each item's weighted sum of (value − the overall mean)
    unrated: np.ndarray  # and its weight of records without a value, on the same scale
    reach: float  # the largest departure: that scale
    scale: float  # of the noise on both
    has_unrated: bool  # whether records without a value stand out from the noise overall

    @classmethod
    def measured(
        cls,
        stages: Stages,
        rows: Rows,
        weights: Callable[[sparse.csr_array], np.ndarray],
        low: float,
        high: float,
        share: float,
    ) -> "Values":
        """Spend `share` on a table from `table_of`, with these `weights` for its people."""
        levels, spread_share = _levels(low, high), share * _SPREAD_SHARE
        noisy = stages.measure(rows.summed(_spread, levels), spread_share)
        has_unrated = bool(noisy[-1] > _STANDS_OUT * stages.scale(spread_share))
        spread = np.where(noisy[:-1] > stages.scale(spread_share), noisy[:-1], 0) + 1e-9
        shares = spread / spread.sum()
        mean = float(levels @ shares)
        reach, rest = max(mean - low, high - mean), min(share - spread_share, stages.left)
        sums = rows.summed(_departures, weights, mean, reach)
        departures, unrated = reach * stages.measure(sums, rest)
        scale = reach * stages.scale(rest)
        return cls(levels, shares, departures, unrated, reach, scale, has_unrated)

    @property
    def mean(self) -> float:
        return float(self.levels @ self.shares)

    def item_means(self, weights: np.ndarray) -> np.ndarray:
        """Given each item's total weight, its mean: nearer the overall one, the noisier it is."""
        if self.has_unrated:
            weights = weights - np.maximum(self.unrated / self.reach, 0)
        weights = np.maximum(weights, 0)
        between = (self.departures**2 - self.scale**2).sum() / max(weights @ weights, 1e-300)
        between = max(between, (np.ptp(self.levels) / 100) ** 2)
        shift = between * weights * self.departures / (between * weights**2 + self.scale**2)
        return np.asarray(np.clip(self.mean + shift, self.levels[0], self.levels[-1]))

    def drawn(
        self, means: np.ndarray, columns: np.ndarray, random: np.random.Generator
    ) -> np.ndarray:
        """A level for each record: the overall spread, tilted towards its item's mean."""
        steps = np.linspace(-1, 1, len(self.levels))
        tilted = special.softmax(np.log(self.shares) + _TILTS[:, None] * steps, axis=1)
        tilt = np.searchsorted(tilted @ self.levels, means).clip(max=len(_TILTS) - 1)[columns]
        ladder = (tilted.cumsum(axis=1) + np.arange(len(_TILTS))[:, None]).ravel()
        found = np.searchsorted(ladder, tilt + random.random(len(columns)))
        return np.asarray(self.levels[(found - tilt * len(steps)).clip(0, len(steps) - 1)])


def threshold(scale: float, delta: float) -> float:
    """What none of a newcomer's own t items passes, but with chance δ, whatever t is."""
    counts = np.arange(1, MOST_NAMED + 1)
    # A thousandth of the scale covers the sampler's grid, and the rounding here.
    return float(np.max(counts**-0.5 - scale * special.ndtri(delta / counts)) + scale / 1000)


def highest(scores: np.ndarray, count: int) -> np.ndarray:
    """The positions of the `count` highest scores, in order of position."""
    return np.sort(np.argsort(-scores, kind="stable")[:count])


def table_of(people: People, bounds: Bounds) -> Rows:
    """A row for each person, with a cell for each of their items.

    A cell holds the mean of its values within the bounds, or NaN if it has none.
    """
    low, high = bounds.value_min, bounds.value_max
    if low is not None and high is not None:
        outside, total = people.parts.summed(_count_outside, low, high)
        if outside:
            log.warning(
                f"{outside:,} of {total:,} values are missing or lie outside {low:g} to {high:g}. "
                "Their records count, but no mean includes them. Keep these numbers private."
            )
    return people.rows(len(people.items), _table_of, low, high)


def _count_outside(records: Records, low: float, high: float) -> np.ndarray:
    within = np.count_nonzero((low <= records.values) & (records.values <= high))
    return np.array([len(records) - within, len(records)])


def _table_of(records: Records, low: float | None, high: float | None) -> sparse.csr_array:
    if low is None or high is None:
        return replace(records, values=np.full(len(records), np.nan)).to_matrix()
    is_within = (low <= records.values) & (records.values <= high)
    table = replace(records, values=np.where(is_within, records.values, 0)).to_matrix()
    if not is_within.all():
        shares = replace(records, values=is_within.astype(float)).to_matrix().data
        table = with_data(table, table.data / np.where(shares > 0, shares, np.nan))
    return with_data(table, table.data.clip(low, high))  # a mean can round past its terms


def cut(terms: np.ndarray) -> np.ndarray:
    """Terms moved towards zero, onto the grid on which they add up exactly."""
    return np.asarray(np.trunc(terms * ((1 - 1e-12) / _STEP)) * _STEP)


def unit_weights(rows: sparse.csr_array) -> np.ndarray:
    """1/√d for each person with d items: the most that keeps their row at a length of 1."""
    return np.asarray(np.maximum(np.diff(rows.indptr), 1) ** -0.5)


def weighted_sums(
    rows: sparse.csr_array, weights: np.ndarray, values: np.ndarray | float = 1.0
) -> np.ndarray:
    """Each column's sum of a person's weight, 1/√d at most, times a value from −1 to 1."""
    weights = np.minimum(weights, unit_weights(rows))
    terms = np.repeat(weights, np.diff(rows.indptr)) * np.clip(values, -1, 1)
    return np.bincount(rows.indices, cut(terms), rows.shape[1])


def unit_sums(rows: sparse.csr_array) -> np.ndarray:
    """Σ x/√d, over people whose d items are marked by x."""
    return weighted_sums(rows, unit_weights(rows))


def clipped_sums(counts: sparse.csr_array, limit: float = 1.0) -> np.ndarray:
    """Σ c / max(‖c‖, limit), over people whose rows c hold whole numbers."""
    owners, cells = entry_rows(counts), counts.data.astype(np.float64)
    lengths = np.maximum(np.sqrt(np.bincount(owners, cells**2)), limit)
    return np.bincount(counts.indices, cut(cells / lengths[owners]), counts.shape[1])


def named_rows(table: Rows) -> Rows:
    """The items that each person puts forward, where there is no catalogue."""
    return Rows(table.parts.mapped(_at_most, MOST_NAMED), table.width)


def length_counts(rows: sparse.csr_array, tops: np.ndarray) -> np.ndarray:
    """How many people have at least one column, and up to each of `tops`."""
    return binned(np.diff(rows.indptr), tops)


def binned(sizes: np.ndarray, tops: np.ndarray) -> np.ndarray:
    """How many positive sizes are up to each of `tops`. The last bin also takes all above it."""
    return np.bincount(np.searchsorted(tops[:-1], sizes[sizes > 0]), minlength=len(tops))


def named_sums(rows: sparse.csr_array) -> np.ndarray:
    """`unit_sums` over the items that each person puts forward."""
    return unit_sums(_at_most(rows, MOST_NAMED))


def _departures(
    rows: sparse.csr_array,
    weights: Callable[[sparse.csr_array], np.ndarray],
    mean: float,
    reach: float,
) -> np.ndarray:
    """Each column's departure from the mean, and its records without a value.

    A record is in one of the two sums, never both, so together they cost no more than one.
    """
    terms = np.nan_to_num((rows.data - mean) / reach), np.isnan(rows.data)
    return np.array([weighted_sums(rows, weights(rows), term) for term in terms])


def _at_most(rows: sparse.csr_array, count: int) -> sparse.csr_array:
    """Each row thinned to `count` evenly spaced cells. No other row has a say in which."""
    lengths, kept = np.diff(rows.indptr), np.ones(rows.nnz, bool)
    cells = np.flatnonzero(np.repeat(lengths > count, lengths))  # of the long rows
    owner = np.searchsorted(rows.indptr, cells, side="right") - 1
    place, length = cells - rows.indptr[owner], lengths[owner]
    kept[cells] = (place + 1) * count // length > place * count // length
    starts = np.r_[0, np.minimum(lengths, count).cumsum()]
    return sparse.csr_array((np.ones(starts[-1]), rows.indices[kept], starts), rows.shape)


def _spread(rows: sparse.csr_array, levels: np.ndarray) -> np.ndarray:
    """The people at each level, and last those without a value. A person's parts add up to 1."""
    lengths, is_rated = np.diff(rows.indptr), ~np.isnan(rows.data)
    weight = np.repeat(1 / np.maximum(lengths, 1), lengths)
    place = (rows.data[is_rated] - levels[0]) / np.ptp(levels) * (len(levels) - 1)
    below = np.minimum(place.astype(int), len(levels) - 2)
    up = np.clip(place - below, 0, 1)  # a value is split between the levels on either side
    parts = cut(np.r_[weight[is_rated] * (1 - up), weight[is_rated] * up])
    sums = np.bincount(np.r_[below, below + 1], parts, len(levels))
    return np.append(sums, cut(weight[~is_rated]).sum())


def _levels(low: float, high: float) -> np.ndarray:
    """Whole or half stars where the bounds suggest them, and otherwise twenty even steps."""
    for step in (1.0, 0.5):
        if low % step == high % step == 0 and 1 < (high - low) / step <= _MOST_STEPS:
            return np.arange(low, high + step / 2, step)
    return np.linspace(low, high, _MOST_STEPS + 1)
