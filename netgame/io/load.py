"""The one way in: a file, a folder of parts or data in memory becomes a `Table` or a `Matrix`."""

import codecs
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from glob import iglob
from itertools import chain
from pathlib import Path
from typing import TypeVar, cast
from urllib.parse import unquote

import numpy as np
import pandas as pd

from netgame.data.graph import Network
from netgame.data.ids import examples
from netgame.data.parts import SplitRecords
from netgame.data.provenance import Reading
from netgame.data.records import Records
from netgame.data.table import Actions
from netgame.errors import InputError
from netgame.feedback import log, quietly, run_notes
from netgame.io.cells import (
    BYTE_ORDER_MARKS,
    LINES_PER_PART,
    SAMPLE_ROWS,
    File,
    Hints,
    Matrix,
    Piece,
    Table,
    empty_file,
)
from netgame.io.content import GZIP_START, read_bytes, require_room, split_part, unzipped
from netgame.io.formats import arrays, networks, storage
from netgame.io.formats.excel import excel_table
from netgame.io.formats.frames import Held, Origin, held_table
from netgame.io.formats.json_tables import json_table
from netgame.io.formats.text import text_table
from netgame.io.origins import found_origin

Reader = Callable[[File, Hints], Table | Matrix]
Read = TypeVar("Read", bound=Actions | Records | SplitRecords | Network)
_NEVER = rb"(?!)"
# Each reader's suffixes, and how its files start. Text takes whatever is left.
_FORMATS: dict[Reader, tuple[str, bytes]] = {
    excel_table: (".xlsx .xlsm", rb"(?s)PK\x03\x04.*xl/work(book|sheets)"),
    storage.parquet_table: (".parquet .pq", rb"PAR1[\x15\x19]"),
    storage.feather_table: (".feather .arrow", rb"ARROW1\0"),
    storage.stata_table: (".dta", rb"<stata_dta>"),
    storage.sqlite_table: (".sqlite .sqlite3", rb"SQLite format 3\0"),
    storage.duckdb_table: (".duckdb .ddb", rb"(?s).{8}DUCK..\0\0"),
    arrays.npy_table: (".npy", rb"\x93NUMPY"),
    arrays.npz_table: (".npz", rb"(?s)PK\x03\x04.{26}\w+\.npy"),
    arrays.mat_table: (".mat", rb"MATLAB \d\.\d MAT-file"),
    arrays.market_table: (".mtx", rb"(?i)\s*%%?MatrixMarket"),
    networks.graphml_table: (".graphml", rb"(?s)\s*(?:<[?!].*)?<graphml"),
    networks.gexf_table: (".gexf", rb"(?s)\s*(?:<[?!].*)?<gexf"),
    networks.gml_table: (".gml", rb"(?:\s*(?:Creator|Version|#)[^\r\n]*[\r\n])*+\s*graph\s*\["),
    networks.pajek_table: ("", rb"(?i)(?:\s*%[^\r\n]*[\r\n])*+\s*\*(?:vertices\s+\d|network\b)"),
    networks.gal_table: (".gal", _NEVER),
    networks.gwt_table: (".gwt", _NEVER),
    json_table: (
        ".json .jsonl .ndjson",
        rb'\s*(?:\{\s*["}]|\[\s*[\[{\]]|\[[^\n]*,[^\n]*\][ \t\r]*(?:\n|\Z))',
    ),
    text_table: (".csv .tsv .txt .adjlist", _NEVER),
}
_BY_SUFFIX = {suffix: read for read, (names, _) in _FORMATS.items() for suffix in names.split()}
# The same for files that are refused by name.
_TENSORS = "a pickle, or a file of PyTorch"
_SAVE_TENSORS = (
    "Loading a pickle can run any code. Save a table as CSV, and a tensor with "
    'numpy.save("z.npy", z.detach().cpu().double().numpy()).'
)
_UNREAD = {
    "an old or password-protected workbook": ("", rb"\xd0\xcf\x11\xe0"),
    "an OpenDocument file": (".ods", rb"(?s)PK\x03\x04.{26}mimetypeapplication/vnd\.oasis"),
    "a Word or PowerPoint file": (".docx .pptx", _NEVER),
    "XML or HTML": (".html", rb"(?i)\s*<(\?xml|!doctype|html)"),
    _TENSORS: (
        ".pkl .pickle .pt .pth .ckpt .safetensors",
        rb"(?s)\x80[\x02-\x05]|PK\x03\x04.{26}[\w .-]+/data\.pkl",
    ),
    "compressed, but not with gzip or zip": (".bz2 .xz .zst .7z .rar", rb"\xfd7zXZ|BZh\d1AY"),
    "a tar archive": (".tar .tgz", rb"(?s).{257}ustar"),
    "a file of R": (".rds .rda .rdata", rb"RD[AX][23]\n|X\n\0\0\0"),
    "a file of SPSS": (".sav .zsav", rb"\$FL[23]"),
    "a file of SAS": (".sas7bdat .xpt", rb"HEADER RECORD\*{7}"),
    "HDF5": (".h5 .hdf5", rb"\x89HDF"),
    "Avro": (".avro", rb"Obj\x01"),
    "ORC": (".orc", rb"ORC[\0-\x08]"),
    "an SQL script": (".sql", rb"PGDMP"),
    "a PDF": (".pdf", rb"%PDF-"),
    "a picture": (".png .jpg .jpeg", rb"\x89PNG|\xff\xd8\xff"),
}
OTHER_THAN_TEXT = {
    *(".zip", ".xls"),
    *(suffix for suffix, read in _BY_SUFFIX.items() if read is not text_table),
    *(suffix for names, _ in _UNREAD.values() for suffix in names.split()),
}
_OPENING = 4000  # bytes that show a file's format
_BLANK_PARTITION = "__HIVE_DEFAULT_PARTITION__"
_LOGS = {"_delta_log": "a Delta table", ".hoodie": "a Hudi table", "metadata": "an Iceberg table"}
_SETTLED = ("header", "encoding", "delimiter", "skip_rows")  # by the first part, for all
_BYTES_PER_BYTE = 3  # of a part, while it is read
_MOST_PACKED = 20  # how far gzip usually shrinks a table, at the most
_PARTS_SAMPLED = 3  # of a large folder. Spark's first part is often empty


