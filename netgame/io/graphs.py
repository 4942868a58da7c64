"""`read_graph` and `read_directed_graph`: ties from any input. Also ranked lists of pairs."""

from dataclasses import replace
from itertools import filterfalse
from typing import Any, TypedDict, Unpack

import numpy as np
import pandas as pd
from scipy import sparse

from netgame.data.arrays import as_matrix
from netgame.data.graph import (
    STANDARDISED,
    SYMMETRISE,
    DirectedGraph,
    Graph,
    GraphLike,
    for_game,
    is_standardised,
    largest_weights,
    of_edges,
    undirected,
)
from netgame.data.ids import canonical_order, encode, locate
from netgame.data.provenance import FileOrder, Provenance
from netgame.errors import InputError, require_choice
from netgame.feedback import log
from netgame.io.assemble import extract_matrix, extract_pairs, without_faults
from netgame.io.by_header import told_columns
from netgame.io.cells import ColumnChoice, Columns, Hints, Matrix, Table
from netgame.io.column_names import having, last_word, names_source, role, squeezed
from netgame.io.columns import graph_columns
from netgame.io.content import PathLike, blaming
from netgame.io.formats.frames import Origin, origin_of
from netgame.io.load import announce, as_read, open_table
from netgame.io.parsing import has_fractions, is_spoilt, warn_of_twins
from netgame.options import option, spelled

_LOW_IS_BEST = ("rank", "distance", "p", "pvalue", "pval")
_SIENA_CODES = {9: "missing", 10: "no tie is possible", 11: "a tie is certain"}


class Reading(TypedDict, total=False):
    """The keywords of `read_graph` that say how a file is read."""

    columns: ColumnChoice
    layout: str | None
    header: bool | None
    decimal: str | None
    encoding: str | None
    delimiter: str | None
    skip_rows: int | None
    quotes: str | None


def read_graph(
    path: "PathLike | GraphLike",
    *,
    symmetrise: str | None = "max",
    columns: ColumnChoice = None,
    layout: str | None = None,
    header: bool | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    delimiter: str | None = None,
    skip_rows: int | None = None,
    quotes: str | None = None,
    strict: bool = False,
) -> Graph:
    """Read undirected ties from a file, a frame, a matrix or NetworkX.

    Args:
        path: A file's path, or any form of graph.
        symmetrise: Of a pair's two directions, keep the larger ("max"), their average with an
            absent direction as zero ("mean") or the smaller ("mutual"). None refuses two that are
            both given and disagree.
        columns: An edge list's two id columns and optional weights, by name or by position from 1.
            A `score` column is never read as weights. Four or more are a user and their friends.
        layout: "edges", "matrix", or "lists" of an id and that user's friends.
        header: Whether a file's first row is a header.
        decimal: The decimal mark of numbers that are text: "point" or "comma".
        encoding: A file's text encoding, such as "utf-8".
        delimiter: Between a file's cells: "comma", "tab", "semicolon", "pipe", "space" or
            "double-colon".
        skip_rows: How many title rows a file has above its table. Blank ones do not count.
        quotes: "line" if each line is a record whatever its quotes, or "multiline" if a quoted cell
            may run over several.
        strict: Guess nothing from the records, and drop faulty ones, as a formal release needs.

    Returns:
        The graph, with its ids sorted.

    Examples:
        >>> edges = pd.DataFrame({"source": ["ann", "bob", "cy"], "target": ["bob", "ann", "ann"]})
        >>> ng.read_graph(edges, symmetrise="mutual")
        Graph(3 users, 1 ties)
    """
    told = columns, layout, header, decimal, encoding, delimiter, skip_rows
    hints = Hints(*told, quotes=quotes, strict=strict, for_graph=True)
    return load_graph(origin_of(path), hints, symmetrise)


def read_directed_graph(path: "PathLike | GraphLike", **how: Unpack[Reading]) -> DirectedGraph:
    """Read ties with their directions: a source, or a row, responds to its target.

    Args:
        path: A file's path, or any form of graph.
        **how: The keywords of `read_graph`, without `symmetrise`.

    Returns:
        The graph, with its ids sorted.

    Examples:
        >>> edges = pd.DataFrame({"source": ["ann", "bob", "cy"], "target": ["bob", "ann", "ann"]})
        >>> ng.read_directed_graph(edges)
        DirectedGraph(3 users, 3 ties)
    """
    return load_network(origin_of(path), Hints(**how, for_graph=True), directed=True)


