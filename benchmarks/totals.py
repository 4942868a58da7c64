"""Whether the intervals of `totals` cover in every group of items, and how wide they are."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import netgame as ng
from benchmarks.measure import Figure
from netgame.privacy.request import Request

# name: (file, its columns)
TABLES = {
    "lastfm": ("lastfm/user_artists.dat", None),
    "filmtrust": ("filmtrust/ratings.txt", None),
    "ciao": ("ciao/rating.txt", "1,2,4"),
    "foursquare_nyc": ("foursquare_nyc/actions.csv", None),
    "foursquare_saopaulo": ("foursquare_saopaulo/actions.csv", None),
    "foursquare_places": ("foursquare_places/actions.csv", None),
    "delicious": ("delicious/actions.csv", None),
    "lastfm_tags": ("lastfm_tags/actions.csv", None),
    "deezer": ("deezer_ro/RO_genres.json", None),
    "twitch_ru": ("twitch/RU.json", None),
    "twitch_ptbr": ("twitch/PTBR.json", None),
}
_RATINGS = {"two kinds": (1, 5), "long tail": (1, 5), "filmtrust": (0.5, 4), "ciao": (1, 5)}
_EPSILONS, _DELTA, _DRAWS, _GROUPS, _TOP = (1, 3, 8), 1e-6, 200, 10, 100
_LEAST_COVERAGE, _MOST_WIDTH, _MOST_FALL = 0.93, 3, 0.03
# The share of the top 100 at each ε, over as many draws, when all counts were scaled by one factor.
_EARLIER_OVERLAP = {
    "two kinds": (0.552, 0.55, 0.556),
    "long tail": (0.814, 0.822, 0.818),
    "a few giants": (0.481, 0.48, 0.48),
    "lastfm": (0.853, 0.954, 0.984),
    "filmtrust": (0.576, 0.732, 0.913),
    "ciao": (0.263, 0.728, 0.867),
    "foursquare_nyc": (0.669, 0.876, 0.912),
    "foursquare_saopaulo": (0.855, 0.934, 0.951),
    "foursquare_places": (0.848, 0.926, 0.935),
    "delicious": (0.832, 0.943, 0.97),
    "lastfm_tags": (0.455, 0.829, 0.893),
    "deezer": (1.0, 1.0, 1.0),
    "twitch_ru": (0.949, 0.977, 0.983),
    "twitch_ptbr": (0.889, 0.946, 0.974),
}


def run(data: Path | None) -> Iterator[Figure]:
    for name, records in tables(data):
        untimed = replace(records, times=None)
        for place, epsilon in enumerate(_EPSILONS):
            rows = item_draws(untimed, ng.Totals(epsilon=epsilon, delta=_DELTA))
            yield from judged(f"{name}, ε = {epsilon}: counts", rows, "count")
            found, chance = overlap(rows, untimed)
            earlier = _EARLIER_OVERLAP[name][place]
            title = f"  share of the top 100 (chance {chance:.3f}, earlier {earlier:.3f})"
            yield Figure(title, found, at_least=earlier - _MOST_FALL)
        settings = ng.Totals(epsilon=3, delta=_DELTA)
        rows = item_draws(untimed, settings, has_catalogue=False)
        yield from judged(f"{name}, ε = 3, no catalogue: counts", rows, "count")
        if name in _RATINGS:
            low, high = _RATINGS[name]
            bounds = ng.Bounds(value_min=low, value_max=high)
            rows = item_draws(untimed, replace(settings, bounds=bounds))
            yield from judged(f"{name}, ε = 3: means", rows.dropna(subset="true_mean"), "mean")
        if records.times is not None:
            yield from judged(f"{name}, ε = 3: months", period_draws(records, settings), "count")


def tables(data: Path | None) -> Iterator[tuple[str, ng.Records]]:
    """Made-up tables whose light and heavy users like different items, then the public ones."""
    random = np.random.default_rng(0)
    yield "two kinds", _made_up(np.repeat([2, 40], [4000, 800]), 300, random)
    yield "long tail", _made_up(np.ceil(random.lognormal(1.8, 1.2, 8000)), 3000, random)
    yield "a few giants", _made_up(np.repeat([3, 400], [5000, 60]), 1000, random)
    if data is not None:
        for name, (file, columns) in TABLES.items():
            yield name, ng.read_records(data / file, columns=columns)


def _made_up(lengths: np.ndarray, items: int, random: np.random.Generator) -> ng.Records:
    """Users with over 20 items prefer the odd ones, and rate lower. A tenth give no rating."""
    pull, chosen = (1 + np.arange(items) // 2) ** -0.7, []
    lengths = np.minimum(lengths, items // 2).astype(int)
    for length in lengths:
        liking = np.where(np.arange(items) % 2 == (length > 20), pull, pull / 100)
        chosen.append(np.argsort(random.exponential(size=items) / liking)[:length])
    users, columns = np.repeat(np.arange(len(lengths)), lengths), np.concatenate(chosen)
    stars = 4 + np.sin(columns) - np.log10(lengths[users]) + random.normal(0, 0.8, len(users))
    stars = np.where(random.random(len(users)) < 0.1, 0, np.rint(stars).clip(1, 5))
    return ng.Records.from_columns(users, columns, stars)


def item_draws(
    records: ng.Records, settings: ng.Totals, has_catalogue: bool = True
) -> pd.DataFrame:
    """The rows of many releases, each beside the truth about its item."""
    frame, bounds = records.to_frame(), settings.bounds
    truth = _truth(frame, "item")
    if bounds.value_min is not None:
        rated = frame[frame.value.between(bounds.value_min, bounds.value_max)]
        truth["true_mean"] = rated.groupby(["item", "user"]).value.mean().groupby("item").mean()
    return _draws(records, settings, has_catalogue).join(truth, "item", how="inner")


def period_draws(records: ng.Records, settings: ng.Totals) -> pd.DataFrame:
    """Likewise for the months in which anyone was active."""
    frame = records.to_frame()
    frame["period"] = pd.to_datetime(frame.time, unit="s").dt.strftime("%Y-%m")
    return _draws(records, settings, True).join(_truth(frame, "period"), "period", how="inner")


def _draws(records: ng.Records, settings: ng.Totals, has_catalogue: bool) -> pd.DataFrame:
    request = Request.of(records, None, None, ids_are_public=has_catalogue)
    draw: Callable[[], Any] = request.prepare(request.plan(settings))
    return pd.concat([draw().assign(draw=number) for number in range(_DRAWS)], ignore_index=True)


def _truth(frame: pd.DataFrame, key: str) -> pd.DataFrame:
    """The people of each item or period, and the mean logarithm of how many such they have."""
    pairs = frame[["user", key]].drop_duplicates()
    pairs["length"] = np.log(pairs.groupby("user").user.transform("size"))
    return pairs.groupby(key).length.agg(true_count="size", heaviness="mean")


def judged(title: str, rows: pd.DataFrame, name: str) -> Iterator[Figure]:
    """The coverage of the intervals of `name`, and their width."""
    true, low, high = rows[f"true_{name}"], rows[f"{name}_low"], rows[f"{name}_high"]
    worst = coverage_by_group(rows, name)
    yield Figure(f"{title} covered in the worst group", worst, at_least=_LEAST_COVERAGE)
    error = float(np.sqrt(((rows[name] - true) ** 2).mean()))
    title = f"  half-width over RMS error ({error:.3g}; a constant's {true.std():.3g})"
    yield Figure(title, (high - low).mean() / 2 / error, at_most=_MOST_WIDTH)


def coverage_by_group(rows: pd.DataFrame, name: str) -> float:
    """Coverage in the worst tenth of the rows, by popularity or by how heavy the users are."""
    covered = rows[f"true_{name}"].between(rows[f"{name}_low"], rows[f"{name}_high"])
    return min(
        covered.groupby(pd.qcut(rows[key].rank(method="first"), _GROUPS)).mean().min()
        for key in ("true_count", "heaviness")
    )


def overlap(rows: pd.DataFrame, records: ng.Records) -> tuple[float, float]:
    """The share of the true top 100 (or top tenth) that a release puts there, and chance's."""
    counts = _truth(records.to_frame(), "item").true_count
    top = min(_TOP, len(counts) // 10)
    least = counts.nlargest(top).min()
    shuffled = rows.sample(frac=1, random_state=0)  # equal counts must not follow the ids
    best = shuffled.sort_values("count", ascending=False, kind="stable").groupby("draw").head(top)
    return (best.true_count >= least).sum() / (top * _DRAWS), (counts >= least).mean()
