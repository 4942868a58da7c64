"""The Nash equilibrium of a quadratic game: pick a solver, run it, and check the true residual.

The solvers are in `solvers` (a CPU), `device_solvers` (a GPU or a mesh) and `directed`.
"""

import math
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from netgame.data.table import Actions
from netgame.device.devices import (
    computing_on,
    device_for,
    device_room,
    find_device,
    has_room,
    is_one_accelerator,
    require_room,
)
from netgame.errors import InputError, TooLargeError, require_choice
from netgame.feedback import Progress, log
from netgame.game import conjugate, solvers
from netgame.game.device_solvers import DeviceGame, device_bytes, gradients_on_mesh, widest_block
from netgame.game.game import QuadraticGame, peer_weights, symmetric_form
from netgame.limits import BLOCK_CELLS, memory_budget, require_memory, row_blocks
from netgame.notebook import notebook_progress
from netgame.options import option

SOLVERS = ("auto", "dense", "sparse")
_PROMISED_RESIDUAL = 1e-10
_USELESS_RESIDUAL = 1e-4
_GPU_PAYS_ABOVE, _USUAL_RADIUS = 1e12, 0.8  # operations, at this ρ(βG)
_SURELY_STABLE = 1 - 1e-9
_CACHE_LINE = 16  # float32 values


@dataclass(frozen=True, eq=False)
class Equilibrium:
    """Actions from which no user gains by deviating alone.

    Attributes:
        actions: Users × games, on the scale of the game's transform.
        residual: ‖(I − βG)A − B‖ / ‖B‖, computed afresh from `actions`.
        solver: "dense", "sparse" or, for non-negative actions, "projected".

    Examples:
        >>> ng.solve_game(game).residual < 1e-10
        True
    """

    actions: Actions
    residual: float
    solver: str


def solve_game(
    game: QuadraticGame,
    *,
    solver: str = "auto",
    device: str = "auto",
    progress: Progress = notebook_progress,
) -> Equilibrium:
    """Solve (I − βG)A = B in float64.

    This is the paper's Eqn. (8): every user's first-order condition, in every game. With
    non-negative actions it is A = max(0, B + βGA).

    Args:
        game: A stable game. A directed one is solved on the CPU, by LU or by iteration.
        solver: "dense" for Cholesky, "sparse" for conjugate gradients, or "auto".
        device: "cpu", "gpu", "auto", or "mesh", which splits the dense matrix by rows over all
            devices.
        progress: Called with a task's name, the steps done and the steps in all. By default a
            notebook shows bars.

    Returns:
        The Nash equilibrium.

    Examples:
        Two friends with benefit 1 and β = 1/2 each play 1 / (1 − β).

        >>> pair = ng.QuadraticGame([[0, 1], [1, 0]], [1, 1], beta=0.5)
        >>> ng.solve_game(pair).actions.to_numpy().round(9).tolist()
        [[2.0], [2.0]]
    """
    _check_settings(game, solver, device)
    if game.row_normalised and not game.directed:
        return _solve_row_normalised(game, solver, device, progress)
    costs = _work(game, _USUAL_RADIUS)
    device = device_for(device, is_large=costs.get(solver, min(costs.values())) > _GPU_PAYS_ABOVE)
    is_for_cpu = game.directed or game.non_negative
    if is_one_accelerator(device) and not has_room(device, _on_device(game, "sparse")):
        log.info("The game's ties do not fit on the GPU, so the CPU solves it.")
        is_for_cpu = True
    if is_for_cpu:
        device = "cpu"
    if device == "mesh":
        solver = "dense"
    users, games = game.benefits.shape
    work = f"Solving {users:,} users × {games:,} games"
    require_memory(_memory(game, "sparse"), work, "Solve fewer games at a time.")
    is_placed = is_one_accelerator(device) and not is_for_cpu
    if is_placed and solver == "auto":
        with suppress(TooLargeError):  # a GPU that others use too may have less room than it says
            return _solve(game, solver, device, progress, is_placed)
        log.info("The GPU ran out of memory, so the CPU solves the game.")
        device, is_placed = "cpu", False
    return _solve(game, solver, device, progress, is_placed)


