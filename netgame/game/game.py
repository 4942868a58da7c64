"""The quadratic network game: its definition, its stability and the Nash condition.

Releases import this module, so SciPy's linear algebra is loaded only by the functions that use it.
"""

import logging
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from decimal import ROUND_DOWN, Context
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse

from netgame.data.arrays import entry_rows, with_data
from netgame.data.graph import (
    DirectedGraph,
    Graph,
    GraphLike,
    Network,
    as_graph,
    as_network,
    named_like,
)
from netgame.data.provenance import FROM_BEHAVIOUR
from netgame.data.table import TRANSFORMS, Actions, TableLike, as_actions
from netgame.errors import InputError, UnstableGameError, require_choice, require_number
from netgame.feedback import quietly
from netgame.io.stored import check_stamp, stamp
from netgame.limits import row_blocks
from netgame.options import spelled

if TYPE_CHECKING:
    from netgame.game.kernels import JaxGame

ORIGINS = ("given", "simulated", "learned", "fitted")
_VERSION = 2  # only directed games have it, so that a reader of version 1 refuses just those
STABLE_BELOW = 1 - 1e-12  # beta = 1 / ρ(G) must not pass because of rounding
_TOLERANCE = 1e-10  # on an eigenvector's residual; the eigenvalue's error is about its square
_LANCZOS_STEPS, _POWER_STEPS = 2000, 300
_DENSE_USERS = 500


