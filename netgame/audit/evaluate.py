"""Evaluating a ranking against the true ties.

Unless a table `is_large`, `evaluate` counts every pair. On a large one,
`SampledEvaluator` takes a top list, and samples of the other ties and non-ties. The list is exact
where a pass over all pairs is cheap, and else comes from `shortlist.py` or `core.py`.
"""

from collections.abc import Sequence
from functools import partial
from math import comb
from typing import Any

import numpy as np
from scipy import sparse

from netgame.audit.calibrated import CalibratedFit
from netgame.audit.core import MOST_USERS, CoreFit
from netgame.audit.metrics import Curve, Evaluation, Figures, count_against, measure
from netgame.audit.scope import Scope
from netgame.audit.shortlist import (
    Shortlisted,
    likely_products,
    products_of,
    shortlist,
    top_lists,
)
from netgame.audit.significance import Places, StratifiedSample, intervals
from netgame.data.condensed import Condensed, sort_in_place
from netgame.data.device_scores import DeviceScores
from netgame.data.graph import Graph
from netgame.data.ranking import (
    ListingScorer,
    Pairs,
    Scorer,
    TopList,
    cells_of,
    graph_cells,
    usable,
)
from netgame.device.devices import is_one_accelerator
from netgame.device.linear_algebra import pair_sums
from netgame.feedback import Progress
from netgame.learn.candidates import CandidateScores
from netgame.learn.estimator import Workspace
from netgame.learn.features import Features
from netgame.learn.scores import PRECOMPUTED_UP_TO, ProductScorer, SparseScores, WeightedSum
from netgame.limits import memory_budget

EXACT_UP_TO, _IN_ANY_MEMORY = PRECOMPUTED_UP_TO, 1000  # users
_EXACT_BYTES, _EXACT_BYTES_PER_PAIR = 0.65e9, 200.0  # just above the measured peaks
_EXACT_NON_TIES = 20_000  # the highest, which resampling keeps one by one
_SAMPLED_NON_TIES, _FEWEST_SAMPLED = 250_000, 50_000  # of a large table; else five for each user
_TOP_LIST, _LONGEST_TOP_LIST = 50_000, 5_000_000
_LIKELY_PER_PLACE = 10  # candidates for one place in the top list
_LEAST_STAND_INS = 1000
_SAMPLED_TIES = 30_000  # at the cut of the top list, and as many below it
_ALL_PRODUCTS_UP_TO, _NARROW = 10_000, 128  # users; the columns of rows that are quick beyond that


def is_large(users: int) -> bool:
    """Whether so many users' pairs are sampled.

    Counting every pair is the cheaper only while the features of all pairs are kept in memory.
    """
    has_room = _EXACT_BYTES + _EXACT_BYTES_PER_PAIR * comb(users, 2) <= memory_budget()
    return users > EXACT_UP_TO or (users > _IN_ANY_MEMORY and not has_room)


def scope_among(
    truth: Graph,
    members: np.ndarray,
    activity: np.ndarray,
    guesses: int | None,
    seed: int,
    given: np.ndarray | None = None,
) -> Scope:
    """`Scope.among`, with as many sampled non-ties as a table of this size needs."""
    users, sampled = len(members), None
    if is_large(users):
        sampled = min(_SAMPLED_NON_TIES, max(_FEWEST_SAMPLED, 5 * users))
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
    (top,) = top_lists(scorer, [scope.members], scope.guesses, "Ranking pairs", progress)
    right = np.isin(top.cells, cells_of(*scope.ties, len(scope.members))).sum()
    if (left := scope.guesses - len(top.cells)) and top.at_threshold:
        level = np.count_nonzero(scorer.pairs(*scope.ties) == top.threshold) / top.at_threshold
    else:  # a list of candidates that is too short: all other pairs are level
        level = (scope.tie_count - right) / max(scope.pair_count - len(top.cells), 1)
    return float((right + left * min(level, 1)) / scope.guesses)


def all_scores(scorer: Scorer, users: int) -> Condensed | DeviceScores:
    """Every pair's score, computed once."""
    return scorer if isinstance(scorer, DeviceScores) else Condensed.of(scorer, users)


