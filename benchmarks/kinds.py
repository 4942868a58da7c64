"""The default on records: its weights for each kind of platform, what they find, and at what cost.

`python -m benchmarks kinds --data DIR` gives the figures. `python -m benchmarks.kinds DIR` fits the
weights again, and writes them to netgame/learn/weights.toml.

A row of weights maximises a smooth count of the true ties near the top of the list, each table's
relative to its best single method, less a ridge penalty towards a prior. The weights of pair
features are at least 0 and sum to 1. The general row is fitted to every table without its times,
from equal weights. A kind's prior is half that row, and half the features that its test speaks for.
"""

import logging
import sys
import tempfile
import time
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import tomli_w
from scipy.optimize import minimize
from scipy.spatial.distance import squareform
from scipy.special import expit

import netgame as ng
from benchmarks.measure import Figure, in_own_process
from benchmarks.times import learn_large
from netgame.cli.main import run as run_command
from netgame.game.simulate import unweighted_graph
from netgame.learn.censored import bears_out
from netgame.learn.combined import WEIGHTS_FILE, shipped_weights
from netgame.learn.estimator import Workspace
from netgame.learn.features import FROM_TIMES, Features
from netgame.learn.kind_model import BY_USER, EveryPair, TailShare, scaled
from netgame.learn.registry import METHODS

Row = dict[str, float]

# Each public set's kind, and the true ties that the shipped weights must have in the top list.
SETS = {
    "lastfm": ("counts", 310),
    "filmtrust": ("ratings", 80),
    "delicious": ("counts", 275),
    "ciao": ("reviews", 400),
    "lastfm_tags": ("logs", 240),
    "foursquare_nyc": ("meetings", 260),
    "foursquare_saopaulo": ("meetings", 530),
}
_FILES = {
    "lastfm": ("user_artists.dat", "user_friends.dat", {}),
    "filmtrust": ("ratings.txt", "trust.txt", {}),
    "ciao": ("rating.txt", "trust.txt", {"columns": "1,2,4", "time": "6"}),
}
_SIMULATED = {  # users, items, reviews a user, tastes
    "large": (2234, 15_814, 44, 1),
    "tastes": (1000, 1500, 30, 4),
    "short": (1500, 3000, 12, 1),
}
_CROWDED = {  # the same, with so few items that strangers share many
    "few places": (1200, 300, 10, 8),
    "one taste": (800, 400, 25, 1),
    "many tastes": (2000, 800, 8, 20),
    "fewest places": (1000, 200, 20, 5),
}
_UNSEEN = ((900, 250, 14, 3), (1300, 150, 10, 6), (700, 2500, 25, 2), (1100, 600, 6, 10))
_DRAWN = {  # from the censored game: the graph, the benefits and ρ
    "weak": ("erdos-renyi", "sparse", 0.3),
    "hubs": ("barabasi-albert", "sparse", 0.6),
    "strong": ("watts-strogatz", "sparse", 0.7),
    "alike": ("watts-strogatz", "homophilous", 0.4),
}

