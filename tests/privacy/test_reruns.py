import json
import shutil
import threading
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import netgame as ng
from netgame.privacy import release as releasing
from netgame.privacy.id_lists import ItemTable
from netgame.privacy.publish import Output
from netgame.privacy.release import Terms
from netgame.privacy.request import Request
from netgame.privacy.reruns import origin_of, row_sum

ROWS = ["ann,x,1", "bob,y,2", "cy,x,3", "cy,y,4"]
USERS, ITEMS = ["ann", "bob", "cy", "dee"], ["x", "y"]


def table(rows=ROWS):
    users, items, values = zip(*(row.split(",") for row in rows), strict=True)
    return ng.Records.from_columns(users, items, map(float, values))


@pytest.fixture
def book(netgame, monkeypatch):
    monkeypatch.setattr("os.fsync", lambda _: None)
    return ng.Ledger.create("b.json", epsilon=20)


def run(out, rows=ROWS, label="May", epsilon=9, format="csv", **more):
    more = {"users": USERS, "items": ITEMS, "ledger": ng.Ledger("b.json"), "label": label} | more
    output = out and Output(out, format)
    return releasing.make_release(
        table(rows), Terms(ng.Reassign(epsilon=epsilon), output=output, **more)
    )


def files(folder):
    return {file.name: file.read_bytes() for file in Path(folder).iterdir()}


def test_a_rerun_draws_nothing_costs_nothing_and_gives_the_same_bytes(netgame, book, monkeypatch):
    command = (
        "release actions t.csv --mechanism reassign --epsilon 20 --ids-are-public --pseudonyms"
    )
    command = [*command.split(), "--ledger=b.json", "--label=May", "--out"]
    Path("t.csv").write_text("\n".join(["user,item,value", *ROWS]))
    first = netgame(*command, "first")
    monkeypatch.setattr(releasing, "_prepare", None)
    Path("t.csv").write_text("\n".join(["user,item,value", *ROWS[::-1]]))
    again = netgame(*command, "second")
    assert again.code == 0 and "Gave back" in again.out and "nothing was charged" in again.err
    assert files("first") == files("second") and len(book.read().charges) == 1
    assert Path("first.key.csv").read_bytes() == Path("second.key.csv").read_bytes()
    fingerprint = book.read().charges[0].origin.fingerprint
    shown = first, again, netgame("ledger", "show", "b.json", "--json"), files("first"), book.read()
    assert fingerprint in book.path.read_text() and fingerprint not in repr(shown)


def test_a_rerun_finds_the_bytes_in_place_moved_or_in_a_copy(book):
    run("first")
    before = files("first")
    assert run("first").is_rerun
    shutil.move("first", "moved")
    assert run("moved").is_rerun and run("copy").is_rerun
    shutil.rmtree("moved")
    assert run("last").is_rerun and files("last") == before and len(book.read().charges) == 1


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"rows": ROWS[1:]}, "another input"),
        ({"rows": [*ROWS[:2], "cy,x,4", "cy,y,3"]}, "another input"),
        ({"users": [*USERS, "eve"]}, "another input"),
        ({"epsilon": 2, "rows": ROWS[1:]}, "epsilon was 9.0, and is now 2.0"),
        ({"pseudonyms": True}, "pseudonyms was not given"),
        ({"format": "parquet"}, "saved as csv"),
    ],
)
def test_the_same_label_for_anything_else_is_refused_and_leaves_no_trace(book, changes, words):
    run("first")
    before = book.path.read_bytes()
    with pytest.raises(ng.InputError, match=words):
        run("second", **changes)
    assert book.path.read_bytes() == before
    assert {path.name for path in Path().iterdir()} <= {"b.json", "first", ".b.json.lock"}


@pytest.mark.parametrize("label", ["June", None])
def test_an_unchanged_input_is_charged_under_a_new_label_or_none(book, label):
    run("first", label=label and "May")
    assert not run("second", label=label).is_rerun and book.read().spent.epsilon == 18
    if label:
        assert len({charge.origin.fingerprint for charge in book.read().charges}) == 2


