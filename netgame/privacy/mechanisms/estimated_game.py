"""The estimated game: netgame's own indirect release, and what `Indirect` runs by default.

It measures the private parts of a game under ε-DP: the ties by `graph_models.py`, and the benefits
by noisy sums and randomised response. It then publishes the equilibrium of the likeliest game.
docs/methods/guarantees.md has the proof. The paper's method is in `idm.py`.
"""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from netgame.data.arrays import with_data
from netgame.data.table import Actions
from netgame.game.game import QuadraticGame
from netgame.limits import require_memory
from netgame.options import option
from netgame.privacy.accuracy import TypicalGame
from netgame.privacy.mechanism import (
    LARGEST_BOUND,
    Bounds,
    Draw,
    Facts,
    Mechanism,
    Plan,
    formal_card,
)
from netgame.privacy.mechanisms.domain import clipped, clipped_weights
from netgame.privacy.mechanisms.graph_models import BlockNoise, ExpectedGraph, PairNoise, on_steps
from netgame.privacy.mechanisms.shrinkage import shrunk_means, shrunk_rest
from netgame.privacy.noise import Noise, Response, laplace
from netgame.privacy.sampler import Entropy, system_entropy

_PAIRS_FROM, _MOST_PAIR_USERS = 4.3, 100_000  # ε, and users
_PAIR_RADIUS = 50  # a larger one would allow a user more false ties than can be sorted out
_TWO_ROUNDS_FROM = 60  # ε × the largest spectral radius that the bounds allow, or × users / 10
# In a large, sparse graph with hubs a core pays sooner: ε × that radius; the radius; users over it.
_SPARSE_FROM, _SPARSE_RADIUS, _SPARSE_USERS = 40, 20, 30
_MOST_SHARE = 0.25  # of ε, for the sums
_SUM_USERS = 300.0  # their ε times the users, which puts a game's mean within 0.5% of the range
_LEAST_VARIANCE = 1e-30
# What a card says under each unit.
CLAIMS: dict[str, dict[str, Any]] = {
    "coordinate": {
        "protects": "Any one benefit, or the weight of any one tie, including whether it exists.",
        "not_protected": (
            "A whole person is protected only at person_epsilon: epsilon for each of their "
            "benefits and possible ties, added up.",
            "A tie that can be guessed from its two users' similar benefits can still be guessed.",
            "The guarantee is void if the benefits, the graph or beta were computed from one "
            "another or from observed actions, or if the weights were scaled by the true graph, "
            "such as by its spectral radius.",
        ),
    },
    "edge": {
        "protects": "The weight of any one tie, including whether it exists, "
        "among games with the same benefits.",
        "not_protected": (
            "The benefits get no noise and are not protected: treat them as published.",
            "A tie that can be guessed from its two users' similar benefits can still be guessed.",
            "A person with m ties has them protected together only at m times epsilon, so about "
            "how many they have will show.",
            "The guarantee is void if the benefits or beta were computed from the true graph, or "
            "if the weights were scaled by it, such as by its spectral radius.",
        ),
    },
    "benefit": {
        "protects": "Any one user's benefit in any one game, among games with the same ties.",
        "not_protected": (
            "The ties get no noise and are not protected: treat them as published.",
            "A person's benefits in k games are protected together only at k times epsilon.",
            "The guarantee is void if the ties or beta were computed from the benefits, or if the "
            "benefits were computed from observed actions.",
        ),
    },
}


def plan_estimated_game(mechanism: Mechanism, sampler: str | None, facts: Facts) -> Plan:
    """Neighbours differ in a tie or in a benefit, never in both, so each part gets all of ε."""
    unit, epsilon, bounds = mechanism.unit, mechanism.epsilon, mechanism.bounds
    assert unit and epsilon and facts.items
    on_ties = on_benefits = None
    if unit != "benefit":
        on_ties = _tie_noise(epsilon, bounds, sampler, facts)
    if unit != "edge":
        on_benefits = BenefitNoise.calibrated(epsilon, facts.users, sampler)
    else:
        bounds = replace(bounds, benefit=None, benefit_min=None)
    fields: dict[str, Any] = {"parameters": {} if facts.beta is None else {"beta": facts.beta}}
    for own in (noise.card_fields() for noise in (on_ties, on_benefits) if noise):
        fields = own | {"parameters": fields["parameters"] | own["parameters"]}
    card = formal_card(
        mechanism,
        input="game",
        unit=unit,
        person_epsilon=epsilon * (facts.items + facts.users - 1) if unit == "coordinate" else None,
        bounds=bounds.given(),
        transform=facts.transform,
        **CLAIMS[unit],
        **fields,
    )

    def prepare(game: QuadraticGame) -> Draw:
        users, items = game.benefits.shape
        require_memory(
            8.0 * users * ((8 if on_benefits else 4) * items + 50),
            f"An indirect release of {users:,} users × {items:,} items",
            "Keep fewer users or items.",
        )
        (low, high), weights = _interval(bounds), game.graph.weights
        heaviest = bounds.weight or float(weights.data.max(initial=0)) or 1.0  # unprotected if so
        shares = clipped_weights(weights, heaviest).data / heaviest
        weights = with_data(weights, on_steps(shares) if type(on_ties) is BlockNoise else shares)
        values = clipped(game.benefits.to_numpy(), low, high, "benefits")
        if on_benefits:
            values = on_steps((values - low) / (high - low))

        def draw(entropy: Entropy = system_entropy) -> Actions:
            assert bounds.rho
            if on_ties:
                graph = on_ties.measure(weights, entropy).expected()
            else:
                graph = ExpectedGraph.known(weights)
            benefits = values
            if on_benefits:
                benefits = low + (high - low) * on_benefits.estimate(values, entropy)
            actions = graph.equilibrium(benefits, game.beta * heaviest, bounds.rho)
            return replace(game.benefits, values=actions, fill=0.0, transform=facts.transform)

        return draw

    paper = f"{option('unit', 'coordinate')} and {option('calibration', 'classical')}"
    method = f"Method: netgame's estimated game. The paper's IDM runs with {paper}."
    error = _forecast(epsilon, bounds, facts, on_ties, on_benefits)
    return Plan(card, prepare, expected_error=error, method=method)


