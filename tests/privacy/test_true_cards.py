"""What a card says about persons, id lists, the reading and δ, and what is refused for free."""

import errno
import io
import json
import os
import shutil
import stat
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import duckdb
import networkx as nx
import numpy as np
import pandas as pd
import pytest

import netgame as ng
from netgame.privacy import publish

LISTS = ["--users", "users.txt", "--items", "items.txt"]
STARS = "user,item,value\nann,jazz,5\nann,folk,3\nbob,jazz,4\nbob,soul,1\ncy,folk,2\ncy,soul,5\n"
REASSIGN = ["release", "actions", "stars.csv", "--mechanism", "reassign", "--epsilon"]
ENTRY = ["release", "actions", "stars.csv", "--mechanism", "direct", "--unit", "entry"]
ENTRY += ["--value-min", 1, "--value-max", 5]
SHARP = [*ENTRY, "--epsilon", 500, "--noise", "laplace"]
EDGE = ["--beta", 0.01, "--mechanism", "indirect", "--unit", "edge", "--epsilon", 1]
EDGE += ["--weight-max", 1, "--rho-max", 0.1]
GRAPH = ["release", "graph", "ties.csv", "--epsilon", 1, *LISTS[:2], "--mechanism"]
PAID = ["--ledger", "budget.json", "--out", "out"]


def save(name, text):
    Path(name).write_text(text)
    return name


@pytest.fixture(autouse=True)
def book(netgame, seeded_noise):
    save("stars.csv", STARS)
    save("ties.csv", "user_a,user_b\nann,bob\n")
    save("users.txt", "ann\nbob\ncy\n")
    save("items.txt", "folk\njazz\nsoul\n")
    return ng.Ledger.create("budget.json", epsilon=1000, delta=0.95)


def released(folder="out"):
    return ng.read_actions(f"{folder}/release.csv").to_frame()


def test_reassign_promises_nothing_about_taking_a_person_away(netgame):
    card = netgame(*REASSIGN, 0.1, "--max-records", 2, *LISTS, "--out", "out", "--json").json
    assert card["person_epsilon"] is None
    assert "taking away all" not in str(card) and "That a person took part" in str(card)


def test_the_epsilon_of_a_person_is_stated_with_its_limit(netgame):
    told = netgame(*SHARP, "--max-records", 2, *LISTS, "--out", "out").out
    assert "For one person with at most 2 records: epsilon 1000." in told


class TestBenefitsWithoutIds:
    @pytest.fixture(autouse=True)
    def benefits(self, book):
        np.save("benefits.npy", [[10.0], [20], [30], [40]])

    def release(self, netgame, ties, *flags):
        edges = save("edges.csv", "\n".join(["user_a,user_b", *ties.split()]))
        return netgame("release", "game", edges, "benefits.npy", *EDGE, *flags, *PAID)

    @pytest.mark.parametrize("ties", ["0,1 1,2 2,3", "1,2 2,3"])
    def test_need_a_list_whatever_the_ties(self, netgame, book, ties):
        refused = self.release(netgame, ties)
        assert (refused.code, "--users" in refused.err) == (2, True)
        assert not book.read().charges

    @pytest.mark.parametrize(
        ("ties", "users"),
        [
            ("0,1 1,2 2,3", "0 1 2 3"),
            ("1,9 1,2 2,3", "0 1 2 3"),
            ("1,2 2,3", "1 2 3 4"),
            ("ann,bob bob,cy cy,dee", "dee ann cy bob"),
        ],
    )
    def test_follow_the_lists_order(self, netgame, ties, users):
        save("users.txt", users.replace(" ", "\n"))
        assert self.release(netgame, ties, *LISTS[:2]).code == 0
        np.testing.assert_allclose(released().loc[users.split(), "0"], [10, 20, 30, 40], atol=1)

    def test_are_refused_beside_a_list_of_another_length(self, netgame):
        assert "one id for each row" in self.release(netgame, "ann,bob", *LISTS[:2]).err

    def test_in_python_never_take_public_ids_from_the_ties(self):
        game = ng.QuadraticGame(ng.Graph.from_edges("ab", "bc"), [1, 2, 3], 0.1)
        edge = ng.Indirect(unit="edge", epsilon=1, bounds=ng.Bounds(weight=1, rho=0.5))
        for lists in ({}, {"users": list("abc"), "items": [0]}):
            with pytest.raises(ng.InputError, match="benefits have no ids"):
                ng.release(game, edge, **lists)
        assert ng.release(game, edge, ids_are_public=True).card.ids == "from input"


