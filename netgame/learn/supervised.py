"""The informed attacker, who knows some ties and learns from them what a tie looks like.

It is a logistic regression on the default's features, which starts from the default's weights, and
on features of the known ties themselves. In those, a training pair's own tie is always left out.
`probability.py` turns its scores into probabilities.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from math import comb
from typing import ClassVar

import numpy as np
from scipy import sparse

from netgame.data.graph import Graph
from netgame.data.ids import locate
from netgame.data.ranking import Scorer, TopList, fill, graph_cells
from netgame.errors import InputError, require_number
from netgame.feedback import no_progress
from netgame.io.given import given_graph
from netgame.learn.combined import Ensemble
from netgame.learn.estimator import Blockwise, Cost, Estimator, Workspace
from netgame.learn.features import Features
from netgame.learn.neighbours import closest, normalised, within_two_steps
from netgame.learn.probability import Examples, FromKnownTies, Probabilities, unseen_factor
from netgame.learn.scores import (
    CrossScorer,
    NamedSum,
    ProductScorer,
    Saturated,
    UserPair,
    WeightedSum,
    reciprocal,
    scale_columns,
    scale_rows,
)
from netgame.learn.timed import SameDays
from netgame.learn.training import Terms, ridge_logistic, standardised
from netgame.options import option

_LEAST_TIES = 5
_LEADING_PAIRS, _OTHER_PAIRS = 3000, 50_000  # the non-ties that it learns from
_LOOK_ALIKES = 20
_PRIOR_SPREAD = 0.04  # log-odds for each standard deviation of a feature
_AMPLE_TIES = 500  # with fewer known ties the prior is narrower
_FREE_SPREAD = 3.0  # the default's score, and a feature that clearly beats it, are left free
_CLEAR_LEAD = 5.0  # over √ties: a smaller relative lead in average precision may be luck
_FOLDS = 8

# For probabilities.
_TIES_FOR_A_CURVE, _TOP_FOR_A_CURVE = 100, 20_000  # the least known ties; the other pairs it sees
_FINE_FOLDS = 32
_MOST_UNSEEN = 2.0  # a larger `unseen_factor` is a guess
_SCATTERED_FROM = 0.5  # of the users; ties that seem to be drawn from more may be a random share


@dataclass(frozen=True, kw_only=True)
class Informed(Blockwise):
    """Learn from some known ties how to weigh the estimators' evidence, by logistic regression.

    Args:
        known: The known ties, as any form of graph.
        complete: True if `known` has every tie among its users, so that two of them without one
            have none; judge it then only on pairs with both users outside `known`. False if it is a
            random share of all ties; judge it then on all pairs but those. If unset
            it is True, but ties that look like a random share then get no probabilities.
        share: The share of all ties that `known` has, if they were picked at random. It implies
            `complete=False`, under which there are no probabilities without it.
        extra: Estimators whose scores become further features.

    Examples:
        >>> ng.learn_ties(reviews, ng.Informed(known=friends[:30]))
        RankedTies(60 users, by informed)
    """

    known: Graph
    complete: bool | None = None
    share: float | None = None
    extra: tuple[Estimator, ...] = ()
    name: ClassVar[str] = "informed"

    def __post_init__(self) -> None:
        known = given_graph(self.known)
        object.__setattr__(self, "known", known)
        object.__setattr__(self, "extra", tuple(self.extra))
        if self.share is not None:
            require_number("known_share", self.share, above=0, below=1)
            if self.complete:
                raise InputError(
                    "The known ties are either all those among some users, or a share of all. "
                    f"Leave out {option('complete', True)} or {option('known_share')}."
                )
            object.__setattr__(self, "complete", False)
        ties, users = known.tie_count, len(known.users)
        others = users * (users - 1) // 2 - ties
        if (ties if self.complete is False else min(ties, others)) < _LEAST_TIES:
            raise InputError(
                f"Too few known ties to learn from: the {users:,} known users have {ties:,} ties "
                f"and {others:,} pairs without one, and informed needs {_LEAST_TIES} of each. "
                "Give more known users, or use ensemble, which needs none."
            )

    def cost(self, shape: tuple[int, int]) -> Cost:
        costs = [Ensemble().cost(shape), *(each.cost(shape) for each in self.extra)]
        training = 2000.0 * min(2 * _OTHER_PAIRS + self.known.tie_count, shape[0] ** 2)
        return Cost(
            memory=training + max(cost.memory for cost in costs),
            operations=2 * sum(cost.operations for cost in costs),
        )

    def fit(self, workspace: Workspace) -> "InformedFit":
        users = workspace.actions.users
        members = locate(self.known.users, users, "user", "the table")
        ties = _placed(self.known, members, len(users))
        members = np.arange(len(users)) if self.complete is False else members
        shared = Terms.of(workspace)
        i, j, counts = _training_pairs(shared, members, ties)
        tied = ties[i, j] > 0
        if tied.all():
            raise InputError("Every pair of users is a known tie, so none is left to find.")
        labels = {_as_seen(term, members): label for term, label in shared.labels.items()}
        scores = {term: term.pairs(i, j) for term in labels}
        for scorer, label in shared.extra(self.extra).items():
            term, scores[term] = _standardised(scorer, scorer.pairs(i, j))
            labels[term] = label
        from_table = len(scores)
        if self.complete is False:
            scores.update(_graph_features(workspace, ties, i, j))
        else:
            scores.update(_look_alike_features(workspace, members, ties, i, j))
        # The default's score is the first feature. Its weight goes back to its terms.
        terms = list(scores)
        mixing = shared.mixing(len(terms))
        features = np.column_stack([scores.pop(term) for term in terms]) @ mixing
        of_ties = features[tied]
        coefficients = ridge_logistic(features, tied, counts, _priors(features, tied, counts))[0]
        weighted = tuple(zip(mixing @ coefficients, terms, strict=True))
        left_out = partial(np.dot, of_ties, coefficients)
        if self.complete is False:
            halves = weighted[:from_table], weighted[from_table:]
            left_out = partial(_left_out_alone, workspace, *halves, ties, left_out().mean())
        likely = partial(_likely_pairs, shared, ties)
        parts = tuple((labels.get(term, "known ties"), weight, term) for weight, term in weighted)
        return InformedFit(
            weighted, likely, parts, settings=self, ties=ties, members=members, left_out=left_out
        )


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class InformedFit(NamedSum):
    """The learned sum, with what is known already, and the probabilities of the rest."""

    settings: Informed
    ties: sparse.csr_array  # the known ones, by position in the table
    members: np.ndarray  # the users among whom it was trained
    left_out: Callable[[], np.ndarray]  # each known tie's score, had that tie not been known

    @property
    def unknown_pairs(self) -> "_Unknown":
        """The scores with −∞ for known pairs, which a list leaves out."""
        is_complete = self.settings.complete is not False and not self._may_be_a_share
        return _Unknown(self, self.ties, self._is_member & is_complete)

    def calibration(self) -> tuple[Probabilities | None, str]:
        """The probabilities, and in a sentence what they rest on or why there are none."""
        share, count = self.settings.share, self.settings.known.tie_count
        if count < _TIES_FOR_A_CURVE:
            return None, f"It takes {_TIES_FOR_A_CURVE} known ties, and there are {count}."
        if share is not None:
            basis = f"They take the {count:,} known ties for a random {100 * share:.3g}% of all."
            return FromKnownTies(self, self._examples, share=share), basis
        if self.settings.complete is False:
            return None, (
                "They depend on what share of all ties is known, which the data cannot tell. "
                f"Give it with {option('known_share')}."
            )
        if self._may_be_a_share:
            return None, (
                "The known ties look like a share of all ties, and not like all those among some "
                f"users. Give that share with {option('known_share')}, or else "
                f"{option('complete', True)}."
            )
        if self._unseen > _MOST_UNSEEN:
            return None, "Most known users seem to be missing. Name those without a tie too."
        basis = (
            f"They take the {len(self.members):,} known users for a random sample, with every tie "
            "among them known. If these were picked as friends or as active, they are too high."
        )
        return FromKnownTies(self, self._examples, inflation=self._unseen**2), basis

    @cached_property
    def _is_member(self) -> np.ndarray:
        return np.isin(np.arange(self.ties.shape[0]), self.members)

    @cached_property
    def _unseen(self) -> float:
        return unseen_factor(self.ties.sum(axis=1)[self.members])

    @property
    def _may_be_a_share(self) -> bool:
        """Whether this is a bare list of ties, which seem to be drawn from most of the users."""
        if self.settings.complete is not None or not self.ties.sum(axis=1)[self.members].all():
            return False
        reach = self._unseen * self._is_member.mean()
        return bool(reach > _SCATTERED_FROM or self._unseen > _MOST_UNSEEN)

    def _examples(self) -> Examples:
        top = TopList(self._is_member, _TOP_FOR_A_CURVE)
        others = _Unknown(self, self.ties, np.zeros_like(self._is_member))
        fill([top], others, "Calibrating", no_progress)
        scores = np.append(top.scores, top.threshold)
        counts = np.append(np.ones(len(top.scores)), top.at_threshold)
        return Examples(self.left_out(), scores[scores > -np.inf], counts[scores > -np.inf])


@dataclass(frozen=True, eq=False)
class _Unknown:
    """Scores, but −∞ for `ties` and for the pairs of users who are both `closed`."""

    scorer: Scorer
    ties: sparse.csr_array
    closed: np.ndarray

    def rows(self, start: int, stop: int) -> np.ndarray:
        block = self.scorer.rows(start, stop)
        block[self.ties[start:stop].nonzero()] = -np.inf
        block[np.ix_(self.closed[start:stop], self.closed)] = -np.inf
        return block

    def pairs(self, i: np.ndarray, j: np.ndarray) -> np.ndarray:
        return np.where(self.is_known(i, j), -np.inf, self.scorer.pairs(i, j))

    def is_known(self, i: np.ndarray, j: np.ndarray) -> np.ndarray:
        tied = self.ties[i, j] > 0 if len(i) else False
        return np.asarray(tied | (self.closed[i] & self.closed[j]))

    @property
    def count(self) -> int:
        """How many pairs are not known."""
        known = comb(int(self.closed.sum()), 2) or self.ties.nnz // 2
        return comb(len(self.closed), 2) - known


def _training_pairs(
    terms: Terms, members: np.ndarray, ties: sparse.csr_array
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """(i, j, how many pairs each stands for): every known tie, and non-ties or a sample."""
    i, j, counts = terms.sample(members, _LEADING_PAIRS, _OTHER_PAIRS)
    untied, (first, second) = ties[i, j] == 0, sparse.triu(ties).nonzero()
    counts = np.r_[np.ones(len(first)), counts[untied]]
    return np.r_[first, i[untied]], np.r_[second, j[untied]], counts


def _priors(features: np.ndarray, tied: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """They hold the weights near zero, except for the first feature and the best single one."""
    merits = np.array([_average_precision(one[tied], one, counts) for one in features.T])
    priors = np.full(len(merits), _PRIOR_SPREAD * min(1, np.sqrt(tied.sum() / _AMPLE_TIES)))
    priors[0] = _FREE_SPREAD
    if merits.max() > merits[0] * (1 + _CLEAR_LEAD / np.sqrt(tied.sum())):
        priors[merits == merits.max()] = _FREE_SPREAD
    return priors


def _average_precision(of_ties: np.ndarray, of_all: np.ndarray, counts: np.ndarray) -> float:
    levels, order = np.sort(-of_ties), np.argsort(-of_all)
    guessed = counts[order].cumsum()[(-of_all[order]).searchsorted(levels, "right") - 1]
    return float(np.mean(levels.searchsorted(levels, "right") / guessed))


def _as_seen(term: Scorer, members: np.ndarray) -> Scorer:
    """A weight says nothing about users' values beyond those that it was learned on."""
    if not isinstance(term, UserPair):
        return term
    seen = term.values[members]
    return replace(term, values=term.values.clip(seen.min(), seen.max()))


