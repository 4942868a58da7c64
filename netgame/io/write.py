"""Writing tables, records and graphs. Floats keep every digit, and ids read back unchanged."""

import gzip
import io
import re
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from netgame.data.arrays import Frame, as_pandas
from netgame.data.graph import DirectedGraph, GraphLike, of_edges
from netgame.data.records import Records
from netgame.data.table import Actions, TableLike
from netgame.errors import InputError
from netgame.feedback import Progress
from netgame.io.assemble import LONG_HEADER
from netgame.io.content import PathLike
from netgame.io.given import given_graph, given_table
from netgame.io.load import OTHER_THAN_TEXT
from netgame.io.parsing import COLUMN_ROLES, escape
from netgame.io.saving import atomic_file, is_stream, labels_path
from netgame.io.stored import stamp, write_json
from netgame.limits import row_blocks
from netgame.notebook import notebook_progress

_CELLS_AT_ONCE = 500_000
_NEEDS_QUOTES = re.compile(r'[",;|]')
_TEXT = ("", ".csv", ".tsv", ".txt", ".csv.gz", ".tsv.gz", ".txt.gz")
_NOT_IN_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
GRAPH_SUFFIXES = (".graphml", ".gml", ".gexf")
Rows = Iterable[Iterable[str]]


def write_actions(
    actions: TableLike, path: PathLike, *, progress: Progress = notebook_progress
) -> None:
    """Write a table: as .npy with a labels file, or as text, long if sparse and wide if not.

    Args:
        actions: The table.
        path: A name that ends in .csv, .tsv, .csv.gz or .npy.
        progress: Called with a task's name, the steps done and the steps in all. By default a
            notebook shows bars.

    Examples:
        >>> ng.write_actions(actions, "actions.csv")
        >>> ng.read_actions("actions.csv")
        Actions(12 users × 30 items, dense)
    """
    check_suffix(path, ".npy")
    actions = given_table(actions)
    if str(path).lower().endswith(".npy"):
        _write_npy(actions, Path(path))
    elif actions.is_sparse and actions.fill == 0:
        write_records(actions.as_records(), path)
    else:
        _write_rows(path, _wide_rows(actions, progress))


def write_records(records: Records, path: PathLike) -> None:
    """Write each record as user,item,value and, if they have times, its time in UTC.

    Args:
        records: As `read_records` gives them.
        path: A name that ends in .csv, .tsv or .csv.gz.

    Examples:
        >>> ng.write_records(ng.read_records(plays), "plays.csv")
        >>> ng.read_records("plays.csv")
        Records(5 users × 5 items, 9 records, with times)
    """
    check_suffix(path)
    _write_rows(path, _long_rows(records))


def write_graph(graph: "GraphLike | DirectedGraph", path: PathLike) -> None:
    """Write a graph, in the format that the name's suffix says.

    Text has each tie once, as user_a,user_b,weight, and users without ties do not appear.
    A directed graph's columns are source,target,weight. A graph that was learned from behaviour
    also has the column `learned`, by which `fit` knows it.

    Args:
        graph: Any form of graph. One that is directed, in netgame or NetworkX, stays so.
        path: A name that ends in .csv, .tsv, .csv.gz, .graphml, .gml or .gexf.

    Examples:
        >>> ng.write_graph(friends, "friends.csv")
        >>> ng.read_graph("friends.csv").tie_count == friends.tie_count
        True
    """
    if hasattr(graph, "is_directed") and graph.is_directed():
        graph = DirectedGraph.from_networkx(graph)
    if not isinstance(graph, DirectedGraph):
        graph = given_graph(graph)
    check_suffix(path, *GRAPH_SUFFIXES, is_graph=True)
    ties = graph.to_frame()
    if graph.provenance.origin == "learned":
        ties["learned"] = "yes"
    write_pairs(ties, path, graph.users)


def write_pairs(pairs: pd.DataFrame, path: PathLike, users: Iterable[str] = ()) -> None:
    """Write rows that start with two users, as text or as a graph with an edge for each."""
    if (suffix := _suffix(path)) not in GRAPH_SUFFIXES:
        return write_frame(pairs, path)
    import networkx as nx

    if of_edges(list(pairs.columns)).origin:
        pairs = pairs.assign(learned="yes")
    first, second, *attributes = pairs.columns
    graph = nx.DiGraph() if first == "source" else nx.Graph()
    graph.add_nodes_from(users)
    graph.update(nx.from_pandas_edgelist(pairs, first, second, attributes or None, type(graph)))
    if suffix != ".gml" and (odd := next(filter(_NOT_IN_XML.search, graph), None)):
        raise InputError(f"XML cannot hold the id {odd[:40]!r}. End the name in .gml or .csv.")
    with atomic_file(path, "wb") as stream:
        return getattr(nx, f"write_{suffix[1:]}")(graph, stream)


def write_frame(frame: Frame, path: PathLike, *, progress: Progress = notebook_progress) -> None:
    """Write a table of results, such as `ties.top(100)` or `key_players(game)`.

    Floats keep every digit. An id that a spreadsheet would run or alter is written after an
    apostrophe, and reads back unchanged.

    Args:
        frame: The table. Its index is left out, and missing values are left blank.
        path: A name that ends in .csv, .tsv or .csv.gz.
        progress: Called with a task's name, the steps done and the steps in all. By default a
            notebook shows bars.

    Examples:
        >>> ng.write_frame(ng.learn_ties(plays, "shared").top(1), "ties.csv")
        >>> pd.read_csv("ties.csv").values.tolist()
        [['dee', 'eve', 2.0]]
    """
    check_suffix(path)
    _write_rows(path, _frame_rows(as_pandas(frame), progress))


