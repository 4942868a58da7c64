"""`totals --by`: the right cells, counts beside pandas' own, intervals, and what is refused."""

import json
import random
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import netgame as ng
from netgame.privacy.id_lists import ItemTable
from netgame.privacy.mechanism import Facts
from netgame.privacy.mechanisms import counts_by_keys
from netgame.privacy.mechanisms.counts import count_sums
from netgame.privacy.mechanisms.keys import CALENDAR, within
from netgame.privacy.people import Parts, People
from netgame.privacy.preview import preview
from netgame.privacy.request import Request
from netgame.report.note import recipient_note

pytestmark = pytest.mark.usefixtures("seeded_noise")
VENUES = pd.DataFrame({"venue": range(7), "area": ["=n", "", "007", "=n", "", "007", "empty"]})
MARCH = {"first_day": "2024-03-01", "last_day": "2024-03-31"}


def totals(by, epsilon=200, **settings):
    return ng.Totals(epsilon=epsilon, delta=1e-6, by=by, **settings)


@pytest.fixture(scope="module")
def visits():
    """500 people from February to April. Nobody goes to venue 6, or out in Easter week."""
    draw = np.random.default_rng(0)
    frame = pd.DataFrame(
        {"user": draw.integers(500, size=4000), "item": draw.binomial(5, 0.3, 4000)}
    )
    frame["time"] = pd.Timestamp("2024-02-01") + pd.to_timedelta(draw.random(4000) * 90, "D")
    frame["device"] = np.where(frame.user % 3, "phone", "web")
    return frame[~frame.time.between("2024-03-25", "2024-04-01")]


def counted_by_pandas(visits, keys, count):
    when = visits.time.dt
    frame = visits.assign(
        area=VENUES.area.to_numpy()[visits["item"]],
        hour=when.hour,
        weekday=when.day_name(),
        day=when.strftime("%Y-%m-%d"),
        week=when.to_period("W-SUN").dt.start_time.dt.strftime("%Y-%m-%d"),
        month=when.strftime("%Y-%m"),
        year=when.year,
    ).astype(dict.fromkeys(keys, str))
    return frame.groupby(keys).user.agg("size" if count == "records" else "nunique").rename("true")


@pytest.mark.parametrize(
    ("by", "count", "settings", "rows"),
    [
        ("week,area", "records", {}, 14 * 4),
        ("area,item,month", "people", {}, 7 * 3),
        ("weekday,hour", "records", {}, 168),
        ("day,device", "people", MARCH, 31 * 2),
        ("year", "records", MARCH, 1),
    ],
)
def test_with_little_noise_every_cell_has_the_count_that_pandas_gives(
    visits, by, count, settings, rows, caplog
):
    keys = by.split(",")
    caplog.set_level("INFO", "netgame")
    made = ng.release(visits, totals(by, count=count, **settings), item_table=VENUES).data
    assert list(made.columns) == [*keys, "count", "count_low", "count_high"]
    assert len(made.drop_duplicates(keys)) == len(made) >= rows
    counted = visits[visits.time.dt.month == 3] if settings else visits
    truth = counted_by_pandas(counted, keys, count)
    true = made.join(truth, keys).true.fillna(0)
    assert true.sum() == truth.sum()
    error = (made["count"] - true).abs().sum() / truth.sum()
    assert error < 0.02
    assert f"divided by the true total, is {error:.3g}." in caplog.text
    assert "useless" not in caplog.text


def test_nobodys_own_value_or_period_appears(visits):
    loner = {"user": 500, "item": 0, "time": pd.Timestamp("1999-01-01"), "device": "secret"}
    frame = pd.concat([visits, pd.DataFrame([loner] * 900)], ignore_index=True)
    made = ng.release(frame, totals("device,month", 8, count="records"))
    assert set(made.data.device) == {"phone", "web"}
    assert made.data.month.min() > "2023"
    assert made.card.parameters["threshold_delta"] == 1e-8
    assert made.card == ng.release(visits, totals(["device", "month"], 8, count="records")).card
    assert "threshold_delta" not in ng.release(visits, totals("month")).card.parameters


