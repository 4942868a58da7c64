"""Two games with different graphs that an observer cannot tell apart by the equations alone.

`find_witness` takes one non-negative graph that fits (`_some_graph`), and a step from it that keeps
every equation true (`_change`). In the censored game both come from `polytope`.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import optimize, sparse
from scipy.sparse.linalg import LinearOperator, cg

from netgame.data.graph import Graph, GraphLike
from netgame.data.table import Actions
from netgame.errors import InputError
from netgame.feedback import no_progress
from netgame.game.game import STABLE_BELOW, QuadraticGame, spectral_radius
from netgame.identify.censored_recovery import CensoredRecovery
from netgame.identify.cone import ACCURACY, NEGATIVE, ZERO
from netgame.identify.null_space import NullSpace
from netgame.identify.open_pairs import MAX_COEFFICIENTS, MAX_ROW_WORK, OpenPairs
from netgame.identify.polytope import another_graph, lightest_graph
from netgame.identify.programs import another_point, most_stable
from netgame.identify.recover import Recovery
from netgame.io.given import given_graph
from netgame.limits import require_memory, row_blocks
from netgame.notebook import Shown

_MAX_RESIDUAL = 1e-6
_STABILISING_ROUNDS, _HALVINGS = 8, 12
_STEPS, _NEWTON_STEPS = 2500, 10  # of a projection
_MAX_WORK = 2e7  # users² × rank, the cost of one such step
_MAX_MISFIT = 1e-10
_METHOD = "highs-ipm"  # for the dense rows of a linear program
_TOO_LARGE = "Finding a witness", "Keep fewer users or items, or go without one."
_IDENTIFIABLE = "The graph is determined, so no second graph fits."
_NO_ROOM = "Only one graph without negative weights fits, so G ≥ 0 determines the whole graph."
_WRONG_TRUTH = "The given graph does not reproduce the actions from the known benefits and ties."
_UNVERIFIED = "No witness reproduced the actions closely enough. The graph may still be determined."
_FOUND = (
    "Two different graphs fit the actions and all that is known. "
    "This does not protect the ties: many may still be determined or inferred."
)
_ONLY_NOISE = (
    "The equations fix every weight, and only noise leaves some uncertain: see their errors."
)
_NOT_A_GAME = (
    "A witness is a game whose actions are at least zero, and on this scale the table's are not."
)
_UNSTABLE = " One or both games are unstable, so an observer who assumes stability may reject them."


@dataclass(frozen=True, eq=False, repr=False)
class Witness(Shown):
    """Two games that fit everything known, or no games. `reason` says which, in plain words."""

    reason: str
    first: QuadraticGame | None = None
    second: QuadraticGame | None = None
    residual: float | None = None  # the worse game's ‖(I − βG)A − B‖ / max(‖A‖, ‖B‖)
    difference: float | None = None  # the largest change in a weight
    changed_pairs: int = 0
    stable: bool | None = None  # whether both games have ρ(βG) < 1

    def summary(self) -> dict[str, Any]:
        """The outcome, as plain values."""
        figures = {key: one for key, one in vars(self).items() if key not in ("first", "second")}
        return {"found": self.second is not None} | figures

    def __repr__(self) -> str:
        return f"Witness({self.reason})"


def find_witness(
    recovery: Recovery | CensoredRecovery, *, truth: "GraphLike | None" = None
) -> Witness:
    """Find two verified games with different non-negative graphs that fit all that is known.

    A pair that no equation covers is changed alone, as in the paper's proofs. Otherwise the graph
    moves within the null space. Where G ≥ 0 binds it is projected back, and failing that a linear
    program decides. For a `CensoredRecovery` both games have non-negative actions.

    Args:
        recovery: From `recover_weights`.
        truth: The real graph, if at hand, which becomes the first game's.

    Returns:
        The games `first` and `second`, or None for both. Its `reason` says which, in plain words.

    Raises:
        TooLargeError: That linear program would have over 100,000 coefficients, or a million in
            the censored game.

    Examples:
        >>> some = game.benefits.select(users=actions.users[:6])
        >>> witness = ng.find_witness(ng.recover_weights(actions, beta=game.beta, benefits=some))
        >>> ng.is_nash(witness.first, actions), ng.is_nash(witness.second, actions)
        (True, True)
    """
    if isinstance(recovery, CensoredRecovery):
        return _censored_witness(recovery, truth)
    state = OpenPairs.of(recovery)
    if state.conflict or recovery.identification.identifiable:
        return Witness(state.conflict or _IDENTIFIABLE)
    if recovery.identification.by_rank.identifiable:
        return Witness(_ONLY_NOISE)
    _require_memory(recovery.actions)
    graph = _some_graph(recovery, state) if truth is None else _aligned(recovery, truth)
    if graph is None:
        return Witness(state.conflict or NEGATIVE)
    first, residual = _game(recovery, graph)
    allowed = max(_MAX_RESIDUAL, 4 * recovery.allowed_residual)  # which is relative to A and B both
    if residual > allowed:
        return Witness(_UNVERIFIED if truth is None else _WRONG_TRUTH)
    start = graph.to_numpy()
    change = _change(recovery, state, start / state.unit)
    if change is None:
        return Witness(state.conflict or _NO_ROOM)
    second, second_residual = _game(recovery, _moved(first, start, change * state.unit))
    return _verified(first, second, max(residual, second_residual), allowed)


def _censored_witness(recovery: CensoredRecovery, truth: "GraphLike | None") -> Witness:
    if recovery.cells.withheld.nnz:
        raise InputError(
            "A witness needs the whole table. Go without one, or with no cell withheld."
        )
    signed = recovery.under_sign(no_progress)
    if signed.conflict or recovery.identification.identifiable:
        return Witness(signed.conflict or _IDENTIFIABLE)
    if signed.identification.identifiable:
        return Witness(_NO_ROOM)
    if recovery.cells.floor or recovery.cells.above.min() < 0:
        return Witness(_NOT_A_GAME)
    _require_memory(recovery.actions)
    weights = lightest_graph(signed) if truth is None else _aligned(recovery, truth).weights
    if weights is None:
        return Witness(NEGATIVE)
    first, residual = _censored_game(signed, _graph(recovery, weights))
    noise = 6 * signed.identification.state.system.spreads.max(initial=0)
    allowed = max(_MAX_RESIDUAL, noise / (recovery.cells.above.max() or 1.0))
    if residual > allowed:
        return Witness(_UNVERIFIED if truth is None else _WRONG_TRUTH)
    if (other := another_graph(signed, weights)) is None:
        return Witness(_UNVERIFIED)
    start = weights.toarray()
    second, second_residual = _censored_game(signed, _moved(first, start, other.toarray() - start))
    return _verified(first, second, max(residual, second_residual), allowed)


def _require_memory(actions: Actions) -> None:
    users, items = actions.shape
    require_memory(32.0 * users * (items + users), "A witness", "Keep fewer users or items.")


def _verified(
    first: QuadraticGame, second: QuadraticGame, residual: float, allowed: float
) -> Witness:
    gaps = abs(second.graph.weights - first.graph.weights).data
    if residual > allowed or not gaps.any():
        return Witness(_UNVERIFIED)
    stable = bool(first.is_stable and second.is_stable)
    return Witness(
        _FOUND if stable else _FOUND + _UNSTABLE,
        first,
        second,
        residual=residual,
        difference=float(gaps.max()),
        changed_pairs=int((gaps > ZERO * gaps.max()).sum()) // 2,
        stable=stable,
    )


def _aligned(recovery: Recovery | CensoredRecovery, truth: "GraphLike") -> Graph:
    """The real graph on the actions' users, matched as a game matches it to its benefits."""
    actions = recovery.actions
    blank = Actions(np.zeros((actions.shape[0], 1)), actions.users, positional=actions.positional)
    return QuadraticGame(given_graph(truth), blank, recovery.beta).graph


