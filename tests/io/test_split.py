"""A table that is read in pieces and split by person, against the same file read whole."""

import gzip
import json
import os
import sqlite3
import stat
import tempfile
from contextlib import closing

import duckdb
import numpy as np
import pandas as pd
import pytest

from netgame.data.ids import encode
from netgame.data.parts import SplitRecords
from netgame.data.records import Records
from netgame.errors import InputError, TooLargeError
from netgame.io.cells import Hints, table_of
from netgame.io.id_columns import IdColumn, normalised_ids
from netgame.io.parsing import as_written, is_no_id, is_spoilt
from netgame.io.split import load_split
from netgame.io.tables import load_records

# The first five are one person, the next two another, and the last three nobody.
PEOPLE = ["12", "12.0", " 12", "1.2e+01", "12,0", "Jos\u00e9", "Jose\u0301", "007", "7", "a-b"]
PEOPLE += [f"u{number}" for number in range(20)] + ["", "NULL", "1.2E+15"]


@pytest.fixture(autouse=True)
def small_parts(monkeypatch):
    monkeypatch.setattr("netgame.data.parts._LARGEST_PART", 9000)


@pytest.fixture(scope="module")
def frame():
    random, rows = np.random.default_rng(0), 500
    return pd.DataFrame(
        {
            "user": random.choice(PEOPLE, rows),
            "item": random.choice(["jazz", "pop", "3", "3.0", "NULL", "[1, 2]"], rows),
            "stars": random.choice(["1", "2.5", "5", "good"], rows),
            "time": random.choice(["2024-01-31", "1700000000", ""], rows),
            "text": random.choice(["plain", 'a "quote"', "two\nlines\nof it"], rows),
        }
    )


def save_sqlite(frame, path):
    with closing(sqlite3.connect(path)) as database:
        frame.to_sql("plays", database, index=False)


def save_duckdb(frame, path):
    with duckdb.connect(path) as database:
        database.from_df(frame.astype(object)).create("plays")


def save_folder(frame, path):
    """Its parts hold one person as a number and as text, and order their columns differently."""
    for month in (1, 2):
        (path / f"month={month}").mkdir(parents=True)
    frame.to_parquet(path / "month=1" / "a.parquet", index=False)
    frame.assign(user=12).iloc[:9, ::-1].to_parquet(path / "month=2" / "b.parquet", index=False)


def save_lines(frame, path):
    lines = [json.dumps(record) for record in frame.to_dict("records")]
    path.write_text("\n".join([*lines[:3], "{faulty", *lines[3:]]))


SAVERS = {
    "t.csv": lambda frame, path: frame.to_csv(path, index=False, lineterminator="\r\n"),
    "t.tsv": lambda frame, path: frame.to_csv(path, index=False, sep="\t", encoding="utf-16"),
    "t.csv.gz": lambda frame, path: path.write_bytes(
        gzip.compress(frame.to_csv(index=False).encode() + b"a short row\n")
    ),
    "t.parquet": lambda frame, path: frame.to_parquet(path, index=False),
    "t.json": save_lines,
    "t.sqlite": save_sqlite,
    "t.duckdb": save_duckdb,
    "folder": save_folder,
}


def strictly(**more):
    told = {"columns": "user,item,stars", "time": "time", "values": "optional"} | more
    return Hints(**told, strict=True, wants_times=True)


def in_order(frame):
    return frame.sort_values(list(frame.columns), ignore_index=True)


def rejoined(split):
    parts = [Records(**vars(part) | {"items": split.items}) for part in split.parts]
    assert sum(len(part.users) for part in parts) == split.user_count
    return pd.concat([part.to_frame() for part in parts])


@pytest.mark.parametrize("name", SAVERS)
def test_the_parts_hold_the_records_of_the_whole_file_and_share_no_person(
    frame, tmp_path, name, caplog
):
    SAVERS[name](frame, path := tmp_path / name)
    whole = load_records(path, strictly())
    caplog.clear()
    split = load_split(path, strictly())
    assert isinstance(split, SplitRecords) and len(split.parts) > 1
    pd.testing.assert_frame_equal(in_order(rejoined(split)), in_order(whole.to_frame()))
    assert split.user_count == len(whole.users) == 25
    counts = pd.Series(split.item_counts, split.items)
    assert counts.to_dict() == whole.to_frame()["item"].value_counts().to_dict()
    assert vars(split.provenance.reading) == vars(whole.provenance.reading)
    assert caplog.text.count("in all. Keep that count private") == 3  # records, values and times


def test_stray_quotes_do_not_move_a_record(tmp_path):
    rows = [f'u{number % 40},{number % 7}" single' for number in range(901)]
    (path := tmp_path / "t.csv").write_text("\n".join(["user,item", *rows]))
    split = load_split(path, Hints(strict=True))
    expected = load_records(path, Hints(strict=True)).to_frame()
    pd.testing.assert_frame_equal(in_order(rejoined(split)), in_order(expected))


