"""Algorithm 1: homophilous network learning (HNL), and its convex variant.

From the actions A of N users in K games, find the ties G and the benefits B that

    minimise  ‖(I − βG)A − B‖² + θ₁‖G‖² + θ₂ tr(BᵀLB)        L = diag(G1) − G
    over symmetric G ≥ 0 with a zero diagonal and ΣG = N

`alternate` is the loop. Each of its T rounds (`rounds`) takes two steps:

    G-step   K_inner times (`steps`), with B fixed:   G ← G ∘ exp(−η∇G), rescaled to ΣG = N
    B-step   with G fixed:                            B ← (I + θ₂L)⁻¹(I − βG)A

`AllPairs` takes them on N × N arrays, and `hnl_sparse.py` on candidate pairs. The convex variant,
`Independent`, has θ₂‖B‖² for the last term, and so B ← (I − βG)A / (1 + θ₂).

The defaults are netgame's: they reweight A first (`gram.py`), and take few steps. `HNL.paper` gives
the paper's settings.

The paper is *When Behavioral Data Betrays Users*. Its Appendix E.1 gives Algorithm 1's settings,
but not its objective, which is here that of Leng, Dong, Wu and Pentland (2020).
"""

import zlib
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.linalg import cho_factor, cho_solve
from scipy import linalg

from netgame.data.graph import GraphLike
from netgame.device.cluster import require_same_work
from netgame.device.devices import (
    arrays_for,
    computing_on,
    device_room,
    fetch,
    is_one_accelerator,
    keep_numbers,
    matmul,
    place,
)
from netgame.device.linear_algebra import column_blocks
from netgame.device.mesh import by_rows, is_sharded, transposed
from netgame.errors import InputError, TooLargeError, require_choice, require_count
from netgame.feedback import log
from netgame.game.game import spectral_radius
from netgame.game.kernels import solve_by_products
from netgame.io.given import given_graph
from netgame.learn import mirror_descent
from netgame.learn.baselines import Correlation
from netgame.learn.checkpoint import Checkpoint, FitState
from netgame.learn.estimator import Workspace
from netgame.learn.game_fit import GameFit
from netgame.learn.game_settings import FROM_SCHEDULE, GameSettings, coefficients, max_growth
from netgame.learn.gram import fitted_table, gram_matrix, split_common
from netgame.learn.hnl_sparse import CandidateFit, CandidatePairs
from netgame.learn.mirror_descent import Origin, Problem, both_ways, centred
from netgame.limits import row_blocks
from netgame.options import option, option_name

_PAPER_RHO = 0.9  # β₀
_STEPS_PER_BLOCK, _ONE_BLOCK_UP_TO = 5, 500  # steps between reports of progress; users
_UNMOVED = 5e-4  # in log-weight
_LEAST_WEIGHT = 1e-12  # identical users would start at zero, which mirror descent never leaves
_BLOCK_CELLS = 16_000_000  # of the paper's random B


