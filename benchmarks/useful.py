"""What the releases of a table are good for, beside their baselines, and what synthetic costs."""

import tempfile
import time
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import netgame as ng
from benchmarks.measure import Figure, in_own_process
from netgame.audit.public_facts import lift_from_groups, lift_with_popularity
from netgame.audit.time_utility import TimeEvaluator
from netgame.audit.utility import LEAST_USEFUL, UtilityEvaluator
from netgame.data.provenance import Provenance
from netgame.io.item_table import read_item_table

# name: (file, its columns)
TABLES = {
    "lastfm": ("lastfm/user_artists.dat", None),
    "twitch_ru": ("twitch/RU.json", None),
    "deezer": ("deezer_ro/RO_genres.json", None),
    "filmtrust": ("filmtrust/ratings.txt", None),
    "ciao": ("ciao/rating.txt", "1,2,4"),
    "foursquare_nyc": ("foursquare_nyc/actions.csv", None),
    "foursquare_saopaulo": ("foursquare_saopaulo/actions.csv", None),
    "foursquare_places": ("foursquare_places/actions.csv", None),
}
_CITIES = "foursquare_nyc", "foursquare_saopaulo"
_EPSILONS, _DELTA, _DRAWS = (1, 3, 8), 1e-6, 2
_LIFTS = {
    "lastfm": (0.25, 0.42, 0.57),
    "twitch_ru": (0.45, 0.62, 0.75),
    "deezer": (0.92, None, None),
}


def run(data: Path | None) -> Iterator[Figure]:
    if data is not None:
        for name in TABLES:
            yield from synthetic(data, name)
        yield from groups(data)
        for name in _CITIES:
            yield from times(data, name)
        yield from real_rows(data)
    yield from million()


def synthetic(data: Path, name: str) -> Iterator[Figure]:
    records, utility = _evaluated(data, name)
    for epsilon, target in zip(_EPSILONS, _LIFTS.get(name, (None,) * 3), strict=True):
        settings = ng.Synthetic(epsilon=epsilon, delta=_DELTA)
        found = _recommender(records, utility, settings, ids_are_public=True)
        if epsilon == _EPSILONS[0]:
            title = f"{name}: recall of the original (popularity {found['popularity']:.3f})"
            yield Figure(title, found["original"])
        if found["lift"] is not None:
            yield Figure(f"  synthetic's lift at ε = {epsilon}", found["lift"], at_least=target)
            least = 0.1 if (name, epsilon) == ("lastfm", 1) else None
            unlisted = _recommender(records, utility, settings)["lift"]
            yield Figure("    without a catalogue", unlisted, at_least=least)


def groups(data: Path) -> Iterator[Figure]:
    records, utility = _evaluated(data, "foursquare_places")
    venues = data / "foursquare_places/venues.csv"
    areas = read_item_table(venues)["area"]
    alone: Any = lift_from_groups(utility, areas)
    with_popularity: Any = lift_with_popularity(utility, areas, records, seed=0)
    yield Figure("foursquare_places: lift from the public areas alone", alone)
    yield Figure("  with each venue's exact popularity", with_popularity)
    for epsilon, target in zip(_EPSILONS, (0.2, 0.55, 0.75), strict=True):
        settings = ng.Synthetic(epsilon=epsilon, delta=_DELTA)
        found = _recommender(records, utility, settings, item_table=venues, item_group="area")
        yield Figure(f"  synthetic's lift at ε = {epsilon}", found["lift"], at_least=target)


def times(data: Path, name: str) -> Iterator[Figure]:
    records, utility = _evaluated(data, name)
    plain = ng.Synthetic(epsilon=3, delta=_DELTA)
    timed = replace(plain, time_step="hour")
    releases = (ng.release(records, timed, ids_are_public=True).data for _ in range(_DRAWS))
    found = pd.DataFrame(map(TimeEvaluator(records, timed).figures, releases)).mean()
    title = f"{name}: hours of the week at ε = 3 (even times {found['rhythm_baseline']:.2f})"
    yield Figure(title, found["rhythm"], at_most=0.08)
    yield Figure(f"  months (even times {found['trend_baseline']:.2f})", found["trend"])
    without, lift = (
        _recommender(records, utility, one, ids_are_public=True)["lift"] for one in (plain, timed)
    )
    title = f"  lift with times (without them {without:.2f})"
    yield Figure(title, lift, at_least=0.8 * without if without >= LEAST_USEFUL else None)


