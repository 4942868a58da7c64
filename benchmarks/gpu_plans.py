"""Compile netgame's programs for an H100 with no GPU, and hold XLA's memory plans to the guards.

Each job runs on a small table with the GPU's routes forced, which shows its programs and the arrays
that it holds beside them. Every size is then replaced by the largest that the guard admits. A plan
is those arrays, and the results and scratch memory that XLA assigns to the program.

It needs JAX's CUDA plugin at your version of `jax`:

    pip install --no-deps --target cuda jax-cuda12-plugin==0.10.2 jax-cuda12-pjrt==0.10.2 \\
        nvidia-cuda-nvcc-cu12
    PYTHONPATH=cuda python -m benchmarks.gpu --compile-only
"""

from bisect import bisect_right
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache, partial
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import jax
import networkx as nx
import numpy as np
import pandas as pd
from jax.experimental import topologies
from jax.sharding import NamedSharding, PartitionSpec

import netgame as ng
from benchmarks.programs import H100, Call, bytes_of, least_seconds, recording
from netgame.audit.calibrated import CalibratedFit
from netgame.data import device_scores
from netgame.data.ranking import top_pairs
from netgame.device import factorisations, mesh
from netgame.errors import InputError
from netgame.game import device_solvers
from netgame.learn import censored_fit, hnl, hnl_sparse
from netgame.learn.candidates import CandidateScores, pairs_per_user
from netgame.learn.estimator import Workspace
from netgame.learn.kind_model import _KNOTS, _TABLE_STEPS, EveryPairOnDevice
from netgame.learn.scores import ProductScorer, Saturated, UserPair, WeightedSum
from netgame.models.pretraining_settings import PAPER_SIZES

ROOM = 0.75 * 85e9  # what JAX may use of the card
_CARDS_IN_MESH = 8
_DESCRIPTION = {  # of the H100 SXM, in the fields of XLA's GpuDeviceInfoProto
    "cuda_compute_capability": "{major: 9}",
    "core_count": 132,
    "fpus_per_core": 128,
    "clock_rate_ghz": 1.98,
    "device_memory_size": 85 * 10**9,
    "memory_bandwidth": int(H100.traffic),
    "l2_cache_size": 50 * 2**20,
    "threads_per_warp": 32,
    "threads_per_block_limit": 1024,
    "threads_per_core_limit": 2048,
    "registers_per_block_limit": 2**16,
    "registers_per_core_limit": 2**16,
    "shared_memory_per_block": 48 * 2**10,
    "shared_memory_per_block_optin": 227 * 2**10,
    "shared_memory_per_core": 228 * 2**10,
    "block_dim_limit_x": 2**31 - 1,
    "block_dim_limit_y": 2**16 - 1,
    "block_dim_limit_z": 2**16 - 1,
}
# Autotuning needs a card. XLA recomputes arrays only when a whole card is short, so none is here.
_OPTIONS = {"xla_gpu_autotune_level": 0, "xla_disable_hlo_passes": "rematerialization"}
# The small jobs' sizes. All differ, so that each can be told in a shape.
_USERS, _ITEMS, _GAMES, _NARROW, _TOP = 211, 500, 37, 97, 41
_BLOCK, _BLOCK_ENTRIES = 512, 4096  # the items and the records, as `row_products` rounds them up
_LISTED = 1024  # pairs, as `DeviceScores` rounds them up
_FIXED_UP_TO = 32  # a size this small does not grow with the table


@dataclass(frozen=True)
class Job:
    """Small work that stands for large work, whose guard counts so many bytes."""

    title: str
    run: Callable[[], object]
    sizes: dict[int, int] | None  # each small size's large one; None if it is at full size
    guard: float
    cards: int = 1


def check_plans(only: str = "") -> bool:
    """Print a table for each job with `only` in its title, and say whether every plan fits."""
    _cards(1)
    print(f"Compiled for an H100 by JAX {jax.__version__}, and never run. GB are for each card.")
    print("The least time is a bound from the card's data sheet, and NOT a measurement.")
    verdicts = [_check(job) for job in jobs() if only in job.title]
    if not verdicts:
        raise InputError(f"No job has {only!r} in its title. Leave the word out to see them all.")
    return all(verdicts)


