"""Theorem 2: for |P| < N − 1, G is determined iff P ∪ S is everyone and Ã^P has full column rank.

The proof is in Appendix C.1.2.
"""

from collections.abc import Iterator, Sequence
from itertools import product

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
    subsets,
    undetermined_pairs,
)


def right_side(game: Game, p: Sequence[int], s: Sequence[int]) -> np.ndarray:
    """c̃^P: a − b for each user in P, less the known pull of S on those who are also in S."""
    rows = game.actions - game.benefits
    for i in set(p) & set(s):
        rows[i] -= game.beta * sum(game.graph[i, j] * game.actions[j] for j in s)
    return rows[sorted(p)].T.ravel()


def checks() -> Iterator[Check]:
    yield _both_directions()
    yield _unknown_count()
    yield _recovery()
    yield _coverage_fails()
    yield _rank_fails()
    yield _needs_two_users_outside_p()


def _both_directions() -> Check:
    predicted, found = [], []
    for game in (random_game(5, games) for games in (1, 3, 5)):
        for p, s in product(subsets(5), repeat=2):
            if len(p) < 4:
                matrix, pairs = reduced_system(game.actions, game.beta, p, s)
                predicted.append(len({*p, *s}) == 5 and rank(matrix) == len(pairs))
                found.append(not undetermined_pairs(game, p, s))
    return Check(
        "G is determined iff P and S cover everyone and the rank is full (N = 5, all |P| < 4)",
        predicted == found and 0 < sum(found) < len(found),
        f"{len(found)} cases: {sum(predicted)} predicted, {sum(found)} determined",
    )


def _unknown_count() -> Check:
    """P = {1, …, p} and S = {t, …, s} share m users, as in the proof."""
    n = 7
    game = random_game(n, 1)
    cases = [(p, m, s) for p in range(n - 1) for m in range(p + 1) for s in range(p, n + 1)]
    equal = 0
    for p, m, s in cases:
        t = p - m + 1
        _, pairs = reduced_system(game.actions, game.beta, range(p), range(t - 1, s))
        equal += len(pairs) == (2 * n - t) * (t - 1) // 2 + m * (n - s)
    return Check(
        "There are (2N - t)(t - 1)/2 + m(N - s) unknowns",
        equal == len(cases),
        f"equal in {equal} of {len(cases)} cases",
    )


def _recovery() -> Check:
    game, p, s = random_game(8, 9), (0, 3, 4, 6), (1, 2, 3, 5, 6, 7)
    matrix, pairs = reduced_system(game.actions, game.beta, p, s)
    error = solve_error(matrix, right_side(game, p, s), game.weights(pairs))
    return Check(
        "With coverage the system returns every weight outside S",
        error < TOLERANCE,
        f"{len(pairs)} weights, error {error:.0e}",
    )


def _coverage_fails() -> Check:
    game, p, s = random_game(6, 50), (0, 1), (1, 2, 3, 4)
    matrix, pairs = reduced_system(game.actions, game.beta, p, s)
    free = undetermined_pairs(game, p, s)
    return Check(
        "Coverage fails, user 6 in neither set: a second graph fits despite full rank",
        rank(matrix) == len(pairs)
        and free == [(2, 5), (3, 5), (4, 5)]
        and all(is_witness(perturbed(game, pair), game, p, s) for pair in free),
        f"rank {rank(matrix)} of {len(pairs)}; {named(free)} free",
    )


def _rank_fails() -> Check:
    game, p, s = random_game(6, 50), (0, 1), (1, 2, 3, 4, 5)
    game = game.with_actions(game.actions[[0, 1, 2, 3, 4, 4]])
    free = undetermined_pairs(game, p, s)
    matrix, pairs = reduced_system(game.actions, game.beta, p, s)
    return Check(
        "Rank fails, users 5 and 6 act alike: G is not determined despite coverage",
        rank(matrix) < len(pairs) and free == [(0, 4), (0, 5)],
        f"rank {rank(matrix)} of {len(pairs)}; {named(free)} free",
    )


def _needs_two_users_outside_p() -> Check:
    free = undetermined_pairs(random_game(6, 8), range(5), (0, 1))
    return Check(
        "With |P| = N - 1, outside the theorem, G is determined without coverage",
        not free,
        f"{named(free)} free",
    )