def test_unlisted_keys_are_chosen_as_whole_combinations(visits):
    frame = visits.assign(system=visits.device.map({"phone": "ios", "web": "linux"}))
    made = ng.release(frame, totals("device,weekday,system", 8)).data
    assert made.groupby(["device", "system"]).size().to_dict() == {
        ("phone", "ios"): 7,
        ("web", "linux"): 7,
    }


@pytest.mark.parametrize("count", ["people", "records"])
def test_intervals_cover_where_heavy_users_go_elsewhere(count):
    draw = np.random.default_rng(0)
    users = np.r_[np.repeat(np.arange(2000), 2), np.repeat(2000 + np.arange(40), 120)]
    items = np.where(users < 2000, 0, 30) + draw.integers(30, size=len(users))
    frame = pd.DataFrame({"user": users, "item": items.astype(str)})
    request = Request.of(ng.read_records(frame), None, range(60), False)
    release = request.prepare(request.plan(totals("item", 3, count=count)))
    truth = frame.groupby("item").user.agg("size" if count == "records" else "nunique")
    rows = pd.concat(release(draw.bytes) for _ in range(20)).join(truth, "item")
    covered = rows.user.between(rows.count_low, rows.count_high)
    assert covered.groupby((rows["item"].astype(int) < 30).to_numpy()).mean().min() > 0.92


@pytest.mark.parametrize("records", [3, 11, 16, 17, 40, 1000, 10**6])
def test_a_keen_person_adds_a_length_of_one_and_their_whole_loss(records):
    units = 4 * 2.0 ** np.arange(24)
    sums = count_sums(sparse.csr_array([[records, 2.0, 0]]), 9, 3, units, (3,))
    assert 0.94 < np.linalg.norm(sums) <= 1 and sums.min() >= 0
    assert 3 * sums[0] + units @ sums[-24:] == pytest.approx(records, rel=1e-5)


def test_the_owner_is_warned_of_a_person_whom_no_interval_allows_for(visits, caplog):
    settings = totals("item", 2, count="records")
    ng.release(visits, settings, item_table=VENUES)
    assert "far above" not in caplog.text
    giant = pd.DataFrame({"user": [500] * 2000, "item": 6})
    ng.release(pd.concat([visits[["user", "item"]], giant]), settings, item_table=VENUES)
    assert "in 1 of 7 rows the true count lies far above" in caplog.text


def test_counts_that_the_item_table_predicts_better_are_useless(caplog):
    venues = pd.DataFrame({"venue": range(600), "area": np.sqrt(np.arange(600)).astype(int)})
    frame = pd.DataFrame({"user": range(600), "item": range(600)})
    made = ng.release(frame, totals("area", 1), item_table=venues).data
    true = venues.area.value_counts().sort_index().to_numpy()
    assert np.abs(made["count"] - true).sum() < np.abs(true - np.median(true)).sum() / 2
    assert "number of listed items that is 10% off, so it is useless" in caplog.text


@pytest.mark.parametrize("key", ["item", "joined"])
def test_one_persons_time_zone_respells_nobody_elses_key(key):
    moment = pd.Timestamp("2024-01-01", tz="UTC")
    cells = pd.Series([moment.tz_convert("Asia/Tokyo"), *[moment] * 50], dtype=object)
    frame = pd.DataFrame({"user": range(51), "item": "a"} | {key: cells})
    assert ng.release(frame, totals(key, 8)).data[key].tolist() == [str(moment)]


