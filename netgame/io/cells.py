"""The types that reading passes along.

`Hints` holds what the user said. A format's reader takes a `File`, and gives a `Table` of cells or
a `Matrix` of numbers. `Columns` and `Grid` say which of a table's columns hold what.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from netgame.data.ids import mixes_kinds
from netgame.errors import InputError, require_choice, require_count
from netgame.feedback import log
from netgame.io.column_names import squeezed
from netgame.io.content import decode, read_bytes, require_room, split_part, text_pieces
from netgame.io.parsing import DECIMALS, as_held, as_written, is_arrow_text, is_value, number_text
from netgame.options import option, option_name

SAMPLE_ROWS = 1000
LINES_PER_PART = 2**40  # a row of a folder is numbered part × this + its line
_BYTES_PER_BYTE = 3  # of cells, while they are read
TIME_SPELLINGS = ("s", "ms", "us", "ns", "excel", "ISO8601", "month-first", "day-first")
_TOLD = (
    *("columns", "layout", "header", "decimal", "encoding", "delimiter", "skip_rows", "quotes"),
    *("time", "time_format"),
)
QUOTES = ("line", "multiline")
ColumnChoice = str | Sequence[str | int] | None
BYTE_ORDER_MARKS = {b"\xff\xfe\0\0": "utf-32", b"\xff\xfe": "utf-16", b"\xfe\xff": "utf-16"}


@dataclass(frozen=True)
class Hints:
    """What the user said about a file, and what was found on reading it.

    Under `strict`, as for a guarantee, what is None follows from the suffix, the header and fixed
    rules, so that no record has a say in how another is read. Otherwise it may be guessed from the
    first records.
    """

    columns: ColumnChoice = None
    layout: str | None = None
    header: bool | None = None
    decimal: str | None = None
    encoding: str | None = None
    delimiter: str | None = None
    skip_rows: int | None = None
    time: str | int | None = None
    time_format: str | None = None
    quotes: str | None = None
    strict: bool = False
    drops_faults: bool = False  # as `strict` always does; otherwise a faulty record is an error
    extra: Sequence[str | int] = ()
    extra_are_keys: bool = False  # whether they are to be counted by
    wants_times: bool = False
    keeps_spare: bool = False  # whether unused columns are kept as codes, for an audit to screen
    values: str = "needed"  # or "optional", where a faulty one is NaN; or "unused"
    usually_wide: bool = False  # as a game's benefits are
    stands_in: bool = False  # a table without users gets one, who has only zeros
    item_list: pd.Index | None = None  # names the columns of a wide table without a header
    for_graph: bool = False  # whether the file should hold a graph
    piece_bytes: int | None = None  # a file with more is not held whole, but read in pieces
    # Filled in while reading:
    used: dict[str, Any] = field(default_factory=dict)  # each choice; it never quotes a record
    guessed: list[str] = field(default_factory=list)  # the choices that `strict` would not make
    unused: list[str] = field(default_factory=list)  # the columns that were not read, by name
    spare: dict[str, np.ndarray] = field(default_factory=dict)  # their codes; -1 for a blank
    spare_texts: dict[str, np.ndarray] = field(default_factory=dict)  # of those codes
    dropped: Counter[str] = field(default_factory=Counter)  # how many of each thing
    first_dropped: dict[str, str] = field(default_factory=dict)  # and which was the first

    def __post_init__(self) -> None:
        if self.skip_rows is not None:
            require_count(self.setting("skip_rows"), self.skip_rows, 0)
        layouts = ("edges", "matrix") if self.for_graph else ("long", "wide", "matrix")
        choices = {"decimal": DECIMALS, "quotes": QUOTES, "layout": (*layouts, "lists")}
        for name, options in choices.items():
            if getattr(self, name) is not None:
                require_choice(self.setting(name), getattr(self, name), options)
        if self.time_format not in (None, *TIME_SPELLINGS) and "%" not in str(self.time_format):
            raise InputError(
                f"{option_name('time_format')} cannot be {self.time_format!r}. Give a format "
                f"such as '%d/%m/%Y %H:%M', or one of: {', '.join(TIME_SPELLINGS)}."
            )
        if self.columns is not None and self.layout not in (None, layouts[0]):
            raise InputError(
                f"{option_name(self.setting('columns'))} does not apply to "
                f"{self.option('layout', self.layout)}. Leave one of them out."
            )

    def option(self, name: str, value: object = None) -> str:
        """A reading setting as advice. A graph's flags start with --graph-."""
        return option(self.setting(name), value)

    def setting(self, name: str) -> str:
        """A reading setting's name, as `netgame.options` takes it."""
        return f"graph_{name}" if self.for_graph else name

    @property
    def column_names(self) -> list[str]:
        """The names or positions in `columns`."""
        given = self.columns.split(",") if isinstance(self.columns, str) else self.columns
        return [str(name).strip() for name in given or ()]

    @property
    def named_columns(self) -> set[str]:
        """Those of `columns` that are names and not positions, as `squeezed` compares them."""
        return {squeezed(name) for name in self.column_names if not name.isdecimal()}

    @property
    def wants_records(self) -> bool:
        """Whether the user said that each row is a record or an edge."""
        return self.columns is not None or self.layout in ("long", "edges")

    def fault(self, count: int, first: str, fix: str, things: str = "records") -> None:
        """Refuse faulty records, or say that they are dropped. `first` describes the first."""
        if not (self.strict or self.drops_faults):
            raise InputError(f"{first}. {fix}.")
        self.tell_dropped(count, first, things)

    def tell_dropped(self, count: int, first: str, things: str = "records") -> None:
        """Tell the owner, and nobody else, what was left out."""
        self.dropped[things] += count
        self.first_dropped.setdefault(things, first)
        self._warn_of_dropped(count, first, things)

    def tell_all_dropped(self) -> None:
        """The same in one notice for each kind of thing, after a quiet reading in many pieces."""
        for things, first in self.first_dropped.items():
            self._warn_of_dropped(self.dropped[things], first, things)

    def _warn_of_dropped(self, count: int, first: str, things: str) -> None:
        private = " Keep that count private." if self.strict else ""
        things = things if count > 1 else things.removesuffix("s")
        log.warning(f"{first}. Dropped {count:,} such {things} in all.{private}")