_UNTIMED = (
    *("shrunk_cosine", "rare_cosine", "resource", "resource_matches", "closeness", "agreement"),
    *("hnl", "low_rank_circle", "resource_paths"),
    *("quieter", "busier", "rivals", "crowd", "hubness", "unshared"),
)
_MEETINGS = ("meetings", "close_meetings", "meeting_circle")
_PERIODS = ("months", "seasons", "joined_together", "both_recent")
_LEANS = {
    "counts": ("closeness", "agreement", "hnl"),
    "ratings": ("resource",),
    "censored": ("censored",),
    "following": ("meetings", "meeting_circle"),
    "meetings": _MEETINGS,
    "reviews": ("meetings", *_PERIODS),
    "logs": ("meetings", *_PERIODS, "shrunk_cosine", "cosine_paths"),
}
# The tables that each row is fitted to, and how much each counts. A table is named by its source
# and by what was taken from it: "days" keeps only the day of a user's first record of each item.
_TABLES: Mapping[str, Mapping[str, float]] = {
    "general": {
        **dict.fromkeys(("lastfm", "delicious", "filmtrust"), 1.0),
        **dict.fromkeys(("ciao, untimed", "lastfm_tags, untimed"), 1.0),
        **dict.fromkeys(("foursquare_nyc, untimed", "foursquare_saopaulo, untimed"), 0.8),
        "foursquare_nyc, days, untimed": 0.4,
        "couples, untimed": 0.3,
        **{f"{name}, untimed": 0.7 for name in _SIMULATED},
    },
    "counts": {"lastfm": 1.0, "delicious": 1.0},
    "ratings": {"filmtrust": 1.0, "ciao, untimed": 1.0},
    "following": dict.fromkeys((*_SIMULATED, *_CROWDED), 1.0),
    "meetings": {
        **dict.fromkeys(("foursquare_nyc", "foursquare_saopaulo"), 1.0),
        **dict.fromkeys(("foursquare_nyc, days", "foursquare_saopaulo, days"), 0.5),
        **dict.fromkeys((*_SIMULATED, "couples"), 0.3),
    },
    "censored": dict.fromkeys((*_DRAWN, *(f"{name}, untimed" for name in _SIMULATED)), 1.0),
    "reviews": {"ciao": 1.0},
    "logs": {"lastfm_tags": 1.0},
}
# A table may be mistaken for another kind, so other kinds' tables count a little too.
_OTHER_TIMED = ("ciao", "lastfm_tags", "foursquare_nyc, days", "foursquare_saopaulo, days", "short")
_OTHERS_SHARE = 0.15
_GENERAL_RIDGE, _KIND_RIDGE = 0.2, 0.1
_TOP, _SMOOTH_TOP, _SOFTNESS, _CONTENDERS, _ROUNDS = 1000, 1500, 0.25, 7000, 3
_LEAST_WEIGHT = 0.035  # a lighter feature is not worth computing
_SIMPLE = ("tfidf", "resource", "activity", "adamic-adar")
_SINGLE = (*_SIMPLE, "ensemble", "tastes", "haunts")
_SINGLE_TIMED = (
    "same-hours",
    "same-days",
    "same-months",
    "timed-tastes",
    "timed-haunts",
    "cohorts",
)


@dataclass(frozen=True)
class Table:
    """A sample of a table's pairs, with nearly all of those that any weights could rank high."""

    features: Mapping[str, np.ndarray]
    tied: np.ndarray
    counts: np.ndarray  # how many pairs each stands for
    methods: Mapping[str, float]  # the true ties in each single method's top list

    def matrix(self, names: Collection[str]) -> np.ndarray:
        return np.column_stack([self.features[name] for name in names])

    def found(self, row: Row) -> float:
        return self.in_top(self.matrix(row) @ list(row.values()))

    def in_top(self, scores: np.ndarray) -> float:
        order = np.argsort(-scores)
        listed, right = self.counts[order].cumsum(), (self.counts * self.tied)[order].cumsum()
        return float(np.interp(_TOP, listed, right))

    def untimed(self) -> "Table":
        """The table as it is without times, for weights that read none."""
        return replace(
            self, methods={k: v for k, v in self.methods.items() if k not in _SINGLE_TIMED}
        )


def run(data: Path | None) -> Iterator[Figure]:
    if data is not None:
        yield from shipped(data)
        yield from left_out(all_tables(data))
    for seed, (users, items, reviews, tastes) in enumerate(_UNSEEN, 101):
        site = ng.simulate_platform(
            users, items, reviews=reviews, tastes=tastes, times=True, seed=seed
        )
        checked = ng.learn_ties(site.records or site.actions).check(site.graph)
        title = f"simulated, {users:,} × {items:,}: true ties, at least the best simple score's"
        yield Figure(title, checked["right"], at_least=checked["best_simple"]["right"])
    (taken, found), peak = in_own_process(learn_large, "auto")
    yield Figure("200,000 users with times: time (s)", taken)
    yield Figure("  peak memory, the simulation included (GB)", peak, at_most=4)
    yield Figure("  true ties in the top 1,000", found)


