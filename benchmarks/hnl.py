"""HNL against the textbook loop, and the default's cost and precision on public data."""

from collections.abc import Iterator
from dataclasses import replace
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
from netgame.data.ranking import top_pairs

_TIMED_STEPS = 3
SCHEDULES = {"paper's settings": 1e-7, "θ₂ = 0.01, where G keeps moving": 1e-2}


def run(data: Path | None) -> Iterator[Figure]:
    textbook = _textbook_seconds()
    title = f"textbook NumPy, 20 × 50 steps at 2,234 × 15,814, scaled from {_TIMED_STEPS} (s)"
    yield Figure(title, textbook)
    for name, theta2 in SCHEDULES.items():
        ours, peak = in_own_process(_fit_seconds, theta2)
        yield Figure(f"{name}: netgame, compiling included (s)", ours)
        yield Figure("  speed-up", textbook / ours, at_least=100)
        yield Figure("  peak memory (GB)", peak, at_most=2)
    if data is not None:
        actions, truth = load(data, "lastfm")
        taken = seconds(lambda: ng.learn_ties(actions, ng.HNL(candidates="off")).top(1000))
        yield Figure("HNL on every pair of lastfm, compiling included (s)", taken)
        yield Figure("  in N × N float32 products", taken / product_seconds(1892), at_most=200)
        i, j, _ = top_pairs(
            ng.learn_ties(actions, ng.HNL(candidates="off")).fit, actions.users, 1000
        )
        yield Figure("  top-1,000 precision", float(np.mean(truth.weights[i, j] > 0)), 0.22)


def both_sides(platform: ng.Platform, theta2: float) -> tuple[ng.HNL, TextbookHNL]:
    """The same settings for netgame and for the textbook loop."""
    model = replace(ng.HNL.paper(reference=platform.graph), theta2=theta2)
    table = np.log(platform.actions.to_numpy() + 1e-3)
    return model, TextbookHNL(table, model.beta, model.theta1, theta2, 1e-4)


def _fit_seconds(theta2: float) -> float:
    platform = paper_size_platform()
    model = replace(ng.HNL.paper(reference=platform.graph), theta2=theta2)
    return seconds(lambda: ng.learn_ties(platform.actions, model).top(1000))


def _textbook_seconds() -> float:
    model, book = both_sides(paper_size_platform(), 1e-7)
    graph, benefits = book.paper_start(seed=0)
    apart = distances(benefits)
    step = seconds(lambda: book.g_step(graph, benefits, apart, _TIMED_STEPS)) / _TIMED_STEPS
    return model.rounds * (model.steps * step + seconds(lambda: distances(book.b_step(graph))))
