"""The routes that a GPU takes, forced on the CPU, against those that a CPU takes."""

from contextlib import ExitStack, contextmanager
from dataclasses import replace

import jax
import numpy as np
import pytest
from scipy import sparse

import netgame as ng
from benchmarks import gpu, gpu_plans, programs
from netgame.audit import evaluate
from netgame.audit.calibrated import Calibrated
from netgame.data.device_scores import DeviceScores
from netgame.device import devices, factorisations, linear_algebra
from netgame.device.devices import computing_on, forcing_device_routes, place
from netgame.game.device_solvers import DeviceGame
from netgame.learn.estimator import Workspace
from netgame.learn.features import FROM_COUNTS, FROM_VALUES, OF_USERS, Features
from netgame.learn.kind_model import every_pair, scaled
from netgame.learn.neighbours import closest
from netgame.learn.scores import ProductScorer


@contextmanager
def forced():
    token = forcing_device_routes.set(True)
    try:
        yield
    finally:
        forcing_device_routes.reset(token)


@contextmanager
def nothing_in_and_only_numbers_out(monkeypatch):
    """JAX's guard lets every fetch from a CPU pass, so fetches are watched here."""
    kind, sizes = type(jax.numpy.zeros(())), []

    def watched(fetch):
        def call(first, *others, **options):
            sizes.extend([first.size] if type(first) is kind else [])
            return fetch(first, *others, **options)

        return call

    with monkeypatch.context() as patch, jax.transfer_guard("disallow_explicit"):
        patch.setattr(kind, "_value", property(watched(kind._value.fget)))
        patch.setattr(np, "asarray", watched(np.asarray))
        patch.setattr(np, "array", watched(np.array))
        yield sizes
    assert set(sizes) <= {1}


@pytest.fixture(scope="module")
def site():
    """The platform of the GPU benchmark's small sizes, so that the two share compiled programs."""
    return ng.simulate_platform(60, 300, reviews=12, seed=0)


@pytest.fixture
def card(monkeypatch):
    """Gives the forced routes a card with so many bytes free, beside some that are in use."""

    def with_room(free):
        memory = {"bytes_limit": free + 1e9, "bytes_in_use": 1e9}
        monkeypatch.setattr(devices, "_gpu_memory", lambda device: memory)

    with forced():
        yield with_room


def test_products_in_blocks_of_columns_sparse_and_dense(site, monkeypatch):
    monkeypatch.setattr(linear_algebra, "_LEAST_BLOCK", 60 * 130)
    table = site.actions.to_numpy()
    with computing_on("cpu"):
        parts = [site.actions.to_scipy(), table + 1, sparse.csr_array(table + 2)]
        found = np.asarray(linear_algebra.row_products(parts, "cpu"))
    np.testing.assert_allclose(found, sum((table + k) @ (table + k).T for k in range(3)))


@pytest.mark.parametrize("solver", ["dense", "sparse"])
def test_the_solvers_prove_stability_without_the_host(solver):
    game = replace(ng.simulate_game(60, 5, graph="barabasi-albert", rho=-0.95, seed=2))
    with forced():
        found = ng.solve_game(game, solver=solver)
        assert "spectral_radius" not in vars(game) and 0 < found.residual < 1e-12
        with pytest.raises(ng.UnstableGameError):
            ng.solve_game(replace(game, beta=game.beta * 1.06), solver=solver)
    expected = np.linalg.solve(np.eye(60) - game.beta * game.graph.to_numpy(), game.benefits.values)
    np.testing.assert_allclose(found.actions.values, expected, atol=1e-10)


@pytest.mark.parametrize(
    "model",
    [ng.HNL(), ng.HNL.paper(beta=-0.05), ng.HNL(candidates="on")],
    ids=["dense", "paper", "candidates"],
)
def test_a_fit_is_the_hosts_and_its_rounds_move_no_array(site, model, monkeypatch):
    model = replace(model, precision="float64", rounds=2, steps=2)
    if model.candidates == "on":  # with so many users, some pairs are not candidates
        site = ng.simulate_platform(210, 500, reviews=12, seed=0)
    expected, guards = ng.learn_ties(site.actions, model).fit, ExitStack()

    def progress(task, done, total):
        if task.startswith("Fitting") and done == total:
            guards.close()
        elif task.startswith("Fitting") and not guarded:
            guarded.append(guards.enter_context(nothing_in_and_only_numbers_out(monkeypatch)))

    guarded = []
    with forced(), guards:
        found = ng.learn_ties(site.actions, model, progress=progress).fit
    assert guarded[0], "the objective comes out, so the watch must have seen something"
    np.testing.assert_allclose(found.graph.to_numpy(), expected.graph.to_numpy(), 1e-6, 1e-12)


