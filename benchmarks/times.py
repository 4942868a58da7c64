"""What times give away on the public sets, what known ties add, and the cost of both."""

import time
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy import sparse

import netgame as ng
from benchmarks.measure import Figure, in_own_process, seconds
from netgame.audit.metrics import Curve, count_against
from netgame.data.ranking import Scorer
from netgame.learn.estimator import Workspace
from netgame.learn.features import Features
from netgame.learn.registry import METHODS

_TOP = 1000
# True ties in the top list and average precision; then average precision with a tenth known.
_TARGETS = {
    "ciao": (450, 0.11, 0.20),
    "lastfm_tags": (275, 0.049, 0.09),
    "foursquare_nyc": (270, 0.020, 0.033),
    "foursquare_saopaulo": (500, 0.052, 0.09),
}
_SIMPLE = ("correlation", "activity", "shared", "adamic-adar", "resource", "tfidf")
_TIMED = tuple(name for name, entry in METHODS.items() if "times" in entry.needs)
_PANEL = (*_SIMPLE, "ensemble", "tastes", "haunts", *_TIMED)
_CHOSEN_ON = {
    "ciao": {"cohorts", "ensemble"},
    "lastfm_tags": {"tastes", "timed-tastes", "ensemble"},
    "foursquare_nyc": {"haunts", "timed-haunts"},
    "foursquare_saopaulo": {"haunts", "timed-haunts"},
}
# The weights that timed-haunts gets from the other city alone.
_FROM_OTHER_CITY: Mapping[str, Mapping[str, float]] = {
    "foursquare_nyc": {
        "shrunk_cosine": 2.25,
        "resource_paths": 1.5,
        "quieter": -3.25,
        "busier": -1.25,
        "meetings": 4.0,
        "close_meetings": 0.75,
        "meeting_paths": 4.25,
        "months": 2.25,
    },
    "foursquare_saopaulo": {
        "shrunk_cosine": 1.0,
        "resource_paths": 0.25,
        "busier": -0.25,
        "meetings": 2.75,
        "close_meetings": 0.25,
        "common_company": 0.25,
    },
}


def run(data: Path | None) -> Iterator[Figure]:
    if data is not None:
        for name in _TARGETS:
            records, truth = load_timed(data, name)
            workspace = Workspace(records)
            yield from _without_knowledge(name, workspace, truth)
            yield from _informed(name, workspace, truth)
            yield cost_of_times(name, records, truth)
    for method in ("same-hours", "timed-haunts"):
        (taken, found), peak = in_own_process(learn_large, method)
        yield Figure(f"200,000 users with times, {method}: time (s)", taken)
        yield Figure("  peak memory, the simulation included (GB)", peak, at_most=4)
        yield Figure("  true ties in the top 1,000", found)


def load_timed(data: Path, name: str) -> tuple[ng.Records, ng.Graph]:
    """A public set's records with their times, and its true ties."""
    if name == "ciao":
        records = ng.read_records(data / "ciao/rating.txt", columns="1,2,4", time=6)
    else:
        records = ng.read_records(data / name / "actions.csv")
    ties = ng.read_graph(data / name / ("trust.txt" if name == "ciao" else "friends.csv"))
    return records, ties.aligned(records.users)


def cost_of_times(name: str, records: ng.Records, truth: ng.Graph) -> Figure:
    """The default audit's CPU time with the times, over that without them."""
    timed, plain = (
        in_own_process(_audit_seconds, one, truth)[0]
        for one in (records, replace(records, times=None).canonical())
    )
    title = f"{name}: the audit with times, over that without ({plain:.0f} s)"
    return Figure(title, timed / plain, at_most=1.5)


def _audit_seconds(records: ng.Records, truth: ng.Graph) -> float:
    start = time.process_time()
    ng.audit_ties(records, truth)
    return time.process_time() - start


def _judged(scorer: Scorer, tied: np.ndarray, wanted: np.ndarray) -> tuple[float, float]:
    """(true ties in the top list, with equal scores at their average; average precision)."""
    scores, tied = scorer.rows(0, len(tied))[wanted], tied[wanted]
    levels, ties = np.unique(scores[tied], return_counts=True)
    above, level = count_against(levels, np.sort(scores[~tied]))
    curve = Curve(ties[::-1], above[::-1], level[::-1], float((~tied).sum()))
    return _TOP * float(curve.precision_at(np.array([_TOP]))[0]), curve.average_precision