def _standardised(scorer: Scorer, scores: np.ndarray) -> tuple[Scorer, np.ndarray]:
    term = standardised(scorer, scores)
    return term, term.of(scores)


def _placed(known: Graph, members: np.ndarray, users: int) -> sparse.csr_array:
    """The known ties, without their weights, by position in the table."""
    cells = known.weights.tocoo()
    ends = members[cells.row], members[cells.col]
    return sparse.csr_array((np.ones(cells.nnz), ends), shape=(users, users))


def _likely_pairs(terms: Terms, ties: sparse.csr_array) -> np.ndarray:
    """The cells of the default's likely pairs, and of users near each other along known ties."""
    near = within_two_steps(normalised(ties))
    return np.r_[terms.likely(), graph_cells(near + near.T)]


# If all ties among some users are known: what they suggest about users who resemble those.


def _look_alike_features(
    workspace: Workspace, members: np.ndarray, ties: sparse.csr_array, i: np.ndarray, j: np.ndarray
) -> Iterator[tuple[Scorer, np.ndarray]]:
    """The ties of the known users whom each user resembles. A training pair's own is left out."""
    likenesses = [Features.of(workspace).likeness]
    if workspace.has_times:
        likenesses.append(workspace.fitted(SameDays()))
    for likeness in likenesses:
        matches = closest(likeness, workspace.shape[0], _LOOK_ALIKES, members)
        known = LookAlikes.from_matches(matches, ties)
        bridges, degrees = known.bridges(), known.degrees(ties.nnz / len(members))
        there, back = known.left_out(i, j)
        yield _standardised(bridges, bridges.pairs(i, j) - there * back)
        yield UserPair(np.log(degrees)), np.log((degrees[i] - there) * (degrees[j] - back))


