"""The baselines: scores that compare two users' rows, with no model of a game.

The paper's are `Correlation` and `GraphicalLasso` (Appendix E.1). The others are the usual ones
of link prediction and of graph learning.
"""

import warnings
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from scipy import linalg, sparse
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import cg

from netgame.data.arrays import entry_rows, with_data
from netgame.data.ranking import MatrixScorer, Scorer, cells_of
from netgame.errors import InputError, require_count, require_number
from netgame.feedback import log
from netgame.learn.estimator import Blockwise, Cost, Workspace, blocked_cost
from netgame.learn.registry import method_option
from netgame.learn.scores import (
    ProductScorer,
    RowProducts,
    above_fill,
    reciprocal,
    scale_columns,
    scale_rows,
    unit_rows,
)
from netgame.limits import BLOCK_CELLS, row_blocks
from netgame.options import option_name

_FLAT = 1e-12  # a row that varies less than this, relative to its largest value, is constant

# Partial correlation.
_LEAST_RIDGE = 1e-6  # well above the rounding of the correlations
_DECIMALS = 12  # users in the same position must tie, whatever the order of elimination

# The graphical lasso.
_SHRINKAGE = 0.9
_GAP = 1e-4  # scikit-learn's default
_LASSO_TOLERANCE = 1e-8  # at its default of 1e-4 the gap above often stalls
_LARGEST_VALUE = 1e100
# A sweep is N lassos, each bound by memory. This is the arithmetic that a matrix product does in
# the time of a whole fit, per N³, when the penalty leaves all users connected.
_OPERATIONS_PER_CUBE = 400.0

# The smooth graph.
_CANDIDATES_PER_TIE = 3
_PASSES = 8  # over all pairs, each adding candidates to the support
_SELECTION_COST = 10  # of a pass that picks each user's best pairs, over one that only scores
_NEWTON_STEPS = 200
_TOLERANCE = 1e-6  # of u × degree − 1, and of a weight left outside the support
_LEAST_SPREAD = 1e-6  # bounds θ when the nearest neighbours are all equally far
_HELD_CELLS = 4 * BLOCK_CELLS  # up to here the cosines are computed once, not in every pass


# How alike the two rows' values are.


@dataclass(frozen=True, kw_only=True)
class Correlation(Blockwise):
    """Score a pair by the Pearson correlation of its rows, by default of log(A + 1e-3).

    A constant user scores 0 with everyone.

    Args:
        transform: "none", "log" or "log1p", in place of the default.

    Examples:
        >>> ng.learn_ties(plays, ng.Correlation()).top(1).iloc[0, :2].tolist()
        ['dee', 'eve']
    """

    transform: str | None = None
    name: ClassVar[str] = "correlation"
    _usual_transform: ClassVar[str] = "log"

    def fit(self, workspace: Workspace) -> ProductScorer:
        return _pearson(above_fill(workspace.table(self.transform_for(workspace))))


@dataclass(frozen=True)
class Spearman(Blockwise):
    """Score a pair by the correlation of the ranks within its rows, absent cells included.

    No transform changes it.

    Attributes:
        name: "spearman", as `--method` takes it.

    Examples:
        >>> ng.learn_ties(plays, ng.Spearman()).top(1).iloc[0, :2].tolist()
        ['dee', 'eve']
    """

    name: ClassVar[str] = "spearman"

    def fit(self, workspace: Workspace) -> ProductScorer:
        rows = above_fill(workspace.actions)
        return _pearson(_sparse_ranks(rows) if sparse.issparse(rows) else _dense_ranks(rows))


