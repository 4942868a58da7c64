"""Small random games, and what an observer can deduce from one, found without the theorems."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy.linalg import null_space

Pair = tuple[int, int]
TOLERANCE = 1e-9


@dataclass(frozen=True)
class Game:
    """G, B and the equilibrium A of (I − βG)A = B. Users count from 0."""

    graph: np.ndarray
    benefits: np.ndarray
    actions: np.ndarray
    beta: float

    def weights(self, pairs: Sequence[Pair]) -> np.ndarray:
        return np.array([self.graph[pair] for pair in pairs])

    def with_actions(self, actions: np.ndarray) -> "Game":
        """The game on the same graph whose equilibrium is `actions`."""
        return Game(self.graph, actions - self.beta * self.graph @ actions, actions, self.beta)


def random_game(users: int, games: int, seed: int = 0) -> Game:
    """A stable game in which every weight is positive, so that G ≥ 0 hides no second solution."""
    random = np.random.default_rng(seed)
    upper = np.triu(random.uniform(0.5, 1.5, (users, users)), 1)
    graph = upper + upper.T
    beta = 0.6 / float(np.linalg.eigvalsh(graph)[-1])
    benefits = random.normal(size=(users, games))
    return Game(graph, benefits, np.linalg.solve(np.eye(users) - beta * graph, benefits), beta)


def subsets(users: int) -> Iterator[tuple[int, ...]]:
    for size in range(users + 1):
        yield from combinations(range(users), size)


def rank(matrix: np.ndarray) -> int:
    return int(np.linalg.matrix_rank(matrix)) if matrix.size else 0


def solve_error(matrix: np.ndarray, right_side: np.ndarray, truth: np.ndarray) -> float:
    """How far the least-squares solution lies from the truth, in its worst entry."""
    return float(np.abs(np.linalg.lstsq(matrix, right_side)[0] - truth).max())


def named(pairs: Iterable[Pair]) -> str:
    """Pairs as the paper writes them, counting from 1."""
    return " ".join(f"G{i + 1}{j + 1}" for i, j in pairs) or "none"


def undetermined_pairs(
    game: Game, known_benefits: Sequence[int], known_subgraph: Sequence[int] = ()
) -> list[Pair]:
    """The pairs whose weight can change without changing anything the observer sees.

    Nothing is eliminated: each pair is an unknown, and each known number is an equation.
    """
    users = len(game.graph)
    pairs = list(combinations(range(users), 2))
    effects = []
    for pair in pairs:
        change = _unit_change(users, pair)
        on_benefits = (-game.beta * change @ game.actions)[list(known_benefits)]
        on_subgraph = change[list(known_subgraph)][:, list(known_subgraph)]
        # The final zero keeps one equation for an observer who knows nothing.
        effects.append([*on_benefits.ravel(), *on_subgraph.ravel(), 0.0])
    freedom = np.linalg.norm(null_space(np.array(effects).T), axis=1)
    return [pair for pair, free in zip(pairs, freedom, strict=True) if free > TOLERANCE]


def perturbed(game: Game, pair: Pair, eta: float = 0.1) -> Game:
    """The paper's second game: η more on one pair, and βηA off its two benefit rows."""
    r, s = pair
    graph = game.graph + eta * _unit_change(len(game.graph), pair)
    benefits = game.benefits.copy()
    benefits[r] -= game.beta * eta * game.actions[s]
    benefits[s] -= game.beta * eta * game.actions[r]
    actions = np.linalg.solve(np.eye(len(graph)) - game.beta * graph, benefits)
    return Game(graph, benefits, actions, game.beta)


def is_witness(
    other: Game, game: Game, known_benefits: Sequence[int], known_subgraph: Sequence[int] = ()
) -> bool:
    """Whether `other` is a valid game on a different graph that looks the same to the observer."""
    change = other.graph - game.graph
    seen = [
        other.actions - game.actions,
        (other.benefits - game.benefits)[list(known_benefits)],
        change[list(known_subgraph)][:, list(known_subgraph)],
    ]
    stable = np.abs(np.linalg.eigvalsh(other.beta * other.graph)).max() < 1
    valid = stable and other.graph.min() >= 0
    alike = all(np.abs(difference).max(initial=0) < TOLERANCE for difference in seen)
    return bool(valid and alike and np.abs(change).max() > TOLERANCE)


def _unit_change(users: int, pair: Pair) -> np.ndarray:
    change = np.zeros((users, users))
    change[pair] = change[pair[::-1]] = 1
    return change
