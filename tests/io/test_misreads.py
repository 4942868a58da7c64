"""Files modelled on real exports, each of which could pass for something that it is not."""

import gzip
import json
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import netgame as ng
from netgame.io.ids import read_ids

REASSIGN = ["--mechanism", "reassign", "--epsilon", 5, "--ids-are-public", "--out", "out"]
PLAIN_FIT = ["--effects", "none", "--method", "ml"]
LEARN = ["--method", "shared", "--out", "ties.csv"]


def refused(outcome, *words):
    assert (outcome.code, outcome.out) == (2, ""), outcome
    assert all(word in outcome.err for word in words), outcome.err


def solved(netgame, graph, *flags, benefits="benefits.csv", beta=0.2):
    outcome = netgame("solve", graph, benefits, "--beta", beta, "--out", "a.csv", *flags)
    assert outcome.code == 0, outcome.err
    return pd.read_csv("a.csv", index_col=0).iloc[:, 0].to_dict()


def cells(path, **hints):
    return ng.read_actions(path, **hints).to_records().values.tolist()


class TestPosition:
    @pytest.mark.parametrize("transform", ["none", "log1p"])
    def test_a_bare_matrix_follows_the_tables_file_order(self, netgame, case, transform):
        case("row-order")
        table = pd.read_csv("actions.csv", index_col=0)
        (table + 20 * (transform != "none")).to_csv("actions.csv")
        fit = ["--transform", transform, *PLAIN_FIT, "--json", "--out"]
        bare = netgame("fit", "actions.csv", "weights.csv", "--graph-layout=matrix", *fit, "a").json
        clean = netgame("fit", "actions.csv", "clean-edges.csv", *fit, "b").json
        assert bare["beta"] == pytest.approx(clean["beta"])
        assert transform != "none" or round(bare["beta"], 4) == 0.3142

    def test_bare_benefits_follow_the_graphs_file_order(self, netgame):
        Path("g.csv").write_text(",cy,ann,bob\ncy,0,1,0\nann,1,0,0\nbob,0,0,0\n")
        np.save("b.npy", [[3.0], [1.5], [2.0]])
        assert solved(netgame, "g.csv", benefits="b.npy", beta=0) == {"ann": 1.5, "bob": 2, "cy": 3}
        Path("g.csv").write_text("source,target\ncy,ann\nann,bob\n")
        refused(netgame("solve", "g.csv", "b.npy", "--beta", 0, "--out", "a.csv"), "row order")

    def test_numbered_rows_out_of_order_are_refused(self, netgame, case):
        case("row-order")
        matrix = ["weights.csv", "--graph-layout", "matrix", "--out", "out"]
        refused(netgame("fit", "numbered.csv", *matrix), "row order", "Give the matrix ids")
        audit = ["audit", "numbered.csv", "--quick", "--known", 0, "--truth", *matrix]
        refused(netgame(*audit, "--positional"), "row order", "--ids")
        pd.read_csv("numbered.csv").user.to_csv("ids.txt", index=False)
        assert netgame(*audit, "--ids", "ids.txt", "--json").json["worst"]["precision"] == 1

    def test_numbering_from_one_is_noticed(self, netgame, case):
        case("mtx-one-based")
        audit = ["audit", "actions.csv", "--truth=friends.mtx", "--quick", "--known=0", "--out=out"]
        refused(netgame(*audit, "--positional"), "from 0 to 7", "from 1 to 8", "--ids")
        Path("ids.txt").write_text("\n".join("12345678"))
        assert netgame(*audit, "--ids", "ids.txt", "--json").json["worst"]["auc"] == 1
        with pytest.raises(ng.InputError, match="from 0 in the graph and from 1 in the table"):
            ng.Graph.from_edges([0, 1], [1, 2]).aligned([1, 2, 3])


