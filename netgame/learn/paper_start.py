"""The paper's starting point for HNL: G ∝ 1 − correlation, and a standard normal B."""

import numpy as np

from netgame.core.limits import row_blocks
from netgame.learn.correlation import Correlation
from netgame.learn.descent import Descent
from netgame.learn.gram import conditioned, gram_matrix, raw
from netgame.learn.workspace import Workspace

_LEAST_WEIGHT = 1e-12  # identical users would start at zero, which mirror descent never leaves


def log_weights(workspace: Workspace, transform: str) -> np.ndarray:
    """log G for G ∝ 1 − correlation, summing to N."""
    users = workspace.shape[0]
    weights = 1 - Correlation(transform=transform).fit(workspace).rows(0, users)
    weights = np.maximum(np.maximum(weights, weights.T), _LEAST_WEIGHT)
    logs = np.log(weights * (users / (weights.sum() - np.trace(weights))))
    np.fill_diagonal(logs, -np.inf)
    return logs


def gradient(workspace: Workspace, settings: Descent, weights: np.ndarray, seed: int) -> np.ndarray:
    """The G-step's gradient for Bᵀ = default_rng(seed).standard_normal((K, N)).

    B enters only through ABᵀ and BBᵀ, so it is drawn a block of items at a time and never held.
    """
    users, items = workspace.shape
    transform = settings.transform_for(workspace)
    varying, constant = (conditioned if settings.condition else raw)(workspace, transform)
    gram = gram_matrix(workspace, transform, settings.condition)
    random = np.random.default_rng(seed)
    cross = gram - settings.beta * (gram @ weights)  # becomes A((I − βG)A − B)ᵀ
    inner = np.zeros((users, users), dtype=settings.precision)
    for start, stop in row_blocks(items, users, cells=16_000_000):
        block = random.standard_normal((stop - start, users))
        cross -= varying[:, start:stop] @ block
        cross -= constant[start:stop] @ block
        block = block.astype(settings.precision, copy=False)
        inner += block.T @ block
    lengths = np.diag(inner)
    result = -settings.beta * (cross + cross.T) + 2 * settings.theta1 * weights
    result += settings.theta2 * ((lengths[:, None] + lengths) / 2 - inner)
    result -= np.vdot(result, weights) / users
    np.fill_diagonal(result, 0)
    return result