def open_table(path: Origin, hints: Hints) -> Table | Matrix:
    """The table, before its columns have roles. Under `strict` it shows none of its records."""
    if isinstance(path, Held):
        table = held_table(path, hints)
    elif is_many(str(path)):
        table = parts_table(str(path), hints)
    else:
        table = _read_file(str(path), hints)
    hints.used["decimal"] = hints.decimal
    hints.used.setdefault("format", table.form.rpartition("part(s), ")[2])
    if isinstance(table, Matrix):
        return table
    if hints.strict:
        return replace(table, sample=[])
    if not table.sample and not (hints.for_graph and table.header):
        raise empty_file(table.path)
    return table


def as_read(data: Read, path: Origin, understood: str, hints: Hints) -> Read:
    """Announce the data, and note on it how it was read, which a release and an audit must know."""
    announce(path, understood, _size(data), hints)
    guessed = () if hints.strict else tuple(dict.fromkeys(hints.guessed))
    reading = Reading(hints.used, hints.strict, guessed, tuple(hints.unused), dict(hints.dropped))
    if isinstance(data, Records):
        data = data.with_provenance(spare_columns=hints.spare, spare_texts=hints.spare_texts)
    origin = data.provenance.origin or found_origin(data, path, hints)
    return cast(Read, data.with_provenance(reading=reading, origin=origin))


