import hashlib
import json
import re
import shlex
from pathlib import Path

import numpy as np
import pytest

import netgame as ng

LISTS = ["--users", "users.txt", "--items", "items.txt"]
REASSIGN = ["release", "actions", "stars.csv", "--mechanism", "reassign", "--epsilon", 1]
INPUTS = {
    "actions": ["stars.csv", *LISTS, "--value-min", 1, "--value-max", 5, "--row-norm-max", 7],
    "graph": ["game/graph.csv", "--users", "users.txt"],
    "game": ["game", "--benefit-max", 2, "--weight-max", 1, "--rho-max", 0.9],
}


@pytest.fixture(autouse=True)
def files(netgame):
    netgame("simulate", "--users", 8, "--games", 3, "--seed", 1, "--out", "game")
    Path("stars.csv").write_text("user,item,stars\n0,x,5\n0,x,3\n1,y,1\n2,y,4\n9,q,2\n")
    Path("users.txt").write_text("0\n1\n2\n3\n")
    Path("items.txt").write_text("x\ny\n")


@pytest.mark.parametrize(("kind", "count"), [("actions", 5), ("graph", 4), ("game", 11)])
def test_every_command_from_a_dry_run_works_and_keeps_its_scale(netgame, kind, count):
    before = set(Path().rglob("*"))
    asked = ["release", kind, *INPUTS[kind], "--epsilon", 2, "--delta", 1e-6]
    options = netgame(*asked, "--dry-run", "--json").json["options"]
    assert set(Path().rglob("*")) == before
    usable = [option for option in options if option["applies"]]
    assert len(usable) == count
    for number, option in enumerate(usable):
        card = netgame(*shlex.split(option["command"])[1:], "--out", number, "--json").json
        assert (card["unit"], card["scale"]) == (option["unit"], option["scale"])
        assert card.pop("unused_columns") == []
        assert card == json.loads(Path(f"{number}/card.json").read_text())
        written = Path(f"{number}/release.csv").read_bytes()
        assert card["sha256"] == hashlib.sha256(written).hexdigest()


@pytest.mark.parametrize(
    ("flags", "method"),
    [
        ("--unit coordinate --epsilon 1", "netgame's estimated game"),
        ("--unit coordinate --epsilon 1 --calibration classical", "the paper's IDM"),
        ("--unit coordinate --epsilon 1 --noise laplace", "the paper's IDM"),
        ("--tau 1", "the paper's IDM"),
    ],
)
def test_an_indirect_release_says_which_method_ran(netgame, flags, method):
    command = ["release", "game", *INPUTS["game"], "--mechanism", "indirect", "--out", "out"]
    assert f"Method: {method}" in netgame(*command, *flags.split()).err


def test_a_dry_run_names_the_fewest_flags_to_add_and_groups_the_rest(netgame):
    asked = ["release", "game", "game", "--epsilon", 1, "--dry-run"]
    _, _, nearest, rest = netgame(*asked).out.splitlines()
    assert nearest.startswith("To compare indirect (edge), statistics (edge), give --weight-max")
    assert "direct (database, benefit, edge, coordinate, user)" in rest
    assert re.findall(r"--[\w-]+", nearest) == ["--weight-max", "--rho-max"]
    assert re.findall(r"--[\w-]+", rest) == ["--delta", "--benefit-max"]
    asked += ["--weight-max", 1, "--rho-max", 0.9]
    assert netgame(*asked).out.count("  netgame release game game --mechanism") == 2
    assert "To compare" not in netgame(*asked, "--delta", 1e-6, "--benefit-max", 1).out


@pytest.mark.parametrize(("name", "gap"), [("bare.txt", " "), ("bare.txt", "\t"), ("b.csv", ";")])
def test_the_first_refusal_of_a_graph_without_a_header_gives_the_whole_fix(netgame, name, gap):
    Path(name).write_text("0,1\n1,2\n".replace(",", gap))
    asked = ["release", "graph", name, "--mechanism", "edgerand", "--epsilon", 50, "--out", "out"]
    refusal = netgame(*asked).err
    flags = re.search("give (--graph-columns [^;]*);", refusal)[1].split()
    assert "--users FILE" in refusal and "--users" not in netgame(*asked, *LISTS[:2]).err
    assert netgame(*asked, *flags, *LISTS[:2]).code == 0
    assert Path("out/release.csv").read_text().split() == ["user_a,user_b", "0,1", "1,2"]


