"""HNL on very large tables: time, memory, growth, and what candidate pairs lose."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from scipy import sparse

import netgame as ng
from benchmarks.measure import Figure, in_own_process, load, seconds
from netgame.data.ranking import Pairs, top_pairs
from netgame.learn.estimator import Estimator

_TOP = 1000
_SIZES = (20_000, 200_000, 1_000_000)
_SIZES_WITH_COMMON_ITEM = (20_000, 80_000)


def run(data: Path | None) -> Iterator[Figure]:
    yield from _growth(_SIZES, common_item=False)
    yield from _growth(_SIZES_WITH_COMMON_ITEM, common_item=True)
    platform = _platform(20_000, common_item=False)
    for estimator in (ng.AdamicAdar(), ng.Correlation()):
        recall = _recall(*_both_lists(platform, estimator))
        yield Figure(f"20,000 users, {estimator.name}: recall of the exact top 1,000", recall)
    if data is not None:
        yield from _lastfm(data)
        taken, peak = in_own_process(_deezer_seconds, data)
        yield Figure("deezer_ro, hnl: time (s)", taken)
        yield Figure("  peak memory (GB)", peak, at_most=8)


def _growth(sizes: tuple[int, ...], common_item: bool) -> Iterator[Figure]:
    times = []
    for users in sizes:
        taken, peak = in_own_process(_learn, users, common_item)
        times.append(taken)
        table = f"{users:,} users, all with one item" if common_item else f"{users:,} users"
        yield Figure(f"{table}, hnl: time (s)", taken)
        yield Figure("  peak memory, the simulation included (GB)", peak, at_most=12)
    exponent = float(np.log(times[-1] / times[-2]) / np.log(sizes[-1] / sizes[-2]))
    yield Figure(f"growth exponent, {sizes[-2]:,} to {sizes[-1]:,} users", exponent, at_most=1.5)


def _platform(users: int, common_item: bool) -> ng.Actions:
    actions = ng.simulate_platform(users, users, reviews=50, seed=0).actions
    if not common_item:
        return actions
    column = np.full((users, 1), np.median(actions.values.data))
    return ng.Actions(sparse.hstack([actions.values, column]))


def _learn(users: int, common_item: bool) -> float:
    return _seconds(_platform(users, common_item))


def _deezer_seconds(data: Path) -> float:
    return _seconds(load(data, "deezer_ro")[0])


def _seconds(actions: ng.Actions) -> float:
    return seconds(lambda: ng.learn_ties(actions, ng.HNL(), device="cpu").top(_TOP))


def _lastfm(data: Path) -> Iterator[Figure]:
    actions, truth = load(data, "lastfm")
    lists = _both_lists(actions, ng.HNL())
    ours, exact = (float(np.mean(truth.weights[i, j] > 0)) for i, j in lists)
    yield Figure("lastfm, hnl: recall of the dense top 1,000", _recall(*lists))
    yield Figure("  top-1,000 precision on candidates", ours)
    yield Figure("  over that of the dense fit", ours / exact, at_least=0.95)


def _both_lists(actions: ng.Actions, estimator: Estimator) -> list[Pairs]:
    """The top pairs (i, j) on candidates, and among all pairs."""
    fits = (ng.learn_ties(actions, estimator, candidates=mode).fit for mode in ("on", "off"))
    return [top_pairs(fit, actions.users, _TOP)[:2] for fit in fits]


def _recall(ours: Pairs, exact: Pairs) -> float:
    return len(set(zip(*ours, strict=True)) & set(zip(*exact, strict=True))) / _TOP
