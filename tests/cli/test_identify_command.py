from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import netgame as ng

KNOWN = ["--known-benefits", "p.txt", "--known-subgraph", "s.txt"]


@pytest.fixture
def game(netgame):
    """The paper's Example 2(ii), with the users numbered from 0."""
    netgame("simulate", "--users", 6, "--games", 4, "--seed", 1, "--out", "game")
    Path("p.txt").write_text("0\n1\n")
    Path("s.txt").write_text("1\n2\n3\n")
    return ng.read_game("game")


def test_either_verdict_exits_0_and_an_open_one_is_not_called_safe(netgame, game):
    record = netgame("identify", "game/actions.csv", *KNOWN, "--json").json
    assert (record["identifiable"], record["unknowns"], record["rank"]) == (False, 7, 7)
    assert "does not mean safe" in netgame("identify", "game/actions.csv", *KNOWN).out
    Path("s.txt").write_text("1\n2\n3\n4\n5\n")
    record = netgame("identify", "game/actions.csv", *KNOWN, "--json").json
    assert (record["identifiable"], record["unknowns"], record["fewest_games"]) == (True, 5, 4)


@pytest.mark.parametrize("source", ["folder", "files"])
def test_the_files_hold_the_true_weights_and_a_witness(netgame, game, source):
    values = ["--benefits", "game/benefits.csv", "--weights", "game/graph.csv", "--beta", game.beta]
    outputs = ["--out", "pairs.csv", "--users-out", "users.csv", "--picture", "pairs.png"]
    Path("asked.csv").write_text("user_a,user_b\n0,5\n4,5\n")
    extras = ["--witness", "twins", "--ranges", "asked.csv", "--target", "p.txt", "--json"]
    flags = [*KNOWN, *(values if source == "files" else ["--game", "game"]), *outputs, *extras]
    record = netgame("identify", "game/actions.csv", *flags).json
    truth, pairs = game.graph.to_numpy(), pd.read_csv("pairs.csv").dropna()
    assert len(pairs) == 10
    np.testing.assert_allclose(pairs.weight, truth[pairs.user_a, pairs.user_b], atol=1e-8)
    assert record["target"]["identifiable"]
    assert record["ranges"][0]["low"] == pytest.approx(truth[0, 5], abs=1e-8)
    assert record["ranges"][1]["high"] is None
    assert pd.read_csv("users.csv").undetermined.tolist() == [0, 0, 2, 2, 3, 3]
    assert Path("pairs.png").read_bytes().startswith(b"\x89PNG")
    second = ng.read_game("twins/second")
    assert (second.graph.to_numpy() != ng.read_game("twins/first").graph.to_numpy()).any()
    np.testing.assert_allclose(
        ng.solve_game(second).actions.values, ng.solve_game(game).actions.values
    )


def test_non_negativity_recovers_what_rank_leaves_open(netgame):
    netgame("simulate", "--users", 30, "--games", 18, "--seed", 1, "--out", "game")
    values = ["--benefits", "game/benefits.csv", "--beta", ng.read_game("game").beta]
    outcome = netgame("identify", "game/actions.csv", *values, "--non-negative", "--out", "w.csv")
    pairs = pd.read_csv("w.csv")
    assert "The games are too few or too alike" in outcome.out
    truth = ng.read_game("game").graph.to_numpy()
    np.testing.assert_allclose(pairs.weight, truth[pairs.user_a, pairs.user_b], atol=1e-6)


def test_a_rounded_table_of_low_rank_is_not_determined_and_the_rounding_is_named(netgame):
    random = np.random.default_rng(0)
    table = random.normal(size=(8, 3)) @ random.normal(size=(3, 10))
    pd.DataFrame(table).rename_axis("user").add_prefix("g").to_csv("a.csv", float_format="%.6f")
    Path("p.txt").write_text("\n".join("01234567"))
    command = ["identify", "a.csv", "--known-benefits", "p.txt"]
    said = netgame(*command).out
    assert "not fully determined" in said and "rounding to 6 decimals" in said
    assert netgame(*command, "--noise", 0, "--json").json["identifiable"]


def test_without_a_beta_the_file_holds_beta_times_the_weights(netgame, game):
    flags = ["--benefits", "game/benefits.csv", "--noise", 1e-9, "--out", "w.csv"]
    assert "up to scale" in netgame("identify", "game/actions.csv", *flags).out
    pairs = pd.read_csv("w.csv")
    truth = game.beta * game.graph.to_numpy()[pairs.user_a, pairs.user_b]
    assert ((pairs.beta_times_weight - truth).abs() <= pairs.error).all()
    assert pairs.error.max() < 1e-5


def test_a_wrong_beta_is_reported(netgame, game):
    Path("p.txt").write_text("0\n1\n2\n3\n4\n5\n")
    outcome = netgame("identify", "game/actions.csv", *KNOWN, "--game", "game", "--beta", 0.01)
    assert outcome.code == 0
    assert "INCONSISTENT" in outcome.out


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--target", "strangers.txt"], "'zed'"),
        (["--known-benefits", "strangers.txt"], "'zed'"),
        (["--beta", 0], "beta = 0"),
        (["--benefits", "game/benefits.csv", "--non-negative"], "--beta"),
        (["--beta", 0.1, "--unknown-beta"], "--beta does not apply"),
        (["--noise", -1], "--noise"),
        (["--benefits", "game/benefits.csv", "--beta", 0.1, "--weights", "odd.csv"], "symmetric"),
        (["--non-negative"], "--benefits or --game"),
        (["--zeros", "maybe"], "censored"),
        (["--picture", "pairs.gif"], ".png"),
    ],
)
def test_mistakes_exit_2_and_write_nothing(netgame, game, flags, message):
    Path("strangers.txt").write_text("0\nzed\n")
    Path("odd.csv").write_text("user_a,user_b,weight\n1,2,1\n2,1,3\n")
    outcome = netgame("identify", "game/actions.csv", "--out", "pairs.csv", *flags)
    assert outcome.code == 2
    assert message in outcome.err
    assert not Path("pairs.csv").exists()