@dataclass(frozen=True, kw_only=True)
class Cosine(Blockwise):
    """Score a pair by the cosine of its rows, by default of log(1 + A).

    An all-zero user scores 0 with everyone.

    Args:
        transform: "none", "log" or "log1p", in place of the default.

    Examples:
        >>> ng.learn_ties(plays, ng.Cosine()).top(1).iloc[0, :2].tolist()
        ['dee', 'eve']
    """

    transform: str | None = None
    name: ClassVar[str] = "cosine"
    _usual_transform: ClassVar[str] = "log1p"

    def fit(self, workspace: Workspace) -> ProductScorer:
        table = workspace.table(self.transform_for(workspace))
        rows, fill = above_fill(table), table.fill
        if not sparse.issparse(rows):
            rows += fill
            fill = 0.0
        if fill == 0:
            return ProductScorer(unit_rows(scale_rows(rows, reciprocal(_largest(rows)))))
        # The fill moves a row only along the all-ones direction: swap that one component.
        root = np.sqrt(rows.shape[1])
        before = rows.sum(axis=1) / root
        rows = sparse.hstack([rows, sparse.csr_array(before[:, None] + fill * root)], format="csr")
        factors = reciprocal(np.sqrt(np.maximum((rows * rows).sum(axis=1) - before**2, 0)))
        return ProductScorer(scale_rows(rows, factors), offset=before * factors)


def _pearson(rows: Any) -> ProductScorer:
    if not sparse.issparse(rows):
        return ProductScorer(_standard_rows(rows))
    items = rows.shape[1]
    rows = scale_rows(rows, reciprocal(_largest(rows)))
    means = rows.sum(axis=1) / items
    squares = with_data(rows, (rows.data - means[entry_rows(rows)]) ** 2).sum(axis=1)
    factors = _inverse_length(squares + (items - np.diff(rows.indptr)) * means**2, items)
    return ProductScorer(scale_rows(rows, factors), offset=np.sqrt(items) * means * factors)


def _standard_rows(rows: np.ndarray) -> np.ndarray:
    """Dense rows, centred and of length 1. A constant row becomes zero."""
    rows = scale_rows(rows, reciprocal(_largest(rows)))
    rows -= rows.mean(axis=1, keepdims=True)
    return scale_rows(rows, _inverse_length(np.vecdot(rows, rows), rows.shape[1]))


def _largest(rows: Any) -> np.ndarray:
    largest = abs(rows).max(axis=1)
    return largest.toarray() if sparse.issparse(rows) else largest


def _inverse_length(squares: np.ndarray, items: int) -> np.ndarray:
    return reciprocal(np.sqrt(squares) * (squares > items * _FLAT**2))


def _dense_ranks(rows: np.ndarray) -> np.ndarray:
    """Each value's mean rank in its row, written over `rows`."""
    from scipy.stats import rankdata

    for start, stop in row_blocks(*rows.shape):
        rows[start:stop] = rankdata(rows[start:stop], axis=1)
    return rows


def _sparse_ranks(rows: sparse.csr_array) -> sparse.csr_array:
    """Each value's mean rank in its row less that of the row's zeros, which so stay zero."""
    rows = rows.copy()
    rows.eliminate_zeros()
    owners = entry_rows(rows)
    zeros = (rows.shape[1] - np.diff(rows.indptr))[owners]
    negatives = np.bincount(owners[rows.data < 0], minlength=rows.shape[0])[owners]
    ranks = pd.Series(rows.data).groupby(owners).rank().to_numpy() + zeros * (rows.data > 0)
    return with_data(rows, ranks - negatives - (zeros + 1) / 2)


# Which items the two have and share, whatever the values.


class FromPresence(Blockwise):
    """An estimator that sees only which cells are present."""


@dataclass(frozen=True)
class Activity(FromPresence):
    """Score a pair by the product of its users' item counts, whichever items they are.

    Attributes:
        name: "activity", as `--method` takes it.

    Examples:
        >>> ng.learn_ties(plays, ng.Activity()).top(1).iloc[0, :2].tolist()
        ['ann', 'dee']
    """

    name: ClassVar[str] = "activity"

    def fit(self, workspace: Workspace) -> ProductScorer:
        return ProductScorer(workspace.presence().sum(axis=1, dtype=np.float64)[:, None])


