"""IDM, the paper's indirect mechanism: Laplace noise on a game, then the noisy game's equilibrium.

Theorem 4: if every weight is at most w and every |benefit| at most b, Laplace noise of scale κ/ε,
with κ = max(w, 2b), on each pair of G and each cell of B gives ε-DP for any one of them
(`_calibrated`). Theorem 5: the equilibrium (I − βG̃)⁻¹B̃ of the noisy game is post-processing, and
so has the same guarantee (`_perturbed_equilibrium`).

On observed actions the game is first learned by HNL, and then no person has a guarantee.

IDM is not what `Indirect` runs on a game by default: that is `estimated_game.py`.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from netgame.data.table import Actions, undo_transform
from netgame.errors import InputError
from netgame.game.game import QuadraticGame, spectral_radius
from netgame.limits import require_memory
from netgame.options import option
from netgame.privacy.accuracy import TypicalGame
from netgame.privacy.card import Card
from netgame.privacy.mechanism import (
    LARGEST_BOUND,
    SMALLEST_BOUND,
    Bounds,
    Draw,
    Facts,
    Mechanism,
    Plan,
    formal_card,
)
from netgame.privacy.mechanisms.domain import clipped
from netgame.privacy.mechanisms.estimated_game import CLAIMS, plan_estimated_game
from netgame.privacy.noise import Noise, laplace, noise_at_scale
from netgame.privacy.registry import mechanism_option
from netgame.privacy.sampler import Entropy, system_entropy

if TYPE_CHECKING:
    from netgame.learn.hnl import HNL

_DEFAULT_RHO = 0.9
_FINEST = 1e-11  # relative to the largest value; the sampler refuses much finer noise
_BOUNDS = ("benefit", "weight", "rho")
_LAPLACE = ("noise", "sampler")
# For each unit of the estimated game, the bounds that it needs and the other settings it takes.
_ESTIMATED = {
    "edge": (("weight", "rho"), ("benefit",)),
    "benefit": (("benefit", "rho"), ("weight",)),
    "coordinate": (_BOUNDS, ("calibration",)),
}
_SHOWS_LARGEST = (
    "The table's largest value, at which the release is cut off. A public --value-max replaces it."
)
_METHOD = "Method: the paper's IDM, with Laplace noise on every pair and every benefit."


@dataclass(frozen=True, kw_only=True, repr=False)
class Indirect(Mechanism):
    """Noise on a game's graph or benefits, then an equilibrium.

    By default this is not the paper's IDM but netgame's estimated game, which is far more accurate:
    it measures degrees or takes randomised responses, and solves the likeliest game.

    The paper's IDM (Theorems 4 and 5) runs with `unit="coordinate", calibration="classical"`. With
    `noise="laplace"` in place of that calibration, ties and benefits each get their own scale. IDM
    also runs under `tau`, under `unit="learned"`, and on observed actions. Every release logs which
    of the two ran.

    Args:
        epsilon: The privacy loss for one unit; smaller is stronger.
        unit: "edge", "benefit" or "coordinate", which is either. On observed actions it is
            "learned", and carries no guarantee.
        bounds: `rho`, with `weight` to protect ties and `benefit` to protect benefits.
        tau: The paper's empirical noise level, in place of `epsilon`. It carries no guarantee.
        noise: "laplace", for the paper's noise on every cell.
        calibration: "exact", or the paper's "classical".
        sampler: "grid", which is the default, or "opendp", which is slow.
        transform: "none", "log" or "log1p", for observed actions. Bounds and noise apply after it.
        beta: The public peer effect of a game that is learned from observed actions.
        estimator: The `HNL` settings that learn that game.

    Examples:
        >>> indirect = ng.Indirect(epsilon=5, unit="edge", bounds=ng.Bounds(weight=1, rho=0.9))
        >>> ng.release(game, indirect).data
        Actions(12 users × 30 items, dense)
    """

    name = "indirect"
    epsilon: float | None = None
    unit: str | None = None
    bounds: Bounds = field(default_factory=Bounds)
    tau: float | None = None
    noise: str | None = None
    calibration: str | None = None
    sampler: str | None = None
    transform: str | None = None
    beta: float | None = None
    estimator: "HNL | None" = None

    def plan(self, facts: Facts) -> Plan:
        """Choose between IDM and the estimated game. A game's actions stay on its own scale."""
        if facts.input == "actions":
            return _plan_learned_game(self, facts)
        _require_pairs(facts)
        if self.tau is not None:
            self.expect(("tau",), _BOUNDS + _LAPLACE)
        elif self.unit == "learned":
            self.expect(("unit", "epsilon", "benefit", "weight"), ("rho", "calibration", *_LAPLACE))
        elif self.unit == "coordinate" and (self.noise or self.calibration == "classical"):
            self.expect(("unit", "epsilon", *_BOUNDS), ("calibration", *_LAPLACE))  # IDM
        else:
            needed, taken = _ESTIMATED[str(self.unit)]
            self.expect(("unit", "epsilon", *needed), ("benefit_min", "sampler", *taken))
            return plan_estimated_game(self, self.sampler, facts)
        return _plan_held_game(self, facts)

    @classmethod
    def candidates(cls, users: int, *, transform: str | None, **_: Any) -> list["Indirect"]:
        """The paper's noise levels."""
        return [cls(tau=tau, transform=transform) for tau in (0.1, 1.0, 3.0, 10.0)]


