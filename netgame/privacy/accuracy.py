"""How far a game's release is from its equilibrium: forecast from public facts, or measured."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from netgame.data.graph import Graph
from netgame.data.table import Actions
from netgame.feedback import log
from netgame.limits import row_blocks
from netgame.options import option
from netgame.privacy.card import Card
from netgame.privacy.chung_lu import equilibrium
from netgame.privacy.mechanism import Bounds

if TYPE_CHECKING:
    from netgame.game.game import QuadraticGame

USEFUL_BELOW = 0.98  # of the best baseline
_MISCOUNT = 2  # made-up people who are this many times too many, or too few, are noise
_SPREAD = 1 / 12  # the variance of benefits that are uniform on 0 to 1
# The measures of error, in words.
_OF_CELLS = "‖release − truth‖ / ‖truth‖"
_OF_ACTIONS = "the Wasserstein distance of the players' mean actions over their mean size"
_TYPICAL_SPREAD = 1.25  # of log degrees; on public networks the best of 0.75, 1 and 1.25
_OF_COUNTS = "summed over the counts and divided by the true total"
_USEFUL_COUNTS = 0.9  # of the baseline's error, as in an audit
_EVEN = 0.1  # the least error that a constant is credited with
_OF_DEGREES = "the Wasserstein distance of the degrees over their mean"
_NOT_PRIVATE = (
    "These figures are not private: do not publish them, and do not let them choose between draws."
)


@dataclass(frozen=True)
class TypicalGame:
    """A rough stand-in for forecasts: uniform benefits up to their bound, on a network with hubs
    that reaches the spectral bound. Each error is a share of the actions' root mean square."""

    bounds: Bounds

    @property
    def network(self) -> float:
        """The root mean square of what the network adds, in units of the benefits' bound."""
        rho = self.bounds.rho or 0.8
        return 0.225 * rho / (1 - rho)

    @property
    def size(self) -> float:
        """The root mean square of the actions, likewise."""
        return math.sqrt(1 / 3 + 0.6 * self.network + self.network**2)

    def baseline(self, unit: str | None) -> float:
        """The error of the best constant table or, where they are unprotected, of the benefits."""
        constant = math.sqrt(_SPREAD + 0.64 * self.network**2) / self.size
        return min(constant, self.error(ties=1)) if unit == "edge" else constant

    def error(self, *, ties: float = 0.0, cells: float = 0.0) -> float:
        """If this share of the network's part is lost, and each cell is off by this much."""
        return math.hypot(min(ties, 1) * self.network, cells) / self.size

    def shrunk(self, deviation: float) -> float:
        """What is left of noise of this size on the benefits, after shrinkage."""
        return math.sqrt(_SPREAD) * deviation / math.hypot(math.sqrt(_SPREAD), deviation)

    def noisy_error(self, deviation: float, cells: int, *, denoise: bool) -> float:
        """With noise of this size on every action."""
        noise = deviation / (self.bounds.benefit or 1) / self.size
        if not denoise:
            return noise
        spread = self.baseline(None)
        parts = (spread, noise), (math.sqrt(1 - spread**2), noise / math.sqrt(cells))
        return math.hypot(*(part * (off / math.hypot(part, off)) for part, off in parts))


def measured_errors(released: Actions, game: "QuadraticGame", card: Card) -> dict[str, float]:
    """‖table − A‖ / ‖A‖ for the release, and for each baseline by its name. Not private."""
    truth = _equilibrium(game)
    if card.unit == "person":
        levels = game.benefits.to_numpy().mean(axis=1, keepdims=True)
        guess = typical_equilibrium(levels, game.beta * card.bounds["weight"], card.bounds["rho"])
        means = {"release": released.values.mean(axis=1), "the benefits alone": levels[:, 0]}
        means["a guess without the ties"] = guess[:, 0]
        return _distances(means, truth.mean(axis=1))
    size = max(truth.max(), -truth.min()) or 1.0  # so that no square overflows

    def distance(guess: np.ndarray | float) -> float:
        guess = np.broadcast_to(guess, truth.shape)
        gaps = ((guess[a:b] - truth[a:b]) / size for a, b in row_blocks(*truth.shape))
        return math.sqrt(sum(np.vdot(gap, gap) for gap in gaps))

    with np.errstate(all="ignore"):
        whole = np.float64(distance(0.0))
        errors = {"release": distance(released.values), "zeros": whole}
        errors["the best constant"] = distance(truth.mean())
        errors |= {name: distance(guess) for name, guess in _free_guesses(game, card)}
        return {name: float(error / whole) for name, error in errors.items()}


