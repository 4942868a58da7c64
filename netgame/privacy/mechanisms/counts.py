"""Noisy counts of people or of records, with intervals. All of `Totals` measures through these.

Noise grows with the longest row that one person may have, so longer rows are cut down. What they
lose is measured too. No count can lack more than that, and each interval allows for all of it.
docs/methods/guarantees.md has the proof.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce

import numpy as np
import pandas as pd
from scipy import sparse, special

from netgame.data.arrays import entry_rows, with_data
from netgame.privacy.calibration import least_float
from netgame.privacy.mechanisms.measurements import Stages, binned, cut
from netgame.privacy.people import Rows

# With fewer people for each 1 of noise, or of a threshold, hardly a count stands out.
PEOPLE_PER_NOISE, PEOPLE_PER_THRESHOLD = 10, 2
_LEVEL = 0.95  # of the intervals
_LENGTH_SHARE, _PEAK_SHARE = 0.05, 0.05  # of what is spent on counts
_LOSS_ALLOWED = 1.5  # in standard deviations of a count's noise
_FAINT, _UNSEEN_PEOPLE = 10, 2  # in standard deviations of the noise on lengths
_UNSEEN_LENGTH = 5  # times that of the longest rows seen
_MOST_PEAK = 2**16  # of the records that many people have in one cell
_UNSEEN_PEAK = 1.5, 4  # the range of the first unit of loss, over the peak that was seen
_DOUBLINGS = 24  # of that unit, for people with higher peaks
_FALSE_UNIT = 0.03  # over 3, 9, …: the chances that noise passes for a loss in the next units
_FOR_LOSS = 0.9  # of the budget of a row whose loss is too large for the first unit
_FEW_CELLS = 100  # one unseen person could then spoil many of the intervals
_BEYOND_DOUBT = 5.0  # standard deviations; a stray bin of records would ruin a release
_HALVINGS = 14  # in the search for what to take off a long row
_ROUNDING = 1e-8  # of a squared length that is summed in floating point
_MOST_SPARE = 3.0  # the square of a short row's spare weight, over that of its count's
_MOST_PEOPLE = 0.85
_USUAL_MISFIT = 0.02  # a squared relative error; it only weighs counts in measuring the real one


@dataclass(frozen=True, eq=False)
class Counts:
    """Noisy counts of a table's cells, to which long rows add less than they hold."""

    noisy: np.ndarray
    lost: float  # the most that any one count lacks
    loss_scale: float  # its standard deviation
    spare: list[np.ndarray]  # the short rows' sums along each axis, which only guide the estimates
    limit: float  # on the squared length of a row
    noise: float  # the standard deviation of `spare`

    @classmethod
    def measured(
        cls,
        stages: Stages,
        rows: Rows,
        share: float,
        *,
        shape: tuple[int, ...] | None = None,
        of_records: bool = False,
    ) -> "Counts":
        """Spend `share` on a table with a row for each person, whose columns form this `shape`.

        A stored cell counts as 1 or, `of_records`, as the number that it holds.
        """
        peak, units = 1.0, np.ones(1)
        if of_records:
            peak = _peak(stages, rows, share * _PEAK_SHARE)
            tail = np.cbrt(peak) if rows.width < _FEW_CELLS else 0  # higher peaks have longer ones
            units = np.ceil(peak * np.clip(tail, *_UNSEEN_PEAK)) * 2.0 ** np.arange(_DOUBLINGS)
            share *= 1 - _PEAK_SHARE
        limit, usual = _limit(stages, rows, share, peak, units)
        # Counts by keys have no other guide, so theirs gives more weight to the shorter rows.
        spare_limit = limit / _MOST_SPARE if shape is None else min(limit / _MOST_SPARE, usual)
        shape = shape or (rows.width,)
        rest = min(share * (1 - _LENGTH_SHARE), stages.left)
        sums = stages.measure(rows.summed(count_sums, limit, spare_limit, units, shape), rest)
        cells, *spare, losses = np.split(sums, np.cumsum([rows.width, *shape]))
        noise = stages.scale(rest)
        seen = units[: _units_seen(losses / noise)]
        lost, loss_scale = float(losses[: len(seen)] @ seen), noise * math.sqrt(seen @ seen)
        return cls(cells * math.sqrt(limit), lost, loss_scale, spare, limit, noise)

    @property
    def unit(self) -> float:
        """People for each 1 of a sum under `count_weights`."""
        return math.sqrt(self.limit)

    @property
    def scale(self) -> float:
        """The standard deviation of `noisy`."""
        return self.unit * self.noise

    def interval(self) -> tuple[np.ndarray, np.ndarray]:
        """The ends of each count's 95% interval."""
        upper_scale = math.hypot(self.scale, self.loss_scale)
        z = _critical_value(max(self.lost, 0) / upper_scale)
        # A count is whole, so rounding inwards loses no coverage.
        low = np.ceil(np.maximum(self.noisy - z * self.scale, 0))
        return low, np.maximum(np.floor(self.noisy + max(self.lost, 0) + z * upper_scale), low)

    def frame(self, best: np.ndarray) -> pd.DataFrame:
        """The estimates `best` within their intervals, on which they have no bearing."""
        low, high = self.interval()
        return pd.DataFrame(
            {"count": np.clip(best, low, high).round(1), "count_low": low, "count_high": high}
        )

    def best(self, scores: np.ndarray, scale: float) -> np.ndarray:
        """The counts, moved towards what `spare` and other noisy `scores` predict of them."""
        guides = np.column_stack([scores, *self.spare])
        return _guided(self.noisy, self.scale, guides, [scale, self.noise])[0]

    def smoothed(self) -> np.ndarray:
        """The counts, moved towards the product of their sums along each axis."""
        table = self.noisy.reshape([len(guide) for guide in self.spare])
        margins = []
        for axis, guide in enumerate(self.spare):
            sums = np.moveaxis(table, axis, 0).reshape(len(guide), -1).sum(axis=1)
            scale = self.scale * math.sqrt(table.size / len(guide))
            guides = np.column_stack([guide, np.ones(len(guide))])
            margins.append(_guided_or_kept(sums, scale, guides, [self.noise, 0]))
        if len(margins) == 1:
            return margins[0]
        product = reduce(np.multiply.outer, margins).ravel()
        return _guided_or_kept(self.noisy, self.scale, product[:, None], [0])