@dataclass(frozen=True)
class SharedItems(FromPresence):
    """Score a pair by its number of shared items.

    Attributes:
        name: "shared", as `--method` takes it.

    Examples:
        >>> ng.learn_ties(plays, ng.SharedItems()).top(1).iloc[0, :2].tolist()
        ['dee', 'eve']
    """

    name: ClassVar[str] = "shared"

    def fit(self, workspace: Workspace) -> ProductScorer:
        return _weighted_overlap(workspace, np.ones(workspace.shape[1]))


@dataclass(frozen=True)
class AdamicAdar(FromPresence):
    """Score a pair by its shared items, each worth 1 / log(1 + its number of users).

    Attributes:
        name: "adamic-adar", as `--method` takes it.

    Examples:
        >>> ng.learn_ties(plays, ng.AdamicAdar()).top(1).iloc[0, :2].tolist()
        ['dee', 'eve']
    """

    name: ClassVar[str] = "adamic-adar"

    def fit(self, workspace: Workspace) -> ProductScorer:
        return _weighted_overlap(workspace, reciprocal(np.log1p(workspace.popularity())))


@dataclass(frozen=True)
class ResourceAllocation(FromPresence):
    """Score a pair by its shared items, each worth 1 / its number of users.

    Attributes:
        name: "resource", as `--method` takes it.

    Examples:
        >>> ng.learn_ties(plays, ng.ResourceAllocation()).top(1).iloc[0, :2].tolist()
        ['dee', 'eve']
    """

    name: ClassVar[str] = "resource"

    def fit(self, workspace: Workspace) -> ProductScorer:
        return _weighted_overlap(workspace, reciprocal(workspace.popularity()))


@dataclass(frozen=True)
class TfIdf(FromPresence):
    """Score a pair by the cosine of its item sets, with rare items counting more.

    An item weighs log((1 + N) / (1 + its users)).

    Attributes:
        name: "tfidf", as `--method` takes it.

    Examples:
        >>> ng.learn_ties(plays, ng.TfIdf()).top(1).iloc[0, :2].tolist()
        ['dee', 'eve']
    """

    name: ClassVar[str] = "tfidf"

    def fit(self, workspace: Workspace) -> ProductScorer:
        rarity = np.log((1 + workspace.shape[0]) / (1 + workspace.popularity()))
        return ProductScorer(unit_rows(scale_columns(workspace.presence(), rarity)))


def _weighted_overlap(workspace: Workspace, weights: np.ndarray) -> ProductScorer:
    return ProductScorer(scale_columns(workspace.presence(), np.sqrt(weights)))


# What the two have in common that no other user explains.


@dataclass(frozen=True, kw_only=True)
class PartialCorrelation(Blockwise):
    """Partial correlation from the inverse of (the users' correlation matrix + `ridge` × I).

    Args:
        ridge: Added to the diagonal.
        transform: "none", "log" or "log1p"; by default "log".

    Examples:
        >>> ng.learn_ties(plays, ng.PartialCorrelation()).top(1).iloc[0, :2].tolist()
        ['dee', 'eve']
    """

    ridge: float = 1.0
    transform: str | None = None
    name: ClassVar[str] = "partial"
    _usual_transform: ClassVar[str] = "log"

    def __post_init__(self) -> None:
        require_number("ridge", self.ridge, least=_LEAST_RIDGE)

    def cost(self, shape: tuple[int, int]) -> Cost:
        users, items = shape
        if _is_narrow(shape):
            memory = blocked_cost(shape).memory + 32.0 * items * (users + items)
            return Cost(memory=memory, operations=(100.0 + items) * users**2)
        return Cost(memory=32.0 * users**2, operations=6.0 * users**3)

    def fit(self, workspace: Workspace) -> Scorer:
        if _is_narrow(workspace.shape):
            return self._through_items(workspace)
        pearson = workspace.fitted(Correlation(transform=self.transform))
        matrix = pearson.rows(0, workspace.shape[0])
        np.fill_diagonal(matrix, 1 + self.ridge)
        return MatrixScorer(_partial_correlations(linalg.inv(matrix, overwrite_a=True)))

    def _through_items(self, workspace: Workspace) -> ProductScorer:
        """The same scores by Woodbury's identity, which inverts an items × items matrix instead."""
        rows = _standard_rows(
            workspace.table(self.transform_for(workspace)).to_numpy().astype(float)
        )
        factor = linalg.cholesky(rows.T @ rows + self.ridge * np.eye(rows.shape[1]), lower=True)
        rows = linalg.solve_triangular(factor, rows.T, lower=True).T
        return ProductScorer(rows / np.sqrt(1 - np.vecdot(rows, rows))[:, None])


