"""Measuring a graph under edge-DP, and the expected graph that the measurements imply.

`BlockNoise` measures degrees and the tie counts between classes of users, and gives a `BlockModel`.
`PairNoise` takes a randomised response on every pair, and gives a `FlippedGraph`. Either yields an
`ExpectedGraph`, on which a game can be solved.

Only `noisy_counts` and the two `measure` methods see the weights, and only inside the argument of
`Noise.add` or `Response.report`. All else is post-processing. docs/methods/guarantees.md has the
proof.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse, special
from scipy.sparse.linalg import LinearOperator

from netgame.game import conjugate
from netgame.game.game import largest_eigenvalue
from netgame.limits import row_blocks
from netgame.privacy.noise import MOST_LEVELS, Noise, Response, laplace
from netgame.privacy.sampler import Entropy

_SUM_STEP = 2.0**-20  # sums of up to 2³³ multiples of it, each at most 1, are exact in float64
_RESIDUAL = 1e-13

# Of the block model.
_ONE_ROUND, _TWO_ROUNDS = (0.9, 0.0), (0.25, 0.7)  # of ε, for degrees; the counts get the rest
MOST_TIES = 2.0**32
_MOST_CLASSES = 8
_EVEN_BELOW = 0.5  # degrees that spread less, relative to their mean, have no core
_TIES_PER_COUNT = 10  # in noise scales, on average
_SPREADS = np.geomspace(0.003, 3, 20)[:, None, None]  # of counts about Chung–Lu's, relative to it
_FITTING_ROUNDS = 20
_TINY = 1e-9

# Of randomised response.
_LIKELIEST, _LIKELY = 0.9, 0.1  # the largest prior; the least chance that makes a common friend
_LEAST_PRIOR, _LEAST_TRUST, _ROUNDS, _DAMPING = 1e-12, 0.15, 12, 0.25
_NEGLIGIBLE = 0.02  # false ties for each user
_MOST_WALKS = 2e9
_BLOCK_CELLS = 2**20

# Of the degrees' posterior.
_STEP = 0.25  # of the grids of true and of noisy degrees, in the noise's standard deviations
_CLEAR = 64.0  # a degree this far above zero is taken as it was measured
_RAREST = 1e-5  # the tail that is added to the first guess, so that it rules out no hub
_PRIOR_ROUNDS = 3  # of EM; many more would make hubs of the largest noise


@dataclass(frozen=True)
class ExpectedGraph:
    """The non-negative weights `ties + shares @ counts @ shares.T`, in units of their bound."""

    shares: sparse.csr_array  # users × rank
    counts: np.ndarray  # symmetric
    doubt: np.ndarray  # the variance of each user's degree
    ties: sparse.csr_array | None = None  # users × users

    @classmethod
    def known(cls, weights: sparse.csr_array) -> "ExpectedGraph":
        """A graph that needs no protection."""
        users = weights.shape[0]
        return cls(sparse.csr_array((users, 1)), np.zeros((1, 1)), np.zeros(users), weights)

    def product(self, values: np.ndarray) -> np.ndarray:
        """The weights times a vector or a table."""
        spread = self.shares @ (self.counts @ (self.shares.T @ values))
        return np.asarray(spread if self.ties is None else spread + self.ties @ values)

    def equilibrium(self, benefits: np.ndarray, beta: float, rho: float) -> np.ndarray:
        """The expected actions, with `beta` cut as far as keeps the game's radius within `rho`.

        A tie that may exist echoes a user's action back to them, which the mean weights miss. To
        second order that echo is β² × `doubt`, on the diagonal.
        """
        if not (radius := self._radius(1.0, np.zeros(len(self.doubt)))):
            return benefits.copy()
        strength = min(abs(beta), rho / radius)
        echo = strength * self.doubt * strength
        if echo.any():
            cut = rho / max(self._radius(strength, echo), rho)
            strength, echo = cut * strength, cut * echo
        solve = self._low_rank_solve if self.ties is None else self._sparse_solve
        return solve(benefits, math.copysign(strength, beta), (1 - echo)[:, None])

    def _radius(self, strength: float, echo: np.ndarray) -> float:
        def product(vector: np.ndarray) -> np.ndarray:
            return np.asarray(strength * self.product(vector) + echo * vector)

        return max(largest_eigenvalue(LinearOperator((len(echo),) * 2, product, dtype=float)), 0)

    def _low_rank_solve(self, benefits: np.ndarray, beta: float, own: np.ndarray) -> np.ndarray:
        """Woodbury's identity."""
        scaled, pull = sparse.csr_array(self.shares.multiply(1 / own)), beta * self.counts
        system = np.eye(len(pull)) - pull @ (self.shares.T @ scaled).toarray()
        felt = np.linalg.lstsq(system, pull @ (scaled.T @ benefits))[0]
        actions = benefits / own
        for start, stop in row_blocks(*actions.shape):
            actions[start:stop] += scaled[start:stop] @ felt
        return actions

    def _sparse_solve(self, benefits: np.ndarray, beta: float, own: np.ndarray) -> np.ndarray:
        def system(values: np.ndarray) -> np.ndarray:
            return np.asarray(own * values - beta * self.product(values))

        actions = np.empty(benefits.shape)
        for start, stop in row_blocks(benefits.shape[1], len(benefits)):
            search = conjugate.solve_on_host(system, benefits[:, start:stop], _RESIDUAL)
            actions[:, start:stop] = search.solution
        return actions


