"""Timing, memory and data sets for the benchmarks."""

from __future__ import annotations  # naming ng.Actions would import every dependency

import multiprocessing
import os
import resource
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import netgame as ng

HERE = Path(__file__).resolve().parents[1]  # this checkout
# name: (behaviour file, its columns, graph file)
DATA_SETS = {
    "lastfm": ("user_artists.dat", None, "user_friends.dat"),
    "filmtrust": ("ratings.txt", None, "trust.txt"),
    "ciao": ("rating.txt", "1,2,4", "trust.txt"),
    "deezer_ro": ("RO_genres.json", None, "RO_edges.csv"),
}


@dataclass(frozen=True)
class Figure:
    """One measurement, and the target it is held to, if any."""

    name: str
    value: float
    at_least: float | None = None
    at_most: float | None = None

    def __str__(self) -> str:
        line = f"{self.name:<72} {self.value:>10.4g}"
        if self.at_least is not None:
            line += f"  target ≥ {self.at_least:g}" + " MISSED" * (not self.value >= self.at_least)
        if self.at_most is not None:
            line += f"  target ≤ {self.at_most:g}" + " MISSED" * (not self.value <= self.at_most)
        return line


def seconds(work: Callable[[], object], repeats: int = 1) -> float:
    """The shortest wall time of `repeats` calls."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def in_own_process(work: Callable[..., Any], *arguments: object) -> tuple[Any, float]:
    """(a module-level function's result, the peak gigabytes of a new process that ran it)."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_with_peak, work, *arguments).result()


def command_cost(checkout: Path, words: list[str], folder: str) -> tuple[float, float]:
    """(CPU seconds, peak gigabytes on Linux) of a command, with that checkout's netgame."""
    command = [sys.executable, "-m", "netgame", *words]
    with subprocess.Popen(
        command, cwd=folder, env=settings_for(checkout), stdout=sys.stderr
    ) as job:
        _, status, usage = os.wait4(job.pid, 0)
    if status:
        raise RuntimeError(f"netgame {words[0]} failed in {checkout}.")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1e6


def settings_for(checkout: Path) -> dict[str, str]:
    """The environment in which Python finds that checkout, with nothing compiled beforehand."""
    paths = os.pathsep.join([str(checkout.resolve()), os.environ.get("PYTHONPATH", "")])
    return os.environ | {"PYTHONPATH": paths, "JAX_ENABLE_COMPILATION_CACHE": "false"}


def product_seconds(size: int) -> float:
    """The time of one size × size float32 product: the unit of cost that travels between CPUs."""
    import jax.numpy as jnp

    matrix = jnp.ones((size, size), jnp.float32)
    return seconds(lambda: (matrix @ matrix).block_until_ready(), repeats=6)


def load(data: Path, name: str) -> tuple[ng.Actions, ng.Graph]:
    """A public data set's behaviour and true ties."""
    behaviour, columns, ties = DATA_SETS[name]
    actions = ng.read_actions(data / name / behaviour, columns=columns)
    return actions, ng.read_graph(data / name / ties).aligned(actions.users)


def paper_size_platform() -> Any:
    """A simulated platform of the paper's Pennsylvania size: 2,234 × 15,814, 0.28% present."""
    return ng.simulate_platform(2234, 15_814, reviews=0.0028 * 15_814, seed=0)


def _with_peak(work: Callable[..., Any], *arguments: object) -> tuple[Any, float]:
    result = work(*arguments)
    # On Linux ru_maxrss starts from the parent's peak, and VmHWM does not.
    with suppress(OSError, IndexError):
        return result, int(
            Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]
        ) / 1e6
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return result, peak / (1e9 if sys.platform == "darwin" else 1e6)
