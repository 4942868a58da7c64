"""What luck can explain: a permutation test of the whole panel, and 95% intervals.

The bootstrap resamples users, since pairs that share a user are not independent.

The permutation test asks whether the best estimator, at its best length of list, could be luck. It
gives the true ties to permuted users many times. Every step treats all permutations alike, the
identity too. So if the table says nothing about the ties, the identity's rank is uniform, however
many estimators and lengths are tried and however uneven the users are. That is exact for one scope
of users. Several scopes, such as the calibrated attacker's, are permuted apart, and the level is
then measured and not proved. On a large table the test scores only a sample of the ties, and counts
all of them in each estimator's top list.
"""

from collections.abc import Callable, Iterator
from copy import copy, deepcopy
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.special import stdtrit, xlogy

from netgame.audit.metrics import Curve, Figures, measure
from netgame.audit.scope import Scope
from netgame.data.ids import canonical_order
from netgame.data.ranking import Pairs, Scorer, TopList
from netgame.limits import row_blocks

Weighted = tuple[Pairs, np.ndarray]  # some pairs, and how many each stands for
ResampledSums = Callable[[np.ndarray, int, Pairs, np.ndarray], np.ndarray]  # `_resampled_sums`

_CACHED_CELLS = 400_000
_FINE = 500  # levels that a resample keeps apart; below them a group spans 1/500 of its depth
_MOST_PAIRS, _FEWEST_PERMUTATIONS = 4_000_000, 20
_SAMPLED_TIES, _OF_A_LARGE_TABLE = 5000, 100  # ties, and permutations of them
_LENGTHS = 24  # of the lists that the test tries
_DECISIVE = 10.0  # standard deviations


class PermutationTest:
    """Each permutation's best test statistic so far. The first is the identity."""

    def __init__(
        self, everyone: Scope, permutations: int, seed: int, is_large: bool = False
    ) -> None:
        fewest = _FEWEST_PERMUTATIONS
        affordable = _MOST_PAIRS // everyone.tie_count // fewest * fewest
        count = max(fewest, min(permutations, _OF_A_LARGE_TABLE if is_large else affordable))
        self._best, self._is_large = np.full(count, -np.inf), is_large
        self._random = np.random.default_rng([seed, 1])
        self._permuted: dict[Scope, np.ndarray] = {}
        self._before: dict[Scope, np.random.Generator] = {}  # to draw its permutations again

    @property
    def p_value(self) -> float:
        """The share of permutations that score at least as well as the true ties."""
        return float((self._best >= self._best[0]).mean())

    def add(self, scorer: Scorer, scope: Scope, top: TopList | None = None) -> None:
        """Take in a ranking that was made without the ties of `scope`, and any list of its best."""
        second, first = np.sort(self._best)[-2:]
        if first > max(_DECISIVE, 2 * second):  # whichever permutation leads, so stopping is fair
            return
        if scope not in self._permuted:
            self._permuted[scope] = self._permuted_ties(scope)
        i, j = (self._permuted[scope][:, end].ravel() for end in (0, 1))
        parts = [scorer.pairs(i[a:b], j[a:b]) for a, b in row_blocks(len(i), 1, _CACHED_CELLS)]
        scores = np.concatenate(parts).reshape(len(self._best), -1)
        self._best = np.maximum(self._best, _test_statistics(scores))
        if top is not None and len(top.cells) > 1:
            self._best = np.maximum(self._best, self._list_statistics(top, scope))

    def _permuted_ties(self, scope: Scope) -> np.ndarray:
        """Permutations × 2 × ties: the two users of each tie."""
        ties = np.array(scope.ties)
        if self._is_large and scope.tie_count > _SAMPLED_TIES:
            ties = self._random.choice(ties, _SAMPLED_TIES, replace=False, axis=1)
        self._before[scope] = deepcopy(self._random)
        places = self._permutations(scope, self._random)
        return np.array([np.sort(place[ties], axis=0) for place in places])

    def _list_statistics(self, top: TopList, scope: Scope) -> np.ndarray:
        """A z-score for each permutation: how many of all its ties lead this list."""
        i, j = np.divmod(top.cells[np.argsort(-top.scores, kind="stable")], len(top.members))
        lengths = np.unique(np.geomspace(2, len(i), _LENGTHS).astype(int))
        hits, source = [], np.arange(len(top.members), dtype=np.int32)
        for place in self._permutations(scope, deepcopy(self._before[scope])):
            source[place] = np.arange(len(place))
            hits.append(np.cumsum(~scope.are_non_ties(source[i], source[j]))[lengths - 1])
        return _standardised(np.array(hits), lengths)

    def _permutations(self, scope: Scope, random: np.random.Generator) -> Iterator[np.ndarray]:
        """Where each user's ties go, in each permutation."""
        order = canonical_order(scope.truth.users)
        users, place = order[scope.members[order]], np.arange(len(order), dtype=np.int32)
        for _ in self._best:
            yield place
            place[users] = random.permutation(users)


