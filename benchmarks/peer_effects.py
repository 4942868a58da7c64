"""The estimate of β over many simulated games, and the cost of `fit` and `key-players`."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

import netgame as ng
from benchmarks.measure import Figure, in_own_process, load, seconds

_GAMES = 200


def run(data: Path | None) -> Iterator[Figure]:
    for rho in (0.6, -0.6):
        for with_covariates in (False, True):
            truth, fits = simulated_fits(rho, with_covariates=with_covariates)
            estimates = np.array([[fit.beta, fit.least_squares] for fit in fits])
            ours, plain = abs(estimates.mean(axis=0) - truth) / estimates.std(axis=0)
            covered = np.mean([fit.interval[0] <= truth <= fit.interval[1] for fit in fits])
            yield Figure(
                f"ρ = {rho}, {fits[0].method}: bias in standard deviations", ours, None, 0.25
            )
            yield Figure("  coverage of the 95% interval", float(covered), 0.9, 0.99)
            yield Figure("  bias of plain least squares, in its own deviations", plain)
    if data is not None:
        (fit, players, unit), peak = in_own_process(_lastfm_seconds, data)
        yield Figure("fit on lastfm, in dense eigendecompositions", fit / unit, at_most=5)
        yield Figure("key players on lastfm, likewise", players / unit, at_most=5)
        yield Figure("  peak memory (GB)", peak, at_most=2)


def simulated_fits(
    rho: float,
    *,
    with_covariates: bool = False,
    effects: str = "none",
    row_normalised: bool = False,
) -> tuple[float, list[ng.PeerEffect]]:
    """(β, its estimates) in 200 draws of 12 games on one graph of 150 users. Errors are skewed."""
    graph = ng.simulate_game(150, 1, graph="barabasi-albert", seed=0).graph.to_numpy()
    weights = graph / graph.sum(axis=1, keepdims=True) if row_normalised else graph
    beta, random = rho / np.linalg.eigvals(weights).real.max(), np.random.default_rng(1)
    response, fits = np.linalg.inv(np.eye(150) - beta * weights), []
    for _ in range(_GAMES):
        benefits = random.exponential(size=(150, 12))
        benefits += random.normal(size=(150, 1)) * (effects in ("user", "both"))
        benefits += random.normal(size=12) * (effects in ("item", "both"))
        traits = random.normal(size=(150, 2)) if with_covariates else None
        if traits is not None:
            benefits += traits @ [[1.0], [-0.5]] + random.normal(size=(150, 1))
        actions = response @ benefits
        fits.append(
            ng.fit_game(
                actions, graph, covariates=traits, effects=effects, row_normalised=row_normalised
            )
        )
    return float(beta), fits


def _lastfm_seconds(data: Path) -> tuple[float, float, float]:
    actions, graph = load(data, "lastfm")
    game = ng.fit_game(actions, graph, effects="both", transform="log1p").game
    return (
        seconds(lambda: ng.fit_game(actions, graph, effects="both", transform="log1p"), 2),
        seconds(lambda: ng.key_players(game), 2),
        seconds(lambda: np.linalg.eigh(graph.to_numpy()), 2),
    )
