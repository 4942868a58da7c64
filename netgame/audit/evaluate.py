"""Evaluating a ranking against the true ties.

Up to `EXACT_UP_TO` users, `evaluate` counts every pair. Beyond that,
`SampledEvaluator` takes an exact top list, every true tie, and a sample of the other pairs.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from netgame.audit.calibrated import CalibratedFit
from netgame.audit.metrics import Curve, Evaluation, Figures, count_against, measure
from netgame.audit.scope import Scope
from netgame.audit.significance import Places, StratifiedSample, intervals
from netgame.data.condensed import Condensed, sort_in_place
from netgame.data.device_scores import DeviceScores
from netgame.data.graph import Graph
from netgame.data.ranking import (
    Pairs,
    Scorer,
    TopList,
    cells_of,
    fill,
    graph_cells,
    united,
    usable,
)
from netgame.feedback import Progress
from netgame.learn.estimator import Workspace
from netgame.learn.features import Features
from netgame.learn.scores import WeightedSum

EXACT_UP_TO = 6000  # users
_EXACT_NON_TIES = 20_000  # the highest, which resampling keeps one by one
_SAMPLED_NON_TIES = 250_000  # of a large table
_TOP_LIST, _LONGEST_TOP_LIST = 50_000, 5_000_000
_LEAST_STAND_INS = 1000
_PROMISING_USERS = 700  # every pair among them is a candidate
_ANCHORS = 4  # users against whom everyone is scored, to see who scores high with anyone


def is_large(users: int) -> bool:
    """Whether so many users' pairs are sampled."""
    return users > EXACT_UP_TO


def scope_among(
    truth: Graph,
    members: np.ndarray,
    activity: np.ndarray,
    guesses: int | None,
    seed: int,
    given: np.ndarray | None = None,
) -> Scope:
    """`Scope.among`, with as many sampled non-ties as a table of this size needs."""
    sampled = _SAMPLED_NON_TIES if is_large(len(members)) else None
    return Scope.among(truth, members, activity, guesses, seed, sampled, given)


def figures_of(
    scorer: Scorer,
    scope: Scope,
    name: str,
    progress: Progress,
    *,
    resamples: int = 0,
    seed: int = 0,
    workspace: Workspace | None = None,
) -> Figures:
    """The figures of a single ranking, exact or sampled as the table's size asks."""
    if not is_large(len(scope.members)):
        return evaluate(scorer, scope, resamples=resamples, seed=seed).figures
    evaluator = SampledEvaluator(scope.guesses, resamples, seed, progress)
    evaluator.workspace = workspace
    _, (result,) = evaluator.evaluate(name, scorer, [scope])
    return result.figures


def headline_precision(scorer: Scorer, scope: Scope, progress: Progress) -> float:
    """That figure alone, for a scope without given ties. It needs the top list and no sorting."""
    top = TopList(scope.members, scope.guesses)
    fill([top], scorer, "Ranking pairs", progress)
    right = np.isin(top.cells, cells_of(*scope.ties, len(scope.members))).sum()
    of_ties, left = scorer.pairs(*scope.ties), scope.guesses - len(top.cells)
    if top.at_threshold:
        level = np.count_nonzero(of_ties == top.threshold) / top.at_threshold
    else:  # a list of candidates that is too short: all other pairs are level
        level = (scope.tie_count - right) / max(scope.pair_count - len(top.cells), 1)
    return float((right + left * min(level, 1)) / scope.guesses)


def all_scores(scorer: Scorer, users: int) -> Condensed | DeviceScores:
    """Every pair's score, computed once."""
    return scorer if isinstance(scorer, DeviceScores) else Condensed.of(scorer, users)


def evaluate(scorer: Scorer, scope: Scope, *, resamples: int, seed: int) -> Evaluation:
    """Exact metrics over all pairs, with intervals from `resamples` draws of the users."""
    scorer = all_scores(scorer, len(scope.members))
    tie_scores = usable(scorer.pairs(*scope.ties))
    levels, ties = np.unique(tie_scores, return_counts=True)
    above, level, top = _count_non_ties(scorer, scope, levels, keep_top=resamples > 0)
    curve = Curve(ties[::-1], above[::-1], level[::-1], scope.pair_count - scope.tie_count)
    wins = _matched_wins(scorer, scope, tie_scores)
    values = measure(curve, wins.mean() if len(wins) else np.nan, scope.guesses)
    if not resamples:
        return Evaluation(Figures(values, values * np.nan, values * np.nan), curve)

    # A resample has the highest non-ties one by one, and the sample stands for the rest.
    scores = scorer.pairs(*scope.sample)
    rest = scores <= top.threshold
    share = (curve.non_ties - len(top.cells)) / max(rest.sum(), 1)
    i, j = np.divmod(top.cells, len(scope.members))
    others = np.r_[i, scope.sample[0][rest]], np.r_[j, scope.sample[1][rest]]
    weights = np.r_[np.ones(len(i)), np.full(rest.sum(), share)]
    places = Places(tie_scores, np.r_[top.scores, scores[rest]])
    sample = StratifiedSample(scope, places, others, weights, wins)
    return Evaluation(intervals(sample, values, resamples, seed), curve)


