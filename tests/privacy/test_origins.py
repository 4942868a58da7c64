"""What netgame worked out from many people's data gets no guarantee for a part of it."""

import contextlib
import gzip
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import netgame as ng
from netgame.io.write import write_pairs

TOTALS = ng.Totals(epsilon=1, delta=1e-6)
ROWS = ng.Direct(epsilon=1, delta=1e-6, unit="user", bounds=ng.Bounds(row_norm=1))
EDGE = ng.Indirect(epsilon=1, unit="edge", bounds=ng.Bounds(weight=1, rho=0.9))
TIES = ng.EdgeRand(epsilon=1)
GAME = ng.simulate_game(8, 12, seed=0)


def marked(origin):
    return ng.QuadraticGame(GAME.graph, GAME.benefits, GAME.beta, origin=origin)


def is_refused(data, mechanism, **how):
    with contextlib.suppress(ng.InputError):
        return not ng.release(data, mechanism, ids_are_public=True, **how).card.formal
    with pytest.raises(ng.InputError, match="would protect nobody"):
        ng.release(data, mechanism, ids_are_public=True, **how)
    return True


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("origin", ["given", "fitted", "learned"])
def test_benefits_that_are_read_by_path_keep_their_folders_origin(origin):
    ng.write_game(marked(origin), "game")
    Path("game/benefits.csv.gz").write_bytes(gzip.compress(Path("game/benefits.csv").read_bytes()))
    Path("link.csv").symlink_to("game/benefits.csv")
    for path in ("game/benefits.csv", "game/benefits.csv.gz", "link.csv"):
        table = ng.read_actions(path, layout="wide", strict=True)
        found = {
            is_refused(table, ROWS),
            is_refused(ng.read_records(path, layout="wide", strict=True), TOTALS),
            is_refused(path, TOTALS, reading={"layout": "wide"}),
            is_refused(ng.QuadraticGame(GAME.graph, table, 0.01), EDGE),
        }
        assert found == {origin != "given"}


def test_a_damaged_record_stops_a_strict_reading_alone():
    ng.write_game(marked("fitted"), "game")
    Path("game/game.json").write_text("{")
    assert ng.read_actions("game/benefits.csv").shape == (8, 12)
    with pytest.raises(ng.InputError, match=r"game\.json"):
        ng.read_actions("game/benefits.csv", layout="wide", strict=True)


@pytest.mark.parametrize("origin", ["fitted", "learned"])
def test_a_folder_from_before_the_learned_column_is_known_by_its_record(origin):
    ng.write_game(marked(origin), "game")
    ng.write_graph(GAME.graph, "game/graph.csv")
    graph = ng.read_graph("game/graph.csv", strict=True)
    for data, mechanism in ((graph, TIES), (ng.QuadraticGame(graph, GAME.benefits, 0.01), EDGE)):
        assert is_refused(data, mechanism) == (origin == "learned")  # a fit keeps the true ties


@pytest.mark.parametrize("name", ["ties.csv", "ties.graphml", "ties.gml", "ties.gexf"])
def test_learned_ties_are_known_in_every_format_that_netgame_writes(name):
    ties = GAME.graph.to_frame()
    ng.write_graph(marked("learned").graph, name)
    assert is_refused(ng.read_graph(name, strict=True), TIES)
    for column in ("score", "frequency"):  # as learn writes --out and --graph-out
        write_pairs(ties.assign(**{column: 0.5}), name)
        assert is_refused(ng.read_graph(name, strict=True), TIES)
    ng.write_graph(GAME.graph, name)
    assert not is_refused(ng.read_graph(name, strict=True), TIES)


def test_observed_ties_with_a_column_like_netgames_have_a_way_out():
    calls = GAME.graph.to_frame().assign(frequency=3)
    with pytest.raises(ng.InputError, match=r"rename .*frequency"):
        ng.release(calls, TIES, ids_are_public=True)
    assert not is_refused(calls.rename(columns={"frequency": "calls"}), TIES)
    nx.write_gml(nx.from_pandas_edgelist(calls, "user_a", "user_b", True), "calls.gml")
    assert not is_refused(ng.read_graph("calls.gml", strict=True), TIES)


@pytest.mark.parametrize("origin", ["given", "learned"])
def test_frames_and_networkx_graphs_keep_the_origin(origin):
    game, found = marked(origin), set()
    for ties in (game.graph.to_frame(), game.graph.to_networkx()):
        found |= {is_refused(ties, TIES), is_refused(ng.read_graph(ties, strict=True), TIES)}
        found.add(is_refused(ng.QuadraticGame(ties, GAME.benefits, 0.01), EDGE))
    wide = game.benefits.to_frame()
    found |= {is_refused(wide, ROWS), is_refused(game.benefits.to_records(), TOTALS)}
    found.add(is_refused(ng.QuadraticGame(GAME.graph, wide, 0.01), EDGE))
    found.add(is_refused(ng.solve_game(game).actions, ROWS))
    assert found == {origin == "learned"}


def test_ties_that_were_recovered_from_actions_are_not_the_observed_graph():
    actions = ng.solve_game(GAME).actions
    some = GAME.benefits.select(users=actions.users[:4])
    recovery = ng.recover_weights(actions, beta=GAME.beta, benefits=some)
    ng.write_witness(witness := ng.find_witness(recovery), "twins")
    assert is_refused(witness.second.graph, TIES)
    assert is_refused(ng.read_graph("twins/second/graph.csv", strict=True), TIES)
    pairs = recovery.to_frame().dropna()
    assert is_refused(ng.read_graph(pairs, columns="user_a,user_b,weight", strict=True), TIES)
    assert is_refused(ng.link_teller(lambda rows: GAME.graph.weights @ rows, np.eye(8)), TIES)


@pytest.mark.parametrize("name", ["z.csv", "z.npy"])
def test_saved_embeddings_are_known_by_their_columns(name):
    ng.write_actions(pd.DataFrame(np.eye(12)[:8], list("abcdefgh")).add_prefix("z"), name)
    assert is_refused(ng.read_actions(name, strict=True), ROWS)


@pytest.mark.parametrize(
    "first", [ng.Reassign(epsilon=1), ng.Strangers(truth=GAME.graph), ng.Trim(min_item_users=2)]
)
def test_a_release_of_real_users_is_no_table_of_their_own_records(first):
    made = ng.write_release(ng.release(GAME.benefits, first, ids_are_public=True), "out")
    for data in (made.data, ng.read_release("out").data, "out/release.csv"):
        assert is_refused(data, TOTALS)


def test_solve_warns_of_a_file_that_cannot_keep_its_origin(netgame):
    for origin in ("given", "learned"):
        ng.write_game(marked(origin), "game")
        told = netgame("solve", "game", "--out", "actions.csv").err
        assert ("would protect nobody" in told) == (origin == "learned")


def test_a_dry_run_with_lists_offers_no_guarantee_that_the_release_refuses(netgame):
    ng.write_graph(marked("learned").graph, "ties.csv")
    Path("users.txt").write_text("\n".join(GAME.graph.users))
    asked = ["release", "graph", "ties.csv", "--users", "users.txt", "--epsilon", 1, "--dry-run"]
    options = netgame(*asked, "--json").json["options"]
    assert options and all("would protect nobody" in one.get("reason", "") for one in options)
