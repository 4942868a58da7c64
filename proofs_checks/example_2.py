"""Example 2: six users, P = {1, 2}, and S = {2, …, 6} in (i) or {2, 3, 4} in (ii) (Appendix D)."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import structural_rank

from proofs_checks.check import Check
from proofs_checks.explicit import reduced_system
from proofs_checks.small_games import (
    TOLERANCE,
    Game,
    is_witness,
    named,
    perturbed,
    random_game,
    rank,
    solve_error,
    undetermined_pairs,
)
from proofs_checks.theorem_2 import right_side

P, S_COVERING, S_PARTIAL = (0, 1), (1, 2, 3, 4, 5), (1, 2, 3)
OUT_OF_REACH = [(2, 4), (2, 5), (3, 4), (3, 5), (4, 5)]  # the paper's E^not


def matrix_d5(game: Game) -> np.ndarray:
    """The columns are G12, G13, G14, G15 and G16."""
    rows = []
    for a1, a2, a3, a4, a5, a6 in game.actions.T:
        rows.append([a2, a3, a4, a5, a6])
        rows.append([a1, 0, 0, 0, 0])
    return game.beta * np.array(rows)


def matrix_d7(game: Game) -> np.ndarray:
    """The columns are those of (D.5), then G25 and G26."""
    rows = []
    for a1, a2, a3, a4, a5, a6 in game.actions.T:
        rows.append([a2, a3, a4, a5, a6, 0, 0])
        rows.append([a1, 0, 0, 0, 0, a5, a6])
    return game.beta * np.array(rows)


def matrix_d9(game: Game) -> np.ndarray:
    """The columns are G35, G36, G45, G46 and G56, then the benefits of users 3 to 6 by game."""
    rows = []
    for _, _, a3, a4, a5, a6 in game.actions.T:
        rows.append([a5, a6, 0, 0, 0])
        rows.append([0, 0, a5, a6, 0])
        rows.append([a3, 0, a4, 0, a6])
        rows.append([0, a3, 0, a4, a5])
    return np.hstack([game.beta * np.array(rows), np.eye(len(rows))])


def checks() -> Iterator[Check]:
    yield _printed_matrices()
    yield _three_games_fail()
    yield _three_games_fail_for_any_data()
    yield _four_games_suffice()
    yield _partial_subgraph()
    yield _remaining_equations()
    yield _coverage_fails()


def _printed_matrices() -> Check:
    game = random_game(6, 4)
    equal = sum(
        np.array_equal(printed(game), reduced_system(game.actions, game.beta, P, s)[0])
        for printed, s in [(matrix_d5, S_COVERING), (matrix_d7, S_PARTIAL)]
    )
    return Check("(D.5) and (D.7) are Theorem 2's system", equal == 2, f"{equal} of 2 equal")


def _three_games_fail() -> Check:
    game = random_game(6, 3)
    found, free = rank(matrix_d5(game)), undetermined_pairs(game, P, S_COVERING)
    return Check(
        "(i) Rank fails at K = 3, the paper's bound: G is not determined",
        found == 4 and free == [(0, 2), (0, 3), (0, 4), (0, 5)],
        f"rank {found} of 5; {named(free)} free",
    )


def _three_games_fail_for_any_data() -> Check:
    """User 2's rows all lie along G12, so the rank is at most K + 1.

    The structural rank is the largest rank of any matrix with the same pattern of zeros.
    """
    pattern = matrix_d5(replace(random_game(6, 3), actions=np.ones((6, 3))))
    bound = int(structural_rank(csr_array(pattern)))
    return Check("(i) No data give rank 5 at K = 3", bound == 4, f"structural rank {bound}")


def _four_games_suffice() -> Check:
    game = random_game(6, 4)
    matrix = matrix_d5(game)
    error = solve_error(matrix, right_side(game, P, S_COVERING), game.graph[0, 1:])
    return Check(
        "(i) K = 4 determines G",
        rank(matrix) == 5 and error < TOLERANCE and not undetermined_pairs(game, P, S_COVERING),
        f"rank {rank(matrix)} of 5, error {error:.0e}",
    )


def _partial_subgraph() -> Check:
    game = random_game(6, 4)
    ranks = rank(matrix_d7(random_game(6, 3))), rank(matrix_d7(game))
    truth = np.concatenate([game.graph[0, 1:], game.graph[1, 4:]])
    error = solve_error(matrix_d7(game), right_side(game, P, S_PARTIAL), truth)
    return Check(
        "(ii) (D.7) reaches rank 7 at K = 4, and gives seven weights",
        ranks == (6, 7) and error < TOLERANCE,
        f"K = 3 and 4: ranks {ranks[0]} and {ranks[1]}, error {error:.0e}",
    )


def _remaining_equations() -> Check:
    game = random_game(6, 4)
    matrix = matrix_d9(game)
    settled = game.graph.copy()
    for pair in OUT_OF_REACH:
        settled[pair] = settled[pair[::-1]] = 0
    d10 = (game.actions - game.beta * settled @ game.actions)[2:].T.ravel()
    truth = np.concatenate([game.weights(OUT_OF_REACH), game.benefits[2:].T.ravel()])
    nullity = matrix.shape[1] - rank(matrix)
    return Check(
        "(ii) The true game solves (D.9) and (D.10), which leave five directions free",
        nullity == 5 and bool(np.abs(matrix @ truth - d10).max() < TOLERANCE),
        f"nullity {nullity}",
    )


def _coverage_fails() -> Check:
    game = random_game(6, 50)
    free = undetermined_pairs(game, P, S_PARTIAL)
    return Check(
        "(ii) Coverage fails: at K = 50 each of five pairs still has a second graph",
        free == OUT_OF_REACH
        and all(is_witness(perturbed(game, pair), game, P, S_PARTIAL) for pair in free),
        f"{named(free)} free",
    )
