"""Audits of large tables: their cost, and how close they come to the exact one.

`python -m benchmarks.large_audit --users 1000000` audits only a made-up platform of that size.
"""

import argparse
import json
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import pandas as pd

import netgame as ng
from benchmarks.kinds import load as load_records
from benchmarks.measure import HERE, Figure, command_cost, in_own_process, load
from netgame.audit import core, evaluate, shortlist
from netgame.feedback import no_progress
from netgame.learn import auto, neighbours
from netgame.learn.estimator import Workspace
from netgame.learn.scores import WeightedSum

_RECORDS, _COPIED, _FRIENDS = 20, 5, 3  # of each user
_REAL = ("lastfm", "ciao")


def run(data: Path | None) -> Iterator[Figure]:
    yield from against_exact()
    yield from against_exact_default()
    if data is not None:
        yield from small_cores(data)
        yield from deezer(data)
    yield from made_up(1_000_000)


def made_up(users: int) -> Iterator[Figure]:
    """The cost of the whole command, from the files to the report."""
    with tempfile.TemporaryDirectory() as name:
        _write_platform(Path(name), users)
        words = ["audit", "actions.csv", "--truth", "friends.csv", "--out", "audit"]
        taken, peak = command_cost(HERE, words, name)
        record = json.loads((Path(name) / "audit/audit.json").read_text())
    yield Figure(f"default audit of {users:,} users (CPU minutes)", taken / 60, at_most=30)
    yield Figure("  peak memory (GB)", peak, at_most=12)
    yield from _findings(record)


def against_exact(users: int = 5000) -> Iterator[Figure]:
    """The whole panel's precisions, sampled and with every search made over all pairs."""
    site = _site(users)
    every_pair = {
        (evaluate, "EXACT_UP_TO"): users,
        (auto.Auto, "_is_large"): lambda *_: False,
        (neighbours, "_ALL_PAIRS_UP_TO"): users,
    }
    found, exact = (_audit_with(one, site.actions, site.graph) for one in ({}, every_pair))
    yield from _compared(f"{users:,} users, the whole panel", found, exact.precision)
    for name in found.large["approximate"]:
        ours, whole = found.estimators[name].precision, exact.estimators[name].precision
        yield Figure(f"  {name}, {ours:.3f} less that of all pairs", ours - whole)


def against_exact_default(users: int = 20_000) -> Iterator[Figure]:
    """The same for `auto` alone, with each user's best matches also found among all pairs.

    Its features are added up a block at a time, so only their scales come from a sample.
    """
    site = _site(users)
    found = _audit_with({}, site.actions, site.graph)
    with patch.object(neighbours, "_ALL_PAIRS_UP_TO", users):
        fit = Workspace(site.actions, is_shared=True).fitted(ng.Auto())
    whole = WeightedSum(tuple((weight, term) for _, weight, term in fit.parts))
    exact = evaluate.headline_precision(whole, found.attacker.scope, no_progress)
    yield from _compared(f"{users:,} users, auto", found, exact)
    yield Figure("  by auto on its candidates", found.estimators["auto"].precision)


def _site(users: int) -> Any:
    return ng.simulate_platform(users, users, reviews=20, seed=3)


def _compared(title: str, found: ng.Audit, exact: float) -> Iterator[Figure]:
    leader = found.worst.to_record()["by"]["precision"]
    yield Figure(f"{title}: precision over all pairs", exact)
    yield Figure(f"  the sampled audit's, by {leader}", found.precision, at_least=0.9 * exact)
    yield Figure("  by chance", found.chance.precision)


