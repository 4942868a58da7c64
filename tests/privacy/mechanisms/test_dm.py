import math
from dataclasses import replace

import networkx as nx
import numpy as np
import pytest
from scipy import sparse

from netgame.data.table import Actions
from netgame.errors import InputError
from netgame.game.game import QuadraticGame
from netgame.game.solve import solve_game
from netgame.privacy.mechanism import Bounds, Facts
from netgame.privacy.mechanisms import domain
from netgame.privacy.mechanisms.dm import UNITS, Direct
from netgame.privacy.noise import Noise
from netgame.privacy.request import plan_release as plan

GRAPH = nx.to_numpy_array(nx.karate_club_graph(), weight=None)
RADIUS = np.linalg.eigvalsh(GRAPH)[-1]
BENEFITS = np.random.default_rng(0).uniform(-1, 1, (34, 300))
GAME = QuadraticGame(GRAPH, BENEFITS, 0.05)
BOUNDS = Bounds(benefit=1, weight=1, rho=0.5)


def planned(game=GAME, **settings):
    beta = None if game.origin in ("learned", "fitted") else game.beta
    users, items = game.benefits.shape
    facts = Facts(input="game", users=users, items=items, beta=beta, origin=game.origin)
    formal = {"unit": "benefit", "epsilon": 1, "delta": 1e-5, "bounds": BOUNDS}
    return plan(Direct(**(settings if "tau" in settings else formal | settings)), facts)


def equilibrium(graph=GRAPH, benefits=BENEFITS, beta=0.05):
    return np.linalg.solve(np.eye(len(graph)) - beta * graph, benefits)


@pytest.fixture
def before_noise(monkeypatch):
    monkeypatch.setattr(Noise, "add", lambda _, values: values)
    return lambda game, **settings: planned(game, **settings).prepare(game)().values


@pytest.mark.parametrize("unit", UNITS)
@pytest.mark.parametrize(("noise", "delta", "spread"), [(None, 1e-5, 1), ("laplace", 0, 2**0.5)])
def test_each_draw_is_the_equilibrium_plus_fresh_noise_at_the_cards_scale(
    unit, noise, delta, spread
):
    made = planned(unit=unit, noise=noise, delta=delta, bounds=replace(BOUNDS, degree=17))
    draw = made.prepare(GAME)
    first = draw()
    assert not first.is_sparse
    assert np.std(first.values - equilibrium()) == pytest.approx(spread * made.card.scale, rel=0.1)
    assert (first.values != draw().values).mean() > 0.99
    assert (made.card.formal, made.card.unit, made.card.delta) == (True, unit, delta)
    assert made.card.parameters == {"beta": 0.05}


def test_classical_database_is_theorem_3_whatever_else_is_bounded():
    bounds = replace(BOUNDS, degree=2)
    card = planned(unit="database", epsilon=0.5, calibration="classical", bounds=bounds).card
    sensitivity = 2 * math.sqrt(34 * 300) / (1 - 0.5)
    assert card.scale == pytest.approx(math.sqrt(2 * math.log(1.25e5)) * sensitivity / 0.5)


@pytest.mark.parametrize("beta", [0.05, -0.05, 0.0])
def test_weights_and_benefits_are_clipped_one_by_one(beta, before_noise, caplog):
    graph, benefits = GRAPH.copy(), BENEFITS.copy()
    graph[0, 1] = graph[1, 0] = 1e9
    benefits[3, 4], benefits[5, 6] = 1e9, -1e308
    found = before_noise(QuadraticGame(graph, benefits, beta))
    assert found == pytest.approx(equilibrium(GRAPH, benefits.clip(-1, 1), beta), abs=1e-12)
    assert "Clipped 1 tie weights" in caplog.text
    assert "Clipped 2 benefits" in caplog.text


def test_absent_and_single_precision_benefits_are_clipped_too(before_noise):
    absent = Actions(sparse.csr_array((34, 2)), fill=7.0)
    for benefits in (absent, np.ones((34, 2), np.float32)):
        found = before_noise(
            QuadraticGame(GRAPH, benefits, 0.05), bounds=replace(BOUNDS, benefit=0.1)
        )
        assert found == pytest.approx(equilibrium(benefits=np.full((34, 2), 0.1)), abs=1e-12)


@pytest.mark.parametrize("unit", ["edge", "coordinate", "user"])
@pytest.mark.parametrize(
    "limit", [{"rho": 0.05 * RADIUS * (1 - 1e-6), "degree": 17}, {"degree": 16.999}]
)
def test_under_a_degree_bound_a_game_outside_is_refused_without_a_number(unit, limit):
    made = planned(unit=unit, bounds=replace(BOUNDS, **limit))
    with pytest.raises(InputError, match="no longer public") as refusal:
        made.prepare(GAME)
    assert not any(map(str.isdigit, str(refusal.value)))
    assert any("only among those that pass" in line for line in made.card.not_protected)


def test_a_game_exactly_on_its_bounds_passes(before_noise):
    found = before_noise(GAME, bounds=replace(BOUNDS, rho=0.05 * RADIUS, degree=17))
    assert found == pytest.approx(equilibrium(), abs=1e-12)


@pytest.mark.parametrize(
    ("beta", "degree", "rescaled"),
    [
        (0.05, None, 0.05),
        (-3, None, -0.5 / RADIUS),
        (1e308, None, 0.5 / RADIUS),
        (0.05, 8.5, 0.025),
    ],
)
def test_database_rescales_instead(beta, degree, rescaled, before_noise):
    game = QuadraticGame(GRAPH, BENEFITS, beta)
    found = before_noise(game, unit="database", bounds=replace(BOUNDS, degree=degree))
    assert found == pytest.approx(equilibrium(beta=rescaled), abs=1e-7)


