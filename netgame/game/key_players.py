"""Key players and key groups: whose removal loses the most activity."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd
from scipy import sparse

from netgame.data.ids import canonical_order, examples
from netgame.errors import InputError, TooLargeError, UnstableGameError, require_count
from netgame.feedback import Progress, log, no_progress
from netgame.game.directed import best_responses
from netgame.game.game import QuadraticGame, peer_weights
from netgame.game.inverse import DenseInverse, SparseInverse
from netgame.game.solvers import expected_steps, non_negative_actions
from netgame.limits import require_memory, row_blocks
from netgame.notebook import Shown, notebook_progress
from netgame.options import option, option_name

_DENSE_UP_TO = 1500  # users; from here the dense inverse costs more than bounds on its diagonal
_EXACT_LEADERS, _SPARE_SOLVES, _SURE_LEADERS = 100, 16, 10
_LARGEST_GROUP = 200
_MOST_TRIED = 5000  # calls for which every set is tried
_PASSES = 5  # of swaps, in a search
_MOST_REMOVALS = 2_000_000  # solved one by one in a search
_MOST_OPERATIONS = 2e12
_BLOCK_CELLS = 200_000  # fits the cache
_NOBODY_LEFT = 1e-12  # of a user's weights


def key_players(
    game: QuadraticGame, *, exact: bool = False, progress: Progress = notebook_progress
) -> pd.DataFrame:
    """Rank users by the total activity over all games that goes if the user is removed.

    The key player has the highest intercentrality (Ballester, Calvó-Armengol and Zenou 2006,
    Definition 2 and Theorem 3), here for any benefits and with M = (I − βG)⁻¹:

        loss_i = (Mb)_i (Mᵀ1)_i / M_ii

    Games in which a ≥ 0 may bind are solved again for each removal. In a row-normalised game users
    average over the friends who stay. In any other game of over 1,500 users, the hundred leading
    losses are solved for, and each of the rest is known to within its `error`, a proved bound.

    Args:
        game: The game.
        exact: Make every loss exact, which takes an N × N array.
        progress: Called with a task's name, the steps done and the steps in all. By default a
            notebook shows bars.

    Returns:
        Each `user` with their `loss`, largest first, and its `error`.

    Examples:
        >>> star = ng.QuadraticGame([[0, 1, 1], [1, 0, 0], [1, 0, 0]], [1, 1, 1], beta=0.5)
        >>> ng.key_players(star).loss.round(9).tolist()
        [8.0, 6.0, 6.0]
    """
    loss, error = _Removal(game, exact).with_each([], leaders=_EXACT_LEADERS, progress=progress)
    users = game.benefits.users
    order = canonical_order(users)
    order = order[np.argsort(-loss[order], kind="stable")]
    if (loss + error)[error > 0].max(initial=-np.inf) > loss[order[:_SURE_LEADERS]].min():
        log.warning(
            f"The errors leave the first {_SURE_LEADERS} places in doubt, as they do near "
            f"instability or among users who are alike. {option('exact', True)} settles them."
        )
    return pd.DataFrame({"user": users[order], "loss": loss[order], "error": error[order]})


@dataclass(frozen=True, eq=False, repr=False)
class KeyGroup(Shown):
    """The set of users whose removal loses the most activity, or the best that a search found.

    Attributes:
        users: Their ids.
        loss: The activity that goes with them.
        total: The activity with everyone.
        top_players_loss: The loss without as many of the users who rank highest alone.
        exact: Whether no set loses more.
        gap: At most how much more the best set loses; None if no bound is known.

    Examples:
        >>> ng.key_group(game, 2).exact
        True
    """

    users: tuple[str, ...]
    loss: float
    total: float
    top_players_loss: float
    exact: bool
    gap: float | None

    def to_frame(self) -> pd.DataFrame:
        """Each member as `user`, beside the whole group's loss as `group_loss`."""
        return pd.DataFrame({"user": self.users, "group_loss": self.loss})

    def __repr__(self) -> str:
        return (
            f"KeyGroup({examples(self.users, 10)}: a loss of {self.loss:.6g} of {self.total:.6g})"
        )