def _size(data: Actions | Records | SplitRecords | Network) -> str:
    users = data.user_count if isinstance(data, SplitRecords) else len(data.users)
    if isinstance(data, Network):
        return f"{users:,} users, {data.tie_count:,} ties"
    items = "1 item" if len(data.items) == 1 else f"{len(data.items):,} items"
    if isinstance(data, Actions):
        return f"{users:,} users, {items}, {data.entries:,} filled cells"
    return f"{users:,} users, {items}, {len(data):,} records"


def announce(path: Origin, understood: str, size: str, hints: Hints) -> None:
    """Say what a file was taken to hold, and which of its columns were not used."""
    if (notes := run_notes.get()) is not None:
        notes.unused_columns[str(path)] = hints.unused
    unused = f" Not used: {examples(hints.unused, 20)}." if hints.unused else ""
    log.info(f"Read {path} ({understood}): {size}.{unused}")


def _read_file(path: str, hints: Hints) -> Table | Matrix:
    read, file = open_file(path, hints)
    found = read(file, hints)
    return arrays.labelled(found, file) if isinstance(found, Matrix) else found


def open_file(path: str, hints: Hints) -> tuple[Reader, File]:
    """A file's reader, and the file with gzip and zip undone. Of others only the start is read."""
    place = Path(split_part(path)[0])
    file, opening = File(path, Path(place.name.lower().removesuffix(".gz")).suffix), None
    if place.is_file():  # a pipe can be read only once
        with place.open("rb") as stream:
            opening = stream.read(_OPENING)
        size = place.stat().st_size * (_MOST_PACKED if opening.startswith(GZIP_START) else 1)
        if hints.piece_bytes and size > hints.piece_bytes / 2:
            unpacked = read_bytes(place, _OPENING)
            read = _reader(unpacked, file, hints)
            if read in (text_table, json_table) and not _is_zip(unpacked, file):
                return read, replace(file, is_large=True)
    if opening is None or opening.startswith(GZIP_START):
        file = replace(file, unpacked=read_bytes(place))
        opening = file.content
    read = _reader(opening, file, hints)
    if read is text_table and _is_zip(opening, file):
        content, name = unzipped(file.content, path)
        file = File(path, Path(name.lower()).suffix, content)
        read = _reader(content, file, hints)
    return read, file


def _is_zip(opening: bytes, file: File) -> bool:
    return file.suffix == ".zip" or bool(re.match(rb"(?s)PK\x03\x04.\0", opening))


def _reader(opening: bytes, file: File, hints: Hints) -> Reader:
    """By how the file starts, or else by its suffix.

    Under `strict` a known suffix decides, since a file may start with a record.
    """
    if hints.delimiter:
        return text_table
    named = _BY_SUFFIX.get(file.suffix)
    if hints.strict and (named or hints.header is False):
        return named or text_table
    opening = opening[:_OPENING].removeprefix(codecs.BOM_UTF8)
    if opening.startswith(tuple(BYTE_ORDER_MARKS)):
        opening = opening.decode("utf-16", "ignore").encode()
    shown = next((read for read, (_, start) in _FORMATS.items() if re.match(start, opening)), None)
    if shown and not (shown is json_table and file.suffix in (".csv", ".tsv")):
        return shown
    for kind, (suffixes, start) in _UNREAD.items():
        if file.suffix in suffixes.split() or re.match(start, opening):
            fix = _SAVE_TENSORS if kind == _TENSORS else "Save it as CSV."
            raise InputError(f"{file.path} is {kind}, which netgame does not read. {fix}")
    if named is json_table and not re.match(rb"\s*[\[{/]", opening):
        return text_table
    return named or text_table


# A folder or a glob of parts, as Spark, DuckDB and warehouses export a table.


def is_many(path: str) -> bool:
    """Whether this names a folder, or is a pattern. A file that has the very name comes first."""
    file = Path(split_part(path)[0])
    return file.is_dir() or (not file.exists() and bool(set(path) & set("*?[")))


