import json
import random
import subprocess
import sys
from math import comb
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import pytest

import netgame as ng


@pytest.fixture
def reviews(netgame):
    platform = ng.simulate_platform(60, 400, reviews=12, seed=3)
    platform.actions.to_records().to_csv("reviews.csv", index=False)
    platform.graph.to_frame().to_csv("friends.csv", index=False)
    return platform


def test_learn_lists_the_librarys_ties(netgame, reviews):
    record = netgame("learn", "reviews.csv", "--top", 50, "--out", "ties.csv", "--json").json
    assert (record["users"], record["items"], record["entries"]) == (60, 400, 720)
    written = pd.read_csv("ties.csv", dtype={"user_a": object, "user_b": object})
    expected = ng.learn_ties(reviews.actions).top(50)
    assert written[["user_a", "user_b"]].values.tolist() == expected.iloc[:, :2].values.tolist()
    assert written.score.is_monotonic_decreasing


@pytest.mark.parametrize("flags", [[], ["--preset", "paper"], ["--method", "adamic-adar"]])
def test_reordering_rows_changes_no_byte(netgame, reviews, flags):
    header, *rows = Path("reviews.csv").read_text().splitlines()
    random.Random(0).shuffle(rows)
    Path("shuffled.csv").write_text("\n".join([header, *rows]))
    for name in ("reviews", "shuffled"):
        assert netgame("learn", f"{name}.csv", "--out", f"{name}.out", *flags).code == 0
    assert Path("reviews.out").read_bytes() == Path("shuffled.out").read_bytes()


@pytest.mark.parametrize("flags", [[], ["--preset", "paper", "--reference", "friends.csv"]])
def test_solve_takes_the_learned_game_and_returns_the_table(netgame, reviews, flags):
    arguments = ["reviews.csv", "--out", "ties.csv", "--game-out", "game", "--json", *flags]
    transform = netgame("learn", *arguments).json["transform"]
    assert netgame("solve", "game", "--out", "solved.csv").code == 0
    expected = ng.read_actions("reviews.csv").transformed(transform)
    np.testing.assert_allclose(ng.read_actions("solved.csv").values, expected.to_numpy(), atol=1e-8)


def test_a_learned_game_is_sparse_and_its_readers_say_what_was_assumed(netgame, reviews, caplog):
    flags = ["--method", "independent", "--beta", 0.3, "--top", 120, "--game-out", "game"]
    assert netgame("learn", "reviews.csv", "--out", "ties.csv", *flags).code == 0
    game, listed = ng.read_game("game"), ng.read_graph("ties.csv")
    assert game.assumed == {
        "beta": 0.3,
        "sign": "complements",
        "benefits": "independent",
        "ties": 120,
    }
    assert ((game.graph.to_numpy() > 0) == (listed.aligned(game.graph.users).to_numpy() > 0)).all()
    assert game.benefits.is_sparse and "beta (0.3)" in caplog.text
    for command in (
        "solve game --out a.csv",
        "key-players game --out k.csv",
        "intervene game --budget 1",
        "release game game --mechanism direct --tau 0.1 --out release",
    ):
        outcome = netgame(*command.split())
        assert outcome.code == 0 and "benefit model (independent)" in outcome.err, outcome.err
    record = json.loads(Path("game/game.json").read_text())
    del record["assumed"]  # as earlier versions wrote it
    Path("game/game.json").write_text(json.dumps(record))
    assert "does not say what was assumed" in netgame("intervene", "game", "--budget", 1).err


def test_known_ties_give_probabilities_and_count_in_neither_precision_nor_chance(netgame, reviews):
    known = reviews.graph.aligned(reviews.graph.users[:40])
    ng.write_graph(known, "some.csv")
    flags = ["--known-ties", "some.csv", "--complete", "--truth", "friends.csv", "--top", 100]
    outputs = ["--out", "ties.csv", "--explain", "--picture", "ties.png", "--json"]
    record = netgame("learn", "reviews.csv", *flags, *outputs).json
    listed, friends = pd.read_csv("ties.csv", dtype=str), reviews.graph.to_networkx()
    assert record["expected_false_ties"] == pytest.approx(100 - listed.probability.map(float).sum())
    assert not (listed.user_a.isin(known.users) & listed.user_b.isin(known.users)).any()
    assert record["truth"]["right"] == sum(map(friends.has_edge, listed.user_a, listed.user_b))
    named = len(ng.read_graph("some.csv").users)
    others = (reviews.graph.tie_count - known.tie_count) / (comb(60, 2) - comb(named, 2))
    assert record["truth"]["chance"] == pytest.approx(others)
    assert Path("ties.png").read_bytes()[1:4] == b"PNG"
    assert Path("ties.png").stat().st_mode & 0o077 == 0
    scored = netgame("score", "ties.csv", "--truth", "friends.csv", "--json").json
    assert scored["right"] == record["truth"]["right"]
    assert ng.read_graph("ties.csv").tie_count == 100


def test_the_truth_shows_a_simple_score_from_times_that_the_method_ignores(netgame):
    site = ng.simulate_platform(100, 300, reviews=10, times=True, seed=1)
    frame = site.records.to_frame().sample(frac=1, random_state=0)
    frame.to_csv("t.csv", index=False)
    ng.write_graph(site.graph, "f.csv")
    command = [
        "learn",
        "t.csv",
        "--method",
        "shared",
        "--truth",
        "f.csv",
        "--top",
        "100",
        "--out",
        "o.csv",
    ]
    found = netgame(*command, "--json").json["truth"]
    assert found == ng.learn_ties(frame, "shared").check(site.graph, 100)
    assert found["best_simple"]["method"] == "same-days"
    assert f"same-days, finds {found['best_simple']['right']}." in netgame(*command).out
    assert "Assumed" not in netgame("learn", "t.csv", "--out", "o.csv").out
    assert "complements" in netgame("learn", "t.csv", "--out", "o.csv", "--game-out", "g").out


