"""Linear programs over the graphs with G ≥ 0 that fit the censored game: ranges, and witnesses.

Each function takes a recovery `under_sign`, so that the programs hold only the pairs left open.
"""

import numpy as np
from scipy import sparse

from netgame.errors import TooLargeError
from netgame.feedback import Progress
from netgame.identify.censored_recovery import CensoredRecovery
from netgame.identify.censored_system import entries_at
from netgame.identify.cone import ZERO
from netgame.identify.elimination import Elimination, Part
from netgame.identify.programs import Rules, another_point, extremes, most_stable

MAX_RANGE_COEFFICIENTS = 100_000  # past it, a pair's range comes from its two users' rows alone
MAX_WITNESS_COEFFICIENTS = 1_000_000


def censored_ranges(
    recovery: CensoredRecovery, first: np.ndarray, second: np.ndarray, progress: Progress
) -> dict[str, np.ndarray]:
    """Each pair's "low" and "high", and whether they are "exact" or only bounds on its range."""
    state = recovery.identification.state
    system, (weights, errors) = state.system, recovery.weights_at(first, second)
    is_open, slack = np.isnan(weights), 0 if system.is_exact else errors
    low = np.where(is_open, 0, np.maximum(weights - slack, 0))
    high = np.where(is_open, np.inf, weights + slack)
    p, columns = recovery.identification.has_benefits, system.columns_of(first, second)
    exact = ~is_open | system.is_complete | ~(p[first] | p[second])
    asked, done = is_open & (columns >= 0), 0
    for whole in state.connected_parts(state.usable) if asked.any() else ():
        for index in np.flatnonzero(asked & np.isin(columns, whole.columns)):
            part = whole
            if whole.matrix.nnz > MAX_RANGE_COEFFICIENTS:
                own = state.rows_of(first[index]), state.rows_of(second[index])
                part, exact[index] = state.part(np.concatenate(own)), False
            ends = extremes(_rules(state, part), part.columns == columns[index])
            low[index], high[index] = np.array(ends) * state.unit / abs(recovery.beta)
            progress("Finding ranges", done := done + 1, int(asked.sum()))
    return {"low": low, "high": high, "exact": exact}


def lightest_graph(recovery: CensoredRecovery) -> sparse.csr_array | None:
    """The graph that fits with the least largest degree, which favours stability. None if none."""
    state = recovery.identification.state
    system, part = state.system, _whole(state)
    ends, users = np.array([system.first, system.second])[:, part.columns], system.users
    closed = _graph(recovery, state.values).sum(axis=1) * abs(recovery.beta) / state.unit
    found = most_stable(_rules(state, part), ends, np.ones(users), closed, price=1e-3 / users)
    if found is None:
        return None
    values = state.values.copy()
    values[part.columns] = found * state.unit
    return _graph(recovery, values)


def another_graph(recovery: CensoredRecovery, weights: sparse.csr_array) -> sparse.csr_array | None:
    """A second graph that fits, given one that does. None if none was found."""
    state = recovery.identification.state
    system, beta = state.system, abs(recovery.beta)
    if (free := _pair_in_no_row(recovery, weights)) is not None:
        change = -weights[free] or weights.max() or 0.5 / beta
        step = sparse.csr_array(([change] * 2, (free, free[::-1])), weights.shape)
        return sparse.csr_array(weights + step)
    part = _whole(state)
    start = entries_at(weights, system.first[part.columns], system.second[part.columns])
    start *= beta / state.unit
    if (other := another_point(_rules(state, part), start, np.random.default_rng(0))) is None:
        return None
    change = np.zeros(len(state.values))
    change[part.columns] = (other - start) * state.unit / beta
    return sparse.csr_array(weights + system.as_pairs(change))


def _pair_in_no_row(
    recovery: CensoredRecovery, weights: sparse.csr_array
) -> tuple[int, int] | None:
    """Such a pair outside S, if possible the strongest tie: removing it costs no stability."""
    found = recovery.identification
    system, p, s = found.state.system, found.has_benefits, found.in_subgraph
    is_free = ~np.outer(s, s) & (system.is_complete | np.outer(~p, ~p))
    is_free[system.first, system.second] = False
    is_free = np.triu(is_free, 1)
    best = np.argmax(np.where(is_free, weights.toarray(), -1))
    return divmod(int(best), len(p)) if is_free.any() else None


def _graph(recovery: CensoredRecovery, values: np.ndarray) -> sparse.csr_array:
    """The known weights, and these values of the system's unknowns."""
    state = recovery.identification.state
    weights = np.where(values > ZERO * state.unit, values, 0) / abs(recovery.beta)
    return sparse.csr_array(recovery.values.weights + state.system.as_pairs(weights))


def _whole(state: Elimination) -> Part:
    part = state.part(state.usable)
    if part.matrix.nnz > MAX_WITNESS_COEFFICIENTS:
        raise TooLargeError(
            f"Finding a witness needs a linear program with {part.matrix.nnz:,} coefficients, and "
            f"the limit is {MAX_WITNESS_COEFFICIENTS:,}. Give fewer benefits, or go without one."
        )
    return part


def _rules(state: Elimination, part: Part) -> Rules:
    matrix, right, spreads = part.normalised(state.unit)
    bound, equal = part.is_bound, ~part.is_bound
    if state.system.is_exact:
        equations = {"A_eq": matrix[equal], "b_eq": right[equal]}
        return equations | {"A_ub": matrix[bound], "b_ub": right[bound]}
    limits = np.append(right + 5 * spreads, (5 * spreads - right)[equal])
    return {"A_ub": sparse.vstack([matrix, -matrix[equal]]), "b_ub": limits}
