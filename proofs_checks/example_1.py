"""Example 1: three users, with the benefits of one or of two known (Appendix D)."""

from collections.abc import Iterator

import numpy as np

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


def matrices_d3(game: Game) -> tuple[np.ndarray, np.ndarray]:
    """A and A^aug of (D.3): user 1's equations in G12 and G13."""
    a1, a2, a3 = game.actions
    matrix = np.column_stack([-game.beta * a2, -game.beta * a3])
    return matrix, np.column_stack([matrix, game.benefits[0] - a1])


def checks() -> Iterator[Check]:
    yield _one_user_known()
    yield _third_pair_stays_free()
    yield _rank_fails()
    yield _two_users_known()


def _one_user_known() -> Check:
    game = random_game(3, 5)
    matrix, augmented = matrices_d3(game)
    error = solve_error(matrix, augmented[:, -1], game.weights([(0, 1), (0, 2)]))
    return Check(
        "(i) Both matrices of (D.3) have rank 2, and give G12 and G13",
        rank(matrix) == rank(augmented) == 2 and error < TOLERANCE,
        f"ranks {rank(matrix)} and {rank(augmented)}, error {error:.0e}",
    )


def _third_pair_stays_free() -> Check:
    games = [random_game(3, count) for count in (1, 2, 3, 10, 1000)]
    found = sum(is_witness(perturbed(game, (1, 2)), game, [0]) for game in games)
    return Check(
        "(i) G23 is not determined, from K = 1 to K = 1,000",
        found == len(games),
        f"a second graph in {found} of {len(games)} games",
    )


def _rank_fails() -> Check:
    game = random_game(3, 5)
    a1, a2, _ = game.actions
    game = game.with_actions(np.array([a1, a2, 2 * a2]))
    found, free = rank(matrices_d3(game)[0]), undetermined_pairs(game, [0])
    return Check(
        "(i) Rank fails, user 3 doubles user 2: no weight is determined",
        found == 1 and len(free) == 3,
        f"rank {found} of 2; {named(free)} free",
    )


def _two_users_known() -> Check:
    game = random_game(3, 3)
    matrix, pairs = reduced_system(game.actions, game.beta, [0, 1], [])
    error = solve_error(matrix, (game.actions - game.benefits)[:2].T.ravel(), game.weights(pairs))
    return Check(
        "(ii) With P = {1, 2} and K = 3, (D.4) returns all of G",
        rank(matrix) == 3 and error < TOLERANCE,
        f"rank {rank(matrix)} of 3, error {error:.0e}",
    )