def load_graph(path: Origin, hints: Hints, symmetrise: str | None) -> Graph:
    """`read_graph`, with its choices noted in `hints.used`."""
    if symmetrise is not None:
        require_choice("symmetrise", symmetrise, SYMMETRISE)
    given, understood, _ = _read(path, hints)
    hints.used["symmetrise"] = symmetrise
    if is_standardised(given.weights):
        log.warning(f"{STANDARDISED} Making them undirected changes them.")
    with blaming(path):
        graph = undirected(given, symmetrise)
    return as_read(graph, path, understood, hints)


def load_network(
    path: Origin,
    hints: Hints,
    symmetrise: str | None = None,
    *,
    directed: bool = False,
    averaged: bool = False,
) -> Any:
    """A game's network: a `DirectedGraph` if it is `directed`, or else as `for_game` decides."""
    given, understood, is_list = _read(path, hints)
    hints.used["symmetrise"] = symmetrise
    if directed and is_list and not given.weights.multiply(given.weights.T).nnz:
        fix = spelled("leave out --directed", "use read_graph, and leave out any directed=True")
        log.warning(f"No tie is returned. If each row is a mutual tie, {fix}.")
    with blaming(path):
        network = (
            given if directed else for_game(given, symmetrise, averaged=averaged, is_list=is_list)
        )
    return as_read(network, path, understood, hints)


def _read(path: Origin, hints: Hints) -> tuple[DirectedGraph, str, bool]:
    """The ties as given, how they were understood, and whether mutual ones may be listed once."""
    source = open_table(path, hints)
    if isinstance(source, Table):
        columns = graph_columns(source, hints)
        if isinstance(columns, Columns):
            is_list = not any(map(names_source, source.header or ()))
            return *_from_edges(source, columns, hints), is_list
        source = extract_matrix(source, columns, hints)
    hints.used.setdefault("layout", "matrix")
    _require_weights(source, str(path), hints)
    if hints.strict:
        source = without_faults(source, str(path), hints)
    with blaming(path):
        return _from_matrix(source), f"{source.form}; an adjacency matrix", False


def _from_edges(table: Table, columns: Columns, hints: Hints) -> tuple[DirectedGraph, str]:
    hints.used.setdefault("layout", "edges")
    edges = extract_pairs(table, columns, hints)
    codes, users = encode(edges.users.append(edges.items), "user")
    warn_of_twins(users, table.path)
    sources, targets = codes[edges.rows], codes[len(edges.users) :][edges.columns]

    listed = pd.Index(table.ids(filterfalse(is_spoilt, table.idle)), dtype=object)
    if len(listed) == len(users) and listed.is_unique:  # the file lists every user
        order = FileOrder.of(users, listed)
    else:
        first_seen = pd.unique(np.column_stack([sources, targets]).ravel())
        order = FileOrder(users, None) if (np.diff(first_seen) < 0).any() else None
    attributes = {"learned"} & {*hints.unused}  # of GraphML and the like, whose header is fixed
    provenance = replace(of_edges([*(table.header or ()), *attributes]), file_order=order)

    first, second, *weight = map(table.name, columns.chosen)
    is_source = [names_source(table.names[end]) for end in columns.chosen[:2]]
    if is_source == [False, True] and hints.columns is None:
        sources, targets, first, second = targets, sources, second, first
    if columns.further:
        second += f" and {len(columns.further)} more"
    weights = f"weights in {weight[0]}" if weight else "each of weight 1"
    matrix = largest_weights(sources, targets, edges.values, len(users))
    with blaming(table.path):
        graph = DirectedGraph(matrix, users, provenance=provenance)
    return graph, f"{table.form}; edges from {first} to {second}, {weights}"


def _from_matrix(matrix: Matrix) -> DirectedGraph:
    cells, weights = matrix.values, sparse.csr_array(as_matrix(matrix.values, "The graph"))
    if weights.shape[0] != weights.shape[1]:
        raise InputError(
            f"The matrix is {weights.shape[0]:,} × {weights.shape[1]:,}, and an adjacency matrix "
            "is square. If each row is an edge, give "
            f"{option('graph_columns', 'USER,USER[,WEIGHT]')}; if each column is, transpose it "
            "first."
        )
    if sparse.issparse(cells) and cells.format == "coo":  # SciPy would add up repeated edges
        weights = largest_weights(cells.row, cells.col, cells.data, weights.shape[0]).tocsr()
    given = matrix.columns if matrix.rows is None else matrix.rows
    if given is None:
        return DirectedGraph(weights)
    rows = canonical_order(given)
    users = given[rows]
    columns = (
        rows if matrix.columns is None else locate(users, matrix.columns, "user", "the header")
    )
    provenance = Provenance(file_order=FileOrder.of(users, given))
    return DirectedGraph(weights[rows][:, columns], users, provenance=provenance)


