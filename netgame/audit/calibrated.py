"""The calibrated attacker: the default's model, fitted to the true ties among other users.

It stands for someone who has studied a platform like this one, and knows none of the ties that they
guess. The users are split into five groups. A pair is scored by the model that was fitted without
the groups of both, since one that has seen a user's other ties could recognise hubs.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import combinations_with_replacement
from typing import ClassVar

import jax
import numpy as np

from netgame.audit.panel import UnsuitedError
from netgame.data.device_scores import DeviceScores
from netgame.data.graph import Graph
from netgame.data.ids import canonical_order
from netgame.data.ranking import Scorer, cells_of, upper_rows
from netgame.learn.combined import Ensemble
from netgame.learn.estimator import Blockwise, Cost, Estimator, Workspace
from netgame.learn.scores import UserPair, WeightedSum
from netgame.learn.training import Terms, ridge_logistic, standardised

_GROUPS = 5
_LEAST_TIES = 5  # for each model, and as many pairs without one
_LEADING_PAIRS, _OTHER_PAIRS, _MOST_TIES = 2000, 15_000, 50_000  # that it learns from
_FOCUS = 5  # pairs for each user at the top of the default's list; later ones count for less
_PRIOR_SPREAD, _FREE_SPREAD = 0.15, 3.0  # of a feature's weight, and of the default's score's


@dataclass(frozen=True, eq=False)
class Calibrated(Blockwise):
    """`truth` is on the table's users, and the scores of `extra` become further features."""

    truth: Graph
    seed: int
    extra: tuple[Estimator, ...] = ()
    name: ClassVar[str] = "calibrated"

    def cost(self, shape: tuple[int, int]) -> Cost:
        return Ensemble().cost(shape)

    def fit(self, workspace: Workspace) -> "CalibratedFit":
        users, random = workspace.shape[0], np.random.default_rng([self.seed, 2])
        order, groups = canonical_order(self.truth.users), np.empty(users, np.intp)
        groups[order] = random.permutation(users) % _GROUPS
        first, second, _ = self.truth.edges()
        rank = np.argsort(order)
        drawn = np.argsort(cells_of(rank[first], rank[second], users))
        if len(drawn) > _MOST_TIES:
            drawn = random.choice(drawn, _MOST_TIES, replace=False)
        ties = first[drawn], second[drawn]
        _require_enough(groups[ties[0]], groups[ties[1]], "ties")

        # The pairs, the terms and the focus on the top of the list are chosen without the ties.
        shared = Terms.of(workspace)
        a, b, stands_for = shared.sample(np.arange(users), _LEADING_PAIRS, _OTHER_PAIRS, self.seed)
        extra = [standardised(one, one.pairs(a, b)) for one in shared.extra(self.extra)]
        terms, mixing = (*shared.labels, *extra), shared.mixing(len(shared.labels) + len(extra))
        i, j = np.r_[a, ties[0]], np.r_[b, ties[1]]
        features = np.column_stack([term.pairs(i, j) for term in terms]) @ mixing
        focus = _focus(features[:, 0], stands_for, _FOCUS * users)
        counts = focus * np.r_[stands_for, np.full(len(drawn), len(first) / len(drawn))]
        tied = np.arange(len(i)) >= len(a)
        is_usable = tied | (self.truth.weights[i, j] == 0)
        _require_enough(groups[i[is_usable & ~tied]], groups[j[is_usable & ~tied]], "non-ties")

        priors = np.r_[_FREE_SPREAD, np.full(len(terms), _PRIOR_SPREAD)]
        weights = np.empty((_GROUPS, _GROUPS, len(terms)), np.float32)
        intercepts = np.empty((_GROUPS, _GROUPS), np.float32)
        for pair in combinations_with_replacement(range(_GROUPS), 2):
            some = is_usable & _are_outside(groups[i], groups[j], pair)
            found, intercept = ridge_logistic(features[some], tied[some], counts[some], priors)
            weights[pair] = weights[pair[::-1]] = mixing @ found
            intercepts[pair] = intercepts[pair[::-1]] = intercept
        return CalibratedFit(terms, groups, weights, intercepts, shared.likely)


