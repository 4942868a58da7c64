"""From a table's cells to records or to a matrix, once it is known which column holds what.

Every cell is read by itself. A faulty one is an error or, under a guarantee, is dropped alone.
"""

import logging
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import chain

import numpy as np
import pandas as pd
from scipy import sparse

from netgame.data.records import Records
from netgame.errors import InputError
from netgame.feedback import log, quietly
from netgame.io.cells import Columns, Grid, Hints, Matrix, Table, cell_text, coded, empty_file
from netgame.io.column_names import is_total, squeezed
from netgame.io.id_columns import IdColumn
from netgame.io.parsing import (
    DECIMALS,
    as_list,
    find_mark,
    is_missing,
    is_spoilt,
    parse,
    read_numbers,
)
from netgame.io.times import guess_spelling, read_times
from netgame.options import option

FILL_THE_GAP = "Give a finite number (in a row per user, 0 means none), or leave that record out"
LONG_HEADER = ["user", "item", "value"]
_DENIALS = ("-", "no", "neg", "negative", "foe", "enemy", "distrust", "dislike")
_MOST_UNREAD = 0.05  # of the filled times; more than that is no slip, but another format
_TOLERANCE = 0.005  # of a total's terms, since saved numbers are rounded as they were shown


def extract_pairs(table: Table, columns: Columns, hints: Hints) -> Records:
    """The records, or the edges, in these columns. The other columns are noted as unused."""
    first, second, *value = columns.chosen
    timed = [] if columns.time is None else [columns.time]
    wanted = [*columns.chosen, *columns.further, *timed, *columns.extra.values()]
    is_own, zeros = _is_own(table), value or _column_of_zeros(table)
    frame = table.load(columns_in_use(table, columns))
    if columns.further:
        frame = _stacked(frame, second, columns.further)
    items = IdColumn.of(frame[second], table, hints)
    if not (table.own or table.fixed or items.is_plain) and any(map(_may_be_list, items.texts)):
        frame = _one_for_each(frame, second, [*value, *timed])
        items = IdColumn.of(frame[second], table, hints)
    users = IdColumn.of(frame[first], table, hints)
    values = _numbers(frame[value], table, hints)[:, 0] if value else np.ones(len(frame))

    has_user, has_item = users.has_id, items.has_id
    is_idle = (has_user != has_item) & (is_own and bool(zeros))
    if is_idle.any():
        is_idle[is_idle] = np.isin(_stripped(frame[zeros[0]][is_idle]), ("0", "0.0"))
    is_kept = has_user & has_item
    if (is_nobodys := ~is_kept & ~is_idle).any():
        column = second if has_user[is_nobodys.argmax()] else first
        _tell_missing_ids(is_nobodys, frame[column], table, hints)
    for column in columns.marks:
        is_kept &= ~_denied(frame[column], table, hints)
    if value:
        is_kept &= ~_faulty_values(values, is_kept, frame[value[0]], table, hints)

    is_listed = is_kept | is_idle
    rows, user_ids = users.numbered(is_listed & has_user, table, table.idle)
    places, item_ids = items.numbered(is_listed & has_item, table)
    if not is_kept.all():
        frame, rows, places, values = (part[is_kept] for part in (frame, rows, places, values))
    extra = {name: _stripped(frame[column]) for name, column in columns.extra.items()}
    times = _times(frame[timed[0]], table, hints) if timed else None
    if hints.wants_times and not timed:
        hints.used["time"] = "none"
    if not table.fixed:
        named = [first, second, *columns.further, *value]
        hints.used["columns"] = ",".join(map(table.flag_name, named))
        hints.unused.extend(table.names_without(wanted))
        if hints.keeps_spare and hints.unused:
            _keep_spare(table, wanted, frame.index, hints)
    return Records(rows, places, values, user_ids, item_ids, times, extra)


def columns_in_use(table: Table, columns: Columns) -> list[int]:
    """The columns that `extract_pairs` loads."""
    timed = [] if columns.time is None else [columns.time]
    named = [*columns.chosen, *columns.further, *timed, *columns.extra.values(), *columns.marks]
    return list(dict.fromkeys([*named, *(columns.chosen[2:] or _column_of_zeros(table))]))


def _is_own(table: Table) -> bool:
    return table.own or list(map(squeezed, table.header or ()))[:3] == LONG_HEADER


def _column_of_zeros(table: Table) -> list[int]:
    """netgame lists a user without records as "ann,,0", and such an item as ",jazz,0"."""
    return [2] if _is_own(table) and table.width > 2 else []


