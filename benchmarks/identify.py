"""Identifiability at full size against one SVD, and against the explicit matrix."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

import netgame as ng
from benchmarks.measure import Figure, in_own_process, load, paper_size_platform, seconds
from proofs_checks.explicit import reduced_system

_EXPLICIT_USERS, _EXPLICIT_GAMES = 100, 90  # a matrix of 8,100 × 4,170; the cost grows as N⁶


def run(data: Path | None) -> Iterator[Figure]:
    tables = {"2,234 × 15,814": paper_size_platform().actions}
    if data is not None:
        tables["lastfm"] = load(data, "lastfm")[0]
    for name, actions in tables.items():
        ours, peak = in_own_process(_identify_seconds, actions)
        yield Figure(f"{name}, P 90% and S 40% of users, every pair's status (s)", ours)
        yield Figure("  in thin SVDs of the table", ours / _svd_seconds(actions), at_most=5)
        yield Figure("  peak memory (GB)", peak, at_most=3)
    small = np.random.default_rng(0).normal(size=(_EXPLICIT_USERS, _EXPLICIT_GAMES))
    p, s = _knowledge(_EXPLICIT_USERS)
    explicit = seconds(lambda: np.linalg.matrix_rank(reduced_system(small, 1.0, p, s)[0]))
    ours = min(_identify_seconds(ng.Actions(small)) for _ in range(3))
    yield Figure(f"speed-up over the explicit matrix's rank at {small.shape}", explicit / ours)


def _knowledge(users: int) -> tuple[list[int], list[int]]:
    return list(range(users * 9 // 10)), list(range(users * 6 // 10, users))


def _identify_seconds(actions: ng.Actions) -> float:
    p, s = (actions.users[group] for group in _knowledge(len(actions.users)))
    return seconds(lambda: ng.identify_ties(actions, known_benefits=p, known_subgraph=s).counts)


def _svd_seconds(actions: ng.Actions) -> float:
    dense = actions.to_numpy()
    return seconds(lambda: np.linalg.svd(dense.T, full_matrices=False))
