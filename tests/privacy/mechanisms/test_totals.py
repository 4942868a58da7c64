"""What the figures of `totals` mean, and that their intervals cover for every kind of item."""

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import nnls

import netgame as ng
from netgame.privacy.mechanisms.counts import _non_negative_slopes
from netgame.privacy.request import Request
from netgame.report.note import recipient_note

STARS = ng.Bounds(value_min=1, value_max=5)
pytestmark = pytest.mark.usefixtures("seeded_noise")


def casual_and_keen(keen, each):
    """4,000 people with 2 of 20 hits, which they love. The keen alone have the other items, in
    months of their own, and give 1 to the one hit that they all try."""
    random = np.random.default_rng(0)
    hits = random.random((4000, 20)).argsort()[:, :2].ravel()
    own = 20 + random.random((keen, each * 3 // 2)).argsort()[:, :each]
    own[:, 0] = 0
    users = np.r_[np.repeat(np.arange(4000), 2), 4000 + np.repeat(np.arange(keen), each)]
    frame = pd.DataFrame({"user": users, "item": np.r_[hits, own.ravel()]})
    frame["value"] = np.where(frame.user < 4000, 5, 1 + frame["item"] % 3)
    frame["time"] = pd.Timestamp("2000-01-01") + pd.to_timedelta(20 * frame["item"], "D")
    return frame.astype({"item": str})


@pytest.mark.parametrize(("keen", "each"), [(800, 40), (30, 200)])
def test_intervals_cover_for_the_items_and_months_of_light_and_heavy_users_alike(keen, each):
    frame = casual_and_keen(keen, each)
    records, settings = ng.read_records(frame), ng.Totals(epsilon=3, delta=1e-6, bounds=STARS)
    request = Request.of(records, None, range(400), ids_are_public=False)
    draw = request.prepare(request.plan(settings))
    made = pd.concat(draw() for _ in range(15))
    frame["period"] = frame.time.dt.strftime("%Y-%m")
    for key, name in (("item", "count"), ("item", "mean"), ("period", "count")):
        truth = frame.groupby(key).agg(
            count=("user", "nunique"), mean=("value", "mean"), first=("user", "min")
        )
        rows = made.join(truth.add_prefix("true_"), key, how="inner")
        covered = rows[f"true_{name}"].between(rows[f"{name}_low"], rows[f"{name}_high"])
        assert covered.groupby((rows.true_first < 4000).to_numpy()).mean().min() > 0.91
        assert covered[(rows[key] == "0").to_numpy()].sum() >= 13 or key == "period"


def test_the_two_column_fit_agrees_with_scipys():
    for seed in range(40):
        *guides, target = np.random.default_rng(seed).normal(size=(3, 6))
        guides = np.column_stack(guides)
        assert _non_negative_slopes(guides, target) == pytest.approx(nnls(guides, target)[0])


def test_keen_users_items_keep_their_counts_and_their_lead():
    frame = casual_and_keen(800, 40)[["user", "item"]]
    made = ng.release(frame, ng.Totals(epsilon=3, delta=1e-6)).data.set_index("item")
    true = frame["item"].value_counts()[made.index]
    assert len(made) == len(frame["item"].unique())
    assert np.abs(made["count"] / true - 1).max() < 0.15
    assert (made.count_high - made.count_low).max() < 100
    assert set(made.index[-19:]) == set(map(str, range(1, 20)))


def test_card_and_note_say_that_counts_are_people_and_rare_items_are_left_out(tmp_path):
    visits = ng.Records.from_columns(np.arange(5000) // 10, ["cafe"] * 5000)
    made = ng.write_release(ng.release(visits, ng.Totals(epsilon=8, delta=1e-6)), tmp_path / "out")
    assert made.data["count"].tolist() == pytest.approx([500], abs=10)
    purpose = recipient_note(made.card.to_record()).partition("Privacy")[0]
    for text in (" ".join(made.card.not_protected), " ".join(purpose.split())):
        assert "count is of people" in text and "Rarer items are left out" in text


def test_a_tie_that_moves_other_rows_shows_and_the_card_claims_no_tie():
    settings, means = ng.Totals(epsilon=1, delta=1e-6, bounds=STARS), []
    for has_tie in (False, True):
        ties = np.zeros((502, 502))
        ties[2:, 1], ties[1, 0] = 1, has_tie  # 500 fans follow a hub, who may follow an idol
        actions = np.linalg.solve(np.eye(502) - ties / 2, np.r_[5, np.ones(501)])
        made = ng.release(ng.Records.from_columns(range(502), ["game"] * 502, actions), settings)
        means.append(made.data.iloc[0])
    assert means[0].mean_high < means[1].mean_low
    assert "tie" not in made.card.protects
    assert any("a tie causes in other people's rows" in line for line in made.card.not_protected)
