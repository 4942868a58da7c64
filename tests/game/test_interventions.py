"""Directed games, key groups and interventions, against brute force and a general solver."""

import json
from dataclasses import replace
from itertools import combinations
from pathlib import Path

import networkx as nx
import numpy as np
import pytest
from scipy import optimize

import netgame as ng
from netgame.game import intervention, inverse, key_players as search

RULES = [
    {},
    {"directed": True},
    {"row_normalised": True},
    {"directed": True, "row_normalised": True},
]


def random_game(rho, users=8, games=2, directed=False, **rules):
    random = np.random.default_rng(4)
    ties = random.random((users, users)) * (random.random((users, users)) < 3 / users)
    np.fill_diagonal(ties, 0)
    ties, benefits = ties if directed else ties + ties.T, random.normal(0.5, 1, (users, games))
    unit = ng.QuadraticGame(ties, benefits, 1.0, directed=directed, **rules)
    return replace(unit, beta=rho / max(unit.spectral_radius, unit.row_normalised))


def influence(game, kept=slice(None)):
    ties = game.graph.to_numpy()[kept][:, kept]
    sums = ties.sum(axis=1, keepdims=True) if game.row_normalised else np.ones(1)
    return game.beta * ties / np.where(sums > 0, sums, 1)


def played(game, without=()):
    kept = np.setdiff1d(np.arange(len(game.graph.users)), without)
    pull, benefits = influence(game, kept), game.benefits.values[kept]
    actions = np.linalg.solve(np.eye(len(kept)) - pull, benefits)
    for _ in range(100 * game.non_negative):
        actions = np.maximum(benefits + pull @ actions, 0)
    return actions


@pytest.mark.parametrize("solver", ["dense", "sparse"])
@pytest.mark.parametrize("rho", [0.5, -0.999])
def test_directed_equilibria(solver, rho):
    game = random_game(rho, users=40, directed=True)
    assert np.abs(np.linalg.eigvals(influence(game))).max() == pytest.approx(abs(rho), abs=1e-10)
    np.testing.assert_allclose(
        ng.solve_game(game, solver=solver).actions.values, played(game), 1e-7
    )


def test_a_directed_ring_and_a_chain():
    weights = np.random.default_rng(0).uniform(0.5, 2, 60)
    ring = ng.DirectedGraph.from_edges(range(60), np.roll(range(60), -1), weights)
    assert ng.spectral_radius(ring) == pytest.approx(np.exp(np.log(weights).mean()))
    chain = ng.QuadraticGame(nx.path_graph(3, nx.DiGraph), np.ones(3), 5, directed=True)
    for solver in ("dense", "sparse"):
        assert ng.solve_game(chain, solver=solver).actions.values.ravel().tolist() == [31, 6, 1]


@pytest.mark.parametrize("non_negative", [False, True])
@pytest.mark.parametrize("rho", [0.6, -0.6])
@pytest.mark.parametrize("rules", RULES, ids=str)
def test_key_players_and_pairs_equal_brute_force(rules, rho, non_negative):
    game = random_game(rho, users=6, non_negative=non_negative, **rules)
    np.testing.assert_allclose(ng.solve_game(game).actions.values, played(game), atol=1e-9)
    total, players = played(game).sum(), ng.key_players(game).sort_values("user")
    expected = [total - played(game, [user]).sum() for user in range(6)]
    np.testing.assert_allclose(players.loss, expected, atol=1e-8)
    least = min(played(game, pair).sum() for pair in combinations(range(6), 2))
    assert ng.key_group(game, 2).loss == pytest.approx(total - least)


@pytest.mark.parametrize("rho", [0.8, -0.8])
@pytest.mark.parametrize("directed", [False, True])
def test_the_key_group_of_fourteen_and_the_searchs_gap(monkeypatch, directed, rho):
    game = random_game(rho, users=14, directed=directed)
    game = replace(game, benefits=np.abs(game.benefits.values))
    best = min(combinations(range(14), 4), key=lambda group: played(game, group).sum())
    found = ng.key_group(game, 4)
    assert found.exact and found.users == tuple(map(str, best))
    monkeypatch.setattr(search, "_MOST_TRIED", 0)
    rough = ng.key_group(game, 4)
    assert rough.top_players_loss - 1e-9 <= rough.loss <= found.loss + 1e-9
    assert rough.gap is None if rho < 0 else found.loss <= rough.loss + rough.gap + 1e-9


