"""A made-up game or graph under node-DP: what `Synthetic` runs on a game or a graph.

`Ties` and `Benefits` hold all that is private, in whole numbers, and are seen only through
`Stages.measure`. The rest fits degrees and benefits to the noisy answers, and so costs no privacy.
docs/methods/guarantees.md has the proof.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from netgame.data.graph import Graph
from netgame.data.table import Actions
from netgame.errors import InputError
from netgame.game.game import QuadraticGame
from netgame.limits import require_memory
from netgame.options import option
from netgame.privacy.card import Card
from netgame.privacy.chung_lu import equilibrium, likely_rho
from netgame.privacy.mechanism import Draw, Facts, Mechanism, Plan, formal_card
from netgame.privacy.mechanisms.domain import clipped
from netgame.privacy.mechanisms.fitting import generator, made_up_names
from netgame.privacy.mechanisms.shrinkage import shrunk_means
from netgame.privacy.noise import Noise, laplace
from netgame.privacy.sampler import Entropy, system_entropy

ONE = 2**20  # steps in a tie of the largest weight, and in the range of the benefits
_MOST_SUM = 2**31  # a sum is cut to this, so that float64 holds its every step
# Shares of ε. A game's benefits, or a graph's count of users, get the last fifth.
_TOTAL_SHARES, _BANDS_SHARE, _COUNT_SHARE = (0.03, 0.05), 0.72, 0.2
_LEVEL_SHARE, _SPREAD_SHARE, _GAMES_SHARE = 0.12, 0.05, 0.03
_FIRST_CAP, _LEAST_CAP, _MOST_CAP = 16, 4, 2**20
_CAP_PER_ROOT = 1.1  # the cap over √(ε × the ends of ties)
_BEYOND = 2.0  # made-up degrees reach this many caps, since hubs lost ties to the cap
_LIGHTEST = 1 / 64  # the least degree in a game, whose ties may be light or absent
_POINTS, _BUMPS, _BUMP_SIZE = 64, 8, 0.5  # of the law of log degrees
_PAIRING_ROUNDS = 20
_TINY = 1e-6

_OTHERS = (
    "What the ties among other people, and their benefits, say about a person. The guarantee "
    "assumes that those stay the same when the person is taken out."
)
_GROUPS = "A group of m people, who are protected together only at m times epsilon."
_OF_A_GAME = (
    "Beta, and the number and names of the games, which are public. The guarantee is void if beta "
    "or the benefits were computed from the true graph or from observed actions.",
    "A person whose leaving would take other people's rows of benefits away too. That happens if "
    "only people with a tie have a row, and someone's only tie is to that person.",
)


def plan_game(mechanism: Mechanism, facts: Facts) -> Plan:
    """The card needs only the games and beta: the number of players is measured like the rest."""
    mechanism.expect(("epsilon", "benefit", "weight", "rho"), ("unit", "benefit_min"))
    games, beta, given = facts.items, facts.beta, mechanism.given()
    assert beta is not None
    if not games:
        raise InputError(
            "The games' names would come from the records of benefits, where one that a single "
            f"person has shows that they are there. List the games with {option('items')}, or "
            "give the benefits as a table with a column for each game."
        )
    epsilon, heaviest, high = given["epsilon"], given["weight"], given["benefit"]
    low = given.get("benefit_min", -high)
    _require_room(epsilon, 40 * games)
    card = _card(
        mechanism,
        input="game",
        protects="Any one person, with all their ties and benefits, and whether they are in the "
        "game at all (node-DP). The players are made up.",
        not_protected=(_OTHERS, _GROUPS, *_OF_A_GAME),
        parameters={"beta": beta},
        transform=facts.transform,
    )

    def prepare(game: QuadraticGame) -> Draw:
        first, second, weights = game.graph.edges()
        shares = clipped(weights, 0, heaviest, "tie weights") / heaviest
        ties = Ties.of(first, second, _steps(shares))
        values = clipped(game.benefits.to_numpy(), low, high, "benefits")
        benefits, items = Benefits(_steps((values - low) / (high - low))), game.benefits.items

        def draw(entropy: Entropy = system_entropy) -> Actions:
            random, stages = generator(entropy), Stages(epsilon, entropy)
            bands = measured_bands(ties, stages)
            made = low + (high - low) * measured_tastes(benefits, stages).drawn(random)
            degrees, doubt = bands.fitted(len(made), _LIGHTEST, bands.structural_cutoff)
            rho = likely_rho(degrees, doubt, beta * heaviest, given["rho"])
            actions = equilibrium(random.permutation(degrees), made, beta * heaviest, rho)
            return Actions(actions, made_up_names(len(made)), items, transform=facts.transform)

        return draw

    return Plan(card, prepare)


def plan_graph(mechanism: Mechanism, facts: Facts) -> Plan:
    """The same degrees, with every tie as 1. Users without a tie do not count."""
    mechanism.expect(("epsilon",), ("unit",))
    epsilon = mechanism.given()["epsilon"]
    _require_room(epsilon, 1000)
    card = _card(
        mechanism,
        input="graph",
        protects="Any one person, with all their ties, and whether they are in the graph at all "
        "(node-DP). The users are made up, and the ties' weights are ignored.",
        not_protected=(_OTHERS.replace(", and their benefits,", ""), _GROUPS),
    )

    def prepare(graph: Graph) -> Draw:
        first, second, _ = graph.edges()
        ties = Ties.of(first, second, np.full(len(first), ONE))

        def draw(entropy: Entropy = system_entropy) -> Graph:
            random, stages = generator(entropy), Stages(epsilon, entropy)
            bands = measured_bands(ties, stages)
            tied = _measured_ends(ties, bands.cap // 4, np.arange(2), stages, _COUNT_SHARE)[0]
            degrees, _ = bands.fitted(max(round(tied), 2), 1.0, math.inf)
            return _paired(random.permutation(degrees), random)

        return draw

    return Plan(card, prepare)


def _card(mechanism: Mechanism, **fields: Any) -> Card:
    """Its `scale` is for a sensitivity of 1 and all of ε. Each stage's follows from that."""
    noise = Stages(mechanism.given()["epsilon"], system_entropy).noise(1, 1.0)
    stated: dict[str, Any] = noise.card_fields() | {"grid": None}  # each stage has its own grid
    return formal_card(mechanism, unit="person", sensitivity=1.0, **stated, **fields)


