"""`python -m benchmarks.gpu`: check a device against the CPU in float64, then time it.

With `--compile-only` it needs no GPU, and checks XLA's memory plans for an H100. It needs only jax,
numpy, scipy, pandas, scikit-learn and networkx, and no data. It exits with 1 if a check fails.
"""

import argparse
import contextvars
import logging
import sys
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np

from benchmarks.gpu_plans import check_plans
from benchmarks.measure import Figure, seconds
from benchmarks.programs import H100, Peak, least_seconds, recording
from benchmarks.solvers import random_game
from netgame import audit_ties, identify_ties, learn_ties
from netgame.device.devices import (
    computing_on,
    find_device,
    forcing_device_routes,
    matmul,
    place,
    require_room,
)
from netgame.errors import InputError, TooLargeError
from netgame.game.platform import Platform, simulate_platform
from netgame.game.solve import solve_game
from netgame.learn.estimator import Workspace, fit_estimator
from netgame.learn.hnl import HNL
from netgame.limits import cores

_PAPER_USERS = 2234
_DENSE = HNL(candidates="off")
_PEAKS = {"NVIDIA H100 80GB HBM3": H100, "NVIDIA H200": H100._replace(traffic=4.8e12)}
_FIT_SECONDS, _AUDIT_SECONDS = 1, 5  # the targets at the paper's size


class Sizes(NamedTuple):
    checked_users: int  # so few that a CPU too fits every pair
    product_side: int
    fitted_users: tuple[int, ...]
    items: int
    sparse_users: int


FULL = Sizes(400, 8192, (_PAPER_USERS, 20_000), 15_814, 1_000_000)
SMALL = Sizes(60, 256, (60,), 300, 2000)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu", description=__doc__)
    parser.add_argument("--device", choices=("gpu", "cpu", "mesh"), default="gpu")
    parser.add_argument("--small", action="store_true", help="tiny sizes, to try the script")
    parser.add_argument(
        "--compile-only", nargs="?", const="", metavar="WORD", help="or only the jobs with WORD"
    )
    arguments = parser.parse_args()
    logging.getLogger("netgame").setLevel(logging.ERROR)
    device = arguments.device
    forcing_device_routes.set(True)
    try:
        if arguments.compile_only is not None:
            jax.config.update("jax_platforms", "cpu")
            sys.exit(0 if check_plans(arguments.compile_only) else 1)
        kind = find_device(device).device_kind
    except InputError as error:
        parser.error(str(error))
    print(f"{_device_count(device)} × {kind}, JAX {jax.__version__}")
    sys.exit(0 if check_and_time(device, SMALL if arguments.small else FULL) else 1)


