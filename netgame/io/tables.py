"""`read_actions` and `read_records`: behaviour or benefits, long or wide, from any input."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import sparse

from netgame.data.ids import as_ids, canonical_order, encode
from netgame.data.provenance import FileOrder
from netgame.data.records import REPEATS, Records
from netgame.data.table import Actions, TableLike
from netgame.errors import InputError, require_choice
from netgame.io.assemble import extract_matrix, extract_pairs, without_faults
from netgame.io.by_header import WIDEST_RECORDS
from netgame.io.cells import (
    SAMPLE_ROWS,
    ColumnChoice,
    Columns,
    Grid,
    Hints,
    Matrix,
    Table,
    empty_file,
)
from netgame.io.columns import pair_like_records, table_columns
from netgame.io.content import PathLike, blaming
from netgame.io.formats.frames import Origin, origin_of
from netgame.io.load import as_read, open_table
from netgame.io.parsing import holds_edges_in_columns, is_whole_array, warn_of_twins
from netgame.options import option, spelled

_MOST_MERGED = 1e290  # under a guarantee, so that no one's repeats overflow and cause a refusal


def read_actions(
    path: "PathLike | TableLike",
    *,
    columns: ColumnChoice = None,
    repeats: str = "mean",
    layout: str | None = None,
    header: bool | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    delimiter: str | None = None,
    skip_rows: int | None = None,
    time: str | int | None = None,
    quotes: str | None = None,
    strict: bool = False,
) -> Actions:
    """Read a users × items table from a file, a frame or a matrix.

    What is left at None is worked out from the data, and an error says where that is in doubt. A
    pandas index counts as the first column, unless it only numbers the rows.

    Args:
        path: A file, a folder or a glob of parts; a pandas, Polars or Arrow frame; or a matrix.
        columns: The user, item and optional value columns of a long table, by name or by position
            from 1: "1,2,4" or ["user_id", "business_id", "stars"].
        repeats: How a repeated (user, item) merges: "mean", "sum", "max" or "min".
        layout: Each row is a record ("long"), a user's id and values ("wide"), values only
            ("matrix") or a user's id and their items ("lists").
        header: Whether a file's first row is a header.
        decimal: The decimal mark of numbers that are text: "point" or "comma".
        encoding: A file's text encoding, such as "utf-8".
        delimiter: Between a file's cells: "comma", "tab", "semicolon", "pipe", "space" or
            "double-colon".
        skip_rows: How many title rows a file has above its table. Blank ones do not count.
        time: A column of times, which a table leaves out; `read_records` keeps them.
        quotes: "line" if each line is a record whatever its quotes, or "multiline" if a quoted cell
            may run over several.
        strict: Guess nothing from the records, and drop faulty ones, as a formal release needs.

    Returns:
        The table, with its ids sorted. A long one is sparse.

    Examples:
        >>> ng.read_actions(plays, columns=["user", "item", "stars"])
        Actions(5 users × 5 items, sparse, 9 filled cells)
    """
    told = columns, layout, header, decimal, encoding, delimiter, skip_rows, time
    return load_actions(origin_of(path), Hints(*told, quotes=quotes, strict=strict), repeats)


def read_records(
    path: "PathLike | TableLike",
    *,
    columns: ColumnChoice = None,
    layout: str | None = None,
    header: bool | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    delimiter: str | None = None,
    skip_rows: int | None = None,
    time: str | int | None = None,
    time_format: str | None = None,
    extra: Sequence[str | int] = (),
    quotes: str | None = None,
    strict: bool = False,
) -> Records:
    """Read behaviour as it was logged, from a file or a frame: in order, with repeats and times.

    Args:
        path: A file, a folder or a glob of parts; a pandas, Polars or Arrow frame; or a matrix.
        columns: As in `read_actions`.
        layout: As in `read_actions`.
        header: As in `read_actions`.
        decimal: As in `read_actions`.
        encoding: As in `read_actions`.
        delimiter: As in `read_actions`.
        skip_rows: As in `read_actions`.
        time: The column of times; by default the one whose name or content makes it plain. "none"
            reads no times. A time without a zone is taken as UTC.
        time_format: "s", "ms", "us", "ns", "excel", or a format such as "%d/%m/%Y".
        extra: Further columns to keep as text, each under the name or position that is given here.
        quotes: As in `read_actions`.
        strict: Guess nothing from the records, and drop faulty ones, as a formal release needs.

    Returns:
        The records, with their `times` in Unix seconds.

    Examples:
        >>> float(ng.read_records(plays, time="date").times[0])
        1704067200.0
    """
    told = columns, layout, header, decimal, encoding, delimiter, skip_rows, time, time_format
    names = [extra] if isinstance(extra, str | int) else list(extra)
    hints = Hints(*told, quotes=quotes, strict=strict, extra=names, wants_times=True)
    return load_records(origin_of(path), hints)


def load_actions(path: Origin, hints: Hints, repeats: str) -> Actions:
    """`read_actions`, with its choices noted in `hints.used`."""
    require_choice("repeats", repeats, REPEATS)
    table, understood = _read(path, hints, repeats)
    hints.used["repeats"] = repeats
    if hints.strict and isinstance(table, Records):
        table = replace(table, values=table.values.clip(-_MOST_MERGED, _MOST_MERGED))
    actions = merge_as_read(table, repeats) if isinstance(table, Records) else table
    return as_read(actions, path, understood, hints)


def load_records(path: Origin, hints: Hints, opened: Table | Matrix | None = None) -> Records:
    """`read_records`, with its choices noted in `hints.used`. The file may be `opened` already."""
    table, understood = _read(path, hints, None, opened)
    records = table.as_records() if isinstance(table, Actions) else table
    return as_read(records, path, understood, hints)


def load_logged(path: Origin, hints: Hints, repeats: str) -> Actions | Records:
    """The records of a file that has a row for each, and otherwise its table."""
    table, understood = _read(path, hints, repeats)
    return as_read(table, path, understood, hints)


def merge_as_read(records: Records, repeats: str) -> Actions:
    """The table of a file's records, which remembers whether its users came in order."""
    is_sorted = (np.diff(pd.unique(records.rows)) > 0).all()
    actions = Actions.merged(records, repeats)
    return actions.with_provenance(file_order=None if is_sorted else FileOrder(actions.users, None))


