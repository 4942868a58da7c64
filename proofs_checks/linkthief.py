"""Equations 7 to 16 of LinkThief's supplement, against one smoothing step on explicit graphs.

The algebra holds. The later checks show where the conclusions drawn from it do not follow.
"""

from collections.abc import Iterator
from itertools import product
from math import sqrt

import numpy as np
from scipy.linalg import circulant, sqrtm

from proofs_checks.check import Check

N, WIDTH = 20, 3  # users in each block; columns of features, the paper's d
CASES = list(product((4, 10), (2, 10), (0.5, 1.0, 2.0), (1.0, 5.0)))  # np, nq, k, mu


def checks() -> Iterator[Check]:
    yield from _algebra()
    yield from _conclusions()


def _ring(degree: int, first: int = 1) -> np.ndarray:
    """N users, each tied to those from `first` places away on both sides. `degree` is even."""
    away = np.minimum(np.arange(N), N - np.arange(N))
    return np.asarray(circulant((first <= away) & (away < first + degree // 2)), dtype=float)


def _premise(own: int, across: int) -> np.ndarray:
    """Eq. 9 and 10: users of both blocks have np target and nq shadow neighbours."""
    return np.block([[_ring(own), _ring(across)]] * 2)


def _block_model(own: int, across: int) -> np.ndarray:
    """Every user has np neighbours in their own block and nq in the other."""
    return np.block([[_ring(own), _ring(across)], [_ring(across), _ring(own)]])


def _smoothed(ties: np.ndarray, k: float, mu: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each user's mean before Eq. 8, and their exact mean and variance after it."""
    degrees = ties.sum(axis=1)
    step = (ties + np.eye(len(ties))) / np.sqrt(np.outer(degrees, degrees))
    before = np.where(np.arange(len(ties)) < N, mu, k * mu)
    return before, step @ before, np.diag(step @ step.T)


def _wasserstein(shift: float, variance: float) -> float:
    """Eq. 2 between N(shift, variance I) and N(0, I)."""
    first, second = variance * np.eye(WIDTH), np.eye(WIDTH)
    cross = sqrtm(sqrtm(first) @ second @ sqrtm(first))
    return float(WIDTH * shift**2 + np.trace(first + second - 2 * cross))


def _theft(ties: np.ndarray, k: float, mu: float) -> float:
    before, after, variance = _smoothed(ties, k, mu)
    return _wasserstein(after.mean() - before.mean(), variance.mean())


def _gap(own: int, across: int, k: float, mu: float) -> float:
    """ΔPT, from the graphs."""
    return _theft(_ring(own), k, mu) - _theft(_premise(own, across), k, mu)


def _density(ties: np.ndarray) -> float:
    return float(np.mean(ties[:, :N].sum(axis=1) / ties.sum(axis=1)))


def _errors(a: int, b: int, k: float, mu: float) -> dict[str, float]:
    """Each printed formula minus the value from the graphs, with a = np and b = nq."""
    ties, s, share = _premise(a, b), a + b, a / (a + b)
    before, after, variance = _smoothed(ties, k, mu)
    alone, mixed = ((sqrt(size + 1) / size - 1) ** 2 for size in (a, s))
    shift = (1 + k) / (2 * s) + (a - b) / s * (1 - k) / 2
    roots = sqrt(a + 1) + sqrt(a * share + share**2)
    slope = (1 + share) * mu**2 / a**2 + (a + 1 + share) / (a * roots) * (roots - 2 * a) / a
    means = ((k + 1 + 2 * (a + k * b)) / (2 * s) * mu, (k + 1) / 2 * mu)
    return {
        "7": WIDTH * (mu**2 / a**2 + alone) - _theft(_ring(a), k, mu),
        "9": (1 + a + k * b) / s * mu - after[0],
        "10": (k + a + k * b) / s * mu - after[-1],
        "11": np.abs((1 + s) / s**2 - variance).max(),
        "12": np.abs(np.subtract(means, (after.mean(), before.mean()))).max(),
        "13": WIDTH * (mu**2 * shift**2 + mixed) - _theft(ties, k, mu),
        "14": WIDTH * (mu**2 * (1 / a**2 - 1 / s**2) + alone - mixed) - _gap(a, b, 1, mu),
        "15": share - _density(ties),
        "16": WIDTH * slope * (1 - share) - _gap(a, b, 1, mu),
    }


def _algebra() -> Iterator[Check]:
    errors = [_errors(*case) for case in CASES]
    for number in errors[0]:
        worst = max(abs(error[number]) for error in errors)
        detail = f"largest error {worst:.0e} in {len(CASES)} cases"
        yield Check(f"Eq. {number} follows from its premises", bool(worst < 1e-9), detail)


def _conclusions() -> Iterator[Check]:
    squared = _wasserstein(2, 1) / _wasserstein(1, 1)
    yield Check(
        "Eq. 2 is a squared distance", abs(squared - 4) < 1e-9, f"twice the shift: × {squared:g}"
    )
    low, high, pure = (_gap(10, b, 1, mu) / WIDTH for b, mu in ((10, 1), (10, 5), (0, 1)))
    yield Check(
        'ΔPT vanishes at D = 1 but takes both signs, so the "optimal" PT is not the largest',
        low < 0 < high and abs(pure) < 1e-9,
        f"ΔPT/d at D = 0.5: {low:.3f} with μ = 1, {high:.3f} with μ = 5",
    )
    gaps = {k: abs(_gap(10, 2, k, 1)) / WIDTH for k in np.arange(22) / 7}
    best = min(gaps, key=gaps.__getitem__)
    yield Check(
        "k = 1 does not bring ΔPT nearest to 0",
        bool(gaps[best] < gaps[1] - 1e-3),
        f"|ΔPT|/d is {gaps[1]:.4f} at k = 1, {gaps[best]:.4f} at k = {best:.3f}",
    )
    premise, model = _premise(10, 2), _block_model(10, 2)
    yield Check(
        "Eq. 10's premise is no undirected graph; in a block model Eq. 15 fails",
        bool((premise != premise.T).any()) and abs(_density(model) - 10 / 12) > 0.1,
        f"D is {_density(model):.3f}, not {10 / 12:.3f}",
    )
    moved = _theft(model, 3, 1) - _theft(_block_model(6, 6), 3, 1)
    printed = _theft(premise, 3, 1) - _theft(_premise(6, 6), 3, 1)
    yield Check(
        "In a block model Eq. 13 loses its (p − q)(1 − k) term, the argument for k = 1",
        abs(moved) < 1e-9 < abs(printed),
        f"p − q changes PT by {abs(moved):.3f}, against {printed:.3f} under Eq. 10",
    )
    inputs = np.random.default_rng(0).normal(_smoothed(premise, 3, 1)[0], size=(500, 2 * N))
    yield Check(
        "Eq. 12 omits the spread of the two means, (1 − k)²μ²/4",
        bool(abs(inputs.var() - 2) < 0.1),
        f"the inputs' variance at k = 3, μ = 1 is {inputs.var():.2f}, not 1",
    )
    near, far = _ring(4), _ring(4, first=3)
    difference = abs(_theft(near, 1, 1) - _theft(far, 1, 1))
    yield Check(
        "PT says nothing of which ties exist",
        difference < 1e-9 and not (near * far).any(),
        f"two graphs with no tie in common differ by {difference:.0e}",
    )
