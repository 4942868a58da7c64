"""Public facts about the items: how they are read, and what a plan and a card get of them."""

import pandas as pd
import pytest

import netgame as ng
from netgame.io.item_table import read_item_table
from netgame.privacy.id_lists import ItemTable
from netgame.privacy.request import Request

VENUES = pd.DataFrame({"venue": ["b", 10, 9], "area": ["north ", None, "007"]})
VISITS = pd.DataFrame({"user": ["ann", "bob"], "item": ["b", "unlisted"]})


def test_a_file_and_a_frame_give_text_in_the_catalogues_order(tmp_path):
    VENUES.to_csv(tmp_path / "plain.csv", index=False)
    VENUES.to_csv(tmp_path / "numbered.csv")
    for source in (VENUES, VENUES.set_index("venue"), *tmp_path.iterdir()):
        about = ItemTable.given(source, None, None)
        request = Request.of(ng.read_records(VISITS), None, None, False, about)
        facts = request.facts
        assert facts.item_table.index.tolist() == request.items.tolist() == ["9", "10", "b"]
        assert facts.item_table[facts.item_group].tolist() == ["007", "", "north"]


def test_among_several_columns_the_group_is_the_named_one():
    wider = VENUES.assign(kind="bar")
    assert ItemTable.given(wider, None, None).group is None
    assert ItemTable.given(wider, "kind", None).group == "kind"


def test_it_is_the_catalogue_and_the_card_takes_it_to_be_public():
    card = ng.release(VISITS, ng.Totals(epsilon=1, delta=1e-6), item_table=VENUES).card
    assert (card.ids, card.items) == ("listed", 3)
    assert any("item table" in line and "public" in line for line in card.not_protected)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"item_group": "area"}, "Give that too"),
        ({"item_table": VENUES, "items": ["b"]}, "is the catalogue already"),
        ({"item_table": VENUES, "item_group": "city"}, "no such column.*'area'"),
        ({"item_table": pd.concat([VENUES, VENUES], ignore_index=True)}, "'b' already has a row"),
    ],
)
def test_faulty_arguments_are_refused(arguments, message):
    with pytest.raises(ng.InputError, match=message):
        ng.release(VISITS, ng.Totals(epsilon=1, delta=1e-6), **arguments)


def test_a_file_without_a_header_is_refused(tmp_path):
    (tmp_path / "bare.csv").write_text("1,north\n2,south\n")
    with pytest.raises(ng.InputError, match="Give a header"):
        read_item_table(tmp_path / "bare.csv")


def test_facts_that_look_the_same_are_one_and_near_ones_are_pointed_out(caplog):
    areas = ["São Paulo", "Sa\u0303o\u00a0Paulo", "SÃO PAULO"]
    table = read_item_table(pd.DataFrame({"venue": range(3), "area": areas}))
    assert table.area.tolist() == ["São Paulo", "São Paulo", "SÃO PAULO"]
    assert "'São Paulo' and 'SÃO PAULO' are read as two" in caplog.text
