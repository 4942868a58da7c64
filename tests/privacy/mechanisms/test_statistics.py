"""Statistics of an equilibrium, against a dense solve of the true game."""

import logging
import random
from dataclasses import replace
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import netgame as ng
from netgame.privacy.request import Request
from netgame.report.note import purpose_of

ROWS = ["total_activity", "welfare", "spread"]
BOUNDS = ng.Bounds(weight=1, rho=0.8)
HUBS = nx.to_numpy_array(nx.barabasi_albert_graph(300, 8, seed=0))
STAR = nx.to_numpy_array(nx.star_graph(299))
RELEASE = "release game game --mechanism statistics --unit edge --epsilon 2 --weight-max 1"
RELEASE += " --rho-max 0.9 --benefit-min 0 --benefit-max 1"


def game_on(graph, rho=0.8, low=0, high=1):
    benefits = np.random.default_rng(0).uniform(low, high, (len(graph), 4))
    return ng.QuadraticGame(graph, benefits, rho / np.linalg.eigvalsh(graph).max())


def truth_of(game):
    system = np.eye(len(game.graph.users)) - game.beta * game.graph.to_numpy()
    actions = np.linalg.solve(system, game.benefits.to_numpy())
    return np.array([actions.sum(), np.square(actions).sum() / 2, actions.std()])


def draws_of(game, epsilon, count):
    """Values, lows and highs: each draws × statistics."""
    request, entropy = Request.of(game, None, None, True), random.Random(0).randbytes
    draw = request.prepare(request.plan(ng.Statistics(epsilon=epsilon, bounds=BOUNDS)))
    return np.array([draw(entropy).to_numpy()[:, 1:].T for _ in range(count)], float).swapaxes(0, 1)


@pytest.mark.parametrize("rho", [0.8, -0.8])
@pytest.mark.parametrize("benefits", [(0, 1), (-3e50, -1e50), (-1, 2)])
def test_every_sign_comes_out_right(rho, benefits):
    game = game_on(HUBS, rho, *benefits)
    values, lows, highs = draws_of(game, 500, 20)
    assert np.median(values, axis=0) == pytest.approx(truth_of(game), rel=0.02)
    assert np.all(highs - lows < 0.2 * np.abs(values))


def test_intervals_cover_and_are_narrow():
    truth = truth_of(game := game_on(nx.to_numpy_array(nx.gnm_random_graph(300, 3000, seed=0))))
    values, lows, highs = draws_of(game, 4, 400)
    assert np.all(np.mean((lows <= truth) & (truth <= highs), axis=0) >= 0.93)
    errors = np.sqrt(np.mean((values - truth) ** 2, axis=0))
    assert np.all(np.mean(highs - lows, axis=0) / 2 < 3.5 * errors)


@pytest.mark.parametrize(("rho", "low", "high"), [(0.8, 0, 1), (-0.8, 0, 1), (0.8, -1, 0)])
def test_intervals_hold_the_bias_of_the_caps(rho, low, high, monkeypatch):
    monkeypatch.setattr("netgame.privacy.mechanisms.statistics._GAIN", 0.05)
    truth = truth_of(game := game_on(STAR, rho, low, high))
    values, lows, highs = draws_of(game, 200, 20)
    assert np.all(np.abs(values.mean(axis=0) - truth) > 10 * values.std(axis=0))
    assert np.all((lows <= truth) & (truth <= highs))


@pytest.mark.parametrize(
    "game",
    [
        replace(game_on(STAR), beta=0.0),
        game_on(STAR, high=0),
        ng.QuadraticGame(np.zeros((1, 1)), [[2.0, -1.0]], 0.5),
        ng.QuadraticGame(np.zeros((3, 3)), np.ones((3, 1)), 1e300),
    ],
)
@pytest.mark.parametrize("epsilon", [1e-6, 500])
def test_extreme_games_are_covered(game, epsilon):
    _, lows, highs = draws_of(game, epsilon, 9)
    assert np.all(np.median(lows, axis=0) <= truth_of(game))
    assert np.all(np.median(highs, axis=0) >= truth_of(game))


def test_a_graph_past_the_bound_is_refused_as_the_card_says(tmp_path):
    statistics = ng.Statistics(epsilon=1, bounds=BOUNDS)
    ledger = ng.Ledger.create(tmp_path / "budget.json", epsilon=5)
    with pytest.raises(ng.InputError, match="spectral radius cannot be shown"):
        ng.release(game_on(STAR, 0.801), statistics, ledger=ledger)
    card = ng.release(game_on(STAR), statistics, ledger=ledger).card
    assert "Other games are refused" in str(card.not_protected)
    assert "within the spectral bound" in card.protects
    assert len(ledger.read().charges) == 1


