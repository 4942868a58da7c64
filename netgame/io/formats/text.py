"""Delimited text, through Arrow's CSV reader. Every cell is read as text.

A parser would let one stray quote swallow the records below it. So `tidy_lines` first finds where
each record starts, and refuses quoting that can be read in two ways. The header and the delimiter
are judged from the first rows, and then Arrow parses only the columns in use.
"""

import csv
import io
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, islice

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from netgame.errors import InputError
from netgame.io.cells import SAMPLE_ROWS, File, Hints, Piece, Row, Table, table_of
from netgame.io.column_names import header_strength
from netgame.io.content import parsing
from netgame.io.parsing import is_number
from netgame.io.titles import MOST_CELLS, MOST_TITLES, Extent, find_extent, header_by_rule
from netgame.options import option_name

# A comment; or Excel's hint of the delimiter, a code fence, or DOS's end-of-file mark.
COMMENT = re.compile(r" *[#%]+(?: |$)|sep=.?$|```[a-z]*$|\x1a$")
_NEWLINE = pa.scalar("\n", pa.large_string())
_QUOTED = r'"(?:[^"]|"")*"'
# In the order in which they are tried. Parsers take one character, so one stands in for "::".
DELIMITERS = {
    "tab": "\t",
    "semicolon": ";",
    "double-colon": "::",
    "comma": ",",
    "pipe": "|",
    "space": " ",
}
_DOUBLE_COLON = "\x1f"
_OF_SUFFIX = {".csv": "comma", ".tsv": "tab", ".adjlist": "space"}
_OPENING = 4_000_000  # characters to guess from
_BLOCK, _LARGEST_BLOCK = 1 << 20, 2**31 - 1  # bytes that Arrow parses at once
_FILLED_LINE = re.compile(rf"(?m)^(?!{COMMENT.pattern})(?:[,;]|[^\S\n])*+[^\n].*")


@dataclass(frozen=True)
class Lines:
    """A text without comments or padding. Its lines keep their numbers."""

    data: bytes  # in UTF-8
    delimiter: str
    long_rows: dict[int, list[str]]  # the lines of each row that has several, by its first
    path: str
    hints: Hints
    left_over: int = 0  # the last lines of a piece, whose row goes on in the next

    def from_line(self, first: int) -> tuple[bytes | pa.Buffer, pd.Index]:
        """The bytes from this line on, after one blank row; and the lines on which rows start."""
        start, line = 0, 1
        while line < first and start <= len(self.data):
            start, line = self.data.find(b"\n", start) + 1 or len(self.data) + 1, line + 1
        numbers: pd.Index = pd.RangeIndex(first - 1, first + len(self.data) + 1)  # more than enough
        if self.long_rows:
            inner = [top + n for top, row in self.long_rows.items() for n in range(1, len(row))]
            numbers = numbers[: self.data.count(b"\n") + 2]
            numbers = numbers.difference([line for line in inner if line >= first])
        if not 0 < start <= len(self.data):
            return b"\n" + self.data[start:], numbers
        return pa.py_buffer(self.data).slice(start - 1), numbers

    def require_one_reading(self, width: int) -> None:
        """Refuse a quoted cell that runs over lines which could be records of this width.

        Under a guarantee one such line is enough. Otherwise they must be the greater part, and a
        comma before a space counts as prose.
        """
        if self.hints.quotes == "multiline":
            return
        gap = re.escape(self.delimiter) + ("" if self.hints.strict else "(?! )")
        for line, row in self.long_rows.items():
            inner = [len(re.findall(gap, text)) + 1 >= width for text in row[1:] if text]
            if any(inner) and (self.hints.strict or 2 * sum(inner) > len(inner)):
                doubt = f"a quote runs on to line {line + len(row) - 1}, over what may be records"
                raise _two_readings(self.path, line, doubt, self.hints, may_be_long=True)