def shipped(data: Path) -> Iterator[Figure]:
    """What the whole command finds on each public set, and its cost."""
    for name, (_, target) in SETS.items():
        with tempfile.TemporaryDirectory() as folder:
            out = Path(folder) / "ties.csv"
            taken, peak = in_own_process(_command_seconds, data, name, out)
            listed, (records, truth) = ng.read_graph(out, columns="1,2"), load(data, name)
        found = (listed.aligned(truth.users).weights * truth.weights).count_nonzero() / 2
        yield Figure(f"{name}: true ties in the top 1,000", found, at_least=target)
        simple = ng.learn_ties(records, "activity").check(truth)["best_simple"]
        yield Figure(f"  best simple score ({simple['method']})", simple["right"])
        yield Figure("  CPU seconds", taken, at_most=15)
        yield Figure("  peak memory (GB)", peak, at_most=1)


def left_out(tables: Mapping[str, Table]) -> Iterator[Figure]:
    """Each set's true ties in the top list, under weights that were fitted without it."""
    for name, (kind, _) in SETS.items():
        table = tables[name]
        best, simple = max(table.methods.values()), max(table.methods[one] for one in _SIMPLE)
        alone = fit_rows(tables, [kind], without=[name])
        unseen = fit_rows(tables, [kind], without=[_source(one) for one in _TABLES[kind]])
        yield Figure(f"{name}: chance", _TOP * np.average(table.tied, weights=table.counts))
        yield Figure("  best simple score without times", simple)
        yield Figure("  best single method", best)
        yield Figure("  left out of all fitting", table.found(alone[kind]))
        yield Figure("  its kind left out", table.found(unseen[kind]), at_least=round(0.9 * simple))
        yield Figure("    and taken for general", table.found(unseen["general"]))


def refit(tables: Mapping[str, Table]) -> None:
    """Write the kinds' rows to the shipped file."""
    rows = {"kinds": fit_rows(tables, _LEANS), "sums": shipped_weights()["sums"]}
    header = (
        "# `python -m benchmarks.kinds DIR` fits the kinds' rows. The sums were tuned by hand.\n\n"
    )
    WEIGHTS_FILE.write_text(header + tomli_w.dumps(rows), encoding="utf-8")


def fit_rows(
    tables: Mapping[str, Table], kinds: Collection[str], without: Collection[str] = ()
) -> dict[str, Row]:
    """The general row and these kinds', from the tables that have none of these sources."""

    def usable(shares: Mapping[str, float]) -> dict[str, float]:
        return {name: share for name, share in shares.items() if _source(name) not in without}

    pairs = [name for name in _UNTIMED if name not in BY_USER]
    equal = dict.fromkeys(_UNTIMED, 0.0) | dict.fromkeys(pairs, 1 / len(pairs))
    rows = {"general": fitted(tables, usable(_TABLES["general"]), equal, _GENERAL_RIDGE)}
    for kind in kinds:
        prior = {name: weight / 2 for name, weight in rows["general"].items()}
        for name in _LEANS[kind]:
            prior[name] = prior.get(name, 0.0) + 0.5 / len(_LEANS[kind])
        rows[kind] = prior
        if own := usable(_TABLES[kind]):
            names = _TABLES["general"] if prior.keys().isdisjoint(FROM_TIMES) else _OTHER_TIMED
            share = _OTHERS_SHARE * sum(own.values()) / len(names)
            others = {name: share for name in names if prior.keys() <= tables[name].features.keys()}
            shares = usable(others) | own
            rows[kind] = fitted(tables, shares, prior, _KIND_RIDGE)
    return {
        kind: {
            name: round(weight, 2) for name, weight in row.items() if abs(weight) >= _LEAST_WEIGHT
        }
        for kind, row in rows.items()
    }