class TestColumns:
    @pytest.mark.parametrize(
        ("folder", "file", "column"),
        [
            ("time-as-value", "event-time.csv", "event_time"),
            ("time-as-value", "timestamp.csv", "timestamp"),
            ("id-as-value", "sessions.csv", "session_id"),
            ("id-as-value", "categories.csv", "category_id"),
        ],
    )
    def test_a_release_publishes_no_times_or_ids(self, netgame, case, folder, file, column):
        case(folder)
        outcome = netgame("release", "actions", file, *REASSIGN)
        assert f"Columns left out of the release: {column}." in outcome.out
        released = pd.read_csv("out/release.csv").dropna()
        assert list(released) == ["user", "item", "value"] and set(released.value) == {1}
        assert column not in Path("out/card.json").read_text()
        again = netgame("release", "actions", file, *REASSIGN[:-1], "again", "--json")
        assert again.json["unused_columns"] == [column] and column in again.err

    @pytest.mark.parametrize("name", ["time", "created_at"])
    def test_an_unused_time_changes_nothing_on_a_card(self, netgame, name):
        rows = [f"u{n % 5},i{n % 7},{1_700_000_000 + n}\n" for n in range(40)]
        cards = []
        for number, odd in enumerate(["1700000000", "", "01/02/2024", "soon", "3"]):
            Path("t.csv").write_text("".join([f"user,item,{name}\n", f"u0,i0,{odd}\n", *rows]))
            cards.append(
                netgame("release", "actions", "t.csv", *REASSIGN[:-1], number, "--json").json
            )
            del cards[-1]["sha256"]
            cards[-1].pop("created", None)
        assert all(card == cards[0] for card in cards)
        assert cards[0]["reading"]["table"]["columns"] == "1,2"

    def test_typed_headers(self, case):
        case("typed-headers")
        assert cells("ratings.inter") == cells("clean.csv")
        assert [row[2] for row in cells("clicks.inter")] == [1] * 6
        once = ng.read_actions("once-each.inter")
        assert (len(once.users), list(once.items), once.entries) == (6, ["11", "12", "13"], 6)

    def test_the_index_of_pandas_is_not_taken_for_users(self, netgame, case):
        case("pandas-index")
        audit = [
            "audit",
            "indexed-who.csv",
            "--truth=friends.csv",
            "--quick",
            "--max-precision=0.15",
        ]
        refused(netgame(*audit, "--out", "audit"), "index that pandas saves", "--columns")
        assert netgame(*audit, "--columns", "who,what,n", "--out", "audit").code == 4
        assert json.loads(Path("audit/audit.json").read_text())["unused_columns"] == ["column 1"]

    def test_an_id_that_runs_over_two_lines(self, saved):
        with pytest.raises(ng.InputError, match="line 2: a quote"):
            read_ids(saved('bob\n"ann\nlee"\n'))

    def test_an_id_list_saved_with_its_index(self, netgame, case):
        case("pandas-index")
        lists = ["--users", "users.csv", "--items", "items.txt"]
        assert (
            netgame("release", "actions", "clean.csv", *lists, *REASSIGN[:4], "--out", "out").code
            == 0
        )
        assert len(pd.read_csv("out/release.csv").dropna()) == 929

    @pytest.mark.parametrize(
        ("name", "is_value"),
        [(name, True) for name in ("minutes", "watch_time", "n", "visits_per_day", "paid")]
        + [(name, False) for name in ("rating_id", "sessionid", "zipCode", "category", "week")],
    )
    def test_only_a_possible_measure_is_taken_for_values(self, saved, name, is_value):
        assert cells(saved(f"user,item,{name}\na,x,7\n")) == [["a", "x", 7 if is_value else 1]]

    @pytest.mark.parametrize(
        ("text", "message"),
        [
            ("id,item,rating\n1,x,5\n2,x,4\n3,y,4\n", "holds the users"),
            ("user,date,steps\na,2024-01-01,5\na,2024-01-02,7\n", "items or values"),
            ("user,item,label\na,x,1\na,y,0\n", "line 3, column 'label'.*no record"),
            ("user,jazz,folk,session_id\na,1,2,901\nb,0,3,902\n", "'session_id' seems to hold ids"),
            ("1700000000,5,17\n1700000000,6,17\n", "column 1 looks like times"),
        ],
    )
    def test_doubtful_columns_are_asked_about(self, saved, text, message):
        with pytest.raises(ng.InputError, match=message):
            ng.read_actions(saved(text))

    def test_periods_may_be_items_and_large_numbers_values(self, saved):
        assert cells(saved("user,week,steps\na,1,5\na,2,7\n")) == [["a", "1", 5], ["a", "2", 7]]
        assert cells(saved("store,item,revenue\na,x,1.2e9\n")) == [["a", "x", 1.2e9]]

    def test_a_wide_table_leaves_out_its_times_unless_netgame_wrote_them(self, saved, tmp_path):
        form = "Timestamp,name,jazz\n2024-01-31 10:00,ann,2\n2024-01-31 11:00,bob,3\n"
        assert cells(saved(form)) == [["ann", "jazz", 2], ["bob", "jazz", 3]]
        table = ng.Actions([[1.7e9, 1, 2]], ["ann"], ["date", "shop_id", "x"])
        ng.write_actions(table, tmp_path / "own.csv")
        assert ng.read_actions(tmp_path / "own.csv").to_frame().equals(table.to_frame())