def _solve(
    game: QuadraticGame, solver: str, device: str, progress: Progress, is_placed: bool
) -> Equilibrium:
    """`is_placed` says that the game's ties go to the device, and stay there."""
    with computing_on(device):
        placed = DeviceGame(game, device) if is_placed else None
        radius = placed.radius_bound() if placed else math.nan
        if not radius < _SURELY_STABLE:
            game.require_stable()
            radius = game.spectral_radius
        if solver == "auto":
            solver = "projected" if game.non_negative else _cheaper_solver(game, radius, device)
        if solver == "dense":
            needs = _memory(game, solver), _on_device(game, solver)
            work = "Solving {:,} users × {:,} games densely".format(*game.benefits.shape)
            require_room(*needs, device, work, f"Use {option('solver', 'sparse')}.")
        solve, width = _block_solver(game, solver, device, placed)
        values, residual = _solve_blocks(game.benefits, solve, width, progress)
    _check_residual(game, residual, solver)
    # An equilibrium has its benefits' ids and origin, but was not read as they were.
    actions = replace(game.benefits, values=values, fill=0.0, transform=game.transform)
    return Equilibrium(actions.with_provenance(reading=None), residual, solver)


def _check_settings(game: QuadraticGame, solver: str, device: str) -> None:
    require_choice("solver", solver, SOLVERS)
    find_device(device)
    allows_cpu = device in ("auto", "cpu")
    if game.non_negative and not (solver == "auto" and allows_cpu):
        raise InputError(
            f"Non-negative actions have one solver, on the CPU. Leave out {option('solver')} and "
            f"{option('device')}."
        )
    if game.directed and not allows_cpu:
        raise InputError(f"A directed game is solved on the CPU. Leave out {option('device')}.")
    if device == "mesh" and solver == "sparse":
        raise InputError(
            f"Only the dense solver runs on a mesh. Leave out {option('solver', 'sparse')}."
        )


def _solve_row_normalised(
    game: QuadraticGame, solver: str, device: str, progress: Progress
) -> Equilibrium:
    """As a game on symmetric weights, with each user's benefits and actions rescaled."""
    game.require_stable()
    graph, scale = symmetric_form(game.graph)
    benefits = game.benefits.to_numpy()
    scaled = replace(game.benefits, values=scale[:, None] * benefits, fill=0.0)
    symmetric = replace(game, graph=graph, benefits=scaled, row_normalised=False)
    found = solve_game(symmetric, solver=solver, device=device, progress=progress)
    actions = found.actions.values / scale[:, None]
    influence = game.beta * peer_weights(game)
    misfit = _norm(solvers.misfit(influence, actions, benefits, game.non_negative))
    residual = misfit / _norm(benefits) if misfit else 0.0
    return Equilibrium(replace(found.actions, values=actions), residual, found.solver)


def _memory(game: QuadraticGame, solver: str) -> float:
    """Bytes for the result, the working copies of a block, and the matrix with its factor."""
    users, games = game.benefits.shape
    block = min(users * games, max(BLOCK_CELLS, _CACHE_LINE * users))
    matrices = 4 * users**2 if solver == "dense" else 4 * game.graph.weights.nnz
    return 8.0 * (users * games + 10 * block + matrices)


def _on_device(game: QuadraticGame, solver: str) -> float:
    """The least that a GPU must hold: the ties and one game."""
    return device_bytes(solver, len(game.graph.users), game.graph.weights.nnz, 1)


