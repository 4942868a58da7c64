"""Algorithm 1 on candidate pairs, for tables whose N × N arrays would be too large or too slow.

The objectives and the loop are those of `hnl.py`. G has a weight for each candidate pair, and one
background weight for all the rest. So weights and gradients are vectors: the candidates, then the
background.

The table A is replaced by a sketch X of a few columns. Both objectives are linear in AAᵀ, so what
the sketch misses, K = AAᵀ − XXᵀ, is added back exactly where it counts most: in a pair's own
entries K_ij, K_ii and K_jj. Only what reaches a pair through third users is left to the sketch.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from types import ModuleType
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, cg

from netgame.data.ranking import Pairs, cells_of, united
from netgame.data.table import Actions
from netgame.device.devices import has_room, is_one_accelerator, keep_numbers, place
from netgame.game.kernels import solve_by_products
from netgame.learn.candidates import CandidateScores, announce, find_candidates
from netgame.learn.censored_table import GradedTable
from netgame.learn.checkpoint import FitState
from netgame.learn.estimator import Workspace
from netgame.learn.game_fit import LearnedGame
from netgame.learn.game_settings import GameSettings, coefficients, max_growth
from netgame.learn.gram import fitted_table
from netgame.learn.mirror_descent import bounded_size, next_level, next_size
from netgame.learn.neighbours import closest
from netgame.learn.scores import (
    PRECOMPUTED_UP_TO,
    WeightedSum,
    pair_products,
    sparse_pair_products,
    squared_lengths,
)

# Among few users single weights grow large and the sketch matters more, but width is cheap there.
_SKETCH_CELLS, _NARROWEST, _WIDEST = 640_000, 32, 160
_CELLS_FOR_A_PAIR = 40  # of a whole product, which cost as much as one listed pair
_EXACT_COLUMNS = 96  # a table this narrow is its own sketch
_MOST_AVOIDING, _AVOIDED = 6000, 20  # the most active users of sparse records; each one's matches
_DEVICE_ARRAYS = ("_sketch", "_others", "cells", "_missed_own", "_missed", "_missed_elsewhere")


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class CandidateFit(CandidateScores, LearnedGame):
    """A game learned on candidate pairs, as `HNL` and `Independent` return for large tables.

    It is like `GameFit`, but its `scores` are the candidates' log-weights.
    `gap` is that of the problem on the candidates, and `objective` is an estimate where the
    table's columns were sketched. Its `graph` leaves the background out, so it sums to under N.

    Attributes:
        background: The weight of every pair that is not a candidate.
        theta2: The penalty on the benefits.

    Examples:
        >>> ng.learn_ties(actions, ng.HNL(candidates="on")).approximate
        True
    """

    background: float
    theta2: float

    def benefits(self) -> Actions:
        """B as the objective has it, background included. Computed on request."""
        weights = np.append(np.exp(self.scores), self.background)
        graph = CandidateGraph(self.size, (self.first, self.second), weights)
        values = self._values(copies=10)
        implied = values - self.beta * graph.times(values)
        if self.homophilous:
            return self._table(graph.smoothed(self.theta2, implied))
        return self._table(implied / (1 + self.theta2))

    def summary(self) -> dict[str, Any]:
        return super().summary() | {"background": self.background}

    def _weights(self) -> sparse.csr_array:
        return self._symmetric(np.exp(self.scores))


class CandidatePairs:
    """The G-step and the B-step on candidate pairs. Its methods are those of `hnl.AllPairs`."""

    def __init__(
        self, settings: GameSettings, workspace: Workspace, saved: FitState | None
    ) -> None:
        self._settings, self._progress = settings, workspace.progress
        (users, items), device = workspace.shape, workspace.device
        table = fitted_table(workspace, settings)
        self._pairs = _candidates(settings, workspace, table[0][:, :items])
        if saved and len(saved.log_weights) != len(self._pairs[0]) + 1:
            # An earlier release saved it, whose search did not compare all rows of a full table.
            self._pairs = find_candidates(table[0][:, :items], workspace.actions.users)
        announce(settings.name, users, len(self._pairs[0]))
        parts = table, self._pairs, coefficients(settings), settings.homophilous, settings.precision
        needed = device_bytes(users, len(self._pairs[0]), settings.precision)
        is_on_gpu = is_one_accelerator(device) and has_room(device, needed)
        self._problem = DeviceProblem(device, *parts) if is_on_gpu else CandidateProblem(*parts)
        uniform = np.full(len(self._problem.cells), -np.log(users - 1))
        self._log_weights = self._problem.xp.asarray(saved.log_weights if saved else uniform)
        numbers = np.array([saved.step_size if saved else np.inf, max_growth(settings)])
        self._size, self._growth = keep_numbers(device, *numbers) if is_on_gpu else numbers

    def b_step(self) -> tuple[Any, Any]:
        self._step, objective, gap = self._problem.run(_first_step, self._log_weights, self._size)
        return objective, gap

    def g_step(self, done: int) -> int:
        settings, step = self._settings, self._step
        del self._step  # its arrays must be free before the next B-step
        for taken in range(done * settings.steps, (done + 1) * settings.steps):
            self._progress(f"Fitting {settings.name}", taken, settings.rounds * settings.steps)
            step = self._problem.run(_adaptive_step, step, self._growth)
        self._log_weights, self._size = step.logs, step.size
        return 1

    def position(self) -> tuple[np.ndarray | jax.Array, float]:
        return self._log_weights, float(jax.device_get(self._size))

    def result(self, log_weights: np.ndarray, **outcome: Any) -> CandidateFit:
        return CandidateFit(
            self._problem.size,
            *self._pairs,
            log_weights[:-1],
            background=float(np.exp(log_weights[-1])) if self._problem.has_background else 0.0,
            theta2=self._settings.theta2,
            **outcome,
        )


def _candidates(settings: GameSettings, workspace: Workspace, rows: Any) -> Pairs:
    """The pairs who act most alike, or under a negative β most unalike."""
    users, opposed = workspace.actions.users, settings.beta < 0
    if opposed and sparse.issparse(rows):
        table = GradedTable.of(workspace)
        active = table.most_active(_MOST_AVOIDING)
        avoidance = WeightedSum(((-1.0, table.correlations(active)),))
        i, j = closest(avoidance, len(active), _AVOIDED).nonzero()
        # The first pair keeps the list from being empty.
        return np.divmod(
            united(cells_of(active[i], active[j], len(users)), np.array([1])), len(users)
        )
    # One search serves all the games that are fitted to records, so it sees the items alone.
    length_cost = 1.0 if settings.homophilous else 0.5
    key = settings.transform_for(workspace), settings.condition, opposed
    return workspace.cached(
        ("candidates", *key, sparse.issparse(rows) or length_cost),
        lambda: find_candidates(rows, users, workspace.progress, length_cost, opposed),
    )


class CandidateProblem:
    """One table S + 1cᵀ, its candidate pairs, and the settings (β, θ₁, θ₂, misfit).

    `homophilous` picks HNL's objective; otherwise it is the convex variant's.
    """

    xp: ModuleType = np

    def __init__(
        self,
        table: tuple[Any, np.ndarray],
        pairs: Pairs,
        coefficients: tuple[float, float, float, float],
        homophilous: bool,
        dtype: Any,
    ) -> None:
        self.size, self._pairs, self._homophilous = table[0].shape[0], pairs, homophilous
        self._beta, self._theta1, self._theta2, self._misfit = coefficients
        self._sketch = sketch = _sketch(*table).astype(dtype)
        self.rounding = float(np.finfo(dtype).eps)
        self._others = self.size - 1 - self._user_sums(np.ones(len(pairs[0])))
        # How many cells of G each weight stands for.
        self.cells = np.append(np.full(len(pairs[0]), 2.0), self._others.sum())
        self.has_background, self._rest = bool(self.cells[-1]), float(max(self.cells[-1], 1))
        own, shared = _exact_products(*table, pairs)
        self._missed_own = own - np.vecdot(sketch, sketch)
        self._missed = shared - pair_products(sketch, sketch, pairs)
        # The sketch keeps the average row exactly, so each row of K sums to zero.
        self._missed_elsewhere = -self._missed_own - self._user_sums(self._missed)

    def run(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """`function(self, *arguments)`, which a device compiles."""
        return function(self, *arguments)

    def either(self, condition: Any, first: Any, second: Any) -> Any:
        """The first tuple of arrays if the condition holds, and else the second."""
        return first if condition else second

    def linearise(self, weights: np.ndarray) -> tuple[Any, np.ndarray]:
        """The objective and its gradient in the weights, after the B-step."""
        sketch, beta, (i, j) = self._sketch, self._beta, self._pairs
        graph = self._graph(weights)
        implied = sketch - beta * graph.times(sketch)
        if self._homophilous:
            benefits, degrees = graph.smoothed(self._theta2, implied), graph.degrees()
            benefits -= benefits.mean(axis=0, dtype=np.float64).astype(sketch.dtype)
            residual = self._theta2 * (degrees * benefits - graph.times(benefits))
            kept = 1 / (1 + self._theta2 * degrees[:, 0].astype(float))  # of A_i in B_i
            left, pull = 1 - kept, self.xp.sqrt(self._theta2) * kept
            lengths = self._theta2 * self.xp.vecdot(benefits, benefits) + pull**2 * self._missed_own
            gradient = self._both_ends(lengths / 2)
            gradient -= self._theta2 * self._products(benefits, benefits)
        else:
            residual, gradient = self._misfit * implied, self.xp.zeros(len(weights))
            left, pull = self.xp.full(self.size, self._misfit), self.xp.zeros(self.size)
        gradient -= 2 * beta * self._symmetric_products(residual, sketch)
        missed = self.xp.append(
            (pull[i] * pull[j] + beta * (left[i] + left[j])) * self._missed,
            (pull**2 + 2 * beta * left) @ self._missed_elsewhere / self._rest,
        )
        value = self.xp.sum(residual * implied, dtype=np.float64) + left @ self._missed_own
        value += self.cells @ (weights * (self._theta1 * weights - missed))
        return value, gradient - missed + 2 * self._theta1 * weights

    def curvature(self, change: np.ndarray) -> np.ndarray:
        """How much the G-step's gradient moves when the weights move by `change`."""
        moved = self._graph(change)
        product = 2 * self._symmetric_products(moved.times(self._sketch), self._sketch)
        product += change * self._both_ends(self._missed_own)
        return self._misfit * self._beta**2 * product + 2 * self._theta1 * change

    def _graph(self, weights: np.ndarray) -> Any:
        return CandidateGraph(self.size, self._pairs, weights, self._sketch.dtype)

    def _on_pairs(self, left: np.ndarray, right: np.ndarray) -> Any:
        if (
            self.size**2 <= _CELLS_FOR_A_PAIR * len(self._pairs[0])
            and self.size <= PRECOMPUTED_UP_TO
        ):
            return (left @ right.T)[self._pairs].astype(np.float64)
        return pair_products(left, right, self._pairs)

    def _user_sums(self, values: np.ndarray) -> np.ndarray:
        i, j = self._pairs
        return np.bincount(i, values, self.size) + np.bincount(j, values, self.size)

    def _both_ends(self, values: np.ndarray) -> Any:
        """v_i + v_j on the candidates, then its mean over the other pairs."""
        i, j = self._pairs
        return self.xp.append(values[i] + values[j], 2 * values @ self._others / self._rest)

    def _symmetric_products(self, left: np.ndarray, right: np.ndarray) -> Any:
        return self._products(self.xp.hstack([left, right]), self.xp.hstack([right, left])) / 2

    def _products(self, left: np.ndarray, right: np.ndarray) -> Any:
        """A symmetric left @ rightᵀ on the candidates, then its mean over the other pairs."""
        products = self._on_pairs(left, right)
        total = left.sum(axis=0, dtype=np.float64) @ right.sum(axis=0, dtype=np.float64)
        total -= self.xp.vecdot(left, right).sum(dtype=np.float64) + 2 * products.sum()
        return self.xp.append(products, total / self._rest)