@dataclass(frozen=True, eq=False)
class LookAlikes:
    """Each user's known look-alikes W, never the user themselves, and the known ties G."""

    weights: sparse.csr_array
    ties: sparse.csr_array

    @classmethod
    def from_matches(cls, matches: sparse.csr_array, ties: sparse.csr_array) -> "LookAlikes":
        """Rows of W sum to under 1, and to less where the matches are weak."""
        totals = matches.sum(axis=1)
        return cls(scale_rows(matches, reciprocal(totals + totals.mean() / 2)), ties)

    def bridges(self) -> CrossScorer:
        """WGWᵀ: how often one user's look-alikes are tied to the other's."""
        return CrossScorer(self.weights, self.weights @ self.ties / 2)

    def degrees(self, usual: float) -> np.ndarray:
        """How many ties each user's look-alikes have; nearer the `usual` where they match less."""
        unmatched = 1 - self.weights.sum(axis=1)
        return np.asarray(self.weights @ self.ties.sum(axis=1) + unmatched * usual)

    def left_out(self, i: np.ndarray, j: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """(W_ij, W_ji) for known ties and 0 for other pairs: how a tie reaches its own ends."""
        tied = self.ties[i, j]
        return tied * self.weights[i, j], tied * self.weights[j, i]


# If a random share of all ties is known: degrees, and paths along those ties.


def _graph_features(
    workspace: Workspace, ties: sparse.csr_array, i: np.ndarray, j: np.ndarray
) -> Iterator[tuple[Scorer, np.ndarray]]:
    """Degrees and paths in the known ties. A training pair's own is left out."""
    features = Features.of(workspace)
    graphs, profiles = features.graphs(), features.profiles()
    yield from held_out(lambda some: _degree_scorers(some, graphs), ties, i, j)
    for scorer, scores in held_out(lambda some: _path_scorers(some, graphs, profiles), ties, i, j):
        yield _standardised(scorer, scores)


def _left_out_alone(
    workspace: Workspace,
    from_table: tuple[tuple[float, Scorer], ...],
    from_ties: tuple[tuple[float, Scorer], ...],
    ties: sparse.csr_array,
    trained_mean: float,
) -> np.ndarray:
    """The known ties' scores, as if each alone were unknown.

    Hiding a whole fold lowers a score, and in training by enough to cost a third of the odds. So
    the folds are finer here, and the mean is extrapolated from the two sizes to none.
    """
    features, (i, j) = Features.of(workspace), sparse.triu(ties).nonzero()
    graphs, profiles = features.graphs(), features.profiles()

    def build(some: sparse.csr_array) -> Iterator[Scorer]:
        yield from _degree_scorers(some, graphs)
        yield from _path_scorers(some, graphs, profiles)

    scores, hidden = WeightedSum(from_table).pairs(i, j), held_out(build, ties, i, j, _FINE_FOLDS)
    for (weight, term), (_, raw) in zip(from_ties, hidden, strict=True):
        scores += weight * (term.of(raw) if isinstance(term, Saturated) else raw)
    return np.asarray(scores + (scores.mean() - trained_mean) / (_FINE_FOLDS / _FOLDS - 1))


def _degree_scorers(ties: sparse.csr_array, graphs: list[sparse.csr_array]) -> Iterator[Scorer]:
    """The log of each user's known ties, and of those of their friends and best matches."""
    degrees = ties.sum(axis=1)
    logs = np.log1p(degrees)
    yield from (UserPair(logs), UserPair(logs, np.minimum), UserPair(logs, np.multiply))
    yield UserPair(np.log1p(ties @ degrees))
    yield from (UserPair(np.log1p(graph @ degrees)) for graph in graphs)


def _path_scorers(
    ties: sparse.csr_array, graphs: list[sparse.csr_array], profiles: list[sparse.csr_array]
) -> Iterator[Scorer]:
    """Paths between the two along known ties and `graphs` of best matches.

    `profiles` have a row for each user: a pair scores by how well each fits the other's friends.
    """
    degrees, links = ties.sum(axis=1), normalised(ties)
    yield ProductScorer(scale_columns(ties, reciprocal(np.sqrt(degrees))))
    yield CrossScorer(links, links @ links)
    yield CrossScorer(links, sum(graphs))
    for rows in profiles:
        yield CrossScorer(rows, scale_rows(ties @ rows, 1 / (1 + degrees)))


def held_out(
    build: Callable[[sparse.csr_array], Iterator[Scorer]],
    ties: sparse.csr_array,
    i: np.ndarray,
    j: np.ndarray,
    count: int = _FOLDS,
) -> Iterator[tuple[Scorer, np.ndarray]]:
    """Each scorer of `build(ties)`, and its scores for these pairs without their folds' ties."""
    folds, parts = np.random.default_rng(0).permutation(len(i)) % count, []
    for fold in range(count):
        a, b = i[folds == fold], j[folds == fold]
        hidden = sparse.csr_array((ties[a, b], (a, b)), ties.shape)
        parts.append([scorer.pairs(a, b) for scorer in build(ties - hidden - hidden.T)])
    back = np.argsort(np.argsort(folds, kind="stable"))
    return zip(build(ties), np.hstack(parts)[:, back], strict=True)
