"""Finding a graph's communities under edge-DP.

Users take turns. Each joins the class to which they have most ties, by a noisy count of their ties
to those who went before. So a tie is counted once in a pass, and not at both ends. A second pass
runs in the opposite order, and the two counts together give a user's ties to each class. A graph
with too few ties for that, or with no communities, is measured by `BlockNoise` instead.

The ties are seen only inside the argument of `Noise.add`. docs/methods/guarantees.md has the proof.
"""

import math
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import sparse

from netgame.feedback import log
from netgame.privacy.mechanisms.graph_models import (
    MOST_TIES,
    BlockModel,
    BlockNoise,
    likely_degrees,
    noisy_counts,
)
from netgame.privacy.noise import Noise, laplace
from netgame.privacy.sampler import Entropy, random_words

_TOTAL_SHARE, _PASS_SHARE, _COUNT_SHARE = 0.01, 0.465, 0.05  # of ε; the first two are spent twice
# A graph's strength is ε times its mean degree.
_LEAST_STRENGTH = 16.0  # below it the passes find little, and blur the degrees
_AMPLE_STRENGTH = 40.0  # above it they keep the degrees, whatever they find
_LEAST_MODULARITY = 0.18  # after the first pass; a graph without communities gives about 0.15
_FEWEST_CLASSES, _MOST_CLASSES = 4, 16
_BATCHES = 128  # of users who choose at once
_MEMORY = 0.7  # the weight of a user's first pass in their second choice
_TINY = 1e-9
_NO_COMMUNITIES = "The made-up graph keeps degrees, but no communities"


