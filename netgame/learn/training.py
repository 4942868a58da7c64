"""What it takes to fit the default's model to true ties: its terms, some pairs, and a regression.

The informed attacker (`supervised.py`) and the audit's calibrated one share them, with each other
and with the default.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from math import comb

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from netgame.data.ids import canonical_order
from netgame.data.ranking import Pairs, Scorer, cells_of, top_pairs
from netgame.feedback import quietly
from netgame.learn.auto import Auto
from netgame.learn.combined import Context, Ensemble
from netgame.learn.estimator import Estimator, Workspace
from netgame.learn.features import FROM_FULL_TABLE, LABELS, OF_USERS, Features
from netgame.learn.kind_model import (
    BY_USER,
    KEPT,
    EveryPair,
    KindFit,
    SomePairs,
    can_keep,
    every_pair,
    features_for,
    scaled,
    tail_of,
)
from netgame.learn.scores import Saturated, UserPair, reciprocal

_OF_RECORDS = (
    *("favourites", "value_cosine", "agreement", "closeness", "low_rank_taste", "low_rank_circle"),
    *("shrunk_cosine", "rare_cosine", "resource", "resource_matches", "resource_paths"),
    *("correlation", *BY_USER),
)
_OF_TIMES = (
    *("meetings", "close_meetings", "meeting_circle"),
    *("months", "seasons", "joined_together", "both_recent"),
)
_LEADING = 200_000  # pairs
_FLAT = 1e-6  # a feature that varies less holds only rounding
_STEPS, _TOLERANCE = 100, 1e-3  # of Newton's method; the fall in the loss that is still expected


@dataclass(frozen=True, eq=False)
class Terms:
    """A table's features of pairs on the model's scale, and an attacker's weights without ties.

    That attacker is the default on sparse records, and `Ensemble` on other tables.
    """

    labels: Mapping[Scorer, str]  # each term, with its name for a reader
    usual: Mapping[Scorer, float]  # the weights without ties
    ranking: Scorer  # that attacker's
    leading: Pairs  # its best pairs, in order
    workspace: Workspace

    @classmethod
    def of(cls, workspace: Workspace) -> "Terms":
        """The terms that all of a workspace's attackers share."""
        return workspace.cached("terms", lambda: cls._computed(workspace))

    def likely(self) -> np.ndarray:
        """The cells of the pairs that are worth scoring where there are too many to score all."""
        return cells_of(*self.leading, self.workspace.shape[0])

    def sample(
        self, members: np.ndarray, leading: int, others: int, seed: int = 0
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """(i, j, how many pairs each stands for) among some users, drawn without a look at ties.

        The wrong guesses that a model must learn from are too rare for a uniform sample. So this
        has the first `leading` pairs of the ranking, ever fewer of the next, and random `others`.
        """
        users = self.workspace.actions.users
        members = members[canonical_order(users[members])]
        size, random = len(members), np.random.default_rng(seed)
        if (total := comb(size, 2)) <= leading + others:
            a, b = np.triu_indices(size, 1)
            return members[a], members[b], np.ones(total)
        is_inside = np.isin(self.leading, members).all(axis=0)
        i, j = (ends[is_inside] for ends in self.leading)
        chances = np.clip(leading / np.arange(1, len(i) + 1), others / total, 1)
        drawn = random.random(len(i)) < chances
        first = random.integers(size, size=others)
        a, b = members[first], members[(first + random.integers(1, size, size=others)) % size]
        is_other = ~pd.Index(cells_of(a, b, len(users))).isin(cells_of(i, j, len(users)))
        counts = np.r_[1 / chances[drawn], np.full(is_other.sum(), total / others)]
        return np.r_[i[drawn], a[is_other]], np.r_[j[drawn], b[is_other]], counts

    def mixing(self, count: int) -> np.ndarray:
        """The matrix that puts the score without ties before `count` terms, these being first."""
        usual = np.zeros(count)
        usual[: len(self.labels)] = [self.usual.get(term, 0.0) for term in self.labels]
        return np.column_stack([usual, np.eye(count)])

    def extra(self, estimators: Iterable[Estimator]) -> dict[Scorer, str]:
        """The scores of further estimators, and of any context columns, with their labels."""
        context = () if self.workspace.lacks("context") else (Context(),)
        return {
            self.workspace.fitted(one): getattr(one, "name", "extra")
            for one in (*context, *estimators)
        }

    @classmethod
    def _computed(cls, workspace: Workspace) -> "Terms":
        users, features = workspace.shape[0], Features.of(workspace)
        has_records = workspace.actions.entries > 0 and workspace.is_sparse
        with quietly():
            ranking = workspace.fitted(Auto() if has_records else Ensemble())
        leading = top_pairs(ranking, workspace.actions.users, _LEADING)[:2]
        pairs: EveryPair | SomePairs = every_pair(workspace, keeps=True)
        if not can_keep(users):
            pairs = SomePairs(np.sort(cells_of(*leading, users)), workspace)
        names = [*(FROM_FULL_TABLE if features.is_full else _OF_RECORDS)]
        names += _OF_TIMES if workspace.has_times else ()
        game = ranking
        terms: dict[str, Scorer] = {}
        if isinstance(ranking, KindFit):
            features, game = features_for(workspace, ranking.kind.name), ranking.fit
            names = list(dict.fromkeys([*ranking.weights, "hnl", *names]))
            own = zip(ranking.weights, ranking.parts, strict=True)
            terms = {name: term for name, (_, _, term) in own if isinstance(term, KEPT)}
        missing = [name for name in names if name not in BY_USER and name not in terms]
        if pairs.keeps:
            terms |= {name: term for name, term, _ in scaled(features, game, missing, pairs)}
        else:
            terms |= {name: tail_of(features, game, name, pairs) for name in missing}
        terms |= {name: _in_float32(features.raw(name)) for name in names if name in BY_USER}
        labels = {term: LABELS[name] for name, term in terms.items()}
        for name in (name for name in names if name in OF_USERS):
            labels[UserPair(features.user(name).astype(np.float32), _apart)] = "similar habits"
        if isinstance(ranking, KindFit):
            usual = {terms[name]: weight for name, weight in ranking.weights.items()}
        else:
            usual = {term: weight for _, weight, term in ranking.parts}
            labels |= {term: label for label, _, term in ranking.parts}
        return cls(labels, usual, ranking, leading, workspace)


def standardised(scorer: Scorer, scores: np.ndarray) -> Saturated:
    """A term from any scorer, in units of the spread of some of its scores."""
    spread = float(np.std(scores, dtype=np.float64)) if np.ptp(scores) else 0.0
    return Saturated(scorer, spread, float(np.median(scores)))


def ridge_logistic(
    features: np.ndarray, tied: np.ndarray, counts: np.ndarray, priors: np.ndarray
) -> tuple[np.ndarray, float]:
    """The weights and the intercept of the log-odds of a tie. Each row stands for `counts` pairs.

    A prior is the usual size of a weight, in log-odds for each standard deviation of its feature.
    An audit makes up to a hundred such fits, for which scikit-learn takes three times as long.
    """
    means = features.mean(axis=0)
    design = np.column_stack([features - means, np.ones(len(tied))])
    spreads = np.sqrt(np.einsum("pk,pk->k", design, design)[:-1] / len(tied))
    factors = priors * reciprocal(spreads * (spreads > _FLAT))
    design[:, :-1] *= factors
    rough, ridge = design.astype(np.float32), np.r_[np.ones(len(priors)), 1e-6]

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        odds = design @ weights
        misfits = np.maximum(odds, 0) + np.log1p(np.exp(-np.abs(odds))) - tied * odds
        return counts @ misfits + ridge @ weights**2 / 2, odds

    weights = np.r_[np.zeros(len(priors)), logit(np.average(tied, weights=counts))]
    value, odds = loss(weights)
    for _ in range(_STEPS):
        chances = expit(odds)
        gradient = (counts * (chances - tied)) @ design + ridge * weights
        curvatures = counts * chances * (1 - chances) + 1e-12
        rooted = rough * np.sqrt(curvatures, dtype=np.float32)[:, None]
        step = np.linalg.solve(rooted.T @ rooted + np.diag(ridge), gradient)
        while (found := loss(weights - step))[0] > value:
            step /= 2
        weights, (value, odds) = weights - step, found
        if abs(gradient @ step) < _TOLERANCE:
            break
    return weights[:-1] * factors, float(weights[-1] - means @ (weights[:-1] * factors))


def _in_float32(term: Scorer) -> Scorer:
    assert isinstance(term, UserPair)
    return replace(term, values=term.values.astype(np.float32))


def _apart(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return abs(first - second)
