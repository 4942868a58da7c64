import ast
import gzip
import io
import logging
import re
import subprocess
import sys

import numpy as np
import pytest
from scipy import sparse

from netgame import InputError, TooLargeError
from netgame.io.graphs import read_graph
from netgame.io.ids import read_ids
from netgame.io.tables import read_actions, read_records

CLEAN = "user,item,value\n007,x,1.5\n007,é,2\nNA,x,3\n"
CELLS = [["007", "x", 1.5], ["007", "é", 2.0], ["NA", "x", 3.0]]
RECORDS = [f'{{"user_id": "{user}", "stars": {v}, "business_id": "{i}"}}' for user, i, v in CELLS]
SAME = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", " | "),
    "spaces": CLEAN.replace(",", "   "),
    "double colons": CLEAN.replace(",", "::"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "spaces and decimal commas": "007 x 1,5\n007 é 2,0\nNA x 3,0\n",
    "no header": CLEAN.split("\n", 1)[1],
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "blank rows": CLEAN.replace("\n", "\n\n,,\n"),
    "trailing commas": CLEAN.replace("\n", ",\n"),
    "titles": "Ratings, all users\nExported today,,\n\n" + CLEAN,
    "comments": "# a, b\n" + CLEAN + "#end\n",
    "commented header": "# item user value\nx 007 1.5\né 007 2\nx NA 3\n",
    "joined files": CLEAN.replace("NA", "user,item,value\nNA"),
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "cp1252": CLEAN.encode("cp1252"),
    "gzip": gzip.compress(CLEAN.encode()),
    "names": ',Stars,text,Item ID,USER_ID\n0,3,"a,\n# b",x,NA\n1,2,,é,007\n2,1.5,c,x,007\n',
    "wide": "user,é,x\nNA,0,3\n007,2,1.5\n",
    "wide from pandas": ",x,é\n007,1.5,2\nNA,3,0\n",
    "wide with row numbers": ",user,x,é\n0,007,1.5,2\n1,NA,3,0\n",
    "wide with ids last": "x,é,user\n1.5,2,007\n3,0,NA\n",
    "wide with totals": "user,é,x,Total\nNA,0,3,3\n007,2,1.5,3.5\nGrand Total,2,4.5,6.5\n",
    "long with a total": CLEAN + "Total,,6.5\n",
    "header case": CLEAN.replace("user,item,value", "USER , Item,VALUE"),
    "separate accents": CLEAN.replace("é", "e\u0301"),
    "code fence": f"```csv\n{CLEAN}```\n",
    "json lines": "\n".join(RECORDS),
    "json array": f"[{','.join(RECORDS)}]",
    "json columns": '{"user": ["007", "007", "NA"], "item": ["x", "é", "x"], "value": [1.5, 2, 3]}',
    "json objects": '{"007": {"x": 1.5, "é": 2}, "NA": {"x": 3}}',
}


def cells(path, **hints):
    return read_actions(path, **hints).to_records().values.tolist()


@pytest.mark.parametrize("form", SAME)
def test_every_form_gives_the_same_table(saved, form):
    assert cells(saved(SAME[form])) == CELLS


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("user,item,value\n", "is empty"),
        ("a\nb\n", "line 1: found one column"),
        (CLEAN + "b,x\n", "line 5: found 2 cell"),
        (CLEAN + "b,x,1,2\n", "line 5: found 4 cell"),
        ("1,2\n1,3,4\n1,4,5\n", "line 2: found 3 cell"),
        ("user,item\n1,3,4\n1,4,5\n", "line 2: found 3 cell"),
        (CLEAN + "\nb,x,NaN\n", "line 6, column 'value': the value is 'NaN'"),
        (CLEAN + "b,x,\n", "line 5, column 'value': the value is empty"),
        (CLEAN + "b,x,many\n", "line 5, column 'value': 'many' is not"),
        (CLEAN + '"b,x,1\n"c,x,2\n', "line 5: a quote is not closed"),
        ("user,x,y\na,1,2\nb,3,\n", "line 3, column 'y': the value is empty"),
        ("user,x,y\na,1,2\nb,3?,4\n", "line 3, column 'x'.*not a finite number"),
        ("user,x,y,z\na,1,2,ok\n", "line 2, column 'z'.*remove it"),
        ("user,x,x\na,1,2\n", "two columns are named 'x'"),
        ("user,value\na,1\na,2\n", "line 3: user 'a' already has a row"),
        ("user,item,rating,count\na,x,1,2\n", "which column holds the values.*columns="),
        ("1 2 3 4\n1 3 4 5\n", "columns=.*layout="),
        ("user,beer,rating\n1,2,3\n2,3,4\n", "columns=.*layout="),
        ("ann,3\nbob,5\n", "columns=.*layout="),
        ("ann,jazz\nbob,pop\n", "line 1.*header=True or header=False"),
        ("user;item;value\na;x;1,234\n", "line 2.*1234 or 1.234.*decimal="),
        ("user;item;value\na;x;1.234\n", "line 2.*decimal="),
        (RECORDS[0] + "\n{oops\n", "line 2: not valid JSON"),
        ('{"a": ["x"], "a": ["y"]}', "'a' appears twice"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-9], "damaged gzip"),
        (b"\x00\x01\x02", "not text"),
        ("%%MatrixMarket matrix coordinate real general\n2 2 1\n1 1 3,5\n", "line 3"),
        ("user,x,y\na,1,2\nTotal,5,2\n", "row 'Total'.*not the sum.*apostrophe"),
        ('{"ann": [1, 0]}', "layout=.long. for ids, or layout=.wide"),
        (CLEAN + "1.23457E+11,x,1\n", "rounded or lost"),
        (CLEAN + "#N/A,x,1\n", "rounded or lost"),
        ("graph [ node [ id 1 ] ]", "is a graph"),
    ],
)
def test_bad_and_ambiguous_files_are_refused_by_place(saved, content, message):
    with pytest.raises(InputError, match=rf"table\.txt.*({message})"):
        read_actions(saved(content))