def jobs() -> Iterator[Job]:
    """Every route to a GPU, at the largest size that its guard admits."""
    table = ng.simulate_platform(_USERS, _ITEMS, reviews=12, seed=0).actions
    dense, paper = ng.HNL(candidates="off"), replace(ng.HNL.paper(beta=-0.05), rounds=2)
    yield _dense_fit("HNL", table, dense)
    yield _dense_fit("HNL in float64", table, replace(dense, precision="float64"))
    yield _dense_fit("HNL at the paper's settings", table, paper)
    yield _dense_fit("Independent", table, ng.Independent(candidates="off", rounds=2))
    yield _dense_fit("HNL on a mesh", table, dense, _CARDS_IN_MESH)
    yield _dense_fit("HNL on a mesh at the paper's settings", table, paper, _CARDS_IN_MESH)
    exact = replace(paper, precision="float64")
    yield _dense_fit(
        "HNL on a mesh at the paper's settings in float64", table, exact, _CARDS_IN_MESH
    )
    for precision in "float32", "float64":
        yield _candidate_fit(precision)
    yield _scores(table)
    yield _censored(table)
    yield from solver_jobs()
    yield from _factorisations()
    if find_spec("optax"):
        for module in "link_audit", "encoder_audit":  # so that their programs can be watched
            import_module(f"netgame.models.{module}")
        yield Job(
            "The graph models' batches on a small graph, held to the card", _models, None, ROOM
        )


def at_full_size(job: Job) -> list[tuple[Call, float]]:
    """Each of the job's programs, once, with the most that is held as it begins."""
    with recording(run=job.sizes is not None) as calls:
        job.run()
    found: dict[str, tuple[Call, float]] = {}
    for call in calls:
        call = _enlarged(call, job)
        leaves = jax.tree.leaves((call.arguments, call.keywords))
        parts = [part for part in leaves if not isinstance(part, float)]
        key = f"{call.name}{[getattr(part, 'shape', part) for part in parts]}"
        held = bytes_of(call.held) / job.cards
        found[key] = call, max(held, found.get(key, (call, 0))[1])
    return list(found.values())


def _check(job: Job) -> bool:
    print(f"\n{job.title}; the guard counts {job.guard / job.cards / 1e9:.1f} GB")
    print(f"  {'program':<34}{'plan, GB':>9}{'operations':>12}{'bytes':>10}{'least time, ms':>16}")
    fits, cards = True, _cards(job.cards)
    for call, held in at_full_size(job):
        call = _on_cards(call, cards)
        with jax.set_mesh(cards):
            with jax.enable_x64(call.has_float64):
                compiled = call.traced().lower().compile(_OPTIONS)
            operations, traffic = call.work()
        memory = compiled.memory_analysis()
        plan = held + memory.output_size_in_bytes - memory.alias_size_in_bytes
        plan += memory.temp_size_in_bytes
        least = 1000 * least_seconds((operations, traffic), H100) / job.cards
        is_over = plan > job.guard / job.cards
        figures = f"{plan / 1e9:>9.1f}{operations:>12.2g}{traffic:>10.2g}{least:>16,.1f}"
        print(f"  {call.name:<34}{figures}" + "  OVER THE GUARD" * is_over, flush=True)
        fits &= not is_over
    return fits


@cache
def _cards(count: int) -> jax.sharding.Mesh:
    fields = " ".join(f"{name}: {value}" for name, value in _DESCRIPTION.items())
    versions = "runtime_version {major: 12 minor: 9} dnn_version_info {major: 9}"
    target = f'platform_name: "CUDA" {versions} gpu_device_info {{{fields}}}'
    try:
        found = topologies.get_topology_desc(
            "h100", "cuda", target_config=target, topology=f"1x1x{count}"
        )
    except (RuntimeError, NotImplementedError) as error:
        raise InputError(
            f"JAX cannot compile for an NVIDIA card here ({error}). benchmarks/gpu_plans.py says "
            "how to install its CUDA plugin without a GPU."
        ) from None
    usual = mesh.whole_mesh()
    names = usual.axis_names if count > 1 else ("one_card",)  # its axis tells netgame of a mesh
    return jax.sharding.Mesh(np.array(found.devices), names, usual.axis_types)


