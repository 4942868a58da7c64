"""The errors and the intervals of an equilibrium's released statistics."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import networkx as nx
import numpy as np

import netgame as ng
from benchmarks.equilibria import graphs
from benchmarks.measure import Figure
from netgame.game.game import spectral_radius
from netgame.privacy.request import Request

_DRAWS, _GAMES, _RHO = 1000, 50, 0.8
_NAMES = ("total activity", "welfare", "spread")
_TARGETS = {"lastfm": (0.05, 0.09), "usa_airports": (0.04, 0.08), "deezer_europe": (0.04, 0.08)}


def run(data: Path | None) -> Iterator[Figure]:
    found = graphs(data) | {"star": ng.Graph(nx.to_scipy_sparse_array(nx.star_graph(1999)))}
    for name, graph in found.items():
        yield from measured(name, graph, targets=_TARGETS.get(name))
    if data is not None:
        graph = found["lastfm"]
        for epsilon in (0.3, 3):
            yield from measured(f"lastfm, ε = {epsilon:g}", graph, epsilon=epsilon)
        yield from measured("lastfm, --rho-max 0.9", graph, bound=0.9)
        yield from measured("lastfm, negative beta", graph, rho=-_RHO)


def measured(
    name: str,
    graph: ng.Graph,
    *,
    epsilon: float = 1,
    rho: float = _RHO,
    bound: float = _RHO,
    targets: tuple[float, float] | None = None,
) -> Iterator[Figure]:
    """The baseline is the better of the benefits alone and a guess without the ties."""
    benefits = np.random.default_rng(0).random((len(graph.users), _GAMES))
    game = ng.QuadraticGame(graph, ng.Actions(benefits, graph.users), rho / spectral_radius(graph))
    truth = _statistics(ng.solve_game(game).actions.values)
    pull = np.copysign(bound, rho)
    guesses = benefits, benefits + benefits.mean(axis=0) * pull / (1 - pull)
    baselines = np.min([np.abs(_statistics(one) / truth - 1) for one in guesses], axis=0)
    request = Request.of(game, None, None, ids_are_public=True)
    mechanism = ng.Statistics(epsilon=epsilon, bounds=ng.Bounds(weight=1, rho=bound))
    draw: Any = request.prepare(request.plan(mechanism))
    draws = np.array([draw().to_numpy()[:, 1:] for _ in range(_DRAWS)], float)
    for row, statistic in enumerate(_NAMES):
        values, lows, highs = draws[:, row].T / truth[row]
        target = targets[row] if targets and row < len(targets) else None
        yield Figure(f"{name}, {statistic}: error", np.abs(values - 1).mean(), at_most=target)
        yield Figure("  of the baseline", baselines[row])
        yield Figure("  coverage", np.mean((lows <= 1) & (highs >= 1)), at_least=0.93)
        width = np.mean(highs - lows) / 2 / np.sqrt(np.mean((values - 1) ** 2))
        yield Figure("  half-width over RMS error", width, at_most=3 if targets else None)


def _statistics(actions: Any) -> np.ndarray:
    return np.array([actions.sum(), np.square(actions).sum() / 2, actions.std()])
