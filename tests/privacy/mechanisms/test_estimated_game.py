"""The indirect release's accuracy, what its owner is told, and what its recipient can infer."""

import json
import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import networkx as nx
import numpy as np
import pytest

import netgame as ng
from netgame.privacy.mechanism import Facts
from netgame.privacy.mechanisms.shrinkage import denoised
from netgame.privacy.request import plan_release

pytestmark = pytest.mark.usefixtures("seeded_noise")
BOUNDS = ng.Bounds(benefit=1, weight=1, rho=0.8)
FLAGS = ["--benefit-max", 1, "--weight-max", 1, "--rho-max", 0.8]


def solved(weights, benefits=None, rho=0.8):
    benefits = np.random.default_rng(0).random((len(weights), 20)) if benefits is None else benefits
    beta = rho / np.linalg.eigvalsh(weights)[-1]
    truth = np.linalg.solve(np.eye(len(weights)) - beta * weights, benefits)
    return ng.QuadraticGame(weights, benefits, beta), truth


def with_a_core(users=700):
    """Uneven degrees, and a community that degrees alone do not show."""
    random = np.random.default_rng(0)
    pull, inside = random.lognormal(0, 0.7, users), np.arange(users) < users // 7
    chances = np.outer(pull, pull) * (6 + 150 * np.outer(inside, inside)) / users
    upper = np.triu(random.random((users, users)) < chances, 1)
    return (upper + upper.T).astype(float)


def error(game, truth, bounds=BOUNDS, **settings):
    made = ng.release(game, ng.Indirect(bounds=bounds, **settings))
    return np.linalg.norm(made.data.values - truth)


@pytest.mark.parametrize("rho", [0.8, -0.8])
def test_under_edge_the_error_falls_with_epsilon_from_that_of_no_graph(rho):
    game, truth = solved(with_a_core(), rho=rho)
    added = np.linalg.norm(truth - game.benefits.values)
    errors = [error(game, truth, unit="edge", epsilon=e) / added for e in (1e-5, 0.5, 3, 6, 30)]
    assert errors == sorted(errors, reverse=True)
    assert (
        errors[0] == pytest.approx(1) and errors[1] < 0.5 and errors[2] < 0.3 and errors[4] < 1e-3
    )


def test_reports_on_pairs_do_not_roughen_a_regular_graph():
    game, truth = solved(nx.to_numpy_array(nx.random_regular_graph(10, 1000, seed=0)))
    assert error(game, truth, unit="edge", epsilon=7) < error(game, truth, unit="edge", epsilon=4)


def test_a_second_round_beats_one(monkeypatch):
    game, truth = solved(with_a_core())
    both = error(game, truth, unit="edge", epsilon=3)
    monkeypatch.setattr("netgame.privacy.mechanisms.estimated_game._TWO_ROUNDS_FROM", np.inf)
    assert both < 0.8 * error(game, truth, unit="edge", epsilon=3)


@pytest.mark.parametrize(
    ("users", "epsilon", "stages"),
    [
        (1000, 1, {"degree_scale", "count_scale"}),
        (2000, 0.9, {"degree_scale", "count_scale"}),
        (2000, 1.1, {"degree_scale", "side_scale", "count_scale"}),
        (2000, 2, {"degree_scale", "side_scale", "count_scale"}),
        (2000, 5, {"flip", "weight_levels"}),
        (40_000, 5, {"degree_scale", "side_scale", "count_scale"}),
        (10**6, 500, {"degree_scale", "side_scale", "count_scale"}),
    ],
)
def test_public_facts_choose_the_stages_whose_epsilons_add_up(users, epsilon, stages):
    facts = Facts(input="game", users=users, items=5, beta=0.02)
    numbers = plan_release(
        ng.Indirect(unit="edge", epsilon=epsilon, bounds=BOUNDS), facts
    ).card.parameters
    assert set(numbers) == stages | {"beta"}
    moves = {"degree_scale": 2, "side_scale": 2, "count_scale": 1}
    spent = sum(move / numbers[name] for name, move in moves.items() if name in numbers)
    assert (spent or np.log(1 / numbers["flip"] - 1)) == pytest.approx(epsilon) and spent <= epsilon


@pytest.mark.parametrize("unit", ["benefit", "coordinate"])
def test_private_benefits_never_do_much_worse_than_the_best_constant(unit):
    regular = nx.to_numpy_array(nx.random_regular_graph(10, 1000, seed=0))
    for weights, limits in ((regular, (1.04, 0.6)), (with_a_core(), (0.7, 0.2))):
        game, truth = solved(weights)
        for epsilon, limit in zip((0.5, 8), limits, strict=True):
            found = error(game, truth, unit=unit, epsilon=epsilon)
            assert found < limit * np.linalg.norm(truth - truth.mean())


