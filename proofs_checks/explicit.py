"""The linear system of Theorems 1 and 2, written out entry by entry. For small games only."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np


def reduced_system(
    actions: np.ndarray, beta: float, known_benefits: Sequence[int], known_subgraph: Sequence[int]
) -> tuple[np.ndarray, list[tuple[int, int]]]:
    """The paper's matrix Ã^P for any P and S, and the pair (i, j), i < j, of each column.

    `actions` is N × K and users count from 0. The columns are the pairs that touch P and do not
    lie inside S, in lexicographic order. The rows go game by game, and within a game through P in
    increasing order: the row of game k and user i holds the coefficients of β Σ_j G_ij a_j^(k).
    """
    users, games = actions.shape
    row_of = {int(user): row for row, user in enumerate(sorted(set(known_benefits)))}
    inside = set(known_subgraph)
    pairs = [
        (i, j)
        for i, j in combinations(range(users), 2)
        if (i in row_of or j in row_of) and not (i in inside and j in inside)
    ]
    matrix = np.zeros((games, len(row_of), len(pairs)))
    for column, (i, j) in enumerate(pairs):
        if i in row_of:
            matrix[:, row_of[i], column] = beta * actions[j]
        if j in row_of:
            matrix[:, row_of[j], column] = beta * actions[i]
    return matrix.reshape(games * len(row_of), len(pairs)), pairs
