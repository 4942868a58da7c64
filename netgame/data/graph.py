"""`Graph` and `DirectedGraph`: weighted ties among users, with their ids.

Edges, frames and NetworkX's graphs first become a `DirectedGraph`, which `undirected` makes
symmetric. `for_game` decides about directions for a user who has not said what to do with them.
"""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Self, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import sparse

from netgame.data.arrays import (
    Frame,
    as_matrix,
    as_pandas,
    entry_rows,
    first_non_finite,
    is_frame,
    is_networkx,
    is_path,
)
from netgame.data.ids import (
    as_ids,
    as_text,
    encode,
    id_text,
    locate,
    positions,
    require_overlap,
    require_same_numbering,
)
from netgame.data.provenance import Provenance, Traced, noted_origin
from netgame.data.records import as_numbers
from netgame.errors import InputError, require_choice
from netgame.feedback import log
from netgame.limits import require_memory
from netgame.options import option

if TYPE_CHECKING:
    import networkx as nx

SYMMETRISE = ("max", "mean", "mutual")
RANKED_BY = ("score", "frequency", "error", "certified")  # columns of learned or recovered ties
_ROUNDING = 1e-12  # asymmetry this small, relative to the largest weight, is only rounding
_ROW_SUM_TOLERANCE = 0.02  # around 1, for weights that were saved with few digits
_EQUAL_WITHIN = 1e-9  # for the two directions of a tie, or the weights in a row
STANDARDISED = (
    "Each user's weights sum to 1, so they are row-standardised, and differ by direction."
)


@dataclass(frozen=True, eq=False, repr=False)
class Network(Traced):
    """What `Graph` and `DirectedGraph` share: CSR weights among users with ids."""

    weights: sparse.csr_array
    users: pd.Index = None
    positional: bool = field(default=False, kw_only=True)
    provenance: Provenance = field(default=Provenance(), kw_only=True)

    @property
    def tie_count(self) -> int:
        raise NotImplementedError

    def aligned(self, users: Iterable[Hashable]) -> Self:
        """The graph on exactly these users, in their order, matched by id.

        Users without ties are kept; other ids are dropped, with a notice. Sharing almost no ids
        is an error, and so are numbers from 1 against numbers from 0.

        Args:
            users: The ids to keep.
        """
        wanted = as_ids(users, "user")
        if wanted.equals(self.users):
            return self
        require_overlap(wanted, "the table", self.users, "the graph")
        require_same_numbering(wanted, "the table", self.users, "the graph")
        new = wanted.get_indexer(self.users)
        cells = self.weights.tocoo()
        rows, columns = new[cells.row], new[cells.col]
        kept = (rows >= 0) & (columns >= 0)
        shape = (len(wanted),) * 2
        weights = sparse.coo_array((cells.data[kept], (rows[kept], columns[kept])), shape)
        cut = replace(self, weights=weights, users=wanted)
        if dropped := int((new < 0).sum()):
            cut = cut.with_provenance(uncut=None)  # or a release would bring them back
            log.warning(
                f"Dropped {dropped:,} ids that are in the graph but not in the table, "
                f"with their {self.tie_count - cut.tie_count:,} ties."
            )
        return cut

    def to_numpy(self) -> np.ndarray:
        """The dense N × N weight matrix."""
        count = len(self.users)
        require_memory(8.0 * count**2, f"A dense graph of {count:,} users", "Keep it sparse.")
        return np.asarray(self.weights.toarray())

    def to_scipy(self) -> sparse.csr_array:
        """A copy of the CSR weight matrix."""
        return self.weights.copy()

    def to_frame(self) -> pd.DataFrame:
        raise NotImplementedError

    def to_networkx(self) -> "nx.Graph":
        """A NetworkX graph whose nodes are the ids. It is directed if this one is."""
        import networkx as nx

        graph = nx.DiGraph() if isinstance(self, DirectedGraph) else nx.Graph()
        graph.add_nodes_from(self.users)
        graph.add_weighted_edges_from(self.to_frame().itertuples(index=False))
        return self._noted(graph)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({len(self.users):,} users, {self.tie_count:,} ties)"

    def _store(self, weights: sparse.csr_array, users: pd.Index) -> None:
        positional = self.positional or self.users is None
        vars(self).update(weights=weights, users=users, positional=positional)


