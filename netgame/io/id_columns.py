"""A column of cells as ids. `parsing` says what one cell means; this does it for millions.

Most cells are plain: they are their own id, as `u17` is and `12.0` is not. Arrow finds and sorts
those, with the same result as reading them one by one.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from netgame.data.ids import encode
from netgame.io.cells import Hints, Table, coded
from netgame.io.parsing import is_arrow_text, is_no_id, is_spoilt

# Letters and digits; or with a few marks, if some character shows that it is no number.
_SAFE = "[-+.A-Za-z0-9_@:/=]*"
_PLAIN = rf"^(?:[A-Za-z0-9]+|{_SAFE}[A-DF-Za-df-z_@:/=]{_SAFE})$"
_PLAIN_BUT_NO_ID = pa.array(["NULL", "null"])
_MOST_DIGITS = 18  # that always fit in 64 bits


@dataclass(frozen=True, eq=False)
class IdColumn:
    """A column of users or items."""

    codes: np.ndarray  # each row's place in `texts`
    texts: np.ndarray  # the distinct cells. The last stands for a missing cell
    has_id: np.ndarray  # whether each row names someone
    is_plain: bool  # whether `texts` are the ids themselves, in their canonical order

    @classmethod
    def of(cls, cells: pd.Series, table: Table, hints: Hints) -> "IdColumn":
        """The ids in these cells of a table."""
        if found := _coded_if_plain(cells):
            return cls(*found, found[0] >= 0, True)
        codes, texts = coded(cells)
        return cls(codes, texts, _are_ids(texts, table, hints)[codes], False)

    def numbered(
        self, is_used: np.ndarray, table: Table, more: Sequence[str] = ()
    ) -> tuple[np.ndarray, pd.Index]:
        """Each row's position among the sorted ids of the rows in use and `more`, and those ids."""
        is_listed = np.zeros(len(self.texts), bool)
        is_listed[self.codes if is_used.all() else self.codes[is_used]] = True
        more = [text for text in more if not (is_no_id(text) or is_spoilt(text))]
        if self.is_plain and not more:
            found, ids = np.arange(is_listed.sum()), pd.Index(self.texts[is_listed], dtype=object)
        else:
            found, ids = encode(table.ids([*self.texts[is_listed], *more]), "id")
        positions = np.full(len(self.texts), -1, np.int32)
        positions[is_listed] = found[: is_listed.sum()]
        return positions[self.codes], ids


def normalised_ids(cells: pd.Series, table: Table, hints: Hints) -> pa.Array:
    """The id in each cell, as a whole number or as text; null where it names nobody."""
    if cells.dtype.kind in "iu":
        return _whole(cells)
    if not is_arrow_text(cells):
        return _one_by_one(cells, table, hints)
    texts = _whole(cells)
    is_odd = pc.invert(_are_plain(texts)).fill_null(True)
    if not is_odd.true_count:
        return texts
    odd = _one_by_one(cells[np.array(is_odd)], table, hints)
    return pc.replace_with_mask(texts, is_odd, odd.cast(texts.type))


def as_arrow_text(ids: Sequence[str]) -> pa.Array:
    """Ids for Arrow, which cannot hold a lone surrogate."""
    try:
        return pa.array(ids, pa.string())
    except UnicodeEncodeError:
        return pa.array([text.encode(errors="replace") for text in ids], pa.string())


def _one_by_one(cells: pd.Series, table: Table, hints: Hints) -> pa.Array:
    codes, texts = coded(cells)
    is_id = _are_ids(texts, table, hints)
    places = pa.array((is_id.cumsum() - 1)[codes], mask=~is_id[codes])
    return as_arrow_text(table.ids(texts[is_id])).take(places)


def _are_ids(texts: np.ndarray, table: Table, hints: Hints) -> np.ndarray:
    """Which of a column's distinct cells name someone. The last stands for a missing cell."""
    if table.own:
        return np.arange(len(texts)) < len(texts) - 1
    drops = hints.strict or hints.drops_faults  # otherwise a spoilt id is an error, later
    return np.array([not (is_no_id(text) or (drops and is_spoilt(text))) for text in texts])


def _coded_if_plain(cells: pd.Series) -> tuple[np.ndarray, np.ndarray] | None:
    """As `coded`, with the texts in canonical order. None unless every cell is plain or missing."""
    if cells.dtype.kind not in "iu" and not is_arrow_text(cells):
        return None
    column = _whole(cells)
    if is_arrow_text(cells) and _are_all_numbers(column):
        column = column.cast(pa.int64())  # which is quicker to look up
    encoded = column.dictionary_encode()
    distinct = encoded.dictionary
    if pa.types.is_integer(distinct.type):
        if (pc.min(distinct).as_py() or 0) < 0:
            return None
        order = np.argsort(distinct.to_numpy())
    elif _are_plain(distinct).false_count:
        return None
    else:
        order = _canonical_order(distinct)
    ranks = np.full(len(order) + 1, -1, np.int32)
    ranks[order] = np.arange(len(order))
    texts = distinct.take(order).cast(pa.large_string()).to_numpy(zero_copy_only=False)
    return ranks[encoded.indices.fill_null(-1).to_numpy()], np.append(texts, "")


def _are_plain(texts: pa.Array) -> pa.Array:
    is_plain = pc.ascii_is_alnum(texts)  # which is quicker than the pattern, and usually enough
    if is_plain.false_count:
        is_plain = pc.match_substring_regex(texts, _PLAIN)
    return pc.and_not(is_plain, pc.is_in(texts, _PLAIN_BUT_NO_ID))


def _are_all_numbers(texts: pa.Array) -> bool:
    """Whether each cell is what a whole number of 64 bits is written as."""
    if pc.ascii_is_decimal(texts).false_count:
        return False
    lengths = pc.binary_length(texts)
    is_padded = pc.and_(pc.starts_with(texts, "0"), pc.greater(lengths, 1))
    return not is_padded.true_count and (pc.max(lengths).as_py() or 0) <= _MOST_DIGITS


def _canonical_order(texts: pa.Array) -> np.ndarray:
    """As `data.ids.canonical_order`: whole numbers by value, then the rest as text."""
    is_number = pc.ascii_is_decimal(texts)
    keys = {"text": texts}
    if is_number.true_count:
        digits = pc.if_else(is_number, pc.ascii_ltrim(texts, "0"), "")
        keys = {"word": pc.invert(is_number), "size": pc.binary_length(digits), "digits": digits}
        keys["text"] = texts
    return np.asarray(pc.sort_indices(pa.table(keys), [(name, "ascending") for name in keys]))


def _whole(cells: pd.Series) -> pa.Array:
    column = pa.array(cells)
    if is_arrow_text(cells):
        column = column.cast(pa.large_string())  # the other kind holds 2 GB at most
    return column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column
