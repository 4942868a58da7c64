"""Releases of an unweighted graph under edge-DP: EdgeRand, LapGraph and Blocks."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import combinations_with_replacement
from math import comb
from typing import Any

import numpy as np
from scipy import sparse

from netgame.data.arrays import with_data
from netgame.data.graph import Graph
from netgame.errors import InputError
from netgame.limits import require_memory, row_blocks
from netgame.privacy.calibration import replacement_probability
from netgame.privacy.card import Card
from netgame.privacy.mechanism import Draw, Facts, Mechanism, Plan, formal_card
from netgame.privacy.mechanisms.communities import CommunityNoise
from netgame.privacy.mechanisms.fitting import generator
from netgame.privacy.mechanisms.graph_models import BlockModel
from netgame.privacy.noise import laplace
from netgame.privacy.registry import mechanism_option
from netgame.privacy.sampler import Entropy, bernoulli, system_entropy, uniform_integers

_COUNT_SHARE = 0.01  # of LapGraph's epsilon
_BYTES_PER_TIE = 250
_DROWNED_ABOVE = 100.0  # false ties for each user
_BLOCKS_DROWNED_ABOVE = 50.0  # the noise scale of a degree
_MOST_USERS = 300_000  # for EdgeRand and LapGraph, which draw for every pair
_ROUNDS = 8  # of pairing the ends that found no partner, or the same one twice
_LEAST_HUB, _HUB_SHARE = 8, 0.05  # a hub's ties to a class: in all, and for each of its users
_PULL = 1.5  # a hub picks partners by this power of their free ends, lest other hubs be left short


@dataclass(frozen=True, kw_only=True, repr=False)
class EdgeRand(Mechanism):
    """Each pair of users is flipped between tied and untied with probability 1 / (1 + e^ε).

    Args:
        epsilon: The privacy loss for one tie.
        unit: "edge", which is its only one.

    Examples:
        >>> ng.release(friends, ng.EdgeRand(epsilon=5), ids_are_public=True).card
        Card(edgerand: epsilon 5, delta 0, unit edge)
    """

    name = "edgerand"
    epsilon: float | None = None
    unit: str | None = None

    def plan(self, facts: Facts) -> Plan:
        """Randomised response on every pair."""
        self.expect(("epsilon",), ("unit",))
        pairs = _pair_count(facts)
        flip = replacement_probability(self.given()["epsilon"], 2) / 2
        require_memory(
            _BYTES_PER_TIE * flip * pairs,
            f"Holding the {flip * pairs:,.0f} false ties of this epsilon",
            f"Use {mechanism_option('lapgraph')}, which stays sparse, or a larger epsilon.",
        )

        def draw(graph: Graph, entropy: Entropy = system_entropy) -> Graph:
            flipped = [
                cells[tied ^ bernoulli(flip, tied.shape, entropy)]
                for cells, tied in _pair_blocks(graph)
            ]
            return _graph_of(np.concatenate(flipped), graph)

        card = _edge_card(self, scale=flip, noise="randomised response")
        drowned = flip * (facts.users - 1) > _DROWNED_ABOVE
        return Plan(card, lambda graph: partial(draw, graph), 1.0, drowned)


@dataclass(frozen=True, kw_only=True, repr=False)
class LapGraph(Mechanism):
    """Laplace noise on every pair; about as many of the highest are kept as there are ties.

    Args:
        epsilon: The privacy loss for one tie.
        unit: "edge", which is its only one.
        sampler: "grid", which is the default, or "opendp", which is slow.

    Examples:
        >>> ng.release(friends, ng.LapGraph(epsilon=5), ids_are_public=True).card
        Card(lapgraph: epsilon 5, delta 0, unit edge)
    """

    name = "lapgraph"
    epsilon: float | None = None
    unit: str | None = None
    sampler: str | None = None

    def plan(self, facts: Facts) -> Plan:
        """Count the ties under 1% of ε, and keep that many of the highest pairs under the rest."""
        self.expect(("epsilon",), ("unit", "sampler"))
        epsilon, pairs = self.given()["epsilon"], _pair_count(facts)
        # The shares fall just short of the whole, so that rounding cannot take their sum past it.
        for_count, for_pairs = epsilon * _COUNT_SHARE, epsilon * (1 - _COUNT_SHARE - 1e-12)
        count_noise = laplace(for_count, 1.0, pairs, self.sampler)
        noise = laplace(for_pairs, 1.0, 1.0, self.sampler)
        require_memory(
            _BYTES_PER_TIE * min(pairs, 10 * count_noise.scale),
            "Holding the false ties that the noisy count may ask for",
            "Use a larger epsilon.",
        )

        def draw(graph: Graph, entropy: Entropy = system_entropy) -> Graph:
            noisy_count = count_noise.using(entropy).add(np.array([float(graph.tie_count)]))[0]
            count = int(np.clip(np.rint(noisy_count), 0, pairs))
            kept, scores = np.empty(0, np.int64), np.empty(0)
            for cells, tied in _pair_blocks(graph):
                kept = np.concatenate([kept, cells])
                scores = np.concatenate([scores, noise.using(entropy).add(tied.astype(np.float64))])
                best = _highest(scores, count, entropy)
                kept, scores = kept[best], scores[best]
            return _graph_of(kept, graph)

        parameters = {"count_scale": count_noise.scale}
        card = _edge_card(self, sensitivity=1.0, parameters=parameters, **noise.card_fields())
        # A tie is e^ε times likelier to be kept than another pair, so few among many pairs drown.
        drowned = facts.users * np.exp(-for_pairs) > _DROWNED_ABOVE
        return Plan(card, lambda graph: partial(draw, graph), 1.0, drowned)


@dataclass(frozen=True, kw_only=True, repr=False)
class Blocks(Mechanism):
    """A made-up graph, drawn from noisy degrees, communities and tie counts between them.

    Args:
        epsilon: The privacy loss for one tie.
        unit: "edge", which is its only one.
        sampler: "grid", which is the default, or "opendp", which is slow.

    Examples:
        >>> ng.release(friends, ng.Blocks(epsilon=1), ids_are_public=True).card
        Card(blocks: epsilon 1, delta 0, unit edge)
    """

    name = "blocks"
    epsilon: float | None = None
    unit: str | None = None
    sampler: str | None = None

    def plan(self, facts: Facts) -> Plan:
        """Measure a block model, and draw from it. The cost grows with the ties, not the pairs."""
        self.expect(("epsilon",), ("unit", "sampler"))
        if facts.users < 2:
            raise InputError("A tie needs two users, and fewer are listed. Check the id list.")
        noise = CommunityNoise.calibrated(self.given()["epsilon"], facts.users, self.sampler)
        false_ties = 40 * noise.if_mixed.on_counts.scale
        require_memory(
            _BYTES_PER_TIE * min(comb(facts.users, 2), false_ties),
            "Holding the false ties that the noisy counts may ask for",
            "Use a larger epsilon.",
        )

        def prepare(graph: Graph) -> Draw:
            ties = with_data(graph.weights, np.ones(graph.weights.nnz))

            def draw(entropy: Entropy = system_entropy) -> Graph:
                return _graph_of(_made_up_ties(noise.measure(ties, entropy), entropy), graph)

            return draw

        card = _edge_card(self, **noise.card_fields()).admitting(
            "About how many ties each user has, and to which communities: showing that is the "
            "release's purpose. In a dense community, that lets an attacker guess many ties."
        )
        drowned = noise.if_sparse.on_degrees.scale > _BLOCKS_DROWNED_ABOVE
        return Plan(card, prepare, 1.0, drowned)


def _edge_card(mechanism: Mechanism, **fields: Any) -> Card:
    return formal_card(
        mechanism,
        input="graph",
        unit="edge",
        protects="Whether any one pair of users is tied. The ties' weights are ignored.",
        not_protected=(
            "A person as a whole: their epsilon is this one times their number of ties.",
            "What other ties suggest about a pair, such as many common friends.",
        ),
        **fields,
    )


def _pair_count(facts: Facts) -> int:
    if not 2 <= facts.users <= _MOST_USERS:
        raise InputError(
            f"A graph release takes 2 to {_MOST_USERS:,} users, not {facts.users:,}. "
            "Check the id list, or release a part of the graph."
        )
    return comb(facts.users, 2)


def _pair_blocks(graph: Graph) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """(cell numbers i·N + j, whether each is a tie) for all pairs i < j."""
    users = len(graph.users)
    for start, stop in row_blocks(users - 1, users):
        cells = np.flatnonzero(np.arange(start, stop)[:, None] < np.arange(users))
        tied = graph.weights[start:stop].astype(bool).toarray().ravel()[cells]
        yield cells + start * users, tied


def _highest(scores: np.ndarray, count: int, entropy: Entropy) -> np.ndarray:
    """Positions of the `count` highest scores. Equal ones are chosen among at random."""
    if not 0 < count < len(scores):
        return np.arange(min(count, len(scores)))
    cut = np.partition(scores, -count)[-count]
    above, level = np.flatnonzero(scores > cut), np.flatnonzero(scores == cut)
    lots = uniform_integers(2**62, len(level), entropy)
    return np.concatenate([above, level[np.argsort(lots)[: count - len(above)]]])


def _graph_of(cells: np.ndarray, like: Graph) -> Graph:
    users = len(like.users)
    upper = sparse.coo_array((np.ones(len(cells)), np.divmod(cells, users)), (users, users))
    return Graph(upper + upper.T, like.users, positional=like.positional)


def _made_up_ties(model: BlockModel, entropy: Entropy) -> np.ndarray:
    """The cell numbers i·N + j, with i < j, of a random graph that fits the model."""
    random, users = generator(entropy), len(model.classes)
    totals = np.cumsum(model.ends(), axis=1) + random.random((users, 1))
    wanted = np.diff(totals.astype(np.int64), prepend=0)
    members = [np.flatnonzero(model.classes == own) for own in range(len(model.counts))]
    cells, left = [], np.zeros(users, np.int64)
    for own, other in combinations_with_replacement(range(len(members)), 2):
        ways = [(own, other)] if own == other else [(own, other), (other, own)]
        group = np.concatenate([members[one] for one, _ in ways])
        ends = np.concatenate([wanted[members[one], towards] for one, towards in ways])
        pairs = group[_paired(ends, None if own == other else len(members[own]), random)]
        cells.append(pairs.min(axis=0) * users + pairs.max(axis=0))
        left[group] += ends
    pairs = _paired(left, None, random)  # what found no room may go anywhere
    return _distinct(np.concatenate([*cells, pairs.min(axis=0) * users + pairs.max(axis=0)]))


def _paired(ends: np.ndarray, split: int | None, random: np.random.Generator) -> np.ndarray:
    """2 × ties: distinct pairs of positions, across any `split`. They are taken out of `ends`."""
    count, everyone = len(ends), np.arange(len(ends))
    sides = [everyone] if split is None else [everyone[:split], everyone[split:]]
    found = [np.empty(0, np.int64)]

    # Random pairing would often give a hub the same partner twice, so hubs choose first.
    for hub in np.argsort(-ends)[: np.count_nonzero(ends >= _LEAST_HUB)]:
        others = sides[-1] if hub < len(sides[0]) else sides[0]
        if (asked := ends[hub]) >= max(_LEAST_HUB, _HUB_SHARE * len(others)):
            ends[hub] = 0
            others = others[ends[others] > 0]
            lots = random.exponential(size=len(others)) / ends[others] ** _PULL
            partners = others[np.argsort(lots)[:asked]]
            ends[partners] -= 1
            ends[hub] = len(partners) - asked  # negative until the end, so that nobody picks them
            found.append(np.minimum(hub, partners) * count + np.maximum(hub, partners))

    cells = np.empty(0, np.int64)
    for _ in range(_ROUNDS):
        stubs = [random.permutation(np.repeat(side, np.maximum(ends[side], 0))) for side in sides]
        first, second = (stubs[0][::2], stubs[0][1::2]) if split is None else stubs
        first, second = first[: len(second)], second[: len(first)]
        new = (np.minimum(first, second) * count + np.maximum(first, second))[first != second]
        new = _distinct(new)
        places = np.searchsorted(cells, new)
        fresh = np.append(cells, -1)[places] != new
        cells = np.insert(cells, places[fresh], new[fresh])
        ends -= np.bincount(np.concatenate(np.divmod(new[fresh], count)), minlength=count)
    np.abs(ends, out=ends)
    return np.array(np.divmod(np.concatenate([*found, cells]), count))


def _distinct(cells: np.ndarray) -> np.ndarray:
    """Sorted. On millions of integers `np.unique` takes many times as long."""
    cells = np.sort(cells)
    return np.asarray(cells[np.diff(cells, prepend=-1) != 0])
