"""The values of the determined weights: the reduced system of `theorems`, solved."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from netgame.data.graph import Graph, GraphLike, named_like
from netgame.data.ids import locate
from netgame.data.table import Actions, TableLike
from netgame.errors import InputError, require_choice, require_number
from netgame.feedback import Progress, log
from netgame.identify.censored_recovery import CensoredRecovery, recover_censored, summary_of
from netgame.identify.censored_system import Cells, Values, has_absent_cells
from netgame.identify.null_space import EPS, ReducedSystem, row_lengths
from netgame.identify.pairs import DETERMINED, UNDETERMINED, user_mask
from netgame.identify.precision import ReleaseCard, rounding, stated_noise
from netgame.identify.theorems import Identification, examine
from netgame.identify.withheld import withheld_mask
from netgame.io.given import given_graph, given_table
from netgame.notebook import Shown, notebook_progress
from netgame.options import option

READINGS = ("actions", "censored")
_CONSISTENT_BELOW = 1e-9
_ROUNDING = 32 * EPS  # in an equilibrium, relative to the terms of its equation


def recover_weights(
    actions: TableLike,
    *,
    beta: float | None,
    benefits: TableLike,
    weights: "GraphLike | None" = None,
    known_benefits: Iterable[Hashable] | None = None,
    known_subgraph: Iterable[Hashable] | None = None,
    zeros: str | None = None,
    withheld: "TableLike | None" = None,
    noise: float | None = None,
    card: ReleaseCard | None = None,
    transform: str = "none",
    device: str = "auto",
    progress: Progress = notebook_progress,
) -> "Recovery | CensoredRecovery":
    """Solve for the weights that the actions determine.

    Knowledge that no graph fits gives the nearest solution found, with `consistent` false and a
    warning.

    On a table with absent cells the result is a `CensoredRecovery`, unless `zeros` is "actions".
    Its weights follow from the present cells alone, so they hold however an absent cell is read.

    Args:
        actions: A table.
        beta: The peer effect. With None the known weights may determine it; otherwise only β ×
            weight is recovered.
        benefits: A table with the rows of P. Its other rows are not looked at.
        weights: A graph with the ties inside S, where an absent pair is zero. Its other ties are
            not looked at.
        known_benefits: P; by default the users of `benefits`.
        known_subgraph: S; by default the users of `weights`.
        zeros: What an absent cell is: one of the "actions", of exactly zero, as an absent benefit
            then is too; or "censored", which means not enough to act. By default it may be either.
        withheld: As in `identify_censored`. With it, zeros are censored.
        noise: As in `identify_ties`.
        card: As in `identify_ties`.
        transform: "none", "log" for log(A + 1e-3), or "log1p". It is applied to the values first.
        device: "cpu", "gpu", or "auto", which takes a GPU for a large table.
        progress: Called with a task's name, the steps done and the steps in all.

    Returns:
        The weights, and how exact they are.

    Examples:
        >>> found = ng.recover_weights(actions, beta=game.beta, benefits=game.benefits)
        >>> np.allclose(found.solution, game.graph.to_numpy())
        True
    """
    check_beta(beta)
    if zeros is not None:
        require_choice("zeros", zeros, READINGS)
    if zeros == "actions" and withheld is not None:
        raise InputError(f"Only the censored game has withheld cells. Leave out {option('zeros')}.")
    noise = stated_noise(noise, card)
    actions, benefits = given_table(actions), given_table(benefits)
    graph = None if weights is None else given_graph(weights, symmetrise=None)
    if known_benefits is None:
        known_benefits = benefits.users
    if known_subgraph is None:
        known_subgraph = () if graph is None else graph.users
    _require_ids(actions, benefits, "benefits")
    if zeros != "actions" and (withheld is not None or has_absent_cells(actions)):
        p = user_mask(known_benefits, actions.users, "known-benefits")
        s = user_mask(known_subgraph, actions.users, "known-subgraph")
        values = Values(
            beta, _known_weights(actions, graph, s), _benefit_cells(actions, benefits, p)
        )
        cells = Cells.of(actions, noise, transform).without(withheld_mask(withheld, actions))
        return recover_censored(
            actions.transformed(transform), cells, p, s, values, noise is None, progress
        )
    found = examine(
        actions,
        known_benefits,
        known_subgraph,
        noise=noise,
        transform=transform,
        device=device,
        for_recovery=True,
    )
    known = _known_weights(actions, graph, found.in_subgraph).toarray()
    own = _benefit_rows(actions, benefits, found.has_benefits)
    equations = _Equations(found, actions.transformed(transform), own, known)
    # Digits that end early show rounding only if something else is inexact too.
    is_exact = found.precision.is_exact
    recovery = equations.solved(beta, are_rounded=not is_exact)
    if is_exact and noise is None and not recovery.consistent and any(equations.roundings):
        recovery = equations.solved(beta, are_rounded=True)
    if not recovery.consistent:
        log.warning(
            "The side knowledge does not fit these actions: the relative residual is "
            f"{recovery.residual:.3g}. Check beta and the transform, and give {option('noise')} "
            "if the actions were measured with error. The weights are only the nearest fit found."
        )
    return recovery


@dataclass(frozen=True, eq=False, repr=False)
class Recovery(Shown):
    """The weights that follow from the actions and the side knowledge.

    Where β is neither given nor determined, `beta` is NaN and every weight stands for β × weight.

    Attributes:
        identification: Which pairs are determined.
        actions: The table.
        beta: The peer effect, given or determined.
        benefits: The rows of P.
        basis: Every consistent G has (G @ basis)[P] = right.
        right: The other side of that equation.
        solution: N × N weights, which are arbitrary on undetermined pairs.
        residual: ‖(I − βG)A − B‖ over P's rows, relative to the size of A and B there.
        errors: N × N, how far each weight that rank fixes may be off; 0 for the others.
        allowed_residual: The residual that the inputs' noise and rounding explain.
        beta_error: How far a determined β may be off.

    Examples:
        >>> ng.recover_weights(actions, beta=game.beta, benefits=game.benefits).consistent
        True
    """

    identification: Identification
    actions: Actions
    beta: float
    benefits: np.ndarray
    basis: np.ndarray
    right: np.ndarray
    solution: np.ndarray
    residual: float
    errors: np.ndarray
    allowed_residual: float
    beta_error: float = 0.0

    @property
    def error_bound(self) -> float:
        """The largest of `errors`."""
        return float(self.errors.max())

    @property
    def consistent(self) -> bool:
        """Whether some symmetric graph explains the actions and all the side knowledge."""
        return self.residual < self.allowed_residual

    def to_frame(self) -> pd.DataFrame:
        """Every pair: user_a, user_b, status, weight and error.

        An undetermined pair has no weight, and an error only if noise alone leaves it so. Without
        a β, the weights' column is named beta_times_weight.
        """
        frame, status = self.identification.pairs(), self.identification.status_matrix()
        upper, name = np.triu_indices(len(status), 1), "weight"
        is_open = status == UNDETERMINED
        if np.isnan(self.beta):
            name = "beta_times_weight"
            is_open |= np.isnan(self.solution)
        has_error = ~is_open | (self.errors > 0)
        weights, errors = (
            np.where(is_open, np.nan, self.solution),
            np.where(has_error, self.errors, np.nan),
        )
        return frame.assign(**{name: weights[upper], "error": errors[upper]})

    def summary(self) -> dict[str, Any]:
        """How the recovery went, as plain values."""
        determined = np.triu(self.identification.status_matrix() == DETERMINED)
        values, errors = self.solution[determined], self.errors[determined]
        if self.allowed_residual <= _CONSISTENT_BELOW:
            errors = np.full(len(errors), self.error_bound)
        return summary_of(self, values, errors) | {"residual": self.residual}

    def __repr__(self) -> str:
        return f"Recovery({self.summary()})"


def check_beta(beta: float | None) -> None:
    """Refuse a β that the theorems do not cover. None stands for an unknown one."""
    if beta is not None:
        require_number("beta", beta)
    if beta == 0:
        raise InputError("With beta = 0 actions do not depend on ties. Give the game's own beta.")


class _Equations:
    """β(GA)_P = A_P − B, with the weights inside S known."""

    def __init__(
        self, found: Identification, actions: Actions, own: np.ndarray, known: np.ndarray
    ) -> None:
        assert found.space is not None
        self._found, self._actions, self._own, self._known = found, actions, own, known
        self._p, self._rows = found.has_benefits, found.space.rows
        self._system, self._observed = ReducedSystem(found.space), actions.to_numpy()
        self._influence, frame = self._observed[self._p] - own, self._rows.frame
        self._right = self._influence if frame is None else self._influence @ frame
        self._sizes = row_lengths(self._observed[self._p]) + row_lengths(own)

    @cached_property
    def roundings(self) -> list[float]:
        """The standard deviations of the benefits' and the known weights' rounding."""
        given = self._own.ravel(), self._known[self._known != 0]
        return [float(np.max(rounding(values)[0])) for values in given]

    def solved(self, beta: float | None, *, are_rounded: bool) -> Recovery:
        """The solution at `beta`. Without one: at the β that the known weights fix, or else βG."""
        roundings = self.roundings if are_rounded else [0.0, 0.0]
        if beta is not None:
            return self._at(self._found, beta, self._known, roundings)
        change, left = self._system.along_known(self._known)
        scaled = self._at(self._found, 1.0, 0 * self._known, roundings, is_quick=left is not None)
        if left is not None:
            misfit = self._right - scaled.solution[self._p] @ scaled.basis
            if beta := float(np.vdot(misfit, left) / np.vdot(left, left)):
                found = self._found.without_beta(change, is_determined=True)
                fit = self._at(found, beta, self._known, roundings)
                return self._with_error_of_beta(fit, change, left)
        found = self._found.without_beta(change, is_determined=False)
        solution = np.where(self._known != 0, np.nan, scaled.solution)
        errors = scaled.errors * (found.by_rank.status_matrix() == DETERMINED)
        return replace(scaled, identification=found, beta=np.nan, solution=solution, errors=errors)

    def _with_error_of_beta(self, fit: Recovery, change: np.ndarray, left: np.ndarray) -> Recovery:
        """At worst, all of the equations' error lies along `left` and passes for a part of β."""
        error = max(fit.residual, fit.allowed_residual) * np.linalg.norm(self._sizes)
        beta_error = float(error / np.linalg.norm(left))
        share = beta_error / max(abs(fit.beta) - beta_error, EPS * beta_error)
        errors = fit.errors * (1 + share) + share * np.abs(fit.solution - change)
        return replace(fit, errors=errors * (fit.errors > 0), beta_error=beta_error)

    def _at(
        self,
        found: Identification,
        beta: float,
        known: np.ndarray,
        roundings: list[float],
        is_quick: bool = False,
    ) -> Recovery:
        """The solution at this β. A quick one has no errors worth reading."""
        p, system, basis = self._p, self._system, self._rows.basis
        right, sizes = self._right / beta, self._sizes / abs(beta)
        solution = known + system.solve(right - known[p] @ basis, _ROUNDING * sizes)
        lengths, status = row_lengths(self._observed), found.by_rank.status_matrix()
        misfit = row_lengths(self._influence / beta - solution[p] @ self._observed)
        rounded = _ROUNDING * (sizes + np.abs(solution[p]) @ lengths)
        total_misfit, total_size = row_lengths(np.stack([misfit, sizes]))
        residual = float(total_misfit / total_size) if total_misfit else 0.0

        allowed, games = _CONSISTENT_BELOW, self._rows.games
        if is_quick or (found.precision.is_exact and not any(roundings)):
            errors = system.error_bounds(misfit + rounded)
        else:
            spreads = found.precision.rows
            response = np.eye(len(p))[p] / beta - solution[p]
            # Weights that are not determined pass on noise too, and no stable row is over 1 / β.
            hidden = (status[p] == UNDETERMINED).any(axis=1) * spreads.max()
            others = np.hypot(hidden, roundings[0]) / abs(beta)
            # A known weight's rounding is the same in every game, so it does not average out.
            rounded += np.sqrt(3) * roundings[1] * ((known[p] != 0) @ lengths)
            noise = np.hypot(np.linalg.norm(response * spreads), np.linalg.norm(others))
            expected = np.sqrt(games) * noise + np.linalg.norm(rounded)
            slack = 1.5 + 3 / np.sqrt(max(games * p.sum(), 1))
            allowed += float(slack * expected / (total_size or 1.0))
            errors = system.noise_errors(response, others, found.by_rank.counts["determined"])
            errors += system.error_bounds(rounded + misfit if residual >= allowed else rounded)
        errors = np.where(status == DETERMINED, errors, 0)
        parts = self._own, basis, right, solution, residual, errors, allowed
        return Recovery(found, self._actions, float(beta), *parts)


