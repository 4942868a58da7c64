"""Matrices from NumPy, SciPy, Matrix Market and MATLAB, and the labels file that gives them ids."""

import io
import math
import struct
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import scipy
from scipy import sparse

from netgame.data.ids import as_ids
from netgame.errors import InputError
from netgame.io.cells import File, Hints, Matrix, Table, table_of
from netgame.io.content import blaming, choose_part, parsing, require_room, split_part
from netgame.io.parsing import holds_edges_in_columns
from netgame.io.saving import labels_path
from netgame.io.stored import check_stamp, read_json

_BYTES_PER_ENTRY = 48
_WIDEST = 50  # columns of records; a wider array more likely has a column for each
_NUMERIC = ("double", "single", "logical", "sparse", "int", "uint")
_MAT_HEADER, _MAT_MATRIX, _MAT_COMPRESSED = 128, 14, 15
_MAT_TYPES = {*range(1, 8), 9, 12, 13, 16, 17, 18}
_CHUNK = 1 << 14  # of deflated bytes, which grow a thousandfold at most


def npy_table(file: File, hints: Hints) -> Matrix | Table:
    """A matrix; or a table, if the array's rows are records."""
    fix = "Save numbers, not pickles, which netgame never loads"
    with parsing(file.path, "a NumPy array", fix):
        array = np.load(io.BytesIO(file.content), allow_pickle=False)
    if array.ndim not in (1, 2) or not (array.size or hints.strict):
        raise InputError(f"{file.path} has shape {array.shape}. Save one with rows and columns.")
    if fields := array.dtype.names:
        with parsing(file.path, form := "NumPy records"):
            return table_of(file.path, form, list(fields), pd.DataFrame(array), unit="row")
    matrix = array if array.ndim == 2 else array[:, None]
    return _array_table(matrix, file.path, hints, "NumPy array")


def npz_table(file: File, hints: Hints) -> Matrix | Table:
    """The sparse matrix that `scipy.sparse.save_npz` wrote, or an array of `numpy.savez`."""
    fix = "Unpack it, or save the table with scipy.sparse.save_npz, with numpy.save or as CSV"
    with parsing(file.path, "a SciPy sparse matrix", fix):
        with zipfile.ZipFile(io.BytesIO(file.content)) as archive:
            require_room(file.path, 4.0 * sum(member.file_size for member in archive.infolist()))
            names = [name.removesuffix(".npy") for name in archive.namelist()]
            if not {"format", "shape"} <= set(names):
                content = archive.read(f"{choose_part(file.path, 'array', names, names)}.npy")
                return npy_table(replace(file, unpacked=content), hints)
        matrix = sparse.load_npz(io.BytesIO(file.content))
        if hasattr(matrix, "check_format"):
            matrix.check_format()
    return _array_table(matrix, file.path, hints, "SciPy sparse matrix")


def market_table(file: File, hints: Hints) -> Matrix | Table:
    """The matrix in a Matrix Market file."""
    lines = file.text(hints).strip().encode() + b"\n"
    with parsing(file.path, "Matrix Market"):
        height, width, entries, *_ = scipy.io.mminfo(io.BytesIO(lines))
        require_room(file.path, _BYTES_PER_ENTRY * (entries + height + width))
        _require_plain_numbers(lines, file.path)
        values = scipy.io.mmread(io.BytesIO(lines), spmatrix=False)
    return _array_table(values, file.path, hints, "Matrix Market")


def mat_table(file: File, hints: Hints) -> Matrix | Table:
    """The variable that is named; else the only matrix or, for a graph, the only square one."""
    content, path = file.content, file.path
    if content.startswith(b"MATLAB 7.3"):
        raise InputError(f"{path} is in MATLAB's 7.3 format (HDF5). Save it with the option -v7.")
    with parsing(path, "a MATLAB file"):
        if content.startswith(b"MATLAB"):
            content = _numeric_variables(content, path)
        shapes = {
            name: shape
            for name, shape, kind in scipy.io.whosmat(io.BytesIO(content))
            if kind.startswith(_NUMERIC) and len(shape) == 2 and 0 not in shape
        }
        name = choose_part(path, "matrix", list(shapes), _likely(shapes, hints))
        # SciPy 1.15 would convert a sparse matrix before it is checked, and crash on a damaged one.
        values = scipy.io.loadmat(io.BytesIO(content), variable_names=[name], spmatrix=False)[name]
        if sparse.issparse(values) and values.format == "csc":
            values.check_format()
    return _array_table(values, path, hints, f"MATLAB variable {name!r}")