@pytest.mark.parametrize("solver", ["dense", "sparse"])
def test_a_solver_runs_from_its_input_to_its_result_without_a_transfer(solver, monkeypatch):
    game = ng.simulate_game(60, 5, graph="barabasi-albert", rho=-0.95, seed=2)
    with forced(), computing_on("cpu"):
        solve, benefits = (
            getattr(DeviceGame(game, "cpu"), solver)(),
            place(game.benefits.values, "cpu"),
        )
        with nothing_in_and_only_numbers_out(monkeypatch) as fetched:
            actions, _ = jax.block_until_ready(solve(benefits))
    assert not fetched
    np.testing.assert_allclose(actions, ng.solve_game(game).actions.values, atol=1e-10)


@pytest.mark.parametrize("exact_up_to", [6000, 10])
def test_top_lists_and_metrics_are_the_hosts_with_equal_scores_too(site, monkeypatch, exact_up_to):
    monkeypatch.setattr(evaluate, "EXACT_UP_TO", exact_up_to)
    monkeypatch.setattr(evaluate, "_TOP_LIST", 500)
    panel = {"shared": ng.SharedItems(), "correlation": ng.Correlation()}

    def results():
        ties = ng.learn_ties(site.actions, panel["shared"])
        audit = ng.audit_ties(site.actions, site.graph, estimators=panel, known=0, resamples=20)
        return ties, ties.top(300), audit.to_frame()

    _, top, figures = results()
    with forced():
        ties, device_top, device_figures = results()
    assert isinstance(ties.fit, DeviceScores) and device_top.equals(top)
    np.testing.assert_allclose(device_figures, figures, atol=1e-9)


@pytest.mark.parametrize("keeps", [False, True])
def test_the_features_are_the_hosts_and_every_transfer_is_a_planned_one(site, keeps):
    def features():
        workspace, names = Workspace(site.actions), [*FROM_VALUES, *FROM_COUNTS, *OF_USERS]
        found = scaled(Features(workspace), None, names, every_pair(workspace, keeps))
        return {name: values for name, _, values in found}

    expected = features()
    with forced(), programs.recording() as calls, jax.transfer_guard("disallow"):
        found = features()
    on_device = {"device_scores._at_ranks", "device_scores._row_best", "device_scores._totals"}
    assert on_device <= {call.name for call in calls}
    for name, values in expected.items():
        pairs = np.triu_indices(60, 1)
        upper = found[name].rows(0, 60)[pairs]
        values = values if isinstance(values, np.ndarray) else values.pairs(*pairs)
        step = 1 / 2048 if keeps else 0  # rounding may move a kept value by one
        np.testing.assert_allclose(upper, values, atol=1e-5 + step, err_msg=name)


def test_a_whole_audit_of_timed_records_is_the_hosts():
    site = ng.simulate_platform(60, 300, reviews=12, times=True, seed=0)
    panel = ["cohorts", "haunts", "same-days", Calibrated(site.graph, 0)]

    def figures():
        audit = ng.audit_ties(
            site.records, site.graph, estimators=panel, known=0.5, explain=False, resamples=20
        )
        assert not audit.skipped
        found = {**audit.informed_attacker.figures, **audit.attacker.figures}
        return np.array([[one.values, one.low, one.high] for one in found.values()])

    expected = figures()
    with forced(), programs.recording() as calls:
        found = figures()
    assert {"calibrated._added", "linear_algebra._pair_sums"} <= {call.name for call in calls}
    np.testing.assert_allclose(found, expected, atol=2e-3)


def test_equal_matches_stay_or_go_together_as_on_the_host(site):
    scorer = ProductScorer(site.actions.to_scipy().sign())  # whole numbers, so many are equal
    for count in 1, 10:
        found, expected = (closest(one, 60, count) for one in (scorer.on(60, "cpu"), scorer))
        assert expected.nnz != 60 * count and (found != expected).nnz == 0


def test_the_censored_game_is_the_hosts_and_its_shared_items_go_in_once(site, monkeypatch):
    monkeypatch.setattr("netgame.learn.censored_fit._SMALL_TABLE_PAIRS", 100)  # so that it searches
    monkeypatch.setattr("netgame.learn.censored_fit._GPU_CHUNK", 2**13)  # the CPU's program
    model, sent, put = ng.Censored(sign="complements"), [], jax.device_put
    expected = ng.learn_ties(site.actions, model).top(300)

    def counted(arrays, *where):
        sent.extend(np.size(part) for part in jax.tree.leaves(arrays))
        return put(arrays, *where)

    monkeypatch.setattr(jax, "device_put", counted)
    with forced(), programs.recording() as calls, jax.transfer_guard("disallow"):
        found = ng.learn_ties(site.actions, model).top(300)
    assert "device_scores._row_best" in {call.name for call in calls}
    assert sent.count(2**20) == 2 * 5  # five arrays for each search, and none for a step
    np.testing.assert_allclose(found["score"], expected["score"], atol=1e-7)


