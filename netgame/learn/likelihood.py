"""Learning a game from the likelihood of its equilibria, where the benefits are normal.

With M = I − βG the benefits are MA. If their precision is Q, each game costs, in −2 log-likelihood,

    −2 log det M − log det Q + tr(Q M S Mᵀ)        S = AAᵀ / K                      (`Gaussian`)

Independent benefits have a diagonal Q. Homophilous ones add the Laplacian of G, which gives HNL's
misfit. HNL lacks the two determinants, so its values cannot be compared between models.

Beforehand a pair is a tie with probability `density`, and a tie's weight is normal around `weight`,
cut off at zero. The posterior is taken to factor over the pairs (variational Bayes): each is that
prior times exp(field × w − precision × w² / 2) (`Ties`). A round minimises the free energy in the
fields, and then moves the prior to where the table puts it (`Posterior`). So the table sets its
own regularisation.
"""

from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from math import comb
from typing import Any, ClassVar

import numpy as np
from scipy.linalg import LinAlgError, get_lapack_funcs
from scipy.spatial.distance import squareform
from scipy.special import erfcx, expit, log_expit, logit

from netgame.feedback import Progress, no_progress
from netgame.limits import row_blocks

# The sample.
_CHANCE = 2.0  # a variance within this factor of what chance gives is left in the table
_CENTRED = 0.005  # of what chance gives the spread of the games' means
_FLAT = 1e-9  # a spread this small, relative to the values, is rounding
_MOST_ASKED = 4000  # users whose matches are looked for
LEAST_VARIANCE = 1e-3  # keeps constant and identical users from having infinite likelihood

# The likelihood.
_LEAST_TOTAL = 0.005  # variance of the users' total benefit, per user; few games could fit it to 0
_LEAST_CURVATURE = 0.15  # as a share of the whole

# The minimiser.
Point = tuple[float, np.ndarray, np.ndarray]  # the value, the gradient, the Hessian's diagonal
_MEMORY, _TRIALS, _SHRINK, _LONGEST_MOVE = 6, 12, 0.3, 2.0

# The posterior.
_SPREAD = 0.3  # of the ties' weights, as a share of their mean
_USUAL_DEGREE, _IMAGINED_TIES, _DENSEST = 4.0, 5.0, 0.4
_OWN_COST, _SMALL_OWN = 3.0, 0.02  # nats for each factor e by which `own` passes that share
_FIRST_SIGNAL, _GROWTH = 4.0, 2.5  # a tie's squared signal-to-noise ratio in round 1; its growth
_ROUNDS = 8
_SETTLED = 0.002  # nats for each user
_TASK = "Fitting the likeliest model"


@dataclass(frozen=True)
class Model:
    """A sign and strength of β, and a kind of benefits. β is for users of variance 1."""

    beta: float
    homophilous: bool
    item_effects: bool = False  # a level for each game; homophilous benefits always have one

    @property
    def cancels(self) -> bool:
        """Whether homophily makes tied users alike while β makes them unalike."""
        return self.homophilous and self.beta < 0


def fit_model(model: Model, sample: "Sample") -> "Posterior":
    """Each pair's chance of being a tie under this model, and the table's evidence for it."""
    return Posterior.start(model, sample).fitted()


