"""The non-negative solution nearest to a given graph, without forming the equations' matrix.

With multipliers Λ on P's equations (GU)_P = R, that solution is max(0, centre + ΛUᵀ + UΛᵀ) on the
open pairs. L-BFGS on the dual finds its support, and Newton steps supply the last digits.
"""

import numpy as np
from scipy import optimize
from scipy.sparse.linalg import LinearOperator, cg

from netgame.identify.open_pairs import OpenPairs

_STEPS = 2500
_NEWTON_STEPS = 10
_MAX_WORK = 2e7  # users² × rank, the cost of one step
_MAX_MISFIT = 1e-10


def nearest_solution(state: OpenPairs, centre: np.ndarray) -> np.ndarray | None:
    """All N × N weights, or None if this quick method does not get there, which proves nothing."""
    basis, equations = state.basis, state.has_benefits[:, None]
    if len(basis) * basis.size > _MAX_WORK or not basis.size:
        return None
    closed = np.where(state.open, 0.0, state.weights)
    target = ((state.right - closed @ basis) * equations).ravel()

    def spread(multipliers: np.ndarray) -> np.ndarray:
        half = (multipliers.reshape(basis.shape) * equations) @ basis.T
        return np.asarray(half + half.T)

    def gather(weights: np.ndarray) -> np.ndarray:
        return np.asarray(weights @ basis * equations).ravel()

    def solution(multipliers: np.ndarray) -> np.ndarray:
        return np.asarray(np.maximum(centre + spread(multipliers), 0.0) * state.open)

    def dual(multipliers: np.ndarray) -> tuple[float, np.ndarray]:
        weights = solution(multipliers)
        return float(np.sum(weights**2) / 4 - multipliers @ target), gather(weights) - target

    def newton_step(support: np.ndarray, misfit: np.ndarray) -> np.ndarray:
        hessian = LinearOperator(
            (basis.size,) * 2, lambda v: gather(spread(v) * support) + 1e-8 * v, dtype=float
        )
        return np.asarray(cg(hessian, misfit, rtol=1e-6, maxiter=_STEPS)[0])

    options = {"maxiter": _STEPS, "ftol": 0.0, "gtol": _MAX_MISFIT}
    start = np.zeros(basis.size)
    multipliers = optimize.minimize(dual, start, jac=True, method="L-BFGS-B", options=options).x
    for _ in range(_NEWTON_STEPS):
        weights = solution(multipliers)
        misfit = target - gather(weights)
        if np.abs(misfit).max() <= _MAX_MISFIT:
            return np.asarray(closed + weights)
        if not np.abs(misfit).max() < 1e-2:  # too far for Newton, or there is no solution
            break
        multipliers = multipliers + newton_step(weights > 0, misfit)
    return None