@dataclass(frozen=True)
class _Perturbation:
    """IDM's noise, with what a plan says about it."""

    card: Card
    # From the clipped pair weights and benefits to the noise on each. Only τ looks at them.
    noises: Callable[[np.ndarray, np.ndarray], tuple[Noise, Noise]]
    data_range: float | None = None
    drowned: bool = False
    expected_error: float | None = None


def _plan_held_game(indirect: Indirect, facts: Facts) -> Plan:
    idm = _perturbation(indirect, facts)
    beta = {} if facts.beta is None else {"beta": facts.beta}
    card = replace(idm.card, parameters={**idm.card.parameters, **beta}, transform=facts.transform)

    def prepare(game: QuadraticGame) -> Draw:
        _require_room(*game.benefits.shape)
        weights, benefits = game.graph.to_numpy(), game.benefits.to_numpy()
        solved = _perturbed_equilibrium(idm, indirect.bounds, weights, benefits, game.beta)

        def draw(entropy: Entropy = system_entropy) -> Actions:
            return replace(
                game.benefits, values=solved(entropy), fill=0.0, transform=facts.transform
            )

        return draw

    return Plan(card, prepare, idm.data_range, idm.drowned, idm.expected_error, _METHOD)


def _perturbation(indirect: Indirect, facts: Facts) -> _Perturbation:
    is_learned = facts.input == "actions" or indirect.unit == "learned"
    if is_learned and indirect.calibration == "exact":
        raise InputError(
            f"{option('unit', 'learned')} has only the paper's scale. Leave out "
            f"{option('calibration')}."
        )
    if indirect.noise == "gaussian":
        raise InputError(
            f"The indirect mechanism adds Laplace noise. Leave out {option('noise', 'gaussian')}."
        )
    if indirect.tau is not None:
        return _by_tau(indirect, facts, indirect.tau)
    if not is_learned:
        return _calibrated(indirect, facts)
    idm = _calibrated(replace(indirect, calibration="classical"), facts)
    card = replace(
        idm.card,
        formal=False,
        unit="learned",
        protects="One coordinate of the learned graph and benefits, and no person.",
        not_protected=(
            "One real record or friendship can move every learned coordinate, so this release is "
            "not differentially private for any person, record or tie.",
            "The nominal epsilon only sets the noise. Measure what leaks with netgame audit.",
        ),
        epsilon=None,
        delta=None,
        person_epsilon=None,
        nominal_epsilon=indirect.epsilon,
    )
    return replace(idm, card=card)


def _calibrated(indirect: Indirect, facts: Facts) -> _Perturbation:
    """Theorem 4: ε for one weight or one benefit.

    "classical" gives both the paper's one scale, κ/ε. Otherwise each has a scale of its own.
    """
    epsilon, bounds = indirect.epsilon, indirect.bounds
    assert epsilon and bounds.benefit and bounds.weight and facts.items
    weight_change, benefit_change = bounds.weight, 2 * bounds.benefit
    if indirect.calibration == "classical":
        weight_change = benefit_change = max(weight_change, benefit_change)  # κ
    on_pairs = laplace(epsilon, weight_change, bounds.weight, indirect.sampler)
    on_benefits = laplace(epsilon, benefit_change, bounds.benefit, indirect.sampler)
    card = formal_card(
        indirect,
        input=facts.input,
        unit="coordinate",
        person_epsilon=epsilon * (facts.items + facts.users - 1),
        bounds=_card_bounds(bounds),
        sensitivity=benefit_change,
        parameters={"benefit_scale": on_benefits.scale, "weight_scale": on_pairs.scale},
        **CLAIMS["coordinate"],
        **on_benefits.card_fields(),
    )
    card = replace(card, calibration=indirect.calibration or "exact")
    width, deviation = 2 * bounds.benefit, on_benefits.deviation
    error = TypicalGame(bounds).error(ties=1, cells=deviation / bounds.benefit)
    return _Perturbation(card, lambda *_: (on_pairs, on_benefits), width, deviation > width, error)