class Gaussian:
    """A model at one graph. It raises `LinAlgError` where M or Q is not positive definite.

    `weights` has an entry for each pair i < j, and `own` is the diagonal part of Q.
    """

    def __init__(
        self, model: Model, covariance: np.ndarray, weights: np.ndarray, own: np.ndarray
    ) -> None:
        weights, own = weights.astype(covariance.dtype), own.astype(covariance.dtype)
        self._model, self._covariance, self._own = model, covariance, own
        users, graph = len(own), squareform(weights, checks=False)
        self._response = -model.beta * graph
        np.fill_diagonal(self._response, 1)
        self._reach, log_response = _inverse(self._response)
        self._cross = self._response @ covariance
        self._benefits = self._cross @ self._response
        # The games' levels add extra × vvᵀ to the precision, at the `extra` that fits best.
        if model.homophilous:
            self._precision = np.diag(own + graph.sum(axis=1)) - graph
            spread, log_precision = _inverse(self._precision)
            self._level, along = np.ones_like(own), spread.sum(axis=1)
            seen = self._benefits.sum() + _LEAST_TOTAL * users
            self._extra = 1 / seen - 1 / along.sum()
        else:
            self._precision, spread = np.diag(own), np.diag(1 / own)
            log_precision, self._level, along = np.log(own).sum(), own, np.ones_like(own)
            seen = own @ self._benefits @ own
            self._extra = 1 / max(seen, own.sum()) - 1 / own.sum() if model.item_effects else 0.0
        stretch = 1 + self._extra * (self._level @ along)
        if not stretch > 0:
            raise LinAlgError
        self._spread = spread - np.outer(self._extra / stretch * along, along)
        self._constant = -2 * log_response - log_precision - np.log(stretch)
        misfit = np.vecdot(self._precision, self._benefits).sum(dtype=float)
        self.loss = float(self._constant + misfit + self._extra * seen)

    def losses(self, table: np.ndarray) -> np.ndarray:
        """The loss of each of these games."""
        benefits = self._response @ table
        inner = (benefits * (self._precision @ benefits)).sum(axis=0)
        return np.asarray(self._constant + inner + self._extra * (self._level @ benefits) ** 2)

    def gradients(self) -> tuple[np.ndarray, np.ndarray]:
        """The loss's derivatives in the weights, and in the logarithms of `own`."""
        own, level, extra = self._own, self._level, self._extra
        excess = self._benefits.diagonal() - self._spread.diagonal()
        if self._model.homophilous:
            pull = self._precision @ self._cross
            by_pair = _distances(self._benefits - self._spread)
        else:
            pull, by_pair = own[:, None] * self._cross, np.zeros(1)
            # Here v is `own` too. What stays fixed is the variance of the games' levels.
            excess = self._benefits.diagonal() - 1 / own - extra
            excess += 2 * extra * (self._benefits @ own) + extra**2 * (own @ self._benefits @ own)
        pull += np.outer(extra * level, level @ self._cross) - self._reach
        return by_pair - 2 * self._model.beta * _pairs(pull + pull.T), own * excess

    @cached_property
    def own_curvature(self) -> np.ndarray:
        """The expected second derivatives in the logarithms of `own`."""
        shares = self._own * self._spread.diagonal()
        return shares**2 if self._model.homophilous else np.ones(len(shares))

    def curvature(self) -> np.ndarray:
        """The expected second derivative in each weight: what a game tells about that pair.

        What it tells about a user's total weight is left out, since all their ties share that.
        """
        beta, reach, spread = self._model.beta, self._reach, self._spread
        half = np.outer(self._precision.diagonal(), self._covariance.diagonal())
        half += np.outer(reach.diagonal(), reach.diagonal())
        half += reach**2 + self._precision * self._covariance
        whole = 2 * beta**2 * _pairs(half + half.T)
        if not self._model.homophilous:
            return whole
        whole += _distances(spread) ** 2 + 4 * beta * _distances(reach @ spread)
        shared = self._on_variances()
        return np.maximum(whole - _pairs(shared + shared.T), _LEAST_CURVATURE * np.abs(whole))

    def shared_curvature(self, variances: np.ndarray) -> np.ndarray:
        """For each user, what `curvature` leaves out, summed over weights with these variances."""
        if not self._model.homophilous:
            return np.zeros(len(self._own))
        on_total = 2 * self._model.beta**2 * max(self._extra, 0) * self._covariance.diagonal()
        square = squareform(variances, checks=False)
        return np.asarray(np.vecdot(self._on_variances() + on_total[:, None], square))

    def _on_variances(self) -> np.ndarray:
        variances = self._spread.diagonal()[:, None]
        return np.asarray(((variances - self._spread) ** 2 / variances) ** 2)


def _pairs(matrix: np.ndarray) -> np.ndarray:
    return np.asarray(squareform(matrix, checks=False))


def _distances(matrix: np.ndarray) -> np.ndarray:
    """X_ii + X_jj − X_ij − X_ji for each pair."""
    half = matrix.diagonal()[:, None] - matrix
    return _pairs(half + half.T)