def _require_ids(actions: Actions, given: Actions | Graph, name: str) -> None:
    if given.positional and len(given.users) != len(actions.users):
        raise InputError(
            f"The {name} have no user ids, and {len(given.users):,} rows for "
            f"{len(actions.users):,} users. Give them ids, or a row for every user."
        )
    if given.positional and not given.users.isin(actions.users).all():
        raise InputError(f"The {name} have no user ids, but the actions do. Give both their ids.")
    named_like(actions, given)  # refuses numbered users that are out of order


def _benefit_columns(actions: Actions, benefits: Actions) -> np.ndarray:
    """Where each of the benefits' items is in the actions. A full table must have them all."""
    columns = locate(benefits.items, actions.items, "benefits' item", "the table of actions")
    if not benefits.is_sparse:
        locate(actions.items, benefits.items, "item", "the benefits")
    return columns


def _benefit_cells(actions: Actions, benefits: Actions, p: np.ndarray) -> sparse.csr_array:
    """The benefits that are given for P, in the actions' order. A full table gives them all."""
    columns = _benefit_columns(actions, benefits)
    own = benefits.values[
        locate(actions.users[p], benefits.users, "known-benefits", "the benefits")
    ]
    if benefits.is_sparse:
        counts, items, values = np.diff(own.indptr), columns[own.indices], own.data
    else:
        counts, items = len(columns), np.tile(np.arange(len(columns), dtype=np.int32), len(own))
        values = own[:, np.argsort(columns)].ravel()
    ends = np.zeros(len(p) + 1, np.int64)
    ends[1:][p] = counts
    cells = sparse.csr_array((values, items, np.cumsum(ends)), actions.shape, np.float64)
    cells.sort_indices()
    return cells


def _benefit_rows(actions: Actions, benefits: Actions, p: np.ndarray) -> np.ndarray:
    """B's rows for P, in the actions' order. A game that a sparse table omits is worth its fill."""
    columns = _benefit_columns(actions, benefits)
    rows = np.full((p.sum(), actions.shape[1]), float(benefits.fill))
    if p.any():
        locate(actions.users[p], benefits.users, "known-benefits", "the benefits")
        rows[:, columns] = benefits.select(users=actions.users[p]).to_numpy()
    return rows


def _known_weights(actions: Actions, graph: Graph | None, s: np.ndarray) -> sparse.csr_array:
    if graph is None:
        if s.sum() > 1:
            raise InputError(
                f"The known subgraph's weights are missing. Give them with {option('weights')}; a "
                "file with only a header says that those users have no ties."
            )
        return sparse.csr_array((len(s), len(s)))
    _require_ids(actions, graph, "weights")
    locate(graph.users, actions.users, "weights' user", "the table of actions")
    inside = sparse.diags_array(s.astype(np.float64))
    return sparse.csr_array(inside @ graph.aligned(actions.users).weights @ inside)