def extract_matrix(table: Table, grid: Grid, hints: Hints) -> Matrix:
    """The numbers of a table with a row for each user, without totals and unnamed row numbers."""
    header = table.header
    start = 1 if grid.ids and header and not header[0] else 0
    columns = [c for c in range(start, table.width) if c not in (grid.ids, *grid.left_out)]
    frame = table.load(columns if grid.ids is None else [grid.ids, *columns])
    if not len(frame) and not hints.strict:
        raise empty_file(table.path)
    ids = None
    if grid.ids is not None:
        users = IdColumn.of(frame[grid.ids], table, hints)
        if not (has_id := users.has_id).all():
            _tell_missing_ids(~has_id, frame[grid.ids], table, hints)
        frame, ids = frame[has_id], users.texts[users.codes[has_id]]

    values, lines = _numbers(frame[columns], table, hints), frame.index
    if (is_faulty := np.isnan(values)).any():
        row, place = divmod(int(is_faulty.argmax()), values.shape[1])
        hints.fault(is_faulty.sum(), *_no_number(frame[columns[place]], row, table, hints), "cells")
        values[is_faulty] = 0
    if ids is not None and (totals := _totals(ids, values, "row", table, hints)):
        values, ids, lines = (
            np.delete(part, totals, 0) for part in (values, ids, lines.to_numpy())
        )
    names = [header[column] for column in columns] if header else []
    if totals := _totals(names, values.T, "column", table, hints):
        values, columns = np.delete(values, totals, 1), np.delete(columns, totals).tolist()
    hints.unused.extend(table.names_without([grid.ids, *columns]))

    rows = None if ids is None else pd.Index(table.ids(ids), dtype=object)
    if rows is not None and (is_again := rows.duplicated()).any():
        row = int(is_again.argmax())
        hints.fault(
            is_again.sum(),
            f"{table.where(lines[row])}: user {rows[row]!r} already has a row",
            "Merge the two or, if rows are records, name their columns with "
            f"{hints.option('columns')}",
            "rows",
        )
        rows, values = rows[~is_again], values[~is_again]
    return Matrix(values, rows, _column_ids(table, columns), table.form)


def without_faults(matrix: Matrix, path: str, hints: Hints) -> Matrix:
    """A stored matrix with 0 for each cell that is no finite number, or no weight."""
    is_sparse = sparse.issparse(matrix.values)
    cells = matrix.values.tocoo() if is_sparse else matrix.values
    numbers = cells.data if is_sparse else cells
    if numbers.dtype.kind not in "if":
        return matrix
    is_faulty = ~np.isfinite(numbers) | ((numbers < 0) & hints.for_graph)
    if not is_faulty.any():
        return matrix
    hints.tell_dropped(is_faulty.sum(), f"{path}: a cell holds {numbers[is_faulty][0]:g}", "cells")
    if not is_sparse:
        return replace(matrix, values=np.where(is_faulty, 0, cells))
    kept = ~is_faulty
    entries = numbers[kept], (cells.row[kept], cells.col[kept])
    return replace(matrix, values=sparse.coo_array(entries, cells.shape))


# Cells that hold several items.


def _stacked(frame: pd.DataFrame, second: int, further: Sequence[int]) -> pd.DataFrame:
    """A row for each filled cell of several columns of nominations, in the first of them."""
    parts = []
    for column in (second, *further):
        part, names = frame.drop(columns=list(further)), _stripped(frame[column])
        part[second] = pd.Series(names, frame.index, object)
        parts.append(part[[not is_missing(name) for name in names]])
    return pd.concat(parts).sort_index(kind="stable")


def _may_be_list(text: str) -> bool:
    return text.lstrip().startswith(("[", "{", "(")) and text.rstrip()[-1:] in ("]", "}", ")")


def _one_for_each(frame: pd.DataFrame, column: int, beside: list[int]) -> pd.DataFrame:
    """A row for each entry of a list of items. Lists of values or times go along with it."""
    cells = frame[column].tolist()
    lists = list(map(as_list, cells))
    items = [[cell] if found is None else found for cell, found in zip(cells, lists, strict=True)]
    rows = frame.iloc[np.repeat(np.arange(len(frame)), list(map(len, items)))]
    rows[column] = pd.Series(list(chain.from_iterable(items)), rows.index, object)
    for other in (one for one in beside if frame[one].dtype.kind in "OU"):  # numbers hold no list
        spread = []
        for own, entries, cell in zip(lists, items, frame[other].tolist(), strict=True):
            found = as_list(cell) if own else None
            spread += found if found and len(found) == len(entries) else [cell] * len(entries)
        rows[other] = pd.Series(spread, rows.index, object)
    return rows


