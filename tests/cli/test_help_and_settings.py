import json
import re
import tomllib
from pathlib import Path

import pytest

import netgame as ng
from netgame.cli import help
from netgame.cli.main import _command
from netgame.privacy.registry import offered
from tests.contract.reference import commands

COMMANDS = dict(commands(_command()))


def flags_in(text):
    return set(re.findall(r"^  (--[\w-]+)[ \n](?!\w+ (?:--unit|guarantees))", text, re.M))


@pytest.mark.parametrize("name", COMMANDS)
def test_help_has_each_flag_once_with_the_main_ones_first_and_reading_last(netgame, name):
    parts = re.findall(r"^(\w.*):\n((?: .*\n)+)", netgame(*name.split(), "--help").out, re.M)
    groups = {title: re.findall(r"^  (--[\w-]+)", text, re.M) for title, text in parts}
    groups.pop("Arguments", None)
    flags = [one for one in COMMANDS[name].params if one.opts[0].startswith("--")]
    listed = [flag for group in groups.values() for flag in group]
    assert len(listed) == len(set(listed))
    for mechanism in offered(name.removeprefix("release ")):
        listed += flags_in(netgame(*name.split(), "--mechanism", mechanism, "--help").out)
    assert set(listed) == {one.opts[0] for one in flags}
    reading = [title.startswith("Reading") for title in groups]
    assert reading == sorted(reading)
    assert all("--graph-header" not in group for group in [*groups.values()][:-1])
    if name in help._FIRST:
        main = next(iter(groups.values()))
        assert {one.opts[0] for one in flags if one.required} <= set(main) and len(main) <= 8
        assert set(help._FIRST[name].split()) <= {one.name for one in flags}


@pytest.mark.parametrize(
    ("words", "added", "dropped"),
    [
        (
            "--mechanism totals --help",
            "value-min value-max time-step by count first-day last-day time-zone",
            "",
        ),
        (
            "--help --mechanism=totals",
            "value-min value-max time-step by count first-day last-day time-zone",
            "",
        ),
        ("-h --mechanism reassign", "max-records", "delta"),
        (
            "--mechanism trim -h",
            "keep-records min-item-users time-step",
            "epsilon delta unit",
        ),
        ("--mechanism nonesuch --help", "", ""),
    ],
)
def test_help_shows_a_mechanisms_own_flags_without_the_others(netgame, words, added, dropped):
    plain = netgame("release", "actions", "--help").out
    assert "--mechanism NAME --help" in plain
    assert all(f"--mechanism {name} " in plain for name in offered("actions"))
    own = flags_in(netgame("release", "actions", *words.split()).out)
    assert own - flags_in(plain) == {f"--{name}" for name in added.split()}
    assert flags_in(plain) - own == {f"--{name}" for name in dropped.split()}


@pytest.fixture
def release(netgame):
    Path("t.csv").write_text("who,what,n,m\nann,x,1,2\nbob,y,3,4\n")
    Path("own").mkdir()
    Path("own/users.txt").write_text("ann\nbob\ncy\n")

    def call(text, *more):
        Path("own/r.toml").write_bytes(text.encode("utf-8-sig"))
        return netgame("release", "actions", "t.csv", *more, "--settings=own/r.toml", "--out=r")

    return call


def test_the_command_line_wins_and_paths_start_from_the_file(release):
    text = """mechanism = "reassign"\r\nepsilon = 9\r\nusers = "users.txt"\r\nids_are_public = true
    columns = ["who", "what", "m"]\njson = true"""
    card = release(text, "--epsilon", 2).json
    assert (card["epsilon"], card["users"], card["reading"]["table"]["columns"]) == (2, 3, "1,2,4")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("epsilom = 1", "'epsilom' is no flag of netgame release actions. Did you mean epsilon?"),
        ("[release]\nepsilon = 1", "[release] is a section"),
        ("noise = 'loud'", "Use one of: gaussian, laplace"),
        ("epsilon = true", "Give a number"),
        ("epsilon = 'much'", "epsilon is 'much'"),
        ("max-records = 2.5", "max-records is 2.5"),
        ("ids-are-public = 'false'", "true or false, without quotes"),
        ("value-max = 1\nvalue_max = 2", "given twice"),
        ("mechanism = reassign", "is not TOML: Invalid value (at line 1"),
    ],
)
def test_a_faulty_file_is_refused_with_the_fix(release, text, message):
    outcome = release(text)
    assert outcome.code == 2 and message in outcome.err and not Path("r").exists()


def test_a_tradeoff_writes_the_release_that_it_recommends(netgame, seeded_noise):
    site = ng.simulate_platform(200, 60, reviews=8, seed=1)
    ng.write_platform(site, "site")
    Path("items.txt").write_text("\n".join(site.actions.items))
    words = ["tradeoff", "site/actions.csv", "--truth=site/friends.csv", "--mechanism=totals"]
    words += ["--use=totals", "--items=items.txt", "--columns=1,2", "--out=a/b", "--json"]
    best = netgame(*words).json["recommended"]
    assert tomllib.loads(Path("a/b/release.toml").read_text())["items"] == "../../items.txt"
    netgame("release", "actions", "site/actions.csv", "--settings=a/b/release.toml", "--out=r")
    card = json.loads(Path("r/card.json").read_text())
    assert (card["epsilon"], card["ids"]) == (best["epsilon"], "listed")
    assert card["reading"]["table"]["columns"] == "1,2"

    written = Path("a/b/release.toml").read_text()
    Path("a/b/release.toml").write_text(written + 'ledger = "budget.json"\n')
    assert "was edited" in netgame(*words).err
    Path("a/b/release.toml").write_text(written)
    unlisted = [word for word in words if word not in ("--json", "--items=items.txt")]
    said = netgame(*unlisted, "--ids-are-public").out
    assert "release.toml --ids-are-public" in said
    assert "ids-are-public" not in tomllib.loads(Path("a/b/release.toml").read_text())

    nothing = ng.find_tradeoff(site.actions, site.graph, mechanisms="synthetic", use="rows")
    assert ng.write_tradeoff(nothing, "a/b")["recommended"] is None
    assert not Path("a/b/release.toml").exists()
    Path("a/b/release.toml").write_text("epsilon = 1")
    assert "is your own" in netgame(*words).err
