"""How close made-up games and graphs, which hide whole people, come to the true ones."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from scipy.stats import wasserstein_distance

import netgame as ng
from benchmarks.equilibria import graphs
from benchmarks.measure import Figure
from netgame.privacy.accuracy import typical_equilibrium
from netgame.privacy.request import Request

_EPSILONS, _DRAWS, _GAMES, _RHO = (0.3, 1, 3), 20, 50, 0.8
_BOUNDS = ng.Bounds(benefit_min=0, benefit=1, weight=1, rho=_RHO)
# The true rho, and the bounds on it that are tried at ε = 1.
_RHO_BOUNDS = {0.8: (0.8, 0.9, 0.99), 0.5: (0.9,), 0.3: (0.9,), 0.9: (0.9,)}
_TARGETS = {"lastfm": 0.45, "usa_airports": 0.45, "deezer_europe": 0.30}  # at ε = 1


def run(data: Path | None) -> Iterator[Figure]:
    found = graphs(data)
    if data is not None:  # No setting was chosen on these.
        for name in ("facebook", "chameleon"):
            found[name] = ng.read_graph(data / f"communities/{name}.txt")
    for name, graph in found.items():
        yield from games(name, graph)
        yield from other_bounds(name, graph)
        yield from degrees(name, graph)


def games(name: str, graph: ng.Graph) -> Iterator[Figure]:
    """Wasserstein distances of the players' mean actions, over that of the benefits alone."""
    game, actions, own = _solved(graph, _RHO)
    truth = actions.mean(axis=1)
    constant = np.abs(truth - np.median(truth)).mean()
    yield Figure(f"{name}: share of the best constant", constant / own)
    for epsilon in _EPSILONS:
        tables = [one.values for one in _draws(game, ng.Synthetic(epsilon=epsilon, bounds=_BOUNDS))]
        share = np.mean([wasserstein_distance(one.mean(axis=1), truth) for one in tables]) / own
        target = _TARGETS.get(name) if epsilon == 1 else None
        yield Figure(f"  share at ε = {epsilon:g}", float(share), at_most=target)
        for label, power in (("total activity", 1), ("welfare", 2)) if epsilon == 1 else ():
            ratio = np.mean([(one**power).sum() for one in tables]) / (actions**power).sum()
            yield Figure(f"    bias of {label}", float(ratio - 1))


def other_bounds(name: str, graph: ng.Graph) -> Iterator[Figure]:
    """The same share at ε = 1, for an owner who may not know the true rho."""
    for rho, bounds in _RHO_BOUNDS.items():
        game, actions, own = _solved(graph, rho)
        truth = actions.mean(axis=1)
        for bound in bounds:
            mechanism = ng.Synthetic(epsilon=1, bounds=replace(_BOUNDS, rho=bound))
            means = [one.values.mean(axis=1) for one in _draws(game, mechanism)]
            share = np.mean([wasserstein_distance(one, truth) for one in means]) / own
            target = _TARGETS.get(name) if rho == _RHO else None
            label = f"  share at a rho of {rho:g} and a bound of {bound:g}"
            yield Figure(label, float(share), at_most=target)
            guess = typical_equilibrium(game.benefits.values, game.beta, bound).mean(axis=1)
            gap = wasserstein_distance(guess, truth)
            yield Figure("    of a guess without the ties", gap / own)
            ratio = np.mean([one.sum() for one in means]) / truth.sum()
            yield Figure("    bias of total activity", float(ratio - 1))


def degrees(name: str, graph: ng.Graph) -> Iterator[Figure]:
    """Wasserstein distances of the degrees of those with a tie, over their mean, at ε = 1."""
    truth = _degrees(graph)
    made = (_degrees(one) for one in _draws(graph, ng.Synthetic(epsilon=1)))
    gap = np.mean([wasserstein_distance(one, truth) for one in made])
    yield Figure(f"{name}: degrees' distance", float(gap / truth.mean()))
    yield Figure("  of the best constant", np.abs(truth - np.median(truth)).mean() / truth.mean())


def _solved(graph: ng.Graph, rho: float) -> tuple[ng.QuadraticGame, np.ndarray, float]:
    """A game, its actions, and how far the players' mean benefits are from their mean actions."""
    benefits = np.random.default_rng(0).random((len(graph.users), _GAMES))
    beta = rho / ng.spectral_radius(graph)
    game = ng.QuadraticGame(graph, ng.Actions(benefits, graph.users), beta)
    actions = ng.solve_game(game).actions.values
    return game, actions, wasserstein_distance(benefits.mean(axis=1), actions.mean(axis=1))


def _degrees(graph: ng.Graph) -> np.ndarray:
    counts = np.diff(graph.weights.indptr)
    return counts[counts > 0] if counts.any() else counts


def _draws(data: Any, mechanism: ng.Synthetic) -> list[Any]:
    request = Request.of(data, None, None, ids_are_public=False)
    draw = request.prepare(request.plan(mechanism))
    return [draw() for _ in range(_DRAWS)]
