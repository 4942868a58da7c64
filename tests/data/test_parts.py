"""Releases from a table in parts: the same sums wherever they are made, and nothing lost."""

import errno
import os
import random
import shlex
import shutil
import signal
from concurrent.futures import Executor, ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster

import netgame as ng
from netgame.data.parts import Parts, SplitRecords, Workers
from netgame.device.workers import as_executor
from netgame.errors import InputError, NetgameError
from netgame.privacy.mechanisms.measurements import Stages
from netgame.privacy.reading import read_table_file
from netgame.privacy.request import Request

BUDGET = {"epsilon": 8, "delta": 1e-6}
STARS = ng.Bounds(value_min=1, value_max=5)
MECHANISMS = {
    "totals": ng.Totals(**BUDGET, bounds=STARS),
    "by keys": ng.Totals(**BUDGET, by="week,item,device", count="records"),
    "synthetic": ng.Synthetic(**BUDGET, bounds=STARS),
}
RELEASE = shlex.split("release actions t.parquet --mechanism totals --epsilon 8 --delta 1e-6")


@pytest.fixture
def table(tmp_path):
    """Each person is spelled in two ways, and one has far more records than any limit allows."""
    draw, rows = np.random.default_rng(0), 3000
    users = np.where(draw.random(rows) < 0.1, 0, draw.integers(400, size=rows))
    frame = pd.DataFrame(
        {
            "user": [f"{user}{draw.choice(['', '.0'])}" for user in users],
            "item": np.where(users, draw.zipf(1.6, rows) % 30, draw.integers(500, size=rows)),
            "stars": draw.integers(1, 6, rows) + draw.choice([0, 0.1], rows),
            "time": 1.7e9 + draw.integers(5e6, size=rows),
            "device": draw.choice(["phone", "desk"], rows),
        }
    )
    frame.to_parquet(path := tmp_path / "t.parquet")
    return path


@pytest.fixture
def in_parts(monkeypatch):
    return lambda: monkeypatch.setattr("netgame.data.parts._LARGEST_PART", 40_000)


@pytest.fixture
def sums_of(table, monkeypatch, quick_fits):
    """The bytes of every sum that a release adds noise to."""
    measure, seen = Stages.measure, []

    def noting(stages, sums, *more):
        seen.append(np.asarray(sums, float).tobytes())
        return measure(stages, sums, *more)

    def sums(mechanism, executor=None, **lists):
        seen.clear()
        data = read_table_file(table, mechanism, None, {})
        request = Request.of(data, lists.get("users"), lists.get("items"), False)
        request.prepare(request.plan(mechanism), Workers(executor))(random.Random(1).randbytes)
        return isinstance(data, SplitRecords), list(seen)

    monkeypatch.setattr(Stages, "measure", noting)
    return sums


@pytest.mark.parametrize("lists", [{}, {"users": range(300), "items": range(40)}], ids=len)
@pytest.mark.parametrize("name", MECHANISMS)
def test_the_sums_before_noise_do_not_depend_on_the_split(sums_of, in_parts, name, lists):
    is_split, whole = sums_of(MECHANISMS[name], **lists)
    assert not is_split and len(whole) >= 3
    in_parts()
    assert sums_of(MECHANISMS[name], **lists) == (True, whole)


class Killing(Executor):
    """The worker that finishes the fifth task is killed before it can hand the result over."""

    def __init__(self, executor, marker):
        self.executor, self.marker, self.count = executor, marker, 0

    def submit(self, task):
        self.count += 1
        marker = self.marker if self.count == 5 else None

        def finish_and_die():
            result = task()
            if marker and not marker.exists():
                marker.touch()
                os.kill(os.getpid(), signal.SIGKILL)
            return result

        return self.executor.submit(finish_and_die)


def test_a_cluster_gives_the_same_sums_although_a_worker_is_killed(
    sums_of, in_parts, tmp_path, netgame
):
    whole = sums_of(MECHANISMS["totals"])[1]
    in_parts()
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(n_workers=1, scheduler_kwargs={"dashboard": False}, **local) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        killing = Killing(as_executor(client), tmp_path / "killed")
        assert sums_of(MECHANISMS["totals"], killing) == (True, whole)
        assert killing.marker.exists()
        before = cluster.scheduler.n_tasks
        outcome = netgame(*RELEASE, "--out", "release", "--dask", cluster.scheduler_address)
        assert outcome.code == 0, outcome.err
        assert cluster.scheduler.n_tasks > before + 10


