"""What made-up users gain from times, from the items' groups, and from choosing items in rounds."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import netgame as ng
from netgame.data.parts import Parts
from netgame.privacy.id_lists import ItemTable
from netgame.privacy.mechanisms import synthetic
from netgame.privacy.mechanisms.measurements import Stages
from netgame.privacy.request import Request
from tests.privacy.mechanisms.test_people import stages_of

VENUES = pd.DataFrame({"venue": np.arange(600).astype(str), "area": np.arange(600) % 6})
MONDAY = pd.Timestamp("2024-01-01")
pytestmark = pytest.mark.usefixtures("seeded_noise")


@pytest.fixture(autouse=True)
def rough_fit(monkeypatch):
    monkeypatch.setattr(synthetic, "_SWEEPS", 0)
    monkeypatch.setattr(synthetic, "_FEWEST_BATCHES", 1)


def area_visits(people):
    """Everyone visits five venues of one area, twice each, and more often as the weeks pass.

    They go on workdays: to the even areas at 8, and to the odd ones at 20.
    """
    random, users = np.random.default_rng(0), np.arange(people).repeat(10)
    items = (6 * (100 * random.random(5 * people) ** 2).astype(int)).repeat(2) + users % 6
    days = 7 * (20 * random.random(len(users)) ** 0.5).astype(int) + random.integers(
        5, size=len(users)
    )
    times = MONDAY.timestamp() + 86400 * days + 3600 * (8 + 12 * (users % 2)) + 59
    return replace(ng.Records.from_columns(users, items), times=times)


@pytest.fixture(scope="module")
def visits():
    return area_visits(1000)


def settings(epsilon=8, **more):
    return ng.Synthetic(epsilon=epsilon, delta=1e-6, **more)


def frame_of(records):
    frame = records.to_frame().astype({"item": int})
    if "time" in frame:
        frame["time"] = pd.to_datetime(frame["time"], unit="s")
    return frame.assign(area=frame["item"] % 6)


def test_times_keep_the_rhythm_the_trend_the_repeats_and_who_goes_when(visits):
    made = frame_of(ng.release(visits, settings(time_step="hour"), item_table=VENUES).data)
    time, real = made["time"].dt, frame_of(visits)["time"]
    assert (made["time"] == time.floor("h")).all() and (time.day_of_week < 5).mean() > 0.95
    assert (time.hour == 8 + 12 * (made["area"] % 2)).mean() > 0.85
    assert abs(made["time"].median() - real.median()) < pd.Timedelta(days=7)
    assert made.groupby(["user", "item"]).size().mean() == pytest.approx(2.1, abs=0.25)


@pytest.mark.parametrize("step", ["day", "month"])
def test_the_range_is_never_a_persons_first_or_last_time(visits, step):
    times = visits.times.copy()
    times[:10] = [0, 4e9, np.nan, np.inf, -1e300, *[pd.Timestamp("2024-12-25").timestamp()] * 5]
    made = frame_of(ng.release(replace(visits, times=times), settings(time_step=step)).data)["time"]
    assert made.min() >= MONDAY and made.max() < pd.Timestamp("2024-06-01")
    assert (made == made.dt.to_period(step[0].upper()).dt.start_time).all()
    assert made.dt.month.nunique() >= 4


def test_given_days_hold_every_time_and_only_their_records_count(visits):
    is_early = visits.times < pd.Timestamp("2024-04-03").timestamp()
    table = replace(visits, columns=np.where(is_early, 0, visits.columns % 5 + 1))
    made = ng.release(
        table, settings(time_step="hour", first_day="2024-04-03", last_day="2024-04-09")
    )
    assert made.card.settings["last_day"] == "2024-04-09" and visits.items[0] not in made.data.items
    assert {3, 9} <= set(frame_of(made.data)["time"].dt.day) <= set(range(3, 10))


def test_without_a_busy_year_the_release_is_empty_and_says_why(visits, caplog):
    made = ng.release(replace(visits, times=-visits.times), settings(time_step="day"))
    assert not len(made.data) and "first_day" in caplog.text


def test_groups_place_the_rare_items_and_groups_that_tell_nothing_are_not_used(visits, monkeypatch):
    monkeypatch.setattr(synthetic, "_SWEEPS", 1)
    monkeypatch.setattr(synthetic, "_FEWEST_BATCHES", 30)
    bounded = settings(1, bounds=ng.Bounds(value_min=1, value_max=5))
    made = frame_of(ng.release(visits, bounded, item_table=VENUES).data)
    pairs = made.merge(made, on="user").query("item_x > item_y >= 300")
    assert made["item"].nunique() > 350 and (pairs.area_x == pairs.area_y).mean() > 0.7
    assert made["user"].nunique() == pytest.approx(1000, rel=0.25) and made.value.mean() < 1.5
    at_random = VENUES.assign(area=np.random.default_rng(0).integers(6, size=600))
    assert len(ng.release(visits, settings(1), item_table=at_random).data.items) < 200


def test_rounds_find_more_items_among_many_rare_ones(monkeypatch):
    random, users = np.random.default_rng(0), np.arange(600).repeat(40)
    common, own = random.integers(20, size=len(users)), 20 + np.arange(len(users)) // 2
    table = ng.Records.from_columns(users, np.where(np.arange(len(users)) % 40 < 4, common, own))
    found = ng.release(table, settings(1.5)).data.items.astype(int)
    assert len(found) >= 15 and found.max() < 20
    monkeypatch.setattr(synthetic, "_AMPLE_DEPTH", 0)
    assert len(ng.release(table, settings(1.5)).data.items) < 5


@pytest.mark.parametrize(("epsilon", "shares"), [(2, [0.1] * 4), (8, [0.4])])
def test_one_round_chooses_the_items_where_the_noise_is_small(visits, epsilon, shares, monkeypatch):
    spent, measure = [], Stages.measure

    def noting(stages, sums, share):
        spent.append(share)
        return measure(stages, sums, share)

    monkeypatch.setattr(Stages, "measure", noting)
    assert len(ng.release(visits, settings(epsilon)).data)
    assert spent[1 : 1 + len(shares)] == shares and sum(spent) == pytest.approx(1)


@pytest.mark.parametrize("item_table", [VENUES, None])
def test_all_stages_spend_the_budget_and_a_keen_newcomer_moves_one_sigma_at_most(
    visits, item_table, monkeypatch
):
    more = visits.take(np.r_[np.arange(len(visits)), np.arange(3000) % 70])
    more.rows[len(visits) :] = len(visits.users)
    tables = visits, replace(more, users=visits.users.append(pd.Index(["new"])))
    timed = settings(2, time_step="hour")
    _, moved, spent = stages_of(tables, timed, monkeypatch, None, item_table=item_table)
    assert 0.8 < moved <= 1 and spent == pytest.approx(1)


@pytest.mark.parametrize("item_table", [VENUES, None])
def test_the_split_of_the_people_changes_no_bit(visits, item_table):
    request = Request.of(visits, None, None, False, ItemTable.given(item_table, None, None))
    plan = request.plan(settings(time_step="day"))
    whole = request.prepare(plan).people
    (listed,) = whole.parts.held
    parts = [listed.take(np.flatnonzero(listed.rows % 3 == n)[::-1]) for n in (2, 5, 0, 1)]
    one, other = (
        plan.prepare(people)(np.random.default_rng(0).bytes).to_frame()
        for people in (whole, replace(whole, parts=Parts(parts)))
    )
    assert len(one) and one.equals(other)


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ({"time_step": "year"}, "hour"),
        ({"time_step": "day"}, "needs a column of times"),
        ({"first_day": "2024-01-01", "last_day": "2024-01-02"}, "needs time_step"),
        ({"time_step": "day", "last_day": "2024-01-02"}, "or neither"),
    ],
)
def test_refusals(visits, more, message):
    with pytest.raises(ng.InputError, match=message):
        ng.release(replace(visits, times=None), settings(**more))
