"""Which ties are determined if an absent cell only means "not enough to act".

The *censored game* is a = max(0, b + βGa). A cell is absent if it is not listed, or if it is zero
in a table with no negative value. For each user i in P and each item k with a known benefit b_ik,

    β Σ_j G_ij a_jk = a_ik − b_ik     if the cell is present: an equation
    β Σ_j G_ij a_jk ≤ −b_ik           if it is absent: an inequality

A benefit that is not given is unknown, and its cell gives neither. *Determined* means:

- Without G ≥ 0: the pair has one weight in all symmetric G, of any sign, that have the known
  weights inside S and satisfy the equations. That depends only on the table, P and S.
- With G ≥ 0: it has one weight in all such G without a negative weight that also satisfy the
  inequalities. That depends on the right sides, so it needs the benefits or the true graph. A graph
  stands for the benefits that make the present cells its equilibrium. It says nothing of the
  benefits at absent cells, so it gives no inequality.
- With *withheld* cells, whose action and benefit are both unknown: such a cell (j, k) gives no
  equation, and adds the term G_ij a_jk to user i's equation for k. That term is a further unknown
  of this equation alone, of any sign without G ≥ 0, and at least 0 with it. It vanishes once G_ij
  is known or determined to be zero, which takes values; without them every pair is a possible tie.
  An observer who uses that several equations hold the same a_jk may prove more.

A determined weight may be zero. Stability is not imposed. Where work limits or the arithmetic stop
short of an answer, a pair counts as undetermined and also as *undecided*.

`censored_system` writes the equations down, and `elimination` solves them.
"""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from netgame.data.graph import GraphLike
from netgame.data.table import TableLike
from netgame.feedback import Progress, no_progress
from netgame.identify.censored_system import Cells, CensoredSystem, Values, entries_at
from netgame.identify.elimination import Elimination
from netgame.identify.pairs import PairStatuses, SetSizes, user_mask
from netgame.identify.withheld import withheld_mask
from netgame.io.given import given_graph, given_table
from netgame.notebook import notebook_progress

ASSUMPTION = 'An absent cell only means "not enough to act", so only present cells give equations.'


def identify_censored(
    actions: TableLike,
    *,
    known_benefits: Iterable[Hashable] = (),
    known_subgraph: Iterable[Hashable] = (),
    non_negative: bool = False,
    truth: "GraphLike | None" = None,
    withheld: "TableLike | None" = None,
    noise: float | None = None,
    unknown_beta: bool = False,
    transform: str = "none",
    progress: Progress = notebook_progress,
) -> "CensoredIdentification":
    """Decide which ties the actions determine, if an absent cell only means "not enough to act".

    This is `identify_ties(...).censored` alone. It builds no N × N array, so it runs on tables
    that are too large for the paper's verdict.

    Args:
        actions: A table.
        known_benefits: P, the ids of the users whose benefits the observer knows.
        known_subgraph: S, the ids of the users whose mutual weights they know.
        non_negative: The observer also knows β, and that no weight is negative. It needs `truth`.
        truth: With `non_negative`, the true ties. They stand for the benefits under which the
            present cells are their exact equilibrium.
        withheld: Cells whose action and benefit are unknown, as a frame of users and items.
            `actions` still holds them.
        noise: As in `identify_ties`, for the present cells.
        unknown_beta: As in `identify_ties`.
        transform: "none", "log" for log(A + 1e-3), or "log1p". It is applied to the values first.
        progress: Called with a task's name, the steps done and the steps in all.

    Returns:
        The verdict, and each pair's status.

    Examples:
        >>> ng.identify_censored([[1, 0], [2, 1], [0, 1]], known_benefits=[0]).counts
        {'known': 0, 'determined': 1, 'undetermined': 2}
    """
    actions = given_table(actions)
    cells = Cells.of(actions, noise, transform)
    p = user_mask(known_benefits, cells.users, "known-benefits")
    s = user_mask(known_subgraph, cells.users, "known-subgraph")
    values = None
    if non_negative and truth is not None:
        values = Values.of_graph(cells, given_graph(truth))
    cells = cells.without(withheld_mask(withheld, actions))
    settings = {"non_negative": non_negative, "unknown_beta": unknown_beta}
    return censored_verdict(cells, p, s, values, progress=progress, **settings)