def key_group(
    game: QuadraticGame, size: int, *, exact: bool = False, progress: Progress = notebook_progress
) -> KeyGroup:
    """Find the users whose joint removal loses the most activity over all games.

    Every set is tried if there are few. Otherwise users are added greedily and then swapped.

    Args:
        game: The game.
        size: How many users to remove.
        exact: As in `key_players`. Above 1,500 users, trying every pair needs it.
        progress: Called with a task's name, the steps done and the steps in all. By default a
            notebook shows bars.

    Returns:
        The group, and how sure it is to be the best.

    Examples:
        >>> star = ng.QuadraticGame([[0, 1, 1], [1, 0, 0], [1, 0, 0]], [1, 1, 1], beta=0.5)
        >>> ng.key_group(star, 1)
        KeyGroup('0': a loss of 8 of 10)
    """
    require_count("group", size)
    users = game.benefits.users
    if size > (most := min(len(users) - 1, _LARGEST_GROUP)):
        raise InputError(
            f"A group of {size:,} of {len(users):,} users is too large. Use {most} or fewer."
        )
    removal = _Removal(game, exact)
    calls = math.comb(len(users), size)
    if removal.has_formula:  # which gives every choice of the last member at once
        calls = math.comb(len(users) - 1, size - 1)
    tries_all = size == 1 or (calls <= _MOST_TRIED and removal.is_dense)
    removals = calls if tries_all else len(users) * size * (1 + _PASSES)
    removal.require_affordable(removals)
    if not removal.has_formula and removals > _MOST_REMOVALS:
        raise TooLargeError(
            f"The search would solve up to {removals:,} games, past the limit of "
            f"{_MOST_REMOVALS:,}. Use a smaller {option_name('group')}."
        )
    alone, error = removal.with_each([], leaders=size)
    top = np.argsort(-alone, kind="stable")[:size].tolist()
    if size == 1:
        group, bound = top, float(np.max(alone + error, where=error > 0, initial=-math.inf))
    elif tries_all:
        group, bound = _best_of_all(removal, size), -math.inf
    else:
        group, bound = _greedy(removal, size, progress)
        group = _swapped(removal, max(group, top, key=removal.loss), progress)
    loss = removal.loss(group)
    gap = None
    if bound < math.inf:
        gap = bound - loss if bound - loss > 1e-12 * abs(loss) else 0.0
    chosen = users[group]
    ids = tuple(chosen[canonical_order(chosen)])
    return KeyGroup(ids, loss, removal.total, removal.loss(top), gap == 0, gap)


