"""HNL as its formulas read, in float64 NumPy on the N × K matrices. It shares no code with netgame.

The benchmarks time it, and the tests use it as an oracle.
"""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class TextbookHNL:
    """One table and its settings."""

    actions: np.ndarray
    beta: float
    theta1: float
    theta2: float
    step_size: float

    def paper_start(self, seed: int) -> tuple[np.ndarray, np.ndarray]:
        """(G ∝ 1 − correlation, a standard normal B)."""
        graph = 1 - np.corrcoef(self.actions)
        np.fill_diagonal(graph, 0)
        benefits = np.random.default_rng(seed).standard_normal(self.actions.shape[::-1]).T
        return graph * len(graph) / graph.sum(), benefits

    def objective(self, graph: np.ndarray, benefits: np.ndarray) -> float:
        misfit = self.actions - self.beta * graph @ self.actions - benefits
        roughness = np.trace(benefits.T @ laplacian(graph) @ benefits)
        return float(np.sum(misfit**2) + self.theta1 * np.sum(graph**2) + self.theta2 * roughness)

    def g_step(
        self, graph: np.ndarray, benefits: np.ndarray, apart: np.ndarray, steps: int
    ) -> np.ndarray:
        """Mirror descent with B fixed. `apart` is `distances(benefits)`."""
        for _ in range(steps):
            misfit = self.actions - self.beta * graph @ self.actions - benefits
            slope = -2 * self.beta * misfit @ self.actions.T + 2 * self.theta1 * graph
            slope = (slope + slope.T) / 2 + self.theta2 * apart / 2
            np.fill_diagonal(slope, np.inf)
            graph = graph * np.exp(-self.step_size * (slope - slope.min()))
            graph *= len(graph) / graph.sum()
        return graph

    def b_step(self, graph: np.ndarray) -> np.ndarray:
        system = np.eye(len(graph)) + self.theta2 * laplacian(graph)
        return np.linalg.solve(system, self.actions - self.beta * graph @ self.actions)


def laplacian(graph: np.ndarray) -> np.ndarray:
    return np.diag(graph.sum(axis=1)) - graph


def distances(benefits: np.ndarray) -> np.ndarray:
    """Z: the squared distance between each two rows."""
    inner = benefits @ benefits.T
    return np.diag(inner)[:, None] + np.diag(inner) - 2 * inner