def _game(recovery: Recovery, graph: Graph) -> tuple[QuadraticGame, float]:
    """The game on this graph with the known benefits, and how far it is from the knowledge."""
    actions, known = recovery.actions, recovery.identification
    values = actions.to_numpy()
    benefits = graph.weights @ values
    benefits *= -recovery.beta
    benefits += values
    rows, squares = np.flatnonzero(known.has_benefits), 0.0
    for start, stop in row_blocks(len(rows), values.shape[1]):
        squares += np.sum((benefits[rows[start:stop]] - recovery.benefits[start:stop]) ** 2)
    benefits[rows] = recovery.benefits
    residual = np.sqrt(squares) / (max(np.linalg.norm(values), np.linalg.norm(benefits)) or 1.0)
    inside = np.ix_(known.in_subgraph, known.in_subgraph)
    if not np.allclose(graph.to_numpy()[inside], recovery.solution[inside], rtol=1e-9, atol=0):
        residual = np.inf
    table = Actions(benefits, actions.users, actions.items, positional=actions.positional)
    game = QuadraticGame(graph, table, recovery.beta, origin="fitted", transform=actions.transform)
    return game, float(residual)


def _censored_game(recovery: CensoredRecovery, graph: Graph) -> tuple[QuadraticGame, float]:
    """The censored game on this graph with the known benefits, and its largest relative misfit."""
    actions, known = recovery.actions, recovery.values
    values, peers = actions.to_numpy(), recovery.beta * graph.weights
    size, influence = values.max() or 1.0, peers @ values
    # An unknown benefit at an absent cell is put well short of what would make its user act.
    benefits = np.where(values > 0, values, -size) - influence
    given = sparse.coo_array(known.benefits)
    benefits[given.coords] = given.data
    residual = np.abs(np.maximum(benefits + influence, 0) - values).max() / size
    s = np.flatnonzero(recovery.identification.in_subgraph)
    if not np.allclose(graph.weights[s][:, s].toarray(), known.weights[s][:, s].toarray(), atol=0):
        residual = np.inf
    table = Actions(benefits, actions.users, actions.items, positional=actions.positional)
    labels: dict[str, Any] = {"origin": "fitted", "transform": actions.transform}
    return QuadraticGame(graph, table, recovery.beta, non_negative=True, **labels), float(residual)


