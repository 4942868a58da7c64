"""Totals under user-level DP: each item's people and mean value, and the people in each period.

Noise grows with the most items that one person may have, so people with more count for less than
1. What they lose is measured too. No item can lack more than that, and each interval allows for all
of it. docs/methods/guarantees.md has the proof.
"""

import math
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse, special

from netgame.data.records import TIME_STEPS, Records
from netgame.errors import InputError, require_choice
from netgame.options import option, option_name
from netgame.privacy.calibration import least_float
from netgame.privacy.mechanism import Bounds, Draw, Facts, Mechanism, Plan
from netgame.privacy.mechanisms.measurements import (
    Budget,
    Stages,
    Values,
    cut,
    highest,
    strengths,
    table_of,
    unit_sums,
    weighted_sums,
)
from netgame.privacy.people import People, Rows
from netgame.privacy.sampler import Entropy, system_entropy

_LEVEL, _Z = 0.95, 1.96  # of the intervals
_CHOICE_SHARE, _NARROWING_SHARE, _SPAN_SHARE, _PERIOD_SHARE = 0.25, 0.2, 0.04, 0.11
_VALUE_SHARE = 0.3  # of what is left by then
_LENGTH_SHARE = 0.05  # of what is spent on counts
_FEWEST_LISTED = 500  # of a catalogue that has as many
# With fewer people for each 1 of noise, or of an item's threshold, hardly a count stands out.
_PEOPLE_PER_NOISE, _PEOPLE_PER_THRESHOLD = 10, 2
_CALENDAR = "1970", "2100"  # public, so that the first and last periods show nobody
_ITEM_STANDS_OUT, _PERIOD_STANDS_OUT = 2.5, 5.0  # standard deviations
_MEANS_TRIED = np.linspace(0, 1, 41)
_LOSS_ALLOWED = 1.5  # in standard deviations of a count's noise
_FAINT, _UNSEEN_PEOPLE = 10, 2  # in standard deviations of the noise on lengths
_UNSEEN_LENGTH = 5  # times that of the longest rows seen
_MOST_SPARE = 3.0  # the square of a short row's spare weight, over that of its count's
_USUAL_MISFIT = 0.02  # a squared relative error; it only weighs items in measuring the real one
_COUNTED = (
    "The totals themselves, within their intervals. Each count is of people, however many records "
    "each of them has there. Rarer items are left out, so one that is missing need not have none. "
    "A mean is of the values within the bounds alone."
)
_TIMED = "Whether the table has a column of times."


@dataclass(frozen=True, kw_only=True, repr=False)
class Totals(Mechanism):
    """Each item's count and mean, and counts by period, with intervals. It protects each person.

    A count is of people, not of records. Rarer items are left out.

    Args:
        epsilon: The privacy loss for all of one person's records, and for their being there.
        delta: Its failure term, such as 1e-6.
        bounds: `value_min` and `value_max`, to release means too. Those outside are not used.
        time_step: "day", "month" or "year"; by default months, if the records have times.
        unit: "person", which is its only one.

    Examples:
        >>> made = ng.release(reviews, ng.Totals(epsilon=3, delta=1e-6))
        >>> list(made.data.columns)
        ['item', 'count', 'count_low', 'count_high', 'period']
    """

    name = "totals"
    epsilon: float | None = None
    delta: float | None = None
    unit: str | None = None
    bounds: Bounds = field(default_factory=Bounds)
    time_step: str | None = None

    def plan(self, facts: Facts) -> Plan:
        """Periods are counted whenever there are times, so the card admits that this shows."""
        budget, step = Budget.of(self, facts, ("time_step",)), self.time_step or "month"
        require_choice("time_step", step, TIME_STEPS)

        def prepare(people: People) -> Draw:
            if self.time_step and not people.has_times:
                raise InputError(
                    f"{option_name('time_step')} needs a column of times. Name it with "
                    f"{option('time')}."
                )
            table = table_of(people, self.bounds)
            scores = budget.item_scores(table)
            periods = np.arange(*_CALENDAR, dtype=f"datetime64[{TIME_STEPS[step]}]")
            timed = [people.rows(len(periods), _by_period, periods)] if people.has_times else []

            def draw(entropy: Entropy = system_entropy) -> pd.DataFrame:
                stages = Stages(budget, entropy)
                active = [_periods(rows, periods, stages) for rows in timed]
                items = _items(table, scores, people.items, stages, self.bounds)
                return pd.concat([items, *active], ignore_index=True)

            return draw

        drowned = budget.drowns(facts, _PEOPLE_PER_NOISE, _PEOPLE_PER_THRESHOLD)
        return Plan(budget.card(self, _COUNTED, _TIMED), prepare, drowned=drowned)

    @classmethod
    def candidates(cls, users: int, *, bounds: Bounds, delta: float, **_: Any) -> list[Mechanism]:
        """Three strengths, with means if the values' bounds are given."""
        return strengths(cls, bounds, delta)