def fitted(
    tables: Mapping[str, Table], shares: Mapping[str, float], prior: Row, ridge: float
) -> Row:
    """The best row near the prior. Each round looks only at the pairs that lead so far."""
    centre, of_pairs = np.array(list(prior.values())), ~np.isin(list(prior), BY_USER)

    def loss(free: np.ndarray, leading: list[tuple[np.ndarray, ...]]) -> tuple[float, np.ndarray]:
        weights = free / free[of_pairs].sum()
        value, gradient = ridge * np.sum((weights - centre) ** 2), 2 * ridge * (weights - centre)
        for features, counts, gains in leading:
            found, slopes = _smooth_top(features @ weights / _SOFTNESS, counts, gains)
            value, gradient = value - found, gradient - slopes @ features / _SOFTNESS
        return value, (gradient - of_pairs * (gradient @ weights)) / free[of_pairs].sum()

    weights, bounds = centre, [(0 if is_pair else None, None) for is_pair in of_pairs]
    for _ in range(_ROUNDS):
        leading: list[tuple[np.ndarray, ...]] = []
        for name, share in shares.items():
            table = tables[name]
            features = table.matrix(prior)
            best = np.argsort(features @ weights)[-_CONTENDERS:]
            gain = share / sum(shares.values()) / max(table.methods.values()) * _TOP / _SMOOTH_TOP
            leading.append((features[best], table.counts[best], gain * table.tied[best]))
        found = minimize(
            loss, weights, (leading,), jac=True, bounds=bounds, options={"maxiter": 15}
        )
        weights = found.x / found.x[of_pairs].sum()
    return dict(zip(prior, weights.tolist(), strict=True))


def _smooth_top(
    scores: np.ndarray, counts: np.ndarray, gains: np.ndarray
) -> tuple[float, np.ndarray]:
    """The gain in a top list with a soft edge, and its slope in each score."""
    edge = np.partition(scores, -_SMOOTH_TOP)[-_SMOOTH_TOP]
    for _ in range(5):  # Newton's method, for the edge at which the list has its length
        inside = expit(scores - edge)
        slopes = counts * inside * (1 - inside)
        edge += np.clip((counts @ inside - _SMOOTH_TOP) / slopes.sum(), -2, 2)
    return float((counts * inside) @ gains), slopes * (gains - np.average(gains, weights=slopes))


# The tables.


def all_tables(data: Path) -> dict[str, Table]:
    """Every table of `_TABLES`."""
    names = {name.removesuffix(", untimed") for some in _TABLES.values() for name in some}
    tables = {name: sampled(*_records(data, name)) for name in sorted(names)}
    return tables | {f"{name}, untimed": table.untimed() for name, table in tables.items()}


def load(data: Path, name: str) -> tuple[ng.Records, ng.Graph]:
    """A public set's records and its true ties."""
    behaviour, ties, reading = _files(name)
    records = ng.read_records(data / name / behaviour, **reading)
    return records, ng.read_graph(data / name / ties).aligned(records.users)


