"""Whether the actions determine the network: Theorems 1 and 2 of the paper (Appendix C.1).

An observer sees the actions A of N users in K games. They know the benefits of the users in P, and
every weight among the users in S. The equilibrium (I − βG)A = B, the paper's Eqn. (8), gives them

    β Σ_j G_ij a_jk = a_ik − b_ik        for each user i in P and each game k

With the known weights moved to the right, this is the *reduced system* Ã x̃ = c̃. Its unknowns x̃ are
the weights of the pairs that touch P and are not inside S. `failed_conditions` states the theorems,
and `null_space` finds the rank of Ã without building it.

The theorems take every cell for an action. `censored` gives the verdict where an absent one is not.
"""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from netgame.data.table import Actions, TableLike
from netgame.identify.censored import CensoredIdentification, censored_verdict
from netgame.identify.censored_system import Cells, has_absent_cells
from netgame.identify.null_space import (
    EPS,
    EveryPairMoves,
    Margin,
    NullSpace,
    ReducedSystem,
    Rows,
    null_space,
)
from netgame.identify.pairs import PairStatuses, SetSizes, user_mask
from netgame.identify.precision import Precision, ReleaseCard, stated_noise
from netgame.io.given import given_table
from netgame.notebook import Shown

ASSUMPTION = "An absent cell is an action of exactly zero, so every cell gives an equation."
NOT_SAFE = (
    "Undetermined does not mean safe: non-negative weights can fix pairs that rank leaves open, "
    "and similar behaviour gives ties away with no side knowledge at all."
)
_SEARCHED_UP_TO = 2e7  # users² × games, for the noise at which the verdict flips
_HALVINGS = 10  # of the range of that noise's logarithm


def failed_conditions(sizes: SetSizes, rank: int) -> list[str]:
    """The theorems' conditions that fail, given rank(Ã). G is determined exactly if none does.

    Theorem 1. With S empty, G is determined if and only if

        |P| ≥ N − 1    and    rank(Ã) = |x̃| = |P| (2N − |P| − 1) / 2

    Theorem 2. With |P| < N − 1 and m = |P ∩ S|, G is determined if and only if

        P ∪ S = V      and    rank(Ã) = |x̃| = (|P| − m) (2N − 1 − |P| + m) / 2

    In both, the first condition is *coverage*: every pair touches P or lies inside S. The second is
    *rank*: the reduced system has full column rank.
    """
    failed = []
    if sizes.uncovered > 0:
        failed.append("coverage")
    if rank < sizes.unknowns:
        failed.append("rank")
    return failed


def identify_ties(
    actions: TableLike,
    *,
    known_benefits: Iterable[Hashable] = (),
    known_subgraph: Iterable[Hashable] = (),
    noise: float | None = None,
    card: ReleaseCard | None = None,
    unknown_beta: bool = False,
    transform: str = "none",
    device: str = "auto",
) -> "Identification":
    """Decide which ties the actions determine, by Theorems 1 and 2.

    The actions are taken to be equilibria of the unconstrained game. The value of β ≠ 0 does not
    matter. On a table with absent cells, the result's `censored` is the verdict if such a cell
    only means "not enough to act".

    Args:
        actions: A table.
        known_benefits: P, the ids of the users whose benefits the observer knows.
        known_subgraph: S, the ids of the users whose mutual weights they know.
        noise: The standard deviation of each action's error. By default it is the rounding of a
            table with three decimals or more, and otherwise 0.
        card: The card of the direct release that `actions` is, which gives the noise.
        unknown_beta: The observer does not know β. The weights inside S are then taken to be
            generic.
        transform: "none", "log" for log(A + 1e-3), or "log1p". It is applied to the values first.
        device: "cpu", "gpu", or "auto", which takes a GPU for a large table.

    Returns:
        The verdict, and each pair's status.

    Examples:
        >>> ng.identify_ties([[1, 0], [0, 1], [1, 1]], known_benefits=[0, 1]).identifiable
        True
    """
    found = examine(
        given_table(actions),
        known_benefits,
        known_subgraph,
        noise=stated_noise(noise, card),
        transform=transform,
        device=device,
        for_recovery=unknown_beta,
    )
    if not unknown_beta:
        return found
    assert found.space is not None
    s = found.in_subgraph
    generic = np.triu(np.random.default_rng(0).uniform(1, 2, (len(s),) * 2) * np.outer(s, s), 1)
    change, left = ReducedSystem(found.space).along_known(generic + generic.T)
    return found.without_beta(change, left is not None)


