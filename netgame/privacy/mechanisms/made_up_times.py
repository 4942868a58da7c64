"""Times and repeats for made-up records, from noisy counts of when the real ones were made.

A time follows the trend and the rhythm of the week, and its part of the week also depends on the
item. docs/methods/guarantees.md has the proof.
"""

from dataclasses import dataclass, replace

import numpy as np

from netgame.data.arrays import entry_rows
from netgame.data.records import Records
from netgame.feedback import log
from netgame.options import option_name
from netgame.privacy.mechanisms.fitting import (
    Urns,
    blocks,
    drawn_sizes,
    evenly_spread,
    non_negative,
    raked,
    shrunk_towards,
)
from netgame.privacy.mechanisms.keys import CALENDAR, DAY, FIRST_WEEKDAY, counted, seconds_of
from netgame.privacy.mechanisms.measurements import Stages, binned, clipped_sums
from netgame.privacy.people import People

STEPS = {"hour": "datetime64[h]", "day": "datetime64[D]", "month": "datetime64[M]"}
IN_A_WEEK = {"hour": 168, "day": 7, "month": 1}  # a month has no place in the week
# The stages divide the share of the times in these proportions.
_WEIGHTS = {"sizes": 1, "years": 1, "trend": 3, "repeats": 2}
_RHYTHM_WEIGHTS = {"hour": {"week": 11, "kinds": 3}, "day": {"week": 1, "kinds": 2}, "month": {}}
_YEAR_STANDS_OUT, _BIN_STANDS_OUT = 5.0, 3.5  # standard deviations
_PEOPLE_PER_BIN = 3  # of the trend, for each 1 of noise
_BUNCHING = 3  # how much more often two records of one person share a cell than by chance
_BIAS = 3  # the squared error of cutting off all records, over that of noise as large as a count
_NEAR_FREQUENCIES = np.arange(-4, 5)  # over which the power of a frequency is averaged
_REPEATS, _SIZES = 2 ** np.arange(11), 2 ** np.arange(21)  # the tops of their bins


@dataclass(frozen=True, eq=False)
class Bins:
    """Stretches of time, each of which counts towards a cell. Times are in Unix seconds."""

    edges: np.ndarray
    cells: np.ndarray  # of the stretch from each edge to the next, or −1
    cycle: int | None = None  # the seconds after which they come round again

    @property
    def width(self) -> int:
        return int(self.cells.max()) + 1

    def of(self, times: np.ndarray) -> np.ndarray:
        """Each time's cell, or −1."""
        times = np.where(np.isfinite(times), times, np.nan)
        times = times if self.cycle is None else times % self.cycle
        return np.asarray(np.r_[-1, self.cells, -1][np.searchsorted(self.edges, times, "right")])