def _is_stable(graph: Graph, beta: float) -> bool:
    return abs(beta) * spectral_radius(graph) < STABLE_BELOW


def _graph(recovery: Recovery | CensoredRecovery, weights: np.ndarray) -> Graph:
    graph = Graph(weights, recovery.actions.users, positional=recovery.actions.positional)
    return graph.with_provenance(origin="learned")


def _some_graph(recovery: Recovery, state: OpenPairs) -> Graph | None:
    """A non-negative graph that fits, stable if one is found. None if there is none."""
    unstable = None
    for weights in _quick_solutions(state):
        if weights is None or weights.min() < 0:
            continue
        graph = _graph(recovery, weights * state.unit)
        if not state.open.any() or _is_stable(graph, recovery.beta):
            return graph
        unstable = graph
    if state.conflict:
        return None
    if unstable and state.size()[1] > MAX_COEFFICIENTS:
        return unstable
    state.require_small(*_TOO_LARGE)
    return _most_stable_graph(recovery, state)


def _quick_solutions(state: OpenPairs) -> Iterator[np.ndarray | None]:
    """Solutions that need no linear program, cheapest first. Some may be negative."""
    yield state.weights
    if not _reduce(state):
        yield None if state.conflict else state.weights
        return
    if state.row_work() <= MAX_ROW_WORK and not (guess := state.guessed(no_progress)).open.any():
        yield guess.weights if state.misfit(guess.weights) <= ZERO else None
    yield _nearest_solution(state, np.zeros_like(state.weights))


def _reduce(state: OpenPairs) -> bool:
    """Pin what the rows can, and say whether a linear program is left to solve."""
    if state.row_work() <= MAX_ROW_WORK:
        state.pin_rows(no_progress)
    return not state.conflict and bool(state.open.any())


def _most_stable_graph(recovery: Recovery, state: OpenPairs) -> Graph | None:
    """Linear programs that lower the spectral radius until the game is stable, or give up."""
    (matrix, target), (first, second) = state.system(), state.pairs()
    rules = {"A_eq": matrix, "b_eq": target, "method": _METHOD}
    closed, guide = np.where(state.open, 0.0, state.weights), np.ones(len(state.weights))
    for _ in range(_STABILISING_ROUNDS):
        values = most_stable(rules, np.array([first, second]), guide, closed @ guide)
        if values is None:
            return None
        state.weights[first, second] = state.weights[second, first] = values
        graph = _graph(recovery, state.weights * state.unit)
        if _is_stable(graph, recovery.beta):
            break
        for _ in range(20):  # towards the leading eigenvector, staying positive
            guide += state.weights @ guide
            guide = np.maximum(guide / guide.max(), 1e-3)
    return graph