class TestGraphs:
    def test_a_contact_list(self, netgame, case):
        case("contact-list")
        solve = ["solve", "contacts.txt", "benefits.csv", "--beta", 0.005, "--out", "a.csv"]
        refused(netgame(*solve), "column 1 looks like times", "--graph-columns 2,3")
        actions = solved(netgame, "contacts.txt", "--graph-columns", "2,3", beta=0.005)
        assert list(actions.values()) == pytest.approx([1 / 0.995] * 6)

    def test_row_standardised_weights(self, netgame, case):
        case("row-standardised")
        fit = ["fit", "actions.csv", "weights.csv", *PLAIN_FIT, "--out", "game", "--json"]
        assert round(netgame(*fit).json["beta"], 4) == 0.4568
        solve = ["solve", "weights.csv", "actions.csv", "--beta", 0.1, "--out", "a.csv"]
        refused(netgame(*solve), "row-standardised", "--row-normalise", "--directed")
        assert round(netgame(*fit, "--row-normalise").json["beta"], 4) == 0.4568

    @pytest.mark.parametrize("file", ["zero-one.csv", "signed.csv"])
    def test_a_label_that_denies_a_tie_in_any_format(self, case, file):
        case("edge-labels")
        edges = pd.read_csv(file)
        edges.to_json("e.jsonl", orient="records", lines=True)
        nx.write_gml(graph := nx.from_pandas_edgelist(edges, edge_attr=True), "e.gml")
        nx.write_graphml(graph, "e.graphml")
        for path in (file, "e.jsonl", "e.gml", "e.graphml"):
            with pytest.raises(ng.InputError, match=r"'label'.*no tie"):
                ng.read_graph(path)
        edges[edges.label > 0].to_csv(file)
        assert ng.read_graph(file).tie_count == 2

    def test_a_denial_is_found_below_the_opening_rows(self, saved):
        ties = "".join(f"{n},{n + 1},1\n" for n in range(1500))
        with pytest.raises(ng.InputError, match="line 1502"):
            ng.read_graph(saved(f"source,target,sign\n{ties}0,9,-1\n"))

    def test_an_array_with_a_column_for_each_edge(self, netgame, case):
        case("edge-index-npy")
        clean = solved(netgame, "clean-edges.csv")
        assert round(clean[5], 6) == 1.318681
        assert solved(netgame, "edge_index.npy") == clean
        assert solved(netgame, "edge_index.npy", "--graph-columns", "1,2") == clean
        refused(netgame("learn", "edge_index.npy", *LEARN), "2 × 5", "transpose")
        np.savetxt("edges.txt", np.load("edge_index.npy"), fmt="%d")
        with pytest.raises(ng.InputError, match=r"2 × 5.*Transpose"):
            ng.read_graph("edges.txt")

    def test_parallel_edges_keep_the_largest_weight(self, case):
        case("parallel-edges")
        Path("e.mtx").write_text(
            "%%MatrixMarket matrix coordinate real general\n2 2 2\n1 2 2\n1 2 3"
        )
        graphs = [ng.read_graph(path) for path in ("edges.csv", "edges.gml", "e.mtx")]
        graphs.append(ng.Graph.from_networkx(nx.read_gml("edges.gml")))
        assert [graph.to_numpy()[0, 1] for graph in graphs] == [3] * 4

    @pytest.mark.parametrize("file", ["friends.net", "friends.gal", "friends.gwt"])
    def test_pajek_gal_and_gwt(self, netgame, case, file):
        case("graph-formats")
        assert solved(netgame, file) == solved(netgame, "clean-edges.csv")
        Path(file).write_text(Path(file).read_text() + "9 9\n")
        with pytest.raises(ng.InputError, match=r"line \d+: this is not"):
            ng.read_graph(file)

    def test_pajek_mixes_arcs_edges_and_lists(self, saved):
        text = '*Vertices 4\n1 "a b"\n2 c 0.1 0.2\n'
        text += "*Arcs\n1 2 4\n*Edges\n2 3 c Red\n*Edgeslist\n4 1 3\n"
        ties = ng.read_graph(saved(text), symmetrise="mean").to_frame().values.tolist()
        assert ties == [["3", "4", 1], ["3", "c", 1], ["4", "a b", 1], ["a b", "c", 2]]

    def test_a_nested_graph(self, netgame, case):
        case("nested-graphml")
        assert list(solved(netgame, "friends.graphml").values()) == pytest.approx([1.25] * 4)


