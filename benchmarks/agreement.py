"""HNL's top 1,000 at the paper's size against all 1,000 steps taken one by one in float64."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

import netgame as ng
from benchmarks.hnl import SCHEDULES, both_sides
from benchmarks.measure import Figure, paper_size_platform
from benchmarks.textbook import TextbookHNL, distances, laplacian
from netgame.core.ranking import top_pairs


def run(data: Path | None) -> Iterator[Figure]:
    platform = paper_size_platform()
    for name, theta2 in SCHEDULES.items():
        model, book = both_sides(platform, theta2)
        graph = _step_by_step(book, model)
        i, j, _ = top_pairs(ng.learn_ties(platform.actions, model).fit, platform.graph.users, 1000)
        cut = np.partition(graph.ravel(), -2000)[-2000]
        yield Figure(f"{name}: top 1,000 unchanged", float(np.mean(graph[i, j] >= cut)), 0.95)


def _step_by_step(book: TextbookHNL, model: ng.HNL) -> np.ndarray:
    """The textbook loop with AAᵀ taken out of it, since as written it would run for an hour."""
    graph, benefits = book.paper_start(model.seed)
    gram, identity = book.actions @ book.actions.T, np.eye(len(graph))
    cross, apart = benefits @ book.actions.T, distances(benefits)
    for _ in range(model.rounds):
        fixed = book.theta2 * apart / 2 - book.beta * (2 * gram - cross - cross.T)
        np.fill_diagonal(fixed, np.inf)
        fixed -= fixed.min()
        for _ in range(model.steps):
            moving = graph @ gram
            slope = fixed + book.beta**2 * (moving + moving.T) + 2 * book.theta1 * graph
            graph *= np.exp(-book.step_size * (slope - slope.min()))
            graph *= len(graph) / graph.sum()
        system = identity + book.theta2 * laplacian(graph)
        mixing = np.linalg.solve(system, identity - book.beta * graph)
        cross = mixing @ gram
        inner = cross @ mixing.T
        apart = np.diag(inner)[:, None] + np.diag(inner) - 2 * inner
    return graph