# Ids.


def _column_ids(table: Table, columns: list[int]) -> pd.Index | None:
    if table.header is None:
        return None
    names = [table.header[column] for column in columns]
    if "" in names:
        raise table.unclear(f"column {columns[names.index('')] + 1} has no name", "Give it one")
    ids = pd.Index(table.ids(names), dtype=object)
    if not ids.is_unique:
        twice = ids[ids.duplicated()][0]
        raise table.unclear(f"two columns are named {twice!r}", "Merge or rename them")
    return ids


def _tell_missing_ids(is_missed: np.ndarray, cells: pd.Series, table: Table, hints: Hints) -> None:
    """A record without an id, such as a guest's or a row of totals, is nobody's."""
    row, count = int(is_missed.argmax()), int(is_missed.sum())
    cell = cell_text(cells.iloc[row])
    if "\ufffd" in cell:
        fault = f"the id {cell[:40]!r} is in another encoding (see {hints.option('encoding')})"
    elif is_spoilt(cell):
        fault = f"the id {cell[:40]!r} was rounded or lost"
    else:
        fault = "the id is missing"
    first = f"{_place(cells, row, table)}: {fault}"
    if count == len(cells):
        hints.fault(count, f"{first}, as in every record", f"Check {hints.option('columns')}")
    else:
        hints.tell_dropped(count, first)


# Values and times.


def _numbers(frame: pd.DataFrame, table: Table, hints: Hints) -> np.ndarray:
    """The numbers in these columns, with NaN for a faulty cell."""
    is_typed = np.array([kind.kind in "biuf" for kind in frame.dtypes], dtype=bool)
    numbers = np.empty(frame.shape)
    numbers[:, is_typed] = frame.iloc[:, is_typed].to_numpy(np.float64, na_value=np.nan)
    if not is_typed.all():
        texts = frame.iloc[:, ~is_typed]
        texts = texts if texts.dtypes.nunique() == 1 else texts.astype(object)
        cells = pd.concat([column for _, column in texts.items()], ignore_index=True)
        mark = table.mark or DECIMALS.get(str(hints.decimal))
        found = read_numbers(cells, mark, table.point_is_usual)
        if not (mark or hints.strict) and np.isnan(found).any() and (shown := find_mark(cells)):
            found = read_numbers(cells, shown)
            hints.used["decimal"] = "comma" if shown == "," else "point"
            hints.guessed.append("decimal")
        numbers[:, ~is_typed] = found.reshape(texts.shape[1], len(frame)).T
    numbers[np.isinf(numbers)] = np.nan
    return numbers


def _faulty_values(
    values: np.ndarray, among: np.ndarray, cells: pd.Series, table: Table, hints: Hints
) -> np.ndarray:
    """Which records must go for their value. Where values are optional, only the value goes."""
    is_negative = values < 0 if hints.for_graph else False
    is_faulty = among & (np.isnan(values) | is_negative)
    if not is_faulty.any():
        return is_faulty
    row = int(is_faulty.argmax())
    if values[row] < 0:
        fault = f"the weight is {values[row]:g}, and weights must be 0 or more"
        first = f"{table.where(cells.index[row])}: {fault}"
        fix = "Correct it or, if it marks a foe, remove it"
    else:
        first, fix = _no_number(cells, row, table, hints)
    if hints.values == "optional":
        hints.fault(is_faulty.sum(), first, fix, "values")
        return np.zeros_like(is_faulty)
    hints.fault(is_faulty.sum(), first, fix)
    return is_faulty


def _no_number(cells: pd.Series, row: int, table: Table, hints: Hints) -> tuple[str, str]:
    """Where and why a cell gave no finite number, and the fix."""
    cell, decimal = cell_text(cells.iloc[row]).strip(), partial(hints.option, "decimal")
    point, comma = parse(cell, "."), parse(cell, ",")
    if is_missing(cell):
        fault = f"the value is {cell!r}" if cell else "the value is empty"
        fix = FILL_THE_GAP
    elif np.isfinite(point) and np.isfinite(comma):
        fault = f"{cell!r} could be {point:g} or {comma:g} (see {decimal()})"
        fix = f"Give {decimal('point')} for the first, or {decimal('comma')} for the second"
    elif np.isfinite(point) or np.isfinite(comma):
        fault = f"{cell!r} does not use the decimal mark of the others"
        fix = f"Write all numbers one way, and check {decimal()}"
    else:
        fault = f"{cell[:40]!r} is not a finite number"
        fix = (
            "Correct it or, if this column holds no values, remove it or choose others with "
            f"{hints.option('columns')}"
        )
    return f"{_place(cells, row, table)}: {fault}", fix