@pytest.mark.parametrize("paths", [2000, 0])
@pytest.mark.parametrize("rho", [0.3, -0.8, 0.99])
@pytest.mark.parametrize("directed", [False, True])
def test_sparse_losses_are_within_their_errors(monkeypatch, directed, rho, paths):
    monkeypatch.setattr(search, "_DENSE_UP_TO", 0)
    monkeypatch.setattr(search, "_EXACT_LEADERS", 3)
    monkeypatch.setattr(inverse, "_PATHS_PER_TIE", paths)
    game = random_game(rho, users=36, directed=directed)
    total, players = played(game).sum(), ng.key_players(game)
    expected = np.array([total - played(game, [int(user)]).sum() for user in players.user])
    assert (np.abs(players.loss - expected) <= players.error + 1e-9 * abs(total)).all()
    assert players.error.any() and not ng.key_players(game, exact=True).error.any()
    if rho == 0.3:
        assert not players.error[:3].any() and players.error.max() < 0.05 * players.loss[0]


SCREENED = [rules | {"non_negative": True} for rules in RULES] + RULES[2:]


@pytest.fixture
def screening(monkeypatch):
    """Small games take the route of large ones, with few removals solved for."""
    few = {"_DENSE_UP_TO": 0, "_FEW_OPERATIONS": 0, "_MOST_TRIED": 0, "_SPARE_SOLVES": 3}
    for name, value in (few | {"_EXACT_LEADERS": 2, "_SURE_LEADERS": 2}).items():
        monkeypatch.setattr(search, name, value)


@pytest.mark.parametrize("rho", [0.15, -0.7])
@pytest.mark.parametrize("rules", SCREENED, ids=str)
def test_screened_losses_are_within_their_errors(screening, rules, rho):
    game = random_game(rho, users=24, **rules)
    game = replace(game, benefits=game.benefits.values + np.array([0, 3]))  # one cannot bind
    total, players = played(game).sum(), ng.key_players(game)
    expected = np.array([total - played(game, [int(user)]).sum() for user in players.user])
    assert (np.abs(players.loss - expected) <= players.error + 1e-9).all()
    assert players.error.any() and players.loss[0] == pytest.approx(expected.max())
    if rho > 0:
        assert np.abs(players.loss - expected).max() < 0.005 * players.loss[0]
    if rho > 0 and not game.row_normalised:
        assert (expected <= players.loss + 1e-9).all()


@pytest.mark.parametrize("rules", [SCREENED[0], SCREENED[-2]], ids=str)
def test_a_screened_search_and_exact_losses(screening, rules):
    game = random_game(0.92, users=9, **rules)
    total = played(game).sum()
    found, players = ng.key_group(game, 2), ng.key_players(game, exact=True)
    losses = {pair: total - played(game, pair).sum() for pair in combinations(range(9), 2)}
    assert found.users == tuple(map(str, max(losses, key=losses.get)))
    assert found.loss == pytest.approx(max(losses.values()), rel=1e-3)
    assert not players.error.any()


def test_a_graph_alone_gives_the_classic_key_player(netgame, caplog):
    # User 1 bridges two cliques, and is the key player without having the most ties.
    wings = [[2, 3, 4, 5, 6], [7, 8, 9, 10, 11]]
    graph = nx.Graph([pair for wing in wings for pair in combinations(wing, 2)])
    graph.add_edges_from([(1, 2), (1, 6), (1, 7), (1, 11)])
    walks = np.linalg.inv(np.eye(11) - 0.2 * nx.to_numpy_array(graph))
    with caplog.at_level("INFO"):
        players = ng.key_players(graph, beta=0.2)
    assert players.user[0] == "1" and "assumed to have the benefit 1" in caplog.text
    np.testing.assert_allclose(players.loss[::-1], np.sort(walks.sum(1) ** 2 / walks.diagonal()))
    assert ng.key_group(graph, 1, beta=0.2).users == ("1",)
    for wrong in ({"game": graph}, {"game": random_game(0.5), "beta": 0.1}):
        with pytest.raises(ng.InputError, match="a graph with beta"):
            ng.key_players(**wrong)

    Path("ties.csv").write_text("a,b\n" + "".join(f"{j},{i}\n" for i, j in graph.edges))
    outcome = netgame("key-players", "ties.csv", "--beta", 0.2, "--out", "k.csv", "--json")
    assert outcome.json["top"][0] == {"user": "1", "loss": pytest.approx(125 / 3), "error": 0}
    assert outcome.json["assumed"] == {"benefits": "1 for every user"}
    assert "assumed to have the benefit 1" in outcome.err
    assert "--beta is missing" in netgame("key-players", "ties.csv", "--out", "k.csv").err
    assert netgame("key-players", "ties.csv", "--beta", 0.2, "--out", "ties.csv").code == 2