@dataclass(frozen=True, kw_only=True)
class HNL(GameSettings):
    """Homophilous network learning: fit ties and benefits together, with tied users alike.

    Minimises ‖(I − βG)A − B‖² + θ₁‖G‖² + θ₂ tr(BᵀLB) over B and symmetric G ≥ 0 with a zero
    diagonal and ΣG = N. Each round takes mirror-descent steps in G and then solves for B. The
    default stops early on purpose: a lower objective ranks real ties worse.

    Args:
        beta: β, the peer effect.
        theta1: θ₁, the penalty on large weights.
        theta2: θ₂, the penalty on the benefits.
        rounds: How many rounds of a G-step and a B-step to take; 3. Under `tolerance` their
            limit; 200.
        steps: Mirror-descent steps in a round; 3, or under `tolerance` 25.
        tolerance: Stop once the optimality gap is this share of the objective's fall so far.
        step_size: A fixed η. By default it adapts to the curvature.
        transform: By default "log1p" for counts and ratings, and "none" for full or signed tables.
        condition: Stress rare items and rescale the table, so that its units do not matter.
        precision: Of the descent: "float32" or "float64".
        candidates: "on" fits some dozens of likely pairs a user, approximately, and "off" every
            pair. "auto" is "on" where every pair would not fit in memory, or on a CPU above 400
            users; with a `tolerance`, or a negative β on a sparse table, 4,000.
        start: "uniform", or "paper" for G ∝ 1 − correlation and a random B.
        seed: Seed of that random B.

    Examples:
        >>> ng.learn_ties(actions, ng.HNL()).fit.game().benefits
        Actions(12 users × 30 items, dense)
    """

    beta: float = 0.75
    theta1: float = 0.0
    theta2: float = 2.5
    rounds: int = FROM_SCHEDULE
    steps: int = FROM_SCHEDULE
    tolerance: float | None = None
    step_size: float | None = None
    transform: str | None = None
    condition: bool = True
    precision: str = "float32"
    candidates: str = "auto"
    start: str = "uniform"
    seed: int = 0
    name: ClassVar[str] = "hnl"
    schedule: ClassVar[dict[str, int]] = {"rounds": 3, "steps": 3}
    homophilous: ClassVar[bool] = True

    def __post_init__(self) -> None:
        super().__post_init__()
        require_choice("start", self.start, ("uniform", "paper"))
        require_count("seed", self.seed, least=0)

    @classmethod
    def paper(
        cls, *, beta: float | None = None, reference: "GraphLike | None" = None, seed: int = 0
    ) -> "HNL":
        """The paper's settings. Give `beta` or `reference`.

        Args:
            beta: The peer effect.
            reference: The true graph, for the paper's β = −0.9 / ρ(reference).
            seed: Seed of the random start.
        """
        if (beta is None) == (reference is None):
            raise InputError("The paper's settings need beta or a reference graph. Give one.")
        if beta is None:
            radius = spectral_radius(given_graph(reference))
            if radius == 0:
                raise InputError("The reference graph has no ties. Give another, or give beta.")
            beta = -_PAPER_RHO / radius
        return cls(
            beta=beta,
            theta1=1e-7,
            theta2=1e-7,
            rounds=20,
            steps=50,
            step_size=1e-4,
            transform="log",
            condition=False,
            start="paper",
            seed=seed,
        )

    def fit(self, workspace: Workspace) -> Any:
        """Run `alternate` to its end: a `GameFit`, or on candidate pairs a `CandidateFit`."""
        return _fit(self, workspace)

    def states(self, workspace: Workspace, saved: FitState | None = None) -> list[FitState]:
        """Every state of a fit to all pairs, from the start or from a `saved` one."""
        with computing_on(workspace.device):
            return list(alternate(self, AllPairs(self, workspace, saved), saved))

    def _needs_every_pair(self) -> str | None:
        return "The paper's preset" if self.start == "paper" else super()._needs_every_pair()


def alternate(
    settings: GameSettings, solver: "AllPairs | CandidatePairs", saved: FitState | None
) -> Iterator[FitState]:
    """Algorithm 1's loop. It yields the state at the start, or the `saved` one, and each next."""
    objective, gap = _finite(settings, solver.b_step())
    state = saved or FitState(*solver.position(), (objective,), gap)
    yield state
    while state.rounds < settings.rounds and not state.has_converged(settings.tolerance):
        rounds = solver.g_step(state.rounds)  # 1, unless the next rounds would repeat this one
        objective, gap = _finite(settings, solver.b_step())
        # The objectives of rounds that were skipped are interpolated.
        objectives = np.linspace(state.objective[-1], objective, rounds + 1)[1:].tolist()
        state = FitState(*solver.position(), (*state.objective, *objectives), gap)
        yield state