@dataclass(frozen=True, eq=False)
class CalibratedFit:
    """The log-odds of a tie, by a linear model for each two groups of users."""

    terms: tuple[Scorer, ...]
    groups: np.ndarray  # each user's
    weights: np.ndarray  # groups × groups × terms
    intercepts: np.ndarray  # groups × groups
    likely: Callable[[], np.ndarray]  # finds the cells of pairs that may score high

    def rows(self, start: int, stop: int) -> np.ndarray:
        return self._block(start, stop, 0, lambda term: term.rows(start, stop))

    def upper_rows(self, start: int, stop: int) -> np.ndarray:
        return self._block(start, stop, start, lambda term: upper_rows(term, start, stop))

    def pairs(self, i: np.ndarray, j: np.ndarray) -> np.ndarray:
        model = self.groups[i] * _GROUPS + self.groups[j]
        total = self.intercepts.take(model)
        for term, weights in zip(self.terms, np.moveaxis(self.weights, 2, 0), strict=True):
            total += weights.take(model) * term.pairs(i, j).astype(np.float32)
        return np.asarray(total)

    def on(self, users: int, device: str) -> DeviceScores:
        total = DeviceScores.of(UserPair(np.zeros(users)), users, device)
        terms = UserPair(np.full(users, 0.5)), *self.terms  # the first is 1 for every pair
        all_weights = self.intercepts, *np.moveaxis(self.weights, 2, 0)
        for term, weights in zip(terms, all_weights, strict=True):
            scores = DeviceScores.of(term, users, device)
            total = DeviceScores.computed(_added, device, total, weights, self.groups, scores)
        return total

    def one_model(self) -> tuple[Scorer, np.ndarray]:
        """One of the models, and a mask of the users of whom it has seen no tie."""
        weights = self.weights[0, 1].tolist()
        return WeightedSum(tuple(zip(weights, self.terms, strict=True))), self.groups <= 1

    def _block(
        self, start: int, stop: int, first: int, scores_of: Callable[[Scorer], np.ndarray]
    ) -> np.ndarray:
        """The same sums as in `pairs`, in the same order, so that equal scores stay equal."""
        rows, columns = self.groups[start:stop], self.groups[first:]
        total = self.intercepts[:, columns][rows]
        for term, weights in zip(self.terms, np.moveaxis(self.weights, 2, 0), strict=True):
            part = weights[rows][:, columns] if len(rows) < _GROUPS else weights[:, columns][rows]
            total += np.multiply(part, scores_of(term), out=part, dtype=np.float32)
        return np.asarray(total)


@jax.jit
def _added(total: jax.Array, weights: jax.Array, groups: jax.Array, scores: jax.Array) -> jax.Array:
    """In float32, as on the host."""
    term = weights[groups[:, None], groups] * scores.astype(np.float32)
    return (total.astype(np.float32) + term).astype(np.float64)


def _focus(scores: np.ndarray, stands_for: np.ndarray, top: int) -> np.ndarray:
    """How much each pair counts: 1 in the `top`, and less with the root of its rank after that.

    The ranks are among all pairs, for which the first of the scores stand.
    """
    order = np.argsort(-scores[: len(stands_for)])
    ranks = np.r_[1, stands_for[order].cumsum()][(-scores[order]).searchsorted(-scores, "right")]
    return np.sqrt(np.minimum(1, top / ranks))


def _are_outside(first: np.ndarray, second: np.ndarray, pair: tuple[int, ...]) -> np.ndarray:
    """Which pairs, given by their users' groups, have nobody from these two groups."""
    is_other = ~np.isin(np.arange(_GROUPS), pair)
    return np.asarray(is_other[first] & is_other[second])


def _require_enough(first: np.ndarray, second: np.ndarray, what: str) -> None:
    pairs = combinations_with_replacement(range(_GROUPS), 2)
    if min(_are_outside(first, second, pair).sum() for pair in pairs) < _LEAST_TIES:
        raise UnsuitedError(f"The other users have too few {what} among them to learn from.")