def evaluate(
    scorer: Scorer, scope: Scope, *, resamples: int, seed: int, device: str = "cpu"
) -> Evaluation:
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
    add_up = partial(pair_sums, device=device) if is_one_accelerator(device) else None
    sample = StratifiedSample(scope, places, others, weights, wins, add_up=add_up)
    return Evaluation(intervals(sample, values, resamples, seed), curve)


class SampledEvaluator:
    """Evaluates each scorer from its top list and samples, and notes the approximate ones."""

    def __init__(self, guesses: int, resamples: int, seed: int, progress: Progress) -> None:
        self.length = min(max(_TOP_LIST, 2 * guesses), _LONGEST_TOP_LIST)
        self.approximate: list[str] = []
        self.on_core: list[str] = []
        self.at_most: dict[str, float] = {}  # the precision that a search of all pairs could have
        self.lists: dict[str, TopList] = {}  # each ranking's best pairs in the widest scope
        self.workspace: Workspace | None = None  # the source of each user's closest matches
        self._resamples, self._seed, self._progress = resamples, seed, progress

    def evaluate(
        self, name: str, scorer: Scorer, scopes: Sequence[Scope]
    ) -> tuple[Scorer, list[Evaluation]]:
        """The ranking that was evaluated, and its figures in each scope, the widest first."""
        masks, task = [scope.members for scope in scopes], f"Ranking pairs by {name}"
        ranking = self.affordable(scorer, masks, task)
        lists = top_lists(ranking, masks, self.length, task, self._progress)
        results: list[Evaluation] = []
        for scope, top in zip(scopes, lists, strict=True):
            if isinstance(ranking, Shortlisted) and products_of(scorer) and not results:
                raw = usable(scorer.pairs(*scope.ties))
                self.at_most[name] = _precision_at_most(ranking, scope, raw)
                tie_scores = ranking.ranked(*scope.ties, raw)
            else:
                tie_scores = usable(ranking.pairs(*scope.ties))
            results.append(self._evaluate(ranking, scope, top, tie_scores.astype(np.float64)))
        self.lists[name] = lists[0]
        if getattr(ranking, "approximate", False):
            self.approximate.append(name)
        if isinstance(scorer, CoreFit):
            self.on_core.append(name)
        return ranking, results

    def affordable(self, scorer: Scorer, masks: Sequence[np.ndarray], task: str) -> Scorer:
        """The scorer if a pass over all its pairs is cheap, and else its best candidates first."""
        found = [np.empty(0, np.int64), *(top.cells for top in self.lists.values())]
        if not isinstance(scorer, CoreFit):
            return self._shortlisted(scorer, self.workspace, masks, np.concatenate(found), task)
        core, users = scorer.users, len(masks[0])
        ends = np.array(np.divmod(np.concatenate(found), users))
        i, j = core.searchsorted(ends[:, np.isin(ends, core).all(axis=0)])
        masks = [mask[core] for mask in masks]
        inner = self._shortlisted(scorer.scorer, scorer.workspace, masks, i * len(core) + j, task)
        lists = top_lists(inner, masks, self.length, task, self._progress)
        cells, first = np.unique(np.concatenate([top.cells for top in lists]), return_index=True)
        scores = np.concatenate([top.scores for top in lists])[first]
        if not len(cells):  # the best scores are all equal
            return SparseScores(sparse.csr_array((users, users)))
        i, j = np.divmod(cells, len(core))
        return CandidateScores(users, core[i], core[j], scores)

    def to_record(self, scopes: Sequence[Scope], core: int | None) -> dict[str, Any]:
        """What was exact, sampled and approximate. `core` counts its users, if there is one."""
        sampled = min(len(scope.sample[0]) for scope in scopes)
        error = 0.5 / np.sqrt(max(sampled, 1))
        summary = (
            f"This table is large. Up to {self.length:,} guesses, each method's are all checked. "
            "AUC, recall and the rest of average precision come from the true ties, evenly thinned "
            f"if they are many, and {sampled:,} sampled non-ties; the intervals include that error "
            f"(for AUC, a standard error of at most {error:.1g}). Exposure is from a sample of "
            "users."
        )
        if self.approximate:
            summary += (
                f" Approximate: {', '.join(self.approximate)}. Their best guesses come from "
                "candidate pairs only, so a full search may find more."
            )
        if self.at_most:
            summary += (
                " With a full search the simple methods among them would have at most "
                f"{max(self.at_most.values()):.1%} of their best guesses right."
            )
        if self.on_core:
            summary += (
                f" Run only on the {core:,} users in the simple methods' best pairs: "
                f"{', '.join(self.on_core)}. Their AUC and recall say little, and exposure is by "
                "one of the others."
            )
        return {
            "summary": summary,
            "exact_guesses": self.length,
            "sampled_non_ties": sampled,
            "auc_standard_error": float(error),
            "approximate": self.approximate,
            "precision_at_most": self.at_most,
            "core_users": core,
            "on_core": self.on_core,
        }

    def _shortlisted(
        self,
        scorer: Scorer,
        workspace: Workspace | None,
        masks: Sequence[np.ndarray],
        found: np.ndarray,
        task: str,
    ) -> Scorer:
        """`found` has the cells that other rankings put first."""
        users = len(masks[0])
        if isinstance(scorer, ListingScorer | SparseScores | DeviceScores):
            return scorer
        if products := products_of(scorer):
            if users <= _ALL_PRODUCTS_UP_TO or _is_quick(products, scorer, users):
                return scorer
            found = likely_products(scorer, self.length, task, self._progress)
        elif isinstance(scorer, CalibratedFit):  # its likely pairs come best first
            found = np.r_[found, scorer.likely()[: _LIKELY_PER_PLACE * self.length]]
        elif isinstance(scorer, WeightedSum) and scorer.likely:
            found = np.r_[found, scorer.likely()]
        elif users <= MOST_USERS:
            if not isinstance(scorer, WeightedSum) or workspace is None:
                return scorer
            found = np.r_[found, graph_cells(Features.of(workspace).neighbours)]
        return shortlist(scorer, found, masks, self.length, self._seed)

    def _evaluate(
        self, scorer: Scorer, scope: Scope, top: TopList, tie_scores: np.ndarray
    ) -> Evaluation:
        wins = _matched_wins(scorer, scope, tie_scores)
        others, scores, weights = _stratified_non_ties(scorer, scope, top, tie_scores)
        kept, counts = _thinned_ties(tie_scores, top.threshold)
        places = Places(tie_scores[kept], scores)
        ties = (scope.ties[0][kept], scope.ties[1][kept]), counts
        sample = StratifiedSample(scope, places, others, weights, wins, ties)
        curve = places.curve(counts, weights)
        values = measure(curve, wins.mean() if len(wins) else np.nan, scope.guesses)
        return Evaluation(intervals(sample, values, self._resamples, self._seed), curve)