def _items(
    table: Rows, sums: np.ndarray, items: pd.Index, stages: Stages, bounds: Bounds
) -> pd.DataFrame:
    kept, scores, scale = _listed(table, sums, stages)
    if not len(kept):
        return pd.DataFrame(columns=["item", "count", "count_low", "count_high"])
    rows, low, high = table.columns(kept), bounds.value_min, bounds.value_max
    counts = Counts.measured(stages, rows, stages.left * (1 if low is None else 1 - _VALUE_SHARE))
    # The rounds that chose the items flatter the lucky ones, so they have no part in the intervals.
    frame = counts.frame(counts.best(scores, scale))
    frame.insert(0, "item", items[kept])
    if low is not None and high is not None:
        values = Values.measured(
            stages, rows, partial(_weights, limit=counts.limit), low, high, stages.left
        )
        lower, upper = _mean_intervals(values, counts)
        best = values.item_means(counts.people / counts.unit).clip(lower, upper)
        frame = frame.assign(mean=best, mean_low=lower, mean_high=upper)
    return frame.sort_values("count", ascending=False, kind="stable")


def _listed(table: Rows, sums: np.ndarray, stages: Stages) -> tuple[np.ndarray, np.ndarray, float]:
    """As `Stages.likely_items`. Where most are within the noise, a second round narrows them down,
    which shortens people's rows and so the intervals."""
    most = max(table.width // 8, _FEWEST_LISTED)
    kept, first, scale = stages.likely_items(sums, _CHOICE_SHARE, most)
    if len(kept) <= _FEWEST_LISTED or np.median(first) > _ITEM_STANDS_OUT * scale:
        return kept, first, scale
    second = stages.measure(table.columns(kept).summed(unit_sums), _NARROWING_SHARE)
    shares = [_CHOICE_SHARE, _NARROWING_SHARE]
    scores, scale = np.average([first, second], axis=0, weights=shares), stages.scale(sum(shares))
    best = highest(scores, max(int(np.sum(scores > _ITEM_STANDS_OUT * scale)), _FEWEST_LISTED))
    return kept[best], scores[best], scale


def _by_period(records: Records, periods: np.ndarray) -> sparse.csr_array:
    """People × periods, with a cell where they were active."""
    starts = np.r_[periods, periods[-1] + 1].astype("datetime64[s]").astype(np.float64)
    place = np.searchsorted(starts, np.asarray(records.times), side="right") - 1
    inside = (place >= 0) & (place < len(periods))
    cells = np.ones(inside.sum()), (records.rows[inside], place[inside])
    return sparse.csr_array(cells, (len(records.users), len(periods)))


def _periods(rows: Rows, periods: np.ndarray, stages: Stages) -> pd.DataFrame:
    """From the first period to the last that stands out, in a round apart from their counts."""
    scores = stages.measure(rows.summed(unit_sums), _SPAN_SHARE)
    busy = np.flatnonzero(scores > _PERIOD_STANDS_OUT * stages.scale(_SPAN_SHARE))
    if not len(busy):
        return pd.DataFrame({"period": pd.Series(dtype=str)})
    span = np.arange(busy[0], busy[-1] + 1)
    counts = Counts.measured(stages, rows.columns(span), _PERIOD_SHARE)
    return counts.frame(counts.people).assign(period=periods[span].astype(str))


@dataclass(frozen=True, eq=False)
class Counts:
    """Noisy counts, in which someone with d > `limit` columns is 2·limit / (d + limit) people."""

    people: np.ndarray
    lost: float  # what all people together count for less than 1
    spare: np.ndarray  # sums over the short rows, which have budget left. They only guide `best`
    limit: float
    noise: float  # the standard deviation of `lost` and `spare`

    @classmethod
    def measured(cls, stages: Stages, rows: Rows, share: float) -> "Counts":
        """Spend `share` on the columns of a table with a row for each person."""
        limit = _limit(stages, rows, share)
        rest = min(share * (1 - _LENGTH_SHARE), stages.left)
        people, spare, lost = np.split(
            stages.measure(rows.summed(count_sums, limit), rest), [rows.width, -1]
        )
        return cls(people * math.sqrt(limit), float(lost[0]), spare, limit, stages.scale(rest))

    @property
    def unit(self) -> float:
        """People for each 1 of a sum under `_weights`."""
        return math.sqrt(self.limit)

    @property
    def scale(self) -> float:
        """The standard deviation of `people`."""
        return self.unit * self.noise

    def frame(self, best: np.ndarray) -> pd.DataFrame:
        """The estimates `best` with 95% intervals, on which they have no bearing."""
        upper_scale = math.hypot(self.scale, self.noise)
        z = _critical_value(max(self.lost - 2 * self.noise, 0) / upper_scale)
        # A count is whole, so rounding inwards loses no coverage.
        low = np.ceil(np.maximum(self.people - z * self.scale, 0))
        high = np.maximum(np.floor(self.people + max(self.lost, 0) + z * upper_scale), low)
        return pd.DataFrame(
            {"count": np.clip(best, low, high).round(1), "count_low": low, "count_high": high}
        )

    def best(self, scores: np.ndarray, scale: float) -> np.ndarray:
        """The counts, moved towards what `spare` and other noisy `scores` predict of them.

        Those have less noise but favour short rows. So the worse they fit, the less they are used.
        """
        guides = np.column_stack([scores, self.spare])
        slopes = _non_negative_slopes(guides, self.people)
        predicted = guides @ slopes
        variance = self.scale**2 + np.sum((slopes * [scale, self.noise]) ** 2)
        size = np.maximum(predicted**2 + self.scale**2 - variance, 0)
        weights = size / (variance + _USUAL_MISFIT * size) ** 2
        excess = (self.people - predicted) ** 2 - variance
        misfit = max(weights @ excess, 0) / (weights @ size) if size.any() else 0
        trust = self.scale**2 / (variance + misfit * size)
        return np.asarray(self.people + trust * (predicted - self.people))


def count_sums(rows: sparse.csr_array, limit: float) -> np.ndarray:
    """Counts over √limit, spare sums, and the loss. One person's terms have a length of 1 at most.

    With d columns, a short row has d/limit + d·(1/d − 1/limit) = 1. A long one that counts as u has
    d·u²/limit + (1 − u)² = 1.
    """
    lengths = np.diff(rows.indptr)
    counted = _counted_as(lengths, limit)
    spare = np.sqrt(np.clip(1 / np.maximum(lengths, 1) - 1 / limit, 0, _MOST_SPARE / limit))
    return np.r_[
        weighted_sums(rows, counted / math.sqrt(limit)),
        weighted_sums(rows, spare),
        cut(1 - counted).sum(),
    ]


def _weights(rows: sparse.csr_array, limit: float) -> np.ndarray:
    """Each person's weight in the counts, for other sums that are to match them."""
    return _counted_as(np.diff(rows.indptr), limit) / math.sqrt(limit)


def _counted_as(lengths: np.ndarray, limit: float | np.ndarray) -> np.ndarray:
    return np.asarray(np.minimum(2 * limit / (lengths + limit), 1))


def _limit(stages: Stages, rows: Rows, share: float) -> float:
    """The least limit at which the loss is small beside the noise, by a noisy count of lengths."""
    width = rows.width
    steps = np.arange(2 * math.ceil(math.log2(width)) + 1)
    tops = np.unique(np.minimum(np.ceil(2 ** (steps / 2)), width))
    people = stages.lengths(rows, tops, share * _LENGTH_SHARE)
    scale, last = stages.scale(share * _LENGTH_SHARE), np.flatnonzero(people).max(initial=0)
    if people[last] < _FAINT * scale:  # the lengths fade into the noise, which hides longer rows
        tops = np.append(tops, min(_UNSEEN_LENGTH * tops[last], width))
        people = np.append(people, _UNSEEN_PEOPLE * scale)
    limits = np.geomspace(1, width, 4 * len(steps))
    losses = (1 - _counted_as(tops, limits[:, None])) @ people
    return float(limits[np.argmax(losses <= _LOSS_ALLOWED * stages.scale(share) * limits**0.5)])


def _critical_value(slack: float) -> float:
    """From 1.96 down to 1.64: a truth near one end of a range that is `slack` standard deviations
    wide is seldom missed at the other (Imbens and Manski 2004)."""
    return least_float(lambda z: special.ndtr(z + slack) - special.ndtr(-z) >= _LEVEL, 2.0)


def _non_negative_slopes(guides: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Non-negative least squares on two columns: both together, or else the better one alone.

    scipy.optimize has it too, and takes longer to load than a small release takes to make.
    """
    slopes = np.linalg.lstsq(guides, target)[0]
    if slopes.min() >= 0:
        return slopes
    products = np.maximum(target @ guides, 0)
    alone = products / np.maximum(np.square(guides).sum(axis=0), np.finfo(float).tiny)
    slopes, better = np.zeros(2), np.argmax(alone * products)
    slopes[better] = alone[better]
    return slopes


def _mean_intervals(values: Values, counts: Counts) -> tuple[np.ndarray, np.ndarray]:
    """Every mean that the noisy sums do not rule out (Fieller's interval), whatever values were
    given by the people who count for less than 1."""
    low, high, lost = values.levels[0], values.levels[-1], max(counts.lost, 0)
    rated = counts.people - counts.unit * values.unrated / values.reach
    value_scale = counts.unit * values.scale
    rated_scale = math.hypot(counts.scale, value_scale / values.reach)
    lower, upper = np.full(len(rated), low), np.full(len(rated), high)
    for _ in range(2):  # the second pass refines the first
        means = lower[:, None] + (upper - lower)[:, None] * _MEANS_TRIED
        shifts = means - values.mean
        excess = counts.unit * values.departures[:, None] - shifts * rated[:, None]
        scale = np.hypot(value_scale, shifts * rated_scale)
        below, above = means - low, high - means
        too_low = excess > lost * below + _Z * np.hypot(scale, counts.noise * below)
        too_high = -excess > lost * above + _Z * np.hypot(scale, counts.noise * above)
        first = np.maximum(too_low.argmin(axis=1) - 1, 0)
        last = np.maximum(too_high[:, ::-1].argmin(axis=1) - 1, 0)
        each = np.arange(len(means))
        lower, upper = means[each, first], means[each, -1 - last]
    return lower, upper
