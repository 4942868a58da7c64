"""DM, the paper's direct mechanism: noise on every action of an equilibrium or of a table.

Theorem 3: with N users, K games, |B| ≤ b and ρ(βG) ≤ ρ < 1, any two equilibria lie within

    Δ = 2√(NK)·b / (1 − ρ)

of each other, so Gaussian noise with σ > √(2 ln(1.25/δ))·Δ/ε on every action gives (ε, δ)-DP for
ε < 1. That is the unit "database" in `l2_sensitivity`, with `calibration.classical_sigma`. The
narrower units and the exact calibration are netgame's own; docs/methods/sensitivity.md proves them.

An observed table has no game behind it. It is clipped instead, by cell or by row.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from netgame.data.arrays import with_data
from netgame.data.provenance import FROM_BEHAVIOUR
from netgame.data.table import Actions, apply_transform
from netgame.errors import InputError, require_choice
from netgame.feedback import log
from netgame.game.game import QuadraticGame
from netgame.limits import require_memory
from netgame.options import option
from netgame.privacy.accuracy import TypicalGame
from netgame.privacy.calibration import gaussian_epsilon, round_up
from netgame.privacy.card import Card
from netgame.privacy.mechanism import Bounds, Draw, Facts, Mechanism, Plan, formal_card
from netgame.privacy.mechanisms.domain import Domain, bounded_equilibrium, may_refuse
from netgame.privacy.mechanisms.shrinkage import denoised
from netgame.privacy.noise import Noise, calibrated_noise, noise_at_scale
from netgame.privacy.registry import mechanism_option
from netgame.privacy.sampler import Entropy, system_entropy

UNITS = ("database", "benefit", "edge", "coordinate", "user")  # of a game
_FORMULA_ROUNDING = 1 + 1e-12
_NOISE_SETTINGS = ("delta", "noise", "calibration", "sampler", "transform")
_SWEPT_EPSILONS = {"entry": (16.0, 8.0, 4.0, 2.0, 1.0), "user": (64.0, 16.0, 4.0, 1.0)}
_SWEPT_TAUS = (0.1, 0.3, 0.6, 1.0, 2.0, 4.0)


# What the cards say.
_PROTECTS = {
    "database": "The whole game: all ties and all benefits at once.",
    "benefit": "Any one user's benefit in any one game.",
    "edge": "Any one tie: whether it exists, and its weight.",
    "coordinate": "Any one tie, or any one user's benefit in any one game.",
    "user": "All of any one user's benefits and ties at once.",
}
_SAME_BENEFITS = (
    "A tie that shows in the benefits. The guarantee assumes that they stay the same when a tie "
    "changes: it does not cover ties guessed from similar benefits, and it is void if the "
    "benefits were computed from observed actions and the true graph."
)
_PUBLIC_BETA = (
    "A beta or weights that were scaled by the true graph, such as by its spectral radius. One tie "
    "then moves them all, and the guarantee is void."
)
_WHOLE_PERSON = "A whole person at this epsilon: it grows with their number of {}."
_NOT_PROTECTED = {
    "database": (),
    "benefit": (
        "The ties.",
        "The records behind benefits or ties that were computed from observed actions: one "
        "record can move many of them.",
        _WHOLE_PERSON.format("games, and does not cover their ties"),
    ),
    "edge": (
        "The benefits.",
        _SAME_BENEFITS,
        _WHOLE_PERSON.format("ties, and does not cover their benefits"),
    ),
    "coordinate": (_SAME_BENEFITS, _WHOLE_PERSON.format("games and ties")),
    "user": (
        "What other users' benefits, and the ties among them, say about a user. The guarantee "
        "assumes that those stay the same, and it is void if the benefits were computed from "
        "observed actions and the true graph.",
    ),
}
_DOMAIN = (
    "That the game, once clipped, passed the check of the spectral and degree bounds. Other games "
    "are refused, and one tie can decide that, so the guarantee holds only among those that pass."
)
_ACCURATE = (
    "That the equilibrium could be computed to the accuracy that the proof needs. A game on the "
    "very edge of stability may be refused for that."
)
_CHOSEN_TRANSFORM = (
    "The transform on this card. Unless it was named when the game was learned, it was chosen "
    "from the table, and tells something about it, such as whether any value is negative."
)
_TIES_REMAIN = (
    "Ties as such: the unit is behaviour, and friends' similar behaviour can still give them "
    "away. netgame audit measures how far."
)
_PER_PERSON_GROWS = (
    "A person as a whole: their epsilon grows with their number of records, to about m times "
    "this one for m records."
)
_BEYOND_THE_LIMIT = (
    "A whole person who has more than {0:,} records. person_epsilon covers adding or removing all "
    "the records of anyone who has at most {0:,}, whatever others have. Replacing them with other "
    "records is two such changes."
)


@dataclass(frozen=True, kw_only=True, repr=False)
class Direct(Mechanism):
    """The paper's DM (Theorem 3): noise on every cell of an equilibrium or of an observed table.

    Args:
        epsilon: The privacy loss for one unit; smaller is stronger.
        unit: For a table, "entry" or "user". For a game, "database", "benefit", "edge",
            "coordinate" or "user".
        bounds: `value_min` and `value_max` for an entry, and `row_norm` for a table's user. A game
            needs `benefit` and `rho`, and `weight` for an edge or a coordinate.
        denoise: Shrink a game's noisy actions, which costs no privacy.
        delta: The failure term of Gaussian noise. At most 0.001; keep it well below 1 / users.
        tau: The paper's empirical noise level, in place of `epsilon`. It carries no guarantee.
        noise: "gaussian" or "laplace".
        calibration: "exact", or the paper's "classical".
        sampler: "grid", which is the default, or "opendp", which is slow.
        transform: "none", "log" or "log1p", for observed actions. Bounds and noise apply after it.

    Examples:
        >>> stars = ng.Bounds(value_min=1, value_max=5)
        >>> direct = ng.Direct(epsilon=10, unit="entry", noise="laplace", bounds=stars)
        >>> round(ng.release(plays, direct, ids_are_public=True).card.scale, 3)
        0.5
    """

    name = "direct"
    epsilon: float | None = None
    delta: float | None = None
    unit: str | None = None
    bounds: Bounds = field(default_factory=Bounds)
    tau: float | None = None
    noise: str | None = None
    calibration: str | None = None
    sampler: str | None = None
    transform: str | None = None
    denoise: bool | None = None

    def plan(self, facts: Facts) -> Plan:
        """Noise that is calibrated to the unit, or at the paper's level τ."""
        if facts.input == "game":
            return _plan_game(self, facts) if self.tau is None else _plan_game_by_tau(self, facts)
        require_memory(
            8.0 * facts.users * (facts.items or 1) * 1.2,
            f"A noisy table of {facts.users:,} users × {facts.items:,} items",
            f"Keep fewer items, or use {mechanism_option('reassign')}, which stays sparse.",
        )
        if self.tau is not None:
            return _plan_table_by_tau(self)
        return _plan_entry(self) if self.unit == "entry" else _plan_user(self, facts)

    @classmethod
    def candidates(
        cls, users: int, *, bounds: Bounds, delta: float, transform: str | None, **_: Any
    ) -> list["Direct"]:
        """Guarantees for each unit whose public bounds are given, then the paper's noise levels."""
        units = {}
        if bounds.value_min is not None and bounds.value_max is not None:
            units["entry"] = replace(
                bounds, row_norm=None, benefit=None, weight=None, rho=None, degree=None
            )
        if bounds.row_norm is not None:
            units["user"] = Bounds(row_norm=bounds.row_norm)
        return [
            cls(unit=unit, epsilon=epsilon, delta=delta, bounds=own, transform=transform)
            for unit, own in units.items()
            for epsilon in _SWEPT_EPSILONS[unit]
        ] + [cls(tau=tau, transform=transform) for tau in _SWEPT_TAUS]