@dataclass(frozen=True, eq=False, init=False)
class QuadraticGame:
    """Several quadratic games on one network: its ties, the users' benefits and the peer effect.

    In each game, user i picks a_i to maximise

        b_i a_i − a_i² / 2 + β a_i Σ_j G_ij a_j

    An unstable game can be built and saved, but not solved. A frame that is not plain edges, or
    wide with users in its index, goes through `read_graph` or `read_actions` first.

    Args:
        graph: The ties, which are matched to the benefits by id. A side without ids takes the
            other's, in order.
        benefits: A table of users × games, which defines the users. A vector is one game.
        beta: β. Above 0 friends' actions are complements, and below 0 substitutes.
        origin: Where the game came from. One that was "learned" or "fitted" from behaviour cannot
            be released under most units.
        transform: The scale of its actions: a game learned from log(A + 1e-3) has "log".
        non_negative: Allow no action below zero.
        row_normalised: Divide each user's weights by their sum, so that they respond to their
            friends' average.
        directed: Keep the directions of `graph`. A `DirectedGraph` always does.
        assumed: What a learned game took for granted, by name, such as its beta. Its folder keeps
            this, and reading the folder says it again.

    Examples:
        >>> ng.QuadraticGame([[0, 1], [1, 0]], [1, 1], beta=0.5)
        QuadraticGame(2 users, 1 ties, 1 games, beta=0.5)
    """

    graph: Any  # a `DirectedGraph` if the game is `directed`, and otherwise a `Graph`
    benefits: Actions
    beta: float
    origin: str
    transform: str
    non_negative: bool
    row_normalised: bool
    assumed: Mapping[str, Any]

    def __init__(
        self,
        graph: "GraphLike | DirectedGraph",
        benefits: TableLike,
        beta: float,
        *,
        origin: str = "given",
        transform: str = "none",
        non_negative: bool = False,
        row_normalised: bool = False,
        directed: bool = False,
        assumed: Mapping[str, object] | None = None,
    ) -> None:
        require_number("The game's beta", beta)
        require_choice("The game's origin", origin, ORIGINS)
        require_choice("The game's transform", transform, TRANSFORMS)
        graph, benefits = _matched(as_network(graph, directed), as_actions(benefits))
        parts = [part.provenance.origin for part in (graph, benefits)]
        if origin not in FROM_BEHAVIOUR:  # one part that came from behaviour is enough
            origin = next(filter(None, parts), origin)
        if origin in FROM_BEHAVIOUR:
            graph = graph.with_provenance(origin=parts[0] or origin)
            benefits = benefits.with_provenance(origin=parts[1] or origin)
        vars(self).update(
            graph=graph, benefits=benefits, beta=float(beta), origin=origin, transform=transform
        )
        if not isinstance(assumed, Mapping | None):
            raise InputError(f"assumed is {assumed!r}. Give names with values, or leave it out.")
        vars(self)["assumed"] = dict(assumed or {})
        for name, rule in (("non_negative", non_negative), ("row_normalised", row_normalised)):
            if not isinstance(rule, bool):
                raise InputError(f"{name} is {rule!r}. Give true or false.")
            vars(self)[name] = rule

    @property
    def directed(self) -> bool:
        """Whether ties have a direction."""
        return isinstance(self.graph, DirectedGraph)

    @cached_property
    def spectral_radius(self) -> float:
        """ρ(βG). Below 1 the equilibrium is unique and stable."""
        if self.directed:
            return abs(self.beta) * _perron_root(peer_weights(self))
        if self.row_normalised:
            return abs(self.beta) if self.graph.tie_count else 0.0
        return abs(self.beta) * spectral_radius(self.graph) if self.beta else 0.0

    @property
    def is_stable(self) -> bool:
        """Whether ρ(βG) < 1."""
        return self.spectral_radius < STABLE_BELOW

    def require_stable(self) -> None:
        """Raise `UnstableGameError`, with the largest usable |β|, unless the game is stable."""
        if not self.is_stable:
            limit = Context(4, ROUND_DOWN).create_decimal(
                f"{abs(self.beta) / self.spectral_radius:.12g}"
            )
            raise UnstableGameError(
                f"The game is unstable: |beta| × the graph's spectral radius is "
                f"{self.spectral_radius:.4g}, and it must be below 1. "
                f"Use |beta| < {float(limit):g}."
            )

    def require_plain(self, work: str) -> None:
        """Refuse a game that the theorems behind `work` do not cover."""
        if self.directed:
            raise not_proved(work, "a directed network")
        if self.non_negative or self.row_normalised:
            rule = "non-negative actions" if self.non_negative else "a row-normalised network"
            raise not_proved(work, rule)

    def __repr__(self) -> str:
        users, games = self.benefits.shape
        size = f"{users:,} users, {self.graph.tie_count:,} ties, {games:,} games"
        return f"QuadraticGame({size}, beta={self.beta:.4g})"

    def to_jax(self) -> "JaxGame":
        """The game as a pytree, for `jax.jit`, `jax.grad` and `jax.vmap`, in JAX's usual dtype."""
        import jax.numpy as jnp

        from netgame.game.kernels import JaxGame

        if self.directed or self.non_negative:
            raise InputError(
                "JAX's kernels need undirected ties and actions of either sign. Solve this game "
                "with solve_game."
            )
        i, j, tied = self.graph.edges()
        parts = tied, self.benefits.to_numpy(), self.beta
        weights, benefits, beta = (jnp.asarray(part, float) for part in parts)
        ends = np.array([i, j], np.int32).tobytes()
        return JaxGame(weights, benefits, beta, self.row_normalised, ends)

    def to_record(self) -> dict[str, Any]:
        """The contents of game.json: everything but the graph and the benefits."""
        fields: dict[str, Any] = {
            "beta": self.beta,
            "origin": self.origin,
            "transform": self.transform,
            "non_negative": self.non_negative,
            "row_normalised": self.row_normalised,
            "users": self.benefits.shape[0],
            "games": self.benefits.shape[1],
            "ties": self.graph.tie_count,
            "spectral_radius": self.spectral_radius,
        }
        if self.assumed or self.origin == "learned":
            fields["assumed"] = self.assumed
        if self.directed:
            return stamp("game", _VERSION, fields | {"directed": True})
        return stamp("game", 1, fields)

    @classmethod
    def from_record(
        cls, record: Mapping[str, Any], graph: Graph | DirectedGraph, benefits: Actions
    ) -> "QuadraticGame":
        """The game that `to_record` described. Its counts and radius are only for the reader.

        Args:
            record: What `to_record` returned.
            graph: Its ties.
            benefits: Its benefits.
        """
        is_directed = check_stamp(record, "game", _VERSION) == _VERSION
        says_directed = record.get("directed") is True
        if not is_directed == says_directed == isinstance(graph, DirectedGraph):
            raise InputError(
                'A game is directed if its file has version 2 and "directed": true, and its graph '
                "must then be read with its directions. These disagree: write the game again."
            )
        if missing := [key for key in ("beta", "origin", "transform") if key not in record]:
            raise InputError(f'The game file has no "{missing[0]}". Add it, or write it again.')
        rules = {key: record.get(key, False) for key in ("non_negative", "row_normalised")}
        labels = {key: record[key] for key in ("origin", "transform")}
        return cls(
            graph, benefits, record["beta"], **labels, **rules, assumed=record.get("assumed")
        )


