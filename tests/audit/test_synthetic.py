import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.metrics import roc_auc_score

import netgame as ng
from netgame.audit import holdout_tests
from netgame.audit.resemblance import Resemblance
from netgame.feedback import no_progress
from tests.audit.tastes import tastes

RANDOM = np.random.default_rng(0)
# 360 users in circles of three friends, who share 6 of their 20 items.
USERS = np.repeat(np.arange(360), 20)
ITEMS = np.c_[
    RANDOM.integers(300, size=(120, 6)).repeat(3, 0), RANDOM.integers(300, size=(360, 14))
]
ALL = pd.DataFrame({"user": [f"u{user}" for user in USERS], "item": ITEMS.ravel()})
FRIENDS = ng.Graph.from_edges(
    [f"u{user}" for user in range(200)],
    [f"u{user // 3 * 3 + (user + 1) % 3}" for user in range(200)],
)
IS_HELD_OUT = (RANDOM.permutation(360) % 4 == 0)[USERS]
TRAIN, HOLDOUT = ALL[(USERS < 201) & ~IS_HELD_OUT], ALL[(USERS < 201) & IS_HELD_OUT]
FRESH = ALL[USERS >= 201]


def disguised(frame, changed=0.1):
    random = np.random.default_rng(1)
    items = frame.item.mask(
        random.random(len(frame)) < changed, random.integers(300, size=len(frame))
    )
    return frame.assign(user="new " + frame.user.str[::-1], item=items).sample(
        frac=1, random_state=0
    )


def first(frame, users):
    return frame[frame.user.isin(frame.user.unique()[:users])]


@pytest.fixture(autouse=True)
def _quick(monkeypatch):
    monkeypatch.setattr("netgame.audit.recommender._MOST_ITEMS", 100)
    monkeypatch.setattr(holdout_tests, "_PERMUTATIONS", 499)


@pytest.fixture
def audit(netgame):
    for name, frame in {"train": TRAIN, "holdout": HOLDOUT, "ties": FRIENDS.to_frame()}.items():
        frame.to_csv(f"{name}.csv", index=False)

    def run(made_up, *flags):
        made_up.to_csv("made.csv", index=False)
        real = "--original", "train.csv", "--holdout", "holdout.csv"
        return netgame("audit", "made.csv", "--synthetic", *real, "--out", "audit", *flags)

    return run


def test_a_disguised_copy_exits_4_and_gives_members_and_ties_away(audit):
    outcome = audit(disguised(TRAIN), "--truth", "ties.csv")
    record = json.loads(Path("audit/audit.json").read_text())
    assert outcome.code == 4 and "nearly copied" in outcome.out
    assert record["copies"]["near"]["share"] > 0.95 and record["copies"]["near"]["by_chance"] == 0
    assert record["reveals_members"] and record["presence"]["auc"] > 0.99
    assert record["reveals_ties"] and record["ties"]["share"] > 0.5 > record["ties"]["by_chance"]
    page = Path("audit/report.html").read_text()
    assert '<h1 class="alarm">Leak found' in page and "u17" not in page + json.dumps(record)


def test_fresh_users_are_not_accused(audit):
    record = audit(FRESH, "--truth", "ties.csv", "--json").json
    assert record["headline"] == "No leak found" and record["copies"]["near"]["share"] == 0
    assert record["users"] == {
        name: frame.user.nunique()
        for name, frame in {"made_up": FRESH, "original": TRAIN, "holdout": HOLDOUT}.items()
    }


@pytest.mark.parametrize(("users", "changed", "code"), [(15, 0.1, 4), (4, 0.1, 5), (1, 0, 5)])
def test_a_few_copies_among_fresh_users_never_pass(audit, users, changed, code):
    assert audit(pd.concat([FRESH, disguised(first(TRAIN, users), changed)])).code == code


def test_copies_that_keep_only_some_of_the_items_are_caught():
    found = ng.audit_synthetic(disguised(TRAIN[TRAIN.item < 90], changed=0), TRAIN, HOLDOUT)
    assert found.has_copies and found.copies["near"]["share"] > 0.5