def test_a_solve_that_does_not_fit_the_card_goes_sparse_and_then_to_the_host(card):
    game = ng.simulate_game(60, 5, graph="barabasi-albert", rho=-0.95, seed=2)
    for room, solver, on_card in (
        (1e6, "dense", True),
        (9e4, "sparse", True),
        (1e3, "sparse", False),
    ):
        card(room)
        with programs.recording() as calls:
            found = ng.solve_game(game)
        assert (found.solver, bool(calls)) == (solver, on_card)
        assert ng.is_nash(game, found.actions)
    card(9e4)
    with pytest.raises(ng.TooLargeError, match=r"on the GPU.*sparse.*cpu"):
        ng.solve_game(game, solver="dense")


def test_a_card_with_less_room_than_it_says_gives_way_unless_it_was_asked_for(
    site, card, monkeypatch
):
    def exhausted(*arguments):
        raise jax.errors.JaxRuntimeError("RESOURCE_EXHAUSTED: Out of memory")

    card(1e9)
    monkeypatch.setattr("netgame.learn.hnl.AllPairs.b_step", exhausted)
    monkeypatch.setattr(DeviceGame, "radius_bound", exhausted)
    game = ng.simulate_game(60, 5, graph="barabasi-albert", rho=-0.95, seed=2)
    assert ng.is_nash(game, ng.solve_game(game).actions)
    assert ng.learn_ties(site.actions, "hnl").approximate
    with pytest.raises(ng.TooLargeError, match="ran out of memory"):
        ng.learn_ties(site.actions, ng.HNL(candidates="off"))
    with pytest.raises(ng.TooLargeError, match="ran out of memory"):
        ng.solve_game(game, solver="dense")


def test_the_default_leaves_small_jobs_to_the_cpu(site, monkeypatch):
    asked = []

    def noted(device):
        asked.append(device)
        return False

    large = ng.Actions(sparse.eye_array(4001, format="csr"))
    assert [Workspace(table).device for table in (site.actions, large)] == ["cpu", "auto"]
    assert Workspace(site.actions, device="gpu").device == "gpu"
    monkeypatch.setattr("netgame.game.solve.is_one_accelerator", noted)
    game = ng.simulate_game(60, 5, seed=2)
    ng.solve_game(game)
    assert set(asked) == {"cpu"}
    monkeypatch.setattr("netgame.game.solve._GPU_PAYS_ABOVE", 1e4)
    ng.solve_game(game)
    assert "auto" in asked


def test_other_work_that_does_not_fit_the_card_is_done_without_it(site, card):
    card(1e3)
    table = site.actions.to_numpy()
    with programs.recording() as calls:
        values = factorisations.singular_values(table, "cpu")
        scores = ng.learn_ties(site.actions, "cosine").fit
        fit = ng.learn_ties(site.actions, "hnl").fit
    assert not calls and fit.approximate and isinstance(scores, ProductScorer)
    np.testing.assert_allclose(values, np.linalg.svdvals(table))


def test_identify_recovers_the_weights():
    game = ng.simulate_game(12, 20, seed=0)
    actions = ng.solve_game(game).actions
    with forced():
        found = ng.recover_weights(actions, beta=game.beta, benefits=game.benefits)
        assert not ng.identify_ties(actions.values[:, :4], known_benefits=range(12)).identifiable
    np.testing.assert_allclose(found.solution, game.graph.to_numpy(), atol=1e-8)


def test_the_gpu_benchmark_runs(capsys, monkeypatch):
    jobs = gpu._other_jobs  # the tests above compare the others with the host's
    monkeypatch.setattr(gpu, "_other_jobs", lambda site: {"identify": jobs(site)["identify"]})
    with forced():
        assert gpu.check_and_time("cpu", gpu.SMALL)
    out = capsys.readouterr().out
    assert out.count("check,") == 5 and out.count("once compiled") == 5
    assert "TFLOP/s" in out and "MISSED" not in out and out.count("share of the device's") == 2


def test_the_gpu_benchmark_reports_what_does_not_fit(card, capsys):
    card(80e9)
    gpu.report("HNL", lambda: gpu.hnl_times("cpu", 50_000, 100, programs.H100))
    assert "HNL: does not fit" in capsys.readouterr().out


def test_a_job_at_full_size_has_the_textbooks_work_and_holds_its_matrices():
    with forced():
        job = next(gpu_plans.solver_jobs())
        found = {call.name: (call, held) for call, held in gpu_plans.at_full_size(job)}
    users = max(size for size in job.sizes.values() if size < 10**5) - 1
    assert 0.99 * gpu_plans.ROOM < job.guard <= gpu_plans.ROOM
    work = found["device_solvers._factorised"][0].work()
    assert work == pytest.approx((users**3 / 3, 16 * users**2), rel=0.01)
    assert found["device_solvers._by_cholesky"][1] == pytest.approx(16 * users**2, rel=0.01)