def test_tastes_are_kept_and_a_lower_bound_helps():
    random = np.random.default_rng(0)
    tastes = random.random((3, 200)).round()[random.integers(3, size=300)]
    game = ng.QuadraticGame(np.zeros((300, 300)), tastes, 0.1)
    wide, narrow = (
        error(game, tastes, replace(BOUNDS, benefit_min=low), unit="benefit", epsilon=1)
        for low in (None, 0)
    )
    assert narrow < 0.7 * wide < 0.7 * 0.9 * np.linalg.norm(tastes - tastes.mean(axis=0))
    with pytest.raises(ng.InputError, match="benefit_min is 1"):
        replace(BOUNDS, benefit_min=1)


@pytest.mark.parametrize("shape", [(400, 60), (60, 400), (300, 1), (1, 30)])
@pytest.mark.parametrize("deviation", [1e-6, 1, 1e100])
def test_denoising_beats_both_the_noisy_table_and_zeros(shape, deviation):
    random = np.random.default_rng(0)
    truth = 1 + np.outer(*map(random.standard_normal, shape)) + random.random(shape)
    noisy = truth + random.normal(0, deviation, shape)
    baseline = min(np.linalg.norm(noisy - truth), np.linalg.norm(truth))
    gain = 0.5 if deviation == 1 and min(shape) > 2 else 1.05
    assert np.linalg.norm(denoised(noisy, deviation) - truth) <= gain * baseline


@pytest.fixture
def small(netgame):
    """A game's folder, and its equilibrium."""
    game, truth = solved(with_a_core(140))
    ids = [f"u{n:03}" for n in range(140)]
    graph, benefits = ng.Graph(game.graph.weights, ids), ng.Actions(game.benefits.values, ids)
    ng.write_game(ng.QuadraticGame(graph, benefits, game.beta), "game")
    return game, truth


@pytest.mark.parametrize(("unit", "guess"), [("edge", "ties"), ("benefit", "benefits")])
def test_a_release_that_a_free_guess_beats_is_called_useless(unit, guess, seeded_noise, caplog):
    """Users are so alike in the protected part that little is left to tell."""
    ties = nx.random_regular_graph(10, 200, seed=0)
    spread = 1 if unit == "edge" else 0.01
    benefits = 0.5 + spread * (np.random.default_rng(0).random((200, 5)) - 0.5)
    if unit == "benefit":
        ties.add_edges_from((0, other) for other in range(1, 30))
    game = ng.QuadraticGame(nx.to_numpy_array(ties, nodelist=range(200)), benefits, 0.08)
    limits = {"weight": 1} if unit == "edge" else {"benefit": 1, "benefit_min": 0}
    rho = 0.8 if unit == "edge" else 0.9
    ng.release(game, ng.Indirect(unit=unit, epsilon=0.1, bounds=ng.Bounds(rho=rho, **limits)))
    warnings = [one.message for one in caplog.records if one.levelname == "WARNING"]
    assert any(
        f"no better than a guess without the {guess}, so it is useless" in w for w in warnings
    )


@pytest.mark.parametrize("more", [[], ["--pseudonyms"]])
def test_the_owner_alone_is_told_the_error_and_its_baselines(netgame, small, more):
    game, truth = small
    flags = ["--mechanism", "indirect", "--unit", "edge", "--epsilon", 2, *FLAGS, *more]
    outcome = netgame("release", "game", "game", *flags, "--out", "out", "--json")
    made = ng.read_actions("out/release.csv")
    if more:
        made = made.select(users=np.loadtxt("out.key.csv", str, delimiter=",", skiprows=1)[:, 1])
    benefits, rho = game.benefits.values, float(FLAGS[FLAGS.index("--rho-max") + 1])
    tables = made.values, 0, truth.mean(), benefits, benefits + benefits.mean(0) * rho / (1 - rho)
    expected = [np.linalg.norm(one - truth) / np.linalg.norm(truth) for one in tables]
    told = re.findall(r"(?:‖, is|errors are|,) (\d+(?:\.\d+)?)(?= for |\. The base)", outcome.err)
    assert list(map(float, told)) == pytest.approx(expected, rel=0.01)
    assert "useless" not in outcome.err
    assert sorted(file.name for file in Path("out").iterdir()) == ["card.json", "release.csv"]
    assert "error" not in outcome.out + Path("out/card.json").read_text()


def test_a_useless_release_is_called_so_and_an_unstable_game_is_still_released(netgame, small):
    command = ["release", "game", "game", "--unit", "edge", "--epsilon", 1, *FLAGS, "--mechanism"]
    assert "so it is useless" in netgame(*command, "direct", "--delta", 1e-6, "--out", "a").err
    unstable = netgame(*command, "indirect", "--beta", 9, "--out", "b")
    assert unstable.code == 0 and "error is not known" in unstable.err


def test_the_dry_run_ranks_the_options_as_they_turn_out(netgame, small):
    command = ["release", "game", "game", "--epsilon", 3, "--delta", 1e-6, *FLAGS, "--dry-run"]
    record, errors = netgame(*command, "--json").json, []
    protects_ties = (one for one in record["options"] if one["unit"] != "benefit")
    assert record["recommended"]["command"] == next(protects_ties)["command"]
    for option in record["options"][:5]:
        folder = f"out{len(errors)}"
        assert netgame(*option["command"].split()[1:-1], folder).code == 0
        gap = ng.read_actions(f"{folder}/release.csv").values - small[1]
        errors.append(np.linalg.norm(gap) / np.linalg.norm(small[1]))
        assert 0.4 < option["expected_error"] / errors[-1] < 2.5
    assert max(errors[:3]) < errors[3] < errors[4]
    assert "Recommended: indirect, unit coordinate" in netgame(*command, "--unit", "coordinate").out
    assert "Recommended: synthetic, unit person" in netgame(*command, "--unit", "user").out