def _change(recovery: Recovery, state: OpenPairs, start: np.ndarray) -> np.ndarray | None:
    """A step that keeps `start` non-negative and every equation true. None if there is none."""
    if state.uncovered.any():
        # Removing a tie never costs stability, so take the strongest uncovered one if any.
        i, j = np.unravel_index(np.argmax(np.where(state.uncovered, start, -1)), start.shape)
        change = np.zeros_like(start)
        added = start.max() or 0.5 / abs(recovery.beta * state.unit)
        change[i, j] = change[j, i] = -start[i, j] if start[i, j] > ACCURACY else added
        return change
    rng = np.random.default_rng(0)
    space = recovery.identification.space
    assert isinstance(space, NullSpace)
    direction = space.sample(rng)
    direction = direction / np.abs(direction).max()
    falling = direction < 0
    room = float(np.min(start[falling] / -direction[falling], initial=1.0))
    if room > 100 * ACCURACY:
        return np.asarray(room * direction)
    if not _reduce(state):
        return None
    push = rng.random(start.shape)
    for strength in (0.1, 10.0):  # a strong push gets clear of the boundary, and converges there
        other = _nearest_solution(state, start + strength * (push + push.T))
        if other is not None and np.abs(other - start).max() > 100 * ACCURACY:
            change = (other - start) * state.open
            return np.asarray(change / max(1.0, np.abs(change).max()))
    state.require_small(*_TOO_LARGE)
    (first, second), matrix = state.pairs(), state.system()[0]
    rules = {"A_eq": matrix, "b_eq": matrix @ start[first, second], "method": _METHOD}
    if (other := another_point(rules, start[first, second], rng)) is None:
        return None
    change = np.zeros_like(start)
    change[first, second] = change[second, first] = other - start[first, second]
    return change


def _moved(first: QuadraticGame, start: np.ndarray, change: np.ndarray) -> Graph:
    """The graph after the longest of a few halved steps that is stable, or the whole step."""

    def after(share: float) -> Graph:
        weights = start + share * change
        weights[weights < ZERO * np.abs(change)] = 0.0
        return replace(first.graph, weights=weights)

    if first.is_stable:
        for halvings in range(_HALVINGS):
            if _is_stable(graph := after(0.5**halvings), first.beta):
                return graph
    return after(1)


def _nearest_solution(state: OpenPairs, centre: np.ndarray) -> np.ndarray | None:
    """The non-negative solution nearest to `centre`, found without the equations' matrix.

    With multipliers Λ on P's equations (GU)_P = R, it is max(0, centre + ΛUᵀ + UΛᵀ) on the open
    pairs. L-BFGS on the dual finds its support, and Newton steps supply the last digits. The result
    is all N × N weights, or None if this quick method does not get there, which proves nothing.
    """
    basis, equations = state.basis, state.has_benefits[:, None]
    if len(basis) * basis.size > _MAX_WORK or not basis.size:
        return None
    closed = np.where(state.open, 0.0, state.weights)
    target = ((state.right - closed @ basis) * equations).ravel()

    def spread(multipliers: np.ndarray) -> np.ndarray:
        half = (multipliers.reshape(basis.shape) * equations) @ basis.T
        return np.asarray(half + half.T)

    def gather(weights: np.ndarray) -> np.ndarray:
        return np.asarray(weights @ basis * equations).ravel()

    def solution(multipliers: np.ndarray) -> np.ndarray:
        return np.asarray(np.maximum(centre + spread(multipliers), 0.0) * state.open)

    def dual(multipliers: np.ndarray) -> tuple[float, np.ndarray]:
        weights = solution(multipliers)
        return float(np.sum(weights**2) / 4 - multipliers @ target), gather(weights) - target

    def newton_step(support: np.ndarray, misfit: np.ndarray) -> np.ndarray:
        hessian = LinearOperator(
            (basis.size,) * 2, lambda v: gather(spread(v) * support) + 1e-8 * v, dtype=float
        )
        return np.asarray(cg(hessian, misfit, rtol=1e-6, maxiter=_STEPS)[0])

    options = {"maxiter": _STEPS, "ftol": 0.0, "gtol": _MAX_MISFIT}
    start = np.zeros(basis.size)
    multipliers = optimize.minimize(dual, start, jac=True, method="L-BFGS-B", options=options).x
    for _ in range(_NEWTON_STEPS):
        weights = solution(multipliers)
        misfit = target - gather(weights)
        if np.abs(misfit).max() <= _MAX_MISFIT:
            return np.asarray(closed + weights)
        if not np.abs(misfit).max() < 1e-2:  # too far for Newton, or there is no solution
            break
        multipliers = multipliers + newton_step(weights > 0, misfit)
    return None
