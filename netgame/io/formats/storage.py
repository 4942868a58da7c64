"""Typed tables: Parquet, Feather and Stata files, and the tables of SQLite and DuckDB."""

import io
import sqlite3
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from netgame.data.arrays import PANDAS_INDEX
from netgame.errors import InputError
from netgame.feedback import Progress, no_progress
from netgame.io.cells import SAMPLE_ROWS, File, Hints, Piece, Table, table_of
from netgame.io.content import PathLike, choose_part, parsing, require_room
from netgame.io.saving import atomic_file
from netgame.limits import memory_budget

_BYTES_PER_CELL, _BYTES_PER_OBJECT, _ROWS_AT_ONCE = 32, 90, 1_000_000
_LEAST_FOR_DUCKDB = 200e6  # bytes
_READ_AHEAD = 1 << 20  # bytes of a column; Arrow would read a whole row group, however large
Batches = Callable[[list[str]], Iterable[tuple[pa.RecordBatch, int]]]  # each with the rows in all


def parquet_table(file: File, hints: Hints) -> Table:
    """A Parquet file, of which only the columns in use are read."""
    from pyarrow import parquet

    source = file.on_disk if file.unpacked is None else pa.py_buffer(file.unpacked)

    def batches(names: list[str]) -> Iterator[tuple[pa.RecordBatch, int]]:
        with (
            parsing(file.path, "Parquet"),
            parquet.ParquetFile(source, buffer_size=_READ_AHEAD, pre_buffer=False) as opened,
        ):
            if not hints.piece_bytes:
                require_room(file.path, _unpacked_bytes(opened.metadata, names))
            for batch in opened.iter_batches(_rows_in_piece(hints), columns=names):
                yield batch, opened.metadata.num_rows

    with parsing(file.path, "Parquet"), parquet.ParquetFile(source) as opened:
        is_own = b"netgame" in (opened.metadata.metadata or {})
        opening = opened.schema_arrow.empty_table()
        if not hints.strict:
            opening = next(opened.iter_batches(SAMPLE_ROWS), opening)
    table = _arrow_table(file.path, "Parquet", opening, batches, hints)
    return replace(table, own=is_own, exact=is_own)


def feather_table(file: File, hints: Hints) -> Table:
    """A Feather or Arrow IPC file."""
    with parsing(file.path, "Feather"):
        is_plain = file.unpacked is None
        stream = pa.memory_map(str(file.on_disk)) if is_plain else pa.BufferReader(file.unpacked)
        with stream, pa.ipc.open_file(stream) as opened:
            batches: list[pa.RecordBatch] = []
            for number in range(opened.num_record_batches):
                batches.append(opened.get_batch(number))
                require_room(file.path, 3.0 * batches[0].nbytes * opened.num_record_batches)
            whole = pa.Table.from_batches(batches, opened.schema)
            whole.validate(full=True)
    opening = whole[:SAMPLE_ROWS]
    return _arrow_table(file.path, "Feather", opening, lambda _: [(whole, len(whole))], hints)


def stata_table(file: File, hints: Hints) -> Table:
    """A Stata file. A labelled number is read as the number."""
    with parsing(file.path, "Stata"):
        frame = pd.read_stata(io.BytesIO(file.content), convert_categoricals=False)
    return table_of(file.path, "Stata", list(frame.columns), frame, unit="row", mark=".")


def duckdb_table(file: File, hints: Hints) -> Table:
    """One table or view of a DuckDB database, which may reach no other file."""
    place, path = _database_file(file), file.path

    @contextmanager
    def opened() -> Iterator[Any]:
        settings = {"enable_external_access": False, "temp_directory": ""}
        settings["memory_limit"] = f"{max(memory_budget() / 4, _LEAST_FOR_DUCKDB):.0f}B"
        with parsing(path, "a DuckDB database"), connect(settings, place) as database:
            yield database

    with opened() as database:
        found = database.sql("SELECT table_schema, table_name FROM information_schema.tables")
        tables = {".".join(row).removeprefix("main."): row for row in found.fetchall()}
        name = choose_part(path, "table", list(tables), list(tables))
        table = ".".join(map(_identifier, tables[name]))
        opening = pa.table(database.sql(f"FROM {table}").limit(0 if hints.strict else SAMPLE_ROWS))

    def batches(names: list[str]) -> Iterator[tuple[pa.RecordBatch, int]]:
        with opened() as database:
            rows = database.sql(f"SELECT {', '.join(map(_identifier, names))} FROM {table}")
            count = len(rows)
            if not hints.piece_bytes:
                require_room(path, _BYTES_PER_OBJECT * count * len(names))
            for batch in pa.RecordBatchReader.from_stream(rows):
                for start in range(0, len(batch), _rows_in_piece(hints)):
                    yield batch.slice(start, _rows_in_piece(hints)), count

    return _arrow_table(path, "DuckDB", opening, batches, hints)