def test_two_graphs_with_one_table_certify_no_weight_unless_zeros_are_actions(netgame):
    Path("a.csv").write_text("user,g1,g2,g3\nann,4,0,0\nbob,0,4,0\ncy,0,0,4\n")
    Path("b.csv").write_text("user,g1,g2,g3\nann,4,-3,-3\nbob,-3,4,-3\ncy,-3,-3,4\n")
    Path("asked.csv").write_text("user_a,user_b\nann,bob\n")
    command = ["identify", "a.csv", "--benefits", "b.csv", "--beta", 0.3, "--out", "w.csv"]
    extras = ["--non-negative", "--ranges", "asked.csv", "--witness", "twins"]
    record = netgame(*command, *extras, "--json").json
    assert record["identifiable"] and record["censored"]["identifiable"] is False
    assert record["ranges"][0]["high"] == pytest.approx(2.5) and record["witness"]["found"]
    assert ng.is_nash(ng.read_game("twins/second"), ng.read_actions("a.csv"))
    outcome = netgame(*command, *extras)
    assert "No weight is certified" in outcome.out and "no ids" not in outcome.err
    assert pd.read_csv("w.csv").weight.isna().all()
    assert "may be wrong" in netgame(*command, "--zeros", "actions").out
    np.testing.assert_allclose(pd.read_csv("w.csv").weight, 2.5)


def test_the_true_ties_give_the_share_that_is_provable_at_any_size(netgame, monkeypatch):
    # Ann's only friend among those who share her items is Bob. Cy and Di share z with her.
    Path("a.csv").write_text("user,item\nann,x\nbob,x\nann,z\ncy,z\ndi,z\ned,y\n")
    Path("ties.csv").write_text("user_a,user_b\nann,bob\nann,ed\ncy,di\n")
    Path("p.txt").write_text("ann\n")
    command = ["identify", "a.csv", "--known-benefits", "p.txt", "--truth", "ties.csv"]
    command += ["--non-negative", "--out", "w.csv", "--users-out", "users.csv"]
    record = netgame(*command, "--picture", "pairs.svg", "--json").json
    truth = record["censored"]["truth"]
    assert (truth["share"], truth["share_touching_p"]) == (1 / 3, 1 / 2)
    assert truth["most_exposed"][0] == {"user": "bob", "ties": 1, "provable": 1}
    assert (record["truth"]["provable"], record["non_negative"]["pinned_pairs"]) == (2, 2)
    assert pd.read_csv("users.csv").censored_provable.tolist() == [1, 1, 0, 0, 0]
    assert "only if zeros are actions (1)" in Path("pairs.svg").read_text()
    assert "Provable: 2 of the 3" in netgame(*command, "--zeros", "actions").out

    monkeypatch.setenv("NETGAME_MEMORY_GB", "1e-6")
    said = netgame(*command).out
    assert "Single pairs not computed" in said and "Provable: 1 of the 3" in said
    assert pd.read_csv("w.csv").censored.tolist() == ["determined", "pinned", "pinned"]


def test_a_card_gives_the_noise(netgame, game):
    bounds = ["--benefit-max", 4, "--rho-max", 0.9, "--ids-are-public", "--unit", "database"]
    privacy = ["--mechanism", "direct", "--epsilon", 0.1, "--delta", 1e-6]
    netgame("release", "game", "game", *privacy, *bounds, "--out", "made")
    command = ["identify", "made/release.csv", "--known-benefits", "p.txt", "--json"]
    record = netgame(*command, "--card", "made/card.json").json
    assert record == netgame(*command).json and not record["pairs"]["determined"]
    assert record["noise"]["sd"] == ng.read_card("made/card.json").scale
    assert netgame(*command, "--card", "made/card.json", "--noise", 1).code == 2
    assert "SHA-256" in netgame("identify", "game/actions.csv", "--card", "made/card.json").err


@pytest.fixture
def full_table(netgame):
    Path("a.csv").write_text("user,x,y\nann,4,1\nbob,1,4\ncy,2,1\n")
    Path("ties.csv").write_text("user_a,user_b\nann,bob\n")
    Path("p.txt").write_text("ann\n")
    return ["identify", "a.csv", "--known-benefits", "p.txt", "--truth", "ties.csv"]


def test_a_table_without_absent_cells_can_be_protected(netgame, full_table):
    said = netgame(*full_table, "--protect", "p.txt", "--protect-out", "w.csv").out
    assert "withheld, none is" in said
    assert "Provable: 0 of the 1" in netgame(*full_table, "--withheld", "w.csv").out


def test_non_negativity_does_not_undo_the_noise(netgame, full_table):
    command = [*full_table, "--non-negative", "--json"]
    assert netgame(*command).json["non_negative"]["truth"]["provable"] == 1
    assert netgame(*command, "--noise", 50).json["non_negative"]["truth"]["provable"] == 0
    Path("a.csv").write_text("user,item\nann,x\nbob,x\ncy,y\n")
    assert "as if the table had no noise" in netgame(*command, "--noise", 50).err


def test_nobody_is_told_to_fill_an_unknown_benefit_with_zero(netgame, full_table):
    Path("b.csv").write_text("user,x,y\nann,1,\nbob,1,2\n")
    outcome = netgame(*full_table, "--benefits", "b.csv")
    assert outcome.code == 2
    assert "known benefit of zero" in outcome.err and "0 means none" not in outcome.err
