"""HNL against the textbook loop, and the default's cost and precision on public data."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

import netgame as ng
from benchmarks.measure import (
    Figure,
    in_own_process,
    load,
    paper_size_platform,
    product_seconds,
    seconds,
)
from benchmarks.textbook import TextbookHNL, distances
from netgame.core.ranking import top_pairs

_TIMED_STEPS = 3


def run(data: Path | None) -> Iterator[Figure]:
    ours, peak = in_own_process(_paper_fit_seconds)
    textbook = _textbook_seconds()
    yield Figure("paper's settings, 2,234 × 15,814: netgame, compiling included (s)", ours)
    yield Figure(f"  textbook NumPy, scaled from {_TIMED_STEPS} steps and a B-step (s)", textbook)
    yield Figure("  speed-up", textbook / ours, at_least=20)
    yield Figure("  peak memory (GB)", peak, at_most=2)
    if data is not None:
        yield from _defaults(data)


def _paper_fit_seconds() -> float:
    platform = paper_size_platform()
    model = ng.HNL.paper(reference=platform.graph)
    return seconds(lambda: ng.learn_ties(platform.actions, model).top(1000))


def _textbook_seconds() -> float:
    platform = paper_size_platform()
    model = ng.HNL.paper(reference=platform.graph)
    book = TextbookHNL(np.log(platform.actions.to_numpy() + 1e-3), model.beta, 1e-7, 1e-7, 1e-4)
    graph, benefits = book.paper_start(seed=0)
    apart = distances(benefits)
    step = seconds(lambda: book.g_step(graph, benefits, apart, _TIMED_STEPS)) / _TIMED_STEPS
    return model.rounds * (model.steps * step + seconds(lambda: distances(book.b_step(graph))))


def _defaults(data: Path) -> Iterator[Figure]:
    actions, _ = load(data, "lastfm")
    taken = seconds(lambda: ng.learn_ties(actions).top(1000))
    yield Figure("default HNL on lastfm, compiling included (s)", taken)
    yield Figure("  in N × N float32 products", taken / product_seconds(1892), at_most=200)
    for name in ("lastfm", "filmtrust", "ciao"):
        actions, truth = load(data, name)
        for estimator in (ng.HNL(), ng.Independent(), ng.Correlation(), ng.AdamicAdar()):
            i, j, _ = top_pairs(ng.learn_ties(actions, estimator).fit, actions.users, 1000)
            target = 0.22 if (name, estimator.name) == ("lastfm", "hnl") else None
            precision = float(np.mean(truth.weights[i, j] > 0))
            yield Figure(f"{name}, {estimator.name}: top-1,000 precision", precision, target)
