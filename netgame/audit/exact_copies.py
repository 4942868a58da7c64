"""Real rows that appear whole among made-up ones, and whether members' do so more than others'."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse, stats

LONG_ROW = 5  # items; shorter rows are often equal by chance


def long_rows_found(real: sparse.csr_array, made_up: sparse.csr_array) -> tuple[int, int]:
    """How many distinct long rows of `real` are among `made_up`, and how many are not."""
    rows = _distinct(real)
    found = len(rows & _distinct(made_up))
    return found, len(rows) - found


def more_often(members: Sequence[int], others: Sequence[int]) -> dict[str, float]:
    """From (found, not found) for members and for others: both shares, and Fisher's p-value."""
    counts = np.array([members, others])
    share, by_chance = counts[:, 0] / np.maximum(counts.sum(axis=1), 1)
    p_value = stats.fisher_exact(counts, alternative="greater").pvalue
    return {"share": float(share), "by_chance": float(by_chance), "p_value": float(p_value)}


def _distinct(rows: sparse.csr_array) -> set[bytes]:
    parts = np.split(rows.sorted_indices().indices.astype(np.int64), rows.indptr[1:-1])
    return {part.tobytes() for part in parts if len(part) >= LONG_ROW}
