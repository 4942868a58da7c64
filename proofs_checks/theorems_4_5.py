"""Theorems 4 and 5: Laplace noise on a game, then its equilibrium (Appendices C.2.4 and C.2.5)."""

import math
from collections.abc import Iterator

import numpy as np
from scipy import stats

from proofs_checks.check import Check
from proofs_checks.neighbours import equilibria

_EPSILON, _BETA, _RUNS = 1.0, 0.02, 50_000
_GAME = np.array([1.0, 1.0, 1.0])  # two users, one game: the vector h = (G12, b1, b2)
_NEIGHBOUR = np.array([1.0, -1.0, 1.0])
_KAPPA = 2.0  # for b_max = G_max = 1


def checks() -> Iterator[Check]:
    losses = [_coordinate_loss(benefit, weight) for benefit, weight in ((1, 1), (1, 5), (3, 0.5))]
    yield Check(
        "Theorem 4: one coordinate changes the log density by at most epsilon",
        np.allclose(losses, _EPSILON),
        f"at most {max(losses):.3f} for epsilon = 1, whichever bound sets kappa",
    )
    loss = _largest_loss(_GAME, np.array([0.0, -1.0, -1.0]), _KAPPA / _EPSILON)
    yield Check(
        "Three coordinates move, as when a game is learned again: epsilon is passed",
        loss > 1.01 * _EPSILON,
        f"loss {loss:.2f}",
    )
    full, halved = (_measured_epsilon(share * _KAPPA / _EPSILON) for share in (1, 0.5))
    yield Check(
        "Theorem 5: the noisy game's equilibrium reveals no more than epsilon",
        0.8 * _EPSILON < full <= _EPSILON,
        f"measured lower bound {full:.2f}",
    )
    yield Check("Half the noise: the same test passes epsilon", halved > _EPSILON, f"{halved:.2f}")
    leaked = _measured_epsilon(np.array([1, 0, 1]) * _KAPPA / _EPSILON)
    yield Check(
        "Solved with one true benefit, which is not post-processing: epsilon is passed",
        leaked > _EPSILON,
        f"{leaked:.2f}",
    )


def _coordinate_loss(benefit: float, weight: float) -> float:
    """The largest loss over neighbours that move one coordinate across its whole range."""
    low, high = np.array([0, -benefit, -benefit]), np.array([weight, benefit, benefit])
    scale = max(2 * benefit, weight) / _EPSILON
    return max(_largest_loss(low, np.where(one, high, low), scale) for one in np.eye(3, dtype=bool))


def _largest_loss(first: np.ndarray, second: np.ndarray, scale: float) -> float:
    outputs = np.random.default_rng(0).laplace(first, scale, (2000, 3))
    ratio = stats.laplace.logpdf(outputs, first, scale) - stats.laplace.logpdf(
        outputs, second, scale
    )
    return float(np.abs(ratio.sum(axis=1)).max())


def _measured_epsilon(scale: float | np.ndarray) -> float:
    """A Clopper–Pearson lower bound, at 99.9% a side, from the event that user 1 plays above 1."""
    rng, hits = np.random.default_rng(0), []
    for game in (_GAME, _NEIGHBOUR):
        noisy = game + scale * rng.laplace(size=(_RUNS, 3))
        actions = equilibria(noisy[:, :1, None] * (1 - np.eye(2)), noisy[:, 1:, None], _BETA)
        hits.append(int((actions[:, 0, 0] > 1).sum()))
    least = stats.beta.ppf(0.001, hits[0], _RUNS - hits[0] + 1)
    most = stats.beta.ppf(0.999, hits[1] + 1, _RUNS - hits[1])
    return math.log(least / most)
