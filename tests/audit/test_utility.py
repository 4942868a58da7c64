import json

import numpy as np
import pandas as pd
import pytest
from scipy import linalg, sparse, stats
from sklearn.linear_model import Ridge

import netgame as ng
from netgame.audit import recommender
from netgame.audit.utility import UtilityEvaluator
from netgame.data.table import Actions
from netgame.errors import InputError

ERRORS = ("cell_error", "item_total_error", "item_mean_error", "user_total_error")


@pytest.fixture(scope="module")
def stars():
    """Six groups of users, each with its own items."""
    random = np.random.default_rng(0)
    liked = np.arange(300)[:, None] % 6 == np.arange(200) % 6
    present = random.random(liked.shape) < np.where(liked, 0.4, 0.01)
    return present * random.integers(1, 6, liked.shape).astype(float)


def table(values):
    return Actions(sparse.csr_array(values))


def measure(release, original, transform="none"):
    return UtilityEvaluator(original, transform=transform, seed=0).measure(release)


def relative(values, truth):
    return pytest.approx(np.linalg.norm(values - truth) / np.linalg.norm(truth), rel=1e-4)


@pytest.mark.parametrize("transform", ["none", "log", "log1p"])
def test_a_shuffled_dense_copy_loses_nothing(stars, transform):
    original = table(stars)
    copy = Actions(original.transformed(transform).to_numpy())
    result = measure(copy.select(copy.users[::-1], copy.items[::-1]), original, transform)
    assert [result[key] for key in ERRORS] == pytest.approx([0] * 4, abs=1e-6)
    assert result["recommender"]["release"] == result["recommender"]["original"]
    assert result["score"] == pytest.approx(1)
    assert json.loads(json.dumps(result, allow_nan=False)) == result


def test_errors_follow_their_definitions(stars):
    noisy = stars + np.random.default_rng(1).normal(0, 0.5, stars.shape)
    result = measure(Actions(noisy), table(stars))
    assert result["cell_error"] == relative(noisy, stars)
    assert result["item_total_error"] == relative(noisy.sum(0), stars.sum(0))
    assert result["user_total_error"] == relative(noisy.sum(1), stars.sum(1))


def test_popular_items_are_those_with_the_most_users():
    before = np.tril(np.ones((100, 40))) * (np.arange(100) < 40)[:, None]
    after = before * np.arange(1.0, 41) ** 3
    assert measure(table(after), table(before))["popular_overlap"] == 1
    after[:30, :3] = 0
    assert measure(table(after), table(before))["popular_overlap"] == 1 / 4


def test_each_baseline_is_useless_for_what_it_destroys(stars):
    stars = stars * (np.random.default_rng(1).random(stars.shape) < np.linspace(1, 0.2, 200))
    rank = np.argsort(np.argsort(-(stars > 0).sum(axis=0)))
    releases = {
        "itself": (stars, ["recommend", "totals", "rows"]),
        "zeros": (0 * stars, []),
        "records shuffled": (np.random.default_rng(2).permuted(stars, axis=0), ["totals"]),
        "popular items": (3.0 * (rank < (stars > 0).sum(axis=1)[:, None]), ["totals"]),
    }
    for name, (release, wanted) in releases.items():
        uses = measure(table(release), table(stars))["uses"]
        assert [use for use in uses if uses[use]["useful"]] == wanted, name