def test_smoothing_beats_the_noise_and_keeps_a_spike():
    draw = np.random.default_rng(0)
    items, hours = draw.geometric(0.1, (2, 6000)) % [[40], [24]]
    items[:300], hours[:300] = 39, 23
    frame = pd.DataFrame({"user": np.arange(6000) % 2000, "item": items, "time": 3600 * hours})
    records = ng.read_records(frame, time_format="s", strict=True)
    made = ng.release(records, totals("item,hour", 0.7), items=range(40)).data
    true = np.bincount(items * 24 + hours, minlength=960)
    assert np.abs(made["count"] - true).mean() < (made.count_high - made.count_low).mean() / 8
    assert made["count"].iloc[-1] > 240


def test_the_split_of_the_people_changes_no_bit(visits):
    records = ng.read_records(visits, extra=["device"])
    request = Request.of(records, None, None, False, ItemTable.given(VENUES, None, None))
    plan = request.plan(totals("month,device,area", 5, count="records"))
    whole = request.prepare(plan).tally.people
    (listed,) = whole.parts.held
    parts = [listed.take(np.flatnonzero(listed.rows % 3 == n)[::-1]) for n in (2, 5, 0, 1)]
    made = [
        plan.prepare(people)(random.Random(0).randbytes)
        for people in (People.of(listed), replace(whole, parts=Parts(parts)))
    ]
    assert len(made[0]) and made[0].equals(made[1])


@pytest.mark.parametrize("by", ["week,device", "weekday"])
def test_a_table_without_records_is_released_like_any_other(visits, by):
    made = ng.release(visits[:0], totals(by, 1, count="records")).data
    assert len(made) == (7 if by == "weekday" else 0)


def test_a_release_that_is_noise_is_called_useless(visits, caplog):
    ng.release(visits, totals("hour,item", 0.02), item_table=VENUES)
    assert "so it is useless" in caplog.text


def test_what_was_chosen_privately_is_cut_to_the_room_that_there_is(visits, monkeypatch, caplog):
    monkeypatch.setattr(counts_by_keys, "MOST_CELLS", 40)
    made = ng.release(visits, totals("day,device")).data
    assert len(made) == 40 and set(made.device) == {"phone"} and made.day.max() >= "2024-04-30"
    assert "Only the last 40 days" in caplog.text and "Only 1 of 2" in caplog.text


@pytest.mark.parametrize(
    ("by", "settings", "message"),
    [
        ("count", {}, "Rename that column"),
        ("week,week", {}, "each key once"),
        ("week,month", {}, "Keep the finer"),
        ("day,weekday", {}, "Keep the finer"),
        ("user", {}, "names the persons"),
        ("city", {}, "no single column 'city'"),
        ("hour,item,day", {"first_day": "1970-01-01", "last_day": "2099-01-01"}, "can have 2,000"),
        ("day", {"first_day": "2024-02-30", "last_day": "2024-03-01"}, "Give a day"),
        ("day", {"first_day": "2024-02-01"}, "or neither"),
        ("day", {"time_step": "day"}, "does not apply to totals with by="),
        (None, {"count": "records"}, "needs keys"),
    ],
)
def test_refusals(visits, by, settings, message):
    with pytest.raises(ng.InputError, match=message):
        ng.release(visits, totals(by, **settings), item_table=VENUES)


@pytest.mark.parametrize(
    ("more", "name"), [({"by": "day"}, "totals"), ({"time_step": "day"}, "synthetic")]
)
def test_days_that_one_mechanism_cannot_use_stop_no_dry_run(more, name):
    choices = preview(
        {"epsilon": 1, "delta": 1e-6, **MARCH, **more}, Facts(input="actions", users=9, items=9)
    )
    assert [one.mechanism.name for one in choices if one.plan and one.mechanism.delta] == [name]


def test_a_name_with_two_meanings_gets_an_answer(visits, caplog):
    made = ng.release(visits.assign(area="mine"), totals("area"), item_table=VENUES)
    assert "mine" not in set(made.data.area) and "own column 'area' is not used" in caplog.text
    with pytest.raises(ng.InputError, match="also a column of the item table"):
        ng.release(visits, totals("week"), item_table=VENUES.assign(week=1))
    with pytest.raises(ng.InputError, match="must be renamed"):
        ng.release(visits[["user", "item"]].assign(weekday="x"), totals("weekday"))