class AllPairs:
    """The G-step and the B-step on N × N arrays. Use it inside `computing_on`.

    B is never formed: it enters through ABᵀ and BBᵀ, which follow from G and AAᵀ. So a step costs
    the same for any number of games.
    """

    def __init__(
        self, settings: GameSettings, workspace: Workspace, saved: FitState | None
    ) -> None:
        self._settings, self._workspace = settings, workspace
        device, users, dtype = workspace.device, workspace.shape[0], np.dtype(settings.precision)
        gram, done = gram_matrix(workspace, settings), saved.rounds if saved else 0
        if device == "mesh":
            content = np.diag(gram) @ np.arange(1, users + 1), gram.sum()
            resumed = len(saved.objective) if saved else 0
            require_same_work(users, resumed, zlib.crc32(repr(settings).encode()), *content)
        rest, common = (place(part, device, dtype) for part in split_common(gram))
        self._problem = Problem(rest, common, *keep_numbers(device, *coefficients(settings), users))
        start = saved.log_weights if saved else _first_log_weights(settings, workspace)
        self._log_weights = place(start, device, fill=-np.inf)
        # Every number that a round needs goes to the device now, so that no round sends any.
        size = saved.step_size if saved else settings.step_size or np.inf
        self._size, self._left, self._growth = keep_numbers(
            device, dtype.type(size), np.int64(settings.rounds - done), max_growth(settings)
        )
        block = settings.steps if users <= _ONE_BLOCK_UP_TO else _STEPS_PER_BLOCK
        self._blocks = list(row_blocks(settings.steps, 1, block))
        self._steps, *self._counts = keep_numbers(
            device, settings.steps, *(stop - first for first, stop in self._blocks)
        )

    def b_step(self) -> tuple[jax.Array, jax.Array]:
        """The objective and the optimality gap at the best B for this G; see `_homophilous`."""
        self._origin, objective, gap = _linearise(
            self._settings.homophilous, self._problem, self._log_weights
        )
        return objective, gap

    def g_step(self, done: int) -> int:
        """Mirror descent in G, after `done` rounds. Returns how many rounds it stands for."""
        settings, problem, origin = self._settings, self._problem, self._origin
        del self._origin  # its arrays must be free before the next B-step

        def report(taken: int) -> None:
            taken, total = done * settings.steps + taken, settings.rounds * settings.steps
            self._workspace.progress(f"Fitting {settings.name}", taken, total)

        may_repeat = settings.step_size is not None
        if done == 0 and isinstance(settings, HNL) and settings.start == "paper":
            gradient = _gradient_at_random_benefits(settings, self._workspace, self._log_weights)
            origin, may_repeat = origin._replace(gradient=gradient), False
        if settings.step_size is None:
            step = mirror_descent.first_step(origin, self._size)
            for (taken, _), count in zip(self._blocks, self._counts, strict=True):
                report(taken)
                step = mirror_descent.descend(problem, origin, step, count, self._growth)
                step.size.block_until_ready()
            change, self._size = step.log_change, step.size
            del step
        else:
            change = mirror_descent.fixed_steps(problem, origin, self._size, self._steps, report)
        del origin
        self._log_weights, self._left = _advance(
            self._log_weights, change, self._left, problem.users, may_repeat
        )
        return settings.rounds - done - int(jax.device_get(self._left))

    def position(self) -> tuple[np.ndarray | jax.Array, float]:
        """(log G, the next step's size). A GPU's weights stay on it."""
        size = self._settings.step_size or float(jax.device_get(self._size))
        if is_one_accelerator(self._workspace.device):
            return self._log_weights, size
        return fetch(self._log_weights, (self._workspace.shape[0],) * 2), size

    def result(self, log_weights: np.ndarray, **outcome: Any) -> GameFit:
        """The fit, given the last log-weights and the fields of a `LearnedGame`."""
        benefits = partial(_best_benefits, self._settings)
        return GameFit(log_weights=log_weights, best_benefits=benefits, **outcome)


