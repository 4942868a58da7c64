import json
import logging

import numpy as np
import pytest
from scipy import sparse

import netgame as ng
from netgame.audit import evaluate as large, exposure, shortlist as search
from netgame.audit.evaluate import evaluate
from netgame.audit.scope import Scope
from netgame.data.ranking import MatrixScorer, TopList, fill
from netgame.errors import InputError
from netgame.feedback import no_progress
from netgame.learn.scores import ProductScorer

PANEL = {
    one.name: one
    for one in (ng.Activity(), ng.SharedItems(), ng.AdamicAdar(), ng.Correlation(), ng.Ensemble())
}
SIMPLE = [name for name in PANEL if name != "ensemble"]


@pytest.fixture(scope="module")
def platform():
    return ng.simulate_platform(600, 2500, reviews=20, seed=1)


@pytest.fixture(scope="module")
def exact(platform):
    return ng.audit_ties(platform.actions, platform.graph, estimators=PANEL, resamples=20)


def force(patch):
    """The large path, with lists, samples and blocks far smaller than the table."""
    patch.setattr(large, "EXACT_UP_TO", 10)
    patch.setattr(large, "_TOP_LIST", 10_000)
    patch.setattr(large, "_SAMPLED_NON_TIES", 30_000)
    patch.setattr(exposure, "_SAMPLED_USERS", 200)
    patch.setattr(search, "_PROMISING_USERS", 60)
    patch.setattr("netgame.data.ranking.BLOCK_CELLS", 20_000)


@pytest.fixture(scope="module")
def sampled(platform):
    with pytest.MonkeyPatch.context() as patch:
        force(patch)
        return ng.audit_ties(platform.actions, platform.graph, estimators=PANEL, resamples=20)


def ranking(users, levels, seed=0):
    """A graph, and symmetric scores that favour its ties and take about `levels` values."""
    random = np.random.default_rng(seed)
    tied = np.triu(random.random((users, users)) < 0.03, 1)
    scores = np.triu(np.floor((random.random((users, users)) + 0.3 * tied) * levels), 1)
    return ng.Graph(1.0 * (tied + tied.T)), scores + scores.T


def scope_of(graph, seed=0, sampled=None):
    users = len(graph.users)
    return Scope.among(graph, np.ones(users, dtype=bool), np.ones(users), 100, seed, sampled)


def judge(scorer, scope, resamples=20):
    evaluator = large.SampledEvaluator(100, resamples, 0, no_progress)
    return evaluator.evaluate("own", scorer, [scope])[1][0]


@pytest.mark.parametrize("levels", [0, 1, 3, 40, 10**9, "twins"])
@pytest.mark.parametrize("length", [5, 60, 700, 10**6])
def test_the_top_list_is_what_sorting_gives(levels, length, monkeypatch):
    monkeypatch.setattr("netgame.data.ranking.BLOCK_CELLS", 900)
    if levels == "twins":
        random = np.random.default_rng(0)
        rows = random.integers(-3, 4, (50, 4)).astype(float)[random.integers(50, size=120)]
        offset = np.arange(120.0) % 2 * (rows[:, 0] > 1)
        scorer, scores = ProductScorer(rows, offset), rows @ rows.T - np.outer(offset, offset)
        assert scorer.twins
    else:
        scorer = MatrixScorer(scores := ranking(120, levels)[1])
        np.fill_diagonal(scores, np.nan)
    lists = [TopList(np.arange(120) % step < 2, length) for step in (1, 3)]
    fill(lists, scorer, "", no_progress)
    for top in lists:
        cells = np.flatnonzero(np.triu(np.outer(top.members, top.members), 1))
        values = scores.ravel()[cells]
        floor = np.sort(values)[-length - 1] if length < len(values) else -np.inf
        assert (top.threshold, top.at_threshold) == (floor, (values == floor).sum())
        np.testing.assert_array_equal(np.sort(top.cells), cells[values > floor])
        np.testing.assert_array_equal(top.scores, scores.ravel()[top.cells])


@pytest.mark.parametrize("levels", [0, 1, 3, 10**9])
def test_huge_groups_of_equal_scores_count_at_their_expected_value(levels, monkeypatch):
    monkeypatch.setattr(large, "_TOP_LIST", 1000)
    graph, scores = ranking(300, levels)
    scope, scorer, guesses = scope_of(graph), MatrixScorer(scores), np.array([1, 100, 500, 1000])
    ours, whole = judge(scorer, scope), evaluate(scorer, scope, resamples=0, seed=0)
    np.testing.assert_allclose(ours.curve.precision_at(guesses), whole.curve.precision_at(guesses))
    assert ours.figures.auc == pytest.approx(whole.figures.auc, abs=0.005)


def test_intervals_hold_the_error_of_a_small_sample(monkeypatch):
    monkeypatch.setattr(large, "_TOP_LIST", 200)
    graph, scores = ranking(300, 10**9)
    scorer = MatrixScorer(scores)
    whole = evaluate(scorer, scope_of(graph), resamples=60, seed=0).figures
    draws = [judge(scorer, scope_of(graph, seed, 60), 60).figures for seed in range(20)]
    assert sum(one.low[0] <= whole.auc <= one.high[0] for one in draws) >= 18
    assert np.mean([one.high[0] - one.low[0] for one in draws]) > 2 * (whole.high - whole.low)[0]


