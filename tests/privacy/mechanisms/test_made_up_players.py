"""`Synthetic` on games and graphs. Its privacy is in the harness, the audit and proofs_checks."""

import logging
import sys
from dataclasses import replace
from itertools import combinations
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import netgame as ng
from netgame.privacy.accuracy import tell_accuracy, tell_degree_accuracy
from netgame.privacy.chung_lu import likely_rho
from netgame.privacy.mechanisms.made_up_players import ONE, Stages, Ties
from netgame.privacy.request import Request

pytestmark = pytest.mark.usefixtures("seeded_noise")
BOUNDS = ng.Bounds(benefit_min=0, benefit=1, weight=1, rho=0.8)
SYNTHETIC = ng.Synthetic(epsilon=2, bounds=BOUNDS)
FLAGS = "--mechanism synthetic --unit person --epsilon 1"
GAME = f"release game ties.csv benefits.csv --beta 0.5 {FLAGS} --weight-max 1 --rho-max 0.8"
GAME += " --benefit-min 0 --benefit-max 1"
TIES, BENEFITS = "source,target\n", "user,work,play\n"


@pytest.fixture(scope="module")
def game():
    random = np.random.default_rng(0)
    pull = random.lognormal(2, 0.8, 2000)
    graph = ng.Graph(nx.to_scipy_sparse_array(nx.expected_degree_graph(pull, 0, selfloops=False)))
    benefits = random.beta(2, 5, (2000, 1)) * random.random((2000, 3)) + [0, 0.1, 0.2]
    return ng.QuadraticGame(graph, benefits, 0.7 / ng.spectral_radius(graph))


def files(ties="a,b\nb,c\n", benefits="a,1,0\nb,0,1\nc,1,1\n", headers=(TIES, BENEFITS)):
    Path("ties.csv").write_text(headers[0] + ties)
    Path("benefits.csv").write_text(headers[1] + benefits)


@pytest.mark.parametrize(("weight", "sign"), [(1, 1), (0.5, 1), (1, -1)])
def test_actions_are_spread_like_the_true_ones(game, weight, sign, caplog):
    game = replace(game, graph=ng.Graph(weight * game.graph.weights), beta=sign * game.beta)
    benefits = game.benefits.values
    truth = np.linalg.solve(np.eye(2000) - game.beta * game.graph.to_numpy(), benefits).mean(axis=1)
    with caplog.at_level(logging.INFO, "netgame"):
        made = ng.release(game, replace(SYNTHETIC, epsilon=5)).data.values
    own, baseline = (stats.wasserstein_distance(x.mean(axis=1), truth) for x in (made, benefits))
    assert own < 0.4 * baseline
    assert f"mean size, is {own / np.abs(truth).mean():.3g}." in caplog.text


def test_a_loose_bound_on_rho_does_not_inflate_the_actions(game):
    game = replace(game, beta=0.85 / ng.spectral_radius(game.graph))
    truth = ng.solve_game(game).actions.values.mean()
    request = Request.of(game, None, None, ids_are_public=False)
    loose = ng.Synthetic(epsilon=1, bounds=replace(BOUNDS, rho=0.99))
    draw = request.prepare(request.plan(loose))
    ratios = [draw().values.mean() / truth for _ in range(12)]
    assert max(ratios) < 1.5 and np.mean(ratios) > 0.65


@pytest.mark.parametrize("beta", [-1e308, -0.1, 0, 0.1, 1e308])
@pytest.mark.parametrize("doubt", [0, 50])
def test_the_estimate_of_rho_stays_within_its_bound(beta, doubt):
    assert 0 < likely_rho(np.arange(1.0, 20), doubt, beta, 0.9) <= 0.9


def test_without_a_peer_effect_the_benefits_show(game):
    made, true = (
        ng.release(replace(game, beta=0), replace(SYNTHETIC, epsilon=10)).data,
        game.benefits.values,
    )
    assert len(made.users) == pytest.approx(2000, rel=0.03) and made.users[0] == "made-up-0"
    assert made.values.mean(axis=0) == pytest.approx(true.mean(axis=0), abs=0.06)
    assert made.values.mean(axis=1).std() == pytest.approx(true.mean(axis=1).std(), rel=0.3)
    assert made.values.min() >= 0 and made.values.max() <= 1


def test_a_graph_keeps_its_degrees_and_ignores_weights(game, caplog):
    with caplog.at_level(logging.INFO, "netgame"):
        made = ng.release(ng.Graph(0.01 * game.graph.weights), ng.Synthetic(epsilon=2))
    own, true = (np.diff(one.weights.indptr) for one in (made.data, game.graph))
    assert stats.wasserstein_distance(own, true) < 0.15 * true.mean()
    assert (made.card.users, made.card.id_lists, made.card.delta) == (None, None, 0)
    assert "of the error of the best constant" in caplog.text


def test_a_release_of_a_few_people_is_called_useless(caplog):
    ng.release(nx.cycle_graph(20), ng.Synthetic(epsilon=1))
    assert "so it is useless" in caplog.text