def _homophilous(problem: Problem, weights: jax.Array) -> tuple[jax.Array, jax.Array]:
    """HNL's objective and its gradient in G, after the B-step B = (I + θ₂L)⁻¹(I − βG)A.

    The residual (I − βG)A − B equals θ₂LB. Taking it from there, and not by subtraction, keeps
    it accurate in float32 when θ₂ is 1e-7. The gradient is symmetric, and correct up to a
    constant, which the constraint ΣG = N absorbs.
    """
    identity = by_rows(jnp.eye(len(weights), dtype=weights.dtype))
    laplacian = identity * weights.sum(axis=1) - weights
    operator = identity - problem.beta * weights
    system = identity + problem.theta2 * laplacian
    if is_sharded():
        smooth = partial(solve_by_products, partial(matmul, system))
    else:
        smooth = partial(cho_solve, cho_factor(system, lower=True))
    mixing = smooth(operator)  # B = mixing @ A
    cross = matmul(mixing, problem.gram)  # BAᵀ, less the common direction
    inner = matmul(cross, transposed(mixing))  # BBᵀ, likewise
    # Distances ignore the mean, and the mean's rounding would swamp them.
    mean = problem.common.sum() / problem.users
    common = matmul(operator, problem.common - mean)
    common -= problem.beta * mean * (weights.sum(axis=1) - 1)
    common = smooth(jnp.where(jnp.arange(len(common)) < problem.users, common, 0)[:, None])[:, 0]
    apart = common[:, None] - common
    lengths = (identity * inner).sum(axis=1) if is_sharded() else jnp.diag(inner)
    distances = lengths[:, None] + lengths - both_ways(inner) + apart**2
    rough = matmul(laplacian, cross) + jnp.outer((weights * apart).sum(axis=1), problem.common)
    gradient = problem.theta2 * (distances / 2 - problem.beta * both_ways(rough))
    objective = problem.theta2 * jnp.sum(rough * operator) + problem.theta1 * jnp.sum(weights**2)
    return objective, gradient + 2 * problem.theta1 * weights


