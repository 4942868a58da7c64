import subprocess
import sys

import pandas as pd

import netgame as ng


def run_python(code):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)


def test_help_imports_no_heavy_library():
    shown = run_python(
        "import sys; from netgame.cli.main import run; run(['--help']); print(sorted("
        "{'jax', 'numpy', 'scipy', 'pandas'} & set(sys.modules)))"
    ).stdout
    assert "Examples:" in shown
    assert shown.endswith("[]\n")


def test_using_netgame_leaves_jax_in_single_precision():
    code = (
        "import netgame, jax; netgame.learn_ties([[1, 2], [2, 1]]); print(jax.numpy.ones(1).dtype)"
    )
    assert run_python(code).stdout == "float32\n"


def test_version(netgame):
    assert netgame("--version").out == f"netgame {ng.__version__}\n"


def test_the_demo_counts_the_true_ties_in_its_own_files(netgame):
    record = netgame("demo", "--out", "demo", "--json").json
    found = pd.read_csv("demo/ties.csv").merge(pd.read_csv("demo/friends.csv"))
    assert record["found"] == len(found) > 10 * record["by_chance"]