@pytest.mark.parametrize(("size", "is_useless"), [(9, True), (30, False), (500, True)])
def test_the_right_degrees_of_far_too_many_or_few_people_are_useless(size, is_useless, caplog):
    made, true = (ng.Graph.from_networkx(nx.ladder_graph(count)) for count in (size, 30))
    tell_degree_accuracy(made, true)
    assert (f"It has {2 * size:,} people for the true 60" in caplog.text) == is_useless


def test_a_game_must_beat_a_guess_that_reads_no_tie(game, caplog):
    card = ng.release(game, replace(SYNTHETIC, bounds=replace(BOUNDS, rho=0.7))).card
    truth, benefits = ng.solve_game(game).actions.values, game.benefits.values
    caplog.clear()
    tell_accuracy(ng.Actions(0.3 * truth + 0.7 * benefits), game, card)
    assert "no better than a guess without the ties, so it is useless" in caplog.text


def test_a_graph_is_judged_on_the_listed_users(caplog):
    graph = nx.disjoint_union(nx.cycle_graph(30), nx.complete_graph(30))
    ng.release(graph, ng.Synthetic(epsilon=50), users=range(30))
    assert "0 for the best constant. It" in caplog.text


def test_a_learned_graph_is_refused(netgame):
    files("a,b,0.9\n", headers=("user_a,user_b,score\n", BENEFITS))
    outcome = netgame(*f"release graph ties.csv {FLAGS} --out out".split())
    assert outcome.code == 2 and "graph was learned" in outcome.err