class CandidateGraph:
    """G as an operator: a sparse part on the candidates, plus a constant off the diagonal."""

    def __init__(self, size: int, pairs: Pairs, weights: np.ndarray, dtype: Any = float) -> None:
        self._background = float(weights[-1])
        starts = np.searchsorted(pairs[0], np.arange(size + 1))
        excess = (weights[:-1] - self._background).astype(dtype)
        self._upper = sparse.csr_array((excess, pairs[1], starts), shape=(size, size))

    def times(self, columns: np.ndarray) -> np.ndarray:
        """G @ columns."""
        product = self._upper @ columns + self._upper.T @ columns
        totals = columns.sum(axis=0, dtype=np.float64).astype(columns.dtype)
        return np.asarray(product + self._background * (totals - columns))

    def degrees(self) -> np.ndarray:
        """G1, as a column."""
        return self.times(np.ones((self._upper.shape[0], 1), self._upper.dtype))

    def smoothed(self, theta2: float, columns: np.ndarray) -> np.ndarray:
        """(I + θ₂L)⁻¹ @ columns, by conjugate gradients."""
        diagonal, shape = 1 + theta2 * self.degrees(), columns.shape

        def operator(apply: Callable[[np.ndarray], np.ndarray]) -> LinearOperator:
            def flat(vector: np.ndarray) -> np.ndarray:
                return np.asarray(apply(vector.reshape(shape))).ravel()

            return LinearOperator((columns.size,) * 2, flat, dtype=columns.dtype)

        # L ignores the mean, so it passes through, and its size cannot hide the rest.
        mean = columns.mean(axis=0, dtype=np.float64).astype(columns.dtype)
        solution, _ = cg(
            operator(lambda x: diagonal * x - theta2 * self.times(x)),
            (columns - mean).ravel(),
            rtol=float(np.finfo(columns.dtype).eps) ** 0.7,
            M=operator(lambda x: x / diagonal),
        )
        return np.asarray(solution.reshape(shape) + mean)