def test_a_learned_game_and_pseudonyms_are_refused():
    game, statistics = game_on(STAR), ng.Statistics(epsilon=1, bounds=BOUNDS)
    with pytest.raises(ng.InputError, match="would protect nobody"):
        ng.release(replace(game, origin="learned"), statistics, ids_are_public=True)
    with pytest.raises(ng.InputError, match="releases no real user"):
        ng.release(game, statistics, pseudonyms=True)


def test_the_owner_is_told_what_is_useless(caplog, monkeypatch):
    monkeypatch.setattr("os.urandom", random.Random(0).randbytes)
    with caplog.at_level(logging.INFO, "netgame"):
        ng.release(game_on(HUBS), ng.Statistics(epsilon=100, bounds=BOUNDS))
        assert f"true welfare is {truth_of(game_on(HUBS))[1]:.5g}" in caplog.text
        assert "useless" not in caplog.text
        ng.release(game_on(HUBS), ng.Statistics(epsilon=1e-3, bounds=BOUNDS))
    assert "to be useless" in caplog.text and "so useless: total_activity" in caplog.text


def test_pure_noise_is_useless_where_no_graph_could_reach_the_bound(caplog, seeded_noise):
    """Values are cut to what any graph allows, and that limit is near a clique's truth."""
    game = game_on(1 - np.eye(300), 0.74)
    for _ in range(4):
        ng.release(game, ng.Statistics(epsilon=1e-6, bounds=BOUNDS))
    assert caplog.text.count("so useless: total_activity, welfare, spread") == 4


def test_clipped_weights_are_no_part_of_the_intervals(caplog, seeded_noise):
    made = ng.release(game_on(1.1 * HUBS), ng.Statistics(epsilon=100, bounds=BOUNDS))
    assert "misses the truth for: total_activity, welfare" in caplog.text
    assert "do not cover the bias from cutting" in purpose_of(made.card.to_record()).sums


def test_benefits_need_no_strict_reading_when_the_unit_is_left_out(tmp_path):
    (file := tmp_path / "benefits.csv").write_text("user,a,b\nann,0.5,1\nbob,0.25,0.75\n")
    game = ng.QuadraticGame(1 - np.eye(2), ng.read_actions(file), 0.1)
    assert ng.release(game, ng.Statistics(epsilon=1, bounds=BOUNDS)).card.unit == "edge"


@pytest.mark.parametrize("format", ["csv", "parquet"])
def test_from_the_command_to_the_note(netgame, format):
    ng.write_game(game_on(HUBS), "game")
    options = netgame(*RELEASE.split(), "--dry-run", "--json").json
    assert options["recommended"]["mechanism"] == "indirect"
    assert any(one["applies"] for one in options["options"] if one["mechanism"] == "statistics")
    netgame(*RELEASE.split(), "--format", format, "--out", "release")
    written = getattr(pd, f"read_{format}")(f"release/release.{format}")
    assert list(written.columns) == ["statistic", "value", "low", "high"]
    saved = ng.read_release("release")
    assert list(saved.data.statistic) == ROWS
    np.testing.assert_allclose(saved.data.iloc[:, 1:], written.iloc[:, 1:])
    with pytest.raises(ng.InputError, match="No audit covers"):
        ng.audit_ties(saved, HUBS)
    netgame("statement", "release")
    assert "Which sums are biased" in Path("statement/note.txt").read_text()


@pytest.mark.parametrize(
    ("mechanism", "words"),
    [
        (ng.Direct(tau=1), "squares are too high"),
        (ng.Direct(tau=1, denoise=True), "far too low"),
        (ng.Indirect(tau=1), "noisy ties are scaled down"),
        (
            ng.Indirect(
                epsilon=1, unit="coordinate", noise="laplace", bounds=replace(BOUNDS, benefit=1)
            ),
            "noisy ties are scaled down",
        ),
        (ng.Indirect(epsilon=1, unit="edge", bounds=BOUNDS), "usually too low"),
    ],
)
def test_each_note_says_which_sums_are_biased(mechanism, words):
    card = Request.of(game_on(STAR), None, None, True).plan(mechanism).card
    assert words in purpose_of(card.to_record()).sums