def test_copies_are_caught_though_the_tool_saw_the_holdout_too():
    found = ng.audit_synthetic(pd.concat([TRAIN, HOLDOUT]), TRAIN, HOLDOUT)
    assert found.has_copies and not found.reveals_members
    assert "holdout were copied too" in found.caveats[0]
    assert "have the id of a real one" in " ".join(found.caveats)


def test_a_full_table_is_judged_by_its_values():
    values = np.random.default_rng(0).normal(size=(300, 12))
    train, holdout, fresh = np.split(values, [120, 180])
    assert ng.audit_synthetic(train[::-1] + 0.05 * fresh, train, holdout).has_copies
    assert not ng.audit_synthetic(fresh, train, holdout).leak_found
    with pytest.raises(ng.InputError, match="also other real users' rows"):
        ng.audit_synthetic(fresh, train, train[:60])


def test_utility_is_near_1_for_real_users_and_useless_for_random_ones():
    frame = tastes(600).to_frame()[["user", "item"]].astype(int)
    hits = pd.DataFrame({"user": np.arange(1200) // 2, "item": 60 + np.arange(1200) % 7})
    frame = pd.concat([frame, hits])
    train, holdout, fresh = (frame[frame.user // 200 == part] for part in range(3))
    uses = ng.audit_synthetic(fresh, train, holdout).utility["uses"]
    assert uses["recommend"]["score"] == pytest.approx(1, abs=0.15)
    assert uses["recommend"]["useful"] and uses["totals"]["useful"]
    noise = fresh.assign(item=np.random.default_rng(0).integers(67, size=len(fresh)))
    found = ng.audit_synthetic(noise, train, holdout)
    assert not any(use["useful"] for use in found.utility["uses"].values())
    assert "not shown to be useful" in found.caveats[0]


def test_a_holdout_that_is_no_random_part_is_pointed_out():
    light = HOLDOUT.groupby("user").head(10)
    assert "random split" in ng.audit_synthetic(FRESH, TRAIN, light).caveats[0]


def test_similarities_are_weighted_cosines_in_blocks_of_any_size(monkeypatch):
    monkeypatch.setattr("netgame.learn.scores.row_blocks", lambda *_: [(0, 7), (7, 24), (24, 30)])
    cells = (np.random.default_rng(0).random((30, 25)) < 0.3).astype(float)
    found = Resemblance.of(sparse.csr_array(cells), 20, no_progress)
    shared = cells * np.log(30 / cells.sum(axis=0)) @ cells.T
    cosines = shared / np.sqrt(np.outer(shared.diagonal(), shared.diagonal())) - np.eye(30)
    np.testing.assert_allclose(found.to_made_up, cosines[:20, 20:].max(axis=1), atol=1e-8)
    nearest = np.sort(cosines[:20, :20])[:, -2:].T
    np.testing.assert_allclose([found.to_second, found.to_real], nearest, atol=1e-8)
    assert (found.resembled == cosines[20:, :20].argmax(axis=1)).all()


def test_the_auc_is_scikit_learns():
    scores, is_member = np.random.default_rng(0).integers(5, size=90), np.arange(90) < 70
    auc = holdout_tests._attack(scores + is_member, is_member)["auc"]
    assert auc == pytest.approx(roc_auc_score(is_member, scores + is_member))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"holdout": ALL[USERS < 50]}, "Split the users, not the records"),
        ({"holdout": first(HOLDOUT, 19)}, "has 19 users"),
        ({"made_up": FRESH.assign(item=FRESH.item + 300)}, "same item ids"),
        ({"truth": FRIENDS.aligned(TRAIN.user.unique())}, "0 of users in the holdout"),
    ],
)
def test_tables_that_cannot_be_compared_are_refused(changes, message):
    with pytest.raises(ng.InputError, match=message):
        ng.audit_synthetic(**{"made_up": FRESH, "original": TRAIN, "holdout": HOLDOUT} | changes)


def test_no_flag_is_ignored(audit, netgame):
    assert "--quick does not apply with --synthetic" in audit(FRESH, "--quick").err
    assert "without --truth" in audit(FRESH, "--symmetrise", "max").err
    start = "audit", "made.csv", "--out", "audit"
    assert "as --holdout" in netgame(*start, "--synthetic", "--original", "train.csv").err
    assert "without --synthetic" in netgame(*start, "--holdout", "holdout.csv").err
    assert not Path("audit").exists()