def told_hints(reading: Mapping[str, Any], **more: Any) -> Hints:
    """From the keywords for reading a file that a user gave in one mapping."""
    for name in reading:
        require_choice("A key of reading", name, _TOLD)
    return Hints(**reading, **more)


@dataclass(frozen=True)
class File:
    """A file for a format's reader, which takes its bytes, its text or the file itself."""

    path: str  # as it was given, with any sheet or table after a colon
    suffix: str
    unpacked: bytes | None = None  # what came out of a gzip file, a zip archive or a pipe
    is_large: bool = False  # whether text is to be read in pieces

    @property
    def on_disk(self) -> Path:
        return Path(split_part(self.path)[0])

    @cached_property
    def content(self) -> bytes:
        return read_bytes(self.on_disk) if self.unpacked is None else self.unpacked

    def text(self, hints: Hints) -> str:
        """All the text."""
        fixed = _fixed_encoding(self.content, hints)
        told = hints.encoding or (fixed if hints.strict else None)
        setting = hints.setting("encoding")
        text, used = decode(self.content, self.path, told, strict=hints.strict, setting=setting)
        hints.used["encoding"] = used
        if not told and not used.startswith(fixed):
            hints.guessed.append("encoding")
        return text

    def texts(self, hints: Hints) -> Iterator[tuple[str, float]]:
        """Whole lines of a large file, a piece at a time, each with the share that is read."""
        opening = read_bytes(self.on_disk, most=4)
        encoding = hints.encoding or _fixed_encoding(opening, hints)
        setting = hints.setting("encoding")
        _, used = decode(opening, self.path, encoding, strict=True, setting=setting)
        hints.used["encoding"] = used
        size = (hints.piece_bytes or 0) // 2
        return text_pieces(self.on_disk, size, encoding, strict=hints.strict, setting=setting)


def _fixed_encoding(opening: bytes, hints: Hints) -> str:
    """UTF-8, unless a header starts with a byte-order mark."""
    marks = {} if hints.strict and hints.header is False else BYTE_ORDER_MARKS
    return next((marks[mark] for mark in marks if opening.startswith(mark)), "utf-8")


class Piece(NamedTuple):
    """Some rows of a table, as `Table.load` gives all, and the share that is read with them."""

    cells: pd.DataFrame
    done: float


