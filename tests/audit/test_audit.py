import json
from pathlib import Path

import numpy as np
import pytest

import netgame as ng
from netgame.audit import scoreboard
from netgame.audit.attacks import Knowledge

pytestmark = pytest.mark.usefixtures("small_samples")
QUICK = {"estimators": {"adamic-adar": ng.AdamicAdar()}, "resamples": 20}


@pytest.fixture(scope="module")
def platform():
    return ng.simulate_platform(200, 1500, reviews=25, seed=1)


@pytest.fixture(scope="module")
def audit(platform):
    return ng.audit_ties(platform.actions, platform.graph, resamples=40, explain=False)


def test_worst_is_the_best_of_the_panel_on_each_metric(audit):
    assert not audit.skipped
    assert audit.leak_found
    panel = np.array([figures.values for figures in audit.estimators.values()])
    np.testing.assert_array_equal(audit.worst.values, panel.max(axis=0))
    assert audit.estimators[audit.worst.by[0]].auc == audit.worst.auc
    assert "informed" not in audit.estimators
    assert audit.informed_attacker.scope.pair_count == 160 * 159 // 2


def test_ties_that_an_estimator_was_not_given_change_none_of_its_scores(platform, monkeypatch):
    seen, judge = [], scoreboard.evaluate

    def spy(scorer, scope, **settings):
        seen[-1].append(scorer.rows(0, 200))
        return judge(scorer, scope, **(settings | {"resamples": 0}))

    monkeypatch.setattr(scoreboard, "evaluate", spy)
    known = Knowledge.drawn(platform.graph, 0.2, None, seed=0).users
    other = ng.simulate_platform(200, 1500, reviews=25, seed=2).graph.to_numpy()
    mixed = np.where(np.outer(known, known), platform.graph.to_numpy(), other)
    for truth in (platform.graph, ng.Graph(mixed, platform.graph.users)):
        seen.append([])
        audit = ng.audit_ties(platform.actions, truth, estimators=["auto"], explain=False)
        assert "informed" in audit.informed_attacker.figures
    np.testing.assert_array_equal(*seen)


def test_unrelated_ties_give_no_leak_and_never_the_word_safe(platform, cheap_panel):
    strangers = ng.simulate_game(200, 1, degree=10, seed=3).graph
    audit = ng.audit_ties(platform.actions, strangers, resamples=40, explain=False)
    assert audit.verdict.startswith("No leak found")
    assert "safe" not in audit.verdict


def test_advice_in_python_names_no_flag_and_works(platform):
    bare = platform.actions.to_numpy()
    with pytest.raises(ng.InputError, match=r"Give Actions\(matrix, users=ids\)"):
        ng.audit_ties(bare, platform.graph)
    named = ng.Actions(bare, users=platform.actions.users)
    audit = ng.audit_ties(named, platform.graph, quick=True, resamples=20, explain=False)
    assert audit.leak_found and audit.gaps[0].endswith("Audit again without quick=True.")


@pytest.mark.parametrize("rho", [0.8, -0.8])
def test_a_small_game_of_either_sign_is_seen_to_leak(rho):
    game = ng.simulate_game(25, 400, benefits="independent", rho=rho, seed=4)
    audit = ng.audit_ties(ng.solve_game(game).actions, game.graph, resamples=20)
    assert audit.leak_found
    assert audit.worst.precision > 0.8


def test_own_functions_are_judged_and_a_failing_one_is_listed(platform):
    def broken(actions):
        raise KeyError("no such column")

    extra = {"oracle": lambda _: np.triu(platform.graph.to_numpy()), "broken": broken}
    extra |= {"short": lambda _: np.ones(3), "blank": lambda _: np.full((200, 200), np.nan)}
    audit = ng.audit_ties(platform.actions, platform.graph, extra=extra, known=0, **QUICK)
    assert (audit.worst.auc, audit.worst.by[0], audit.informed) == (1, "oracle", None)
    assert set(audit.skipped) == {"broken", "short", "blank"}
    assert "no such column" in audit.skipped["broken"]