def test_reassign_keeps_item_totals_and_the_stated_share_of_authors(seeded_noise):
    users, items = np.divmod(np.arange(1200), 40)
    crowded = ng.Records.from_columns(users, items // 20 + users % 3, items % 5 + 1)
    made = ng.release(crowded, ng.Reassign(epsilon=1), ids_are_public=True)
    assert measure(made.data, crowded)["item_total_error"] == pytest.approx(0, abs=1e-6)
    own = ng.Records.from_columns(users, np.arange(1200))
    made = ng.release(own, ng.Reassign(epsilon=np.log(29)), ids_are_public=True)
    assert measure(made.data, own)["true_author_share"] == pytest.approx(0.5, abs=0.05)


def test_an_item_mean_is_over_its_records():
    before, after = np.zeros((2, 10, 2))
    before[:3, 0], before[0, 1], after[:1, 0], after[5, 1] = [2, 3, 4], 5, 3, 4
    assert measure(table(after), table(before))["item_mean_error"] == pytest.approx(52**-0.5)


def test_missing_and_added_ids_count_as_error():
    original = Actions(np.array([[3.0, 0], [0, 4], [0, 0]]), list("abc"), list("xy"))
    release = Actions(np.array([[3.0, 0], [0, 12]]), list("ad"), list("xz"))
    assert measure(release, original)["cell_error"] == pytest.approx(160**0.5 / 5)


@pytest.mark.parametrize("kind", ["user", "item"])
def test_unrelated_ids_are_refused(stars, kind):
    names = [f"other {n}" for n in range(stars.shape[kind == "item"])]
    with pytest.raises(InputError, match=f"share 0 {kind} ids"):
        measure(Actions(stars, **{f"{kind}s": names}), table(stars))


def test_a_full_table_has_no_recommender():
    values = np.random.default_rng(0).normal(3, 1, (40, 30))
    result = measure(Actions(1.1 * values), Actions(values))
    assert result["recommender"] is None
    assert [result[key] for key in ERRORS] == pytest.approx([0.1] * 4, rel=1e-4)


def test_a_wild_release_scores_finitely(stars):
    wild = np.random.default_rng(0).choice([-1e100, 1e100], stars.shape)
    result = measure(Actions(wild), table(stars))
    assert json.dumps(result, allow_nan=False)
    assert result["score"] < 0.15


def test_the_recommender_sees_through_light_noise_and_not_through_shuffling(stars):
    random = np.random.default_rng(2)
    light = measure(Actions(stars + random.normal(0, 0.1, stars.shape)), table(stars))
    recall = light["recommender"]
    assert recall["release"] > 0.95 * recall["original"] > 3 * recall["popularity"]
    assert light["item_mean_error"] < 0.02
    shuffled = measure(table(random.permuted(stars, axis=0)), table(stars))
    assert shuffled["recommender"]["release"] < 0.4 * recall["original"]


def test_tested_users_are_not_trained_on():
    """Every user has items of their own, which only their own row could teach."""
    private = table(np.kron(np.eye(100), np.ones(6)))
    assert measure(private, private)["recommender"]["release"] == 0


@pytest.mark.parametrize("dense_speed", [0, np.inf], ids=["sparse", "dense"])
def test_recall_equals_a_ridge_regression_of_each_item_on_the_others(
    stars, monkeypatch, dense_speed
):
    monkeypatch.setattr(recommender, "_DENSE_SPEED", dense_speed)
    monkeypatch.setattr(recommender, "_RIDGES", (0.07,))
    monkeypatch.setattr(recommender, "_BLENDS", (0.0,))
    test = recommender.RecommenderTest(
        sparse.csr_array(stars[:, :60]), np.arange(60), np.random.default_rng(0)
    )
    shown, hidden = test._shown.toarray(), test._hidden.toarray()
    training = np.delete(stars[:, :60] > 0, test.users, axis=0) * 1.0
    model = Ridge(alpha=0.07 * training.any(axis=1).sum(), fit_intercept=False)
    scores = np.transpose(
        [
            model.fit(np.delete(training, j, 1), training[:, j]).predict(np.delete(shown, j, 1))
            for j in range(60)
        ]
    )
    top = np.argsort(-np.where(shown > 0, -np.inf, scores))[:, :10]
    found = np.take_along_axis(hidden, top, 1).sum(1) / hidden.sum(1)
    expected = pd.Series(found).groupby(test._owners).mean()
    assert not (shown * hidden).any() and 0.3 < expected.mean() < 1
    has = stars[:60, :60] > 0
    assert (pd.DataFrame(hidden).groupby(test._owners).sum() == has[has.sum(1) > 1]).all(axis=None)
    assert test.recalls(sparse.csr_array(training))[0] == pytest.approx(expected)


def test_one_bad_draw_in_five_makes_a_setting_not_useful(stars):
    utility = UtilityEvaluator(original := table(stars), seed=0)
    tested = [utility.tested(split) for split in utility.splits]
    assert sorted(np.concatenate(tested)) == sorted(original.users)
    good = [original.select(original.users.difference(users)) for users in tested]
    bad = table(np.random.default_rng(2).permuted(stars, axis=0)).select(good[0].users)
    steady, mixed = (utility.measure_trials(one) for one in (good, [bad, *good[1:]]))
    assert steady["recommender"]["lift_interval"] == pytest.approx([1, 1])
    lowest = stats.t.ppf(0.025, 4, 0.8, np.std([0, 1, 1, 1, 1], ddof=1) * 1.2**0.5)  # of the next
    for use in (mixed["uses"][name] for name in ("recommend", "rows")):
        assert use["score"] == pytest.approx(0.8, abs=0.05) and not use["useful"]
        assert use["interval"][0] == pytest.approx(lowest, abs=0.12)


def test_made_up_users_get_no_credit_for_remembering_the_tested_ones():
    """Half the users have items of their own, which a copy of the table has learned by heart."""
    values = linalg.block_diag(np.kron(np.eye(5), np.ones((10, 6))), np.kron(np.eye(50), [1] * 6))
    utility = UtilityEvaluator(original := table(values), seed=0)
    rests = (original.users.difference(utility.tested(split)) for split in utility.splits)
    trials = [original.select(users) for users in rests]
    found = utility.measure_made_up(original, [trials])["recommender"]
    assert found["original"] == pytest.approx(0.5, abs=0.01) == found["release"]
    assert utility.measure_trials([original] * 5, is_made_up=True)["recommender"]["release"] == 1


def test_more_trials_are_drawn_only_while_their_luck_could_change_the_finding(stars):
    utility = UtilityEvaluator(original := table(stars), seed=0)
    rests = (original.users.difference(utility.tested(split)) for split in utility.splits)
    good = [original.select(users) for users in rests]
    noise = table(np.random.default_rng(2).permuted(stars, axis=0))
    erratic = [*good[:2], *(noise.select(one.users) for one in good[2:])]
    for first, left in ((good, 1), (erratic, 0)):
        utility.measure_made_up(original, rounds := iter([first, good]))
        assert len(list(rounds)) == left
