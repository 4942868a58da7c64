import json
import re
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import netgame as ng
from netgame.game.yelp_dump import with_yelp_ids, write_download

RELEASES = ["2014", "2017", "2018", "2022"]
SMALL = {"users": 60, "reviews": 8, "seed": 3}


def table(folder, kind):
    (path,) = Path(folder).glob(f"*{kind}.*")
    if path.suffix == ".csv":
        return pd.read_csv(path, keep_default_na=False)
    text = path.read_text("utf-8")
    return pd.DataFrame(json.loads(text) if text[0] == "[" else map(json.loads, text.splitlines()))


def listed_friends(folder):
    users = table(folder, "user")
    return {
        user: names if isinstance(names, list) else [] if names == "None" else names.split(", ")
        for user, names in zip(users.user_id, users.friends, strict=True)
    }


def select(folder, state):
    """The paper's selection, in pandas and NetworkX."""
    businesses, reviews = table(folder, "business"), table(folder, "review")
    reviews = reviews[
        reviews.business_id.isin(businesses.business_id[businesses.state == state])
        & reviews.date.str[:4].between("2016", "2018")
        & (reviews.text != "")
    ]
    graph = nx.Graph(listed_friends(folder)).subgraph(reviews.user_id)
    graph = graph.subgraph(max(nx.connected_components(graph), key=len))
    reviews = reviews[reviews.user_id.isin(graph)]
    words = reviews.text.str.split().str.len().groupby([reviews.user_id, reviews.business_id])
    return words.mean().to_dict(), set(map(frozenset, graph.edges))


def contents(data):
    cells = {(user, item): value for user, item, value in data.actions.to_records().to_numpy()}
    return cells, set(map(frozenset, data.graph.to_frame().to_numpy()[:, :2]))


def file_bytes(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


@pytest.mark.parametrize("release", RELEASES)
def test_the_selection_finds_exactly_what_was_planted(tmp_path, release):
    planted = ng.simulate_yelp(tmp_path, release=release, **SMALL)
    assert list(planted) == ["PA", "LA"]
    for state, platform in planted.items():
        assert platform.graph.tie_count > 100
        assert select(tmp_path, state) == contents(platform)
        assert contents(ng.read_yelp(tmp_path, state=state)) == contents(platform)


def test_there_is_something_to_drop_at_every_step(tmp_path):
    planted = ng.simulate_yelp(tmp_path, **SMALL)
    pa, la = (set(planted[state].graph.users) for state in ("PA", "LA"))
    reviews = table(tmp_path, "review").merge(table(tmp_path, "business"), on="business_id")
    theirs, friends = reviews[reviews.user_id.isin(pa)], listed_friends(tmp_path)
    assert set(theirs.date.str[:4]) == {"2015", "2016", "2017", "2018", "2019"}
    assert set(theirs.state) == {"PA", "NJ"}
    assert (theirs.text == "").any()
    assert theirs.text.str.contains("\n").any()
    assert theirs.duplicated(["user_id", "business_id", "text"]).any()
    assert any(not friends[user] for user in reviews.user_id)
    pairs = {(user, friend) for user in pa for friend in friends[user]}
    assert any(friend not in friends for _, friend in pairs)
    assert any(friend in la for _, friend in pairs)
    assert any(friend in pa and (friend, user) not in pairs for user, friend in pairs)
    ids = [*friends, *reviews.business_id, *reviews.review_id]
    assert all(re.fullmatch(r"[\w-]{22}", one) for one in ids)


@pytest.mark.parametrize(
    ("release", "name", "no_friends", "date_length"),
    [
        ("2014", "yelp_academic_dataset_user.json", [], 10),
        ("2017", "user.json", [], 10),
        ("2018", "yelp_user.csv", "None", 10),
        ("2022", "yelp_academic_dataset_user.json", "None", 19),
    ],
)
def test_each_release_has_its_own_format(netgame, release, name, no_friends, date_length):
    flags = ["--format", "yelp", "--yelp-release", release, "--users", 20, "--reviews", 3]
    record = netgame("simulate", *flags, "--out", "dump", "--json").json
    assert record["origin"] == json.loads(Path("dump/simulated.json").read_text())["origin"]
    assert record["origin"] == "simulated"
    assert record["states"]["LA"]["entries"] == len(select("dump", "LA")[0])
    assert Path("dump", name).read_text().startswith("[") == (release == "2017")
    assert no_friends in table("dump", "user").friends.tolist()
    reviews = table("dump", "review")
    assert set(reviews.date.str.len()) == {date_length}
    assert ("votes" in reviews) == (release == "2014")


def test_the_seed_decides_every_byte_and_an_earlier_simulation_is_replaced(tmp_path):
    ng.simulate_yelp(tmp_path / "a", **SMALL)
    ng.simulate_yelp(tmp_path / "b", release="2018", **SMALL)
    ng.simulate_yelp(tmp_path / "b", **SMALL)
    assert file_bytes(tmp_path / "a") == file_bytes(tmp_path / "b")
    ng.simulate_yelp(tmp_path / "b", **SMALL | {"seed": 4})
    assert listed_friends(tmp_path / "a").keys().isdisjoint(listed_friends(tmp_path / "b"))


@pytest.mark.parametrize("beside_a_marker", [False, True])
def test_a_real_download_is_never_replaced(tmp_path, beside_a_marker):
    if beside_a_marker:
        ng.simulate_yelp(tmp_path, **SMALL)
    (tmp_path / "yelp_academic_dataset_review.json").write_text("mine")
    before = file_bytes(tmp_path)
    with pytest.raises(ng.InputError, match="no simulation wrote"):
        ng.simulate_yelp(tmp_path, **SMALL)
    assert file_bytes(tmp_path) == before


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--format", "yelp", "--users", 1], "users is 1"),
        (["--format", "yelp", "--users", 20, "--games", 5], "--games does not apply"),
        (["--yelp-release", "2018", "--users", 20, "--games", 5], "--yelp-release does not apply"),
    ],
)
def test_bad_flags_write_nothing(netgame, flags, message):
    outcome = netgame("simulate", *flags, "--out", "dump")
    assert outcome.code == 2
    assert message in outcome.err
    assert not Path("dump").exists()


def test_the_label_follows_the_data_and_leaves_with_them(netgame):
    ng.simulate_yelp("dump", **SMALL)
    command = ["yelp", "dump", "--state", "LA", "--out", "dump/la"]
    assert "simulated" in netgame(*command).out
    assert Path("dump/la/simulated.json").exists()
    Path("dump/simulated.json").unlink()
    assert not netgame(*command, "--json").json["simulated"]
    assert not Path("dump/la/simulated.json").exists()


def test_a_platforms_times_are_the_dates_of_its_reviews(tmp_path):
    rng = np.random.default_rng(0)
    site = with_yelp_ids(ng.simulate_platform(20, 40, reviews=5, times=True, seed=0), rng)
    write_download(tmp_path, {"PA": site}, {}, rng, "2022", lambda *_: None)

    def dated(records):
        ids = records.users[records.rows], records.items[records.columns]
        return set(zip(*ids, records.times, strict=True))

    assert dated(site.records) <= dated(ng.read_yelp(tmp_path, state="PA").records)