class _Removal:
    """The total activity that is lost when some users leave a game, with their ties.

    Games in which a ≥ 0 cannot bind are summed into one, whose losses follow from M = (I − βG)⁻¹.
    The others are solved again for each removal.
    """

    def __init__(self, game: QuadraticGame, exact: bool) -> None:
        table, self.game, self.users = game.benefits, game, len(game.graph.users)
        game.require_stable()
        if game.row_normalised and abs(game.beta) >= 1:
            raise UnstableGameError(
                "With |beta| of 1 or more, a removal can make a row-normalised game unstable. Use "
                "a smaller |beta|."
            )
        self._is_symmetric = not (game.row_normalised or game.directed)
        binding = np.zeros(table.shape[1], dtype=bool)
        if game.non_negative:
            lowest = np.min([block.min(axis=0) for _, block in table.blocks()], axis=0)
            binding = (lowest < 0) | (game.beta < 0)
        self._constrained = table.select(items=table.items[binding]) if binding.any() else None
        self._weights = sparse.csc_array(peer_weights(game))
        self._benefits = np.concatenate([rows @ ~binding for _, rows in table.blocks()])
        self.require_affordable(self.users)
        self.has_formula = self._constrained is None and not game.row_normalised
        self.is_dense = exact or not self.has_formula or self.users <= _DENSE_UP_TO
        self._inverse = self._invert()
        self._actions, self._reach = self._inverse.times(self._benefits), self._inverse.reach
        self._constrained_total = self._solved_again([])
        self.total = float(self._actions.sum()) + self._constrained_total
        # The loss then weighs the walks that meet the group, so no user adds more to a larger one.
        self.is_submodular = self.has_formula and game.beta >= 0 and self._benefits.min() >= 0

    def require_affordable(self, removals: int) -> None:
        """Refuse so many removals if games must be solved again for each."""
        games, radius = (
            self._constrained.shape[1] if self._constrained else 0,
            self.game.spectral_radius,
        )
        steps = expected_steps(radius) if self._is_symmetric else 30 / (1 - radius)
        operations = games * removals * steps * (2 * self._weights.nnz + 20 * self.users)
        if operations > _MOST_OPERATIONS:
            raise TooLargeError(
                f"With non-negative actions each of {games:,} games is solved again for each of "
                f"{removals:,} removals: about {operations:.1g} operations, past the limit of "
                f"{_MOST_OPERATIONS:.1g}. Keep fewer games, or leave out "
                f"{option('non_negative', True)}."
            )

    def loss(self, group: Sequence[int]) -> float:
        """What is lost without the users at these positions."""
        return self._linear_loss(group) + self._constrained_total - self._solved_again(group)

    def with_each(
        self,
        group: Sequence[int],
        first: int = 0,
        leaders: int = 1,
        progress: Progress = no_progress,
    ) -> tuple[np.ndarray, np.ndarray]:
        """The loss without `group` and one more user, for each from `first` on; otherwise −∞.

        Each loss's error comes second. It is 0 for so many `leaders`, unless many vie for a place.
        """
        group, losses, errors = list(group), np.full(self.users, -np.inf), np.zeros(self.users)
        others = np.setdiff1d(np.arange(first, self.users), group)
        if self.has_formula or self._is_symmetric:
            losses[others], errors[others] = self._intercentrality(group, others, leaders)
            if self._constrained is not None:
                losses[others] += self._constrained_total - self._side_by_side(
                    group, others, progress
                )
            return losses, errors
        for done, user in enumerate(others, 1):
            losses[user] = self.loss([*group, user])
            progress("Removing users", done, len(others))
        return losses, errors

    def _invert(self) -> DenseInverse | SparseInverse:
        influence = sparse.csr_array(self.game.beta * self._weights)
        if not self.is_dense:
            return SparseInverse(influence, self.game.spectral_radius, self._is_symmetric)
        way_out = f"Leave out {option('exact', True)}." if self.has_formula else "Keep fewer users."
        work = f"Finding the exact losses of {self.users:,} users"
        require_memory(16.0 * self.users**2, work, way_out)
        return DenseInverse(influence)

    def _intercentrality(
        self, group: list[int], others: np.ndarray, leaders: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Intercentrality (Mb)_i (Mᵀ1)_i / M_ii in the game without `group`, plus its own loss.

        The errors come second.
        """
        inverse = self._inverse
        into, out_of = inverse.columns(group), inverse.rows(group)
        core = np.linalg.inv(into[group])
        held, through = core @ self._actions[group], core @ out_of
        actions, reach = self._actions - into @ held, self._reach - self._reach[group] @ through
        products, lost = (actions * reach)[others], np.einsum("ig,gi->i", into, through)[others]

        def enclosed() -> tuple[np.ndarray, np.ndarray]:
            diagonal, error = inverse.diagonal[others] - lost, inverse.error[others]
            # In a stable game every M_ii is above 1/2.
            one, other = products / (diagonal + error), products / np.maximum(diagonal - error, 0.5)
            return (one + other) / 2, np.abs(one - other) / 2

        losses, errors = enclosed()
        if errors.any():
            last_place = np.sort(losses - errors)[-leaders:][0]
            vying = np.argsort(-losses - errors, kind="stable")[: leaders + _SPARE_SOLVES]
            inverse.settle(
                others[vying[(losses + errors >= last_place)[vying] & (errors > 0)[vying]]]
            )
            losses, errors = enclosed()
        return self._reach[group] @ held + losses, errors

    def _linear_loss(self, group: Sequence[int]) -> float:
        """The loss in the unconstrained games.

        A removal is a change in benefits that holds the group at zero, and that rescales the
        averages of those who respond to it.
        """
        changed, shares = np.array(group, np.intp), np.zeros(0)
        if self.game.row_normalised:
            gone, weights = np.zeros(self.users), self._weights
            for user in group:
                cells = slice(weights.indptr[user], weights.indptr[user + 1])
                gone[weights.indices[cells]] += weights.data[cells]
            gone[changed] = 0
            followers = np.flatnonzero((gone > 0) & (gone < 1 - _NOBODY_LEFT))
            changed, shares = np.r_[changed, followers], gone[followers]
        system, goal = self._inverse.among(changed), self._actions[changed]
        stay = np.arange(len(group), len(changed))
        system[stay, stay] -= 1 / shares
        goal[stay] -= self._benefits[changed[stay]]
        return float(self._reach[changed] @ np.linalg.solve(system, goal))

    def _solved_again(self, group: Sequence[int]) -> float:
        """The total activity in the constrained games, without the group."""
        if self._constrained is None:
            return 0.0
        game, stays = self.game, np.ones(self.users)
        stays[list(group)] = 0
        weights = game.graph.weights.copy()
        weights.data *= stays[weights.indices]
        sums = weights.sum(axis=1) if game.row_normalised else np.ones(self.users)
        pulls = game.beta * stays / np.where(sums > 0, sums, 1)
        weights.data *= np.repeat(pulls, np.diff(weights.indptr))
        benefits = self._constrained.to_numpy() * stays[:, None]
        if not self._is_symmetric:
            return float(best_responses(weights, benefits, non_negative=True).sum())
        return float(non_negative_actions(weights, game.spectral_radius, benefits).sum())

    def _side_by_side(self, group: list[int], others: np.ndarray, progress: Progress) -> np.ndarray:
        """`_solved_again` for the group and each other user, where all share symmetric weights."""
        assert self._constrained is not None
        influence, radius = self.game.beta * self.game.graph.weights, self.game.spectral_radius
        everyone, totals = np.arange(self.users)[:, None], np.zeros(len(others))
        stays = ~np.isin(everyone, group)
        for done, item in enumerate(self._constrained.items, 1):
            benefits = self._constrained.select(items=[item]).to_numpy()
            whole = non_negative_actions(influence, radius, benefits * stays, stays)
            totals += whole.sum()
            active = np.flatnonzero(whole[others])  # removing an idle user changes nothing
            for start, stop in row_blocks(len(active), self.users, _BLOCK_CELLS):
                playing = stays & (everyone != others[active[start:stop]])
                without = non_negative_actions(influence, radius, benefits * playing, playing)
                totals[active[start:stop]] -= (whole - without).sum(axis=0)
            progress("Removing users", done, self._constrained.shape[1])
        return totals


def _best_of_all(removal: _Removal, size: int) -> list[int]:
    best, most = [], -math.inf
    for start in combinations(range(removal.users - 1), size - 1):
        losses, _ = removal.with_each(start, first=start[-1] + 1)
        if losses.max() > most:
            best, most = [*start, int(losses.argmax())], losses.max()
    return best


def _greedy(removal: _Removal, size: int, progress: Progress) -> tuple[list[int], float]:
    """(a group, a bound on any group's loss: some set's loss plus its `size` largest gains)."""
    group: list[int] = []
    loss, bound = 0.0, removal.total if removal.is_submodular else math.inf
    while len(group) < size:
        losses, errors = removal.with_each(group)
        if removal.is_submodular:
            gains = np.sort(losses + errors - loss)[-size:].clip(0)
            bound = min(bound, loss + float(gains.sum()))
        group.append(int(losses.argmax()))
        loss = removal.loss(group) if errors[group[-1]] else float(losses.max())
        progress("Choosing the group", len(group), size)
    return group, bound


def _swapped(removal: _Removal, group: list[int], progress: Progress) -> list[int]:
    """The group, once no swap of a member for another user raises the loss."""
    for _ in range(_PASSES):
        before = list(group)
        for place in range(len(group)):
            losses, errors = removal.with_each(group[:place] + group[place + 1 :])
            best, own = int((losses - errors).argmax()), group[place]
            if losses[best] - losses[own] > errors[best] + errors[own] + 1e-12 * abs(losses[best]):
                group[place] = best
            progress("Trying swaps", place + 1, len(group))
        if group == before:
            break
    return group