def _denied(cells: pd.Series, table: Table, hints: Hints) -> np.ndarray:
    """Which rows a label or a sign marks as the opposite of a record or a tie."""
    codes, texts = coded(cells)
    denies = [parse(text, ".") <= 0 or text.strip().lower() in _DENIALS for text in texts]
    is_denied = np.array(denies)[codes]
    if is_denied.any():
        row, kind = int(is_denied.argmax()), "tie" if hints.for_graph else "record"
        fault = f"{texts[codes[row]].strip()!r} suggests that this is no {kind}"
        fix = f"Keep only the rows that are {kind}s"
        if not table.fixed:
            fix += f", or choose the columns with {hints.option('columns')} if every row is one"
        hints.fault(is_denied.sum(), f"{_place(cells, row, table)}: {fault}", fix)
    return is_denied


def _totals(
    names: Sequence[str], values: np.ndarray, kind: str, table: Table, hints: Hints
) -> list[int]:
    """Which rows of `values` are named as totals. One that is not the others' sum is doubtful."""
    found = [position for position, name in enumerate(names) if is_total(name)]
    if not found or (len(names) == 1 and not hints.strict):
        return []
    name = names[found[-1]].strip()
    with np.errstate(over="ignore", invalid="ignore"):
        gap = np.abs(values.sum(axis=0) - 2 * values[found[-1]])
        is_sum = len(found) == 1 and (gap <= _TOLERANCE * np.abs(values).sum(axis=0)).all()
    if not (is_sum or hints.strict):
        raise InputError(
            f"{table.path}: the {kind} {name!r} is named like a total, but is not the sum of the "
            f"others. Remove it or, if that is an id, write it after an apostrophe: '{name}."
        )
    log.warning(f"{table.path}: left out the {kind} {name!r}, as the sum of the others.")
    return found


def _times(cells: pd.Series, table: Table, hints: Hints) -> np.ndarray:
    """A column's times. A record whose cell is blank or faulty is kept without one."""
    spelling, where = hints.time_format, partial(_place, cells, table=table)
    if not (spelling or hints.strict):
        spelling = guess_spelling(table.names[cells.name], cells, where)
        if spelling:
            hints.guessed.append("time_format")
    hints.used.update(time=table.flag_name(cells.name), time_format=spelling)
    seconds = read_times(cells, spelling)
    if not len(unread := np.flatnonzero(np.isnan(seconds))):
        return seconds
    texts = _stripped(cells.iloc[unread])
    is_faulty = np.array([not is_missing(text) for text in texts])
    faulty, shown = is_faulty.sum(), is_faulty.argmax()
    first = (
        f"{where(unread[shown])}: {texts[shown][:40]!r} is not a time that can be "
        f"read (see {option('time_format')})"
    )
    filled = len(cells) - len(unread) + faulty
    if len(unread) == len(cells) or faulty > max(1, _MOST_UNREAD * filled):
        hints.fault(len(unread), first, f"Correct it, or give {option('time', 'none')}", "times")
    else:
        hints.tell_dropped(len(unread), first, "times")
    return seconds


# Any column.


def _keep_spare(table: Table, used: list[int], lines: pd.Index, hints: Hints) -> None:
    """Note the unused columns of these lines as codes. Those that do not fit stay unexamined."""
    others = [column for column in range(table.width) if column not in used]
    with suppress(InputError), quietly(logging.ERROR):
        frame = table.load([used[0], *others])
        places = frame.index.get_indexer(lines) if frame.index.is_unique else np.arange(len(frame))
        for name, column in zip(table.names_without(used), others, strict=True):
            codes, texts = coded(frame[column])
            is_blank = np.array([is_missing(text.strip()) for text in texts])
            if len(places) == len(lines):
                hints.spare[name] = np.where(is_blank[codes], -1, codes).astype(np.int32)[places]
                hints.spare_texts[name] = texts


def _stripped(cells: pd.Series) -> np.ndarray:
    codes, texts = coded(cells)
    return np.array([text.strip() for text in texts], dtype=object)[codes]


def _place(cells: pd.Series, row: int, table: Table) -> str:
    """Where one cell of a loaded column lies, for a message."""
    return f"{table.where(cells.index[row])}, {table.name(cells.name)}"