Pieces = Callable[[list[int]], Iterator[Piece]]


@dataclass(frozen=True)
class Table:
    """Columns of cells, below an optional header.

    `load` gives some of the columns as a DataFrame, labelled by their positions and indexed by line
    or row. The others are never parsed. `sample` holds the first rows as text, to guess roles from;
    under `Hints.strict` it is empty.
    """

    path: str
    form: str  # for the notice, such as "comma-separated"
    header: list[str] | None
    width: int
    load: Callable[[list[int]], pd.DataFrame]
    sample: list[list[str]]
    first_line: int = 1
    unit: str = "line"  # what a row's number counts
    point_is_usual: bool = True  # false between semicolons, where 1.234 may well be 1234
    mark: str | None = None  # the decimal mark, where the format fixes it
    idle: list[str] = field(default_factory=list)  # users whom the file lists without a record
    keyed: bool = False  # whether each record names its own fields, in any order
    own: bool = False  # whether the file says that netgame wrote it
    fixed: bool = False  # whether the format says what each column is
    exact: bool = False  # whether ids are as they are meant, and not spelled for a text file
    parts: Sequence[str] = ()  # the files of a folder
    pieces: Pieces | None = None  # `load`, a piece at a time, where the format allows that

    def in_pieces(self, wanted: list[int]) -> Iterator[Piece]:
        """These columns, in as many pieces as the format gives."""
        return self.pieces(wanted) if self.pieces else iter([Piece(self.load(wanted), 1.0)])

    def with_pieces(self, pieces: Pieces) -> "Table":
        """The table whose rows are those of these pieces. Loading joins them, if they fit."""

        def load(wanted: list[int]) -> pd.DataFrame:
            frames, size = [], 0
            for cells, done in pieces(wanted):
                frames.append(cells)
                size += cells.memory_usage().sum()
                require_room(self.path, _BYTES_PER_BYTE * size / done)
            return joined(frames)

        return replace(self, load=load, pieces=pieces)

    def where(self, line: Any = None) -> str:
        """A place for a message: the file and a line, by default the table's first."""
        if line is None or not self.parts:
            return f"{self.path}, {self.unit} {self.first_line if line is None else line}"
        part, line = divmod(line, LINES_PER_PART)
        return f"{self.parts[part]}, {self.unit} {line}"

    @property
    def names(self) -> list[str]:
        """The header, or else a blank for each column."""
        return self.header or [""] * self.width

    def name(self, column: int) -> str:
        """A column's name for a message."""
        named = self.header[column] if self.header else ""
        return f"column {named[:40]!r}" if named else f"column {column + 1}"

    def flag_name(self, column: int) -> str:
        """A column as a flag takes it: by position, unless each record orders its own fields."""
        return self.header[column] if self.keyed and self.header else str(column + 1)

    def names_without(self, used: Iterable[int | None]) -> list[str]:
        """The names of all other columns."""
        taken = set(used)
        return [name or f"column {c + 1}" for c, name in enumerate(self.names) if c not in taken]

    def ids(self, cells: Iterable[str]) -> list[str]:
        """The id in each of these cells."""
        return (as_held if self.exact else as_written)(cells, self.path)

    def column(self, column: int) -> list[str]:
        """One column of the sample."""
        return [row[column] for row in self.sample]

    def holds_values(self, start: int, stop: int | None = None) -> bool:
        """Whether these columns of the first rows are mostly numbers. A typo changes nothing."""
        cells = [cell for row in self.sample[:20] for cell in row[start:stop][:50]]
        return 2 * sum(map(is_value, cells)) >= len(cells)

    def unclear(self, doubt: str, fix: str) -> InputError:
        """The error for a table whose first row leaves its meaning open."""
        cells = self.header or next(iter(self.sample), ["no header"])
        return InputError(f"{self.where()} ({shown_row(cells)}): {doubt}. {fix}.")


@dataclass(frozen=True)
class Matrix:
    """Numbers, dense or sparse, with the ids of their rows and columns where the file has them."""

    values: Any
    rows: pd.Index | None
    columns: pd.Index | None
    form: str


class Row(NamedTuple):
    """The cells of the record that starts on `line`."""

    line: int
    cells: list[str]