def is_nash(game: QuadraticGame, actions: TableLike, *, tolerance: float = 1e-8) -> bool:
    """Whether every user's action is a best response to everyone else's, in every game.

    A payoff is a parabola in the user's own action, with its top at b_i + β Σ_j G_ij a_j; playing d
    away from it loses d² / 2. This check shares no code with any solver.

    Args:
        game: The game.
        actions: A wide table. Rows and columns are matched by id, or by position where a side has
            none.
        tolerance: Each d may be this share of that game's largest action or benefit.

    Returns:
        True for an equilibrium.

    Examples:
        >>> ng.is_nash(game, actions), ng.is_nash(game, game.benefits)
        (True, False)
    """
    require_number("tolerance", tolerance, least=0)
    benefits, played = game.benefits, as_actions(actions)
    if played.shape != benefits.shape:
        raise InputError(
            f"The actions have shape {played.shape}, and the game has {benefits.shape}. "
            "Give one action for each user in each game."
        )
    if not played.positional and not benefits.positional:
        played = played.select(users=benefits.users)
    if played.items.isin(benefits.items).all() or not (played.positional or benefits.positional):
        played = played.select(items=benefits.items)
    totals = game.graph.weights.sum(axis=1)[:, None] if game.row_normalised else np.ones(1)
    totals = np.where(totals > 0, totals, 1)
    for start, stop in row_blocks(benefits.shape[1], benefits.shape[0]):
        own = played.select(items=played.items[start:stop]).to_numpy()
        benefit = benefits.select(items=benefits.items[start:stop]).to_numpy()
        best = benefit + game.beta * (game.graph.weights @ own) / totals
        if game.non_negative:
            best = np.maximum(best, 0)
        allowed = tolerance * np.maximum(np.abs(own), np.abs(benefit)).max(axis=0)
        if not (np.abs(best - own) <= allowed).all():
            return False
    return True


def not_proved(work: str, rule: str) -> InputError:
    """The refusal of a game whose `rule` the theorems behind `work` do not cover."""
    release = spelled("release actions", "release")
    return InputError(
        f"{work} is proved only for unconstrained actions on a symmetric network, and this game "
        f"has {rule}. Use a game without that rule; its actions can still be audited, or published "
        f"with {release}."
    )


def uncut(graph: Any) -> Any:
    """A game's graph with the users who have no benefits, unless its ties were changed since."""
    whole = graph.provenance.uncut
    if whole is None:
        return graph
    with quietly(logging.ERROR), suppress(InputError):
        if not (whole.aligned(graph.users).weights != graph.weights).nnz:
            return whole
    return graph


def _matched(graph: Network, benefits: Actions) -> tuple[Network, Actions]:
    """The graph and the benefits on the same users, in the same order."""
    if not graph.positional and not benefits.positional:
        cut = graph.aligned(benefits.users)
        return graph if cut is graph else cut.with_provenance(uncut=uncut(graph)), benefits
    if len(graph.users) != len(benefits.users):
        raise InputError(
            f"The graph has {len(graph.users):,} users and the benefits have "
            f"{len(benefits.users):,} rows. Without ids on both they are matched by position, so "
            "give one row for each user, or give both their ids."
        )
    if graph.positional != benefits.positional:
        return named_like(benefits, graph), named_like(graph, benefits)
    if graph.users.equals(benefits.users) or graph.users.isin(benefits.users).all():
        return graph.aligned(benefits.users), benefits
    return replace(graph, users=benefits.users).with_provenance(ids_by_position=True), benefits


def peer_weights(game: QuadraticGame) -> sparse.csr_array:
    """G, or W = D⁻¹G if the game is row-normalised. A user without ties keeps a row of zeros."""
    if not game.row_normalised:
        return game.graph.weights
    return sparse.csr_array(sparse.diags_array(1 / _degrees(game.graph)) @ game.graph.weights)