@pytest.mark.parametrize("directed", [False, True])
def test_the_sparse_search_finds_the_dense_ones_group(monkeypatch, directed):
    monkeypatch.setattr(search, "_DENSE_UP_TO", 0)
    game = random_game(0.6, users=40, directed=directed)
    game = replace(game, benefits=np.abs(game.benefits.values))
    for size in (1, 2):
        found, best = ng.key_group(game, size), ng.key_group(game, size, exact=True)
        assert found.users == best.users and found.loss == pytest.approx(best.loss)
        assert best.exact and found.gap is not None and (found.exact or size > 1)


def test_places_that_the_errors_leave_in_doubt_get_a_warning(monkeypatch, caplog):
    monkeypatch.setattr(search, "_DENSE_UP_TO", 0)
    ng.key_players(random_game(0.5, users=150))
    assert "in doubt" not in caplog.text
    ng.key_players(ng.QuadraticGame(nx.cycle_graph(150), np.ones(150), 0.3))
    assert "in doubt" in caplog.text


@pytest.fixture(params=["dense", "sparse"])
def either_route(request, monkeypatch):
    monkeypatch.setattr(intervention, "_dense_is_cheaper", lambda _: request.param == "dense")


@pytest.mark.parametrize(("budget", "lower"), [(1, False), (1e5, False), (30, True)])
@pytest.mark.parametrize("rules", RULES[:3], ids=str)
def test_iteration_gives_the_dense_intervention(monkeypatch, rules, budget, lower):
    game, found = random_game(0.4, users=120, **rules), []
    for dense in (True, False):
        monkeypatch.setattr(intervention, "_dense_is_cheaper", lambda _, dense=dense: dense)
        found.append(ng.intervene(game, budget, lower=lower))
    np.testing.assert_allclose(found[1].change.values, found[0].change.values, atol=1e-6)
    assert found[1].summary() == pytest.approx(found[0].summary())


def payoffs(game, actions, change=0.0):
    own = (game.benefits.values + change) * actions - actions**2 / 2
    return np.sum(own + actions * (influence(game) @ actions))


@pytest.mark.parametrize("lower", [False, True])
@pytest.mark.parametrize("rho", [0.35, -0.7])
@pytest.mark.parametrize("rules", RULES, ids=str)
def test_interventions_equal_a_general_solvers(either_route, rules, rho, lower):
    game, sign = random_game(rho, users=5, **rules), 1 if lower else -1
    response, benefits = np.linalg.inv(np.eye(5) - influence(game)), game.benefits.values

    def welfare(change):
        return np.sum((response @ (benefits + change.reshape(5, 2))) ** 2) / 2

    def slope(change):
        return sign * (response.T @ response @ (benefits + change.reshape(5, 2))).ravel()

    budget = {"type": "ineq", "fun": lambda x: 2 - x @ x, "jac": lambda x: -2 * x}
    told = {"jac": slope, "constraints": budget, "method": "SLSQP", "tol": 1e-15}
    best = optimize.minimize(lambda x: sign * welfare(x), np.zeros(10), **told)
    found = ng.intervene(game, 2, lower=lower)
    change = found.change.values
    np.testing.assert_allclose(change.ravel(), best.x, atol=1e-6)
    assert found.welfare_after == pytest.approx(sign * best.fun, abs=1e-6)
    assert found.welfare_after == pytest.approx(
        payoffs(game, response @ (benefits + change), change)
    )
    uniform = min(sign * welfare(np.full(10, t)) for t in np.linspace(-1, 1, 201) * 0.2**0.5)
    assert found.welfare_uniform == pytest.approx(sign * uniform, rel=1e-4)


