"""`solve_game`: the Nash equilibrium of a quadratic game, with its true residual."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import jax
import numpy as np
from jax.scipy.linalg import cho_solve
from scipy import sparse

from netgame.core.actions import Actions
from netgame.core.devices import computing_on, find_device, matmul, place
from netgame.core.errors import InputError, require_choice
from netgame.core.feedback import Progress, log, no_progress
from netgame.core.limits import BLOCK_CELLS, memory_budget, require_memory, row_blocks
from netgame.game import conjugate, kernels
from netgame.game.quadratic import QuadraticGame

SOLVERS = ("auto", "dense", "sparse")
_PROMISED_RESIDUAL = 1e-10
_USELESS_RESIDUAL = 1e-4
_DENSE_ADVANTAGE = 25  # dense arithmetic runs about this many times faster than sparse

BlockSolver = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]
"""Takes some columns of B, and returns their A and (I − βG)A."""


@dataclass(frozen=True, eq=False)
class Equilibrium:
    """Actions from which no player gains by deviating alone."""

    actions: Actions  # on the scale of the game's transform
    residual: float  # ‖(I − βG)A − B‖ / ‖B‖, computed afresh from `actions`
    solver: str  # "dense" or "sparse"


def solve_game(
    game: QuadraticGame,
    *,
    solver: str = "auto",
    device: str = "auto",
    progress: Progress = no_progress,
) -> Equilibrium:
    """Solve (I − βG)A = B in float64, by Cholesky ("dense") or conjugate gradients ("sparse").

    Two friends with benefit 1 and β = 1/2 each play 1 / (1 − β):

    >>> game = QuadraticGame([[0, 1], [1, 0]], [1, 1], beta=0.5)
    >>> solve_game(game).actions.to_numpy().round(9).tolist()
    [[2.0], [2.0]]
    """
    require_choice("solver", solver, SOLVERS)
    on_cpu = find_device(device).platform == "cpu"
    users, games = game.benefits.shape
    work = f"Solving {users:,} users × {games:,} games"
    require_memory(_memory(game, "sparse"), work, "Solve fewer games at a time.")
    game.require_stable()
    if solver == "auto":
        solver = _cheaper_solver(game)
    if solver == "dense":
        require_memory(_memory(game, "dense"), f"{work} densely", "Use --solver sparse.")
    with computing_on(device):
        if solver == "dense":
            route = _cholesky(game, device), BLOCK_CELLS // users
        elif on_cpu:
            route = _gradients_on_host(game), max(8, BLOCK_CELLS // 40 // users)  # fits the cache
        else:
            route = _gradients_on_device(game, device), _device_width(game)
        values, residual = _solve_blocks(game.benefits, *route, progress)
    _check_residual(game, residual, solver)
    actions = replace(game.benefits, values=values, fill=0.0, transform=game.transform)
    return Equilibrium(actions, residual, solver)


def _memory(game: QuadraticGame, solver: str) -> float:
    """Bytes for the result, the working copies of a block, and the matrix with its factor."""
    users, games = game.benefits.shape
    block = min(users * games, max(BLOCK_CELLS, 8 * users))
    matrices = 4 * users**2 if solver == "dense" else 4 * game.graph.weights.nnz
    return 8.0 * (users * games + 10 * block + matrices)


def _cheaper_solver(game: QuadraticGame) -> str:
    users, games = game.benefits.shape
    if _memory(game, "dense") > memory_budget():
        return "sparse"
    condition = (1 + game.spectral_radius) / (1 - game.spectral_radius)
    steps = min(users, 16 * math.sqrt(condition))
    sparse_work = steps * games * (2 * game.graph.weights.nnz + 12 * users)
    dense_work = users**3 / 3 + 4 * users**2 * games
    return "dense" if dense_work < _DENSE_ADVANTAGE * sparse_work else "sparse"


def _cholesky(game: QuadraticGame, device: str) -> BlockSolver:
    weights = place(game.graph.to_numpy(), device)
    factor = jax.jit(kernels.cholesky_factor)(weights, game.beta)

    def solve(benefits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        actions = cho_solve((factor, True), place(benefits, device))
        return np.asarray(actions), np.asarray(actions - game.beta * matmul(weights, actions))

    return solve


def _gradients_on_host(game: QuadraticGame) -> BlockSolver:
    system = _system(game)

    def solve(benefits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        search = conjugate.solve_on_host(system.dot, benefits, kernels.tolerance(np.float64))
        actions = np.where(search.error > search.goal, np.nan, search.solution)
        return actions, system @ actions

    return solve


def _gradients_on_device(game: QuadraticGame, device: str) -> BlockSolver:
    system, kernel = _system(game), jax.jit(kernels.sparse_equilibrium)
    ties = [place(column, device, column.dtype) for column in game.graph.edges()]

    def solve(benefits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        actions = np.asarray(kernel(*ties, place(benefits, device), game.beta))
        return actions, system @ actions

    return solve


def _device_width(game: QuadraticGame) -> int:
    """Columns in a block on a GPU, where a product makes a ties × columns array."""
    return BLOCK_CELLS // max(len(game.graph.users), game.graph.tie_count // 16)


def _system(game: QuadraticGame) -> sparse.csr_array:
    return sparse.eye_array(len(game.graph.users), format="csr") - game.beta * game.graph.weights


def _solve_blocks(
    benefits: Actions, solve: BlockSolver, width: int, progress: Progress
) -> tuple[np.ndarray, float]:
    """The actions and their relative residual, which is NaN as soon as a block fails."""
    actions = np.empty(benefits.shape)
    misfit = size = 0.0
    for start, stop, block in _column_blocks(benefits, width):
        actions[:, start:stop], implied = solve(block)
        misfit, size = math.hypot(misfit, _norm(implied - block)), math.hypot(size, _norm(block))
        if not math.isfinite(misfit):
            return actions, math.nan
        progress("Solving", stop, benefits.shape[1])
    return actions, misfit / size if size else 0.0


def _column_blocks(table: Actions, width: int) -> Iterator[tuple[int, int, np.ndarray]]:
    values = table.values.tocsc() if table.is_sparse else table.values
    for start, stop in row_blocks(table.shape[1], 1, width):
        part = replace(table, values=values[:, start:stop], items=table.items[start:stop])
        yield start, stop, np.ascontiguousarray(part.to_numpy())


def _norm(values: np.ndarray) -> float:
    """The Frobenius norm, safe from the squares' under- and overflow."""
    scale = float(np.abs(values).max())
    return scale * float(np.linalg.norm(values / scale)) if 0 < scale < math.inf else scale


def _check_residual(game: QuadraticGame, residual: float, solver: str) -> None:
    margin = f"|beta| × spectral radius is {1 - game.spectral_radius:.2g} below 1"
    if not residual < _USELESS_RESIDUAL:
        if solver == "sparse":
            raise InputError(
                f"Conjugate gradients did not converge within {conjugate.MOST_STEPS:,} steps; "
                f"{margin}. Use a smaller |beta|, or --solver dense."
            )
        raise InputError(
            f"The equilibrium is beyond float64; {margin}. Use a smaller |beta| or benefits."
        )
    if residual > _PROMISED_RESIDUAL:
        log.warning(
            f"The residual is {residual:.1e}, above {_PROMISED_RESIDUAL:g}: {margin}, which "
            "magnifies rounding. A smaller |beta| solves more accurately."
        )
