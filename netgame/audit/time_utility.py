"""The use "times": how far made-up times are from the real ones, beside evenly spread times."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from netgame.audit.utility import use_over_draws
from netgame.data.records import Records
from netgame.errors import InputError
from netgame.options import option, option_name
from netgame.privacy.mechanism import Released
from netgame.privacy.mechanisms.keys import CALENDAR, within
from netgame.privacy.mechanisms.made_up_times import IN_A_WEEK, STEPS
from netgame.privacy.mechanisms.synthetic import Synthetic

_SHORT = np.timedelta64(100, "D")  # of a span whose trend is compared by day, and not by month
# Where real times are even, a perfect model's draw is √2 times as far from them as the baseline.
_AS_GOOD, _NEGLIGIBLE = 1.5, 0.02


class TimeEvaluator:
    """Measures the times of releases at one setting. Distances are in total variation."""

    def __init__(self, original: Records, setting: Synthetic) -> None:
        days = setting.days or CALENDAR
        timed = original.times is not None and within(original, days, setting.time_zone)
        if not timed:
            raise InputError(
                f"{option_name('time_step')} needs records with times, within any given days. Name "
                f"their column with {option('time')}."
            )
        self._step = setting.time_step or "month"
        if self._step == "hour" and not np.ptp(self._steps(timed).astype(np.int64) % 24):
            self._step = "day"  # the times are only dates, and finding midnight is no feat
        steps = self._steps(timed)
        # A few stray times must not stretch the baseline, which would flatter every release.
        first, last = np.quantile(steps, [0.005, 0.995], method="nearest")
        is_short = self._step != "month" and last - first < _SHORT
        self._period = STEPS["day" if is_short else "month"]
        self._real = self._shares(steps)
        self._baselines = self._distances(np.arange(first, last + 1))

    def figures(self, release: Released) -> dict[str, float]:
        """The distances of the week's hours or days and of the trend, each with its baseline's."""
        rhythm = trend = 1.0
        if isinstance(release, Records) and len(release):
            rhythm, trend = self._distances(self._steps(release))
        found = {"trend": trend, "trend_baseline": self._baselines[1]}
        if self._step == "month":
            return found
        return found | {"rhythm": rhythm, "rhythm_baseline": self._baselines[0]}

    def added_to(
        self, utility: dict[str, Any], figures: Iterable[dict[str, float]]
    ) -> dict[str, Any]:
        """The record with some releases' mean figures. The score is the share of distance saved.

        It goes by the larger distance, so that a good rhythm cannot make up for wrong dates.
        Nor can good dates make up for an invented rhythm: a distance that is clearly above its own
        baseline's makes the score 0 at most.
        """
        draws, baseline = pd.DataFrame(figures), max(self._baselines)
        own = draws.filter(["rhythm", "trend"])
        limits = _AS_GOOD * draws[own.columns + "_baseline"].to_numpy() + _NEGLIGIBLE
        is_invented = (own > limits).any(axis=1)
        distances = own.max(axis=1).clip(lower=baseline * is_invented)
        use = use_over_draws([1 - one / baseline if baseline else None for one in distances])
        return utility | {"times": draws.mean().to_dict(), "uses": utility["uses"] | {"times": use}}

    def _steps(self, records: Records) -> np.ndarray:
        seconds = np.floor(np.asarray(records.times)).astype("datetime64[s]")
        return seconds.astype(STEPS[self._step])

    def _shares(self, steps: np.ndarray) -> list[pd.Series]:
        slots = steps.astype(np.int64) % IN_A_WEEK[self._step]
        periods = steps.astype(self._period).astype(np.int64)
        return [pd.Series(cells).value_counts(normalize=True) for cells in (slots, periods)]

    def _distances(self, steps: np.ndarray) -> list[float]:
        pairs = zip(self._real, self._shares(steps), strict=True)
        return [float(real.sub(other, fill_value=0).abs().sum() / 2) for real, other in pairs]


def times_in_words(times: dict[str, float]) -> str:
    """A record's "times" as a sentence."""
    names = {"rhythm": "the weekly rhythm", "trend": "the trend"}
    parts = (
        f"{times[key]:.0%} for {name} (baseline: {times[key + '_baseline']:.0%})"
        for key, name in names.items()
        if key in times
    )
    return f"The share of records that would have to move in time is {', and '.join(parts)}."