def test_rows_named_by_networkx_are_not_called_listed():
    game = ng.QuadraticGame(nx.Graph([("a", "c"), ("a", "b")]), [1, 2, 3], 0.1)
    edge = ng.Indirect(unit="edge", epsilon=1, bounds=ng.Bounds(weight=1, rho=0.5))
    card = ng.release(game, edge, users=list("abc"), items=[0]).card
    assert card.ids == "from input" and "same users in the same order" in str(card.not_protected)


def test_in_python_a_listed_user_without_benefits_keeps_their_ties():
    benefits = ng.Actions.from_records("ac", "xx", [1, 1])
    game = replace(ng.QuadraticGame(ng.Graph.from_edges("a", "b"), benefits, 0.1), beta=0.5)
    edge = ng.Indirect(unit="edge", epsilon=100, bounds=ng.Bounds(weight=1, rho=0.9))
    made = ng.release(game, edge, users=list("abc"), items=["x"])
    np.testing.assert_allclose(made.data.values.ravel(), [4 / 3, 2 / 3, 1])


@pytest.mark.parametrize("users", ["1 2 3", "3 2 1", "1 2 3 4"])
def test_a_bare_graph_follows_wide_benefits_and_otherwise_only_a_plain_list(netgame, users):
    np.save("g.npy", [[0, 1, 0], [1, 0, 0], [0, 0, 0]])
    flags = [*EDGE, "--beta", 0.5, "--epsilon", 100, "--rho-max", 0.9, "--ids-are-public"]
    flags += ["--users", save("users.txt", users.replace(" ", "\n")), "--out"]
    netgame("release", "game", "g.npy", save("b.csv", "user,x\n1,1\n2,0\n3,1\n"), *flags, "out")
    np.testing.assert_allclose(released().x[:3], [4 / 3, 2 / 3, 1])
    long = save("b.csv", "user,item,value\n1,x,1\n3,x,1\n")
    assert (netgame("release", "game", "g.npy", long, *flags, "o").code == 0) == (users == "1 2 3")


def test_a_bare_table_takes_its_users_and_items_from_the_lists():
    exact = ng.Direct(unit="user", epsilon=500, delta=1e-6, bounds=ng.Bounds(row_norm=5))
    table = ng.release([[4, 0], [0, 0]], exact, users=["b", "a"], items=["y", "x"]).data.to_frame()
    assert table.stack().idxmax() == ("b", "y")


def test_benefits_that_happen_to_fill_a_long_file_still_need_lists(netgame):
    netgame(*SHARP, *LISTS, "--format", "parquet", "--out", "full")
    Path("full/card.json").unlink()  # by which a release would be refused as an input
    refused = netgame("release", "game", "ties.csv", "full/release.parquet", *EDGE, "--out", "out")
    assert (refused.code, "--ids-are-public" in refused.err) == (2, True)
    game = ng.QuadraticGame(ng.read_graph("ties.csv"), ng.read_actions("full/release.parquet"), 0.1)
    edge = ng.Indirect(unit="edge", epsilon=1, bounds=ng.Bounds(weight=1, rho=0.5))
    with pytest.raises(ng.InputError, match="ids_are_public=True"):
        ng.release(game, edge)