def _sketch(varying: Any, constant: np.ndarray) -> np.ndarray:
    """X with XXᵀ ≈ AAᵀ: each row along the average row, and random mixtures of the rest."""
    users, items = varying.shape
    width = min(max(_SKETCH_CELLS // users, _NARROWEST), _WIDEST)
    if items <= max(width, _EXACT_COLUMNS):
        mixing = np.eye(items)
    else:
        average = varying.mean(axis=0) + constant
        average /= np.linalg.norm(average) or 1.0
        signs = np.random.default_rng(0).choice([-1.0, 1.0], (items, width - 1))
        signs -= np.outer(average, average @ signs)
        mixing = np.column_stack([average, signs / np.sqrt(width - 1)])
    return np.asarray(varying @ mixing + constant @ mixing)


def _exact_products(varying: Any, constant: np.ndarray, pairs: Pairs) -> Pairs:
    """AAᵀ on its diagonal and on the pairs."""
    cross = varying @ constant + constant @ constant / 2
    if sparse.issparse(varying):
        shared = sparse_pair_products(varying, pairs)
    else:
        shared = pair_products(varying, varying, pairs)
    return squared_lengths(varying) + 2 * cross, shared + cross[pairs[0]] + cross[pairs[1]]


# The adaptive G-step of `mirror_descent.py`, on weights that each stand for several cells of G.


class Step(NamedTuple):
    """How far a round has come."""

    logs: Any
    weights: Any
    gradient: Any
    value: Any  # the objective, less its value where the round began
    level: Any  # a running average of `value`
    size: Any
    rounding: Any  # of the gradient


def _first_step(problem: CandidateProblem, logs: Any, size: Any) -> tuple[Step, Any, Any]:
    """(a round's first state, the objective, the Frank–Wolfe gap) at these log-weights."""
    weights = problem.xp.exp(logs)
    value, gradient = problem.linearise(weights)
    gap = -problem.size * _centred(problem, gradient, weights).min()
    rounding = problem.rounding * abs(gradient * (problem.cells > 0)).max()
    zero = problem.xp.zeros((), float)
    return Step(logs, weights, gradient, zero, zero, zero + size, rounding), value, gap


def _adaptive_step(problem: CandidateProblem, step: Step, growth: Any) -> Step:
    """Try one step, keep it if it beats the level, and choose the next size."""
    xp, direction = problem.xp, _centred(problem, step.gradient, step.weights)
    size = bounded_size(xp, step.size, direction, step.rounding, growth)
    logs = _normalised(problem, step.logs - size * direction)
    weights = xp.exp(logs)
    bent = problem.curvature(weights - step.weights)
    moved = problem.cells * (weights - step.weights)
    distance, bend = moved @ (logs - step.logs), moved @ bent
    value = step.value + moved @ direction + bend / 2
    accepted = (value <= step.level) & (size > 0)
    bent += step.gradient
    trial = Step(logs, weights, bent, value, next_level(step.level, value), size, step.rounding)
    following = xp.where(size > 0, next_size(xp, size, accepted, distance, bend), step.size)
    kept: Step = problem.either(accepted, trial, step)
    return kept._replace(size=following)


def _centred(problem: CandidateProblem, gradient: np.ndarray, weights: np.ndarray) -> Any:
    """The gradient less its weighted mean; zero for a background that holds no pair."""
    mean = gradient @ (problem.cells * weights) / problem.size
    return problem.xp.where(problem.cells > 0, gradient - mean, 0)


def _normalised(problem: CandidateProblem, logs: np.ndarray) -> Any:
    """Rescaled to ΣG = N. A background that holds no pair follows the lightest candidate."""
    xp = problem.xp
    if not problem.has_background:
        logs = xp.append(logs[:-1], logs[:-1].min())
    logs = logs - logs.max()
    return logs + xp.log(problem.size / (problem.cells @ xp.exp(logs)))


# The same problem with its arrays on a GPU.


def device_bytes(users: int, pairs: int, precision: str) -> float:
    """The most that a GPU holds: vectors over the pairs, and copies of the sketch."""
    columns = max(_SKETCH_CELLS / users, _EXACT_COLUMNS)
    return 160.0 * pairs + 12.0 * np.dtype(precision).itemsize * columns * users


@jax.tree_util.register_pytree_node_class
class DeviceProblem(CandidateProblem):
    """The host sets the problem up, and sends it over once. Use it inside `computing_on`."""

    xp = jnp

    def __init__(self, device: str, *problem: Any) -> None:
        super().__init__(*problem)
        for name in _DEVICE_ARRAYS:
            array = getattr(self, name)
            setattr(self, name, place(array, device, array.dtype))
        self._pairs: Any = tuple(place(ends, device, jnp.int32) for ends in self._pairs)

    def run(self, function: Callable[..., Any], *arguments: Any) -> Any:
        return jax.jit(function)(self, *arguments)

    def either(self, condition: Any, first: Any, second: Any) -> Any:
        return jax.tree.map(partial(jnp.where, condition), first, second)

    def tree_flatten(self) -> tuple[list[Any], tuple[tuple[str, Any], ...]]:
        settings = dict(vars(self))
        arrays = [settings.pop(name) for name in (*_DEVICE_ARRAYS, "_pairs")]
        return arrays, tuple(sorted(settings.items()))

    @classmethod
    def tree_unflatten(cls, settings: Any, arrays: Any) -> "DeviceProblem":
        problem = object.__new__(cls)
        vars(problem).update([*settings, *zip((*_DEVICE_ARRAYS, "_pairs"), arrays, strict=True)])
        return problem

    def _graph(self, weights: Any) -> Any:
        weights = weights.astype(self._sketch.dtype)
        return _DeviceGraph(
            self._pairs[0], self._pairs[1], weights, jnp.ones_like(self._sketch[:, :1])
        )

    def _on_pairs(self, left: Any, right: Any) -> Any:
        return (left[self._pairs[0]] * right[self._pairs[1]]).sum(axis=1).astype(float)


class _DeviceGraph(NamedTuple):
    """As `CandidateGraph`."""

    first: jax.Array
    second: jax.Array
    weights: jax.Array  # the background's last
    ones: jax.Array

    def times(self, columns: jax.Array) -> jax.Array:
        excess = (self.weights[:-1] - self.weights[-1])[:, None]
        product = self.weights[-1] * (columns.sum(axis=0) - columns)
        product = product.at[self.first].add(excess * columns[self.second])
        return product.at[self.second].add(excess * columns[self.first])

    def degrees(self) -> jax.Array:
        return jnp.asarray(self.times(self.ones))

    def smoothed(self, theta2: float, columns: jax.Array) -> jax.Array:
        diagonal, mean = 1 + theta2 * self.degrees(), columns.mean(axis=0)
        return mean + solve_by_products(
            lambda guess: diagonal * guess - theta2 * self.times(guess), columns - mean
        )
