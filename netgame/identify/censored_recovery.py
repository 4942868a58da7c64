"""The values of the weights that the censored game determines.

An equation at a present cell holds however the absent cells are read, and so does an inequality.
These weights are therefore the ones on which both readings agree.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from netgame.data.table import Actions
from netgame.errors import InputError
from netgame.feedback import Progress, log
from netgame.identify.censored import CensoredIdentification, censored_verdict
from netgame.identify.censored_system import Cells, Values, entries_at
from netgame.identify.cone import NEEDS_BETA, ZERO
from netgame.identify.pairs import every_pair
from netgame.identify.precision import rounding
from netgame.limits import require_memory
from netgame.options import option


def recover_censored(
    actions: Actions,
    cells: Cells,
    p: np.ndarray,
    s: np.ndarray,
    values: Values,
    may_be_rounded: bool,
    progress: Progress,
) -> "CensoredRecovery":
    """Solve the equations at the present cells. `actions` is on the scale of `cells`."""

    def solved(values: Values) -> CensoredRecovery:
        found = censored_verdict(cells, p, s, values, progress=progress)
        return CensoredRecovery(found, actions, cells, values)

    # Digits that end early show rounding only if something else is inexact too.
    recovery = solved(values) if cells.precision.is_exact else None
    if recovery is None or (may_be_rounded and not recovery.consistent):
        assert values.benefits is not None
        in_benefits, in_weights = (
            float(np.max(rounding(given.data)[0])) for given in (values.benefits, values.weights)
        )
        if recovery is None or in_benefits or in_weights:
            recovery = solved(replace(values, roundings=(in_benefits, in_weights)))
    if not recovery.consistent:
        log.warning(
            "The side knowledge does not fit the present cells, so no weight is certified. Check "
            f"beta and the transform, and give {option('noise')} if the actions were measured "
            "with error."
        )
    return recovery


@dataclass(frozen=True, eq=False, repr=False)
class CensoredRecovery:
    """The weights that follow from a table with absent cells, however those are read.

    Where β is neither given nor determined, `beta` is NaN and every weight stands for β × weight.
    Where no graph fits, no weight is certified.

    Attributes:
        identification: Which pairs are determined.
        actions: The table.

    Examples:
        >>> found = ng.recover_weights([[2, 0], [2, 1]], beta=0.5, benefits=[[1, -1], [1, 1]])
        >>> found.to_frame()[["status", "weight"]].round(6).values.tolist()
        [['determined', 1.0]]
    """

    identification: CensoredIdentification
    actions: Actions
    cells: Cells
    values: Values
    unsigned: "CensoredRecovery | None" = None  # if this one uses G ≥ 0, the one that does not
    _signed: list["CensoredRecovery"] = field(default_factory=list)  # `under_sign`, once it is made

    @property
    def conflict(self) -> str | None:
        """Why no graph fits, if none does."""
        return self.identification.state.conflict

    @property
    def consistent(self) -> bool:
        """Whether no contradiction was found between the table and the side knowledge."""
        return self.conflict is None

    @property
    def beta(self) -> float:
        """The peer effect, given or determined."""
        if self.values.beta is not None:
            return float(self.values.beta)
        state = self.identification.state
        is_found = (
            self.consistent and not state.open[-1] and abs(state.values[-1]) > state.errors[-1]
        )
        return float(state.values[-1]) if is_found else np.nan

    @property
    def beta_error(self) -> float:
        """How far a determined β may be off."""
        if self.unsigned is not None:
            return self.unsigned.beta_error
        is_found = self.values.beta is None and not np.isnan(self.beta)
        return float(self.identification.state.errors[-1]) if is_found else 0.0

    @property
    def solution(self) -> np.ndarray:
        """N × N weights, which are NaN unless known or certified."""
        return self._square(0)

    @property
    def errors(self) -> np.ndarray:
        """N × N, how far each certified weight may be off; 0 for the others."""
        return np.where(np.isnan(self.solution), 0, self._square(1))

    @property
    def error_bound(self) -> float:
        """The largest of `errors`."""
        weights, errors = self._weights
        return float(errors[~np.isnan(weights)].max(initial=0))

    def under_sign(self, progress: Progress) -> "CensoredRecovery":
        """The recovery by an observer who also knows that G ≥ 0, and uses the inequalities."""
        if self.unsigned is not None or not self.consistent:
            return self
        if np.isnan(self.beta):
            raise InputError(NEEDS_BETA.format(option("beta")))
        if not self._signed:
            found, (in_benefits, in_weights) = self.identification, self.values.roundings
            if not found.state.system.is_exact:  # an error in β is one in every known weight
                in_weights += self.beta_error / abs(self.beta) * self.values.weights.max()
            values = replace(self.values, beta=self.beta, roundings=(in_benefits, in_weights))
            known = found.has_benefits, found.in_subgraph
            signed = censored_verdict(
                self.cells, *known, values, non_negative=True, progress=progress
            )
            signed = replace(signed, beta_status=found.beta_status)
            self._signed.append(CensoredRecovery(signed, self.actions, self.cells, values, self))
        return self._signed[0]

    def weights_at(self, first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """(weights, errors) of some pairs, by position, and NaN where there is none."""
        columns = self.identification.state.system.columns_of(first, second)
        weights, errors = (np.append(part, np.nan)[columns] for part in self._weights)
        s = self.identification.in_subgraph
        inside = s[first] & s[second]
        given = entries_at(self.values.weights, first[inside], second[inside])
        weights[inside] = np.where((given != 0) & np.isnan(self.beta), np.nan, given)
        errors[inside] = 0
        return weights, errors

    def to_frame(self) -> pd.DataFrame:
        """Every pair: user_a, user_b, status, weight and error, as in `Recovery.to_frame`."""
        return self.listed(*every_pair(self.actions.shape[0]))

    def listed(self, first: np.ndarray, second: np.ndarray) -> pd.DataFrame:
        """Some of `to_frame`. A pair that only G ≥ 0 determines has the status "pinned"."""
        frame = self.identification.listed(first, second)
        if self.unsigned is not None:
            was_open = entries_at(self.unsigned.identification.determined, first, second) == 0
            frame["status"] = frame.status.mask(was_open & (frame.status == "determined"), "pinned")
        weights, errors = self.weights_at(first, second)
        name = "beta_times_weight" if np.isnan(self.beta) else "weight"
        return frame.assign(**{name: weights, "error": errors})

    def summary(self) -> dict[str, Any]:
        """How the recovery went, as plain values."""
        weights, errors = self._weights
        is_certified = ~np.isnan(weights)
        return summary_of(self, weights[is_certified], errors[is_certified])

    @cached_property
    def _weights(self) -> tuple[np.ndarray, np.ndarray]:
        """(weights, errors) of the system's pairs. Weights are NaN unless certified."""
        state = self.identification.state
        values, errors = state.values[: state.system.pairs], state.errors[: state.system.pairs]
        is_certified = ~state.open[: len(values)] & self.consistent
        # Rounding is no tie.
        values = np.where(np.abs(values) <= np.minimum(errors, ZERO * state.unit), 0, values)
        errors = np.where(is_certified | ((errors > 0) & self.consistent), errors, np.nan)
        if not np.isnan(self.beta):
            values = values / (self.beta if self.values.beta is None else abs(self.beta))
            errors = (errors + np.abs(values) * self.beta_error) / (
                abs(self.beta) - self.beta_error
            )
        return np.where(is_certified, values, np.nan), errors

    def _square(self, which: int) -> np.ndarray:
        users = self.actions.shape[0]
        require_memory(40.0 * users**2, f"All weights of {users:,} users", "Keep fewer users.")
        square, (first, second) = np.zeros((users, users)), np.triu_indices(users, 1)
        square[first, second] = square[second, first] = self.weights_at(first, second)[which]
        return square

    def __repr__(self) -> str:
        return f"CensoredRecovery({self.summary()})"


def summary_of(recovery: Any, weights: np.ndarray, errors: np.ndarray) -> dict[str, Any]:
    """The summary of either kind of recovery, given its determined weights and their errors."""
    beta = None if np.isnan(recovery.beta) else recovery.beta
    above, below = int((weights > errors).sum()), int((weights < -errors).sum())
    sign = np.sign(above - below if beta is None else beta)
    if beta is None and sign < 0:
        above, below = below, above
    return {
        "consistent": recovery.consistent,
        "certified": len(weights) if recovery.consistent else 0,
        "error_bound": recovery.error_bound,
        "median_error": float(np.median(errors)) if len(errors) else 0.0,
        "ties": above,
        "negative_weights": below,
        "beta": beta,
        "beta_error": recovery.beta_error,
        "sign": {1: "complements", -1: "substitutes"}.get(sign),
    }