def parts_table(path: str, hints: Hints) -> Table:
    """The parts one below another. A subfolder such as month=1 adds a column."""
    files = _files(path)
    sizes = np.array([file.stat().st_size for file in files])
    is_large = hints.piece_bytes and sizes.sum() > hints.piece_bytes / 2
    if not is_large:
        require_room(path, _BYTES_PER_BYTE * sizes.sum())

    def opened(file: Path) -> Table:
        told = {name: hints.used[name] for name in _SETTLED if name in hints.used}
        with quietly():
            table = _read_file(str(file), replace(hints, **told))
        if not isinstance(table, Table) or table.fixed:
            raise InputError(f"{file} is no table of records. Give one file, and not {path}.")
        return _with_partitions(table, _partitions(file, path))

    def alike(file: Path) -> Table:
        if sorted((table := opened(file)).names) != sorted(first.names):
            raise InputError(
                f"{file} has other columns than {files[0]}, so they are no parts of one table. "
                f"Give one file, or a pattern in quotes, such as '{Path(path, 'part-*')}'."
            )
        return table

    first = opened(files[0])
    held = [first, *map(alike, files[1 : _PARTS_SAMPLED if is_large else None])]

    def pieces(wanted: list[int]) -> Iterator[Piece]:
        for number, table in enumerate(chain(held, map(alike, files[len(held) :]))):
            own, names = table.names, first.names
            places = wanted if own == names else [own.index(names[c]) for c in wanted]
            for cells, done in table.in_pieces(places):
                lines = cells.index + number * LINES_PER_PART
                share = (sizes[:number].sum() + done * sizes[number]) / sizes.sum()
                yield Piece(cells.set_axis(wanted, axis=1).set_axis(lines), share)

    samples = (table.sample for table in held if table.header == first.header)
    return replace(
        replace(first, path=path).with_pieces(pieces),
        form=f"{len(files):,} part(s), {first.form}",
        sample=[row for sample in samples for row in sample][:SAMPLE_ROWS],
        parts=list(map(str, files)),
        keyed=first.header is not None,  # since each part may order its columns
    )


def _files(path: str) -> list[Path]:
    """The parts in order, without markers and checksums such as _SUCCESS and .part-0.crc."""
    roots = [Path(path)] if Path(path).is_dir() else map(Path, iglob(path, recursive=True))  # noqa: PTH207
    files = set()
    for root in roots:
        for name, kind in _LOGS.items():
            if (root / name).is_dir():
                raise InputError(
                    f"{root} is {kind}, whose files also hold rows that were deleted. Export its "
                    "current rows as Parquet or CSV."
                )
        for file in [root, *root.rglob("*")]:
            steps = file.relative_to(root).parts or (file.name,)
            is_marker = any(step[0] in "._" and "=" not in step for step in steps)
            if file.is_file() and file.stat().st_size and not is_marker:
                files.add(file)
    if not files:
        raise InputError(f"{path} holds no file. Check the path.")
    return sorted(files)


def _partitions(file: Path, path: str) -> dict[str, str]:
    """Those below the folder that was named. Its own name is the same for every record."""
    steps = file.parent.parts[len(Path(path).parts) if Path(path).is_dir() else 0 :]
    pairs = (map(unquote, step.split("=", 1)) for step in steps if "=" in step)
    return {name: "" if value == _BLANK_PARTITION else value for name, value in pairs}


def _with_partitions(table: Table, partitions: dict[str, str]) -> Table:
    partitions = {k: v for k, v in partitions.items() if table.header and k not in table.header}
    values = dict(enumerate(partitions.values(), table.width))

    def pieces(wanted: list[int]) -> Iterator[Piece]:
        for cells, done in table.in_pieces([c for c in wanted if c not in values] or [0]):
            for column in values.keys() & set(wanted):
                cells[column] = pd.Series(values[column], cells.index, "str")
            yield Piece(cells[wanted], done)

    return replace(
        table.with_pieces(pieces),
        header=table.header and [*table.header, *partitions],
        width=table.width + len(values),
        sample=[[*row, *values.values()] for row in table.sample],
    )