def sqlite_table(file: File, hints: Hints) -> Table:
    """One table or view of an SQLite database. Its cells keep their own types."""
    address, path = f"{_database_file(file).resolve().as_uri()}?mode=ro", file.path

    @contextmanager
    def opened() -> Iterator[sqlite3.Connection]:
        with parsing(path, "an SQLite database"), closing(sqlite3.connect(address, uri=True)) as db:
            db.text_factory = lambda text: text.decode(errors="replace")
            yield db

    with opened() as database:
        found = database.execute("SELECT name FROM sqlite_master WHERE type IN ('table', 'view')")
        names = [name for (name,) in found if not name.startswith("sqlite_")]
        table = _identifier(choose_part(path, "table", names, names))
        found = database.execute(f"SELECT * FROM {table} LIMIT {SAMPLE_ROWS}")
        header, opening = [column[0] for column in found.description], found.fetchall()

    def pieces(wanted: list[int]) -> Iterator[Piece]:
        with opened() as database:
            (count,) = database.execute(f"SELECT count(*) FROM {table}").fetchone()
            if not hints.piece_bytes:
                require_room(path, _BYTES_PER_OBJECT * count * len(wanted))
            columns = ", ".join(_identifier(header[column]) for column in wanted)
            found = database.execute(f"SELECT {columns} FROM {table}")
            for start in range(0, max(count, 1), _rows_in_piece(hints)):
                rows = found.fetchmany(_rows_in_piece(hints))
                numbers = range(start + 1, start + len(rows) + 1)
                cells = pd.DataFrame(rows, numbers, wanted, dtype=object)
                yield Piece(cells, numbers.stop / (count + 1))

    return table_of(path, "SQLite", header, opening, unit="row").with_pieces(pieces)


def write_parquet(frame: pd.DataFrame, path: PathLike, progress: Progress = no_progress) -> None:
    """Write the rows in order: float columns as float64, and every other column as text."""
    from pyarrow import parquet

    kinds = {
        name: pa.float64() if kind.kind == "f" else pa.string()
        for name, kind in frame.dtypes.items()
    }
    schema = pa.schema(kinds, {"netgame": "1"})
    ids = {
        name: pa.array(column.cat.categories, pa.string())
        for name, column in frame.items()
        if column.dtype == "category"
    }

    def cells(column: pd.Series) -> pa.Array:
        if column.name not in ids:
            return pa.array(column).cast(kinds[column.name])
        # As plain text, since a dictionary would also publish the ids that no row has.
        codes = column.array.codes
        return ids[column.name].take(pa.array(codes, mask=codes < 0))

    with atomic_file(path, "wb") as stream, parquet.ParquetWriter(stream, schema) as writer:
        for start in range(0, len(frame), _ROWS_AT_ONCE):
            rows = frame.iloc[start : start + _ROWS_AT_ONCE]
            writer.write_table(pa.table([cells(rows[name]) for name in kinds], schema=schema))
            progress("Writing rows", start + len(rows), len(frame))


def connect(settings: dict[str, Any], file: Path | None = None) -> Any:
    """A DuckDB database that fetches nothing and prints nothing. A `file` is only read."""
    import duckdb

    offline = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
    database = duckdb.connect(str(file or ":memory:"), file is not None, offline | settings)
    return database.execute("SET enable_progress_bar = false")


def _database_file(file: File) -> Path:
    if file.unpacked is not None:
        raise InputError(
            f"{file.on_disk} is a packed or piped database. Give the database's own file."
        )
    return file.on_disk


def _identifier(name: str) -> str:
    """A name from the database's own catalogue. What the user typed only chooses among those."""
    return '"' + name.replace('"', '""') + '"'


def _unpacked_bytes(metadata: Any, names: list[str]) -> int:
    """What these columns of a Parquet file take once they are read."""
    groups = map(metadata.row_group, range(metadata.num_row_groups))
    chunks = (group.column(n) for group in groups for n in range(group.num_columns))
    chunks = (one for one in chunks if one.path_in_schema.startswith(tuple(names)))
    return sum(one.total_uncompressed_size + _BYTES_PER_CELL * one.num_values for one in chunks)


def _arrow_table(path: str, form: str, opening: pa.Table, batches: Batches, hints: Hints) -> Table:
    """The table that starts with the rows `opening`, and whose columns `batches` gives."""
    names = sorted(opening.schema.names, key=lambda name: name != PANDAS_INDEX)
    if (hints.strict or hints.drops_faults) and hints.layout != "wide" and not hints.usually_wide:
        # pandas hides this column, and adds it once a row is filtered out. It is nobody's id.
        names = [name for name in names if name != PANDAS_INDEX]
    if len(set(names)) < len(names):
        raise InputError(f"{path} has two columns of one name. Rename one.")

    first = _frame(opening, names, path, form)

    def pieces(wanted: list[int]) -> Iterator[Piece]:
        chosen, above = [names[column] for column in wanted], 0
        for batch, count in batches(chosen):
            if len(batch):
                cells = _frame(batch, chosen, path, form).set_axis(wanted, axis=1)
                cells.index, above = cells.index + above + 1, above + len(cells)
                yield Piece(cells, above / count)
        if not above:
            yield Piece(first[chosen].set_axis(wanted, axis=1), 1.0)

    header = ["" if name == PANDAS_INDEX else name.strip() for name in names]
    return table_of(path, form, header, first, unit="row", mark=".").with_pieces(pieces)


def _rows_in_piece(hints: Hints) -> int:
    return max(1, hints.piece_bytes // _BYTES_PER_OBJECT) if hints.piece_bytes else _ROWS_AT_ONCE


def _frame(table: pa.Table, names: list[str], path: str, form: str) -> pd.DataFrame:
    """Whole numbers stay whole beside a missing cell, and categories become their values."""
    columns = {}
    with parsing(path, form):
        for name in names:
            cells = table[name]
            cells.validate(full=True)
            if pa.types.is_dictionary(cells.type):
                cells = cells.cast(cells.type.value_type)
            if pa.types.is_string_view(cells.type):
                cells = cells.cast(pa.large_string())
            columns[name] = pd.arrays.ArrowExtensionArray(cells)
    return pd.DataFrame(columns, copy=False)
