"""β by (quasi-)maximum likelihood, with covariates or without.

With n degrees of freedom and the errors' variance concentrated out, β maximises

    games × log|I − βG| − (n / 2) log ‖(I − βG)A less the effects‖²

Throughout, `unit` is the game at β = 1, which holds the actions as its benefits.
"""

import numpy as np
from scipy import optimize, sparse, special

from netgame.data.table import Actions
from netgame.errors import InputError
from netgame.game.game import QuadraticGame, peer_weights, symmetric_form
from netgame.game.peers.design import FLAT, Design, Estimates, Groups, less_effects, scale_of
from netgame.game.peers.multiplier import LogDeterminant, Multiplier

EDGE = 0.999  # the largest |β| × spectral radius that an estimate may have
LEAST_CLUSTERS = 10
CLEAR = 8  # standard errors by which variation must stand out of a release's noise
DROWNED = (
    "The release's noise hides the variation in the actions, so no sound estimate of beta can "
    "be had from it. Ask the owner for the estimate, or for less noise."
)
_GRID = 201


def estimate(
    unit: QuadraticGame, effects: str, groups: Groups | None, cluster: bool, noise: float
) -> Estimates:
    """β for (I − βG)A = effects + errors, where each action may have independent `noise`.

    The errors are those of every user in every game, less the means that the effects allow them.
    """
    actions, weights = unit.benefits, peer_weights(unit)
    users, items = actions.shape
    by_item, by_user = _sums_of_products(actions, weights, effects, groups)
    plain = float(by_item[1].sum() / by_item[2].sum())
    games = items - 1 if effects in ("user", "both") else items
    means = games if groups else {"none": 1, "user": 0}.get(effects, games)
    widening = 1.0
    if noise:
        noise_variance = (noise / scale_of(actions)) ** 2
        by_item, widening = _less_noise(by_item, weights, noise_variance, games, means)
    sums, everyone = by_item.sum(axis=1), groups or Groups.single(users)
    freedom = games * users - means * everyone.count
    beta, determinant = _maximise(sums, freedom, unit, everyone, games, means)

    variance = _misfit(sums, beta) / freedom
    pull = (sums[1] - beta * sums[2]) / variance
    information = determinant.curvature(beta) + sums[2] / variance - 2 * pull**2 / freedom

    def scores(parts: np.ndarray) -> np.ndarray:
        misfits = parts[0] - 2 * beta * parts[1] + beta**2 * parts[2]
        return np.asarray((parts[1] - beta * parts[2] - pull / freedom * misfits) / variance)

    def spread_by_group(groups: Groups) -> float:
        multiplier = Multiplier(weights, beta, abs(beta) * unit.spectral_radius, groups)
        expected = games * (multiplier.diagonal - pull / freedom * (1 - groups.shares))
        return float(groups.spread(scores(by_user) - expected))

    if groups and cluster:
        errors, spread = "clustered", spread_by_group(groups)
    else:
        # Errors need not be normal or of one size, and a user's may be correlated over the games.
        spreads = {"classical": information}
        if items >= LEAST_CLUSTERS:
            spreads["clustered by game"] = scores(by_item) @ scores(by_item) * items / (items - 1)
        if groups and games > 1 and groups.clusters >= LEAST_CLUSTERS:
            spreads["clustered"] = spread_by_group(groups)
        errors, spread = max(spreads.items(), key=lambda kind: kind[1])
    spread += determinant.slope_variance(beta)
    squared_error = spread * (widening / information) ** 2 if information > 0 else np.inf
    return Estimates(
        np.array([beta]), np.array([[squared_error]]), plain, "quasi-likelihood", errors
    )