@dataclass(frozen=True)
class CommunityNoise:
    """The Laplace noise of each stage. On every path through them, the epsilons add up to ε."""

    on_totals: Noise  # on the number of ties, and then on that within classes
    on_choices: Noise  # on each user's ties to each class, in each of two passes
    on_counts: Noise  # on the ties between each two classes
    if_sparse: BlockNoise  # in place of all but the first total
    if_mixed: BlockNoise  # in place of the second pass and the counts
    epsilon: float

    @classmethod
    def calibrated(cls, epsilon: float, users: int, sampler: str | None) -> "CommunityNoise":
        """A tie moves one number of each stage, by 1."""
        most_ties = min(math.comb(users, 2), MOST_TIES)
        whole = epsilon * (1 - 1e-12)  # so that rounding cannot take the sum past ε
        return cls(
            laplace(_TOTAL_SHARE * whole, 1.0, most_ties, sampler),
            laplace(_PASS_SHARE * whole, 1.0, users, sampler),
            laplace(_COUNT_SHARE * whole, 1.0, most_ties, sampler),
            BlockNoise.calibrated((1 - _TOTAL_SHARE) * whole, users, sampler),
            BlockNoise.calibrated((_PASS_SHARE + _COUNT_SHARE) * whole, users, sampler),
            epsilon,
        )

    def card_fields(self) -> dict[str, Any]:
        """What a `Card` says about this noise: the scales of all paths, whichever is taken."""
        fields = self.if_sparse.card_fields()
        fields["parameters"] |= {
            "total_scale": self.on_totals.scale,
            "choice_scale": self.on_choices.scale,
            "community_scale": self.on_counts.scale,
            "late_degree_scale": self.if_mixed.on_degrees.scale,
            "late_count_scale": self.if_mixed.on_counts.scale,
        }
        return fields

    def measure(self, ties: sparse.csr_array, entropy: Entropy) -> BlockModel:
        """One draw, on a symmetric matrix of ones with an empty diagonal."""
        users = ties.shape[0]
        random = np.random.default_rng(random_words(4, entropy))  # the proof holds for any order
        total = self._noisy_total(ties.nnz // 2, entropy)
        strength = self.epsilon * 2 * (total - 3 * self.on_totals.scale) / users
        if strength < _LEAST_STRENGTH:
            log.info(f"{_NO_COMMUNITIES}: they need more ties for each user, or a larger epsilon.")
            return self.if_sparse.measure(ties, entropy)

        count = _class_count(strength)
        order, start = random.permutation(users), random.integers(count, size=users)
        noise, unknown = self.on_choices.using(entropy), np.zeros((users, count))
        first = _take_turns(ties, order, start, unknown, noise)
        own, other = (first.classes[ends] for ends in ties.nonzero())
        inside = self._noisy_total(int(np.count_nonzero(own == other)) // 2, entropy)
        modularity = inside / max(total, 1) - first.shares @ first.shares
        if strength < _AMPLE_STRENGTH and modularity < _LEAST_MODULARITY:
            log.info(f"{_NO_COMMUNITIES}: none could be told from the noise at this epsilon.")
            return self.if_mixed.measure(ties, entropy)

        second = _take_turns(ties, order[::-1], first.classes, _MEMORY * first.scores, noise)
        counts = noisy_counts(ties, second.classes, self.on_counts.using(entropy))
        return _model(first, second, counts, order, noise.deviation)

    def _noisy_total(self, ties: int, entropy: Entropy) -> float:
        capped = min(ties, self.on_totals.magnitude)
        return float(self.on_totals.using(entropy).add(np.array([capped]))[0])


@dataclass(frozen=True)
class _Pass:
    """What one pass found. All of it follows from noisy numbers."""

    classes: np.ndarray  # of each user
    table: np.ndarray  # users × classes: noisy ties to those who went before
    scores: np.ndarray  # the same, less what chance would give
    shares: np.ndarray  # each class's share of the ties


def _class_count(strength: float) -> int:
    """More classes hold more communities, but each adds its noise to a user's degree."""
    wanted = min(strength / 4, math.sqrt(2 * max(strength, 0)))
    return round(min(max(wanted, _FEWEST_CLASSES), _MOST_CLASSES))


def _take_turns(
    ties: sparse.csr_array, order: np.ndarray, start: np.ndarray, leaning: np.ndarray, noise: Noise
) -> _Pass:
    """Each user in turn leaves their class in `start` for that of the best score plus `leaning`."""
    (users, count), turns = leaning.shape, np.argsort(order)
    classes, volumes = start.copy(), np.ones(count)
    table, scores = np.empty(leaning.shape), np.empty(leaning.shape)
    # The first batches are the smallest, since all later choices build on theirs.
    cuts = np.unique(np.ceil(users * np.linspace(0, 1, _BATCHES + 1) ** 1.5).astype(int))
    for begin, end in pairwise(cuts):
        batch = order[begin:end]
        rows, friends = ties[batch].nonzero()
        cells = (rows * count + classes[friends])[turns[friends] < begin + rows]
        table[batch] = noisy = noise.add(
            np.bincount(cells, minlength=len(batch) * count).reshape(-1, count)
        )
        degrees = np.maximum(noisy.sum(axis=1), 0)
        scores[batch] = noisy - np.outer(degrees, volumes / volumes.sum())
        classes[batch] = np.argmax(scores[batch] + leaning[batch], axis=1)
        volumes += np.bincount(classes[batch], degrees, count)
    return _Pass(classes, table, scores, volumes / volumes.sum())


def _model(
    first: _Pass, second: _Pass, counts: np.ndarray, order: np.ndarray, deviation: float
) -> BlockModel:
    """Each user's likely ties to each class. `counts` has a row for each class that has users."""
    users, count = first.table.shape
    kept, classes = np.unique(second.classes, return_inverse=True)
    sizes = np.bincount(classes)
    counts = np.clip(counts, _TINY, np.outer(sizes, sizes) - np.diag(sizes) + _TINY)
    sums = first.table.sum(axis=1) + second.table.sum(axis=1)
    found = likely_degrees(sums, deviation * math.sqrt(2 * count), is_laplace=False)
    earlier, later = (_likely_table(one.table, order, deviation) for one in (first, second))
    likely = earlier.sum(axis=1) + later.sum(axis=1)

    # The first pass counted friends by classes that some have since left. Each is put where such
    # users went, the more so where the counting user's class has many ties.
    moves, counted = np.full((count, len(kept)), _TINY), 1 - np.argsort(order) / users
    np.add.at(moves, (first.classes, classes), likely * counted)
    degrees = later[:, kept]
    for own, row in enumerate(counts / counts.sum(axis=0)):
        chances = moves * row
        degrees[classes == own] += earlier[classes == own] @ (
            chances / chances.sum(axis=1)[:, None]
        )

    quantiles = np.empty(users)
    quantiles[np.lexsort((sums, likely))] = np.sort(found.quantiles)
    return BlockModel(classes, np.arange(len(kept)), degrees, counts, found.variance, quantiles)


def _likely_table(noisy: np.ndarray, order: np.ndarray, deviation: float) -> np.ndarray:
    """Posterior means, with a prior for each quarter of the order: later users count more ties."""
    table = np.empty(noisy.shape)
    for part in np.array_split(order, min(4, len(order))):
        table[part] = likely_degrees(noisy[part].ravel(), deviation).mean.reshape(len(part), -1)
    return table + _TINY