# A game: solve it, then add noise to every action.


def _plan_game(direct: Direct, facts: Facts) -> Plan:
    unit = _checked_unit(direct)
    if facts.items is None:
        raise InputError("A game's release needs the number of games. Give the benefits' item ids.")
    is_theorem_3 = (unit, direct.calibration) == ("database", "classical")
    beta = None if is_theorem_3 else _parameters(direct, facts).get("beta")
    domain = Domain.within(facts.users, facts.items, beta, **direct.bounds.given())
    sensitivity = (l1_sensitivity if direct.noise == "laplace" else l2_sensitivity)(unit, domain)
    if sensitivity is None:
        raise InputError(
            f"Laplace noise on an equilibrium needs a public beta and a {option('degree_max')} "
            f"with |beta| × degree below 1. Give those, or use {option('noise', 'gaussian')} with "
            f"{option('delta')}."
        )
    noise = _noise(direct, sensitivity, domain.largest_action + 2 * domain.solver_error)
    caveats = [*_NOT_PROTECTED[unit], _ACCURATE]
    if unit in ("edge", "coordinate", "user"):
        caveats.append(_PUBLIC_BETA)
    if may_refuse(unit, direct.bounds):
        caveats.append(_DOMAIN)
    if facts.origin in FROM_BEHAVIOUR:
        caveats.append(_CHOSEN_TRANSFORM)
    card = _formal_card(
        direct,
        noise,
        input="game",
        protects=_PROTECTS[unit],
        not_protected=tuple(caveats),
        sensitivity=sensitivity,
        person_epsilon=_person_epsilon(unit, direct, domain),
        parameters=_parameters(direct, facts),
        transform=facts.transform,
    )

    def prepare(game: QuadraticGame) -> Draw:
        _require_planned(game, facts)
        return _noisy_actions(bounded_equilibrium(game, direct.bounds, domain, unit), noise, direct)

    cells = domain.users * domain.items
    typical = TypicalGame(direct.bounds)
    error = typical.noisy_error(noise.deviation, cells, denoise=bool(direct.denoise))
    drowned = noise.deviation >= domain.typical_action
    return Plan(card, prepare, 2 * domain.typical_action, drowned, expected_error=error)