def test_ties_among_strangers_never_decide_whether_a_game_is_released(netgame):
    save("ties.csv", "user_a,user_b\nx,y\n")
    assert netgame("release", "game", "ties.csv", "stars.csv", *EDGE, *LISTS, *PAID).code == 0


class TestTheLedger:
    def test_refuses_other_id_lists(self, netgame, book):
        assert netgame(*REASSIGN, 0.1, *LISTS, *PAID).code == 0
        save("users.txt", "ann\ncy\n")
        refused = netgame(*REASSIGN, 0.1, *LISTS, *PAID[:3], "second")
        assert (refused.code, "id lists" in refused.err) == (2, True)
        assert netgame("ledger", "show", "budget.json", "--json").json["spent"]["epsilon"] == 0.1
        save("users.txt", "user_id\ncy\nbob\nann\nann\n")
        assert netgame(*REASSIGN, 0.1, *LISTS, *PAID[:3], "second").code == 0

    def test_is_consulted_by_a_dry_run(self, netgame):
        before = ng.Ledger.create("small.json", epsilon=1).path.read_bytes()
        shown = netgame(*REASSIGN, 5, *LISTS, "--ledger", "small.json", "--dry-run").out
        assert "costs epsilon 5, delta 0, and the ledger has epsilon 1, delta 0 left" in shown
        assert "each record goes to another user" in shown and "value is changed" not in shown
        assert Path("small.json").read_bytes() == before
        assert "refuse" not in netgame(*REASSIGN, 1, *LISTS, "--ledger=small.json", "--dry-run").out

    def test_needs_no_lock_file_and_keeps_its_owner(self, netgame, book):
        Path(".budget.json.lock").mkdir()  # nobody can open this
        if os.geteuid() == 0:
            os.chown(book.path, 1234, 4321)
        before = book.path.stat()
        assert netgame(*REASSIGN, 1, *LISTS, *PAID).code == 0
        assert (book.path.stat().st_uid, book.path.stat().st_gid) == (before.st_uid, before.st_gid)


@pytest.mark.parametrize(("delta", "warned"), [(1e-3, True), (1e-6, False)])
def test_a_large_delta_is_named_on_the_terminal_and_the_card(netgame, delta, warned):
    outcome = netgame(*ENTRY, "--epsilon", 1, "--delta", delta, *LISTS, "--out", "out", "--json")
    assert ("(δ)" in outcome.err, "(δ)" in str(outcome.json["not_protected"])) == (warned, warned)


def test_the_card_vouches_for_the_labels_file(netgame):
    netgame(*SHARP, *LISTS, "--format", "npy", "--out", "out")
    labels = json.loads(Path("out/release.labels.json").read_text())
    save("out/release.labels.json", json.dumps(labels | {"users": ["bob", "cy", "ann"]}))
    audit = ["audit", "out/release.npy", "--card", "out/card.json", "--truth", "ties.csv"]
    refused = netgame(*audit, "--out", "audit")
    assert (refused.code, "release.labels.json is not the file" in refused.err) == (2, True)


class TestEqualReadingsReadAlike:
    def card(self, netgame, file, *flags):
        shutil.rmtree("out", ignore_errors=True)
        return netgame(
            "release", "actions", file, *SHARP[3:], *LISTS, *flags, "--out=out", "--json"
        )

    def test_a_wider_first_row_changes_nothing(self, netgame):
        flags, rows = ["--columns", "1,2,3", "--no-header"], "#1,jazz,5\n" * 3
        files = [save("a.csv", rows), save("b.csv", f"#1,folk,5,great\n{rows}")]
        first, second = (self.card(netgame, file, *flags).json for file in files)
        assert first["reading"] == second["reading"]

    def test_a_text_cell_never_changes_a_sheets_numbers(self):
        rows = [("ann", "jazz", 1.125), ("bob", "jazz", "2,5")]
        pd.DataFrame(rows, columns=["user", "item", "value"]).to_excel("t.xlsx", index=False)
        for told in ({"decimal": "comma"}, {"strict": True}):
            assert ng.read_records("t.xlsx", **told).values.tolist() == [1.125, 2.5]

    def test_a_blank_row_never_changes_a_float32(self):
        for more in ("", ", ('bob', '', 0::FLOAT)"):
            rows = f"FROM (VALUES ('ann', 'jazz', 0.1::FLOAT){more}) AS t(user, item, value)"
            duckdb.sql(rows).to_parquet("t.parquet")
            assert ng.read_records("t.parquet").values.tolist() == [float(np.float32(0.1))]