def _work(game: QuadraticGame, radius: float) -> dict[str, float]:
    """What the dense and the sparse solver cost, both in the dense one's operations."""
    users, games = game.benefits.shape
    condition = (1 + radius) / (1 - radius)
    steps = min(users, 16 * math.sqrt(condition))
    sparse_work = steps * games * (2 * game.graph.weights.nnz + 12 * users)
    dense_work = users**3 / 3 + 4 * users**2 * games
    return {"dense": dense_work, "sparse": solvers.DENSE_ADVANTAGE * sparse_work}


def _cheaper_solver(game: QuadraticGame, radius: float, device: str) -> str:
    if _memory(game, "dense") > memory_budget() or not has_room(device, _on_device(game, "dense")):
        return "sparse"
    costs = _work(game, radius)
    return "dense" if costs["dense"] < costs["sparse"] else "sparse"


def _block_solver(
    game: QuadraticGame, solver: str, device: str, placed: DeviceGame | None
) -> tuple[solvers.BlockSolver, int]:
    """(how to solve a block of games, the number of games in one)."""
    users, games = game.benefits.shape
    if game.directed or game.non_negative:
        copies = 4 if game.directed else 10
        return solvers.variant(game, dense=solver == "dense"), BLOCK_CELLS // copies // users
    if device == "mesh":
        return gradients_on_mesh(game), BLOCK_CELLS // users
    if placed is not None:
        entries, room = game.graph.weights.nnz, device_room(device) or memory_budget()
        most = int(memory_budget() / 48 / users)  # the host has copies of each block too
        width = min(widest_block(solver, users, entries, room), most)
        return placed.dense() if solver == "dense" else placed.sparse(), width
    if solver == "dense":
        return solvers.cholesky(game), BLOCK_CELLS // users
    width = max(_CACHE_LINE, BLOCK_CELLS // 40 // users)  # fits the cache
    return solvers.gradients(game, min(width, games)), width


def _solve_blocks(
    benefits: Actions, solve: solvers.BlockSolver, width: int, progress: Progress
) -> tuple[np.ndarray, float]:
    """The actions and their relative residual, which is NaN as soon as a block fails."""
    actions = np.empty(benefits.shape)
    misfit = size = 0.0
    values = benefits.values.tocsc() if benefits.is_sparse else benefits.values
    for start, stop in row_blocks(benefits.shape[1], 1, width):
        block = values[:, start:stop]
        if benefits.is_sparse:
            block = Actions(block, fill=benefits.fill).to_numpy()
        block = np.ascontiguousarray(block, np.float64)
        actions[:, start:stop], left = solve(block)
        misfit, size = math.hypot(misfit, _norm(np.asarray(left))), math.hypot(size, _norm(block))
        if not math.isfinite(misfit):
            return actions, math.nan
        progress("Solving", stop, benefits.shape[1])
    return actions, misfit / size if size else 0.0


def _norm(values: np.ndarray) -> float:
    """The Frobenius norm, safe from the squares' under- and overflow."""
    if 1e-200 < (squares := float(np.einsum("ij,ij->", values, values))) < math.inf:
        return math.sqrt(squares)
    scale = float(np.abs(values).max())
    return scale * float(np.linalg.norm(values / scale)) if 0 < scale < math.inf else scale


def _check_residual(game: QuadraticGame, residual: float, solver: str) -> None:
    if residual <= _PROMISED_RESIDUAL:
        return
    margin = f"|beta| × spectral radius is {1 - game.spectral_radius:.2g} below 1"
    if not residual < _USELESS_RESIDUAL:
        if solver == "sparse" and not game.directed:
            raise InputError(
                f"Conjugate gradients did not converge within {conjugate.MOST_STEPS:,} steps; "
                f"{margin}. Use a smaller |beta|, or {option('solver', 'dense')}."
            )
        raise InputError(
            f"The equilibrium is beyond float64; {margin}. Use a smaller |beta| or benefits."
        )
    log.warning(
        f"The residual is {residual:.1e}, above {_PROMISED_RESIDUAL:g}: {margin}, which magnifies "
        "rounding. A smaller |beta| solves more accurately."
    )
