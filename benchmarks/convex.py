"""The convex variant against cvxpy's solvers, each closing all but 1e-4 of the gap."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import cvxpy as cp
import numpy as np

import netgame as ng
from benchmarks.measure import Figure, seconds

_USERS, _GAMES = 150, 50
_BETA, _THETA1, _THETA2 = 0.7, 0.1, 1.0
_LEFT_OPEN = 1e-4
_TOLERANCES = (1e-3, 1e-4, 1e-5, 1e-6)  # each solver gets the loosest that is good enough


def run(data: Path | None) -> Iterator[Figure]:
    actions = ng.solve_game(ng.simulate_game(_USERS, _GAMES, seed=0)).actions.to_numpy()
    times, graphs = {}, {}
    times["CLARABEL"], graphs["CLARABEL"] = _with_cvxpy(actions, "CLARABEL")
    start = _objective(actions, (1 - np.eye(_USERS)) / (_USERS - 1))
    best = _objective(actions, graphs["CLARABEL"])

    def gap_left(graph: np.ndarray) -> float:
        return (_objective(actions, graph) - best) / (start - best)

    for solver in ("SCS", "OSQP"):
        limit = {"time_limit_secs" if solver == "SCS" else "time_limit": min(times.values())}
        for tolerance in _TOLERANCES:
            taken, graph = _with_cvxpy(
                actions, solver, eps_abs=tolerance, eps_rel=tolerance, **limit
            )
            # Once it is slower than another, a tighter tolerance cannot make it the fastest.
            if taken > min(times.values()) or gap_left(graph) <= _LEFT_OPEN:
                times[solver] = taken
                break
    for solver, taken in times.items():
        yield Figure(
            f"{solver} at N = {_USERS}, K = {_GAMES}, stopped once slower than another (s)",
            taken,
        )
    for tolerance in (0.1, 0.03, 0.01, *_TOLERANCES):
        model = ng.Independent(
            beta=_BETA,
            theta1=_THETA1,
            theta2=_THETA2,
            condition=False,
            rounds=200,
            steps=25,
            tolerance=tolerance,
        )
        left = gap_left(ng.learn_ties(actions, model).fit.graph.to_numpy())
        if left <= _LEFT_OPEN:
            break
    ours = seconds(partial(ng.learn_ties, actions, model), repeats=5)
    yield Figure("netgame, once compiled (s)", ours)
    yield Figure("  share of the gap left open", left, at_most=_LEFT_OPEN)
    yield Figure("  speed-up over the fastest solver", min(times.values()) / ours, at_least=100)


def _objective(actions: np.ndarray, graph: np.ndarray) -> float:
    """At the nearest feasible graph, so that no solver gains by breaking a constraint."""
    graph = np.maximum(graph, 0) * (1 - np.eye(_USERS))
    graph *= _USERS / graph.sum()
    misfit = np.sum((actions - _BETA * graph @ actions) ** 2)
    return float(_THETA2 / (1 + _THETA2) * misfit + _THETA1 * np.sum(graph**2))


def _with_cvxpy(actions: np.ndarray, solver: str, **settings: Any) -> tuple[float, np.ndarray]:
    graph = cp.Variable((_USERS, _USERS), symmetric=True)
    misfit = cp.sum_squares(actions - _BETA * graph @ actions)
    problem = cp.Problem(
        cp.Minimize(_THETA2 / (1 + _THETA2) * misfit + _THETA1 * cp.sum_squares(graph)),
        [graph >= 0, cp.diag(graph) == 0, cp.sum(graph) == _USERS],
    )

    def solve() -> None:
        with suppress(cp.SolverError):  # raised by a solver that reaches its time limit
            problem.solve(solver=solver, **settings)

    return seconds(solve), graph.value
