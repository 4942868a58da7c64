"""`read_ids`: a list of ids, one a line. Unlike a table's, its lines are not split by default."""

import csv
import re

import pandas as pd

from netgame.data.ids import encode
from netgame.errors import InputError
from netgame.feedback import log
from netgame.io.cells import Hints, Matrix, Row, Table, as_texts
from netgame.io.column_names import header_strength, names_ids
from netgame.io.content import PathLike, decode
from netgame.io.formats.excel import as_rows, excel_table, sheet_cells
from netgame.io.formats.json_tables import json_table
from netgame.io.formats.text import COMMENT, filled_rows, text_table, tidy_lines
from netgame.io.load import is_many, open_file, parts_table
from netgame.io.parsing import as_written, is_no_id, warn_of_twins
from netgame.io.titles import MOST_TITLES, is_set_apart

_NO_LIST = "is not a list of ids. Save it as text, with an id on each line."
_QUOTED = re.compile(r'"((?:[^"]|"")*)"')
_DELIMITERS = "\t;,"
_NUMBERED = re.compile(r'(?:\d+|"\d+")([\t;,]) *[^\t;,\s].*')


def read_ids(path: PathLike, *, keep_order: bool = False) -> pd.Index:
    """Read a list of ids, one a line, such as a release's public users or items.

    Spaces, commas and semicolons belong to an id, unless a header names several columns or every
    line has the same blank columns.

    Args:
        path: The file.
        keep_order: Keep the file's order, and its repeats.

    Returns:
        The distinct ids, sorted.

    Examples:
        >>> ng.write_frame(plays[["user"]], "users.csv")
        >>> list(ng.read_ids("users.csv"))
        ['ann', 'bob', 'cy', 'dee', 'eve']
    """
    name = str(path)
    rows = _rows(name)
    start = _count_titles(rows)
    skipped = f", below {start} title row(s)" if start else ""
    rows, header = rows[start:], None
    if rows and _heads_a_list(rows[0].cells):
        header = rows.pop(0).cells
    column = _id_column(rows, header, name)
    if header:
        skipped += f", below the header {header[column]!r}"
    cells = [row.cells[column] for row in rows if not is_no_id("".join(row.cells[column:][:1]))]
    codes, ids = encode(as_written(cells, name), "listed")
    warn_of_twins(ids, path)
    log.info(f"Read {path}: {len(ids):,} ids{skipped}.")
    return ids[codes] if keep_order else ids


def _rows(path: str) -> list[Row]:
    """The list's rows, with any titles and header."""
    hints = Hints()
    if is_many(path):
        return _typed_rows(parts_table(path, hints), path)
    read, file = open_file(path, hints)
    if read in (text_table, json_table):
        return _text_rows(decode(file.content, path)[0], path)
    if read is excel_table:
        return as_rows(sheet_cells(file, hints)[1], path)
    return _typed_rows(read(file, hints), path)


def _typed_rows(table: Table | Matrix, path: str) -> list[Row]:
    if not isinstance(table, Table) or table.fixed or not table.header:
        raise InputError(f"{path} {_NO_LIST}")
    column = 0 if table.width == 1 else _id_column([], table.header, path)
    cells = ["id", *as_texts(table.load([column])[column])]
    return [Row(line, [cell]) for line, cell in enumerate(cells)]


def _text_rows(text: str, path: str) -> list[Row]:
    """A cell for each line, or several if a header names several columns."""
    if re.fullmatch(r'(?s)\s*(?:\[\s*(?:["\d{].*)?\]|\{\s*".*\})\s*', text):  # JSON
        raise InputError(f"{path} {_NO_LIST}")
    lines = text.split("\n")
    for delimiter in _DELIMITERS:
        opening = (line[:1000] for line in lines[:MOST_TITLES])
        tops = (next(csv.reader([line], delimiter=delimiter)) for line in opening)
        if any(len(cells) > 1 and any(cells[1:]) and _heads_a_list(cells) for cells in tops):
            return list(filled_rows(tidy_lines(text, delimiter, path, Hints())))
    if (indexed := _numbered_rows(lines, path)) is not None:
        return indexed
    for number, line in enumerate(lines, 1):
        if line.startswith('"') and line.count('"') % 2:
            raise InputError(f"{path}, line {number}: a quote is not closed. Give an id a line.")
    filled = {
        number: line.strip()
        for number, line in enumerate(lines, 1)
        if line.strip().strip(_DELIMITERS + " ") and not COMMENT.match(line)
    }
    cells = map(_unquoted, _without_blank_columns(list(filled.values())))
    return [Row(n, [cell]) for n, cell in zip(filled, cells, strict=True) if cell.strip()]


def _without_blank_columns(lines: list[str]) -> list[str]:
    """A spreadsheet adds a separator to every line for each blank column. Others belong to ids."""
    if len(lines) < 2:
        return lines
    for separator in ",;":
        before = min(len(line) - len(line.lstrip(separator)) for line in lines)
        after = min(len(line) - len(line.rstrip(separator)) for line in lines)
        if before or after:
            return [line[before : len(line) - after].strip() for line in lines]
        if len(lines) > 2 and all(line.endswith(separator) for line in lines[:-1]):
            return [line.removesuffix(separator).strip() for line in lines]  # "a,", "b,", "c"
    return lines


def _numbered_rows(lines: list[str], path: str) -> list[Row] | None:
    """The ids beside the index that pandas or R saved. Other numbered lines are an error."""
    filled = [(n, line) for n, line in enumerate(lines, 1) if line.strip()]
    found = [_NUMBERED.fullmatch(line.strip()) for _, line in filled[1:]]
    if not found or not all(found):
        return None
    delimiter = found[0][1] if found[0] else ","
    rows = list(filled_rows(tidy_lines("\n".join(lines), delimiter, path, Hints())))
    if not rows[0].cells[0] and all(len(row.cells) == 2 for row in rows):
        return [Row(line, [cells[1].strip()]) for line, cells in rows[1:]]
    raise InputError(
        f"{path}, line {filled[1][0]}: {filled[1][1][:40]!r} looks like two columns, as every line "
        "does. Keep only the column of ids, or put each id in quotes."
    )


def _unquoted(line: str) -> str:
    quoted = _QUOTED.fullmatch(line)
    return quoted[1].replace('""', '"') if quoted else line


def _count_titles(rows: list[Row]) -> int:
    """How many rows above a list of ids are titles: phrases, or rows set apart, above a header."""
    phrases = [" " in " ".join(row.cells).strip() for row in rows]
    for position, row in enumerate(rows[:MOST_TITLES]):
        set_apart, titled = is_set_apart(rows, position), all(phrases[:position])
        if _heads_a_list(row.cells) and (set_apart or titled):
            return position
        if set_apart and titled and not any(phrases[position:]):
            return position
    return 0


def _heads_a_list(cells: list[str]) -> bool:
    names = [cell.strip() for cell in cells if cell.strip()]
    return any(map(names_ids, names)) and (len(names) == 1 or header_strength(names) > 0)


def _id_column(rows: list[Row], header: list[str] | None, path: str) -> int:
    if header is None:
        columns = sorted({c for row in rows for c, cell in enumerate(row.cells) if cell} or {0})
    else:
        columns = [column for column, name in enumerate(header) if names_ids(name)]
        ids = [c for c in columns if not header[c].lower().endswith(("name", "label"))]
        columns = ids or columns
    if len(columns) != 1:
        raise InputError(
            f"{path} has several columns, and it is not clear which holds the ids. Keep only that "
            "one, or give only that one a header such as user_id."
        )
    return columns[0]