@dataclass(frozen=True)
class BenefitNoise:
    """Laplace noise on each game's sum, and randomised response on each benefit.

    The benefits are scaled to run from 0 to 1. The two stages' epsilons add up.
    """

    on_sums: Noise
    response: Response

    @classmethod
    def calibrated(cls, epsilon: float, users: int, sampler: str | None) -> "BenefitNoise":
        """A benefit is in one sum, and in one report."""
        share = min(_MOST_SHARE, _SUM_USERS / users / epsilon)
        on_sums = laplace(share * epsilon, 1.0, users, sampler)
        # The shares fall just short of the whole, so that rounding cannot take their sum past it.
        return cls(on_sums, Response.calibrated((1 - share - 1e-12) * epsilon))

    def card_fields(self) -> dict[str, Any]:
        """What a `Card` says about this noise."""
        parameters = {"sum_scale": self.on_sums.scale, "levels": self.response.levels}
        fields = {"noise": "randomised response", "scale": self.response.changed}
        return fields | {"sampler": self.on_sums.sampler, "parameters": parameters}

    def estimate(self, benefits: np.ndarray, entropy: Entropy) -> np.ndarray:
        """One draw of the likeliest benefits, from ones that have been through `on_steps`."""
        sums = self.on_sums.using(entropy).add(benefits.sum(axis=0))
        codes = self.response.report(benefits, entropy)
        users, reports = len(codes), self.response.unbiased(codes)
        variance, reported = self._variance(reports), reports.mean(axis=0)
        weights = [users / variance, (users / self.on_sums.scale) ** 2 / 2]
        means = np.average([reported, sums / users], axis=0, weights=weights)
        reports -= reported
        likeliest = shrunk_rest(reports, variance)
        likeliest += 0.5 + shrunk_means(means - 0.5, 1 / sum(weights))
        return np.asarray(likeliest.clip(0, 1, out=likeliest))

    def _variance(self, reports: np.ndarray) -> float:
        """The reports' mean variance. With two levels it cannot be seen, so the most is assumed."""
        response = self.response
        rounding = response.step**2 / (4 if response.levels == 2 else 6)
        seen = reports.var() + (reports.mean() - 0.5) ** 2
        squares = (seen - response.variance(0.0, rounding)) * (1 - response.replaced)
        return max(float(response.variance(np.clip(squares, 0, 0.25), rounding)), _LEAST_VARIANCE)


def _tie_noise(
    epsilon: float, bounds: Bounds, sampler: str | None, facts: Facts
) -> BlockNoise | PairNoise:
    """Randomised response once it is forecast to be better. Below that, degrees and blocks."""
    users, radius = facts.users, _largest_radius(bounds, facts)
    by_pairs, by_blocks = _tie_errors(epsilon, users, min(radius, _PAIR_RADIUS))
    if users <= _MOST_PAIR_USERS and epsilon >= _PAIRS_FROM and by_pairs <= by_blocks:
        return PairNoise.calibrated(epsilon, users)
    two_rounds = epsilon * min(radius, users / 10) >= _TWO_ROUNDS_FROM
    if _SPARSE_RADIUS <= radius <= users / _SPARSE_USERS:
        two_rounds |= epsilon * radius >= _SPARSE_FROM
    return BlockNoise.calibrated(epsilon, users, sampler, two_rounds=two_rounds)


def _tie_errors(epsilon: float, users: int, radius: float) -> tuple[float, float]:
    """The share of the network's part that pairs, and blocks, lose. Fitted to real networks."""
    return math.sqrt(users / (1 + math.exp(epsilon))) / radius, 2 / math.sqrt(epsilon * radius)


def _largest_radius(bounds: Bounds, facts: Facts) -> float:
    """Of the weights over their bound. The larger it is, the further degrees rise above noise."""
    assert bounds.rho and bounds.weight
    return max(bounds.rho / max(abs(facts.beta or 0) * bounds.weight, 1e-9), 1e-9)


def _interval(bounds: Bounds) -> tuple[float, float]:
    high = bounds.benefit or LARGEST_BOUND  # without a bound, only what could overflow is cut
    return -high if bounds.benefit_min is None else bounds.benefit_min, high


def _forecast(
    epsilon: float,
    bounds: Bounds,
    facts: Facts,
    on_ties: BlockNoise | PairNoise | None,
    on_benefits: BenefitNoise | None,
) -> float:
    """The expected error, from public facts alone."""
    typical, ties, cells = TypicalGame(bounds), 0.0, 0.0
    if on_ties is not None:
        radius = _largest_radius(bounds, facts)
        by_pairs, by_blocks = _tie_errors(epsilon, facts.users, radius)
        ties = by_pairs if isinstance(on_ties, PairNoise) else by_blocks
    if on_benefits is not None:
        low, high = _interval(bounds)
        width = (high - low) / high
        cells = typical.shrunk(width * math.sqrt(on_benefits.response.worst_variance()))
    return typical.error(ties=ties, cells=cells)