def signed_root_deviance(
    hits: np.ndarray, tries: np.ndarray | int, chance: np.ndarray | float
) -> np.ndarray:
    """The signed root of the binomial deviance: like a z-score, but fair to very short lists."""
    expected, misses = np.multiply(tries, np.clip(chance, 1e-300, 1 - 1e-12)), tries - hits
    deviance = xlogy(hits, hits / expected) + xlogy(misses, misses / (tries - expected))
    return np.asarray(np.sign(hits - expected) * np.sqrt(2 * np.maximum(deviance, 0)))


def _test_statistics(scores: np.ndarray) -> np.ndarray:
    """A z-score for each row: how many of its scores are among all rows' top, at its best cut."""
    ties, pooled = scores.shape[1], np.sort(scores, axis=None)
    cuts = np.unique(pooled[-np.geomspace(2, pooled.size / 2, _LENGTHS).astype(int)])
    hits = np.array([ties - np.searchsorted(row, cuts) for row in np.sort(scores, axis=1)])
    return _standardised(hits, ties)


def _standardised(hits: np.ndarray, tries: np.ndarray | int) -> np.ndarray:
    """Each row's largest z-score, from its hits at each cut."""
    rows, roots = len(hits), signed_root_deviance(hits, tries, hits.mean(axis=0) / tries)
    # Ties that share a user come in bunches, so each row is standardised by the others.
    means = (roots.sum(axis=0) - roots) / (rows - 1)
    variances = ((roots**2).sum(axis=0) - roots**2) / (rows - 1) - means**2
    return np.asarray(((roots - means) / np.sqrt(np.maximum(variances, 1))).max(axis=1))


class Places:
    """Scores of ties and non-ties, reduced to each pair's place among the ties' distinct scores."""

    def __init__(self, tie_scores: np.ndarray, others: np.ndarray) -> None:
        levels, self._ties = np.unique(tie_scores, return_inverse=True)
        # 2k if just below level k, 2k + 1 if at it
        below = levels.searchsorted(others)
        self._others = 2 * below + (levels.take(below, mode="clip") == others)

    def coarse(self) -> "Places":
        """The same, with the levels below the highest merged into ever wider groups."""
        levels = int(self._ties.max()) + 1
        depths = np.arange(levels)[::-1]
        wide = _FINE * (1 + np.log(np.maximum(depths, _FINE) / _FINE))
        groups = np.unique(-np.minimum(depths, wide).astype(int), return_inverse=True)[1]
        slots = np.repeat(2 * groups + 1, 2)
        slots[::2] -= np.diff(groups, prepend=-1)  # below a group's lowest level is below it all
        merged = copy(self)
        merged._ties = groups[self._ties]
        merged._others = np.r_[slots, slots[-1] + 1][self._others]
        return merged

    def curve(self, tie_weights: np.ndarray, other_weights: np.ndarray) -> Curve:
        """The curve if each true tie and each non-tie counted this often."""
        ties = np.bincount(self._ties, tie_weights)
        return _curve(ties, np.bincount(self._others, other_weights, 2 * len(ties) + 1))

    def curves(self, ties: Weighted, others: Weighted, sums: ResampledSums) -> Iterator[Curve]:
        """The curve in each resample."""
        levels = int(self._ties.max()) + 1
        found = sums(self._ties, levels, *ties)
        slots = sums(self._others, 2 * levels + 1, *others)
        return map(_curve, found, slots)