def labelled(matrix: Matrix, file: File) -> Matrix:
    """The matrix with the ids in its labels file, if it has one."""
    beside = labels_path(file.path)
    if split_part(file.path)[1] or not beside.is_file():
        return replace(matrix, form=f"{matrix.form} without ids, so numbered from 0")
    record = read_json(beside)
    with blaming(beside):
        check_stamp(record, "labels", 1)
        if record.get("crc32") not in (None, zlib.crc32(file.content)):
            raise InputError(f"It was written for another {file.on_disk.name}. Remove or renew it.")
        rows = _ids(record.get("users"), "user", matrix.values.shape[0])
        columns = _ids(record.get("items"), "item", matrix.values.shape[-1])
    return Matrix(matrix.values, rows, columns, f"{matrix.form} with {beside.name}")


def _array_table(values: Any, path: str, hints: Hints, form: str) -> Matrix | Table:
    """A matrix without ids; or a table, if a dense array's rows are records."""
    if sparse.issparse(values):
        if hints.columns is not None:
            raise InputError(
                f"{path} is a matrix, without records. Leave out {hints.option('columns')}."
            )
        require_room(path, 100.0 * sum(values.shape))
        return Matrix(values, None, None, form)
    require_room(path, _BYTES_PER_ENTRY / 2 * values.size)
    may_be_edges = hints.for_graph and hints.layout != "matrix" and not hints.strict
    if may_be_edges and holds_edges_in_columns(values):
        hints.guessed.append("edges in columns")
        form = f"{form} with a column for each edge"
        return table_of(path, form, None, pd.DataFrame(values.T), unit="column", mark=".")
    if hints.wants_records or values.dtype.kind in "US":
        is_sideways = hints.for_graph and len(values) == 2 and values.shape[1] > 3
        if hints.strict and (is_sideways or values.shape[1] > _WIDEST):
            raise InputError(
                f"{path} has {values.shape[1]:,} columns. If each is a record, transpose it first."
            )
        return table_of(path, form, None, pd.DataFrame(values), unit="row", mark=".")
    return Matrix(values, None, None, form)


def _ids(listed: object, kind: str, count: int) -> pd.Index | None:
    if listed is None:
        return None
    if not isinstance(listed, list) or not all(isinstance(one, str | int) for one in listed):
        raise InputError(f'"{kind}s" must be a list of ids. Correct it.')
    return as_ids(listed, kind, count)


def _require_plain_numbers(lines: bytes, path: str) -> None:
    """SciPy reads 1,5 as 1, and drops what follows it without a word."""
    for number, line in enumerate(io.BytesIO(lines), 1):
        if line.translate(None, b"0123456789+-.eE \t\n") and not line.lstrip().startswith(b"%"):
            raise InputError(
                f"{path}, line {number}: {line.decode().strip()[:40]!r} is not Matrix Market. "
                "Write finite numbers with decimal points, and spaces between them."
            )


def _likely(shapes: dict[str, tuple[int, int]], hints: Hints) -> list[str]:
    matrices = [name for name, shape in shapes.items() if math.prod(shape) > 1] or list(shapes)
    if not hints.for_graph or hints.wants_records:
        return matrices
    square = [name for name in matrices if shapes[name][0] == shapes[name][1]]
    return [name for name in matrices if name.lower() == "network"] or square


def _numeric_variables(content: bytes, path: str) -> bytes:
    """The file without its strings, tables and other objects, at which SciPy can fail.

    It is refused if it swells past the memory limit, or if its damage would crash SciPy.
    """
    order, size = "<" if content[126:128] == b"IM" else ">", 0
    kept = [content[:_MAT_HEADER]]
    for kind, data in _elements(memoryview(content)[_MAT_HEADER:], order):
        if kind == _MAT_COMPRESSED:
            inflater, chunks = zlib.decompressobj(), []
            for start in range(0, len(data), _CHUNK):
                chunks.append(inflater.decompress(data[start : start + _CHUNK]))
                require_room(path, 4 * (size := size + len(chunks[-1])))
            kind, data = next(_elements(memoryview(b"".join(chunks)), order))
        parts = list(_elements(data, order))
        (flags,) = struct.unpack_from(f"{order}I", parts[0][1])
        if 5 <= flags & 0xFF <= 15:  # sparse, or one of the classes of numbers
            expected = (6 if flags & 0xFF == 5 else 4) + bool(flags & 0x800)  # complex
            is_whole = len(parts) == expected and all(part in _MAT_TYPES for part, _ in parts)
            if kind != _MAT_MATRIX or not is_whole:
                raise ValueError("a variable is damaged")
            kept += [struct.pack(f"{order}II", kind, len(data)), data.tobytes()]
    return b"".join(kept)


def _elements(data: memoryview, order: str) -> Iterator[tuple[int, memoryview]]:
    """The type and bytes of each tagged element."""
    while len(data):
        kind, size = struct.unpack_from(f"{order}II", data)
        kind, size, start = (kind & 0xFFFF, kind >> 16, 4) if kind >> 16 else (kind, size, 8)
        stop = start + size
        if stop > len(data):
            raise ValueError("a variable is cut short")
        yield kind, data[start:stop]
        data = data[stop if kind == _MAT_COMPRESSED else stop + -stop % 8 :]