@pytest.mark.parametrize("format", ["csv", "parquet"])
def test_from_a_settings_file_to_the_note(netgame, visits, format):
    visits.to_csv("visits.csv", index=False)
    VENUES.to_csv("venues.csv", index=False)
    Path("weekly.toml").write_text(
        'mechanism = "totals"\nepsilon = 9\ndelta = 1e-6\nby = ["area", "week"]\n'
        'count = "records"\nitem-table = "venues.csv"\n'
        "first-day = 2024-03-01\nlast-day = 2024-03-31"
    )
    words = ["release", "actions", "visits.csv", "--settings", "weekly.toml", "--format", format]
    dry_run = netgame(*words, "--dry-run").out
    assert "--by area,week --count records" in dry_run and "reassign" not in dry_run
    told = netgame(*words, "--out", "weekly").err
    made, card = ng.read_release("weekly"), json.loads(Path("weekly/card.json").read_text())
    assert made.data.area.unique().tolist() == ["007", "", "=n", "empty"]
    assert made.data.week[:2].tolist() == ["2024-02-26", "2024-03-04"]
    assert len(card["settings"].pop("item_table")) == 64
    assert card["settings"] == {"by": "area,week", "count": "records", **MARCH}
    note = " ".join(recipient_note(card).split())
    assert "counts of records by area, week" in note and "Monday" in note
    in_march = pd.to_datetime(visits.time).dt.to_period("M") == "2024-03"
    total = (in_march & visits.item.isin(VENUES.iloc[:, 0])).sum()
    assert f"add up to {made.data['count'].sum() / total:.0%} of the true total" in told


def test_a_time_zone_gives_the_counts_of_a_table_in_local_time(visits, monkeypatch):
    """New York's clocks go forward on 10 March."""
    zone = "America/New_York"
    local = visits.assign(time=visits.time.dt.tz_localize("UTC").dt.tz_convert(zone))
    local["time"] = local.time.dt.tz_localize(None)
    monkeypatch.setattr("netgame.privacy.mechanisms.synthetic._SWEEPS", 0)
    monkeypatch.setattr("netgame.privacy.mechanisms.synthetic._FEWEST_BATCHES", 1)

    def released(table, mechanism):
        monkeypatch.setattr("os.urandom", random.Random(0).randbytes)
        made = ng.release(table, mechanism, items=range(7))
        return made.card, made.data if mechanism.name == "totals" else made.data.to_frame()

    timed = ng.Synthetic(epsilon=50, delta=1e-6, time_step="hour")
    for plain in (totals("day,hour", **MARCH), totals(None, time_step="day"), timed):
        card, zoned = released(visits, replace(plain, time_zone=zone))
        pd.testing.assert_frame_equal(zoned, released(local, plain)[1])
        assert not zoned.equals(released(visits, plain)[1])
        assert card.settings["time_zone"] == zone
        assert zone in recipient_note(card.to_record())


def test_no_time_makes_a_zone_fail():
    times = np.array([np.nan, np.inf, -6e10, 2.5e11, 0.5])
    records = replace(ng.Records.from_columns(list("abcde"), list("xxxxx")), times=times)
    assert within(records, CALENDAR, "Asia/Kolkata").times.tolist() == [5.5 * 3600 + 0.5]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: totals("hour", time_zone="New York"), "such as America/New_York"),
        (lambda: totals("item", time_zone="UTC"), "does not apply"),
        (lambda: totals(None, time_zone="UTC"), "needs a column of times"),
        (lambda: ng.Synthetic(epsilon=1, delta=1e-6, time_zone="UTC"), "needs time_step"),
    ],
)
def test_a_zone_that_is_unknown_or_has_no_part_is_refused(visits, make, message):
    with pytest.raises(ng.InputError, match=message):
        ng.release(visits[["user", "item"]], make())
