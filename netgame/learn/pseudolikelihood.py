"""The model of `likelihood.py` on candidate pairs, at a cost that grows as the table does.

The likelihood needs the inverses of N × N matrices. Besag's pseudolikelihood needs none: it
multiplies each user's density given everyone else's actions. The actions have the precision
P = MQM, so a game costs Σ_i (Pa)_i² / P_ii − log P_ii. It tells less than the likelihood does, so
on a table that is small enough the likelihood then takes over, on every pair.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.linalg import LinAlgError, cholesky

from netgame.data.ranking import Pairs
from netgame.feedback import Progress
from netgame.learn.candidates import find_candidates
from netgame.learn.likelihood import LEAST_VARIANCE, Model, Posterior, Sample
from netgame.learn.scores import pair_products, unit_rows

_LEAST_CURVATURE = 1e-3
_BACKGROUND, _LEAST_SCALE = 0.4, 0.2  # a user's weighted degree outside the candidates; variance
_FLOAT32_UP_TO = 100.0  # times the usual variance; a wilder user would take all its digits
# Among this many homophilous users some weights overshoot, unless the games come in more slowly.
_CAREFUL_ABOVE, _CAREFUL_GROWTH = 5000, 1.6
_LENGTH_COST = 0.5  # at which the search gives each user 20 matches


class Tuning(NamedTuple):
    """How boldly the fit decides. These were chosen on simulated games."""

    worth: float  # of the loss; under 1, since a tie enters both its users' densities
    bend: float  # the same for its curvature
    heaviest: float  # the ties' weight for each √game; noise would give a few heavy ties


_HOMOPHILOUS, _INDEPENDENT = Tuning(0.75, 0.375, 0.05), Tuning(0.5, 0.25, 0.007)
_BEFORE_THE_LIKELIHOOD = Tuning(0.65, 0.6, np.inf)  # whose one round would not undo that limit


def fit_large(
    model: Model, sample: Sample, users: pd.Index, every_pair: bool, progress: Progress
) -> Posterior:
    """The fit to each user's most correlated others, or under substitutes the most opposed.

    With `every_pair` the likelihood then takes one round.
    """
    rows = sample.values / np.sqrt(sample.games)
    if rows.shape[1] > len(rows):  # fewer columns with the same inner products
        rows = cholesky(sample.covariance, lower=True)
    rows = rows.astype(np.float32, order="C")
    opposed = model.beta < 0 and not model.cancels
    pairs = find_candidates(
        unit_rows(rows - rows.mean(axis=0)), users, progress, _LENGTH_COST, opposed
    )
    independent = _BEFORE_THE_LIKELIHOOD if every_pair else _INDEPENDENT
    tuning = _HOMOPHILOUS if model.homophilous else independent
    start = Posterior.start(model, CandidateSample(rows, sample.games, pairs, tuning))
    if model.homophilous and len(rows) > _CAREFUL_ABOVE:
        start = replace(start, growth=_CAREFUL_GROWTH)
    fit = replace(start, heaviest=tuning.heaviest * np.sqrt(sample.games)).fitted(progress)
    try:
        return _on_every_pair(fit, sample) if every_pair else fit
    except LinAlgError:  # as when one user's actions dwarf everyone else's
        return Posterior.start(model, sample).fitted(progress)


def _on_every_pair(fit: Posterior, sample: Sample) -> Posterior:
    (i, j), users, ties = fit.sample.pairs, len(sample.values), fit.ties
    places, count = i * (2 * users - i - 3) // 2 + j - 1, sample.pair_count
    fields, precisions = np.zeros(count), np.full(count, np.median(ties.precisions))
    fields[places], precisions[places] = ties.fields, ties.precisions
    ties = replace(ties, fields=fields, precisions=precisions)
    if sample.variances.max() < _FLOAT32_UP_TO:
        sample = replace(sample, precision=np.float32)
    return replace(fit, sample=sample, ties=ties, heaviest=np.inf).stable().next_round()


@dataclass(frozen=True, eq=False)
class CandidateSample:
    """As `Sample`. The inner products of `rows` are the covariances."""

    rows: np.ndarray
    games: int
    pairs: Pairs  # i < j, sorted
    tuning: Tuning
    steps: ClassVar[int] = 6

    @property
    def pair_count(self) -> int:
        return len(self.pairs[0])

    @cached_property
    def variances(self) -> np.ndarray:
        return np.vecdot(self.rows, self.rows).astype(float) + LEAST_VARIANCE

    def at(self, model: Model, weights: np.ndarray, own: np.ndarray) -> "Conditionals":
        return Conditionals(model, self, weights, own)


class Conditionals:
    """As `Gaussian`, with a weight for each candidate. P_ii leaves out the triangles of ties."""

    def __init__(
        self, model: Model, sample: CandidateSample, weights: np.ndarray, own: np.ndarray
    ) -> None:
        self._sample, self._weights, self._own = sample, weights, own
        self._beta, self._alike = model.beta, float(model.homophilous)
        (i, j), rows = sample.pairs, sample.rows
        self._upper = sparse.csr_array((weights.astype(rows.dtype), (i, j)), (len(own),) * 2)
        degrees = self._sums(weights, weights)
        degrees += _BACKGROUND / np.maximum(sample.variances, _LEAST_SCALE)
        self._diagonal = own + self._alike * degrees  # of Q
        self._benefits = self._response(rows)
        self._benefits -= self._benefits.mean(axis=0)  # takes out each game's level
        self._weighed = self._precision(self._benefits)
        self._residuals = self._response(self._weighed)  # PA
        self._through = model.beta * (model.beta * self._diagonal + 2 * self._alike)
        self._pivots = self._diagonal + self._sums(
            weights**2 * self._through[j], weights**2 * self._through[i]
        )
        if not self._pivots.min() > 0:
            raise LinAlgError
        self._misfits = np.vecdot(self._residuals, self._residuals) / self._pivots
        self._misfits += LEAST_VARIANCE * self._pivots
        self.loss = sample.tuning.worth * float(np.sum(self._misfits - np.log(self._pivots)))
        self.own_curvature = sample.tuning.worth * (own / self._diagonal) ** 2

    def gradients(self) -> tuple[np.ndarray, np.ndarray]:
        """The loss's derivatives in the weights, and in the logarithms of `own`."""
        (i, j), rows, beta, weights = (
            self._sample.pairs,
            self._sample.rows,
            self._beta,
            self._weights,
        )
        by_residual = self._residuals * (2 / self._pivots).astype(rows.dtype)[:, None]
        by_weighed = self._response(by_residual)
        by_benefit = self._precision(by_weighed)
        by_benefit -= by_benefit.mean(axis=0)
        by_pivot = 2 * LEAST_VARIANCE - (self._misfits + 1) / self._pivots
        by_diagonal = np.vecdot(by_weighed, self._benefits) + by_pivot
        by_diagonal += beta**2 * self._sums(weights**2 * by_pivot[j], weights**2 * by_pivot[i])
        by_pair = 2 * weights * (by_pivot[i] * self._through[j] + by_pivot[j] * self._through[i])
        by_pair -= beta * (self._both(by_residual, self._weighed) + self._both(by_benefit, rows))
        if self._alike:
            by_pair += by_diagonal[i] + by_diagonal[j] - self._both(by_weighed, self._benefits)
        worth = self._sample.tuning.worth
        return worth * by_pair, worth * self._own * by_diagonal

    def curvature(self) -> np.ndarray:
        """How far each weight moves what its two users are expected to do, squared."""
        rows = self._sample.rows - self._sample.rows.mean(axis=0)
        expected = self._alike * (rows - self._residuals / self._pivots[:, None])
        own, others, total = np.vecdot(expected, expected), np.vecdot(rows, rows), 0.0
        for i, j in (self._sample.pairs, self._sample.pairs[::-1]):
            pull = self._alike + self._beta * (self._diagonal[i] + self._diagonal[j])
            moved = pull**2 * others[j] + own[i] - 2 * pull * pair_products(expected, rows, (i, j))
            total += moved / self._pivots[i]
        return 2 * self._sample.tuning.bend * np.maximum(total, _LEAST_CURVATURE)

    def _neighbours(self, columns: np.ndarray) -> np.ndarray:
        return np.asarray(self._upper @ columns + self._upper.T @ columns)

    def _response(self, columns: np.ndarray) -> np.ndarray:
        """M @ columns."""
        return columns - self._beta * self._neighbours(columns)

    def _precision(self, columns: np.ndarray) -> np.ndarray:
        """Q @ columns."""
        scaled = self._diagonal.astype(columns.dtype)[:, None] * columns
        return scaled - self._neighbours(columns) if self._alike else scaled

    def _sums(self, to_first: np.ndarray, to_second: np.ndarray) -> np.ndarray:
        (i, j), users = self._sample.pairs, len(self._own)
        return np.bincount(i, to_first, users) + np.bincount(j, to_second, users)

    def _both(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        """left @ rightᵀ plus its transpose, on the candidates."""
        pairs = self._sample.pairs
        return pair_products(left, right, pairs) + pair_products(right, left, pairs)