def _without_knowledge(name: str, workspace: Workspace, truth: ng.Graph) -> Iterator[Figure]:
    tied = truth.to_numpy() > 0
    upper = np.triu(np.ones_like(tied), 1)
    scorers = {method: workspace.fitted(METHODS[method].load()()) for method in _PANEL}
    if weights := _FROM_OTHER_CITY.get(name):
        scorers["other city"] = Features.of(workspace).weighted_sum(weights)
    results = {method: _judged(scorer, tied, upper) for method, scorer in scorers.items()}
    for method, (found, precision) in results.items():
        yield Figure(f"{name}, {method}: {found:.0f} in the top 1,000, AP", precision)
    yield Figure(f"{name}, chance: AP", float(tied[upper].mean()))
    found, precision = np.max([results[method] for method in _PANEL], axis=0)
    yield Figure(f"{name}, best: true ties in the top 1,000", found, at_least=_TARGETS[name][0])
    yield Figure("  AP", precision, at_least=_TARGETS[name][1])
    unseen = [result for method, result in results.items() if method not in _CHOSEN_ON[name]]
    found, precision = np.max(unseen, axis=0)
    yield Figure(
        f"  with no weight chosen on this set: {found:.0f} in the top 1,000, AP", precision
    )
    simple = max(results[method][1] for method in _SIMPLE)
    yield Figure(
        "  that over the best simple method's without times", precision / simple, at_least=2
    )
    order = np.random.default_rng(0).permutation(len(tied))
    moved = tied[np.ix_(order, order)]
    found, precision = np.max([_judged(scorers[one], moved, upper) for one in _TIMED], axis=0)
    yield Figure(f"  users permuted: {found:.0f} in the top 1,000, AP", precision)


def _informed(name: str, workspace: Workspace, truth: ng.Graph) -> Iterator[Figure]:
    tied, (i, j, _) = truth.to_numpy() > 0, truth.edges()
    for seed in (1, 2, 3):
        some = np.random.default_rng(seed).permutation(len(i))[: len(i) // 10]
        upper = sparse.csr_array((np.ones(len(some)), (i[some], j[some])), tied.shape)
        known, rest = ng.Graph(upper + upper.T, truth.users), np.triu(upper.toarray() == 0, 1)
        found, precision = _judged(
            ng.Informed(known=known, complete=False).fit(workspace), tied, rest
        )
        title = f"{name}, a tenth of the ties known, draw {seed}: {found:.0f} in the top 1,000, AP"
        yield Figure(title, precision, at_least=_TARGETS[name][2])
    degrees = ng.learn_ties(known.weights, ng.Activity()).fit
    yield Figure("  the product of the known degrees alone: AP", _judged(degrees, tied, rest)[1])


def learn_large(method: str, users: int = 200_000) -> tuple[float, float]:
    """On a simulated platform: 50 records a user over two years, and outings of some friends."""
    site, rng = ng.simulate_platform(users, users, reviews=50, seed=0), np.random.default_rng(0)
    base, (i, j, _) = site.actions.as_records(), site.graph.edges()
    went = rng.choice(len(i), users)
    places, when = rng.choice(base.columns, users), rng.uniform(0, 6e7, users)
    records = replace(
        base,
        rows=np.r_[base.rows, i[went], j[went]],
        columns=np.r_[base.columns, places, places],
        values=np.ones(len(base) + 2 * users),
        times=np.r_[rng.uniform(0, 6e7, len(base)), when, when + rng.uniform(0, 3600, users)],
    )
    truth, lists = site.graph, []
    del site, base
    taken = seconds(lambda: lists.append(ng.learn_ties(records, method).top(_TOP)))
    ends = (truth.users.get_indexer(lists[0][end]) for end in ("user_a", "user_b"))
    return taken, float(np.count_nonzero(truth.weights[tuple(ends)]))