@pytest.mark.parametrize("row", ["9,9", "9,9,9,9", "9,9,9,9,9", "9,9,", '9,"9,9'])
def test_a_bad_row_is_found_far_below_the_opening(saved, row):
    with pytest.raises(InputError, match="line 3001"):
        read_actions(saved("1,2,3\n" * 3000 + row + "\n" + "1,2,3\n" * 5))


@pytest.mark.parametrize(
    ("content", "hints", "expected"),
    [
        ("1 2 3 4\n", {"columns": "2,1,4"}, [["2", "1", 4]]),
        ("p,q,r\na,x,2\n", {"columns": ["Q", 1]}, [["x", "a", 1]]),
        ("ann,3\nbob,5\n", {"layout": "wide"}, [["ann", "0", 3], ["bob", "0", 5]]),
        ("0 3\n5 0\n", {"layout": "matrix"}, [["0", "1", 3], ["1", "0", 5]]),
        ("ann,jazz\nbob,pop\n", {"header": True}, [["bob", "pop", 1]]),
        ("ann,jazz\n", {"header": False}, [["ann", "jazz", 1]]),
        ("user;item;value\na;x;1,234\n", {"decimal": "point"}, [["a", "x", 1234]]),
        ("user;item;value\na;x;1,234\n", {"decimal": "comma"}, [["a", "x", 1.234]]),
        ("user;item;value\na;x;1.234\na;y;2,5\n", {}, [["a", "x", 1234], ["a", "y", 2.5]]),
        ("user,item\n1.0000000e+001,12.0\n", {}, [["10", "12", 1]]),
        ("user,item\n#a,'Til\n", {}, [["#a", "'Til", 1]]),
        ("user1,item1,2\nuser1,item2,3\n", {}, [["user1", "item1", 2], ["user1", "item2", 3]]),
        ("a,x\na,y\nuser,song\n", {}, [["a", "x", 1], ["a", "y", 1], ["user", "song", 1]]),
        (
            "user,item\n12.0,x\n12,y\nb,1e+05\n",
            {},
            [["12", "x", 1], ["12", "y", 1], ["b", "100000", 1]],
        ),
        ("user;item\n1.000;1\u00a0001\n", {}, [["1.000", "1001", 1]]),
        ('{"ann": [1, 0]}', {"layout": "wide"}, [["ann", "0", 1]]),
        ('{"ann": [1, 0]}', {"layout": "long"}, [["ann", "0", 1], ["ann", "1", 1]]),
        ('{"ann": ["7"]}', {}, [["ann", "7", 1]]),
        ("a,x,1\na,x,2\n", {"repeats": "sum"}, [["a", "x", 3]]),
    ],
)
def test_meaning_of_small_files(saved, content, hints, expected):
    assert cells(saved(content), **hints) == expected


@pytest.mark.parametrize(
    ("content", "read"),
    [
        ("user;item;value\na;x;1,234\n", read_actions),
        ("ann,jazz\nbob,pop\ncy,folk\n", read_graph),
        ('{"ann": [1, 0]}', read_actions),
        ("0 1 1\n1 0 0\n1 0 0\n", read_graph),
        ("user,item,date\na,x,01/02/2024\n", read_records),
        ('user,item,note\na,x,"one\nb,y,two"\n', read_records),
    ],
)
def test_each_setting_that_a_refusal_offers_reads_the_file(saved, content, read):
    with pytest.raises(InputError) as refusal:
        read(path := saved(content))
    offers = re.findall(r'(\w+)=("[a-z-]+"|True|False)', str(refusal.value))
    assert offers and "--" not in str(refusal.value).replace(str(path), "")
    for name, value in offers:
        assert len(read(path, **{name: ast.literal_eval(value)}).users)


def test_reading_and_refusing_load_no_library_of_another_format(saved):
    code = (
        "import contextlib, sys, netgame as ng\n"
        "ng.read_actions(sys.argv[1]), ng.read_graph(sys.argv[1])\n"
        "with contextlib.suppress(ng.InputError): ng.read_actions(sys.argv[2])\n"
        "print({'jax', 'networkx', 'openpyxl', 'duckdb', 'scipy.stats'} & set(sys.modules))"
    )
    command = [sys.executable, "-c", code, saved(CLEAN), saved(b"%PDF-1.7", "t.csv")]
    assert subprocess.check_output(command, text=True) == "set()\n"