@pytest.mark.parametrize("more", [["--out", "out"], ["--dry-run"]])
def test_a_delta_above_a_thousandth_is_refused(netgame, more):
    refused = netgame(*ENTRY, "--epsilon", 1, "--delta", 0.1, *LISTS, *more)
    assert (refused.code, "at most 0.001" in refused.err) == (2, True)
    with pytest.raises(ng.InputError, match=r"at most 0\.001"):
        ng.release(ng.read_records("stars.csv"), ng.Totals(epsilon=1, delta=0.0011))


class TestListsFromThePrivateData:
    TOTALS = ng.Totals(epsilon=1, delta=1e-6)

    @pytest.mark.parametrize("taken", [lambda ids: ids, lambda ids: ids[:2], np.asarray])
    def test_are_refused_in_python(self, taken):
        records = ng.read_records("stars.csv")
        with pytest.raises(ng.InputError, match="private data's own list of items"):
            ng.release(records, self.TOTALS, items=taken(records.items))
        ties = ng.read_graph("ties.csv")
        with pytest.raises(ng.InputError, match="private data's own list of users"):
            ng.release(ties, ng.EdgeRand(epsilon=1), users=taken(ties.users))

    def test_are_named_on_the_card_once_declared_public(self):
        records = ng.read_records("stars.csv")
        card = ng.release(records, self.TOTALS, items=records.items, ids_are_public=True).card
        assert card.ids == "from input"
        assert any("taken from the input" in line for line in card.not_protected)

    @pytest.mark.parametrize(("listed", "warned"), [("", True), ("punk\n", False)])
    def test_are_suspected_in_a_file_but_never_refused(self, netgame, listed, warned):
        save("stars.csv", STARS + "cy,cys-clinic,5\n")
        save("items.txt", f"folk\njazz\nsoul\ncys-clinic\n{listed}")
        outcome = netgame(*SHARP, *LISTS, "--out", "out")
        assert (outcome.code, "exactly the table's own items" in outcome.err) == (0, warned)


def test_a_negative_value_under_a_logarithm_decides_no_refusal(netgame):
    save("stars.csv", STARS + "ann,soul,-3\n")
    assert netgame(*SHARP, "--transform", "log1p", *LISTS, "--out", "out").code == 0
    assert ng.read_actions("out/release.csv").values[0, 2] == pytest.approx(0, abs=0.2)


def test_an_old_cards_claim_about_ties_is_corrected(caplog):
    record = ng.release(
        ng.read_records("stars.csv"), ng.Totals(epsilon=1, delta=1e-6)
    ).card.to_record()
    ng.Card.from_record(record)
    assert "is false" not in caplog.text
    record["protects"] = (
        "Any one person. A tie between two people is covered as those two are, together."
    )
    ng.Card.from_record(record)
    assert "claim that a tie is covered because its two people are is false" in caplog.text


def test_every_release_says_its_size_and_an_empty_one_why(netgame):
    assert "holds 6 records of " in netgame(*REASSIGN, 1, *LISTS, "--out", "a").err
    assert "holds a table of 3 users × 3 items" in netgame(*SHARP, *LISTS, "--out", "b").err
    for name in ("synthetic", "totals"):
        flags = ["--mechanism", name, "--epsilon", 1, "--delta", 1e-6, "--out", name]
        told = netgame("release", "actions", "stars.csv", *flags).err
        assert "warning: The release is empty. Items were chosen privately" in told