def _independent(problem: Problem, weights: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The same for the convex variant, whose B-step leaves θ₂/(1 + θ₂)·‖(I − βG)A‖² + θ₁‖G‖²."""
    operator = jnp.eye(len(weights), dtype=weights.dtype) - problem.beta * weights
    cross = problem.misfit * problem.times_gram(operator)
    objective = jnp.sum(cross * operator) + problem.theta1 * jnp.sum(weights**2)
    return objective, 2 * problem.theta1 * weights - problem.beta * both_ways(cross)


def _best_benefits(settings: GameSettings, weights: np.ndarray, implied: np.ndarray) -> np.ndarray:
    """The B-step with B written out, from G and (I − βG)A. A fit computes it only on request."""
    if not settings.homophilous:
        return implied / (1 + settings.theta2)
    system = np.diag(1 + settings.theta2 * weights.sum(axis=1)) - settings.theta2 * weights
    return np.asarray(linalg.solve(system, implied, assume_a="pos"))


@partial(jax.jit, static_argnums=0)
def _linearise(
    homophilous: bool, problem: Problem, log_weights: jax.Array
) -> tuple[Origin, jax.Array, jax.Array]:
    """(where the next G-step begins, the objective, the Frank–Wolfe gap) at these log-weights.

    The gap is the most that the linearised objective can still fall: 0 only at a stationary G.
    """
    dtype = problem.gram.dtype
    weights = jnp.exp(log_weights).astype(dtype)
    objective, gradient = (_homophilous if homophilous else _independent)(problem, weights)
    gradient = centred(gradient, weights, problem.users)
    origin = by_rows(Origin(log_weights.astype(dtype), weights, gradient, problem.users))
    return origin, objective, -problem.users * jnp.min(origin.gradient)


@partial(jax.jit, static_argnums=4)
def _advance(
    log_weights: jax.Array, log_change: jax.Array, left: jax.Array, users: int, may_repeat: bool
) -> tuple[jax.Array, jax.Array]:
    """Add a round's change in float64, symmetric and rescaled to sum N; and count the rounds left.

    At a fixed step size a round depends on G alone. While G has hardly moved, the rounds that
    follow would repeat this one, so they are added up and not computed.
    """
    repeats: jax.Array | int = 1
    if may_repeat:
        many = _UNMOVED / jnp.maximum(jnp.max(jnp.abs(log_change)), 1e-30)
        repeats = jnp.where(many > 1, jnp.minimum(many, left), 1).astype(left.dtype)
    logs = log_weights + both_ways(log_change).astype(log_weights.dtype) * repeats / 2
    logs -= jnp.max(logs)
    return logs + jnp.log(users / jnp.sum(jnp.exp(logs))), left - repeats


@dataclass(frozen=True, kw_only=True)
class Independent(GameSettings):
    """Fit ties and benefits together, taking the users' benefits to be independent.

    Minimises ‖(I − βG)A − B‖² + θ₁‖G‖² + θ₂‖B‖² under HNL's constraints, with HNL's settings.
    With B eliminated this is a convex quadratic program, so the fit's `gap` bounds its distance
    from the optimum. Set `tolerance` to solve it fully.

    Args:
        beta: β, the peer effect; negative for substitutes.
        theta1: θ₁, the penalty on large weights.
        theta2: θ₂, the penalty on the benefits.
        rounds: How many rounds of a G-step and a B-step to take; 1. Under `tolerance` their
            limit; 200.
        steps: Mirror-descent steps in a round; 15, or under `tolerance` 25.
        tolerance: Stop once the optimality gap is this share of the objective's fall so far.
        step_size: A fixed η. By default it adapts to the curvature.
        transform: As in `HNL`.
        condition: Stress rare items and rescale the table, so that its units do not matter.
        precision: Of the descent: "float32" or "float64".
        candidates: "on" fits some dozens of likely pairs a user, approximately, and "off" every
            pair. "auto" is "on" where every pair would not fit in memory, or on a CPU above 400
            users; with a `tolerance`, or a negative β on a sparse table, 4,000.

    Examples:
        >>> ng.learn_ties(actions, ng.Independent()).fit.stopped
        'schedule'
    """

    beta: float = 0.7
    theta1: float = 0.0
    theta2: float = 1.0
    rounds: int = FROM_SCHEDULE
    steps: int = FROM_SCHEDULE
    tolerance: float | None = None
    step_size: float | None = None
    transform: str | None = None
    condition: bool = True
    precision: str = "float32"
    candidates: str = "auto"
    name: ClassVar[str] = "independent"
    schedule: ClassVar[dict[str, int]] = {"rounds": 1, "steps": 15}
    homophilous: ClassVar[bool] = False

    def fit(self, workspace: Workspace) -> GameFit | CandidateFit:
        return _fit(self, workspace)


def _fit(settings: GameSettings, workspace: Workspace) -> GameFit | CandidateFit:
    """On all pairs or on candidates. A GPU that others use too may have less room than it says."""
    on_candidates = settings.uses_candidates(workspace.shape, workspace.device, workspace.is_sparse)
    is_free = settings.candidates == "auto" and not settings._needs_every_pair()
    is_on_gpu = workspace.device != "mesh" and device_room(workspace.device) is not None
    if is_free and is_on_gpu and not on_candidates and workspace.checkpoint is None:
        with suppress(TooLargeError):
            return _run(settings, workspace, on_candidates=False)
        log.info("The GPU ran out of memory for every pair, so candidate pairs are fitted.")
        on_candidates = True
    return _run(settings, workspace, on_candidates)


def _run(
    settings: GameSettings, workspace: Workspace, on_candidates: bool
) -> GameFit | CandidateFit:
    """Run `alternate` to its end, through any checkpoint."""
    checkpoint = saved = None
    if workspace.checkpoint is not None:
        checkpoint = Checkpoint(workspace.checkpoint, workspace.actions, settings, on_candidates)
        saved, on_candidates = checkpoint.load(), checkpoint.on_candidates
    # An overflow is reported by `_finite`.
    with computing_on(workspace.device), np.errstate(over="ignore", invalid="ignore"):
        solver = (CandidatePairs if on_candidates else AllPairs)(settings, workspace, saved)
        states = alternate(settings, solver, saved)
        [last] = deque(checkpoint.saving(states) if checkpoint else states, maxlen=1)
    workspace.progress(f"Fitting {settings.name}", 1, 1)
    stopped = "schedule"
    if last.has_converged(settings.tolerance):
        stopped = "converged"
    elif settings.tolerance is not None:
        stopped = "round limit"
        cure = option("candidates", "off") if on_candidates else option("precision", "float64")
        log.warning(
            f"{settings.name} reached its limit of {settings.rounds} rounds before converging "
            f"(gap {last.gap:.3g}). Raise {option_name('rounds')}, or use {cure}."
        )
    return solver.result(
        np.asarray(last.log_weights),
        actions=workspace.table(settings.transform_for(workspace)),
        beta=settings.beta,
        objective=np.array(last.objective),
        gap=last.gap,
        stopped=stopped,
        homophilous=settings.homophilous,
    )


def _finite(settings: GameSettings, numbers: tuple[Any, Any]) -> list[float]:
    """The numbers on the host, unless one has overflowed."""
    found = [float(number) for number in jax.device_get(numbers)]
    if not np.isfinite(found).all():
        raise InputError(
            f"{settings.name} overflowed. Use smaller settings, {option('precision', 'float64')}, "
            "or the defaults."
        )
    return found


# Where the loop starts, and the paper's β.


def stand_in_beta(users: int) -> float:
    """The paper's β without a true graph: that of one user tied to all the others."""
    return -_PAPER_RHO / float(np.sqrt(max(users - 1, 1)))


def _first_log_weights(settings: GameSettings, workspace: Workspace) -> np.ndarray | jax.Array:
    """log G at the start, summing to N: every pair alike, or the paper's G ∝ 1 − correlation."""
    users, device, xp = workspace.shape[0], workspace.device, arrays_for(workspace.device)
    logs = -np.log(users - 1)
    if isinstance(settings, HNL) and settings.start == "paper":
        scorer = Correlation(transform=settings.transform_for(workspace)).fit(workspace)
        weights = 1 - (scorer.rows(0, users) if xp is np else scorer.on(users, device).scores)
        weights = xp.maximum(xp.maximum(weights, weights.T), _LEAST_WEIGHT)
        logs = xp.log(weights * (users / (weights.sum() - weights.trace())))
    return xp.where(xp.eye(users, dtype=bool), -np.inf, logs)


def _gradient_at_random_benefits(
    settings: HNL, workspace: Workspace, log_weights: jax.Array
) -> jax.Array:
    """The first G-step's gradient for the paper's Bᵀ = default_rng(seed).standard_normal((K, N)).

    B enters only through ABᵀ and BBᵀ, so it is drawn a block of items at a time and never held.
    The host draws, since the seed names NumPy's stream, while the device multiplies.
    """
    varying, constant = fitted_table(workspace, settings)
    users, items = varying.shape
    device, random = workspace.device, np.random.default_rng(settings.seed)
    blocks = -(-items * users // max(_BLOCK_CELLS, users**2 // 8))
    block = np.empty((-(-items // blocks), users))  # one shape, so that it compiles once
    on_device, xp = is_one_accelerator(device), arrays_for(device)
    columns = column_blocks(varying, len(block), device) if on_device else None
    cross, along, inner = xp.zeros((users, users)), np.zeros(users), None  # ABᵀ in two parts; BBᵀ
    for start, stop in row_blocks(items, 1, len(block)):
        drawn = random.standard_normal(out=block[: stop - start])
        block[stop - start :] = 0
        along += constant[start:stop] @ drawn
        if columns is None:
            cross += varying[:, start:stop] @ drawn
            added = place(block.T.astype(settings.precision, order="C"), device, settings.precision)
        else:
            cross, added = _add_cross(cross, next(columns), place(block, device))
        product = _inner(added.astype(settings.precision))
        inner = jax.block_until_ready(product if inner is None else inner + product)
        del product
    cross += along
    gram = place(gram_matrix(workspace, settings), device)
    parts = log_weights, place(cross, device), inner
    return _gradient(gram, *parts, settings.beta, settings.theta1, settings.theta2, users)


@jax.jit
def _add_cross(total: jax.Array, table: jax.Array, drawn: jax.Array) -> tuple[jax.Array, jax.Array]:
    return total + matmul(table, drawn), drawn.T


@jax.jit
def _inner(benefits: jax.Array) -> jax.Array:
    return matmul(benefits, transposed(benefits))


@jax.jit
def _gradient(
    gram: jax.Array,
    logs: jax.Array,
    cross: jax.Array,
    inner: jax.Array,
    beta: float,
    theta1: float,
    theta2: float,
    users: int,
) -> jax.Array:
    weights = jnp.exp(logs)
    misfit = gram - beta * matmul(gram, weights) - cross  # A((I − βG)A − B)ᵀ
    lengths = jnp.where(jnp.eye(len(inner), dtype=bool), inner, 0).sum(axis=1)
    result = -beta * both_ways(misfit) + 2 * theta1 * weights
    result += theta2 * ((lengths[:, None] + lengths) / 2 - inner)
    return by_rows(centred(result, weights, users).astype(inner.dtype))
