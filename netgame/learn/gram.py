"""The table A that Algorithm 1 fits, and the Gram matrix AAᵀ through which alone it enters.

A is held as (S, c) with A = S + 1cᵀ, so that a sparse table stays sparse under any transform.
"""

from typing import Any

import numpy as np
from scipy import sparse

from netgame.data.table import Actions
from netgame.device.devices import is_one_accelerator, place
from netgame.device.linear_algebra import row_products
from netgame.errors import InputError
from netgame.learn.estimator import Workspace
from netgame.learn.game_settings import GameSettings
from netgame.learn.scores import RowProducts, above_fill, scale_columns, scale_rows
from netgame.options import option

_RARITY_POWER = -0.15
_ACTIVITY_LEVEL, _ACTIVITY_SLOPE = 0.7, 0.1  # in typical row lengths, and per log of the records
_SHORT_ROW = 0.1  # of the typical length; a row with less evidence is not scaled up in full
_LARGEST_RAW = 1e12  # squares of larger values, summed, would overflow float32


def fitted_table(workspace: Workspace, settings: GameSettings) -> tuple[Any, np.ndarray]:
    """(S, c) of the table after its transform and, unless that is switched off, conditioning."""
    table = workspace.table(settings.transform_for(workspace))
    if settings.condition:
        return _conditioned(table, workspace, activity=settings.homophilous)
    varying = above_fill(table)
    if abs(varying).max() > _LARGEST_RAW:
        raise InputError(
            f"The table holds values above {_LARGEST_RAW:g}, too large to fit unscaled. Use "
            f"{option('transform', 'log')}, or the default settings, which rescale."
        )
    return varying, np.full(table.shape[1], table.fill)


def gram_matrix(workspace: Workspace, settings: GameSettings) -> Any:
    """AAᵀ in float64, from the present cells and a rank-two correction for the rest.

    A GPU makes it afresh for each fit, which then has its memory. Call it inside `computing_on`.
    """

    def build() -> Any:
        varying, constant = fitted_table(workspace, settings)
        cross = varying @ constant + constant @ constant / 2
        gram: Any
        if is_one_accelerator(device := workspace.device):
            gram, cross = row_products([varying], device), place(cross, device)
        else:
            gram = RowProducts(varying).rows(0, varying.shape[0])
        if constant.any():
            gram += cross[:, None]
            gram += cross
        return gram

    if is_one_accelerator(workspace.device):
        return build()
    key = settings.transform_for(workspace), settings.condition, settings.homophilous
    return workspace.cached(("gram", *key), build)


def split_common(gram: Any) -> tuple[Any, Any]:
    """(R, a) with gram = R + aaᵀ, where a is each user's action along the average user's row.

    After log(A + 1e-3) that one direction is a million times the rest, and would leave float32
    no digits for the differences between users.
    """
    totals = gram.sum(axis=1)
    if totals.sum() <= 1e-9 * gram.trace():
        return gram, 0 * totals
    common = totals / totals.sum() ** 0.5
    return gram - common[:, None] * common, common


def _conditioned(table: Actions, workspace: Workspace, activity: bool) -> tuple[Any, np.ndarray]:
    """(S, c) of the table with rare items stressed, at unit mean row length.

    Each item is a game of its own, so scaling its column leaves the network unchanged. In a
    table of records the rows are brought to one length too: otherwise the users with the fewest
    records would all look alike, and rank first. With `activity` it then gets `_with_activity`.
    """
    varying = above_fill(table)
    largest = max(abs(varying).max(), abs(table.fill))
    if largest == 0:
        raise InputError(
            "Every value in the table is zero, so there is nothing to learn from. Name the value "
            f"column with {option('columns')}, or give only USER,ITEM to count each record as 1."
        )
    popularity = workspace.popularity()
    # An item with one user says nothing about any pair, and would only lengthen that user's row.
    informative = popularity > 1 if (popularity > 1).any() else popularity > 0
    weights = informative * np.maximum(popularity, 1) ** _RARITY_POWER / largest
    varying, constant = scale_columns(varying, weights), table.fill * weights
    has_records = table.fill == 0 and 2 * popularity.mean() < table.shape[0]
    if has_records:
        lengths = np.sqrt((varying * varying).sum(axis=1))
        typical = np.sqrt(np.mean(lengths**2)) or 1.0
        varying = scale_rows(varying, 1 / np.hypot(lengths, _SHORT_ROW * typical))
    squares = (varying * varying).sum() + 2 * varying.sum(axis=0) @ constant
    length = np.sqrt(max(squares / table.shape[0] + constant @ constant, 0.0)) or 1.0
    varying, constant = varying / length, constant / length
    return _with_activity(varying, workspace) if has_records and activity else (varying, constant)


def _with_activity(rows: Any, workspace: Workspace) -> tuple[Any, np.ndarray]:
    """(S, c) for these rows less their average, with one more game: how active each user is.

    Along the average row, G is drawn to whoever has most of it. In rows of one length those are
    the users with a few popular items, who have the fewest ties. So that direction is replaced by
    one in which the game's own logic holds: under complements, more ties mean more action.
    """
    activity = np.log(np.maximum(workspace.presence().sum(axis=1, dtype=np.float64), 1))
    column = _ACTIVITY_SLOPE * (activity - activity.mean())[:, None]
    stacked = sparse.hstack([rows, column], "csr") if sparse.issparse(rows) else np.c_[rows, column]
    return stacked, np.append(-rows.mean(axis=0), _ACTIVITY_LEVEL)
