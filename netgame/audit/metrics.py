"""The metrics of a ranking of pairs.

A `Curve` says where the true ties stand in a ranking, and every metric follows from it, tied
scores included. `Figures` are the metrics with their intervals, and `PanelFigures` those of several
estimators with their worst case.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from netgame.audit.scope import Scope

GUESSES = (100, 500, 1000, 5000, 10_000)
FALSE_POSITIVE_RATES = (0.001, 0.01, 0.1, 0.2)
_SINGLE = ("auc", "average_precision", "matched_auc", "precision")
_CURVE_POINTS = 40


@dataclass(frozen=True, eq=False)
class Curve:
    """Counts at each distinct score that a true tie has, highest first. They may be weighted."""

    ties: np.ndarray  # true ties with that score
    above: np.ndarray  # non-ties with a higher one
    level: np.ndarray  # non-ties with the same one
    non_ties: float

    @cached_property
    def _found(self) -> np.ndarray:
        return np.cumsum(self.ties, dtype=np.float64)

    @cached_property
    def _corners(self) -> tuple[np.ndarray, np.ndarray]:
        """(non-ties, true ties) guessed at each corner. Equal scores make a straight line."""
        wrong, right = np.zeros((2, 2 * len(self.ties) + 2))
        wrong[1:-1:2], wrong[2::2], wrong[-1] = self.above, self.above + self.level, self.non_ties
        found = self._found
        right[1:-1:2], right[2::2], right[-1] = found - self.ties, found, found[-1]
        return wrong, right

    @property
    def auc(self) -> float:
        """The chance that a true tie outranks a non-tie; equal scores count half."""
        beaten = self.ties @ (self.non_ties - self.above - self.level / 2)
        return float(beaten / (self._found[-1] * self.non_ties))

    @property
    def average_precision(self) -> float:
        """As scikit-learn defines it: pairs with equal scores are guessed together."""
        guessed = np.maximum(self._found + self.above + self.level, np.finfo(float).tiny)
        return float(self.ties @ (self._found / guessed) / self._found[-1])

    def precision_at(self, guesses: np.ndarray) -> np.ndarray:
        """The expected share of true ties in the top lists of these lengths, or in all pairs."""
        wrong, right = self._corners
        guesses = np.minimum(guesses, wrong[-1] + right[-1])
        return np.interp(guesses, wrong + right, right) / guesses

    def recall_at(self, rates: np.ndarray) -> np.ndarray:
        """The share of true ties found at these false-positive rates."""
        wrong, right = self._corners
        return np.interp(rates * self.non_ties, wrong, right) / right[-1]


@dataclass(frozen=True, eq=False, repr=False)
class Figures:
    """How well one ranking finds the true ties.

    Attributes:
        values: The metrics that the properties name, in one array.
        low: The lower end of each one's 95% interval; NaN where there was no resampling.
        high: The upper end.
        by: In a worst case, the estimator behind each value.

    Examples:
        >>> ng.score_ties(friends.to_frame(), friends).figures.auc
        1.0
    """

    values: np.ndarray
    low: np.ndarray
    high: np.ndarray
    by: tuple[str, ...] = ()

    @classmethod
    def chance(cls, density: float) -> "Figures":
        """What guessing at random gives."""
        values = np.r_[0.5, density, 0.5, [density] * (1 + len(GUESSES)), FALSE_POSITIVE_RATES]
        return cls(values, values, values)

    @classmethod
    def worst_of(cls, named: Mapping[str, "Figures"]) -> Self:
        """The highest of each metric, with the interval of the estimator that reached it."""
        names, panel = list(named), list(named.values())
        winners = np.nan_to_num([one.values for one in panel], nan=-1).argmax(axis=0)
        parts = np.array([[one.values, one.low, one.high] for one in panel])
        values, low, high = parts[winners, :, np.arange(len(winners))].T
        return cls(values, low, high, tuple(names[winner] for winner in winners))

    @property
    def auc(self) -> float:
        """The chance that a true tie outranks a non-tie."""
        return float(self.values[0])

    @property
    def average_precision(self) -> float:
        """Precision averaged over the true ties."""
        return float(self.values[1])

    @property
    def matched_auc(self) -> float:
        """The AUC against non-ties between equally active users."""
        return float(self.values[2])

    @property
    def precision(self) -> float:
        """The share of true ties in the audit's headline number of guesses."""
        return float(self.values[3])

    @property
    def precision_at(self) -> dict[int, float]:
        """The share of true ties in the top 100, 500, 1,000, 5,000 and 10,000."""
        return dict(zip(GUESSES, self.values[len(_SINGLE) :].tolist(), strict=False))

    @property
    def recall_at(self) -> dict[float, float]:
        """The share of ties found at 0.1%, 1%, 10% and 20% false positives."""
        recalls = self.values[-len(FALSE_POSITIVE_RATES) :].tolist()
        return dict(zip(FALSE_POSITIVE_RATES, recalls, strict=True))

    def to_record(self) -> dict[str, Any]:
        """The metrics; and under "intervals" and "by", the same keys again."""
        record = _keyed(self.values.tolist())
        record["intervals"] = _keyed(np.column_stack([self.low, self.high]).tolist())
        return record | ({"by": _keyed(list(self.by))} if self.by else {})

    def __repr__(self) -> str:
        return "Figures(" + ", ".join(f"{key}={getattr(self, key):.3f}" for key in _SINGLE) + ")"


