"""The audit, the trade-off and the reports of counts by keys."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import netgame as ng
from netgame.privacy.mechanisms.measurements import Budget

pytestmark = pytest.mark.usefixtures("seeded_noise")
VENUES = pd.DataFrame({"venue": range(60), "area": np.arange(60) // 2})
SETTINGS = ng.Totals(epsilon=3, delta=1e-6, by="area,device", count="records")


@pytest.fixture(scope="module")
def visits():
    users, items = np.arange(2400) // 4, np.random.default_rng(0).geometric(0.1, 2400) % 60
    return pd.DataFrame({"user": users, "item": items, "device": np.where(users % 3, "app", "web")})


def test_the_audit_measures_the_error_and_refuses_other_tables(visits, tmp_path):
    made = ng.release(visits, SETTINGS, item_table=VENUES)
    audit = ng.audit_presence(made, visits, item_table=VENUES)
    truth = visits.groupby([(visits["item"] // 2).astype(str), "device"]).size()
    true = truth.reindex(pd.MultiIndex.from_frame(made.data[["area", "device"]]), fill_value=0)
    error, constant = (
        np.abs(true.to_numpy() - guess).sum() / 2400
        for guess in (made.data["count"], true.median())
    )
    assert audit.utility["uses"]["counts"]["score"] == pytest.approx(1 - error / constant)
    assert audit.utility["uses"]["counts"]["useful"] and not audit.breaks_guarantee
    ng.write_audit(audit, tmp_path)
    assert "<strong>useful</strong>" in (tmp_path / "report.html").read_text()
    with pytest.raises(ng.InputError, match="Give that one as item_table"):
        ng.audit_presence(made, visits, item_table=VENUES.assign(area=0))
    with pytest.raises(ng.InputError, match="not made from this original"):
        ng.audit_presence(made, visits.assign(item=59 - visits["item"]), item_table=VENUES)


def test_too_little_noise_is_found_and_too_much_is_useless(visits, monkeypatch):
    settings = replace(SETTINGS, epsilon=0.02, by="item")
    drowned = ng.audit_presence(ng.release(visits, settings, items=range(60)), visits)
    assert not drowned.utility["uses"]["counts"]["useful"]
    monkeypatch.setattr(Budget, "scale", lambda _, share: 0.05 / share**0.5)
    leaky = ng.release(visits, replace(settings, epsilon=1), items=range(60))
    assert ng.audit_presence(leaky, visits).breaks_guarantee


def test_the_trade_offs_choice_is_released_and_audited(netgame, visits):
    visits.to_csv("visits.csv", index=False)
    VENUES.to_csv("venues.csv", index=False)
    asked = "--by", "area", "--item-table", "venues.csv"
    record = netgame("tradeoff", "visits.csv", *asked, "--out", "choice", "--json").json
    errors = [trial["utility"]["counts"]["error"] for trial in record["trials"]]
    assert record["settings"]["use"] == "counts" and errors == sorted(errors)
    assert "Baseline's error" in Path("choice/report.html").read_text()
    netgame("release", "actions", "visits.csv", "--settings", "choice/release.toml", "--out", "r")
    assert ng.read_card("r").counted_by == ["area"]
    audit = netgame("audit", "r", "--original", "visits.csv", *asked[2:], "--out", "audit")
    assert "Useful for: counts" in audit.out
    low, high = record["recommended"]["utility"]["interval"]
    assert low <= json.loads(Path("audit/audit.json").read_text())["utility"]["score"] <= high


@pytest.mark.parametrize("asked", [{"use": "counts"}, {"by": "item", "mechanisms": ["trim"]}])
def test_counts_need_keys_and_only_totals_give_them(visits, asked):
    with pytest.raises(ng.InputError, match="by"):
        ng.find_tradeoff(visits, formal=True, **asked)


def test_the_trade_offs_interval_holds_what_single_releases_score(monkeypatch):
    """So few people's counts by hour score from 0.3 to 0.8, which their mean would hide."""
    random = np.random.default_rng(0)
    hours = random.normal(14, 3, 3000).round().astype(int) % 24
    visits = pd.DataFrame(
        {"user": random.integers(250, size=3000), "item": 1, "time": 3600 * hours}
    )
    visits["time"] += 1_612_137_600  # a midnight
    setting = ng.Totals(epsilon=1, delta=1e-6, by="hour", count="records")
    monkeypatch.setattr("netgame.audit.tradeoff.swept_settings", lambda *_, **__: [setting])
    (trial,) = ng.find_tradeoff(visits, formal=True, by="hour", count="records").trials
    records, truth = ng.read_records(visits), np.bincount(hours, minlength=24)
    errors = [np.abs(ng.release(records, setting).data["count"] - truth).sum() for _ in range(20)]
    scores = 1 - np.array(errors) / np.abs(truth - np.median(truth)).sum()
    low, high = trial.utility["interval"]
    assert trial.utility["score"] == pytest.approx(scores.mean(), abs=0.1)
    assert np.ptp(scores) > 0.2 and np.mean((low <= scores) & (scores <= high)) >= 0.85