def _by_tau(indirect: Indirect, facts: Facts, tau: float) -> _Perturbation:
    """The paper's E.1: Laplace scales of τ/3 × the largest weight, and τ/3 × the mean |B|."""

    def at(level: float, values: np.ndarray) -> Noise:
        magnitude = max(float(np.abs(values).max()), SMALLEST_BOUND)
        scale = max(tau / 3 * level, _FINEST * magnitude)  # an empty graph has a level of 0
        return noise_at_scale("laplace", scale, magnitude=magnitude, sampler=indirect.sampler)

    def noises(pairs: np.ndarray, benefits: np.ndarray) -> tuple[Noise, Noise]:
        return at(float(pairs.max()), pairs), at(float(np.abs(benefits).mean()), benefits)

    card = Card(
        input=facts.input,
        mechanism=indirect.name,
        protects="Nothing is guaranteed: the noise only blurs the graph and the benefits.",
        not_protected=(
            "The noise scales come from the private data, so this release is not differentially "
            "private for any person, record or tie. Measure what leaks with netgame audit.",
        ),
        tau=tau,
        bounds=_card_bounds(indirect.bounds),
        noise="laplace",
        sampler=indirect.sampler or "grid",
    )
    return _Perturbation(card, noises)


def _perturbed_equilibrium(
    idm: _Perturbation,
    bounds: Bounds,
    weights: np.ndarray,
    benefits: np.ndarray,
    beta: float,
    *,
    is_learned: bool = False,
) -> Callable[[Entropy], np.ndarray]:
    """Theorem 5: clip the dense G and B. Each call of the result solves a freshly perturbed game.

    A learned game is put back, after the noise, among HNL's graphs (G ≥ 0, ΣG = N) and within the
    benefits' bound. That sees only noisy numbers and public ones.
    """
    users, upper = len(weights), np.triu_indices(len(weights), 1)
    # Without a bound, only values that could overflow in a draw are cut.
    weight, benefit = bounds.weight or LARGEST_BOUND, bounds.benefit or LARGEST_BOUND
    pairs = clipped(weights[upper], -weight, weight, "tie weights")
    values = clipped(benefits, -benefit, benefit, "benefits")
    on_pairs, on_benefits = idm.noises(pairs, values)

    def draw(entropy: Entropy) -> np.ndarray:
        noisy_pairs = on_pairs.using(entropy).add(pairs)
        noisy_benefits = on_benefits.using(entropy).add(values)
        if is_learned:
            kept = np.maximum(noisy_pairs, 0) if noisy_pairs.max() > 0 else np.ones(len(pairs))
            noisy_pairs = kept * (users / 2 / kept.sum())
            if bounds.benefit:
                noisy_benefits = noisy_benefits.clip(-bounds.benefit, bounds.benefit)
        graph = np.zeros((users, users))
        graph[upper] = graph[upper[::-1]] = noisy_pairs
        return np.asarray(
            inverse_operator(graph, beta, bounds.rho or _DEFAULT_RHO) @ noisy_benefits
        )

    return draw


def inverse_operator(weights: np.ndarray, beta: float, rho: float) -> np.ndarray:
    """(I − βG)⁻¹ for a symmetric G of any signs, shrunk first if ρ(βG) would pass `rho` < 1.

    Working on the eigenvalues leaves no system that could be singular or fail to converge.
    """
    values, vectors = np.linalg.eigh(weights)
    radius = float(np.abs(values).max())
    if radius > 0:
        values = values / radius * np.copysign(min(abs(beta) * radius, rho), beta)
    return np.asarray((vectors / (1 - values)) @ vectors.T)


# Observed actions: learn a game, perturb it, and solve it.


