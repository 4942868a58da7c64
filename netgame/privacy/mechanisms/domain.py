"""The games that a guarantee ranges over, and holding a game and its equilibrium to those limits.

`dm.py` bounds the sensitivity on a `Domain`. Here a game is clipped and scaled into it, its
spectral radius is certified, and the solver's error is bounded. docs/methods/sensitivity.md has the
proofs.
"""

import math
import sys
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from netgame.data.arrays import with_data
from netgame.data.table import Actions
from netgame.errors import InputError
from netgame.feedback import log
from netgame.game import conjugate
from netgame.game.game import QuadraticGame, spectral_radius
from netgame.options import option, option_name
from netgame.privacy.mechanism import Bounds
from netgame.privacy.registry import mechanism_option

SLACK = 1e-8  # limits are widened by this share, so that a game exactly on one can be certified
SCALING_ERROR = 2e-4  # a graph past the spectral bound ends at most this share below it
_MOST_RHO = 0.999999
_SOLVER_RESIDUAL = 1e-12
_CERTIFICATE_RESIDUAL = 1e-10


@dataclass(frozen=True, kw_only=True)
class Domain:
    """The games that a guarantee ranges over, as limits on B and on C = |β|G."""

    users: int
    items: int
    benefit: float  # b ≥ |B_ik|
    tie: float  # t ≥ C_ij
    row_sum: float  # r ≥ Σ_j C_ij
    rho: float  # ρ ≥ ρ(C)
    rescales: bool = False  # whether one neighbour's ties may be scaled down more than the other's

    @classmethod
    def within(
        cls,
        users: int,
        items: int,
        beta: float | None,
        *,
        benefit: float,
        rho: float,
        weight: float | None = None,
        degree: float | None = None,
    ) -> "Domain":
        """The domain of these public bounds, each tightened by what the others imply.

        A private β is None. The weight and degree bounds then say nothing about C.
        """
        if rho > _MOST_RHO:
            raise InputError(
                f"{option_name('rho_max')} is {rho!r}, too close to 1 to certify. Use at most "
                f"{_MOST_RHO}."
            )
        tie, row_sum = (
            math.inf if beta is None or bound is None else abs(beta) * bound * (1 + SLACK)
            for bound in (weight, degree)
        )
        rho *= 1 + SLACK
        rescales = degree is None and rho < (users - 1) * tie * (1 + SLACK)
        tie = min(tie, row_sum, rho)
        row_sum = min(row_sum, (users - 1) * tie * (1 + SLACK))
        rho = min(rho, row_sum)
        limits = {"benefit": benefit, "tie": tie, "row_sum": row_sum, "rho": rho}
        return cls(users=users, items=items, rescales=rescales, **limits)

    @property
    def typical_action(self) -> float:
        """A bound on the root mean square of the actions in any one game (Lemma 2)."""
        return self.benefit / (1 - self.rho)

    @property
    def largest_action(self) -> float:
        """A bound on every |A_ik|."""
        by_rows = self.benefit / (1 - self.row_sum) if self.row_sum < 1 else math.inf
        return min(by_rows, math.sqrt(self.users) * self.typical_action)

    @property
    def largest_norm(self) -> float:
        """A bound on ‖A‖_F (Lemma 2)."""
        return math.sqrt(self.users * self.items) * self.typical_action

    @property
    def residual_limit(self) -> float:
        """The most that ‖(I − βG)A − B‖_F may be for a computed A that is released."""
        return (_SOLVER_RESIDUAL + 4 * _rounding(self.users)) * self.largest_norm

    @property
    def solver_error(self) -> float:
        """How far, in the Frobenius norm, such an A can lie from the exact equilibrium."""
        return self.residual_limit / (1 - self.rho)

    def rescaling(self, unit: str) -> float:
        """How much further, in the Frobenius norm, A can move because an "edge" or a "user" changed
        the factor by which every tie is scaled down to the spectral bound."""
        if not self.rescales:
            return 0.0
        radius_change = self.tie if unit == "edge" else math.sqrt(2 * self.tie * self.row_sum)
        return (radius_change + SCALING_ERROR * self.rho) * self.largest_norm / (1 - self.rho)


def bounded_equilibrium(game: QuadraticGame, bounds: Bounds, domain: Domain, unit: str) -> Actions:
    """The equilibrium of the clipped game, within `domain.solver_error` of the exact one."""
    from netgame.game.solve import solve_game  # JAX, which a table's release does without

    weights = clipped_weights(game.graph.weights, bounds.weight)
    if may_refuse(unit, bounds):
        coupling = admitted(weights, abs(game.beta), bounds.degree, domain.rho)
    else:
        coupling, shortfall = _rescaled(weights, abs(game.beta), bounds.degree, domain.rho)
        if shortfall > SCALING_ERROR and unit not in ("database", "benefit"):
            raise _inaccurate()
    bounded = QuadraticGame(
        replace(game.graph, weights=coupling),
        _clipped_benefits(game.benefits, domain.benefit),
        math.copysign(1, game.beta),
        transform=game.transform,
    )
    actions = solve_game(bounded).actions
    if not _residual_bound(bounded, actions) <= domain.residual_limit:
        raise _inaccurate()
    return actions


def may_refuse(unit: str, bounds: Bounds) -> bool:
    """Whether a graph past its bounds is refused, where otherwise it is scaled down.

    The sensitivity under a degree bound is far too small to allow for a change of every tie. That
    matters only if neighbours differ in their ties, and not in everything.
    """
    return bounds.degree is not None and unit in ("edge", "coordinate", "user")


