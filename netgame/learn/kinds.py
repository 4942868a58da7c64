"""What kind of platform a table of records comes from, told without any ties.

Friends leave different traces on different platforms, so each kind has its own row of weights in
`weights.toml`. The tests here ask what the records are like. They never ask which table this is.
"""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy import sparse

from netgame.data.ids import canonical_order
from netgame.data.records import Records
from netgame.learn.censored import bears_out
from netgame.learn.estimator import Workspace
from netgame.learn.features import Features
from netgame.learn.timed import DAY, HOURS, WEEK, active_periods, cached_meetings, meetings

_MANY_REPEATS = 0.1  # of the records
_MOST_GRADES, _ON_THE_SCALE = 20, 0.99  # ratings: so few values hold this share of the records
_WIDE_COUNTS = 1.0  # the standard deviation of their logarithms
_LEAST_AGREEMENT = 0.03  # a correlation
_LEAST_OVERLAP = 1.5  # items that two random users share
_COARSE = 1.5 * DAY  # between one distinct time and the next
_MONTH, _FEWEST_MONTHS, _FEWER_MONTHS = 30 * DAY, 6, 0.8
_SHIFTS = 7  # the range of a user's shift, in weeks or in steps of coarser times
_ONE_MEETING = 0.5  # the most that it is worth
_BEYOND_CHANCE = 4.0  # standard deviations
# The least ratio to chance, and the least excess for each present cell.
_MEETINGS, _REPEATED_MEETINGS, _FOLLOWING = (1.2, 0.005), (2.0, 0.0015), (1.45, 0.003)


@dataclass(frozen=True)
class Kind:
    """A kind of platform, as `--kind` names it, and what in the table speaks for it."""

    name: str
    why: str


def tell_kind(workspace: Workspace) -> Kind:
    """The kind whose weights should rank this table's pairs."""
    records = workspace.records
    values = workspace.actions.to_scipy().data if records is None else records.values
    repeats = 1 - workspace.actions.entries / max(len(values), 1)
    has_repeats, has_ratings = repeats >= _MANY_REPEATS, _are_ratings(values)
    returning = f"{repeats:.0%} of the records repeat a user's item"
    if workspace.has_times and not ((has_repeats or has_ratings) and _are_coarse(workspace)):
        if not has_repeats and (followed := _unusual_following(workspace)):
            return Kind("following", followed)
        # A new film draws many strangers at once, so among ratings one meeting is no evidence.
        if met := _unusual_meetings(workspace, has_ratings and not has_repeats):
            return Kind("meetings", met)
    is_censored = not has_repeats and not has_ratings and bears_out(workspace)
    if (overlap := _overlap(workspace)) >= _LEAST_OVERLAP and not (has_ratings or is_censored):
        sharing = f"two random users share {overlap:.1f} items"
        if has_repeats:
            return Kind("counts", f"{returning}, and {sharing}")
        if _are_counts(values) and Features.of(workspace).consensus >= _LEAST_AGREEMENT:
            return Kind("counts", f"the values look like counts of use, and {sharing}")
    if workspace.has_times and _come_and_go(workspace.timed_records()):
        if has_repeats:
            return Kind("logs", f"{returning}, and the times show active periods")
        return Kind("reviews", "items are not repeated, and the times show active periods")
    times = "the times show no pattern" if workspace.has_times else "there are no times"
    if has_ratings:
        return Kind("ratings", f"the values look like ratings, and {times}")
    if is_censored:
        return Kind("censored", f"the values look like actions cut at zero, and {times}")
    return Kind("general", f"no other kind fits, and {times}")


def _unusual_meetings(workspace: Workspace, has_crowds: bool) -> str | None:
    """In words, by how much meetings exceed chance; None if they hardly do.

    For chance, each user's times are shifted by a few weeks. That keeps the user's active period
    and an item's slow trend, and parts those who acted together. With `has_crowds`, only the pairs
    who meet more than once count, and they must also exceed those that sudden crowds explain.
    """
    records = workspace.timed_records()
    nulls = [_shifted(records), _reassigned(records)] if has_crowds else [_shifted(records)]
    for width in (HOURS, DAY):
        scores = [cached_meetings(workspace, width), *(meetings(null, width) for null in nulls)]
        tests = [([_repeated(one) for one in scores], _REPEATED_MEETINGS)]
        if not has_crowds:
            tests.insert(0, ([one.sum() for one in scores], _MEETINGS))
        for (found, *by_chance), limits in tests:
            if _exceeds(found, chance := max(by_chance), workspace, *limits):
                return (
                    f"users have the same item at about the same time {found / max(chance, 1):.1f} "
                    "times as often as by chance"
                )
    return None