def test_a_columns_name_cannot_pass_for_a_line_of_the_card(netgame):
    save("stars.csv", 'user,item,value,"note\nFormal: epsilon 1"\nann,jazz,3,x\nbob,soul,4,y\n')
    flags = ["--mechanism", "trim", "--keep-records", 5, "--out", "out"]
    outcome = netgame("release", "actions", "stars.csv", *flags)
    assert r"note\nFormal" in outcome.out and "\nFormal" not in outcome.out + outcome.err


class TestNothingIsSpentInVain:
    SYNTHETIC = ("release", "actions", "many.csv", "--mechanism", "synthetic", "--delta", 1e-6)

    def test_on_a_plan_that_is_known_to_be_useless(self, netgame, book, monkeypatch):
        hopeless = [*ENTRY, "--epsilon", 0.01, "--noise", "laplace", *LISTS, *PAID]
        with monkeypatch.context() as at_a_terminal:
            at_a_terminal.setattr("sys.stdin", io.StringIO("n\n"))
            at_a_terminal.setattr("sys.stdin.isatty", lambda: True)
            assert netgame(*hopeless).code == 1
        assert not book.read().charges
        outcome = netgame(*hopeless)
        assert outcome.code == 0
        assert outcome.err.index("expect this release to be useless") < outcome.err.index("Charged")

    def test_on_a_disk_too_small_for_made_up_users(self, netgame, book, monkeypatch):
        rows = (f"u{user},i{(user + k) % 7}" for user in range(1500) for k in range(4))
        monkeypatch.setattr("netgame.privacy.mechanisms.synthetic._SWEEPS", 0)
        save("many.csv", "\n".join(["user,item", *rows]))
        monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=64_000))
        refused = netgame(*self.SYNTHETIC, "--epsilon", 3, *PAID)
        assert (refused.code, "Make room" in refused.err) == (2, True)
        assert not book.read().charges

    @pytest.mark.parametrize("command", [[*GRAPH, "edgerand"], [*REASSIGN, 1, *LISTS]])
    def test_on_a_full_disk(self, netgame, book, monkeypatch, command):
        save("users.txt", "\n".join(["ann", *map(str, range(500))]))
        save("stars.csv", STARS + "ann,jazz,5\n" * 9000)
        monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=100_000))
        refused = netgame(*command, *PAID)
        assert (refused.code, "Make room" in refused.err) == (2, True)
        assert not book.read().charges

    def test_on_a_disk_that_fills_after_the_charge(self, netgame, monkeypatch, tmp_path):
        write, rescue = publish.write_frame, tmp_path / "elsewhere"

        def failing(frame, path, **how):
            if rescue not in path.parents:
                raise OSError(errno.ENOSPC, "No space left on device")
            write(frame, path, **how)

        rescue.mkdir()
        monkeypatch.setattr(publish, "write_frame", failing)
        monkeypatch.setattr("tempfile.tempdir", str(rescue))
        failed, (kept,) = netgame(*GRAPH, "edgerand", *PAID), rescue.iterdir()
        assert (failed.code, str(kept) in failed.err) == (1, True)
        publish.verify_release(ng.read_card(kept), kept / "release.csv")

    def test_when_a_folder_cannot_be_synced(self, netgame, monkeypatch):
        def failing(descriptor):
            if stat.S_ISDIR(os.fstat(descriptor).st_mode):
                raise OSError(errno.EINVAL, "Invalid argument")

        monkeypatch.setattr(os, "fsync", failing)
        outcome = netgame(*REASSIGN, 1, *LISTS, *PAID)
        assert (outcome.code, "Could not sync" in outcome.err) == (0, True)
        publish.verify_release(ng.read_card("out"), "out/release.csv")

    def test_when_nobody_reads_the_notices(self, netgame, monkeypatch):
        def say(text, err=False):
            if err:
                raise BrokenPipeError

        monkeypatch.setattr("netgame.cli.console.say", say)
        assert netgame(*GRAPH, "edgerand", *PAID).code == 0 and ng.read_card("out").formal

    def test_on_lists_that_share_no_record(self, netgame, book):
        save("users.txt", "ann\nzed\n")
        save("items.txt", "soul\n")
        assert "No record has both" in netgame(*REASSIGN, 1, *LISTS, *PAID).err
        assert not book.read().charges

    def test_on_a_list_saved_with_its_index(self, netgame):
        save("users.txt", ",0\n0,ann\n1,bob\n2,cy\n")
        assert netgame(*REASSIGN, 1, *LISTS, *PAID).code == 0
        assert len(ng.read_records("out/release.csv")) == 6

    @pytest.mark.parametrize(
        ("users", "words"),
        [("0,ann\n1,bob\n2,cy\n", "two columns"), ("Ann\nBob\nCy\n", "matches only 0 of 6")],
    )
    def test_on_a_wrong_list(self, netgame, book, users, words):
        save("users.txt", users)
        refused = netgame(*REASSIGN, 1, *LISTS, *PAID)
        assert (refused.code, words in refused.err) == (2, True)
        assert not book.read().charges

    def test_unless_a_refusal_would_show_a_protected_record(self, netgame, book, monkeypatch):
        save("users.txt", "Ann\nBob\nCy\n")
        with monkeypatch.context() as at_a_terminal:
            at_a_terminal.setattr("sys.stdin", io.StringIO("n\n"))
            at_a_terminal.setattr("sys.stdin.isatty", lambda: True)
            assert netgame(*SHARP, *LISTS, *PAID).code == 1
        assert not book.read().charges
        outcome = netgame(*SHARP, *LISTS, *PAID)
        assert (outcome.code, "matches only 0 of 6" in outcome.err) == (0, True)