def _plan_learned_game(indirect: Indirect, facts: Facts) -> Plan:
    """The release is empirical, and on the table's original scale."""
    optional = ("rho", "beta", "transform", "estimator", "value_max", *_LAPLACE)
    if indirect.tau is not None:
        indirect.expect(("tau",), optional)
    else:
        indirect.expect(("epsilon", "benefit", "weight"), ("unit", "calibration", *optional))
    idm, bounds = _perturbation(indirect, facts), indirect.bounds
    _require_pairs(facts)
    transform = indirect.transform or "none"
    estimator = _estimator(indirect, transform)
    scale = f"under the {transform} transform, which was then undone"
    scale = "with no transform" if transform == "none" else scale
    protects = f"{idm.card.protects} The game was learned, and the noise added, {scale}."
    card = replace(idm.card, protects=protects)
    # An estimator's own beta may have come from the true graph, as in HNL.paper(reference=...).
    if indirect.beta is not None or indirect.estimator is None:
        card = replace(card, parameters={**card.parameters, "beta": estimator.beta})
    # Undoing a logarithm turns the noise's tail into values far above any real one. Only τ may
    # take the ceiling from the table, as it takes its noise scales: it promises nothing.
    cuts_at_largest = bounds.value_max is None and indirect.tau is not None and transform != "none"
    if cuts_at_largest:
        card = card.admitting(_SHOWS_LARGEST)

    def prepare(actions: Actions) -> Draw:
        weights, benefits = _learned_pair(actions, estimator, bounds.rho or _DEFAULT_RHO)
        solved = _perturbed_equilibrium(
            idm, bounds, weights, benefits.values, estimator.beta, is_learned=True
        )
        ceiling = math.inf if bounds.value_max is None else bounds.value_max
        if cuts_at_largest:
            ceiling = max(block.max() for _, block in actions.transformed(transform).blocks())
        if transform != "none":
            ceiling = min(ceiling, math.log(LARGEST_BOUND))

        def draw(entropy: Entropy = system_entropy) -> Actions:
            values = undo_transform(transform, np.minimum(solved(entropy), ceiling))
            return replace(benefits, values=values)

        return draw

    return Plan(card, prepare, idm.data_range, idm.drowned, method=_METHOD)


def _estimator(indirect: Indirect, transform: str) -> "HNL":
    from netgame.learn.hnl import HNL  # JAX, which a held game's noise does without

    estimator = HNL() if indirect.estimator is None else indirect.estimator
    if not isinstance(estimator, HNL):
        raise InputError(f"estimator is {estimator!r}. Give settings such as netgame.HNL().")
    if estimator.transform not in (None, transform):
        raise InputError(
            f"The estimator's transform is {estimator.transform!r} and the mechanism's is "
            f"{transform!r}. Give both the same."
        )
    beta = estimator.beta if indirect.beta is None else indirect.beta
    return replace(estimator, beta=beta, transform=transform)


def _learned_pair(actions: Actions, estimator: "HNL", rho: float) -> tuple[np.ndarray, Actions]:
    """A dense Ĝ that sums to N, and the B̂ with which a draw without noise gives the table back."""
    from netgame.learn.estimator import Workspace, fit_estimator

    if actions.transform != "none":
        raise InputError(
            f"The table has already had the {actions.transform} transform. Give the original "
            "table, and name the transform in the mechanism."
        )
    _require_room(*actions.shape)
    fit = fit_estimator(estimator, Workspace(actions)).fit
    weights, table = fit.graph.to_numpy(), fit.actions.to_numpy()
    scale = len(weights) / weights.sum()  # a fit to candidate pairs lists only part of the weight
    # A draw shrinks βG to the radius `rho`, so B̂ must answer to a βĜ that is shrunk likewise.
    beta = math.copysign(min(abs(fit.beta) * scale, rho / spectral_radius(fit.graph)), fit.beta)
    benefits = table - beta * (weights @ table)
    return weights * scale, replace(fit.actions, values=benefits, fill=0.0, transform="none")


def _card_bounds(bounds: Bounds) -> dict[str, float]:
    return bounds.given() | {"rho": bounds.rho or _DEFAULT_RHO}


def _require_pairs(facts: Facts) -> None:
    if facts.users < 2:
        raise InputError(
            "The indirect mechanism adds noise to ties, and a tie needs two users. "
            f"Use {mechanism_option('direct')}."
        )


def _require_room(users: int, items: int) -> None:
    """Refuse, from the public sizes, a game whose draws would not fit in memory."""
    require_memory(
        8.0 * (9 * users**2 + 6 * users * items),
        f"An indirect release of {users:,} users × {items:,} items",
        f"Keep fewer users or items, or use {mechanism_option('direct')}.",
    )