def sampled(records: ng.Records, truth: ng.Graph) -> Table:
    """A pair is kept with a chance that falls with its best rank by a feature or a sum of them."""
    workspace, pairs = Workspace(records), EveryPair(len(records.users))
    game, names = workspace.fitted(ng.HNL(candidates="on")), [*_UNTIMED]
    groups = [_UNTIMED, ("resource", "low_rank_circle", "quieter", "busier")]
    if workspace.has_times:
        names += [*_MEETINGS, *_PERIODS, "cosine_paths"]
        groups += [(*_UNTIMED, *_MEETINGS, *_PERIODS), _PERIODS, (*_MEETINGS, "shrunk_cosine")]
    if is_censored := bears_out(workspace):
        names.append("censored")
    columns = scaled(Features.of(workspace), game, names, pairs)
    features = {name: scores.astype(np.float32) for name, _, scores in columns}
    heights = np.zeros(pairs.count)
    for name in features.keys() - BY_USER:
        heights = np.maximum(heights, features[name])
    for group in groups:
        total = np.sum([features[name] for name in group], axis=0)
        heights = np.maximum(heights, TailShare.from_strata(game, [(total, 1)]).of(total) + 2)
    tied = squareform(truth.to_numpy() > 0, checks=False)
    chances = np.minimum(1, np.exp(heights) * _TOP / pairs.count * np.where(tied, 4, 1))
    kept = np.random.default_rng(0).random(pairs.count) < chances
    table = Table({k: v[kept] for k, v in features.items()}, tied[kept], 1 / chances[kept], {})
    del features
    i, j = (ends[kept] for ends in np.triu_indices(len(records.users), 1))
    singles = _SINGLE + (_SINGLE_TIMED if workspace.has_times else ())
    singles += ("censored",) if is_censored else ()
    scorers = {name: workspace.fitted(METHODS[name].load()()) for name in singles} | {"hnl": game}
    return replace(table, methods={k: table.in_top(v.pairs(i, j)) for k, v in scorers.items()})


def _records(data: Path, name: str) -> tuple[ng.Records, ng.Graph]:
    if name in _SIMULATED | _CROWDED:
        users, items, reviews, tastes = (_SIMULATED | _CROWDED)[name]
        site = ng.simulate_platform(
            users, items, reviews=reviews, tastes=tastes, times=True, seed=11
        )
        assert site.records is not None
        return site.records, site.graph
    if name in _DRAWN:
        graph, benefits, rho = _DRAWN[name]
        game = ng.simulate_game(
            500, 1500, graph=graph, benefits=benefits, rho=rho, censored=True, filled=0.02, seed=3
        )
        return ng.solve_game(game).actions.as_records(), game.graph
    if name == "couples":
        return _couples()
    records, truth = load(data, _source(name))
    if name.endswith("days"):
        first = records.to_frame().sort_values("time").drop_duplicates(["user", "item"]).index
        records = records.take(first.to_numpy()).rounded("day")
    return records, truth


def _couples(users: int = 1500) -> tuple[ng.Records, ng.Graph]:
    """Everyone has one friend, with whom they go out about twice. All else is at random."""
    rng = np.random.default_rng(0)
    alone = ng.simulate_platform(users, 4000, reviews=10, seed=5).actions.as_records()
    i, j = rng.permutation(users).reshape(2, -1)
    went = np.repeat(np.arange(len(i)), rng.poisson(2, len(i)))
    places, when = rng.choice(alone.columns, len(went)), rng.uniform(0, 3e7, len(went))
    records = replace(
        alone,
        rows=np.r_[alone.rows, i[went], j[went]],
        columns=np.r_[rng.permutation(alone.columns), places, places],
        values=np.ones(len(alone) + 2 * len(went)),
        times=np.r_[rng.uniform(0, 3e7, len(alone)), when, when + rng.exponential(3600, len(went))],
    )
    return records, unweighted_graph(i, j, users)


def _source(table: str) -> str:
    return table.partition(",")[0]


def _files(name: str) -> tuple[str, str, dict]:
    return _FILES.get(name, ("actions.csv", "friends.csv", {}))


def _command_seconds(data: Path, name: str, out: Path) -> float:
    """The CPU time of a new process, to the end of `netgame learn`."""
    behaviour, _, reading = _files(name)
    flags = [f"--{flag}={value}" for flag, value in reading.items()]
    run_command(["learn", str(data / name / behaviour), *flags, f"--out={out}"])
    return time.process_time()


if __name__ == "__main__":
    logging.getLogger("netgame").setLevel(logging.ERROR)
    refit(all_tables(Path(sys.argv[1])))