def _read(
    path: Origin, hints: Hints, repeats: str | None, opened: Table | Matrix | None = None
) -> tuple[Actions | Records, str]:
    """A file's table and how it was understood. Without `repeats`, repeated records stay apart."""
    source = opened or open_table(path, hints)
    if isinstance(source, Matrix):
        if not sparse.issparse(source.values):
            hints.used["layout"] = "matrix"
        return _from_matrix(source, str(path), hints, repeats), source.form
    if source.own and source.header == ["user_a", "user_b"] and hints.columns is None:
        audit = spelled("give its --card", "give audit_ties what read_release returns")
        raise InputError(
            f"{path} is a released graph, and a table is needed here. To audit it, {audit}."
        )
    columns = table_columns(source, hints)
    if isinstance(columns, Grid):
        return _from_wide(source, columns, hints, repeats)
    return _from_long(source, columns, hints, repeats)


def _from_long(
    table: Table, columns: Columns, hints: Hints, repeats: str | None
) -> tuple[Actions | Records, str]:
    hints.used.setdefault("layout", "long")
    records = extract_pairs(table, columns, hints)
    if not (hints.strict or (len(records.users) and len(records.items))):
        raise empty_file(table.path)
    if hints.stands_in:  # users who are listed without a record stay
        users, items = (ids if len(ids) else _stand_in() for ids in (records.users, records.items))
        records = replace(records, users=users, items=items)
    for ids in (records.users, records.items):
        warn_of_twins(ids, table.path)
    may_fill = repeats and table.form == "Parquet" and columns.time is None and not records.extra
    full = _full_table(records, table.own) if may_fill and not hints.strict else None
    return full or records, describe_columns(table, columns)


def describe_columns(table: Table, columns: Columns) -> str:
    """How a table of records was understood, for the owner."""
    user, item, *value = map(table.name, columns.chosen)
    values = f"values in {value[0]}" if value else "each worth 1"
    if columns.time is not None:
        values += f", times in {table.name(columns.time)}"
    return f"{table.form}; a row per record, users in {user}, items in {item}, {values}"


def _from_wide(
    table: Table, grid: Grid, hints: Hints, repeats: str | None
) -> tuple[Actions | Records, str]:
    hints.used.setdefault("layout", hints.layout or "wide")
    hints.used["id_column"] = None if grid.ids is None else grid.ids + 1
    matrix, items = extract_matrix(table, grid, hints), hints.item_list
    if table.header is None and hints.used["layout"] == "wide" and items is not None:
        if len(items) != matrix.values.shape[1]:
            raise InputError(
                f"{table.path} has {matrix.values.shape[1]:,} columns of values without a header, "
                f"and the item list has {len(items):,} ids. List one id for each column, in order."
            )
        # A copy, or the list would pass for the table's own.
        matrix = replace(matrix, columns=items.copy(deep=True))
    read = _from_matrix(matrix, table.path, hints, repeats)
    if grid.ids is not None and matrix.columns is None:  # its width came from its first row
        read = read.with_provenance(ids_by_position=True)
    ids = "numbered from 0" if grid.ids is None else f"in {table.name(grid.ids)}"
    return read, f"{table.form}; a row per user, users {ids}"


