"""Linear programs over the weights x ≥ 0 that fit, however absent cells are read."""

from typing import Any

import numpy as np
from scipy import sparse

from netgame.errors import InputError, NetgameError
from netgame.identify.cone import ACCURACY, NEGATIVE, ZERO

Rules = dict[str, Any]  # the constraints on x, and perhaps a method, as `linprog` takes them
CHECK_INPUT = "Check beta, the benefits and the known ties, and give exact equilibrium actions."
_SOLVED, _INFEASIBLE, _UNBOUNDED = 0, 2, 3


def extremes(rules: Rules, is_chosen: np.ndarray) -> tuple[float, float]:
    """The least and the greatest value of one weight."""
    lowest = _solved(1.0 * is_chosen, rules)
    if lowest.status == _INFEASIBLE:
        raise InputError(f"{NEGATIVE} {CHECK_INPUT}")
    low, highest = float(_point(lowest) @ is_chosen), _solved(-1.0 * is_chosen, rules)
    # The second program is feasible too, so only an unbounded one has no solution.
    return low, max(low, -highest.fun) if highest.status == _SOLVED else np.inf


def most_stable(
    rules: Rules, ends: np.ndarray, guide: np.ndarray, closed: np.ndarray, price: float = 0.0
) -> np.ndarray | None:
    """The x that minimises max_i (Gv)_i / v_i, which bounds ρ(G) for any `guide` v > 0.

    `ends` is 2 × pairs, and `closed` is what the other weights add to Gv. Each unit of weight also
    costs `price`. None if no x fits.
    """
    count = ends.shape[1]
    cells = ends.ravel(), np.tile(np.arange(count), 2)
    loads = sparse.csr_array((guide[ends[::-1].ravel()], cells), (len(guide), count))
    # The bound is one more unknown, which no other row holds.
    widen = sparse.eye_array(count, count + 1)
    rules = rules | {key: rules[key] @ widen for key in ("A_eq", "A_ub") if key in rules}
    bounds = sparse.hstack([loads, sparse.csr_array(-guide[:, None])])
    rules["A_ub"] = sparse.vstack([rules.get("A_ub", bounds.tocsr()[:0]), bounds])
    rules["b_ub"] = np.append(rules.get("b_ub", []), -closed)
    found = _solved(np.append(np.full(count, price), 1.0), rules)
    return None if found.status == _INFEASIBLE else _point(found)[:-1]


def another_point(rules: Rules, start: np.ndarray, rng: np.random.Generator) -> np.ndarray | None:
    """A second x that fits. It either raises a zero weight, or moves within the positive ones."""
    rules = rules | {"bounds": np.column_stack([0 * start, start + 1])}
    tilt = rng.standard_normal(len(start))
    for cost in (-1.0 * (start <= ZERO), tilt, -tilt) if len(start) else ():
        other = _point(_solved(cost, rules))
        if np.abs(other - start).max() > ACCURACY:
            return other
    return None


def _solved(cost: np.ndarray, rules: Rules) -> Any:
    """`linprog`'s result, which is solved, infeasible or unbounded."""
    from scipy.optimize import linprog  # a plain verdict does not need it

    result = linprog(cost, **rules)
    if result.status not in (_SOLVED, _UNBOUNDED):  # presolve can take unbounded for infeasible
        result = linprog(cost, **rules | {"method": "highs", "options": {"presolve": False}})
    if result.status not in (_SOLVED, _INFEASIBLE, _UNBOUNDED):
        raise NetgameError(f"The solver gave up: {result.message} Ask for less.")
    return result


def _point(result: Any) -> np.ndarray:
    if result.status != _SOLVED:
        raise NetgameError(f"The solver found no graph: {result.message} Ask for less.")
    return np.where(result.x > ZERO, result.x, 0.0)
