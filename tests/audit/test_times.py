"""The utility of made-up times, and the lift that public groups give by themselves."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import netgame as ng
from netgame.audit.public_facts import lift_from_groups
from netgame.audit.time_utility import TimeEvaluator
from netgame.audit.utility import UtilityEvaluator
from netgame.privacy.mechanisms import synthetic
from tests.privacy.mechanisms.test_made_up_users import VENUES, area_visits, settings

DAY = 86400
pytestmark = pytest.mark.usefixtures("seeded_noise")


def test_the_distance_of_times_is_judged_beside_even_times():
    visits = area_visits(300)
    evaluator = TimeEvaluator(visits, settings(time_step="hour"))
    even = np.linspace(visits.times.min(), visits.times.max(), len(visits))
    same, flat = (evaluator.figures(one) for one in (visits, replace(visits, times=even)))
    assert same["rhythm"] == same["trend"] == 0
    assert same["rhythm_baseline"] == pytest.approx(1 - 10 / 168, abs=0.01)
    uses = (evaluator.added_to({"uses": {}}, [one])["uses"]["times"] for one in (same, flat))
    assert [use["useful"] for use in uses] == [True, False]


def is_useful(real, times):
    evaluator = TimeEvaluator(real, settings(time_step="hour"))
    figures = evaluator.figures(replace(real, times=times))
    return evaluator.added_to({"uses": {}}, [figures])["uses"]["times"]["useful"]


def test_the_right_rhythm_in_the_wrong_year_is_useless():
    visits = area_visits(300)
    assert not is_useful(visits, visits.times + 52 * 7 * DAY)


def test_the_right_trend_with_an_invented_rhythm_is_useless():
    random = np.random.default_rng(0)
    times = 1.7e9 + random.exponential(100 * DAY, 20_000)  # a steep trend, and no rhythm
    real = replace(ng.Records.from_columns(range(20_000), [1] * 20_000), times=times)
    assert is_useful(real, 1.7e9 + random.exponential(100 * DAY, 20_000))
    assert not is_useful(real, np.where(random.random(20_000) < 0.15, times // DAY * DAY, times))


def test_dates_at_midnight_earn_no_credit_for_their_hour():
    visits = area_visits(300)
    days = visits.times // DAY
    even = np.linspace(days.min(), days.max(), len(days)).round()
    assert not is_useful(replace(visits, times=DAY * days), DAY * even)


def test_a_release_of_what_the_public_groups_tell_is_useless():
    real = area_visits(300)
    real = real.take(real.items.isin(VENUES.venue[:60])[real.columns]).in_use()
    random, users = np.random.default_rng(0), np.arange(3000).repeat(5)
    guessed = ng.Records.from_columns(users, 6 * random.integers(10, size=len(users)) + users % 6)
    evaluator = UtilityEvaluator(real, seed=0)

    def recommending():
        return evaluator.measure_trials([guessed] * 5, is_made_up=True)["uses"]["recommend"]

    assert recommending()["useful"]
    evaluator.public_lift = lift_from_groups(evaluator, VENUES.set_index("venue").area[:60])
    assert not recommending()["useful"]


def test_the_trade_offs_choice_is_released_and_audited(netgame, monkeypatch):
    monkeypatch.setattr(synthetic, "_SWEEPS", 0)
    monkeypatch.setattr(synthetic, "_FEWEST_BATCHES", 1)
    monkeypatch.setattr("netgame.audit.utility._SPLITS", 3)
    visits = area_visits(300)
    few = visits.take(visits.items.isin(VENUES.venue[:60])[visits.columns])
    few.to_frame().astype({"time": int}).to_csv("t.csv", index=False)
    VENUES[:60].to_csv("v.csv", index=False)
    facts = "--item-table", "v.csv"
    asked = "--formal", "--time-step", "hour", "--out", "choice", "--json"
    record = netgame("tradeoff", "t.csv", *facts, *asked).json
    assert record["settings"]["use"] == "times" and "weekly rhythm" in record["verdict"]
    assert record["public_groups"]["with_popularity"] > 0.5
    assert (
        netgame(
            "release", "actions", "t.csv", "--settings", "choice/release.toml", "--out", "out"
        ).code
        == 0
    )
    assert pd.read_csv("out/release.csv")["time"].str.contains(r"T08:00:00|T20:00:00").mean() > 0.5
    audit = "audit", "out", "--original", "t.csv", "--out", "audit", "--json"
    assert "--item-table" in netgame(*audit).err
    audited = netgame(*audit, *facts)
    assert audited.json["utility"]["uses"]["times"]["useful"] and "Merged" not in audited.err
    low, high = record["recommended"]["utility"]["interval"]
    assert low <= audited.json["utility"]["uses"]["times"]["score"] <= high
    for utility in (audited.json["utility"], *(trial["utility"] for trial in record["trials"])):
        assert utility["uses"]["recommend"]["score"] < utility["recommender"]["lift"]
    assert "evenly" in Path("audit/report.html").read_text()
    assert netgame("statement", "out", "--audit", "audit").code == 0
