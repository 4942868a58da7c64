"""The timed scores against their definitions, and what holds for every estimator of records."""

from collections import Counter, defaultdict
from dataclasses import replace
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.metrics import average_precision_score

import netgame as ng
from netgame.learn import neighbours, timed
from netgame.learn.estimator import Workspace
from netgame.learn.registry import METHODS
from netgame.learn.timed import SameTimes
from tests.learn.timed_platform import timed_platform

NAMES = sorted(name for name, entry in METHODS.items() if entry.needs & {"times", "context"})
RECORDS, TIES = timed_platform()
UPPER = np.triu_indices(200, 1)
TIED = TIES.to_numpy()[UPPER] > 0


def scores(records, estimator):
    users = len(records.users)
    return ng.learn_ties(records, estimator).fit.rows(0, users)[np.triu_indices(users, 1)]


def crowded(count=900):
    """Few items and days, so that meetings of every size occur, and times before 1970."""
    rng = np.random.default_rng(1)
    made = ng.Records.from_columns(rng.integers(50, size=count), rng.zipf(2, count) % 9)
    return replace(made, times=rng.integers(-200, 200, count) * 3600.0)


def met_by_loops(records, width):
    best = defaultdict(float)
    for shift in (0, width / 2):
        present = defaultdict(set)
        for user, item, time in zip(records.rows, records.columns, records.times, strict=True):
            present[item, (time + shift) // width].add(user)
        for (item, _), users in present.items():
            for pair in combinations(sorted(users), 2) if len(users) <= 30 else ():
                best[pair, item] = max(best[pair, item], 1 / len(users))
    total = np.zeros((50, 50))
    for (pair, _), worth in best.items():
        total[pair] += worth
    return total[np.triu_indices(50, 1)]


@pytest.mark.parametrize("at_once", [7, 10**6])
def test_meetings_follow_their_definition(at_once, monkeypatch):
    monkeypatch.setattr(timed, "_RECORDS_AT_ONCE", at_once)
    hours, day, week = (met_by_loops(crowded(), 3600 * width) for width in (2, 24, 168))
    np.testing.assert_allclose(scores(crowded(), ng.SameHours()), hours, atol=1e-9)
    np.testing.assert_allclose(scores(crowded(), ng.SameDays()), hours + day + week, atol=1e-9)


def test_past_the_limit_on_pairs_the_largest_meetings_go_first(monkeypatch):
    users, items = [0, 1, 2, 3, 4, *range(5, 25)], [0, 0, 1, 1, 1] + [2] * 20
    records = replace(ng.Records.from_columns(users, items), times=np.zeros(25))
    monkeypatch.setattr(timed, "_MOST_PAIRS", 10)
    assert sorted(timed.meetings(records, 60).data) == [1 / 3] * 3 + [1 / 2]


@pytest.mark.parametrize(("estimator", "days"), [(ng.SameMonths(), 30), (ng.SameSeasons(), 180)])
def test_periods_follow_their_definition(estimator, days):
    active = pd.Series(RECORDS.times // (days * 86_400)).groupby(RECORDS.rows).agg(set).tolist()
    users = Counter(period for periods in active for period in periods)
    expected = [sum(1 / users[k] for k in a & b) for a, b in combinations(active, 2)]
    np.testing.assert_allclose(scores(RECORDS, estimator), expected, atol=1e-9)


@pytest.mark.parametrize("window", [3600, 86_400])
def test_same_times_follows_its_definition(window):
    records = crowded()
    active = pd.crosstab(records.rows, records.times // window).to_numpy() > 0
    shared = (active * np.log(51 / active.sum(axis=0))) @ active.T
    lengths = np.sqrt(shared.diagonal() + np.median(shared.diagonal()))
    expected = (shared / np.outer(lengths, lengths))[np.triu_indices(50, 1)]
    np.testing.assert_allclose(scores(records, SameTimes(window)), expected, atol=1e-9)


def test_strongest_keeps_each_rows_largest_and_treats_equals_alike():
    values = np.random.default_rng(0).integers(0, 9, (30, 12)) * (np.arange(30) % 7 > 0)[:, None]
    kept = neighbours.strongest(sparse.csr_array(values / 7), 3).toarray()
    np.testing.assert_array_equal(kept, values / 7 * (values >= np.sort(values)[:, [-3]]))
    assert neighbours.strongest(sparse.csr_array(np.ones((2, 50))), 3).nnz == 0


@pytest.mark.parametrize("estimator", [ng.SameHours(), ng.SameDays(), ng.TimedHaunts()])
def test_outings_are_found_by_their_times(estimator):
    shuffled = replace(RECORDS, times=np.random.default_rng(0).permutation(RECORDS.times))
    found = average_precision_score(TIED, scores(RECORDS, estimator))
    assert found > 1.5 * average_precision_score(TIED, scores(RECORDS, ng.AdamicAdar()))
    assert found > 1.5 * average_precision_score(TIED, scores(shuffled, estimator))


@pytest.mark.parametrize("has_times", [True, False])
def test_a_named_column_is_evidence_where_the_items_say_nothing(has_times):
    count = len(RECORDS)
    own = replace(RECORDS, columns=np.arange(count), items=pd.RangeIndex(count).astype(str))
    own = replace(own, times=own.times if has_times else None, extra={"place": RECORDS.columns})
    without = scores(own, ng.TimedHaunts() if has_times else ng.Haunts())
    found = average_precision_score(TIED, scores(own, ng.Context()))
    assert found > 1.5 * max(TIED.mean(), average_precision_score(TIED, without))


@pytest.mark.parametrize("name", [*NAMES, "tastes", "haunts"])
def test_neither_the_order_of_records_nor_that_of_users_decides_anything(name):
    rng, estimator = np.random.default_rng(0), METHODS[name].load()()
    place = rng.permutation(200)
    moved = replace(RECORDS, rows=place[RECORDS.rows]).take(rng.permutation(len(RECORDS)))
    fit = ng.learn_ties(moved, estimator).fit
    found = fit.pairs(place[UPPER[1]], place[UPPER[0]])
    np.testing.assert_allclose(found, scores(RECORDS, estimator), atol=1e-4)


@pytest.mark.parametrize("name", [*NAMES, "tastes", "haunts"])
def test_the_route_of_large_tables_keeps_the_top_list(name, monkeypatch):
    records, _ = timed_platform(400)
    estimator = METHODS[name].load()()
    exact = ng.learn_ties(records, estimator).top(200)
    monkeypatch.setattr("netgame.learn.scores.PRECOMPUTED_UP_TO", 0)
    monkeypatch.setattr(neighbours, "_ALL_PAIRS_UP_TO", 0)
    ties = ng.learn_ties(records, estimator, candidates="on")
    assert ties.approximate
    assert len(exact.merge(ties.top(200), on=["user_a", "user_b"])) >= 170


FEW, _ = timed_platform(40)
AWKWARD = {
    "one moment": replace(FEW, times=FEW.times * 0),
    "missing times": replace(FEW, times=np.where(FEW.rows < 35, np.nan, FEW.times)),
    "far times": replace(FEW, times=FEW.times * 1e9),
    "one item": replace(FEW, columns=FEW.columns * 0),
    "one record": FEW.take(np.array([5])),
    "empty column": replace(FEW, extra={"note": np.full(len(FEW), None)}),
}


@pytest.mark.parametrize("case", AWKWARD)
@pytest.mark.parametrize("candidates", ["on", "off"])
def test_awkward_records_give_finite_scores(case, candidates):
    for name in NAMES:
        ties = ng.learn_ties(AWKWARD[case], METHODS[name].load()(), candidates=candidates)
        assert np.isfinite(ties.top(50).score).all()


def test_a_missing_column_is_named():
    with pytest.raises(ng.InputError, match="has no times"):
        ng.learn_ties(replace(RECORDS, times=RECORDS.times * np.nan), ng.Cohorts())
    with pytest.raises(ng.InputError, match="No further column"):
        ng.learn_ties(ng.Actions.merged(RECORDS), ng.Context())
    with pytest.raises(ng.InputError, match="differ in their ids"):
        Workspace(ng.Actions(np.eye(3)), records=RECORDS)


def test_the_command_reads_times_and_named_columns(netgame):
    frame = RECORDS.to_frame()
    frame.assign(time=frame.time + 1.5e9).to_csv("log.csv", index=False)
    records = ng.read_records("log.csv", extra=["district"])
    for name, flags in (("same-days", []), ("context", ["--context", "district"])):
        result = netgame("learn", "log.csv", "--method", name, *flags, "--out=ties.csv", "--json")
        assert result.json["entries"] == len(frame.drop_duplicates(["user", "item"]))
        expected = ng.learn_ties(records, METHODS[name].load()()).top(1000).score
        np.testing.assert_allclose(pd.read_csv("ties.csv").score, expected, atol=1e-5)
    for flags, message in (
        (["--method=same-days", "--time=none"], "has no times"),
        (["--method=context"], "Give --context"),
        (["--context=district"], "--context does not apply"),
    ):
        assert message in netgame("learn", "log.csv", *flags, "--out=no.csv").err