def test_a_fit_allows_for_noise_where_a_plain_one_is_biased():
    weights, random = with_a_core(100), np.random.default_rng(1)
    game, _ = solved(weights, rho=-0.7)
    response, fits = np.linalg.inv(np.eye(100) - game.beta * weights), []
    for _ in range(60):
        actions = response @ random.random((100, 50)) + random.normal(0, 0.3, (100, 50))
        fits.append(ng.fit_game(actions, weights, effects="item", noise=0.3))
    assert np.mean([fit.beta for fit in fits]) == pytest.approx(game.beta, rel=0.02)
    assert np.mean([fit.interval[0] < game.beta < fit.interval[1] for fit in fits]) > 0.85
    assert ng.fit_game(actions, weights, effects="item").interval[0] > 0.95 * game.beta
    for table, settings, message in [
        (actions[:, :9], {}, "10 games"),
        (actions + random.normal(0, 3, actions.shape), {"noise": 3.015}, "noise hides"),
        (actions**2, {"transform": "log1p"}, "Leave out"),
    ]:
        with pytest.raises(ng.InputError, match=message):
            ng.fit_game(table, weights, **{"noise": 0.3} | settings)


def test_the_interval_covers_with_few_games_and_heavy_noise():
    weights, random = with_a_core(100), np.random.default_rng(2)
    game, _ = solved(weights, rho=0.3)
    response, covered = np.linalg.inv(np.eye(100) - game.beta * weights), []
    for _ in range(400):
        actions = response @ random.random((100, 10)) + random.laplace(0, 0.18, (100, 10))
        with suppress(ng.InputError):
            low, high = ng.fit_game(actions, weights, effects="user", noise=0.18 * 2**0.5).interval
            covered.append(low < game.beta < high)
    assert len(covered) > 100 and np.mean(covered) > 0.94


def test_a_failure_in_the_owners_error_figure_loses_no_release(small, monkeypatch, caplog):
    def run_out(_):
        raise MemoryError

    monkeypatch.setattr("netgame.privacy.accuracy._equilibrium", run_out)
    with caplog.at_level("INFO", "netgame"):
        made = ng.release(small[0], ng.Indirect(epsilon=1, unit="coordinate", bounds=BOUNDS))
    assert made.data.shape == small[1].shape and "error is not known" in caplog.text


def test_fit_takes_the_noise_from_the_card_or_refuses(netgame, small):
    ng.write_actions(ng.Actions(small[1], ng.read_game("game").benefits.users), "truth.csv")
    flags = (
        "--unit entry --noise laplace --epsilon 100 --value-min 0 --value-max 15 --ids-are-public"
    )
    netgame(
        "release", "actions", "truth.csv", "--mechanism", "direct", *flags.split(), "--out", "r"
    )
    fit = ["fit", "r/release.csv", "game/graph.csv", "--out", "fitted"]
    assert "r/release.csv is a release" in netgame(*fit).err
    found = netgame(*fit, "--card", "r/card.json", "--json").json
    table, graph = ng.read_actions("r/release.csv"), ng.read_graph("game/graph.csv")
    assert found["beta"] == pytest.approx(ng.fit_game(table, graph, noise=0.15 * 2**0.5).beta)
    assert found["interval"][0] < small[0].beta < found["interval"][1]
    assert "SHA-256 differs" in netgame("fit", "truth.csv", *fit[2:], "--card", "r").err
    on_game = ["game", "game", "--unit", "edge", *FLAGS, "--mechanism"]
    for name, words in {
        "an indirect release": [*on_game, "indirect"],
        "a denoised release": [*on_game, "direct", "--delta", 1e-6, "--denoise"],
        "a released graph": [
            "graph",
            "game/graph.csv",
            "--ids-are-public",
            "--mechanism",
            "blocks",
        ],
    }.items():
        netgame("release", *words, "--epsilon", 1, "--out", name)
        refusal = netgame(*fit, "--card", name)
        assert refusal.code == 2 and name in refusal.err
        stated = json.loads(Path(name, "card.json").read_text())["parameters"].get("beta")
        assert stated is None or f"beta = {stated:.6g}" in refusal.err
    mixed = netgame(*fit[:2], "a released graph/release.csv", *fit[3:], "--card", "r")
    assert mixed.code == 2 and "a released graph" in mixed.err
    netgame("release", *on_game, "direct", "--delta", 1e-6, "--epsilon", 1, "--out", "cut")
    ng.write_graph(ng.Graph(3 * graph.weights, graph.users), "heavy.csv")
    heavy = netgame("fit", "cut/release.csv", "heavy.csv", *fit[3:], "--card", "cut")
    assert heavy.code == 2 and "heavier" in heavy.err
