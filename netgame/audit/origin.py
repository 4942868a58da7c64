"""Whether a release can have been made from a table. The wrong original would falsely reassure.

A card holds no hash of the private table, which would give it away. So the release itself is
checked: real rows must be in the table, and noisy counts must fit it as well as trials from it do.
"""

from collections.abc import Iterable
from typing import NamedTuple, NoReturn, TypeAlias

import numpy as np
import pandas as pd
from scipy import sparse, special

from netgame.audit.singling_out import rows_of_nobody
from netgame.data.arrays import with_data
from netgame.data.records import Records
from netgame.data.table import Actions
from netgame.errors import InputError
from netgame.privacy.card import Card

PersonLevel: TypeAlias = Records | pd.DataFrame  # made-up users, or totals

_MOST_FOREIGN = 0.05  # of real records; two readings of one file can differ a little
_LEAST_FREEDOM = 5
_RARELY = 1e-4
_LEAST_RATIO, _SIZE_RATIO = 1.5, 4.0  # of a release's misfit to a trial's
_LEAST_SCATTER = 0.1  # of the variance that sampling other people would add
_LEAST_GAP = 0.25  # of the larger size


def require_source(
    card: Card, released: Actions | Records, original: Actions | Records, *, is_keyed: bool = False
) -> None:
    """Refuse an original that lacks the real records of a release. Noisy tables have none.

    `is_keyed` says that any pseudonyms have been replaced by the real ids again.
    """
    if card.mechanism not in ("strangers", "trim", "reassign"):
        return
    keeps_rows = card.mechanism != "reassign"
    if not keeps_rows and not isinstance(original, Records):
        return  # merging has lost the repeats, which the release spreads over several users
    released, original = as_records(released), as_records(original)
    has_pseudonyms = card.parameters.get("pseudonyms") and not is_keyed
    keys = ["user", "item"] if keeps_rows and not has_pseudonyms else ["item"]
    counts = released.to_frame().drop_duplicates(["user", "item"]).value_counts(keys)
    foreign = counts.sub(original.to_frame().value_counts(keys), fill_value=0).clip(lower=0).sum()
    if foreign > _MOST_FOREIGN * counts.sum():
        _refuse(f"{foreign:,.0f} of its {counts.sum():,} records are not there")
    if keeps_rows and has_pseudonyms:
        foreign, rows = rows_of_nobody(released, original)
        if foreign > _MOST_FOREIGN * rows:
            _refuse(f"{foreign:,} of {rows:,} rows belong to nobody there")


def require_fit(
    card: Card,
    released: PersonLevel,
    records: Records,
    trials: Iterable[tuple[PersonLevel, Records]],
) -> None:
    """Refuse a table that totals or made-up users fit far worse than each of `trials` does.

    Those are pairs of a release at the same settings and its records. They are drawn only until one
    fits about as badly.
    """
    items = counts_of(released).index
    if card.ids != "listed" and 2 * (foreign := (~items.isin(records.items)).sum()) > len(items):
        _refuse(f"{foreign:,} of its {len(items):,} items are not there")
    own = _misfit(released, records)
    is_scattered, is_far = own.is_scattered, own.is_far
    for trial in trials:
        usual = _misfit(*trial)
        ratio = max(special.fdtri(own.freedom, usual.freedom, 1 - _RARELY), _LEAST_RATIO)
        is_scattered = is_scattered and own.scatter > ratio * usual.scatter
        is_far = is_far and own.gap > _SIZE_RATIO * usual.gap
        if not (is_scattered or is_far):
            return
    _refuse("its counts are further from that table's than its noise explains")


def require_close(error: float, usual: Iterable[float]) -> None:
    """Refuse a table from which counts by keys are far further off than each trial from it is."""
    if error > _LEAST_GAP and all(error > _LEAST_RATIO * one for one in usual):
        _refuse("its counts are further from that table's than its noise explains")


def counts_of(released: PersonLevel) -> pd.Series:
    """The weight of each item in a release: its count, or Σ 1/d over made-up users with d items."""
    if isinstance(released, pd.DataFrame):
        return released.dropna(subset="item").set_index("item")["count"].astype(float)
    rows = item_indicators(released)
    return pd.Series(rows.T @ (1 / _lengths(rows)), released.items)


def as_records(table: Actions | Records) -> Records:
    """A table's records, or its present cells as such."""
    return table if isinstance(table, Records) else table.as_records()


def item_indicators(records: Records) -> sparse.csr_array:
    """Users × items as CSR, with a one for each item that a user has."""
    cells = records.to_matrix()
    return with_data(cells, np.ones(cells.nnz))


class _Misfit(NamedTuple):
    """How far a release's counts are from a table's, in units of its stated noise, if any."""

    scatter: float  # the mean square around the best weighting of light and heavy users
    freedom: int
    gap: float  # between the sums
    is_scattered: bool  # whether the scatter is large enough to matter
    is_far: bool  # likewise, the gap


def _misfit(released: PersonLevel, records: Records) -> _Misfit:
    shown, table = counts_of(released), item_indicators(records)
    columns = records.items.get_indexer(shown.index)
    rows = table[:, columns[columns >= 0]]
    lengths = _lengths(rows)
    if not isinstance(released, Records):  # totals
        weights = np.c_[lengths**0, lengths**-0.25, lengths**-0.5, _lengths(table) ** -0.5]
        counted = released.dropna(subset="item")
        noise = max((counted["count_high"] - counted["count_low"]).median(), 1.0)
    else:
        weights, noise = 1 / lengths[:, None], 1.0
    sums = np.zeros((len(shown), weights.shape[1]))
    sums[columns >= 0] = rows.T @ weights
    design, counts = np.c_[sums, np.ones(len(shown))], shown.to_numpy()
    if (freedom := len(design) - design.shape[1]) < _LEAST_FREEDOM:
        return _Misfit(0.0, 1, 0.0, False, False)
    residuals = counts - design @ np.linalg.lstsq(design, counts)[0]
    scatter = residuals @ residuals / freedom
    sampling = (rows.T @ weights[:, 0] ** 2).sum() / len(shown)
    sizes = counts.sum(), sums[:, 0].sum()
    gap = abs(sizes[0] - sizes[1])
    return _Misfit(
        scatter / noise**2,
        freedom,
        gap / noise / len(shown),
        is_scattered=scatter > _LEAST_SCATTER * sampling,
        is_far=gap > _LEAST_GAP * max(sizes),
    )


def _lengths(rows: sparse.csr_array) -> np.ndarray:
    return np.asarray(np.maximum(np.diff(rows.indptr), 1.0))


def _refuse(reason: str) -> NoReturn:
    raise InputError(
        f"The release was not made from this original: {reason}. Give the table that it was made "
        "from, read in the same way."
    )