@pytest.mark.parametrize("rules", RULES, ids=str)
def test_the_social_optimum(either_route, rules):
    game = random_game(0.25, users=5, **rules)
    best = optimize.minimize(lambda a: -payoffs(game, a.reshape(5, 2)), np.zeros(10))
    found = ng.intervene(game, 0)
    assert found.welfare_before == found.welfare_after < found.social_optimum
    assert found.social_optimum == pytest.approx(-best.fun)
    assert ng.intervene(random_game(0.9, users=5, **rules), 0).social_optimum == np.inf


def test_benefits_with_no_part_along_the_strongest_direction_and_a_budget_to_spare(either_route):
    pair = [[0, 1], [1, 0]]
    assert ng.intervene(ng.QuadraticGame(pair, [0, 0], 0.5), 3).welfare_after == pytest.approx(6)
    game, angles = ng.QuadraticGame(pair, [1, -1], 0.5), np.linspace(0, 2 * np.pi, 20_001)
    moved = np.array([1 + 2 * np.cos(angles), -1 + 2 * np.sin(angles)])
    most = (np.linalg.solve(np.eye(2) - influence(game), moved) ** 2).sum(axis=0).max() / 2
    assert ng.intervene(game, 4).welfare_after == pytest.approx(most)
    found = ng.intervene(game, 9, lower=True)
    assert (found.cost, found.welfare_after) == pytest.approx((2, 0))


def test_the_commands_keep_directions(netgame):
    game = random_game(0.6, directed=True)
    ng.write_game(game, "game")
    ng.write_graph(game.graph, "ties.csv")
    files = ["game/benefits.csv", "--beta", game.beta]
    for source in (["game"], ["game/graph.csv", *files], ["ties.csv", *files, "--directed"]):
        assert netgame("solve", *source, "--out", "a.csv", "--json").json["directed"]
        np.testing.assert_allclose(ng.read_actions("a.csv").values, played(game))
    group = netgame("key-players", *source, "--group", 3, "--out", "k.csv", "--json").json["group"]
    assert tuple(group["users"]) == ng.key_group(game, 3).users
    assert netgame("intervene", *source, "--budget", 1, "--lower", "--out", "c.csv").code == 0
    expected = ng.intervene(game, 1, lower=True).change.values
    np.testing.assert_allclose(ng.read_actions("c.csv").values, expected)
    assert "--budget is -1" in netgame("intervene", "game", "--budget", -1).err
    assert "too large" in netgame("key-players", "game", "--group", 8, "--out", "k.csv").err


def test_a_header_says_which_end_is_the_source(tmp_path):
    (file := tmp_path / "ties.csv").write_text("target,source,weight\nann,bob,2\n")
    assert ng.read_directed_graph(file).to_frame().values.tolist() == [["bob", "ann", 2]]
    assert ng.read_directed_graph(file, columns="1,2").to_frame().source[0] == "ann"


def test_a_directed_game_reaches_no_theorem_and_no_release(netgame):
    game = random_game(0.6, directed=True)
    ng.write_game(game, "game", ng.solve_game(game).actions)
    flags = ["--mechanism", "direct", "--tau", 1, "--out", "made"]
    for command in (
        ["identify", "game/actions.csv", "--game", "game"],
        ["release", "game", "game", *flags],
        ["release", "game", "game/graph.csv", "game/benefits.csv", "--beta", 0.1, *flags],
    ):
        assert "has a directed network" in netgame(*command).err
    for given, mechanism in ((game, ng.Direct(tau=1)), (game.graph, ng.EdgeRand(epsilon=1))):
        with pytest.raises(ng.InputError, match="directed"):
            ng.release(given, mechanism)
    record = json.loads(Path("game/game.json").read_text())
    assert (record["version"], random_game(0.6).to_record()["version"]) == (2, 1)
    Path("game/game.json").write_text(json.dumps(record | {"version": 1}))
    with pytest.raises(ng.InputError, match="disagree"):
        ng.read_game("game")