@pytest.mark.parametrize("name", ["release.csv", "card.json"])
def test_edited_bytes_are_never_given_back(book, caplog, name):
    run("first")
    with Path("first", name).open("a") as stream:
        stream.write("\n")
    with pytest.raises(ng.InputError, match="already holds a release"):
        run("first")
    asked = []
    assert not run("second", confirm=lambda: asked.append(len(book.read().charges))).is_rerun
    assert asked == [1] and "cannot be given back" in caplog.text
    assert run("third").is_rerun and files("third") == files("second")
    assert len(book.read().charges) == 2


def test_python_gives_back_what_it_saved_and_charges_for_what_it_did_not(book):
    run(None)
    saved = ng.write_release(run(None), "first")
    for folder in ("first", "second"):
        again = ng.write_release(run(None), folder)
        assert again.is_rerun and again.card == saved.card
    assert files("first") == files("second") and len(book.read().charges) == 2


def test_a_lost_key_does_not_lose_the_release(book, caplog):
    run("first", pseudonyms=True)
    Path("first.key.csv").write_text("user,pseudonym\nann,p0\n")
    again = run("second", pseudonyms=True)
    assert again.is_rerun and again.key is None and "lost or changed" in caplog.text
    assert not Path("second.key.csv").exists()


def test_a_run_that_starts_between_the_charge_and_the_files_waits_for_them(book, monkeypatch):
    waiting, write = threading.Event(), Output.write
    second = threading.Thread(target=run, args=["second"])

    def overtaken(*arguments):
        monkeypatch.setattr(Output, "write", write)
        monkeypatch.setattr("netgame.io.locks.time.sleep", lambda _: waiting.set())
        second.start()
        assert waiting.wait(20)
        return write(*arguments)

    monkeypatch.setattr(Output, "write", overtaken)
    run("first")
    second.join()
    assert files("first") == files("second") and len(book.read().charges) == 1


def test_the_sums_of_an_inputs_parts_add_up():
    assert (row_sum(table(ROWS[:1])) + row_sum(table(ROWS[1:]))) % 2**64 == row_sum(table())
    timed = [
        ng.Records(**vars(table()) | {"times": np.array(order)})
        for order in ([1, 2, 3, 4], [1, 2, 4, 3])
    ]
    ties = [ng.Graph.from_edges("ac", ends) for ends in ("bd", "db")]
    others = [*timed, *ties, table(), table(ROWS * 2), table(ROWS + ROWS[:1] * 2)]
    assert len(set(map(row_sum, others))) == len(others)


def test_a_game_with_another_beta_or_tie_is_another_input():
    def fingerprint(ends, beta):
        graph = ng.Graph.from_edges("ac", ends)
        game = ng.QuadraticGame(graph, ng.Actions(np.ones((4, 1)), list("abcd"), ["x"]), beta)
        request = Request.of(game, None, None, False)
        return origin_of("May", request, ng.Direct(epsilon=1), False, None).fingerprint

    games = [("bd", 0.1), ("bd", 0.1), ("db", 0.1), ("bd", 0.2)]
    assert len({fingerprint(*game) for game in games}) == 3


def test_an_array_is_given_back_with_its_labels(book):
    direct = ng.Direct(
        unit="entry", epsilon=9, noise="laplace", bounds=ng.Bounds(value_min=0, value_max=5)
    )
    for folder in ("first", "second"):
        made = ng.release(table(), direct, ids_are_public=True, ledger=book, label="May")
        ng.write_release(made, folder, format="npy")
    assert files("first") == files("second") and "release.labels.json" in files("second")


def test_another_fact_in_the_item_table_is_another_input(book):
    def facts(*areas):
        frame = pd.DataFrame({"item": ITEMS, "area": areas})
        return {"items": None, "item_table": ItemTable.given(frame, None, None)}

    run("first", **facts("north", "south"))
    assert run("first", **facts("north", "south")).is_rerun
    with pytest.raises(ng.InputError, match="another input"):
        run("second", **facts("south", "north"))