def count_sums(
    rows: sparse.csr_array,
    limit: float,
    spare_limit: float,
    units: np.ndarray,
    shape: tuple[int, ...],
) -> np.ndarray:
    """Counts over √limit, spare sums along each axis, and the loss in each of some `units`.

    One person's terms have a length of 1 at most. A long row x loses the same amount t in every
    cell, so that ‖x − t‖²/limit and the squares of t's parts in those units add up to 1 at most.
    A short one shares 1 − ‖x‖²/limit among the axes, with a weight of at most 1/√spare_limit.
    """
    rows = _capped(rows, units[-1])
    owner, lengths = entry_rows(rows), _squared_lengths(rows)
    if units[-1] == 1:  # then the least t is known
        taken = 1 - _counted_as(lengths, limit)
        losses = cut(taken).sum(keepdims=True)
    else:
        taken, is_long = np.zeros(len(lengths)), lengths > limit * (1 - _ROUNDING)
        taken[is_long], losses = _cut_down(rows[is_long], limit, units)
    kept = np.maximum(rows.data - taken[owner], 0)
    sums = [np.bincount(rows.indices, cut(kept / math.sqrt(limit)), rows.shape[1])]
    left = np.maximum(1 - _ROUNDING - lengths / limit, 0) / len(shape)
    for size, levels in zip(shape, np.unravel_index(rows.indices, shape), strict=True):
        margin = sparse.csr_array((rows.data, levels, rows.indptr), (len(left), size), copy=True)
        margin.sum_duplicates()
        squares = np.minimum(left / np.maximum(_squared_lengths(margin), 1), 1 / spare_limit)
        terms = cut(np.sqrt(squares)[entry_rows(margin)] * margin.data)
        sums.append(np.bincount(margin.indices, terms, size))
    return np.concatenate([*sums, losses])


