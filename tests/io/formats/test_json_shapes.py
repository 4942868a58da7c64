"""One JSON object can hold a table in several shapes. None may be taken for a list of users."""

import json

import pandas as pd
import pytest

import netgame as ng

RECORDS = pd.DataFrame({"user": ["a", "a", "b"], "item": ["x", "y", "x"], "value": [1, 2.5, 3]})
SHAPES = {
    "columns as lists": json.dumps(RECORDS.to_dict("list")),
    "columns by row number": RECORDS.to_json(orient="columns"),
    "split": RECORDS.to_json(orient="split"),
    "records in a wrapper": json.dumps({"count": 3, "results": RECORDS.to_dict("records")}),
}


@pytest.mark.parametrize("strict", [False, True])
@pytest.mark.parametrize("shape", SHAPES)
def test_an_object_gives_its_records(tmp_path, shape, strict):
    (path := tmp_path / "table.json").write_text(SHAPES[shape], encoding="utf-8")
    read = ng.read_records(path, columns="user,item,value" if strict else None, strict=strict)
    assert read.to_frame().values.tolist() == RECORDS.values.tolist()


def test_lists_of_one_length_could_be_values_or_items(tmp_path):
    (path := tmp_path / "table.json").write_text('{"a": [4, 7], "b": [7, 9]}', encoding="utf-8")
    with pytest.raises(ng.InputError, match="could be ids or values"):
        ng.read_actions(path)
    assert ng.read_actions(path, layout="wide").to_numpy().tolist() == [[4, 7], [7, 9]]
    assert ng.read_actions(path, layout="long").to_numpy().tolist() == [[1, 1, 0], [0, 1, 1]]