def _inverse(matrix: np.ndarray) -> tuple[np.ndarray, float]:
    """(the inverse, the log-determinant) of a positive definite matrix."""
    factorise, invert = get_lapack_funcs(("potrf", "potri"), [matrix])
    factor, failed = factorise(matrix.T, lower=True)  # LAPACK's order, which saves a copy
    if failed:
        raise LinAlgError
    determinant = 2 * np.log(factor.diagonal()).sum(dtype=float)
    lower, _ = invert(factor, lower=True, overwrite_c=True)
    inverse = lower + lower.T
    np.fill_diagonal(inverse, lower.diagonal())
    return inverse, float(determinant)


@dataclass(frozen=True, eq=False)
class Ties:
    """The prior, and each pair's posterior."""

    density: float
    weight: float
    fields: np.ndarray
    precisions: np.ndarray

    @cached_property
    def _if_tied(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """(the log-odds of a tie, and its weight's mean and variance)."""
        prior = (_SPREAD * self.weight) ** -2
        width = (self.precisions + prior) ** -0.5
        centre = (self.fields + self.weight * prior) * width  # in widths above zero
        capped = np.minimum(centre, 8)  # past it the cut-off is nothing, and erfcx would overflow
        mass = erfcx(-capped / np.sqrt(2))
        odds = np.log(mass * width * np.sqrt(prior) / 2) + (centre**2 - capped**2) / 2
        push = np.sqrt(2 / np.pi) / mass
        mean = np.maximum(centre + push, 1e-9)
        odds += logit(self.density) - _SPREAD**-2 / 2
        return odds, mean * width, np.maximum(1 - push * mean, 1e-9) * width**2

    @cached_property
    def chances(self) -> np.ndarray:
        """The probability that each pair is a tie."""
        return np.asarray(expit(self._if_tied[0]))

    @cached_property
    def means(self) -> np.ndarray:
        """Each pair's expected weight."""
        return np.asarray(self.chances * self._if_tied[1])

    @property
    def log_means(self) -> np.ndarray:
        return np.asarray(log_expit(self._if_tied[0]) + np.log(self._if_tied[1]))

    @property
    def variances(self) -> np.ndarray:
        _, mean, variance = self._if_tied
        return np.asarray(self.chances * (variance + (1 - self.chances) * mean**2))

    @property
    def cost(self) -> float:
        """The divergence from the prior, and what the weights' variances add to the mean loss."""
        normaliser = np.log1p(-self.density) - log_expit(-self._if_tied[0])
        return float(
            (self.fields - self.precisions * self.means / 2) @ self.means - normaliser.sum()
        )

    def with_fitted_prior(self, users: int, heaviest: float) -> "Ties":
        """One step of expectation–maximisation. A few imagined ties pull towards the usual."""
        _, mean, variance = self._if_tied
        count = self.chances.sum()
        density = (count + _IMAGINED_TIES) / (
            comb(users, 2) + _IMAGINED_TIES / _usual_density(users)
        )
        first = (self.chances @ mean + self.weight) / (count + 1)
        second = (self.chances @ (mean**2 + variance) + self.weight**2) / (count + 1)
        weight = 2 * second / (first + np.sqrt(first**2 + 4 * _SPREAD**2 * second))
        return replace(self, density=min(density, _DENSEST), weight=min(weight, heaviest))


@dataclass(frozen=True, eq=False)
class Posterior:
    """A model's fit to a table, after some rounds."""

    model: Model
    sample: Any  # a `Sample`, or the `CandidateSample` of `pseudolikelihood.py`
    ties: Ties
    log_own: np.ndarray
    unevenness: float  # the prior variance of `log_own`, for independent benefits
    counted: float  # the games that count so far; they come in gradually, which avoids poor optima
    energies: tuple[float, ...] = ()  # after each round
    heaviest: float = np.inf  # the most that the prior's weight may become
    growth: float = _GROWTH  # of `counted`, in a round
    settled: bool = False
    gap: float = np.inf  # how much further the last round expected the energy to fall

    @classmethod
    def start(cls, model: Model, sample: Any) -> "Posterior":
        """Every pair alike."""
        users, variances = len(sample.variances), sample.variances
        pairs, density = sample.pair_count, _usual_density(users)
        degree = 1.3 if model.homophilous else 0.4  # weighted; about what explains a variance of 1
        own = np.maximum(0.25 / variances - 1, 0.01) if model.homophilous else 1 / variances
        ties = Ties(density, degree / (density * users), np.zeros(pairs), np.zeros(pairs))
        unevenness = max(np.log(variances).var() - 2 / sample.games, 0.01)
        return cls(model, sample, ties, np.log(own), unevenness, 0.0)

    @cached_property
    def evidence(self) -> float:
        """The log-probability of the table under this model, up to a constant that all share."""
        shared = self.counted / 2 * self.gaussian.shared_curvature(self.ties.variances)
        return -self.energies[-1] - float(np.log1p(shared).sum()) / 2

    @cached_property
    def gaussian(self) -> Gaussian:
        """The model at the expected graph."""
        return self.sample.at(self.model, self.ties.means, np.exp(self.log_own))

    def fitted(self, progress: Progress = no_progress) -> "Posterior":
        """The fit once all games count, and a round gains little."""
        state = self
        while state.counted < self.sample.games:
            progress(_TASK, 0, _ROUNDS)
            state = state.next_round()
        for done in range(1, _ROUNDS):
            progress(_TASK, done, _ROUNDS)
            state = state.next_round()
            if abs(state.energies[-1] - state.energies[-2]) < 5 * _SETTLED * len(state.log_own):
                state = replace(state, settled=True)
                break
        progress(_TASK, _ROUNDS, _ROUNDS)
        return state

    def next_round(self) -> "Posterior":
        """The fit after one more round."""
        ties, users, games = self.ties, len(self.log_own), self.sample.games
        curvature = self.gaussian.curvature() / 2
        if not self.energies:
            signal = games * np.median(curvature) * ties.weight**2
            counted = games / max(1.0, signal / _FIRST_SIGNAL)
            fields = counted * curvature * ties.weight / 2
            state = self
        else:
            counted = min(games, self.growth * self.counted)
            fields = counted / self.counted * (ties.fields - ties.precisions * ties.means)
            fields += counted * curvature * ties.means
            ties = ties.with_fitted_prior(users, self.heaviest)
            unevenness = self.log_own.var() + 1 / (self.counted / 2 + 1 / self.unevenness)
            state = replace(self, unevenness=unevenness)
        ties = replace(ties, fields=fields, precisions=counted * curvature)
        state = replace(state, ties=ties, counted=counted).stable()
        place, point = np.r_[state.ties.fields * ties.weight, self.log_own], state._point()
        place, (energy, gradient, diagonal) = _minimise(
            state._energy, place, point, self.sample.steps, _SETTLED * users
        )
        gap = float(gradient @ (gradient / diagonal)) / 2
        return replace(state._at(place), energies=(*self.energies, energy), gap=gap)

    def stable(self) -> "Posterior":
        """This fit, with its ties weakened as far as it takes to make the game stable."""
        state = self
        for retreat in 0.2 * 2.0 ** np.arange(33) / self.ties.weight:
            with suppress(LinAlgError):
                if state.gaussian:
                    return state
            state = replace(self, ties=replace(self.ties, fields=state.ties.fields - retreat))
        raise LinAlgError

    def _at(self, place: np.ndarray) -> "Posterior":
        fields, log_own = np.split(place, [len(self.ties.fields)])
        ties = replace(self.ties, fields=fields / self.ties.weight)
        return replace(self, ties=ties, log_own=log_own)

    def _energy(self, place: np.ndarray) -> Point | None:
        """The free energy at these fields, in units of 1 / weight, and logarithms of `own`."""
        try:
            return self._at(place)._point()
        except LinAlgError:
            return None

    def _point(self) -> Point:
        ties, gaussian, half = self.ties, self.gaussian, self.counted / 2
        (by_pair, by_user), (cost, slope, bend) = gaussian.gradients(), self._own_prior()
        variances = ties.variances / ties.weight
        pull = half * by_pair + ties.fields - ties.precisions * ties.means
        return (
            half * gaussian.loss + ties.cost + cost,
            np.r_[variances * pull, half * by_user + slope],
            np.r_[variances / ties.weight, half * gaussian.own_curvature + bend] + 1e-6,
        )

    def _own_prior(self) -> Point:
        """The cost of `log_own`, and its two derivatives.

        Independent users have like variances, as far as the table supports that. Homophilous
        users mostly have no precision of their own, but one without ties has much.
        """
        if self.model.homophilous:
            sizes = np.exp(self.log_own) * self.sample.variances / _SMALL_OWN
            slope = _OWN_COST * sizes / (1 + sizes)
            low = np.minimum(np.log(sizes) + 4, 0)  # keeps Q invertible
            return _OWN_COST * np.log1p(sizes).sum() + low @ low / 2, slope + low, slope + (low < 0)
        apart = self.log_own - self.log_own.mean()
        occam = len(apart) * np.log1p(self.unevenness * self.counted / 2)
        cost = (apart @ apart / self.unevenness + occam) / 2
        return cost, apart / self.unevenness, np.full(len(apart), 1 / self.unevenness)


def _usual_density(users: int) -> float:
    return min(_USUAL_DEGREE / (users - 1), _DENSEST)


@dataclass(frozen=True, eq=False)
class Sample:
    """Users × games as the likelihood takes them: games of one spread, and users of variance 1."""

    values: np.ndarray
    games: int  # one less than its columns, if the users' means were taken out
    precision: type = np.float64  # of the products and inverses
    steps: ClassVar[int] = 12  # of the minimiser, in a round

    @classmethod
    def of(cls, table: np.ndarray) -> "Sample | None":
        """The sample in a table, or None if most users do not vary.

        Each game is one of its own, so scaling it leaves the network as it is.
        """
        sizes = np.maximum(np.abs(table).max(axis=0), np.finfo(float).tiny)
        spreads = (table / sizes).std(axis=0)
        if (varies := spreads > _FLAT).sum() < 2:
            return None
        spreads = spreads[varies] * sizes[varies]
        values, logs = table[:, varies] / spreads, np.log(spreads)
        centres = table[:, varies].mean(axis=0)
        if np.median(np.abs(centres - np.median(centres)) / spreads) < _CENTRED / len(table) ** 0.5:
            # Games made to have one total would pass for substitutes, so each gets a level again.
            levels = np.random.default_rng(0).standard_normal(values.shape[1])
            values += 2 * levels / np.sqrt(len(table)) - values.mean(axis=0)
        # Chance alone makes spreads differ, and that much of it says something about the ties.
        kept = min(1.0, _CHANCE * _variance_of_log_spread(values) / max(logs.var(), _FLAT))
        values *= np.exp(kept * (logs - logs.mean()))
        means, games = values.mean(axis=1, keepdims=True), values.shape[1]
        if games * np.mean(means**2) > _CHANCE * values.var(axis=1, ddof=1).mean():
            values, games = values - means, games - 1
        if np.median(values.var(axis=1)) < _FLAT:
            return None
        return cls(values / np.sqrt(np.median((values**2).sum(axis=1)) / games), games)

    @cached_property
    def covariance(self) -> np.ndarray:
        covariance = self.values @ self.values.T / self.games
        np.fill_diagonal(covariance, covariance.diagonal() + LEAST_VARIANCE)
        return np.asarray(covariance)

    @cached_property
    def variances(self) -> np.ndarray:
        return np.asarray(np.vecdot(self.values, self.values) / self.games + LEAST_VARIANCE)

    @property
    def unevenness(self) -> float:
        """The variance of the users' log-variances, beyond what chance gives."""
        return float(np.log(self.variances).var() - 2 / self.games)

    @property
    def pair_count(self) -> int:
        return comb(len(self.values), 2)

    def at(self, model: Model, weights: np.ndarray, own: np.ndarray) -> Gaussian:
        return Gaussian(model, self.covariance.astype(self.precision, copy=False), weights, own)

    def close_group(self, size: int) -> "Sample | None":
        """`size` users who are likely to have ties among them, for testing models on.

        Half of the games pick them, each the most correlated with those picked before, of either
        sign. The other half is returned, since chance correlations would look like a network.
        """
        picking = _standardised(self.values[:, ::2])
        closeness, members = np.zeros(len(picking)), [int(np.argmax(self.values.var(axis=1)))]
        while len(members) < size:
            closeness += (picking @ picking[members[-1]]) ** 4
            closeness[members[-1]] = -np.inf
            members.append(int(np.argmax(closeness)))
        return Sample.of(self.values[members, 1::2])

    def alike_over_opposed(self) -> float:
        """By how many standard errors users' most alike matches outweigh their most opposed ones.

        Half of the games pick the matches and the other half weigh them, so chance gives about 0,
        as do tastes that divide the users. Ties too weak to show in a group add up here.
        """
        trust = 1 / np.maximum(self.variances, 1)  # a wild user would set the levels
        values = self.values - np.average(self.values, axis=0, weights=trust)
        picking, weighing = (_standardised(values[:, half::2]) for half in (0, 1))
        picking, (users, games) = picking.astype(np.float32), weighing.shape
        asked = np.argsort(-values.var(axis=1))[:_MOST_ASKED]
        typical, leads = weighing.mean(axis=0), np.zeros(games)
        for start, stop in row_blocks(len(asked), users):
            own = asked[start:stop]
            products = picking[own] @ picking.T
            products[np.arange(len(own)), own] = 0
            matches = weighing[products.argmax(axis=1)] + weighing[products.argmin(axis=1)]
            anyone = (users * typical - weighing[own]) / (users - 1)
            leads += (weighing[own] * (matches - 2 * anyone)).sum(axis=0)
        by_chance = np.sqrt(2 * len(asked) / games)  # few games could understate the error
        return float(leads.sum() / max(leads.std(ddof=1) * np.sqrt(games), by_chance))


def _standardised(rows: np.ndarray) -> np.ndarray:
    """Rows whose inner products are the correlations."""
    rows = rows - rows.mean(axis=1, keepdims=True)
    return np.asarray(rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), _FLAT))