class SampledEvaluator:
    """Evaluates each scorer in at most one pass over the pairs, and notes the approximate ones."""

    def __init__(self, guesses: int, resamples: int, seed: int, progress: Progress) -> None:
        self.length = min(max(_TOP_LIST, 2 * guesses), _LONGEST_TOP_LIST)
        self.approximate: list[str] = []
        self.workspace: Workspace | None = None  # the source of each user's closest matches
        self._resamples, self._seed, self._progress = resamples, seed, progress
        self._candidates = np.empty(0, np.int64)  # the top lists so far

    def evaluate(
        self, name: str, scorer: Scorer, scopes: Sequence[Scope]
    ) -> tuple[Scorer, list[Evaluation]]:
        """The ranking that was evaluated, and its figures in each scope, the widest first."""
        masks = [scope.members for scope in scopes]
        if isinstance(scorer, WeightedSum | CalibratedFit) and self.workspace is not None:
            if scorer.likely:
                likely = scorer.likely()
            else:
                likely = graph_cells(Features.of(self.workspace).neighbours)
            candidates = np.r_[self._candidates, likely]
            scorer = shortlist(scorer, candidates, masks, self.length, self._seed)
        lists = [TopList(mask, self.length) for mask in masks]
        fill(lists, scorer, f"Ranking pairs by {name}", self._progress)
        results = [self._evaluate(scorer, *each) for each in zip(scopes, lists, strict=True)]
        self._candidates = united(self._candidates, *(top.cells for top in lists))
        if getattr(scorer, "approximate", False):
            self.approximate.append(name)
        return scorer, results

    def to_record(self, scopes: Sequence[Scope]) -> dict[str, Any]:
        """What was exact, sampled and approximate."""
        sampled = min(len(scope.sample[0]) for scope in scopes)
        error = 0.5 / np.sqrt(max(sampled, 1))
        summary = (
            f"This table is large. Precision is exact up to {self.length:,} guesses. AUC, recall "
            f"and the rest of average precision use every true tie and {sampled:,} sampled "
            f"non-ties; the intervals include that error (for AUC, a standard error of at most "
            f"{error:.1g}). Exposure is from a sample of users."
        )
        if self.approximate:
            summary += (
                f" Approximate: {', '.join(self.approximate)}. Their best guesses come from "
                "candidate pairs only, so a full search may find more."
            )
        return {
            "summary": summary,
            "exact_guesses": self.length,
            "sampled_non_ties": sampled,
            "auc_standard_error": float(error),
            "approximate": self.approximate,
        }

    def _evaluate(self, scorer: Scorer, scope: Scope, top: TopList) -> Evaluation:
        tie_scores = usable(scorer.pairs(*scope.ties)).astype(np.float64)
        wins = _matched_wins(scorer, scope, tie_scores)
        others, scores, weights = _stratified_non_ties(scorer, scope, top, tie_scores)
        sample = StratifiedSample(scope, Places(tie_scores, scores), others, weights, wins)
        curve = sample.places.curve(np.ones(scope.tie_count), sample.other_weights)
        values = measure(curve, wins.mean() if len(wins) else np.nan, scope.guesses)
        return Evaluation(intervals(sample, values, self._resamples, self._seed), curve)


def _matched_wins(scorer: Scorer, scope: Scope, tie_scores: np.ndarray) -> np.ndarray:
    """1 where a true tie outranks its activity-matched non-tie, and ½ where they are equal."""
    ties, matched = tie_scores[scope.matched_to], scorer.pairs(*scope.matched)
    return np.asarray((ties > matched) + (ties == matched) / 2)


def _count_non_ties(
    scorer: Condensed | DeviceScores, scope: Scope, levels: np.ndarray, *, keep_top: bool
) -> tuple[np.ndarray, np.ndarray, TopList]:
    """Non-ties above and at each level; and the highest of them."""
    top = TopList(scope.members, _EXACT_NON_TIES)
    if isinstance(scorer, DeviceScores):
        first, second = np.hstack([np.array(pairs) for pairs in scope.tied])
        above, level = scorer.count_against(levels, scope.members, (first, second))
        if keep_top:
            scorer.fill(top, (first, second))
        return above, level, top
    ordered = sort_in_place(scorer.values[scope.non_ties])
    usable(ordered[-1:])  # NaN sorts last
    if keep_top:
        if len(ordered) > top.length:
            top.threshold = float(ordered[-top.length - 1])
        places = np.flatnonzero((scorer.values > top.threshold) & scope.non_ties)
        top.cells = cells_of(*scorer.pairs_at(places), scorer.users)
        top.scores = scorer.values[places]
    return *count_against(levels, ordered), top