def count_weights(rows: sparse.csr_array, limit: float) -> np.ndarray:
    """Each person's weight in counts of people, for other sums that are to match them."""
    return _counted_as(np.diff(rows.indptr), limit) / math.sqrt(limit)


def peak_counts(rows: sparse.csr_array, tops: np.ndarray) -> np.ndarray:
    """How many people have up to each of `tops` records in their fullest cell."""
    return binned(_peaks(rows), tops)


def squared_length_counts(rows: sparse.csr_array, tops: np.ndarray) -> np.ndarray:
    """Likewise for the squared lengths of their rows."""
    return binned(_squared_lengths(rows), tops)


def _capped(rows: sparse.csr_array, most: float) -> sparse.csr_array:
    return with_data(rows, np.fmin(rows.data, most) if most > 1 else np.ones(rows.nnz))


def _peaks(rows: sparse.csr_array) -> np.ndarray:
    return np.asarray(rows.max(axis=1).toarray())


def _squared_lengths(rows: sparse.csr_array) -> np.ndarray:
    return np.bincount(entry_rows(rows), rows.data**2, rows.shape[0])


def _counted_as(lengths: np.ndarray, limit: float | np.ndarray) -> np.ndarray:
    """The largest u with d·u²/limit + (1 − u)² ≤ 1, for someone who is in d cells."""
    return np.asarray(np.minimum(2 * limit / (lengths + limit), 1))