def l2_sensitivity(unit: str, domain: Domain) -> float:
    """A bound on ‖A′ − A‖_F for the computed equilibria of two neighbours."""
    rho, tie, largest = domain.rho, domain.tie, domain.largest_action
    two_rows = min(domain.largest_norm, math.sqrt(2 * domain.items) * largest)
    user = math.inf
    if domain.row_sum < 1:
        push = math.sqrt(domain.items * (4 + 2 * tie * domain.row_sum))
        user = push * domain.benefit / ((1 - domain.row_sum) * (1 - rho))
    exact = _smallest(
        unit,
        database=2 * domain.largest_norm,  # Theorem 3: 2√(NK)·b / (1 − ρ); see domain.py
        user=user + domain.rescaling("user"),
        benefit=2 * domain.benefit * math.hypot(1, rho) / ((1 - rho) * (1 + rho)),
        edge=tie * two_rows / (1 - rho) + domain.rescaling("edge"),
    )
    return (exact + 2 * domain.solver_error) * _FORMULA_ROUNDING


def l1_sensitivity(unit: str, domain: Domain) -> float | None:
    """A bound on Σ|A′ − A| for the computed equilibria, or None unless |β| × degree < 1."""
    if domain.row_sum >= 1:
        return None
    root_cells, gain = math.sqrt(domain.users * domain.items), 1 / (1 - domain.row_sum)
    largest = domain.benefit * gain
    user = 2 * domain.items * (1 + domain.row_sum) * largest * gain
    edge = 2 * domain.items * domain.tie * largest * gain
    exact = _smallest(
        unit,
        database=2 * root_cells * domain.largest_norm,
        user=user + root_cells * domain.rescaling("user"),
        benefit=2 * largest,
        edge=edge + root_cells * domain.rescaling("edge"),
    )
    return (exact + 2 * root_cells * domain.solver_error) * _FORMULA_ROUNDING


def _smallest(unit: str, *, database: float, user: float, benefit: float, edge: float) -> float:
    """Neighbours under any unit are also neighbours under `user`, and those under `database`."""
    require_choice("unit", unit, UNITS)
    if unit == "database":
        return database
    own = {"benefit": benefit, "edge": edge, "coordinate": max(benefit, edge), "user": user}
    return min(own[unit], user, database)


def _checked_unit(direct: Direct) -> str:
    unit = str(direct.unit)
    required: tuple[str, ...] = ("unit", "epsilon", "benefit", "rho")
    optional: tuple[str, ...] = ("weight", "degree", "noise", "sampler", "denoise")
    if unit in ("edge", "coordinate"):
        required += ("weight",)
    if direct.noise == "laplace":
        direct.expect(required, optional)
    else:
        direct.expect((*required, "delta"), (*optional, "calibration"))
    return unit


def _person_epsilon(unit: str, direct: Direct, domain: Domain) -> float | None:
    """A person is K benefits and N − 1 weights. Adding ε up over them keeps δ only if it is 0."""
    if unit == "coordinate" and direct.noise == "laplace":
        return float(direct.given()["epsilon"]) * (domain.items + domain.users - 1)
    return direct.epsilon if unit in ("database", "user") else None