@dataclass(frozen=True)
class Columns:
    """The columns of a list of records or edges, by position."""

    chosen: list[int]  # two ids, and perhaps the values
    time: int | None = None
    extra: Mapping[str, int] = field(default_factory=dict)
    marks: Sequence[int] = ()  # labels or signs, which must not deny a row
    further: Sequence[int] = ()  # more columns like the second, such as friend2 and friend3


@dataclass(frozen=True)
class Grid:
    """The columns of a table with a row for each user. All the others hold values."""

    ids: int | None  # None for a matrix without ids
    left_out: Sequence[int] = ()  # times, and other ids


def table_of(
    path: str,
    form: str,
    header: list[str] | None,
    cells: pd.DataFrame | list[list[Any]],
    lines: Sequence[int | str] | None = None,
    **rest: Any,
) -> Table:
    """A table of a DataFrame or of rows in memory. Without `lines` they are counted from 1."""
    if not isinstance(cells, pd.DataFrame):
        cells = pd.DataFrame(cells, columns=header and range(len(header)), dtype=object)
    frame = cells.set_axis(range(cells.shape[1]), axis=1)
    frame.index = pd.RangeIndex(1, len(frame) + 1) if lines is None else pd.Index(lines)
    return Table(path, form, header, frame.shape[1], frame.__getitem__, _sample_of(frame), **rest)


def joined(frames: list[pd.DataFrame]) -> pd.DataFrame:
    """Where pieces differ in a column's type, each cell keeps its own: none is made a float."""
    kinds = Counter(pair for frame in frames for pair in frame.dtypes.items())
    mixed = {column: object for (column, _), count in kinds.items() if count < len(frames)}
    return pd.concat([frame.astype(mixed) for frame in frames] if mixed else frames)


def _sample_of(frame: pd.DataFrame) -> list[list[str]]:
    """The first rows as stripped text."""
    opening = frame.iloc[: SAMPLE_ROWS if frame.shape[1] <= 100 else 100]
    columns = (as_texts(cells) for _, cells in opening.items())
    return [[cell.strip() for cell in row] for row in zip(*columns, strict=True)]


def empty_file(path: str) -> InputError:
    """The error for a file without a table."""
    return InputError(f"{path} is empty: it has no rows of data. Check that it is the right one.")


def shown_row(cells: Sequence[str]) -> str:
    """The start of a row, for a message."""
    shown = ", ".join(repr(cell[:30])[1:-1] for cell in cells[:8])
    return f"{shown}, …" if len(cells) > 8 else shown


# Cells of any type as text.


def as_texts(cells: pd.Series) -> np.ndarray:
    """Each cell of a column as text."""
    codes, texts = coded(cells)
    return texts[codes]


def coded(cells: pd.Series) -> tuple[np.ndarray, np.ndarray]:
    """Codes into the texts of a column's distinct cells. The last text is a missing cell's."""
    if mixes_kinds(cells):
        cells = cells.map(cell_text, na_action="ignore")
    try:
        codes, distinct = pd.factorize(cells)
    except (TypeError, NotImplementedError):  # such as lists
        codes, distinct = pd.factorize(np.array(list(map(cell_text, cells.tolist())), dtype=object))
    return codes, np.array([*map(cell_text, _as_objects(distinct)), ""], dtype=object)


def cell_text(cell: object) -> str:
    """A cell of any type, as the same table would have it in a text file."""
    if isinstance(cell, str):
        return cell
    if cell is None or cell is pd.NA or cell is pd.NaT:
        return ""
    if isinstance(cell, bytes):  # as old Parquet files hold text, and databases UUIDs
        return cell.decode(errors="backslashreplace")
    if isinstance(cell, float | np.floating):
        return "" if np.isnan(cell) else number_text(float(cell))
    return str(cell.tolist() if isinstance(cell, np.ndarray) else cell)


def _as_objects(cells: pd.Index) -> list[Any]:
    """A column's cells in Python. A time beyond the years that Python has becomes text."""
    try:
        return list(cells.to_numpy(object) if is_arrow_text(cells) else cells.tolist())
    except (OverflowError, ValueError):
        half = len(cells) // 2
        return _as_objects(cells[:half]) + _as_objects(cells[half:]) if half else ["#NUM!"]
