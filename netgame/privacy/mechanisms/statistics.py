"""Total activity, welfare and the spread of an equilibrium under edge-DP, with 95% intervals.

Three numbers get Laplace noise: the total and the sum of squares, each with users' actions capped
(`capped_game.py`), and a residual that bounds the bias of those caps. The caps follow from public
facts and from the benefits, which this unit leaves unprotected. docs/methods/guarantees.md has the
proofs.
"""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from netgame.game.game import QuadraticGame
from netgame.limits import require_memory
from netgame.privacy.mechanism import (
    LARGEST_BOUND,
    Bounds,
    Draw,
    Facts,
    Mechanism,
    Plan,
    formal_card,
)
from netgame.privacy.mechanisms.capped_game import MAGNITUDE, CappedGame, reach
from netgame.privacy.mechanisms.domain import Domain, admitted, clipped, clipped_weights
from netgame.privacy.mechanisms.estimated_game import CLAIMS
from netgame.privacy.noise import Noise, laplace
from netgame.privacy.sampler import Entropy, system_entropy

_MISS = 0.025  # at each end of an interval
_ROUGH_MISS = 0.001  # at each end of the mean's range, on which the spread's interval relies
_GRID_ERROR = 2.0**-11  # in scales, from rounding to the sampler's grid
_LEAST_RHO = 1e-9  # which keeps a statistic's limits wider than their rounding

# These choices bear on accuracy alone.
_LINK = 0.375  # η over 1 − ρ
_GAIN = 0.25  # see `_network_gain`
_SUBSTITUTE_GAIN = 0.4  # of that, under a negative β
_SCATTER = 0.25  # how much benefits that differ add up at a hub, beside benefits that agree
_OWN_CAPS, _NETWORK_CAPS = np.array([1.2, 1.0]), np.array([1.7, 0.4])  # of p and m, for welfare
_LEAST_CAP = 1e-3
_BIAS_WEIGHT, _BIAS_SHARES = 12.0, (0.05, 0.8)  # see `_noises`
_TOTAL_SHARE = 0.4  # of the ε that the residual leaves
_DROWNED_FROM = 0.5  # the deviation of the total's noise, over the benefits' own total

_PROTECTS = (
    "The weight of any one tie, including whether it exists, among games that have the same "
    "benefits and are within the spectral bound both with the tie and without it."
)
_REFUSED = (
    "That the game, once its weights were clipped, was within the spectral bound and could be "
    "solved accurately. Other games are refused, and one tie can decide that, so the guarantee "
    "holds only among those that pass."
)
_PUBLISHED = (
    "The statistics themselves, within their intervals. They are those of the game with every "
    "weight clipped to its bound."
)


@dataclass(frozen=True, kw_only=True, repr=False)
class Statistics(Mechanism):
    """An equilibrium's total activity, welfare and spread, with 95% intervals. It protects a tie.

    Each is over all users and games. Welfare is half the sum of the squared actions, and the spread
    is their standard deviation. A game past the bound `rho` is refused.

    Args:
        epsilon: The privacy loss for one tie, for all the statistics together.
        unit: "edge", which is its only one.
        bounds: `weight` and `rho`. Those on benefits are taken and not needed.

    Examples:
        >>> statistics = ng.Statistics(epsilon=5, bounds=ng.Bounds(weight=1, rho=0.9))
        >>> ng.release(game, statistics).data.statistic.tolist()
        ['total_activity', 'welfare', 'spread']
    """

    name = "statistics"
    epsilon: float | None = None
    unit: str | None = "edge"
    bounds: Bounds = field(default_factory=Bounds)

    def plan(self, facts: Facts) -> Plan:
        """The scales on the card are in sensitivities, whose sizes follow from the benefits."""
        self.expect(("epsilon", "weight", "rho"), ("unit", "benefit", "benefit_min"))
        assert facts.items and facts.beta is not None
        epsilon, weight, rho = (self.given()[name] for name in ("epsilon", "weight", "rho"))
        beta = facts.beta
        domain = Domain.within(facts.users, facts.items, beta, benefit=1, weight=weight, rho=rho)
        noises, gain = _noises(epsilon, domain), _network_gain(epsilon, beta, domain)
        scales = {f"{name}_scale": noise.scale for name, noise in noises.items()}
        card = formal_card(
            self,
            input="game",
            unit="edge",
            protects=_PROTECTS,
            not_protected=(*CLAIMS["edge"]["not_protected"], _REFUSED, _PUBLISHED),
            bounds={"weight": weight, "rho": rho},
            sensitivity=1.0,
            parameters={"beta": beta, "network_gain": gain, **scales},
            transform=facts.transform,
            **noises["total"].card_fields(),
        )

        def prepare(game: QuadraticGame) -> Draw:
            require_memory(
                8.0 * 20 * domain.users * domain.items,
                f"The statistics of {domain.users:,} users × {domain.items:,} games",
                "Keep fewer users or games.",
            )
            benefits = clipped(game.benefits.to_numpy(), -LARGEST_BOUND, LARGEST_BOUND, "benefits")
            weights = clipped_weights(game.graph.weights, weight)
            # Scaling a graph down to the bound would move every tie, so it is refused instead.
            coupling = math.copysign(1, beta) * admitted(weights, abs(beta), None, domain.rho)
            sums = {
                "total": total_activity(coupling, benefits, domain, gain),
                "squares": sum_of_squares(coupling, benefits, domain, gain),
            }
            exact = measurements(sums)

            def draw(entropy: Entropy = system_entropy) -> pd.DataFrame:
                noisy = {}
                for name, noise in noises.items():
                    value = noise.using(entropy).add(np.array([exact[name]]))[0]
                    noisy[name] = Measured(float(value), noise.scale)
                return published(sums, noisy, benefits.size)

            return draw

        moved = 2 * reach(domain.tie, domain.users, domain.items) * (1 + gain) ** 2
        drowned = moved * noises["total"].deviation > _DROWNED_FROM * domain.users
        return Plan(card, prepare, drowned=drowned)


