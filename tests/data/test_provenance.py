"""What a guarantee relies on stays with a table, a graph or a game, and reaches no release."""

import pickle
from dataclasses import replace

import numpy as np
import pytest

import netgame as ng

EDGE = ng.Indirect(epsilon=100, unit="edge", bounds=ng.Bounds(weight=1, rho=0.9))
TOTALS = ng.Totals(epsilon=1, delta=1e-6)
SAME_TABLE = [
    lambda records: records.take(records.values > -1).canonical().in_use().rounded("day"),
    lambda records: ng.Actions.merged(records).select(records.users, records.items),
    lambda records: ng.Actions.merged(records)[:].as_records(),
    lambda records: pickle.loads(pickle.dumps(records)),
]


@pytest.mark.parametrize("derived", SAME_TABLE)
def test_a_reading_survives_every_method(tmp_path, derived):
    (named := tmp_path / "named.csv").write_text("user,item\nann,x\nann,y\nbob,x\n")
    records = ng.read_records(named)
    assert ng.release(derived(records), TOTALS).card == ng.release(records, TOTALS).card
    (bare := tmp_path / "bare.csv").write_text("1,7,4\n1,8,3\n2,7,1\n")
    with pytest.raises(ng.InputError, match="guessed"):
        ng.release(derived(ng.read_records(bare)), TOTALS)


def test_ids_that_came_from_the_ties_stay_so():
    game = ng.QuadraticGame(ng.Graph.from_edges("ab", "bc"), np.ones((3, 4)), 0.2)
    same = ng.QuadraticGame(game.graph, game.benefits.select(items=game.benefits.items), 0.2)
    with pytest.raises(ng.InputError, match="benefits have no ids"):
        ng.release(same, EDGE)


def test_a_game_of_a_learned_graph_or_of_fitted_benefits_is_such_a_game(tmp_path):
    game = ng.simulate_game(12, 30, seed=0)
    actions = ng.solve_game(game).actions
    learned = ng.learn_ties(actions, ng.HNL()).fit.graph
    ng.write_graph(learned, tmp_path / "learned.csv")
    for graph in (learned.aligned(learned.users[::-1]), ng.read_graph(tmp_path / "learned.csv")):
        assert ng.fit_game(actions, graph).circular
        with pytest.raises(ng.InputError, match="would protect nobody"):
            ng.release(ng.QuadraticGame(graph, game.benefits, 0.01), EDGE)
    fitted = ng.fit_game(actions, game.graph).game
    assert ng.QuadraticGame(game.graph, fitted.benefits, 0.01).origin == "fitted"
    with pytest.raises(ng.InputError, match="To protect only ties"):
        ng.release(fitted, EDGE)
    assert ng.QuadraticGame(game.graph, game.benefits, 0.01).origin == "given"


def test_ties_that_were_changed_after_a_game_cut_them_are_the_ones_released():
    benefits = ng.Actions.from_records("ab", "xx", [1, 1])
    game = ng.QuadraticGame(ng.Graph.from_edges("aa", "bc"), benefits, 0.5)
    without_ties = replace(game, graph=replace(game.graph, weights=0 * game.graph.weights))
    made = ng.release(without_ties, EDGE, users=list("abc"), items=["x"])
    np.testing.assert_allclose(made.data.values.ravel(), [1, 1, 0])


@pytest.mark.parametrize("setting", [ng.Reassign(epsilon=9), ng.Trim(keep_records=1)])
def test_a_release_carries_nothing_of_how_its_input_was_read(tmp_path, setting):
    (path := tmp_path / "t.csv").write_text("user,item,secret_id\nann,x,1\nbob,y,2\nbroken\n")
    made = ng.release(ng.read_records(path, strict=True), setting, ids_are_public=True)
    assert b"secret_id" not in pickle.dumps(made)