def test_an_item_in_an_explanation_is_no_formula(netgame):
    Path("t.csv").write_text("user,item\nann,=1+1\nbob,=1+1\ncy,jazz\ndee,pop\n")
    assert netgame("learn", "t.csv", "--method", "shared", "--explain", "--out", "o.csv").code == 0
    rows = Path("o.csv").read_text().splitlines()
    assert rows[1:3] == ["ann,bob,1.0,1,'=1+1,2", "ann,cy,0.0,0,,"]


def test_substitutes_are_found_with_no_flag_and_a_fit_on_them_is_called_circular(netgame):
    game = ["--users", 50, "--games", 400, "--rho", -0.8, "--benefits", "independent"]
    netgame("simulate", *game, "--seed", 1, "--out", "game")
    ties = ng.read_graph("game/graph.csv").tie_count
    outputs = ["--out", "ties.csv", "--graph-out", "g.csv", "--splits", 1, "--game-out", "learned"]
    said = netgame("learn", "game/actions.csv", "--top", ties, *outputs).out
    assert "substitutes (sure" in said and "independent (sure" in said
    assert "By their probabilities" in said and ng.read_game("learned").assumed == {}
    for listed in ("ties.csv", "g.csv"):
        assert netgame("score", listed, "--truth", "game/graph.csv", "--json").json["f1"] > 0.95
    for graph in ("ties.csv", "g.csv", "learned", "learned/graph.csv", "game"):
        outcome = netgame("fit", "game/actions.csv", graph, "--out", "fitted", "--json")
        assert outcome.json["circular"] == ("circular" in outcome.err) == (graph != "game")


@pytest.mark.parametrize("method", ["auto", "independent"])
def test_a_given_sign_is_used(netgame, reviews, method):
    flags = ["--method", method, "--sign", "substitutes", "--json"]
    assert netgame("learn", "reviews.csv", "--out", "ties.csv", *flags).json["beta"] == -0.7


def test_a_tolerance_runs_to_convergence(netgame, reviews):
    flags = ["--method", "independent", "--tolerance", 0.01, "--json"]
    record = netgame("learn", "reviews.csv", "--out", "ties.csv", *flags).json
    assert record["stopped"] == "converged"
    assert record["gap"] <= 0.01 * (record["objective"][0] - record["objective"][-1])


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--method", "magic"], "adamic-adar"),
        (["--method", "correlation", "--beta", 1], "--beta does not apply"),
        (["--method", "correlation", "--game-out", "game"], "learns no game"),
        (["--seed", 1], "--preset paper"),
        (["--sign", "complements", "--beta", -1], "--sign or --beta"),
        (["--sign", "complements", "--preset", "paper"], "--sign does not apply"),
        (["--sign", "substitutes", "--method", "cosine"], "--sign does not apply"),
        (["--splits", 2], "--graph-out"),
        (["--graph-out", "ties.csv"], "same path"),
        (["--game-ties", 2], "--game-out"),
        (["--picture", "ties.gif"], ".png"),
        (["--truth", "strangers.csv"], "share 0 user ids"),
        (["--truth", "nobody.csv"], "No true tie"),
        (["--known-share", 0.1], "--known-ties"),
        (["--known-ties", "friends.csv", "--known-share", 10], "--known-share"),
        (["--known-ties", "friends.csv", "--known-share", 0.1, "--complete"], "Leave out"),
        (["--top", 0], "--top"),
        (["--beta", 0], "beta"),
        (["--game-out", "ties.csv"], "same path"),
        (["--preset", "paper", "--reference", "strangers.csv"], "share 0 user ids"),
        pytest.param(
            ["--device", "gpu"],
            "--device cpu",
            marks=pytest.mark.skipif(jax.default_backend() == "gpu", reason="a GPU is present"),
        ),
    ],
)
def test_mistakes_exit_2_and_write_nothing(netgame, reviews, flags, message):
    Path("strangers.csv").write_text("user_a,user_b\nann,bob\nbob,cy\n")
    Path("nobody.csv").write_text("user_a,user_b\n")
    before = set(Path().iterdir())
    outcome = netgame("learn", "reviews.csv", "--out", "ties.csv", *flags)
    assert (outcome.code, outcome.out) == (2, "")
    assert message in outcome.err
    assert set(Path().iterdir()) == before


def test_an_unreadable_file_is_refused_before_jax_loads(netgame, reviews):
    Path("bad.csv").write_bytes(b"")
    informed = "learn reviews.csv --out t.csv --method informed --known-ties"
    commands = [
        "learn bad.csv --out t.csv",
        "learn reviews.csv --out t.csv --preset paper --reference bad.csv",
        f"{informed} bad.csv",
        f"{informed} friends.csv --known-users absent.txt",
        "score friends.csv --truth bad.csv",
    ]
    code = "import sys; from netgame.cli.main import run\n"
    code += f"print([run(words.split()) for words in {commands}], 'jax' in sys.modules)"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.stdout == "[2, 2, 2, 2, 2] False\n", done.stderr


def test_ctrl_c_exits_130_without_output(netgame, reviews, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr("netgame.learn.kind_model.scaled", interrupt)
    outcome = netgame("learn", "reviews.csv", "--out", "ties.csv")
    assert (outcome.code, outcome.err.splitlines()[-1]) == (130, "Interrupted.")
    assert not Path("ties.csv").exists()
