"""The change in benefits that moves welfare most, within a budget.

At equilibrium a user's payoff is a_i² / 2, so welfare is |Mb|² / 2 with M = (I − βG)⁻¹.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from scipy import linalg, optimize, sparse

from netgame.data.table import Actions
from netgame.errors import InputError, require_number
from netgame.game.directed import dense_system
from netgame.game.game import QuadraticGame, peer_weights
from netgame.game.inverse import sparse_solver
from netgame.game.lanczos import MOST_STEPS, Lanczos, lowest
from netgame.game.solvers import DENSE_ADVANTAGE, expected_steps
from netgame.limits import memory_budget, require_memory
from netgame.notebook import Shown
from netgame.options import option_name

_ROUNDING = 1e-12
_TABLES_HELD = 10  # of users × games, at the peak


@dataclass(frozen=True, eq=False, repr=False)
class Intervention(Shown):
    """The best change in benefits. Welfare is the sum of all users' payoffs in all games.

    Attributes:
        change: What to add to the benefits.
        cost: The sum of its squares.
        welfare_before: The welfare at the old equilibrium.
        welfare_after: That at the new one.
        uniform_change: The best change within the budget that is the same for all, in every game.
        welfare_uniform: The welfare that this one brings.
        social_optimum: The welfare if a planner chose the actions, at the old benefits. It may be
            infinite.

    Examples:
        >>> best = ng.intervene(game, 1)
        >>> bool(best.welfare_after > best.welfare_uniform)
        True
    """

    change: Actions
    cost: float
    welfare_before: float
    welfare_after: float
    uniform_change: float
    welfare_uniform: float
    social_optimum: float

    def summary(self) -> dict[str, Any]:
        """The figures as plain values."""
        return {key: value for key, value in vars(self).items() if key != "change"}

    def __repr__(self) -> str:
        return f"Intervention(welfare from {self.welfare_before:.6g} to {self.welfare_after:.6g})"


def intervene(game: QuadraticGame, budget: float, *, lower: bool = False) -> Intervention:
    """Find the change in benefits that raises welfare most, or lowers it most.

    This is the optimal intervention of Galeotti, Golub and Goyal (2020).
    Welfare is Σ α_ℓ b_ℓ² / 2, where b_ℓ is the benefits' part along the ℓ-th principal
    component of the network, and α_ℓ = 1 / (1 − βλ_ℓ)². With w = 1, or −1 to lower welfare,

        change_ℓ = b_ℓ w α_ℓ / (μ − w α_ℓ),    where μ makes Σ change_ℓ² the budget.

    Where the weights are not symmetric, the singular vectors of I − βG take the components' place.

    Args:
        game: The game.
        budget: The most that the changes' squares may sum to, over all games.
        lower: Lower welfare instead.

    Returns:
        The change, and the welfare that it brings.

    Examples:
        Two friends with benefit 1 each get 1 more.

        >>> ng.intervene(ng.QuadraticGame([[0, 1], [1, 0]], [1, 1], beta=0.5), 2)
        Intervention(welfare from 4 to 16)
    """
    require_number("budget", budget, least=0)
    users, games = game.benefits.shape
    work = f"An intervention on {users:,} users × {games:,} games"
    require_memory(_TABLES_HELD * 8.0 * users * games, work, "Keep fewer users or games.")
    game.require_stable()
    benefits = game.benefits.to_numpy()
    if game.non_negative and (lower or game.beta < 0 or benefits.min() < 0):
        raise InputError(
            "The best intervention is known only where no action is held at zero. With "
            "non-negative actions that takes a rise in welfare, beta ≥ 0 and benefits ≥ 0. Use "
            "the game without that rule."
        )
    network = _Decomposed(game) if _dense_is_cheaper(game) else _Iterated(game)
    actions, reach = network.solve(benefits), network.solve(np.ones((users, 1)))[:, 0]
    before = _welfare(actions, budget)

    # Welfare is a parabola in a change that is the same for all.
    slope, bend = float(reach @ actions.sum(axis=1)), games * float(reach @ reach)
    most = np.sqrt(budget / (users * games))
    step = float(np.clip(-slope / bend, -most, most) if lower else np.copysign(most, slope))

    change = network.best_change(benefits, budget, lower) if budget else np.zeros(benefits.shape)
    actions += network.solve(change)
    return Intervention(
        replace(game.benefits, values=change, fill=0.0, transform="none"),
        float(np.vdot(change, change)),
        before,
        _welfare(actions, budget),
        step,
        before + step * slope + step**2 * bend / 2,
        network.social_optimum(benefits),
    )


def _welfare(actions: np.ndarray, budget: float) -> float:
    if not np.isfinite((welfare := float(np.vdot(actions, actions)) / 2) + 2 * budget):
        raise InputError(
            f"Welfare is beyond float64. Use smaller benefits or a lower {option_name('budget')}."
        )
    return welfare


def _dense_is_cheaper(game: QuadraticGame) -> bool:
    """Whether a decomposition fits in memory, and beats iteration, as it does for many games."""
    (users, games), radius = game.benefits.shape, game.spectral_radius
    if 8.0 * users * (7 * users + _TABLES_HELD * games) > memory_budget():
        return False
    steps, cubes = 4 * expected_steps(radius), 10
    if game.directed or game.row_normalised:
        steps, cubes = steps * np.sqrt((1 + radius) / (1 - radius)), 30
    sparse_work = steps * (games + 1) * (game.graph.weights.nnz + 6 * users)
    return bool(users**2 * (cubes * users + 8 * games) < DENSE_ADVANTAGE * sparse_work)


class _Decomposed:
    """The network, by all its principal components."""

    def __init__(self, game: QuadraticGame) -> None:
        self._influence = game.beta * peer_weights(game)
        self.solve = partial(np.matmul, linalg.inv(dense_system(self._influence), overwrite_a=True))
        self._is_symmetric = not (game.directed or game.row_normalised)

    def best_change(self, benefits: np.ndarray, budget: float, lower: bool) -> np.ndarray:
        system = dense_system(self._influence)
        if self._is_symmetric:
            values, basis = linalg.eigh(system, overwrite_a=True, driver="evd")
        else:
            basis, values = linalg.svd(system, overwrite_a=True)[:2]
        parts = basis.T @ benefits
        factors, spare = _growth_factors(values**-2.0, np.vecdot(parts, parts), budget, lower)
        parts *= factors[:, None]
        change = np.asarray(basis @ parts)
        return _topped_up(change, basis[:, values.argmin()], budget) if spare else change

    def social_optimum(self, benefits: np.ndarray) -> float:
        """The most of b·a − a·(I − βG − βGᵀ)a / 2, which is finite if that matrix is positive."""
        system = dense_system(self._influence + self._influence.T)
        try:
            factor = linalg.cholesky(system, overwrite_a=True)
        except linalg.LinAlgError:
            return np.inf
        if factor.diagonal().min() ** 2 < _ROUNDING:
            return np.inf
        return float(np.linalg.norm(linalg.solve_triangular(factor, benefits, trans="T")) ** 2 / 2)


class _Iterated:
    """As `_Decomposed`, by the few components that Lanczos' iteration finds in the benefits.

    This is the trust-region method of Gould, Lucidi, Roma and Toint (1999).
    """

    def __init__(self, game: QuadraticGame) -> None:
        self._influence = influence = sparse.csr_array(game.beta * peer_weights(game))
        is_symmetric = not (game.directed or game.row_normalised)
        self.solve = sparse_solver(influence, game.spectral_radius, is_symmetric)
        self._identity = sparse.eye_array(influence.shape[0], format="csr")
        system = self._identity - influence
        # The α are the eigenvalues of `_product` to this power.
        self._power = -2.0 if is_symmetric else -1.0
        self._product = system.dot if is_symmetric else lambda x: system @ (system.T @ x)

    def best_change(self, benefits: np.ndarray, budget: float, lower: bool) -> np.ndarray:
        # The benefits may lack the strongest component, which then has to be found apart.
        least, strongest = (np.inf, None) if lower else lowest(self._product, len(benefits))
        change, spare = np.zeros(benefits.shape), True
        if benefits.any():
            lanczos = Lanczos(self._product, benefits)
            for values, vectors in lanczos.approximations():
                parts = np.append(lanczos.length * vectors[0], 0)
                gains = np.append(values, least) ** self._power
                factors, spare = _growth_factors(gains, parts**2, budget, lower)
                if lanczos.has_converged(shares := vectors @ (factors * parts)[:-1]):
                    break
            else:
                raise InputError(
                    f"The best change was not found within {MOST_STEPS:,} steps. Use a smaller "
                    f"|beta| or a lower {option_name('budget')}."
                )
            change = lanczos.combination(shares)
        if spare and strongest is not None:
            return _topped_up(change, strongest, budget)
        return change / max(1.0, float(np.linalg.norm(change)) / budget**0.5)

    def social_optimum(self, benefits: np.ndarray) -> float:
        both_ways = sparse.csr_array(self._influence + self._influence.T)
        least, _ = lowest((self._identity - both_ways).dot, len(benefits), enough=0)
        if least < _ROUNDING:
            return np.inf
        return float(np.vdot(benefits, sparse_solver(both_ways, 1 - least, True)(benefits))) / 2


def _topped_up(change: np.ndarray, strongest: np.ndarray, budget: float) -> np.ndarray:
    """The change, with what it leaves of the budget spent on that unit vector in the first game."""
    along, left = strongest @ change[:, 0], max(budget - np.vdot(change, change), 0)
    change[:, 0] += (np.copysign(np.sqrt(along**2 + left), strongest.sum()) - along) * strongest
    return change


def _growth_factors(
    gains: np.ndarray, squares: np.ndarray, budget: float, lower: bool
) -> tuple[np.ndarray, bool]:
    """(wα / (μ − wα) for each part of the benefits, whether some of the budget is left).

    `gains` are the α, and `squares` the b². μ is the least that keeps within the budget.
    """
    gains = gains / gains.max()
    offsets = gains if lower else 1 - gains  # μ − wα, at the lowest μ that can be optimal
    factors, is_spent = np.zeros(len(gains)), False

    def excess(log_shift: float) -> float:
        return float(np.linalg.norm(lengths / (offsets + np.exp(log_shift))) - 1)

    if squares.any():
        lengths = gains * np.sqrt(squares) / np.sqrt(budget)
        high = np.log(2 * lengths.max() * np.sqrt(len(gains)))
        low = high - 80
        is_spent = excess(low) > 0
        found = optimize.brentq(excess, low, high, xtol=1e-14) if is_spent else low
        factors = np.where(squares > 0, gains, 0) / (offsets + np.exp(found))
    return (-factors, False) if lower else (factors, not is_spent)
