"""Totals under user-level DP: each item's people and mean value, and the people in each period.

`counts` measures them, and `counts_by_keys` serves `by`. docs/methods/guarantees.md has the proof.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd

from netgame.data.records import TIME_STEPS
from netgame.errors import InputError, require_choice
from netgame.options import option, option_name
from netgame.privacy.mechanism import Bounds, Draw, Facts, NeedlessSettingError, Plan
from netgame.privacy.mechanisms.counts import (
    PEOPLE_PER_NOISE,
    PEOPLE_PER_THRESHOLD,
    Counts,
    count_weights,
)
from netgame.privacy.mechanisms.counts_by_keys import plan_by_keys
from netgame.privacy.mechanisms.keys import CALENDAR, Keys, TimeAxis, by_cell, key_names
from netgame.privacy.mechanisms.measurements import (
    Budget,
    Stages,
    Values,
    highest,
    table_of,
    unit_sums,
)
from netgame.privacy.mechanisms.user_level import UserLevel, on_calendar, stated
from netgame.privacy.people import People, Rows
from netgame.privacy.registry import COUNTED
from netgame.privacy.sampler import Entropy, system_entropy

_Z = 1.96  # of the means' 95% intervals
_CHOICE_SHARE, _NARROWING_SHARE, _SPAN_SHARE, _PERIOD_SHARE = 0.25, 0.2, 0.04, 0.11
_VALUE_SHARE = 0.3  # of what is left by then
_FEWEST_LISTED = 500  # of a catalogue that has as many
_ITEM_STANDS_OUT, _PERIOD_STANDS_OUT = 2.5, 5.0  # standard deviations
_MEANS_TRIED = np.linspace(0, 1, 41)
_COUNTED = (
    "The totals themselves, within their intervals. Each count is of people, however many records "
    "each of them has there. Rarer items are left out, so one that is missing need not have none. "
    "A mean is of the values within the bounds alone."
)
_TIMED = "Whether the table has a column of times."


@dataclass(frozen=True, kw_only=True, repr=False)
class Totals(UserLevel):
    """Counts by any keys, or each item's count and mean, with intervals. It protects each person.

    Without `by` it gives the more popular items' people and means, and the people in each period.

    Args:
        epsilon: The privacy loss for all of one person's records, and for their being there.
        delta: Its failure term, such as 1e-6.
        bounds: `value_min` and `value_max`, to release means too. Those outside are not used.
        time_step: "day", "month" or "year"; by default months, if the records have times.
        unit: "person", which is its only one.
        by: Keys, as a list or with commas: "item", a column of the table or of the item table, or
            "hour", "weekday", "day", "week", "month" or "year". It gives no means.
        count: With `by`: "people", by default, or "records".
        first_day: With `by`: the first day whose records count, such as "2024-01-01". Without it
            the range of periods is chosen privately.
        last_day: The last such day.
        time_zone: On whose clock hours and days are counted, such as "America/New_York"; by
            default UTC. A time without a zone is read as UTC, so leave it out for local times.

    Examples:
        >>> made = ng.release(reviews, ng.Totals(epsilon=3, delta=1e-6))
        >>> list(made.data.columns)
        ['item', 'count', 'count_low', 'count_high', 'period']
        >>> weekly = ng.Totals(epsilon=3, delta=1e-6, by="weekday", count="records")
        >>> ng.release(reviews, weekly).data.weekday.tolist()[:2]
        ['Monday', 'Tuesday']
    """

    name = "totals"
    by: str | Sequence[str] | None = None
    count: str | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        require_choice("count", self.count or "people", COUNTED)
        if self.by is not None:
            object.__setattr__(self, "by", ",".join(key_names(self.by)))

    def plan(self, facts: Facts) -> Plan:
        """Periods are counted whenever there are times, so the card admits that this shows."""
        if self.by is not None:
            for name in ("time_step", *self.bounds.given()):
                if name in self.given():
                    raise NeedlessSettingError(name, f"totals with {option('by')}")
            names, has_catalogue = key_names(self.by), bool(facts.items)
            keys = Keys(names, self.days, self.time_zone, facts.item_table, has_catalogue)
            return plan_by_keys(self, keys, self.count or "people", facts)
        if self.first_day or self.count == "records":
            needing = option_name("first_day") if self.first_day else option("count", "records")
            raise InputError(f"{needing} needs keys to count by, such as {option('by', 'item')}.")
        budget = Budget.of(self, facts, ("time_step", "count", "time_zone"))
        require_choice("time_step", step := self.time_step or "month", TIME_STEPS)

        def prepare(people: People) -> Draw:
            people = on_calendar(people, self)
            table = table_of(people, self.bounds)
            scores = budget.item_scores(table)
            calendar = TimeAxis.between(step, CALENDAR)
            periods = calendar.levels[step].to_numpy()
            timed = [people.rows(len(periods), by_cell, [calendar])] if people.has_times else []

            def draw(entropy: Entropy = system_entropy) -> pd.DataFrame:
                stages = Stages(budget, entropy)
                active = [_periods(rows, periods, stages) for rows in timed]
                items = _items(table, scores, people.items, stages, self.bounds)
                return pd.concat([items, *active], ignore_index=True)

            return draw

        drowned = budget.drowns(facts, PEOPLE_PER_NOISE, PEOPLE_PER_THRESHOLD)
        card = budget.card(self, _COUNTED, _TIMED)
        card = replace(card, settings=stated(self, "time_zone") or None)
        return Plan(card, prepare, drowned=drowned)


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
            stages, rows, partial(count_weights, limit=counts.limit), low, high, stages.left
        )
        lower, upper = _mean_intervals(values, counts)
        best = values.item_means(counts.noisy / counts.unit).clip(lower, upper)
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


def _periods(rows: Rows, periods: np.ndarray, stages: Stages) -> pd.DataFrame:
    """From the first period to the last that stands out, in a round apart from their counts."""
    scores = stages.measure(rows.summed(unit_sums), _SPAN_SHARE)
    busy = np.flatnonzero(scores > _PERIOD_STANDS_OUT * stages.scale(_SPAN_SHARE))
    if not len(busy):
        return pd.DataFrame({"period": pd.Series(dtype=str)})
    span = np.arange(busy[0], busy[-1] + 1)
    counts = Counts.measured(stages, rows.columns(span), _PERIOD_SHARE)
    return counts.frame(counts.noisy).assign(period=periods[span].astype(str))


def _mean_intervals(values: Values, counts: Counts) -> tuple[np.ndarray, np.ndarray]:
    """Every mean that the noisy sums do not rule out (Fieller's interval), whatever values were
    given by the people who count for less than 1."""
    low, high, lost = values.levels[0], values.levels[-1], max(counts.lost, 0)
    rated = counts.noisy - counts.unit * values.unrated / values.reach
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