def small_cores(data: Path, guesses: int = 100) -> Iterator[Figure]:
    """Real tables with the narrowest search, and five users a guess in the core instead of 25."""
    forced = {
        (evaluate, "EXACT_UP_TO"): 10,
        (evaluate, "_ALL_PRODUCTS_UP_TO"): 10,
        (evaluate, "_TOP_LIST"): 10 * guesses,
        (shortlist, "_AFFORDABLE_PRODUCTS"): 0,
        (shortlist, "_PROMISING_USERS"): 50,
        (shortlist, "_LONGEST_PRODUCTS_PER_USER"): 2,
        (core, "MOST_USERS"): 5 * guesses,
    }
    for name in _REAL:
        records, truth = load_records(data, name)
        exact, found = (_audit_with(one, records, truth, guesses=guesses) for one in ({}, forced))
        on_core = found.large["on_core"]
        simple = max(one.precision for key, one in found.estimators.items() if key not in on_core)
        yield Figure(f"{name}, every pair: precision in the top {guesses}", exact.precision)
        yield Figure("  with a small core", found.precision)
        yield Figure("  by the simple methods alone", simple)
        yield Figure("  by chance", exact.chance.precision)


def deezer(data: Path) -> Iterator[Figure]:
    """41,773 users, 872 million pairs."""
    (record, taken), peak = in_own_process(_audit, data)
    yield Figure("default audit of deezer_ro (CPU s)", taken)
    yield Figure("  peak memory (GB)", peak, at_most=8)
    yield from _findings(record)


def _findings(record: dict[str, Any]) -> Iterator[Figure]:
    for method, seconds in record["seconds"].items():
        yield Figure(f"  {method} (s)", seconds)
    yield Figure(f"  not run: {', '.join(record['skipped'])}", len(record["skipped"]))
    for case in ("worst", "informed"):
        for metric in ("auc", "average_precision", "precision"):
            yield Figure(
                f"  {case}: {metric}, by {record[case]['by'][metric]}", record[case][metric]
            )
    yield Figure("  chance: precision", record["chance"]["precision"])


def _audit(data: Path) -> tuple[dict[str, Any], float]:
    actions, truth = load(data, "deezer_ro")
    start = time.process_time()
    record = ng.audit_ties(actions, truth).to_record()
    return record, time.process_time() - start


def _audit_with(limits: dict[tuple[Any, str], Any], *inputs: Any, **settings: Any) -> Any:
    with ExitStack() as stack:
        for (owner, name), value in limits.items():
            stack.enter_context(patch.object(owner, name, value))
        return ng.audit_ties(*inputs, known=0, explain=False, resamples=20, **settings)


def _write_platform(folder: Path, users: int) -> None:
    """Timed ratings of as many items as users. A quarter copy a friend's, within nine days."""
    random, shape = np.random.default_rng(0), (users, _RECORDS)
    everyone, ids = np.arange(users)[:, None], random.permutation(users)
    friends = (everyone + random.integers(1, 60, (users, _FRIENDS))) % users
    items = (users * random.random(shape) ** 3).astype(int)
    times = random.integers(1_600_000_000, 1_700_000_000, shape)
    whose = friends[everyone, random.integers(_FRIENDS, size=(users, _COPIED))]
    which = random.integers(_COPIED, _RECORDS, whose.shape)
    items[:, :_COPIED] = items[whose, which]
    times[:, :_COPIED] = times[whose, which] + random.integers(9 * 86_400, size=whose.shape)
    columns = {"user": ids[everyone.repeat(_RECORDS)], "item": items.ravel(), "time": times.ravel()}
    records = pd.DataFrame(columns).assign(value=random.integers(1, 6, items.size))
    records[["user", "item", "value", "time"]].to_csv(folder / "actions.csv", index=False)
    ties = {"user_a": ids.repeat(_FRIENDS), "user_b": ids[friends.ravel()]}
    pd.DataFrame(ties).to_csv(folder / "friends.csv", index=False)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.large_audit", description=__doc__)
    parser.add_argument("--users", type=int, default=1_000_000)
    for figure in made_up(parser.parse_args().users):
        print(figure, flush=True)


if __name__ == "__main__":
    main()
