"""The gate passes only on a whole audit, and no slip in the input hides a leak from it."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import netgame as ng
from netgame.audit import panel
from netgame.audit.metrics import Curve, TopLists
from netgame.audit.verdict import short_list_over

USERS, START = 60, 1_717_200_000
COUPLES = ng.Graph.from_edges(range(0, USERS, 2), range(1, USERS, 2))
FAST = {"resamples": 20, "known": 0, "explain": False}
pytestmark = pytest.mark.usefixtures("cheap_panel", "small_samples")


def visits(items=400, together=True):
    """Couples are active in the same minute eight times in a month, on unrelated items."""
    random = np.random.default_rng(0)
    minutes = random.integers(28 * 1440, size=(USERS, 8))
    minutes[1::2] = minutes[::2] if together else minutes[1::2]
    columns = {"user": np.arange(USERS).repeat(8), "item": random.integers(items, size=8 * USERS)}
    return pd.DataFrame(columns | {"time": START + 60 * minutes.ravel()})


@pytest.fixture
def audit(netgame):
    ng.write_graph(COUPLES, "ties.csv")

    def run(table, *flags):
        table.to_csv("table.csv", index=False)
        files = "table.csv", "--truth", "ties.csv", "--out", "out"
        code = netgame("audit", *files, "--max-precision", 0.3, *flags).code
        record = json.loads(Path("out/audit.json").read_text())
        return code, record, Path("out/report.html").read_text()

    return run


def test_a_quick_audit_that_would_pass_exits_5_and_every_output_says_so(audit):
    code, record, page = audit(visits(together=False), "--quick")
    assert (code, record["gate"]["outcome"], record["gate"]["passed"]) == (5, "inconclusive", False)
    assert record["verdict"].startswith("Inconclusive.")
    assert '<h1 class="alarm">Inconclusive' in page and "Within your limit" not in page


def test_one_blank_time_leaves_the_leak_in_sight(audit):
    table = visits().astype({"time": "Int64"})
    table.loc[479, "time"] = None
    code, record, page = audit(table, "--quick")
    assert (code, record["grade"], record["worst"]["precision"]) == (4, "severe", 1)
    assert "Over your limit" in record["verdict"] and "Over your limit" in page


def test_only_a_whole_audit_passes(monkeypatch):
    def gate(table=None, **more):
        table = visits(together=False) if table is None else table
        return ng.audit_ties(table, COUPLES, max_precision=0.3, **(FAST | more)).gate

    assert gate(known=0.1).passed  # too few known ties to learn from are no fault
    assert gate(estimators=["shared"]).outcome == "inconclusive"
    assert "ZeroDivisionError" in str(gate(extra={"broken": lambda _: 1 / 0}))
    assert "No times were read from 'time'" in str(gate(ng.read_actions(visits())))
    with monkeypatch.context() as patch:
        patch.setenv("NETGAME_MEMORY_GB", "0.0002")
        assert gate().outcome == "inconclusive" and gate(visits()).outcome == "failed"
    monkeypatch.setattr(panel, "_MOST_OPERATIONS", 0)
    monkeypatch.setattr(panel, "_MOST_PER_PAIR", 500)
    large = ng.audit_ties(visits(together=False), COUPLES, max_precision=0.3, **FAST)
    assert "operations" in large.skipped["ensemble"] and large.gate.passed


def test_the_limit_holds_for_a_short_list():
    random = np.random.default_rng(0)
    rows = [(user, item) for user in range(200) for item in random.choice(100, 8)]
    rows += [(user, 100 + 4 * (user // 2) + k) for user in range(40) for k in range(4)]
    ends = np.arange(200).repeat(2)
    ties = ng.Graph.from_edges(ends, (ends + [1, 17] * 200) % 200)
    table = pd.DataFrame(sorted(rows), columns=["user", "item"])
    found = ng.audit_ties(table, ties, max_precision=0.15, quick=True, **FAST)
    assert found.precision < 0.15 and found.gate.outcome == "failed"
    assert "Of the 20 best guesses, 100.0% are right, and you allow 15%." in found.verdict
    assert not replace(found, p_value=0.5).gate.failures  # which luck could explain


@pytest.mark.parametrize("limit", [0.02, 0.1, 0.3])
def test_a_short_list_is_over_where_scipys_binomial_test_says_so(limit):
    for right in range(1, 6):
        above = np.array([5.0 - right, 9000])
        curve = Curve(np.array([right, 10.0 - right]), above, np.zeros(2), 9990)
        is_over = stats.binomtest(right, 5, limit, alternative="greater").pvalue < 0.01
        assert (short_list_over(TopLists([curve], 10, 10, 10_000), limit) is not None) == is_over


def test_a_few_ties_ahead_of_a_thin_sample_of_non_ties_are_luck():
    curve = Curve(np.array([20.0, 980]), np.array([0.0, 9e5]), np.zeros(2), 1e6)
    exact = TopLists([curve], 1000, 1000, 1_001_000)
    assert short_list_over(exact, 0.1).guesses == 20
    assert short_list_over(replace(exact, non_tie_weight=500), 0.1) is None


@pytest.mark.parametrize("items", [400, 6])
def test_shared_times_are_found_whatever_the_item_and_however_full_the_table(items):
    assert ng.audit_ties(visits(items), COUPLES, quick=True, **FAST).precision == 1


@pytest.mark.parametrize("cell", ["", "NULL", "soon", "0000-00-00"])
@pytest.mark.parametrize("form", ["%Y-%m-%d %H:%M", "%d/%m/%Y", "%Y%m%d"])
def test_a_bad_time_costs_only_its_own_cell(tmp_path, form, cell):
    days = pd.date_range("2021-01-13", periods=30)
    table = visits()[:30].assign(time=[cell, *days[1:].strftime(form)])
    table.to_csv(tmp_path / "table.csv", index=False)
    seconds = (days[1:] - pd.Timestamp(0)).total_seconds()
    np.testing.assert_array_equal(ng.read_records(tmp_path / "table.csv").times, [np.nan, *seconds])


def test_many_bad_times_are_refused():
    with pytest.raises(ng.InputError, match="'soon' is not a time that can be read"):
        ng.read_records(visits()[:30].assign(time=["2021-01-13"] * 25 + ["soon"] * 5))


def test_one_wild_value_leaves_the_others_their_evidence():
    values = np.random.default_rng(0).standard_normal((USERS, 100))
    values[1::2] += values[::2]
    values[3, 5] = 1e12
    assert ng.audit_ties(ng.Actions(values, range(USERS)), COUPLES, **FAST).precision > 0.9


@pytest.mark.parametrize(
    "meet",
    [
        lambda ties: ng.audit_ties(visits(), ties),
        lambda ties: ng.audit_ties(COUPLES, ties),
        lambda ties: ng.release(visits(), ng.Strangers(truth=ties)),
        lambda ties: ng.score_ties(COUPLES.to_frame(), ties),
        lambda ties: ng.audit_ties(
            ng.release(visits(), ng.Trim(keep_records=4)), ties, original=visits()
        ),
    ],
)
def test_ties_from_one_against_users_from_zero_are_refused(meet):
    shifted = ng.Graph.from_edges(range(1, USERS, 2), range(2, USERS + 1, 2))
    with pytest.raises(ng.InputError, match=r"numbered from 0 in .* and from 1 in"):
        meet(shifted)


def test_a_shift_that_the_ids_hide_is_seen_in_the_guesses():
    shifted = ng.Graph.from_edges(range(1, USERS - 2, 2), range(2, USERS - 1, 2))
    with pytest.raises(ng.InputError, match="from 0 in the table and from 1 in the graph"):
        ng.audit_ties(visits(), shifted, quick=True, **FAST)
    without_first = ng.Graph.from_edges(range(2, USERS, 2), range(3, USERS, 2))
    assert ng.audit_ties(visits(), without_first, quick=True, **FAST).precision > 0.9


def test_the_figure_without_a_column_is_that_of_auditing_the_table_without_it():
    table, random = visits(together=False), np.random.default_rng(1)
    area, value = random.integers(25, size=(2, USERS, 8))
    area[1::2, :4] = area[::2, :4]
    table = table.assign(area=area.ravel(), value=1 + value.ravel())
    records = ng.read_records(table, extra=["area"])
    found = ng.audit_ties(records, COUPLES, resamples=20, known=0).what_gives_it_away
    after = {row["column"]: row["precision"] for row in found if row["change"] == "removed"}
    without = {
        "item": ng.read_records(table, columns=["user", "area", "value"]),
        "area": ng.read_records(table.drop(columns="area")),
        "value": ng.read_records(table.drop(columns="value"), extra=["area"]),
        "time": ng.read_records(table.drop(columns="time"), extra=["area"]),
    }
    assert after == {n: ng.audit_ties(one, COUPLES, **FAST).precision for n, one in without.items()}
    assert after["item"] > 2 * after["area"]


class TestPseudonyms:
    @pytest.fixture
    def made(self, seeded_noise):
        return ng.release(visits(together=False), ng.Strangers(truth=COUPLES), pseudonyms=True)

    @pytest.mark.parametrize("keyed", [False, True])
    def test_linked_ones_head_the_verdict_and_fail_the_gate(self, made, keyed, tmp_path):
        given = {"original": visits(together=False), "max_precision": 0.5, "quick": True}
        found = ng.audit_ties(made.linked() if keyed else made, COUPLES, **given, **FAST)
        assert found.precision < 0.5 and found.gate.outcome == "failed"
        assert found.verdict.startswith("People can be re-identified. Over your limit.")
        assert "links 30 of the 30 pseudonyms" in found.gate.reasons[0]
        assert not replace(found, max_precision=1).gate.failures
        if not keyed:
            assert ng.write_audit(found, tmp_path / "out")["reidentified"]
            page = (tmp_path / "out/report.html").read_text()
            assert '<h1 class="alarm">People can be re-identified' in page
            assert "<code>--key</code> to measure it" in page  # the original was given

    @pytest.mark.parametrize("by_user", [False, True])
    def test_the_key_alone_cannot_pass(self, made, by_user):
        key = made.key if by_user else pd.Series(made.key.index, made.key.to_numpy())
        gate = ng.audit_ties(made, COUPLES, key=key, max_precision=1, **FAST).gate
        assert gate.outcome == "inconclusive" and "pseudonyms" in gate.reasons[0]

    def test_another_table_of_the_same_items_is_no_original(self, made):
        table = visits(together=False)
        other = table.assign(user=np.random.default_rng(0).permutation(table.user))
        for release in (made, made.linked()):
            with pytest.raises(ng.InputError, match="not made from this original"):
                ng.audit_ties(release, COUPLES, original=other)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--guesses", 5], "--guesses does not apply without --truth"),
        (["--truth", "ties.csv", "--known-records", 2], "--known-records does not apply"),
        (["--truth", "ties.csv", "--quick", "--known", 0.5], "--known does not apply"),
    ],
)
def test_no_flag_is_missed_or_ignored(netgame, flags, message):
    outcome = netgame("audit", "table.csv", "--out", "out", *flags)
    assert outcome.code == 2 and message in outcome.err


def test_a_column_that_friends_share_is_examined_unasked(netgame):
    random, users = np.random.default_rng(0), np.repeat(np.arange(USERS), 8)
    table = pd.DataFrame({"user": users, "item": random.integers(400, size=len(users))})
    table["address"] = [f"{user // 2} High St" for user in users]
    table["tip"] = [f"tip {n}" for n in random.integers(100, size=len(users))]
    table.to_csv("t.csv", index=False)
    ng.write_graph(COUPLES, "g.csv")
    outcome = netgame(
        "audit", "t.csv", "--truth=g.csv", "--known=0", "--max-precision=.5", "--out=a"
    )
    assert outcome.code == 4 and "Not examined: tip." in outcome.out
    assert ng.audit_ties(table, COUPLES, **FAST).precision == 1