def check_and_time(device: str, sizes: Sizes) -> bool:
    """Print every figure, and say whether the checks passed."""
    checked, side, fitted, items, many = sizes
    checks = list(_checks(device, checked, items))
    print(*checks, sep="\n", flush=True)
    peak = _peak(device, side)
    report("HNL", partial(hnl_times, device, fitted[0], items, peak))
    if device != "mesh":
        report("other jobs", partial(_other_times, device, fitted[0], items, many // 10, peak))
        report("sparse solver", partial(_solver_time, device, "sparse", many, 16))
    report("dense solver", partial(_solver_time, device, "dense", fitted[0], items))
    for users in fitted[1:]:
        report(f"HNL at {users:,} users", partial(hnl_times, device, users, items, peak))
    return all(check.value <= (check.at_most or 0) for check in checks)


def report(name: str, figures: Callable[[], Iterator[Figure]]) -> None:
    """Print the figures, or why they do not fit."""
    try:
        for figure in figures():
            print(figure, flush=True)
    except (TooLargeError, MemoryError, jax.errors.JaxRuntimeError) as error:
        if isinstance(error, jax.errors.JaxRuntimeError) and "RESOURCE_EXH" not in str(error):
            raise
        print(f"{name}: does not fit. {error}".splitlines()[0], flush=True)


def hnl_times(device: str, users: int, items: int, peak: Peak) -> Iterator[Figure]:
    """The default fit and the paper's, each from the table to the weights on the host."""
    cost = _DENSE.cost((users, items))
    require_room(cost.memory, cost.on_device, device, "It", "Use a mesh.")
    platform = simulate_platform(users, items, reviews=_reviews(items), seed=0)
    models = {"default": _DENSE, "paper's": HNL.paper(reference=platform.graph)}
    for name, model in list(models.items())[: 2 if users <= _PAPER_USERS else 1]:

        def fit(device: str, model: HNL = model) -> object:
            return fit_estimator(model, Workspace(platform.actions, device=device))

        target = _FIT_SECONDS if users == _PAPER_USERS else None
        title = f"HNL, {name} settings, {users:,} × {items:,}"
        yield from _timed(title, fit, device, peak, target, on_cpu=users <= _PAPER_USERS)


def _timed(
    name: str,
    job: Callable[[str], object],
    device: str,
    peak: Peak | None = None,
    target: float | None = None,
    on_cpu: bool = True,
) -> Iterator[Figure]:
    """Wall times of a job on the device, and `on_cpu` on this machine's processors too."""
    work = partial(job, device)
    first, taken = seconds(work), seconds(work)
    yield Figure(f"{name}, once compiled (s; {first:.3g} at first)", taken, at_most=target)
    if peak is not None:
        with recording() as calls:
            work()
        least = sum(least_seconds(call.work(), peak) for call in calls)
        yield Figure("  share of the device's peak, at the least", least / taken)
    if on_cpu and device != "cpu":
        first, taken = (seconds(partial(_on_host, job)) for _ in range(2))
        yield Figure(f"  on the CPU's {cores()} cores (s; {first:.3g} at first)", taken)


def _on_host(work: Callable[[str], Any]) -> Any:
    """By the routes that a CPU takes."""
    return contextvars.Context().run(work, "cpu")


def _other_jobs(platform: Platform) -> dict[str, Callable[[str], Any]]:
    """Jobs on a device, each giving some numbers."""
    table, known = platform.actions, platform.actions.users[::2]

    def on_candidates(device: str) -> Any:
        model = HNL(candidates="on", precision="float64")
        return learn_ties(table, model, device=device).fit.objective

    def audit(device: str) -> Any:
        return audit_ties(table, platform.graph, quick=True, device=device).to_frame().to_numpy()

    def identify(device: str) -> Any:
        return identify_ties(table, known_benefits=known, known_subgraph=known, device=device).rank

    def scores(method: str, device: str) -> Any:
        return learn_ties(table, method, device=device).top(200)["score"].to_numpy()

    jobs = {"candidate HNL": on_candidates, "quick audit": audit, "identify": identify}
    return jobs | {method: partial(scores, method) for method in ("auto", "censored")}


def _other_times(device: str, users: int, items: int, many: int, peak: Peak) -> Iterator[Figure]:
    platform = simulate_platform(users, items, reviews=_reviews(items), seed=0)
    size, jobs = f"{users:,} × {items:,}", _other_jobs(platform)

    def audit(device: str) -> object:
        return audit_ties(platform.actions, platform.graph, device=device)

    if users == _PAPER_USERS:
        yield from _timed(f"whole audit, {size}", audit, device, peak, _AUDIT_SECONDS)
    for name in sorted(jobs.keys() & {"auto", "identify"}):
        yield from _timed(f"{name}, {size}", jobs[name], device)
    if users == _PAPER_USERS:
        large = simulate_platform(many, many, reviews=20, seed=0).actions
        yield from _timed(
            f"HNL on candidates, {many:,} users",
            lambda device: learn_ties(large, HNL(), device=device),
            device,
        )


def _checks(device: str, users: int, items: int) -> Iterator[Figure]:
    platform = simulate_platform(users, items, reviews=_reviews(items), seed=0)
    for name, model in ("default", _DENSE), ("paper's", HNL.paper(reference=platform.graph)):
        exact = replace(model, precision="float64")
        start, *_, end = _on_host(
            lambda cpu, fit=exact: list(fit.states(Workspace(platform.actions, device=cpu)))  # type: ignore[misc]
        )
        found = model.fit(Workspace(platform.actions, device=device))
        first, expected, got = (np.exp(state.log_weights) for state in (start, end, found))
        error = float(np.linalg.norm(got - expected) / np.linalg.norm(expected - first))
        yield Figure(f"check, {name} HNL: error in G, over its whole move", error, at_most=5e-3)
    game = random_game(users, 10 * users, 2 * users)
    expected = np.linalg.solve(
        np.eye(users) - game.beta * game.graph.to_numpy(), game.benefits.values
    )
    for solver in ("dense",) if device == "mesh" else ("dense", "sparse"):
        got = solve_game(game, solver=solver, device=device).actions.values
        error = float(np.linalg.norm(got - expected) / np.linalg.norm(expected))
        yield Figure(f"check, {solver} solver: error against LU", error, at_most=1e-11)
    for name, job in {} if device == "mesh" else _other_jobs(platform).items():
        expected = np.asarray(_on_host(job), float)
        error = float(np.linalg.norm(job(device) - expected) / np.linalg.norm(expected))
        most = 1e-3 if name == "auto" else 1e-6  # it weighs a fit in float32
        yield Figure(f"check, {name}: error against the CPU's route", error, at_most=most)


def _peak(device: str, side: int) -> Peak:
    """The data sheet's, or for another device the best rates that are measured here."""
    values, rates = np.random.default_rng(0).standard_normal((side, side)), []

    def best_time(program: Any, *arrays: jax.Array) -> float:
        return seconds(lambda: program(*arrays).block_until_ready(), repeats=4)

    with computing_on(device):
        for dtype in "float32", "float64":
            matrix = place(values, device, dtype)
            rates.append(2 * side**3 / best_time(jax.jit(matmul), matrix, matrix))
            print(Figure(f"{side:,} × {side:,} product, {dtype} (TFLOP/s)", rates[-1] / 1e12))
        traffic = 2 * matrix.nbytes / best_time(jax.numpy.negative, matrix)
    print(Figure("one pass over that matrix (TB/s)", traffic / 1e12))
    if (sheet := _PEAKS.get(find_device(device).device_kind)) is None:
        print("The device's peak is taken to be the best of those rates.")
        return Peak(max(rates), traffic)
    return Peak(*(rate * _device_count(device) for rate in sheet))


def _solver_time(device: str, solver: str, users: int, games: int) -> Iterator[Figure]:
    game = random_game(users, 10 * users, games)
    name = f"{solver} solver, {users:,} × {games:,}"
    yield from _timed(
        name, lambda device: solve_game(replace(game), solver=solver, device=device), device
    )


def _reviews(items: int) -> float:
    """A user's reviews at the paper's density, and enough of them in a small table."""
    return max(12, 0.0028 * items)


def _device_count(device: str) -> int:
    return jax.device_count() if device == "mesh" else 1


if __name__ == "__main__":
    main()