def _distances(guesses: dict[str, np.ndarray], truth: np.ndarray) -> dict[str, float]:
    """Made-up people match nobody, so the laws of a number for each person are compared."""
    from scipy.stats import wasserstein_distance

    guesses = {"zeros": np.zeros(1), "the best constant": np.median(truth, keepdims=True)} | guesses
    whole = float(np.abs(truth).mean()) or math.nan
    return {name: float(wasserstein_distance(one, truth)) / whole for name, one in guesses.items()}


def typical_equilibrium(benefits: np.ndarray, beta: float, rho: float) -> np.ndarray:
    """A guess without the ties: log-normal degrees, as large as the bound `rho` allows."""
    from scipy.special import ndtri

    users = len(benefits)
    sizes = np.exp(_TYPICAL_SPREAD * ndtri((np.arange(users) + 0.5) / users))
    # The seed is fixed, since this is a baseline for the owner and enters no release.
    degrees = np.random.default_rng(0).permutation(users * sizes / sizes.max())
    return equilibrium(degrees, benefits, beta, rho)


def _free_guesses(game: "QuadraticGame", card: Card) -> Iterator[tuple[str, np.ndarray]]:
    """What could be published at no cost, from the part that the unit leaves unprotected."""
    if card.unit == "edge":
        benefits = game.benefits.to_numpy()
        yield "the benefits alone", benefits
        # As if everyone were equally tied to everyone, as strongly as the bounds allow.
        clique = abs(game.beta) * card.bounds["weight"] * (len(benefits) - 1)
        pull = math.copysign(min(card.bounds["rho"], clique), game.beta)
        yield "a guess without the ties", benefits + benefits.mean(axis=0) * pull / (1 - pull)
    if card.unit == "benefit":
        high = card.bounds["benefit"]
        middle = (card.bounds.get("benefit_min", -high) + high) / 2
        alike = Actions(np.full((len(game.graph.users), 1), middle), game.graph.users)
        yield ("a guess without the benefits", _equilibrium(replace(game, benefits=alike)))


def tell_accuracy(released: Actions, game: "QuadraticGame", card: Card) -> None:
    """Tell the owner alone the release's error beside its baselines. A useless one is a warning."""
    try:
        baselines = measured_errors(released, game, card)
    except Exception as error:  # nothing here may lose a release that is paid for
        log.info(f"The release's error is not known, since the true game was not solved. {error}")
        return
    if math.isnan(baselines["zeros"]):
        log.warning("Every true action is zero, so all that the release holds is noise.")
        return
    if card.unit == "person":
        _tell_verdict(baselines, _OF_ACTIONS, (len(released.users), len(game.benefits.users)))
    else:
        _tell_verdict(baselines, _OF_CELLS)


def tell_degree_accuracy(released: Graph, graph: Graph, *, same_users: bool = False) -> None:
    """The same for a made-up graph, by its degrees. Made-up users count only if they have a tie."""
    made, truth = (np.sort(np.diff(one.weights.indptr)) for one in (released, graph))
    if not truth.any():
        log.warning("The graph has no tie, so all that the release holds is noise.")
    elif same_users:
        error = float(np.abs(made - truth).sum() / truth.sum())
        _tell_verdict({"release": error, "the empty graph": 1.0}, _OF_DEGREES)
    else:
        guesses = {"release": made[made > 0] if made.any() else made}
        people = int(np.count_nonzero(made)), int(np.count_nonzero(truth))
        _tell_verdict(_distances(guesses, truth[truth > 0]), _OF_DEGREES, people)


def count_figures(
    released: pd.DataFrame, truth: np.ndarray, total: float, items: np.ndarray
) -> dict[str, float]:
    """How counts by keys compare with the `truth` of their rows, out of a true `total`.

    An error is the summed absolute error over that total, and includes what has no row.
    """
    if not len(released):
        return {"error": 1.0, "baseline": 1.0, "held": 0.0, "covered": 0.0, "width": 0.0}
    low, high = released["count_low"], released["count_high"]
    return {
        "error": _count_error(released["count"].to_numpy(), truth, total),
        "baseline": min(_count_baselines(truth, total, items).values()),
        "held": float(truth.sum() / total),
        "covered": float(np.mean((low <= truth) & (truth <= high))),
        "width": float(np.mean(high - low)),
    }


def _count_error(guess: np.ndarray, truth: np.ndarray, total: float) -> float:
    return float((np.abs(guess - truth).sum() + total - truth.sum()) / total)


def _count_baselines(truth: np.ndarray, total: float, items: np.ndarray) -> dict[str, float]:
    """The errors of the best constant, and of the best multiple of the rows' public `items`.

    One that nearly fits is that good only for knowing the level, so it gets no less than 0.1.
    """
    if not len(truth):
        return {}
    shapes = {"constant": np.ones(len(truth))}
    if np.ptp(items):
        shapes["guess in proportion to the number of listed items"] = items
    errors = {}
    for name, shape in shapes.items():
        level = np.quantile(truth / shape, 0.5, weights=shape, method="inverted_cdf")
        error = _count_error(level * shape, truth, total)
        errors[f"the best {name}" if error > _EVEN else f"a {name} that is 10% off"] = max(
            error, _EVEN
        )
    return errors


