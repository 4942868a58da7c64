"""Meshes and clusters give the one-device result. Every socket here is on loopback."""

import json
import os
import re
import socket
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import pytest

import netgame as ng
from netgame.cli.main import run
from netgame.device import cluster, devices
from netgame.device.devices import computing_on

USERS = 37  # padded to 39 on three devices
FEW_PACKAGES = """
import sys
absent = "flint filelock cvxpy duckdb matplotlib jinja2 markupsafe openpyxl typer rich opendp"
sys.modules.update(dict.fromkeys(absent.split()))
import benchmarks.gpu  # a machine with a GPU may have none of those
"""
RESULTS = f"""
from dataclasses import replace
import numpy as np
import netgame as ng

def results(device):
    table = ng.simulate_platform({USERS}, 100, reviews=10, seed=3).actions
    models = {{"default": ng.HNL(), "paper": replace(ng.HNL.paper(beta=-0.05), rounds=3)}}
    models["convex"] = ng.Independent(rounds=3, steps=5)
    found = {{}}
    for name, model in models.items():
        fit = ng.learn_ties(table, model, device=device).fit
        found[name], found[name + " objective"] = np.exp(fit.log_weights), fit.objective
    game = ng.simulate_game({USERS}, 5, rho=-0.95, seed=1)
    return found | {{"actions": ng.solve_game(game, device=device).actions.values}}
"""
COMMANDS = """
import json, os, sys
from pathlib import Path
from netgame.cli.main import run

codes = []
for command in sys.argv[1:]:
    codes.append(run([*command.split(), "--device", "mesh"]))
    for name in "COORDINATOR", "PROCESSES", "PROCESS_ID":  # a process joins only once
        os.environ.pop("NETGAME_" + name, None)
own = {os.path.realpath(link).rpartition("[")[2][:-1] for link in Path("/proc/self/fd").glob("*")}
tables = [table for table in (Path("/proc/net/tcp"), Path("/proc/net/tcp6")) if table.exists()]
rows = [line.split() for table in tables for line in table.read_text().splitlines()[1:]]
print(json.dumps([codes, [row[1] for row in rows if row[9] in own and row[3] == "0A"]]))
"""
LOOPBACK = ("0100007F:", "0000000000000000FFFF00000100007F:")


