"""What follows from the registry of procedures: flags and the counter-steps."""

import inspect
import json
import os
import random
import subprocess
import sys
from dataclasses import fields
from pathlib import Path

import numpy as np
import pytest

import netgame as ng
from netgame.privacy.mechanism import BOUND_OPTIONS, settings_of
from netgame.privacy.registry import PROCEDURES
from netgame.privacy.request import Request
from netgame.privacy.result import Release, sealed
from tests.privacy.harness.neighbours import OPTIONS, choice_for
from tests.privacy.toy_mechanism import THIN

ROOT = Path(__file__).parents[2]
# The entry is added before the commands are built, as it would be in the registry's own file.
WITH_A_TOY = """
import os, random, sys
from netgame.privacy.registry import PROCEDURES
from tests.privacy.toy_mechanism import THIN

PROCEDURES.append(THIN)
from netgame.cli.main import run

os.chdir(sys.argv[1])
os.urandom = random.Random(0).randbytes
for line in sys.argv[2:]:
    assert run(line.split()) == 0, line
"""


def test_a_toy_mechanism_reaches_the_command_line_the_audit_and_the_tradeoff(
    netgame, tmp_path, monkeypatch, seeded_noise
):
    ng.write_platform(platform := ng.simulate_platform(60, 400, reviews=12, seed=3), "site")
    lines = [
        "release actions --mechanism thin --help",
        "release actions site/actions.csv --epsilon 1 --share 0.5 --dry-run --json",
        "release actions site/actions.csv --mechanism thin --share 0.5 --out thin --json",
    ]
    command = [sys.executable, "-c", WITH_A_TOY, tmp_path, *lines]
    *helped, dry_run, card = subprocess.check_output(command, cwd=ROOT, text=True).splitlines()
    assert "--share" in str(helped) and "thin --unit record protects nothing" in str(helped)
    offer = json.loads(dry_run)["options"][-1]
    assert "--mechanism thin --unit record --share 0.5" in offer["command"]

    monkeypatch.setattr("netgame.privacy.registry.PROCEDURES", [*PROCEDURES, THIN])
    truth = "--truth site/friends.csv --known 0 --json"
    audit = netgame(*f"audit thin/release.csv --card thin {truth} --quick --out a".split()).json
    assert json.loads(card)["mechanism"] == audit["card"]["mechanism"] == "thin"
    assert audit["entries"] == pytest.approx(platform.actions.entries / 2, rel=0.15)
    flags = f"{truth} --mechanism thin --max-precision 1 --draws 1 --out t"
    tradeoff = netgame("tradeoff", "site/actions.csv", *flags.split()).json
    assert [one["label"] for one in tradeoff["trials"]] == ["thin, share 0.9"]
    assert "--mechanism thin --share 0.9" in tradeoff["recommended"]["command"]


each_procedure = pytest.mark.parametrize(
    "procedure", PROCEDURES, ids=lambda one: f"{one.input} {one.name}"
)


@pytest.fixture(scope="module")
def site():
    return ng.simulate_platform(40, 200, reviews=10, seed=0)


def example(procedure, site):
    game = ng.QuadraticGame(site.graph, np.random.default_rng(0).random((40, 60)), 0.01)
    source = {"game": game, "actions": site.actions, "graph": site.graph}[procedure.input]
    if procedure.input == "game" and procedure.counter != "none":
        settings = settings_of(procedure, {"tau": 0.3})
    elif procedure.units:
        case = f"{procedure.input} {procedure.name} {next(iter(procedure.units))}"
        settings = choice_for(case, OPTIONS | {"epsilon": 3, "max_records": None}).mechanism
    else:
        settings = procedure.candidates(4, truth=site.graph)[-1]
    return source, settings


@each_procedure
def test_each_entry_is_exported_and_its_flags_are_its_fields(procedure):
    kind = procedure.load()
    assert kind.name == procedure.name and getattr(ng, kind.__name__) is kind
    siblings = [one for one in PROCEDURES if one.name == procedure.name]
    flags = {option.name for one in siblings for option in one.options}
    bounds = {BOUND_OPTIONS.get(one.name, one.name) for one in fields(ng.Bounds)}
    expected = flags - bounds | ({"bounds"} if flags & bounds else set())
    expected |= {"epsilon", "unit"} if procedure.units else set()
    assert {one.name for one in fields(kind)} - {"estimator"} == expected


@each_procedure
def test_a_draw_takes_all_its_bits_from_the_source_that_it_is_given(procedure, site, monkeypatch):
    source, settings = example(procedure, site)
    request = Request.of(source, None, None, ids_are_public=True)
    draw = request.prepare(plan := request.plan(settings))

    def checksum(*entropy):
        return sealed(Release(draw(*entropy), plan.card))._seal

    monkeypatch.setattr(os, "urandom", random.Random(0).randbytes)
    by_default = checksum()
    monkeypatch.setattr(os, "urandom", None)
    assert by_default == checksum(random.Random(0).randbytes)


@each_procedure
def test_each_entry_is_countered(procedure, site, seeded_noise):
    source, settings = example(procedure, site)
    made = ng.release(source, settings, ids_are_public=True)
    if procedure.counter == "none":
        for audit, truth in ((ng.audit_ties, site.graph), (ng.audit_presence, site.actions)):
            with pytest.raises(ng.InputError, match="No audit covers"):
                audit(made, truth)
        return
    if procedure.counter == "presence":
        assert 0 < ng.audit_presence(made, source).presence["auc"] < 1
        return
    audit = ng.audit_ties(made, site.graph, estimators={}, known=0, resamples=20)
    assert audit.estimators and not audit.skipped


@pytest.mark.parametrize(
    ("kind", "own"),
    [
        (ng.EdgeRand, "epsilon unit"),
        (ng.Blocks, "epsilon unit sampler"),
        (ng.Synthetic, "epsilon delta unit bounds time_step first_day last_day time_zone"),
        (ng.Strangers, "truth time_step"),
    ],
)
def test_a_mechanism_takes_only_its_own_arguments(kind, own):
    assert list(inspect.signature(kind).parameters) == own.split()
