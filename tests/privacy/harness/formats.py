"""A list of (id, id, number) rows in every form that netgame reads.

Each writer takes the rows and three column names, and returns a file's name and any flags. A file
names only the ids that occur in its rows, unless it is a matrix without ids.
"""

import gzip
import json
from pathlib import Path

import duckdb
import networkx as nx
import numpy as np
import openpyxl
import pandas as pd
from scipy import io, sparse

from tests.privacy.harness.neighbours import USERS


def _frame(rows, names):
    return pd.DataFrame(list(rows), columns=names)


def _wide(rows, names):
    frame = _frame(rows, names)
    if names[2] == "weight":
        ids = sorted({*frame[names[0]], *frame[names[1]]})
        square = frame.pivot_table(*names[2:], *names[:2]).reindex(index=ids, columns=ids).fillna(0)
        return square.where(square > square.T, square.T).rename_axis(index="user", columns=None)
    return frame.pivot_table(names[2], names[0], names[1], fill_value=0)


def _bare(rows, names):
    return _wide(rows, names).reindex(index=USERS, columns=USERS, fill_value=0).to_numpy(float)


def _text(suffix, make, *flags):
    def write(rows, names):
        content, path = make(rows, names), Path(f"{names[2]}.{suffix}")
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path, flags

    return write


def _saved(suffix, save, *flags):
    def write(rows, names):
        Path(f"{names[2]}.labels.json").unlink(missing_ok=True)
        save(path := Path(f"{names[2]}.{suffix}"), rows, names)
        return path, flags

    return write


def _csv(rows, names, **options):
    return _frame(rows, names).to_csv(index=False, **options)


def _by_user(rows, names):
    nested = {}
    for (user, item), value in _frame(rows, names).groupby(names[:2], sort=False).mean().iterrows():
        nested.setdefault(user, {})[item] = value.iloc[0]
    return json.dumps(nested)


def _sheet(path, rows, names):
    book = openpyxl.Workbook()
    for row in [names, *rows]:
        book.active.append(row)
    book.save(path)


def _parquet(path, rows, names):
    duckdb.from_df(_frame(rows, names).astype(dict.fromkeys(names[:2], object))).to_parquet(
        str(path)
    )


def _labelled(path, rows, names):
    wide = _wide(rows, names)
    np.save(path, wide.to_numpy(float))
    ids = {"users": list(wide.index), "items": list(wide.columns)}
    stamp = {"format": "netgame.labels", "version": 1}
    path.with_suffix(".labels.json").write_text(json.dumps(stamp | ids))


def _named_array(path, rows, names):
    np.save(path, np.array(list(rows), dtype=list(zip(names, ["U4", "U4", "f8"], strict=True))))


def _network(write):
    def save(path, rows, _):
        graph = nx.Graph()
        graph.add_weighted_edges_from(rows)
        write(graph, path)

    return save


def _sparse(rows, names):
    return sparse.csr_array(_bare(rows, names))


KEYS = "columns={0},{1},{2}"
EITHER = {
    "csv": _text("csv", _csv),
    "tabs without a header": _text(
        "txt", lambda *a: _csv(*a, sep="\t", header=False), "columns=1,2,3", "delimiter=tab"
    ),
    "spreadsheet csv": _text(
        "csv",
        lambda *a: f"Export é\n\n{_csv(*a, sep=';', decimal=',')}".encode("cp1252"),
        "skip-rows=1",
    ),
    "utf-16": _text("csv", lambda *a: _csv(*a).encode("utf-16")),
    "gzip": _text("csv.gz", lambda *a: gzip.compress(_csv(*a).encode())),
    "wide csv": _text("csv", lambda *a: _wide(*a).to_csv()),
    "numbers only": _text(
        "csv",
        lambda *a: pd.DataFrame(_bare(*a)).to_csv(index=False, header=False),
        "layout=matrix",
    ),
    "json lines": _text("jsonl", lambda *a: _frame(*a).to_json(orient="records", lines=True), KEYS),
    "json records": _text("json", lambda *a: _frame(*a).to_json(orient="records"), KEYS),
    "json columns": _text("json", lambda *a: _frame(*a).to_json(), KEYS),
    "json by user": _text("json", _by_user, "layout=lists"),
    "xlsx": _saved("xlsx", _sheet),
    "parquet": _saved("parquet", _parquet),
    "npy with labels": _saved("npy", _labelled),
    "npy records": _saved("npy", _named_array),
    "bare npy": _saved("npy", lambda path, *a: np.save(path, _bare(*a))),
    "npz": _saved("npz", lambda path, *a: sparse.save_npz(path, _sparse(*a))),
    "matrix market": _saved("mtx", lambda path, *a: io.mmwrite(path, _sparse(*a))),
    "matlab": _saved("mat", lambda path, *a: io.savemat(path, {"x": _bare(*a)})),
}
TABLES = EITHER
GRAPHS = EITHER | {
    "gml": _saved("gml", _network(nx.write_gml)),
    "graphml": _saved("graphml", _network(nx.write_graphml)),
}


def table_words(form, records):
    path, flags = TABLES[form](records, names := ["user", "item", "value"])
    return [path], [f"--{flag.format(*names)}" for flag in flags]


def logged_words(records):
    """A table with a time and a device for each record, which follow from that record alone."""
    frame = _frame(records, ["user", "item", "value"])
    days = (20 * frame["item"].astype(int) + frame.value).clip(-9000, 9000)
    frame["time"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(days, "D")
    frame["device"] = "device " + frame["item"]
    frame.to_csv("logged.csv", index=False)
    Path("venues.csv").write_text("venue,area\n0,north\n1,north\n2,south\n3,east\n4,west\n")
    return ["logged.csv"], []


def graph_words(form, ties):
    path, flags = GRAPHS[form](ties, names := ["source", "target", "weight"])
    return [path], [f"--graph-{flag.format(*names)}" for flag in flags]
