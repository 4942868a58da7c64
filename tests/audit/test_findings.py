"""What gives ties away, who is picked out, pseudonyms, several releases and a share of the ties."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import average_precision_score, roc_auc_score

import netgame as ng
from netgame.audit import ablation, attacks, evaluate
from netgame.audit.attacks import Knowledge
from netgame.audit.singling_out import picked_out

pytestmark = pytest.mark.usefixtures("small_samples")
SIMPLE = {"estimators": ["adamic-adar"], "known": 0, "resamples": 20, "explain": False}
START, DAY = 1_577_836_800, 86_400  # the first second of 2020


@pytest.fixture(scope="module")
def site():
    return ng.simulate_platform(150, 1200, reviews=25, seed=1)


@pytest.fixture(scope="module")
def outings():
    """Everyone has every venue, so only the hour at which two people went can show their tie."""
    random, users, venues = np.random.default_rng(0), 80, 12
    times = START + DAY * random.uniform(0, 360, (users, venues))
    times[1::2, :4] = times[::2, :4] + 60
    user, venue = np.indices(times.shape).reshape(2, -1)
    others = np.arange(users), 100 + np.arange(users)  # these keep the table sparse
    records = ng.Records.from_columns(np.r_[user, others[0]], np.r_[venue, others[1]])
    records = replace(records, times=np.r_[times.ravel(), np.full(users, START)])
    return records, ng.Graph.from_edges(range(0, users, 2), range(1, users, 2))


def test_times_that_give_the_ties_away_are_named_with_the_rounding_that_ends_it(
    outings, cheap_panel
):
    records, ties = outings
    shuffled = records.take(np.random.default_rng(0).permutation(len(records)))
    audit = ng.audit_ties(shuffled, ties, known=0, resamples=20)
    after = {(row["column"], row["change"]): row["precision"] for row in audit.what_gives_it_away}
    assert after[None, "kept"] == audit.worst.precision > 0.9
    assert after["time", "rounded to the day"] > 0.9
    assert max(after["time", "rounded to the year"], after["time", "removed"]) < 0.15
    assert ("value", "removed") not in after


def test_a_large_audit_skips_finer_roundings_only_if_a_coarser_one_leaks_as_much(
    outings, monkeypatch
):
    monkeypatch.setattr(evaluate, "EXACT_UP_TO", 10)
    reruns, rerun = [], ablation._rerun
    monkeypatch.setattr(ablation, "_rerun", lambda *given: reruns.append(1) or rerun(*given))
    records, ties = outings
    settings = SIMPLE | {"estimators": ["same-days", "activity"], "explain": True}
    # Each couple's outings are moved to a year of their own, which then gives them away.
    in_own_years = replace(records, times=records.times + records.rows // 2 * 1461 * DAY)
    for table, by_year, count in ((records, False, 5), (in_own_years, True, 3)):
        reruns.clear()
        rows = ng.audit_ties(table, ties, **settings).what_gives_it_away
        changes = [row["change"].split()[-1] for row in rows]
        assert changes == ["kept", "day", "month", "year", "removed", "removed"]
        leaks = [row["precision"] > 0.9 for row in rows]
        assert (leaks[1], leaks[3], leaks[4], len(reruns)) == (True, by_year, False, count)


def test_rows_in_the_order_of_time_give_their_times_away(outings):
    records, ties = outings
    in_order = replace(records.take(np.argsort(records.times)), times=None)
    audit = ng.audit_ties(in_order, ties, quick=True, resamples=20)
    assert audit.worst.precision > 0.8 and audit.worst.by[3].endswith("[row order]")
    assert (
        ng.audit_ties(in_order.canonical(), ties, quick=True, resamples=20).worst.precision < 0.15
    )


def test_rounding_agrees_with_pandas():
    times = np.random.default_rng(0).uniform(-1e9, 2e9, 50)
    records = replace(ng.Records.from_columns(range(50), range(50)), times=np.r_[times[1:], np.nan])
    for unit, period in (("day", "D"), ("month", "M"), ("year", "Y")):
        starts = pd.to_datetime(records.times, unit="s").to_period(period).to_timestamp()
        seconds = (starts - pd.Timestamp(0)).total_seconds()
        np.testing.assert_array_equal(records.rounded(unit).times, seconds)


def test_the_share_picked_out_is_that_of_a_search_by_hand():
    random = np.random.default_rng(0)
    users, items = np.repeat(np.arange(300), 2), random.integers(20, size=600)
    days = random.integers(3, size=600)
    records = replace(ng.Records.from_columns(users, items), times=START + DAY * days + 5.0)
    found = picked_out(records, seed=0)
    for name, keys in (("without_times", items), ("with_times", items + 100 * days)):
        rows = [set(pair) for pair in keys.reshape(-1, 2)]
        alone = np.mean([sum(row <= other for other in rows) == 1 for row in rows])
        assert 0 < alone < 1 and found[name] == pytest.approx([alone] * 3)


@pytest.mark.parametrize("names", ["new", "shuffled"])
def test_pseudonyms_are_linked_before_the_ties_are_guessed(site, names):
    order = np.random.default_rng(0).permutation(site.actions.users)
    hidden = replace(site.actions, users=[f"p{one}" for one in order] if names == "new" else order)
    plain = ng.audit_ties(site.actions, site.graph, original=site.actions, **SIMPLE)
    audit = ng.audit_ties(hidden, site.graph, original=site.actions, **SIMPLE)
    assert plain.about["linked"] is None and audit.about["linked"]["linked"] > 140
    assert audit.worst.precision > 0.9 * plain.worst.precision
    weaker = ng.audit_ties(hidden, site.graph, original=site.actions, known_records=1, **SIMPLE)
    assert weaker.worst.precision < 0.5 * plain.worst.precision


def test_moved_records_are_not_taken_for_pseudonyms(site, seeded_noise):
    made = ng.release(site.actions, ng.Reassign(epsilon=1), ids_are_public=True)
    assert ng.audit_ties(made, site.graph, original=site.actions, **SIMPLE).about["linked"] is None


@pytest.mark.parametrize(
    ("mechanism", "source"),
    [
        (ng.Reassign(epsilon=4.5), "actions"),
        (ng.Direct(tau=0.5, transform="log1p"), "actions"),
        (ng.EdgeRand(epsilon=1.5), "graph"),
    ],
)
def test_four_releases_together_give_away_more_than_any_alone(
    site, mechanism, source, seeded_noise
):
    made = [ng.release(getattr(site, source), mechanism, ids_are_public=True) for _ in range(4)]
    alone = [ng.audit_ties(one, site.graph, **SIMPLE).worst.average_precision for one in made]
    together = ng.audit_ties(made[0], site.graph, also=made[1:], **SIMPLE)
    chance = together.chance.average_precision
    assert not together.skipped
    assert together.worst.average_precision - chance > 1.3 * (max(alone) - chance)


@pytest.mark.parametrize("exact_up_to", [4000, 10])
def test_given_ties_count_neither_way(site, monkeypatch, exact_up_to):
    monkeypatch.setattr(evaluate, "EXACT_UP_TO", exact_up_to)
    given = Knowledge.drawn(site.graph, 0, 0.3, seed=0).graph.to_numpy() > 0
    truth, noise = site.graph.to_numpy() > 0, np.random.default_rng(0).random((150, 150))
    scores = truth * 0.6 + noise + noise.T
    panel = {"estimators": {"own": lambda _: scores}, "resamples": 20, "explain": False}
    audit = ng.audit_ties(site.actions, site.graph, known_ties_share=0.3, **panel)
    assert audit.about["known_ties"] == given.sum() / 2 == round(0.3 * site.graph.tie_count)
    rest, own = np.triu(~given, 1), audit.informed_attacker.figures["own"]
    assert own.auc == pytest.approx(roc_auc_score(truth[rest], scores[rest]))
    assert own.average_precision == pytest.approx(
        average_precision_score(truth[rest], scores[rest])
    )


def test_the_informed_attacker_is_handed_its_share_and_nothing_else(site, monkeypatch):
    handed = []
    monkeypatch.setattr(attacks, "Informed", lambda **s: handed.append(s) or ng.Informed(**s))
    audit = ng.audit_ties(site.actions, site.graph, known_ties_share=0.2, **SIMPLE)
    known, to_find = handed[0]["known"].weights, audit.informed_attacker.scope.ties
    assert not known[to_find].any() and known.nnz / 2 + len(to_find[0]) == site.graph.tie_count


def test_what_known_ties_predict_by_themselves_is_no_leak_of_the_table(site):
    circles = ng.Graph(
        np.kron(np.eye(15), 1 - np.eye(10)), np.random.default_rng(0).permutation(150)
    )
    audit = ng.audit_ties(site.actions, circles, known_ties_share=0.4, **SIMPLE)
    assert min(audit.informed.precision, audit.about["known_ties_alone"]["precision"]) > 0.5
    assert not audit.leak_found


class TestCommand:
    @pytest.fixture(autouse=True)
    def files(self, netgame, outings, cheap_panel):
        frame = outings[0].to_frame()
        frame.assign(time=frame.time.astype(int), **{"<b>note": "x"}).to_csv("t.csv", index=False)
        ng.write_graph(outings[1], "g.csv")

    def audit(self, netgame, *flags, table="t.csv"):
        record = netgame("audit", table, "--truth", "g.csv", "--out", "out", "--json", *flags).json
        return record, Path("out/report.html").read_text()

    def test_times_are_examined_and_other_columns_are_named(self, netgame):
        record, page = self.audit(netgame, "--known", 0)
        assert record["worst"]["precision"] > 0.9 and record["picked_out"]["with_times"][0] > 0.8
        assert "Column <bdi>time</bdi> rounded to the year" in page
        assert "Not examined:</strong> <bdi>&lt;b&gt;note" in page

    def test_a_quick_audit_says_so_and_a_time_left_out_is_not_examined(self, netgame):
        record, page = self.audit(netgame, "--quick", "--time", "none")
        assert "hnl" not in record["estimators"] and record["informed"] is None
        assert "quick audit" in record["verdict"] and "This is a quick audit" in page
        assert "Not examined:</strong> <bdi>time" in page

    def test_also_takes_a_releases_folder_with_its_card(self, netgame):
        flags = ["--mechanism", "reassign", "--epsilon", 5, "--ids-are-public", "--out"]
        for out in "ab":
            netgame("release", "actions", "t.csv", *flags, out)
        record, page = self.audit(netgame, "--quick", "--also", "b", table="a")
        assert "noise-aware authors [also 1]" in record["estimators"]
        assert "2 releases were audited together" in page and "--also b" in record["command"]