def censored_verdict(
    cells: Cells,
    has_benefits: np.ndarray,
    in_subgraph: np.ndarray,
    values: Values | None = None,
    *,
    non_negative: bool = False,
    unknown_beta: bool = False,
    progress: Progress = no_progress,
) -> "CensoredIdentification":
    """The pairs that the censored game determines, as defined at the top of this module.

    P and S are masks over the users. `values` are what the observer knows in numbers, such as
    `Values.of_graph(cells, truth)`. `non_negative` needs them, and their `beta` takes the place of
    `unknown_beta`.
    """
    if values is not None:
        unknown_beta = values.beta is None
    system = CensoredSystem.of(
        cells,
        has_benefits,
        in_subgraph,
        values,
        non_negative=non_negative,
        unknown_beta=unknown_beta,
    )
    state = Elimination(system, progress)
    if non_negative:
        state.close_by_sign()
    else:
        state.close_by_rank()
    beta_status = "known"
    if unknown_beta:
        beta_status = "undetermined" if state.open[-1] else "determined"
    return CensoredIdentification(cells.users, has_benefits, in_subgraph, state, beta_status, cells)


@dataclass(frozen=True, eq=False, repr=False)
class CensoredIdentification(PairStatuses):
    """What an observer can prove, if an absent cell only means "not enough to act".

    Attributes:
        users: The users' ids.
        has_benefits: P, as a mask over `users`.
        in_subgraph: S, likewise.
        beta_status: As in `Identification`. Where it is "undetermined", a determined pair is one
            whose β × weight is.

    Examples:
        >>> ng.identify_ties([[1, 0], [2, 1], [0, 1]], known_benefits=[0, 1]).censored.identifiable
        False
    """

    users: pd.Index
    has_benefits: np.ndarray
    in_subgraph: np.ndarray
    state: Elimination
    beta_status: str
    cells: Cells

    @cached_property
    def determined(self) -> sparse.csr_array:
        """A sparse, symmetric N × N mask of the determined pairs. Those inside S are not in it."""
        return self.state.system.as_pairs(~self.state.open)

    @property
    def undecided(self) -> int:
        """At most this many of the pairs that count as undetermined are determined after all."""
        system, determined = self.state.system, self.counts["determined"]
        if system.is_complete:
            most = determined + int(self._undecided.nnz) // 2
        else:
            most = SetSizes.of(self.has_benefits, self.in_subgraph).unknowns
        # Equations fix no more pairs than they number, but under G ≥ 0 one may fix all it holds.
        most = min(most, system.all_coefficients if system.non_negative else system.all_rows)
        return max(0, most - determined)

    @property
    def identifiable(self) -> bool | None:
        """Whether every weight is known or determined. None if that rests on undecided pairs."""
        return _verdict(self.counts["undetermined"], self.undecided)

    def target(self, users: Iterable[Hashable]) -> dict[str, Any]:
        """The verdict for chosen users, on the pairs "among" them and on all "touching" them.

        Args:
            users: Their ids. "identifiable" is None if it rests on undecided pairs.
        """
        chosen = user_mask(users, self.users, "target")
        found, undecided = super().target(self.users[chosen]), self.undecided
        if self.state.system.is_complete:
            rows = self._undecided[np.flatnonzero(chosen)]
            undecided = min(undecided, int(rows.nnz - chosen[rows.indices].sum() // 2))
        undetermined = found["touching"]["undetermined"]
        verdict = _verdict(undetermined, undecided)
        return found | {"identifiable": verdict, "undecided": min(undecided, undetermined)}

    def provable(self, truth: GraphLike) -> dict[str, Any]:
        """How many of the true ties are determined, and the users who have most of those.

        Args:
            truth: The true ties. As many as are "undecided" may be provable too.
        """
        undecided = int(self._undecided_at(*self._ties(truth)).sum())
        return super().provable(truth) | {"undecided": min(undecided, self.undecided)}

    def listed(self, first: np.ndarray, second: np.ndarray) -> pd.DataFrame:
        """Some of `pairs`, where a status may also be "undecided"."""
        frame = super().listed(first, second)
        return frame.assign(
            status=frame.status.mask(self._undecided_at(first, second), "undecided")
        )

    def summary(self) -> dict[str, Any]:
        """The verdict as plain values."""
        system = self.state.system
        return {
            "assumption": ASSUMPTION,
            "identifiable": self.identifiable,
            "pairs": self.counts,
            "undecided": self.undecided,
            "equations": system.all_rows,
            "equations_used": len(system.right),
            "beta_status": self.beta_status,
        }

    @cached_property
    def _undecided(self) -> sparse.csr_array:
        return self.state.system.as_pairs(self.state.open & self.state.undecided)

    def _undecided_at(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        if self.state.system.is_complete:
            return entries_at(self._undecided, first, second) > 0
        p, s = self.has_benefits, self.in_subgraph
        is_unknown = (p[first] | p[second]) & ~(s[first] & s[second])
        return np.asarray(is_unknown & ~self._fixed_at(first, second))

    @property
    def _fixed(self) -> sparse.csr_array:
        return self.determined

    def __repr__(self) -> str:
        counts = f"pairs={self.counts}, undecided={self.undecided}"
        return f"CensoredIdentification(identifiable={self.identifiable}, {counts})"


def _verdict(undetermined: int, undecided: int) -> bool | None:
    return None if 0 < undetermined <= undecided else not undetermined