def estimate_with_covariates(
    design: Design, unit: QuadraticGame, cluster: bool
) -> tuple[Estimates, Multiplier]:
    """β and the covariates' coefficients in the spatial lag model, with the multiplier there."""
    groups, freedom, columns = design.groups, design.freedom, design.columns
    own, peers = design.residual(design.outcome), design.residual(design.peers)
    sums = np.array([own @ own, own @ peers, peers @ peers])
    everyone = groups or Groups.single(len(own))
    beta, determinant = _maximise(sums, freedom, unit, everyone, 1, int(groups is not None))
    misfit = own - beta * peers
    variance = max(misfit @ misfit, 1e-24 * sums[0]) / freedom
    slopes = np.linalg.lstsq(columns, design.outcome - beta * design.peers)[0]

    multiplier = Multiplier(design.weights, beta, abs(beta) * unit.spectral_radius, groups)
    explained = design.means - beta * (design.weights @ design.means) - misfit
    expected = np.column_stack([design.within(multiplier.times(explained[:, None])), columns])
    trace, curvature = multiplier.diagonal.sum(), determinant.curvature(beta)
    information = expected.T @ expected / variance
    information[0, 0] += curvature + multiplier.gram - 2 * trace**2 / freedom
    if groups and cluster:
        scores = np.column_stack([design.peers, columns]) * (misfit / variance)[:, None]
        excess = misfit**2 / variance - (1 - groups.shares)
        scores[:, 0] -= multiplier.diagonal + trace / freedom * excess
        spread = groups.spread(scores)
    else:
        spread = information.copy()
        if groups:  # the two differ where G does not carry group means to group means
            spread[0, 0] += multiplier.square - curvature
    spread[0, 0] += determinant.slope_variance(beta)
    inverse = np.linalg.inv(information)
    values, covariance = np.r_[beta, slopes], inverse @ spread @ inverse
    errors = "clustered" if cluster else "classical"
    return design.in_own_units(values, covariance, "maximum likelihood", errors), multiplier


def _maximise(
    sums: np.ndarray, freedom: int, unit: QuadraticGame, groups: Groups, games: int, means: int
) -> tuple[float, LogDeterminant]:
    """The likeliest stable β, given the errors' (a·a, a·Ga, Ga·Ga)."""
    (own, _, peers), graph, radius = sums, unit.graph, unit.spectral_radius
    symmetric = None
    if not unit.directed:
        symmetric = (symmetric_form(graph)[0] if unit.row_normalised else graph).weights
    # Without a cycle every β is stable, and the estimate lies near that of least squares.
    reach = 1 / radius if radius else 2 * np.sqrt(own / peers)
    weights = peer_weights(unit)
    determinant = LogDeterminant(weights, symmetric, reach, groups, games, means)

    def loss(beta: float) -> float:
        return float(freedom / 2 * np.log(_misfit(sums, beta)) - determinant(beta))

    grid = np.linspace(-EDGE, EDGE, _GRID) * reach
    while True:
        best = int(np.argmin([loss(beta) for beta in grid]))
        bracket = grid[max(best - 1, 0)], grid[min(best + 1, _GRID - 1)]
        found = optimize.minimize_scalar(loss, bounds=bracket, options={"xatol": 1e-12 * reach})
        beta = min(float(found.x), float(grid[best]), key=loss)
        if not determinant.refined(beta):
            return beta, determinant


def _misfit(sums: np.ndarray, beta: float) -> float:
    return float(max(sums[0] - 2 * beta * sums[1] + beta**2 * sums[2], FLAT * sums[0]))


def _sums_of_products(
    actions: Actions, weights: sparse.csr_array, effects: str, groups: Groups | None
) -> tuple[np.ndarray, np.ndarray]:
    """(a·a, a·Ga, Ga·Ga) once the effects are taken out: by item and, given groups, by user."""
    by_item, by_user = [], np.zeros((3, actions.shape[0]))
    for own, peers in less_effects(actions, weights, effects, groups):
        pairs = (own, own), (own, peers), (peers, peers)
        by_item.append([one.by_item(other) for one, other in pairs])
        if groups:
            by_user += [one.by_user(other) for one, other in pairs]
    return np.hstack(by_item), by_user


def _less_noise(
    by_item: np.ndarray, weights: sparse.csr_array, variance: float, games: int, means: int
) -> tuple[np.ndarray, float]:
    """The moments less what independent noise adds to them, if enough is left to go by.

    The second result widens the standard error: few games estimate it only roughly, and near the
    threshold of refusal only tables with lucky noise pass.
    """
    users, items, pulls = weights.shape[0], by_item.shape[1], weights.sum(axis=0)
    added = games * np.array([users, 0, weights.data @ weights.data])
    added -= means * np.array([1, pulls.mean(), pulls @ pulls / users])
    by_item = by_item - variance * added[:, None] / items
    own, cross, peers = by_item.sum(axis=1)
    wobble = variance * np.sqrt(5 * games * np.array([users, (weights.T @ weights).power(2).sum()]))
    clarity = min(peers / wobble[1], (own - cross**2 / peers) / wobble[0]) / CLEAR
    if not clarity >= 1:
        raise InputError(DROWNED)
    few = special.stdtrit(items - 2, 0.975) / special.ndtri(0.975) * (1 + 1 / (items - 2)) ** 0.5
    return by_item, float(few * (1 + 0.6 * max(2 - clarity, 0)))