ROWS = [{"user": f"u{number % 40}", "item": number} for number in range(600)]
OBJECTS = list(map(json.dumps, ROWS))
LISTS = [json.dumps(row) for row in [list(ROWS[0]), *(list(row.values()) for row in ROWS)]]
LONG = ["{user},{item},".format(**row) + '"one\ntwo\n\n# three"' for row in ROWS]
CUT_WITH_CARE = {
    "a quote in a comment.csv": "\n".join(["user,item,text", '# 12" singles', *LONG]),
    "a cell over several pieces.csv": "\n".join(["user,item,text", *LONG]).replace(
        ',77,"', ',77,"' + "more\n" * 2000
    ),
    "lists.jsonl": "\n".join(LISTS),
    "one array.json": "[\n" + "\n,".join(OBJECTS) + "\n]",
}


@pytest.mark.parametrize("name", CUT_WITH_CARE)
def test_no_cut_loses_a_record(tmp_path, name):
    (path := tmp_path / name).write_text(CUT_WITH_CARE[name])
    columns = "1,2" if name == "lists.jsonl" else "user,item"
    read = load_split(path, Hints(columns=columns, header=True, strict=True))
    assert isinstance(read, Records) == (name == "one array.json")
    found = read.to_frame() if isinstance(read, Records) else rejoined(read)
    expected = pd.DataFrame(ROWS).astype(str).values.tolist()
    assert sorted(found[["user", "item"]].values.tolist()) == sorted(expected)
    assert not read.provenance.reading.dropped


def test_an_open_quote_is_refused_with_its_line(tmp_path):
    rows = [f"u{number},jazz" for number in range(900)]
    rows[700] = 'ann,"jazz'
    (path := tmp_path / "t.csv").write_text("\n".join(["user,item", *rows]))
    with pytest.raises(InputError, match="a quote is not closed") as refusal:
        load_split(path, Hints(strict=True))
    above, line = str(refusal.value).split("its first ")[1].split(":")[0].split(" lines, line ")
    assert int(above) + int(line) == 702


@pytest.mark.parametrize("layout", ["wide", "lists"])
def test_a_row_for_each_user_is_read_whole(tmp_path, layout):
    rows = [f"u{number},1,2" for number in range(900)]
    (path := tmp_path / "t.csv").write_text("\n".join(["user,a,b", *rows]))
    assert len(load_split(path, Hints(layout=layout, header=True, strict=True))) == 1800


def test_parts_have_no_name_on_disk_and_only_their_owner_could_open_them(
    frame, tmp_path, monkeypatch
):
    monkeypatch.setattr(tempfile, "tempdir", str(scratch := tmp_path / "scratch"))
    scratch.mkdir()
    frame.to_parquet(tmp_path / "t.parquet")
    split = load_split(tmp_path / "t.parquet", strictly())
    file = os.fstat(split.parts._file.fileno())
    assert file.st_size > 0 and file.st_nlink == 0 and stat.S_IMODE(file.st_mode) == 0o600
    assert not list(scratch.iterdir())


def test_a_person_who_does_not_fit_in_memory_is_refused(tmp_path, monkeypatch):
    monkeypatch.setenv("NETGAME_MEMORY_GB", "0.0001")
    pd.DataFrame({"user": 1, "item": range(900)}).to_parquet(tmp_path / "t.parquet")
    with pytest.raises(TooLargeError, match="the largest part"):
        load_split(tmp_path / "t.parquet", Hints(strict=True))


@pytest.mark.parametrize("alphabet", ["0019", "01aZ", "01eE+-.", "NULnul_@", "1.,0 '#\u00a0"])
def test_ids_read_all_at_once_are_those_read_one_by_one(alphabet):
    random = np.random.default_rng(0)
    table, hints = table_of("t", "text", None, [["a", "b"]]), Hints(strict=True)
    for _ in range(15):
        texts = ["".join(random.choice(list(alphabet), random.integers(1, 6))) for _ in range(4)]
        texts += list(random.choice(["NULL", "1e-01", "9" * 19, "1e5", "7", "7", "7", "7"], 1))
        ids = [None if is_no_id(t) or is_spoilt(t) else as_written([t], "t")[0] for t in texts]
        cells = pd.Series([*texts, None], dtype="str")
        assert normalised_ids(cells, table, hints).to_pylist() == [*ids, None]
        column = IdColumn.of(cells, table, hints)
        places, found = column.numbered(column.has_id, table)
        ids = [one for one in ids if one is not None]
        assert list(found[places[column.has_id]]) == ids
        assert list(found) == list(encode(ids, "id")[1])