class TestFormats:
    def test_records_in_a_matrix_file(self, netgame, case):
        case("mat-records")
        refused(netgame("learn", "ratings.mat", *LEARN), "--columns 1,2,3", "--layout matrix")
        assert cells("ratings.mat", columns="1,2,3") == cells("clean.csv")
        assert ng.read_actions("ratings.mat", layout="matrix").shape == (8, 3)

    def test_a_correlation_matrix(self, netgame, case):
        case("correlation-matrix")
        np.save("c.npy", pd.read_csv("correlations.csv", index_col=0))
        for file in ("correlations.csv", "c.npy"):
            refused(netgame("learn", file, *LEARN), "users × users", "correlations")

    def test_long_ids_that_a_spreadsheet_cut(self, netgame, case):
        case("xlsx-long-ids")
        refused(netgame("learn", "plays.xlsx", *LEARN), "'4000123412341230'", "ids as text")
        whole = pd.DataFrame({"user": [4000123412341230, 4000123412341231], "item": "x"})
        whole.to_excel("whole.xlsx", index=False)
        assert list(ng.read_actions("whole.xlsx").users) == list(whole.user.astype(str))

    def test_names_that_differ_in_letter_case(self, case):
        case("parquet-case")
        assert list(ng.read_actions("plays.parquet").items) == ["Jazz", "folk", "jazz"]
        assert cells("plays.parquet") == cells("clean.csv")

    def test_ids_that_differ_only_in_letter_case(self, saved, caplog):
        assert len(ng.read_graph(saved("source,target\nann,bob\ncy,ANN\n")).users) == 4
        assert "'ANN' and 'ann' are read as two" in caplog.text

    def test_a_cell_given_twice(self, case, caplog):
        case("mtx-repeats")
        with caplog.at_level("INFO", "netgame"):
            assert cells("ratings.mtx")[0] == ["0", "0", 3]
        assert "Merged 1 repeated" in caplog.text
        assert cells("ratings.mtx", repeats="max") == cells("ratings.csv", repeats="max")
        assert len(ng.read_records("ratings.mtx")) == 5

    def test_one_stray_byte(self, netgame, case):
        case("mixed-encoding")
        refused(netgame("learn", "plays.csv", *LEARN), "line 7", "--encoding")
        with pytest.raises(ng.InputError, match=r"line 7\. Mend that\.$"):  # a list has no setting
            read_ids("plays.csv")

    def test_a_no_break_space(self, case, tmp_path):
        case("no-break-space")
        Path("plain.csv").write_text(Path("plays.csv").read_text().replace("\u00a0", " "))
        assert cells("plays.csv") == cells("plain.csv")
        ng.write_actions(ng.Actions([[1.0], [2.0]], ["a b", "a\u00a0b"]), "own.csv")
        assert list(ng.read_actions("own.csv").users) == ["a b", "a\u00a0b"]

    def test_sheets_with_far_away_cells(self, netgame, case):
        case("slow-sheets")
        assert cells("styled.xlsx") == [["a", "x", 1], ["b", "x", 2], ["c", "y", 2]]
        refused(netgame("learn", "farrow.xlsx", *LEARN), "below a sheet's last row")

    @pytest.mark.parametrize(("line", "message"), [(b",", "cells"), (b",,,,\n", "is empty")])
    def test_a_gzip_of_commas(self, saved, line, message):
        with pytest.raises(ng.InputError, match=message):
            ng.read_actions(saved(gzip.compress(line * (1_200_000 // len(line)), 1)))
