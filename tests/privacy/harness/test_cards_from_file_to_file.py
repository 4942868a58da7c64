"""Every claim on a formal card, checked by running the command on neighbouring files."""

import hashlib
import json
import os
import random
import shutil
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain, count
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from netgame.privacy.mechanisms import communities, dm, estimated_game, graph_models, rows
from netgame.privacy.noise import Noise, Response
from tests.privacy.harness import judges
from tests.privacy.harness.formats import GRAPHS, TABLES, graph_words, logged_words, table_words
from tests.privacy.harness.neighbours import (
    BASE,
    CROWD,
    CROWD_TIES,
    ITEMS,
    PERSON,
    REGULARS,
    RELEASES,
    REPLACED,
    SAME,
    UNITS,
    USERS,
    World,
)

OWN_TO_A_RUN = ("sha256", "created")
BETA = 0.1
# Under "edge" the benefits never change. What matters is whether and how their file names its rows.
WAYS_TO_NAME_ROWS = ["parquet", "wide csv", "json by user", "npy with labels", "numbers only"]
WAYS_TO_NAME_ROWS += ["bare npy", "npz", "matrix market", "matlab"]


@pytest.fixture(autouse=True)
def only_the_files(monkeypatch):
    """Other tests cover the syncs, the fit of made-up rows, and the owner's error figures."""
    monkeypatch.setattr("netgame.privacy.mechanisms.synthetic._SWEEPS", 0)
    monkeypatch.setattr("netgame.privacy.mechanisms.synthetic._FEWEST_BATCHES", 1)
    monkeypatch.setattr(os, "fsync", lambda _: None)
    monkeypatch.setattr("netgame.privacy.release.tell_accuracy", lambda *_: None)


@dataclass
class Run:
    world: World
    folder: Path
    noises: list = field(default_factory=list)
    card: dict = None
    files: dict = None  # the bytes of all but the card


@dataclass
class Harness:
    netgame: object
    case: str
    table: str = "csv"
    graph: str = "csv"
    folder: bool = False  # whether a game is given as a folder
    lists: bool = True
    numbers: count = field(default_factory=count)

    def run(self, world, replaying=None):
        run, add = Run(world, Path(f"out{next(self.numbers)}")), Noise.add
        report = Response.report

        def noting(noise, values, *entropy):
            is_report = isinstance(noise, Response)
            noisy = (report if is_report else add)(noise, values, *entropy)
            if replaying:
                # Only a newcomer's own items, which sort last, make one run's values the longer.
                earlier = replaying.noises[len(run.noises)].noisy
                noisy[: len(earlier)] = earlier[: len(noisy)]
            noted = vars(noise)
            if is_report:
                noted = noted | {"kind": "randomised response", "scale": noise.changed}
            run.noises.append(SimpleNamespace(**noted, given=np.array(values), noisy=noisy))
            return noisy.copy()

        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(os, "urandom", random.Random(0).randbytes)
            patch.setattr(Noise, "add", noting)
            patch.setattr(Response, "report", noting)
            outcome = self.netgame(*self._words(world), "--out", run.folder, "--json")
        run.card = outcome.json
        del run.card["unused_columns"]  # for the owner, and not on the card
        run.files = {file.name: file.read_bytes() for file in run.folder.iterdir()}
        assert json.loads(run.files.pop("card.json")) == run.card
        return run

    def _words(self, world):
        kind, _, unit = self.case.split()[:3]
        if unit == "person":
            world = world.with_records(*CROWD).with_ties(*CROWD_TIES)
        parts = [graph_words(self.graph, world.ties)] * (kind != "actions")
        if " by " in self.case:
            parts.append(logged_words(world.records))
        elif kind != "graph":
            parts.append(table_words(self.table, world.records))
        files, flags = ([*chain(*words)] for words in zip(*parts, strict=True))
        if self.folder:
            Path("game").mkdir(exist_ok=True)
            record = {"format": "netgame.game", "version": 1, "origin": "given", "beta": BETA}
            Path("game/game.json").write_text(json.dumps(record | {"transform": "none"}))
            for file, name in zip(files, ("graph.csv", "benefits.csv"), strict=True):
                shutil.copy(file, Path("game", name))
            files = ["game"]
        flags += ["--beta", BETA] * (kind == "game")
        Path("users.txt").write_text("\n".join(USERS))
        Path("items.txt").write_text("\n".join(ITEMS))
        lists = ["--users", "users.txt"] + ["--items", "items.txt"] * (kind != "graph")
        if unit == "person":
            lists = [] if "without items" in self.case else lists[2:]
            lists = ["--item-table", "venues.csv"] if "public keys" in self.case else lists
        flags += lists if self.lists else ["--ids-are-public"]
        chosen = RELEASES[self.case].split()
        return ["release", kind, *files, *flags, *chosen]

    def check(self):
        """Every claim must hold. A world that two claims cover is run once."""
        base = self.run(BASE)
        self._check_description(base)
        claims = [(SAME, 0), (UNITS[base.card["unit"]], base.card["epsilon"])]
        if base.card["person_epsilon"] is not None and base.card["unit"] != "person":
            covered = PERSON if "max_records" in base.card["bounds"] else PERSON | REPLACED
            claims.append((covered, base.card["person_epsilon"]))
        if " by " in self.case:
            claims.append((REGULARS, base.card["epsilon"]))
        losses = {}
        for neighbours, claimed in claims:
            for name, world in neighbours.items():
                if world not in losses:
                    other = self.run(world, base)
                    assert public(other.card) == public(base.card), name
                    assert other.files.keys() == base.files.keys(), name
                    assert neighbours is not SAME or other.files == base.files
                    losses[world] = judges.loss(base, other)
                assert losses[world] <= claimed + 1e-9, f"{name}: {losses[world]} against {claimed}"
        assert max(losses.values()) > 0, "the release ignores its input"

    def _check_description(self, run):
        card, flags = run.card, RELEASES[self.case].split()
        flags = [word for word in flags if word != "--denoise"]
        asked = dict(zip(flags[::2], flags[1::2], strict=True))
        assert [card[key] for key in ("input", "mechanism", "unit")] == self.case.split()[:3]
        is_listed = "without items" not in self.case
        ids = "listed" if is_listed else "chosen privately"
        assert card["formal"] is True
        assert card["ids"] == (None if self.case == "graph synthetic person" else ids)
        assert card["users"] == (None if card["unit"] == "person" else len(USERS))
        assert card["items"] == (len(ITEMS) if is_listed and card["input"] != "graph" else None)
        assert card["unit"] != "person" or run.files["release.csv"].count(b"\n") > 3
        assert card["epsilon"] == float(asked["--epsilon"])
        assert card["delta"] == float(asked.get("--delta", 0))
        digests = {hashlib.sha256(content).hexdigest() for content in run.files.values()}
        assert digests == {card["sha256"], card.get("labels_sha256")} - {None}


