"""The demo, at a smaller size. Its figures are worked out again from the files that it wrote."""

import json
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from bs4 import BeautifulSoup

import netgame as ng
from netgame.privacy.publish import verify_release
from netgame.report import demo
from netgame.report.demo_page import steps


def pairs_in(file):
    return {frozenset(row) for row in pd.read_csv(file).iloc[:, :2].to_numpy()}


def test_every_job_beats_its_baseline_and_the_pages_commands_run(
    netgame, seeded_noise, monkeypatch
):
    small = {"users": 700, "items": 80, "reviews": 6, "tastes": 8}
    monkeypatch.setattr(demo, "_PLATFORM", demo._PLATFORM | small)
    monkeypatch.setattr(demo, "_GUESSES", 100)
    # Larger batches are quicker to fit and less accurate, which only makes this test harder.
    monkeypatch.setattr("netgame.privacy.mechanisms.synthetic._FEWEST_BATCHES", 100)
    outcome = netgame("demo", "--out", "demo", "--json")
    record = outcome.json
    assert "warning" not in outcome.err
    monkeypatch.chdir("demo")

    right = len(pairs_in("ties.csv") & pairs_in("friends.csv"))
    assert record["learn"]["right"] == right > 5 * record["learn"]["right_by_chance"]

    game = ng.read_game("game")
    system = np.eye(len(game.graph.users)) - game.beta * game.graph.weights.toarray()
    true = np.linalg.solve(system, game.benefits.to_numpy())
    shown = ng.read_release("equilibrium").data.select(users=game.graph.users).to_numpy()
    error = np.linalg.norm(shown - true) / np.linalg.norm(true)
    assert record["equilibrium"]["error"] == pytest.approx(error, rel=1e-3)
    assert record["equilibrium"]["useful"] and error < true.std() / np.sqrt(np.mean(true**2))

    assert record["before"]["precision"] > 5 * record["audit"]["chance"]["precision"]
    verify_release(ng.read_card("release"), "release/release.csv")
    assert "recommend" in record["useful_for"] and record["concerns"] == []

    page = BeautifulSoup(Path("report.html").read_text(encoding="utf-8"), "html.parser")
    assert len(page.select("figure svg")) == 3
    assert all(step.text in page.get_text() for step in steps(record).values())
    for name in ("report.html", *(link["href"] for link in page.select("dd a"))):
        assert "Simulated data" in Path(name).read_text(encoding="utf-8")
    lines = [line for block in page.select("pre") for line in block.get_text().splitlines()]
    ran = {line.split()[1]: netgame(*shlex.split(line)[1:], "--json").json for line in lines}
    provable = ran["identify"]["non_negative"]["truth"]["provable"]
    assert provable == record["identify"]["provable"]["non_negative"] > 0

    record["equilibrium"]["useful"], record["useful_for"] = False, []
    assert "useless" in steps(record)["equilibrium"].text
    assert "not shown to be useful" in steps(record)["table"].text

    demo._require_own_files(Path())  # a second run may replace the first
    Path("release/release.csv").write_text("edited")
    assert "release.csv is your own or was changed" in netgame("demo", "--out", ".").err


@pytest.mark.parametrize("name", ["actions.csv", "download/review.json", "demo-files.json"])
def test_the_demo_replaces_nobodys_files(netgame, name):
    Path("download").mkdir()
    Path(name).write_text(mine := json.dumps({"mine": True}))
    outcome = netgame("demo", "--out", ".")
    assert outcome.code == 2 and "is your own" in outcome.err
    assert [path.read_text() for path in Path().rglob("*") if path.is_file()] == [mine]