def _require_room(epsilon: float, bytes_each: int) -> None:
    require_memory(
        bytes_each * 400 / epsilon,
        "Holding the made-up people that the noisy count may ask for",
        f"Use a larger {option('epsilon')}.",
    )


def _steps(shares: np.ndarray) -> np.ndarray:
    return np.asarray(np.rint(shares * ONE), dtype=np.int64)


# What is private, and how it is measured.


@dataclass(frozen=True)
class Stages:
    """Laplace noise for one draw. Its stages' shares of ε are fixed, and add up to 1."""

    epsilon: float
    entropy: Entropy

    def noise(self, sensitivity: int, share: float) -> Noise:
        """A little less than the share is spent, so that rounding cannot take the sum past ε."""
        spent = (share - 1e-12) * self.epsilon
        return laplace(spent, float(sensitivity), _MOST_SUM).using(self.entropy)

    def measure(self, steps: np.ndarray, sensitivity: int, share: float) -> np.ndarray:
        """Noisy sums in units of `ONE`, from exact ones that a person moves this far in L1."""
        sums = np.clip(steps, -_MOST_SUM * ONE, _MOST_SUM * ONE) / ONE
        return self.noise(sensitivity, share).add(sums)


@dataclass(frozen=True)
class Ties:
    """Ties in the order of their ends, first < second, with their weights in steps."""

    first: np.ndarray
    second: np.ndarray
    weights: np.ndarray

    @classmethod
    def of(cls, first: np.ndarray, second: np.ndarray, weights: np.ndarray) -> "Ties":
        """The users must be numbered in the canonical order of their ids. Then which of two ties
        comes first follows from their four ids, whoever else is there."""
        order = np.lexsort((second, first))
        return cls(first[order], second[order], weights[order])

    def capped_degrees(self, cap: int) -> np.ndarray:
        """In steps, if each tie in turn gets as much of its weight as both ends have room for.

        Taking a person out moves the others' by no more than `cap` in all.
        """
        degrees, most = np.zeros(self.second.max(initial=-1) + 1, np.int64), cap * ONE
        for ends in (self.first, self.second):
            np.add.at(degrees, ends, self.weights)
        # A tie between two users who never run out of room keeps its weight, and affects no other.
        is_tight = (degrees[self.first] > most) | (degrees[self.second] > most)
        tight = (part[is_tight].tolist() for part in (self.first, self.second, self.weights))
        room, lost = [most] * len(degrees), []
        for one, other, weight in zip(*tight, strict=True):
            kept = min(weight, room[one], room[other])
            room[one] -= kept
            room[other] -= kept
            lost.append(weight - kept)
        for ends in (self.first, self.second):
            np.subtract.at(degrees, ends[is_tight], np.array(lost, np.int64))
        return degrees

    def ends_by_band(self, cap: int, edges: np.ndarray) -> np.ndarray:
        """How much of the capped degrees lies between each two edges, in steps.

        A person moves these by `cap + edges[-1]` at most: the others' degrees, and their own.
        """
        degrees = self.capped_degrees(cap)
        return np.diff([np.minimum(degrees, edge * ONE).sum() for edge in edges.tolist()])