def radius_is_within(matrix: sparse.csr_array, limit: float) -> bool:
    """True only with proof that this symmetric, non-negative matrix has radius ≤ `limit`.

    The proof is a positive x with Mx ≤ limit·x (Collatz–Wielandt). It stands however x was found.
    """
    ones = np.ones((matrix.shape[0], 1))
    if _certifies(matrix, ones, limit):
        return True
    if matrix.data.max() > limit or spectral_radius(matrix) > limit:
        return False
    scaled = with_data(matrix, matrix.data / (limit * (1 - SLACK / 2)))
    system = sparse.eye_array(len(ones), format="csr") - scaled
    with np.errstate(all="ignore"):
        search = conjugate.solve_on_host(system.dot, ones, _CERTIFICATE_RESIDUAL)
        return _certifies(matrix, search.solution, limit)


def _certifies(matrix: sparse.csr_array, vector: np.ndarray, limit: float) -> bool:
    margin = 1 + _rounding(int(np.diff(matrix.indptr).max()))
    positive = np.isfinite(vector).all() and vector.min() >= 0.5  # the exact one is at least 1
    return bool(positive and ((matrix @ vector) / vector * margin <= limit).all())


def admitted(
    weights: sparse.csr_array, strength: float, degree: float | None, rho: float
) -> sparse.csr_array:
    """|β|G, unless the graph is outside the domain. It is never scaled down."""
    overflows = math.isinf(strength * float(weights.data.max(initial=0)))
    if degree is not None and _largest_degree(weights) > degree * (1 + SLACK / 2):
        cause = f"Some user's weights add up to more than {option('degree_max')}"
    elif overflows or not radius_is_within(strength * weights, rho):
        cause = "|beta| × the graph's spectral radius cannot be shown to be within "
        cause += option("rho_max")
    else:
        return strength * weights
    scaling = f", or leave out {option('degree_max')}, so that the graph is scaled to fit"
    raise InputError(
        f"{cause}, so the guarantee does not cover this game. Use {mechanism_option('indirect')}, "
        f"which refuses no graph{scaling if degree else ''}. A beta or a bound that is adjusted "
        "until the game passes is no longer public: it reveals something about the graph that "
        "epsilon does not count."
    )


def _rescaled(
    weights: sparse.csr_array, strength: float, degree: float | None, rho: float
) -> tuple[sparse.csr_array, float]:
    """|β|G, scaled down as far as the domain needs, and by what share it may be smaller than that.

    The estimate of the radius is never too high, and the certificate proves the other side.
    """
    factor, step = strength, SLACK
    if weights.data.any():
        factor = min(factor, rho / (1 + SLACK) / spectral_radius(weights))
        if degree is not None:
            factor = min(factor, strength * (degree / _largest_degree(weights)))
    first_guess = factor
    while not radius_is_within(factor * weights, rho):
        factor, step = factor / (1 + step), 100 * step
    if factor < strength * (1 - SLACK):
        log.warning(
            f"Scaled every tie by {factor / strength:.4g} to bring the game within bounds. "
            "Keep that private."
        )
    return factor * weights, (1 - factor / first_guess if first_guess else 0) + 2 * SLACK


def _largest_degree(weights: sparse.csr_array) -> float:
    """Rounded up."""
    degrees = weights @ np.ones(weights.shape[0])
    return float(degrees.max()) * (1 + _rounding(int(np.diff(weights.indptr).max())))


def clipped(values: np.ndarray, low: float, high: float, name: str) -> np.ndarray:
    """The values within these limits. The owner is told how many that changed."""
    if count := np.count_nonzero((values < low) | (values > high)):
        log.warning(f"Clipped {count:,} of {values.size:,} {name} to between {low:g} and {high:g}.")
        return np.clip(values, low, high)
    return values


def clipped_weights(weights: sparse.csr_array, bound: float | None) -> sparse.csr_array:
    """The same for a graph's symmetric weights, if they have a bound."""
    if bound is None:
        return weights
    if count := np.count_nonzero(weights.data > bound) // 2:
        log.warning(f"Clipped {count:,} tie weights to their bound of {bound:g}.")
    return with_data(weights, np.minimum(weights.data, bound))


def _clipped_benefits(benefits: Actions, bound: float) -> Actions:
    if count := sum(np.count_nonzero(np.abs(block) > bound) for _, block in benefits.blocks()):
        log.warning(f"Clipped {count:,} benefits to their bound of {bound:g}.")
    if benefits.is_sparse:
        values = with_data(benefits.values, np.clip(benefits.values.data, -bound, bound))
    else:
        values = np.clip(benefits.to_numpy(), -bound, bound)
    return replace(benefits, values=values, fill=min(max(float(benefits.fill), -bound), bound))


def _residual_bound(game: QuadraticGame, actions: Actions) -> float:
    """‖(I − βG)A − B‖_F, plus all that rounding can hide of it. Here |β| = 1 and ρ(G) < 1."""
    values, squares = actions.to_numpy(), np.zeros(3)
    for start, benefits in game.benefits.blocks():
        rows = slice(start, start + len(benefits))
        misfit = values[rows] - game.beta * (game.graph.weights[rows] @ values) - benefits
        squares += [np.vdot(part, part) for part in (misfit, values[rows], benefits)]
    misfit_norm, action_norm, benefit_norm = np.sqrt(squares) * (1 + _rounding(values.size))
    return float(misfit_norm + _rounding(len(values)) * (2 * action_norm + benefit_norm))


def _rounding(terms: int) -> float:
    """A bound on the relative error of a float64 sum of this many non-negative products."""
    return (terms + 4) * sys.float_info.epsilon


def _inaccurate() -> InputError:
    return InputError(
        "The equilibrium could not be solved as accurately as the guarantee needs, so nothing "
        "is released. This happens when |beta| × spectral radius is very close to 1. "
        f"Use {mechanism_option('indirect')}."
    )
