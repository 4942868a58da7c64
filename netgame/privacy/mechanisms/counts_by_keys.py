"""`totals --by`: counts of people or of records by any keys, under user-level DP.

Up to three steps share the budget: the range of periods, the values of keys that no public list
covers, and the counts in every cell. docs/methods/guarantees.md has the proof.
"""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from netgame.data.records import Records
from netgame.errors import InputError
from netgame.feedback import log
from netgame.options import option_name
from netgame.privacy.mechanism import Facts, Plan
from netgame.privacy.mechanisms.counts import PEOPLE_PER_NOISE, PEOPLE_PER_THRESHOLD, Counts
from netgame.privacy.mechanisms.keys import (
    CALENDAR,
    COUNT_COLUMNS,
    Axis,
    ItemAxis,
    Keys,
    TimeAxis,
    by_cell,
    by_combination,
    cell_count,
    cells_of,
    table_keys,
)
from netgame.privacy.mechanisms.measurements import Budget, Stages, highest, named_sums, unit_sums
from netgame.privacy.mechanisms.user_level import UserLevel, on_calendar, stated
from netgame.privacy.people import People
from netgame.privacy.sampler import Entropy, system_entropy

MOST_CELLS = 2_000_000
_RANGE_SHARE = 0.08
_STANDS_OUT, _WORTH_ADDING = 5.5, 1.0  # standard deviations of a month's or a year's score
_SHORTEST_RANGE = "1970-01-01", "1970-01-31"  # that could be chosen privately
_WAY_OUT = f"A release can have {MOST_CELLS:,} counts, so fewer or coarser keys would cover more."
_COUNTED = {
    "people": "Each count is of people, however many records each of them has there.",
    "records": "Each count is of records. If a few people (under about 50 / epsilon) have far more "
    "records in a row than anyone else, the row's true count can lie above its interval.",
}


def plan_by_keys(mechanism: UserLevel, keys: Keys, count: str, facts: Facts) -> Plan:
    """The card for counts by these keys, and the way to draw them."""
    on_times = "first_day", "last_day", *(["time_zone"] if keys.timed or keys.days else [])
    budget = Budget.of(mechanism, facts, ("by", "count", *on_times), chooses=bool(keys.unlisted))
    axes = keys.public_axes(pd.RangeIndex(facts.items or 0))
    if keys.period and not keys.days:
        axes.append(TimeAxis.between(keys.period, _SHORTEST_RANGE))
    if (cells := cell_count(axes)) > MOST_CELLS:
        sizes = (f"{len(axis.levels):,} by {', '.join(axis.levels)}" for axis in axes)
        raise InputError(
            f"{option_name('by')} asks for at least {cells:,} counts ({' times '.join(sizes)}), "
            f"and a release can have {MOST_CELLS:,}. Use fewer or coarser keys, or fewer days."
        )

    def prepare(people: People) -> CountsByKeys:
        if budget.least_people:
            log.info(
                f"No public list gives the values of {', '.join(keys.unlisted)}. One is released "
                f"only if about {budget.least_people:,} people have it and no other, or "
                f"{3 * budget.least_people:,} who have nine each."
            )
        keys.require_columns(people.has_times, people.extra)
        return CountsByKeys(Tally(on_calendar(people, mechanism), keys, count == "records"), budget)

    settings = {"by": ",".join(keys.names), "count": count} | stated(mechanism, *on_times)
    if facts.item_table is not None:
        settings["item_table"] = digest_of(facts.item_table)
    card = replace(budget.card(mechanism, *_caveats(keys, count)), settings=settings)
    drowned = budget.drowns(facts, PEOPLE_PER_NOISE, PEOPLE_PER_THRESHOLD)
    return Plan(card, prepare, drowned=drowned, columns=table_keys(keys.names, keys.item_table))


def digest_of(item_table: pd.DataFrame) -> str:
    """A SHA-256 of the item table, by which an audit knows it again."""
    return hashlib.sha256(item_table.to_csv().encode(errors="replace")).hexdigest()


def _caveats(keys: Keys, count: str) -> list[str]:
    counted = f"The counts by {', '.join(keys.names)}, within their intervals. {_COUNTED[count]}"
    if keys.unlisted:
        counted += (
            f" The values of {', '.join(keys.unlisted)} were chosen privately, and rarer ones are "
            "left out, so one that is missing need not have none."
        )
    if keys.period and not keys.days:
        counted += " The range was chosen privately, and quiet periods at its ends may be missing."
    return [counted, "The fact that the table has the columns that were counted by."]