def test_a_short_list_may_pick_a_small_part_of_the_table(netgame):
    save("stars.csv", STARS + "".join(f"u{n},other{n},1\n" for n in range(500)))
    assert netgame(*REASSIGN, 1, *LISTS, *PAID).code == 0


def test_a_shared_output_folder_gives_its_group_to_the_release(netgame):
    Path("out").mkdir()
    os.chown("out", -1, 4321 if os.geteuid() == 0 else max(os.getgroups(), default=-1))
    Path("out").chmod(0o2770)
    netgame(*GRAPH, "edgerand", *PAID)
    assert Path("out/release.csv").stat().st_gid == Path("out").stat().st_gid


def test_a_draw_that_an_earlier_netgame_left_is_never_published(netgame):
    (left := Path("out/.netgame-0123456789abcdef.tmp")).mkdir(parents=True)
    save(left / "release.csv", "an earlier draw")
    assert "killed run" in netgame(*REASSIGN, 1, *LISTS, *PAID).err
    assert {file.name for file in Path("out").iterdir()} == {"release.csv", "card.json"}


def test_a_rerun_of_an_audit_leaves_no_list_of_exposed_users(netgame):
    audit = ["audit", "stars.csv", "--truth", "ties.csv", "--quick", "--out", "audit"]
    assert netgame(*audit, "--show-ids").code == 0 and Path("audit/exposure.csv").exists()
    assert netgame(*audit).code == 0 and not Path("audit/exposure.csv").exists()


def test_a_rerun_without_a_witness_leaves_no_old_one(netgame):
    netgame("simulate", "--users", 6, "--games", 8, "--out", "game")
    identify = ["identify", "game/actions.csv", "--game", "game", "--witness", "twins"]
    netgame(*identify, "--known-benefits", save("p.txt", "0"))
    assert Path("twins/second/game.json").exists()
    netgame(*identify, "--known-benefits", save("p.txt", "0\n1\n2\n3\n4\n5"))
    assert not list(Path("twins").iterdir())
