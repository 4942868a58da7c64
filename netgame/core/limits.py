"""The memory budget, and the block sizes that keep large arrays within it."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from netgame.core.errors import InputError, TooLargeError

MEMORY_VARIABLE = "NETGAME_MEMORY_GB"
BLOCK_CELLS = 4_000_000
_SHARE_OF_MACHINE = 0.75
_ASSUMED_MACHINE = 8e9  # where the system does not say
_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def memory_budget() -> float:
    """Bytes that one job may use: NETGAME_MEMORY_GB, or 75% of the machine or container."""
    setting = os.environ.get(MEMORY_VARIABLE)
    if setting:
        with suppress(ValueError):
            if 0 < float(setting) < math.inf:
                return float(setting) * 1e9
        raise InputError(f"{MEMORY_VARIABLE} is {setting!r}. Set it to gigabytes, such as 8.")
    sizes: list[float] = []
    with suppress(AttributeError, ValueError, OSError):
        sizes.append(os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"))
    for limit in _CONTAINER_LIMITS:
        with suppress(OSError, ValueError):
            sizes.append(int(Path(limit).read_text()))
    return _SHARE_OF_MACHINE * min(sizes, default=_ASSUMED_MACHINE)


def require_memory(needed: float, work: str, way_out: str) -> None:
    """Refuse `work` if it needs more bytes than the budget. `way_out` is a full sentence."""
    budget = memory_budget()
    if needed > budget:
        raise TooLargeError(
            f"{work} needs about {_gigabytes(needed)} of memory, and the limit is "
            f"{_gigabytes(budget)}. {way_out} If the machine has more, set {MEMORY_VARIABLE}."
        )


def row_blocks(rows: int, width: int, cells: int = BLOCK_CELLS) -> Iterator[tuple[int, int]]:
    """(start, stop) ranges that cover `rows` rows with about `cells` cells in each."""
    height = max(1, cells // max(1, width))
    for start in range(0, rows, height):
        yield start, min(rows, start + height)


def _gigabytes(size: float) -> str:
    return f"{size / 1e9:,.0f} GB" if size >= 1e11 else f"{size / 1e9:.3g} GB"