@dataclass(frozen=True, eq=False)
class Tally:
    """A table, and what is to be counted in it."""

    people: People
    keys: Keys
    of_records: bool

    def named(self) -> pd.Series:
        """Each combination's sum of 1/√t over the people who name it among t, in sorted order."""
        return self.people.parts.summed(_named_combinations, self.keys.unlisted).sort_index()

    @cached_property
    def whole_axes(self) -> list[Axis]:
        """Axes with a cell for every record. They are not private, and enter no release."""
        keys = self.keys
        axes = keys.public_axes(self.people.items)
        if keys.period and not keys.days:
            axes.append(TimeAxis.between(keys.period, CALENDAR))
        return [*axes, Axis.of(keys.unlisted, self.named().index)] if keys.unlisted else axes

    @cached_property
    def true_counts(self) -> pd.Series:
        """Of the cells on `whole_axes` that have any, by their numbers. Not private."""
        return self.people.parts.summed(_true_counts, self.whole_axes, self.of_records)

    def cells(self, released: pd.DataFrame) -> np.ndarray:
        """The number on `whole_axes` of each row of a release, or −1."""
        return cells_of([axis.find(released) for axis in self.whole_axes], self.whole_axes)

    def beside_truth(self, released: pd.DataFrame) -> tuple[np.ndarray, float, np.ndarray]:
        """The true count of each row of a release, the sum of all true counts, and how many items
        of the catalogue have each row's facts."""
        truth, items = self.true_counts, np.ones(len(released))
        for axis in self.whole_axes:
            if isinstance(axis, ItemAxis):
                items = np.bincount(axis.of_item)[axis.find(released)]
        of_rows = truth.reindex(self.cells(released), fill_value=0).to_numpy()
        return of_rows, float(truth.sum()), items


@dataclass(frozen=True, eq=False)
class CountsByKeys:
    """The `Draw` of counts by keys."""

    tally: Tally
    budget: Budget

    def __call__(self, entropy: Entropy = system_entropy) -> pd.DataFrame:
        people, keys = self.tally.people, self.tally.keys
        stages, axes = Stages(self.budget, entropy), keys.public_axes(people.items)
        if keys.period and not keys.days:
            axes.append(self._periods(keys.period, stages, MOST_CELLS // cell_count(axes)))
        if keys.unlisted:
            axes.append(self._chosen(stages, MOST_CELLS // max(cell_count(axes), 1)))
        axes = keys.ordered(axes)
        frame, shape = keys.frame(axes), tuple(len(axis.levels) for axis in axes)
        if not len(frame):
            return frame.assign(**dict.fromkeys(COUNT_COLUMNS, 0.0))
        counts = Counts.measured(
            stages,
            people.rows(len(frame), by_cell, axes),
            stages.left,
            shape=tuple(size for size in shape if size > 1),
            of_records=self.tally.of_records,
        )
        best, (low, high) = counts.smoothed(), counts.interval()
        # Smoothing can take an estimate past its interval, which only gains by holding it too.
        low, high = np.minimum(low, np.floor(best)), np.maximum(high, np.ceil(best))
        return frame.assign(count=best.round(1), count_low=low, count_high=high)

    def _periods(self, period: str, stages: Stages, room: int) -> Axis:
        """The periods in the busy months or years, and of these the last `room`."""
        calendar = TimeAxis.between("year" if period == "year" else "month", CALENDAR)
        rows = self.tally.people.rows(len(calendar.levels), by_cell, [calendar])
        scores = stages.measure(rows.summed(unit_sums), _RANGE_SHARE) / stages.scale(_RANGE_SHARE)
        if not len(busy := np.flatnonzero(scores > _STANDS_OUT)):
            return Axis(pd.DataFrame(columns=[period], dtype=object))
        names = calendar.levels[calendar.unit]
        first = np.datetime64(names[busy[0] - _worth_adding(scores[: busy[0]][::-1])])
        last = np.datetime64(names[busy[-1] + _worth_adding(scores[busy[-1] + 1 :])])
        last_day = str((last + 1).astype("datetime64[D]") - 1)
        axis = TimeAxis.between(period, (str(first), last_day))
        if len(axis.levels) <= room:
            return axis
        log.warning(f"Only the last {room:,} {period}s have room. {_WAY_OUT}")
        return TimeAxis.between(period, (axis.levels[period].iloc[-room], last_day))

    def _chosen(self, stages: Stages, room: int) -> Axis:
        """The combinations that pass the threshold, and of these the likeliest `room`."""
        sums = self.tally.named()
        kept, scores, _ = stages.named_items(sums.to_numpy(float))
        if len(kept) > room:
            log.warning(f"Only {room:,} of {len(kept):,} chosen values have room. {_WAY_OUT}")
        return Axis.of(self.tally.keys.unlisted, sums.index[kept[highest(scores, room)]])


def _worth_adding(scores: np.ndarray) -> int:
    """How many of these periods, taken in turn, together hold more than their noise explains."""
    return int(np.argmax(np.cumsum(np.r_[0, scores - _WORTH_ADDING])))


def _named_combinations(records: Records, keys: list[str]) -> pd.Series:
    rows, labels = by_combination(records, keys)
    return pd.Series(named_sums(rows), labels, dtype=float)


def _true_counts(records: Records, axes: Sequence[Axis], of_records: bool) -> pd.Series:
    rows = by_cell(records, axes)
    return pd.Series(rows.data if of_records else 1.0, rows.indices).groupby(level=0).sum()
