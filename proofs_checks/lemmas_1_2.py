"""Lemmas 1 and 2: the spectrum of (I − βG)⁻¹ and the size of an equilibrium (Appendix C.2.2)."""

from collections.abc import Iterator

import numpy as np

from proofs_checks.check import Check
from proofs_checks.neighbours import equilibria

_USERS, _GAMES, _RHO, _BENEFIT = 6, 3, 0.8, 2.0
_ROUNDING = 1e-12
_RING = (np.roll(np.eye(_USERS), 1, axis=0) + np.roll(np.eye(_USERS), -1, axis=0)) / 2
_LOW, _HIGH = 1 / (1 + _RHO), 1 / (1 - _RHO)
_NORM = np.sqrt(_USERS * _GAMES) * _BENEFIT * _HIGH


def checks() -> Iterator[Check]:
    rng = np.random.default_rng(0)
    upper = np.triu(rng.random((500, _USERS, _USERS)) ** 4, 1)
    graphs = upper + upper.swapaxes(1, 2)
    graphs /= np.linalg.eigvalsh(graphs)[:, -1:, None]
    benefits = _BENEFIT * rng.choice([-1.0, 1.0], (500, _USERS, _GAMES))
    found = np.array([_spectrum(graphs, beta) for beta in (_RHO, -_RHO)])
    yield Check(
        "Lemma 1: the eigenvalues lie in [1/(1 + rho), 1/(1 - rho)]",
        found.min() >= _LOW - _ROUNDING and found.max() <= _HIGH + _ROUNDING,
        f"{found.min():.3f} to {found.max():.3f}, within {_LOW:.3f} to {_HIGH:.3f}",
    )
    norms = [np.linalg.norm(equilibria(graphs, benefits, b), axis=(1, 2)) for b in (_RHO, -_RHO)]
    yield Check(
        "Lemma 2: |A| <= sqrt(NK) b / (1 - rho)",
        np.max(norms) <= _NORM,
        f"1,000 random games reached {np.max(norms) / _NORM:.0%}",
    )
    ends, share = _spectrum(_RING, _RHO)[[0, -1]], _share_of_norm(_RING, _RHO)
    yield Check(
        "An even ring with equal benefits attains both lemmas",
        np.allclose([*ends, share], [_LOW, _HIGH, 1]),
        f"eigenvalues {ends[0]:.3f} to {ends[1]:.3f}; {share:.0%} of the norm",
    )
    largest, share = _spectrum(_RING, 0.9)[-1], _share_of_norm(_RING, 0.9)
    yield Check(
        "Radius 0.9 where 0.8 is assumed: both lemmas fail",
        largest > _HIGH and share > 1,
        f"eigenvalue {largest:.1f}; {share:.0%} of the norm",
    )


def _spectrum(graphs: np.ndarray, beta: float) -> np.ndarray:
    return np.linalg.eigvalsh(np.linalg.inv(np.eye(_USERS) - beta * graphs))


def _share_of_norm(graph: np.ndarray, beta: float) -> float:
    actions = equilibria(graph, np.full((_USERS, _GAMES), _BENEFIT), beta)
    return float(np.linalg.norm(actions) / _NORM)