def _is_narrow(shape: tuple[int, int]) -> bool:
    return shape[0] > 2 * shape[1]


def _partial_correlations(precision: np.ndarray) -> np.ndarray:
    """−P_ij / √(P_ii P_jj) for an inverse covariance P, exactly symmetric."""
    factors = np.diag(precision) ** -0.5
    scores = precision + precision.T
    scores *= np.outer(factors, -factors / 2)
    return np.round(scores, _DECIMALS, out=scores)


@dataclass(frozen=True, kw_only=True)
class GraphicalLasso(Blockwise):
    """A sparse inverse of the users' covariance, shrunk by 0.9.

    A pair that the lasso keeps scores ±1 plus its partial correlation. One that it drops scores
    between −1 and 1: its unexplained covariance over the penalty, or how near it is to being kept.

    Args:
        penalty: The L1 penalty, in the covariance's units.
        rounds: The most rounds to take.
        transform: "none", "log" or "log1p"; by default "log".

    Examples:
        >>> ng.learn_ties(plays, ng.GraphicalLasso()).top(1).iloc[0, :2].tolist()
        ['dee', 'eve']
    """

    penalty: float = 0.1
    rounds: int = 100
    transform: str | None = None
    name: ClassVar[str] = "glasso"
    _usual_transform: ClassVar[str] = "log"

    def __post_init__(self) -> None:
        require_number("penalty", self.penalty, above=0)
        require_count("rounds", self.rounds)

    def cost(self, shape: tuple[int, int]) -> Cost:
        return Cost(memory=90.0 * shape[0] ** 2, operations=_OPERATIONS_PER_CUBE * shape[0] ** 3)

    def fit(self, workspace: Workspace) -> "LassoFit":
        from sklearn.covariance import shrunk_covariance

        covariance = _covariance(workspace, self.transform_for(workspace))
        covariance = shrunk_covariance(covariance, _SHRINKAGE)
        scores, converged = covariance / self.penalty, True
        groups = _linked_groups(np.abs(scores) > 1)
        if not groups:
            log.info(
                f"glasso keeps no pair at penalty {self.penalty:g}, so it ranks by covariance."
            )
        for done, group in enumerate(groups, 1):
            block = np.ix_(group, group)
            scores[block], settled = self._solve(covariance[block])
            converged &= settled
            workspace.progress("Graphical lasso", done, len(groups))
        if not converged:
            log.warning(
                f"glasso did not converge in {self.rounds} round(s), so its ranking is "
                f"approximate. Raise {option_name('rounds')} or {option_name('penalty')}."
            )
        return LassoFit(scores, converged)

    def _solve(self, covariance: np.ndarray) -> tuple[np.ndarray, bool]:
        from sklearn.covariance import graphical_lasso
        from sklearn.exceptions import ConvergenceWarning

        unit = np.diag(covariance).mean()
        covariance, penalty = covariance / unit, self.penalty / unit
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            fitted, precision, history = graphical_lasso(
                covariance,
                penalty,
                tol=_GAP,
                enet_tol=_LASSO_TOLERANCE,
                max_iter=self.rounds,
                return_costs=True,
            )
        partial = _partial_correlations(precision)
        slack = np.clip((covariance - fitted) / penalty, -1, 1)
        _, gap = history[-1]
        return np.where(partial == 0, slack, np.sign(partial) + partial), bool(abs(gap) < _GAP)


