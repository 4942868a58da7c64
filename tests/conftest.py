import gc
import json
import os
import random
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

import pytest
from hypothesis import settings

from netgame.cli.main import run

# The programs here are tiny, and optimising them would take longer than running them.
QUICK_TO_COMPILE = "--xla_backend_optimization_level=0"
if version("jaxlib").startswith("0.10."):  # XLA stops at a flag that it does not know
    QUICK_TO_COMPILE += (
        " --xla_cpu_use_fusion_emitters=false --xla_cpu_parallel_codegen_split_count=1"
    )
    QUICK_TO_COMPILE += " --xla_llvm_disable_expensive_passes=true"
os.environ.setdefault("XLA_FLAGS", QUICK_TO_COMPILE)
gc.set_threshold(100_000)  # each full collection walks all that the libraries have loaded
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@dataclass
class Outcome:
    code: int
    out: str
    err: str

    @property
    def json(self):
        assert self.code == 0, self.err
        return json.loads(self.out)


@pytest.fixture
def netgame(capsys, tmp_path, monkeypatch):
    """Runs the command line in this process, with a fresh folder as the working directory."""
    monkeypatch.chdir(tmp_path)

    def call(*arguments):
        capsys.readouterr()
        code = run([str(argument) for argument in arguments])
        return Outcome(code, *capsys.readouterr())

    return call


@pytest.fixture(autouse=True)
def seeded_noise(monkeypatch):
    """Releases take no seed, so every test replaces the system's entropy."""
    monkeypatch.setattr(os, "urandom", random.Random(0).randbytes)


@pytest.fixture(scope="session")
def data():
    """The folder of public data sets (docs/methods/data.md). Tests that need it skip without it."""
    default = Path(__file__).resolve().parents[2] / "shared" / "data"
    folder = Path(os.environ.get("NETGAME_DATA", default))
    if not folder.is_dir():
        pytest.skip("the public data sets are absent; set NETGAME_DATA to their folder")
    return folder


@pytest.fixture
def few_resamples(monkeypatch):
    monkeypatch.setattr("netgame.models.evaluation._RESAMPLES", 25)


@pytest.fixture
def short_training(monkeypatch):
    """Enough steps for a model audit's classifier to find a planted leak."""
    monkeypatch.setattr("netgame.models.networks._STEPS", (100, 100))


@pytest.fixture
def quick_fits(monkeypatch):
    """Made-up users are fitted in larger batches, which is a little less accurate."""
    monkeypatch.setattr("netgame.privacy.mechanisms.synthetic._FEWEST_BATCHES", 20)


@pytest.fixture
def undrawn(monkeypatch):
    """Reports leave out their plots, which take most of the time to write one."""
    monkeypatch.setattr("netgame.report.style.inline_svg", lambda figure: "")