def _stratified_non_ties(
    scorer: Scorer, scope: Scope, top: TopList, tie_scores: np.ndarray
) -> tuple[Pairs, np.ndarray, np.ndarray]:
    """(pairs, scores, weights) that stand for all non-ties: above, at and below the list's cut.

    The three totals are exact. Only the scores below the cut are estimated.
    """
    users = len(scope.members)
    tied = np.concatenate([cells_of(*pairs, users) for pairs in scope.tied])
    listed = ~np.isin(top.cells, tied, assume_unique=True)
    if scope.given is not None:
        tie_scores = np.r_[tie_scores, scorer.pairs(*scope.given)]
    at_cut = max(top.at_threshold - int(np.count_nonzero(tie_scores == top.threshold)), 0)
    below = scope.pair_count - scope.tie_count - int(listed.sum()) - at_cut
    cells = cells_of(*scope.sample, users)
    scores = usable(scorer.pairs(*scope.sample)).astype(np.float64)

    # The sample may miss a small group. Other pairs then lend it their users, for resampling.
    level = np.flatnonzero(scores == top.threshold)
    level = np.r_[level, np.arange(min(_LEAST_STAND_INS - len(level), len(cells)))]
    lower = np.flatnonzero(scores < top.threshold)
    if not len(lower):
        lower, scores = np.arange(len(cells)), np.full(len(cells), -np.inf)
    weights = np.repeat(
        [1.0, at_cut / max(len(level), 1), max(below, 0) / max(len(lower), 1)],
        [listed.sum(), len(level), len(lower)],
    )
    return (
        np.divmod(np.r_[top.cells[listed], cells[level], cells[lower]], users),
        np.r_[top.scores[listed], np.full(len(level), top.threshold), scores[lower]],
        weights,
    )


# Candidate pairs, for the estimators that are too costly to score every pair of a large table.


@dataclass(frozen=True, eq=False)
class Shortlisted:
    """A ranking that an attacker can afford: the best candidates, then the rest by their scores."""

    scorer: Scorer
    users: int
    cells: np.ndarray  # ascending
    scores: np.ndarray
    ceiling: float  # the other pairs' scores are squeezed in below it
    approximate = True

    def listed(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        i, j = np.divmod(self.cells, self.users)
        return i, j, self.scores

    def rows(self, start: int, stop: int) -> np.ndarray:
        i, j = np.divmod(np.arange(start * self.users, stop * self.users), self.users)
        scores = self._ranked(i, j, self.scorer.rows(start, stop).ravel())
        return scores.reshape(stop - start, self.users)

    def pairs(self, i: np.ndarray, j: np.ndarray) -> np.ndarray:
        return self._ranked(i, j, self.scorer.pairs(i, j))

    def _ranked(self, i: np.ndarray, j: np.ndarray, scores: np.ndarray) -> np.ndarray:
        cells = cells_of(i, j, self.users)
        place = np.searchsorted(self.cells, cells).clip(max=len(self.cells) - 1)
        others = self.ceiling - np.pi + np.arctan(scores - self.ceiling)
        return np.where(self.cells[place] == cells, self.scores[place], others)


def shortlist(
    scorer: Scorer, candidates: np.ndarray, scopes: Sequence[np.ndarray], length: int, seed: int
) -> Shortlisted:
    """The best `length` pairs for each mask of users, the widest first. No true tie is consulted.

    Beside the `candidates` cells it tries all pairs among the users who score high with anyone,
    and then all pairs among the users in the best pairs so far.
    """
    members, users = scopes[0], len(scopes[0])
    inside = np.flatnonzero(members)
    anchors = np.random.default_rng(seed).choice(inside, _ANCHORS)
    promise = sum(scorer.pairs(inside, np.full(len(inside), anchor)) for anchor in anchors)
    cells = united(candidates, _among(inside[np.argsort(-promise, kind="stable")], users))
    cells = cells[members[cells // users] & members[cells % users]]
    scores = scorer.pairs(*np.divmod(cells, users))

    ends = np.column_stack(np.divmod(cells[np.argsort(-scores)[:length]], users)).ravel()
    leading = ends[np.sort(np.unique(ends, return_index=True)[1])]
    more = np.setdiff1d(_among(leading, users), cells, assume_unique=True)
    cells, scores = np.r_[cells, more], np.r_[scores, scorer.pairs(*np.divmod(more, users))]

    i, j = np.divmod(cells, users)
    kept = np.zeros(len(cells), dtype=bool)
    for mask in scopes:
        top = TopList(mask, length)
        top.add_pairs(i, j, scores)
        kept |= mask[i] & mask[j] & (scores >= top.threshold)
    order = np.flatnonzero(kept)[np.argsort(cells[kept])]
    return Shortlisted(scorer, users, cells[order], scores[order], float(scores[order].min()))


def _among(ranked: np.ndarray, users: int) -> np.ndarray:
    """The cells of all pairs among the first of these users."""
    a, b = np.triu_indices(min(_PROMISING_USERS, len(ranked)), 1)
    return cells_of(ranked[a], ranked[b], users)