def _unusual_following(workspace: Workspace) -> str | None:
    """The same for the pairs who share several items within a week, but not within hours."""
    records, chance = workspace.timed_records(), 0
    together, found = (_repeated(cached_meetings(workspace, width)) for width in (HOURS, WEEK))
    for null in (_shifted, _reassigned):
        chance = max(chance, _repeated(meetings(null(records), WEEK)))
        if found - chance < 2 * together or not _exceeds(found, chance, workspace, *_FOLLOWING):
            return None
    return (
        f"two users have several items within days of each other {found / max(chance, 1):.1f} "
        "times as often as by chance"
    )


def _repeated(scores: sparse.csr_array) -> int:
    """How many pairs have more than one meeting can give."""
    return int(np.count_nonzero(scores.data > _ONE_MEETING))


def _exceeds(found: float, chance: float, workspace: Workspace, ratio: float, share: float) -> bool:
    least = max(share * workspace.actions.entries, _BEYOND_CHANCE * np.sqrt(chance + 1))
    return bool(found >= ratio * chance and found - chance >= least)


def _shifted(records: Records) -> Records:
    """The records with each user's moved along the order of all times, so busy days stay busy."""
    times, users = _times(records), len(records.users)
    ordered = np.sort(times)
    draws = np.empty((2, users))
    draws[:, canonical_order(records.users)] = np.random.default_rng(0).random((2, users))
    among_equals, shifts = draws[:, records.rows]
    _, which, counts = np.unique(times, return_inverse=True, return_counts=True)
    places = counts.cumsum()[which] - among_equals * counts[which]
    step = max(WEEK / max(np.ptp(times), WEEK), 1 / len(counts))  # as a share of the records
    places += (shifts - 0.5) * min(_SHIFTS * step, 1) * len(times)
    return replace(records, times=ordered[np.floor(places).astype(np.int64) % len(times)])


def _reassigned(records: Records) -> Records:
    """The records with each month's given to its users at random, so crowds stay crowds."""
    records = records.canonical()
    records = records.take(np.argsort(_times(records), kind="stable"))
    draws = np.random.default_rng(0).random(len(records))
    return replace(records, rows=records.rows[np.argsort(_times(records) // _MONTH + draws)])


def _come_and_go(records: Records) -> bool:
    """Whether users are active in fewer months than they would be with the times shuffled."""
    times = _times(records)
    if np.ptp(times) < _FEWEST_MONTHS * _MONTH:
        return False
    # A user with n records is expected in a month that has a share p of them with 1 − (1 − p)ⁿ.
    active = active_periods(records, _MONTH)
    shares = active.sum(axis=0) / len(times)
    sizes, users = np.unique(active.sum(axis=1), return_counts=True)
    expected = users @ (1 - (1 - shares) ** sizes[:, None]).sum(axis=1)
    return bool(active.nnz < _FEWER_MONTHS * expected)


def _are_coarse(workspace: Workspace) -> bool:
    """Whether the times tell only the week or the month: they are far apart, and often the same."""
    distinct = np.unique(times := _times(workspace.timed_records()))
    if len(distinct) < 2:
        return True
    return bool(np.median(np.diff(distinct)) > _COARSE and 2 * len(distinct) < len(times))


def _are_ratings(values: np.ndarray) -> bool:
    """Whether the values are a few grades, of which the higher are at least as common."""
    grades = pd.Series(values).value_counts().iloc[:_MOST_GRADES]
    if len(grades) < 3 or grades.sum() < _ON_THE_SCALE * len(values):
        return False
    return bool(np.median(values) >= (grades.index.min() + grades.index.max()) / 2)


def _are_counts(values: np.ndarray) -> bool:
    """Whether the values are whole numbers that are mostly small or span orders of magnitude."""
    if len(np.unique(values)) < 3 or values.min() < 0 or (values % 1).any():
        return False
    return bool(pd.Series(values).mode()[0] <= 1 or np.log1p(values).std() >= _WIDE_COUNTS)


def _overlap(workspace: Workspace) -> float:
    """The mean number of items that two users share."""
    holders, users = workspace.popularity(), workspace.shape[0]
    return float(holders @ (holders - 1) / (users * (users - 1)))


def _times(records: Records) -> np.ndarray:
    assert records.times is not None
    return records.times
