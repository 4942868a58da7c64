"""How closely made-up rows resemble real ones, beside how closely real rows resemble each other.

Nothing here knows which real users a tool was trained on. So if the tool has kept nothing of them,
members and holdout users get these figures alike, and a test of the difference is exact.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse

from netgame.audit.recommender import holders_of
from netgame.data.arrays import with_data
from netgame.feedback import Progress
from netgame.learn.scores import RowProducts, scale_columns, unit_rows

_VALUE_BINS = 5
_COVERED = 0.8  # of the real records; a tool whose items cover fewer may have cut its copies
_DECIMALS = 9  # of a similarity, so that equal rows are equally similar to a third


@dataclass(frozen=True, eq=False)
class Resemblance:
    """Similarities in one view: cosines in which a feature counts by its rarity, −log(share)."""

    to_made_up: np.ndarray  # for each real user, to the nearest made-up row
    to_real: np.ndarray  # and to the nearest other real row
    to_second: np.ndarray  # and to the second nearest
    crowding: np.ndarray  # the mean squared similarity to made-up rows, less that to real ones
    rarity: np.ndarray  # of each real user's whole row
    lengths: np.ndarray  # and its number of features
    resembled: np.ndarray  # for each made-up row, the nearest real user
    closeness: np.ndarray  # and its similarity to them

    @classmethod
    def of(cls, view: sparse.csr_array, real: int, progress: Progress) -> "Resemblance":
        """Compare every real row with every row. The first `real` rows of `view` are real."""
        count = view.shape[0]
        weights = np.log(count / np.maximum(holders_of(view), 1))
        products = RowProducts(unit_rows(scale_columns(view, np.sqrt(weights))))
        to_made_up, to_real, to_second, crowding = np.zeros((4, real))
        resembled, closeness = np.zeros(count, int), np.zeros(count)
        for start, block in products.against(np.arange(real)):
            stop = start + len(block)
            of_real, of_made_up = np.split(block, [max(real - start, 0)])
            np.fill_diagonal(of_real[:, start:], 0)
            to_made_up = np.maximum(to_made_up, of_made_up.max(axis=0, initial=0))
            crowding += np.einsum("ij,ij->j", of_made_up, of_made_up) / (count - real)
            crowding -= np.einsum("ij,ij->j", of_real, of_real) / (real - 1)
            rows, nearest = np.arange(len(of_real)), of_real.argmax(axis=1)
            to_real[start + rows] = of_real[rows, nearest]
            of_real[rows, nearest] = 0
            to_second[start + rows] = of_real.max(axis=1)
            resembled[stop - len(of_made_up) : stop] = of_made_up.argmax(axis=1)
            closeness[stop - len(of_made_up) : stop] = of_made_up.max(axis=1)
            progress("Comparing rows", stop, count)
        return cls(
            to_made_up=to_made_up.round(_DECIMALS),
            to_real=to_real.round(_DECIMALS),
            to_second=to_second,
            crowding=crowding,
            rarity=view[:real] @ weights,
            lengths=np.diff(view.indptr)[:real],
            resembled=resembled[real:],
            closeness=closeness[real:],
        )


def views_of(table: sparse.csr_array, real: int, *, is_full: bool) -> list[sparse.csr_array]:
    """Users × features, with ones. A copy shows in one view even if it was disguised in another.

    The features are the items; each item with its exact value; and each item with the fifth of its
    values in which the user's lies. The items alone say nothing where users have nearly all. If
    the rows after the first `real` lack many items, a last view has only the items that they have.
    """
    values = pd.Series(table.data)
    fifths = np.ceil(_VALUE_BINS * values.groupby(table.indices).rank(pct=True))
    views = [] if is_full else [with_data(table, np.ones(table.nnz))]
    for levels in (values, fifths):
        codes, distinct = pd.factorize(levels)
        columns, features = pd.factorize(table.indices.astype(np.int64) * len(distinct) + codes)
        if all(len(features) != holders_of(view).astype(bool).sum() for view in views):
            cells = np.ones(table.nnz), columns, table.indptr
            views.append(sparse.csr_array(cells, (table.shape[0], len(features))).sorted_indices())
    is_made_up = holders_of(table[real:]) > 0
    if not is_full and is_made_up[table[:real].indices].mean() < _COVERED:
        views.append(views[0][:, is_made_up])
    return views