def tell_count_accuracy(
    released: pd.DataFrame, truth: np.ndarray, total: float, items: np.ndarray
) -> None:
    """Tell the owner alone the error of counts by keys, and how their intervals fared."""
    if not total:
        log.warning("No record has a place under these keys, so the release holds only noise.")
        return
    found = count_figures(released, truth, total, items)
    errors = {"release": found["error"], "zeros": 1.0, **_count_baselines(truth, total, items)}
    _tell_verdict(errors, _OF_COUNTS, useful_below=_USEFUL_COUNTS)
    if not len(released):
        return
    rowless = f", of which {1 - found['held']:.1%} has no row" if truth.sum() < total else ""
    log.info(
        f"For you only: the counts add up to {released['count'].sum() / total:.0%} of the true "
        f"total{rowless}. On average a true count is {truth.mean():,.1f} and its interval is "
        f"{found['width']:,.0f} wide; {found['covered']:.0%} of the intervals hold the true count."
    )
    above = int(np.sum(truth > released["count_high"] + 2 * (found["width"] + 1)))
    if above:
        log.warning(
            f"For you only: in {above:,} of {len(released):,} rows the true count lies far above "
            "the interval. A few people have far more records there than others, and hiding them "
            f"hides those records. Intervals for {option('count', 'people')} have no such gap."
        )


def _tell_verdict(
    baselines: dict[str, float],
    measure: str,
    people: tuple[int, int] | None = None,
    useful_below: float = USEFUL_BELOW,
) -> None:
    """`people` counts the made-up and the true ones. Pure noise can have the right law by luck."""
    own = baselines.pop("release")
    best = min(baselines, key=baselines.__getitem__)
    if people is not None and max(people) > _MISCOUNT * min(people):
        tell = log.warning
        verdict = f"It has {people[0]:,} people for the true {people[1]:,}, so it is useless."
    elif own < useful_below * baselines[best]:
        tell, verdict = log.info, f"It has {own / baselines[best]:.0%} of the error of {best}."
    else:
        better = "hardly" if own < USEFUL_BELOW * baselines[best] else "no"
        tell, verdict = log.warning, f"It is {better} better than {best}, so it is useless."
    others = ", ".join(f"{error:.3g} for {name}" for name, error in baselines.items())
    tell(
        f"For you only: the release's error, {measure}, is {own:.3g}. The baselines' errors are "
        f"{others}. {verdict} {_NOT_PRIVATE}"
    )


def tell_statistics_accuracy(released: pd.DataFrame, game: "QuadraticGame", card: Card) -> None:
    """Tell the owner alone each statistic's error beside its baselines', and which are useless."""
    try:
        truth = _statistics_of(_equilibrium(game))
    except Exception as error:  # nothing here may lose a release that is paid for
        log.info(f"The release's error is not known, since the true game was not solved. {error}")
        return
    guesses = {name: _statistics_of(guess) for name, guess in _free_guesses(game, card)}
    parts, useless, missed = [], [], []
    for name, value, low, high in released.itertuples(index=False):
        errors = {guess: abs(found[name] - truth[name]) for guess, found in guesses.items()}
        best, own = min(errors, key=errors.__getitem__), abs(value - truth[name])
        parts.append(
            f"The true {name} is {truth[name]:.5g}; the release is off by {own:.3g}, and {best} "
            f"by {errors[best]:.3g}."
        )
        if not own < USEFUL_BELOW * errors[best] or low <= guesses[best][name] <= high:
            useless.append(name)
        if not low <= truth[name] <= high:
            missed.append(name)
    if useless:
        parts.append(
            "No better than that baseline, or with an interval that does not rule it out, and so "
            f"useless: {', '.join(useless)}."
        )
    if missed:
        parts.append(
            f"The interval misses the truth for: {', '.join(missed)}. That happens up to one time "
            "in 20, and more often if weights were clipped."
        )
    tell = log.warning if useless or missed else log.info
    tell(f"For you only: {' '.join(parts)} {_NOT_PRIVATE}")


def _statistics_of(actions: np.ndarray) -> dict[str, float]:
    with np.errstate(all="ignore"):
        total, squares, spread = actions.sum(), np.vdot(actions, actions), actions.std()
    return {"total_activity": float(total), "welfare": float(squares) / 2, "spread": float(spread)}


def _equilibrium(game: "QuadraticGame") -> np.ndarray:
    from netgame.game.solve import solve_game  # JAX, which a table's release does without

    return np.asarray(solve_game(game).actions.values)