class Measured(NamedTuple):
    """A value with Laplace noise, in sensitivities."""

    value: float
    scale: float


class Estimate(NamedTuple):
    """A statistic with noise of some scale, and how much lower and higher a bias may put it."""

    value: float
    scale: float
    below: float
    above: float

    def row(self, miss: float, limits: tuple[float, float]) -> np.ndarray:
        """The value and the two ends of its interval."""
        margin = _quantile(miss) * self.scale
        return np.clip(
            self.value + np.array([0, -margin - self.below, margin + self.above]), *limits
        )


@dataclass(frozen=True)
class Sum:
    """A statistic that is `unit` times the uncapped saddle value of `game`."""

    game: CappedGame
    unit: float
    limits: tuple[float, float]  # that the benefits and ρ set, whatever the ties

    def estimate(self, noisy: Measured, residual: Measured, miss: float) -> Estimate:
        """It sees only noisy numbers, and the public parts of `game`."""
        game = self.game
        largest = max(residual.value + _quantile(miss) * residual.scale + game.error, 0)
        square, step = (largest * game.residual_sensitivity) ** 2, game.value_sensitivity
        error = (game.error + _GRID_ERROR * noisy.scale) * step
        below, above = (factor * square + error for factor in game.bias_factors)
        parts = noisy.value * step, noisy.scale * step, below, above
        return Estimate(*(self.unit * part for part in parts))


def total_activity(
    coupling: sparse.csr_array, benefits: np.ndarray, domain: Domain, gain: float
) -> Sum:
    """With R = (I − βG)⁻¹ and each user's summed benefits b, (b + 1)·R(b + 1) − (b − 1)·R(b − 1)
    is 4 times the total. Benefits are first scaled to a root mean square of 1."""
    summed, size = _scaled(benefits.sum(axis=1, keepdims=True))
    sources = np.stack([summed + 1, summed - 1], axis=1)
    caps = np.array([own + gain * shared for own, shared in map(_sizes, sources.swapaxes(0, 1))])
    game = CappedGame(coupling, domain.rho, domain.tie, sources, 0.0, caps + _LEAST_CAP)
    # R is within ρ/(1 − ρ²) of I/(1 − ρ²).
    rho = max(domain.rho, _LEAST_RHO)
    middle, width, factor = float(summed.sum()), rho * len(summed), size / (1 - rho**2)
    return Sum(game, size / 4, (factor * (middle - width), factor * (middle + width)))


def sum_of_squares(
    coupling: sparse.csr_array, benefits: np.ndarray, domain: Domain, gain: float
) -> Sum:
    """With the benefits as both sources, p + m is twice the equilibrium X, and Φ is 4η‖X‖²."""
    scaled, size = _scaled(benefits)
    link, (own, shared) = _LINK * (1 - domain.rho), _sizes(scaled)
    caps = _OWN_CAPS * own + _NETWORK_CAPS * gain * shared + _LEAST_CAP
    game = CappedGame(coupling, domain.rho, domain.tie, np.stack([scaled] * 2, axis=1), link, caps)
    rho = max(domain.rho, _LEAST_RHO)
    low, high = (len(scaled) * (size / gap) ** 2 for gap in (1 + rho, 1 - rho))
    return Sum(game, size**2 / (4 * link), (low, high))


