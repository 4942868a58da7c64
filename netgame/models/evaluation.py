"""Scoring attacks on hidden ties, against baselines that use no model.

A `Trial` holds the test pairs: hidden ties, uniform non-ties, and non-ties matched to the ties by
degree. `judge` scores every method on them, with bootstrap intervals over users. Pairs are given
by position, as arrays (i, j) with i < j.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy import sparse

from netgame.audit.metrics import FALSE_POSITIVE_RATES, GUESSES, Curve, Figures, TopLists, measure
from netgame.audit.significance import Places, user_copies, with_spread
from netgame.data.graph import Graph
from netgame.data.ranking import Pairs
from netgame.errors import InputError
from netgame.feedback import Progress, no_progress
from netgame.options import option_name

PairScores = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""A fitted method: scores for the pairs (i[n], j[n]). Higher means likelier a tie."""

_RESAMPLES = 200
_GUESSES = 1000
_PRECISIONS = slice(3, -len(FALSE_POSITIVE_RATES) - 1)  # their places in `LinkFigures.values`
_NON_TIES_PER_TIE = 5
_NOTICEABLE = 0.01  # of AUC; two trainings of one classifier differ by less
_TRIES = 8  # draws at each width of the degree window, before it is doubled


@dataclass(frozen=True, eq=False)
class Trial:
    """The test pairs. Where they are a sample, each is weighted to stand for several."""

    users: int
    ties: Pairs
    uniform: Pairs
    matched: Pairs  # non-ties between users with the degrees of the ties' ends
    tie_count: int  # how many ties `ties` stands for
    non_tie_count: int  # and how many non-ties `uniform` does

    @classmethod
    def draw(
        cls,
        graph: Graph,
        ties: Pairs,
        rng: np.random.Generator,
        *,
        sample: int,
        known_non_ties: Pairs | None = None,
    ) -> "Trial":
        """At most `sample` non-ties of `graph`, none of them known, and a fifth as many `ties`."""
        users, count = len(graph.users), len(ties[0])
        known = [] if known_non_ties is None else known_non_ties[0] * users + known_non_ties[1]

        def unknown(i: np.ndarray, j: np.ndarray) -> Pairs:
            kept = np.flatnonzero(~np.isin(i * users + j, known))[:sample]
            if not len(kept):
                raise InputError(
                    f"No non-tie is left to test on. Use a lower {option_name('leak_rate')}."
                )
            return i[kept], j[kept]

        chosen = rng.permutation(count)[: sample // _NON_TIES_PER_TIE]
        tested = ties[0][chosen], ties[1][chosen]
        uniform = unknown(*uniform_non_ties(graph, sample + len(known), rng))
        matched = unknown(*degree_matched_non_ties(graph, *tested, rng))
        return cls(users, tested, uniform, matched, count, count_non_ties(graph) - len(known))

    @property
    def density(self) -> float:
        """The share of ties among all the pairs that the trial stands for."""
        return self.tie_count / (self.tie_count + self.non_tie_count)

    @property
    def guesses(self) -> int:
        """The length of the top list behind `Figures.precision`."""
        return min(_GUESSES, self.tie_count)

    def top_lists(self, curves: Sequence[Curve]) -> TopLists:
        """The best guesses of an attacker who has these rankings of the trial's pairs."""
        weights = self.tie_count / len(self.ties[0]), self.non_tie_count / len(self.uniform[0])
        pairs = self.tie_count + self.non_tie_count
        return TopLists(curves, self.guesses, self.tie_count, pairs, *weights)

    def weights(self, copies: np.ndarray) -> list[np.ndarray]:
        """How often each tie, uniform and matched pair counts, given each user's `copies`."""
        totals = (self.tie_count, self.non_tie_count, self.tie_count)
        return [
            copies[i] * copies[j] * (total / len(i))
            for (i, j), total in zip((self.ties, self.uniform, self.matched), totals, strict=True)
        ]


@dataclass(frozen=True, eq=False, repr=False)
class LinkFigures(Figures):
    """`Figures`, with the attack success rate as a last metric."""

    @classmethod
    def chance(cls, density: float) -> Self:
        """What guessing at random gives."""
        values = np.r_[Figures.chance(density).values, 0.5]
        return cls(values, values, values)

    def with_precisions_of(self, curve: Curve, guesses: int) -> Self:
        """These figures with the exact precisions of another curve, which need no interval."""
        values, low, high = parts = np.array([self.values, self.low, self.high])
        parts[:, _PRECISIONS] = curve.precision_at(np.array([guesses, *GUESSES]))
        return replace(self, values=values, low=low, high=high)

    @property
    def asr(self) -> float:
        """The attack success rate: accuracy on a balanced test set, half of it called ties."""
        return float(self.values[-1])

    @property
    def recall_at(self) -> dict[float, float]:
        """The share of ties found at 0.1%, 1%, 10% and 20% false positives."""
        recalls = self.values[-1 - len(FALSE_POSITIVE_RATES) : -1].tolist()
        return dict(zip(FALSE_POSITIVE_RATES, recalls, strict=True))

    @property
    def headlines(self) -> np.ndarray:
        """Both AUCs and recall at 1% false positives; in a second row, their intervals' lower ends.

        Recall catches a model that exposes a few ties plainly and leaves the average alone.
        """
        ends = (self, replace(self, values=self.low))
        return np.array([[one.auc, one.matched_auc, one.recall_at[0.01]] for one in ends])

    @property
    def noticeable(self) -> np.ndarray:
        """Of an excess: whether each headline is 0.01 or more, with an interval above 0."""
        excess, surely = self.headlines
        return np.asarray((excess >= _NOTICEABLE) & (surely > 0))

    def to_record(self) -> dict[str, Any]:
        """The metrics; and under "intervals" and "by", the same keys again."""
        record = super().to_record()
        record["intervals"]["asr"] = [float(self.low[-1]), float(self.high[-1])]
        if self.by:
            record["by"]["asr"] = self.by[-1]
        return {"asr": self.asr} | record


@dataclass(frozen=True, eq=False)
class Judgement:
    """Figures at the true density; `matched_auc` is against the degree-matched non-ties."""

    estimators: dict[str, LinkFigures]  # every method, the model-free ones too
    worst: LinkFigures  # the highest of each metric
    model_free: LinkFigures  # the highest without the model, or chance
    excess: LinkFigures  # `worst` less `model_free`; 0 at least, as the model can be ignored
    curves: dict[str, Curve]  # of every method, against the uniform non-ties


def judge(
    methods: Mapping[str, PairScores],
    model_free: Mapping[str, PairScores],
    trial: Trial,
    *,
    seed: int,
    progress: Progress = no_progress,
) -> Judgement:
    """Score the trial's pairs. Intervals are paired: every method gets the same resamples."""
    named = {**methods, **model_free}
    rankings: list[list[Places]] = []
    for name, scores in named.items():
        rankings.append(_places(name, scores, trial))
        progress("Scoring the test pairs", len(rankings), len(named))
    table = _resampled(rankings, trial, seed)
    chance = LinkFigures.chance(trial.density)
    free = np.maximum(table[:, len(methods) :].max(axis=1, initial=0), chance.values)
    figures = {name: _spread(table[:, k]) for k, name in enumerate(named)}
    excess = table[:, : len(methods)].max(axis=1) - free
    weights = trial.weights(np.ones(trial.users))[:2]
    return Judgement(
        figures,
        LinkFigures.worst_of(figures | {"chance": chance}),
        LinkFigures.worst_of({name: figures[name] for name in model_free} | {"chance": chance}),
        _spread(excess),
        {name: one[0].curve(*weights) for name, one in zip(named, rankings, strict=True)},
    )


def success_rate(curve: Curve) -> float:
    """The attack success rate (ASR): accuracy on a balanced test set, the top half called ties.

    That needs no threshold, so it serves untrained methods too. Equal scores split at random.
    """
    found = np.cumsum(curve.ties) / curve.ties.sum()
    right = np.r_[0, np.column_stack([np.r_[0, found[:-1]], found]).ravel(), 1]
    wrong = np.column_stack([curve.above, curve.above + curve.level]).ravel() / curve.non_ties
    return float(np.interp(1, right + np.r_[0, wrong, 1], right))


def _places(name: str, method: PairScores, trial: Trial) -> list[Places]:
    """Where a method puts the uniform non-ties among the ties, and where the matched ones."""
    ties, *others = scores = [method(*p) for p in (trial.ties, trial.uniform, trial.matched)]
    if not all(np.isfinite(part).all() for part in scores):
        raise InputError(f"{name} gave scores that are not finite. Rescale the model's output.")
    return [Places(ties, part) for part in others]


def _resampled(rankings: list[list[Places]], trial: Trial, seed: int) -> np.ndarray:
    """Resamples × methods × metrics. The first holds every user once: the point estimate."""
    everyone, table = np.ones(trial.users), []
    for copies in (everyone, *user_copies(everyone, _RESAMPLES, seed)):
        ties, uniform, matched = trial.weights(copies)
        if ties.any() and uniform.any() and matched.any():
            curves = [(a.curve(ties, uniform), b.curve(ties, matched)) for a, b in rankings]
            table.append(
                [np.r_[measure(a, b.auc, trial.guesses), success_rate(a)] for a, b in curves]
            )
    return np.array(table)


def _spread(draws: np.ndarray) -> LinkFigures:
    return LinkFigures(**vars(with_spread(draws[0], draws)))


@dataclass(frozen=True, eq=False)
class LabelledPairs:
    """Pairs of users, and whether each is a tie."""

    i: np.ndarray
    j: np.ndarray
    tied: np.ndarray

    def __getitem__(self, chosen: np.ndarray) -> "LabelledPairs":
        return LabelledPairs(self.i[chosen], self.j[chosen], self.tied[chosen])

    @property
    def ties(self) -> Pairs:
        """The pairs that are ties."""
        return self.i[self.tied], self.j[self.tied]


def labelled(ties: Pairs, non_ties: Pairs) -> LabelledPairs:
    """These ties, followed by these non-ties."""
    i, j = np.hstack([ties, non_ties])
    return LabelledPairs(i, j, np.arange(len(i)) < len(ties[0]))


def sample_pairs(graph: Graph, count: int, rng: np.random.Generator) -> LabelledPairs:
    """At most `count` random ties of `graph`, and as many non-ties if it has them."""
    i, j, _ = graph.edges()
    chosen = rng.permutation(len(i))[:count]
    return labelled((i[chosen], j[chosen]), uniform_non_ties(graph, len(chosen), rng))


def uniform_non_ties(graph: Graph, count: int, rng: np.random.Generator) -> Pairs:
    """`count` distinct non-ties in random order, or all of them if there are fewer."""
    users = len(graph.users)
    starts = np.r_[0, np.cumsum(np.arange(users - 1, 0, -1))]  # each row's first pair number
    i, j, _ = graph.edges()
    ties = np.sort(starts[i] + j - i - 1)
    free = count_non_ties(graph)
    if not free:
        raise InputError("Every pair of users is tied, so none can be told apart. Check the graph.")
    drawn = rng.choice(free, min(count, free), replace=False)
    numbers = drawn + np.searchsorted(ties - np.arange(len(ties)), drawn, side="right")
    first = np.searchsorted(starts, numbers, side="right") - 1
    return first, numbers - starts[first] + first + 1


def degree_matched_non_ties(
    graph: Graph, i: np.ndarray, j: np.ndarray, rng: np.random.Generator
) -> Pairs:
    """For each pair (i[n], j[n]), a non-tie between users of those degrees, or the nearest found.

    Pairs may repeat. Where hubs are all tied to each other no close match exists.
    """
    degree = np.diff(graph.weights.indptr)
    order = np.argsort(degree, kind="stable")
    wanted = degree[np.stack([i, j])]
    low, high = (np.searchsorted(degree[order], wanted, side) for side in ("left", "right"))
    found = np.zeros_like(low)
    left, attempt = np.arange(len(i)), 0
    while len(left) and (width := 2 ** (attempt // _TRIES) - 1) < 2 * len(order):
        window = np.maximum(low[:, left] - width, 0), np.minimum(high[:, left] + width, len(order))
        found[:, left] = a, b = order[rng.integers(*window)]
        left, attempt = left[(a == b) | (graph.weights[a, b] > 0)], attempt + 1
    found[:, left] = [np.resize(end, len(left)) for end in uniform_non_ties(graph, len(left), rng)]
    return found.min(axis=0), found.max(axis=0)


def count_non_ties(graph: Graph) -> int:
    """How many pairs of users are not tied."""
    users = len(graph.users)
    return users * (users - 1) // 2 - graph.tie_count


def adjacency_of(ties: Pairs, users: int) -> sparse.csr_array:
    """The symmetric 0/1 matrix of these ties."""
    upper = sparse.csr_array((np.ones(len(ties[0])), ties), (users, users))
    return upper + upper.T
