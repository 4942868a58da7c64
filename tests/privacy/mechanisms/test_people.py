"""Synthetic users and totals: what they keep, what they hide, and what one person can move."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from dp_accounting import get_epsilon_gaussian

import netgame as ng
from netgame.audit.utility import UtilityEvaluator
from netgame.privacy.mechanism import Facts
from netgame.privacy.mechanisms import synthetic
from netgame.privacy.noise import Noise
from netgame.privacy.request import Request, plan_release
from tests.audit.tastes import tastes

STARS = ng.Bounds(value_min=1, value_max=5)
CATALOGUE = [str(number) for number in range(61)]
pytestmark = pytest.mark.usefixtures("seeded_noise")


@pytest.fixture(scope="module")
def records():
    return tastes(400)


@pytest.fixture
def rough_fit(monkeypatch):
    """For tests of what is measured: the fit is slow, and sees only noisy numbers."""
    monkeypatch.setattr(synthetic, "_SWEEPS", 0)
    monkeypatch.setattr(synthetic, "_FEWEST_BATCHES", 1)


def test_made_up_users_train_a_recommender_and_keep_counts_and_means():
    records = tastes(1500)
    evaluator = UtilityEvaluator(records, seed=0)
    rest = records.take(~records.users.isin(evaluator.tested(0))[records.rows])
    made = ng.release(rest, ng.Synthetic(epsilon=4, delta=1e-6, bounds=STARS), items=CATALOGUE)
    assert evaluator.measure_trials([made.data], is_made_up=True)["recommender"]["lift"] > 0.7
    assert not made.data.users.isin(records.users).any()
    assert len(made.data.users) == pytest.approx(1200, rel=0.1)
    assert set(made.data.values) == {1, 2, 3, 4, 5}
    true, found = (
        one.to_frame().groupby("item").value.agg(["size", "mean"]) for one in (rest, made.data)
    )
    assert true.corrwith(found).min() > 0.7


@pytest.mark.parametrize("kind", [ng.Synthetic, ng.Totals])
@pytest.mark.usefixtures("rough_fit")
def test_without_a_catalogue_nobodys_own_item_appears_and_the_card_has_no_size(records, kind):
    frame = pd.concat(
        [records.to_frame(), pd.DataFrame({"user": "0", "item": ["secret"] * 99, "value": 1})]
    )
    made = ng.release(
        ng.Records.from_columns(frame.user, frame["item"]), kind(epsilon=8, delta=1e-6)
    )
    items = made.data["item"] if kind is ng.Totals else made.data.items
    assert len(items) > 20 and "secret" not in set(items)
    assert (made.card.users, made.card.items, made.card.id_lists) == (None, None, None)


def with_newcomer(records, items, value):
    """The records and those of one more person, who has these items in successive months."""
    more = records.take(np.r_[np.arange(len(records)), np.zeros(len(items), int)])
    new = slice(len(records), None)
    more.rows[new], more.columns[new], more.values[new] = len(records.users), items, value
    more.times[new] = 1.58e9 + 3e6 * np.arange(len(items))
    return replace(more, users=records.users.append(pd.Index(["new"])))


def stages_of(tables, settings, monkeypatch, catalogue=CATALOGUE, **public):
    """The card, how far apart two tables are in all stages together, and the budget spent.

    The second release is handed the first one's noisy answers. The distance is in sensitivities.
    """
    add, runs = Noise.add, []

    def noting(noise, values):
        answer = runs[0][len(runs[1])][2] if len(runs) > 1 else add(noise, values)
        runs[-1].append((np.array(values, dtype=float), noise.scale, answer))
        return answer

    monkeypatch.setattr(Noise, "add", noting)
    for table in tables:
        runs.append([])
        card = ng.release(table, settings, items=catalogue, **public).card
    moved = sum(np.sum((a - b) ** 2) / s**2 for (a, s, _), (b, _, _) in zip(*runs, strict=True))
    return card, card.scale * moved**0.5, sum(card.scale**2 / s**2 for _, s, _ in runs[0])


@pytest.mark.parametrize("kind", [ng.Synthetic, ng.Totals])
@pytest.mark.parametrize(("own_items", "value"), [(1, 1), (7, np.nan), (60, 5), (60, 1e300)])
@pytest.mark.usefixtures("rough_fit")
def test_one_person_moves_all_stages_together_by_one_sigma_at_most(
    records, kind, own_items, value, monkeypatch
):
    tables = records, with_newcomer(records, np.arange(own_items), value)
    _, moved, spent = stages_of(tables, kind(epsilon=2, delta=1e-6, bounds=STARS), monkeypatch)
    assert 0.3 < moved <= 1
    assert spent == pytest.approx(1)


def test_narrowing_a_long_catalogue_stays_within_the_budget(records, monkeypatch):
    tables, catalogue = (records, with_newcomer(records, [0, 1], 1)), list(map(str, range(8000)))
    settings = ng.Totals(epsilon=6, delta=1e-6)
    listed = ng.release(records, settings, items=catalogue).data["item"].dropna()
    assert len(listed) == 500 and set(CATALOGUE[:30]) < set(listed)
    _, moved, spent = stages_of(tables, settings, monkeypatch, catalogue)
    assert 0.7 < moved <= 1
    assert spent == pytest.approx(1)


@pytest.mark.parametrize("kind", [ng.Synthetic, ng.Totals])
@pytest.mark.parametrize(("bounds", "other"), [(ng.Bounds(), 1), (STARS, 0), (STARS, 1)])
@pytest.mark.usefixtures("rough_fit")
def test_replacing_a_person_costs_what_the_card_says(records, kind, bounds, other, monkeypatch):
    tables = with_newcomer(records, [0], 1), with_newcomer(records, [other], 5)
    card, moved, _ = stages_of(tables, kind(epsilon=2, delta=1e-6, bounds=bounds), monkeypatch)
    stated = card.parameters["replacement_epsilon"]
    assert f"Replacing their records by any others costs epsilon {stated}" in card.protects
    assert get_epsilon_gaussian(card.scale / moved, card.delta) <= stated
    assert moved > 1 or other == 0  # so the card's own epsilon would not do


@pytest.mark.parametrize(("bounds", "apart"), [(ng.Bounds(), 2**0.5), (STARS, 2)])
@pytest.mark.parametrize("items", [CATALOGUE, None])
def test_the_cost_of_replacing_agrees_with_googles_accountant(records, bounds, apart, items):
    card = ng.release(records, ng.Totals(epsilon=1, delta=1e-4, bounds=bounds), items=items).card
    aside = card.parameters.get("threshold_delta", 0)
    expected = get_epsilon_gaussian(card.scale / apart, card.delta - aside) + 2 * aside
    assert 0 <= card.parameters["replacement_epsilon"] - expected <= 0.001


@pytest.mark.parametrize("kind", [ng.Synthetic, ng.Totals])
@pytest.mark.usefixtures("rough_fit")
def test_values_outside_the_bounds_are_in_no_mean_and_only_the_owner_hears(kind, caplog):
    users, settings = (
        np.arange(3000),
        kind(epsilon=3, delta=1e-6, bounds=ng.Bounds(value_min=1, value_max=10)),
    )
    rated = ng.Records.from_columns(users, users % 2, np.where(users % 2, 8.0, 4.0))
    values = np.where(users % 5 < 3, np.array([0, np.nan, 99])[users % 3], rated.values)
    clean = ng.release(rated, settings, items=CATALOGUE[:3])
    assert "outside" not in caplog.text
    made = ng.release(replace(rated, values=values), settings, items=CATALOGUE[:3])
    assert "1,800 of 3,000 values" in caplog.text
    assert made.card.to_record() == clean.card.to_record()
    if kind is ng.Totals:
        found = made.data.set_index("item").loc[["0", "1"]]
        assert (found.mean_high - found.mean_low).max() < 0.5
    else:
        found = made.data.to_frame().groupby("item").value.agg(["count", "mean"]).loc[["0", "1"]]
    assert found["mean"].tolist() == pytest.approx([4, 8], abs=0.25)
    assert found["count"].tolist() == pytest.approx([1500, 1500], rel=0.1)


def test_a_repeat_outside_the_bounds_leaves_the_persons_other_value_alone():
    table = ng.Records.from_columns(np.arange(2000) // 2, ["x"] * 2000, [0, 4] * 1000)
    made = ng.release(table, ng.Totals(epsilon=8, delta=1e-6, bounds=STARS)).data
    assert made["mean"].tolist() == pytest.approx([4], abs=0.05)


@pytest.mark.parametrize("kind", [ng.Synthetic, ng.Totals])
def test_too_few_people_are_foreseen_only_where_their_number_is_public(kind):
    def drowned(users, is_public, has_catalogue=True):
        sizes = {"users": users, "items": 60, "has_catalogue": has_catalogue}
        facts = Facts(input="actions", has_user_list=is_public, **sizes)
        return plan_release(kind(epsilon=1, delta=1e-6), facts).drowned

    assert drowned(30, True) and not drowned(30, False) and not drowned(3000, True)
    few = 300 if kind is ng.Synthetic else 60
    assert drowned(few, True, has_catalogue=False) and not drowned(few, True)


def test_the_people_that_an_item_needs_are_told_before_the_draw(caplog):
    caplog.set_level("INFO", "netgame")
    users, settings = np.arange(8000), ng.Totals(epsilon=3, delta=1e-6)
    least = plan_release(settings, Facts(input="actions", users=0)).card.parameters["least_people"]
    request = Request.of(ng.Records.from_columns(users, users // least), None, None, False)
    draw = request.prepare(request.plan(settings))
    assert f"only if about {least} people have it" in caplog.text
    assert 0.45 < len(draw()) / (8000 // least) < 0.7


@pytest.mark.parametrize("mechanism", ["synthetic", "totals"])
@pytest.mark.parametrize(("format", "epsilon"), [("csv", 5), ("parquet", 5), ("csv", 0.01)])
@pytest.mark.usefixtures("rough_fit")
def test_from_a_file_to_a_signed_statement(netgame, mechanism, format, epsilon):
    tastes(300).to_frame().astype({"time": int}).to_csv("t.csv", index=False)
    Path("g.csv").write_text("user_a,user_b\n0,1\n")
    netgame("ledger", "init", "b.json", "--epsilon", 9, "--delta", 1e-5)
    flags = ["--epsilon", epsilon, "--delta", 1e-6, "--format", format, "--ledger", "b.json"]
    made = netgame("release", "actions", "t.csv", "--mechanism", mechanism, *flags, "--out", "out")
    assert (made.code, "warning" in made.err) == (0, epsilon < 1), made.err
    assert ("The release is empty" in made.err) == (epsilon < 1)
    audit = [
        "audit",
        f"out/release.{format}",
        "--card",
        "out",
        "--truth",
        "g.csv",
        "--out",
        "audit",
    ]
    assert "--original" in netgame(*audit).err
    record = netgame(*audit, "--original", "t.csv", "--json").json
    assert record["card"] == json.loads(Path("out/card.json").read_text())
    assert epsilon > 1 or not any(use["useful"] for use in record["utility"]["uses"].values())
    assert netgame("statement", "out", "--audit", "audit", "--ledger", "b.json").code == 0


@pytest.mark.parametrize(
    ("dates", "odd"),
    [
        (("20240115", "20240215"), "0"),
        (("05.01.2024", "05.02.2024"), "01.13.2024"),
        (("15/01/2024 10:00", "05/02/2024"), "01/13/2024"),
        (("2024-01-05", "2024-02-05"), "2024-13-01"),
        (("2024-01-05", "2024-02-05", ""), None),
    ],
)
def test_under_the_proposed_flags_nobody_moves_the_others_periods(netgame, dates, odd):
    def periods(name, rows, *flags):
        Path(f"{name}.csv").write_text("\n".join(["user,item,date", *rows]))
        assert netgame("release", "actions", f"{name}.csv", *settings, name, *flags).code == 0
        return set(pd.read_csv(f"{name}/release.csv").period.dropna())

    settings = "--mechanism", "totals", "--epsilon", 9, "--delta", 1e-6, "--out"
    rows = [f"u{n},x,{dates[n % 2]}" for n in range(300)] + [f"v,x,{one}" for one in dates[2:]]
    Path("t.csv").write_text("\n".join(["user,item,date", *rows]))
    dry_run = netgame("release", "actions", "t.csv", *settings, "t", "--dry-run", "--json").json
    flags = dry_run["input_reading"]["flags"]
    neighbour = [f"new,x,{odd}", *rows] if odd else rows[:-1]
    assert periods("a", rows, *flags) == periods("b", neighbour, *flags) == {"2024-01", "2024-02"}


def test_a_matrix_without_ids_follows_the_lists_on_the_command_line_too(netgame):
    np.save("t.npy", np.arange(600)[:, None] % [1, 2, 3, 600] == 0)
    Path("users.txt").write_text("\n".join(f"u{n}" for n in range(600)))
    Path("items.txt").write_text("all\nhalf\nthird\none\n")
    flags = "--users users.txt --items items.txt --epsilon 50 --delta 1e-6 --out out --json"
    card = netgame("release", "actions", "t.npy", "--mechanism", "totals", *flags.split()).json
    assert any("matrix without ids" in line for line in card["not_protected"])
    assert pd.read_csv("out/release.csv")["count"][1] == pytest.approx(300, rel=0.15)
