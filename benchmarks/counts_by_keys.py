"""The error and the intervals of `totals --by`, beside a trivial baseline and PipelineDP.

PipelineDP runs in the Python that NETGAME_PEER_PYTHON names, which needs `pipeline-dp` and pandas.
"""

import json
import os
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

import netgame as ng
from benchmarks.measure import Figure
from benchmarks.totals import coverage_by_group
from netgame.privacy.id_lists import ItemTable
from netgame.privacy.request import Request

_EPSILON, _DELTA = 2, 1e-6
_DRAWS, _DRAWS_OF_FEW_CELLS, _LEAST_COVERAGE = 20, 100, 0.93
_MOST_ERROR = {
    "foursquare_nyc": {"week,group": 0.25, "week,category": 0.70},
    "foursquare_saopaulo": {"week,group": 0.17, "week,category": 0.60},
}
_OTHERS = ("week,group", "people"), ("weekday,hour", "records"), ("month", "records")
_NARROWER = 2 / 3


def run(data: Path | None) -> Iterator[Figure]:
    for name, visits in _made_up():
        venues = pd.DataFrame({"item": range(30)})
        for count in ("people", "records"):
            is_promised = name != "10 giants" or count == "people"
            yield from _judged(name, visits, venues, "weekday,item", count, covers=is_promised)
    for city, targets in _MOST_ERROR.items() if data else ():
        visits = pd.read_csv(Path(data or "", city, "actions.csv"))
        venues = pd.read_csv(Path(data or "", city, "venues.csv"))
        venues["group"] = venues["item"] % 12
        for by, most in targets.items():
            yield from _judged(city, visits, venues, by, "records", most)
            yield from _peer(_with_keys(visits, venues, by), by.split(","))
        for by, count in _OTHERS:
            yield from _judged(city, visits, venues, by, count)


def _made_up() -> Iterator[tuple[str, pd.DataFrame]]:
    """Tables in which people with over 20 visits go to other venues, and on other days."""
    random = np.random.default_rng(0)
    lengths = {
        "two kinds": np.repeat([2, 60], [4000, 800]),
        "long tail": np.ceil(random.lognormal(1.8, 1.2, 8000)).astype(int),
        "30 giants": np.repeat([3, 400], [5000, 30]),
        "10 giants": np.repeat([3, 400], [5000, 10]),  # who are not always seen
    }
    for name, length in lengths.items():
        users = np.repeat(np.arange(len(length)), length)
        is_heavy = length[users] > 20
        items = 2 * (random.geometric(0.25, len(users)) % 15) + is_heavy
        days = random.binomial(6, np.where(is_heavy, 0.7, 0.4))
        yield name, pd.DataFrame({"user": users, "item": items, "time": 86400 * (19_999 + days)})


def _with_keys(visits: pd.DataFrame, venues: pd.DataFrame, by: str) -> pd.DataFrame:
    """Each record's user and keys, worked out by pandas."""
    frame = visits.merge(venues)
    when = pd.to_datetime(frame.time, unit="s").dt
    frame = frame.assign(
        hour=when.hour,
        weekday=when.day_name(),
        week=when.to_period("W-SUN").dt.start_time,
        month=when.to_period("M"),
    )
    return frame[["user", *by.split(",")]].astype(str)


def _judged(
    name: str,
    visits: pd.DataFrame,
    venues: pd.DataFrame,
    by: str,
    count: str,
    most: float | None = None,
    covers: bool = True,
) -> Iterator[Figure]:
    keys, frame = by.split(","), _with_keys(visits, venues, by)
    frame = frame if count == "records" else frame.drop_duplicates()
    frame["length"] = np.log(frame.groupby("user").user.transform("size"))
    truth = frame.groupby(keys).length.agg(true_count="size", heaviness="mean")
    records = ng.read_records(visits, time_format="s")
    request = Request.of(records, None, None, False, ItemTable.given(venues, None, None))
    settings = ng.Totals(epsilon=_EPSILON, delta=_DELTA, by=by, count=count)
    draw = request.prepare(request.plan(settings))
    draws = _DRAWS if len(truth) > 500 else _DRAWS_OF_FEW_CELLS
    rows = pd.concat([draw() for _ in range(draws)], ignore_index=True).join(truth, keys).fillna(0)

    true, total = rows.true_count, draws * len(frame)
    error, constant = (
        ((guess - true).abs().sum() + total - true.sum()) / total
        for guess in (rows["count"], true.median())
    )
    title = f"{name}, {count} by {by}: error (the best constant's {constant:.2f})"
    yield Figure(title, error, at_most=most)
    yield Figure("  released over true total", rows["count"].sum() / total)
    covered = coverage_by_group(rows, "count")
    yield Figure(
        "  covered in the worst group", covered, at_least=_LEAST_COVERAGE if covers else None
    )
    middle, half = (rows.count_high + rows.count_low) / 2, (rows.count_high - rows.count_low) / 2
    low = (middle - _NARROWER * half).where(rows.count_low > 0, 0)
    narrower = rows.assign(count_low=low, count_high=low + 2 * _NARROWER * half)
    yield Figure("  the same, if a third narrower", coverage_by_group(narrower, "count"))
    spread = float(np.sqrt(((rows["count"] - true) ** 2).mean()))
    title = f"  half-width (mean count {true.mean():.3g}, RMS error {spread:.3g})"
    yield Figure(title, half.mean())


def _peer(frame: pd.DataFrame, keys: list[str]) -> Iterator[Figure]:
    """It is given the true range of weeks, and the best of several bounds, both for free."""
    if not (python := os.environ.get("NETGAME_PEER_PYTHON")):
        return
    weeks = pd.date_range(frame.week.min(), frame.week.max(), freq="7D").astype(str)
    cells = pd.MultiIndex.from_product([weeks, frame[keys[1]].unique()])
    places = cells.get_indexer(pd.MultiIndex.from_frame(frame[keys]))
    with tempfile.TemporaryDirectory() as folder:
        pd.DataFrame({"user": frame.user, "cell": places}).to_csv(file := Path(folder, "cells.csv"))
        script = Path(__file__).with_name("pipeline_dp_peer.py")
        words = [python, "-P", script, file, len(cells), _EPSILON, _DELTA]
        errors = json.loads(subprocess.check_output(list(map(str, words))))
    best = min(errors, key=errors.__getitem__)
    yield Figure(f"  PipelineDP's error, at its best bounds ({best})", errors[best])