def on_steps(shares: np.ndarray) -> np.ndarray:
    """Values from 0 to 1, rounded so that their sums move by no more than one of them does."""
    return np.asarray(np.rint(shares / _SUM_STEP) * _SUM_STEP)


# Degrees, and tie counts between classes.


@dataclass(frozen=True)
class BlockModel:
    """Users in classes, and classes in sides, towards each of which a user has a degree.

    There is one side, or a periphery and a core, or a side for each class if they are communities.
    """

    classes: np.ndarray  # of each user
    sides: np.ndarray  # of each class
    degrees: np.ndarray  # users × sides
    counts: np.ndarray  # classes × classes: ends of ties, so that a row adds up to its degrees
    doubt: np.ndarray  # the variance of each user's degree
    quantiles: np.ndarray  # as in `Degrees`

    def expected(self) -> ExpectedGraph:
        """A pair gets its classes' count times each user's share of their class's ties that way."""
        (users, sides), classes = self.degrees.shape, len(self.sides)
        parts = self.degrees / (_members(self.classes).T @ self.degrees)[self.classes]
        columns = self.classes[:, None] * sides + np.arange(sides)
        starts = np.arange(users + 1) * sides
        shares = sparse.csr_array(
            (parts.ravel(), columns.ravel(), starts), (users, classes * sides)
        )
        counts, (own, other) = np.zeros((classes * sides,) * 2), np.indices(self.counts.shape)
        counts[own * sides + self.sides[other], other * sides + self.sides[own]] = self.counts
        return ExpectedGraph(shares, counts, self.doubt)

    def ends(self) -> np.ndarray:
        """Users × classes: ties that add up to the counts and `quantiles`, by repeated scaling."""
        degrees = self.quantiles if self.quantiles.any() else np.ones(len(self.classes))
        degrees = np.minimum(degrees * (self.counts.sum() / degrees.sum()), len(degrees) - 1)
        ends, members = self.degrees[:, self.sides], _members(self.classes).T
        for _ in range(_FITTING_ROUNDS):
            ends *= (self.counts / (members @ ends + _TINY))[self.classes]
            np.clip(ends, _TINY, np.bincount(self.classes), out=ends)
            ends *= (degrees / ends.sum(axis=1))[:, None]
        return ends