@dataclass(frozen=True, eq=False, repr=False)
class Graph(Network):
    """The ties among users: symmetric, non-negative weights with a zero diagonal (the paper's G).

    The constructor refuses any other matrix; `from_matrix` and `from_edges` mend directed input.
    `graph[positions]` gives the ties among some users by position, and `aligned` by id.

    Args:
        weights: A square matrix, dense or sparse. It is stored as CSR.
        users: The rows' ids; by default "0", "1", ….
        positional: Whether the user ids are only row numbers, which must not be matched against
            real ones. It is true without `users`.
        provenance: Where it came from, which netgame fills in and a guarantee relies on.

    Examples:
        >>> ng.Graph.from_edges(["ann", "bob"], ["bob", "cy"])
        Graph(3 users, 2 ties)
    """

    def __post_init__(self) -> None:
        weights, users = _checked_weights(self.weights, self.users)
        if weights.diagonal().any():
            raise InputError(
                f"User {users[np.argmax(weights.diagonal())]!r} has a tie to themselves. "
                "Set the diagonal to zero, or use Graph.from_matrix, which drops self-loops."
            )
        gap = abs(weights - weights.T).tocoo()
        if gap.nnz and gap.data.max() > _ROUNDING * weights.data.max():
            i, j = (axis[np.argmax(gap.data)] for axis in gap.coords)
            raise InputError(
                f"The weights are not symmetric: {users[i]!r} to {users[j]!r} is "
                f"{weights[i, j]:g}, and the reverse is {weights[j, i]:g}. Make them equal, or "
                f"choose a rule with {option('symmetrise')} (for a matrix in memory, in "
                "Graph.from_matrix)."
            )
        self._store(weights.maximum(weights.T) if gap.nnz else weights, users)

    @classmethod
    def from_matrix(
        cls,
        matrix: sparse.sparray | ArrayLike,
        users: Iterable[Hashable] | None = None,
        *,
        symmetrise: str | None = "max",
    ) -> "Graph":
        """A graph from a square matrix that may be directed or have self-loops.

        Args:
            matrix: The weights, dense or sparse.
            users: The rows' ids; by default "0", "1", ….
            symmetrise: Of a pair's two directions, keep the larger ("max"), their average with an
                absent direction as zero ("mean") or the smaller ("mutual"). None refuses two that
                are both given and disagree.
        """
        return undirected(DirectedGraph(matrix, users), symmetrise)

    @classmethod
    def from_edges(
        cls,
        first: Iterable[Hashable],
        second: Iterable[Hashable],
        weights: Iterable[float] | None = None,
        *,
        users: Iterable[Hashable] = (),
        symmetrise: str | None = "max",
    ) -> "Graph":
        """A graph from parallel columns. Ids are sorted, so the edges' order changes nothing.

        Args:
            first: Each edge's first user.
            second: Each edge's other user.
            weights: By default 1. An edge repeated in one direction keeps its largest.
            users: People to add who have no tie.
            symmetrise: As in `from_matrix`.
        """
        return undirected(DirectedGraph.from_edges(first, second, weights, users=users), symmetrise)

    @classmethod
    def from_networkx(cls, graph: "nx.Graph", *, symmetrise: str | None = "max") -> "Graph":
        """A graph from NetworkX, in its node order.

        Args:
            graph: Its `weight` attribute is 1 where absent. Parallel edges keep their largest.
            symmetrise: As in `from_matrix`.
        """
        return undirected(DirectedGraph.from_networkx(graph), symmetrise)

    @classmethod
    def from_frame(cls, frame: Frame, *, symmetrise: str | None = "max") -> "Graph":
        """A graph from a plain frame. `read_graph` takes any frame.

        Args:
            frame: Two id columns and perhaps one named `weight`; or a square whose index and
                columns hold the same users.
            symmetrise: As in `from_matrix`.
        """
        return undirected(_of_plain_frame(as_pandas(frame)), symmetrise)

    @property
    def tie_count(self) -> int:
        """How many pairs have a positive weight."""
        return int(self.weights.nnz) // 2

    @property
    def shape(self) -> tuple[int, int]:
        """(users, users)."""
        return len(self.users), len(self.users)

    def __getitem__(self, rows: Any) -> "Graph":
        """The ties among the users at these positions, which is how scikit-learn makes a fold."""
        rows = positions(rows, len(self.users))
        among = replace(self, weights=self.weights[rows][:, rows], users=self.users[rows])
        return among.with_provenance(is_fold=True, uncut=None)

    __iter__ = None

    def edges(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """(i, j, weight) for each tie, as positions in `users` with i < j."""
        rows, columns = entry_rows(self.weights), self.weights.indices.astype(np.intp)
        upper = rows < columns
        return rows[upper], columns[upper], self.weights.data[upper]

    def to_frame(self) -> pd.DataFrame:
        """The ties as a DataFrame with columns user_a, user_b and weight."""
        i, j, weights = self.edges()
        ties = {"user_a": self.users[i], "user_b": self.users[j], "weight": weights}
        return self._noted(pd.DataFrame(ties))


@dataclass(frozen=True, eq=False, repr=False)
class DirectedGraph(Network):
    """Ties that need not be returned.

    It is no `Graph`, so the theorems and the releases, which need symmetry, refuse it.

    Args:
        weights: `weights[i, j]` is how much user i responds to user j. Self-loops are dropped.
        users: The rows' ids; by default "0", "1", ….
        positional: Whether the user ids are only row numbers, which must not be matched against
            real ones. It is true without `users`.
        provenance: Where it came from, which netgame fills in and a guarantee relies on.

    Examples:
        >>> ng.DirectedGraph.from_edges(["ann", "bob"], ["bob", "ann"])
        DirectedGraph(2 users, 2 ties)
    """

    def __post_init__(self) -> None:
        weights, users = _checked_weights(self.weights, self.users)
        if loops := np.count_nonzero(weights.diagonal()):
            log.warning(f"Dropped {loops:,} self-loops.")
            weights = weights - sparse.diags_array(weights.diagonal())
        self._store(weights, users)

    @classmethod
    def from_edges(
        cls,
        sources: Iterable[Hashable],
        targets: Iterable[Hashable],
        weights: Iterable[float] | None = None,
        *,
        users: Iterable[Hashable] = (),
    ) -> "DirectedGraph":
        """A graph in which each source responds to its target.

        Args:
            sources: Each edge's source.
            targets: Each edge's target.
            weights: By default 1.
            users: People to add who have no tie.
        """
        first, second, others = (as_text(column, "user") for column in (sources, targets, users))
        count = len(first)
        values = np.ones(count) if weights is None else as_numbers(weights, "weights")
        if not count == len(second) == len(values):
            raise InputError("The edge columns differ in length. Give two ids and a weight each.")
        codes, ids = encode(np.concatenate([first, second, others]), "user")
        matrix = largest_weights(codes[:count], codes[count : 2 * count], values, len(ids))
        return cls(matrix, ids, provenance=of_edges())

    @classmethod
    def from_networkx(cls, graph: "nx.Graph") -> "DirectedGraph":
        """A graph from NetworkX, in its node order.

        Args:
            graph: An edge's source responds to its target. Its `weight` is 1 where absent.
        """
        cells, users = networkx_cells(graph)
        weights = largest_weights(cells.row, cells.col, cells.data, len(users))
        return cls(weights, users, provenance=Provenance(origin=noted_origin(graph)))

    @property
    def tie_count(self) -> int:
        """How many ordered pairs have a positive weight."""
        return int(self.weights.nnz)

    def to_frame(self) -> pd.DataFrame:
        """The ties as a DataFrame with columns source, target and weight."""
        sources, targets = self.users[entry_rows(self.weights)], self.users[self.weights.indices]
        ties = {"source": sources, "target": targets, "weight": self.weights.data}
        return self._noted(pd.DataFrame(ties))


GraphLike: TypeAlias = "Graph | nx.Graph | Frame | sparse.sparray | ArrayLike"


def are_ties(graph: Graph, first: ArrayLike, second: ArrayLike) -> np.ndarray:
    """Which of these pairs of ids are tied. An id that the graph lacks has no ties."""
    i, j = graph.users.get_indexer(first), graph.users.get_indexer(second)
    return (graph.weights[i, j] > 0) & (i >= 0) & (j >= 0) if len(i) else np.zeros(0, bool)


# Graphs from other forms.


def as_graph(graph: Any) -> Graph:
    """A `Graph` from itself, NetworkX, a DataFrame, or a symmetric sparse or dense matrix."""
    if isinstance(graph, Graph):
        return graph
    if isinstance(graph, Network):
        raise InputError(
            "This needs symmetric ties, and the graph is directed. To drop the directions, use "
            "Graph.from_matrix(graph.weights, graph.users)."
        )
    if is_frame(graph):
        return Graph.from_frame(graph)
    if is_networkx(graph):
        return Graph.from_networkx(graph)
    if is_path(graph):
        raise InputError(f"A graph was expected, not the path {graph}. Use netgame.read_graph.")
    return Graph(graph)


def as_network(graph: Any, directed: bool = False) -> Graph | DirectedGraph:
    """As `as_graph`, but a `DirectedGraph` stays one, and with `directed` the rest become one."""
    if isinstance(graph, Graph | DirectedGraph):
        return graph
    if not directed or is_path(graph):
        if is_networkx(graph) and graph.is_directed():
            log.warning(
                "The graph's directions are dropped. To keep them, give "
                f"{option('directed', True)}."
            )
        return as_graph(graph)
    if is_frame(graph):
        return _of_plain_frame(as_pandas(graph))
    return DirectedGraph.from_networkx(graph) if is_networkx(graph) else DirectedGraph(graph)


def networkx_cells(graph: "nx.Graph") -> tuple[sparse.coo_array, pd.Index]:
    """The weights of a NetworkX graph, with parallel edges apart, and its ids in node order."""
    import networkx as nx

    users = as_ids(list(graph.nodes), "user")
    if not len(users):
        return sparse.coo_array((0, 0)), users
    return nx.to_scipy_sparse_array(graph, format="coo"), users


def is_square_frame(frame: pd.DataFrame) -> bool:
    """Whether a frame's index and its columns hold the same ids."""
    if len(frame) != frame.shape[1]:
        return False
    return set(map(id_text, frame.index)) == set(map(id_text, frame.columns))


def plain_ends(frame: pd.DataFrame) -> list[Hashable] | None:
    """The labels of a frame's two id columns, if it has no others but `weight` and `score`."""
    ends = [name for name in frame.columns if str(name).lower() != "weight"]
    is_plain = len(ends) == 2 or [str(name).lower() for name in ends[2:]] == ["score"]
    return ends[:2] if is_plain else None


def _of_plain_frame(frame: pd.DataFrame) -> DirectedGraph:
    """The ties in a square frame or a plain list of edges, which leave nothing to be guessed."""
    is_two_numbered_edges = frame.shape == (2, 2) and frame.to_numpy().diagonal().any()
    if is_square_frame(frame) and not is_two_numbered_edges:
        order = locate(frame.index, as_ids(frame.columns, "user"), "user", "the columns")
        return DirectedGraph(frame.to_numpy()[:, order], frame.index)
    if plain_ends(frame) is None:
        raise InputError(
            f"A DataFrame with columns {list(frame.columns)[:6]} is no edge list. Give two id "
            "columns and an optional 'weight', or give it to netgame.read_graph first."
        )
    weight = [name for name in frame.columns if str(name).lower() == "weight"]
    ends = frame.drop(columns=weight)
    weights = frame[weight[0]] if weight else None
    edges = DirectedGraph.from_edges(ends.iloc[:, 0], ends.iloc[:, 1], weights)
    found = of_edges(list(map(str, frame.columns)))
    return edges.with_provenance(found, origin=found.origin or noted_origin(frame))


def largest_weights(
    rows: np.ndarray, columns: np.ndarray, values: np.ndarray, size: int
) -> sparse.coo_array:
    """The matrix of directed edges. One that is given more than once keeps its largest weight."""
    # A bad weight sorts last among its repeats, so that it is kept and reported.
    order = np.lexsort((np.where(values < 0, np.inf, values), columns, rows))
    kept = order[np.diff(rows[order].astype(np.int64) * size + columns[order], append=-1) != 0]
    if len(kept) < len(values):
        log.info(f"Merged {len(values) - len(kept):,} repeated edges.")
    return sparse.coo_array((values[kept], (rows[kept], columns[kept])), (size, size))


def of_edges(header: Sequence[str] = ()) -> Provenance:
    """The provenance of a list of edges. netgame marks those that it learned by a column."""
    is_ranked = list(header[:2]) == ["user_a", "user_b"] and {*RANKED_BY} & {*header}
    is_learned = is_ranked or "learned" in header[2:]
    return Provenance(ids_from_ties=True, origin="learned" if is_learned else None)


def _checked_weights(
    matrix: sparse.sparray | ArrayLike, users: Iterable[Hashable] | None
) -> tuple[sparse.csr_array, pd.Index]:
    """A square, finite, non-negative CSR matrix without stored zeros, and its ids."""
    weights = sparse.csr_array(as_matrix(matrix, "The graph"), dtype=np.float64)
    if weights.shape[0] != weights.shape[1]:
        raise InputError(
            f"The graph's matrix is {weights.shape[0]:,} × {weights.shape[1]:,}; it must be "
            "square. For a list of edges use Graph.from_edges."
        )
    ids = as_ids(users, "user", weights.shape[0])
    weights.eliminate_zeros()
    cell = first_non_finite(weights)
    if cell is None and weights.nnz and weights.data.min() < 0:
        lowest = np.argmin(weights.data)
        cell = int(entry_rows(weights)[lowest]), int(weights.indices[lowest])
    if cell is not None:
        raise InputError(
            f"The tie between {ids[cell[0]]!r} and {ids[cell[1]]!r} has weight {weights[cell]:g}. "
            "Weights must be finite and 0 or more: correct it or remove that tie."
        )
    return weights, ids


# Dropping or keeping directions.


def undirected(given: DirectedGraph, symmetrise: str | None) -> Graph:
    """The same ties without their directions. `symmetrise` is as in `Graph.from_matrix`."""
    if symmetrise is not None:
        require_choice("symmetrise", symmetrise, SYMMETRISE)
    weights, reverse = given.weights, sparse.csr_array(given.weights.T)
    mutual = weights.minimum(reverse)
    if symmetrise is None:
        Graph(weights.multiply(mutual.astype(bool)), given.users)  # refuses two that disagree
    elif (unequal := (weights != reverse).nnz // 2) and (mutual.nnz or symmetrise != "max"):
        log.info(
            f"{unequal:,} ties are one-way or differ by direction; made undirected by "
            f"{option('symmetrise', symmetrise)}."
        )
    elif mutual.nnz and not unequal:
        log.info("Every tie is given in both directions; each is counted once.")
    if symmetrise == "mean":
        symmetric = weights / 2 + reverse / 2
    else:
        symmetric = mutual if symmetrise == "mutual" else weights.maximum(reverse)
    return Graph(symmetric, given.users, positional=given.positional, provenance=given.provenance)


def for_game(
    given: DirectedGraph, symmetrise: str | None, *, averaged: bool, is_list: bool = False
) -> Graph | DirectedGraph:
    """The network of a game whose user has not said what to do with directions.

    Row-standardised weights are kept, and noted as such, if the game may be `averaged`.
    Others are made symmetric. `is_list` says that each mutual tie may be given only once.
    """
    weights = given.weights
    gaps = abs(weights - weights.T)
    unequal = int((gaps.data > _EQUAL_WITHIN * weights.data.max(initial=0)).sum()) // 2
    if unequal and is_standardised(weights):
        if not averaged:
            raise InputError(
                f"{STANDARDISED} Give {option('row_normalise', True)} or "
                f"{option('directed', True)} to keep them."
            )
        log.info("The weights are row-standardised, and are kept so.")
        ties = weights.astype(bool).astype(np.float64)
        firsts = weights.data[weights.indptr[entry_rows(weights)]]
        is_plain = np.allclose(weights.data, firsts, _EQUAL_WITHIN, 0) and not (ties != ties.T).nnz
        network = Graph(ties, given.users, positional=given.positional) if is_plain else given
        return network.with_provenance(given.provenance, is_standardised=True)
    if unequal:
        keep = f"To keep each tie's direction, give {option('directed', True)}."
        if is_list and not weights.multiply(weights.T).nnz:
            log.info(f"Each tie is listed once, and is taken to be mutual. {keep}")
        else:
            log.warning(f"The ties' directions are dropped. {keep}")
    return undirected(given, symmetrise)


def network_to_fit(graph: Any, directed: bool) -> tuple[Graph | DirectedGraph, bool]:
    """(the network, whether it was given as row-standardised weights)."""
    network = as_network(graph, directed=True)
    if not directed and not isinstance(graph, Network) and isinstance(network, DirectedGraph):
        network = for_game(network, "max", averaged=True, is_list=is_frame(graph))
    return network, network.provenance.is_standardised


def is_standardised(weights: sparse.csr_array) -> bool:
    """Whether each row sums to 1 or is empty, and making them symmetric would change that."""
    sums, counts = weights.sum(axis=1), (weights != 0).sum(axis=1)
    sum_to_one = (
        np.allclose(sums[counts > 0], 1, atol=_ROW_SUM_TOLERANCE) and counts.max(initial=0) > 1
    )
    return bool(sum_to_one and abs(weights - weights.T).max() > _EQUAL_WITHIN)


# Inputs without ids.


def named_like(named: Any, bare: Any) -> Any:
    """A table or graph without ids, with those of another that has as many users. Else as it is.

    Its rows follow the order of the other's file, which reading has sorted. Doubt is an error.
    """
    if named.positional or not bare.positional or len(named.users) != len(bare.users):
        return bare
    bare = replace(bare, users=_ids_by_position(named), positional=False)
    log.info("A matrix has no ids, so its rows are taken to be the other input's users, in order.")
    if not bare.users.equals(named.users):
        bare = (bare.aligned if isinstance(bare, Network) else bare.select)(named.users)
    return bare.with_provenance(ids_by_position=True, ids_from_ties=named.provenance.ids_from_ties)


def _ids_by_position(data: Traced) -> pd.Index:
    ids, order = data.users, data.file_order
    if order is None:
        return ids
    is_numbered = any(ids.equals(as_ids(range(n, n + len(ids)), "user")) for n in (0, 1))
    if (order.rows is None) != is_numbered:
        raise InputError(
            "One file is a matrix without ids, and the other's users are out of order, so the "
            "matrix could follow its row order or its sorted ids. Give the matrix ids: in a "
            "header and a first column, or in NAME.labels.json beside an array."
        )
    return ids if order.rows is None else order.rows