@dataclass(frozen=True, eq=False)
class Evaluation:
    """One ranking's figures, and the curve behind them."""

    figures: Figures
    curve: Curve


@dataclass(frozen=True, eq=False)
class TopLists:
    """The best guesses of an attacker who has several rankings, in lists of any length."""

    curves: Sequence[Curve]
    guesses: int  # the length of the headline list
    tie_count: int
    pair_count: int
    tie_weight: float = 1.0  # if the pairs are a sample, how many ties each tested one stands for
    non_tie_weight: float = 1.0

    @property
    def chance(self) -> float:
        return self.tie_count / self.pair_count

    def precision(self, guesses: np.ndarray) -> np.ndarray:
        """The highest precision of any ranking at each list length."""
        return np.max([curve.precision_at(guesses) for curve in self.curves], axis=0)


@dataclass(frozen=True, eq=False)
class PanelFigures:
    """Several estimators, evaluated on the same pairs."""

    scope: Scope
    evaluations: Mapping[str, Evaluation]

    @property
    def figures(self) -> dict[str, Figures]:
        return {name: evaluation.figures for name, evaluation in self.evaluations.items()}

    @cached_property
    def worst(self) -> Figures:
        return Figures.worst_of(self.figures)

    @property
    def chance(self) -> Figures:
        return Figures.chance(self.scope.tie_count / self.scope.pair_count)

    @property
    def top_lists(self) -> TopLists:
        scope, curves = self.scope, [one.curve for one in self.evaluations.values()]
        return TopLists(curves, scope.guesses, scope.tie_count, scope.pair_count)

    def to_record(self) -> dict[str, Any]:
        scope = self.scope
        lengths = np.geomspace(min(10, scope.pair_count), scope.pair_count, _CURVE_POINTS)
        guesses = np.unique(lengths.round())
        rates = np.geomspace(min(0.1, max(1e-5, 1 / scope.pair_count)), 1, _CURVE_POINTS)
        curves = {name: evaluation.curve for name, evaluation in self.evaluations.items()}
        return {
            "ties": scope.tie_count,
            "pairs": scope.pair_count,
            "guesses": scope.guesses,
            "chance": self.chance.to_record(),
            "estimators": {name: one.to_record() for name, one in self.figures.items()},
            "curves": {
                "guesses": guesses,
                "precision": {
                    name: one.precision_at(guesses).round(5) for name, one in curves.items()
                },
                "false_positive_rates": rates,
                "recall": {name: one.recall_at(rates).round(5) for name, one in curves.items()},
            },
        }


def measure(curve: Curve, matched_auc: float, guesses: int) -> np.ndarray:
    """Every metric, in the order in which `Figures` holds them."""
    precisions = curve.precision_at(np.array([guesses, *GUESSES]))
    recalls = curve.recall_at(np.array(FALSE_POSITIVE_RATES))
    return np.array([curve.auc, curve.average_precision, matched_auc, *precisions, *recalls])


def count_against(levels: np.ndarray, ordered: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """How many of the ascending scores are above each of the `levels`, and how many equal it."""
    through = np.searchsorted(ordered, levels, side="right")
    return len(ordered) - through, through - np.searchsorted(ordered, levels, side="left")


def _keyed(entries: list[Any]) -> dict[str, Any]:
    rest = iter(entries)
    record = {key: next(rest) for key in _SINGLE}
    record["precision_at"] = {str(count): next(rest) for count in GUESSES}
    record["recall_at"] = {str(rate): next(rest) for rate in FALSE_POSITIVE_RATES}
    return record