def test_records_keep_repeats(saved):
    assert read_records(saved("a,x,1\na,x,2\n")).values.tolist() == [1, 2]
    assert read_records(saved("user,x,y\na,0,2\n")).values.tolist() == [2]


def test_json_lists_keep_users_without_items(saved):
    actions = read_actions(saved('{"10": ["x", "y"], "9": []}'))
    assert list(actions.users) == ["9", "10"]
    assert actions.to_numpy().tolist() == [[0, 0], [1, 1]]


def test_bare_arrays_are_positional_and_pickles_are_refused(tmp_path, saved):
    np.save(tmp_path / "a.npy", np.eye(3))
    sparse.save_npz(tmp_path / "b.npz", sparse.eye_array(3, format="csr"))
    for name in ("a.npy", "b.npz"):
        actions = read_actions(tmp_path / name)
        assert actions.positional
        assert np.array_equal(actions.to_numpy(), np.eye(3))
    np.save(pickled := io.BytesIO(), np.array([{}], dtype=object))
    with pytest.raises(InputError, match="never loads"):
        read_actions(saved(pickled.getvalue()))


def test_one_notice_says_what_was_understood(saved, caplog):
    with caplog.at_level(logging.INFO, "netgame"):
        read_actions(saved(CLEAN))
    (notice,) = caplog.messages
    assert "values in column 'value'): 2 users, 2 items, 3 filled cells" in notice


def test_a_file_beyond_the_memory_budget_is_refused(saved, monkeypatch):
    monkeypatch.setenv("NETGAME_MEMORY_GB", "0.001")
    with pytest.raises(TooLargeError, match="Keep fewer"):
        read_actions(saved(gzip.compress(b"1,2,3\n" * 500_000)))


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("", []),
        ("User_ID\r\n b, c \r\n\r\n007\r\n007", ["007", "b, c"]),
        ("user1\n", ["user1"]),
        ("Members of the club,,\n,,\nuser_id,,\nann,,\n7.0,,\n", ["7", "ann"]),
        ("Our members;\n;\nann;\nbob;\n", ["ann", "bob"]),
        ("jazz\nWait;\n,pop\n", [",pop", "Wait;", "jazz"]),
        ("Wait;\n", ["Wait;"]),
        (",jazz,,\n,Wait;,,\n", ["Wait;", "jazz"]),
        ("ann,\nbob,\ncy\n", ["ann", "bob", "cy"]),
        ("sep=;\nName;User ID\nAnn Lee;a\n", ["a"]),
        (",user\n0,ann\n1,bob\n", ["ann", "bob"]),
        ("ann\nname\nbob\n", ["ann", "bob", "name"]),
        ("Ann Lee\n\nBo Yu\n", ["Ann Lee", "Bo Yu"]),
    ],
)
def test_id_lists(saved, content, expected):
    assert list(read_ids(saved(content))) == expected


@pytest.mark.parametrize("content", ["user,item\na,x\n", '["ann", "bob"]'])
def test_other_files_do_not_pass_for_id_lists(saved, content):
    with pytest.raises(InputError, match=r"several columns|not a list of ids"):
        read_ids(saved(content))


@pytest.mark.parametrize(
    ("table", "graph", "columns", "counts"),
    [
        ("lastfm/user_artists.dat", "user_friends.dat", None, (1892, 17632, 92834, 12717)),
        ("filmtrust/ratings.txt", "trust.txt", None, (1508, 2071, 35494, 1126)),
        ("ciao/rating.txt", "trust.txt", "1,2,4", (2248, 16861, 35835, 40122)),
        ("deezer_ro/RO_genres.json", "RO_edges.csv", None, (41773, 84, 252132, 125826)),
    ],
)
def test_public_data_sets_load_as_they_are(data, table, graph, columns, counts):
    actions = read_actions(data / table, columns=columns)
    ties = read_graph((data / table).with_name(graph)).aligned(actions.users)
    assert (*actions.shape, actions.entries, ties.tie_count) == counts


@pytest.mark.parametrize(
    ("encoding", "message"), [("utf-8", "not text in utf-8"), ("utf-9", "cannot be 'utf-9'")]
)
def test_a_named_encoding_is_never_fallen_back_from(saved, encoding, message):
    with pytest.raises(InputError, match=message):
        read_actions(saved(CLEAN.encode("cp1252")), encoding=encoding)
    assert cells(saved(CLEAN.encode("mac-roman")), encoding="mac-roman") == CELLS


def test_a_record_longer_than_a_block_is_read_with_the_others(saved):
    text = f"user,item,note\nann,x,ok\nbob,y,{'long ' * 1_000_000}\ncy,x,ok\n"
    assert list(read_records(saved(text), strict=True).users) == ["ann", "bob", "cy"]