def real_rows(data: Path) -> Iterator[Figure]:
    cases = (("lastfm", "user_friends.dat", 0.8, 45), ("filmtrust", "trust.txt", 0.75, 12))
    for name, file, lift, leak in cases:
        records, ties = _records(data, name), ng.read_graph(data / name / file)
        settings = ng.Strangers(truth=ties) if name == "lastfm" else ng.Trim(min_item_users=100)
        utility, found = UtilityEvaluator(records, seed=0), []
        rests = [rest.in_use() for rest in _rests(records, utility)]
        trials = [ng.release(rest, settings) for rest in rests]
        for made, rest in zip(trials, rests, strict=True):
            audit = ng.audit_ties(
                made, ties.aligned(rest.users), known=0, guesses=1000, explain=False, resamples=20
            )
            found.append({"leak": audit.worst.precision, "chance": audit.chance.precision})
        mean = pd.DataFrame(found).mean()
        gain = utility.measure_trials(made.data for made in trials)["recommender"]["lift"]
        yield Figure(f"{name}: {settings.name}'s lift", gain, at_least=lift)
        yield Figure(
            f"  ties in 1,000 guesses (chance {1000 * mean.chance:.0f})",
            1000 * mean.leak,
            at_most=leak,
        )


def million() -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "records.csv")
        in_own_process(_write_million, path)
        (reading, making), peak = in_own_process(_release_million, path)
    title = f"synthetic on a million users, over reading their file ({reading:.0f} s)"
    yield Figure(title, making / reading, at_most=5)
    yield Figure("  peak memory (GB)", peak, at_most=6)


def _write_million(path: Path) -> None:
    """Each user has 50 records among 50,000 items, half of them from one of 100 tastes."""
    random = np.random.default_rng(0)
    for start in range(0, 1_000_000, 100_000):
        items = (50_000 * random.random((100_000, 50)) ** 4).astype(int)
        items[:, 25:] = items[:, 25:] // 100 * 100 + random.integers(100, size=(100_000, 1))
        rows = pd.DataFrame(
            {"user": np.repeat(start + np.arange(100_000), 50), "item": items.ravel()}
        )
        rows.to_csv(path, mode="a", header=not start, index=False)


def _release_million(path: Path) -> tuple[float, float]:
    """CPU seconds."""
    start, records = time.process_time(), ng.read_records(path)
    read = time.process_time()
    ng.release(records, ng.Synthetic(epsilon=1, delta=_DELTA), ids_are_public=True)
    return read - start, time.process_time() - read


def _records(data: Path, name: str) -> ng.Records:
    file, columns = TABLES[name]
    records = ng.read_records(data / file, columns=columns)
    return records.with_provenance(Provenance())  # a release refuses a reading that was guessed


def _rests(records: ng.Records, utility: UtilityEvaluator) -> Iterator[ng.Records]:
    for split in utility.splits:
        yield records.take(~records.users.isin(utility.tested(split))[records.rows])


@lru_cache(maxsize=2)
def _evaluated(data: Path, name: str) -> tuple[ng.Records, UtilityEvaluator]:
    """The records with their splits, which keep the recommender's baselines once they are known."""
    records = _records(data, name)
    return records, UtilityEvaluator(records, seed=0)


def _recommender(
    records: ng.Records, utility: UtilityEvaluator, settings: ng.Synthetic, **public: Any
) -> dict[str, Any]:
    """Its figures from a release for each split, with the mean lift of several such rounds."""
    rounds = []
    for _ in range(_DRAWS):
        trials = (ng.release(rest, settings, **public).data for rest in _rests(records, utility))
        rounds.append(utility.measure_trials(trials, is_made_up=True)["recommender"])
    lifts = [one["lift"] for one in rounds]
    return dict(rounds[0]) | {"lift": None if None in lifts else float(np.mean(lifts))}