def examine(
    actions: Actions,
    known_benefits: Iterable[Hashable],
    known_subgraph: Iterable[Hashable],
    *,
    noise: float | None,
    transform: str,
    device: str,
    for_recovery: bool,
) -> "Identification":
    """The verdict for a known β. `for_recovery` keeps what is needed to solve for the weights."""
    from netgame.device.devices import find_device  # JAX loads only once the input has been read

    find_device(device)
    games = actions.shape[1]
    cells = Cells.of(actions, noise, transform) if has_absent_cells(actions) else None
    actions, precision = actions.transformed(transform), Precision.of(actions, noise, transform)
    p = user_mask(known_benefits, actions.users, "known-benefits")
    s = user_mask(known_subgraph, actions.users, "known-subgraph")
    space = None
    if for_recovery or SetSizes.of(p, s).unknowns:
        rows = Rows(actions, precision, with_frame=for_recovery, device=device)
        space = (NullSpace if for_recovery else null_space)(rows, p, s)
    return Identification(actions.users, games, p, s, space, precision, actions, cells)


@dataclass(frozen=True, eq=False, repr=False)
class Identification(PairStatuses, Shown):
    """What an observer can work out from the actions and from side knowledge.

    They see A, and know the benefits of the users in P and every weight among the users in S.

    Attributes:
        users: The users' ids.
        games: How many games there are.
        has_benefits: P, as a mask over `users`.
        in_subgraph: S, likewise.
        beta_status: "known" or, if β is not given, "determined" or "undetermined".

    Examples:
        >>> ng.identify_ties(actions, known_benefits=actions.users[:6]).counts
        {'known': 0, 'determined': 51, 'undetermined': 15}
    """

    users: pd.Index
    games: int
    has_benefits: np.ndarray
    in_subgraph: np.ndarray
    space: NullSpace | EveryPairMoves | None  # None where there is no equation to look at
    precision: Precision
    _actions: Actions
    _cells: Cells | None  # None where no cell is absent
    beta_status: str = "known"
    _with_beta: np.ndarray | None = None  # the pairs on which βG moves with that β
    _weighs_errors: bool = True

    @cached_property
    def censored(self) -> CensoredIdentification | None:
        """The verdict if an absent cell only means "not enough to act". None if none is absent."""
        if self._cells is None:
            return None
        known = self.has_benefits, self.in_subgraph
        return censored_verdict(self._cells, *known, unknown_beta=self.beta_status != "known")

    @cached_property
    def by_rank(self) -> "Identification":
        """This verdict if a pair that rank fixes were determined however large its error."""
        is_stated = self.precision.source == "stated" and self._weighs_errors
        return replace(self, _weighs_errors=False) if is_stated else self

    @property
    def unknowns(self) -> int:
        """The reduced system's columns: pairs that touch P and are not inside S."""
        return self._sizes.unknowns

    @property
    def nullity(self) -> int:
        """How many independent ways those pairs can change unseen."""
        return 0 if self.space is None else self.space.dimension

    @property
    def rank(self) -> int:
        """The reduced system's rank."""
        return self.unknowns - self.nullity

    @property
    def fails(self) -> tuple[str, ...]:
        """The conditions that fail, of "coverage", "rank", "beta" and "noise"."""
        failed = failed_conditions(self._sizes, self.rank)
        if self._with_beta is not None and self._with_beta.any():
            failed.append("beta")
        if self.drowned:
            failed.append("noise")
        return tuple(failed)

    @property
    def drowned(self) -> int:
        """How many pairs rank fixes, but with an error from noise past the weights' scale."""
        return self.by_rank.counts["determined"] - self.counts["determined"]

    @property
    def identifiable(self) -> bool:
        """Whether every weight is known or determined."""
        return not self.fails

    @property
    def margin(self) -> Margin:
        """How close the nearest rank decision was."""
        return Margin() if self.space is None else self.space.margin

    @cached_property
    def flips_at(self) -> float | None:
        """The standard deviation of noise in the actions at which the rank condition changes.

        Above it the rank fails, and below it holds. None if the verdict is the same at any noise.
        For a large table it is the nearest noise at which any rank changes, which comes no later.
        """
        if self.space is None or self._sizes.uncovered or not self.unknowns:
            return None
        rows, (users, games) = self.space.rows, self._actions.shape
        if users**2 * games > _SEARCHED_UP_TO:
            ratio = rows.margin.largest_dropped if self.nullity else rows.margin.smallest_kept
            if self.nullity and (self.precision.is_exact or not ratio):
                return None
            length = rows.lengths.max() if self.nullity else rows.lengths.min()
            return float(ratio * rows.tolerance * length / rows.reach)

        def holds(noise: float) -> bool:
            precision = Precision.of(self._actions, noise)
            noisy = Rows(self._actions, precision, device=rows.device)
            return not null_space(noisy, self.has_benefits, self.in_subgraph).dimension

        if self.nullity and (self.precision.is_exact or not holds(0)):
            return None
        high = float(np.abs(rows.basis).sum(axis=1).max())
        low = EPS * high / 1000
        for _ in range(_HALVINGS):
            middle = np.sqrt(low) * np.sqrt(high)
            low, high = (middle, high) if holds(middle) else (low, middle)
        return float(low)

    @cached_property
    def errors(self) -> np.ndarray:
        """N × N: how closely β × each weight that rank fixes could be recovered from noisy actions.

        It holds for any stable game. Other pairs, and all pairs of an exact table, have 0.
        """
        count = self.by_rank.counts["determined"]
        if self.space is None or self.precision.is_exact or not count:
            return np.broadcast_to(0.0, (len(self.users),) * 2)
        p, system = self.has_benefits, ReducedSystem(self.space)
        others = np.full(p.sum(), self.precision.rows.max())  # a row of βG is no longer than 1
        found = system.noise_errors(np.eye(len(p))[p], others, count)
        if self.precision.source == "stated":  # rounding is too small for that to show
            found += system.attenuation()
        return np.where(self.by_rank._fixed, np.maximum(found, found.T), 0)

    @property
    def fewest_games(self) -> int | None:
        """The fewest games that identify the network for generic data; None if none can."""
        return None if self._sizes.uncovered else self._sizes.fewest_games()

    @property
    def reason(self) -> str:
        """The verdict's cause, in plain words."""
        if self.identifiable and self.beta_status == "undetermined":
            return (
                f"The equations fix beta × weight for all {self.unknowns:,} unknown pairs, and so "
                "the ties, but neither the size of beta nor that of the weights."
            )
        if self.identifiable:
            return (
                "Every pair is known or touches a user whose benefits are known, and the "
                f"equations fix all {self.unknowns:,} unknown weights."
            )
        causes = {
            "coverage": f"The observer knows too few users: {self._sizes.uncovered:,} pairs "
            "neither touch a user whose benefits are known nor lie in the known subgraph, and no "
            "number of games fixes those.",
            "rank": f"The games are too few or too alike: they give {self.rank:,} independent "
            f"equations for {self.unknowns:,} unknown weights"
            + ("." if self.precision.is_exact else ", beyond the table's own error."),
            "beta": "Beta is not determined, and some weights change with it.",
            "noise": f"Noise leaves {self.drowned:,} weights with an error past the weights' own "
            f"scale, which is {self.precision.weight_scale:.2g} for beta × weight.",
        }
        return " ".join(causes[condition] for condition in self.fails)

    def summary(self) -> dict[str, Any]:
        """The verdict as plain values, with the censored one under "censored" if there is one."""
        if self.censored is None:
            return self.theorems_summary()
        return self.theorems_summary() | {"censored": self.censored.summary()}

    def theorems_summary(self) -> dict[str, Any]:
        """The paper's verdict alone, as plain values."""
        noise = self.precision.summary()
        if self.precision.source == "stated":
            noise |= {"weight_scale": self.precision.weight_scale, "pairs_past_scale": self.drowned}
        return {
            **({} if self._cells is None else {"assumption": ASSUMPTION}),
            "identifiable": self.identifiable,
            "fails": list(self.fails),
            "reason": self.reason,
            "users": len(self.users),
            "games": self.games,
            "unknowns": self.unknowns,
            "rank": self.rank,
            "nullity": self.nullity,
            "margin": {**vars(self.margin), "close": self._is_close, "flips_at": self.flips_at},
            "noise": noise,
            "beta_status": self.beta_status,
            "fewest_games": self.fewest_games,
            "pairs": self.counts,
            "caution": NOT_SAFE,
        }

    def with_benefits(self, p: np.ndarray) -> "Identification":
        """The verdict for another P and a known β, from the same factors of the table."""
        if self.space is None:
            rows = Rows(self._actions, self.precision, device="cpu")
        else:
            rows = self.space.rows.apart()
        return replace(self, has_benefits=p, space=null_space(rows, p, self.in_subgraph))

    def without_beta(self, change: np.ndarray, is_determined: bool) -> "Identification":
        """The verdict for an unknown β, with which βG moves by `change` unless it is determined."""
        if is_determined:
            return replace(self, beta_status="determined")
        assert self.space is not None
        threshold = max(1e-8, self.space.rows.noise) * np.abs(change).max()
        moves = (np.abs(change) > threshold) & self.by_rank._fixed
        return replace(self, beta_status="undetermined", _with_beta=moves)

    @property
    def _is_close(self) -> bool:
        """With noise: whether three times as much, or a tenth, would change the verdict."""
        if self.precision.is_exact:
            return self.margin.is_close
        if self.space is not None and not self.space.rows.rank:  # the table is all noise
            return False
        noise = self.precision.rows.max()
        return self.flips_at is not None and bool(noise / 10 < self.flips_at < 3 * noise)

    @cached_property
    def _sizes(self) -> SetSizes:
        return SetSizes.of(self.has_benefits, self.in_subgraph)

    @cached_property
    def _fixed(self) -> np.ndarray | sparse.csr_array:
        if not isinstance(self.space, NullSpace):
            return sparse.csr_array((len(self.users),) * 2, dtype=bool)
        if self.by_rank is not self:
            return self.by_rank._fixed & (self.errors < self.precision.weight_scale)
        fixed = self.space.unknown & ~self.space.moved if self.nullity else self.space.unknown
        return fixed if self._with_beta is None else fixed & ~self._with_beta

    def __repr__(self) -> str:
        return f"Identification(identifiable={self.identifiable}, pairs={self.counts})"