@dataclass(frozen=True)
class BlockNoise:
    """The Laplace noise of each stage. Their epsilons add up to the release's."""

    on_degrees: Noise
    on_sides: Noise | None  # on each user's ties into the core and into the periphery
    on_counts: Noise

    @classmethod
    def calibrated(
        cls, epsilon: float, users: int, sampler: str | None, *, two_rounds: bool = False
    ) -> "BlockNoise":
        """A tie is in two users' degrees, and in one count."""
        first, second = _TWO_ROUNDS if two_rounds else _ONE_ROUND
        rest = 1 - first - second - 1e-12  # so that rounding cannot take the sum past ε
        return cls(
            laplace(first * epsilon, 2.0, users, sampler),
            laplace(second * epsilon, 2.0, users, sampler) if second else None,
            laplace(rest * epsilon, 1.0, min(math.comb(users, 2), MOST_TIES), sampler),
        )

    def card_fields(self) -> dict[str, Any]:
        """What a `Card` says about this noise. Its `scale` is that of the degrees."""
        stages = {"degree": self.on_degrees, "side": self.on_sides, "count": self.on_counts}
        scales = {f"{name}_scale": noise.scale for name, noise in stages.items() if noise}
        return self.on_degrees.card_fields() | {"sensitivity": 2.0, "parameters": scales}

    def measure(self, weights: sparse.csr_array, entropy: Entropy) -> BlockModel:
        """One draw, on symmetric weights that have been through `on_steps`."""
        users = weights.shape[0]
        noisy = self.on_degrees.using(entropy).add(weights @ np.ones(users))
        found = likely_degrees(noisy, self.on_degrees.deviation)
        sides, degrees, doubt = np.zeros(users, int), found.mean[:, None] + _TINY, found.variance
        totals = [(noisy.sum(), users * self.on_degrees.deviation**2)]
        reach = degrees[:, 0]
        if self.on_sides is not None:
            is_even = found.quantiles.std() < _EVEN_BELOW * found.quantiles.mean()
            sides = _cut(noisy, reach, 1 if is_even else 2)
            table = self.on_sides.using(entropy).add((weights @ _members(sides)).toarray())
            totals.append((table.sum(), table.size * self.on_sides.deviation**2))
            degrees, doubt = _side_degrees(table, sides, self.on_sides.deviation)
            whole, members = degrees.sum(axis=1), _members(sides).T
            reach = degrees @ (members @ whole**2 / (members @ whole))  # walks of two steps
        wanted = math.sqrt(degrees.sum() / 2 / self.on_counts.scale / _TIES_PER_COUNT)
        classes = _classes(reach, sides, int(min(wanted, _MOST_CLASSES)))
        members = _members(classes)
        counts = noisy_counts(weights, classes, self.on_counts.using(entropy))
        variances = self.on_counts.deviation**2 * (1 + 3 * np.eye(len(counts)))
        totals.append((counts.sum(), 2 * (counts.size + len(counts)) * self.on_counts.deviation**2))
        class_sides = np.zeros(len(counts), int)
        class_sides[classes] = sides
        prior = _chung_lu(members.T @ degrees, class_sides)
        counts = _shrunk(counts, variances, prior, min(_pooled(totals), users * (users - 1.0)))
        return BlockModel(classes, class_sides, degrees, counts, doubt, found.quantiles)


def noisy_counts(weights: sparse.csr_array, classes: np.ndarray, noise: Noise) -> np.ndarray:
    """The ends of ties between each two classes that have users. A tie is in one noisy count."""
    members = _members(np.unique(classes, return_inverse=True)[1])
    ends = (members.T @ (weights @ members)).toarray()
    upper = np.triu_indices(len(ends))
    inside = np.where(upper[0] == upper[1], 2, 1)  # a tie within a class has both ends there
    counts, ties = np.zeros(ends.shape), np.minimum(ends[upper] / inside, noise.magnitude)
    counts[upper] = counts[upper[::-1]] = inside * noise.add(ties)
    return counts