@dataclass(frozen=True, eq=False)
class LassoFit(MatrixScorer):
    """Scores, and whether the solver reached its tolerance."""

    converged: bool


def _covariance(workspace: Workspace, transform: str) -> np.ndarray:
    """The users' covariance, with each item as one sample."""
    rows = above_fill(workspace.table(transform))
    if abs(rows).max() > _LARGEST_VALUE:
        raise InputError(
            f"The table holds values above {_LARGEST_VALUE:g}, too large for a covariance. "
            f"Rescale them, or use {method_option('partial')}."
        )
    users, items = rows.shape
    means = rows.sum(axis=1) / items
    if sparse.issparse(rows):
        return RowProducts(rows).rows(0, users) / items - np.outer(means, means)
    rows -= means[:, None]
    return rows @ rows.T / items


def _linked_groups(strong: np.ndarray) -> list[np.ndarray]:
    """The connected sets of two or more users. The lasso's optimum has no pair across them."""
    _, labels = connected_components(sparse.csr_array(strong), directed=False)
    return [np.flatnonzero(labels == label) for label in np.flatnonzero(np.bincount(labels) > 1)]


# Kalofolias's log-degree model: the graph on which the users' rows vary most smoothly.
#
#     minimise  Σ_{i<j} (2θ z_ij w_ij + w_ij²) − Σ_i log Σ_j w_ij        over w ≥ 0
#
# where z is the squared distance between two rows scaled to length 1. Its dual has one unknown for
# each user, u_i = 1 / degree, and gives w_ij = max(0, (u_i + u_j) / 2 − θ z_ij).


@dataclass(frozen=True, kw_only=True)
class SmoothSignals(Blockwise):
    """Learn the graph on which the rows vary most smoothly, with about `degree` ties a user.

    This is Kalofolias's log-degree model. It is solved on each user's nearest neighbours, joined
    by any other pair that earns a weight.

    Args:
        degree: The ties wanted for each user.
        transform: "none", "log" or "log1p"; by default "log1p".

    Examples:
        >>> ng.learn_ties(plays, ng.SmoothSignals(degree=2)).top(1).iloc[0, :2].tolist()
        ['dee', 'eve']
    """

    degree: int = 10
    transform: str | None = None
    name: ClassVar[str] = "smooth"
    _usual_transform: ClassVar[str] = "log1p"

    def __post_init__(self) -> None:
        require_count("degree", self.degree)

    def cost(self, shape: tuple[int, int]) -> Cost:
        users, scoring = shape[0], blocked_cost(shape)
        support = users * min(_PASSES * _CANDIDATES_PER_TIE * self.degree, users / 2)
        memory = scoring.memory + 16.0 * min(users**2, _HELD_CELLS) + 100.0 * support
        passes = (_PASSES + 2) * _SELECTION_COST * scoring.operations
        return Cost(memory=memory, operations=passes + 1e4 * support)

    def fit(self, workspace: Workspace) -> "SmoothFit":
        users = workspace.shape[0]
        cosines = workspace.fitted(Cosine(transform=self.transform))
        if users**2 <= _HELD_CELLS:
            cosines = MatrixScorer(cosines.rows(0, users))
        count = min(_CANDIDATES_PER_TIE * self.degree, users - 1)
        support, nearest = _best_outside(cosines, users, count, np.empty(0, np.int64))
        nearest = np.sort(_distance(nearest), axis=1)
        theta = _theta_for_degree(nearest.mean(axis=0), self.degree)
        fit = SmoothFit(cosines, theta, duals=theta * nearest[:, 0] + 1)
        support = np.unique(support)
        for done in range(1, _PASSES + 1):
            i, j = np.divmod(support, users)
            duals, solved = _solve_dual(i, j, theta * _distance(cosines.pairs(i, j)), fit.duals)
            fit = replace(fit, duals=duals)
            candidates, weights = _best_outside(fit, users, count, support)
            added = candidates[weights > _TOLERANCE]
            workspace.progress("Learning a smooth graph", done if added.size else _PASSES, _PASSES)
            if not added.size:
                break
            support = np.union1d(support, added)
        if added.size or not solved:
            log.warning("smooth stopped before its optimum, so its ranking is approximate.")
            return fit
        return replace(fit, converged=True)