def _plan_game_by_tau(direct: Direct, facts: Facts) -> Plan:
    direct.expect(("tau",), ("sampler", "denoise"))
    card = _empirical_card(
        direct,
        input="game",
        protects="Nothing is guaranteed. The noise on each action is tau/2 × the largest action.",
        not_protected=(
            "Any person, tie or benefit: this release is not differentially private.",
            "The largest action: it sets the noise, so the release reveals it.",
        ),
        parameters=_parameters(direct, facts),
        transform=facts.transform,
    )

    def prepare(game: QuadraticGame) -> Draw:
        from netgame.game.solve import solve_game  # JAX, which a table's release does without

        _require_planned(game, facts)
        actions = solve_game(game).actions
        lowest, largest = float(actions.values.min()), float(actions.values.max())
        if largest <= 0:
            raise InputError(
                f"{option('tau')} scales the noise by the largest action, and no action is "
                f"positive. Use {option('epsilon')} with public bounds."
            )
        return _noisy_actions(actions, _tau_noise(direct, largest, max(largest, -lowest)), direct)

    return Plan(card, prepare, drowned=direct.given()["tau"] >= 2)


def _parameters(direct: Direct, facts: Facts) -> dict[str, float]:
    parameters: dict[str, float] = {}
    if facts.beta is not None and facts.origin not in FROM_BEHAVIOUR:  # then it is public
        parameters["beta"] = facts.beta
    if direct.denoise:
        parameters["denoised"] = 1
    return parameters


def _require_planned(game: QuadraticGame, facts: Facts) -> None:
    """A card is true only of the size, β and origin that it was planned for."""
    if (
        game.benefits.shape != (facts.users, facts.items)
        or facts.beta not in (None, game.beta)
        or (game.origin in FROM_BEHAVIOUR and facts.origin not in FROM_BEHAVIOUR)
    ):
        raise InputError(
            "The game's size, beta or origin is not what the release was planned for. "
            "Plan it again for this game."
        )


def _noisy_actions(actions: Actions, noise: Noise, direct: Direct) -> Draw:
    if direct.denoise:
        require_memory(
            48.0 * actions.values.size,
            "Denoising",
            f"Leave out {option('denoise', True)}, or keep fewer users or items.",
        )

    def draw(entropy: Entropy = system_entropy) -> Actions:
        noisy = noise.using(entropy).add(actions.values)
        return replace(
            actions, values=denoised(noisy, noise.deviation) if direct.denoise else noisy
        )

    return draw


# An observed table: clip it, then add noise to every cell, present or not.


def _plan_entry(direct: Direct) -> Plan:
    """Each cell is clipped to a range that holds an absent cell's value too."""
    direct.expect(("unit", "epsilon", "value_min", "value_max"), (*_NOISE_SETTINGS, "max_records"))
    bounds, absent = direct.bounds.given(), _absent_value(direct)
    low, high = min(bounds["value_min"], absent), max(bounds["value_max"], absent)
    if low == high:
        raise InputError(
            f"{option('value_min')} and {option('value_max')} leave no room for any value. Widen "
            "them."
        )
    sensitivity = round_up(high - low)
    noise = _noise(direct, sensitivity, max(-low, high))
    caveat, person_epsilon = _PER_PERSON_GROWS, None
    if (limit := direct.bounds.max_records) is not None:
        caveat = _BEYOND_THE_LIMIT.format(limit)
        person_epsilon = _epsilon_of_cells(direct, noise, sensitivity, limit)
    card = _formal_card(
        direct,
        noise,
        input="actions",
        protects="One cell: whether one user has a record for one item, and its value.",
        not_protected=(caveat, _TIES_REMAIN),
        sensitivity=sensitivity,
        person_epsilon=person_epsilon,
        transform=direct.transform or "none",
    )

    def prepare(actions: Actions) -> Draw:
        table = _transformed(actions, card.transform)
        return _noisy_table(table, lambda block: block.clip(low, high), noise)

    return Plan(card, prepare, high - low, drowned=noise.scale > high - low)


def _plan_user(direct: Direct, facts: Facts) -> Plan:
    """User-level DP: each row is scaled down to a Euclidean length."""
    direct.expect(("unit", "epsilon", "row_norm"), _NOISE_SETTINGS)
    if direct.noise == "laplace":
        raise InputError(
            f"{option('unit', 'user')} bounds a row's Euclidean length. Use "
            f"{option('noise', 'gaussian')}."
        )
    longest, absent = direct.bounds.given()["row_norm"], _absent_value(direct)
    items = facts.items or 1
    # A computed length errs by under K roundings, and adding `absent` back by one in each cell.
    slack = longest * (items + 8) * 2.0**-52 + math.sqrt(items) * abs(absent) * 2.0**-52
    sensitivity = round_up(2 * (longest + slack))
    noise = _noise(direct, sensitivity, 2 * longest + abs(absent))
    card = _formal_card(
        direct,
        noise,
        input="actions",
        protects="One user's whole row: all of their records and values.",
        not_protected=(
            "What the rows of other users, such as their friends, suggest about a user.",
            _TIES_REMAIN,
        ),
        sensitivity=sensitivity,
        person_epsilon=direct.epsilon,
        transform=direct.transform or "none",
    )

    def clip(block: np.ndarray) -> np.ndarray:
        rows = block - absent
        largest = np.abs(rows).max(axis=1, keepdims=True)
        shapes = rows / np.where(largest > 0, largest, 1)
        room = longest / np.maximum(np.linalg.norm(shapes, axis=1, keepdims=True), 1)
        return np.where(largest > room, shapes * room + absent, block)

    def prepare(actions: Actions) -> Draw:
        return _noisy_table(_transformed(actions, card.transform), clip, noise)

    return Plan(card, prepare, longest, drowned=noise.scale > longest)