def _enlarged(call: Call, job: Job) -> Call:
    if (sizes := job.sizes) is None:
        return call

    def enlarged(part: Any) -> Any:
        if isinstance(part, hnl_sparse.DeviceProblem):  # its size is no leaf
            part = jax.tree.map(enlarged, part)
            part.size = sizes[part.size]
        elif isinstance(part, jax.ShapeDtypeStruct):
            if unknown := [n for n in part.shape if n > _FIXED_UP_TO and n not in sizes]:
                raise ValueError(f"{job.title}: {call.name} meets the unknown size {unknown[0]}.")
            return part.update(shape=tuple(sizes.get(n, n) for n in part.shape))
        return sizes.get(part, part) if type(part) is int else part

    parts = call.arguments, call.keywords, call.held
    arguments, keywords, held = jax.tree.map(
        enlarged, parts, is_leaf=lambda part: isinstance(part, hnl_sparse.DeviceProblem)
    )
    return call._replace(arguments=arguments, keywords=keywords, held=held)


def _on_cards(call: Call, cards: jax.sharding.Mesh) -> Call:
    """The call with its arrays split by rows, as `place` would put them."""

    def placed(part: Any) -> Any:
        if not isinstance(part, jax.ShapeDtypeStruct):
            return part
        rows = PartitionSpec(*cards.axis_names[: part.ndim])
        return part.update(sharding=NamedSharding(cards, rows))

    return call._replace(arguments=jax.tree.map(placed, call.arguments))


def _largest(guard: Callable[[int], float], cards: int = 1) -> int:
    """The largest size that a guard admits, as a multiple of the cards."""
    sizes = range(cards, 10**10, cards)
    return sizes[bisect_right(sizes, cards * ROOM, key=guard) - 1]