def week_bins(step: str) -> tuple[Bins, Bins]:
    """The hours or days of the week; and its parts, four hours on workdays or at the weekend."""
    slots = np.arange(IN_A_WEEK[step])
    edges = np.linspace(0, 7 * DAY, len(slots) + 1)
    is_weekend = _is_weekend(edges[:-1] // DAY)
    parts = np.unique(is_weekend * 6 + edges[:-1] % DAY // (DAY / 6), return_inverse=True)[1]
    return Bins(edges, slots, 7 * DAY), Bins(edges, parts, 7 * DAY)


def time_sums(
    records: Records, bins: Bins, limit: float, kinds: np.ndarray | None = None
) -> np.ndarray:
    """`clipped_sums` of people's records in each cell. With the items' `kinds`, in each of those.

    A record with no cell, or whose item has the kind −1, is left out.
    """
    cells, width = bins.of(np.asarray(records.times)), bins.width
    if kinds is not None:
        cells = np.where(cells < 0, -1, kinds[records.columns] * width + cells)
        width *= kinds.max() + 1
    return clipped_sums(counted(records.rows, cells, len(records.users), width), limit)


def size_counts(records: Records) -> np.ndarray:
    """How many people have 1, 2, 3–4, 5–8, … records."""
    return binned(np.bincount(records.rows), _SIZES)


def repeat_sums(records: Records, kinds: np.ndarray, limit: float) -> np.ndarray:
    """`clipped_sums` of the items that people have once, twice, 3–4 times, 5–8 times, …."""
    columns = np.where(kinds[records.columns] < 0, -1, records.columns)
    repeats = counted(records.rows, columns, len(records.users), len(kinds))
    cells = np.searchsorted(_REPEATS[:-1], repeats.data)
    counts = counted(entry_rows(repeats), cells, repeats.shape[0], len(_REPEATS))
    return clipped_sums(counts, limit)


def measured_times(
    stages: Stages,
    people: People,
    step: str,
    days: tuple[str, str] | None,
    kinds: np.ndarray,
    share: float,
) -> "Times | None":
    """Spend `share` on the times. Without given `days`, there are none if no year stands out.

    Items of one kind share a rhythm, and the kind −1 marks those that will not be released.
    """
    weights = _WEIGHTS | _RHYTHM_WEIGHTS[step] | ({"years": 0} if days else {})
    shares = {name: share * weight / sum(weights.values()) for name, weight in weights.items()}
    sizes = stages.histogram(people.parts.summed(size_counts), shares["sizes"])
    return _Clock(stages, people, step, days, shares, sizes).measured(kinds)


@dataclass(frozen=True, eq=False)
class _Clock:
    """The stages that measure times, in one draw."""

    stages: Stages
    people: People
    step: str
    days: tuple[str, str] | None  # the first and the last, if they were given
    shares: dict[str, float]
    sizes: np.ndarray  # how many people have up to each of `_SIZES` records, with noise

    def measured(self, kinds: np.ndarray) -> "Times | None":
        edges, is_in = self._periods()
        if not is_in.any():
            log.warning(
                "No year had enough people to pass the noise threshold, so no record can be given "
                f"a time. {option_name('first_day')} and {option_name('last_day')} would help."
            )
            return None
        bins, trend = self._trend(edges, is_in, self.shares["trend"])
        starts, (slots, parts) = edges[:-1][is_in], week_bins(self.step)
        rhythm, lifts = np.ones(1), np.ones((kinds.max() + 1, 1))
        if self.step != "month":
            rhythm = self._rhythm(slots, self.shares["week"])
            lifts = self._lifts(parts, kinds, self.shares["kinds"])
        # Many repeats are rare and yet make many records, so they call for less noise.
        limit = self._limit(10 * len(_REPEATS), self.shares["repeats"])
        sums = self.people.parts.summed(repeat_sums, kinds, limit)
        repeats = self.stages.histogram(sums, self.shares["repeats"])
        repeats[0] = max(repeats[0], 1e-9)
        starts = starts[np.argsort(slots.of(starts), kind="stable")]
        usual, own = rhythm[slots.of(starts)], bins.of(starts)
        chances = trend[own] * usual / np.bincount(own, usual)[own]
        return Times(starts, chances, parts.of(starts), kinds, lifts, repeats)

    def _periods(self) -> tuple[np.ndarray, np.ndarray]:
        """The edges of a run of steps, and which lie in the given days or in a busy year."""
        unit, second = STEPS[self.step], np.timedelta64(1, "s")
        if self.days:
            first, last = np.array(self.days, "datetime64[D]")
            edges = seconds_of(np.arange(first.astype(unit), (last + 1 - second).astype(unit) + 2))
            return edges, np.ones(len(edges) - 1, bool)
        first, last = np.array(CALENDAR, "datetime64[Y]")
        years, share = np.arange(first, last + 2), self.shares["years"]
        bins = Bins(seconds_of(years), np.arange(len(years) - 1))
        scores = self.stages.measure(self.people.parts.summed(time_sums, bins, 1.0), share)
        busy = np.flatnonzero(scores > _YEAR_STANDS_OUT * self.stages.scale(share))
        if not len(busy):
            return np.zeros(1), np.zeros(0, bool)
        first, end = years[[busy[0], busy[-1] + 1]].astype(unit)
        edges = seconds_of(np.arange(first, end + 1))
        return edges, np.isin(bins.of(edges[:-1]), busy)

    def _trend(self, edges: np.ndarray, is_in: np.ndarray, share: float) -> tuple[Bins, np.ndarray]:
        """Counts by day, or by as many whole weeks or months as the noise calls for.

        Unless the days were given, they run from the first bin that stands out to the last.
        """
        scale, week = self.stages.scale(share), IN_A_WEEK[self.step]
        needed = is_in.sum() * _PEOPLE_PER_BIN * scale / max(self.sizes.sum(), 1)
        length = week // 7 if needed <= week // 7 else week * int(np.ceil(needed / week))
        cells = np.where(is_in, (np.cumsum(is_in) - 1) // length, -1)
        changes = np.flatnonzero(np.diff(cells, prepend=-2, append=-2))
        bins = Bins(edges[changes], cells[changes[:-1]])
        noisy, counts = self._counts(bins, share), np.zeros(bins.width)
        busy = np.flatnonzero(noisy >= min(_BIN_STANDS_OUT * scale, noisy.max()))
        span = slice(None) if self.days else slice(busy[0], busy[-1] + 1)
        counts[span] = non_negative(noisy[span], scale / 4, max(noisy[span].sum(), scale))
        return bins, counts

    def _rhythm(self, slots: Bins, share: float) -> np.ndarray:
        """Counts by the day or hour of the week.

        Hours are drawn towards those of a usual workday or weekend day. What sets a day apart
        passes a Wiener filter, which keeps the frequencies that stand out from the noise.
        """
        noisy, scale = self._counts(slots, share), self.stages.scale(share)
        if self.step == "hour":
            days, is_weekend = noisy.reshape(7, 24), _is_weekend(np.arange(7))
            means = np.array([days[~is_weekend].mean(axis=0), days[is_weekend].mean(axis=0)])
            usual = means[is_weekend.astype(int)].ravel()
            waves = np.fft.fft(noisy - usual)
            near = np.add.outer(np.arange(168), _NEAR_FREQUENCIES) % 168
            power = np.mean(np.abs(waves[near]) ** 2, axis=1) / 120  # 48 means are taken out
            noisy = usual + np.fft.ifft(waves * (1 - scale**2 / np.maximum(power, scale**2))).real
        return non_negative(noisy, scale / 4, max(noisy.sum(), scale))

    def _lifts(self, parts: Bins, kinds: np.ndarray, share: float) -> np.ndarray:
        """Kinds × parts of the week: how much more often than by chance the two meet."""
        noisy, scale = self._counts(parts, share, kinds), self.stages.scale(share)
        noisy = noisy.reshape(-1, parts.width)
        by_kind, by_part = (np.maximum(noisy.sum(axis=axis), scale) for axis in (1, 0))
        expected = np.outer(by_kind, by_part) / by_part.sum()
        return np.asarray(np.maximum(shrunk_towards(expected, noisy, scale**2) / expected, 1e-3))

    def _counts(self, bins: Bins, share: float, kinds: np.ndarray | None = None) -> np.ndarray:
        limit = self._limit(bins.width * (1 if kinds is None else kinds.max() + 1), share)
        return self.stages.measure(self.people.parts.summed(time_sums, bins, limit, kinds), share)

    def _limit(self, cells: int, share: float) -> float:
        """The length to which a person's counts are cut, for the least noise and bias together.

        Keen people keep other hours, so a low limit biases the rhythm. A high one adds noise.
        """
        records = 0.75 * _SIZES
        lengths = np.minimum(np.sqrt(records + _BUNCHING * records**2 / cells), records)
        limits = np.geomspace(1, _SIZES[-1], 4 * len(_SIZES))
        kept = np.minimum(lengths, limits[:, None]) @ (self.sizes + 1e-9)
        noise = cells * self.stages.scale(share) * limits / kept
        return float(limits[np.argmin(noise**2 + _BIAS * (1 - kept / kept[-1]))])


@dataclass(frozen=True, eq=False)
class Times:
    """What was measured of the times, and the way to give them to made-up records."""

    starts: np.ndarray  # of the steps, in Unix seconds, sorted by their place in the week
    chances: np.ndarray  # of each step, up to a factor
    parts: np.ndarray  # each step's part of the week
    kinds: np.ndarray  # of all the items
    lifts: np.ndarray  # kinds × parts
    repeats: np.ndarray  # how often a person has an item once, twice, 3–4 times, …

    def given_to(self, records: Records, used: np.ndarray, random: np.random.Generator) -> Records:
        """The records with repeats and times. Theirs are the items at the positions `used`."""
        kinds = self.kinds[used]
        repeats, by_kind = np.empty(len(records), np.int16), np.zeros(len(self.lifts))
        for block in blocks(len(records)):
            repeats[block] = drawn_sizes(self.repeats, len(repeats[block]), random)
            by_kind += np.bincount(kinds[records.columns[block]], repeats[block], len(by_kind))
        by_part = np.bincount(self.parts, self.chances, self.lifts.shape[1])
        parts = Urns.of_rows(raked(self.lifts, by_kind, by_part * by_kind.sum() / by_part.sum()))
        steps = Urns(self.parts, self.chances, self.starts)
        rows, columns = records.rows.repeat(repeats), records.columns.repeat(repeats)
        times = np.empty(len(rows))
        for block in blocks(len(rows)):
            own = parts.drawn(kinds[columns[block]], random.random(len(times[block])))
            times[block] = steps.drawn(own, evenly_spread(own, random))
        has_values = (records.values != 1).any()  # without them, no memory is spent on ones
        values = records.values.repeat(repeats) if has_values else np.broadcast_to(1.0, len(rows))
        return replace(records, rows=rows, columns=columns, values=values, times=times)


def _is_weekend(days: np.ndarray) -> np.ndarray:
    return np.asarray((days + FIRST_WEEKDAY) % 7 >= 5)
