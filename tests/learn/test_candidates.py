"""Learning on candidate pairs: the search, the descent, the choice and the command."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import netgame as ng
from netgame.audit import panel
from netgame.data.ranking import MatrixScorer, top_pairs
from netgame.learn import candidates
from netgame.learn.hnl_sparse import CandidateProblem

both_games = pytest.mark.parametrize("kind", [ng.HNL, ng.Independent])


@pytest.fixture(scope="module")
def reviews():
    return ng.simulate_platform(600, 2000, reviews=20, seed=1).actions


@pytest.fixture(scope="module")
def fit(reviews):
    return ng.learn_ties(reviews, ng.HNL(), candidates="on").fit


def top_set(ties, count):
    listed = ties.top(count)
    return set(zip(listed.user_a, listed.user_b, strict=True))


def textbook_objective(table, graph, beta, theta1, theta2, homophilous):
    implied = table - beta * graph @ table
    penalty = np.diag(graph.sum(axis=1)) - graph if homophilous else np.eye(len(graph))
    benefits = np.linalg.solve(np.eye(len(graph)) + theta2 * penalty, implied)
    rough = np.sum(benefits * (penalty @ benefits))
    return np.sum((implied - benefits) ** 2) + theta1 * np.sum(graph**2) + theta2 * rough


@both_games
@pytest.mark.parametrize("settings", [{}, {"theta1": 0.3, "transform": "log"}])
def test_with_every_pair_a_candidate_it_is_the_dense_fit(kind, settings):
    table = sparse.random_array((20, 25), density=0.2, rng=0)
    model = kind(precision="float64", **settings)
    ours, dense = (ng.learn_ties(table, model, candidates=mode).fit for mode in ("on", "off"))
    i, j, scores = ours.listed()
    assert len(scores) == 20 * 19 // 2
    assert ours.approximate
    assert not dense.approximate
    np.testing.assert_allclose(scores, dense.pairs(i, j), atol=1e-5)
    np.testing.assert_allclose(ours.objective, dense.objective, rtol=1e-6)
    np.testing.assert_allclose(ours.gap, dense.gap, rtol=1e-4)
    np.testing.assert_allclose(ours.benefits().to_numpy(), dense.benefits().to_numpy(), atol=1e-4)


@pytest.mark.parametrize("homophilous", [True, False])
@pytest.mark.parametrize(("items", "error"), [(20, 1e-5), (1500, 0.02)], ids=["exact", "sketched"])
def test_objective_and_gradient_with_a_background_are_the_textbooks(homophilous, items, error):
    rng = np.random.default_rng(0)
    varying = sparse.csr_array(sparse.random_array((60, items), density=0.2, rng=rng))
    constant = 0.1 * rng.random(items)
    i, j = np.nonzero(np.triu(rng.random((60, 60)) < 0.2, 1))
    coefficients = (0.6, 0.2, 2.0, 1.0 if homophilous else 2 / 3)
    problem = CandidateProblem((varying, constant), (i, j), coefficients, homophilous, np.float64)

    # The objective sees only AAᵀ, which a square factor has too.
    table = np.linalg.qr((varying.toarray() + constant).T, mode="r").T

    def objective(weights):
        graph = weights[-1] * (1 - np.eye(60))
        graph[i, j] = graph[j, i] = weights[:-1]
        return textbook_objective(table, graph, 0.6, 0.2, 2.0, homophilous)

    weights = rng.uniform(0.5, 2, len(i) + 1) / 60
    value, gradient = problem.linearise(weights)
    nudges = 1e-6 * np.eye(len(weights))
    slopes = np.array([objective(weights + d) - objective(weights - d) for d in nudges]) / 2e-6
    slopes /= problem.cells
    assert value == pytest.approx(objective(weights), rel=error)
    assert np.linalg.norm(gradient - slopes) < 3 * error * np.linalg.norm(slopes)


@pytest.mark.parametrize("kind", [ng.HNL, ng.Independent, ng.AdamicAdar, ng.Correlation, ng.TfIdf])
def test_it_keeps_most_of_the_exact_top_list(kind, reviews):
    ours, exact = (ng.learn_ties(reviews, kind(), candidates=mode) for mode in ("on", "off"))
    assert len(ours.fit.listed()[2]) < 600 * 100
    assert len(top_set(ours, 200) & top_set(exact, 200)) >= 150


@pytest.mark.parametrize("storage", [sparse.csr_array, np.asarray])
def test_twins_are_found_when_every_item_is_popular(storage):
    rng = np.random.default_rng(0)
    table = np.tile(rng.random((2000, 60)) < 0.2, (2, 1)).astype(float)
    i, j = candidates.find_candidates(storage(table), pd.Index(map(str, range(4000))))
    assert np.sum(j - i == 2000) > 1950
    assert len(i) < 4000 * candidates.pairs_per_user(4000)


def test_an_item_that_everyone_has_leaves_the_work_linear():
    rare = sparse.random_array((5000, 5000), density=0.001, rng=0)
    rows = sparse.csr_array(sparse.hstack([rare, np.ones((5000, 1))]))
    groups = np.diff(candidates.grouped_holders(rows, 40).indptr)
    assert groups.sum() == rows.nnz
    assert groups @ groups <= 120 * rows.nnz


def test_the_order_of_the_rows_decides_nothing(reviews):
    values = sparse.csr_array(sparse.vstack([reviews.values, reviews.values[[0] * 100]]))
    ids = np.array([f"u{n}" for n in range(700)])
    found = []
    for order in (np.arange(700), np.random.default_rng(0).permutation(700)):
        table = ng.Actions(values[order], ids[order], reviews.items)
        ties = ng.learn_ties(table, "hnl", candidates="on")
        found.append(ties.top(10**6).set_index(["user_a", "user_b"]).score.sort_index())
    pd.testing.assert_series_equal(*found, atol=1e-3)


def test_other_pairs_rank_below_every_candidate(fit, reviews):
    whole = np.vstack([fit.rows(0, 17), fit.rows(17, 600)])
    a, b = np.indices((600, 600)).reshape(2, -1)
    np.testing.assert_array_equal(fit.pairs(a, b), whole.ravel())
    i, j, scores = fit.listed()
    np.testing.assert_array_equal(whole[j, i], scores)
    assert np.count_nonzero(whole >= scores.min()) == 2 * len(scores)
    blocked = top_pairs(MatrixScorer(whole), reviews.users, 500)
    np.testing.assert_array_equal(top_pairs(fit, reviews.users, 500), blocked)


def test_the_weights_sum_to_n_and_the_game_reproduces_the_table(fit):
    others = 600 * 599 - 2 * len(fit.scores)
    assert fit.graph.weights.sum() + others * fit.background == pytest.approx(600)
    game, table = fit.game(), fit.actions.to_numpy()
    system = np.eye(600) - game.beta * game.graph.weights.toarray()
    np.testing.assert_allclose(np.linalg.solve(system, game.benefits.to_numpy()), table, atol=1e-9)


@pytest.mark.parametrize(
    "table",
    [np.eye(2), np.eye(3), np.ones((300, 4)), sparse.eye_array(300), 1e30 * np.eye(300, 5)],
    ids=["two", "three", "identical", "disjoint", "mostly empty"],
)
@pytest.mark.parametrize("kind", [ng.HNL, ng.Independent, ng.Correlation, ng.AdamicAdar])
def test_degenerate_tables_get_finite_scores(table, kind):
    scores = ng.learn_ties(table, kind(), candidates="on").top(5).score
    assert len(scores)
    assert np.isfinite(scores).all()


def test_an_interrupted_fit_resumes_to_the_same_result(fit, reviews, tmp_path):
    steps, settings = [], {"candidates": "on", "checkpoint": tmp_path / "fit.npz"}

    def interrupt(task, done, total):
        if task == "Fitting hnl" and done == 7:
            raise KeyboardInterrupt

    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("netgame.learn.checkpoint._SHARE_SPENT_SAVING", np.inf)
        ng.learn_ties(reviews, "hnl", progress=interrupt, **settings)
    resumed = ng.learn_ties(reviews, "hnl", progress=lambda *told: steps.append(told), **settings)
    assert [done for _, done, total in steps if total == 9] == [6, 7, 8]
    np.testing.assert_array_equal(resumed.fit.scores, fit.scores)
    with pytest.raises(ng.InputError, match="other settings"):
        ng.learn_ties(reviews, "hnl", candidates="off", checkpoint=settings["checkpoint"])


def test_a_checkpoint_resumes_by_the_route_that_wrote_it(monkeypatch, tmp_path):
    table = np.random.default_rng(0).normal(size=(210, 8))
    whole = ng.learn_ties(table[:12], "hnl", checkpoint=tmp_path / "whole.npz").top(5)
    monkeypatch.setattr("netgame.learn.game_settings._DENSE_ON_CPU_UP_TO", 5)
    assert ng.learn_ties(table[:12], "hnl", checkpoint=tmp_path / "whole.npz").top(5).equals(whole)
    with monkeypatch.context() as earlier:
        earlier.setattr(candidates, "_ALL_COMPARED_UP_TO", 0)
        some = ng.learn_ties(table, "hnl", checkpoint=tmp_path / "some.npz").top(5)
    assert ng.learn_ties(table, "hnl", checkpoint=tmp_path / "some.npz").top(5).equals(some)


def test_the_choice_follows_size_memory_and_device(monkeypatch):
    monkeypatch.setenv("NETGAME_MEMORY_GB", "16")
    model, large = ng.HNL(), (200_000, 1000)
    assert not model.uses_candidates((400, 10), "cpu")
    assert model.uses_candidates((401, 10), "cpu")
    assert not ng.HNL(tolerance=0.01).uses_candidates((4000, 10), "cpu")
    assert ng.HNL(beta=-0.5).uses_candidates((4000, 10), "cpu")
    assert not ng.HNL(beta=-0.5).uses_candidates((4000, 10), "cpu", is_sparse=True)
    assert not model.uses_candidates((4001, 10), "mesh")
    assert model.uses_candidates(large, "mesh")
    assert model.cost(large).memory < 8e9 < replace(model, candidates="off").cost(large).memory
    assert not ng.HNL.paper(beta=0.1).uses_candidates(large)


def test_a_full_tables_candidates_hold_each_users_nearest():
    rows = np.random.default_rng(0).normal(size=(300, 6)) * np.linspace(1, 3, 300)[:, None]
    i, j = candidates.find_candidates(rows, pd.Index(map(str, range(300))), length_cost=1)
    nearest = np.linalg.norm(rows[:, None] - rows, axis=2).argsort(axis=1)[:, 1:11]
    wanted = {(min(a, b), max(a, b)) for a, some in enumerate(nearest) for b in some}
    assert wanted <= set(zip(i, j, strict=True)) and len(i) < 20 * 300


@pytest.mark.parametrize("compared_up_to", [0, 1000])
def test_under_a_negative_beta_the_candidates_are_opposed(monkeypatch, compared_up_to):
    monkeypatch.setattr(candidates, "_ALL_COMPARED_UP_TO", compared_up_to)
    random = np.random.default_rng(0)
    rows = random.normal(size=(150, 40))
    table = np.r_[rows, random.normal(size=(150, 40)) / 2 - rows]
    ties = ng.learn_ties(table, ng.Independent(beta=-0.7, candidates="on"))
    i, j, _ = top_pairs(ties.fit, ties.users, 150)
    assert np.sum(abs(i - j) == 150) >= 145


def test_a_gpu_goes_by_its_own_memory(monkeypatch):
    monkeypatch.setenv("NETGAME_MEMORY_GB", "8")
    card = SimpleNamespace(platform="gpu", memory_stats=lambda: {"bytes_limit": 16e9})
    monkeypatch.setattr("netgame.device.devices.find_device", lambda name: card)
    assert not ng.HNL().uses_candidates((10_000, 10), "gpu")
    assert ng.HNL().uses_candidates((30_000, 10), "gpu")


@pytest.mark.parametrize("platform", ["cpu", "gpu"])
@pytest.mark.parametrize("users", [4000, 4100, 6000, 6001, 20_000, 40_000])
def test_no_size_or_device_takes_a_game_from_the_audit(monkeypatch, platform, users):
    card = SimpleNamespace(platform=platform, memory_stats=lambda: {"bytes_limit": 60e9})
    monkeypatch.setenv("NETGAME_MEMORY_GB", "16")
    monkeypatch.setattr("netgame.device.devices.find_device", lambda name: card)
    table = SimpleNamespace(shape=(users, 10), device="auto", actions=SimpleNamespace(users=None))
    table.fitted, table.is_sparse = lambda model: model.name, True
    for model in (ng.HNL(transform="none"), ng.Independent(transform="none")):
        monkeypatch.setattr(type(model), "transform_for", lambda *_: "none")
        assert panel.job(table, model)() == model.name


def test_baselines_turn_to_candidates_only_when_very_large(reviews, monkeypatch):
    exact = ng.learn_ties(reviews, ng.AdamicAdar())
    monkeypatch.setattr(candidates, "_EXACT_OPERATIONS", 100 * 599**2)
    ours = ng.learn_ties(reviews, ng.AdamicAdar())
    assert (exact.approximate, ours.approximate) == (False, True)
    i, j, scores = ours.fit.listed()
    np.testing.assert_allclose(scores, exact.fit.rows(0, 600)[i, j], atol=1e-9)
    full = np.random.default_rng(0).normal(size=(600, 10))
    assert not ng.learn_ties(full, ng.Correlation()).approximate


@pytest.fixture
def table_file(reviews, tmp_path):
    cells = reviews.values.tocoo()
    records = {"user": cells.coords[0], "item": cells.coords[1], "value": cells.data}
    pd.DataFrame(records).to_csv(tmp_path / "table.csv", index=False)
    return "table.csv"


def test_the_command_says_when_it_is_approximate(netgame, table_file, monkeypatch):
    command = ("learn", table_file, "--out", "ties.csv")
    assert netgame(*command, "--method", "shared", "--json").json["approximate"] is False
    assert netgame(*command, "--method", "shared", "--candidates", "on", "--json").json[
        "approximate"
    ]
    monkeypatch.setenv("NETGAME_MEMORY_GB", "0.04")
    outcome = netgame(*command)
    assert "approximate" in outcome.out
    assert "--candidates off" in outcome.err
    assert netgame(*command, "--candidates", "off").code == 2


@pytest.mark.parametrize("flags", ["--preset paper", "--method glasso"])
def test_settings_that_need_every_pair_are_refused(netgame, table_file, tmp_path, flags):
    outcome = netgame(
        "learn", table_file, "--out", "ties.csv", "--candidates", "on", *flags.split()
    )
    assert outcome.code == 2
    assert "--candidates" in outcome.err
    assert not (tmp_path / "ties.csv").exists()


def test_lastfm_keeps_the_dense_precision(data):
    actions = ng.read_actions(data / "lastfm" / "user_artists.dat")[::2]
    truth = ng.read_graph(data / "lastfm" / "user_friends.dat").aligned(actions.users)
    found = {}
    for mode in ("on", "off"):
        i, j, _ = top_pairs(ng.learn_ties(actions, "hnl", candidates=mode).fit, actions.users, 1000)
        found[mode] = np.sum(truth.weights[i, j] > 0)
    assert found["on"] >= 0.95 * found["off"] and found["off"] >= 150  # chance gives 7
