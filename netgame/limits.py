"""The memory budget, and the block sizes that keep large arrays within it."""

import math
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

from netgame.errors import InputError, TooLargeError

MEMORY_VARIABLE = "NETGAME_MEMORY_GB"
BLOCK_CELLS = 4_000_000
_SHARE_OF_MACHINE = 0.75
_ASSUMED_MACHINE = 8e9  # where the system does not say
_OWN_GROUPS, _GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


def memory_budget() -> float:
    """Bytes that one job may use: NETGAME_MEMORY_GB, or 75% of the machine, container or job."""
    setting = os.environ.get(MEMORY_VARIABLE)
    if setting:
        with suppress(ValueError):
            if 0 < float(setting) < math.inf:
                return float(setting) * 1e9
        raise InputError(f"{MEMORY_VARIABLE} is {setting!r}. Set it to gigabytes, such as 8.")
    return _SHARE_OF_MACHINE * _machine_memory()


@cache
def _machine_memory() -> float:
    """The least of the machine's memory and the limits of this process's cgroups.

    A container's limit is at the root of the tree, and a Slurm job's some way down.
    """
    sizes: list[float] = []
    with suppress(AttributeError, ValueError, OSError):
        sizes.append(os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"))
    with suppress(OSError):
        for kind, own in re.findall(r"(?m)^\d+:(memory|):/(.*)", _OWN_GROUPS.read_text()):
            file = "memory.limit_in_bytes" if kind else "memory.max"
            for group in (Path(own), *Path(own).parents):
                with suppress(OSError, ValueError):
                    sizes.append(int((_GROUPS / kind / group / file).read_text()))
    return min(sizes, default=_ASSUMED_MACHINE)


def require_memory(needed: float, work: str, way_out: str) -> None:
    """Refuse `work` if it needs more bytes than the budget. `way_out` is a full sentence."""
    budget = memory_budget()
    if needed > budget:
        raise TooLargeError(
            f"{work} needs about {_gigabytes(needed)} of memory, and the limit is "
            f"{_gigabytes(budget)}. {way_out} If the machine has more, set {MEMORY_VARIABLE}."
        )


def cores() -> int | None:
    """How many this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()


def row_blocks(rows: int, width: int, cells: int = BLOCK_CELLS) -> Iterator[tuple[int, int]]:
    """(start, stop) ranges that cover `rows` rows with about `cells` cells in each."""
    height = max(1, cells // max(1, width))
    for start in range(0, rows, height):
        yield start, min(rows, start + height)


def _gigabytes(size: float) -> str:
    return f"{size / 1e9:,.0f} GB" if size >= 1e11 else f"{size / 1e9:.3g} GB"