@dataclass(frozen=True, eq=False)
class StratifiedSample:
    """All true ties, all the highest non-ties, and a weighted sample of the other non-ties."""

    scope: Scope
    places: Places
    others: Pairs
    other_weights: np.ndarray  # how many non-ties each stands for
    wins: np.ndarray  # of each true tie against its activity-matched non-tie
    thinned: Weighted | None = None  # the ties in `places`, if they are not all
    add_up: Callable[..., np.ndarray] | None = None  # in place of `_resampled_sums`, as on a GPU

    def measure(self, copies: np.ndarray) -> Iterator[np.ndarray]:
        """The metrics for each column of users' `copies` that leaves something to rank."""
        scope, sums = self.scope, partial(self.add_up or _resampled_sums, copies=copies)
        # A tie's matches come and go with it, so they are added up first.
        matched, source = np.unique(scope.matched_to, return_inverse=True)
        ends, together = (scope.ties[0][matched], scope.ties[1][matched]), np.zeros_like(matched)
        tallies = [
            sums(together, 1, ends, 1.0 * np.bincount(source, one))[:, 0]
            for one in (self.wins, None)
        ]
        ties = self.thinned or (scope.ties, np.ones(scope.tie_count))
        curves = self.places.curves(ties, (self.others, self.other_weights), sums)
        for curve, wins, matches in zip(curves, *tallies, strict=True):
            if curve.ties.any() and curve.non_ties:
                yield measure(curve, wins / matches if matches else np.nan, scope.guesses)


def intervals(sample: StratifiedSample, exact: np.ndarray, resamples: int, seed: int) -> Figures:
    """The exact metrics with 95% intervals.

    A sampled non-tie comes and goes with its two users, so the spread holds its sampling error.
    """
    if not resamples:
        return Figures(exact, exact * np.nan, exact * np.nan)
    sample = replace(sample, places=sample.places.coarse())
    scope, key = sample.scope, (resamples, seed)
    if key not in scope.resampled:
        each = [one.astype(np.uint8) for one in user_copies(scope.members, *key)]
        scope.resampled[key] = np.column_stack(each)
    draws = [np.where(np.isnan(one), exact, one) for one in sample.measure(scope.resampled[key])]
    if not draws:
        return Figures(exact, np.zeros(len(exact)), np.ones(len(exact)))
    return with_spread(exact, np.array(draws))


def user_copies(members: np.ndarray, resamples: int, seed: int) -> Iterator[np.ndarray]:
    """How often each user of a mask is drawn, in each resample. One seed pairs the methods."""
    users, random = np.flatnonzero(members), np.random.default_rng(seed)
    for _ in range(resamples):
        yield np.bincount(random.choice(users, len(users)), None, len(members)).astype(np.float64)


def with_spread(exact: np.ndarray, draws: np.ndarray) -> Figures:
    """The 95% spread of the resampled metrics, placed around the exact ones."""
    low, middle, high = np.percentile(draws, [2.5, 50, 97.5], axis=0)
    return Figures(*np.clip([exact, exact + low - middle, exact + high - middle], 0, 1))


def margin_of(trials: ArrayLike = (), users: ArrayLike = ()) -> float:
    """Half the 95% interval of a mean, from its value in each trial and for each user.

    What the trials vary by beyond the users' sampling error is the luck of draws and splits. Few
    trials tell it only roughly, so that part takes Student's t.
    """
    sampling, between = _variance_of_mean(users), _variance_of_mean(trials)
    student = stdtrit(max(np.size(trials) - 1, 1), 0.975)
    return float(np.sqrt(1.96**2 * sampling + student**2 * max(between - sampling, 0)))


def _variance_of_mean(values: ArrayLike) -> float:
    values = np.asarray(values, dtype=float)
    return float(values.var(ddof=1) / len(values)) if len(values) > 1 else 0.0


def _curve(ties: np.ndarray, slots: np.ndarray) -> Curve:
    reached = np.cumsum(slots[::-1])
    return Curve(ties[::-1], reached[:-1:2], slots[-2::-2], reached[-1])


def _resampled_sums(
    groups: np.ndarray, count: int, pairs: Pairs, weights: np.ndarray, copies: np.ndarray
) -> np.ndarray:
    """Resamples × groups: each group's total of weight × the copies of its pairs' two users."""
    order, sums = np.argsort(groups), np.zeros((count, copies.shape[1]))
    for start, stop in row_blocks(len(order), copies.shape[1], _CACHED_CELLS):
        some = order[start:stop]
        first, second = (copies.take(ends[some], axis=0) for ends in pairs)
        low, high = groups[some[0]], groups[some[-1]] + 1
        starts = groups[some].searchsorted(np.arange(low, high + 1))
        adding = sparse.csr_array((weights[some].astype(np.float32), np.arange(len(some)), starts))
        sums[low:high] += adding @ np.multiply(first, second, dtype=np.uint16)
    return sums.T.copy()