@dataclass(frozen=True, eq=False)
class SmoothFit:
    """Scores (u_i + u_j) / 2 − θ z_ij: a pair's weight or, below 0, how far it is from one."""

    cosines: Scorer
    theta: float
    duals: np.ndarray
    converged: bool = False

    def rows(self, start: int, stop: int) -> np.ndarray:
        means = (self.duals[start:stop, None] + self.duals) / 2
        return means - self.theta * _distance(self.cosines.rows(start, stop))

    def pairs(self, i: np.ndarray, j: np.ndarray) -> np.ndarray:
        means = (self.duals[i] + self.duals[j]) / 2
        return means - self.theta * _distance(self.cosines.pairs(i, j))


def _distance(cosines: np.ndarray) -> np.ndarray:
    return 2 - 2 * cosines


def _best_outside(
    scorer: Scorer, users: int, count: int, support: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """(pairs, scores) of each user's `count` best pairs outside `support`. A pair is i × N + j."""
    taken = sparse.csr_array((np.ones(len(support)), np.divmod(support, users)), (users, users))
    taken = taken + taken.T + sparse.eye_array(users, format="csr")
    partners, scores = np.empty((users, count), np.int64), np.empty((users, count))
    for start, stop in row_blocks(users, users):
        losses = -scorer.rows(start, stop)
        losses[taken[start:stop].nonzero()] = np.inf
        partners[start:stop] = np.argpartition(losses, count - 1, axis=1)[:, :count]
        scores[start:stop] = -np.take_along_axis(losses, partners[start:stop], axis=1)
    return cells_of(np.arange(users)[:, None], partners, users), scores


def _theta_for_degree(distances: np.ndarray, degree: int) -> float:
    """The θ at which a lone user, with others at these rising distances, keeps `degree` of them.

    The k-th gains weight once θ falls below 1 / √(z_k (k z_k − z_1 − … − z_k)).
    """
    spreads = distances * (np.arange(1, len(distances) + 1) * distances - np.cumsum(distances))
    kept = min(degree, len(distances) - 1)
    return float(max(spreads[max(kept - 1, 0) : kept + 1].mean(), _LEAST_SPREAD) ** -0.5)


def _solve_dual(
    i: np.ndarray, j: np.ndarray, costs: np.ndarray, duals: np.ndarray
) -> tuple[np.ndarray, bool]:
    """Minimise Σ w² − Σ log u by Newton's method. Returns u, and whether it converged."""
    users, pairs = len(duals), np.tile(np.arange(len(i)), 2)
    ends = sparse.csr_array((np.ones(len(pairs)), (pairs, np.r_[i, j])), (len(i), users))

    def weights(u: np.ndarray) -> np.ndarray:
        return np.maximum(ends @ u / 2 - costs, 0)

    for _ in range(_NEWTON_STEPS):
        now = weights(duals)
        gradient = ends.T @ now - 1 / duals
        if np.abs(gradient * duals).max() < _TOLERANCE:
            return duals, True
        active = ends[now > 0]
        hessian = active.T @ active / 2 + sparse.diags_array(duals**-2)
        jacobi = sparse.diags_array(1 / hessian.diagonal())
        step, _ = cg(hessian, -gradient, rtol=1e-6, maxiter=500, M=jacobi)
        step /= max(1.0, 2 * (-step / duals).max())  # no u falls by more than half
        for _ in range(60):
            then = weights(duals + step)
            change = (then - now) @ (then + now) - np.log1p(step / duals).sum()
            if change <= 1e-4 * gradient @ step:
                break
            step /= 2
        duals = duals + step
    return duals, False
