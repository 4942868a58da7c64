"""Random games whose network is known, for testing what an estimator recovers."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from netgame.data.graph import Graph
from netgame.data.ids import as_ids
from netgame.data.table import Actions
from netgame.errors import InputError, require_choice, require_count, require_number
from netgame.feedback import Progress
from netgame.game.conjugate import solve_on_host
from netgame.game.game import QuadraticGame, spectral_radius
from netgame.limits import require_memory, row_blocks
from netgame.notebook import notebook_progress
from netgame.options import option, option_name

FAMILIES = ("erdos-renyi", "watts-strogatz", "barabasi-albert", "blocks")
BENEFITS = ("homophilous", "independent", "sparse")
_REWIRED = 0.2  # Watts–Strogatz
_BLOCKS = 4
_BETWEEN_BLOCKS = 0.15  # the share of ties drawn without regard to blocks
_BYTES_PER_NETWORKX_ENTRY = 400

# The censored game.
_FILLED = 0.05
_USER_EFFECT, _GAME_EFFECT = 0.3, 0.4  # standard deviations, relative to the benefits' own
_ACTIVITY_SPREAD, _POPULARITY_SPREAD = 0.7, 1.1  # standard deviations of logarithms
_RELUCTANCE = 0.5  # minus the usual sparse benefit; the median positive one is 1


def simulate_game(
    users: int,
    games: int,
    *,
    graph: str = "erdos-renyi",
    benefits: str = "homophilous",
    rho: float = 0.8,
    degree: float = 4.0,
    noise: float = 0.1,
    censored: bool = False,
    filled: float | None = None,
    seed: int,
    progress: Progress = notebook_progress,
) -> QuadraticGame:
    """Make up a game.

    Args:
        users: How many users there are.
        games: How many games they play.
        graph: "erdos-renyi", "watts-strogatz", "barabasi-albert" or "blocks".
        benefits: "independent" ones are N(0, I). "homophilous" ones are alike among friends: N(0,
            L⁺) for the graph's Laplacian L, plus white noise. "sparse" ones, for a censored game,
            are −0.5 with white noise, but for a few log-normal ones among active users and popular
            games.
        rho: β has its sign, and makes ρ(βG) = |rho|.
        degree: About how many ties a user has.
        noise: The size of that white noise, relative to the benefits' root mean square.
        censored: Cut the actions at zero, a = max(0, b + βGa), so that most cells are empty. Normal
            benefits get an effect of the user and of the game, and are shifted down.
        filled: The share of a censored game's benefits that are positive; by default 0.05.
            Complements fill more cells than that, and substitutes fewer.
        seed: Seed of the random choices.
        progress: Called with a task's name, the steps done and the steps in all.

    Returns:
        The game. `solve_game` gives its actions.

    Examples:
        >>> round(ng.simulate_game(12, 30, rho=0.5, seed=1).spectral_radius, 6)
        0.5
    """
    require_count("users", users, 2)
    require_count("games", games)
    require_count("seed", seed, 0)
    require_choice("graph", graph, FAMILIES)
    require_choice("benefits", benefits, BENEFITS)
    require_number("rho", rho, above=-1, below=1)
    require_number("degree", degree, above=0)
    require_number("noise", noise, least=0)
    filled = _checked_share(censored, filled, benefits)
    require_memory(
        users
        * (
            (32.0 if censored else 16.0) * games
            + _BYTES_PER_NETWORKX_ENTRY * (2 + min(degree, users))
        ),
        f"Simulating {users:,} users × {games:,} games",
        "Use fewer users, games or ties.",
    )
    rng = np.random.default_rng(seed)
    network = _random_graph(graph, int(users), degree, rng)
    if not network.tie_count:
        raise InputError(
            f"The random graph has no ties. Use a larger {option_name('degree')} or another "
            f"{option_name('seed')}."
        )
    values = rng.standard_normal((users, games))
    if benefits == "homophilous":
        smooth = _smooth_benefits(network, games, rng, progress)
        values *= noise * np.linalg.norm(smooth) / np.sqrt(smooth.size)
        values += smooth
    if benefits == "sparse":
        values = _sparse_benefits(values, noise, filled, rng)
    elif censored:
        _shift_down(values, filled, rng)
    table = Actions(values, network.users, numbered("game", games))
    beta = rho / spectral_radius(network)
    return QuadraticGame(network, table, beta, origin="simulated", non_negative=censored)


def numbered(stem: str, count: int) -> list[str]:
    """Ids such as game00, game01, …, padded so that reading them back keeps their order."""
    width = len(str(count - 1))
    return [f"{stem}{number:0{width}}" for number in range(count)]


def unweighted_graph(first: np.ndarray, second: np.ndarray, users: int) -> Graph:
    """The graph on ids "0", "1", … with these pairs tied, less self-loops and repeats."""
    distinct = first != second
    cells = first[distinct], second[distinct]
    directed = sparse.csr_array((np.ones(len(cells[0])), cells), shape=(users, users))
    return Graph((directed + directed.T).sign(), as_ids(None, "user", users))


def _checked_share(censored: bool, filled: float | None, benefits: str) -> float:
    if not censored and (filled is not None or benefits == "sparse"):
        setting = option("benefits", "sparse") if filled is None else option_name("filled")
        raise InputError(f"{setting} is for a censored game. Add {option('censored', True)}.")
    if filled is None:
        return _FILLED
    require_number("filled", filled, above=0, below=1)
    return filled


def _shift_down(values: np.ndarray, filled: float, rng: np.random.Generator) -> None:
    """Add user and game effects, and then leave only the share `filled` above zero."""
    (users, games), size = values.shape, values.std()
    values += rng.normal(0, _USER_EFFECT * size, (users, 1))
    values += rng.normal(0, _GAME_EFFECT * size, games)
    values -= np.quantile(values, 1 - filled)


def _sparse_benefits(
    white: np.ndarray, noise: float, filled: float, rng: np.random.Generator
) -> np.ndarray:
    """Negative benefits, but for the share `filled`, drawn by activity × popularity."""
    users, games = white.shape
    waits = rng.standard_exponential(white.shape)
    waits /= rng.lognormal(0, _ACTIVITY_SPREAD, (users, 1))
    waits /= rng.lognormal(0, _POPULARITY_SPREAD, games)
    is_keen = waits <= np.quantile(waits, filled)
    values = -_RELUCTANCE * np.abs(1 + noise * white)
    values[is_keen] = rng.lognormal(0, 1, np.count_nonzero(is_keen))
    return np.asarray(values)


def _random_graph(family: str, users: int, degree: float, rng: np.random.Generator) -> Graph:
    """A graph with about `degree` ties a user. Ids are shuffled, so they hint at no tie."""
    edges = _random_edges(family, users, min(degree, users - 1), int(rng.integers(2**32)))
    first, second = rng.permutation(users)[edges].T
    return unweighted_graph(first, second, users)


def _random_edges(family: str, users: int, degree: float, seed: int) -> np.ndarray:
    import networkx as nx

    if family == "blocks":
        edges = []
        blocks = np.array_split(np.arange(users), max(1, min(_BLOCKS, users // 2)))
        inside, between = (1 - _BETWEEN_BLOCKS) * degree, _BETWEEN_BLOCKS * degree
        for number, members in enumerate(blocks, start=1):
            edges.append(members[_random_edges("erdos-renyi", len(members), inside, seed + number)])
        return np.concatenate([*edges, _random_edges("erdos-renyi", users, between, seed)])
    half = max(1, round(degree / 2))
    if family == "watts-strogatz":
        graph = nx.watts_strogatz_graph(users, 2 * half, _REWIRED, seed)
    elif family == "barabasi-albert":
        graph = nx.barabasi_albert_graph(users, half, seed)
    else:
        graph = nx.fast_gnp_random_graph(users, degree / max(1, users - 1), seed)
    return np.array(list(graph.edges), dtype=np.intp).reshape(-1, 2)


def _smooth_benefits(
    graph: Graph, count: int, rng: np.random.Generator, progress: Progress
) -> np.ndarray:
    """`count` columns from N(0, L⁺) for an unweighted graph, without an N × N array.

    With incidence matrix E and white z on the ties, L⁺Ez has covariance L⁺LL⁺ = L⁺. The system is
    scaled by the degrees, without which hubs slow the solve.
    """
    size, ties = len(graph.users), graph.tie_count
    i, j, _ = graph.edges()
    cells = np.concatenate([i, j]), np.tile(np.arange(ties), 2)
    incidence = sparse.csr_array((np.repeat([1.0, -1.0], ties), cells), shape=(size, ties))
    scaling = sparse.diags_array(np.maximum(graph.weights.sum(axis=1), 1) ** -0.5)
    incidence = scaling @ incidence
    laplacian = incidence @ incidence.T
    _, component = connected_components(graph.weights, directed=False)
    shares = 1 / np.bincount(component)[component]
    component_means = sparse.csr_array((shares, (component, np.arange(size))))
    benefits = np.empty((size, count))
    for start, stop in row_blocks(count, size + ties):
        right = incidence @ rng.standard_normal((stop - start, ties)).T
        block = scaling @ solve_on_host(laplacian.dot, right, 1e-8).solution
        benefits[:, start:stop] = block - (component_means @ block)[component]
        progress("Drawing benefits", stop, count)
    return benefits
