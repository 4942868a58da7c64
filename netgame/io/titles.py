"""Where a table lies among a file's titles and margins, and whether it has a header."""

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

from netgame.errors import InputError
from netgame.feedback import log
from netgame.io.cells import SAMPLE_ROWS, Hints, Row, empty_file, shown_row
from netgame.io.column_names import header_strength, role, squeezed
from netgame.io.parsing import is_number, is_value
from netgame.options import spelled

MOST_TITLES, MOST_CELLS = 20, 1_000_000  # rows above a table, and cells in a row


@dataclass(frozen=True)
class Extent:
    """Where a table lies: the columns `start` to `stop`, from the line `first_line` down."""

    start: int
    stop: int
    first_line: int
    header: list[str] | None
    headed: bool  # whether the header is the first line, and not a comment above it
    is_ragged: bool = False  # whether a row may have more cells, which are ignored

    def fits(self, cells: list[str]) -> bool:
        """Whether a row has the table's cells, and nothing beside them."""
        beside = "" if self.is_ragged else "".join(cells[: self.start] + cells[self.stop :])
        return len(cells) >= self.stop and not beside.strip()

    def sample(self, rows: list[Row]) -> list[list[str]]:
        """The records among the first rows."""
        below = (cells for line, cells in rows if line >= self.first_line + self.headed)
        inside = (cells[self.start : self.stop] for cells in below if self.fits(cells))
        return [cells for cells in inside if cells != self.header or is_number(cells[0])]


def find_extent(
    rows: list[Row],
    hints: Hints,
    path: str,
    unit: str = "line",
    comment_above: Callable[[int], list[str]] = lambda line: [],
) -> Extent:
    """Where the table lies among its first filled rows, which is noted in `hints.used`."""
    if hints.strict:
        return _told_extent(rows[hints.skip_rows or 0 :], hints, path, unit)
    if not rows:
        raise empty_file(path)
    if len(rows[0].cells) > MOST_CELLS:
        raise _too_wide(path)
    extent = _guessed_extent(rows, hints, path, unit, comment_above)
    first = next(cells for line, cells in rows if line == extent.first_line)
    if header_by_rule(first, hints) is not extent.headed or hints.used["header"] != extent.headed:
        hints.guessed.append("header")
    if hints.skip_rows is None and hints.used["skip_rows"]:
        hints.guessed.append("skip_rows")
    return extent


def header_by_rule(cells: list[str], hints: Hints) -> bool | None:
    """Whether a first row is a header, by the flags and its own words. None if they do not say."""
    if hints.header is not None:
        return hints.header
    if cells and hints.layout in ("wide", "matrix"):
        is_corner = not cells[0] or role(cells[0]) in ("user", "label")
        return is_corner or not any(map(is_value, cells[1:]))
    if hints.column_names and not hints.named_columns:  # by position, as without a header
        is_named = len(list(filter(role, cells))) > 1 and all(cells[1:])
        return is_named and not any(map(is_number, cells))
    if header_strength(cells) or hints.named_columns & set(map(squeezed, cells)):
        return True
    return None


def _told_extent(rows: list[Row], hints: Hints, path: str, unit: str) -> Extent:
    """By the flags and the header alone. Without a header, the flags say how wide a row must be."""
    line, first = rows[0] if rows else (2**31, [])
    if unit == "row" and first:  # a sheet pads it to the widest row
        first = first[: max(column for column, cell in enumerate(first) if cell) + 1]
    headed = header_by_rule(first, hints)
    hints.used.update(skip_rows=hints.skip_rows or 0, header=headed)
    if headed is False:
        told = [name for name in (*hints.column_names, hints.time) if str(name).isdecimal()]
        if hints.layout in ("wide", "matrix"):
            items = hints.item_list if hints.layout == "wide" else None
            return Extent(0, len(first) if items is None else len(items) + 1, line, None, False)
        width = max([2, *(min(int(str(name)[:9]), MOST_CELLS) for name in told)])
        return Extent(0, width, line, None, False, is_ragged=True)
    if not rows:
        raise empty_file(path)
    if headed is None:
        fix, third = hints.option("columns", "1,2"), "weights" if hints.for_graph else "values"
        if delimiter := hints.used.get("delimiter"):  # which only a header would have settled
            fix += f"{spelled('', ',')} {hints.option('delimiter', delimiter)}"
        raise InputError(
            f"{path}, {unit} {line} ({shown_row(first)}) is not plainly a header, and under a "
            f"guarantee nothing is guessed from the records. If it is a record that starts with "
            f"its two ids, give {fix}; 1,2,3 reads {third} too. If it is a header, name the "
            f"columns instead. Titles above the table need {hints.option('skip_rows')}."
            f"{spelled(' Run it with --dry-run to get every flag that this file needs.', '')}"
        )
    if len(first) > MOST_CELLS:
        raise _too_wide(path)
    stop = max(column for column, name in enumerate(first) if name) + 1
    if stop < 2:
        more = f", or give {hints.option('skip_rows')}"
        raise _one_column(first[0], f"{path}, {unit} {line}", more)
    return Extent(0, stop, line, first[:stop], True)