def public(card):
    return {key: value for key, value in card.items() if key not in OWN_TO_A_RUN}


@pytest.mark.parametrize("case", RELEASES)
def test_each_release(netgame, case):
    Harness(netgame, case).check()


@pytest.mark.parametrize("form", list(TABLES)[1:])
@pytest.mark.parametrize("case", ["actions direct entry", "actions reassign author"])
def test_each_form_of_table(netgame, case, form):
    Harness(netgame, case, table=form).check()


@pytest.mark.parametrize("form", WAYS_TO_NAME_ROWS)
def test_no_tie_moves_the_rows_of_the_benefits(netgame, form):
    Harness(netgame, "game indirect edge", table=form).check()


@pytest.mark.parametrize("form", list(GRAPHS)[1:])
@pytest.mark.parametrize("case", ["graph edgerand edge", "game direct user"])
def test_each_form_of_graph(netgame, case, form):
    Harness(netgame, case, graph=form).check()


def test_made_up_players_from_a_wide_table(netgame):
    Harness(netgame, "game synthetic person", table="wide csv", folder=True).check()


@pytest.mark.parametrize("table", ["csv", "wide csv"])
def test_a_game_folder(netgame, table):
    Harness(netgame, "game indirect coordinate", table=table, folder=True).check()


@pytest.mark.parametrize("case", ["actions direct user", "game direct user", "graph edgerand edge"])
def test_a_card_without_lists_admits_that_presence_shows(netgame, case):
    harness = Harness(netgame, case, lists=False)
    cards = [harness.run(world).card for world in (BASE, PERSON["a person gone"])]
    assert [card["users"] for card in cards] == [5, 4]
    assert "Whether a person is in the input is not protected" in str(cards[0]["not_protected"])


def test_a_false_person_epsilon_is_caught(netgame, monkeypatch):
    monkeypatch.setattr(rows, "formal_card", partial(rows.formal_card, person_epsilon=120.0))
    with pytest.raises(AssertionError, match="a person gone: inf"):
        Harness(netgame, "actions reassign author").check()


def test_too_little_noise_is_caught(netgame, monkeypatch):
    noise = dm._noise
    monkeypatch.setattr(dm, "_noise", lambda *a: replace(noise(*a), scale=4.9))
    with pytest.raises(AssertionError, match=r"a record more: 1\.02"):
        Harness(netgame, "actions direct entry laplace").check()


def test_a_second_round_of_degrees(netgame, monkeypatch):
    monkeypatch.setattr(estimated_game, "_TWO_ROUNDS_FROM", 0)  # else it needs 140 users
    monkeypatch.setattr(graph_models, "_EVEN_BELOW", 0)
    harness = Harness(netgame, "game indirect edge blocks")
    assert "side_scale" in harness.run(BASE).card["parameters"]
    harness.check()


@pytest.mark.parametrize(("modularity", "last"), [(-np.inf, "community"), (np.inf, "late_count")])
def test_the_search_for_communities(netgame, monkeypatch, modularity, last):
    monkeypatch.setattr(communities, "_LEAST_STRENGTH", -np.inf)  # else it needs many more ties
    monkeypatch.setattr(communities, "_AMPLE_STRENGTH", np.inf)
    monkeypatch.setattr(communities, "_LEAST_MODULARITY", modularity)
    harness = Harness(netgame, "graph blocks edge")
    run = harness.run(BASE)
    assert run.noises[-1].scale == run.card["parameters"][f"{last}_scale"]
    harness.check()


def test_too_little_noise_in_the_smallest_stage_is_caught(netgame, monkeypatch):
    calibrated = graph_models.BlockNoise.calibrated

    def weakened(*settings, **more):
        noise = calibrated(*settings, **more)
        return replace(noise, on_counts=replace(noise.on_counts, scale=noise.on_counts.scale / 1.1))

    monkeypatch.setattr(graph_models.BlockNoise, "calibrated", weakened)
    with pytest.raises(AssertionError, match=r"a tie more: 4\.0[34]"):
        Harness(netgame, "graph blocks edge").check()


def test_a_true_degree_that_passes_the_noise_is_caught(netgame, monkeypatch):
    measure = graph_models.BlockNoise.measure

    def leaking(noise, weights, entropy):
        return replace(measure(noise, weights, entropy), degrees=1 + weights.sum(axis=1)[:, None])

    monkeypatch.setattr(graph_models.BlockNoise, "measure", leaking)
    with pytest.raises(AssertionError, match="a tie more: inf"):
        Harness(netgame, "game indirect edge blocks").check()