def _from_matrix(matrix: Matrix, path: str, hints: Hints, repeats: str | None) -> Actions | Records:
    """The table with its ids sorted; or its records, if they repeat and are not to be merged."""
    if hints.extra:
        raise InputError(f"{path} has a row for each user, so its records have no further columns.")
    _require_behaviour(matrix, path, hints)
    if hints.strict:
        matrix = without_faults(matrix, path, hints)
    if hints.stands_in and matrix.rows is not None and not len(matrix.rows):
        blank = np.zeros((1, matrix.values.shape[1]))
        matrix = replace(matrix, values=blank, rows=_stand_in())
    with blaming(path):
        actions = Actions(matrix.values, matrix.rows, matrix.columns)
    cells = matrix.values
    if sparse.issparse(cells) and cells.format == "coo" and cells.nnz > actions.entries:
        # SciPy would add up a cell that is given twice.
        (rows, users), (columns, items) = encode(actions.users, "id"), encode(actions.items, "id")
        values = cells.data.astype(float)
        records = Records(rows[cells.row], columns[cells.col], values, users, items)
        repeated = records if repeats is None else Actions.merged(records, repeats)
        return replace(repeated, positional=actions.positional)
    file_order = actions.users
    rows, columns = canonical_order(actions.users), canonical_order(actions.items)
    if (np.diff(rows) < 0).any():
        actions = replace(actions, values=actions.values[rows], users=actions.users[rows])
    if (np.diff(columns) < 0).any():
        actions = replace(actions, values=actions.values[:, columns], items=actions.items[columns])
    return actions.with_provenance(file_order=FileOrder.of(actions.users, file_order))


def _stand_in() -> pd.Index:
    return as_ids(["(none)"], "user")


def _full_table(records: Records, own: bool) -> Actions | None:
    """A dense table, if the records list each cell once.

    A dense table's zeros are absent and a record's are present, so only in a full table that
    netgame wrote may there be any.
    """
    shape = len(records.users), len(records.items)
    if len(records) != shape[0] * shape[1] or not (own or records.values.all()):
        return None
    values = np.full(shape, np.nan)
    values[records.rows, records.columns] = records.values
    return None if np.isnan(values).any() else Actions(values, records.users, records.items)


def _require_behaviour(matrix: Matrix, path: str, hints: Hints) -> None:
    """Refuse a matrix that is plainly no table of users × items, unless its layout was told."""
    values = matrix.values
    if hints.layout or sparse.issparse(values) or values.dtype.kind not in "iuf":
        return
    height, width = values.shape
    is_bare = matrix.rows is None and matrix.columns is None
    layout = option("layout", "matrix" if matrix.rows is None else "wide")
    fix = f"If its rows really are users and its columns items, give {layout}."
    if hints.strict:  # by the shape alone, which is public
        fits_list = hints.item_list is not None and len(hints.item_list) == width
        if is_bare and width <= WIDEST_RECORDS and not (hints.usually_wide or fits_list):
            raise InputError(
                f"{path} has {width} columns and no ids, so a row could be a record or a person. "
                f"Give {option('columns', 'USER,ITEM[,VALUE]')} for records. {fix}"
            )
        return
    if _compares_users(matrix):
        raise InputError(
            f"{path} is a symmetric matrix of users × users, such as their correlations, and a "
            f"table of behaviour is needed here. Give the table that it was computed from. {fix}"
        )
    if is_bare and holds_edges_in_columns(values) and (values[0] != values[1]).all():
        raise InputError(
            f"{path} is a 2 × {width:,} array of whole numbers, like an edge list with a column "
            "for each edge. If those are records, transpose it and give "
            f"{option('columns', '1,2')}. {fix}"
        )
    if is_bare and width <= WIDEST_RECORDS and height > width + 2:
        sample = values[:: max(1, height // SAMPLE_ROWS)]
        if pair_like_records(sample.T.astype(str).tolist()):
            usual = option("columns", "1,2,3" if width > 2 else "1,2")
            raise InputError(
                f"{path}: this {height:,} × {width} array looks like records, a user and an item "
                f"in each row. Give their columns, as in {usual}. {fix}"
            )


def _compares_users(matrix: Matrix) -> bool:
    """Whether it is symmetric and fractional, with a unit diagonal or the same ids both ways."""
    values, rows, columns = matrix.values, matrix.rows, matrix.columns
    if values.shape[0] != values.shape[1] or len(values) < 3:
        return False
    is_named_alike = False
    if rows is not None and columns is not None and rows.is_unique and rows.isin(columns).all():
        values = values[:, columns.get_indexer(rows)]
        is_named_alike = not rows.equals(as_ids(None, "user", len(rows)))
    is_like = is_named_alike or np.allclose(values.diagonal(), 1)
    return bool(is_like and not is_whole_array(np.abs(values)) and np.allclose(values, values.T))