def _require_weights(matrix: Matrix, path: str, hints: Hints) -> None:
    """Refuse a matrix of 0 and 1 with SIENA's codes, which would be the strongest ties."""
    if sparse.issparse(matrix.values) or "separated" not in matrix.form:
        return
    found = set(pd.unique(matrix.values.ravel()).tolist())
    if (codes := found & _SIENA_CODES.keys()) and found - codes == {0, 1}:
        named = " and ".join(f"{code:g} ({_SIENA_CODES[code]})" for code in sorted(codes))
        doubt = (
            f"{path} holds only 0, 1 and what look like SIENA's codes: {named}. Replace each by 0 "
            "or 1 or, if they are weights, save the ties as an edge list."
        )
        if not hints.strict:
            raise InputError(doubt)
        log.warning(doubt)  # there one cell must not decide a refusal


def load_ranking(path: PathLike, hints: Hints, ascending: bool | None) -> pd.DataFrame:
    """The pairs in a file as user_a, user_b and score, where a higher score is a likelier tie.

    Without a column of scores the rows are taken to be in order, best first. `ascending` says
    that low values are best; None leaves that to the column's name.
    """
    table = open_table(path, hints)
    if not isinstance(table, Table):
        raise InputError(f"{path} holds a matrix. Give a list, with a row for each pair.")
    chosen = _ranking_columns(table, hints)
    pairs = extract_pairs(table, Columns(chosen), hints)
    if len(chosen) == 2:
        scores, order = -np.arange(len(pairs), dtype=float), "in the order of the rows"
        scores = -scores if ascending else scores
    else:
        if ascending is None:
            ascending = _is_low_best(table, chosen[2], pairs.values)
        scores = -pairs.values if ascending else pairs.values
        order = f"{'lowest' if ascending else 'highest'} first by {table.name(chosen[2])}"
    announce(path, f"{table.form}; {order}", f"{len(pairs):,} pairs", hints)
    ends = {"user_a": pairs.users[pairs.rows], "user_b": pairs.items[pairs.columns]}
    if loops := int((ends["user_a"] == ends["user_b"]).sum()):
        log.warning(f"Dropped {loops:,} pairs of a user with themselves.")
    return pd.DataFrame({**ends, "score": scores})


def _ranking_columns(table: Table, hints: Hints) -> list[int]:
    """The two ids and any scores: as told, by name, or else by order."""
    if hints.columns is not None:
        return told_columns(table, hints)
    header = table.header or []
    named = [c for c in range(table.width) if not header or squeezed(header[c])]
    ends = having(header, "user", "end")
    is_guess = len(ends) != 2
    if is_guess:
        ends = [c for c in named if not header or squeezed(header[c]) not in _LOW_IS_BEST][:2]
    rest = [c for c in named if c not in ends and (not header or role(header[c]) != "aside")]
    if header:
        scores = [c for c in rest if last_word(header[c]) == "score"]
        ranks = [c for c in rest if squeezed(header[c]) == "rank"]
        rest = scores or ranks or having(header, "value") or rest
    is_odd = is_guess and (table.width > 4 or any(has_fractions(table.column(c)) for c in ends))
    if len(ends) < 2 or len(rest) > 1 or is_odd:
        raise table.unclear(
            "it is not clear which columns hold the ids and the score",
            f"Give {option('columns', 'USER,USER,SCORE')}, or USER,USER if the rows are in order",
        )
    return ends + rest


def _is_low_best(table: Table, column: int, scores: np.ndarray) -> bool:
    """By the column's name. Scores that rise down the list belie any other name."""
    if squeezed(table.names[column]) in _LOW_IS_BEST:
        return True
    steps = np.diff(scores)
    if len(steps) > 2 and steps.min() >= 0 and steps.max() > 0:
        raise table.unclear(  # only a command reads such lists
            f"{table.name(column)} rises down the list, as ranks do",
            "Give --ascending if its low values are the likeliest ties, or else --descending",
        )
    return False
