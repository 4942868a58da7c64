"""Which source reads a file. A new format is one function and one line in `_BINARY`."""

import re
from collections.abc import Callable
from pathlib import Path

from netgame.core.errors import InputError
from netgame.io.atomic import PathLike
from netgame.io.content import decode, read_bytes
from netgame.io.delimited import delimited_grid
from netgame.io.grid import Grid, Hints, Matrix
from netgame.io.json_tables import json_grid
from netgame.io.numpy_files import npy_table, npz_table

_BINARY: dict[bytes, Callable[[bytes, str, Hints], Grid | Matrix]] = {
    b"\x93NUMPY": npy_table,
    b"PK\x03\x04": npz_table,
}
_UNREAD = {
    "a spreadsheet": (".xlsx .xlsm .xls .ods", rb"\xd0\xcf\x11\xe0"),
    "Parquet": (".parquet", rb"PAR1\x15"),
    "Matrix Market": (".mtx", rb"%%MatrixMarket"),
    "GML": (".gml", rb"\s*graph\s*\["),
    "GraphML or other markup": (".graphml .xml", rb"(?i)\s*<(\?xml|graphml|!doctype|html)"),
    "a MATLAB file": (".mat", rb"MATLAB \d"),
    "a pickle": (".pkl .pickle", rb"\x80[\x02-\x05]"),
    "compressed, but not with gzip": (".bz2 .xz .zst", rb"\xfd7zXZ"),
}
_JSON = re.compile(r'\s*(?:\{\s*["}]|\[\s*[\[{\]]|\[[^\n]*,[^\n]*\][ \t]*(?:\n|\Z))')


def open_table(path: PathLike, hints: Hints) -> Grid | Matrix:
    """A file's table. The content decides the format, and the suffix only helps."""
    content, name = read_bytes(path), str(path)
    suffix = Path(name.lower().removesuffix(".gz")).suffix
    for kind, (suffixes, opening) in _UNREAD.items():
        if suffix in suffixes.split() or re.match(opening, content[:200]):
            raise InputError(f"{path} is {kind}, which netgame does not read. Save it as CSV.")
    for magic, source in _BINARY.items():
        if content.startswith(magic):
            return source(content, name, hints)
    text = decode(content, path)
    del content
    named_json = suffix in (".json", ".jsonl", ".ndjson") and re.match(r"\s*[\[{]", text)
    if named_json or (suffix not in (".csv", ".tsv") and _JSON.match(text[:10_000])):
        return json_grid(text, name, hints)
    return delimited_grid(text, name, hints)