def _table_sizes(users: int) -> dict[int, int]:
    """For a table that is wide enough to fill its blocks, and as full as a sparse block can be."""
    block, drawn = users // 2, max(hnl._BLOCK_CELLS // users, users // 8)
    return {_USERS: users, _BLOCK: block, _ITEMS: drawn, _BLOCK_ENTRIES: users * block // 2}


def _dense_fit(title: str, table: ng.Actions, model: Any, cards: int = 1) -> Job:
    device = "mesh" if cards > 1 else "cpu"

    def guard(users: int) -> float:
        return float(model.cost((users, _ITEMS)).on_device)

    users = _largest(guard, cards)
    sizes = _table_sizes(users)
    sizes[_ITEMS] -= sizes[_ITEMS] % cards
    run = partial(ng.learn_ties, table, model, device=device)
    return Job(f"{title}, {users:,} users", run, sizes, guard(users), cards)


def _candidate_fit(precision: str) -> Job:
    table = ng.simulate_platform(_USERS, _NARROW - 1, reviews=8, seed=0).actions
    run = partial(ng.learn_ties, table, ng.HNL(candidates="on", precision=precision, rounds=2))

    def guard(users: int) -> float:
        return hnl_sparse.device_bytes(users, int(users * pairs_per_user(users)), precision)

    few, users = len(run().fit.scores), _largest(guard)
    pairs = int(users * pairs_per_user(users))
    sizes = {_USERS: users, few: pairs, few + 1: pairs + 1, _NARROW: hnl_sparse._EXACT_COLUMNS}
    return Job(f"HNL on candidates in {precision}, {users:,} users", run, sizes, guard(users))


def _scores(table: ng.Actions) -> Job:
    def run() -> None:
        scores = ProductScorer(table.to_scipy()).on(_USERS, "cpu")
        everyone = np.ones(_USERS, bool)
        i, j, levels = top_pairs(scores, table.users, _TOP - 1)
        scores.count_against(levels, everyone, (i, j))
        scores.pairs(i, j)
        scores.rows(0, _NARROW)
        scores.best_in_rows(121)
        scores.match_totals(30)
        scores.mean_square()
        tail = EveryPairOnDevice(_USERS, True, "cpu").tail(scores, scores)
        tail.in_steps(scores, _USERS)
        listed, by_user = CandidateScores(_USERS, i, j, levels), UserPair(np.ones(_USERS))
        total = WeightedSum(((1, tail), (1, Saturated(listed, 1)), (1, by_user)))
        models = np.ones((1, 1, 1), np.float32), np.ones((1, 1), np.float32)
        CalibratedFit((total,), np.zeros(_USERS, int), *models, lambda: i).on(_USERS, "cpu")

    users = min(device_scores._MOST_USERS, _largest(lambda n: device_scores.BYTES_PER_CELL * n**2))
    sizes = _table_sizes(users) | {_LISTED: 4**13, _NARROW: users}
    sizes |= {size: size for size in (_KNOTS, 2 * _KNOTS, _TABLE_STEPS + 1)}
    guard = device_scores.BYTES_PER_CELL * users**2
    return Job(f"Features and top lists, {users:,} users", run, sizes, guard)


def _censored(table: ng.Actions) -> Job:
    def guard(records: int) -> float:
        return censored_fit.device_bytes(20 * records, records, records)

    records, chunk, grades = _largest(guard), censored_fit._GPU_CHUNK, censored_fit.GRADES**2
    sizes = {1: 20 * records // chunk, chunk: chunk, grades: grades}
    sizes |= {censored_fit._LEAST_PAIRS: records, censored_fit._LEAST_RECORDS: records}
    run = partial(ng.Censored(sign="complements", candidates="off").fit, Workspace(table))
    return Job(f"The censored game, {records:,} records", run, sizes, guard(records))


def solver_jobs() -> Iterator[Job]:
    """Each solver with the most users, and at a usual size with its widest block of games."""
    game = ng.simulate_game(_USERS, _GAMES, seed=0)

    def job(solver: str, users: int, cards: int = 1) -> Job:
        entries, device = 20 * users, "mesh" if cards > 1 else "cpu"
        games = device_solvers.widest_block(solver, users, entries, ROOM) if cards == 1 else cards
        sizes = {_USERS: users, _USERS + 1: users + 1, game.graph.weights.nnz: entries}
        return Job(
            f"The {solver} solver{' on a mesh' * (cards > 1)}, {users:,} users × {games:,} games",
            partial(ng.solve_game, game, solver=solver, device=device),
            sizes | {_GAMES: games},
            device_solvers.device_bytes(solver, users, entries, games),
            cards,
        )

    def guard(solver: str, users: int) -> float:
        return device_solvers.device_bytes(solver, users, 20 * users, 1)

    for solver, usual in ("dense", 40_000), ("sparse", 1_000_000):
        yield job(solver, _largest(partial(guard, solver)))
        yield job(solver, usual)
    yield job("dense", _largest(partial(guard, "dense"), _CARDS_IN_MESH), _CARDS_IN_MESH)


def _factorisations() -> Iterator[Job]:
    tall = np.random.default_rng(0).standard_normal((_ITEMS, _USERS))

    def thin() -> None:
        factorisations.qr(tall, "cpu", with_q=True)
        factorisations.singular_values(tall, "cpu")
        factorisations.svd(tall, "cpu", full_matrices=False)

    full = partial(factorisations.svd, tall, "cpu", full_matrices=True)
    for run, is_full in (thin, False), (full, True):

        def guard(columns: int, is_full: bool = is_full) -> float:
            return factorisations.device_bytes(7 * columns, columns, full_matrices=is_full)

        columns = _largest(guard)
        title = f"identify's {'full' if is_full else 'thin'} factors, {7 * columns:,} × {columns:,}"
        yield Job(title, run, {_ITEMS: 7 * columns, _USERS: columns}, guard(columns))


def _models() -> None:
    """Encoders at their paper's sizes, and link stealing, whose batches have one size."""
    graph = nx.planted_partition_graph(3, 20, 0.5, 0.02, seed=0)
    sizes: dict[str, Any] = PAPER_SIZES | {"steps": 1}
    classes = pd.Series(np.arange(60) // 20)
    for method in "operator", "gal-w":
        ng.pretrain_encoder(graph, ng.Pretraining(method=method, **sizes))
    ng.audit_encoder(graph, ng.Pretraining(**sizes), planted_leak=True)
    ng.audit_model(graph, labels=classes, shadow=graph, shadow_labels=classes)