def text_table(file: File, hints: Hints) -> Table:
    """The table below any titles, without blank rows and comments."""
    text = next(file.texts(hints), [""])[0] if file.is_large else file.text(hints)
    path = file.path
    if not hints.strict and "\0" in text[:_OPENING]:
        raise InputError(f"{path} is not text in a known encoding. Save it as CSV in UTF-8.")
    name = hints.used["delimiter"] = _delimiter(text, file, hints)
    hints.used["format"], form = "delimited text", f"{name}-separated"
    delimiter, original = DELIMITERS[name], text[:_OPENING]
    lines = tidy_lines(text, delimiter, path, hints, goes_on=file.is_large)
    rows = list(islice(filled_rows(lines, _OPENING), SAMPLE_ROWS + (hints.skip_rows or 0)))
    if hints.layout == "lists" or file.suffix == ".adjlist" or _look_like_lists(rows, hints):
        if file.is_large:
            return text_table(replace(file, is_large=False), hints)
        return _lists(lines, path, form, hints)

    def comment_above(line: int) -> list[str]:
        above = original.split("\n", line - 1)[line - 2] if line > 1 else ""
        mark = COMMENT.match(above)
        return above[mark.end() :].split(DELIMITERS[name].strip(" ") or None) if mark else []

    extent = find_extent(rows, hints, path, comment_above=comment_above)
    lines.require_one_reading(extent.stop)
    load, sample = partial(_load, lines, extent), extent.sample(rows)
    if 2 * len(sample) < len(rows) and not (hints.strict or hints.drops_faults):
        load([0])  # which names a row that does not fit, before the few that do can mislead
    table = Table(
        path,
        f"{form}, {'with' if extent.header else 'no'} header",
        extent.header,
        extent.stop - extent.start,
        load,
        sample,
        extent.first_line,
        point_is_usual=name != "semicolon",
    )
    if file.is_large:
        return table.with_pieces(partial(_pieces, file, delimiter, extent, hints))
    return table


# A large file, a piece at a time.


def _pieces(
    file: File, delimiter: str, extent: Extent, hints: Hints, wanted: list[int]
) -> Iterator[Piece]:
    """Each piece is read as a file of its own would be, with the columns of the first."""
    above, path, carried = 0, file.path, ""
    for more, done in chain(file.texts(hints), [("", 1.0)]):
        if not (text := carried + more):
            return
        lines = tidy_lines(text, delimiter, path, hints, goes_on=bool(more))
        lines.require_one_reading(extent.stop)
        cells = _load(lines, extent, wanted)
        yield Piece(cells.set_axis(cells.index + above), done)
        carried = "\n".join(text.split("\n")[-lines.left_over :]) if lines.left_over else ""
        above += text.count("\n") - carried.count("\n")
        path = f"{file.path} after its first {above:,} lines"
        extent = replace(extent, first_line=1, headed=False)


# The delimiter.


def _delimiter(text: str, file: File, hints: Hints) -> str:
    """Its name: as told, or as the header shows, or else by the suffix or the first records."""
    if told := hints.delimiter:
        names = {mark: name for name, mark in DELIMITERS.items()} | {"\\t": "tab"}
        if names.get(told, told) not in DELIMITERS:
            raise InputError(
                f"{option_name(hints.setting('delimiter'))} cannot be {told!r}. Use one of: "
                f"{', '.join(DELIMITERS)}."
            )
        return names.get(told, told)
    found = islice(_FILLED_LINE.finditer(text, 0, _OPENING), hints.skip_rows, None)
    lines = [line[0].strip(" ") for line in islice(found, 60)]
    opening = [re.sub(r'"[^"]*"', "x", line) for line in lines]
    shown = _first_in_most(opening[:1] or [","])
    first = [cell.strip(' "') for cell in lines[0].split(DELIMITERS[shown])] if lines else []
    fixed: str | None = shown
    if (
        hints.layout == "lists"
        or file.suffix == ".adjlist"
        or header_by_rule(first, hints) is False
    ):
        fixed = _OF_SUFFIX.get(file.suffix, "space" if hints.layout == "lists" else None)
    if hints.strict and fixed is None:
        raise InputError(
            f"{file.path} has no header, and under a guarantee nothing is guessed from the "
            f"records. Give {hints.option('delimiter')} one of: {', '.join(DELIMITERS)}."
        )
    name = str(fixed) if hints.strict else _guessed_delimiter(opening or [","])
    if name != fixed:
        hints.guessed.append("delimiter")
    return name