def _cut_down(
    rows: sparse.csr_array, limit: float, units: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For each long row, about the least t to take off it; and the sum of all t, by unit."""
    owner, count = entry_rows(rows), rows.shape[0]

    def least(enough: np.ndarray, room: Callable[[np.ndarray], np.ndarray | float]) -> np.ndarray:
        """From `enough` down, while what is left of the row fits into `room(t)`."""
        step = enough
        for _ in range(_HALVINGS):
            step = step / 2
            tried = enough - step
            kept = np.bincount(owner, np.maximum(rows.data - tried[owner], 0) ** 2, count)
            enough = np.where(kept / limit <= room(tried) - _ROUNDING, tried, enough)
        return enough

    # This t leaves the row most of its budget for the loss. The first unit may allow a smaller one.
    ample, length = least(_peaks(rows), lambda _: 1 - _FOR_LOSS), math.sqrt(_FOR_LOSS)
    fits = ample <= length * units[0]
    taken = np.where(fits, least(ample, lambda tried: 1 - (tried / units[0]) ** 2), ample)
    losses = _in_two_units(taken[~fits] / length, units, length)
    losses[0] += cut(taken[fits] / units[0]).sum()
    return taken, losses


def _in_two_units(sizes: np.ndarray, units: np.ndarray, length: float) -> np.ndarray:
    """Each size as a·U + b·2U with a² + b² = 1, summed by unit and times `length`.

    So each person adds as much as they may, and a few stand out from the noise as soon as they can.
    """
    lower = np.searchsorted(units[1:-1], sizes)
    ratio = (sizes / units[lower]).clip(1, 2.2)  # a + 2b, which could reach √5
    b = (2 * ratio - np.sqrt(5 - ratio**2)) / 5
    sums = np.zeros(len(units))
    np.add.at(sums, np.r_[lower, lower + 1], cut(length * np.r_[np.sqrt(1 - b**2), b]))
    return sums


def _units_seen(losses: np.ndarray) -> int:
    """How many units of loss count, given their sums in standard deviations.

    A larger one adds more noise, so it must stand out more. People who need one may need the next.
    """
    needed = -special.ndtri(_FALSE_UNIT / 3.0 ** np.arange(len(losses)))
    last = int(np.flatnonzero(losses > needed).max(initial=0))
    return last + 1 + int(0 < last < len(losses) - 1 and losses[last + 1] > 0)


def _tops(largest: float) -> np.ndarray:
    """The upper ends of bins that double in every second step."""
    steps = np.arange(2 * math.ceil(math.log2(largest)) + 1)
    return np.unique(np.minimum(np.ceil(2 ** (steps / 2)), largest))


def _peak(stages: Stages, rows: Rows, share: float) -> float:
    """The most records in one cell that enough people have to stand out from the noise."""
    tops = _tops(_MOST_PEAK)
    people = stages.histogram(rows.summed(peak_counts, tops), share, _BEYOND_DOUBT)
    return float(tops[np.flatnonzero(people).max(initial=0)])


def _limit(
    stages: Stages, rows: Rows, share: float, peak: float, units: np.ndarray
) -> tuple[float, float]:
    """From a noisy count of squared lengths: the least limit at which the loss is small beside the
    noise, and the length that most people stay within."""
    longest, own_share = rows.width * units[0] ** 2, share * _LENGTH_SHARE
    tops = _tops(longest)
    if units[-1] == 1:
        people = stages.lengths(rows, tops, own_share)
    else:
        counts = rows.summed(squared_length_counts, tops)
        people = stages.histogram(counts, own_share, _BEYOND_DOUBT)
    scale, last = stages.scale(own_share), np.flatnonzero(people).max(initial=0)
    usual = tops[np.searchsorted(np.cumsum(people), _MOST_PEOPLE * people.sum())]
    if people[last] < _FAINT * scale:  # the lengths fade into the noise, which hides longer rows
        tops = np.append(tops, min(_UNSEEN_LENGTH * tops[last], longest))
        people = np.append(people, _UNSEEN_PEOPLE * scale)
    # Below this, the noise on the loss would outweigh that on the counts.
    least = max(units[0] ** 2 / 2, 1)
    limits = np.geomspace(least, longest, 8 * math.ceil(math.log2(longest)) + 4)
    # A long row loses about half as much in a cell as if its fullest were scaled down with it.
    losses = max(peak / 2, 1) * (1 - _counted_as(tops, limits[:, None])) @ people
    is_enough = losses <= _LOSS_ALLOWED * stages.scale(share) * limits**0.5
    return float(limits[np.argmax(is_enough)]), float(usual)


def _critical_value(slack: float) -> float:
    """From 1.96 down to 1.64: a truth near one end of a range that is `slack` standard deviations
    wide is seldom missed at the other (Imbens and Manski 2004)."""
    return least_float(lambda z: special.ndtr(z + slack) - special.ndtr(-z) >= _LEVEL, 2.0)


def _guided(
    noisy: np.ndarray, scale: float, guides: np.ndarray, guide_scales: list[float]
) -> tuple[np.ndarray, np.ndarray]:
    """Noisy counts moved towards a fit to the guides; and their distances from it, in deviations.

    Guides have less noise but may be biased. So the worse they fit, the less they are used.
    """
    slopes = _non_negative_slopes(guides, noisy)
    predicted = guides @ slopes
    variance = scale**2 + np.sum((slopes * guide_scales) ** 2)
    size = np.maximum(predicted**2 + scale**2 - variance, 0)
    weights = size / (variance + _USUAL_MISFIT * size) ** 2
    excess = (noisy - predicted) ** 2 - variance
    misfit = max(weights @ excess, 0) / (weights @ size) if size.any() else 0
    spread = variance + misfit * size
    return noisy + scale**2 / spread * (predicted - noisy), abs(noisy - predicted) / spread**0.5


def _guided_or_kept(
    noisy: np.ndarray, scale: float, guides: np.ndarray, guide_scales: list[float]
) -> np.ndarray:
    """The same, but a count stays as it is if it lies further off than noise puts any."""
    moved, distances = _guided(noisy, scale, guides, guide_scales)
    stands_out = distances > -special.ndtri((1 - _LEVEL) / 2 / len(noisy))
    return np.maximum(np.where(stands_out, noisy, moved), 0)


def _non_negative_slopes(guides: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Non-negative least squares on one or two columns: together, or else the better one alone.

    scipy.optimize has it too, and takes longer to load than a small release takes to make.
    """
    slopes = np.linalg.lstsq(guides, target)[0]
    if slopes.min() >= 0:
        return slopes
    products = np.maximum(target @ guides, 0)
    alone = products / np.maximum(np.square(guides).sum(axis=0), np.finfo(float).tiny)
    slopes, better = np.zeros(len(slopes)), np.argmax(alone * products)
    slopes[better] = alone[better]
    return slopes