def start(code, *arguments, cwd=None, **variables):
    variables["PYTHONPATH"] = str(Path(__file__).parents[2])
    variables["JAX_DISABLE_MOST_OPTIMIZATIONS"] = "1"  # compiling is most of the time
    return subprocess.Popen(
        [sys.executable, "-c", code, *map(str, arguments)],
        env=os.environ | {"JAX_PLATFORMS": "cpu"} | variables,
        cwd=cwd,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def finish(*processes):
    try:
        outputs = [process.communicate(timeout=240) for process in processes]
    finally:
        for process in processes:
            process.kill()
    assert [process.returncode for process in processes] == [0] * len(processes), outputs
    return outputs


def test_a_mesh_gives_the_one_device_result_and_no_device_holds_a_whole_matrix(tmp_path):
    dump = "--xla_dump_to=programs --xla_dump_hlo_as_text"
    process = start(
        FEW_PACKAGES + RESULTS + "np.savez('mesh.npz', **results('mesh'))",
        cwd=tmp_path,
        JAX_NUM_CPU_DEVICES="3",
        XLA_FLAGS=f"{os.environ['XLA_FLAGS']} {dump}",
    )
    scope = {}
    exec(RESULTS, scope)
    expected = scope["results"]("cpu")
    finish(process)
    found = np.load(tmp_path / "mesh.npz")
    for name, values in expected.items():
        tolerance = {"actions": 1e-11, "paper": 1e-5}.get(name, 2e-4)
        assert np.abs(found[name] - values).max() <= tolerance * np.abs(values).max(), name

    programs = {path.name: path.read_text() for path in tmp_path.glob("*/*after_optimizations.txt")}
    for kernel in "linearise", "descend", "leap", "advance", "dense_gradients":
        assert any(kernel in name and "[13,39]" in text for name, text in programs.items())
    for name, text in programs.items():
        for shape in set(re.findall(r"(?:f32|f64|s32|pred)\[([\d,]+)\]", text)):
            assert np.prod(json.loads(f"[{shape}]")) < USERS**2, (name, shape)


@pytest.fixture(scope="module")
def cluster_run(tmp_path_factory):
    """Two processes run three commands, in the folders 0 and 1, each of which has its own game.

    Gives the folder above those, and each process's (exit codes, listening addresses, stderr).
    """
    folder = tmp_path_factory.mktemp("cluster")
    ng.write_actions(ng.simulate_platform(USERS, 100, reviews=10, seed=3).actions, folder / "a.csv")
    for rank in range(2):
        game = ng.simulate_game(USERS, 5, seed=1 + rank)
        ng.write_game(game, folder / f"{rank}/game", ng.solve_game(game).actions)
    commands = [
        "solve game --out different.csv",
        "solve ../0/game --out solved.csv",
        "learn ../a.csv --method hnl --top 30 --out ties.csv --checkpoint saved.npz",
    ]
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    shared = {"NETGAME_COORDINATOR": f"localhost:{port}", "NETGAME_PROCESSES": "2"}
    shared["JAX_NUM_CPU_DEVICES"] = "2"
    processes = [
        start(COMMANDS, *commands, cwd=folder / rank, NETGAME_PROCESS_ID=rank, **shared)
        for rank in "01"
    ]
    return folder, [(*json.loads(out.splitlines()[-1]), err) for out, err in finish(*processes)]


def test_two_processes_listen_on_loopback_alone_and_refuse_different_games(cluster_run):
    for codes, listening, err in cluster_run[1]:
        assert codes == [2, 0, 0] and "different work" in err
        assert listening or sys.platform != "linux"
        assert all(address.startswith(LOOPBACK) for address in listening), listening


def test_only_the_first_process_writes(cluster_run):
    folder = cluster_run[0]
    written = sorted(path.relative_to(folder).as_posix() for path in folder.glob("[01]/*.*"))
    assert written == ["0/saved.npz", "0/solved.csv", "0/ties.csv"]


def test_two_processes_give_the_results_of_one(cluster_run, monkeypatch):
    monkeypatch.chdir(cluster_run[0])
    found, expected = (ng.read_actions(f"0/{name}.csv") for name in ("solved", "game/actions"))
    np.testing.assert_allclose(found.to_numpy(), expected.to_numpy(), atol=1e-11)
    assert run(["learn", "a.csv", "--method=hnl", "--top", "30", "--out", "ties.csv"]) == 0
    pd.testing.assert_frame_equal(pd.read_csv("0/ties.csv"), pd.read_csv("ties.csv"), atol=1e-3)


@pytest.mark.parametrize(("scheduler", "method"), [(None, "deactivate"), ("slurm", "slurm")])
def test_a_cluster_binds_where_told_and_detects_nothing_unasked(monkeypatch, scheduler, method):
    calls = []
    monkeypatch.setattr(jax.distributed, "initialize", lambda *_, **given: calls.append(given))
    monkeypatch.setattr(cluster, "_keep_collectives_on", calls.append)
    ng.join_cluster("localhost:7531", 2, 1, scheduler=scheduler, local_device_ids=[1])
    assert calls[1]["local_device_ids"] == [1]
    assert calls[0] == "127.0.0.1"
    assert calls[1]["coordinator_bind_address"] == "127.0.0.1:7531"
    assert calls[1]["cluster_detection_method"] == method


@pytest.mark.parametrize("host", ["node1.invalid", "192.0.2.1", "0.0.0.0", "[2001:db8::1]"])
def test_a_cluster_beyond_loopback_needs_a_trusted_network(monkeypatch, host):
    steps = []  # both steps that would open a socket are replaced
    monkeypatch.setattr(cluster, "_require_free", lambda *_: steps.append("listen"))
    monkeypatch.setattr(jax.distributed, "initialize", lambda *_, **__: steps.append("join"))
    given = {"COORDINATOR": f"{host}:7531", "PROCESSES": "2", "PROCESS_ID": "0"}
    for name, value in (given | {"TRUSTED_NETWORK": "0"}).items():
        monkeypatch.setenv(f"NETGAME_{name}", value)
    for join in cluster.join_from_environment, lambda: ng.join_cluster(f"{host}:7531", 2, 0):
        with pytest.raises(ng.InputError, match="NETGAME_TRUSTED_NETWORK=1"):
            join()
    assert not steps
    monkeypatch.setenv("NETGAME_TRUSTED_NETWORK", "1")
    cluster.join_from_environment()
    assert steps == ["listen", "join"]


@pytest.mark.parametrize(
    ("variables", "cause"),
    [
        ({"COORDINATOR": "127.0.0.1"}, "a free port"),
        ({"COORDINATOR": ""}, "NETGAME_COORDINATOR"),
        ({"PROCESSES": ""}, "number of processes"),
        ({"PROCESSES": "two"}, "whole numbers"),
        ({"PROCESSES": "0"}, "The number of processes is 0"),
        ({"PROCESS_ID": "2"}, "Use 0 to 1"),
        ({"LOCAL_DEVICE_IDS": "first"}, "such as 0"),
        ({"SCHEDULER": "other"}, "The scheduler cannot be"),
        ({}, "cannot listen"),
    ],
)
def test_a_badly_described_cluster_is_refused(netgame, monkeypatch, variables, cause):
    monkeypatch.setattr(jax.distributed, "initialize", lambda *_, **__: pytest.fail("joined"))
    with socket.create_server(("127.0.0.1", 0)) as busy:
        usual = {"COORDINATOR": f"127.0.0.1:{busy.getsockname()[1]}", "PROCESSES": "2"}
        for name, value in (usual | {"PROCESS_ID": "0"} | variables).items():
            monkeypatch.setenv(f"NETGAME_{name}", value)
        outcome = netgame("solve", "game", "--out", "a.csv", "--device", "mesh")
    assert outcome.code == 2 and cause in outcome.err


def test_the_sparse_solver_is_refused_on_a_mesh():
    with pytest.raises(ng.InputError, match="dense solver"):
        ng.solve_game(ng.simulate_game(10, 1, seed=0), solver="sparse", device="mesh")


def test_running_out_of_memory_inside_jax_is_a_clear_error():
    with pytest.raises(ng.TooLargeError, match="CPU ran out of memory"), computing_on("cpu"):
        jax.numpy.ones(2**56).block_until_ready()


@pytest.mark.parametrize(
    ("own", "seen"),
    [({}, "false"), ({"PREALLOCATE": "true"}, "true"), ({"MEM_FRACTION": "0.9"}, None)],
)
def test_jax_starts_without_taking_the_card_unless_the_user_has_set_it(monkeypatch, own, seen):
    for name in devices._MEMORY_VARIABLES:
        monkeypatch.delenv(name, raising=False)
    for name, value in own.items():
        monkeypatch.setenv(f"XLA_PYTHON_CLIENT_{name}", value)
    before, at_start, real = dict(os.environ), [], jax.local_devices

    def starting():
        at_start.append(os.environ.get("XLA_PYTHON_CLIENT_PREALLOCATE"))
        return real()

    monkeypatch.setattr(jax, "local_devices", starting)
    devices.start_jax.cache_clear()
    devices.find_device("auto")
    assert at_start[0] == seen and dict(os.environ) == before


DAMAGED_CACHE = """
import os, warnings
from pathlib import Path
from netgame.cli.compiled import keep_compiled_programs

os.environ.pop("JAX_COMPILATION_CACHE_DIR", None)
keep_compiled_programs()
import jax

program = jax.jit(lambda x: x + 1)
program(1)
[file] = Path(os.environ["JAX_COMPILATION_CACHE_DIR"]).iterdir()
for size in 100, 0:
    os.truncate(file, size)
    jax.clear_caches()
    print(program(1), file.stat().st_size > 100)
warnings.warn("another warning")
"""


def test_a_damaged_compiled_program_is_replaced_without_a_warning(tmp_path):
    [(out, err)] = finish(start(DAMAGED_CACHE, XDG_CACHE_HOME=str(tmp_path)))
    assert out == "2 True\n2 True\n"
    assert "another warning" in err and "cache" not in err