def test_a_release_without_a_guarantee_is_recorded_once_and_costs_nothing(netgame, book, caplog):
    for folder in ("first", "second"):
        made = ng.release(table(), ng.Trim(keep_records=1), ledger=book, label="sample")
        ng.write_release(made, folder)
    shown = netgame("ledger", "show", "b.json", "--json").json
    assert [one["label"] for one in shown["unguaranteed"]] == ["sample"]
    assert shown["spent"]["epsilon"] == 0 and shown["unit"] is None
    assert "budget does not cover it" in caplog.text and files("first") == files("second")


def test_a_reused_key_keeps_each_pseudonym_and_never_hands_one_on(netgame, book):
    first = run("first", ledger=None, label=None, pseudonyms=True).key
    Path("t.csv").write_text("\n".join(["user,item,value", *ROWS[1:], "eve,x,5"]))
    command = "release actions t.csv --mechanism trim --keep-records 9 --reuse-key first.key.csv"
    outcome = netgame(*command.split(), "--out", "second")
    key = ng.read_release("second", key="second.key.csv").key
    assert key[USERS].tolist() == first[USERS].tolist() and key["eve"] not in first.tolist()
    rows = pd.read_csv("second/release.csv")
    assert rows.value[rows.user == first["cy"]].tolist() == [3, 4]
    caveats = json.loads(Path("second/card.json").read_text())["not_protected"]
    assert "can join them" in outcome.err and "can join them" in caveats[-1]


@pytest.mark.parametrize(
    ("key", "words"),
    [
        ({"ann": "Ann Lee"}, "no key that netgame made"),
        ({"ann": "p1", "bob": "p1"}, "no two alike"),
        ({"zed": "p1"}, "none of this release's users"),
    ],
)
def test_a_wrong_key_is_refused_for_free(book, key, words):
    with pytest.raises(ng.InputError, match=words):
        run("out", reuse_key=pd.Series(key))
    assert not book.read().charges


def test_a_dry_run_foresees_a_rerun_and_prints_a_command_that_is_one(netgame, book):
    Path("t.csv").write_text("\n".join(["user,item,value", *ROWS]))
    command = "release actions t.csv --mechanism reassign --epsilon 20 --ids-are-public"
    command = [*command.split(), "--ledger=b.json", "--label=May", "--out=first"]

    def foreseen():
        options = netgame(*command, "--dry-run", "--json").json["options"]
        return next(one for one in options if one["mechanism"] == "reassign")

    netgame(*command)
    option = foreseen()
    assert option["rerun"] and option["ledger_refusal"] is None
    assert "Gave back" in netgame(*option["command"].split()[1:]).out
    shutil.rmtree("first")
    assert "This release costs" in foreseen()["ledger_refusal"]
    Path("t.csv").write_text("\n".join(["user,item,value", *ROWS[1:]]))
    assert "another input" in foreseen()["ledger_refusal"]


def test_a_key_in_memory_is_saved_though_its_first_file_has_gone(book):
    key = run("first", pseudonyms=True).key
    again = run(None, pseudonyms=True)
    Path("first.key.csv").unlink()
    ng.write_release(again, "second")
    assert ng.read_release("second", key="second.key.csv").key.to_dict() == key.to_dict()


def test_a_label_without_a_ledger_at_its_path_is_refused(book):
    with pytest.raises(ng.InputError, match="no ledger"):
        run("out", ledger=ng.Ledger("b.json/inside"))


def test_the_owner_is_asked_before_the_last_delta_strands_epsilon(netgame, caplog):
    book, asked = ng.Ledger.create("b.json", epsilon=30, delta=2e-6), []

    def month():
        totals = ng.Totals(epsilon=9, delta=1e-6)
        releasing.make_release(
            table(),
            Terms(totals, ledger=book, confirm=lambda: asked.append(len(book.read().charges))),
        )

    month()
    month()
    assert asked == [1] and "epsilon 12, could never be spent" in caplog.text
    with pytest.raises(ng.BudgetError, match="used up"):
        month()