def symmetric_form(graph: Graph) -> tuple[Graph, np.ndarray]:
    """(H, s) with W = diag(1/s) · H · diag(s): a game on W is one on H, with rows scaled by s."""
    scale = np.sqrt(_degrees(graph))
    inverse = sparse.diags_array(1 / scale)
    return replace(graph, weights=inverse @ graph.weights @ inverse), scale


def _degrees(graph: Network) -> np.ndarray:
    degrees = graph.weights.sum(axis=1)
    return np.where(degrees > 0, degrees, 1.0)


def spectral_radius(graph: GraphLike) -> float:
    """The largest eigenvalue of a graph's weights.

    Args:
        graph: An undirected graph.

    Returns:
        ρ(G). A game on G is stable for |β| < 1 / ρ(G).

    Examples:
        >>> round(ng.spectral_radius([[0, 2], [2, 0]]), 9)
        2.0
    """
    if isinstance(graph, DirectedGraph):
        return _perron_root(graph.weights)
    weights = as_graph(graph).weights
    if not weights.nnz:
        return 0.0
    scale = float(weights.data.max())
    return scale * largest_eigenvalue(with_data(weights, weights.data / scale))


def largest_eigenvalue(weights: sparse.csr_array) -> float:
    """Lanczos from the all-ones vector, which overlaps the Perron vector of every component.

    ARPACK is no substitute: it restarts at random on regular graphs, and on long chains it
    raises without an estimate, where this one is already good to several digits.
    """
    from scipy.linalg import eigh_tridiagonal

    size = weights.shape[0]
    previous, vector = np.zeros(size), np.full(size, size**-0.5)
    diagonal, beside, length = np.empty(_LANCZOS_STEPS), np.empty(_LANCZOS_STEPS), 0.0
    for step in range(_LANCZOS_STEPS):
        following = weights @ vector - length * previous
        diagonal[step] = following @ vector
        following -= diagonal[step] * vector
        beside[step] = length = float(np.linalg.norm(following))
        values, vectors = eigh_tridiagonal(
            diagonal[: step + 1], beside[:step], select="i", select_range=(step, step)
        )
        if length * abs(vectors[-1, 0]) <= _TOLERANCE * values[0]:
            break
        previous, vector = vector, following / length
    return float(values[0])


def _perron_root(weights: sparse.csr_array) -> float:
    """ρ of non-negative weights that need not be symmetric; a bound from above if none converges.

    For a positive x, the ratios (Gx)_i / x_i within a strongly connected part enclose its root.
    """
    from scipy.sparse.linalg import ArpackError, eigs

    inner, labels = within_strong_parts(weights)
    if not inner.nnz:
        return 0.0
    order, sizes = np.argsort(labels, kind="stable"), np.bincount(labels)
    inner, starts, vector = inner[order][:, order], np.cumsum(sizes) - sizes, np.ones(len(order))
    for _ in range(_POWER_STEPS):
        ratios = inner @ vector / vector
        high, low = ratios.max(), np.minimum.reduceat(ratios, starts).max()
        if high - low <= 1e-13 * high:
            return float(high)
        vector *= ratios + low  # the shift stops it going round a cycle for ever
        vector = np.maximum(vector / np.repeat(np.maximum.reduceat(vector, starts), sizes), 1e-200)
    if len(order) <= _DENSE_USERS:
        return float(np.clip(np.abs(np.linalg.eigvals(inner.toarray())).max(), low, high))
    with suppress(ArpackError):
        found = eigs(inner, 1, which="LR", v0=vector, ncv=40, maxiter=300, tol=1e-12)[0]
        return float(np.clip(found[0].real, low, high))
    return float(high)


def within_strong_parts(weights: sparse.csr_array) -> tuple[sparse.csr_array, np.ndarray]:
    """(the ties that lie on a cycle, each user's strongly connected part).

    Other ties change no eigenvalue.
    """
    from scipy.sparse.csgraph import connected_components

    inner = sparse.csr_array(weights, copy=True)
    labels = connected_components(inner, connection="strong")[1]
    inner.data *= labels[entry_rows(inner)] == labels[inner.indices]
    inner.eliminate_zeros()
    return inner, labels
