"""Estimates of every user's loss, with proved errors, in games that have no formula for it.

Let P be β times the peer weights, and a the equilibrium. Without user i, everyone's action falls by
some d. Its first part d¹, the response of i's own followers while all others stand still, is exact.
The rest, δ = d − d¹, is carried to the total by r = 1 + Pᵀ(Ar), where A marks those who play:

    loss = a_i + Σ_j (r_j − A_i r_i P_ij) d¹_j + σ·δ + kinks,    σ_j = w_j r_j − A_i r_i P_ij

Here w_j is the share of j's average that was i's, or 0 without row normalisation, and kinks come
from users who start or stop playing. The first two terms are the estimate, and the others are
bounded. With β ≥ 0 and no row normalisation neither is positive, so no loss is above its estimate.
"""

from functools import partial

import numpy as np
from scipy import sparse

from netgame.game.directed import linear_solver
from netgame.game.game import QuadraticGame

NOBODY_LEFT = 1e-12  # of a user's weights
_ROUNDING = 1e-10  # of a user's action


class Screen:
    """For a game's rules on the network `ties`, which is its own but for some removed users."""

    def __init__(self, game: QuadraticGame, ties: sparse.csr_array) -> None:
        self._game, self._influence = game, influence_of(game, ties)
        pulls = self._influence.tocoo()
        (self._follower, self._leader), self._pull = pulls.coords, pulls.data
        self._pull_back = np.zeros(0)
        if pulls.nnz:
            self._pull_back = self._influence[self._leader, self._follower]
        self._share = self._pull / game.beta if game.row_normalised else np.zeros(pulls.nnz)
        self._is_left_alone = self._share > 1 - NOBODY_LEFT
        self._share[self._is_left_alone] = 0
        self._degree = ties.sum(axis=1)[self._follower] * (1 - self._share)
        self._by_leader = partial(np.bincount, self._leader, minlength=ties.shape[0])

    def losses(self, benefits: np.ndarray, actions: np.ndarray, binds: bool) -> np.ndarray:
        """Each user's estimated loss in one game, and its error.

        `binds` is whether actions are cut at zero. Without it the game must be row-normalised.
        """
        game, follower, leader = self._game, self._follower, self._leader
        from_others = (self._influence @ actions)[follower] - self._pull * actions[leader]
        response = benefits[follower] + from_others / (1 - self._share)
        first = actions[follower] - (np.maximum(response, 0) if binds else response)
        plays = actions > 0 if binds else np.ones(len(actions), bool)
        reach = self._solve(self._influence.multiply(plays[:, None]), np.ones(len(actions)))
        returning = (plays * reach)[leader] * self._pull_back
        loss = actions + self._by_leader(first * (reach[follower] - returning))

        error, largest = np.zeros(len(actions)), np.zeros(len(actions))
        if game.row_normalised:
            # Rows still sum to |β| at most, which bounds each entry of δ.
            onward = abs(game.beta) / (1 - abs(game.beta))
            np.maximum.at(largest, leader, onward * np.abs(first))
            rescaled = self._share * reach[follower]
            error = largest * (self._by_leader(np.abs(rescaled)) + np.abs(game.beta * reach))
            if not game.directed:  # the weights are then symmetric in the norm of the degrees
                sigma = np.where(self._is_left_alone, 0, rescaled - returning)
                squares = map(self._by_leader, (sigma**2 / self._degree, first**2 * self._degree))
                error = np.minimum(error, onward * np.sqrt(np.multiply(*squares)))
        if binds:
            # A user's kink is at most the pull of d on them. Some users can never play.
            may_play = benefits > 0 if game.beta < 0 else plays | game.row_normalised
            sizes = abs(self._influence).multiply(may_play[:, None])
            kinks = self._solve(sizes, sizes.T @ np.abs(reach))[follower]
            error += self._by_leader(kinks * (np.abs(first) + self._share * largest[leader]))
        return np.array([loss, np.where(error > _ROUNDING * np.abs(actions), error, 0)])

    def _solve(self, influence: sparse.sparray, right: np.ndarray) -> np.ndarray:
        """(I − influenceᵀ)⁻¹ times a vector."""
        solve = linear_solver(influence.T.tocsr(), self._game.spectral_radius, dense=False)
        return solve(right[:, None])[:, 0]


def influence_of(game: QuadraticGame, ties: sparse.csr_array) -> sparse.csr_array:
    """β times the weights by which users respond, if the game is played on these ties."""
    sums = ties.sum(axis=1) if game.row_normalised else np.ones(ties.shape[0])
    influence = ties.copy()
    influence.data *= np.repeat(game.beta / np.where(sums > 0, sums, 1), np.diff(ties.indptr))
    influence.eliminate_zeros()
    return influence