def _plan_table_by_tau(direct: Direct) -> Plan:
    direct.expect(("tau",), ("transform", "sampler"))
    card = _empirical_card(
        direct,
        input="actions",
        protects="Nothing is guaranteed: the noise is scaled by the largest private value.",
        not_protected=("Any record, person or tie. netgame audit measures what still leaks.",),
        transform=direct.transform or "none",
    )

    def prepare(actions: Actions) -> Draw:
        table = actions.transformed(card.transform)
        if (largest := float(table.values.max())) <= 0:
            raise InputError(
                f"{option('tau')} scales noise by the largest value, and none is positive."
            )
        magnitude = max(float(abs(table.values).max()), abs(_absent_value(direct)))
        return _noisy_table(table, lambda block: block, _tau_noise(direct, largest, magnitude))

    return Plan(card, prepare, drowned=direct.given()["tau"] > 2)


def _absent_value(direct: Direct) -> float:
    return float(apply_transform(direct.transform or "none", np.zeros(1))[0])


def _epsilon_of_cells(direct: Direct, noise: Noise, sensitivity: float, cells: int) -> float:
    """An ε for `cells` cells at once, at the release's own δ."""
    summed = round_up(cells * direct.given()["epsilon"])
    if noise.kind == "laplace":
        return summed
    # Plain group privacy would inflate δ. Where the Gaussian's own curve is higher, it holds.
    together = round_up(math.sqrt(cells) * sensitivity)
    return max(summed, gaussian_epsilon(noise.scale, direct.given()["delta"], together))


def _transformed(actions: Actions, transform: str) -> Actions:
    """Under a logarithm a negative cell counts as zero. Refusing it would show that it is there."""
    values = actions.values.data if actions.is_sparse else actions.values
    if transform != "none" and (count := int((values < 0).sum())):
        log.warning(f"Raised {count:,} negative values to 0 for the logarithm. Keep that private.")
        raised = np.maximum(values, 0)
        actions = replace(
            actions, values=with_data(actions.values, raised) if actions.is_sparse else raised
        )
    return actions.transformed(transform)


def _noisy_table(table: Actions, clip: Callable[[np.ndarray], np.ndarray], noise: Noise) -> Draw:
    """Rows are clipped again in each draw, so that only the noisy table is ever dense."""
    if clipped := sum(int((clip(block) != block).sum()) for _, block in table.blocks()):
        log.warning(f"Clipped {clipped:,} values to the bounds. Keep that count private.")

    def draw(entropy: Entropy = system_entropy) -> Actions:
        noisy = np.empty(table.shape)
        for start, block in table.blocks():
            noisy[start : start + len(block)] = noise.using(entropy).add(clip(block))
        return replace(table, values=noisy)

    return draw


# The noise and the card, for games and tables alike.


def _noise(direct: Direct, sensitivity: float, magnitude: float) -> Noise:
    return calibrated_noise(
        direct.noise or "gaussian",
        epsilon=direct.given()["epsilon"],
        delta=direct.delta,
        sensitivity=sensitivity,
        magnitude=magnitude,
        calibration=direct.calibration,
        sampler=direct.sampler,
    )


def _tau_noise(direct: Direct, largest: float, magnitude: float) -> Noise:
    """The noise of the paper's experiments: σ = τ/2 × the largest action."""
    scale = direct.given()["tau"] / 2 * largest
    return noise_at_scale("gaussian", scale, magnitude=magnitude, sampler=direct.sampler)


def _formal_card(direct: Direct, noise: Noise, **fields: Any) -> Card:
    return formal_card(direct, unit=direct.unit, **noise.card_fields(), **fields)


def _empirical_card(direct: Direct, **fields: Any) -> Card:
    sampler = direct.sampler or "grid"
    return Card(mechanism=direct.name, tau=direct.tau, noise="gaussian", sampler=sampler, **fields)