def test_ties_are_met_in_an_order_that_no_file_or_other_person_changes(netgame, monkeypatch):
    """Numbers, then text. Distinct weights stand for the ties."""
    ids, met, capped = ["2", "007", "7", "10", "1a", "b"], [], Ties.capped_degrees
    pairs = list(enumerate(combinations(ids, 2), 1))

    def noting(ties, cap):
        met.append([weight * 64 // ONE for weight in ties.weights.tolist() if weight < ONE])
        return capped(ties, cap)

    monkeypatch.setattr(Ties, "capped_degrees", noting)
    monkeypatch.setattr(sys.modules["netgame.privacy.release"], "tell_accuracy", lambda *_: None)
    for number, people in enumerate((ids[:4], ids[::-1], [*ids, "0"])):
        shared = [(n, ends) for n, ends in pairs if set(ends) <= set(people)]
        lines = [f"{b},{a},{n / 64}\n{a},{b},{n / 128}\n" for n, (a, b) in shared[::-1]]
        lines += [f"0,{one},1\n" for one in ids[::-1] if "0" in people]
        rows = "".join(f"{one},1,0\n" for one in people)
        files("".join(lines), rows, ("source,target,weight\n", BENEFITS))
        assert netgame(*f"{GAME} --out out{number}".split()).code == 0
        assert met[-1] == [n for n, _ in shared]


def test_capping_is_the_plain_loop_over_all_ties():
    random = np.random.default_rng(0)
    first, second = np.nonzero(np.triu(random.random((60, 60)) < random.random(60) / 3, 1))
    weights, degrees = random.integers(ONE + 1, size=len(first)), np.zeros(60, int)
    for one, other, weight in zip(first, second, weights, strict=True):
        degrees[[one, other]] += min(weight, 4 * ONE - max(degrees[[one, other]]))
    found = Ties.of(first[::-1], second[::-1], weights[::-1]).capped_degrees(4)
    assert 0 < (degrees == 4 * ONE).sum() < 60 and found.tolist() == degrees[: len(found)].tolist()


@pytest.mark.parametrize("epsilon", [0.01, 500])
def test_the_stages_spend_all_of_epsilon_and_no_more(epsilon, monkeypatch):
    measure, spent = Stages.measure, []

    def noting(stages, steps, sensitivity, share):
        spent.append(sensitivity / stages.noise(sensitivity, share).scale)
        return measure(stages, steps, sensitivity, share)

    monkeypatch.setattr(Stages, "measure", noting)
    pair = ng.QuadraticGame([[0, 1], [1, 0]], [1, 1], 0.5)
    for data, bounds in ((pair, BOUNDS), (pair.graph, ng.Bounds())):
        spent.clear()
        ng.release(data, ng.Synthetic(epsilon=epsilon, bounds=bounds))
        assert 0.999 * epsilon < sum(spent) <= epsilon


def test_no_person_decides_a_refusal_or_the_card(netgame):
    worlds = {
        "plain": {},
        "unstable": {"ties": "a,b\nb,c\na,c\n"},
        "no ties": {"ties": ""},
        "nobody": {"ties": "", "benefits": ""},
        "no benefits": {"benefits": ""},
        "no id in common": {"ties": "x,y\n"},
        "numbered from 0 and from 1": {"ties": "0,1\n", "benefits": "1,0,0\n2,1,1\n"},
    }
    cards = []
    for number, world in enumerate(worlds.values()):
        files(**world)
        lines = {f"game{number}": GAME, f"graph{number}": f"release graph ties.csv {FLAGS}"}
        found = [netgame(*line.split(), "--out", out, "--json").json for out, line in lines.items()]
        cards.append([card | {"sha256": None, "created": None} for card in found])
        assert isinstance(ng.read_release(f"graph{number}").data, ng.Graph)
        assert set(ng.read_release(f"game{number}").data.items) == {"play", "work"}
    assert all(one == cards[0] for one in cards)


@pytest.mark.parametrize("layout", ["--columns 1,2,3", "--layout wide"])
def test_empty_files_without_headers_are_a_game(netgame, layout):
    files("", "", headers=("", ""))
    Path("games.txt").write_text("work\nplay\n")
    flags = f"{layout} --no-header --graph-columns 1,2 --items games.txt --out out --json"
    assert netgame(*f"{GAME} {flags}".split()).json["items"] == 2


def test_players_without_a_record_stay_when_the_last_record_goes(netgame):
    files("", "".join(f"u{n},,0\n" for n in range(500)), (TIES, "user,item,value\n"))
    Path("games.txt").write_text("work\n")
    assert netgame(*f"{GAME} --items games.txt --out out".split()).code == 0
    assert len(ng.read_release("out").data.users) == pytest.approx(500, abs=100)


def test_repeats_that_would_overflow_cause_no_refusal(netgame):
    files("", "a,work,1.7e308\n" * 2, (TIES, "user,item,value\n"))
    assert netgame(*f"{GAME} --ids-are-public --out out".split()).code == 0


def test_forms_that_could_show_a_person_are_refused(game):
    records = ng.Actions.merged(ng.Records.from_columns(["a", "b"], ["work", "play"]))
    pair = ng.Graph.from_edges(["a"], ["b"])
    for data, reason in (
        (ng.QuadraticGame(pair, records, 0.1), "List the games with items"),
        (ng.QuadraticGame(pair, [1, 1], 0.1), "Give the benefits ids"),
        (replace(game, origin="learned"), "game was learned"),
    ):
        with pytest.raises(ng.InputError, match=reason):
            ng.release(data, SYNTHETIC, items=["0"] if "ids" in reason else None)
    with pytest.raises(ng.InputError, match="delta"):
        ng.release(game, replace(SYNTHETIC, delta=1e-6))


@pytest.mark.parametrize("rows", ["1,0\n0,1\n1,1\n", "1,0\n0,1\n"])
def test_a_matrix_without_ids_beside_a_list_of_ties_is_always_refused(netgame, rows):
    files(benefits=rows, headers=(TIES, ""))
    flags = "--layout matrix --no-header --ids-are-public --out out"
    outcome = netgame(*f"{GAME} {flags}".split())
    assert outcome.code == 2 and "ids" in outcome.err


def test_a_frame_of_ties_is_never_taken_for_records():
    ties = pd.DataFrame({"source": ["a", "b"], "target": ["b", "c"]})
    assert ng.release(ties, ng.Synthetic(epsilon=1)).card.input == "graph"


def test_ties_that_pass_for_a_table_are_pointed_to_the_reader_of_graphs():
    for ties in (1 - np.eye(8), pd.DataFrame({"user": ["a", "b"], "friend": ["b", "c"]})):
        with pytest.raises(ng.InputError, match="read_graph"):
            ng.release(ties, ng.Synthetic(epsilon=1))
        assert ng.release(ng.read_graph(ties, strict=True), ng.Synthetic(epsilon=1)).card.formal


@pytest.mark.parametrize("form", ["csv", "npy", "parquet"])
def test_it_is_charged_stated_and_not_audited(netgame, form):
    files()
    ledger = ng.Ledger.create("budget.json", epsilon=1.5)
    netgame(*f"{GAME} --ledger budget.json --format {form} --out out".split())
    assert isinstance(ng.read_release("out").data, ng.Actions)
    assert float(ledger.read().remaining.epsilon) == 0.5
    refusal = netgame(*f"audit out/release.{form} --card out --out audit".split())
    assert refusal.code == 2 and "No audit covers" in refusal.err
    stated = netgame("statement", "out", "--ledger", "budget.json", "--json").json
    assert "made-up game" in stated["note"] and "bound on rho" in " ".join(stated["note"].split())
    assert stated["useful_for"] == [] and "may be useless" in stated["concerns"][0]


def test_the_unit_user_points_here(netgame):
    files()
    asked = GAME.replace("person", "user").replace(" --benefit-min 0", "")
    dry_run = asked.replace("--mechanism synthetic", "--dry-run --json --delta 1e-6")
    best = netgame(*dry_run.split()).json["recommended"]
    assert netgame(*best["command"].split()[1:], "--json").json["unit"] == "person"
    for mechanism, code in (("indirect", 2), ("direct --delta 1e-6", 0)):
        words = asked.replace("synthetic", mechanism).split()
        outcome = netgame(*words, "--out", "out")
        assert outcome.code == code and "synthetic --unit person" in outcome.err