def _too_wide(path: str) -> InputError:
    return InputError(f"{path} has over {MOST_CELLS:,} cells in a row. Give a row per record.")


def _one_column(cell: str, place: str, more: str = "") -> InputError:
    return InputError(
        f"{place}: found one column ({cell[:40]!r}), and a table needs two or more. Separate them "
        f"with commas, tabs, semicolons or spaces, or in a spreadsheet with Text to Columns{more}."
    )


# Guesses from the first rows, which are never made under a guarantee.


def _guessed_extent(
    rows: list[Row], hints: Hints, path: str, unit: str, comment_above: Callable[[int], list[str]]
) -> Extent:
    if _lacks_a_corner(rows) and hints.header is not False and not hints.skip_rows:
        hints.used.update(skip_rows=1, header=False)  # the flags that read it without a guess
        return Extent(0, len(rows[1].cells), rows[0].line, ["", *rows[0].cells], True)
    is_even = len({len(row.cells) for row in rows}) == 1  # as in a spreadsheet
    titles = _count_titles(_inside(rows, *_margins(rows)) if is_even else rows, hints, path)
    rows = rows[titles:]
    (line, first), (start, stop) = rows[0], _margins(rows)
    if stop - start < 2:
        raise _one_column(first[start], f"{path}, {unit} {line}")
    headed = _has_header(_inside(rows, start, stop), hints, path)
    hints.used.update(skip_rows=titles, header=headed)
    header = first if headed else None
    if not headed and hints.header is not False:  # NumPy and SNAP put the names in a comment
        names = [name.strip() for name in comment_above(line)]
        if len(names) == len(first) and header_strength(names) > 0.5:
            header = names
    if titles:
        log.info(f"{path}: skipped {titles} title row(s) above {unit} {line}.")
    return Extent(start, stop, line, header and header[start:stop], headed)


def _lacks_a_corner(rows: list[Row]) -> bool:
    """Whether R wrote this: each row starts with its own name, for which the header has no cell."""
    header, *below = (cells for _, cells in rows)
    is_wider = all(len(cells) == len(header) + 1 and cells[-1] for cells in below)
    is_header = len(header) > 1 and all(header) and not any(map(is_number, header))
    names = [cells[0] for cells in below]
    if not (is_wider and is_header and len(set(names)) == len(names) > 1):
        return False
    return header_strength(header) > 0 or names[0] == "1" or set(names) == set(header)


def _margins(rows: list[Row]) -> tuple[int, int]:
    """The first row's columns, less those at either side that are blank throughout."""

    def used(column: int) -> bool:
        return any(column < len(cells) and cells[column] for _, cells in rows)

    columns = range(len(rows[0].cells))
    return next(filter(used, columns)), next(filter(used, reversed(columns))) + 1


def _inside(rows: list[Row], start: int, stop: int) -> list[Row]:
    return [Row(line, cells[start:stop]) for line, cells in rows[:SAMPLE_ROWS]]


