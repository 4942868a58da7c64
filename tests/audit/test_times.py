"""The utility of made-up times, and the lift that public groups give by themselves."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from netgame.audit.time_utility import TimeEvaluator
from netgame.privacy.mechanisms import synthetic
from tests.privacy.mechanisms.test_made_up_users import VENUES, area_visits, settings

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
    assert "evenly" in Path("audit/report.html").read_text()
    assert netgame("statement", "out", "--audit", "audit").code == 0
