"""Key players and key groups: whose removal loses the most activity."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd
from scipy import sparse

from netgame.data.graph import DirectedGraph, GraphLike
from netgame.data.ids import canonical_order, examples
from netgame.data.table import Actions
from netgame.errors import InputError, TooLargeError, UnstableGameError, require_count
from netgame.feedback import Progress, log, no_progress
from netgame.game.directed import best_responses, linear_solver
from netgame.game.game import QuadraticGame, peer_weights
from netgame.game.inverse import DenseInverse, SparseInverse
from netgame.game.screening import NOBODY_LEFT, Screen, influence_of
from netgame.game.solvers import expected_steps, non_negative_actions
from netgame.io.given import given_graph
from netgame.limits import require_memory
from netgame.notebook import Shown, notebook_progress
from netgame.options import option, option_name

_DENSE_UP_TO = 1500  # users; from here the dense inverse costs more than bounds on its diagonal
_EXACT_LEADERS, _SPARE_SOLVES, _SURE_LEADERS = 100, 16, 10
_LARGEST_GROUP = 200
_MOST_TRIED = 5000  # calls for which every set is tried
_PASSES = 5  # of swaps, in a search
_MOST_OPERATIONS = 2e12
_FEW_OPERATIONS = 5e9  # that a ranking may spend on removals beyond those of its leaders
_STEP_OVERHEAD = 20_000  # operations that take as long as Python's part of a step
_DENSE_REMOVAL = 1e6  # likewise, for a removal from a row-normalised game's dense inverse
_MOMENTUM_FROM = 0.9  # the radius above which best responses alone are slower


def key_players(
    game: "QuadraticGame | GraphLike | DirectedGraph",
    *,
    beta: float | None = None,
    exact: bool = False,
    progress: Progress = notebook_progress,
) -> pd.DataFrame:
    """Rank users by the total activity over all games that goes if the user is removed.

    The key player has the highest intercentrality (Ballester, Calvó-Armengol and Zenou 2006,
    Definition 2 and Theorem 3), here for any benefits and with M = (I − βG)⁻¹:

        loss_i = (Mb)_i (Mᵀ1)_i / M_ii

    In a row-normalised game users average over the friends who stay, and games in which a ≥ 0 may
    bind are solved again. In a large game only the leading losses are solved for: a hundred, or ten
    with non-negative actions. Each of the rest is known to within its `error`, a proved bound.

    Args:
        game: The game, or a graph alone, on which every user then has the benefit 1.
        beta: The peer effect, for a graph alone.
        exact: Make every loss exact, which takes an N × N array, or a solve for each user.
        progress: Called with a task's name, the steps done and the steps in all.

    Returns:
        Each `user` with their `loss`, largest first, and its `error`.

    Examples:
        >>> star = [[0, 1, 1], [1, 0, 0], [1, 0, 0]]
        >>> ng.key_players(star, beta=0.5).loss.round(9).tolist()
        [8.0, 6.0, 6.0]
    """
    game = _as_game(game, beta)
    removal = _Removal(game, exact)
    loss, error = removal.ranked(progress)
    users = game.benefits.users
    order = canonical_order(users)
    order = order[np.argsort(-loss[order], kind="stable")]
    if removal.most_in_doubt(loss, error) > loss[order[:_SURE_LEADERS]].min():
        log.warning(
            f"The errors leave the first {_SURE_LEADERS} places in doubt, as they do with a strong "
            f"peer effect or among users who are alike. {option('exact', True)} settles them."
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
    game: "QuadraticGame | GraphLike | DirectedGraph",
    size: int,
    *,
    beta: float | None = None,
    exact: bool = False,
    progress: Progress = notebook_progress,
) -> KeyGroup:
    """Find the users whose joint removal loses the most activity over all games.

    Every set is tried if there are few. Otherwise users are added greedily and then swapped.

    Args:
        game: The game, or a graph alone, as in `key_players`.
        size: How many users to remove.
        beta: The peer effect, for a graph alone.
        exact: As in `key_players`. Above 1,500 users, trying every pair needs it.
        progress: Called with a task's name, the steps done and the steps in all.

    Returns:
        The group, and how sure it is to be the best.

    Examples:
        >>> star = ng.QuadraticGame([[0, 1, 1], [1, 0, 0], [1, 0, 0]], [1, 1, 1], beta=0.5)
        >>> ng.key_group(star, 1)
        KeyGroup('0': a loss of 8 of 10)
    """
    require_count("group", size)
    game = _as_game(game, beta)
    users = game.benefits.users
    if size > (most := min(len(users) - 1, _LARGEST_GROUP)):
        raise InputError(
            f"A group of {size:,} of {len(users):,} users is too large. Use {most} or fewer."
        )
    removal = _Removal(game, exact)
    calls = math.comb(len(users), size)
    if removal.has_formula:  # which gives every choice of the last member at once
        calls = math.comb(len(users) - 1, size - 1)
    tries_all = size == 1 or (
        calls <= _MOST_TRIED and (removal.is_dense or not removal.has_formula)
    )
    if size > 1 and not removal.has_formula:
        each_time = len(users) if exact or removal.is_dense else 1 + _SPARE_SOLVES
        removal.require_affordable(calls if tries_all else each_time * size * (1 + _PASSES))
    alone, error = removal.ranked(progress, size)
    top = np.argsort(-alone, kind="stable")[:size].tolist()
    if size == 1:
        group, bound = top, removal.most_in_doubt(alone, error)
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


def with_equal_benefits(graph: "GraphLike | DirectedGraph", beta: float) -> QuadraticGame:
    """The game of the classic key player, who is found from positions in the network alone."""
    if not isinstance(graph, DirectedGraph):
        graph = given_graph(graph, symmetrise=None)
    log.info(
        "No benefits were given, so every user is assumed to have the benefit 1, as in Ballester, "
        "Calvó-Armengol and Zenou (2006). The losses reflect only positions in the network."
    )
    ones = Actions(np.ones((len(graph.users), 1)), graph.users, positional=graph.positional)
    return QuadraticGame(graph, ones, beta, assumed={"benefits": "1 for every user"})


def _as_game(
    game: "QuadraticGame | GraphLike | DirectedGraph", beta: float | None
) -> QuadraticGame:
    if isinstance(game, QuadraticGame) and beta is None:
        return game
    if isinstance(game, QuadraticGame) or beta is None:
        raise InputError("Give either a game, which has its own beta, or a graph with beta=.")
    return with_equal_benefits(game, beta)


class _Removal:
    """The total activity that is lost when some users leave a game, with their ties.

    Games in which a ≥ 0 cannot bind are summed into one. If that leaves no other, losses follow
    from M = (I − βG)⁻¹, except in a large row-normalised game. Otherwise users are screened, and
    the games are solved again without each of the most promising.
    """

    def __init__(self, game: QuadraticGame, exact: bool) -> None:
        table, self.game, self.users = game.benefits, game, len(game.graph.users)
        game.require_stable()
        if game.row_normalised and abs(game.beta) >= 1:
            raise UnstableGameError(
                "With |beta| of 1 or more, a removal can make a row-normalised game unstable. Use "
                "a smaller |beta|."
            )
        binding = np.zeros(table.shape[1], dtype=bool)
        if game.non_negative:
            lowest = np.min([block.min(axis=0) for _, block in table.blocks()], axis=0)
            binding = (lowest < 0) | (game.beta < 0)
        self._exact, self._binds, self._games = exact, bool(binding.any()), 1 + binding.sum()
        self._radius = abs(game.beta) if game.row_normalised else game.spectral_radius
        self._benefits = np.concatenate([rows @ ~binding for _, rows in table.blocks()])
        self.has_formula = not (self._binds or game.row_normalised)
        self.is_dense = not self._binds and (exact or self.users <= _DENSE_UP_TO)
        # The loss then weighs the walks that meet the group, so no user adds more to a larger one.
        self.is_submodular = self.has_formula and game.beta >= 0 and self._benefits.min() >= 0
        # Whether an estimate can be too low. `screening` says why it sometimes cannot.
        self._errs_low = not self._binds or game.beta < 0 or game.row_normalised
        if self.has_formula or self.is_dense:
            self._weights = sparse.csc_array(peer_weights(game))
            self._inverse = self._invert()
            self._actions, self._reach = self._inverse.times(self._benefits), self._inverse.reach
        else:
            self.require_affordable(self.users if exact else _SURE_LEADERS + _SPARE_SOLVES)
            others = [table.select(items=table.items[binding]).to_numpy()] if self._binds else []
            self._benefits = np.column_stack([self._benefits, *others])
            self._actions = self._played([], self._benefits)
        self.total = float(self._actions.sum())

    def require_affordable(self, removals: int) -> None:
        """Refuse to solve the games again so many times, if it would take too long."""
        if (operations := self._operations(removals)) > _MOST_OPERATIONS:
            raise TooLargeError(
                f"The game would be solved again for each of {removals:,} removals: about "
                f"{operations:.1g} operations, past the limit of {_MOST_OPERATIONS:.1g}. Keep "
                f"fewer games, or leave out {option('exact', True)}, "
                f"{option('non_negative', True)} or {option_name('group')}."
            )

    def loss(self, group: Sequence[int]) -> float:
        """What is lost without the users at these positions."""
        if self.has_formula or self.is_dense:
            return self._linear_loss(group)
        # Removing idle users changes nothing, unless they count in an average.
        games = self._actions[list(group)].any(axis=0) | self.game.row_normalised
        before = self._actions[:, games]
        return float((before - self._played(group, self._benefits[:, games], before)).sum())

    def ranked(self, progress: Progress, leaders: int = 0) -> tuple[np.ndarray, np.ndarray]:
        """Each user's own loss and its error. All are exact where that costs little."""
        leaders = leaders or (_SURE_LEADERS if self._binds else _EXACT_LEADERS)
        cheap = 0 if self.has_formula else int(_FEW_OPERATIONS / self._operations(1))
        return self.with_each([], 0, leaders, max(_SPARE_SOLVES, cheap), progress)

    def most_in_doubt(self, losses: np.ndarray, errors: np.ndarray) -> float:
        """The most that any loss with an error can be."""
        return float(np.max(losses + self._errs_low * errors, where=errors > 0, initial=-np.inf))

    def with_each(
        self,
        group: Sequence[int],
        first: int = 0,
        leaders: int = 1,
        spare: int = _SPARE_SOLVES,
        progress: Progress = no_progress,
    ) -> tuple[np.ndarray, np.ndarray]:
        """The loss without `group` and one more user, for each from `first` on; otherwise −∞.

        Each loss's error comes second. It is 0 for so many `leaders`, unless more than `spare`
        others vie for a place.
        """
        group, losses, errors = list(group), np.full(self.users, -np.inf), np.zeros(self.users)
        others = np.setdiff1d(np.arange(first, self.users), group)
        if self.has_formula:
            losses[others], errors[others] = self._intercentrality(group, others, leaders, spare)
            return losses, errors

        def settle(users: np.ndarray) -> None:
            for done, user in enumerate(users, 1):
                losses[user], errors[user] = self.loss([*group, user]), 0
                progress("Removing users", done, len(users))

        if self._exact or self.is_dense or leaders + spare >= len(others):
            settle(others)
        else:
            losses[others], errors[others] = self._screened(group, progress)[:, others]
            best = np.argsort(-losses, kind="stable")[:leaders]
            settle(best[errors[best] > 0])
            settle(self._vying(losses, errors, leaders)[:spare])
        return losses, errors

    def _operations(self, removals: int) -> float:
        radius, ties = self._radius, self.game.graph.weights.nnz
        steps = 30 / (1 - radius) if self.game.directed else expected_steps(radius)
        each_step = self._games * (2 * ties + 20 * self.users) + _STEP_OVERHEAD
        return float(removals * (_DENSE_REMOVAL if self.is_dense else steps * each_step))

    def _invert(self) -> DenseInverse | SparseInverse:
        influence = sparse.csr_array(self.game.beta * self._weights)
        if not self.is_dense:
            return SparseInverse(influence, self._radius, not self.game.directed)
        work = f"Finding the exact losses of {self.users:,} users"
        require_memory(16.0 * self.users**2, work, f"Leave out {option('exact', True)}.")
        return DenseInverse(influence)

    def _intercentrality(
        self, group: list[int], others: np.ndarray, leaders: int, spare: int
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
            inverse.settle(others[self._vying(losses, errors, leaders)[: leaders + spare]])
            losses, errors = enclosed()
        return self._reach[group] @ held + losses, errors

    def _linear_loss(self, group: Sequence[int]) -> float:
        """The loss, from the inverse.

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
            followers = np.flatnonzero((gone > 0) & (gone < 1 - NOBODY_LEFT))
            changed, shares = np.r_[changed, followers], gone[followers]
        system, goal = self._inverse.among(changed), self._actions[changed]
        stay = np.arange(len(group), len(changed))
        system[stay, stay] -= 1 / shares
        goal[stay] -= self._benefits[changed[stay]]
        return float(self._reach[changed] @ np.linalg.solve(system, goal))

    def _screened(self, group: list[int], progress: Progress) -> np.ndarray:
        """Estimates of the loss without `group` and each user, and their errors."""
        actions = self._played(group, self._benefits, self._actions) if group else self._actions
        screen, found = Screen(self.game, self._ties_without(group)), np.zeros((2, self.users))
        for game, columns in enumerate(zip(self._benefits.T, actions.T, strict=True)):
            found += screen.losses(*columns, self._binds)
            progress("Screening users", game + 1, self._games)
        found[0] += self.total - actions.sum()
        return found

    def _played(
        self, group: Sequence[int], benefits: np.ndarray, start: np.ndarray | None = None
    ) -> np.ndarray:
        """The equilibrium without the group."""
        influence, benefits = influence_of(self.game, self._ties_without(group)), benefits.copy()
        benefits[list(group)] = 0
        if not self._binds:
            return linear_solver(influence, self._radius, dense=False)(benefits)
        if self.game.directed or self._radius <= _MOMENTUM_FROM:
            return best_responses(influence, benefits, non_negative=True, start=start)
        return non_negative_actions(influence, self._radius, benefits)

    def _ties_without(self, group: Sequence[int]) -> sparse.csr_array:
        ties, stays = self.game.graph.weights.copy(), np.ones(self.users)
        stays[list(group)] = 0
        ties.data *= stays[ties.indices] * np.repeat(stays, np.diff(ties.indptr))
        return ties

    def _vying(self, losses: np.ndarray, errors: np.ndarray, leaders: int) -> np.ndarray:
        """Those whose loss is not exact and may be among so many leaders, the likeliest first."""
        highest = losses + self._errs_low * errors
        order, last_place = np.argsort(-highest, kind="stable"), np.sort(losses - errors)[-leaders:]
        return order[((highest >= last_place[0]) & (errors > 0))[order]]


def _best_of_all(removal: _Removal, size: int) -> list[int]:
    best, most = [], -math.inf
    for start in combinations(range(removal.users - 1), size - 1):
        losses, _ = removal.with_each(start, first=start[-1] + 1, spare=removal.users)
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