def test_rescaling_does_not_trust_the_estimated_radius(before_noise, monkeypatch):
    monkeypatch.setattr(domain, "spectral_radius", lambda _: 1e-3)
    response = before_noise(QuadraticGame(GRAPH, np.eye(34), 0.1), unit="database")
    assert np.linalg.norm(response, 2) <= 2


def test_an_inaccurate_solution_is_not_released(monkeypatch):
    def sloppy(game):
        found = solve_game(game)
        return replace(found, actions=replace(found.actions, values=found.actions.values + 1e-9))

    monkeypatch.setattr("netgame.game.solve.solve_game", sloppy)
    with pytest.raises(InputError, match="accurately"):
        planned().prepare(GAME)


@pytest.mark.parametrize("origin", ["learned", "fitted"])
def test_a_game_from_behaviour_needs_database_and_keeps_its_beta_private(origin):
    game = QuadraticGame(GRAPH, BENEFITS, 0.05, origin=origin)
    for unit in UNITS[1:]:
        with pytest.raises(InputError, match=r'Indirect.unit="learned".*release the original'):
            planned(game, unit=unit)
    for made in (planned(game, unit="database"), planned(game, tau=0.1)):
        assert made.card.parameters == {}
        assert made.prepare(game)().shape == (34, 300)


@pytest.mark.parametrize(
    "other",
    [
        QuadraticGame(GRAPH, BENEFITS, 0.06),
        QuadraticGame(GRAPH, BENEFITS[:, :5], 0.05),
        QuadraticGame(GRAPH, BENEFITS, 0.05, origin="fitted"),
    ],
)
def test_a_plan_serves_only_the_facts_it_was_made_for(other):
    with pytest.raises(InputError, match="planned for"):
        planned().prepare(other)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"unit": None}, "give unit="),
        ({"unit": "entry"}, "cannot be 'entry'"),
        ({"delta": 0}, "needs delta="),
        ({"bounds": Bounds(rho=0.5)}, "needs bounds=Bounds.benefit="),
        ({"unit": "edge", "bounds": Bounds(benefit=1, rho=0.5)}, "needs bounds=Bounds.weight="),
        ({"bounds": replace(BOUNDS, row_norm=1)}, "row_norm=…. does not apply"),
        ({"noise": "laplace"}, "delta= does not apply"),
        ({"noise": "laplace", "delta": 0}, "degree="),
        ({"tau": 0.1, "epsilon": 1}, "epsilon= does not apply"),
    ],
)
def test_missing_and_needless_settings_are_refused(settings, message):
    with pytest.raises(InputError, match=message):
        planned(**settings)


def test_a_persons_epsilon_is_given_only_where_it_follows():
    assert [planned(unit=unit).card.person_epsilon for unit in UNITS] == [1, None, None, None, 1]
    pure = planned(unit="coordinate", noise="laplace", delta=0, bounds=replace(BOUNDS, degree=17))
    assert pure.card.person_epsilon == 300 + 33


@pytest.mark.parametrize("unit", UNITS)
@pytest.mark.parametrize("beta", [0.2, -0.2])
def test_one_tie_past_the_spectral_bound_decides_no_refusal(unit, beta, before_noise):
    """A star of 16 has a radius of 4, and so sits on the bound."""
    bounds, tables = Bounds(benefit=1, weight=1, rho=0.8), []
    for leaves in (16, 17):
        star = np.zeros((34, 34))
        star[0, 1 : leaves + 1] = star[1 : leaves + 1, 0] = 1
        game = QuadraticGame(star, np.ones((34, 3)), beta)
        tables.append(before_noise(game, unit=unit, bounds=bounds))
        scaled = beta * 4 / math.sqrt(leaves)
        assert tables[-1] == pytest.approx(equilibrium(star, np.ones((34, 3)), scaled), abs=1e-5)
    card = planned(game, unit=unit, bounds=bounds).card
    assert not any("only among those that pass" in line for line in card.not_protected)
    assert unit == "benefit" or np.linalg.norm(tables[1] - tables[0]) < card.sensitivity


def test_a_graph_that_cannot_be_scaled_accurately_is_refused(monkeypatch):
    monkeypatch.setattr(domain, "spectral_radius", lambda _: 0.9 * RADIUS)
    game = QuadraticGame(GRAPH, BENEFITS, 3)
    with pytest.raises(InputError, match="as accurately as"):
        planned(game, unit="edge").prepare(game)


def test_noise_larger_than_the_actions_is_flagged():
    assert planned(unit="database").drowned
    assert planned(epsilon=20).drowned  # its error is still that of zeros
    assert not planned(epsilon=400).drowned
    assert planned().data_range == pytest.approx(4)


def test_tau_takes_its_scale_from_the_data_and_keeps_it_off_the_card():
    made = planned(tau=0.4)
    noise = made.prepare(GAME)().values - equilibrium()
    assert noise.std() == pytest.approx(0.2 * equilibrium().max(), rel=0.06)
    assert not made.card.formal
    assert {made.card.scale, made.card.grid, made.card.sensitivity, made.card.epsilon} == {None}
    with pytest.raises(InputError, match="no action is positive"):
        made.prepare(QuadraticGame(GRAPH, -abs(BENEFITS), 0.05))