@pytest.mark.parametrize("mechanism", [ng.Reassign(epsilon=8), ng.Direct(tau=0.02)])
def test_a_release_is_audited_with_its_utility(platform, mechanism, seeded_noise):
    made = ng.release(platform.actions, mechanism, ids_are_public=True)
    audit = ng.audit_ties(made, platform.graph, original=platform.actions, known=0, **QUICK)
    assert audit.leak_found
    assert audit.card == made.card
    assert 0 < audit.utility["cell_error"] < 1


class TestCommand:
    @pytest.fixture(autouse=True)
    def files(self, netgame, cheap_panel):
        small = ng.simulate_platform(60, 400, reviews=12, seed=3)
        ids = ["<script>alert(1)</script>", "=1+1", *(f"<b>u{number}" for number in range(58))]
        ng.write_actions(ng.Actions(small.actions.values, ids, small.actions.items), "a.csv")
        ng.write_graph(ng.Graph(small.graph.weights, ids), "g.csv")
        np.save("bare.npy", small.actions.to_numpy())
        Path("ids.txt").write_text("\n".join(ids))

    def audit(self, netgame, *flags, table="a.csv", truth="g.csv"):
        return netgame("audit", table, "--truth", truth, "--out", "out", *flags)

    def test_the_record_is_saved_and_names_nobody(self, netgame):
        record = self.audit(netgame, "--json", "--max-precision", 1).json
        assert record == json.loads(Path("out/audit.json").read_text())
        for figures in (record["worst"], record["informed"], record["estimators"]["ensemble"]):
            assert {"auc", "average_precision", "precision_at"} <= figures.keys()
            assert "1000" in figures["precision_at"]
        assert "u17" not in json.dumps(record)
        assert sorted(path.name for path in Path("out").iterdir()) == ["audit.json", "report.html"]

    def test_the_gate_exits_4_and_ids_stay_text(self, netgame):
        assert self.audit(netgame, "--max-precision", 0.01, "--show-ids", "--known", 0).code == 4
        page = Path("out/report.html").read_text()
        assert "&lt;b&gt;u" in page
        assert "<b>u" not in page
        assert "<script" not in page
        assert "\n'=1+1," in Path("out/exposure.csv").read_text()

    def test_a_bare_matrix_needs_its_ids(self, netgame):
        refused = self.audit(netgame, table="bare.npy")
        assert refused.code == 2
        assert "--ids" in refused.err
        named = self.audit(netgame, "--ids", "ids.txt", "--quick", "--json", table="bare.npy").json
        plain = ng.audit_ties(ng.read_actions("a.csv"), ng.read_graph("g.csv"), **QUICK, known=0)
        assert named["estimators"]["adamic-adar"]["auc"] == plain.worst.auc

    @pytest.mark.parametrize("card", [[], ["--card", "made/card.json"]])
    def test_a_released_graph_is_audited_as_a_graph(self, netgame, card, seeded_noise):
        flags = ["--mechanism", "edgerand", "--epsilon", 12, "--ids-are-public", "--out", "made"]
        netgame("release", "graph", "g.csv", *flags)
        assert (
            self.audit(netgame, *card, "--json", table="made/release.csv").json["worst"]["auc"]
            > 0.99
        )

    def test_a_card_for_another_file_is_refused(self, netgame):
        netgame("release", "actions", "a.csv", "--mechanism", "direct", "--tau", 1, "--out", "made")
        assert "SHA-256" in self.audit(netgame, "--card", "made/card.json").err

    @pytest.mark.parametrize(
        ("ties", "message"),
        [("", "no ties"), ("ann,bob\n", "share 0 user ids"), ("<b>u1,zed\n", "No true tie")],
    )
    def test_true_ties_that_cannot_be_scored_are_an_error(self, netgame, ties, message):
        Path("bad.csv").write_text("user_a,user_b\n" + ties)
        outcome = self.audit(netgame, truth="bad.csv")
        assert outcome.code == 2
        assert message in outcome.err
        assert not Path("out").exists()
