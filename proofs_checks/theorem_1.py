"""Theorem 1: G is determined iff |P| ≥ N − 1 and A^P has full column rank (Appendix C.1.1)."""

from collections.abc import Iterator
from itertools import product

import numpy as np
from scipy.linalg import null_space

from proofs_checks.check import Check
from proofs_checks.explicit import reduced_system
from proofs_checks.small_games import (
    TOLERANCE,
    Game,
    is_witness,
    perturbed,
    random_game,
    rank,
    solve_error,
    undetermined_pairs,
)


def matrix_c1(game: Game, p: int) -> np.ndarray:
    """A^P for P = {1, …, p}, by the index formula (C.1). Indices count from 1, as printed."""
    n, games = game.actions.shape
    q = np.zeros((games, p, (2 * n - p - 1) * p // 2))
    for i in range(1, p + 1):
        for t in range(1, i):
            j = (t - 1) * n - t * (t + 1) // 2 + i
            q[:, i - 1, j - 1] = game.beta * game.actions[t - 1]
        start, stop = (2 * n - i) * (i - 1) // 2, (2 * n - 1 - i) * i // 2
        for j in range(start + 1, stop + 1):
            q[:, i - 1, j - 1] = game.beta * game.actions[i + j - start - 1]
    return np.vstack(list(q))


def checks() -> Iterator[Check]:
    yield _index_formula()
    yield _both_directions()
    yield _recovery()
    yield _coverage_fails()
    yield _rank_fails()
    yield _twenty_users()
    yield _fourteen_games_never_suffice()


def _index_formula() -> Check:
    cases = [(random_game(n, 3), p) for n in range(2, 8) for p in range(1, n + 1)]
    equal = sum(
        np.array_equal(matrix_c1(game, p), reduced_system(game.actions, game.beta, range(p), ())[0])
        for game, p in cases
    )
    return Check(
        "(C.1) gives the coefficients of P's equations",
        equal == len(cases),
        f"equal in {equal} of {len(cases)} cases",
    )


def _both_directions() -> Check:
    predicted, found = [], []
    for n, games in product(range(2, 7), range(1, 7)):
        game = random_game(n, games)
        for p in range(1, n + 1):
            matrix = matrix_c1(game, p)
            predicted.append(p >= n - 1 and rank(matrix) == matrix.shape[1])
            found.append(not undetermined_pairs(game, range(p)))
    return Check(
        "G is determined iff |P| >= N - 1 and the rank is full",
        predicted == found and 0 < sum(found) < len(found),
        f"{len(found)} cases: {sum(predicted)} predicted, {sum(found)} determined",
    )


def _recovery() -> Check:
    game = random_game(7, 8)
    right_side = (game.actions - game.benefits)[:6].T.ravel()
    error = solve_error(matrix_c1(game, 6), right_side, game.graph[np.triu_indices(7, 1)])
    return Check("With |P| = N - 1 the system returns G", error < TOLERANCE, f"error {error:.0e}")


def _coverage_fails() -> Check:
    game = random_game(7, 50)
    matrix = matrix_c1(game, 5)
    return Check(
        "Coverage fails, |P| = N - 2: a second graph fits despite full rank",
        rank(matrix) == matrix.shape[1] and is_witness(perturbed(game, (5, 6)), game, range(5)),
        f"rank {rank(matrix)} of {matrix.shape[1]}; G67 moved",
    )


def _rank_fails() -> Check:
    game = random_game(7, 50)
    game = game.with_actions(np.tile(game.actions[:, :2], 25))
    matrix = matrix_c1(game, 7)
    return Check(
        "Rank fails, two games repeated 25 times: a second graph fits though P is everyone",
        _null_vector_is_witness(game),
        f"rank {rank(matrix)} of {matrix.shape[1]}",
    )


def _twenty_users() -> Check:
    ranks = {games: rank(matrix_c1(random_game(20, games), 20)) for games in range(10, 16)}
    return Check(
        "N = 20 with P everyone needs K = 15, where counting equations says 10",
        [games for games, found in ranks.items() if found == 190] == [15],
        f"K = 10 to 15: ranks {', '.join(map(str, ranks.values()))} of 190",
    )


def _fourteen_games_never_suffice() -> Check:
    """For any A, with Z a basis of its left null space, every Δ = ZMZᵀ has ΔA = 0.

    K = 14 leaves Z at least 6 columns, so a symmetric M has 21 free entries. The zero diagonal of Δ
    is only 20 conditions, which leaves a non-zero Δ.
    """
    games = [random_game(20, 14, seed) for seed in range(5)]
    found = sum(_null_vector_is_witness(game) for game in games)
    return Check(
        "N = 20 and K = 14 leave a second graph",
        found == len(games),
        f"found in {found} of {len(games)} games",
    )


def _null_vector_is_witness(game: Game) -> bool:
    """Whether a step along a null vector, with all benefits kept, gives the same equilibrium."""
    n = len(game.graph)
    change = np.zeros((n, n))
    change[np.triu_indices(n, 1)] = 0.05 * null_space(matrix_c1(game, n)).sum(axis=1)
    graph = game.graph + change + change.T
    actions = np.linalg.solve(np.eye(n) - game.beta * graph, game.benefits)
    return is_witness(Game(graph, game.benefits, actions, game.beta), game, range(n))
