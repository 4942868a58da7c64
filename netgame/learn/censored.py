"""The censored game a = max(0, b + βGa), in which an absent cell is an action cut at zero.

`Censored` learns its ties, `sign_score` tests the sign of β, and `bears_out` says whether a table
looks like a draw from it. The model is in `censored_table.py`, and its fit in `censored_fit.py`.
"""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from netgame.data.ranking import MatrixScorer, Scorer
from netgame.errors import require_choice
from netgame.feedback import log
from netgame.learn.candidates import CHOICES, CandidateScores, candidate_cost
from netgame.learn.censored_fit import fit_ties
from netgame.learn.censored_table import GradedTable
from netgame.learn.estimator import Cost, Workspace, blocked_cost
from netgame.learn.scores import WeightedSum, reciprocal, shrunk_rows
from netgame.options import option

SIGN_SURE_FROM = 2.5  # standard errors

# The test of the sign looks at the most active users and the most popular items.
_TESTED_USERS, _TESTED_PRODUCTS, _TESTED_CELLS = 1500, 4e9, 4e6
_FEWEST_TESTED = 10  # users, and records of each

# What a table must show to bear the game out.
_FEWEST_VALUES, _COMMONEST_SHARE, _MOST_BY_USER, _MOST_FILLED = 12, 0.5, 0.25, 0.9


@dataclass(frozen=True, kw_only=True)
class Censored:
    """Learn the game a = max(0, b + βGa) from which cells are present and from their values.

    It suits a table such as review lengths, where most actions are cut at zero. It needs neither β
    nor the benefits' distribution, and only the order of the values matters. With complements a
    score is the model's log-odds of a tie. With substitutes it is how far the two avoid each other.

    Args:
        sign: "complements" or "substitutes". If unset, substitutes where the table clearly shows
            them.
        candidates: "off" fits every pair, which only a small table allows. "auto" and "on" fit some
            dozens of likely pairs a user.

    Examples:
        >>> drawn = ng.simulate_game(60, 800, benefits="sparse", censored=True, seed=1)
        >>> ng.learn_ties(ng.solve_game(drawn).actions, ng.Censored())
        RankedTies(60 users, by censored)
    """

    sign: str | None = None
    candidates: str = "auto"
    name: ClassVar[str] = "censored"

    def __post_init__(self) -> None:
        if self.sign is not None:
            require_choice("sign", self.sign, ("complements", "substitutes"))
        require_choice("candidates", self.candidates, CHOICES)

    def cost(self, shape: tuple[int, int]) -> Cost:
        return blocked_cost(shape) if self.sign == "substitutes" else candidate_cost(shape, 1)

    def transform_for(self, workspace: Workspace) -> str:
        return "none"

    def fit(self, workspace: Workspace) -> Scorer:
        table = GradedTable.of(workspace)
        if self._has_substitutes(workspace):
            # Friends of friends act alike here, so there is nothing to explain away.
            return WeightedSum(((-1.0, table.correlations()),))
        if self.sign is None:  # the default's feature is the same fit
            return workspace.fitted(replace(self, sign="complements"))
        i, j, log_odds = fit_ties(
            table, self.candidates == "off", workspace.device, workspace.progress
        )
        users = workspace.shape[0]
        scores = CandidateScores(users, i, j, log_odds)
        return scores if 2 * len(i) < users * (users - 1) else MatrixScorer(scores.rows(0, users))

    def _has_substitutes(self, workspace: Workspace) -> bool:
        if self.sign is not None:
            return self.sign == "substitutes"
        if (score := sign_score(workspace)) > -SIGN_SURE_FROM:
            return False
        log.info(
            f"censored finds substitutes, by {-score:.0f} standard errors, and so lists users who "
            f"avoid each other. {option('sign', 'complements')} overrides that."
        )
        return True


def sign_score(workspace: Workspace) -> float:
    """Evidence of the sign of β in standard errors: above 0 complements, below 0 substitutes.

    It is about N(0, 1) without ties, and 0 if the table is too small. Shared tastes count as
    complements, and so can very uneven users and items: only a negative score points to ties.
    """
    return workspace.cached("censored sign", lambda: _skewness(GradedTable.of(workspace)))


def bears_out(workspace: Workspace) -> bool:
    """Whether the values look like actions cut at zero. It says nothing of how strong ties are.

    They are positive and finely graded, unlike ratings and small counts. And who the user is
    explains little of them, unlike play counts, where each user has a scale of their own.
    """
    actions, table = workspace.actions, GradedTable.of(workspace)
    values, (users, items) = table.cells.data, workspace.shape
    if not users < len(values) <= _MOST_FILLED * users * items or values.min() < actions.fill:
        return False
    repeats = np.unique(values, return_counts=True)[1]
    if len(repeats) < _FEWEST_VALUES or repeats.max() > _COMMONEST_SHARE * len(values):
        return False
    return _share_by_user(table) <= _MOST_BY_USER


def _skewness(table: GradedTable) -> float:
    """The third moment of the pairs' correlations, over its standard error.

    Ties are few, so they put a tail on one side. The mean would not tell, since the item effects
    absorb it. A correlation is a sum over items, and its cube keeps only the terms of three
    different items: those have mean zero without ties, however skewed a sparse table's cells are.
    """
    users = table.most_active(_TESTED_USERS)
    users = users[table.records[users] >= _FEWEST_TESTED]
    if len(users) < _FEWEST_TESTED:
        return 0.0
    residuals = shrunk_rows(_dense_residuals(table, users)).astype(np.float32)
    upper = np.triu(np.ones((len(users),) * 2, bool), 1)
    sums, squares, cubes = (
        (powers @ powers.T)[upper].astype(np.float64)
        for powers in (residuals, residuals * residuals, residuals * residuals * residuals)
    )
    sums -= sums.mean()
    terms = sums * (sums * sums - 3 * squares) + 2 * cubes
    return float(terms.sum() / (np.linalg.norm(terms) or 1.0))


def _dense_residuals(table: GradedTable, users: np.ndarray) -> np.ndarray:
    """These users' residuals on the most popular items, less what the rates' product form misses.

    That is a smooth function of activity and popularity, and would pass for shared tastes.
    """
    rows, direction = table.residuals
    count = int(min(_TESTED_PRODUCTS / len(users) ** 2, _TESTED_CELLS / len(users)))
    items = np.argsort(-direction, kind="stable")[:count]
    residuals = rows[users][:, items].toarray()
    by_item = np.linalg.qr(direction[items, None] ** np.array([1, 2, 3]))[0]
    activity = table.records[users] / table.records.max()
    by_user = np.linalg.qr(activity[:, None] ** np.array([0, 0.5, 1, 2, 3]))[0]
    trends = residuals @ by_item
    trends[:, 1:] = by_user @ (by_user.T @ trends[:, 1:])
    return np.asarray(residuals - trends @ by_item.T)


def _share_by_user(table: GradedTable) -> float:
    """The share of the variance in the values' ranks that lies between users, beyond chance."""
    ranks, counts = np.exp(-table.levels)[table.grade], table.records
    means = np.bincount(table.user, ranks, len(counts)) * reciprocal(counts)
    within = ((ranks - means[table.user]) ** 2).sum() / (len(ranks) - np.count_nonzero(counts))
    return float(1 - within / ranks.var())