@pytest.mark.parametrize("count", [300, 5000])
def test_a_scorer_with_its_own_list_gets_no_pass_over_all_pairs(count, monkeypatch):
    monkeypatch.setattr(large, "_TOP_LIST", 1000)
    graph, scores = ranking(300, 10**9)
    scores[scores < np.sort(scores.ravel())[-2 * count]] = 0

    class Listed:
        pairs = MatrixScorer(scores).pairs

        def listed(self):
            i, j = np.nonzero(np.tril(scores))
            return i, j, scores[i, j]

    scope = scope_of(graph)
    ours = judge(Listed(), scope).figures
    whole = evaluate(MatrixScorer(scores), scope, resamples=0, seed=0).figures
    assert ours.precision_at[1000] == pytest.approx(whole.precision_at[1000])
    assert ours.auc == pytest.approx(whole.auc, abs=0.005)


def test_nan_scores_are_refused():
    _, scores = ranking(50, 3)
    scores[3, 40] = np.nan
    with pytest.raises(InputError, match="NaN"):
        fill([TopList(np.ones(50, bool), 9)], MatrixScorer(scores), "", no_progress)


@pytest.mark.parametrize("case", ["attacker", "informed_attacker"])
def test_the_large_path_agrees_with_the_exact_one(exact, sampled, case):
    assert not sampled.skipped
    ours, whole = getattr(sampled, case).figures, getattr(exact, case).figures
    assert ours.keys() == whole.keys()
    for name in ours:
        tolerance = 1e-9 if name in SIMPLE else 0.03
        assert ours[name].precision_at == pytest.approx(whole[name].precision_at, abs=tolerance)
        assert ours[name].auc == pytest.approx(whole[name].auc, abs=0.01)
        assert ours[name].average_precision == pytest.approx(
            whole[name].average_precision, rel=0.05
        )


def test_sampled_users_have_their_exact_exposure(exact, sampled):
    ours, whole = sampled.exposure, exact.exposure
    assert len(ours.users) == 200
    by_chance = ours.to_record(show_ids=False)["mean_found_by_chance"]
    assert by_chance == pytest.approx(ours.users.ties.mean() * 10 / 599)
    assert ours.sampled_from == (whole.users.ties > 0).sum()
    np.testing.assert_allclose(
        ours.users.found, whole.users.set_index("user").found[ours.users.user]
    )
    assert ours.items.ties.sum() == pytest.approx(whole.items.ties.sum(), rel=0.05)


def test_the_record_and_the_report_say_what_was_sampled(exact, sampled, tmp_path):
    for name, audit in {"exact": exact, "sampled": sampled}.items():
        ng.write_audit(audit, tmp_path / name)
    assert json.loads((tmp_path / "exact/audit.json").read_text())["large"] is None
    assert 'id="large"' not in (tmp_path / "exact/report.html").read_text()
    record = json.loads((tmp_path / "sampled/audit.json").read_text())
    assert record["large"]["approximate"] == ["ensemble", "informed"]
    page = (tmp_path / "sampled/report.html").read_text()
    assert "Approximate: ensemble, informed." in page
    assert "in a random sample" in page


def test_held_out_ties_play_no_part_in_choosing_candidates(platform, monkeypatch):
    force(monkeypatch)
    made, shortlist = [], large.shortlist

    def spy(*arguments):
        made.append(shortlist(*arguments))
        return made[-1]

    monkeypatch.setattr(large, "shortlist", spy)
    other = ng.simulate_platform(600, 2500, reviews=20, seed=2).graph
    for truth in (platform.graph, other):
        ng.audit_ties(
            platform.actions, truth, estimators=PANEL, known=0, explain=False, resamples=20
        )
    np.testing.assert_array_equal(made[0].cells, made[1].cells)


def test_a_large_audit_finds_the_leak_and_says_what_it_left_out(caplog, monkeypatch, small_samples):
    monkeypatch.setattr(exposure, "_SAMPLED_USERS", 20)
    users, random = 9000, np.random.default_rng(0)
    owners = np.repeat(np.arange(users), 3)
    items = np.column_stack([np.arange(users) // 2, users + random.integers(50, size=(users, 2))])
    table = sparse.csr_array((np.ones(3 * users), (owners, items.ravel())))
    couples = sparse.csr_array((np.ones(users), (np.arange(users), np.arange(users) ^ 1)))
    panel = {"resource": ng.ResourceAllocation(), "partial": ng.PartialCorrelation()}
    with caplog.at_level(logging.INFO, "netgame"):
        audit = ng.audit_ties(
            table,
            couples,
            estimators=panel,
            known=0,
            resamples=20,
            explain=False,
        )
    assert audit.estimators["resource"].precision == 1
    assert list(audit.skipped) == ["partial"]
    assert "sampled non-ties" in caplog.text


def test_pairs_are_sampled_once_their_features_cannot_be_kept(monkeypatch):
    monkeypatch.setenv("NETGAME_MEMORY_GB", "8")
    assert [large.is_large(users) for users in (4000, 4001)] == [False, True]
    monkeypatch.setenv("NETGAME_MEMORY_GB", "1.5")
    assert [large.is_large(users) for users in (2000, 3000)] == [False, True]
