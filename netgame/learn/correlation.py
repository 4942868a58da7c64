"""The paper's baseline: correlation between two users' rows."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy import sparse

from netgame.core.arrays import entry_rows, with_data
from netgame.learn.estimator import Cost, blocked_cost
from netgame.learn.products import ProductScorer, above_fill, reciprocal, scale_rows
from netgame.learn.workspace import Workspace

_FLAT = 1e-12  # a row that varies less than this, relative to its largest value, is constant


@dataclass(frozen=True, kw_only=True)
class Correlation:
    """Pearson correlation, by default of log(A + 1e-3). A constant user scores 0 with everyone."""

    transform: str | None = None
    name: ClassVar[str] = "correlation"

    def cost(self, shape: tuple[int, int]) -> Cost:
        return blocked_cost(shape)

    def transform_for(self, workspace: Workspace) -> str:
        return workspace.choose_transform(self.transform, "log")

    def fit(self, workspace: Workspace) -> ProductScorer:
        rows = above_fill(workspace.table(self.transform_for(workspace)))
        items = rows.shape[1]
        largest = abs(rows).max(axis=1)
        rows = scale_rows(rows, reciprocal(largest.toarray() if sparse.issparse(rows) else largest))
        means = rows.sum(axis=1) / items
        if not sparse.issparse(rows):
            rows -= means[:, None]
            return ProductScorer(scale_rows(rows, _inverse_length(np.vecdot(rows, rows), items)))
        squares = with_data(rows, (rows.data - means[entry_rows(rows)]) ** 2).sum(axis=1)
        factors = _inverse_length(squares + (items - np.diff(rows.indptr)) * means**2, items)
        return ProductScorer(scale_rows(rows, factors), offset=np.sqrt(items) * means * factors)


def _inverse_length(squares: np.ndarray, items: int) -> np.ndarray:
    return reciprocal(np.sqrt(squares) * (squares > items * _FLAT**2))