def cluster_at(scheduler, *workers):
    info = {"address": scheduler, "workers": dict.fromkeys(workers)}
    return SimpleNamespace(
        scheduler=SimpleNamespace(address="tcp://127.0.0.1:8786"),
        scheduler_info=lambda n_workers: info,
        get_executor=lambda pure: None,
    )


def test_records_cross_a_network_only_under_tls_or_on_the_owners_word(monkeypatch):
    near, far = "tcp://127.0.0.1:1", "tcp://192.0.2.1:1"  # no connection is made to either
    secure = far.replace("tcp", "tls")
    assert as_executor(cluster_at(near, near)) and as_executor(cluster_at(secure, secure))
    for addresses, whose in [((far, near), "scheduler"), ((near, near, far), "worker")]:
        with pytest.raises(InputError, match=f"The Dask {whose} at {far} would get private"):
            as_executor(cluster_at(*addresses))
    with pytest.raises(InputError, match="has no workers"):
        as_executor(cluster_at(near))
    monkeypatch.setenv("NETGAME_TRUSTED_NETWORK", "1")
    assert as_executor(cluster_at(far, far))


def test_the_command_refuses_an_open_network_before_it_connects(netgame, monkeypatch):
    monkeypatch.setattr("distributed.Client", None)
    outcome = netgame(*RELEASE, "--out", "release", "--dask", "192.0.2.1:8786")
    assert outcome.code == 2 and "NETGAME_TRUSTED_NETWORK=1" in outcome.err


def test_a_failed_worker_or_another_version_is_an_error(monkeypatch):
    with ThreadPoolExecutor(1) as executor:
        parts = Parts([np.ones(2)], Workers(executor))
        with pytest.raises(NetgameError, match=r"could not finish its part .*Nothing was charged"):
            parts.summed(np.reshape, 3)
        submit = executor.submit
        executor.submit = lambda task: (
            monkeypatch.setattr("netgame.data.parts.VERSION", "0.0") or submit(task)
        )
        with pytest.raises(InputError, match=r"A worker has netgame 0\.0"):
            parts.summed(np.negative)


def test_a_rerun_is_known_and_a_new_month_is_not_however_the_table_is_split(
    table, in_parts, netgame
):
    ng.Ledger.create("budget.json", epsilon=20, delta=1e-5)
    command = [*RELEASE, "--ledger", "budget.json", "--label", "May", "--out"]
    first = netgame(*command, "first", "--json").json
    in_parts()
    again = netgame(*command, "again", "--json")
    assert "by person into" in again.err and again.json["sha256"] == first["sha256"]
    pd.read_parquet(table).iloc[1:].to_parquet(table)
    assert netgame(*command, "changed").code != 0
    assert len(ng.Ledger("budget.json").read().charges) == 1
    assert "totals" in netgame(*RELEASE, "--dry-run").out


@pytest.mark.parametrize("when", ["at the start", "on the way"])
def test_a_full_disk_costs_no_budget(table, in_parts, netgame, monkeypatch, when):
    def fill(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    in_parts()
    ledger = ng.Ledger.create("budget.json", epsilon=20, delta=1e-5)
    if when == "at the start":
        monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=200_000))
    else:
        monkeypatch.setattr("netgame.data.spill.pickle.dump", fill)
    outcome = netgame(*RELEASE, "--ledger", "budget.json", "--out", "release")
    assert outcome.code == 2 and "Nothing was charged. Make room, or set TMPDIR" in outcome.err
    assert not ledger.read().charges and not Path("release").exists()


def test_made_up_users_who_would_not_fit_in_memory_are_refused_before_the_draw(table, monkeypatch):
    records = ng.read_records(table, columns="user,item", strict=True)
    monkeypatch.setenv("NETGAME_MEMORY_GB", "0.00005")
    with pytest.raises(ng.TooLargeError, match="Making up as many as 3,000 records"):
        ng.release(records, ng.Synthetic(**BUDGET))


def test_python_takes_a_path_with_settings_for_reading_it(table, in_parts):
    in_parts()
    totals = ng.Totals(**BUDGET)
    made = ng.release(table, totals, items=["phone"], reading={"columns": "user,device"})
    frame = pd.read_parquet(table).query("device == 'phone'")
    assert made.data["count"][0] == pytest.approx(frame.user.astype(float).nunique(), abs=10)
    with pytest.raises(InputError, match="A key of reading"):
        ng.release(table, totals, reading={"strict": False})
    with pytest.raises(InputError, match="executor applies only"), ThreadPoolExecutor() as pool:
        ng.release(frame, ng.Trim(keep_records=1), executor=pool)