def measurements(sums: dict[str, Sum]) -> dict[str, float]:
    """All that is read of the ties. One tie moves each of these by 1 at most."""
    games = {name: one.game for name, one in sums.items()}
    values = {name: game.value() / game.value_sensitivity for name, game in games.items()}
    values["bias"] = max(one.least_residual() / one.residual_sensitivity for one in games.values())
    return values


def published(sums: dict[str, Sum], noisy: dict[str, Measured], cells: int) -> pd.DataFrame:
    """The release, from the noisy `measurements`."""

    def estimate(name: str, miss: float) -> Estimate:
        return sums[name].estimate(noisy[name], noisy["bias"], miss)

    total, squares = (estimate(name, _MISS).row(_MISS, sums[name].limits) for name in sums)
    rough = estimate("total", _ROUGH_MISS).row(_ROUGH_MISS, (-math.inf, math.inf))
    miss = _MISS - _ROUGH_MISS
    variance = _variance(estimate("total", miss), estimate("squares", miss), rough, cells)
    spread = np.sqrt(variance.row(miss, (0, sums["squares"].limits[1] / cells)))
    frame = pd.DataFrame([total, squares / 2, spread], columns=["value", "low", "high"])
    frame.insert(0, "statistic", ["total_activity", "welfare", "spread"])
    return frame


def _variance(total: Estimate, squares: Estimate, rough: np.ndarray, cells: int) -> Estimate:
    """The mean square less the squared mean m², whose error for an error e in m is 2me + e².

    The `rough` interval of the total bounds m and e.
    """
    slope = 2 * float(np.abs(rough).max()) / cells
    furthest = float(np.abs(rough - total.value).max()) / cells
    bias = slope * max(total.below, total.above)
    return Estimate(
        squares.value / cells - (total.value / cells) ** 2,
        math.hypot(squares.scale, slope * total.scale) / cells,
        (squares.below + bias) / cells,
        (squares.above + bias) / cells + furthest**2,
    )


def _quantile(miss: float) -> float:
    """The scales that Laplace noise passes with this chance, once it is on the sampler's grid."""
    return -math.log(2 * miss) + _GRID_ERROR


def _noises(epsilon: float, domain: Domain) -> dict[str, Noise]:
    """The residual gets the share s with s² = ratio × (1 − s). The allowance for a bias that is
    not there is then about a fifth of an interval."""
    tie = reach(domain.tie, domain.users, domain.items)
    ratio = _BIAS_WEIGHT * tie / (1 - domain.rho) / epsilon
    bias = float(np.clip(2 / (1 + math.sqrt(1 + 4 / ratio)), *_BIAS_SHARES))
    rest = 1 - bias - 1e-12  # so that rounding cannot take the sum past ε
    shares = {"total": _TOTAL_SHARE * rest, "squares": (1 - _TOTAL_SHARE) * rest, "bias": bias}
    return {name: laplace(share * epsilon, 1.0, MAGNITUDE) for name, share in shares.items()}


def _network_gain(epsilon: float, beta: float, domain: Domain) -> float:
    """What the caps allow the network to add to a user's action, if every benefit is 1.

    It grows with all that makes the noise smaller beside the sums, so that noise and bias both
    vanish, and it stops at what any graph within the bounds can add.
    """
    users, rho = domain.users, domain.rho
    tie = reach(domain.tie, users, domain.items)
    gain = _GAIN * (users / tie) ** (1 / 3) * rho * (epsilon / (1 - rho)) ** 0.25
    if beta < 0:
        gain *= _SUBSTITUTE_GAIN
    return min(gain, math.sqrt(users) * rho / (1 - rho))


def _scaled(table: np.ndarray) -> tuple[np.ndarray, float]:
    """The table over the root mean square of its rows' lengths, and that size."""
    if not (largest := float(np.abs(table).max())):
        return table, 0.0
    size = float(np.linalg.norm(table / largest)) / math.sqrt(len(table))
    return table / largest / size, largest * size


def _sizes(source: np.ndarray) -> tuple[float, float]:
    """The length of the longest row, and that of what a hub gathers from a typical friend."""
    mean = source.mean(axis=0)
    scatter = np.linalg.norm(source - mean) / math.sqrt(len(source))
    longest = np.linalg.norm(source, axis=1).max()
    return float(longest), float(np.linalg.norm(mean) + _SCATTER * scatter)