def _count_titles(rows: list[Row], hints: Hints, path: str) -> int:
    """How many of the first rows are titles. A row that may be a record is never one."""
    if hints.skip_rows is not None:
        if hints.skip_rows >= len(rows):
            raise InputError(
                f"{path}: no table starts below {hints.skip_rows:,} rows. Give "
                f"{hints.option('skip_rows')} the number of title rows, less blanks and comments."
            )
        return hints.skip_rows
    widths = Counter(len(cells) for _, cells in rows if len(cells) > 1)
    width = max(widths, key=widths.__getitem__, default=1)  # of equally common ones, the earliest
    is_each_once = width > 2 and len({cells[0] for _, cells in rows[1:]}) == len(rows) - 1
    if rows[0].cells[1:] == [str(width - 1)] and rows[0].cells[0].isdecimal() and is_each_once:
        return 1  # word2vec and node2vec start with the numbers of rows and of dimensions
    wordy = not any(map(is_number, rows[-1].cells[:50]))  # then a row of words may be a record
    ranks = {}  # of the rows above the first record, by how like a header they are
    for position, (_, cells) in enumerate(rows[:MOST_TITLES]):
        if hints.header is not False and (strength := header_strength(cells)):
            ranks[position] = len(cells) == width, strength
        if len(cells) == width and cells[-1] and (wordy or any(map(is_number, cells[:50]))):
            break
    named = max(ranks, key=ranks.__getitem__, default=0)
    if ranks and not _shaped_alike(rows[named].cells[:2], [row.cells for row in rows[named + 1 :]]):
        return named
    whole = [len(cells) == width and _filled(cells) > 1 for _, cells in rows[:MOST_TITLES]]
    start = whole.index(True) if any(whole) else 0
    if start and _is_header([row.cells for row in rows[start:]]):
        return start
    for position, (_, cells) in enumerate(rows[:start]):
        if is_number(cells[0]) or not (is_set_apart(rows, start) or _filled(cells) == 1):
            return position
        if cells[0] in (row.cells[0] for row in rows[start:]):
            return position
    return start


def _has_header(rows: list[Row], hints: Hints, path: str) -> bool:
    """Whether the first of these rows names the columns. Doubt is an error."""
    if hints.header is not None:
        return hints.header
    line, first = rows[0]
    if hints.named_columns & set(map(squeezed, first)):
        return True
    verdict = _is_header([row.cells for row in rows])
    if verdict is None:
        raise InputError(
            f"{path}, line {line} ({shown_row(first)}): this could be a header or a record. Give "
            f"{hints.option('header', True)} or {hints.option('header', False)}."
        )
    return verdict


def _is_header(table: list[list[str]]) -> bool | None:
    """Whether the first row is unlike those below it, as a header is. None if that is open."""
    first = table[0]
    below = [cells for cells in table[1:] if len(cells) >= len(first) and cells != first]
    if header_strength(first):
        # Ids such as user1 and user2 are also column names; their like below gives them away.
        return not (_shaped_alike(first[:2], below) and not any(map(is_number, first[:2])))
    if not first[0] and all(first[1:]):
        return True
    numeric = [
        bool(below) and all(is_value(cells[column]) for cells in below[:50])
        for column in range(min(len(first), 50))
    ]
    worded = [not is_value(cell) for cell in first[:50]]
    tops = [number and word for number, word in zip(numeric, worded, strict=True)]
    recurs = any(first[column] == cells[column] for cells in below for column in (0, 1))
    if any(tops):
        if all(worded) and not recurs and not _shaped_alike(first[:1], below):
            return True
        return True if len(first) > 3 and (tops[0] or sum(tops) > 1) else None
    if not all(worded) or recurs or _shaped_alike(first, below):
        return False
    return False if any(set(first) & set(cells) for cells in below) else None


def _shaped_alike(first: list[str], below: list[list[str]]) -> bool:
    """Whether cells differ from those below only in their digits, as u1 does from u27."""
    shapes = [re.sub(r"\d+", "0", cell) for cell in first]
    return all("0" in shape for shape in shapes) and any(
        shapes == [re.sub(r"\d+", "0", cell) for cell in cells[: len(first)]]
        for cells in below[:20]
    )


def is_set_apart(rows: list[Row], position: int) -> bool:
    """Whether a blank line or a comment lies just above this row."""
    return position > 0 and rows[position].line > rows[position - 1].line + 1


def _filled(cells: list[str]) -> int:
    return sum(map(bool, cells))