def check_suffix(path: PathLike, *others: str, is_graph: bool = False) -> None:
    """Refuse a name that promises another format than text, or than one of the `others`.

    Graphs have so many formats that any unknown suffix may be one.
    """
    suffix = _suffix(path)
    is_format = is_graph or suffix.removesuffix(".gz") in OTHER_THAN_TEXT
    if is_format and suffix not in (*_TEXT, *others) and not is_stream(Path(path)):
        offer = ", ".join((".csv", ".tsv", ".csv.gz", *others))
        raise InputError(f"Cannot write {path} as {suffix}. End its name in one of: {offer}.")


def picture_format(path: PathLike) -> str:
    """The format that a picture's name asks for."""
    if (format := Path(path).suffix[1:].lower()) not in ("png", "svg", "pdf"):
        raise InputError(f"Cannot draw {path}. End its name in .png, .svg or .pdf.")
    return format


def _suffix(path: PathLike) -> str:
    found = re.search(r"(?:\.[a-z]\w*)?\.gz$|\.[a-z]\w*$", Path(path).name.lower())
    return "" if found is None or found[0] == ".gz" else found[0]


def _write_npy(actions: Actions, path: Path) -> None:
    """Write the table as float64, a block of rows at a time, and its labels file."""
    header = io.BytesIO()
    layout = {"descr": "<f8", "fortran_order": False, "shape": actions.shape}
    np.lib.format.write_array_header_1_0(header, layout)
    with atomic_file(path, "wb") as stream:
        stream.write(header.getvalue())
        checksum = zlib.crc32(header.getvalue())
        for _, block in actions.blocks():
            data = block.astype("<f8").tobytes()
            stream.write(data)
            checksum = zlib.crc32(data, checksum)
        stream.flush()
        if not is_stream(path):
            users = None if actions.positional else actions.users
            labels = {"users": users, "items": actions.items, "crc32": checksum}
            write_json(labels_path(path), stamp("labels", 1, labels))


# Text, a block of rows at a time.


def _write_rows(path: PathLike, blocks: Iterable[Rows]) -> None:
    name = str(path).lower()
    join = ("\t" if name.removesuffix(".gz").endswith(".tsv") else ",").join
    with atomic_file(path, "wb") as stream:
        for rows in blocks:
            data = "\n".join([*map(join, rows), ""]).encode()
            stream.write(gzip.compress(data, 3, mtime=0) if name.endswith(".gz") else data)


def _long_rows(records: Records) -> Iterator[Rows]:
    users, items, times = _texts(records.users), _texts(records.items), records.times
    yield [LONG_HEADER if times is None else [*LONG_HEADER, "time"]]
    for start, stop in row_blocks(len(records), 3, _CELLS_AT_ONCE):
        ids = users[records.rows[start:stop]], items[records.columns[start:stop]]
        dates = () if times is None else (_dates(times[start:stop]),)
        yield zip(*ids, map(repr, records.values[start:stop].tolist()), *dates, strict=True)
    # Users and items without records are listed too, or reading would lose them.
    no_time = () if times is None else ("",)
    yield [(user, "", "0", *no_time) for user in np.delete(users, records.rows)]
    yield [("", item, "0", *no_time) for item in np.delete(items, records.columns)]


def _wide_rows(actions: Actions, progress: Progress) -> Iterator[Rows]:
    users = _texts(actions.users, ("total",))
    # Only as the second of two items could a name such as "rating" suggest a long table.
    reserved = COLUMN_ROLES if len(actions.items) == 2 else ("user", "item", "total", "spare")
    yield [["user", *_texts(actions.items, reserved)]]
    for start, stop in row_blocks(*actions.shape, _CELLS_AT_ONCE):
        rows = zip(users[start:stop], actions.rows(start, stop).tolist(), strict=True)
        yield ([user, *map(repr, values)] for user, values in rows)
        progress("Writing the table", stop, len(users))


def _frame_rows(frame: pd.DataFrame, progress: Progress) -> Iterator[Rows]:
    yield [_texts(frame.columns)]
    for start, stop in row_blocks(len(frame), frame.shape[1], _CELLS_AT_ONCE):
        yield zip(*(_cells(column) for _, column in frame.iloc[start:stop].items()), strict=True)
        progress("Writing rows", stop, len(frame))


def _dates(seconds: np.ndarray) -> list[str]:
    moments = (np.nan_to_num(seconds) * 1e6).round().astype(np.int64).astype("datetime64[us]")
    texts = np.where(np.isnan(seconds), "", np.datetime_as_string(moments))
    return [text.removesuffix(".000000") for text in texts.tolist()]


def _cells(column: pd.Series) -> np.ndarray:
    if column.dtype.kind in "biuf":
        cells = np.array(list(map(repr, column.tolist())), dtype=object)
        cells[column.isna().to_numpy()] = ""
        return cells
    codes, distinct = pd.factorize(column)
    return np.append(_texts(distinct), "")[codes]


def _texts(values: Iterable[object], reserved: tuple[str, ...] = ()) -> np.ndarray:
    cells = (escape(str(value), reserved) for value in values)
    quoted = ['"' + c.replace('"', '""') + '"' if _NEEDS_QUOTES.search(c) else c for c in cells]
    return np.array(quoted, dtype=object)
