"""The tie learners as a scikit-learn estimator, for `clone`, pipelines and grid search."""

from dataclasses import fields, is_dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.metrics import average_precision_score
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from netgame.data.arrays import is_frame
from netgame.data.graph import Graph, GraphLike
from netgame.data.ranking import RankedTies
from netgame.data.records import Records
from netgame.data.table import Actions, TableLike
from netgame.errors import InputError
from netgame.feedback import no_progress
from netgame.io.given import given_graph, given_table
from netgame.learn.estimator import Estimator
from netgame.learn.learn import as_estimator, learn_ties, read_for
from netgame.limits import require_memory

_BYTES_PER_PAIR = 80
_NESTED = "method__"
_BY_USER = (
    "The folds split users' records, or mix fitted users with others. Give the search a row a "
    "user, as netgame.read_actions(frame) makes them."
)


class TieLearner(BaseEstimator):
    """A tie learner as a scikit-learn estimator. A sample is a user, and a feature an item.

    It learns without labels; the true ties serve only `score`, and so a search. A search cuts its
    folds by user, so give it a row for each user, and as `y` a `Graph` on the same users in the
    same order. Folds have no times, so search among the methods that need none. Its best score is
    optimistic, as it was chosen on those ties.

    Args:
        method: Settings such as `HNL()`, or a name as `--method` takes it. A grid reaches its
            settings as `method__beta` and the like.
        repeats: How a repeated (user, item) merges: "mean", "sum", "max" or "min".
        device: "cpu", "gpu", or "auto", which takes a GPU for a large table.

    Attributes:
        ties_: The `RankedTies` of the fit.
        actions_: The table that was fitted.
        n_features_in_: Its number of items.

    Examples:
        >>> from sklearn.model_selection import GridSearchCV
        >>> table = ng.read_actions(reviews)
        >>> search = GridSearchCV(ng.TieLearner(), {"method": ["shared", "tfidf"]}, cv=2)
        >>> search.fit(table, friends.aligned(table.users)).best_estimator_.ties_
        RankedTies(60 users, by tfidf)
    """

    def __init__(
        self, method: Estimator | str = "auto", *, repeats: str = "mean", device: str = "auto"
    ) -> None:
        self.method = method
        self.repeats = repeats
        self.device = device

    def fit(self, X: TableLike, y: object = None) -> Self:
        """Rank the pairs of users in a table.

        Args:
            X: The table.
            y: Never looked at.
        """
        method = as_estimator(self.method)
        if not isinstance(X, Actions | Records) and not is_frame(X):
            X = validate_data(self, X, accept_sparse="csr", ensure_min_samples=2)
        data = read_for(method, X, self.repeats)
        self.actions_ = given_table(data, self.repeats)
        self.n_features_in_ = self.actions_.shape[1]
        self.ties_ = self._learned(data)
        return self

    def score(self, X: TableLike, y: "GraphLike | ArrayLike") -> float:
        """The average precision on the pairs among some users. Chance gives the ties' density.

        Args:
            X: Their table. Users who were not in the fit are ranked together with those who were.
            y: The true ties; or a label for each row, where equal labels are ties.
        """
        check_is_fitted(self)
        if not isinstance(X, Actions | Records) and not is_frame(X):
            X = validate_data(self, X, accept_sparse="csr", reset=False)
        table = given_table(X, self.repeats)
        count = table.shape[0]
        require_memory(
            _BYTES_PER_PAIR * count**2 / 2, f"Scoring {count:,} users", "Use more folds."
        )
        i, j = np.triu_indices(count, 1)
        are_tied = _are_tied(y, table, i, j)
        if not are_tied.any():
            raise InputError(f"No true tie joins two of these {count:,} users. Use fewer folds.")
        if (places := self._places(table)) is not None:
            ties = self.ties_
        else:
            ties = self._learned(_stacked(self.actions_, table))
            places = self.actions_.shape[0] + np.arange(count)
        return float(average_precision_score(are_tied, ties.fit.pairs(places[i], places[j])))

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The arguments, by name.

        Args:
            deep: Add each setting of the method, as `method__NAME`.
        """
        own: dict[str, Any] = super().get_params(deep=False)
        if deep and is_dataclass(self.method):
            own |= {_NESTED + f.name: getattr(self.method, f.name) for f in fields(self.method)}
        return own

    def set_params(self, **params: object) -> Self:
        """Change the estimator.

        Args:
            **params: Arguments, and settings of the method such as `method__beta`.
        """
        nested = [name for name in params if name.startswith(_NESTED)]
        settings = {name.removeprefix(_NESTED): params.pop(name) for name in nested}
        super().set_params(**params)
        if settings:
            method: Any = as_estimator(self.method)
            if unknown := settings.keys() - {field.name for field in fields(method)}:
                raise InputError(
                    f"{method.name} has no setting {min(unknown)!r}. Leave it out of the grid."
                )
            self.method = replace(method, **settings)
        return self

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _learned(self, data: Actions | Records) -> RankedTies[Any]:
        return learn_ties(
            data, self.method, repeats=self.repeats, device=self.device, progress=no_progress
        )

    def _places(self, table: Actions) -> np.ndarray | None:
        """Where these users are among those of the fit; None if they are others."""
        fitted = self.actions_
        if table.positional or fitted.positional:
            is_same = (
                table.shape == fitted.shape and not (table.to_scipy() != fitted.to_scipy()).nnz
            )
            return np.arange(table.shape[0]) if is_same else None
        places = fitted.users.get_indexer(table.users)
        if 0 < (places < 0).sum() < len(places):
            raise InputError(_BY_USER)
        return None if (places < 0).any() else places


def _stacked(first: Actions, second: Actions) -> Actions:
    if not first.items.equals(second.items):
        raise InputError("These users have other items than those of the fit. Give the same ones.")
    parts = first.values, second.values
    is_sparse = first.is_sparse or second.is_sparse
    values = sparse.vstack([first.to_scipy(), second.to_scipy()]) if is_sparse else np.vstack(parts)
    return Actions(values, None, first.items, fill=first.fill, transform=first.transform)


def _are_tied(truth: Any, table: Actions, i: np.ndarray, j: np.ndarray) -> np.ndarray:
    count = table.shape[0]
    if truth is None:
        raise InputError("A score needs the true ties. Give them as y, a netgame.Graph.")
    if not (isinstance(truth, Graph) or hasattr(truth, "is_directed") or is_frame(truth)):
        truth = truth if sparse.issparse(truth) else np.asarray(truth)
        if truth.shape == (count,):
            labels = pd.factorize(truth)[0]
            return np.asarray((labels[i] == labels[j]) & (labels[i] >= 0))
        if truth.shape != (count, count):
            raise InputError(
                f"y has the shape {truth.shape} for {count:,} users. A search cuts only the rows "
                "of a matrix, so give it netgame.Graph(y)."
            )
    graph = given_graph(truth)
    if graph.positional or table.positional:
        if len(graph.users) != count:
            raise InputError(f"y has {len(graph.users):,} users and X {count:,}. Give the same.")
    elif graph.provenance.is_fold and not graph.users.equals(table.users):
        raise InputError("X and y list their users differently. Give y.aligned(X.users).")
    else:
        graph = graph.aligned(table.users)
    return np.asarray(graph.weights[i, j]) > 0
