import json
import math
import shlex
import tomllib
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from netgame import Bounds, Direct, Indirect, Reassign, Strangers, Synthetic, Totals, Trim, release
from netgame.audit import tradeoff, tradeoff_search
from netgame.audit.audit import audit_ties
from netgame.audit.return_on_attack import AttackCosts
from netgame.audit.tradeoff_result import Leakage, Target, Trial, preferred
from netgame.audit.tradeoff_trials import Experiment
from netgame.data.graph import as_graph
from netgame.data.records import Records
from netgame.data.table import Actions
from netgame.errors import InputError
from netgame.privacy.registry import offered
from netgame.report.pages import tradeoff_page
from netgame.report.plots import plot_tradeoff
from tests.audit.tastes import tastes

pytestmark = pytest.mark.usefixtures("seeded_noise", "cheap_panel", "small_samples")
# These settings leak everything or next to nothing, whatever the noise.
WEAK, STRONG = Reassign(epsilon=30), Reassign(epsilon=0.01)
USERS = 80
find_tradeoff = partial(tradeoff.find_tradeoff, ids_are_public=True)


@pytest.fixture(scope="module")
def circles():
    """Circles of four friends, who alone share ten items."""
    together = np.eye(USERS // 4)
    actions = Actions(sparse.csr_array(np.kron(together, np.full((4, 10), 3.0))))
    return actions, as_graph(np.kron(together, np.ones((4, 4))) - np.eye(USERS))


@pytest.fixture
def trying(monkeypatch):
    def only(*settings):
        monkeypatch.setattr(tradeoff, "swept_settings", lambda *_, **__: list(settings))

    return only


@pytest.fixture
def files(netgame, circles):
    actions, truth = circles
    actions.to_records().to_csv("<b> a.csv", index=False)
    i, j, _ = truth.edges()
    pd.DataFrame({"user_a": i, "user_b": j}).to_csv("ties.csv", index=False)
    return "tradeoff", "<b> a.csv", "--truth", "ties.csv", "--out", "out"


def candidates(users=1000, **changes):
    options = {
        "mechanisms": None,
        "formal": False,
        "bounds": Bounds(),
        "delta": None,
        "transform": None,
    }
    return tradeoff.swept_settings(users, **options | changes)


@pytest.mark.parametrize("users", [300, 1_000_000])
def test_reassign_spans_the_same_shares_at_any_size(users):
    odds = [math.exp(one.epsilon) for one in candidates(users, mechanisms=["reassign"])]
    kept = [one / (one + users - 1) for one in odds]
    assert kept[:3] == pytest.approx([0.9, 0.7, 0.5], abs=0.02)
    assert kept[-1] < 0.01


def test_formal_tries_only_guarantees_and_bounds_add_units(circles):
    assert {one.name for one in candidates()} == set(offered("actions"))
    settings = candidates(formal=True, bounds=Bounds(value_min=1, value_max=5, row_norm=9))
    request = tradeoff.Request.of(circles[0], None, None, True)
    cards = [request.plan(one).card for one in settings]
    assert all(card.formal for card in cards)
    assert {card.unit for card in cards} == {"author", "entry", "user", "person"}


def test_the_default_target_is_break_even_unless_chance_pays(circles):
    target = Target(None, AttackCosts())
    assert target.limit(1000, 0.001) == pytest.approx(4050 / 58_129)
    eased = target.limit(1000, 0.2)
    assert eased / (1 - eased) == pytest.approx(2 * 0.2 / 0.8)
    perfect = {"perfect": lambda _: circles[1].to_numpy()}
    audit = audit_ties(*circles, estimators=perfect, known=0, resamples=20)
    assert not target.judge([audit.attacker], True).meets_target
    assert Target(None, AttackCosts(fixed_cost=1e9)).judge([audit.attacker], True).meets_target


def test_the_informed_attacker_counts(circles):
    blind = {"blind": lambda _: np.zeros((USERS, USERS))}
    audit = audit_ties(*circles, estimators=blind, known=0.5, resamples=20)
    assert audit.worst.precision < 0.5 < audit.informed.precision
    cases = [audit.attacker, audit.informed_attacker]
    assert not Target(0.5, AttackCosts()).judge(cases, audit.leak_found).meets_target


def test_a_full_table_that_cannot_win_is_not_audited(circles, trying):
    trying(Strangers(truth=circles[1]), Direct(tau=50))
    result = find_tradeoff(*circles, max_precision=0.5, draws=1, known=0)
    assert [one.label for one in result.trials] == ["strangers"] == [result.best_empirical.label]
    assert "which is not useful" in result.skipped["direct, tau 50"]
    # Each row has a circle's own items, so the audit's gate would fail on its pseudonyms.
    assert result.recommended is None and "links 100% of its pseudonyms" in result.verdict


def test_a_full_table_that_is_useful_but_not_the_best_is_not_audited(circles, trying):
    trying(Trim(keep_records=10), Direct(tau=0.7))
    result = find_tradeoff(*circles, max_precision=1, draws=1, known=0, use="rows")
    assert "below that of trim" in result.skipped["direct, tau 0.7"]


def test_noise_on_every_cell_of_a_large_sparse_table_is_tried_only_if_named_and_within_memory(
    circles, trying, monkeypatch, caplog
):
    trying(WEAK, Direct(tau=0.01))
    search = partial(find_tradeoff, *circles, max_precision=0, use="rows")
    monkeypatch.setattr(tradeoff_search, "_NEVER_AFFORDED", 15_999)
    result = search()
    assert "all 16,000 cells, of which 800 hold a record" in result.skipped["direct"]
    assert "not tried, and might do: direct" in result.verdict and "may take" not in caplog.text
    monkeypatch.setattr(tradeoff_search, "_CELLS_A_MINUTE", 200)
    assert search(mechanisms=["reassign", "direct"]).trials[1].precision == 1
    assert "may take about 4 hours" in caplog.text
    monkeypatch.setattr(tradeoff_search, "_BYTES_FOR_A_CELL", 1e12)
    with pytest.raises(InputError, match=r"No setting could be tried.*GB of memory"):
        trying(Direct(tau=0.01))
        search(mechanisms=["direct"])


def test_a_trial_runs_the_attacks_of_an_audit(circles, trying, monkeypatch):
    trying(Reassign(epsilon=4))
    audits, attacked = [], Experiment._attacked

    def watched(experiment, made, card, quick, progress):
        how = {"card": card, "quick": quick, "known": 0.5, "explain": False, "resamples": 20}
        audits.append(audit := audit_ties(made, experiment.truth, **how))
        board = attacked(experiment, made, card, quick, progress)
        assert board.seconds.keys() == audit.seconds.keys()
        return board

    monkeypatch.setattr(Experiment, "_attacked", watched)
    (trial,) = find_tradeoff(*circles, max_precision=1, draws=1, known=0.5, use="rows").trials
    assert [one.precision for one in trial.leakages] == [one.precision for one in audits]
    assert trial.precision < 1 and "informed" in audits[1].seconds


def test_a_tables_repeats_are_told_of_once(circles, caplog):
    frame, truth = pd.concat([circles[0].to_records()] * 2), replace(circles[1], positional=False)
    with caplog.at_level("INFO", "netgame"):
        find_tradeoff(frame, truth, mechanisms=["strangers"], min_utility=1, use="rows")
        assert caplog.text.count("Merged") == 1
        made = release(frame, Trim(keep_records=9))
        caplog.clear()
        audit_ties(made, truth, original=frame, quick=True, explain=False, resamples=20)
    assert caplog.text.count("Merged") == 2  # of the release, and of the original


def test_the_most_useful_passing_setting_is_confirmed(circles, trying):
    trying(WEAK, STRONG, Strangers(truth=circles[1]), Indirect(tau=0.001, transform="log"))
    result = find_tradeoff(*circles, draws=2, transform="log", min_utility=0.5)
    weak, drowned, good, indirect = result.trials
    assert result.recommended is result.best_empirical is good and result.best_formal is None
    assert (len(good.draws), len(weak.draws)) == (2, 1)
    assert drowned.meets_target and drowned.full_audit is None
    assert weak.precision == 1 and weak.utility["score"] == pytest.approx(1)
    assert indirect.utility["cell_error"] < 0.1
    assert result.to_frame()["meets_target"].tolist() == [False, True, True, False]
    assert result.frontier[0] is good and drowned not in result.frontier
    ring = plot_tradeoff(result.to_record()).axes[0].collections[-1].get_offsets()
    assert ring.tolist() == [[good.utility["score"], good.precision]]


def test_a_safe_but_useless_setting_is_not_recommended_and_ways_out_are_named(trying, quick_fits):
    records = tastes(600)
    twins = as_graph(np.kron(np.eye(300), 1 - np.eye(2)))
    twins = replace(twins, users=records.users, positional=False)
    trying(STRONG, Synthetic(epsilon=0.01, delta=1e-6), Totals(epsilon=8, delta=1e-6))
    result = find_tradeoff(records, twins, max_precision=0.5, draws=1)
    assert all(one.meets_target for one in result.trials) and result.recommended is None
    assert result.totals_instead is result.trials[2]
    assert "Publish totals only" in result.verdict and "More users" in result.verdict
    result = find_tradeoff(records, twins, max_precision=0.5, draws=1, use="totals", known=0)
    assert result.recommended.utility["popular_overlap"] > 0.8


def test_rows_are_scored_on_a_release_of_the_whole_table(circles, trying):
    """Each item has just four users, so without a fifth of the users most items would be cut."""
    trying(Trim(min_item_users=4))
    (trial,) = find_tradeoff(*circles, max_precision=0, use="rows").trials
    assert trial.utility["score"] == 1


def test_a_setting_that_fails_its_full_audit_gives_way(circles, trying, monkeypatch):
    trying(WEAK, Strangers(truth=circles[1]))
    nothing = Leakage(precision=0, guesses=1, reached=0, limit=0.5)
    monkeypatch.setattr(Experiment, "quick_leakage", lambda *_: nothing)
    result = find_tradeoff(*circles, max_precision=0.5, draws=1)
    assert result.trials[0].draws[0].meets_target
    assert not result.trials[0].meets_target
    assert result.best_empirical is result.trials[1]


@pytest.mark.parametrize("passing", range(1, 17, 3))
def test_bisection_finds_the_weakest_setting_that_passes(circles, trying, monkeypatch, passing):
    trying(*(Reassign(epsilon=epsilon) for epsilon in range(16, 0, -1)))

    def try_out(experiment, setting):
        leak = Leakage(precision=0, guesses=1, reached=setting.epsilon, limit=passing)
        utility, card = (
            {"score": setting.epsilon / 16, "useful": True},
            experiment.request.plan(setting),
        )
        return Trial(setting=setting, card=card.card, utility=utility, draws=(), full_audit=leak)

    monkeypatch.setattr(Experiment, "try_out", try_out)
    result = find_tradeoff(*circles, max_precision=0.5)
    assert result.recommended.setting.epsilon == math.ceil(0.9 * passing)
    assert len(result.trials) <= 7


def test_whole_people_and_then_the_least_epsilon_decide_among_those_near_the_best(circles):
    request = tradeoff.Request.of(circles[0], None, None, True)

    def choice(*scores):
        settings = [Reassign(epsilon=0.5), *(Totals(epsilon=e, delta=1e-6) for e in (8, 3, 1))]
        trials = [
            Trial(
                setting=setting,
                card=request.plan(setting).card,
                utility={"score": score, "useful": True},
                draws=(),
            )
            for setting, score in zip(settings, scores, strict=True)
        ]
        return preferred(trials, formal=True).label

    assert choice(1, 1, 1, 1) == "totals, epsilon 1"
    assert choice(0.2, 0.6, 0.56, 0.3) == "totals, epsilon 3"
    assert choice(0.9, 0.6, 0.56, 0.3) == "reassign, epsilon 0.5"


def test_one_bad_draw_fails_a_setting(circles, trying, monkeypatch):
    trying(WEAK)
    judge, precisions = Target.judge, iter([0.1, 0.9, 0.1])
    monkeypatch.setattr(
        Target, "judge", lambda *given: replace(judge(*given), reached=next(precisions))
    )
    result = find_tradeoff(*circles, max_precision=0.5)
    assert result.recommended is None
    assert "A looser target would do" in tradeoff_page(result.to_record())


def test_each_repeat_of_a_record_is_moved_alone(circles, trying):
    """Repeats leave more copies with the author, and spread many over other users."""
    trying(Reassign(epsilon=4))
    frame = pd.concat([circles[0].to_records()] * 5)
    logged = Records.from_columns(frame["user"], frame["item"], frame["value"])
    truth = replace(circles[1], positional=False)
    repeated, merged = (
        find_tradeoff(data, truth, max_precision=0).trials[0].utility["item_total_error"]
        for data in (logged, Actions.merged(logged))
    )
    assert repeated > 1 > merged


def test_a_refused_setting_is_listed(circles, trying):
    trying(WEAK, Direct(epsilon=2, delta=1e-6, unit="entry"))  # which lacks bounds
    result = find_tradeoff(*circles, max_precision=0.5)
    assert list(result.skipped) == ["direct per entry, epsilon 2"]


def test_a_guarantee_comes_before_more_useful_real_rows(netgame, files, trying):
    trying(Reassign(epsilon=6), Trim(keep_records=10))
    flags = "--ids-are-public", "--use", "rows", "--max-precision", 1, "--draws", 1, "--known", 0
    record = netgame(*files, *flags, "--json").json
    assert record == json.loads(Path("out/tradeoff.json").read_text())
    best, page = record["recommended"], Path("out/report.html").read_text()
    other = record["best_empirical"]
    assert record["confidential"] and best["utility"]["score"] < other["utility"]["score"] == 1
    assert "--pseudonyms" in other["command"] and "--ids-are-public" not in other["command"]
    assert "outside any formal guarantee" in page and "Confidential" in page
    assert "&lt;b&gt; a.csv" in page and "<b> a.csv" not in page
    card = netgame(*shlex.split(best["command"])[1:], "--json").json
    assert card["formal"] and card["epsilon"] == best["epsilon"]


def test_real_rows_get_pseudonyms(netgame, files, trying):
    trying(WEAK, Trim(keep_records=10))
    outcome = netgame(*files, "--use", "rows", "--max-precision", 1, "--draws", 1, "--known", 0)
    assert "Not tried: reassign. Its guarantee needs public lists" in outcome.out
    assert tomllib.loads(Path("out/release.toml").read_text())["pseudonyms"]
    assert netgame(*shlex.split(outcome.out.splitlines()[-1])[1:]).code == 0
    assert not pd.read_csv("release/release.csv", dtype=str).user.str.isdigit().any()


def test_without_a_catalogue_one_persons_own_item_stays_out(netgame, files):
    table = tastes(600).to_frame()[["user", "item"]]
    pd.concat([table, pd.DataFrame({"user": ["zoe"], "item": ["clinic"]})]).to_csv(
        files[1], index=False
    )
    outcome = netgame(*files, "--mechanism", "totals", "--use", "totals")
    texts = [outcome.out, outcome.err, *(file.read_text() for file in Path("out").iterdir())]
    assert not any("ids-are-public" in text for text in texts)
    assert netgame(*shlex.split(outcome.out.splitlines()[-1])[1:], "--json").json["items"] is None
    assert "clinic" not in Path("release/release.csv").read_text()


def test_without_ties_only_a_release_without_real_users_is_recommended(netgame, files, trying):
    tastes(600).to_frame()[["user", "item"]].to_csv("t.csv", index=False)
    trying(WEAK, Totals(epsilon=8, delta=1e-6))
    words = "tradeoff", "t.csv", "--formal", "--ids-are-public", "--out", "out"
    record = netgame(*words, "--use", "totals", "--json").json
    real = record["trials"][0]
    assert (real["precision"], real["meets_target"], real["utility"]["score"]) == (None, False, 1)
    assert netgame(*shlex.split(record["recommended"]["command"])[1:], "--json").json["formal"]
    assert record["recommended"]["mechanism"] == "totals"
    assert "unknown without the true ties" in Path("out/report.html").read_text()
    trying(WEAK)
    assert "The true ties would show whether “reassign" in netgame(*words, "--use", "rows").out


@pytest.mark.parametrize(
    ("header", "flags", "cause"),
    [
        ("user,item", "", "or give --formal"),
        ("user,item", "--formal --known 0", "--known does not apply without --truth"),
        ("receipt,basket", "--formal --header", "give --columns 1,2"),
    ],
)
def test_without_ties_what_needs_them_is_refused(netgame, header, flags, cause):
    Path("t.csv").write_text(f"{header}\n" + "".join(f"u{n % 7},i{n % 5}\n" for n in range(30)))
    outcome = netgame("tradeoff", "t.csv", "--out", "out", *flags.split())
    assert outcome.code == 2 and cause in outcome.err


def test_the_trials_take_no_ids_from_the_table(circles, trying):
    trying(Totals(epsilon=8, delta=1e-6))
    (trial,) = tradeoff.find_tradeoff(*circles, use="totals").trials
    assert trial.card.ids == "chosen privately"
    with pytest.raises(InputError, match="private table's own list"):
        tradeoff.find_tradeoff(*circles, items=circles[0].items)


def test_public_lists_reach_the_command(netgame, files, trying):
    trying(WEAK)
    Path("users.txt").write_text("\n".join(map(str, range(USERS + 20))))
    Path("items.txt").write_text("\n".join(map(str, range(200))))
    lists = "--users", "users.txt", "--items", "items.txt"
    outcome = netgame(*files, *lists, "--max-precision", 1, "--draws", 1, "--known", 0)
    assert " ".join(lists) in outcome.out and "--ids-are-public" not in outcome.out


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--draws 0", "--draws"),
        ("--known 1", "--known"),
        ("--max-precision 5", "--max-precision"),
        ("--mechanism lapgraph", "Use one of"),
        ("--formal --mechanism indirect", "nothing to try"),
        ("--formal --mechanism direct", "nothing to try"),
        ("--mechanism reassign", "Give --users FILE and --items FILE"),
        ("--value-max 5", "--value-max applies to none"),
        ("--mechanism trim --delta 1e-5", "--delta applies to none"),
    ],
)
def test_bad_flags_write_nothing(netgame, files, flags, cause):
    outcome = netgame(*files, *flags.split())
    assert outcome.code == 2 and cause in outcome.err
    assert not Path("out").exists()