def _guessed_delimiter(lines: list[str]) -> str:
    for line in lines[:MOST_TITLES]:
        mark = DELIMITERS[name := _first_in_most([line])]
        if name != "space" and header_strength(line.split(mark)) and mark in lines[-1]:
            return name
    body = lines[len(lines) // 4 :]  # titles come first
    mark = DELIMITERS[name := _first_in_most(body)]
    # A comma may be a decimal mark, and a tab a part of the gap between two numbers.
    if name in ("comma", "tab"):
        other = _first_in_most([line.replace(mark, "") for line in body])
        cells = [re.split(r"\s*\|\s*" if other == "pipe" else r"\s+", line) for line in body]
        is_wider = sum(map(len, cells)) > sum(line.count(mark) + 1 for line in body)
        doubted = (cell for row in cells for cell in row if name == "tab" or "," in cell)
        if is_wider and other in ("pipe", "space") and all(map(is_number, doubted)):
            return other
    return name


def _first_in_most(lines: list[str]) -> str:
    """The name of the first delimiter that most of these lines hold."""
    for name, mark in DELIMITERS.items():
        if 2 * sum(mark in line for line in lines) > len(lines):
            return name
    return "space"


# Where each record starts.


def tidy_lines(text: str, delimiter: str, path: str, hints: Hints, goes_on: bool = False) -> Lines:
    """The text, made fit for a CSV parser. No line's change depends on another line's content.

    If the file `goes_on` after this text, a last row whose quote is still open is left over.
    """
    if delimiter == "::":
        text, delimiter = text.replace("::", _DOUBLE_COLON), _DOUBLE_COLON
    data = text.encode(errors="replace")
    has_quotes, is_spaced = b'"' in data, delimiter == " "
    if hints.quotes:
        hints.used["quotes"] = hints.quotes
    may_have_comments = data.startswith(b"sep=") or any(mark in data for mark in b"#%`\x1a")
    if not (has_quotes or is_spaced or may_have_comments):
        return Lines(data, delimiter, {}, path, hints)
    whole = pa.array([data], pa.large_binary()).cast(pa.large_string())
    lines = pc.split_pattern(whole, "\n").values
    mark = f"\\x{ord(delimiter):02x}"
    if is_spaced:
        lines = pc.utf8_trim(lines, " \t")
        if b"\t" in data or b"  " in data:  # runs of them count as one, except within quotes
            lines = pc.replace_substring_regex(lines, r'("[^"]*")(?:[ \t]+|$)|[ \t]+', r"\1 ")
            lines = pc.utf8_rtrim(lines, " ")
    elif b' "' in data:  # a quote opens a cell also after spaces
        padded = f'(^|{mark}) +("[^"]*")|("[^"]*")'
        lines = pc.replace_substring_regex(lines, padded, r"\1\2\3")
    is_comment = _matches(lines, COMMENT.pattern)
    long_rows: dict[int, list[str]] = {}
    count = len(lines)
    if has_quotes:
        cell = f'(?:{_QUOTED}(?:[^"{mark}][^{mark}]*)?|[^"{mark}][^{mark}]*|)'
        is_open = ~_matches(lines, f"{cell}(?:{mark}{cell})*$") & ~is_comment
        if hints.quotes == "line":
            literal = [_literal(line, delimiter) for line in lines.filter(is_open).to_pylist()]
            lines = pc.replace_with_mask(lines, pa.array(is_open), pa.array(literal, lines.type))
        else:
            opened = np.flatnonzero(is_open)
            long_rows, end = _long_rows(lines, opened, delimiter, path, hints, goes_on)
            lines, is_comment = lines[:end], is_comment[:end]
        if long_rows:
            is_alone = np.ones(len(lines), bool)
            for line, row in long_rows.items():
                is_alone[line - 1 : line - 1 + len(row)] = False
            is_comment &= is_alone
            if hints.strict:
                _require_standard(lines, is_alone & ~is_comment, long_rows, mark, path, hints)
            elif not hints.quotes:
                hints.guessed.append("quotes")
    lines = pc.if_else(is_comment, pa.scalar("", lines.type), lines)
    joined = pc.binary_join(pa.LargeListArray.from_arrays([0, len(lines)], lines), _NEWLINE)
    data = joined[0].as_buffer().to_pybytes()
    return Lines(data, delimiter, long_rows, path, hints, count - len(lines))


def _matches(lines: pa.Array, pattern: str) -> np.ndarray:
    return np.array(pc.match_substring_regex(lines, f"^(?:{pattern})"))


def _literal(line: str, delimiter: str) -> str:
    """A line with an open quote, in which every quote is ordinary text."""
    return delimiter.join('"' + cell.replace('"', '""') + '"' for cell in line.split(delimiter))


def _long_rows(
    lines: pa.Array, opened: np.ndarray, delimiter: str, path: str, hints: Hints, goes_on: bool
) -> tuple[dict[int, list[str]], int]:
    """The rows that start with an open quote, each up to the line that properly closes it; and the
    number of lines that belong to whole rows."""
    rows: dict[int, list[str]] = {}
    done = 0
    for start in opened.tolist():
        if start >= done:
            below = (lines[n].as_py().rstrip(" ") + "\n" for n in range(start, len(lines)))
            reader = csv.reader(below, delimiter=delimiter, strict=True)
            try:
                next(reader)
            except csv.Error:
                if goes_on and start + reader.line_num == len(lines):
                    return rows, start
                raise _two_readings(path, start + 1, "a quote is not closed", hints) from None
            done = start + reader.line_num
            rows[start + 1] = lines[start:done].to_pylist()
    return rows, len(lines)


def _require_standard(
    lines: pa.Array,
    is_alone: np.ndarray,
    long_rows: dict[int, list[str]],
    mark: str,
    path: str,
    hints: Hints,
) -> None:
    """Where cells run over lines, every quote must be as a CSV writer sets it.

    Quotes then pair off, so a record that leaves one open cannot go unnoticed.
    """
    cell = f'(?:{_QUOTED}|[^"{mark}]*)'
    standard = f"{cell}(?:{mark}{cell})*$"
    joined = pa.array(["\n".join(row) for row in long_rows.values()], lines.type)
    odd = (np.flatnonzero(is_alone & ~_matches(lines, standard)) + 1).tolist()
    odd += np.array(list(long_rows))[~_matches(joined, standard)].tolist()
    if odd:
        doubt = f"a quote runs over several lines, while line {min(odd)} has a stray one"
        raise _two_readings(path, min(long_rows), doubt, hints)


def _two_readings(
    path: str, line: int, doubt: str, hints: Hints, *, may_be_long: bool = False
) -> InputError:
    if may_be_long:
        other = (
            f"or {hints.option('quotes', 'multiline')} if a program wrote cells of several lines"
        )
    else:
        other = 'or put that cell in quotes and double its own, as in "12"" single"'
    return InputError(
        f"{path}, line {line}: {doubt}. Give {hints.option('quotes', 'line')} if each line is a "
        f"record, {other}."
    )


def filled_rows(lines: Lines, size: int | None = None) -> Iterator[Row]:
    """The filled rows in the first `size` bytes, of whatever length, with their cells stripped."""
    end = len(lines.data) if size is None else lines.data.find(b"\n", size) + 1 or len(lines.data)
    text = lines.data[:end].decode()
    reader, line = csv.reader(io.StringIO(text), delimiter=lines.delimiter), 1
    while True:
        with suppress(csv.Error):  # a very long cell, which Arrow will read all the same
            if (cells := next(reader, None)) is None:
                return
            if len(cells) > MOST_CELLS or any(map(str.strip, cells)):
                yield Row(line, [cell.strip() for cell in cells[: MOST_CELLS + 1]])
        line = reader.line_num + 1


# Adjacency lists.


def _look_like_lists(rows: list[Row], hints: Hints) -> bool:
    """Whether each row is a new number and then other numbers, as few or as many as it likes."""
    if hints.strict or hints.layout or hints.columns is not None or hints.header:
        return False
    is_ragged = len({len(cells) for _, cells in rows}) > 2
    is_numbered = is_ragged and all("".join(cells).isdecimal() for _, cells in rows)
    if is_numbered and len({cells[0] for _, cells in rows}) == len(rows):
        hints.guessed.append("layout")
        return True
    return False


def _lists(lines: Lines, path: str, form: str, hints: Hints) -> Table:
    """Adjacency lists: on each line an id, and then that user's friends or items."""
    lines.require_one_reading(1)
    rows = list(filled_rows(lines))[(hints.skip_rows or 0) + bool(hints.header) :]
    rows = [row for row in rows if not row.cells[0].startswith("#")]  # as NetworkX writes comments
    pairs = [Row(line, [cells[0], cell]) for line, cells in rows for cell in cells[1:] if cell]
    hints.used["layout"] = "lists"
    return table_of(
        path,
        f"{form} lists",
        ["user_a", "user_b"] if hints.for_graph else ["user", "item"],
        [pair.cells for pair in pairs],
        [pair.line for pair in pairs],
        idle=[cells[0] for _, cells in rows if not any(cells[1:])],
        fixed=True,
    )


# The records' cells.


def _load(lines: Lines, extent: Extent, wanted: list[int]) -> pd.DataFrame:
    """These columns of the records. Rows of another length are parsed apart, with their like."""
    path, hints = lines.path, lines.hints
    header_lines = len(lines.long_rows.get(extent.first_line, [""])) if extent.headed else 0
    first = extent.first_line + header_lines
    data, numbers = lines.from_line(first)
    places = [extent.start + column for column in wanted]
    parse = partial(_parse, lines, extent, places)
    with parsing(path, "delimited text", "Check that it is a table, with a row on each line"):
        usual = next((len(cells) for line, cells in filled_rows(lines, 1000) if line >= first), 0)
        frame, misfits = parse(data, numbers, max(usual, extent.stop))
        frames, faulty, by_width = [frame], [], defaultdict(list)
        for line, width, text in misfits:
            by_width[width].append((line, text))
        for width, found in by_width.items():
            if width < extent.stop or (width > 2 * extent.stop + 1000 and not extent.is_ragged):
                faulty += [(line, width) for line, text in found if _is_filled(text, lines)]
            else:
                data = "".join(f"\n{text}" for _, text in found).encode()
                frames.append(parse(data, pd.Index([0, *(line for line, _ in found)]), width)[0])
    frame = pd.concat(frames).sort_index() if frames[1:] else frame
    if (is_beside := frame.pop("beside").to_numpy()).any():
        is_comment = frame.pop("first").str.match("[#%]").to_numpy(bool)
        is_faulty = (is_beside > 0) & ~is_comment
        faulty += zip(frame.index[is_faulty], is_beside[is_faulty], strict=True)
    if faulty:
        line, width = min(faulty)
        hints.fault(
            len(faulty),
            f"{path}, line {line}: found {width} cell(s), where the table has {extent.stop}",
            "Complete or remove the row, and put quotes around a cell that holds the delimiter. "
            f"If each line is an id and a list of others, give {hints.option('layout', 'lists')}",
        )
    frame = frame[places].set_axis(wanted, axis=1)
    return _without_fillers(frame[is_beside == 0] if is_beside.any() else frame, extent.header)


def _parse(
    lines: Lines, extent: Extent, places: list[int], data: bytes, numbers: pd.Index, width: int
) -> tuple[pd.DataFrame, list[tuple[int, int, str]]]:
    """The rows of this width, and the (line, width, text) of all others.

    The column "beside" holds the width of a row that has cells outside the table, and otherwise 0.
    """
    misfits: list[arrow_csv.InvalidRow] = []

    def set_aside(row: arrow_csv.InvalidRow) -> str:
        misfits.append(row)
        return "skip"

    outside = [] if extent.is_ragged else [*range(extent.start), *range(extent.stop, width)]
    read = sorted({*places, *outside, *([0] if outside else [])})
    names = list(map(str, read))
    parsing_rules = arrow_csv.ParseOptions(
        delimiter=lines.delimiter,
        newlines_in_values=bool(lines.long_rows),
        ignore_empty_lines=False,
        invalid_row_handler=set_aside,
    )
    text = pa.string() if len(data) < _LARGEST_BLOCK else pa.large_string()
    as_text = arrow_csv.ConvertOptions(
        column_types=dict.fromkeys(names, text), include_columns=names, check_utf8=False
    )

    def parsed(block_size: int) -> pa.Table:
        misfits.clear()
        blocks = arrow_csv.ReadOptions(
            column_names=list(map(str, range(width))), use_threads=False, block_size=block_size
        )
        return arrow_csv.read_csv(pa.BufferReader(data), blocks, parsing_rules, as_text)

    try:
        table = parsed(_BLOCK)
    except pa.ArrowInvalid:  # a record is longer than a block
        table = parsed(min(len(data) + 1, _LARGEST_BLOCK))
    skipped = [row.number - 1 for row in misfits]
    index = numbers[: len(table) + len(skipped)]
    frame = table.to_pandas(types_mapper=pd.ArrowDtype).set_axis(read, axis=1)
    frame.index = index.delete(skipped) if skipped else index
    beside = np.zeros(len(frame), np.int32)
    for column in outside:
        beside[pc.utf8_length(pc.utf8_trim_whitespace(table[str(column)])).to_numpy() > 0] = width
    frame = frame[places].assign(beside=beside, first=frame[read[0]])
    others = [(numbers[row.number - 1], row.actual_columns, row.text) for row in misfits]
    return frame.iloc[1:], others  # without the blank row


def _is_filled(text: str, lines: Lines) -> bool:
    return bool(text.strip(f'{lines.delimiter}" \t')) and not text.lstrip().startswith(("#", "%"))


def _without_fillers(frame: pd.DataFrame, header: list[str] | None) -> pd.DataFrame:
    """Blank rows go, and so does the header where joined files repeat it."""
    fillers = [[""] * frame.shape[1]]
    if header and not any(map(is_number, header)):
        fillers.append([header[column] for column in frame.columns])
    for cells in fillers:
        is_filler = np.ones(len(frame), bool)
        for (_, column), cell in zip(frame.items(), cells, strict=True):
            if is_filler.any():
                is_filler &= (column == cell).to_numpy(bool)
        frame = frame[~is_filler] if is_filler.any() else frame
    return frame
