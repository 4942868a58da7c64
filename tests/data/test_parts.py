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
from netgame.privacy.id_lists import ItemTable
from netgame.privacy.mechanisms.measurements import Stages
from netgame.privacy.reading import read_table_file, with_reading
from netgame.privacy.request import Request

BUDGET = {"epsilon": 8, "delta": 1e-6}
STARS = ng.Bounds(value_min=1, value_max=5)
DAYS = {"first_day": "2023-11-20", "last_day": "2023-12-31"}
LISTS = {"users": range(300), "items": range(40)}
GROUPS = {"item_table": pd.DataFrame({"item": range(60), "kind": list("abc") * 20})}
TOTALS = ng.Totals(**BUDGET, bounds=STARS)
FORMS = {
    "totals": (TOTALS, {}),
    "listed totals by day": (ng.Totals(**BUDGET, time_step="day"), LISTS),
    "records by keys": (ng.Totals(**BUDGET, by="week,item,device", count="records"), {}),
    "people by keys": (ng.Totals(**BUDGET, by="hour,kind,device", **DAYS), GROUPS),
    "listed by keys": (ng.Totals(**BUDGET, by="item,month"), LISTS),
    "synthetic": (ng.Synthetic(**BUDGET, bounds=STARS), LISTS),
    "timed synthetic": (ng.Synthetic(**BUDGET, time_step="day"), {}),
    "synthetic with groups": (ng.Synthetic(**BUDGET, time_step="hour", **DAYS), GROUPS),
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
    """The bytes of every sum that a release adds noise to, and last its card."""
    measure, seen = Stages.measure, []

    def noting(stages, sums, *more):
        seen.append(np.asarray(sums, float).tobytes())
        return measure(stages, sums, *more)

    def sums(mechanism, executor=None, users=None, items=None, item_table=None):
        seen.clear()
        facts = ItemTable.given(item_table, None, None)
        data = read_table_file(table, mechanism, facts, {})
        request = Request.of(data, users, items, False, facts)
        plan = request.plan(mechanism)
        request.prepare(plan, Workers(executor))(random.Random(1).randbytes)
        card = with_reading(plan.card, mechanism, request.as_read)
        return isinstance(data, SplitRecords), [*seen, card.to_record()]

    monkeypatch.setattr(Stages, "measure", noting)
    return sums


@pytest.mark.parametrize("form", FORMS)
def test_the_sums_before_noise_and_the_card_do_not_depend_on_the_split(sums_of, in_parts, form):
    mechanism, lists = FORMS[form]
    is_split, whole = sums_of(mechanism, **lists)
    assert not is_split and len(whole) > 3
    in_parts()
    assert sums_of(mechanism, **lists) == (True, whole)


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
    sums_of, in_parts, tmp_path, netgame, monkeypatch
):
    whole = sums_of(TOTALS)[1]
    in_parts()
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(n_workers=1, scheduler_kwargs={"dashboard": False}, **local) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        killing = Killing(as_executor(client), tmp_path / "killed")
        assert sums_of(TOTALS, killing) == (True, whole)
        assert killing.marker.exists()
        before = cluster.scheduler.n_tasks
        outcome = netgame(*RELEASE, "--out", "release", "--dask", cluster.scheduler_address)
        assert outcome.code == 0, outcome.err
        assert cluster.scheduler.n_tasks > before + 10

        executor = as_executor(client)
        cluster.sync(cluster.workers[0].close)
        for name in ("_WAIT_SECONDS", "_LOOK_EVERY"):
            monkeypatch.setattr(f"netgame.device.workers.{name}", 0.1)
        with pytest.raises(NetgameError, match="workers are running"):
            sums_of(TOTALS, executor)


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
    outcome = netgame(*RELEASE, "--out", "release", "--dask", "tls://127.0.0.1:8786")
    assert outcome.code == 2 and "no certificate is configured" in outcome.err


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


def test_a_worker_that_fails_after_the_charge_does_not_lose_the_release(table, caplog):
    ledger = ng.Ledger.create(table.with_name("budget.json"), epsilon=20, delta=1e-5)
    with ThreadPoolExecutor(1) as executor:
        submit = executor.submit
        executor.submit = lambda task: submit(None if ledger.read().charges else task)
        made = ng.release(table, ng.Totals(**BUDGET, by="device"), ledger=ledger, executor=executor)
    assert len(made.data) == 2 and "failed to measure its accuracy" in caplog.text


@pytest.mark.parametrize(
    ("more", "refusal"),
    [
        ("--out t.parquet", "t.parquet"),
        ("--out release --format npy", "holds a full table"),
        ("--out release --ledger missing.json", "missing.json"),
        ("--out release --ledger small.json --label May", "epsilon"),
        ("--out release --value-min 1", "--value-max"),
        ("--out release --time none --time-step day", "needs a column of times"),
        ("--out release --pseudonyms", "pseudonyms"),
    ],
)
def test_cheap_refusals_come_before_the_split(table, in_parts, netgame, monkeypatch, more, refusal):
    in_parts()
    ng.Ledger.create("small.json", epsilon=1, delta=1e-5)
    monkeypatch.setattr("netgame.io.split._by_person", None)
    outcome = netgame(*RELEASE, *more.split())
    assert outcome.code in (2, 3) and refusal in outcome.err


def test_every_long_step_of_made_up_users_shows_progress(
    table, in_parts, netgame, monkeypatch, quick_fits
):
    in_parts()
    shares = {}
    monkeypatch.setattr(
        "netgame.cli.progress_lines.ProgressLines.advance",
        lambda _, task, done, total: shares.update({task.split()[0]: done / total}),
    )
    words = [word.replace("totals", "synthetic") for word in RELEASE]
    assert netgame(*words, "--out", "release").code == 0
    steps = "Splitting", "Reading", "Putting", "A", "Fitting", "Filling", "Writing"
    assert shares == dict.fromkeys(steps, 1)


def test_a_rerun_is_known_and_a_new_month_is_not_however_the_table_is_split(
    table, in_parts, netgame
):
    ng.Ledger.create("budget.json", epsilon=9, delta=1.5e-6)  # which has room for only one
    command = [*RELEASE, "--ledger", "budget.json", "--label", "May", "--out"]
    first = netgame(*command, "first", "--json").json
    in_parts()
    again = netgame(*command, "again", "--json")
    assert "by person into" in again.err and again.json["sha256"] == first["sha256"]
    pd.read_parquet(table).iloc[1:].to_parquet(table)
    assert netgame(*command, "changed").code != 0
    assert len(ng.Ledger("budget.json").read().charges) == 1
    assert "totals" in netgame(*RELEASE, "--dry-run").out
    stated = netgame("statement", "first", "--ledger", "budget.json", "--json").json
    assert not stated["useful_for"] and "No audit measured" in " ".join(stated["concerns"])


def test_a_key_of_json_lines_is_read_although_the_columns_do_not_name_it(table, tmp_path):
    pd.read_parquet(table).to_json(path := tmp_path / "t.jsonl", orient="records", lines=True)
    made = ng.release(path, ng.Totals(**BUDGET, by="device"), reading={"columns": "user,item"})
    assert list(made.data["device"]) == ["desk", "phone"]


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