def _variance_of_log_spread(values: np.ndarray) -> float:
    """What it would be if these games, each of spread 1, had been drawn alike."""
    games = values[:, :: max(1, values.shape[1] // 200)]
    games = games - games.mean(axis=0)
    cosines = games.T @ games / len(games)
    return float(np.sum(cosines**2) - len(cosines)) / (2 * len(cosines) * (len(cosines) - 1))


def _minimise(
    function: Callable[[np.ndarray], Point | None],
    place: np.ndarray,
    point: Point,
    steps: int,
    tolerance: float,
) -> tuple[np.ndarray, Point]:
    """L-BFGS from `place`, where `function` gave `point`, until a step gains too little.

    It has a changing diagonal preconditioner, and `function` may be undefined in places. SciPy's
    takes no preconditioner, and stops at the first infinite value.
    """
    history: deque[tuple[np.ndarray, np.ndarray]] = deque(maxlen=_MEMORY)
    for taken in range(steps):
        direction = _direction(point, history)
        for trial in range(_TRIALS):
            move = np.clip(-(_SHRINK**trial) * direction, -_LONGEST_MOVE, _LONGEST_MOVE)
            if (reached := function(place + move)) is not None and reached[0] < point[0]:
                break
        else:
            if not history:
                break
            history.clear()
            continue
        if move @ (bend := reached[1] - point[1]) > 0:
            history.append((move, bend))
        gain, place, point = point[0] - reached[0], place + move, reached
        if gain < tolerance and taken > 2:
            break
    return place, point


def _direction(point: Point, history: deque[tuple[np.ndarray, np.ndarray]]) -> np.ndarray:
    _, gradient, diagonal = point
    if not history:
        return _SHRINK * gradient / diagonal
    direction, shares = gradient.copy(), []
    for move, bend in reversed(history):
        shares.append(move @ direction / (move @ bend))
        direction -= shares[-1] * bend
    move, bend = history[-1]
    direction *= move @ bend / (bend @ (bend / diagonal)) / diagonal
    for move, bend in history:
        direction += (shares.pop() - bend @ direction / (move @ bend)) * move
    return direction