def _members(groups: np.ndarray) -> sparse.csr_array:
    """Users × groups, with a 1 for each user."""
    return sparse.csr_array((np.ones(len(groups)), groups, np.arange(len(groups) + 1)))


def _cut(keys: np.ndarray, masses: np.ndarray, count: int) -> np.ndarray:
    """At most `count` groups of about equal mass, numbered by rising key. Equal keys share one."""
    rows = np.unique(keys, return_inverse=True)[1]
    mass = np.bincount(rows, masses)
    groups = np.minimum((np.cumsum(mass) - mass / 2) / mass.sum() * count, count - 1).astype(int)
    return np.asarray(np.unique(groups, return_inverse=True)[1][rows])


def _classes(reach: np.ndarray, sides: np.ndarray, count: int) -> np.ndarray:
    classes, each = np.full(len(sides), -1), max(count // (sides.max() + 1), 1)
    for side in range(sides.max() + 1):
        own = sides == side
        classes[own] = classes.max() + 1 + _cut(reach[own], reach[own], each)
    return classes


def _side_degrees(
    table: np.ndarray, sides: np.ndarray, deviation: float
) -> tuple[np.ndarray, np.ndarray]:
    """Posterior means, and each row's variance, with priors by core and periphery."""
    degrees, doubt = np.empty(table.shape), np.zeros(len(table))
    for own, other in np.ndindex(table.shape[1], table.shape[1]):
        found = likely_degrees(table[sides == own, other], deviation)
        degrees[sides == own, other] = found.mean + _TINY
        doubt[sides == own] += found.variance
    return degrees, doubt


def _chung_lu(masses: np.ndarray, sides: np.ndarray) -> np.ndarray:
    """The share of all ends that each pair of classes has, if ends meet at random."""
    between = _members(sides).T @ masses
    towards = (masses / between[sides])[:, sides]
    counts = towards * towards.T * (between + between.T)[np.ix_(sides, sides)]
    return np.asarray(counts / counts.sum())


def _pooled(totals: list[tuple[float, float]]) -> float:
    """One estimate from several, each with its variance; 0 if noise could explain it."""
    values, variances = np.transpose(totals)
    total = float(np.average(values, weights=1 / variances))
    return total if total > 3 / math.sqrt(np.sum(1 / variances)) else 0.0


def _shrunk(
    noisy: np.ndarray, variances: np.ndarray, shares: np.ndarray, total: float
) -> np.ndarray:
    """Posterior mean counts with this total, averaged over how far they may stray from `shares`."""
    prior = total * shares
    spreads = _SPREADS * prior**2 + prior
    misfits = np.triu(np.log(spreads + variances) + (noisy - prior) ** 2 / (spreads + variances))
    fits = -misfits.sum(axis=(1, 2)) / 2
    trust = np.average(spreads / (spreads + variances), axis=0, weights=np.exp(fits - fits.max()))
    counts = np.maximum(prior + trust * (noisy - prior), 0)
    return np.asarray(counts * (total / counts.sum()) if counts.any() else prior)


# Randomised response on every pair.


@dataclass(frozen=True)
class PairNoise:
    """Randomised response on each pair: 0 or 1, until ε is so large that finer levels are free."""

    response: Response

    @classmethod
    def calibrated(cls, epsilon: float, users: int) -> "PairNoise":
        """Each further level gives a user N / e^ε more false ties."""
        levels = min(1 + _NEGLIGIBLE * math.exp(epsilon) / users, MOST_LEVELS)
        return cls(Response.calibrated(epsilon, max(int(levels), 2)))

    def card_fields(self) -> dict[str, Any]:
        """What a `Card` says about this noise."""
        flip = self.response.changed
        parameters = {"flip": flip, "weight_levels": self.response.levels}
        return {"noise": "randomised response", "scale": flip, "parameters": parameters}

    def measure(self, weights: sparse.csr_array, entropy: Entropy) -> "FlippedGraph":
        """One draw, on symmetric weights from 0 to 1."""
        users, upper, found = weights.shape[0], sparse.triu(weights, 1, format="csr"), []
        for start, stop in row_blocks(users, users, _BLOCK_CELLS):
            reports = self.response.report(upper[start:stop, start:].toarray(), entropy)
            rows, columns = np.divmod(np.flatnonzero(reports), users - start)
            cells = np.array([start + rows, start + columns, reports[rows, columns]])
            found.append(cells[:, rows < columns])
        first, second, levels = np.concatenate(found, axis=1)
        return FlippedGraph(
            users, first, second, levels * self.response.step, self.response.changed
        )


@dataclass(frozen=True)
class FlippedGraph:
    """The pairs that were reported as tied."""

    users: int
    first: np.ndarray
    second: np.ndarray
    weights: np.ndarray
    flip: float

    def expected(self) -> ExpectedGraph:
        """Posterior chances, under a prior from the users' degrees and their common friends."""
        users, flip, odds = self.users, self.flip, self.flip / (1 - self.flip)
        shown = self._sums(np.ones(len(self.first)))
        deviation = max(math.sqrt(users * flip * (1 - flip)) / (1 - 2 * flip), 1e-3)
        unbiased = (shown - flip * (users - 1)) / (1 - 2 * flip)
        degrees = likely_degrees(unbiased, deviation, is_laplace=False)
        shares = degrees.mean / math.sqrt(degrees.mean.sum() or 1)
        prior = shares[self.first] * shares[self.second]
        chances = self._posterior(self._with_common_friends(prior))
        most = (1 - odds) * degrees.mean.sum() / 2 + deviation * math.sqrt(users / 2)
        chances = self._balanced(chances, (1 - odds) * degrees.mean, degrees.variance, most)
        # The ties that were flipped away are spread over all pairs by their prior.
        unreported = sparse.csr_array(shares[:, None]), np.array([[odds]])
        return ExpectedGraph(*unreported, np.zeros(users), self._matrix(chances * self.weights))

    def _balanced(
        self, chances: np.ndarray, degrees: np.ndarray, doubt: np.ndarray, most: float
    ) -> np.ndarray:
        """Odds moved until each user's chances add up to their degree, as far as that is the surer
        of the two, and all of them to no more than `most`."""
        slopes, sums = self._sums(chances * (1 - chances)), self._sums(chances)
        trust = np.clip(1 - doubt / (slopes + _LEAST_PRIOR), _LEAST_TRUST, 1)
        goals = sums + trust * (degrees - sums)
        for _ in range(_ROUNDS):
            slopes = self._sums(chances * (1 - chances)) + _DAMPING
            steps = np.clip((goals - self._sums(chances)) / slopes, -1, 1) / 2
            chances = _shifted(chances, steps[self.first] + steps[self.second])
            excess = (chances.sum() - most) / (chances @ (1 - chances) + 1)
            chances = _shifted(chances, -np.clip(excess, 0, 1))
        return chances

    def _sums(self, values: np.ndarray) -> np.ndarray:
        """For each user, over their reported pairs."""
        first, second = (np.bincount(end, values, self.users) for end in (self.first, self.second))
        return first + second

    def _posterior(self, prior: np.ndarray) -> np.ndarray:
        prior = np.clip(prior, _LEAST_PRIOR, _LIKELIEST)
        tied = prior * (1 - self.flip)
        return np.asarray(tied / (tied + (1 - prior) * self.flip))

    def _matrix(self, values: np.ndarray) -> sparse.csr_array:
        upper = sparse.csr_array((values, (self.first, self.second)), (self.users,) * 2)
        return upper + upper.T

    def _with_common_friends(self, prior: np.ndarray) -> np.ndarray:
        """The likeliest mixture of this prior and one in proportion to common friends."""
        chances = self._posterior(prior)
        likely = self._matrix(chances * (chances > _LIKELY))
        likely.eliminate_zeros()
        degrees = likely.sum(axis=1)
        walks = degrees @ degrees - likely.data @ likely.data
        if walks < 1 or np.square(np.diff(likely.indptr), dtype=float).sum() > _MOST_WALKS:
            return prior
        common = np.zeros(len(prior))
        for start, stop in row_blocks(self.users, self.users, 16 * _BLOCK_CELLS):
            if (own := slice(*np.searchsorted(self.first, [start, stop]))).stop > own.start:
                common[own] = (likely[start:stop] @ likely)[
                    self.first[own] - start, self.second[own]
                ]
        common *= 2 * chances.sum() / walks

        def fit(share: float) -> float:
            mixed = np.minimum(prior + share * (common - prior), 1)
            return float(np.log(self.flip + (1 - 2 * self.flip) * mixed).sum())

        return np.asarray(prior + max(np.linspace(0, 0.9, 10), key=fit) * (common - prior))


def _shifted(chances: np.ndarray, log_odds: np.ndarray) -> np.ndarray:
    raised = chances * np.exp(log_odds)
    return np.asarray(raised / (raised + (1 - chances)))


# From noisy degrees to likely ones, under a prior that is fitted to them (empirical Bayes).


@dataclass(frozen=True)
class Degrees:
    """What is believed of each user's degree."""

    mean: np.ndarray
    variance: np.ndarray
    quantiles: np.ndarray  # in the users' order, but spread as widely as the true degrees are


def likely_degrees(noisy: np.ndarray, deviation: float, *, is_laplace: bool = True) -> Degrees:
    """The posterior, given independent noise of this standard deviation on each degree."""
    count, scaled = len(noisy), noisy / deviation
    if scaled.var() <= 1 + 2 * math.sqrt((5 if is_laplace else 2) / count):
        alike = np.full(count, max(float(noisy.mean()), 0.0))  # noise explains all the spread
        return Degrees(alike, np.zeros(count), alike)
    mean, variance, quantiles = scaled.copy(), np.ones(count), scaled.copy()
    if (near := np.flatnonzero(scaled < _CLEAR)).size:
        steps = np.rint(np.maximum(scaled[near], -8) / _STEP)
        seen, rows, counts = np.unique(steps, return_inverse=True, return_counts=True)
        grid = _STEP * np.arange(max(seen[-1], 0) + 2)
        gaps = np.abs(_STEP * seen[:, None] - grid)
        chances = np.exp(-np.minimum(math.sqrt(2) * gaps if is_laplace else gaps**2 / 2, 200))
        prior = _first_guess(scaled, grid)
        for _ in range(_PRIOR_ROUNDS):
            prior = np.maximum(prior * (counts / (chances @ prior) @ chances) / len(near), 1e-30)
        chances *= prior / (chances @ prior)[:, None]
        mean[near] = (chances @ grid)[rows]
        variance[near] = np.clip((chances @ grid**2)[rows] - mean[near] ** 2, 0, 1)
        ranks = (np.arange(len(near)) + 0.5) / len(near)
        spread = np.interp(ranks, np.append(0, np.cumsum(prior)), np.append(0, grid + _STEP / 2))
        quantiles[near[np.argsort(scaled[near], kind="stable")]] = spread
    return Degrees(deviation * mean, deviation**2 * variance, deviation * quantiles)


def _first_guess(scaled: np.ndarray, grid: np.ndarray) -> np.ndarray:
    """The log-normal law with the degrees' mean and variance, on the grid."""
    mean = max(float(scaled.mean()), _STEP / 4)
    spread = math.log1p((scaled.var() - 1) / mean**2)
    below = special.ndtr((np.log((grid + _STEP / 2) / mean) + spread / 2) / math.sqrt(spread))
    return np.asarray(np.diff(below, prepend=0) + _RAREST / (1 + grid) ** 3)