def _is_quick(products: ProductScorer, scorer: Scorer, users: int) -> bool:
    """Whether a pass over all pairs is quick: the rows are narrow, and not too many differ."""
    if products is not scorer or products.columns[1].nnz:
        return False
    is_few = users <= MOST_USERS and products.columns[0].shape[1] <= _NARROW
    return is_few or bool(products.twins and products.twins[1].max() < MOST_USERS)


def _precision_at_most(ranking: Shortlisted, scope: Scope, raw: np.ndarray) -> float:
    """A bound on the headline precision over all pairs. `raw` has the true ties' own scores.

    It gives the search every true tie that it missed, and no further wrong guess.
    """
    i, j, scores = ranking.listed()
    others = scores[scope.members[i] & scope.members[j] & (scope.truth.weights[i, j] == 0)]
    ties = np.sort(raw)[-max(scope.guesses, int(np.sum(raw >= ranking.ceiling))) :]
    curve = Places(ties, others).curve(np.ones(len(ties)), np.ones(len(others)))
    return float(curve.precision_at(np.array([scope.guesses]))[0])


def _thinned_ties(scores: np.ndarray, cut: float) -> tuple[np.ndarray, np.ndarray]:
    """(which ties are kept, how many each stands for): all above the cut, and others evenly."""
    kept = [np.flatnonzero(scores > cut)]
    counts = [np.ones(len(kept[0]))]
    for group in map(np.flatnonzero, (scores == cut, scores < cut)):
        size = min(len(group), _SAMPLED_TIES)
        middles = (2 * np.arange(size) + 1) * len(group) // max(2 * size, 1)
        kept.append(group[np.argsort(scores[group])[middles]])
        counts.append(np.full(size, len(group) / max(size, 1)))
    return np.concatenate(kept), np.concatenate(counts)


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
    listed = scope.are_non_ties(*np.divmod(top.cells, users))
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