def test_nothing_in_a_fitted_folder_gets_a_guarantee_for_a_part_of_it(netgame):
    fitted = netgame("fit", "game/actions.csv", "game/graph.csv", "--out", "fitted")
    assert "never give it to a release as public" in fitted.out
    asked = ["--epsilon", 1, "--delta", 1e-6, "--ids-are-public"]
    dry_run = ["release", "game", "fitted", *INPUTS["game"][1:], *asked, "--dry-run"]
    usable = [one for one in netgame(*dry_run, "--json").json["options"] if one["applies"]]
    assert {one["unit"]: one["formal"] for one in usable} == {"database": True, "learned": False}
    assert not any("beta" in one["parameters"] for one in usable)
    assert netgame(*dry_run).out.count("would protect nobody") == 1
    table = ["release", "actions", "fitted/benefits.csv", "--layout", "wide", *asked, "--out", "o"]
    for mechanism in (["totals"], ["direct", "--unit", "user", "--row-norm-max", 1]):
        assert "table was fitted" in netgame(*table, "--mechanism", *mechanism).err


def test_a_dry_run_with_public_lists_never_opens_the_data_and_warns_of_the_noise(netgame):
    Path("stars.csv").unlink()
    asked = ["release", "actions", *INPUTS["actions"], "--epsilon", 0.1, "--delta", 1e-6]
    assert "will make the release useless" in netgame(*asked, "--dry-run").out


def test_reassign_keeps_repeats_and_tells_only_the_owner_what_was_dropped(netgame):
    outcome = netgame(*REASSIGN, *LISTS, "--out", "out")
    assert "Dropped 1 records" in outcome.err
    rows = [line.split(",") for line in Path("out/release.csv").read_text().splitlines()[1:]]
    assert sorted((item, float(value)) for _, item, value in rows) == [
        ("x", 3),
        ("x", 5),
        ("y", 1),
        ("y", 4),
    ]


def test_a_spent_budget_exits_3_and_writes_nothing(netgame):
    netgame("ledger", "init", "budget.json", "--epsilon", 1.5)
    assert netgame(*REASSIGN, *LISTS, "--ledger", "budget.json", "--out", "first").code == 0
    assert netgame(*REASSIGN, *LISTS, "--ledger", "budget.json", "--out", "second").code == 3
    assert not Path("second").exists()


def test_a_listed_user_without_benefits_keeps_their_ties(netgame):
    Path("b.csv").write_text("user,item,value\n0,x,1\n2,y,1\n")
    Path("g.csv").write_text("user_a,user_b\n0,1\n")
    flags = ["--mechanism", "indirect", "--unit", "edge", "--epsilon", 100, "--weight-max", 1]
    netgame(
        "release",
        "game",
        "g.csv",
        "b.csv",
        "--beta",
        0.5,
        *flags,
        "--rho-max",
        0.9,
        *LISTS,
        "--out",
        "out",
    )
    released = ng.read_actions("out/release.csv").to_frame()
    np.testing.assert_allclose(released.x, [4 / 3, 2 / 3, 0, 0], atol=1e-6)


def test_a_learned_game_gets_no_formal_card_for_a_person(netgame):
    netgame("learn", "game/actions.csv", "--out", "ties.csv", "--game-out", "learned")
    asked = ["release", "game", "learned", *INPUTS["game"][1:], "--epsilon", 1, "--out", "out"]
    refused = netgame(*asked, "--mechanism", "indirect", "--unit", "edge", "--ids-are-public")
    assert refused.code == 2
    assert "release actions" in refused.err
    card = netgame(*asked, "--mechanism", "indirect", "--unit", "learned", "--json").json
    assert (card["formal"], card["epsilon"], card["nominal_epsilon"]) == (False, None, 1)
    assert "beta" not in card["parameters"]
    graph = ["release", "graph", "learned/graph.csv", "--ids-are-public", "--epsilon", 1]
    assert "graph was learned" in netgame(*graph, "--mechanism", "blocks", "--out", "ties").err


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ([], "--ids-are-public"),
        ([*LISTS, "--delta", 1e-6], "--delta does not apply"),
        ([*LISTS, "--transform", "log"], "--transform does not apply"),
        ([*LISTS, "--seed", 1], "--seed"),
        ([*LISTS, "--unit", "user"], "author"),
        ([*LISTS, "--mechanism", "lapgraph"], "does not apply"),
        ([*LISTS, "--mechanism", "direct"], "--unit, one of entry, user"),
        ([*LISTS, "--max-records", 0], "--max-records"),
    ],
)
def test_mistakes_exit_2_and_cost_nothing(netgame, flags, message):
    netgame("ledger", "init", "budget.json", "--epsilon", 5)
    outcome = netgame(*REASSIGN, *flags, "--ledger", "budget.json", "--out", "out")
    assert outcome.code == 2
    assert message in outcome.err
    assert not Path("out").exists()
    assert netgame("ledger", "show", "budget.json", "--json").json["spent"]["epsilon"] == 0