@dataclass(frozen=True)
class Benefits:
    """Players × games, in steps from 0 to `ONE`.

    Each method sums one vector a player. Its bound holds for a row that is taken out, and also for
    one that is left behind with other values, as in a matrix without ids.
    """

    steps: np.ndarray

    @property
    def levels(self) -> np.ndarray:
        """Each player's mean."""
        return np.asarray(self.steps.sum(axis=1) // self.steps.shape[1])

    def count_and_level(self) -> np.ndarray:
        """(½, level − ½), which a person moves by 1."""
        return np.array([len(self.steps) * (ONE // 2), (self.levels - ONE // 2).sum()])

    def spreads(self, mean: float) -> np.ndarray:
        """(|level − mean|, twice the variance of their row), each cut to ½, so likewise by 1."""
        levels = self.levels
        squares = (np.square(self.steps - levels[:, None]) // ONE).sum(axis=1)
        terms = np.abs(levels - round(mean * ONE)), 2 * squares // self.steps.shape[1]
        return np.array([np.minimum(term, ONE // 2).sum() for term in terms])

    def by_game(self) -> np.ndarray:
        """Each benefit less ½, which a person moves by the number of games."""
        return np.asarray((self.steps - ONE // 2).sum(axis=0))


def _measured_ends(
    ties: Ties, cap: int, edges: np.ndarray, stages: Stages, share: float
) -> np.ndarray:
    return stages.measure(ties.ends_by_band(cap, edges), cap + int(edges[-1]), share)


def measured_bands(ties: Ties, stages: Stages) -> "Bands":
    """Two noisy totals choose the cap, and bands that double in width then hold the degrees."""
    cap, total = _FIRST_CAP, 0.0
    for share in _TOTAL_SHARES:
        total = max(total, _measured_ends(ties, cap, np.array([0, cap]), stages, share)[0])
        wanted = _CAP_PER_ROOT * math.sqrt(stages.epsilon * total)
        cap = int(np.clip(wanted, _LEAST_CAP, _MOST_CAP))
    edges = cap >> np.arange(cap.bit_length(), -1, -1)
    ends = _measured_ends(ties, cap, edges, stages, _BANDS_SHARE)
    return Bands(edges, ends, stages.noise(2 * cap, _BANDS_SHARE).deviation)


def measured_tastes(benefits: Benefits, stages: Stages) -> "Tastes":
    """The number of players, and their benefits' mean and spread."""
    games = benefits.steps.shape[1]
    half, level = stages.measure(benefits.count_and_level(), 1, _LEVEL_SHARE)
    players = max(round(2 * half), 2)
    mean = float(np.clip(0.5 + level / players, 0, 1))
    apart, doubled = stages.measure(benefits.spreads(mean), 1, _SPREAD_SHARE).clip(0) / players
    means = stages.measure(benefits.by_game(), games, _GAMES_SHARE) / players
    doubt = (stages.noise(games, _GAMES_SHARE).deviation / players) ** 2
    offsets = shrunk_means(means - means.mean(), doubt)
    within = max(doubled / 2 - offsets.var(), 0) * games / max(games - 1, 1) * (games > 1)
    between = math.pi / 2 * apart**2 - within / games  # as if the levels were normal
    return Tastes(players, mean, offsets, between, within)


# What is made up from the noisy answers.


@dataclass(frozen=True)
class Bands:
    """The noisy sum of degrees between each two edges. The last edge is the cap."""

    edges: np.ndarray
    ends: np.ndarray
    deviation: float  # of the noise

    @property
    def cap(self) -> int:
        """The most that a user's degree counted for."""
        return int(self.edges[-1])

    @property
    def structural_cutoff(self) -> float:
        """√Σd. Two users of a larger degree have a Chung–Lu weight above that of any real tie."""
        return math.sqrt(max(self.ends.sum(), self.deviation))

    def fitted(self, users: int, least: float, cutoff: float) -> tuple[np.ndarray, float]:
        """Degrees, and the standard error of their log(Σd² / Σd) by Laplace's approximation.

        They are quantiles of the likeliest law: log-normal, with a tail that may bend to a power
        law and that fades near `cutoff`, and with smooth bumps where the answers ask for them.
        """
        from scipy.optimize import approx_fprime, least_squares

        most = max(min(_BEYOND * self.cap, users - 1), least * (1 + _TINY))
        logs = np.linspace(math.log(least), math.log(most), _POINTS)
        sizes = np.exp(logs)
        parts = users * np.clip(sizes[:, None] - self.edges[:-1], 0, np.diff(self.edges))
        places = np.linspace(0, _BUMPS - 1, _POINTS)[:, None] - np.arange(_BUMPS)
        bumps = _BUMP_SIZE * np.exp(-(places**2) / 2)
        middle = math.log(np.clip(self.ends.sum() / users, least, most)) - 0.5

        def law(scores: np.ndarray) -> np.ndarray:
            """Scores, standard normal beforehand, set the mode, width, tail, cutoff and bumps."""
            width = math.exp(np.clip(0.7 * scores[1], -5, 5))
            gaps = (logs - middle - 2 * scores[0]) / width
            bend = 0.1 * math.exp(np.clip(2 * scores[2], -9, 9)) * (gaps > 0)
            fading = (sizes / cutoff) ** 2 * math.exp(np.clip(-scores[3], -9, 9))
            heights = bumps @ scores[4:] - gaps**2 / (1 + np.sqrt(1 + bend * gaps**2)) - fading
            chances = np.exp(heights - heights.max())
            return np.asarray(chances / chances.sum())

        def misfits(scores: np.ndarray) -> np.ndarray:
            return np.concatenate([(law(scores) @ parts - self.ends) / self.deviation, scores])

        def log_radius(scores: np.ndarray) -> float:
            return math.log(np.average(sizes, weights=law(scores) * sizes))

        fit = least_squares(misfits, np.zeros(4 + _BUMPS), method="lm", max_nfev=500)
        slopes = approx_fprime(fit.x, log_radius)
        doubt = float(np.linalg.norm(slopes @ np.linalg.pinv(fit.jac)))
        chances, ranks = law(fit.x), (np.arange(users) + 0.5) / users
        return np.exp(np.interp(ranks, np.cumsum(chances) - chances / 2, logs)), doubt


@dataclass(frozen=True)
class Tastes:
    """Benefits from 0 to 1, as far as the noisy answers tell."""

    players: int
    mean: float
    offsets: np.ndarray  # of each game from the mean
    between: float  # the variance of the players' own levels
    within: float  # and that of a benefit about its player's level

    def drawn(self, random: np.random.Generator) -> np.ndarray:
        """A level for each player, and their benefits around it."""
        levels = _around(np.full(self.players, self.mean), self.between, random)
        return _around(levels[:, None] + self.offsets, self.within, random)


def _around(means: np.ndarray, variance: float, random: np.random.Generator) -> np.ndarray:
    """Beta variables with these means, and on average this variance if 0 to 1 has room for it."""
    means = means.clip(_TINY, 1 - _TINY)
    share = np.clip(variance / np.mean(means * (1 - means)), _TINY, 0.99)
    return np.asarray(random.beta(means * (1 / share - 1), (1 - means) * (1 / share - 1)))


def _paired(degrees: np.ndarray, random: np.random.Generator) -> Graph:
    """Ends meet at random, and try again if they met their own user, or the same one twice."""
    users, cells = len(degrees), np.empty(0, np.int64)
    wanted = (degrees + random.random(users)).astype(np.int64)
    for _ in range(_PAIRING_ROUNDS):
        ends = random.permutation(np.repeat(np.arange(users), wanted))
        first, second = np.sort(ends[: len(ends) // 2 * 2].reshape(2, -1), axis=0)
        new = np.setdiff1d((first * users + second)[first != second], cells)
        wanted -= np.bincount(np.concatenate(np.divmod(new, users)), minlength=users)
        cells = np.concatenate([cells, new])
    upper = sparse.coo_array((np.ones(len(cells)), np.divmod(cells, users)), (users, users))
    return Graph(upper + upper.T, made_up_names(users))
