"""What an observer gains from knowing that no weight is negative: pinned pairs, and ranges."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from netgame.data.arrays import Frame, as_pandas, is_frame
from netgame.data.ids import as_text
from netgame.errors import InputError
from netgame.feedback import Progress, log
from netgame.identify.censored_recovery import CensoredRecovery
from netgame.identify.cone import ACCURACY
from netgame.identify.open_pairs import OpenPairs
from netgame.identify.pairs import KNOWN
from netgame.identify.polytope import censored_ranges
from netgame.identify.programs import CHECK_INPUT, extremes
from netgame.identify.recover import Recovery
from netgame.notebook import notebook_progress

MAX_JOINT_CELLS = 1_500_000  # equations × open pairs for which all rows are also solved together


@dataclass(frozen=True, eq=False, repr=False)
class NonnegativeRecovery:
    """The pairs that rank leaves undetermined, after using G ≥ 0. Matrices are N × N.

    A pair that is not pinned is not thereby hidden: its estimate may still be right.
    When no non-negative graph fits, `reason` says so and nothing is pinned or estimated.
    """

    users: pd.Index
    weights: np.ndarray  # exact where known, determined or pinned; NaN where nothing can be said
    pinned: np.ndarray  # undetermined by rank, but the same in every non-negative solution
    estimated: np.ndarray  # not certified: the weight is a non-negative least-squares estimate
    estimates_fit: bool  # whether `weights`, estimates included, reproduce the actions
    uncovered_pairs: int  # in no equation, so G ≥ 0 adds nothing
    joint: bool  # whether every remaining pair was also examined with all rows together
    tolerance: float  # non-negative solutions differ by at most this on a pinned pair
    reason: str | None

    @property
    def estimated_ties(self) -> int:
        """How many of the estimated pairs are estimated to be ties."""
        return int((self.weights[self.estimated] > self.tolerance).sum()) // 2

    @property
    def pinned_pairs(self) -> int:
        """How many pairs G ≥ 0 pins, at zero or above."""
        return int(self.pinned.sum()) // 2

    @property
    def pinned_ties(self) -> int:
        """How many of the pinned pairs are ties."""
        return int((self.weights[self.pinned] > self.tolerance).sum()) // 2

    @property
    def estimated_pairs(self) -> int:
        """How many pairs have only an estimate."""
        return int(self.estimated.sum()) // 2

    def to_frame(self) -> pd.DataFrame:
        """The pinned and estimated pairs: user_a, user_b, weight, certified. Zeros are listed."""
        i, j = np.nonzero(np.triu(self.pinned | self.estimated))
        ends = {"user_a": self.users[i], "user_b": self.users[j]}
        return pd.DataFrame({**ends, "weight": self.weights[i, j], "certified": self.pinned[i, j]})

    def summary(self) -> dict[str, Any]:
        """The counts, as plain values. `certified` means that no pair at all is left open."""
        return {
            "certified": not (self.reason or self.estimated_pairs or self.uncovered_pairs),
            "pinned_pairs": self.pinned_pairs,
            "pinned_ties": self.pinned_ties,
            "estimated_pairs": self.estimated_pairs,
            "estimated_ties": self.estimated_ties,
            "estimates_fit": self.estimates_fit,
            "uncovered_pairs": self.uncovered_pairs,
            "joint": self.joint,
            "tolerance": self.tolerance,
            "reason": self.reason,
        }

    def __repr__(self) -> str:
        counts = f"{self.pinned_pairs:,} pairs pinned, {self.estimated_pairs:,} estimated"
        return f"NonnegativeRecovery({self.reason or counts})"


def recover_non_negative(
    recovery: Recovery | CensoredRecovery, *, progress: Progress = notebook_progress
) -> NonnegativeRecovery | CensoredRecovery:
    """Pin the undetermined pairs that have one value in every graph with G ≥ 0.

    Each row is solved by non-negative least squares, and an entry is pinned only with a
    certificate. Pinned entries pass to other rows by symmetry until nothing changes. If what is
    left has at most 1.5 million equations × pairs, it is then solved as one problem; otherwise
    `joint` is false, an observer may pin more, and a conflict between rows may go unnoticed.

    The rest is estimated, passing on each row that fewer ties than equations fit exactly. On a
    sparse graph these estimates are often all right although nothing is pinned.

    A `CensoredRecovery` uses its inequalities too, and gives another of its kind, in which the
    pinned pairs are determined. It has no estimates.

    Args:
        recovery: From `recover_weights`.
        progress: Called with a task's name, the steps done and the steps in all.

    Returns:
        The `weights`, with the masks `pinned` and `estimated`. Its `to_frame` lists those pairs.

    Raises:
        TooLargeError: The rows' open entries × the actions' rank squared exceeds 1e10.

    Examples:
        >>> short = ng.simulate_game(12, 7, seed=0)
        >>> played = ng.solve_game(short).actions
        >>> found = ng.recover_weights(played, beta=short.beta, benefits=short.benefits)
        >>> ng.recover_non_negative(found).pinned_pairs > 0
        True
    """
    if isinstance(recovery, CensoredRecovery):
        return recovery.under_sign(progress)
    state = OpenPairs.of(recovery)
    was_open = state.open.copy()
    state.pin_rows(progress)
    joint = not state.conflict and state.size()[0] * len(state.pairs()[0]) <= MAX_JOINT_CELLS
    if joint and state.open.any():
        state.pin_jointly()
    fits = state.conflict is None
    weights = _best_weights(state, joint, progress)
    estimates_fit = fits and state.misfit(weights) <= ACCURACY
    weights *= state.unit
    weights[state.uncovered | (not fits)] = np.nan
    return NonnegativeRecovery(
        users=recovery.identification.users,
        weights=weights,
        pinned=was_open & ~state.open & fits,
        estimated=state.open & fits,
        estimates_fit=estimates_fit,
        uncovered_pairs=int(state.uncovered.sum()) // 2,
        joint=joint,
        tolerance=ACCURACY * state.unit,
        reason=state.conflict,
    )


def feasible_ranges(
    recovery: Recovery | CensoredRecovery,
    pairs: Iterable[Sequence[Hashable]] | Frame,
    *,
    progress: Progress = notebook_progress,
) -> pd.DataFrame:
    """Find each pair's range over the non-negative graphs that fit.

    A wide range does not hide a tie from statistical inference. Stability, ρ(βG) < 1, is not
    imposed: an observer who uses it can narrow these ranges.

    Known, determined and uncovered pairs need no solver. Every other pair that its rows do not pin
    takes two linear programs.

    A `CensoredRecovery` uses its inequalities too. It is never too large: a further column, exact,
    is false where the true range is only known to lie inside the one given.

    Args:
        recovery: From `recover_weights`.
        pairs: Pairs of ids, or a frame whose first two columns hold them.
        progress: Called with a task's name, the steps done and the steps in all.

    Returns:
        The columns user_a, user_b, low and high. A `low` above zero proves a tie, and `high` is inf
            where the weight has no upper bound.

    Raises:
        TooLargeError: A linear program would have over 100,000 coefficients.

    Examples:
        >>> some = game.benefits.select(users=actions.users[:6])
        >>> found = ng.recover_weights(actions, beta=game.beta, benefits=some)
        >>> ng.feasible_ranges(found, [actions.users[-2:]]).values.tolist()
        [['10', '11', 0.0, inf]]
    """
    users = recovery.identification.users
    first, second = _positions(pairs, users)
    ends = {"user_a": users[first], "user_b": users[second]}
    if isinstance(recovery, CensoredRecovery):
        signed = recovery.under_sign(progress)
        if signed.conflict:
            raise InputError(f"{signed.conflict} {CHECK_INPUT}")
        return pd.DataFrame(ends | censored_ranges(signed, first, second, progress))
    state = OpenPairs.of(recovery)
    if state.open[first, second].any():
        state.pin_rows(progress)
    if state.conflict:
        raise InputError(f"{state.conflict} {CHECK_INPUT}")
    low = state.weights[first, second]
    high = np.where(state.uncovered[first, second], np.inf, low)
    if len(asked := np.flatnonzero(state.open[first, second])):
        state.require_small("Finding a pair's range", "Keep fewer items, or give fewer benefits.")
        rules, open_ends = dict(zip(("A_eq", "b_eq"), state.system(), strict=True)), state.pairs()
        for done, pair in enumerate(asked, 1):
            is_chosen = np.isin(open_ends, (first[pair], second[pair])).sum(axis=0) == 2
            low[pair], high[pair] = extremes(rules, is_chosen)
            progress("Finding ranges", done, len(asked))
    if not recovery.identification.precision.is_exact:
        log.warning("The ranges are widened by the table's error, which is only approximate.")
        is_given = recovery.identification.status_matrix()[first, second] == KNOWN
        slack = recovery.errors[first, second] / state.unit
        slack = np.where(is_given | (slack > 0), slack, state.noise)
        low, high = np.maximum(low - slack, 0), high + slack
    return pd.DataFrame({**ends, "low": low * state.unit, "high": high * state.unit})


def _best_weights(state: OpenPairs, joint: bool, progress: Progress) -> np.ndarray:
    """Closed pairs as they are, sparse exact fits next, and least squares for the rest."""
    guess = state.guessed(progress)
    if joint and guess.open.any() and not guess.conflict:
        guess.pin_jointly()
    rows_seen = state.has_benefits[:, None].astype(np.int8) + state.has_benefits
    estimates = (guess.estimates + guess.estimates.T) / np.maximum(rows_seen, 1)
    return np.where(guess.open, estimates, guess.weights)


def _positions(pairs: Any, users: pd.Index) -> tuple[np.ndarray, np.ndarray]:
    listed = list(as_pandas(pairs).iloc[:, :2].to_numpy() if is_frame(pairs) else pairs)
    for pair in listed:
        if isinstance(pair, str) or not hasattr(pair, "__len__") or len(pair) != 2:
            raise InputError(f"{pair!r} is not a pair. Give a list such as [('ann', 'bob')].")
    ids = as_text([user for pair in listed for user in pair], "user")
    positions = users.get_indexer(ids)
    if (positions < 0).any():
        unknown = str(ids[np.argmin(positions)])
        raise InputError(f"User {unknown!r} is not in the actions. Use the ids of that table.")
    first, second = positions[0::2], positions[1::2]
    if (same := first == second).any():
        raise InputError(f"User {users[first[same][0]]!r} is paired with themselves. Give two ids.")
    return first, second
